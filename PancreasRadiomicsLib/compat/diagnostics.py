"""The `diagnostics_` entries of PyRadiomics' results that describe the original image and mask."""

import platform
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from importlib.metadata import version

import numpy as np
import SimpleITK as sitk

from ..images.case import Case
from ..images.connected_components import compute_component_sizes
from ..images.geometry import Array
from ..version import __version__


def compute_diagnostics(
    case: Case, voxels: Array, settings: Mapping[str, object], image_types: Mapping[str, object]
) -> dict[str, object]:
    """Return the entries in PyRadiomics' order. `voxels` is the whole image, and triples are (x, y, z)."""
    grid = case.phases[""].grid
    mask = case.phases[""].masks["roi"]
    center_index = np.argwhere(mask.array).mean(axis=0) + mask.start
    entries = {
        "Versions_PyRadiomics": f"PancreasRadiomics {__version__}",
        "Versions_Numpy": np.__version__,
        "Versions_SimpleITK": sitk.Version.VersionString(),
        "Versions_PyWavelet": _get_pywavelets_version(),
        "Versions_Python": platform.python_version(),
        "Configuration_Settings": deepcopy(settings),
        "Configuration_EnabledImageTypes": deepcopy(image_types),
        "Image-original_Hash": _get_hash(case, "image"),
        "Image-original_Dimensionality": "3D",
        "Image-original_Spacing": grid.spacing_mm[::-1],
        "Image-original_Size": grid.shape[::-1],
        "Image-original_Mean": float(voxels.mean(dtype=float)),
        "Image-original_Minimum": float(voxels.min()),
        "Image-original_Maximum": float(voxels.max()),
        "Mask-original_Hash": _get_hash(case, "segmentation"),
        "Mask-original_Spacing": grid.spacing_mm[::-1],
        "Mask-original_Size": grid.shape[::-1],
        "Mask-original_BoundingBox": (*mask.start[::-1], *mask.array.shape[::-1]),
        "Mask-original_VoxelNum": int(np.count_nonzero(mask.array)),
        "Mask-original_VolumeNum": len(compute_component_sizes(mask.array)),
        "Mask-original_CenterOfMassIndex": tuple(center_index[::-1].tolist()),
        "Mask-original_CenterOfMass": tuple(grid.to_patient(center_index).tolist()),
    }
    return {f"diagnostics_{name}": value for name, value in entries.items()}


def _get_hash(case: Case, input_name: str) -> str:
    return next(digest for name, digest in case.input_hashes.items() if name.startswith(input_name))


@cache
def _get_pywavelets_version() -> str:
    return version("PyWavelets")
