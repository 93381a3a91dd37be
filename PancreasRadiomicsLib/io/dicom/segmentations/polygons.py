"""Rasterisation of the polygons in one slice.

A pixel is inside a polygon if its centre is within it or on its boundary. Including the boundary makes the
result independent of the axes' directions, and restores the mask of a tool that traces pixel centres.
"""

from dataclasses import dataclass, field

import numpy as np

from ....images.geometry import Array, Index, Patch
from ....images.limits import MAX_SLICE_CONTOURS, MAX_VOXELS
from ...read_errors import FormatError

MAX_EDGE_CROSSINGS = 10_000_000

_ROUNDING_PIXELS = 0.02
#: Two contours that are on average closer than this are copies, not a ring.
_MIN_RING_WIDTH_PIXELS = 0.25
#: A contour with this fraction, but not all, of its area in a larger one may be a hole or an addition.
_AMBIGUOUS_FRACTION = 0.9


@dataclass(eq=False)
class _Region:
    """A polygon's interior, as a patch of one slice, and the regions directly inside it."""

    interior: Patch
    pixel_count: int
    area: float
    perimeter: float
    holes: list["_Region"] = field(default_factory=list)


def fill_polygons(polygons: list[Array], shape: Index, *, is_xor: bool = False) -> Array:
    """Return the mask of `polygons` on a slice with `shape`.

    A polygon within another is a hole, and one within a hole is filled again. Polygons that overlap partly
    are united, and a repeated polygon counts once.

    Parameters
    ----------
    polygons
        Arrays of (row, column) with shape (n, 2), within half a pixel of the slice.
    is_xor
        Whether to apply the even-odd rule to all polygons instead, as CLOSEDPLANAR_XOR requires.
    """
    polygons = list(map(_snap_to_half_pixels, polygons))
    starts = np.concatenate(polygons)
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    rows, columns = _find_crossings(starts, ends)
    if is_xor or not _do_bounding_boxes_intersect(polygons):
        mask = _fill_even_odd(rows, columns, shape)
    else:
        mask = _fill_nested(polygons, shape)
    column_crossings = _find_crossings(starts[:, ::-1], ends[:, ::-1])[::-1]
    boundary = np.concatenate([starts, np.transpose([rows, columns]), np.transpose(column_crossings)])
    centers = boundary[(np.abs(boundary - np.rint(boundary)) < 1e-6).all(axis=1)]
    mask[tuple(np.rint(centers).astype(int).T)] = True
    return mask


def _snap_to_half_pixels(polygon: Array) -> Array:
    """Undo the file's rounding of a polygon that was traced along pixel centres or pixel edges."""
    snapped = np.rint(2 * polygon) / 2
    return np.where((np.abs(polygon - snapped) < _ROUNDING_PIXELS).all(axis=0), snapped, polygon)


def _find_crossings(starts: Array, ends: Array) -> tuple[Array, Array]:
    """Return where edges cross integers of the first coordinate. An edge excludes its upper end."""
    first_lines = np.ceil(np.minimum(starts[:, 0], ends[:, 0]))
    counts = (np.ceil(np.maximum(starts[:, 0], ends[:, 0])) - first_lines).astype(int)
    if counts.sum() > MAX_EDGE_CROSSINGS:
        raise _make_limit_error(f"a total length of {MAX_EDGE_CROSSINGS:,} pixels")
    edges = np.repeat(np.arange(len(starts)), counts)
    lines = (first_lines - np.cumsum(counts) + counts)[edges] + np.arange(len(edges))
    origins = starts[edges]
    vectors = (ends - starts)[edges]
    return lines, origins[:, 1] + (lines - origins[:, 0]) * vectors[:, 1] / vectors[:, 0]


def _make_limit_error(limit: str) -> FormatError:
    return FormatError(
        f"has a slice whose contours exceed the limit of {limit}", "limit_exceeded", "simplify it"
    )


def _fill_even_odd(rows: Array, columns: Array, shape: Index) -> Array:
    toggles = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(toggles, (rows.astype(int), np.ceil(columns).astype(int)), True)
    return np.logical_xor.accumulate(toggles, axis=1)[:, :-1]


def _do_bounding_boxes_intersect(polygons: list[Array]) -> bool:
    if len(polygons) == 1:
        return False
    if len(polygons) > MAX_SLICE_CONTOURS:
        raise _make_limit_error(f"{MAX_SLICE_CONTOURS:,} contours")
    minima = np.array([polygon.min(axis=0) for polygon in polygons])
    maxima = np.array([polygon.max(axis=0) for polygon in polygons])
    if np.prod(maxima - minima, axis=1).sum() > MAX_VOXELS:
        raise _make_limit_error(f"a total area of {MAX_VOXELS:,} pixels")
    starts_before_end = (minima[:, None] < maxima[None]).all(axis=2)
    return bool(np.triu(starts_before_end & starts_before_end.T, 1).any())


def _make_region(polygon: Array) -> _Region:
    start = np.floor(polygon.min(axis=0)).astype(int)
    shape = tuple(np.ceil(polygon.max(axis=0)).astype(int) - start + 1)
    next_points = np.roll(polygon, -1, axis=0)
    rows, columns = _find_crossings(polygon, next_points)
    interior = _fill_even_odd(rows - start[0], columns - start[1], shape)
    area = abs(np.sum(polygon[:, 0] * next_points[:, 1] - polygon[:, 1] * next_points[:, 0])) / 2
    perimeter = np.linalg.norm(next_points - polygon, axis=1).sum()
    return _Region(Patch(interior[None], (0, *start.tolist())), int(interior.sum()), area, perimeter)


def _fill_nested(polygons: list[Array], shape: Index) -> Array:
    regions = sorted(map(_make_region, polygons), key=lambda region: (-region.pixel_count, -region.area))
    root = _Region(Patch(np.zeros((1, *shape), bool)), 0, 0, 0)
    nested_regions = [
        region for region in regions if region.pixel_count and _insert_region(region, root.holes)
    ]
    # A region is smaller than its parent, so its own holes are removed before it is subtracted.
    for region in reversed(nested_regions):
        for hole in region.holes:
            overlap = hole.interior.crop(region.interior.box)
            region.interior.array[overlap.box.to_slices(region.interior.start)] &= ~overlap.array
    for region in root.holes:
        overlap = region.interior.crop(root.interior.box)
        root.interior.array[overlap.box.to_slices()] |= overlap.array
    return root.interior.array[0]


def _count_shared_pixels(mask: Patch, other_mask: Patch) -> int:
    box = mask.box.intersect(other_mask.box)
    return 0 if box.empty else int(np.count_nonzero(mask.take(box) & other_mask.take(box)))


def _insert_region(region: _Region, siblings: list[_Region]) -> bool:
    """Add `region` to the tree of larger regions at its depth. Returns False if it repeats one of them."""
    while True:
        parent = None
        for sibling in siblings:
            shared_count = _count_shared_pixels(region.interior, sibling.interior)
            if shared_count == region.pixel_count:
                if abs(sibling.area - region.area) < _MIN_RING_WIDTH_PIXELS * region.perimeter:
                    return False
                parent = parent or sibling
            elif _AMBIGUOUS_FRACTION * region.pixel_count <= shared_count < 0.75 * sibling.pixel_count:
                raise FormatError(
                    "has a contour that lies almost within another but crosses it, so the overlap could be "
                    "a hole or an addition",
                    "ambiguous_contours",
                    "clean up the structure in the planning system, or export it as a label map",
                )
        if parent is None:
            siblings.append(region)
            return True
        siblings = parent.holes
