"""Conversion of one structure's planar contours to a mask on the image's lattice."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ....images.geometry import Array, AxisOrder, Box, Grid, Patch, Volume
from ....images.limits import check_grid
from ....images.masks import to_mask_volume
from ...read_errors import FormatError
from ..datasets import find_plane_spacing
from .polygons import fill_polygons

#: A contour within this fraction of the spacing from a slice was drawn on that slice.
_ON_SLICE_TOLERANCE = 0.15
#: Sections on either side of a gap belong to one object if this fraction of the smaller faces the other.
_MIN_FACING_FRACTION = 0.5
#: A part that ends at a gap has tapered if its last section is below this fraction of the one before.
_TAPER_FRACTION = 0.9
#: More empty slices than this, between parts that are each longer than this, separate two objects.
_MAX_SKIPPED_SLICES = 2
#: A gap wider than both this and the sections beside it separates two objects.
_MIN_SEPARATION_MM = 10.0


def rasterize_contours(contours: list[Array], image_grid: Grid, description: str, *, is_xor: bool) -> Volume:
    """Fill `contours`, which are arrays of LPS points with shape (n, 3). See `fill_polygons` for `is_xor`."""
    grid = _fit_contour_lattice(contours, image_grid)
    polygons = [grid.to_index(points_mm) for points_mm in contours]
    points = np.concatenate(polygons)
    box = Box.from_bounds(np.rint(points.min(0)), np.rint(points.max(0)) + 1)
    check_grid(grid.crop(box), description)
    polygons_by_slice: dict[int, list[Array]] = {}
    for polygon in polygons:
        slice_index = round(polygon[:, 0].mean()) - box.start[0]
        polygons_by_slice.setdefault(slice_index, []).append(polygon[:, 1:] - box.start[1:])
    array = np.zeros(box.shape, bool)
    for slice_index, slice_polygons in polygons_by_slice.items():
        array[slice_index] = fill_polygons(slice_polygons, box.shape[1:], is_xor=is_xor)
    _check_skipped_slices(array, np.array(sorted(polygons_by_slice)), grid)
    return to_mask_volume(Patch(array, box.start).crop_to_nonzero(), grid)


def _fit_contour_lattice(contours: list[Array], image_grid: Grid) -> Grid:
    """Return the image's lattice with the contours' planes as slices, at their own spacing if it differs."""
    polygons = [image_grid.to_index(points_mm) for points_mm in contours]
    extents = np.max([np.ptp(polygon, axis=0) for polygon in polygons], axis=0)
    normal_axis = int(extents.argmin())
    if extents[normal_axis] > 2 * _ON_SLICE_TOLERANCE:
        raise FormatError(
            "has contours that are not in the image's slice planes",
            "contours_not_planar",
            "use the series that it was drawn on",
        )
    axes = (normal_axis, *(axis for axis in range(3) if axis != normal_axis))
    grid = image_grid.reorder(AxisOrder(axes, (False,) * 3))
    heights = np.array([polygon[:, normal_axis].mean() for polygon in polygons])
    slices = np.unique(np.rint(heights))
    is_on_slices = np.abs(heights - np.rint(heights)).max() <= _ON_SLICE_TOLERANCE
    if np.ptp(heights) <= _ON_SLICE_TOLERANCE:
        return grid
    # Contours on every second or fifth slice come from a thicker series, and represent the slices between.
    is_sparse = len(slices) > 2 and np.diff(slices).min() > 1
    if is_on_slices and not is_sparse:
        return grid
    spacing_mm = find_plane_spacing(heights * grid.spacing_mm[0])
    if spacing_mm is None:
        raise _make_skipped_slices_error("unevenly spaced contours that skip or miss the image's slices")
    origin_mm = tuple(grid.to_patient((heights.min(), 0, 0)).tolist())
    return replace(grid, spacing_mm=(spacing_mm, *grid.spacing_mm[1:]), origin_mm=origin_mm)


def _check_skipped_slices(mask: Array, slices: Array, grid: Grid) -> None:
    """Reject a gap between the contoured `slices` that cuts through one object instead of separating two."""
    parts = np.split(slices, np.flatnonzero(np.diff(slices) > 1) + 1)
    for lower, upper in pairwise(parts):
        skipped_count = upper[0] - lower[-1] - 1
        if min(skipped_count, len(lower), len(upper)) > _MAX_SKIPPED_SLICES:
            continue
        # The areas of each part's last two sections, starting at the gap.
        areas = [np.count_nonzero(mask[part[:2]], axis=(1, 2)) for part in (lower[::-1], upper)]
        end_areas = [part_areas[0] for part_areas in areas]
        is_facing = np.count_nonzero(mask[lower[-1]] & mask[upper[0]]) > _MIN_FACING_FRACTION * min(end_areas)
        is_blunt = any(part_areas[0] >= _TAPER_FRACTION * part_areas[-1] for part_areas in areas)
        diameter_mm = 2 * math.sqrt(max(end_areas) * math.prod(grid.spacing_mm[1:]) / math.pi)
        is_narrow = skipped_count * grid.spacing_mm[0] <= max(diameter_mm, _MIN_SEPARATION_MM)
        if is_facing and is_blunt and is_narrow:
            raise _make_skipped_slices_error(f"contours that skip {skipped_count} of the slices within it")


def _make_skipped_slices_error(problem: str) -> FormatError:
    return FormatError(
        f"has {problem}",
        "skipped_slices",
        "interpolate it in the planning system, use the series that it was drawn on, or make each part a "
        "structure of its own",
    )
