"""Dilation and erosion of axial contours. Phases are in LPS order, so `array[k]` is an axial slice.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Callable

import numpy as np

from ..images.case import CasePhase
from ..images.geometry import Array, Box, Patch
from ..images.regions import build_region_mask
from ..protocol.perturbations import MAX_CONTOUR_MOVE_MM
from ..roles import OTHER_LESIONS

_ROLES_INSIDE_GLAND = {"duct", "lesion", "nodule", OTHER_LESIONS}


def dilate_masks(case_phase: CasePhase, pixels: int) -> dict[str, Patch]:
    """Dilate every axial contour by a disc of radius `pixels`, or erode it if `pixels` is negative."""
    return _offset_masks(case_phase, lambda slice_count: np.full(slice_count, pixels))


def dilate_masks_randomly(case_phase: CasePhase, max_pixels: int, seed: tuple[int, ...]) -> dict[str, Patch]:
    """Dilate, erode or keep each axial slice, with equal probability, by 1 to `max_pixels` pixels."""

    def sample_radii(slice_count: int) -> Array:
        signs, radii = np.random.default_rng(seed).integers((-1, 1), (2, max_pixels + 1), (slice_count, 2)).T
        return signs * radii

    return _offset_masks(case_phase, sample_radii)


def _offset_masks(case_phase: CasePhase, get_radii: Callable[[int], Array]) -> dict[str, Patch]:
    """Offset the contours by the signed radius that `get_radii` returns for each slice.

    Eroding the pancreas and its duct separately would open a gap inside the gland. So the whole gland and the
    lesion with its nodule are offset, and the pancreas is the gland less the other roles.
    """
    grid = case_phase.grid
    regions = {
        role: build_region_mask("gland" if role == "pancreas" else role, case_phase.masks, grid)
        for role in case_phase.masks
    }
    nonempty = {role: mask for role, mask in regions.items() if mask is not None and mask.array.size}
    bounding_box = Box.from_boxes(mask.box for mask in nonempty.values())
    max_radius = int(MAX_CONTOUR_MOVE_MM / max(grid.spacing_mm[1:]))
    radii = np.clip(get_radii(bounding_box.shape[0]), -max_radius, max_radius)
    masks = dict(case_phase.masks)
    for role, mask in nonempty.items():
        mask_radii = radii[mask.box.to_slices(bounding_box.start)[0]]
        masks[role] = _offset_slices(mask, mask_radii).crop(grid.box).crop_to_nonzero()
    if "pancreas" in nonempty:
        gland = masks["pancreas"]
        parenchyma = gland.array.copy()
        for role in masks.keys() & _ROLES_INSIDE_GLAND:
            parenchyma &= ~masks[role].take(gland.box)
        masks["pancreas"] = Patch(parenchyma, gland.start).crop_to_nonzero()
    return masks


def _offset_slices(mask: Patch, radii: Array) -> Patch:
    margin = int(np.abs(radii).max())
    box = mask.box.pad((0, margin, margin))
    array = np.array(mask.take(box))
    for radius in np.unique(radii[radii != 0]).tolist():
        is_selected = radii == radius
        if radius > 0:
            array[is_selected] = _dilate_slices(array[is_selected], radius)
        else:
            array[is_selected] = ~_dilate_slices(~array[is_selected], -radius)
    return Patch(array, box.start)


def _dilate_slices(slices: Array, radius: int) -> Array:
    """Dilate each slice by a disc, decomposed into rows of increasing width.

    The result equals that of SciPy's `binary_dilation` with the same disc, which is many times slower.
    """
    dilated = np.zeros_like(slices)
    row_dilated = slices.copy()
    half_width = 0
    for row_offset in range(radius, -1, -1):
        while (half_width + 1) ** 2 + row_offset**2 <= radius**2:
            half_width += 1
            row_dilated[..., half_width:] |= slices[..., :-half_width]
            row_dilated[..., :-half_width] |= slices[..., half_width:]
        overlap = slices.shape[1] - row_offset
        dilated[:, row_offset:] |= row_dilated[:, :overlap]
        dilated[:, :overlap] |= row_dilated[:, row_offset:]
    return dilated
