"""Classifiers that combine several pipelines, each on its own columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from ..estimator_input import encode_target
from ..roc import find_youden_threshold
from ..scoring.predictors import Array, PredictorData, compute_log_odds
from .base import serialize_linear_model


@dataclass(eq=False, repr=False)
class AveragingClassifier(ClassifierMixin, BaseEstimator):
    """The mean of the probabilities of `parts`, which are pipelines that end in a `TunedClassifier`."""

    parts: dict[str, Pipeline]

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        """Fit every part, and choose `threshold_` on their combined held-out probabilities."""
        self.classes_, labels = encode_target(y, len(X))
        self.parts_ = {name: clone(part).fit(X, labels) for name, part in self.parts.items()}
        held_out = [part[-1].held_out_probabilities_ for part in self.parts_.values()]
        self._fit_combination(held_out, labels)
        self.threshold_ = find_youden_threshold(labels, self._combine(held_out))
        return self

    def predict_proba(self, X: pd.DataFrame) -> Array:
        """Return the probability of each class, with shape (rows, classes)."""
        return self._combine([part.predict_proba(X) for part in self.parts_.values()])

    def predict(self, X: pd.DataFrame) -> Array:
        """Return the most probable class. `threshold_` is not applied."""
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def serialize(self, parts: list[PredictorData]) -> PredictorData:
        """Convert the combination to data, given the serialised `parts`."""
        return {"type": "average", "parts": parts}

    def describe(self) -> str:
        """Name the combination, for a methods paragraph."""
        return "the mean of those models' probabilities"

    def _fit_combination(self, _probabilities: list[Array], _y: Array) -> None:
        """A mean has no parameters."""

    def _combine(self, probabilities: list[Array]) -> Array:
        return np.asarray(np.mean(probabilities, axis=0))


@dataclass(eq=False, repr=False)
class FusionClassifier(AveragingClassifier):
    """A logistic model of the log-odds of `parts`, fitted on their held-out probabilities."""

    def serialize(self, parts: list[PredictorData]) -> PredictorData:
        output = serialize_linear_model(self.model_.coef_, self.model_.intercept_)
        return {"type": "fusion", "parts": parts, "output": output}

    def describe(self) -> str:
        return "a logistic regression on those models' held-out log-odds"

    def _fit_combination(self, probabilities: list[Array], y: Array) -> None:
        self.model_ = LogisticRegression().fit(_stack_log_odds(probabilities), y)

    def _combine(self, probabilities: list[Array]) -> Array:
        return np.asarray(self.model_.predict_proba(_stack_log_odds(probabilities)))


def _stack_log_odds(probabilities: list[Array]) -> Array:
    return np.hstack([compute_log_odds(part_probabilities) for part_probabilities in probabilities])
