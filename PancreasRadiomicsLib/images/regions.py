"""Build a region's mask from the masks of the roles."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np

from ..roles import REGIONS, Region, parse_region
from .geometry import Grid, Patch
from .masks import intersect_patches, merge_patches, subtract_patch

#: Distances that equal a limit up to this relative error count as inside it.
_DISTANCE_TOLERANCE = 1e-9


class _Combination(NamedTuple):
    """A union of roles minus other roles, and the further masks that it was computed from."""

    inputs: list[ref[Patch] | None]
    mask: Patch


#: The latest combination of each kind that starts from a mask. The checks and the features share it.
_combinations_by_mask: WeakKeyDictionary[Patch, dict[object, _Combination]] = WeakKeyDictionary()


def get_missing_role(name: str, masks: Mapping[str, Patch]) -> str | None:
    """Return a role that the region `name` requires and `masks` lacks, or None."""
    region = parse_region(name)
    required_roles = [region.defining, *([REGIONS[region.within].defining] if region.within else [])]
    return next((role for role in required_roles if role not in masks), None)


def build_region_mask(name: str, masks: Mapping[str, Patch], grid: Grid) -> Patch | None:
    """Return the cropped mask of the region `name`: size 0 if it is empty, None if it is not segmented.

    The result may be shared with `masks` and with other callers, so its array must not be changed.
    """
    if get_missing_role(name, masks):
        return None
    region = parse_region(name)
    mask = _combine_roles(region, masks)
    if not region.is_derived or not mask.array.size:
        return mask
    mask = _build_shell(mask, grid, region)
    return intersect_patches(mask, _combine_roles(REGIONS[region.within], masks)) if region.within else mask


def _combine_roles(region: Region, masks: Mapping[str, Patch]) -> Patch:
    """Return the union of the region's roles, without the removed ones. Equal inputs give the same patch."""
    included_masks, removed_masks = (
        [masks[role] for role in roles if role in masks and masks[role].array.size]
        for roles in ((region.defining, *region.added), region.removed)
    )
    if not included_masks:
        return Patch(np.zeros((0, 0, 0), bool))
    first_mask, *added_masks = included_masks
    array = first_mask.array
    if not (added_masks or removed_masks) and array.dtype == bool and array.flags.c_contiguous:
        return first_mask.crop_to_nonzero()
    combinations = _combinations_by_mask.setdefault(first_mask, {})
    key = (region.defining, region.removed)
    inputs = [*map(ref, added_masks), None, *map(ref, removed_masks)]
    combination = combinations.get(key)
    if combination is None or combination.inputs != inputs:
        combination = combinations[key] = _Combination(
            inputs, _rasterise_roles(included_masks, removed_masks)
        )
    return combination.mask


def _rasterise_roles(included_masks: Sequence[Patch], removed_masks: Sequence[Patch]) -> Patch:
    union = merge_patches(included_masks)
    union = Patch(np.ascontiguousarray(union.array, bool), union.start)
    return subtract_patch(union, merge_patches(removed_masks)) if removed_masks else union.crop_to_nonzero()


def _build_shell(mask: Patch, grid: Grid, region: Region) -> Patch:
    """Select voxels by the distance from their centre to the nearest voxel centre across the surface."""
    from scipy.ndimage import distance_transform_edt

    box = mask.box.pad(np.ceil(max(region.rim_mm, 0) / np.array(grid.spacing_mm)) + 1)
    side = mask.take(box) != (region.rim_mm > 0)
    distances_mm = distance_transform_edt(side, sampling=grid.spacing_mm)
    selected = distances_mm > (region.core_mm or region.gap_mm) * (1 + _DISTANCE_TOLERANCE)
    if region.rim_mm:
        selected &= distances_mm <= abs(region.rim_mm) * (1 + _DISTANCE_TOLERANCE)
    return Patch(selected, box.start).crop(grid.box).crop_to_nonzero()
