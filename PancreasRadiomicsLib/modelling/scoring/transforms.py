"""Array operations that represent fitted scikit-learn steps, evaluated with numpy alone.

A transform maps an array of shape (cases, columns) to another. A model file lists its transforms as data, so
loading it runs no code and does not depend on the scikit-learn version. Each builder validates its data and
raises `ValueError`.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from .predictors import (
    Array,
    PredictorData,
    TreeEnsemble,
    build_predictor,
    compute_softmax,
    compute_squared_distances,
    parse_float_array,
    parse_index_array,
)

MAX_TRANSFORM_COUNT = 200
MAX_OUTPUT_COLUMNS = 200_000
_MAX_BRANCH_COUNT = 1000
_MAX_NESTING_DEPTH = 6
_MAX_CLASS_COUNT = 100


class Transform(NamedTuple):
    """A function of an array, and the number of columns that it returns."""

    apply: Callable[[Array], Array]
    output_count: int


def build_transforms(steps: Sequence[PredictorData], column_count: int, depth: int = 0) -> Transform:
    """Build the composition of `steps`, for an input of `column_count` columns."""
    if not isinstance(steps, list) or len(steps) > MAX_TRANSFORM_COUNT or depth > _MAX_NESTING_DEPTH:
        raise ValueError("its transforms are too many or nested too deep")
    functions = []
    for step in steps:
        if step["type"] == "concatenate":
            function, column_count = _build_concatenation(step, column_count, depth)
        else:
            function, column_count = _BUILDERS[step["type"]](step, column_count)
        if not 0 < column_count <= MAX_OUTPUT_COLUMNS:
            raise ValueError(f"a transform must return from 1 to {MAX_OUTPUT_COLUMNS:,} columns")
        functions.append(function)

    def apply(x: Array) -> Array:
        for function in functions:
            x = function(x)
        return x

    return Transform(apply, column_count)


def _build_concatenation(data: PredictorData, column_count: int, depth: int) -> Transform:
    if len(data["branches"]) > _MAX_BRANCH_COUNT:
        raise ValueError(f"a transform has more than {_MAX_BRANCH_COUNT} branches")
    branches = [build_transforms(steps, column_count, depth + 1) for steps in data["branches"]]
    output_count = sum(branch.output_count for branch in branches)
    return Transform(lambda x: np.hstack([branch.apply(x) for branch in branches]), output_count)


def _build_selection(data: PredictorData, column_count: int) -> Transform:
    columns = parse_index_array(data["columns"], 0, column_count)
    return Transform(lambda x: x[:, columns], len(columns))


def _build_imputation(data: PredictorData, column_count: int) -> Transform:
    fill_values = parse_float_array(data["values"], column_count)
    return Transform(lambda x: np.where(np.isnan(x), fill_values, x), column_count)


def _build_scaling(data: PredictorData, column_count: int) -> Transform:
    center = parse_float_array(data["center"], column_count)
    scale = parse_float_array(data["scale"], column_count)
    return Transform(lambda x: (x - center) / scale, column_count)


def _build_clipping(data: PredictorData, column_count: int) -> Transform:
    low, high = parse_float_array(data["range"], 2)
    return Transform(lambda x: x.clip(low, high), column_count)


def _build_affine(data: PredictorData, column_count: int) -> Transform:
    weights = parse_float_array(data["weights"], -1, column_count).T
    intercepts = parse_float_array(data["intercepts"], weights.shape[1])
    return Transform(lambda x: x @ weights + intercepts, len(intercepts))


def _compute_logit(probabilities: Array) -> Array:
    epsilon = np.finfo(float).eps
    clipped = probabilities.clip(epsilon, 1 - epsilon)
    return np.log(clipped / (1 - clipped))


def _normalize_rows(x: Array, order: float) -> Array:
    norms = np.linalg.norm(x, order, axis=1, keepdims=True)
    return np.asarray(x / np.where(norms > 0, norms, 1))


FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "logistic": lambda x: (1 + np.tanh(x / 2)) / 2,
    "logit": _compute_logit,
    "softmax": compute_softmax,
    "square": np.square,
    "sqrt": np.sqrt,
    "log": np.log,
    "log1p": np.log1p,
    "isnan": lambda x: np.isnan(x).astype(float),
    "l1": lambda x: _normalize_rows(x, 1),
    "l2": lambda x: _normalize_rows(x, 2),
    "max": lambda x: _normalize_rows(x, np.inf),
}


def _build_function(data: PredictorData, column_count: int) -> Transform:
    return Transform(FUNCTIONS[data["name"]], column_count)


def _build_yeo_johnson(data: PredictorData, column_count: int) -> Transform:
    lambdas = parse_float_array(data["lambdas"], column_count)

    def apply(x: Array) -> Array:
        exponents = np.where(x >= 0, lambdas, 2 - lambdas)
        exponents = np.where(np.abs(exponents) < 1e-100, 1e-100, exponents)
        return np.asarray(np.sign(x) * np.expm1(exponents * np.log1p(np.abs(x))) / exponents)

    return Transform(apply, column_count)


def _build_products(data: PredictorData, column_count: int) -> Transform:
    """Each output is the product of the listed columns; the index `column_count` stands for 1."""
    factors = parse_float_array(data["factors"], -1, -1)
    indices = parse_index_array(factors.ravel(), 0, column_count + 1).reshape(factors.shape)
    return Transform(lambda x: np.column_stack([x, np.ones(len(x))])[:, indices].prod(axis=2), len(indices))


def _build_interpolation(data: PredictorData, column_count: int) -> Transform:
    """One piecewise linear function for each column."""
    curves = [parse_float_array(curve, 2, -1) for curve in data["curves"]]
    if len(curves) != column_count or not all(curve.size for curve in curves):
        raise ValueError("it does not have one curve for each column")

    def apply(x: Array) -> Array:
        return np.column_stack([np.interp(column, *curve) for column, curve in zip(x.T, curves, strict=True)])

    return Transform(apply, column_count)


def _build_kernel(data: PredictorData, column_count: int) -> Transform:
    """The kernel between each case and each support vector, as libsvm defines it."""
    vectors = parse_float_array(data["vectors"], -1, column_count)
    gamma, offset, degree = parse_float_array([data["gamma"], data["offset"], data["degree"]], 3)
    kernels: dict[str, Callable[[Array], Array]] = {
        "rbf": lambda x: np.exp(-gamma * compute_squared_distances(x, vectors)),
        "poly": lambda x: (gamma * (x @ vectors.T) + offset) ** degree,
        "sigmoid": lambda x: np.tanh(gamma * (x @ vectors.T) + offset),
    }
    return Transform(kernels[data["kernel"]], len(vectors))


def _parse_class_pairs(data: PredictorData, column_count: int) -> tuple[int, Array]:
    """Return the number of classes, and the two class indices of each column, with shape (2, columns)."""
    (class_count,) = parse_index_array([data["class_count"]], 2, _MAX_CLASS_COUNT + 1).tolist()
    if column_count != class_count * (class_count - 1) // 2:
        raise ValueError("it does not have one margin for each pair of classes")
    return class_count, np.transpose(list(combinations(range(class_count), 2)))


def _build_pairwise_coupling(data: PredictorData, column_count: int) -> Transform:
    """Convert the probability of each pair's first class to class probabilities.

    This is the second method of Wu, Lin and Weng (2004), with the iteration and tolerance that libsvm uses.
    """
    class_count, (first, second) = _parse_class_pairs(data, column_count)

    def apply_to_row(pair_probabilities: Array) -> Array:
        pairwise = np.zeros((class_count, class_count))
        pairwise[first, second] = pair_probabilities.clip(1e-7, 1 - 1e-7)
        pairwise[second, first] = 1 - pairwise[first, second]
        quadratic_form = np.diag((pairwise**2).sum(axis=0)) - pairwise * pairwise.T
        probabilities = np.full(class_count, 1 / class_count)
        for _ in range(100):
            gradient = quadratic_form @ probabilities
            if np.abs(gradient - probabilities @ gradient).max() < 0.005 / class_count:
                break
            for index in range(class_count):
                gradient = quadratic_form @ probabilities
                probabilities[index] += (probabilities @ gradient - gradient[index]) / quadratic_form[
                    index, index
                ]
                probabilities /= probabilities.sum()
        return probabilities

    return Transform(lambda x: np.array([apply_to_row(row) for row in x]), class_count)


def _build_pairwise_votes(data: PredictorData, column_count: int) -> Transform:
    """Convert one-vs-one margins, positive for a pair's first class, to scikit-learn's one-vs-rest scores."""
    class_count, pairs = _parse_class_pairs(data, column_count)
    first_classes, second_classes = np.eye(class_count)[pairs]

    def apply(margins: Array) -> Array:
        votes = (margins >= 0) @ first_classes + (margins < 0) @ second_classes
        confidence = margins @ (first_classes - second_classes)
        return np.asarray(votes + confidence / (3 * (np.abs(confidence) + 1)))

    return Transform(apply, class_count)


def _build_neighbors(data: PredictorData, column_count: int) -> Transform:
    """The class fractions among the nearest training cases."""
    vectors = parse_float_array(data["vectors"], -1, column_count)
    class_indicators = parse_float_array(data["classes"], len(vectors), -1)
    (neighbor_count,) = parse_index_array([data["neighbor_count"]], 1, len(vectors) + 1)
    order = float(parse_float_array(data["order"]))
    is_distance_weighted = {"uniform": False, "distance": True}[data["weights"]]

    def apply_to_row(row: Array) -> Array:
        distances = np.linalg.norm(vectors - row, order, axis=1)
        nearest = np.argsort(distances, kind="stable")[:neighbor_count]
        weights = (
            1 / np.maximum(distances[nearest], 1e-100) if is_distance_weighted else np.ones(len(nearest))
        )
        return np.asarray(
            weights @ class_indicators[nearest] / weights.sum() + 0 * row.sum()
        )  # propagates NaN

    return Transform(lambda x: np.array([apply_to_row(row) for row in x]), class_indicators.shape[1])


def _build_tree_sum(data: PredictorData, column_count: int) -> Transform:
    trees = TreeEnsemble(data, column_count)
    return Transform(trees.sum_leaves, trees.leaves.shape[1])


def _build_prediction(data: PredictorData, column_count: int) -> Transform:
    (class_count,) = parse_index_array([data["class_count"]], 2, _MAX_CLASS_COUNT + 1)
    return Transform(build_predictor(data["predictor"], column_count, class_count), int(class_count))


_BUILDERS: dict[str, Callable[[PredictorData, int], Transform]] = {
    "select": _build_selection,
    "impute": _build_imputation,
    "scale": _build_scaling,
    "clip": _build_clipping,
    "affine": _build_affine,
    "function": _build_function,
    "yeo-johnson": _build_yeo_johnson,
    "products": _build_products,
    "interpolate": _build_interpolation,
    "kernel": _build_kernel,
    "pairwise-votes": _build_pairwise_votes,
    "pairwise-coupling": _build_pairwise_coupling,
    "neighbors": _build_neighbors,
    "tree-sum": _build_tree_sum,
    "predict": _build_prediction,
}
