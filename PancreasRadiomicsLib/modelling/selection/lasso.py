"""Many L1 logistic fits on one matrix, for stability selection.

The objective is that of scikit-learn's `LogisticRegression` with `l1_ratio=1`, but with a penalty for each
column. The method is Friedman, Hastie and Tibshirani's: Newton steps solved by coordinate descent on an
active set. Through scikit-learn, these fits alone exceed the time of the whole recipe (see
`benchmarks.recipes --kernels`).
"""

import numpy as np

from ...features.kernels.jit import jit_inplace_kernel, jit_reduction_kernel
from ..scoring.predictors import Array

#: On the largest curvature-weighted squared change of a coefficient.
_TOLERANCE = 1e-7
_MAX_NEWTON_STEPS = 100
_MAX_SWEEPS = 200


def fit_lasso_batch(x: Array, target: Array, in_sample: Array, penalties: Array) -> Array:
    """Fit one model for each row of `in_sample` (fits, rows) and `penalties` (fits, columns).

    Returns the coefficients, with shape (fits, columns). The intercepts are not penalised.
    """
    columns = np.ascontiguousarray(np.vstack([(x - x.mean(axis=0)).T, np.ones(len(x))]))
    padded_penalties = np.column_stack([penalties, np.zeros(len(penalties))])
    coefficients = np.zeros(padded_penalties.shape)
    targets = target.astype(float)
    for fit, sample_weights in enumerate(in_sample.astype(float)):
        buffers = (*np.zeros((3, len(x))), np.zeros(len(columns)), np.zeros(len(columns), np.int64))
        _fit_lasso(columns, targets, sample_weights, padded_penalties[fit], buffers, coefficients[fit])
    return coefficients[:, :-1]


@jit_inplace_kernel
def _fit_lasso(
    columns: Array, targets: Array, sample_weights: Array, penalties: Array, buffers: tuple[Array, ...],
    coefficients: Array,
) -> None:  # fmt: skip
    """Fit `coefficients` in place, starting from zero."""
    row_count = len(targets)
    scores, weights, residuals, curvatures, active_columns = buffers
    for _ in range(_MAX_NEWTON_STEPS):
        for row in range(row_count):
            probability = 1 / (1 + np.exp(-scores[row]))
            # The lower bound keeps the step finite where a probability is close to 0 or 1.
            weights[row] = sample_weights[row] * max(probability * (1 - probability), 1e-3)
            residuals[row] = sample_weights[row] * (targets[row] - probability)
        active_count = 0
        for column in range(len(columns)):
            if coefficients[column] != 0 or abs(_compute_dot(columns, column, residuals)) > penalties[column]:
                active_columns[active_count] = column
                curvatures[column] = _compute_curvature(columns, column, weights) + 1e-12
                active_count += 1
        first_change = 0.0
        for sweep in range(_MAX_SWEEPS):
            max_change = 0.0
            for position in range(active_count):
                column = active_columns[position]
                unpenalized = (
                    _compute_dot(columns, column, residuals) + curvatures[column] * coefficients[column]
                )
                shrunk = np.sign(unpenalized) * max(abs(unpenalized) - penalties[column], 0.0)
                change = shrunk / curvatures[column] - coefficients[column]
                if change != 0:
                    coefficients[column] = shrunk / curvatures[column]
                    max_change = max(max_change, curvatures[column] * change * change)
                    for row in range(row_count):
                        residuals[row] -= change * weights[row] * columns[column, row]
                        scores[row] += change * columns[column, row]
            if sweep == 0:
                first_change = max_change
            if max_change <= max(1e-3 * first_change, _TOLERANCE):
                break
        if first_change <= _TOLERANCE:
            break


@jit_reduction_kernel
def _compute_dot(columns: Array, column: int, vector: Array) -> float:
    total = 0.0
    for row in range(len(vector)):
        total += columns[column, row] * vector[row]
    return total


@jit_reduction_kernel
def _compute_curvature(columns: Array, column: int, weights: Array) -> float:
    total = 0.0
    for row in range(len(weights)):
        total += weights[row] * columns[column, row] ** 2
    return total
