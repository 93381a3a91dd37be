"""Ridge logistic regression."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from ..folds import Split
from ..scoring.predictors import Array, PredictorData
from .base import Trial, TunedClassifier, TuningCriterion, serialize_linear_model
from .penalties import make_penalty_parameters
from .ridge_path import cross_validate_ridge_path


@dataclass(eq=False, repr=False, kw_only=True)
class TunedLogisticRegression(TunedClassifier):
    """Ridge logistic regression. See `TunedClassifier` for the common parameters and attributes.

    Parameters
    ----------
    c_values : tuple of float
        The inverse penalty strengths to search, in ascending order.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import TunedLogisticRegression
    >>> x = np.arange(20.0)[:, None]
    >>> TunedLogisticRegression().fit(x, x[:, 0] >= 10).predict([[2], [17]]).tolist()
    [False, True]
    """

    c_values: tuple[float, ...] = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
    criterion: TuningCriterion = "likelihood"

    def describe(self) -> str:
        return f"ridge logistic regression {self._describe_grid({'C': self.c_values})}"

    def _make_untuned_copy(self) -> TunedClassifier:
        return replace(self, c_values=(1,))

    def _run_trials(self, x: Array, y: Array, _patients: Array, splits: list[Split]) -> Iterator[Trial]:
        if self._is_rescaling(x):
            # The fit only rescales one score, so folds would add nothing but noise to it.
            self.model_ = _fit_ridge(x, y, self.c_values[0])
            yield Trial({"C": self.c_values[0]}, self._predict_array(x))
            return
        for c, scores in zip(
            self.c_values, cross_validate_ridge_path(x, y, splits, self.c_values), strict=True
        ):
            yield Trial({"C": c}, scores)

    def _refit(self, x: Array, y: Array, _patients: Array, trial: Trial) -> Array:
        if not self._is_rescaling(x):
            self.model_ = _fit_ridge(x, y, trial.parameters["C"])
        return trial.scores

    def _is_rescaling(self, x: Array) -> bool:
        return x.shape[1] == len(self.c_values) == 1

    def _predict_array(self, x: Array) -> Array:
        return np.asarray(self.model_.predict_proba(x))

    def _serialize_fit(self) -> PredictorData:
        return serialize_linear_model(self.model_.coef_, self.model_.intercept_)


def _fit_ridge(x: Array, y: Array, c: float) -> LogisticRegression:
    return LogisticRegression(**make_penalty_parameters(c), max_iter=1000).fit(x, y)
