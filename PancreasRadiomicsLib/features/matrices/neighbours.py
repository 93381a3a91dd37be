"""Compare each voxel with its neighbours: the input of the zone, dependence and tone difference matrices.

`frame` holds the grey levels at their positions (see `voxel_layout`), and 0 outside the region.
"""

from typing import NamedTuple

import numpy as np

from ...images.geometry import Array
from ..kernels.jit import jit_inplace_kernel
from ..kernels.simd import (
    LANE_COUNT,
    allocate_padded,
    broadcast_scalar,
    get_lane_indices,
    load_vector,
    select_lanes,
    select_maximum,
    store_vector,
    widen_lanes,
)
from ..kernels.voxel_layout import VoxelLayout, prefetch_chunk

#: Consecutive voxels increment different copies of a table, so that no increment waits for the previous one.
_COPY_COUNT = 4
#: The number of voxels whose cells are buffered before they are counted.
_BATCH_SIZE = 512


class Neighbourhoods(NamedTuple):
    """One value per voxel. A neighbour is *similar* if its level is within the tolerance of the voxel's."""

    #: Bit d is set if the predecessor along direction d is similar. Only the first 15 directions fit.
    similar_predecessors: Array
    similar_counts: Array
    level_sums: Array


def compare_neighbours(
    frame: Array, layout: VoxelLayout, offsets: Array, tolerance: int, max_level: int
) -> Neighbourhoods:
    """Compare every voxel with its neighbours in both senses of each direction in `offsets`."""
    neighbourhoods = Neighbourhoods(
        allocate_padded(layout.voxel_count, np.int16),
        allocate_padded(layout.voxel_count, np.int16),
        allocate_padded(layout.voxel_count, np.int16 if 2 * offsets.size * max_level < 1 << 15 else np.int32),
    )
    _compare_chunks(frame, layout.chunk_positions, layout.chunk_bounds, offsets, tolerance, *neighbourhoods)
    return neighbourhoods


def count_dependences_and_differences(
    padded_levels: Array,
    max_level: int,
    neighbourhoods: Neighbourhoods,
    neighbour_counts: Array,
    max_count: int,
) -> tuple[Array, Array]:
    """Return the dense dependence matrix, and each level's summed distance from its neighbours' mean level.

    `neighbour_counts` is each voxel's number of neighbours in the region, which is at most `max_count`.
    """
    dependences = np.empty((max_level + 1, max_count + 2))
    differences = np.zeros(max_level + 1)
    _tally_voxels(
        padded_levels, neighbourhoods.similar_counts, neighbourhoods.level_sums, neighbour_counts,
        np.empty(3 * _BATCH_SIZE, np.uint32), np.zeros(2 * _COPY_COUNT * dependences.size, np.int64),
        dependences, differences,
    )  # fmt: skip
    return dependences, differences


@jit_inplace_kernel
def _compare_chunks(
    frame: Array, chunk_positions: Array, chunk_bounds: Array, offsets: Array, tolerance: int,
    similar_predecessors: Array, similar_counts: Array, level_sums: Array,
) -> None:  # fmt: skip
    for chunk in range(chunk_positions.size):
        prefetch_chunk(frame, chunk_positions, chunk)
        position = chunk_positions[chunk]
        current = load_vector(frame, position)
        lower_bound = select_maximum(current - (tolerance + 1), 0)
        upper_bound = current + (tolerance + 1)
        bits = counts = broadcast_scalar(np.int16(0))
        direction_bit = broadcast_scalar(np.int16(1))
        sums = widen_lanes(bits, level_sums)
        for direction in range(offsets.size):
            previous = load_vector(frame, position - offsets[direction])
            following = load_vector(frame, position + offsets[direction])
            if tolerance:
                is_previous_similar = (previous > lower_bound) & (previous < upper_bound)
                is_following_similar = (following > lower_bound) & (following < upper_bound)
            else:
                is_previous_similar = previous == current
                is_following_similar = following == current
            bits += select_lanes(is_previous_similar, direction_bit, 0)
            direction_bit += direction_bit
            counts = select_lanes(is_previous_similar, counts + 1, counts)
            counts = select_lanes(is_following_similar, counts + 1, counts)
            sums += widen_lanes(previous + following, level_sums)
        store_vector(similar_predecessors, chunk_bounds[chunk], bits)
        store_vector(similar_counts, chunk_bounds[chunk], counts)
        store_vector(level_sums, chunk_bounds[chunk], sums)


@jit_inplace_kernel
def _tally_voxels(
    levels: Array, similar_counts: Array, level_sums: Array, neighbour_counts: Array, batch: Array,
    totals: Array, dependences: Array, differences: Array,
) -> None:  # fmt: skip
    """Differences are first summed by number of neighbours, their denominator, so that they stay integers.

    Each cell of `totals` has copies of a count, then copies of a numerator. Vectors compute the cells of a
    batch, and leave only the additions for the scalar loop.
    """
    voxel_count = levels.size - LANE_COUNT
    row_count, width = dependences.shape
    copies = widen_lanes(get_lane_indices() & (_COPY_COUNT - 1), batch)
    for start in range(0, voxel_count, _BATCH_SIZE):
        batch_size = min(voxel_count - start, _BATCH_SIZE)
        for index in range(0, batch_size, LANE_COUNT):
            current = widen_lanes(load_vector(levels, start + index), batch)
            similar = widen_lanes(load_vector(similar_counts, start + index), batch)
            neighbours = widen_lanes(load_vector(neighbour_counts, start + index), batch)
            sums = widen_lanes(load_vector(level_sums, start + index), batch)
            first_cells = current * (width * 2 * _COPY_COUNT) + copies
            store_vector(batch, index, first_cells + (similar + 1) * (2 * _COPY_COUNT))
            store_vector(batch, _BATCH_SIZE + index, first_cells + (neighbours * 2 + 1) * _COPY_COUNT)
            products = current * neighbours
            store_vector(batch, 2 * _BATCH_SIZE + index, select_maximum(products - sums, sums - products))
        for index in range(batch_size):
            totals[batch[index]] += 1
            totals[batch[_BATCH_SIZE + index]] += batch[2 * _BATCH_SIZE + index]
    for level in range(row_count):
        for column in range(width):
            count = numerator = 0
            for copy in range(_COPY_COUNT):
                cell = (level * width + column) * 2 * _COPY_COUNT + copy
                count += totals[np.uint64(cell)]
                numerator += totals[np.uint64(cell + _COPY_COUNT)]
            dependences[level, column] = count
            differences[level] += numerator / max(column, 1)
