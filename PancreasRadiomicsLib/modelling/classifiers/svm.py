"""The support vector machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from ..folds import Split
from ..scoring.predictors import Array, PredictorData, compute_kernel_matrix
from .base import (
    Trial,
    TunedClassifier,
    compute_class_weights,
    concatenate_fold_scores,
    serialize_linear_model,
)


@dataclass(eq=False, repr=False, kw_only=True)
class TunedSVM(TunedClassifier):
    """A support vector machine for each pair of classes, calibrated by a logistic model of held-out margins.

    Each kernel matrix is computed once for all folds and penalties. See `TunedClassifier` for the common
    parameters and attributes.

    Parameters
    ----------
    kernels : tuple of str
        Any of "linear", "laplacian", "gaussian" and "anova".
    gammas : tuple of float
        The inverse kernel widths, relative to the mean squared difference between two rows.
    c_values : tuple of float
        The inverse penalty strengths.
    weight_exponents : tuple of float
        The powers of a class's inverse frequency by which its errors are weighted.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import TunedSVM
    >>> x = np.linspace(-2, 2, 20)[:, None]
    >>> TunedSVM().fit(x, x[:, 0] > 0).predict([[-1], [1]]).tolist()
    [False, True]
    """

    kernels: tuple[str, ...] = ("gaussian",)
    gammas: tuple[float, ...] = (1,)
    c_values: tuple[float, ...] = (1,)
    weight_exponents: tuple[float, ...] = (0,)

    def describe(self) -> str:
        grid: dict[str, Sequence[object]] = {"kernel": self.kernels, "gamma": self.gammas, "C": self.c_values}
        if any(self.weight_exponents):
            grid["class weight as inverse frequency to the power"] = self.weight_exponents
        return f"a support vector machine with logistic calibration {self._describe_grid(grid)}"

    def _make_untuned_copy(self) -> TunedClassifier:
        return replace(
            self,
            kernels=self.kernels[:1],
            gammas=self.gammas[:1],
            c_values=self.c_values[:1],
            weight_exponents=self.weight_exponents[:1],
        )

    def _run_trials(self, x: Array, y: Array, _patients: Array, splits: list[Split]) -> Iterator[Trial]:
        pair_signs = _make_pair_signs(y.max() + 1)
        for kernel, gamma in product(self.kernels, self.gammas):
            matrix = compute_kernel_matrix(kernel, gamma, x, x)
            folds = [
                (matrix[train_rows][:, train_rows], matrix[test_rows][:, train_rows], y[train_rows])
                for train_rows, test_rows in splits
            ]
            for c, exponent in product(self.c_values, self.weight_exponents):
                fold_margins = []
                for train_matrix, test_matrix, labels in folds:
                    weights, intercepts = _fit_pairwise_machines(train_matrix, labels, c, exponent)
                    fold_margins.append([test_matrix @ weights + intercepts])
                margins = concatenate_fold_scores(splits, fold_margins)[0]
                yield Trial(
                    {"kernel": kernel, "gamma": gamma, "C": c, "cost": exponent},
                    margins @ pair_signs,
                    margins,
                )

    def _refit(self, x: Array, y: Array, _patients: Array, trial: Trial) -> Array:
        parameters = trial.parameters
        matrix = compute_kernel_matrix(parameters["kernel"], parameters["gamma"], x, x)
        weights, self.intercepts_ = _fit_pairwise_machines(matrix, y, parameters["C"], parameters["cost"])
        is_support_vector = weights.any(axis=1)
        self.support_vectors_ = x[is_support_vector]
        self.weights_ = weights[is_support_vector]
        self.calibration_ = LogisticRegression().fit(trial.margins, y)
        return np.asarray(self.calibration_.predict_proba(trial.margins))

    def _predict_array(self, x: Array) -> Array:
        parameters = self.best_params_
        matrix = compute_kernel_matrix(parameters["kernel"], parameters["gamma"], x, self.support_vectors_)
        return np.asarray(self.calibration_.predict_proba(matrix @ self.weights_ + self.intercepts_))

    def _serialize_fit(self) -> PredictorData:
        calibration = self.calibration_
        if self.best_params_["kernel"] == "linear":
            # The whole machine is then one linear model, so the file needs no patient's row.
            weights = calibration.coef_ @ self.weights_.T @ self.support_vectors_
            return serialize_linear_model(
                weights, calibration.coef_ @ self.intercepts_ + calibration.intercept_
            )
        return {
            "type": "svm",
            "kernel": self.best_params_["kernel"],
            "gamma": self.best_params_["gamma"],
            "vectors": self.support_vectors_.tolist(),
            "weights": self.weights_.tolist(),
            "intercepts": self.intercepts_.tolist(),
            "output": serialize_linear_model(calibration.coef_, calibration.intercept_),
        }


def _make_pair_signs(class_count: int) -> Array:
    """Return the (pairs, classes) matrix with 1 for each pair's first class and -1 for its second."""
    identity = np.eye(class_count)
    return np.array(
        [identity[first] - identity[second] for first, second in combinations(range(class_count), 2)]
    )


def _fit_pairwise_machines(matrix: Array, y: Array, c: float, weight_exponent: float) -> tuple[Array, Array]:
    """Return the (rows, pairs) weights and the intercepts of margins that favour each pair's first class."""
    sample_weights = compute_class_weights(y, weight_exponent)[y]
    machine = SVC(C=c, kernel="precomputed", max_iter=1_000_000).fit(matrix, y, sample_weights)
    support_classes = y[machine.support_]
    weights = np.zeros((len(y), len(machine.intercept_)))
    for pair, (first, second) in enumerate(combinations(range(y.max() + 1), 2)):
        for class_index, coefficient_row in ((first, second - 1), (second, first)):
            in_class = support_classes == class_index
            weights[machine.support_[in_class], pair] = machine.dual_coef_[coefficient_row, in_class]
    sign = -1 if y.max() == 1 else 1  # scikit-learn negates the margin of two classes.
    return sign * weights, sign * machine.intercept_
