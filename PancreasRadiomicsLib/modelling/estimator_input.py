"""Input validation that the selectors and classifiers share.

scikit-learn's validation of a wide DataFrame takes longer than many of the fits, so well-formed inputs take
a fast path. All others go through scikit-learn, which converts them or raises its usual errors.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from .scoring.predictors import Array

type TableInput = pd.DataFrame | ArrayLike


def validate_table(estimator: BaseEstimator, table: TableInput, *, reset: bool) -> Array:
    """Convert `table` to a finite float array. With `reset`, record its columns; otherwise check them.

    A DataFrame may have no columns, since a selector may have selected none.
    """
    if not reset:
        check_fitted(estimator)
    if isinstance(table, pd.DataFrame) and len(table):
        names = table.columns.to_numpy(object)
        has_expected_names = reset or np.array_equal(names, getattr(estimator, "feature_names_in_", ()))
        if has_expected_names and set(map(type, names)) <= {str}:
            x = table.to_numpy()
            if not x.size or (x.dtype == np.float64 and np.isfinite(x).all()):
                if reset:
                    record_columns(estimator, names)
                return x.astype(np.float64, copy=False)
    return np.asarray(validate_data(estimator, table, reset=reset, dtype=np.float64))


def validate_mixed_table(estimator: BaseEstimator, table: TableInput, *, reset: bool) -> pd.DataFrame:
    """Convert `table`, which may hold text and missing values, to a DataFrame with the fitted columns."""
    if not reset:
        check_fitted(estimator)
    if isinstance(table, pd.DataFrame) and set(map(type, table.columns.to_numpy(object))) <= {str}:
        names = table.columns.to_numpy(object)
        if reset:
            record_columns(estimator, names)
        elif not np.array_equal(names, fitted_names := get_input_names(estimator)):
            return table[fitted_names]
        return table
    x = validate_data(estimator, table, reset=reset, dtype=np.float64, ensure_all_finite=False)
    return pd.DataFrame(x, columns=get_input_names(estimator))


def record_columns(estimator: BaseEstimator, names: Array) -> None:
    """Set the attributes by which scikit-learn describes a fitted estimator's input."""
    estimator.feature_names_in_ = names
    estimator.n_features_in_ = len(names)


def check_fitted(estimator: BaseEstimator) -> None:
    """Raise `NotFittedError` unless `estimator` has been fitted."""
    if not hasattr(estimator, "n_features_in_"):
        raise NotFittedError(f"This {type(estimator).__name__} instance is not fitted yet: call fit first.")


def get_input_names(estimator: BaseEstimator, input_features: ArrayLike | None = None) -> Array:
    """Return the names of a fitted estimator's input columns: x0, x1 and so on for an array."""
    check_fitted(estimator)
    fitted_names = getattr(estimator, "feature_names_in_", None)
    if input_features is None:
        if fitted_names is not None:
            return np.asarray(fitted_names)
        return np.array([f"x{index}" for index in range(estimator.n_features_in_)], object)
    names = np.asarray(input_features, object)
    if fitted_names is not None and not np.array_equal(names, fitted_names):
        raise ValueError("input_features is not equal to feature_names_in_")
    if len(names) != estimator.n_features_in_:
        raise ValueError(f"input_features should have length equal to {estimator.n_features_in_}")
    return names


def encode_target(y: ArrayLike | None, row_count: int) -> tuple[Array, Array]:
    """Return the sorted classes of `y`, and the index of each row's class."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "bi":
        labels = y
    else:
        labels = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
    if len(labels) != row_count:
        raise ValueError(f"X has {row_count} rows, but y has {len(labels)}.")
    classes, class_indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("y has only 1 class, but at least 2 are required.")
    return classes, class_indices
