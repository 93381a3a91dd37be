"""Run, zone, dependence and tone difference features of the window around each voxel.

As in PyRadiomics, a run, a zone or a neighbourhood ends at the window's border.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ...images.geometry import Array
from ..kernels.voxel_layout import list_directions
from ..matrices.sparse_matrices import SparseMatrices
from ..texture.gldzm import GLDZM_FEATURES, get_border_distances
from ..texture.ngtdm import NGTDM_FALLBACK_VALUES, NGTDM_FEATURES
from ..texture.size_matrices import GLDM_FEATURES, GLRLM_FEATURES, GLSZM_FEATURES, compute_size_statistics
from . import window_kernels
from .windows import Windows, WindowValues, average_by_window

#: Takes a batch of centres, and returns the same number of matrices for each.
type MatrixCounter = Callable[[Array], SparseMatrices]

_NO_DISTANCES = np.empty(0, np.int16)


def compute_glrlm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `glrlm`."""
    count_runs = make_run_counter(windows)
    return windows.map_batches(
        lambda centres: describe_size_matrices(windows, GLRLM_FEATURES, count_runs(centres), centres.size),
        get_run_capacity(windows),
    )


def compute_glszm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `glszm`."""
    count_zones = make_zone_counter(windows)
    return windows.map_batches(
        lambda centres: describe_size_matrices(windows, GLSZM_FEATURES, count_zones(centres), centres.size),
        windows.offsets.size,
    )


def compute_gldzm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `gldzm`. Distances are to the border of the sample's mask, not to that of the window."""
    count_zones = make_zone_counter(windows, windows.make_frame(get_border_distances(windows.sample), 0))
    frame = windows.level_frame

    def describe_batch(centres: Array) -> WindowValues:
        matrices = count_zones(centres)
        zone_counts = np.add.reduceat(matrices.weights, matrices.bounds[:-1])
        voxel_counts = np.count_nonzero(frame[centres[:, None] + windows.offsets], axis=1)
        values = describe_size_matrices(windows, GLDZM_FEATURES, matrices, centres.size)
        return {**values, "ZonePercentage": zone_counts / voxel_counts}

    return windows.map_batches(describe_batch, windows.offsets.size)


def compute_gldm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `gldm`."""
    texture = windows.sample.texture
    frame = windows.level_frame
    neighbours = _tabulate_neighbours(windows, texture.distances)

    def describe_batch(centres: Array) -> WindowValues:
        matrices = SparseMatrices.allocate(centres.size, centres.size * windows.offsets.size)
        cells = window_kernels.make_cell_lists(matrices, windows.sample.levels.max_level)
        window_kernels.count_dependences(
            frame, centres, windows.offsets, neighbours, texture.dependence_tolerance, cells
        )
        values = describe_size_matrices(windows, GLDM_FEATURES, matrices.trim(), centres.size)
        return {**values, "DependencePercentage": np.ones(centres.size)}  # The matrix counts every voxel.

    return windows.map_batches(describe_batch, windows.offsets.size)


def compute_ngtdm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `ngtdm`."""
    frame = windows.level_frame
    neighbours = _tabulate_neighbours(windows, windows.sample.texture.distances)

    def describe_batch(centres: Array) -> WindowValues:
        table = np.empty((centres.size, len(NGTDM_FEATURES)))
        max_level = windows.sample.levels.max_level
        window_kernels.describe_tone_differences(
            frame, centres, windows.offsets, neighbours, max_level, table
        )
        windows.substitute_fallbacks(NGTDM_FEATURES, table, NGTDM_FALLBACK_VALUES)
        return dict(zip(NGTDM_FEATURES, table.T, strict=True))

    return windows.map_batches(describe_batch, windows.offsets.size)


def get_run_capacity(windows: Windows) -> int:
    """Return the most runs that one window can have, over all directions."""
    return windows.offsets.size * len(list_directions((1,), windows.sample.texture.flat_axis))


def make_run_counter(windows: Windows) -> MatrixCounter:
    """Return the function that counts run-length matrices: one per direction, unless they are merged."""
    frame = windows.level_frame
    neighbours = _tabulate_neighbours(windows, (1,))
    weights = windows.sample.levels.get_run_weights(windows.sample.spacing_mm)
    is_merged = windows.sample.texture.merges_directions

    def count_runs(centres: Array) -> SparseMatrices:
        matrix_count = centres.size * (1 if is_merged else weights.size)
        matrices = SparseMatrices.allocate(matrix_count, centres.size * get_run_capacity(windows))
        cells = window_kernels.make_cell_lists(matrices, windows.sample.levels.max_level)
        window_kernels.count_runs(frame, centres, windows.offsets, neighbours, weights, is_merged, cells)
        return matrices.trim()

    return count_runs


def make_zone_counter(windows: Windows, distance_frame: Array = _NO_DISTANCES) -> MatrixCounter:
    """Return the function that counts zones by size or, given `distance_frame`, by minimum distance."""
    frame = windows.level_frame
    neighbours = _tabulate_neighbours(windows, (1,))

    def count_zones(centres: Array) -> SparseMatrices:
        matrices = SparseMatrices.allocate(centres.size, centres.size * windows.offsets.size)
        cells = window_kernels.make_cell_lists(matrices, windows.sample.levels.max_level)
        window_kernels.count_zones(frame, centres, windows.offsets, neighbours, distance_frame, cells)
        return matrices.trim()

    return count_zones


def describe_size_matrices(
    windows: Windows, names: tuple[str, ...], matrices: SparseMatrices, window_count: int
) -> WindowValues:
    """Average the features of each window's matrices."""
    table = compute_size_statistics(matrices, windows.sample.levels.max_level)
    return average_by_window(names, table, np.arange(len(table)).reshape(window_count, -1))


def _tabulate_neighbours(windows: Windows, distances: tuple[int, ...]) -> window_kernels.NeighbourTable:
    directions = list_directions(distances, windows.sample.texture.flat_axis)
    shape = 2 * np.array(windows.radii) + 1
    voxel_count = windows.offsets.size
    tables = []
    for sign in (-1, 1):
        indices = windows.steps + windows.radii + sign * directions[:, None]
        is_inside = ((indices >= 0) & (indices < shape)).all(axis=2)
        tables.append(np.where(is_inside, indices @ [shape[1] * shape[2], shape[2], 1], voxel_count))
    neighbours = np.concatenate(tables).T
    is_inside = neighbours < voxel_count
    bounds = np.concatenate([[0], np.cumsum(is_inside.sum(axis=1))])
    arrays = (*tables, neighbours[is_inside], bounds)
    return window_kernels.NeighbourTable(*(np.ascontiguousarray(array, np.uint32) for array in arrays))
