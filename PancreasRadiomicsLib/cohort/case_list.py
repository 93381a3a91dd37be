"""Read and write case lists, which name the files of each case. PyRadiomics' batch files are case lists too.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Union, Unpack

from ..errors import InputError
from ..files import PathLike, check_output_path
from ..images.segments.assignment import normalize_roles
from ..images.segments.selection import Roles, format_selection, parse_segments
from ..io.cases.options import CaseOptions, normalize_case_options
from ..io.tables.cells import is_missing, parse_number
from ..io.tables.rows import MissingHeaderError
from ..io.tables.table import Table, check_csv_path, read_table, write_csv
from ..protocol.settings import Protocol
from .case_entry import (
    COLUMNS,
    FILE_COLUMNS,
    OPTION_COLUMNS,
    READER_COLUMNS,
    REVIEW_COLUMN,
    SEGMENT_COLUMNS,
    SEGMENTATION_COLUMNS,
    CaseEntry,
)
from .cohort_labels import parse_integer_cell, resolve_cohort_labels
from .review import parse_decision, read_decisions
from .visit_columns import make_visit_ids, read_duct_calibres, read_patient_ids

if TYPE_CHECKING:
    import pandas as pd

CaseListLike = Union[PathLike, "pd.DataFrame"]
CasesLike = Union[PathLike, "pd.DataFrame", Sequence[CaseEntry]]

#: The columns of a PyRadiomics batch file, apart from Image, and the options that they set.
BATCH_MASK_COLUMN = "Mask"
BATCH_OPTION_COLUMNS = {"Label": "label", "Label_channel": "label_channel"}
_BOOLEANS = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), False),
}


def read_case_list(
    cases: CaseListLike,
    roles: Roles | None = None,
    *,
    with_dates: bool = False,
    **options: Unpack[CaseOptions],
) -> list[CaseEntry]:
    """Read a case list from a CSV file, an xlsx workbook or a DataFrame.

    Parameters
    ----------
    cases
        Paths in a file are relative to that file, and paths in a DataFrame to the working directory.
    roles, **options
        They apply wherever a row's own cell is empty.
    with_dates
        Whether to parse the columns of a follow-up: `scan_date`, in which an ambiguous date is an error, and
        `duct_mm`.
    """
    table = read_case_table(cases)
    is_batch = not any(map(table.find_column, SEGMENTATION_COLUMNS))
    _check_column_spelling(table)
    directory = Path(cases).absolute().parent if isinstance(cases, str | os.PathLike) else Path.cwd()
    decisions = read_decisions(cases) if isinstance(cases, str | os.PathLike) else {}
    has_dates = with_dates and table.find_column("scan_date")
    scan_dates = table.get_dates("scan_date") if has_dates else [None] * len(table)
    duct_calibres_mm = read_duct_calibres(table) if with_dates else [None] * len(table)
    patient_ids = read_patient_ids(table)
    label_cells = _read_label_cells(table)
    rows = _read_nonempty_cells(table, (*COLUMNS, "Label_channel", *[BATCH_MASK_COLUMN] * is_batch))
    entries = []
    for index, (case_id, patient_id) in enumerate(_read_identifiers(table, is_batch, with_dates)):
        cells = rows[index]
        if BATCH_MASK_COLUMN in cells:
            cells["segmentation"] = cells[BATCH_MASK_COLUMN]
        label_cell = label_cells[index]
        if is_batch and label_cell and label_cell[0] == "Label":
            cells["Label"] = label_cell[1]
            label_cell = None
        try:
            row_options = _parse_options(cells, options)
            review = decisions.get(case_id, parse_decision(cells.get(REVIEW_COLUMN, "")))
        except InputError as error:
            raise error.with_prefix(f"Row {table.rows[index].number} of {table.description}: ") from error
        row_roles = {
            name.removeprefix("segment_"): parse_segments(cells[name])
            for name in SEGMENT_COLUMNS
            if name in cells
        }
        entries.append(
            CaseEntry(
                case_id,
                {column: _parse_path(cells[column], directory) for column in FILE_COLUMNS if column in cells},
                normalize_roles(roles) | row_roles,
                patient_ids[index] or patient_id,
                cells.get("series"),
                row_options,
                scan_dates[index],
                review,
                label_cell,
                duct_calibres_mm[index],
            )
        )
    return entries


def read_case_table(cases: CaseListLike) -> Table:
    """Read a case list as a table of text, and check that it has a column of segmentations."""
    if not isinstance(cases, str | os.PathLike):
        table = Table.from_frame(cases, "the case list")
    else:
        try:
            table = read_table(cases, "case list")
        except MissingHeaderError as error:
            try:
                table = read_table(cases, "case list", key_columns=(BATCH_MASK_COLUMN, "patient_id"))
            except MissingHeaderError:
                raise error from None
    if not any(map(table.find_column, (*SEGMENTATION_COLUMNS, BATCH_MASK_COLUMN))):
        raise InputError(
            f"There is no column named segmentation in {table.description}",
            code="missing_column",
            remedy="add one",
            parameter="cases",
            value="segmentation",
        )
    return table


def resolve_cases(
    cases: CasesLike, protocol: Protocol, roles: Roles | None, out: PathLike, **options: Unpack[CaseOptions]
) -> list[CaseEntry]:
    """Return the entries to run under `protocol`, and reject now what would fail for every case.

    `roles` and `options` apply wherever an entry does not have its own.
    """
    if isinstance(cases, Sequence) and not isinstance(cases, str):
        default_roles = normalize_roles(roles)
        default_options = normalize_case_options(options)
        entries = [
            replace(
                entry, roles={**default_roles, **entry.roles}, options={**default_options, **entry.options}
            )
            for entry in _check_entry_types(cases)
        ]
    else:
        entries = read_case_list(cases, roles, **options)
        if isinstance(cases, str | os.PathLike):
            check_output_is_not_case_list(cases, out)
    if protocol.requires_image and entries and all(entry.image is None for entry in entries):
        columns = ", ".join(f"image_{phase}".rstrip("_") for phase in protocol.phase_keys)
        raise InputError(
            f"The protocol '{protocol.name}' needs the CT",
            code="missing_column",
            remedy=f"add {columns} to the case list",
            parameter="cases",
            value=columns,
        )
    return resolve_cohort_labels(entries, protocol)


def check_output_is_not_case_list(case_list: PathLike, out: PathLike) -> None:
    check_output_path(out, overwrite=True, input_paths=[case_list])


def write_case_list(
    path: PathLike, entries: Sequence[CaseEntry], extra_columns: Mapping[str, Sequence[str]] | None = None
) -> None:
    """Write a case list, with paths relative to it where possible. `extra_columns` come last."""
    check_csv_path(path)
    directory = Path(path).resolve().parent
    extra_columns = extra_columns or {}
    rows = [
        _format_entry(entry, directory) | {name: cells[index] for name, cells in extra_columns.items()}
        for index, entry in enumerate(entries)
    ]
    used_columns = {"segmentation"}.union(*rows)
    columns = [
        name
        for name in dict.fromkeys((*COLUMNS, *BATCH_OPTION_COLUMNS, *extra_columns))
        if name in used_columns
    ]
    # `Label` selects a label under every protocol only in a list that has PyRadiomics' column names.
    is_batch = any("label" in entry.options for entry in entries)
    header = [BATCH_MASK_COLUMN if is_batch and name == "segmentation" else name for name in columns]
    write_csv(path, header, (map(row.get, columns) for row in rows))


def make_unique_names(names: Sequence[str], template: str) -> list[str]:
    """Number the repeated names, with a `template` that takes the name and its occurrence."""
    counts = Counter(names)
    occurrences = Counter[str]()
    unique_names = []
    for name in names:
        occurrences[name] += 1
        unique_names.append(template.format(name, occurrences[name]) if counts[name] > 1 else name)
    return unique_names


def _check_entry_types(entries: Sequence[object]) -> Iterator[CaseEntry]:
    for entry in entries:
        if not isinstance(entry, CaseEntry):
            raise InputError(
                f"The cases are a list of {type(entry).__name__}",
                code="invalid_type",
                remedy="give the path of a case list, or a pandas DataFrame",
                parameter="cases",
            )
        yield entry


def _read_identifiers(table: Table, is_batch: bool, of_visits: bool) -> Iterable[tuple[str, str]]:
    """Return each row's case_id, and the patient_id that it implies, if any.

    A batch file may lack identifiers, or repeat one for the several labels of a patient.
    """
    column = table.find_column("case_id") or table.find_column("ID")
    if column is None and (of_visits or not is_batch) and table.find_column("patient_id"):
        return [(case_id, "") for case_id in make_visit_ids(table)]
    if not is_batch:
        return [(case_id, "") for case_id in table.get_identifiers(column or "case_id")]
    if column is None:
        names = [f"row-{number}" for number in range(1, len(table) + 1)]
        images = table.get_text("image") if table.find_column("image") else names
        first_names = dict(zip(reversed(images), reversed(names), strict=True))
        image_counts = Counter(images)
        return [
            (name, first_names[image] if image and image_counts[image] > 1 else "")
            for name, image in zip(names, images, strict=True)
        ]
    names = table.get_text(column)
    if "" in names:
        table.get_identifiers(column)  # It raises the error that names the row.
    case_ids = make_unique_names(names, "{}-{}")
    return [(case_id, name * (case_id != name)) for case_id, name in zip(case_ids, names, strict=True)]


def _read_label_cells(table: Table) -> list[tuple[str, str] | None]:
    """Return each row's column name and cell of a column Label, in any letter case, unless it is an outcome.

    A column of 0 and 1, or one that is mostly text, is an outcome.
    """
    columns = sorted(name for name in table.columns if name.casefold() == "label")
    column = "Label" if "Label" in columns else next(iter(columns), "")
    cells = table.get_text(column) if column else [""] * len(table)
    numbers = [parse_number(cell) for cell in cells if not is_missing(cell)]
    is_outcome = (0 in numbers and set(numbers) <= {0, 1}) or 2 * numbers.count(None) > len(numbers)
    return [None if is_outcome or is_missing(cell) else (column, cell) for cell in cells]


def _parse_options(cells: Mapping[str, str], defaults: CaseOptions) -> CaseOptions:
    options: dict[str, object] = dict(defaults)
    options |= {name: cells[name].casefold() for name in OPTION_COLUMNS if name in cells}
    if "same_study" in cells:
        options["same_study"] = _BOOLEANS.get(cells["same_study"].casefold(), cells["same_study"])
    for column, name in BATCH_OPTION_COLUMNS.items():
        if column in cells:
            options[name] = parse_integer_cell(cells[column])
    return normalize_case_options(options)


def _format_entry(entry: CaseEntry, directory: Path) -> dict[str, object]:
    option_columns = {name: name for name in OPTION_COLUMNS} | BATCH_OPTION_COLUMNS
    optional_cells = {
        "scan_date": entry.scan_date and entry.scan_date.isoformat(),
        "series": entry.series,
        REVIEW_COLUMN: entry.review or None,
        **{column: entry.options.get(name) for column, name in option_columns.items()},
    }
    return {
        "case_id": entry.case_id,
        "patient_id": entry.patient_id,
        **{column: _format_relative_path(path, directory) for column, path in entry.files.items()},
        **{f"segment_{role}": format_selection(selection) for role, selection in entry.roles.items()},
        **{column: value for column, value in optional_cells.items() if value is not None},
    }


def _format_relative_path(path: Path, directory: Path) -> str:
    try:
        return Path(os.path.relpath(path, directory)).as_posix()
    except ValueError:  # The path is on another Windows drive.
        return path.absolute().as_posix()


def _check_column_spelling(table: Table) -> None:
    """Reject a near miss of a column's name: ignoring the column would silently change the results."""
    valid_names = [*FILE_COLUMNS, *SEGMENT_COLUMNS, *OPTION_COLUMNS, REVIEW_COLUMN]
    # The names of further readers differ from the second's in one digit, so they add nothing as suggestions.
    absent_names = [
        name for name in valid_names if not table.find_column(name) and name not in READER_COLUMNS[1:]
    ]
    for name in set(table.columns) - {table.find_column(name) for name in valid_names}:
        if matches := get_close_matches(name.casefold(), absent_names, n=1, cutoff=0.92):
            raise InputError(
                f"Unknown column '{name}' in {table.description}",
                code="unknown_name",
                remedy=f"did you mean '{matches[0]}'?",
                parameter="cases",
                value=name,
            )


def _read_nonempty_cells(table: Table, names: Iterable[str]) -> list[dict[str, str]]:
    """Return, for each row, its non-missing cells in those of the columns `names` that the table has."""
    columns = {name: table.get_text(name) for name in names if table.find_column(name)}
    return [
        {name: cells[index] for name, cells in columns.items() if not is_missing(cells[index])}
        for index in range(len(table))
    ]


def _parse_path(cell: str, directory: Path) -> Path:
    """Parse a path as typed on any system, or pasted in quotes from Windows Explorer's "Copy as path"."""
    text = cell.strip('"').replace("\\", "/").replace("\0", "")
    return directory / os.path.expanduser(text)  # noqa: PTH111 - pathlib raises on ~scan.nrrd
