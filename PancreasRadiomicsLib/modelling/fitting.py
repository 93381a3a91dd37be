"""Fit a candidate pipeline, and inspect the result."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from ..errors import InputError
from .design import CandidateModel
from .folds import get_patient_indices
from .preprocessing.preprocessor import get_source_column
from .scoring.predictors import Array


@contextmanager
def limit_fit_threads() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread, so that the core count changes no result.

    Warnings are filtered afterwards, because scikit-learn resets the filters, which all threads share, and
    then warns about that. Convergence warnings are dropped: the iteration limits are part of the recipes.
    """
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
    distinct_warnings = {str(warning.message): warning for warning in caught_warnings}
    for text, warning in distinct_warnings.items():
        if warning.category is not ConvergenceWarning and "utils.parallel.delayed" not in text:
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)


@contextmanager
def configure_input_checks(candidate: CandidateModel) -> Iterator[None]:
    """Skip scikit-learn's repeated checks for a recipe; report a failure of a user's estimator as input."""
    if not candidate.is_custom:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            yield
        return
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError) as error:
        first_line = str(error).strip().partition("\n")[0].rstrip(".:")[:300]
        raise InputError(
            f"The estimator raised {type(error).__name__} ({first_line})",
            code="estimator_failed",
            remedy="check its parameters; it receives a DataFrame, and classes numbered from 0",
            parameter="recipe",
        ) from error


def fit_candidate(candidate: CandidateModel, table: pd.DataFrame, y: Array) -> Pipeline:
    """Fit a copy of `candidate` on `table`, which holds its input columns."""
    parameters = {}
    if candidate.group_parameter:
        parameters[candidate.group_parameter] = get_patient_indices(table, len(table))
    with configure_input_checks(candidate):
        return clone(candidate.pipeline).fit(table, y, **parameters)


def get_threshold(pipeline: Pipeline) -> float | None:
    """Return the probability from which a fitted pipeline calls the positive class, if it has one."""
    for attribute in ("threshold_", "best_threshold_", "threshold"):
        threshold = getattr(pipeline[-1], attribute, None)
        if isinstance(threshold, float):
            return float(threshold)
    return None


def get_selected_inputs(pipeline: Pipeline) -> frozenset[str]:
    """Return the input columns that reach the classifiers of a fitted pipeline."""
    return frozenset(map(get_source_column, get_selected_columns(pipeline)))


def get_selected_columns(pipeline: Pipeline) -> list[str]:
    """Return the preprocessed columns that reach the classifiers of a fitted pipeline."""
    return _trace_columns(pipeline[1:], pipeline[0].names_.tolist())


def _trace_columns(estimator: BaseEstimator, names: list[str]) -> list[str]:
    """Follow `names` through the selectors of `estimator`, up to any step that mixes columns, such as PCA."""
    if hasattr(estimator, "parts_"):
        return list(
            dict.fromkeys(name for part in estimator.parts_.values() for name in _trace_columns(part, names))
        )
    if hasattr(estimator, "best_estimator_"):
        return _trace_columns(estimator.best_estimator_, names)
    if not isinstance(estimator, Pipeline):
        return names
    for _, step in estimator.steps[:-1]:
        if hasattr(step, "selected_indices_"):
            names = [names[index] for index in step.selected_indices_]
        elif step not in (None, "passthrough"):
            output_names = _get_output_names(step, names)
            if output_names is None:
                return names
            names = output_names
    return _trace_columns(estimator[-1], names)


def _get_output_names(step: BaseEstimator, names: list[str]) -> list[str] | None:
    """Return the outputs of a scikit-learn transformer, or None unless each is one of its inputs."""
    if not hasattr(step, "get_feature_names_out") or getattr(step, "n_features_in_", None) != len(names):
        return None
    output_names = step.get_feature_names_out(np.array(names, object)).tolist()
    return output_names if set(output_names) <= set(names) else None


def list_branches(pipeline: Pipeline) -> dict[str, Pipeline]:
    """Return the parts of a fitted ensemble by name, or else the steps after the preprocessor under ""."""
    return getattr(pipeline[-1], "parts_", None) or {"": pipeline[1:]}
