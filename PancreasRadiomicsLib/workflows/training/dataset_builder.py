"""From joined tables to a dataset: the usable rows, the predictors and the descriptive columns."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...cohort.case_entry import EXCLUDED_MESSAGE
from ...cohort.feature_table import FeatureTable
from ...errors import InputError, Parameter
from ...io.tables.dates import parse_date_candidates
from ...io.tables.rows import normalize_column_name
from ...io.tables.stream import IDENTIFIER_COLUMNS
from ...modelling.dataset import Dataset
from ...modelling.preprocessing.combat import MIN_SITE_CASES
from ...modelling.preprocessing.preprocessor import drop_duplicate_columns, is_feature
from ...modelling.scoring.card import normalize_category
from ...modelling.scoring.input_checks import find_blocking_notes, format_name_list
from ...modelling.scoring.predictors import Array
from ...protocol.catalogue import list_feature_class_names
from ..joined_table import JoinedTable
from .labels import EncodedLabels, LabelValues, encode_labels, index_class_values, unify_spellings
from .patients import build_patient_index

MAX_CATEGORIES = 20
MAX_SITES = 50
MAX_CASES = 20_000
_ACQUISITION_PREFIX = "acq_"
_BIRTH_COLUMN = re.compile(r"(patients?)?(dob|born|birth(date|day)?|(date|day)ofbirth)")
_DATE_IN_DIGITS = re.compile(r"(19|20)\d\d[01]\d[0-3]\d|[0-3]?\d[0-3]\d(19|20)\d\d")


class RowFilter:
    """Excludes rows of a table reason by reason, and keeps the counts and the notes for the report."""

    def __init__(self, case_ids: Sequence[str]) -> None:
        self.case_ids = case_ids
        self.rows: Array = np.arange(len(case_ids))
        self.counts: dict[str, int] = {}
        self.notes: list[str] = []

    def exclude(self, reason: str, is_excluded: Sequence[bool] | Array) -> None:
        """Drop the remaining rows for which `is_excluded`, which covers the whole table, is true."""
        mask = np.asarray(is_excluded, bool)[self.rows]
        if names := [self.case_ids[row] for row in self.rows[mask]]:
            self.rows = self.rows[~mask]
            self.counts[reason] = len(names)
            self.notes.append(f"Cases excluded for {reason} ({len(names)}): {format_name_list(names, 10)}.")


def get_feature_values(joined: JoinedTable, label: str) -> pd.DataFrame:
    """Return the columns that are named like features, as numbers."""
    names = [name for name in joined.main.columns if is_feature(name) and name != label]
    values = np.array([joined.get_main_numbers(name) for name in names]).reshape(-1, len(joined.main))
    return pd.DataFrame(values.T, columns=names)


def filter_labelled_rows(
    features: FeatureTable, values: pd.DataFrame, labels: Sequence[str | None], label: str
) -> RowFilter:
    """Exclude the cases that were rejected, that failed or that have no label.

    PyRadiomics marks a failed case only by leaving all of its features empty.
    """
    row_filter = RowFilter(features.case_ids)
    errors = [features.errors.get(case_id) for case_id in features.case_ids]
    is_empty = values.isna().all(axis=1).to_numpy() & (values.shape[1] > 1)
    row_filter.exclude("rejection at mask review", [error == EXCLUDED_MESSAGE for error in errors])
    row_filter.exclude("a failed extraction", is_empty | np.array(list(map(bool, errors))))
    row_filter.exclude(f"having no {label}", [cell is None for cell in labels])
    if not row_filter.rows.size:
        raise InputError(
            f"No case has both features and a value of '{label}'",
            code="no_usable_cases",
            remedy="check that column",
            parameter="label",
            value=label,
        )
    return row_filter


def build_training_dataset(
    features: FeatureTable,
    joined: JoinedTable,
    label: str,
    *,
    positive: LabelValues = None,
    predictors: Sequence[str] = (),
    site: str | None = None,
    patient: str | None = None,
    readers: Sequence[str] = (),
    combat: bool = False,
    allow: Collection[str] = (),
    other_columns: Collection[str] = (),
) -> Dataset:
    """Collect what `train` learns from: the features and the named predictors, and no other column.

    `other_columns` are columns that the caller reads itself.
    """
    label = joined.require_column(label, "label")
    site = site and joined.require_column(site, "site")
    patient = patient and joined.require_column(patient, "patient")
    named_columns = _resolve_predictors(joined, predictors, label, site, patient)
    values = get_feature_values(joined, label)
    feature_names = tuple(values.columns)
    clinical = tuple(name for name in named_columns if name not in feature_names)
    if not feature_names and not clinical:
        raise InputError(
            "The table has no columns named like features, such as original_shape_Sphericity",
            code="missing_input",
            remedy=("give a table from 'extract', or name columns with ", Parameter("predictors")),
            parameter="features",
        )
    labels = unify_spellings(joined.get_text(label))
    row_filter = filter_labelled_rows(features, values, labels, label)
    _exclude_invalid_inputs(row_filter, features, feature_names, allow)
    if combat and site:
        _exclude_uncorrectable_sites(row_filter, joined, site)
    rows = row_filter.rows
    if len(rows) > MAX_CASES:
        raise InputError(
            f"The table has {len(rows):,} labelled cases, above the limit of {MAX_CASES:,}",
            code="limit_exceeded",
            remedy="train on a sample of them",
            parameter="features",
            value=len(rows),
        )
    encoded = encode_labels([str(labels[row]) for row in rows], label, positive)
    dataset = assemble_dataset(
        features,
        joined,
        values,
        row_filter,
        label,
        encoded,
        clinical=clinical,
        site=site,
        patient=patient,
        readers=readers,
        other_columns=other_columns,
    )
    notes = _describe_ignored_columns(features, {*feature_names, *clinical, label})
    if duplicate_count := len(feature_names) - len(drop_duplicate_columns(list(feature_names))):
        notes.append(
            f"{duplicate_count} features equal others by definition, so only their first copies were used."
        )
    return replace(dataset, notes=(*joined.notes, *notes, *dataset.notes))


def assemble_dataset(
    features: FeatureTable,
    joined: JoinedTable,
    values: pd.DataFrame,
    row_filter: RowFilter,
    label: str,
    encoded: EncodedLabels,
    *,
    clinical: tuple[str, ...],
    site: str | None,
    patient: str | None,
    readers: Sequence[str],
    other_columns: Collection[str] = (),
) -> Dataset:
    """Read the columns of the rows that passed `row_filter`, for training or for validation."""
    rows = row_filter.rows
    reader_columns = [joined.require_column(name, "readers") for name in readers]
    used_columns = {label, *clinical, *reader_columns, *other_columns, *filter(None, [site])}
    index, patient_notes = build_patient_index(
        joined, rows, values.iloc[rows], encoded.y, patient, used_columns
    )
    predictors = _read_predictor_columns(joined, clinical, site, rows, index)
    return Dataset(
        table=pd.concat([values.iloc[rows].set_axis(index), predictors], axis=1),
        y=encoded.y,
        classes=encoded.classes,
        label=label,
        features=tuple(values.columns),
        clinical=clinical,
        site=site,
        protocol=features.protocol,
        protocol_label=features.protocol_label,
        class_values=encoded.class_values,
        acquisition=_read_acquisition(joined, rows, index),
        reader_calls={name: _read_reader_calls(joined, name, rows, encoded) for name in reader_columns},
        exclusions=row_filter.counts,
        notes=(
            *row_filter.notes,
            *encoded.notes,
            *patient_notes,
            *joined.describe_censoring(clinical),
            *_describe_quality_warnings(features, rows),
        ),
    )


def _resolve_predictors(
    joined: JoinedTable, predictors: Sequence[str], label: str, site: str | None, patient: str | None
) -> list[str]:
    names = list(dict.fromkeys(joined.require_column(name, "predictors") for name in predictors))
    for name in filter(None, (*names, site)):
        if name in (label, patient, *IDENTIFIER_COLUMNS):
            raise InputError(
                f"'{name}' is the label or an identifier, so it cannot be a predictor or the site",
                code="invalid_predictor",
                remedy="leave it out",
                parameter="predictors" if name in names else "site",
                value=name,
            )
    return names


def _exclude_invalid_inputs(
    row_filter: RowFilter, features: FeatureTable, feature_names: Sequence[str], allow: Collection[str]
) -> None:
    """Exclude the cases for which `predict` would withhold a score."""
    codes = [
        {note.code for note in find_blocking_notes(features.notes[case_id], feature_names, allow)}
        for case_id in features.case_ids
    ]
    for code in sorted(set().union(*codes)):
        row_filter.exclude(f"the quality warning {code}", [code in case_codes for case_codes in codes])
        if not row_filter.rows.size:
            raise InputError(
                f"No case is left after excluding those with the quality warning {code}",
                code="no_usable_cases",
                remedy=("correct the cases, or keep them with ", Parameter("allow", code)),
                parameter="features",
            )


def _exclude_uncorrectable_sites(row_filter: RowFilter, joined: JoinedTable, site: str) -> None:
    sites = pd.Series(unify_spellings(joined.get_text(site)), dtype=object)
    counts = sites.iloc[row_filter.rows].value_counts()
    correctable_sites = counts.index[counts >= MIN_SITE_CASES]
    if len(correctable_sites) < 2:
        raise InputError(
            f"ComBat needs two sites with at least {MIN_SITE_CASES} cases each, which '{site}' does not have",
            code="too_few_sites",
            remedy=("leave out ", Parameter("combat", True)),
            parameter="combat",
        )
    reason = f"having no {site}, or one with too few cases for ComBat"
    row_filter.exclude(reason, ~sites.isin(correctable_sites).to_numpy())


def _describe_quality_warnings(features: FeatureTable, rows: Array) -> list[str]:
    cases_by_code: dict[str, list[str]] = {}
    for row in rows:
        case_id = features.case_ids[row]
        for code in dict.fromkeys(note.code for note in features.notes[case_id] if note.level == "warning"):
            cases_by_code.setdefault(code, []).append(case_id)
    summaries = [
        f"{code} ({len(cases)}: {format_name_list(cases, 3)})" for code, cases in cases_by_code.items()
    ]
    return [f"Included cases with quality warnings: {'; '.join(summaries)}."] if summaries else []


def _describe_ignored_columns(features: FeatureTable, used_columns: set[str]) -> list[str]:
    """Point out columns that mention an image type and a feature class, but are not named as features."""
    pattern = re.compile(
        rf"(?<![a-z])(original|wavelet|log)\b.*\b({'|'.join(list_feature_class_names())})\b", re.IGNORECASE
    )
    names = [
        name
        for name in features.table.columns
        if name not in used_columns and "diagnostics" not in name and pattern.search(name.replace("_", " "))
    ]
    if not names:
        return []
    return [
        f"Columns not taken as features ({len(names)}): {format_name_list(names, 3)}; spell them like "
        "gland_wavelet-HLL_glcm_Idn, or name them as predictors."
    ]


def _read_predictor_columns(
    joined: JoinedTable, names: Sequence[str], site: str | None, rows: Array, index: pd.MultiIndex
) -> pd.DataFrame:
    """Read the clinical predictors and the site, whose values reach the outputs."""
    patient_count = len(index.levels[1])
    columns: dict[str, Array] = {}
    for name in filter(None, (*names, site)):
        parameter = "site" if name == site else "predictors"
        cells = unify_spellings(np.array(joined.get_text(name), object)[rows].tolist())
        categories = set(filter(None, cells))
        holds_dates = len(categories) > 2 and all(map(_DATE_IN_DIGITS.fullmatch, categories))
        is_numeric = joined.is_numeric(name)
        holds_dates |= not is_numeric and any(map(parse_date_candidates, categories))
        if holds_dates or _BIRTH_COLUMN.fullmatch(normalize_column_name(name)):
            raise InputError(
                f"The column '{name}' holds dates, which could be birth dates and would reach the report and "
                "the model file",
                code="identifying_column",
                remedy="give an age or a duration instead",
                parameter=parameter,
                value=name,
            )
        if name != site and is_numeric:
            columns[name] = joined.get_numbers(name)[rows]
            continue
        max_count = min(MAX_SITES if name == site else MAX_CATEGORIES, max(patient_count // 2, 6))
        if len(categories) > max_count:
            raise InputError(
                f"The column '{name}' has {len(categories)} different values in {patient_count} patients, "
                f"too many for categories (at most {max_count})",
                code="too_many_categories",
                remedy="group them, or leave it out",
                parameter=parameter,
                value=name,
            )
        columns[name] = np.array(cells, object)
    return pd.DataFrame(columns, index)


def _read_acquisition(joined: JoinedTable, rows: Array, index: pd.MultiIndex) -> pd.DataFrame:
    table = joined.main
    names = [
        name for name in table.columns if name.startswith(_ACQUISITION_PREFIX) and any(table.get_text(name))
    ]
    return table.to_frame(names).iloc[rows].set_axis(index) if names else pd.DataFrame(index=index)


def _read_reader_calls(joined: JoinedTable, name: str, rows: Array, encoded: EncodedLabels) -> Array:
    """Return the class index of each of a radiologist's calls, or -1 where there is none."""
    class_indices: Mapping[str, int] = index_class_values(encoded.classes, encoded.class_values)
    cells = joined.get_text(name)
    calls = [cells[row] for row in rows]
    for call in calls:
        if call and normalize_category(call) not in class_indices:
            raise InputError(
                f"The call '{call[:40]}' in the column '{name}' is none of the classes "
                f"({', '.join(encoded.classes)})",
                code="unknown_class",
                remedy="spell it as the label does, or leave it empty",
                parameter="readers",
                value=name,
            )
    return np.array([class_indices[normalize_category(call)] if call else -1 for call in calls])
