"""Kernels that count runs, zones, dependences and tone differences within each window.

Each copies a window's levels to a buffer in raster order, followed by one 0 that stands for every voxel
outside the window. `frame` holds the grey levels at their positions, and 0 outside the mask.
"""

from typing import NamedTuple

import numpy as np

from ...images.geometry import Array
from ..kernels.jit import jit_helper, jit_kernel
from ..matrices.sparse_matrices import SparseMatrices
from ..texture.ngtdm import compute_ngtdm_statistics


class NeighbourTable(NamedTuple):
    """The neighbours of a window's voxels, as uint32 indices into its buffer.

    `predecessors` and `successors` have the shape (directions, voxels). The neighbours of voxel n that are
    inside the window are `neighbours[bounds[n] : bounds[n + 1]]`.
    """

    predecessors: Array
    successors: Array
    neighbours: Array
    bounds: Array


class CellLists(NamedTuple):
    """`SparseMatrices` under construction, with the cells of each level in a linked list, newest first."""

    rows: Array
    columns: Array
    weights: Array
    bounds: Array
    newest_cells: Array
    previous_cells: Array


def make_cell_lists(matrices: SparseMatrices, max_level: int) -> CellLists:
    """Prepare allocated matrices for a kernel to fill."""
    return CellLists(*matrices, np.full(max_level + 1, -1), np.empty(matrices.rows.size, np.int64))


@jit_helper
def _add_to_cell(cells: CellLists, start: int, stop: int, level: int, column: int, weight: float) -> int:
    """Add `weight` to a cell of the matrix that has the cells from `start` to `stop`. Return its new stop."""
    cell = cells.newest_cells[level]
    while cell >= start and cells.columns[cell] != column:
        cell = cells.previous_cells[cell]
    if cell >= start:
        cells.weights[cell] += weight
        return stop
    cells.rows[stop] = level
    cells.columns[stop] = column
    cells.weights[stop] = weight
    cells.previous_cells[stop] = cells.newest_cells[level]
    cells.newest_cells[level] = stop
    return stop + 1


@jit_helper
def _load_window(frame: Array, centre: int, offsets: Array, levels: Array) -> None:
    for voxel in range(offsets.size):
        levels[voxel] = frame[np.uint64(centre + offsets[voxel])]


@jit_helper
def _has_collinear_voxels(levels: Array, successors: Array, direction: int) -> bool:
    """Return whether some line along `direction` has two voxels of the mask, as PyRadiomics requires."""
    outside = levels.size - 1
    for voxel in range(outside):
        following = successors[direction, voxel]
        while levels[voxel] and following != outside:
            if levels[following]:
                return True
            following = successors[direction, following]
    return False


@jit_kernel
def count_runs(
    frame: Array, centres: Array, offsets: Array, table: NeighbourTable, weights: Array, is_merged: bool,
    cells: CellLists,
) -> None:  # fmt: skip
    """Fill one run-length matrix per window and direction or, if `is_merged`, one per window."""
    levels = np.zeros(offsets.size + 1, np.int64)
    lengths = np.zeros(offsets.size + 1, np.int64)
    matrix = 0
    stop = 0
    for window in range(centres.size):
        _load_window(frame, centres[window], offsets, levels)
        for direction in range(weights.size):
            if _has_collinear_voxels(levels, table.successors, direction):
                for voxel in range(offsets.size):
                    level = levels[voxel]
                    previous = table.predecessors[direction, voxel]
                    lengths[voxel] = 1 + lengths[previous] * (levels[previous] == level)
                    if level and levels[table.successors[direction, voxel]] != level:
                        stop = _add_to_cell(
                            cells, cells.bounds[matrix], stop, level, lengths[voxel], weights[direction]
                        )
            if not is_merged or direction == weights.size - 1:
                matrix += 1
                cells.bounds[matrix] = stop


@jit_kernel
def count_zones(
    frame: Array,
    centres: Array,
    offsets: Array,
    table: NeighbourTable,
    distance_frame: Array,
    cells: CellLists,
) -> None:
    """Flood fill each window. A zone's column is its size, or its minimum of a non-empty `distance_frame`."""
    levels = np.zeros(offsets.size + 1, np.int64)
    queue = np.zeros(offsets.size + 1, np.int64)
    stop = 0
    for window in range(centres.size):
        _load_window(frame, centres[window], offsets, levels)
        for seed in range(offsets.size):
            level = levels[seed]
            if not level:
                continue
            levels[seed] = 0
            queue[0] = seed
            size = 1
            visited_count = 0
            while visited_count < size:
                voxel = queue[visited_count]
                visited_count += 1
                for entry in range(table.bounds[voxel], table.bounds[voxel + 1]):
                    neighbour = table.neighbours[entry]
                    is_in_zone = levels[neighbour] == level
                    levels[neighbour] -= level * is_in_zone
                    queue[size] = neighbour
                    size += is_in_zone
            column = size
            if distance_frame.size:
                column = distance_frame[centres[window] + offsets[seed]]
                for entry in range(size):
                    column = min(column, distance_frame[centres[window] + offsets[queue[entry]]])
            stop = _add_to_cell(cells, cells.bounds[window], stop, level, column, 1.0)
        cells.bounds[window + 1] = stop


@jit_kernel
def count_dependences(
    frame: Array, centres: Array, offsets: Array, table: NeighbourTable, tolerance: int, cells: CellLists
) -> None:
    """Fill one dependence matrix per window."""
    levels = np.zeros(offsets.size + 1, np.int64)
    stop = 0
    for window in range(centres.size):
        _load_window(frame, centres[window], offsets, levels)
        for voxel in range(offsets.size):
            if not levels[voxel]:
                continue
            dependence = 1
            for entry in range(table.bounds[voxel], table.bounds[voxel + 1]):
                neighbour_level = levels[table.neighbours[entry]]
                dependence += (neighbour_level > 0) & (abs(neighbour_level - levels[voxel]) <= tolerance)
            stop = _add_to_cell(cells, cells.bounds[window], stop, levels[voxel], dependence, 1.0)
        cells.bounds[window + 1] = stop


@jit_kernel
def describe_tone_differences(
    frame: Array, centres: Array, offsets: Array, table: NeighbourTable, max_level: int, features: Array
) -> None:
    """Write `NGTDM_FEATURES` for each window."""
    levels = np.zeros(offsets.size + 1, np.int64)
    entry_by_level = np.zeros(max_level + 1, np.int64)
    occupied_levels = np.zeros(offsets.size, np.int64)
    counts = np.zeros(offsets.size, np.int64)
    differences = np.zeros(offsets.size)
    for window in range(centres.size):
        _load_window(frame, centres[window], offsets, levels)
        entry_count = 0
        for voxel in range(offsets.size):
            level = levels[voxel]
            if not level:
                continue
            neighbour_count = level_sum = 0
            for neighbour in range(table.bounds[voxel], table.bounds[voxel + 1]):
                neighbour_count += levels[table.neighbours[neighbour]] > 0
                level_sum += levels[table.neighbours[neighbour]]
            entry = entry_by_level[level]
            if entry >= entry_count or occupied_levels[entry] != level:  # The entry is of an earlier window.
                entry = entry_by_level[level] = entry_count
                occupied_levels[entry] = level
                counts[entry] = 0
                differences[entry] = 0.0
                entry_count += 1
            counts[entry] += 1
            differences[entry] += abs(level - level_sum / neighbour_count) if neighbour_count else 0.0
        statistics = compute_ngtdm_statistics(occupied_levels[:entry_count], counts, differences)
        for feature in range(features.shape[1]):
            features[window, feature] = statistics[feature]
