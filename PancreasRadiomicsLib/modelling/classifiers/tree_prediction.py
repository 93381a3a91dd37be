"""Kernels that apply a grown forest: its probabilities, and its out-of-bag permutation importance."""

import numpy as np

from ...features.kernels.jit import jit_helper, jit_inplace_kernel
from ..scoring.predictors import MAX_TREE_DEPTH, Array
from .random_stream import draw_uniform, make_random_state
from .tree_kernels import Trees

#: The fields of a walk, which is one row's descent of a tree: its current node, its row, the donor row that
#: supplies the value of the permuted column, and that column.
_NODE, _ROW, _DONOR_ROW, _PERMUTED_COLUMN = range(4)
_WALK_SIZE = 4


def predict_staged(
    trees: Trees, x: Array, tree_counts: Array, max_depth: int, *, out_of_bag: bool = False
) -> Array:
    """Compute the probabilities of the first `tree_counts` trees, truncated at `max_depth`.

    The result has shape (counts, rows, classes). With `out_of_bag`, `x` must be the training rows; a row that
    is in every bootstrap sample gets the mean class fractions of the roots.
    """
    totals = np.zeros((len(tree_counts), len(x), trees.class_fractions.shape[1]))
    walks = np.full((len(x) + 1) * _WALK_SIZE, x.shape[1], np.uint32)  # No column is permuted.
    _accumulate_votes(
        trees,
        np.ascontiguousarray(x, np.float32),
        tree_counts,
        max_depth,
        out_of_bag,
        walks,
        np.empty(len(x), np.uint32),
        np.zeros(totals.shape[1:]),
        totals,
    )
    sums = totals.sum(axis=2, keepdims=True)
    if not sums.all():
        totals[sums[..., 0] == 0] = trees.class_fractions[trees.roots].mean(axis=0)
        sums = totals.sum(axis=2, keepdims=True)
    return np.asarray(totals / sums)


@jit_inplace_kernel
def _accumulate_votes(
    trees: Trees, x: Array, tree_counts: Array, max_depth: int, out_of_bag: bool, walks: Array,
    active_walks: Array, running_totals: Array, totals: Array,
) -> None:  # fmt: skip
    roots, columns, thresholds, left, class_fractions, in_bag, _ = trees
    for tree in range(len(roots)):
        root = roots[tree]
        walk_count = np.int64(0)  # A literal would make numba compile `_descend` twice.
        for row in range(len(x)):
            _start_walk(walks, walk_count, root, row)
            walk_count += not (out_of_bag and in_bag[tree, row])
        if columns[root] >= 0:
            _descend(columns, thresholds, left, x, walks, active_walks, walk_count, max_depth)
        for label in range(running_totals.shape[1]):
            for walk in range(walk_count):
                row = walks[walk * _WALK_SIZE + _ROW]
                running_totals[row, label] += class_fractions[walks[walk * _WALK_SIZE + _NODE], label]
        for stage in range(len(tree_counts)):
            if tree_counts[stage] == tree + 1:
                for row in range(len(x)):
                    for label in range(running_totals.shape[1]):
                        totals[stage, row, label] = running_totals[row, label]


@jit_helper
def _start_walk(walks: Array, walk: int, node: int, row: int) -> None:
    walks[np.uint64(walk * _WALK_SIZE + _NODE)] = node
    walks[np.uint64(walk * _WALK_SIZE + _ROW)] = row


@jit_helper
def _descend(
    columns: Array, thresholds: Array, left: Array, x: Array, walks: Array, active_walks: Array,
    walk_count: int, max_depth: int,
) -> None:  # fmt: skip
    """Advance the walks, which start at splits, to their leaves or by `max_depth` levels.

    All advance one level at a time, so that no step waits for the previous one or branches on the data.
    """
    for walk in range(walk_count):
        active_walks[walk] = walk * _WALK_SIZE
    for _ in range(max_depth):
        active_count = 0
        for index in range(walk_count):
            offset = np.int64(active_walks[index])
            node = walks[offset + _NODE]
            column = np.uint32(columns[node])
            row = walks[offset + _ROW + (column == walks[offset + _PERMUTED_COLUMN])]
            child = np.uint32(left[node] + (x[row, column] > thresholds[node]))
            walks[offset + _NODE] = child
            active_walks[np.uint64(active_count)] = offset
            active_count += columns[child] >= 0
        walk_count = active_count
        if walk_count == 0:
            break


def compute_permutation_importance(trees: Trees, x: Array, y: Array, seed: int) -> Array:
    """Compute Breiman's importance: the z-score of the out-of-bag accuracy lost when a column is permuted."""
    row_count, column_count = x.shape
    max_walk_count = row_count * min(column_count, MAX_TREE_DEPTH) + 1
    losses = np.zeros((len(trees.roots), column_count))
    buffers = (
        np.empty(max_walk_count * _WALK_SIZE, np.uint32),
        np.empty(max_walk_count, np.uint32),
        np.empty(row_count + 1, np.uint32),
        np.empty(row_count, bool),
        np.full(column_count, -1),
    )
    node_classes = trees.class_fractions.argmax(axis=1)
    values = np.ascontiguousarray(x, np.float32)
    _accumulate_losses(
        trees, node_classes, values, y.astype(np.int64), make_random_state(seed), buffers, losses
    )
    return np.asarray(losses.mean(axis=0) / np.maximum(losses.std(axis=0), 1e-12) * np.sqrt(len(losses)))


@jit_inplace_kernel
def _accumulate_losses(
    trees: Trees, node_classes: Array, x: Array, y: Array, random_state: Array, buffers: tuple[Array, ...],
    losses: Array,
) -> None:  # fmt: skip
    """Only the columns on a row's path can change its leaf, and only from their first split onward."""
    roots, columns, thresholds, left, _, in_bag, _ = trees
    walks, active_walks, out_of_bag_rows, is_correct, last_visit = buffers
    visit = 0
    for tree in range(len(roots)):
        out_of_bag_count = 0
        for row in range(len(x)):
            out_of_bag_rows[np.uint64(out_of_bag_count)] = row
            out_of_bag_count += not in_bag[tree, row]
        walk_count = np.int64(0)
        for index in range(out_of_bag_count):
            row = out_of_bag_rows[index]
            node = np.uint32(roots[tree])
            visit += 1
            while columns[node] >= 0:
                column = np.uint32(columns[node])
                _start_walk(walks, walk_count, node, row)
                walks[np.uint64(walk_count * _WALK_SIZE + _PERMUTED_COLUMN)] = column
                walk_count += last_visit[column] != visit
                last_visit[column] = visit
                node = np.uint32(left[node] + (x[row, column] > thresholds[node]))
            is_correct[row] = node_classes[node] == y[row]
        for walk in range(walk_count):
            donor_index = np.uint32(draw_uniform(random_state) * out_of_bag_count)
            walks[walk * _WALK_SIZE + _DONOR_ROW] = out_of_bag_rows[donor_index]
        _descend(columns, thresholds, left, x, walks, active_walks, walk_count, np.int64(MAX_TREE_DEPTH))
        for walk in range(walk_count):
            row = walks[walk * _WALK_SIZE + _ROW]
            loss = int(is_correct[row]) - int(node_classes[walks[walk * _WALK_SIZE + _NODE]] == y[row])
            losses[tree, walks[walk * _WALK_SIZE + _PERMUTED_COLUMN]] += loss / out_of_bag_count
