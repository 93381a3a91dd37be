"""Random forest kernels.

The recipes grow millions of trees on about a hundred rows, where scikit-learn spends far longer setting up a
tree than growing it. These kernels also bootstrap patients rather than rows, which scikit-learn cannot do, so
that out-of-bag scores stay unbiased when a patient has several rows.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from ...features.kernels.jit import jit_inplace_kernel
from ...features.kernels.simd import LANE_COUNT, allocate_padded, load_vector, store_vector
from ..scoring.predictors import MAX_TREE_DEPTH, Array
from .random_stream import draw_uniform, make_random_state
from .split_search import (
    QUAD_CLASS_COUNT,
    GrowthParameters,
    SearchBuffers,
    TrainingData,
    compute_purity,
    jit_inlined,
    list_thresholds,
    scan_gini,
    scan_thresholds,
)
from .split_vectors import QUAD_SIZE, WORD_BITS, load_quad, store_quad

#: Inlined before compilation. With `jit_inlined`, LLVM would optimise the whole tree's code twice.
_jit_merged: Any = numba.njit(inline="always")


class Trees(NamedTuple):
    """The nodes of all trees. The children of a split are `left` and `left + 1`; a leaf has column -1."""

    roots: Array
    column: Array
    threshold: Array
    left: Array
    #: (nodes, classes): the class fractions of every node, so that a tree can be truncated at any depth.
    class_fractions: Array
    #: (trees, rows): whether the row is in the tree's bootstrap sample.
    in_bag: Array
    #: Each column's total decrease in impurity.
    importance: Array


class _TreeBuffers(NamedTuple):
    """Buffers that all trees reuse."""

    #: How often the current bootstrap drew each patient, and each row.
    patient_draws: Array
    row_draws: Array
    #: The in-bag rows, followed by those of each split node in the order of its column.
    rows: Array
    #: (nodes, 4): each node that is to be split, the start and the stop of its `rows`, and its depth.
    queue: Array
    #: (nodes, classes): the bootstrap draws of each node in `queue`.
    class_draws: Array
    #: (2, classes): those of the next leaves, which are the root or the children of a split.
    leaf_draws: Array


def grow_trees(
    x: Array, y: Array, patients: Array, class_weights: Array, parameters: GrowthParameters, seed: int
) -> Trees:
    """Grow a forest on `x` (rows, columns). `class_weights` affects the choice of splits, not the leaves."""
    row_count, column_count = x.shape
    class_count = len(class_weights)
    parameters = parameters._replace(
        max_depth=min(parameters.max_depth, MAX_TREE_DEPTH, row_count),
        max_features=min(parameters.max_features, column_count),
    )
    patients = (np.bincount(patients) > 0).cumsum()[patients] - 1  # Faster than `folds.renumber`.
    data = _sort_training_data(x, y, patients, class_weights)
    buffers = _TreeBuffers(
        patient_draws=np.empty(patients.max() + 1, np.int32),
        row_draws=np.empty(row_count, np.int32),
        rows=allocate_padded(row_count * (parameters.max_depth + 1), np.uint32),
        queue=np.empty((row_count + 1, 4), np.uint32),
        class_draws=np.empty((row_count + 1, class_count)),
        leaf_draws=np.empty((2, class_count)),
    )
    capacity = parameters.tree_count * 2 * row_count
    trees = Trees(
        roots=np.empty(parameters.tree_count, np.int32),
        column=np.empty(capacity, np.int32),
        threshold=np.empty(capacity, np.float32),
        left=np.empty(capacity, np.int32),
        class_fractions=np.empty((capacity, class_count)),
        in_bag=np.empty((parameters.tree_count, row_count), bool),
        importance=np.zeros(column_count),
    )
    search = _allocate_search_buffers(data, parameters.max_features)
    node_count = _grow_forest(data, buffers, search, parameters, make_random_state(seed), trees)
    return trees._replace(
        column=trees.column[:node_count].copy(),
        threshold=trees.threshold[:node_count].copy(),
        left=trees.left[:node_count].copy(),
        class_fractions=trees.class_fractions[:node_count].copy(),
    )


def _sort_training_data(x: Array, y: Array, patients: Array, class_weights: Array) -> TrainingData:
    values = np.ascontiguousarray(x.T, np.float32)
    return TrainingData(
        values=values,
        row_at_rank=np.argsort(values, axis=1).astype(np.uint32),
        rank_of_row=np.empty(values.shape, np.uint32),
        has_ties=np.zeros(len(values), bool),
        y=y.astype(np.uint32),
        patients=patients.astype(np.uint32),
        class_weights=class_weights.astype(float),
    )


def _allocate_search_buffers(data: TrainingData, max_features: int) -> SearchBuffers:
    column_count, row_count = data.values.shape
    total_count = max(len(data.class_weights), QUAD_CLASS_COUNT)
    return SearchBuffers(
        unit_quads=np.zeros(row_count * QUAD_SIZE),
        row_quads=np.empty(row_count * QUAD_SIZE),
        columns=np.empty(column_count, np.uint32),
        candidate_columns=np.empty(max_features, np.uint32),
        rank_flags=np.zeros(-(-row_count // WORD_BITS) * WORD_BITS, np.int8),
        sorted_rows=allocate_padded(max_features * row_count, np.uint32),
        running_quads=allocate_padded(max_features * row_count * QUAD_SIZE, float),
        node_totals=np.zeros(total_count),
        best_left_totals=np.zeros(total_count),
        left_totals=np.zeros(total_count),
    )


@jit_inplace_kernel
def _grow_forest(
    data: TrainingData, buffers: _TreeBuffers, search: SearchBuffers, parameters: GrowthParameters,
    random_state: Array, trees: Trees,
) -> np.int64:  # fmt: skip
    """Fill `trees`, and return the number of nodes."""
    _index_training_data(data, search)
    node_count = np.int64(0)  # A literal would make numba compile the helpers twice.
    for tree in range(parameters.tree_count):
        in_bag_count = _draw_bootstrap(data, buffers, search, random_state, trees.in_bag, tree)
        trees.roots[tree] = node_count
        node_count = _grow_tree(
            data, buffers, search, parameters, random_state, trees, node_count, in_bag_count
        )
    return node_count


@jit_inlined
def _index_training_data(data: TrainingData, search: SearchBuffers) -> None:
    """Fill `search.unit_quads`, `data.rank_of_row` and `data.has_ties`, and put tied rows in row order.

    That order fixes how sums are rounded. numpy's stable sort would take several times as long.
    """
    for row in range(len(data.y)):
        search.unit_quads[row * QUAD_SIZE] = 1
        if data.y[row] < QUAD_CLASS_COUNT:
            search.unit_quads[row * QUAD_SIZE + 1 + data.y[row]] = data.class_weights[data.y[row]]
    next_ranks = search.sorted_rows  # For the first rank of each run of equal values, its next free rank.
    for column in range(len(data.values)):
        previous_value = np.float32(np.nan)
        first_rank = 0
        for rank in range(len(data.y)):
            row = data.row_at_rank[column, rank]
            is_tied = data.values[column, row] == previous_value
            previous_value = data.values[column, row]
            first_rank = first_rank if is_tied else rank
            data.has_ties[column] |= is_tied
            data.rank_of_row[column, row] = first_rank
            next_ranks[rank] = rank
        for row in range(len(data.y) if data.has_ties[column] else 0):
            first_rank = data.rank_of_row[column, row]
            data.rank_of_row[column, row] = next_ranks[first_rank]
            data.row_at_rank[column, next_ranks[first_rank]] = row
            next_ranks[first_rank] += 1


@jit_inlined
def _draw_bootstrap(
    data: TrainingData, buffers: _TreeBuffers, search: SearchBuffers, random_state: Array,
    in_bag: Array, tree: int,
) -> int:  # fmt: skip
    """Draw patients with replacement, list their rows and count their classes. Return the number of rows."""
    patient_count = len(buffers.patient_draws)
    for patient in range(patient_count):
        buffers.patient_draws[patient] = 0
    for _ in range(patient_count):
        buffers.patient_draws[np.uint32(draw_uniform(random_state) * patient_count)] += 1
    in_bag_count = 0
    for row in range(len(data.y)):
        draws = buffers.patient_draws[data.patients[row]]
        buffers.row_draws[row] = draws
        store_quad(search.row_quads, row * QUAD_SIZE, load_quad(search.unit_quads, row * QUAD_SIZE) * draws)
        in_bag[tree, row] = draws > 0
        buffers.rows[np.uint64(in_bag_count)] = row
        in_bag_count += draws > 0
    for label in range(len(data.class_weights)):
        class_draws = 0
        for row in range(len(data.y)):
            class_draws += buffers.row_draws[row] * (data.y[row] == label)
        buffers.leaf_draws[0, label] = class_draws
    return in_bag_count


@_jit_merged
def _grow_tree(
    data: TrainingData, buffers: _TreeBuffers, search: SearchBuffers, parameters: GrowthParameters,
    random_state: Array, trees: Trees, root: int, in_bag_count: int,
) -> int:  # fmt: skip
    """Grow one tree breadth first from the node `root`, and return the index after its last node."""
    class_count = len(data.class_weights)
    for column in range(len(search.columns)):
        search.columns[column] = column
    zero = np.int64(0)
    root_entry = (root, zero, in_bag_count, zero)
    queue_length = _add_leaf(buffers, parameters, trees, zero, root_entry, zero)
    node_count = root + 1
    free_row = in_bag_count
    for slot in range(len(buffers.queue)):
        if slot == queue_length:
            break
        node = buffers.queue[slot, 0]
        node_rows = buffers.rows[buffers.queue[slot, 1] : buffers.queue[slot, 2]]
        depth = buffers.queue[slot, 3] + 1
        row_count = len(node_rows)
        size = 0.0
        for label in range(class_count):
            size += buffers.class_draws[slot, label]
        for label in range(class_count):
            search.node_totals[label] = trees.class_fractions[node, label] * size * data.class_weights[label]
        position_count = list_thresholds(data, search, node_rows, parameters.max_features, random_state)
        if parameters.use_entropy or class_count > QUAD_CLASS_COUNT:
            purity, position = scan_thresholds(data, search, position_count, row_count, size, parameters)
        else:
            purity, position = scan_gini(search, position_count, size, parameters.min_leaf_size, class_count)
        if purity == -np.inf:
            continue
        candidate = np.uint32(position) // np.uint32(row_count)
        column = search.candidate_columns[candidate]
        _record_split(data, search, parameters, trees, node, column, position, purity)
        trees.left[node] = node_count
        _divide_node(data, buffers, search, slot, candidate * row_count, row_count, free_row)
        middle = free_row + position + 1 - candidate * row_count
        left = (node_count, free_row, middle, depth)
        right = (node_count + 1, middle, free_row + row_count, depth)
        queue_length = _add_leaf(buffers, parameters, trees, queue_length, left, zero)
        queue_length = _add_leaf(buffers, parameters, trees, queue_length, right, zero + 1)
        free_row += row_count
        node_count += 2
    return node_count


@jit_inlined
def _record_split(
    data: TrainingData, search: SearchBuffers, parameters: GrowthParameters, trees: Trees, node: int,
    column: int, position: int, purity: float,
) -> None:  # fmt: skip
    """Split `node` between the rows at `position` and at the next, and add the gain to the importance."""
    low = data.values[column, search.sorted_rows[np.uint64(position)]]
    high = data.values[column, search.sorted_rows[np.uint64(position + 1)]]
    midpoint = np.float32(0.5 * low + 0.5 * high)
    trees.column[node] = column
    trees.threshold[node] = midpoint if midpoint < high else low
    class_count = len(data.class_weights)
    for label in range(class_count):  # A split into equal halves gains nothing.
        search.left_totals[label] = search.node_totals[label] / 2
    trees.importance[column] += purity - compute_purity(search, class_count, parameters.use_entropy)


@jit_inlined
def _divide_node(
    data: TrainingData, buffers: _TreeBuffers, search: SearchBuffers, slot: int, first_position: int,
    row_count: int, free_row: int,
) -> None:  # fmt: skip
    """Copy the node's sorted rows to `buffers.rows[free_row:]`, and set its children's `leaf_draws`."""
    for block in range((row_count + LANE_COUNT - 1) // LANE_COUNT):
        rows = load_vector(search.sorted_rows, first_position + block * LANE_COUNT)
        store_vector(buffers.rows, free_row + block * LANE_COUNT, rows)
    for label in range(len(data.class_weights)):
        left_draws = np.rint(search.best_left_totals[label] / data.class_weights[label])
        buffers.leaf_draws[0, label] = left_draws
        buffers.leaf_draws[1, label] = buffers.class_draws[slot, label] - left_draws


@jit_inlined
def _add_leaf(
    buffers: _TreeBuffers, parameters: GrowthParameters, trees: Trees, queue_length: int,
    entry: tuple[int, int, int, int], side: int,
) -> int:  # fmt: skip
    """Write a leaf with `leaf_draws[side]`, queue its `entry` if it may be split, and return the length."""
    slot = np.uint64(queue_length)
    node = np.uint64(entry[0])
    class_count = buffers.class_draws.shape[1]
    size = max_draws = 0.0
    for label in range(class_count):
        draws = buffers.leaf_draws[side, label]
        buffers.class_draws[slot, label] = draws
        size += draws
        max_draws = max(max_draws, draws)
    for label in range(class_count):
        trees.class_fractions[node, label] = buffers.class_draws[slot, label] / size
    trees.column[node] = -1
    trees.threshold[node] = 0
    trees.left[node] = 0
    for field in range(len(entry)):
        buffers.queue[slot, field] = entry[field]
    is_mixed = max_draws < size
    is_splittable = is_mixed & (size >= 2 * parameters.min_leaf_size) & (entry[3] < parameters.max_depth)
    return queue_length + is_splittable
