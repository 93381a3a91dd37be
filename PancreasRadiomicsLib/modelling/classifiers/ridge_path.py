"""The cross-validated regularisation path of ridge logistic regression.

It minimises the objective of scikit-learn's `LogisticRegression`. `LogisticRegressionCV` solves the same path
one fold at a time and spends most of its time in call overhead (see `benchmarks.recipes --kernels`). Here
all folds advance together, by Newton steps that conjugate gradients solve in the principal axes of the data,
where the diagonal of the Hessian is a good preconditioner.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from ..folds import Split, make_resubstitution_split
from ..scoring.predictors import Array

#: On the largest component of the mean gradient. scikit-learn's default is 1e-4.
_TOLERANCE = 3e-6
_MAX_NEWTON_STEPS = 50
_MAX_GRADIENT_STEPS = 200
_MAX_STEP_HALVINGS = 30


def cross_validate_ridge_path(x: Array, y: Array, splits: list[Split], c_values: Sequence[float]) -> Array:
    """Return each row's held-out probabilities for each of `c_values`, with shape (values, rows, classes)."""
    problem = _FoldedProblem(_project_to_principal_axes(x), y, splits)
    row_folds = np.zeros(len(y), int)
    for fold, (_, test_rows) in enumerate(splits):
        row_folds[test_rows] = fold
    weights = np.zeros((problem.targets.shape[0], len(splits), problem.design.shape[1]))
    path = []
    for c in c_values:
        weights, probabilities = problem.minimize(weights, 1 / c)
        held_out = probabilities[:, row_folds, np.arange(len(y))].T
        path.append(np.hstack([1 - held_out, held_out]) if held_out.shape[1] == 1 else held_out)
    return np.array(path)


def fit_ridge_coefficients(x: Array, y: Array, c: float, max_iterations: int) -> Array:
    """Return the `coef_` of `LogisticRegression`, by the same L-BFGS steps in a third of its time."""
    problem = _FoldedProblem(x, y, [make_resubstitution_split(len(y))])
    penalty = problem.is_penalized / c
    shape = (len(problem.targets), 1, len(penalty))

    def compute_mean_loss(flat_weights: Array) -> tuple[float, Array]:
        weights = flat_weights.reshape(shape)
        loss, probabilities = problem.evaluate(weights, penalty)
        return loss / len(y), problem.compute_gradient(weights, probabilities, penalty).ravel() / len(y)

    options = {"maxiter": max_iterations, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}
    initial_weights = np.zeros(shape).ravel()
    result = optimize.minimize(
        compute_mean_loss, initial_weights, jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(result.x.reshape(shape)[:, 0, :-1])


def _project_to_principal_axes(x: Array) -> Array:
    """Centre and rotate `x`, which changes no ridge fit, and keep at most as many columns as it has rows."""
    centered = x - x.mean(axis=0)
    if x.shape[1] <= len(x):
        return np.asarray(centered @ np.linalg.eigh(centered.T @ centered)[1])
    eigenvalues, eigenvectors = np.linalg.eigh(centered @ centered.T)
    return np.asarray(eigenvectors * np.sqrt(eigenvalues.clip(0)))


class _FoldedProblem:
    """The penalised log loss of every fold. Arrays are (outputs, folds, rows) or (outputs, folds, columns).

    Two classes have one output, the log-odds of the second. More classes have one softmax output each.
    """

    def __init__(self, x: Array, y: Array, splits: list[Split]) -> None:
        self.design = np.column_stack([x, np.ones(len(x))])
        # The products with the Hessian are bound by memory bandwidth, and a Newton step need not be exact.
        self.float32_design = self.design.astype(np.float32)
        self.squared_design = self.design**2
        self.is_penalized = np.arange(self.design.shape[1]) < x.shape[1]
        output_classes = [1] if y.max() == 1 else np.arange(y.max() + 1)
        self.targets = np.equal.outer(output_classes, y)[:, None].astype(float)
        self.in_training = np.zeros((len(splits), len(y)))
        for fold, (train_rows, _) in enumerate(splits):
            self.in_training[fold, train_rows] = 1

    def minimize(self, weights: Array, strength: float) -> tuple[Array, Array]:
        """Run Newton's method from `weights`. Return the solution and its probabilities."""
        penalty = strength * self.is_penalized
        loss, probabilities = self.evaluate(weights, penalty)
        for _ in range(_MAX_NEWTON_STEPS):
            gradient = self.compute_gradient(weights, probabilities, penalty)
            if np.abs(gradient).max() < _TOLERANCE * len(self.design):
                break
            step = self._solve_newton_step(gradient, probabilities, penalty)
            for _ in range(_MAX_STEP_HALVINGS):
                new_loss, probabilities = self.evaluate(weights - step, penalty)
                if new_loss <= loss:
                    break
                step /= 2
            weights = weights - step
            loss = new_loss
        return weights, probabilities

    def compute_gradient(self, weights: Array, probabilities: Array, penalty: Array) -> Array:
        """Compute the gradient of the loss at `weights`, whose probabilities `evaluate` returned."""
        residuals = (probabilities - self.targets) * self.in_training
        return np.asarray(_multiply(residuals, self.design) + penalty * weights)

    def evaluate(self, weights: Array, penalty: Array) -> tuple[float, Array]:
        """Return the total loss of all folds, and their probabilities."""
        scores = _multiply(weights, self.design.T)
        log_partition = np.logaddexp(0, scores[0]) if len(scores) == 1 else np.logaddexp.reduce(scores)
        row_losses = log_partition - (scores * self.targets).sum(axis=0)
        loss = np.vdot(row_losses, self.in_training) + np.vdot(weights * penalty, weights) / 2
        return float(loss), np.exp(scores - log_partition)

    def _solve_newton_step(self, gradient: Array, probabilities: Array, penalty: Array) -> Array:
        weighted_probabilities = probabilities * self.in_training
        curvature = weighted_probabilities * (1 - probabilities)

        def apply_hessian(direction: Array) -> Array:
            change = _multiply(direction, self.float32_design.T)
            if len(change) == 1:
                change *= curvature
            else:
                change = weighted_probabilities * (change - (probabilities * change).sum(axis=0))
            return np.asarray(_multiply(change, self.float32_design) + penalty * direction)

        diagonal = _multiply(curvature, self.squared_design) + penalty + 1e-12
        return _solve_by_conjugate_gradients(apply_hessian, gradient, diagonal)


def _multiply(stack: Array, matrix: Array) -> Array:
    """Multiply every vector of `stack` by `matrix` in one BLAS call, in the precision of `matrix`."""
    vectors = stack.reshape(-1, stack.shape[-1]).astype(matrix.dtype, copy=False)
    return np.asarray(vectors @ matrix).reshape(*stack.shape[:-1], -1)


def _solve_by_conjugate_gradients(apply: Callable[[Array], Array], target: Array, diagonal: Array) -> Array:
    """Solve `apply(solution) = target` to a relative residual of 5%, which suffices for a Newton step."""
    solution = np.zeros_like(target)
    residual = target.copy()
    direction = residual / diagonal
    initial_norm = norm = np.vdot(residual, direction)
    for _ in range(_MAX_GRADIENT_STEPS):
        product = apply(direction)
        step_length = norm / np.vdot(direction, product)
        solution += step_length * direction
        residual -= step_length * product
        scaled_residual = residual / diagonal
        new_norm = np.vdot(residual, scaled_residual)
        if new_norm < 0.05**2 * initial_norm:
            break
        direction = scaled_residual + new_norm / norm * direction
        norm = new_norm
    return solution
