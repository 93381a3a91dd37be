"""The base of the feature selectors, and helpers that they share."""

import hashlib
import pickle
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from ..estimator_input import TableInput, check_fitted, encode_target, get_input_names, validate_table
from ..folds import get_patient_indices, select_independent_rows
from ..preprocessing.preprocessor import get_source_column
from ..scoring.predictors import Array
from ..shared_selections import select_once


class CandidateColumns(NamedTuple):
    """The training rows of the columns among which a selector chooses. `y` holds class indices."""

    x: Array
    y: Array
    patients: Array
    names: list[str]

    def select_independent_rows(self) -> tuple[Array, Array]:
        """Return `x` and `y` with one row for each patient and class."""
        rows = select_independent_rows(self.y, self.patients)
        return self.x[rows], self.y[rows]


@dataclass(eq=False, repr=False, kw_only=True)
class Selector(TransformerMixin, BaseEstimator):
    """Base of the selectors. The input must be finite, and should be standardised, as by `Preprocessor`.

    Unlike scikit-learn's selectors, these output their columns in rank order, which the next step may use.

    Parameters
    ----------
    exempt : tuple of str
        Columns that are kept without being assessed, as clinical predictors are in most recipes.
    random_state : int
        The seed of any resampling.

    Attributes
    ----------
    selected_columns_ : list of str
        The selected columns, best first, followed by the exempt ones. It may be empty.
    scores_ : dict
        The score of each assessed column, for a selector that computes one.
    """

    exempt: tuple[str, ...] = ()
    random_state: int = 0

    #: The step's name in reports, and what `scores_` holds.
    title = ""
    score_title = ""

    def fit(self, X: TableInput, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Select columns. `groups` holds each row's patient, by default from the index level `patient_id`."""
        x = validate_table(self, X, reset=True)
        names = get_input_names(self)
        is_exempt = np.array([get_source_column(name) in self.exempt for name in names], bool)
        assessed_indices = np.flatnonzero(~is_exempt)
        candidates = CandidateColumns(
            x=x[:, assessed_indices],
            y=encode_target(y, len(x))[1],
            patients=get_patient_indices(X, len(x), groups),
            names=names[assessed_indices].tolist(),
        )
        self.scores_: dict[str, float] = {}
        ranking = select_once(
            lambda: self._hash_input(candidates),
            lambda: np.array(self.select_columns(candidates) if assessed_indices.size else [], int),
        )
        self.selected_indices_ = np.concatenate([assessed_indices[ranking], np.flatnonzero(is_exempt)])
        self.selected_columns_: list[str] = names[self.selected_indices_].tolist()
        return self

    def transform(self, X: TableInput) -> pd.DataFrame | Array:
        """Return the selected columns in rank order, as a DataFrame with the same index if `X` is one."""
        x = validate_table(self, X, reset=False)[:, self.selected_indices_]
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(x, X.index, pd.Index(self.selected_columns_, object), copy=False)
        return x

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the selected columns, in output order."""
        return np.asarray(get_input_names(self, input_features)[self.selected_indices_])

    def get_support(self, indices: bool = False) -> Array:
        """Return a mask of the selected input columns or, with `indices`, their indices in output order."""
        check_fitted(self)
        if indices:
            return self.selected_indices_
        return np.isin(np.arange(self.n_features_in_), self.selected_indices_)

    def select_columns(self, candidates: CandidateColumns) -> Array | list[int]:
        """Return the indices of the selected candidates, best first."""
        raise NotImplementedError

    def describe(self) -> str:
        """Describe the step as a clause of a methods paragraph."""
        raise NotImplementedError

    def _hash_input(self, candidates: CandidateColumns) -> bytes:
        """Hash all that `select_columns` depends on."""
        parameters = [getattr(self, field.name) for field in fields(self) if field.name != "exempt"]
        digest = hashlib.sha256(pickle.dumps((type(self), parameters, "\n".join(candidates.names))))
        for array in (candidates.x.T, candidates.y, candidates.patients):
            digest.update(array.tobytes())
        return digest.digest()

    def _record_scores(self, candidates: CandidateColumns, scores: Array) -> None:
        self.scores_ = dict(zip(candidates.names, scores.tolist(), strict=True))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def argsort_descending(scores: Array) -> Array:
    """Order indices by descending score. Ties keep their input order."""
    return np.argsort(-scores, kind="stable")


def binarize_labels(y: Array) -> Array:
    """Return one-vs-rest targets: one row for the second of two classes, or one for each of more."""
    classes = [1] if y.max() == 1 else np.arange(y.max() + 1)
    return np.asarray(np.equal.outer(classes, y))


def normalize_columns(x: Array) -> Array:
    """Centre and scale the columns so that their dot products are Pearson correlations."""
    centered = x - x.mean(axis=0)
    return np.asarray(centered / np.maximum(np.linalg.norm(centered, axis=0), 1e-300))


def select_uncorrelated(normalized: Array, max_correlation: float, max_count: int | None = None) -> list[int]:
    """Select columns in order, skipping each whose correlation with a selected one exceeds the maximum."""
    selected_indices: list[int] = []
    is_available = np.ones(normalized.shape[1], bool)
    while is_available.any() and len(selected_indices) != max_count:
        index = int(is_available.argmax())
        selected_indices.append(index)
        is_available &= np.abs(normalized[:, index] @ normalized) <= max_correlation + 1e-12
        is_available[index] = False
    return selected_indices
