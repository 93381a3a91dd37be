"""Count co-occurrences and runs, with one increment per voxel and direction for both.

Each direction has a table with a row for each grey level. If a voxel's predecessor along the direction has
another level, that level is the column. If it has the same level, the column would carry no information, so
`max_level + n` records instead that the run has continued for n steps so far.

The voxels of one line along a direction share a *slot*, which holds the column of the last one visited.

`frame` holds the grey levels at their positions (see `voxel_layout`), and 0 outside the region.
"""

import numpy as np

from ...images.geometry import Array
from ..kernels.jit import jit_helper, jit_inplace_kernel, jit_short_kernel
from ..kernels.simd import (
    LANE_COUNT,
    accumulate_maximum,
    broadcast_scalar,
    get_lane_indices,
    get_last_lane,
    load_vector,
    select_lanes,
    select_maximum,
    store_vector,
)
from ..kernels.voxel_layout import VoxelLayout, prefetch_chunk
from .sparse_matrices import SparseMatrices

#: The number of chunks whose cells are buffered before they are counted. The buffer fits the L1 cache.
_BATCH_CHUNKS = 32
_BATCH_CAPACITY = (_BATCH_CHUNKS + 1) * LANE_COUNT
#: Directions are counted together as long as their tables fit in this many cells.
_MAX_TABLE_CELLS = 1 << 22
#: A level's row of the tables of one group of directions is indexed by uint16.
_MAX_ROW_CELLS = 1 << 16
_DIRECTION_COUNT_3D = 13
_NO_SLOTS = (np.empty((0, 0), np.uint32), 0)


def count_pairs_and_runs(
    frame: Array,
    levels: Array,
    layout: VoxelLayout,
    offsets: Array,
    histogram: Array,
    *,
    symmetric: bool,
    count_runs: bool,
) -> tuple[SparseMatrices, SparseMatrices]:
    """Return the co-occurrence matrix and the run-length matrix of each direction in `offsets`.

    The run-length matrices are meaningful only with `count_runs`, which requires directions at distance 1.
    """
    max_level = histogram.size - 1
    max_length = max(layout.mask.shape)
    direction_count = offsets.size
    pair_capacity = min(max_level * max_level, 2 * layout.voxel_count)
    pairs = SparseMatrices.allocate(direction_count, direction_count * pair_capacity + 1)
    run_capacity = min(max_level * max_length, layout.voxel_count)
    runs = SparseMatrices.allocate(direction_count, direction_count * run_capacity)
    width = max_level + max_length + 2
    group_size = max(min(_MAX_TABLE_CELLS // histogram.size, _MAX_ROW_CELLS) // width, 1)
    for first in range(0, direction_count, group_size):
        group = offsets[first : first + group_size]
        slots, slot_count = layout.get_cached(_make_slots, *group.tolist()) if count_runs else _NO_SLOTS
        tables = np.zeros((max_level + 1, group.size, width), np.uint32)
        _count_cells(
            frame, levels, layout.chunk_positions, layout.chunk_bounds, group, slots,
            np.empty(slot_count, np.int16), np.empty(group.size * _BATCH_CAPACITY, np.int16),
            tables.reshape(max_level + 1, -1),
        )  # fmt: skip
        _list_runs(tables, histogram, first, *runs)
        _list_pairs(tables, symmetric, first, *pairs)
    return pairs.trim(), runs.trim()


def _make_slots(layout: VoxelLayout, *offsets: int) -> tuple[Array, int]:
    """Return the slot of each chunk's first voxel for each direction, and the number of slots."""
    slots = np.empty((len(layout.chunks), len(offsets)), np.uint32)
    return slots, _assign_slots(
        layout.chunks, layout.chunk_positions, layout.frame.shape, np.array(offsets), slots
    )


@jit_short_kernel
def _assign_slots(
    chunks: Array, chunk_positions: Array, frame_shape: tuple[int, ...], offsets: Array, slots: Array
) -> int:
    """Number a line by its position in the first slice or, if it lies within a slice, in the first row."""
    slice_count, row_count, row_length = frame_shape
    plane_size = row_count * row_length
    slot_count = 0
    for direction in range(offsets.size):
        offset = offsets[direction]
        is_across_slices = offset > row_length + 1
        rows_per_slice = 1 if is_across_slices else row_count
        stride = plane_size if is_across_slices else row_length
        drift = slice_count * rows_per_slice * (offset - stride) if offset > 1 else 0
        for chunk in range(chunk_positions.size):
            step_count = chunks[chunk, 0] * rows_per_slice + (0 if is_across_slices else chunks[chunk, 1])
            slots[chunk, direction] = (
                slot_count + max(drift, 0) + chunk_positions[chunk] - step_count * offset
            )
        # Chunks are indexed without the frame's margin, which adds to each position.
        margin = chunk_positions[0] - chunks[0, 0] * plane_size - chunks[0, 1] * row_length - chunks[0, 2]
        slot_count += margin + stride + abs(drift) + LANE_COUNT
    return slot_count


@jit_inplace_kernel
def _count_cells(
    frame: Array, levels: Array, chunk_positions: Array, chunk_bounds: Array, offsets: Array, slots: Array,
    line_columns: Array, cells: Array, tables: Array,
) -> None:  # fmt: skip
    """Fill `tables`, which are side by side, in batches: compute the cells with vectors, then increment them.

    `line_columns` has one element per slot. It needs no initialisation, because it is used only where the
    predecessor is in the region. Without `slots`, only the runs along rows are followed.
    """
    max_level = tables.shape[0] - 1
    width = tables.shape[1] // offsets.size
    run_length = 0
    for batch in range(0, chunk_positions.size, _BATCH_CHUNKS):
        batch_stop = min(batch + _BATCH_CHUNKS, chunk_positions.size)
        first_index = chunk_bounds[batch]
        for chunk in range(np.uint64(batch), np.uint64(batch_stop)):
            prefetch_chunk(frame, chunk_positions, chunk)
            position = chunk_positions[chunk]
            current = load_vector(frame, position)
            is_in_chunk = get_lane_indices() < chunk_bounds[chunk + np.uint64(1)] - chunk_bounds[chunk]
            cell_index = chunk_bounds[chunk] - first_index
            table_starts = broadcast_scalar(np.int16(0))
            first_direction = np.uint64(offsets[0] == 1)
            if first_direction:  # Along a row, a run's length is the distance from the last change of level.
                previous = load_vector(frame, position - 1)
                distances = get_lane_indices() + (run_length + 1)
                changes = select_lanes(current == previous, table_starts, distances)
                lengths = distances - accumulate_maximum(changes)
                run_length = get_last_lane(lengths)
                store_vector(
                    cells, cell_index, select_lanes(current == previous, lengths + max_level, previous)
                )
                table_starts += width
                cell_index += _BATCH_CAPACITY
            for direction in range(first_direction, np.uint64(offsets.size)):
                columns = load_vector(frame, position - offsets[direction])
                if slots.size:
                    slot = slots[chunk, direction]
                    last_columns = load_vector(line_columns, slot)
                    continued = select_maximum(last_columns, max_level) + 1
                    columns = select_lanes(current == columns, continued, columns)
                    store_vector(line_columns, slot, select_lanes(is_in_chunk, columns, last_columns))
                store_vector(cells, cell_index, table_starts + columns)
                table_starts += width
                cell_index += _BATCH_CAPACITY
        batch_levels = levels[first_index : chunk_bounds[batch_stop]]
        if offsets.size == _DIRECTION_COUNT_3D:  # A constant count unrolls the loop.
            _increment_cells(cells, batch_levels, _DIRECTION_COUNT_3D, tables)
        else:
            _increment_cells(cells, batch_levels, offsets.size, tables)


@jit_helper
def _increment_cells(cells: Array, levels: Array, direction_count: int, tables: Array) -> None:
    """Alternate between the directions, so that no increment waits for the previous one of the same cell."""
    for index in range(levels.size):
        row = tables[np.uint16(levels[index])]
        for direction in range(direction_count):
            row[np.uint16(cells[np.uint64(direction * _BATCH_CAPACITY + index)])] += np.uint32(1)


@jit_short_kernel
def _list_runs(
    tables: Array, histogram: Array, first: int, rows: Array, columns: Array, weights: Array, bounds: Array
) -> None:
    """List the runs of the directions from `first` on, and put the pairs of equal levels on the diagonals.

    Column `max_level + n` counts the runs that are longer than n, so the difference of two adjacent columns
    counts the runs of one length.
    """
    max_level = histogram.size - 1
    cell = bounds[first]
    for direction in range(tables.shape[1]):
        for level in range(1, max_level + 1):
            stop = max_level + 1
            while tables[level, direction, stop]:
                tables[level, direction, level] += tables[level, direction, stop]
                stop += 1
            remaining_count = histogram[level] - tables[level, direction, level]
            for length in range(1, stop - max_level + 1):
                longer_count = np.int64(tables[level, direction, max_level + length])
                if remaining_count > longer_count:
                    rows[cell] = level
                    columns[cell] = length
                    weights[cell] = remaining_count - longer_count
                    cell += 1
                remaining_count = longer_count
        bounds[first + direction + 1] = cell


@jit_short_kernel
def _list_pairs(
    tables: Array, symmetric: bool, first: int, rows: Array, columns: Array, weights: Array, bounds: Array
) -> None:
    """List the pairs of the directions from `first` on, with the predecessor's level as the row."""
    cell = bounds[first]
    for direction in range(tables.shape[1]):
        for row in range(np.uint64(1), np.uint64(tables.shape[0])):
            for column in range(np.uint64(1), np.uint64(tables.shape[0])):
                count = tables[column, direction, row] + symmetric * tables[row, direction, column]
                rows[np.uint64(cell)] = (
                    row  # Every cell is written, so that there is no branch to mispredict.
                )
                columns[np.uint64(cell)] = column
                weights[np.uint64(cell)] = np.int64(count)
                cell += count > 0
        bounds[first + direction + 1] = cell
