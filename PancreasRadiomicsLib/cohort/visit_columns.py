"""The columns of a case list that describe a patient's visits.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections import Counter

from ..errors import InputError
from ..io.tables.cells import is_censored, is_missing, strip_column_unit
from ..io.tables.rows import TableRow
from ..io.tables.table import Table, normalize_identifier

DUCT_COLUMN = "duct_mm"
_MAX_DUCT_MM = 100.0
_NOT_VISIBLE_CELLS = ("none", "not visible")


def read_patient_ids(table: Table) -> list[str]:
    """Return each row's `patient_id`, or "". IDs such as P1 and p1 all get the first row's spelling."""
    cells = table.get_text("patient_id") if table.find_column("patient_id") else [""] * len(table)
    spellings: dict[str, str] = {}
    return [
        "" if is_missing(cell) else spellings.setdefault(normalize_identifier(cell), cell) for cell in cells
    ]


def make_visit_ids(table: Table) -> list[str]:
    """Return a `case_id` for each row: its patient, and its position among that patient's rows."""
    visit_counts = Counter[str]()
    case_ids = []
    for row, patient_id in zip(table.rows, read_patient_ids(table), strict=True):
        if not patient_id:
            raise InputError(
                f"Row {row.number} of {table.description} has no patient_id",
                code="missing_input",
                remedy="fill it in, or remove the row",
                parameter="cases",
            )
        visit_counts[patient_id] += 1
        case_ids.append(f"{patient_id}-{visit_counts[patient_id]}")
    return case_ids


def read_duct_calibres(table: Table) -> list[float | None]:
    """Return each row's typed duct calibre. A bound, or a duct that is not visible, is no measurement."""
    if not table.find_column(DUCT_COLUMN):
        return [None] * len(table)
    rows = []
    for row, cell in zip(table.rows, table.get_text(DUCT_COLUMN), strict=True):
        is_unmeasured = cell.casefold() in _NOT_VISIBLE_CELLS or is_censored(
            strip_column_unit(cell, DUCT_COLUMN)
        )
        rows.append(TableRow(row.number, ["" if is_unmeasured else cell]))
    calibres_mm = Table(table.description, (DUCT_COLUMN,), rows).get_numbers(DUCT_COLUMN).tolist()
    for row, calibre_mm in zip(rows, calibres_mm, strict=True):
        if calibre_mm < 0 or calibre_mm > _MAX_DUCT_MM:
            raise InputError(
                f"Row {row.number} of {table.description} has a {DUCT_COLUMN} of {calibre_mm:g}",
                code="invalid_value",
                remedy=f"give the calibre in mm, from 0 to {_MAX_DUCT_MM:g}",
                parameter="cases",
                value=calibre_mm,
            )
    return [calibre_mm if calibre_mm > 0 else None for calibre_mm in calibres_mm]
