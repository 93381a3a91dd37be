"""Diameters and nodule height of masks, with the positions at which they are measured.

Masks are in LPS order, so `array[k]` is an axial plane and `array[:, j]` a coronal one. Lengths are measured
within single connected components (26-connectivity).
"""

import math
from typing import NamedTuple

import numpy as np

from ...images.connected_components import find_components
from ...images.geometry import Array, Patch, Vector
from ..kernels.jit import jit_helper, jit_inplace_kernel

#: A nodule farther than this from the outer surface of its cyst or duct is not attached to the wall.
_MAX_WALL_THICKNESS_MM = 6.0
#: The base of a nodule is the part of the outer surface that is at most this much farther than the nearest.
_BASE_TOLERANCE_MM = 1.5
#: A nodule with less than this fraction of its neighbours inside a cyst or duct does not protrude into one.
_MIN_LUMEN_CONTACT = 0.25


class Chord(NamedTuple):
    """A length, and the two points (continuous voxel indices) that give its position and direction."""

    length_mm: float
    start: Array
    end: Array


_NO_CHORD = Chord(0.0, np.zeros(3), np.zeros(3))


class Diameters(NamedTuple):
    """The longest chords of a mask in any direction, in an axial plane and in a coronal plane."""

    longest: Chord
    axial: Chord
    coronal: Chord
    component_count: int


def measure_diameters(mask: Patch, spacing_mm: Vector) -> Diameters:
    """Measure the longest diameters within any one component of `mask`. All are 0 for an empty mask."""
    if not mask.array.size:
        return Diameters(_NO_CHORD, _NO_CHORD, _NO_CHORD, 0)
    spacing = np.array(spacing_mm)
    points, point_components = _list_row_ends(mask)
    is_vertex = np.ones(len(points), bool)
    in_plane_pairs = [
        _find_longest_plane_chord(points, point_components, plane_axis, spacing, is_vertex)
        for plane_axis in (0, 1)
    ]
    # A vertex of a component's convex hull is a vertex within each plane that contains it.
    vertices = np.flatnonzero(is_vertex)
    pairs = [_find_farthest_pair(points, vertices, point_components[vertices], spacing), *in_plane_pairs]
    longest, axial, coronal = (_make_chord(points[pair], mask, spacing) for pair in pairs)
    return Diameters(longest, axial, coronal, len(find_components(mask)))


def measure_nodule_height(nodule: Patch, lumen: Patch, spacing_mm: Vector) -> Chord:
    """Measure the greatest height of any component of `nodule` above the wall of `lumen`.

    The height is the greatest distance from a nodule's voxel to its base, less the thickness of the wall
    below it. The base is the nearest part of the outer surface of `lumen` and `nodule` together. A component
    that does not protrude into `lumen`, or is not attached to its wall, has its longest diameter as its
    height.

    Parameters
    ----------
    lumen
        The mask of the cysts and the duct. It may include the nodule or not.
    """
    tallest = _NO_CHORD
    if not nodule.array.size:
        return tallest
    spacing = np.array(spacing_mm)
    components = find_components(nodule)
    masks = [components.get_mask(index) for index in range(len(components))]
    diagonals_mm = [math.hypot(*np.subtract(mask.array.shape, 1) * spacing) for mask in masks]
    for index in np.argsort(np.negative(diagonals_mm)):
        if diagonals_mm[index] + min(spacing[1:]) <= tallest.length_mm:
            break
        component = masks[index]
        diameter = measure_diameters(component, spacing_mm).longest
        height = _measure_height(component, nodule, lumen, spacing) or diameter
        tallest = max(tallest, min(height, diameter, key=_get_length), key=_get_length)
    return tallest


def _get_length(chord: Chord) -> float:
    return chord.length_mm


def _list_row_ends(mask: Patch) -> tuple[Array, Array]:
    """Return the array indices, shape (n, 3), of the ends of the mask's runs, and the component of each.

    They are distinct, and sorted by component, and then in C order.
    """
    components = find_components(mask)
    order = np.argsort(components.run_components, kind="stable")
    points = np.stack([ends[order] for ends in components.get_run_ends()], axis=1).reshape(-1, 3)
    is_distinct = np.ones(len(points), bool)
    is_distinct[1::2] = components.run_lengths[order] > 1
    return points.compress(is_distinct, axis=0), components.run_components[order].repeat(2)[is_distinct]


def _find_longest_plane_chord(
    points: Array, point_components: Array, plane_axis: int, spacing: Array, is_vertex: Array
) -> Array:
    """Return the indices of the farthest two points of one component in one plane normal to `plane_axis`.

    `is_vertex` is cleared for the points that are no vertex of the convex hull in their plane.
    """
    planes = point_components * (points[:, plane_axis].max() + 1) + points[:, plane_axis]
    order = np.argsort(planes, kind="stable")
    is_plane_vertex = np.zeros(len(points), bool)
    _mark_hull_vertices(points, order, planes, 1 - plane_axis, np.empty_like(order), is_plane_vertex)
    is_vertex &= is_plane_vertex
    vertices = order[is_plane_vertex[order]]
    return _find_farthest_pair(points, vertices, planes[vertices], spacing)


def _find_farthest_pair(points: Array, indices: Array, groups: Array, spacing: Array) -> Array:
    """Return the two of `indices` whose points are farthest apart within one of the sorted `groups`."""
    coordinates = np.ascontiguousarray(points[indices].T, float)
    return indices[list(_search_pairs(coordinates, groups.searchsorted(groups, "right"), spacing))]


def _make_chord(ends: Array, mask: Patch, spacing: Array) -> Chord:
    """Join two voxels, and add a quarter of a pixel: the outermost voxel centres lie inside the surface."""
    pixel_mm = min(spacing[1:])
    length_mm = math.hypot(*(ends[1] - ends[0]) * spacing)
    return Chord(float(max(length_mm + pixel_mm / 4, pixel_mm)), *(ends + mask.start))


@jit_inplace_kernel
def _mark_hull_vertices(
    points: Array, order: Array, planes: Array, row_axis: int, stack: Array, is_vertex: Array
) -> None:
    """Mark the vertices of each plane's convex hull (Andrew's monotone chain).

    `order` sorts the points by plane, then by their index along `row_axis`, and then by column.
    """
    for side in (-1, 1):
        size = 0
        for index in order:
            while size > 1 and planes[stack[size - 2]] == planes[index]:
                if side * _compute_turn(points, row_axis, stack[size - 2], stack[size - 1], index) > 0:
                    break
                size -= 1
            stack[size] = index
            size += 1
        for position in range(size):
            is_vertex[stack[position]] = True


@jit_helper
def _compute_turn(points: Array, row_axis: int, a: int, b: int, c: int) -> int:
    """Return the cross product of the vectors from point `a` to `b` and to `c`, within their plane."""
    return int(
        (points[b, row_axis] - points[a, row_axis]) * (points[c, 2] - points[a, 2])
        - (points[b, 2] - points[a, 2]) * (points[c, row_axis] - points[a, row_axis])
    )


@jit_inplace_kernel
def _search_pairs(coordinates: Array, group_stops: Array, spacing: Array) -> tuple[int, int]:
    """Return the first farthest pair of columns. The group of column n ends at `group_stops[n]`."""
    longest_mm2 = 0.0
    pair = (0, 0)
    for first in range(len(group_stops)):
        for second in range(np.uint64(first + 1), np.uint64(group_stops[first])):
            z_mm = (coordinates[0, second] - coordinates[0, first]) * spacing[0]
            y_mm = (coordinates[1, second] - coordinates[1, first]) * spacing[1]
            x_mm = (coordinates[2, second] - coordinates[2, first]) * spacing[2]
            if z_mm * z_mm + y_mm * y_mm + x_mm * x_mm > longest_mm2:
                longest_mm2 = z_mm * z_mm + y_mm * y_mm + x_mm * x_mm
                pair = (first, int(np.int64(second)))
    return pair


def _measure_height(component: Patch, nodule: Patch, lumen: Patch, spacing: Array) -> Chord | None:
    """Return the height of one component above its base, or None if it has no base."""
    from scipy import ndimage
    from scipy.spatial import KDTree

    box = component.box.pad(np.ceil(_MAX_WALL_THICKNESS_MM / spacing))
    is_component = component.take(box)
    is_nodule = nodule.take(box)
    is_outside = ~(lumen.take(box) | is_nodule)
    is_adjacent = ndimage.binary_dilation(is_component) & ~is_nodule
    if not is_outside.any() or np.mean(~is_outside[is_adjacent]) < _MIN_LUMEN_CONTACT:
        return None
    distances_mm = ndimage.distance_transform_edt(~is_component, sampling=spacing)
    gap_mm = distances_mm[is_outside].min()
    if gap_mm > _MAX_WALL_THICKNESS_MM:
        return None
    wall_mm = 0.0 if (is_adjacent & is_outside).any() else max(gap_mm - min(spacing) / 2, 0.0)
    base = np.argwhere(is_outside & (is_adjacent | (distances_mm <= gap_mm + _BASE_TOLERANCE_MM)))
    voxels = np.argwhere(is_component)
    heights_mm, nearest_base = KDTree(base * spacing).query(voxels * spacing)
    apex = int(heights_mm.argmax())
    height_mm = max(heights_mm[apex] - wall_mm, min(spacing[1:]))
    foot = voxels[apex] + (base[nearest_base[apex]] - voxels[apex]) * height_mm / heights_mm[apex]
    return Chord(float(height_mm), foot + box.start, voxels[apex] + box.start)
