"""Feature importance in extremely randomised trees (Geurts, Ernst and Wehenkel).

The values equal those of scikit-learn's `ExtraTreesClassifier` in expectation. That class spends most of its
time setting up each tree (see `benchmarks.recipes --kernels`).
"""

import numpy as np

from ...features.kernels.jit import jit_helper, jit_inplace_kernel
from ..classifiers.random_stream import draw_uniform, make_random_state
from ..scoring.predictors import Array


def compute_extra_trees_importance(x: Array, y: Array, tree_count: int, seed: int) -> Array:
    """Compute each column's total decrease in Gini impurity over `tree_count` fully grown trees."""
    columns = np.ascontiguousarray(x.T, np.float64)
    importance = np.zeros(len(columns))
    max_features = int(np.sqrt(len(columns)))
    buffers = (
        np.arange(len(y)),
        np.arange(len(columns)),
        np.zeros((2, y.max() + 1)),
        np.empty((len(y) + 1, 2), np.int64),
    )
    random_state = make_random_state(seed)
    _grow_extra_trees(
        columns, y.astype(np.int64), tree_count, max_features, random_state, buffers, importance
    )
    return importance


@jit_inplace_kernel
def _grow_extra_trees(
    columns: Array, y: Array, tree_count: int, max_features: int, random_state: Array,
    buffers: tuple[Array, ...], importance: Array,
) -> None:  # fmt: skip
    """Each node on `stack` is a range of `rows`, which its split partitions in place."""
    rows, column_order, class_counts, stack = buffers
    for _ in range(tree_count):
        stack[0, 0] = 0
        stack[0, 1] = len(y)
        stack_size = 1
        while stack_size:
            stack_size -= 1
            start = stack[stack_size, 0]
            stop = stack[stack_size, 1]
            parent_purity = _compute_split_purity(
                columns, y, rows, start, stop, np.int64(0), np.inf, class_counts
            )
            if parent_purity == stop - start:
                continue
            column, threshold, purity = _draw_split(
                columns, y, rows, start, stop, column_order, max_features, random_state, class_counts
            )
            if column < 0:
                continue
            importance[column] += purity - parent_purity
            middle = start
            for index in range(start, stop):
                row = rows[index]
                rows[index] = rows[middle]
                rows[middle] = row
                middle += columns[column, row] <= threshold
            stack[stack_size, 1] = middle
            stack[stack_size + 1, 0] = middle
            stack[stack_size + 1, 1] = stop
            stack_size += 2


@jit_helper
def _draw_split(
    columns: Array, y: Array, rows: Array, start: int, stop: int, column_order: Array, max_features: int,
    random_state: Array, class_counts: Array,
) -> tuple[np.int64, float, float]:  # fmt: skip
    """Draw a uniform threshold on each of `max_features` random columns, and return the best split."""
    best_column = np.int64(-1)
    best_threshold = 0.0
    best_purity = -1.0
    tried_count = 0
    for position in range(len(column_order)):
        random_position = position + int(draw_uniform(random_state) * (len(column_order) - position))
        column = column_order[random_position]
        column_order[random_position] = column_order[position]
        column_order[position] = column
        low = np.inf
        high = -np.inf
        for index in range(start, stop):
            low = min(low, columns[column, rows[index]])
            high = max(high, columns[column, rows[index]])
        threshold = low + draw_uniform(random_state) * (high - low)
        if threshold >= high:
            continue
        purity = _compute_split_purity(columns, y, rows, start, stop, column, threshold, class_counts)
        if purity > best_purity:
            best_column = column
            best_threshold = threshold
            best_purity = purity
        tried_count += 1
        if tried_count == max_features:
            break
    return best_column, best_threshold, best_purity


@jit_helper
def _compute_split_purity(
    columns: Array, y: Array, rows: Array, start: int, stop: int, column: int, threshold: float,
    class_counts: Array,
) -> float:  # fmt: skip
    """Compute the number of rows minus their weighted Gini impurity after the split."""
    for index in range(start, stop):
        class_counts[int(columns[column, rows[index]] > threshold), y[rows[index]]] += 1
    purity = 0.0
    for side in range(2):
        size = squares = 0.0
        for label in range(class_counts.shape[1]):
            size += class_counts[side, label]
            squares += class_counts[side, label] ** 2
            class_counts[side, label] = 0
        purity += squares / max(size, 1.0)
    return purity
