"""Fitted classifiers stored as arrays, and evaluated with numpy alone.

A predictor maps an array of shape (cases, columns) to class probabilities of shape (cases, classes). Its
constructor validates every size and index, and raises `ValueError`, so evaluation cannot fail.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
#: The JSON form of a predictor: its "type", and that type's arrays.
type PredictorData = Mapping[str, Any]

KERNELS = ("linear", "laplacian", "gaussian", "anova")
MAX_TREE_DEPTH = 500
_MAX_NESTING_DEPTH = 3
#: Every part of an ensemble takes memory for every column.
_MAX_PART_COUNT = 8
_MAX_MAGNITUDE = 1e60
_LEVELS_PER_COMPACTION = 3


def parse_float_array(data: ArrayLike, *shape: int) -> Array:
    """Convert `data` to a finite array of `shape`, in which -1 allows any size."""
    array = np.array(data, float)
    if array.ndim != len(shape) or any(
        expected not in (-1, actual) for expected, actual in zip(shape, array.shape, strict=True)
    ):
        raise ValueError("an array has the wrong shape")
    if not (np.abs(array) < _MAX_MAGNITUDE).all():
        raise ValueError("a number is missing or too large")
    return array


def parse_index_array(data: ArrayLike, start: int, stop: int, size: int = -1) -> Array:
    """Convert `data` to a vector of integers in `range(start, stop)`."""
    array = parse_float_array(data, size)
    if ((array < start) | (array >= stop) | (array % 1 != 0)).any():
        raise ValueError("an index is out of range")
    return array.astype(np.intp)


def compute_softmax(scores: Array) -> Array:
    """Apply the softmax function to each row of `scores`."""
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def compute_squared_distances(rows: Array, other_rows: Array) -> Array:
    """Return the squared Euclidean distances, with shape (len(rows), len(other_rows))."""
    return np.maximum((rows**2).sum(1)[:, None] + (other_rows**2).sum(1) - 2 * rows @ other_rows.T, 0)


def compute_kernel_matrix(kernel: str, gamma: float, rows: Array, other_rows: Array) -> Array:
    """Evaluate one of `KERNELS` between `rows` and `other_rows`."""
    if kernel == "linear":
        return rows @ other_rows.T
    if kernel == "anova":
        matrix = np.zeros((len(rows), len(other_rows)))
        for column, other_column in zip(rows.T, other_rows.T, strict=True):
            matrix += np.exp(-gamma * np.subtract.outer(column, other_column) ** 2)
        return matrix
    mean_squares = compute_squared_distances(rows, other_rows) / rows.shape[1]
    # The square root would magnify the rounding error of a distance that should be zero.
    return np.exp(-gamma * (mean_squares if kernel == "gaussian" else np.sqrt(mean_squares.round(12))))


def compute_log_odds(probabilities: Array) -> Array:
    """Return each class's log-odds against the first, smoothed so that a unanimous forest stays finite."""
    log_probabilities = np.log(probabilities + 0.005)
    return log_probabilities[:, 1:] - log_probabilities[:, :1]


class TreeEnsemble:
    """Decision trees whose nodes are stored in shared arrays.

    A split sends a case to node `right` if its value of `column` is above `threshold`, and otherwise to
    `left`. A missing value goes left, unless the optional `missing_right` is 1. In a leaf, `column` is -1 and
    `left` is the index of its row in `leaves`.
    """

    def __init__(self, data: PredictorData, column_count: int, output_count: int = -1) -> None:
        self.column = parse_index_array(data["column"], -1, column_count)
        node_count = len(self.column)
        self.roots = parse_index_array(data["roots"], 0, node_count)
        self.threshold = parse_float_array(data["threshold"], node_count)
        self.leaves = parse_float_array(data["leaves"], -1, output_count)
        self.left = parse_index_array(data["left"], 0, node_count, node_count)
        self.right = parse_index_array(data["right"], 0, node_count, node_count)
        self.missing_right: Array | None = None
        if "missing_right" in data:
            self.missing_right = parse_index_array(data["missing_right"], 0, 2, node_count).astype(bool)
        # Values must be rounded as they were in training, or one that equals a threshold can change sides.
        self.dtype = {"float32": np.float32, "float64": np.float64}[data.get("precision", "float32")]
        self._check_structure()
        leaf_indices = np.arange(node_count)[:, None]
        #: The left child of node i is at 2i, and the right child at 2i + 1.
        self.children = np.where(self.column[:, None] < 0, leaf_indices, np.c_[self.left, self.right]).ravel()

    def sum_leaves(self, x: Array) -> Array:
        """Sum the leaf values over the trees, for each row of `x`.

        Every tree is traversed for the first row; for later rows, only the trees in which they leave its
        path. Rows that are scored together are mostly variants of one case, so few trees qualify.
        """
        x = x.astype(self.dtype)
        first_leaves = self.roots.copy()
        active_trees = np.flatnonzero(self.column[first_leaves] >= 0)
        diverges = np.zeros((len(self.roots), len(x)), bool)
        while active_trees.size:
            nodes = first_leaves[active_trees]
            is_right = self._is_right(x.T[self.column[nodes]], nodes[:, None])
            diverges[active_trees] |= is_right != is_right[:, :1]
            first_leaves[active_trees] = np.where(is_right[:, 0], self.right[nodes], self.left[nodes])
            active_trees = active_trees[self.column[first_leaves[active_trees]] >= 0]
        trees, rows = np.nonzero(diverges)
        first_values = self.leaves[self.left[first_leaves]]
        leaf_rows = self.left.take(self._find_leaves(x, rows, self.roots.take(trees)))
        changes = self.leaves.take(leaf_rows, axis=0) - first_values.take(trees, axis=0)
        row_changes = [np.bincount(rows, output_changes, len(x)) for output_changes in changes.T]
        return np.asarray(first_values.sum(axis=0) + np.transpose(row_changes))

    def _is_right(self, values: Array, nodes: Array) -> Array:
        is_right = values > self.threshold.take(nodes)
        if self.missing_right is not None:
            is_right |= np.isnan(values) & self.missing_right[nodes]
        return np.asarray(is_right)

    def _find_leaves(self, x: Array, rows: Array, roots: Array) -> Array:
        """Return the leaf that each of `rows` reaches from the corresponding one of `roots`."""
        leaves = roots.copy()
        active = np.arange(len(roots))
        nodes = roots
        offsets = rows * x.shape[1]
        values = x.ravel()
        while active.size:
            # A leaf is its own child, so several levels can be descended between two compactions.
            for _ in range(_LEVELS_PER_COMPACTION):
                is_right = self._is_right(values.take(offsets + self.column.take(nodes)), nodes)
                nodes = self.children.take(2 * nodes + is_right)
            leaves[active] = nodes
            unfinished = np.flatnonzero(self.column.take(nodes) >= 0)
            active = active.take(unfinished)
            nodes = nodes.take(unfinished)
            offsets = offsets.take(unfinished)
        return leaves

    def _check_structure(self) -> None:
        is_split = self.column >= 0
        parse_index_array(self.left[~is_split], 0, len(self.leaves))
        referenced_nodes = np.concatenate([self.roots, self.left[is_split], self.right[is_split]])
        if not self.roots.size or not self.leaves.size or np.bincount(referenced_nodes).max() > 1:
            raise ValueError("its trees are not trees")
        level = self.roots
        for _ in range(MAX_TREE_DEPTH + 1):
            level = level[is_split[level]]
            level = np.concatenate([self.left[level], self.right[level]])
            if not level.size:
                return
        raise ValueError(f"a tree is deeper than {MAX_TREE_DEPTH}")


class Predictor:
    """The base class of predictors.

    Attributes
    ----------
    sensitivity
        A rough, relative measure of how much each column can change the output.
    """

    sensitivity: Array

    def __call__(self, x: Array) -> Array:
        raise NotImplementedError


class _ConstantPredictor(Predictor):
    def __init__(self, data: PredictorData, column_count: int, class_count: int, _depth: int) -> None:
        self.probabilities = parse_float_array([data["probabilities"]], 1, class_count)
        _check_probabilities(self.probabilities)
        self.sensitivity = np.zeros(column_count)

    def __call__(self, x: Array) -> Array:
        return self.probabilities.repeat(len(x), axis=0)


class _NormalizingPredictor(Predictor):
    """Scales one non-negative column per class so that each row sums to 1."""

    def __init__(self, _data: PredictorData, column_count: int, class_count: int, _depth: int) -> None:
        if column_count != class_count:
            raise ValueError("it does not have one output for each class")
        self.sensitivity = np.ones(column_count)

    def __call__(self, x: Array) -> Array:
        weights = np.maximum(x, 0)
        weights[~weights.any(axis=1)] = 1
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class _LinearPredictor(Predictor):
    """Multinomial logistic regression."""

    def __init__(self, data: PredictorData, column_count: int, class_count: int, _depth: int) -> None:
        self.weights = parse_float_array(data["weights"], class_count, column_count).T
        self.intercepts = parse_float_array(data["intercepts"], class_count)
        self.sensitivity = np.ptp(self.weights, axis=1)

    def __call__(self, x: Array) -> Array:
        return compute_softmax(x @ self.weights + self.intercepts)


class _NetworkPredictor(Predictor):
    """A neural network with one hidden layer of logistic units."""

    def __init__(self, data: PredictorData, column_count: int, class_count: int, depth: int) -> None:
        self.weights = parse_float_array(data["weights"], -1, column_count).T
        self.intercepts = parse_float_array(data["intercepts"], self.weights.shape[1])
        self.output = _LinearPredictor(data["output"], len(self.intercepts), class_count, depth)
        self.sensitivity = np.abs(self.weights).sum(axis=1)

    def __call__(self, x: Array) -> Array:
        return self.output((1 + np.tanh((x @ self.weights + self.intercepts) / 2)) / 2)


class _SupportVectorPredictor(Predictor):
    """A support vector machine for each pair of classes, and a logistic regression on their margins."""

    def __init__(self, data: PredictorData, column_count: int, class_count: int, depth: int) -> None:
        self.kernel = KERNELS[KERNELS.index(data["kernel"])]
        self.gamma = abs(float(parse_float_array(data["gamma"])))
        self.vectors = parse_float_array(data["vectors"], -1, column_count)
        self.weights = parse_float_array(data["weights"], len(self.vectors), -1)
        self.intercepts = parse_float_array(data["intercepts"], self.weights.shape[1])
        self.output = _LinearPredictor(data["output"], len(self.intercepts), class_count, depth)
        self.sensitivity = np.ones(column_count)

    def __call__(self, x: Array) -> Array:
        kernel_matrix = compute_kernel_matrix(self.kernel, self.gamma, x, self.vectors)
        return self.output(kernel_matrix @ self.weights + self.intercepts)


class _ForestPredictor(Predictor):
    """The mean of the class probabilities in the leaves of a `TreeEnsemble`."""

    def __init__(self, data: PredictorData, column_count: int, class_count: int, _depth: int) -> None:
        self.trees = TreeEnsemble(data, column_count, class_count)
        _check_probabilities(self.trees.leaves)
        split_columns = self.trees.column[self.trees.column >= 0]
        self.sensitivity = np.bincount(split_columns, minlength=column_count).astype(float)

    def __call__(self, x: Array) -> Array:
        return np.clip(self.trees.sum_leaves(x) / len(self.trees.roots), 0, 1)


class _ColumnSubsetPredictor(Predictor):
    """A predictor that reads a subset of the columns."""

    def __init__(self, data: PredictorData, column_count: int, class_count: int, depth: int) -> None:
        self.columns = parse_index_array(data["columns"], 0, column_count)
        if len(np.unique(self.columns)) < len(self.columns):
            raise ValueError("a classifier reads one column twice")
        self.predictor = build_predictor(data["predictor"], len(self.columns), class_count, depth + 1)
        self.sensitivity = np.bincount(self.columns, self.predictor.sensitivity, column_count)

    def __call__(self, x: Array) -> Array:
        return self.predictor(x[:, self.columns])


class _AveragePredictor(Predictor):
    """The mean of the probabilities of its parts."""

    def __init__(self, data: PredictorData, column_count: int, class_count: int, depth: int) -> None:
        if not 0 < len(data["parts"]) <= _MAX_PART_COUNT:
            raise ValueError(f"it must combine from 1 to {_MAX_PART_COUNT} classifiers")
        self.parts = [build_predictor(part, column_count, class_count, depth + 1) for part in data["parts"]]
        sensitivities = [part.sensitivity / (part.sensitivity.sum() or 1) for part in self.parts]
        self.sensitivity = np.sum(sensitivities, axis=0)

    def __call__(self, x: Array) -> Array:
        return np.mean([part(x) for part in self.parts], axis=0)


class _FusionPredictor(_AveragePredictor):
    """A logistic regression on the log-odds of its parts."""

    def __init__(self, data: PredictorData, column_count: int, class_count: int, depth: int) -> None:
        super().__init__(data, column_count, class_count, depth)
        self.output = _LinearPredictor(
            data["output"], len(self.parts) * (class_count - 1), class_count, depth
        )

    def __call__(self, x: Array) -> Array:
        return self.output(np.hstack([compute_log_odds(part(x)) for part in self.parts]))


def _check_probabilities(probabilities: Array) -> None:
    if (probabilities < 0).any() or not np.allclose(probabilities.sum(axis=1), 1):
        raise ValueError("its probabilities do not sum to 1")


_PREDICTOR_TYPES: dict[str, Callable[[PredictorData, int, int, int], Predictor]] = {
    "constant": _ConstantPredictor,
    "normalize": _NormalizingPredictor,
    "linear": _LinearPredictor,
    "network": _NetworkPredictor,
    "svm": _SupportVectorPredictor,
    "trees": _ForestPredictor,
    "columns": _ColumnSubsetPredictor,
    "average": _AveragePredictor,
    "fusion": _FusionPredictor,
}


def build_predictor(data: PredictorData, column_count: int, class_count: int, depth: int = 0) -> Predictor:
    """Build the predictor that `data` describes. `depth` is the number of predictors that enclose it."""
    if depth > _MAX_NESTING_DEPTH:
        raise ValueError(f"it is nested more than {_MAX_NESTING_DEPTH} deep")
    if not column_count and data["type"] not in ("constant", "columns", "average", "fusion"):
        raise ValueError("a classifier has no inputs")
    return _PREDICTOR_TYPES[data["type"]](data, column_count, class_count, depth)
