"""Set operations on masks, and their mapping onto an image's grid by position in the patient."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .geometry import Array, AxisOrder, Box, Grid, Patch, Volume

#: Two lattices that differ by less than this are treated as one: NIfTI stores geometry in single precision.
SAME_LATTICE_VOXELS = 0.01
#: Added to sample positions, so that rounding errors cannot decide a tie between two nearest neighbours.
_TIE_BREAK_VOXELS = 1e-3


class MappedMask(NamedTuple):
    """A mask on an image's grid, the fraction of it outside that grid, and whether it was resampled."""

    mask: Patch
    fraction_outside: float = 0.0
    resampled: bool = False


def make_empty_mask() -> Volume:
    """Return the mask of a structure that is not visible."""
    return Volume(np.zeros((0, 0, 0), bool), Grid((0, 0, 0)))


def to_mask_volume(mask: Patch, grid: Grid) -> Volume:
    """Convert a patch of `grid` to a volume."""
    return Volume(mask.array, grid.crop(mask.box)) if mask.array.size else make_empty_mask()


def crop_mask(mask: Volume) -> Volume:
    """Crop `mask` to the bounding box of its non-zero voxels."""
    patch = Patch(mask.array.astype(bool, copy=False))
    cropped = patch.crop_to_nonzero()
    return Volume(patch.array, mask.grid) if cropped is patch else to_mask_volume(cropped, mask.grid)


def transform_mask(mask: Volume, matrix: Array) -> Volume:
    """Apply a 4 x 4 LPS matrix to the grid of `mask`. The voxels are not resampled."""
    if not mask.array.size:
        return mask
    return Volume(mask.array, Grid.from_affine(mask.grid.shape, matrix @ mask.grid.affine))


def merge_patches(masks: Iterable[Patch]) -> Patch:
    """Return the union of masks that are on one grid."""
    nonempty_masks = [mask for mask in masks if mask.array.size]
    if len(nonempty_masks) == 1:
        return nonempty_masks[0]
    box = Box.from_boxes(mask.box for mask in nonempty_masks)
    array = np.zeros(box.shape, bool)
    for mask in nonempty_masks:
        array[mask.box.to_slices(box.start)] |= mask.array
    return Patch(array, box.start)


def intersect_patches(mask: Patch, other_mask: Patch) -> Patch:
    """Return the intersection of two masks that are on one grid, cropped to its bounding box."""
    overlap = mask.crop(other_mask.box)
    return Patch(overlap.array & other_mask.take(overlap.box), overlap.start).crop_to_nonzero()


def subtract_patch(mask: Patch, other_mask: Patch) -> Patch:
    """Return `mask` without the voxels of `other_mask`, cropped to its bounding box."""
    array = mask.array.copy()
    if (overlap := other_mask.crop(mask.box)).array.size:
        array[overlap.box.to_slices(mask.start)] &= ~overlap.array
    return Patch(array, mask.start).crop_to_nonzero()


def merge_masks(masks: Iterable[Volume]) -> Volume:
    """Return the union of `masks`, on the lattice of the first non-empty one."""
    nonempty_masks = [mask for mask in masks if mask.array.size]
    if len(nonempty_masks) < 2:
        return nonempty_masks[0] if nonempty_masks else make_empty_mask()
    grid = compute_bounding_grid(nonempty_masks)
    return to_mask_volume(merge_patches(map_mask_to_grid(mask, grid).mask for mask in nonempty_masks), grid)


def compute_bounding_box(masks: Iterable[Volume], grid: Grid) -> Box:
    """Return the box on the lattice of `grid` that covers the grids of `masks`. It may exceed `grid`."""
    corners_mm = [mask.grid.to_patient(mask.grid.box.get_corners()) for mask in masks]
    corners = np.concatenate([grid.to_index(positions) for positions in corners_mm])
    tolerance = 0.5 - SAME_LATTICE_VOXELS
    return Box.from_bounds(np.ceil(corners.min(0) - tolerance), np.floor(corners.max(0) + tolerance) + 1)


def compute_bounding_grid(masks: Sequence[Volume], margin_mm: float = 0.0) -> Grid:
    """Return a grid on the lattice of the first mask that covers all `masks`, plus `margin_mm`."""
    grid = masks[0].grid
    return grid.crop(compute_bounding_box(masks, grid).pad(np.ceil(margin_mm / np.array(grid.spacing_mm))))


def map_mask_to_grid(mask: Volume, grid: Grid) -> MappedMask:
    """Map a cropped mask to `grid`: voxel for voxel on a shared lattice, otherwise by nearest neighbour."""
    if not mask.array.size:
        return MappedMask(Patch(mask.array))
    if (mask.grid.spacing_mm, mask.grid.axes) == (grid.spacing_mm, grid.axes):  # A crop of the same grid.
        offset = grid.to_index(mask.grid.origin_mm).tolist()
        patch = Patch(mask.array, tuple(map(round, offset)))
        is_on_lattice = math.dist(offset, patch.start) < SAME_LATTICE_VOXELS / 2
        if is_on_lattice and patch.box.intersect(grid.box) == patch.box:
            return MappedMask(patch)
    mask_to_grid = np.linalg.inv(grid.affine) @ mask.grid.affine
    rounded = np.rint(mask_to_grid)
    max_error_voxels = (np.abs(mask_to_grid - rounded)[:3] @ (*mask.array.shape, 1)).max()
    permutation = np.abs(rounded[:3, :3])
    is_permutation = (permutation.sum(axis=0) == 1).all() and (permutation.sum(axis=1) == 1).all()
    if max_error_voxels > SAME_LATTICE_VOXELS or not is_permutation:
        fraction_outside = _compute_fraction_outside(mask, mask_to_grid, grid)
        return MappedMask(_resample_mask(mask, grid), fraction_outside, resampled=True)
    axes = permutation.argmax(axis=1)
    flips = rounded[range(3), axes] < 0
    array = mask.grid.reorder_patch(Patch(mask.array), AxisOrder(tuple(axes), tuple(flips))).array
    start = rounded[:3, 3] - flips * np.subtract(array.shape, 1)
    patch = Patch(array, tuple(start.astype(int).tolist()))
    cropped = patch.crop(grid.box)
    if cropped.box == patch.box:
        return MappedMask(patch)
    fraction_outside = float(1 - np.count_nonzero(cropped.array) / np.count_nonzero(array))
    return MappedMask(cropped.crop_to_nonzero(), fraction_outside)


def _resample_mask(mask: Volume, grid: Grid) -> Patch:
    """Resample with both grids in LPS order, so that ties do not depend on the storage order."""
    from scipy.ndimage import affine_transform

    source_order = mask.grid.get_lps_order()
    target_order = grid.get_lps_order()
    source_grid = mask.grid.reorder(source_order)
    target_grid = grid.reorder(target_order)
    box = compute_bounding_box([mask], target_grid).intersect(target_grid.box)
    if box.empty:
        return Patch(make_empty_mask().array)
    target_to_source = np.linalg.inv(source_grid.affine) @ target_grid.crop(box).affine
    array = affine_transform(
        mask.grid.reorder_patch(Patch(mask.array), source_order).array,
        target_to_source[:3, :3],
        target_to_source[:3, 3] + _TIE_BREAK_VOXELS,
        box.shape,
        order=0,
        mode="grid-constant",
    )
    return target_grid.reorder_patch(Patch(array, box.start), target_order.invert()).crop_to_nonzero()


def _compute_fraction_outside(mask: Volume, mask_to_grid: Array, grid: Grid) -> float:
    centre = np.subtract(grid.shape, 1) / 2
    half_extent = np.divide(grid.shape, 2) + SAME_LATTICE_VOXELS

    def count_outside(mask_indices: Array) -> int:
        grid_indices = mask_indices @ mask_to_grid[:3, :3].T + mask_to_grid[:3, 3]
        return int((np.abs(grid_indices - centre) > half_extent).any(axis=1).sum())

    if not count_outside(mask.grid.box.get_corners()):
        return 0.0
    # One slice at a time, to bound peak memory.
    outside_count = sum(
        count_outside(np.argwhere(mask.array[k : k + 1]) + np.array([k, 0, 0]))
        for k in range(len(mask.array))
    )
    return outside_count / int(np.count_nonzero(mask.array))
