"""The search for a tree node's best split.

The node's rows are listed in the order of each candidate column in turn, with running sums of their weights.
Each position in that list is a candidate threshold, and one vectorised pass scores them all.

Indices are unsigned throughout, since numba tests a signed index for wraparound at every access.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...features.kernels.simd import select_lanes, select_maximum
from ..scoring.predictors import Array
from .random_stream import draw_uniform
from .split_vectors import (
    QUAD_SIZE,
    WORD_BITS,
    load_quad,
    load_transposed_quads,
    make_quad,
    pop_flag_word,
    reduce_maximum,
    store_quad,
)

#: A quad holds a number of bootstrap draws, then the weights of this many classes.
QUAD_CLASS_COUNT = QUAD_SIZE - 1
#: Like `jit_helper`, but inlined: a call would copy every array descriptor of its named tuples.
jit_inlined: Any = numba.njit(
    error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
)


class GrowthParameters(NamedTuple):
    """How trees are grown. `min_leaf_size` counts bootstrap draws."""

    tree_count: int
    max_features: int
    min_leaf_size: int
    max_depth: int
    use_entropy: bool


class TrainingData(NamedTuple):
    """The training rows, with each column sorted once for the whole forest."""

    #: (columns, rows): the value of each row, the row at each rank, and the rank of each row.
    values: Array
    row_at_rank: Array
    rank_of_row: Array
    #: Whether each column has two equal values.
    has_ties: Array
    y: Array
    patients: Array
    class_weights: Array


class SearchBuffers(NamedTuple):
    """Buffers that all nodes reuse."""

    #: A quad for each row: 1, and the class weight in the lane of its class. Then that times its draws.
    unit_quads: Array
    row_quads: Array
    #: The permutation from which columns are drawn, and the drawn columns that vary within the node.
    columns: Array
    candidate_columns: Array
    rank_flags: Array
    #: For each position: the row, and the sum of the column's `row_quads` up to and including that row.
    sorted_rows: Array
    running_quads: Array
    #: The class weights of the node, of the left side of the best threshold, and of that of the current one.
    node_totals: Array
    best_left_totals: Array
    left_totals: Array


@jit_inlined
def list_thresholds(
    data: TrainingData, search: SearchBuffers, node_rows: Array, max_features: int, random_state: Array
) -> int:
    """Draw up to `max_features` columns that vary in `node_rows`. Return the number of positions listed."""
    candidate_count = 0
    column_count = len(search.columns)
    for index in range(column_count):
        random_index = np.uint64(index + int(draw_uniform(random_state) * (column_count - index)))
        column = search.columns[random_index]
        search.columns[random_index] = search.columns[index]
        search.columns[index] = column
        start = candidate_count * len(node_rows)
        _sort_rows(data, search, node_rows, column, start)
        if data.has_ties[column] and _exclude_ties(data, search, column, start, len(node_rows)) == 0:
            continue
        search.candidate_columns[np.uint64(candidate_count)] = column
        candidate_count += 1
        if candidate_count == max_features:
            break
    return candidate_count * len(node_rows)


@jit_inlined
def _sort_rows(data: TrainingData, search: SearchBuffers, node_rows: Array, column: int, start: int) -> None:
    """List the rows from position `start` in the order of `column`: flag their ranks, and read the flags."""
    for index in range(len(node_rows)):
        search.rank_flags[data.rank_of_row[column, node_rows[index]]] = -1
    position = np.uint64(start)
    running_quad = make_quad(0, 0, 0, 0)
    for word in range(len(search.rank_flags) // WORD_BITS):
        bits = pop_flag_word(search.rank_flags, word * WORD_BITS)
        while bits:
            row = data.row_at_rank[column, np.uint64(word * WORD_BITS) + trailing_zeros(bits)]
            running_quad += load_quad(search.row_quads, row * QUAD_SIZE)
            search.sorted_rows[position] = row
            store_quad(search.running_quads, np.int64(position) * QUAD_SIZE, running_quad)
            position += np.uint64(1)
            bits &= bits - np.uint64(1)


@jit_inlined
def _exclude_ties(data: TrainingData, search: SearchBuffers, column: int, start: int, row_count: int) -> int:
    """Zero the draws at each position whose value equals the next. Return how many thresholds remain."""
    threshold_count = 0
    for position in range(start, start + row_count - 1):
        value = data.values[column, search.sorted_rows[np.uint64(position)]]
        is_distinct = data.values[column, search.sorted_rows[np.uint64(position + 1)]] > value
        search.running_quads[np.uint64(position * QUAD_SIZE)] *= is_distinct
        threshold_count += is_distinct
    return threshold_count


@jit_inlined
def scan_gini(
    search: SearchBuffers, position_count: int, size: float, min_leaf_size: int, class_count: int
) -> tuple[float, int]:
    """Equivalent to `scan_thresholds` for the Gini index of up to three classes, four positions at a time."""
    zeros = make_quad(0, 0, 0, 0)
    for padding in range(QUAD_SIZE - 1):
        store_quad(search.running_quads, (position_count + padding) * QUAD_SIZE, zeros)
    total_0 = zeros + search.node_totals[0]
    total_1 = zeros + search.node_totals[1]
    total_2 = zeros + search.node_totals[2]
    best_purities = zeros - np.inf
    # Positions are negated, so that a maximum gives ties to the first.
    positions = make_quad(0, -1, -2, -3)
    best_positions = positions
    for block in range((position_count + QUAD_SIZE - 1) // QUAD_SIZE):
        draws, left_0, left_1, left_2 = load_transposed_quads(search.running_quads, block * QUAD_SIZE**2)
        right_0 = total_0 - left_0
        right_1 = total_1 - left_1
        left_total = left_0 + left_1
        right_total = right_0 + right_1
        left_squares = left_0 * left_0 + left_1 * left_1
        right_squares = right_0 * right_0 + right_1 * right_1
        if class_count > 2:
            right_2 = total_2 - left_2
            left_total += left_2
            right_total += right_2
            left_squares += left_2 * left_2
            right_squares += right_2 * right_2
        purities = (left_squares * right_total + right_squares * left_total) / (left_total * right_total)
        is_valid = (draws > min_leaf_size - 1) & (draws < size - min_leaf_size + 1)
        purities = select_lanes(is_valid, purities, -np.inf)
        best_positions = select_lanes(purities > best_purities, positions, best_positions)
        best_purities = select_maximum(purities, best_purities)
        positions -= QUAD_SIZE
    best_purity = reduce_maximum(best_purities)
    position = int(-reduce_maximum(select_lanes(best_purities == best_purity, best_positions, -np.inf)))
    for label in range(QUAD_CLASS_COUNT):
        search.best_left_totals[label] = search.running_quads[np.uint64(position * QUAD_SIZE + 1 + label)]
    return best_purity, position


@jit_inlined
def scan_thresholds(
    data: TrainingData, search: SearchBuffers, position_count: int, row_count: int, size: float,
    parameters: GrowthParameters,
) -> tuple[float, int]:  # fmt: skip
    """Return the best purity, or minus infinity, and its position. Set `search.best_left_totals`."""
    class_count = len(data.class_weights)
    best_purity = -np.inf
    best_position = 0
    column_stop = 0
    for position in range(position_count):
        if position == column_stop:
            column_stop += row_count
            for label in range(class_count):
                search.left_totals[label] = 0
        row = search.sorted_rows[position]
        search.left_totals[data.y[row]] += search.row_quads[row * QUAD_SIZE] * data.class_weights[data.y[row]]
        draws = search.running_quads[position * QUAD_SIZE]
        if parameters.min_leaf_size <= draws <= size - parameters.min_leaf_size:
            purity = compute_purity(search, class_count, parameters.use_entropy)
            if purity > best_purity:
                best_purity = purity
                best_position = position
                for label in range(class_count):
                    search.best_left_totals[label] = search.left_totals[label]
    return best_purity, best_position


@jit_inlined
def compute_purity(search: SearchBuffers, class_count: int, use_entropy: bool) -> float:
    """Compute minus the weighted impurity of both sides of `left_totals`, up to a constant of the node."""
    left_total = right_total = left_sum = right_sum = 0.0
    for label in range(class_count):
        left = search.left_totals[label]
        right = search.node_totals[label] - left
        left_total += left
        right_total += right
        left_sum += left * (np.log(max(left, 1e-9)) if use_entropy else left)
        right_sum += right * (np.log(max(right, 1e-9)) if use_entropy else right)
    if use_entropy:
        return left_sum + right_sum - left_total * np.log(left_total) - right_total * np.log(right_total)
    return (left_sum * right_total + right_sum * left_total) / (left_total * right_total)
