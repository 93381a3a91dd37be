"""The base of the tuned classifiers: the grid search, the decision threshold and feature subset scoring."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin

from ..estimator_input import TableInput, encode_target, validate_table
from ..folds import Split, get_patient_indices, make_inner_splits
from ..roc import compute_auc, find_youden_threshold
from ..scoring.predictors import Array, PredictorData

if TYPE_CHECKING:
    from .tree_kernels import Trees

type TuningCriterion = Literal["auc", "accuracy", "likelihood"]

CRITERION_TITLES = {"auc": "AUC", "accuracy": "accuracy", "likelihood": "log-likelihood"}


class Hyperparameters(TypedDict, total=False):
    """A grid point. The keys are stored in metrics.json."""

    trees: int
    depth: int | None
    #: The number of features tried at each split.
    variables: int
    #: The minimum leaf size.
    leaf: int
    #: The exponent of the class weights.
    cost: float
    C: float
    kernel: str
    gamma: float
    units: int
    decay: float


class Trial(NamedTuple):
    """One grid point, with the (rows, classes) scores that it gave to rows outside its training folds."""

    parameters: Hyperparameters
    scores: Array
    #: A support vector machine's pairwise margins, from which the best trial is calibrated.
    margins: Array | None = None
    #: A forest that was grown on all rows with exactly these parameters, so that it need not be refitted.
    trees: "Trees | None" = None


@dataclass(eq=False, repr=False, kw_only=True)
class TunedClassifier(ClassifierMixin, BaseEstimator):
    """Base of the classifiers. Given no columns, it predicts the training prevalence.

    Parameters
    ----------
    folds : int
        The number of inner folds, which are split by patient.
    criterion : {"auc", "accuracy", "likelihood"}
        What the best grid point maximises on held-out rows. Ties go to the first in the grid.
    random_state : int
        The seed of the inner folds and of the fits.

    Attributes
    ----------
    best_params_ : dict
        The selected grid point; empty if there were no columns.
    tuning_scores_ : list of (dict, float)
        Every grid point with its criterion.
    held_out_probabilities_ : ndarray
        The probabilities of the training rows, from fits that excluded them.
    threshold_ : float or None
        For two classes, the probability that maximises Youden's index on `held_out_probabilities_`.
    """

    folds: int = 5
    criterion: TuningCriterion = "auc"
    random_state: int = 0

    def fit(self, X: TableInput, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Tune and fit. `groups` holds each row's patient, by default from the index level `patient_id`."""
        x = validate_table(self, X, reset=True)
        self.classes_, labels = encode_target(y, len(x))
        self.prevalence_ = np.bincount(labels) / len(labels)
        self.best_params_: Hyperparameters = {}
        self.tuning_scores_: list[tuple[Hyperparameters, float]] = []
        self.held_out_probabilities_ = np.tile(self.prevalence_, (len(labels), 1))
        if x.shape[1]:
            patients = get_patient_indices(X, len(x), groups)
            trials = self._run_trials(x, labels, patients, self._make_splits(labels, patients))
            best_trial = max(trials, key=lambda trial: self._record_score(labels, trial))
            self.best_params_ = best_trial.parameters
            self.held_out_probabilities_ = self._refit(x, labels, patients, best_trial)
        self.threshold_ = find_youden_threshold(labels, self.held_out_probabilities_)
        return self

    def predict_proba(self, X: TableInput) -> Array:
        """Return the probability of each class, with shape (rows, classes)."""
        x = validate_table(self, X, reset=False)
        return self._predict_array(x) if self.best_params_ else np.tile(self.prevalence_, (len(x), 1))

    def predict(self, X: TableInput) -> Array:
        """Return the most probable class. `threshold_` is not applied."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def make_subset_scorer(self, y: Array, patients: Array) -> "FeatureSubsetScorer":
        """Return a function that scores a set of columns by its held-out AUC, at the first grid point."""
        return FeatureSubsetScorer(self._make_untuned_copy(), y, patients, self._make_splits(y, patients))

    def serialize(self) -> PredictorData:
        """Convert the fitted classifier to the data that `build_predictor` reads."""
        if not self.best_params_:
            return {"type": "constant", "probabilities": self.prevalence_.tolist()}
        return self._serialize_fit()

    def describe(self) -> str:
        """Name the classifier and its grid, for a methods paragraph."""
        raise NotImplementedError

    def _make_untuned_copy(self) -> "TunedClassifier":
        raise NotImplementedError

    def _run_trials(self, x: Array, y: Array, patients: Array, splits: list[Split]) -> Iterator[Trial]:
        raise NotImplementedError

    def _refit(self, x: Array, y: Array, patients: Array, trial: Trial) -> Array:
        """Fit on all rows with the parameters of `trial`, and return its held-out probabilities."""
        raise NotImplementedError

    def _predict_array(self, x: Array) -> Array:
        raise NotImplementedError

    def _serialize_fit(self) -> PredictorData:
        raise NotImplementedError

    def _make_splits(self, y: Array, patients: Array) -> list[Split]:
        return make_inner_splits(y, patients, self.folds, self.random_state)

    def _record_score(self, y: Array, trial: Trial) -> float:
        score = self._compute_criterion(y, trial.scores)
        self.tuning_scores_.append((trial.parameters, score))
        return score

    def _compute_criterion(self, y: Array, scores: Array) -> float:
        if self.criterion == "likelihood":
            return float(np.log(scores[np.arange(len(y)), y] + 1e-15).mean())
        if self.criterion == "auc":
            return compute_auc(y, scores)
        return float(np.mean(scores.argmax(axis=1) == y))

    def _describe_grid(self, grid: Mapping[str, Sequence[object]], *, out_of_bag: bool = False) -> str:
        text = "; ".join(f"{name}: {', '.join(map(str, values))}" for name, values in grid.items())
        if all(len(values) == 1 for values in grid.values()):
            return f"({text})"
        method = "out of bag" if out_of_bag else f"in up to {self.folds} inner folds"
        return f"({text}), tuned for {CRITERION_TITLES[self.criterion]} {method}"


@dataclass(frozen=True, eq=False)
class FeatureSubsetScorer:
    """Scores candidate sets of columns on the same inner folds."""

    classifier: TunedClassifier
    y: Array
    patients: Array
    splits: list[Split]

    def __call__(self, x: Array) -> float:
        trial = next(self.classifier._run_trials(x, self.y, self.patients, self.splits))
        return compute_auc(self.y, trial.scores)


def concatenate_fold_scores(splits: list[Split], fold_scores: Sequence[ArrayLike]) -> Array:
    """Concatenate the folds' (grid points, test rows, ...) scores, and restore the order of the rows."""
    if len(splits) == 1:  # A resubstitution split, whose rows are in order.
        return np.asarray(fold_scores[0])
    test_rows = np.concatenate([rows for _, rows in splits])
    return np.concatenate(fold_scores, axis=1)[:, np.argsort(test_rows)]


def compute_class_weights(y: Array, exponent: float) -> Array:
    """Weight each class by its inverse frequency to the power `exponent`: 0 is uniform, and 1 is balanced."""
    counts = np.bincount(y)
    return np.asarray((len(y) / len(counts) / np.maximum(counts, 1)) ** exponent)


def serialize_linear_model(weights: Array, intercepts: Array) -> PredictorData:
    """Convert a logistic model to data. scikit-learn omits the first of two classes, whose score is 0."""
    if len(weights) == 1:
        weights = np.vstack([np.zeros_like(weights), weights])
        intercepts = np.append(0, intercepts)
    return {"type": "linear", "weights": weights.tolist(), "intercepts": intercepts.tolist()}
