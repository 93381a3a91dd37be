"""Checks of a dataset's predictors, before any fit, for faults that would make its result misleading."""

import numpy as np
import pandas as pd

from ...errors import InputError
from ..dataset import Dataset
from ..scoring.input_checks import format_name_list
from ..scoring.predictors import Array
from .preprocessor import MAX_MISSING_FRACTION, compute_missing_fractions

_MAX_MAGNITUDE = 1e50
#: A case is reported if at least this fraction of its features is imputed.
_REPORTED_IMPUTED_FRACTION = 0.1


def screen_predictors(dataset: Dataset) -> list[str]:
    """Return notes on missing values and on predictors that separate the classes perfectly.

    Raises
    ------
    InputError
        For an implausibly large value, and for a clinical predictor that is empty or whose missing values
        reveal the label.
    """
    magnitudes = dataset.table.select_dtypes("number").abs().max()
    if (magnitudes > _MAX_MAGNITUDE).any():
        raise InputError(
            f"The column '{magnitudes.idxmax()}' holds a value above {_MAX_MAGNITUDE:g}",
            code="limit_exceeded",
            remedy="correct it",
            value=magnitudes.idxmax(),
        )
    missing_fractions = pd.DataFrame(
        compute_missing_fractions(dataset.table.isna().to_numpy(), dataset.y),
        dataset.classes,
        dataset.table.columns,
    )
    notes = []
    for name in dataset.clinical:
        notes += _screen_clinical_predictor(dataset, name, missing_fractions[name])
    if dataset.site and (missing_site_count := dataset.table[dataset.site].isna().sum()):
        notes.append(f"{missing_site_count} cases have no {dataset.site}, so they belong to no site.")
    is_sparse = missing_fractions[list(dataset.features)].max() > MAX_MISSING_FRACTION
    if sparse_features := is_sparse.index[is_sparse].tolist():
        notes.append(
            f"Features excluded because they are missing in over half of a class ({len(sparse_features)}): "
            f"{format_name_list(sparse_features, 3)}."
        )
    return notes + _describe_imputed_cases(dataset, is_sparse.index[~is_sparse].tolist())


def _describe_imputed_cases(dataset: Dataset, features: list[str]) -> list[str]:
    missing_counts = dataset.table[features].isna().to_numpy().sum(axis=1)
    if not missing_counts.any():
        return []
    note = f"{np.count_nonzero(missing_counts)} of {len(missing_counts)} cases have missing features."
    rows = np.argsort(-missing_counts, kind="stable")
    rows = rows[missing_counts[rows] >= _REPORTED_IMPUTED_FRACTION * len(features)]
    if rows.size:
        case_ids = dataset.case_ids
        cases = format_name_list([f"{case_ids[row]} ({missing_counts[row]})" for row in rows], 10)
        note += f" Cases that lack a tenth or more of the {len(features)} features: {cases}."
    return [note]


def _screen_clinical_predictor(dataset: Dataset, name: str, missing_fractions: pd.Series) -> list[str]:
    column = dataset.table[name]
    is_present = column.notna().to_numpy()
    if not is_present.any():
        raise InputError(
            f"The predictor '{name}' is empty in every case",
            code="empty_predictor",
            remedy="fill it in, or leave it out",
            parameter="predictors",
            value=name,
        )
    if missing_fractions.max() - missing_fractions.min() > MAX_MISSING_FRACTION:
        raise InputError(
            f"The predictor '{name}' is missing in {missing_fractions.max():.0%} of class "
            f"'{missing_fractions.idxmax()}' but {missing_fractions.min():.0%} of class "
            f"'{missing_fractions.idxmin()}', so its missing values would reveal the label",
            code="informative_missingness",
            remedy="fill it in, or leave it out",
            parameter="predictors",
            value=name,
        )
    notes = []
    if not is_present.all():
        notes.append(f"'{name}' is missing in {np.count_nonzero(~is_present)} of {len(is_present)} cases.")
    if _is_perfect_separator(column[is_present], dataset.y[is_present]):
        notes.append(
            f"'{name}' alone separates the classes without error: check that it is not derived from "
            f"{dataset.label}."
        )
    return notes


def _is_perfect_separator(column: pd.Series, y: Array) -> bool:
    """Return whether the classes share no category of `column`, or their ranges do not overlap."""
    if not pd.api.types.is_numeric_dtype(column):
        return bool(column.groupby(y).nunique().sum() == column.nunique())
    ranges = column.groupby(y).agg(["min", "max"]).sort_values("min").to_numpy()
    return bool((ranges[:-1, 1] < ranges[1:, 0]).all())
