"""Tables that describe a cohort. Nothing here is an input to a model."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from .. import significance
from ..dataset import Dataset
from ..folds import select_independent_rows
from ..roc import compute_auc
from ..scoring.predictors import Array
from .schema import CharacteristicRow, CohortShift, ColumnSummary, UnivariateRow

_STRONGEST_FEATURE_COUNT = 10
_MAX_LISTED_CATEGORIES = 12


def summarize_characteristics(dataset: Dataset) -> list[CharacteristicRow]:
    """Describe the clinical predictors and the site, overall and by class, with one row for each patient."""
    rows = select_independent_rows(dataset.y, dataset.patients)
    table = dataset.table[_list_described_columns(dataset)].iloc[rows]
    return _summarize_groups(table, dataset.y[rows], len(dataset.classes), "Patients")


def summarize_acquisition(dataset: Dataset) -> list[CharacteristicRow]:
    """Describe the scanner settings of the cases, overall and by class."""
    if dataset.acquisition is None or dataset.acquisition.empty:
        return []
    return _summarize_groups(dataset.acquisition, dataset.y, len(dataset.classes), "Cases")


def compare_partitions(training: Dataset, holdout: Dataset) -> list[CharacteristicRow]:
    """Describe the label, the clinical predictors and the site in the training and the hold-out patients."""
    tables = []
    for dataset in (training, holdout):
        table = dataset.table[_list_described_columns(dataset)].copy()
        table.insert(0, dataset.label, np.array(dataset.classes, object)[dataset.y])
        tables.append(table.iloc[select_independent_rows(dataset.y, dataset.patients)])
    groups = np.repeat([0, 1], [len(table) for table in tables])
    return _summarize_groups(pd.concat(tables), groups, 2, "Patients")


def _list_described_columns(dataset: Dataset) -> list[str]:
    return list(dict.fromkeys(filter(None, (*dataset.clinical, dataset.site))))


def _summarize_groups(
    table: pd.DataFrame, groups: Array, group_count: int, unit: str
) -> list[CharacteristicRow]:
    masks = [np.ones(len(groups), bool), *(groups == group for group in range(group_count))]
    rows = [_make_row(unit, "", (str(mask.sum()) for mask in masks))]
    for name in table.columns:
        column = table[name]
        is_present = column.notna().to_numpy()
        present_masks = [mask & is_present for mask in masks]
        is_numeric = pd.api.types.is_numeric_dtype(column)
        if is_numeric and column.nunique() > 2:
            rows.append(_summarize_numbers(name, column.to_numpy(float), groups, present_masks))
        elif is_present.any():
            categories = (column.map("{:g}".format) if is_numeric else column).to_numpy(str)
            rows += _summarize_categories(name, categories, groups, present_masks)
        if not is_present.all():
            missing_counts = (str((mask & ~is_present).sum()) for mask in masks)
            rows.append(_make_row("" if is_present.any() else name, "missing", missing_counts))
    return rows


def _make_row(name: str, level: str, cells: Iterable[str]) -> CharacteristicRow:
    return {"name": name, "level": level, "cells": list(cells), "p": None, "test": ""}


def _summarize_numbers(name: str, values: Array, groups: Array, masks: list[Array]) -> CharacteristicRow:
    cells = [
        "{:.4g} ({:.4g} to {:.4g})".format(*np.percentile(values[mask], [50, 25, 75])) if mask.any() else ""
        for mask in masks
    ]
    row = _make_row(name, "median (quartiles)", cells)
    group_count = len(np.unique(groups[masks[0]]))
    if group_count > 1:
        row["p"] = float(significance.compute_rank_sum_p(values[masks[0], None], groups[masks[0]])[0])
        row["test"] = "rank-sum" if group_count == 2 else "Kruskal-Wallis"
    return row


def _summarize_categories(
    name: str, categories: Array, groups: Array, masks: list[Array]
) -> list[CharacteristicRow]:
    levels, level_counts = np.unique(categories[masks[0]], return_counts=True)
    if len(levels) > _MAX_LISTED_CATEGORIES:
        frequent_levels = levels[np.argsort(-level_counts, kind="stable")[: _MAX_LISTED_CATEGORIES - 1]]
        categories = np.where(np.isin(categories, frequent_levels), categories, "other")
    rows = []
    for level in np.unique(categories[masks[0]]).tolist():
        counts = [((categories[mask] == level).sum(), max(mask.sum(), 1)) for mask in masks]
        rows.append(_make_row("", level, (f"{count} ({count / total:.0%})" for count, total in counts)))
    rows[0]["name"] = name
    table = significance.make_contingency_table(categories[masks[0]], groups[masks[0]])
    if min(table.shape) > 1:
        rows[0]["p"] = significance.compute_contingency_p(table)
        rows[0]["test"] = significance.choose_contingency_test(table)
    return rows


def compute_univariate_tables(
    dataset: Dataset, groups: Mapping[str, list[str]]
) -> dict[str, list[UnivariateRow]]:
    """Compute the rank-sum p value and the AUC of each feature of `groups`, and of the strongest features.

    The AUC is that of the better direction and, for more than two classes, of the best-separated class.
    """
    rows = select_independent_rows(dataset.y, dataset.patients)
    x = dataset.table[list(dataset.features)].to_numpy(float)[rows]
    y = dataset.y[rows]
    results: dict[str, UnivariateRow] = {}
    patterns, pattern_indices = np.unique(np.isfinite(x), axis=1, return_inverse=True)
    for pattern_index, is_present in enumerate(patterns.T):
        labels = y[is_present]
        if len(np.unique(labels)) < 2:
            continue
        columns = np.flatnonzero(pattern_indices.ravel() == pattern_index)
        values = x[is_present][:, columns]
        p_values = significance.compute_rank_sum_p(values, labels)
        for column, scores, p_value in zip(columns, values.T, p_values.tolist(), strict=True):
            score_pairs = np.column_stack([scores, scores])
            aucs = [compute_auc((labels == label).astype(int), score_pairs) for label in np.unique(labels)]
            name = dataset.features[column]
            results[name] = {"feature": name, "p": p_value, "auc": max(*aucs, 1 - min(aucs))}
    strongest = sorted(
        (name for name in dataset.features if name in results), key=lambda name: results[name]["p"]
    )
    tables = {
        title: [results[name] for name in names if name in results]
        for title, names in {"The strongest features": strongest[:_STRONGEST_FEATURE_COUNT], **groups}.items()
    }
    return {title: table for title, table in tables.items() if table}


def summarize_columns(dataset: Dataset, names: Sequence[str]) -> dict[str, ColumnSummary]:
    """Compute the mean and SD of the label, `names` and the acquisition settings, by category for text."""
    label = pd.DataFrame({dataset.label: np.array(dataset.classes, object)[dataset.y]}, dataset.table.index)
    summaries: dict[str, ColumnSummary] = {}
    for table in (label, dataset.table[list(names)], dataset.acquisition):
        for name, column in () if table is None else table.items():
            values = column.dropna().to_numpy()
            if len(values) < 2:
                continue
            if values.dtype.kind == "f":
                variables = {name: values}
            else:
                prefix = "class" if table is label else name
                variables = {f"{prefix} = {level}": values == level for level in sorted(set(values))}
            for title, variable in variables.items():
                summaries[title] = {"mean": float(variable.mean()), "sd": float(variable.std(ddof=1))}
    return summaries


def compare_cohorts(
    training: Mapping[str, ColumnSummary], validation: Mapping[str, ColumnSummary]
) -> list[CohortShift]:
    """Compute the standardised mean difference of each column that both cohorts have, largest first."""
    absent: ColumnSummary = {"mean": 0.0, "sd": 0.0}
    sources = [{title.partition(" = ")[0] for title in cohort} for cohort in (training, validation)]
    shifts: list[CohortShift] = []
    for title in dict.fromkeys([*training, *validation]):
        if all(title.partition(" = ")[0] in names for names in sources):
            before = training.get(title, absent)
            after = validation.get(title, absent)
            difference = after["mean"] - before["mean"]
            pooled_sd = np.hypot(before["sd"], after["sd"]) / np.sqrt(2)
            is_constant = pooled_sd <= 1e-9 * max(abs(before["mean"]), 1e-300)
            is_equal = bool(np.isclose(after["mean"], before["mean"], rtol=1e-3, atol=0))
            standardized = (0.0 if is_equal else None) if is_constant else float(difference / pooled_sd)
            shifts.append(
                {
                    "column": title,
                    "training": before,
                    "validation": after,
                    "standardized_difference": standardized,
                }
            )
    return sorted(shifts, key=lambda shift: -get_shift_magnitude(shift))


def get_shift_magnitude(shift: CohortShift) -> float:
    """Return the absolute standardised difference: infinite if each cohort has its own constant value."""
    difference = shift["standardized_difference"]
    return np.inf if difference is None else abs(difference)
