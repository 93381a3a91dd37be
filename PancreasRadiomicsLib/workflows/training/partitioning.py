"""A hold-out set that the user defines, by the values of a column or by a date."""

from dataclasses import replace
from datetime import date

import numpy as np

from ...errors import InputError, Parameter
from ...io.tables.dates import parse_date
from ...modelling.dataset import Dataset
from ...modelling.evaluation.holdout import Partition
from ...modelling.scoring.card import normalize_category
from ...modelling.scoring.input_checks import format_name_list
from ...modelling.scoring.predictors import Array
from ..joined_table import JoinedTable
from .labels import LabelValues, list_values, resolve_values, unify_spellings

_TRAINING_TERMS = frozenset({"train", "training", "development", "derivation", "no"})
_HOLDOUT_TERMS = frozenset({"test", "testing", "validation", "val", "holdout", "hold out", "external", "yes"})
#: A column with more values than this may hold identifiers or dates, which must not reach a message.
_MAX_LISTED_VALUES = 50


def partition_dataset(
    dataset: Dataset, joined: JoinedTable, column: str, values: LabelValues, first_date: str | date | None
) -> Partition:
    """Hold out the cases whose `column` is among `values`, or is a date from `first_date` onward.

    With a date, a patient who has earlier cases stays in training, and their later cases are excluded.
    """
    row_indices = {case_id: row for row, case_id in enumerate(joined.main.get_text("case_id"))}
    rows = [row_indices[case_id] for case_id in dataset.case_ids]
    if first_date is not None and list_values(values):
        raise InputError(
            (
                Parameter("holdout_values"),
                " and ",
                Parameter("holdout_from"),
                " both define the hold-out set",
            ),
            code="conflicting_options",
            remedy="give one of them",
            parameter="holdout_from",
        )
    if first_date is None:
        is_holdout, description = _select_by_values(dataset, joined, column, rows, values)
    else:
        is_holdout, description = _select_by_date(dataset, joined, column, rows, first_date)
    is_shared = is_holdout & np.isin(dataset.patients, dataset.patients[~is_holdout])
    shared_cases = np.array(dataset.case_ids, object)[is_shared].tolist()
    if shared_cases and first_date is None:
        raise InputError(
            f"The column '{column}' puts cases of one patient in both the training and the hold-out set, "
            f"such as {shared_cases[0]}",
            code="patient_in_both_sets",
            remedy="give all of a patient's cases the same value",
            parameter="holdout",
            value=column,
        )
    if shared_cases:
        reason = "being later scans of training patients"
        note = f"Cases excluded for {reason} ({len(shared_cases)}): {format_name_list(shared_cases, 10)}."
        dataset = replace(
            dataset,
            notes=(*dataset.notes, note),
            exclusions={**dataset.exclusions, reason: len(shared_cases)},
        )
    holdout_rows = np.flatnonzero(is_holdout & ~is_shared)
    if not holdout_rows.size or is_holdout.all():
        raise InputError(
            f"The {'training' if is_holdout.all() else 'hold-out'} set is empty with {description} held out",
            code="empty_partition",
            remedy="choose other values or another date",
            parameter="holdout",
            value=column,
        )
    training = dataset.select_rows(np.flatnonzero(~is_holdout))
    return Partition(training, dataset.select_rows(holdout_rows), description, is_user_defined=True)


def _select_by_values(
    dataset: Dataset, joined: JoinedTable, column: str, rows: list[int], requested: LabelValues
) -> tuple[Array, str]:
    all_cells = unify_spellings(joined.get_text(column))
    cells = [all_cells[row] for row in rows]
    _check_complete(dataset, column, cells)
    values = sorted(set(filter(None, cells)))
    holdout_values = []
    if list_values(requested):
        holdout_values = resolve_values(requested, values[:_MAX_LISTED_VALUES], column, "holdout_values")
    elif len(values) == 2 and sum(normalize_category(value) in _TRAINING_TERMS for value in values) == 1:
        holdout_values = [value for value in values if normalize_category(value) in _HOLDOUT_TERMS]
        # 1 or yes marks the hold-out set only in a column that is named for it.
        if "yes" in map(normalize_category, values) and normalize_category(column) not in _HOLDOUT_TERMS:
            holdout_values = []
    if not holdout_values:
        raise InputError(
            f"The values of '{column}' do not say which cases to hold out",
            code="holdout_values_required",
            remedy=(
                "name them with ",
                Parameter("holdout_values"),
                ", or give a date with ",
                Parameter("holdout_from"),
            ),
            parameter="holdout",
            value=column,
        )
    return np.array([cell in holdout_values for cell in cells]), f"{column} = {' or '.join(holdout_values)}"


def _select_by_date(
    dataset: Dataset, joined: JoinedTable, column: str, rows: list[int], first_date: str | date
) -> tuple[Array, str]:
    cutoff = parse_date(str(first_date))
    if cutoff is None:
        raise InputError(
            f"'{first_date}' is not an unambiguous date",
            code="invalid_date",
            remedy="write it as YYYY-MM-DD",
            parameter="holdout_from",
            value=first_date,
        )
    all_dates = joined.get_dates(column)
    dates = [all_dates[row] for row in rows]
    _check_complete(dataset, column, dates)
    return np.array(
        [value is not None and value >= cutoff for value in dates]
    ), f"{column} from {cutoff} onward"


def _check_complete[T](dataset: Dataset, column: str, cells: list[T | None]) -> None:
    if None in cells:
        raise InputError(
            f"Case {dataset.case_ids[cells.index(None)]} has no value of '{column}', so it belongs to "
            "neither set",
            code="missing_input",
            remedy="fill it in",
            parameter="holdout",
            value=column,
        )
