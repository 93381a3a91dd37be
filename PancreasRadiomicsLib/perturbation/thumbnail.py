"""One axial slice of a case with its perturbed contours, small enough to store for every case.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import base64
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..images.case import Case
from ..images.geometry import Array, Box, Patch
from ..images.regions import build_region_mask
from ..protocol.settings import Protocol
from .mask_variants import CachedMaskPerturbation
from .variants import NamedVariant

ORIGINAL_CONTOUR = "original"
MAX_CONTOURS = 7
_WINDOW_HU = (-140.0, 260.0)
_MARGIN_MM = 10.0


@dataclass(frozen=True, eq=False)
class ContourThumbnail:
    """The axial slice on which a region is largest.

    Attributes
    ----------
    pixels
        The CT in a soft-tissue window, as uint8. It is 0 if there is no CT.
    contours
        A mask of the same shape for `ORIGINAL_CONTOUR`, and for each variant that replaces the masks.
    """

    region: str
    pixel_mm: tuple[float, float]
    pixels: Array
    contours: Mapping[str, Array]

    def to_dict(self) -> dict[str, Any]:
        """Convert the thumbnail to JSON data."""
        planes = np.array([self.pixels, *self.contours.values()], np.uint8)
        return {
            "region": self.region,
            "pixel_mm": self.pixel_mm,
            "names": list(self.contours),
            "shape": planes.shape,
            "pixels": base64.b64encode(planes.tobytes()).decode("ascii"),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        pixels, *masks = np.frombuffer(base64.b64decode(data["pixels"]), np.uint8).reshape(data["shape"])
        contours = {name: mask > 0 for name, mask in zip(data["names"], masks, strict=True)}
        return cls(data["region"], tuple(data["pixel_mm"]), pixels, contours)


def create_contour_thumbnail(
    case: Case, protocol: Protocol, variants: Iterable[NamedVariant]
) -> ContourThumbnail | None:
    """Create the thumbnail of the protocol's first non-empty region, or return None if there is none."""
    phase, case_phase = list(case.phases.items())[-1]
    pairs = {
        named.name: named.variant.perturb_masks.get_original_and_perturbed(phase, case_phase)
        for named in variants
        if isinstance(named.variant.perturb_masks, CachedMaskPerturbation)
    }
    original = next((original for original, _ in pairs.values()), case_phase.to_lps_order())
    mask_sets = {ORIGINAL_CONTOUR: original.masks}
    mask_sets |= {name: perturbed.masks for name, (_, perturbed) in list(pairs.items())[:MAX_CONTOURS]}
    _, row_mm, column_mm = original.grid.spacing_mm
    for region in protocol.group_sets_by_region(phase):
        masks = {
            name: mask
            for name, role_masks in mask_sets.items()
            if (mask := build_region_mask(region, role_masks, original.grid)) is not None
        }
        if ORIGINAL_CONTOUR in masks and masks[ORIGINAL_CONTOUR].array.size:
            margin = (0, _MARGIN_MM // row_mm, _MARGIN_MM // column_mm)
            box = _find_largest_slice(masks[ORIGINAL_CONTOUR]).pad(margin)
            contours = {name: mask.take(box)[0] for name, mask in masks.items()}
            return ContourThumbnail(region, (row_mm, column_mm), _apply_window(original.image, box), contours)
    return None


def _find_largest_slice(mask: Patch) -> Box:
    k = int(np.argmax(np.count_nonzero(mask.array, axis=(1, 2))))
    return Patch(mask.array[k : k + 1], (mask.start[0] + k, *mask.start[1:])).crop_to_nonzero().box


def _apply_window(image: Patch | None, box: Box) -> Array:
    if image is None:
        return np.zeros(box.shape[1:], np.uint8)
    return np.interp(np.nan_to_num(image.take(box, "edge")[0]), _WINDOW_HU, (0, 255)).astype(np.uint8)
