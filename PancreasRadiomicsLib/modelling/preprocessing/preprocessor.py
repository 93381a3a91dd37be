"""The first step of every pipeline: from a table of mixed columns to standardised numbers."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from ...protocol.catalogue import get_canonical_column, list_feature_class_names
from ...protocol.columns import parse_column
from ..estimator_input import TableInput, get_input_names, validate_mixed_table
from ..scoring.kinds.pipeline import MAX_Z_SCORE
from ..scoring.predictors import Array
from .combat import apply_combat, check_known_sites, fit_combat, make_identity_correction

#: A feature that is missing in a larger fraction of any class is dropped: its imputed values would reveal
#: that class.
MAX_MISSING_FRACTION = 0.5
_CATEGORY_SEPARATOR = " = "
_get_canonical_column = cache(get_canonical_column)


@cache
def is_feature(name: str) -> bool:
    """Return whether `name` is that of a radiomic feature, in this project's form or in PyRadiomics'.

    The feature class must be a registered one, or `log_ca19_9` and `original_diagnosis_code` would match.
    """
    column = parse_column(name)
    return column is not None and column.feature_class in list_feature_class_names()


def compute_missing_fractions(is_missing: Array, y: Array) -> Array:
    """Compute the fraction of each class's rows in which each column is missing: shape (classes, columns)."""
    return np.array([is_missing[y == class_index].mean(axis=0) for class_index in np.unique(y)])


def get_source_column(encoded_name: str) -> str:
    """Return the input column behind an output column of `Preprocessor`: `sex` for `sex = M`."""
    return encoded_name.partition(_CATEGORY_SEPARATOR)[0]


def drop_duplicate_columns(names: list[str]) -> list[str]:
    """Keep the first of each group of features that are equal by definition, such as LBP's L1, L60, L113."""
    first_names: dict[str, str] = {}
    for name in names:
        first_names.setdefault(_get_canonical_column(name), name)
    return list(first_names.values())


@dataclass(eq=False, repr=False)
class Preprocessor(TransformerMixin, BaseEstimator):
    """Apply one-hot encoding, ComBat, imputation and z-score scaling, all fitted on the training rows.

    A missing value is imputed with the median or the most frequent category. Three kinds of column are
    dropped: constant columns, features that duplicate an earlier column by definition, and features that are
    missing in over half of any class.

    Parameters
    ----------
    site : str, optional
        The column by which ComBat harmonises the features. It is not a predictor.
    passthrough : bool
        Skip imputation and scaling and keep constant columns, for an estimator with its own preprocessing.
    encode : bool
        With `passthrough`, False leaves text columns as text.

    Attributes
    ----------
    columns_ : list of (str, str or None)
        The input column and the category of each output column.
    names_ : pandas.Index
        The output names. A category's indicator is named like `sex = M`.
    fill_, mean_, scale_ : ndarray
        Each output column's imputed value, and the mean and standard deviation by which it is scaled.
    sites_ : dict
        ComBat's factors and offsets for each site.

    Examples
    --------
    >>> import pandas as pd
    >>> from PancreasRadiomicsLib.estimators import Preprocessor
    >>> table = pd.DataFrame({"age": [50, None, 70], "sex": ["F", "M", "M"]})
    >>> Preprocessor().fit(table).get_feature_names_out().tolist()
    ['age', 'sex = M']
    """

    site: str | None = None
    passthrough: bool = False
    encode: bool = True

    def fit(self, X: TableInput, y: ArrayLike | None = None) -> Self:
        """Learn the categories, the corrections, the imputed values and the scales."""
        table = validate_mixed_table(self, X, reset=True)
        is_most_frequent = self._fit_encoding(table)
        columns = [*((name, None) for name in self.numeric_columns_), *self.categories_]
        feature_mask = np.array([is_feature(name) for name, _ in columns], bool)
        x = self._encode(table)
        labels = np.zeros(len(x)) if y is None else np.ravel(np.asarray(y))
        is_sparse = compute_missing_fractions(np.isnan(x), labels).max(axis=0) > MAX_MISSING_FRACTION
        minima = np.fmin.reduce(x, axis=0)
        is_usable = ~np.isnan(minima) if self.passthrough else np.fmax.reduce(x, axis=0) > minima
        self.output_indices_ = np.flatnonzero(is_usable & ~(feature_mask & is_sparse))
        x = x[:, self.output_indices_]
        self._fit_sites(x, table, feature_mask[self.output_indices_])
        x = self._harmonize(x, table)

        self.fill_ = _compute_column_nanmedians(x)
        numeric_count = len(self.numeric_columns_)
        first_category = self.output_indices_.searchsorted(numeric_count)
        self.fill_[first_category:] = is_most_frequent[self.output_indices_[first_category:] - numeric_count]
        self._fit_scaling(np.where(np.isnan(x), self.fill_, x))
        self.columns_: list[tuple[str, str | None]] = [columns[index] for index in self.output_indices_]
        names = [
            name if category is None else name + _CATEGORY_SEPARATOR + category
            for name, category in self.columns_
        ]
        self.names_ = pd.Index([*names, *self.text_columns_], object)
        return self

    def transform(self, X: TableInput) -> pd.DataFrame | Array:
        """Return the preprocessed columns, as a DataFrame with the same index if `X` is one."""
        table = validate_mixed_table(self, X, reset=False)
        x = self._harmonize(self._encode(table)[:, self.output_indices_], table)
        if not self.passthrough:
            x = (np.where(np.isnan(x), self.fill_, x) - self.mean_) / self.scale_
            x = x.clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        if not isinstance(X, pd.DataFrame):
            return x
        result = pd.DataFrame(x, X.index, self.names_[: x.shape[1]], copy=False)
        return pd.concat([result, table[self.text_columns_]], axis=1) if self.text_columns_ else result

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the output names."""
        input_names = get_input_names(self, input_features)
        renamed = dict(zip(get_input_names(self), input_names, strict=True))
        return np.array([renamed.get(name, name) for name in self.names_], object)

    def check_sites(self, table: pd.DataFrame) -> None:
        """Raise `InputError` if ComBat has no correction for a row's site, which `transform` ignores."""
        if self.sites_:
            check_known_sites(table[self.site].to_numpy(str), self.sites_)

    def describe(self) -> str:
        """Describe the step as a clause of a methods paragraph; empty if it changes no value."""
        clauses = [f"features were harmonised across {self.site} by ComBat"] if self.site else []
        if not self.passthrough:
            clauses.append(
                "missing values were imputed with the median or the most frequent category, and predictors "
                "were scaled to z-scores"
            )
        elif self.categories_:
            clauses.append("categories were one-hot encoded")
        return "; ".join(clauses)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit_encoding(self, table: pd.DataFrame) -> Array:
        """Sort the columns into numbers and categories. Return whether each category is its column's mode."""
        dtypes = dict(zip(table.columns.tolist(), table.dtypes.tolist(), strict=True))
        dtypes.pop(self.site, None)
        numeric_names = [name for name, dtype in dtypes.items() if dtype.kind in "iuf"]
        text_names = [name for name, dtype in dtypes.items() if dtype.kind not in "iuf"]
        self.numeric_columns_ = pd.Index(drop_duplicate_columns(numeric_names), object)
        indices = {name: index for index, name in enumerate(table.columns.tolist())}
        self._numeric_indices = np.array([indices[name] for name in self.numeric_columns_.tolist()], int)
        self.text_columns_ = text_names if self.passthrough and not self.encode else []
        self.categories_: list[tuple[str, str]] = []
        is_most_frequent = []
        for name in [] if self.text_columns_ else text_names:
            counts = table[name].dropna().astype(str).value_counts().sort_index()
            # Two categories need only one indicator.
            for category in counts.index[1:] if len(counts) <= 2 else counts.index:
                self.categories_.append((name, category))
                is_most_frequent.append(category == counts.idxmax())
        return np.array(is_most_frequent, bool)

    def _fit_sites(self, x: Array, table: pd.DataFrame, feature_mask: Array) -> None:
        self.sites_: dict[str, Array] = {}
        if self.site:
            has_site = table[self.site].notna().to_numpy()
            sites = table[self.site].to_numpy(str)[has_site]
            for site, correction in fit_combat(x[has_site][:, feature_mask], sites).items():
                self.sites_[site] = make_identity_correction(len(feature_mask))
                self.sites_[site][:, feature_mask] = correction

    def _fit_scaling(self, x: Array) -> None:
        if self.passthrough:
            self.mean_ = np.zeros(x.shape[1])
            self.scale_ = np.ones(x.shape[1])
            return
        self.mean_ = x.mean(axis=0)
        std = x.std(axis=0)
        self.scale_ = np.where(std > 1e-13 * np.abs(self.mean_), std, 1.0)

    def _encode(self, table: pd.DataFrame) -> Array:
        indicators = [
            np.where(table[name].isna(), np.nan, table[name].to_numpy(str) == category)
            for name, category in self.categories_
        ]
        is_all_numeric = len(self._numeric_indices) == table.shape[1]
        numeric_table = table if is_all_numeric else table.take(self._numeric_indices, axis=1)
        x = np.column_stack([numeric_table.to_numpy(float), *indicators])
        return np.where(np.isfinite(x), x, np.nan)

    def _harmonize(self, x: Array, table: pd.DataFrame) -> Array:
        return apply_combat(x, table[self.site].to_numpy(str), self.sites_) if self.sites_ else x


def _compute_column_nanmedians(x: Array) -> Array:
    """Equivalent to `numpy.nanmedian(x, axis=0)`, which is slow for short, wide tables."""
    sorted_values = np.sort(x, axis=0)
    counts = (~np.isnan(x)).sum(axis=0)
    columns = np.arange(x.shape[1])
    return np.asarray((sorted_values[(counts - 1) // 2, columns] + sorted_values[counts // 2, columns]) / 2)
