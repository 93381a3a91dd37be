"""Measure a region's marching-cubes surface without building it."""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ...images.geometry import Array, Vector
from ..kernels.jit import jit_helper, jit_inplace_kernel
from ..kernels.row_intervals import RowIntervals
from ..kernels.voxel_layout import VoxelLayout

_CASE_COUNT = 256
_ALL_AXES = 0b111


class MeshMeasurements(NamedTuple):
    """The size of a mesh.

    `plane_diameters_mm[n]` is the largest distance between two vertices with the same index on array axis n.
    `hull_candidates_mm` holds (k, j, i) vertices, in millimetres, that include all those of the convex hull.
    """

    volume_mm3: float
    area_mm2: float
    plane_diameters_mm: tuple[float, ...]
    diameter_mm: float
    hull_candidates_mm: Array


class _Triangles(NamedTuple):
    """The triangles of all cube cases: each one's case, area vector and centroid along the first axis."""

    cases: Array
    area_vectors: Array
    heights: Array


def measure_mesh(layout: VoxelLayout, spacing_mm: Vector) -> MeshMeasurements:
    """Measure the surface whose vertices lie halfway between the voxels inside and outside a region."""
    case_sums, vertices = _count_cube_cases(layout)
    signed_volume, area = (_tabulate_cases(tuple(spacing_mm)) @ case_sums.reshape(-1)).tolist()
    # Only a vertex that is on the hull in all three of its planes can be on the hull in space.
    hull_flags = np.zeros(len(vertices), np.uint8)
    scale = np.array(spacing_mm, float) / 2
    diameters = [_measure_planes(vertices, axis, layout.frame.shape, scale, hull_flags) for axis in range(3)]
    candidates = np.multiply(vertices[hull_flags == _ALL_AXES].T, scale[:, None], order="C")
    diameter = _compute_max_distance(candidates, candidates.shape[1])
    return MeshMeasurements(abs(signed_volume), area, tuple(diameters), diameter, candidates.T)


@lru_cache(maxsize=16)
def _tabulate_cases(spacing_mm: Vector) -> Array:
    """Return the volume and the area as linear functions of each case's count, then its sum of heights."""
    cases, area_vectors, heights = _tabulate_triangles()
    voxel_volume = math.prod(spacing_mm)
    # By the divergence theorem, the volume is the sum of each triangle's height times its projected area.
    volumes = [np.bincount(cases, area_vectors[:, 0] * factor, _CASE_COUNT) for factor in (heights, 1)]
    triangle_areas = np.linalg.norm(area_vectors * voxel_volume / spacing_mm, axis=1)
    areas = np.bincount(cases, triangle_areas, _CASE_COUNT)
    # Where voxels meet only at an edge, the surface is ambiguous. The area follows PyRadiomics, for which a
    # cube whose corner 3 is inside counts as its complement. That surface has cracks, so the volume does not.
    areas = np.where(np.arange(_CASE_COUNT) & 8, areas[::-1], areas)
    return np.array([np.concatenate(volumes) * voxel_volume, np.pad(areas, (0, _CASE_COUNT))])


@cache
def _tabulate_triangles() -> _Triangles:
    """Derive the table from scikit-image's Lorensen method, by meshing all cases in one row of cubes."""
    from skimage.measure import marching_cubes

    corner_bits = np.arange(_CASE_COUNT)[:, None] >> np.arange(8) & 1
    cubes = corner_bits.reshape(_CASE_COUNT, 2, 2, 2).transpose(0, 2, 3, 1).reshape(-1, 2, 2)
    vertices, faces, _, _ = marching_cubes(cubes.astype(float), 0.5, method="lorensen")
    triangles = vertices.astype(float)[faces]
    centroids = triangles[:, :, 0].mean(axis=1)
    is_in_case = centroids % 2 < 1  # The other triangles lie between two cases.
    triangles = triangles[is_in_case]
    centroids = centroids[is_in_case]
    area_vectors = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2
    return _Triangles((centroids // 2).astype(int), area_vectors, centroids % 2)


def _count_cube_cases(layout: VoxelLayout) -> tuple[Array, Array]:
    """Return each case's count and sum of slice numbers, and the vertices in half voxels, in raster order."""
    cubes = RowIntervals(layout, (2, 2, 2))
    for axis in range(3):
        cubes.dilate(axis)
    case_sums = np.zeros((2, _CASE_COUNT))
    vertices = np.empty((4 * layout.voxel_count + 2 * layout.spans.length.size + 1, 3), np.int32)
    frame = layout.frame.view(np.uint8)
    vertex_count = _visit_cubes(frame, layout.margin_voxels, *cubes.pack().spans, case_sums, vertices)
    return case_sums, vertices[:vertex_count]


@jit_inplace_kernel
def _visit_cubes(
    frame: Array, margin_voxels: int, slices: Array, rows: Array, starts: Array, lengths: Array,
    case_sums: Array, vertices: Array,
) -> int:  # fmt: skip
    """Bit 4i + 2k + j of a case is the corner (k, j, i). A cube lists the vertices on three of its edges.

    The spans index the cubes by their last corner, in the mask.
    """
    vertex_count = 0
    for span in range(slices.size):
        k = slices[span] + margin_voxels - 1
        j = rows[span] + margin_voxels - 1
        start = starts[span] + margin_voxels
        corner_rows = (frame[k, j], frame[k, j + 1], frame[k + 1, j], frame[k + 1, j + 1])
        case = np.int64(0)
        for i in range(np.uint64(start), np.uint64(start + lengths[span])):
            face = corner_rows[0][i] + 2 * corner_rows[1][i] + 4 * corner_rows[2][i] + 8 * corner_rows[3][i]
            case = (case >> 4) + 16 * np.int64(face)
            if case == 0 or case == 255:
                continue
            case_sums[0, np.uint64(case)] += 1
            case_sums[1, np.uint64(case)] += k
            for axis in range(3):
                edge_end = 2 if axis == 0 else 1 if axis == 1 else 4
                vertex = np.uint64(vertex_count)
                vertices[vertex, 0] = 2 * k + (axis == 0)
                vertices[vertex, 1] = 2 * j + (axis == 1)
                vertices[vertex, 2] = 2 * np.int64(i) - 2 + (axis == 2)
                vertex_count += int((case ^ case >> edge_end) & 1)
    return vertex_count


def _measure_planes(
    vertices: Array, axis: int, frame_shape: tuple[int, ...], scale: Array, hull_flags: Array
) -> float:
    """Return the largest diameter of a plane across `axis`. Set bit `axis` of the planes' hull vertices."""
    line_axis, point_axis = (other_axis for other_axis in range(3) if other_axis != axis)
    line_count = 2 * frame_shape[line_axis]
    line_ends = np.zeros((2 * frame_shape[axis], 2, line_count), np.int32)
    diameter: float = _trace_hulls(
        vertices, axis, line_axis, point_axis, scale, line_ends, np.empty((3, line_count + 1), np.int64),
        np.zeros((3, 2 * line_count)), hull_flags,
    )  # fmt: skip
    return diameter


@jit_inplace_kernel
def _trace_hulls(
    vertices: Array, axis: int, line_axis: int, point_axis: int, scale: Array, line_ends: Array, chain: Array,
    points: Array, hull_flags: Array,
) -> float:  # fmt: skip
    """Find each plane's hull from the two ends of its lines. `line_ends` holds a vertex's index + 1."""
    last_vertex = vertices.shape[0] - 1
    for vertex in range(vertices.shape[0]):  # In raster order, a line's first and last vertices are its ends.
        for side in range(2):
            index = np.uint64(vertex if side else last_vertex - vertex)
            vertex_plane = np.uint32(vertices[index, axis])
            vertex_line = np.uint32(vertices[index, np.uint64(line_axis)])
            line_ends[vertex_plane, side, vertex_line] = index + np.uint64(1)
    diameter = 0.0
    for plane in range(line_ends.shape[0]):
        point_count = np.int64(0)  # With a literal, numba would compile each callee twice.
        for side in range(2):
            count = np.int64(0)
            for line in range(line_ends.shape[2]):
                chain[0, np.uint64(count)] = line_ends[plane, side, line] - 1
                chain[1, np.uint64(count)] = line
                count += line_ends[plane, side, line] > 0
            for entry in range(count):
                chain[2, entry] = vertices[np.uint64(chain[0, entry]), np.uint64(point_axis)]
            for entry in range(_reduce_to_convex_chain(chain, count, 1 - 2 * side)):
                hull_flags[np.uint64(chain[0, entry])] |= np.uint8(1 << axis)
                points[0, np.uint64(point_count)] = chain[1, entry] * scale[line_axis]
                points[1, np.uint64(point_count)] = chain[2, entry] * scale[point_axis]
                point_count += 1
        diameter = max(diameter, _compute_max_distance(points, point_count))
    return diameter


@jit_helper
def _reduce_to_convex_chain(chain: Array, count: int, sign: int) -> int:
    """Keep the columns (vertex, x, y) of `chain` at which it turns towards `sign`. Return their number.

    Each round removes every point that is not beyond the chord of its neighbours. Unlike Andrew's monotone
    chain, a round has no branch to mispredict, and it about halves a contour.
    """
    previous_count = count + 1
    while 2 < count < previous_count:
        previous_count = count
        count = 1
        x = chain[1, 0]
        y = chain[2, 0]
        for entry in range(np.uint64(1), np.uint64(previous_count - 1)):
            following = entry + np.uint64(1)
            middle_x = chain[1, entry]
            middle_y = chain[2, entry]
            turn = (middle_x - x) * (chain[2, following] - y) - (middle_y - y) * (chain[1, following] - x)
            chain[0, np.uint64(count)] = chain[0, entry]
            chain[1, np.uint64(count)] = x = middle_x
            chain[2, np.uint64(count)] = y = middle_y
            count += turn * sign > 0
        for row in range(3):
            chain[row, count] = chain[row, previous_count - 1]
        count += 1
    return count


@jit_inplace_kernel
def _compute_max_distance(points: Array, count: int) -> float:
    """Return the largest distance between two of the first `count` columns of `points`."""
    max_bits = np.int64(0)
    for first in range(count):
        for second in range(np.uint64(first)):
            k = points[0, first] - points[0, second]
            j = points[1, first] - points[1, second]
            i = points[2, first] - points[2, second]
            # Positive floats have the order of their bits, and a maximum of integers vectorises.
            max_bits = max(max_bits, np.float64(k * k + j * j + i * i).view(np.int64))
    return math.sqrt(np.int64(max_bits).view(np.float64))
