"""Feature importance in gradient boosting and in AdaBoost.

The values equal those of XGBoost and scikit-learn, up to ties between splits. XGBoost cannot be loaded on
every computer, and both libraries spend most of their time in overhead at this size (see
`benchmarks.recipes --kernels`).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ...features.kernels.jit import jit_helper, jit_inplace_kernel
from ..scoring.predictors import Array

# XGBoost's defaults, except for the depth and the learning rate.
_MAX_DEPTH = 3
_LEARNING_RATE = 0.1
_L2_PENALTY = 1.0
_MIN_CHILD_HESSIAN = 1.0
_MIN_GAIN = 1e-6


class _SortedColumns(NamedTuple):
    """Arrays of shape (columns, rows): the values, and the rows in ascending order of value."""

    values: Array
    order: Array


class _LevelBuffers(NamedTuple):
    """The state of one level of a boosted tree. All but `row_nodes` have an entry for each node."""

    row_nodes: Array
    #: The sums of the gradients and of the Hessians, and the score of the unsplit node.
    totals: Array
    #: Those two sums left of the current row, and the previous row's value.
    running_state: Array
    #: The gain, the column (-1 for no split) and the largest left value of the best split.
    gains: Array
    split_columns: Array
    thresholds: Array


def _sort_columns(x: Array) -> _SortedColumns:
    values = np.ascontiguousarray(x.T, np.float32)
    return _SortedColumns(values, np.argsort(values, axis=1, kind="stable").astype(np.uint32))


def compute_gradient_boosting_importance(x: Array, y: Array, round_count: int) -> Array:
    """Compute each column's mean split gain in second-order gradient boosting of the log loss."""
    columns = _sort_columns(x)
    is_binary = y.max() == 1
    targets = np.equal.outer([1] if is_binary else np.arange(y.max() + 1), y)
    prevalence = targets.mean(axis=1, keepdims=True)
    scores = np.repeat(special.logit(prevalence) if is_binary else np.log(prevalence), len(y), axis=1)
    gain_sums = np.zeros(x.shape[1])
    split_counts = np.zeros(x.shape[1])
    node_count = 2**_MAX_DEPTH
    level = _LevelBuffers(
        row_nodes=np.empty(len(y), np.uint32),
        totals=np.empty((node_count, 3)),
        running_state=np.empty((node_count, 3)),
        gains=np.empty(node_count),
        split_columns=np.empty(node_count, np.int64),
        thresholds=np.empty(node_count),
    )
    for _ in range(round_count):
        probabilities = special.expit(scores) if is_binary else special.softmax(scores, axis=0)
        gradients = probabilities - targets
        hessians = probabilities * (1 - probabilities) * (1 if is_binary else 2)
        for output in range(len(scores)):
            _add_tree(
                columns, gradients[output], hessians[output], level, scores[output], gain_sums, split_counts
            )
    return np.asarray(gain_sums / np.maximum(split_counts, 1))


@jit_inplace_kernel
def _add_tree(
    columns: _SortedColumns, gradients: Array, hessians: Array, level: _LevelBuffers, scores: Array,
    gain_sums: Array, split_counts: Array,
) -> None:  # fmt: skip
    """Grow one tree level by level, add its output to `scores`, and record its splits.

    The children of node `n` are `2n` and `2n + 1`. An unsplit node passes all its rows to its left child.
    """
    row_nodes, totals, _, gains, split_columns, thresholds = level
    for row in range(len(scores)):
        row_nodes[row] = 0
    for depth in range(_MAX_DEPTH):
        _sum_by_node(gradients, hessians, row_nodes, totals)
        _find_level_splits(columns, gradients, hessians, level, 1 << depth)
        for node in range(1 << depth):
            if split_columns[node] >= 0:
                gain_sums[split_columns[node]] += gains[node]
                split_counts[split_columns[node]] += 1
        for row in range(len(scores)):
            node = row_nodes[row]
            goes_right = (
                split_columns[node] >= 0 and columns.values[split_columns[node], row] > thresholds[node]
            )
            row_nodes[row] = 2 * node + goes_right
    _sum_by_node(gradients, hessians, row_nodes, totals)
    for row in range(len(scores)):
        if totals[row_nodes[row], 1] >= _MIN_CHILD_HESSIAN:
            scores[row] -= (
                _LEARNING_RATE * totals[row_nodes[row], 0] / (totals[row_nodes[row], 1] + _L2_PENALTY)
            )


@jit_helper
def _sum_by_node(gradients: Array, hessians: Array, row_nodes: Array, totals: Array) -> None:
    for node in range(len(totals)):
        totals[node, 0] = totals[node, 1] = 0
    for row in range(len(row_nodes)):
        totals[row_nodes[row], 0] += gradients[row]
        totals[row_nodes[row], 1] += hessians[row]


@jit_helper
def _find_level_splits(
    columns: _SortedColumns, gradients: Array, hessians: Array, level: _LevelBuffers, node_count: int
) -> None:
    """Find the best split of each node, in one pass over each column."""
    values, order = columns
    row_nodes, totals, state, gains, split_columns, thresholds = level
    for node in range(node_count):
        gains[node] = _MIN_GAIN
        split_columns[node] = -1
        totals[node, 2] = totals[node, 0] ** 2 / (totals[node, 1] + _L2_PENALTY)
    for column in range(len(values)):
        for node in range(node_count):
            state[node, 0] = state[node, 1] = state[node, 2] = 0
        for position in range(order.shape[1]):
            row = order[column, position]
            node = row_nodes[row]
            left_gradient = state[node, 0]
            left_hessian = state[node, 1]
            right_hessian = totals[node, 1] - left_hessian
            gain = left_gradient**2 / (left_hessian + _L2_PENALTY) - totals[node, 2]
            gain += (totals[node, 0] - left_gradient) ** 2 / (right_hessian + _L2_PENALTY)
            # The margin gives ties to the first column, whatever the order of summation.
            if gain > gains[node] + 1e-9 and (
                min(left_hessian, right_hessian) >= _MIN_CHILD_HESSIAN
                and values[column, row] > state[node, 2]
            ):
                gains[node] = gain
                split_columns[node] = column
                thresholds[node] = state[node, 2]
            state[node, 0] += gradients[row]
            state[node, 1] += hessians[row]
            state[node, 2] = values[column, row]


def compute_adaboost_importance(x: Array, y: Array, round_count: int) -> Array:
    """Sum, for each column, the weights of the decision stumps that split on it in AdaBoost (SAMME)."""
    columns = _sort_columns(x)
    class_count = y.max() + 1
    labels = y.astype(np.uint32)
    row_weights = np.full(len(y), 1 / len(y))
    importance = np.zeros(x.shape[1])
    for _ in range(round_count):
        class_totals = np.bincount(y, row_weights)
        column, threshold = _find_stump(columns, labels, row_weights, class_totals, np.empty(class_count))
        if column < 0:
            break
        sides = (columns.values[column] > threshold).astype(int)
        side_totals = np.bincount(sides * class_count + y, row_weights, 2 * class_count).reshape(2, -1)
        is_wrong = side_totals.argmax(axis=1)[sides] != y
        error = row_weights[is_wrong].sum()
        if error <= 0:
            importance[column] += 1
        if not 0 < error < 1 - 1 / class_count:
            break
        odds = (1 - error) / error * (class_count - 1)
        importance[column] += np.log(odds)
        row_weights[is_wrong] *= odds
        row_weights /= row_weights.sum()
    return importance


@jit_inplace_kernel
def _find_stump(
    columns: _SortedColumns, y: Array, row_weights: Array, class_totals: Array, left_totals: Array
) -> tuple[int, float]:
    """Return the column and the largest left value of the split with the least weighted Gini impurity."""
    values, order = columns
    best_purity = -1.0
    best_column = -1
    best_threshold = 0.0
    total_squares = 0.0
    for class_total in class_totals:
        total_squares += class_total**2
    for column in range(len(values)):
        for label in range(len(left_totals)):
            left_totals[label] = 0
        left_weight = left_squares = 0.0
        right_squares = total_squares
        for position in range(order.shape[1] - 1):
            row = order[column, position]
            weight = row_weights[row]
            left_squares += weight * (2 * left_totals[y[row]] + weight)
            right_squares -= weight * (2 * (class_totals[y[row]] - left_totals[y[row]]) - weight)
            left_totals[y[row]] += weight
            left_weight += weight
            purity = left_squares / max(left_weight, 1e-9) + right_squares / max(1 - left_weight, 1e-9)
            if (
                purity > best_purity + 1e-12
                and values[column, order[column, position + 1]] > values[column, row]
            ):
                best_purity = purity
                best_column = column
                best_threshold = values[column, row]
    return best_column, best_threshold
