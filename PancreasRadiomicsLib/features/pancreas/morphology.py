"""Sizes of regions and calibres of ducts, from masks that are not resampled."""

import math

import numpy as np

from ...images.case import CasePhase
from ...images.connected_components import find_components
from ...images.geometry import Patch
from ...images.masks import merge_patches
from ...images.regions import build_region_mask
from ..sample import FeatureValues
from .diameters import Chord, measure_diameters, measure_nodule_height


def get_declared_mask(case_phase: CasePhase, region: str) -> Patch:
    """Return the mask of a region that is segmented, or declared not visible; the latter has size 0."""
    mask = build_region_mask(region, case_phase.masks, case_phase.grid)
    assert mask is not None
    return mask


def compute_size_features(case_phase: CasePhase, region: str) -> FeatureValues:
    """Compute the volume and the three principal spans. All are 0 for a region that is not visible."""
    components = find_components(get_declared_mask(case_phase, region))
    spacing_mm = np.array(case_phase.grid.spacing_mm)
    lengths = components.run_lengths.astype(float)
    voxel_count = lengths.sum()
    spans_mm = np.zeros(3)
    if voxel_count:
        centres = np.array(components.run_origins, float)
        centres[2] += (lengths - 1) / 2
        centres -= (centres @ lengths / voxel_count)[:, None]
        # A run is a solid box, whose variance along a side of length n is n^2 / 12. As points, the voxels of
        # thick slices would flatten the region.
        moments = (
            centres * lengths @ centres.T + np.diag([voxel_count, voxel_count, lengths @ lengths**2]) / 12
        )
        covariance = moments / voxel_count * np.outer(spacing_mm, spacing_mm)
        spans_mm = 4 * np.sqrt(np.linalg.eigvalsh(covariance))
    return {
        "Volume": voxel_count * math.prod(spacing_mm),
        **dict(zip(("LeastSpan", "MinorSpan", "MajorSpan"), spans_mm.tolist(), strict=True)),
    }


def compute_tube_features(case_phase: CasePhase, region: str) -> FeatureValues:
    """Compute a duct's calibre and segmented length. All are 0 for a duct that is not visible."""
    mask = get_declared_mask(case_phase, region)
    if not mask.array.size:
        return dict.fromkeys(("MaximumCalibre", "MedianCalibre", "Length"), 0.0)
    # These import SciPy, which takes longer than all of a cyst's measurements.
    from .calibre import compute_calibre_profile
    from .centerline import STEP_MM

    calibres_mm = compute_calibre_profile(mask, case_phase.grid.spacing_mm).calibres_mm
    return {
        "MaximumCalibre": calibres_mm.max(),
        "MedianCalibre": float(np.median(calibres_mm)),
        "Length": max(len(calibres_mm) - 1, 1) * STEP_MM,
    }


def compute_component_features(case_phase: CasePhase, region: str) -> FeatureValues:
    """Compute diameters within single connected components, so that two cysts are never measured as one."""
    diameters = measure_diameters(get_declared_mask(case_phase, region), case_phase.grid.spacing_mm)
    height = measure_mural_height(case_phase) if region == "nodule" else diameters.longest
    return {
        "LargestDiameter": diameters.longest.length_mm,
        "Count": float(diameters.component_count),
        "AxialDiameter": diameters.axial.length_mm,
        "CoronalDiameter": diameters.coronal.length_mm,
        "InPlaneDiameter": max(diameters.axial.length_mm, diameters.coronal.length_mm),
        "Height": height.length_mm,
    }


def measure_mural_height(case_phase: CasePhase) -> Chord:
    """Measure the height of the tallest nodule above the wall of the cyst or duct that contains it."""
    lumen = merge_patches(case_phase.masks[role] for role in ("lesion", "duct") if role in case_phase.masks)
    return measure_nodule_height(get_declared_mask(case_phase, "nodule"), lumen, case_phase.grid.spacing_mm)
