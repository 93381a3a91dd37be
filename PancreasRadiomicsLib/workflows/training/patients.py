"""Assign rows to patients, so that no fold is trained on a patient on whom it is tested."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...errors import InputError, Parameter
from ...io.tables.rows import normalize_column_name
from ...io.tables.table import normalize_identifier
from ...modelling.folds import INDEX_NAMES, renumber
from ...modelling.preprocessing.preprocessor import is_feature
from ...modelling.scoring.predictors import Array
from ..joined_table import JoinedTable, get_source_case_ids
from .digests import compute_row_digests
from .labels import MAX_CLASSES
from .repeat_detection import find_repeated_identifiers, find_repeated_values, find_similar_rows

_PATIENT_COLUMN = re.compile(r"(patient|subject|participant|person)(id|no|nr|number|code)?|mrn|pid")
#: Columns that this package or PyRadiomics writes, which never identify a patient.
_GENERATED_COLUMN = re.compile(
    r"(acq|diagnostics|lesion|segment)_.*|(source_)?case_id|error|protocol|quality_warnings"
)


def build_patient_index(
    joined: JoinedTable,
    rows: Array,
    features: pd.DataFrame,
    y: Array,
    patient: str | None = None,
    used_columns: Collection[str] = (),
) -> tuple[pd.MultiIndex, list[str]]:
    """Index `rows` by case and patient, and return notes on the rows that were linked.

    Rows are one patient's if they share a case, a `patient_id`, a value of the column `patient` or of a
    column that evidently is a patient number, or all their `features`.

    Raises
    ------
    InputError
        With the code "repeated_patients", if `patient` is None and rows with no known patient look like
        repeats.
    """
    case_ids = np.array(joined.main.get_text("case_id"), object)[rows]
    source_ids = np.array(get_source_case_ids(joined.main), object)[rows].tolist()
    patient_ids = _read_identifiers(joined, "patient_id", rows)
    # A patient_id may be the case_id of the patient's first scan.
    case_keys = [normalize_identifier(source_id) for source_id in source_ids]
    patients = renumber(
        [patient_id or case_key for patient_id, case_key in zip(patient_ids, case_keys, strict=True)]
    )
    patients = _link_rows(patients, source_ids)
    is_known = np.array(
        [
            patient_id not in (None, case_key)
            for patient_id, case_key in zip(patient_ids, case_keys, strict=True)
        ]
    )

    links: dict[str, list[str | None]] = {}
    if patient not in (None, "case_id"):
        patients = _link_rows(patients, _read_required_identifiers(joined, str(patient), rows, case_ids))
    elif patient is None:
        for name, identifiers in _iter_patient_columns(joined, rows):
            links[f"one value of '{name}'"] = identifiers
            is_known |= np.array([identifier is not None for identifier in identifiers])
    links["identical features"] = compute_row_digests(features)
    notes = []
    for description, keys in links.items():
        linked_patients = _link_rows(patients, keys)
        if linked_patients.max() < patients.max():
            notes.append(
                f"Some cases have {description} but no common patient_id; they count as one patient."
            )
        patients = linked_patients
    if patient is None and not is_known.all():
        first_rows = np.sort(np.unique(patients, return_index=True)[1])
        checked = first_rows[~is_known[first_rows]]
        _check_independence(joined, rows[checked], features.iloc[checked], y[checked], used_columns)
    return pd.MultiIndex.from_arrays([case_ids, patients], names=INDEX_NAMES), notes


def _read_identifiers(joined: JoinedTable, name: str, rows: Array) -> list[str | None]:
    cells = joined.get_text(name)
    return [normalize_identifier(cell) if (cell := cells[row]) else None for row in rows]


def _read_required_identifiers(
    joined: JoinedTable, name: str, rows: Array, case_ids: Array
) -> list[str | None]:
    identifiers = _read_identifiers(joined, name, rows)
    if None in identifiers:
        raise InputError(
            f"Case {case_ids[identifiers.index(None)]} has no value in the patient column '{name}'",
            code="missing_identifier",
            remedy="fill it in",
            parameter="patient",
            value=name,
        )
    return identifiers


def _iter_patient_columns(joined: JoinedTable, rows: Array) -> Iterator[tuple[str, list[str | None]]]:
    """Yield the columns named like `subject`, unless they have so few values that they are groups."""
    names = {normalize_column_name(name): name for name in joined.columns if name != "patient_id"}
    for normalized_name, name in names.items():
        if _PATIENT_COLUMN.fullmatch(normalized_name):
            identifiers = _read_identifiers(joined, name, rows)
            if len(set(identifiers)) > MAX_CLASSES:
                yield name, identifiers


def _link_rows(patients: Array, keys: Sequence[str | None]) -> Array:
    """Merge the patients whose rows share a key, and renumber them."""
    first_patients: dict[str, int] = {}
    linked_patients = [
        first_patients.setdefault(key, patient) if key else patient
        for patient, key in zip(patients, keys, strict=True)
    ]
    graph = coo_array((np.ones(len(patients)), (patients, linked_patients)), shape=(patients.max() + 1,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][patients])


def _check_independence(
    joined: JoinedTable, rows: Array, features: pd.DataFrame, y: Array, used_columns: Collection[str]
) -> None:
    """Raise `InputError` if `rows`, which are not known to share patients, look as if they do."""
    source_ids = get_source_case_ids(joined.main)
    case_ids = [source_ids[row] for row in rows]
    for table in filter(None, (joined.clinical, joined.main)):
        for name in table.columns:
            if (
                name in used_columns
                or name == "patient_id"
                or is_feature(name)
                or _GENERATED_COLUMN.fullmatch(name)
            ):
                continue
            try:
                cells = _read_identifiers(joined, name, rows)
            except InputError:  # The column is ambiguous, but nothing else reads it.
                continue
            if pair := find_repeated_values(name, cells, y):
                raise _make_repeat_error(case_ids, pair, f"they share a value of '{name}'", name)
    if pair := find_repeated_identifiers(case_ids, y):
        raise _make_repeat_error(case_ids, pair, "their identifiers differ only in a suffix")
    if pair := find_similar_rows(features.to_numpy(float), y):
        raise _make_repeat_error(case_ids, pair, "their features are nearly identical")


def _make_repeat_error(
    case_ids: Sequence[str], pair: tuple[int, int], evidence: str, column: str = ""
) -> InputError:
    return InputError(
        f"Some rows look like repeat scans of one patient, which would inflate the results (for example, "
        f"{case_ids[pair[0]]} and {case_ids[pair[1]]}, since {evidence})",
        code="repeated_patients",
        remedy=(
            "name the column of patients with ",
            Parameter("patient", column) if column else Parameter("patient"),
            ", or state that every case is a different patient with ",
            Parameter("patient", "case_id"),
        ),
        parameter="patient",
        value=column or None,
    )
