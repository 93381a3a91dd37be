"""`Table`, the reader of users' tables, and the CSV writer.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from ...errors import InputError, make_unknown_name_error
from ...files import PathLike, open_atomic_path
from ...images.geometry import Array
from ...notes import Note
from .cells import (
    CENSORING_CONVENTION,
    is_ambiguous_number,
    is_censored,
    is_missing,
    is_number_with_unit,
    parse_float_cells,
    parse_number_candidates,
    strip_column_unit,
)
from .dates import FIELD_ORDERS, parse_date_candidates
from .rows import TableRow, normalize_column_name
from .stream import FORMULA_PREFIX, IDENTIFIER_COLUMNS, stream_table

if TYPE_CHECKING:
    import pandas as pd

MAX_CELLS = 30_000_000

#: A column with this many distinct numbers is a measurement, however many of its cells hold text.
_MIN_DISTINCT_MEASUREMENTS = 10
_FLOAT_TYPES = (float, np.floating)
_FOOTER = re.compile(r"(grand )?totals?:?|sum:?|```", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table, as text. Column lookup ignores letter case and separators.

    Attributes
    ----------
    description
        The table's name in messages, such as "the case list cases.csv".
    """

    description: str
    columns: tuple[str, ...]
    rows: Sequence[TableRow]

    @classmethod
    def from_frame(cls, frame: "pd.DataFrame", description: str) -> Self:
        """Convert a DataFrame. A named index becomes a column, and rows are numbered as in a spreadsheet."""
        if not hasattr(frame, "iloc"):
            raise InputError(
                f"The value for {description} is of type {type(frame).__name__}",
                code="invalid_type",
                remedy="give a file path or a pandas DataFrame",
            )
        frame = frame.reset_index(drop=not any(name and name not in frame for name in frame.index.names))
        values = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
        rows = [TableRow(number, [str(cell).strip() for cell in row]) for number, row in enumerate(values, 2)]
        columns = tuple(map(str, frame.columns))
        _restore_integer_patient_ids(columns, rows)
        return cls(description, columns, rows)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def key_column(self) -> str:
        """The column by which a clinical table's rows are matched to cases."""
        return "case_id" if self.find_column("case_id") else "patient_id"

    def find_column(self, name: str) -> str | None:
        """Return the table's spelling of the column `name`, or None if it has no such column."""
        matches = self._columns_by_normalized_name.get(normalize_column_name(name), [])
        if len(matches) > 1 and matches.count(name) != 1:
            raise InputError(
                f"There are {len(matches)} columns named '{name}' in {self.description}",
                code="duplicate_column",
                remedy="keep one",
                value=name,
            )
        return name if name in matches else next(iter(matches), None)

    def get_text(self, name: str) -> list[str]:
        """Return the cells of the column `name`, stripped of surrounding whitespace."""
        column = self.find_column(name)
        if column is None and name in IDENTIFIER_COLUMNS:
            raise InputError(
                f"There is no {name} column in {self.description}",
                code="missing_column",
                remedy=f"add a column named {name} that identifies each row",
                value=name,
            )
        if column is None:
            raise make_unknown_name_error(f"column in {self.description}", name, self.columns[:40])
        index = self._column_indices[column]
        return [row.cells[index] for row in self.rows]

    def get_identifiers(self, name: str = "case_id") -> list[str]:
        """Return the cells of the column `name`, which must be non-empty and unique."""
        cells = self.get_text(name)
        if "" in cells:
            raise InputError(
                f"Row {self.rows[cells.index('')].number} of {self.description} has no {name}",
                code="missing_identifier",
                remedy="fill it in or remove the row",
            )
        if duplicates := [f"'{cell}'" for cell, count in Counter(cells).items() if count > 1]:
            listing = ", ".join(duplicates[:10]) + (" and others" if len(duplicates) > 10 else "")
            raise InputError(
                f"Duplicate {name} {listing} in {self.description}",
                code="duplicate_identifier",
                remedy=f"give each row a unique {name}",
            )
        return cells

    def is_numeric(self, name: str) -> bool:
        """Return whether the column `name` holds measurements rather than categories.

        A column of bounds alone, such as `<3` and `>=3`, holds categories.
        """
        cells = [strip_column_unit(cell, name) for cell in self.get_text(name) if not is_missing(cell)]
        counts = Counter(cells)
        numbers = [cell for cell in counts if parse_number_candidates(cell)]
        if not cells or len(numbers) + sum(map(is_number_with_unit, counts)) >= _MIN_DISTINCT_MEASUREMENTS:
            return True
        return 2 * sum(counts[cell] for cell in numbers) > len(cells) and not all(map(is_censored, numbers))

    def get_numbers(self, name: str) -> Array:
        """Return the column `name` as floats, with NaN for missing values.

        Censored values follow `cells.CENSORING_CONVENTION`. Any other text raises `InputError`.
        """
        cells = self.get_text(name)
        if not self._has_decimal_commas and (values := parse_float_cells(cells)) is not None:
            return values
        return np.array([self._parse_number(name, index, cell) for index, cell in enumerate(cells)])

    def make_censoring_notes(self, names: Iterable[str]) -> list[Note]:
        """Report the censored values in those of the columns `names` that exist and are numeric."""
        notes = []
        for name in filter(self.find_column, names):
            cells = self.get_text(name)
            if parse_float_cells(cells) is not None or not self.is_numeric(name):
                continue
            if count := sum(is_censored(strip_column_unit(cell, name)) for cell in cells):
                message = (
                    f"Censored values in column '{name}': {count} of {len(cells)}; {CENSORING_CONVENTION}."
                )
                notes.append(Note("censored_values", message, "info"))
        return notes

    def get_dates(self, name: str) -> list[date | None]:
        """Return the column `name` as dates, with None for missing values.

        A date such as 03/04/2024 takes the order of day and month that the column's other dates establish,
        and raises `InputError` if they do not.
        """
        cells = self.get_text(name)
        candidates = {
            cell: parse_date_candidates(cell) for cell in dict.fromkeys(cells) if not is_missing(cell)
        }
        orders = set(FIELD_ORDERS)
        for cell, dates_by_order in candidates.items():
            orders &= dates_by_order.keys()
            if not orders:
                problem = "has another order of day and month than earlier rows" if dates_by_order else ""
                raise InputError(
                    f"{self._describe_cell(name, cells.index(cell))} {problem or 'is not a date'}",
                    code="invalid_date",
                    remedy="write dates as YYYY-MM-DD",
                )
        for cell, dates_by_order in candidates.items():
            if len(values := sorted({dates_by_order[order] for order in orders})) > 1:
                raise InputError(
                    f"{self._describe_cell(name, cells.index(cell))} is ambiguous, since it could be "
                    f"{' or '.join(map(str, values))}",
                    code="ambiguous_date",
                    remedy="write dates as YYYY-MM-DD",
                )
        return [candidates[cell][min(orders)] if cell in candidates else None for cell in cells]

    def to_frame(self, columns: Iterable[str] | None = None) -> "pd.DataFrame":
        """Convert `columns`, or all columns, to a DataFrame: floats where `is_numeric`, and text elsewhere.

        `case_id` and `patient_id` are always text. Missing values are NaN.
        """
        import pandas as pd

        names = self.columns if columns is None else columns
        return pd.DataFrame({name: self._get_values(name) for name in names})

    def _get_values(self, name: str) -> Array | list[str | None]:
        cells = self.get_text(name)
        if name in IDENTIFIER_COLUMNS:
            return [cell or None for cell in cells]
        if parse_float_cells(cells) is not None or self.is_numeric(name):
            return self.get_numbers(name)
        return [None if is_missing(cell) else cell for cell in cells]

    @cached_property
    def _columns_by_normalized_name(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        for name in self.columns:
            columns.setdefault(normalize_column_name(name), []).append(name)
        return columns

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.columns)}

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return self._requires_decimal_separator(",")

    @cached_property
    def _has_decimal_points(self) -> bool:
        return self._requires_decimal_separator(".")

    def _requires_decimal_separator(self, separator: str) -> bool:
        """Return whether some cell is a number only if `separator` is the decimal separator."""
        rows = (row.cells for row in self.rows if separator in "".join(row.cells))
        cells = (cell for row in rows for cell in row if separator in cell)
        return any(list(parse_number_candidates(cell)) == [separator] for cell in cells)

    def _describe_cell(self, name: str, row_index: int) -> str:
        cell = " ".join(self.get_text(name)[row_index].split())[:30]
        return f"'{cell}' in row {self.rows[row_index].number}, column '{name}' of {self.description}"

    def _parse_number(self, name: str, row_index: int, cell: str) -> float:
        if is_missing(cell):
            return math.nan
        cell = strip_column_unit(cell, name)
        candidates = parse_number_candidates(cell)
        if not candidates:
            raise InputError(
                f"{self._describe_cell(name, row_index)} is not a number",
                code="invalid_number",
                remedy="remove the unit" if is_number_with_unit(cell) else "correct it or leave it empty",
            )
        if not is_ambiguous_number(cell):
            return next(iter(candidates.values()))
        if "." in cell and (self._has_decimal_points or not self._has_decimal_commas):
            return candidates["."]
        if "," in cell and self._has_decimal_commas != self._has_decimal_points:
            return candidates["," if self._has_decimal_commas else "."]
        raise InputError(
            f"{self._describe_cell(name, row_index)} could be {candidates[',']:g} or {candidates['.']:g}",
            code="ambiguous_number",
            remedy="write it without a thousands separator, or save the table as xlsx",
        )


def normalize_identifier(identifier: str) -> str:
    """Remove what spreadsheets and typing alter: letter case, leading zeros and a trailing `.0`."""
    key = identifier.casefold().removesuffix(".0")
    return key.lstrip("0") or "0" if key.isdigit() else key


def match_identifiers(identifiers: Sequence[str], row_identifiers: Sequence[str]) -> list[list[int]]:
    """Return, for each of `identifiers`, the indices at which `row_identifiers` has it.

    An exact match takes precedence. A normalized match counts only if it is unique among `identifiers`.
    """
    exact_rows: dict[str, list[int]] = {}
    normalized_rows: dict[str, list[int]] = {}
    for index, identifier in enumerate(row_identifiers):
        if identifier:
            exact_rows.setdefault(identifier, []).append(index)
            normalized_rows.setdefault(normalize_identifier(identifier), []).append(index)
    spelling_counts = Counter(map(normalize_identifier, set(identifiers)))
    unique_rows = {key: rows for key, rows in normalized_rows.items() if spelling_counts[key] == 1}
    return [exact_rows.get(name) or unique_rows.get(normalize_identifier(name), []) for name in identifiers]


def read_table(
    path: PathLike,
    description: str = "table",
    *,
    key_columns: Sequence[str] = ("case_id",),
    require_full_rows: bool = False,
) -> Table:
    """Read a CSV file or an xlsx workbook.

    Parameters
    ----------
    description
        The table's name in messages, such as "clinical table".
    key_columns
        The header is the row that names one of these columns. Titles above it, empty rows, unnamed columns
        and a final row of totals are skipped.
    require_full_rows
        Whether to reject a CSV row that is shorter than the header, as the last row of a truncated file is.
    """
    full_description = f"the {description} {Path(path).name}"
    all_rows = stream_table(
        path, description, key_columns=key_columns, require_full_rows=require_full_rows, encoding=None
    )
    header, *rows = _limit_cell_count(all_rows, full_description)
    if rows and _is_footer(header, rows[-1], key_columns):
        rows.pop()
    if not rows:
        raise InputError(
            f"There are no rows below the header of {full_description}",
            code="empty_table",
            remedy="add a row for each case",
        )
    _restore_integer_patient_ids(header.cells, rows)
    return Table(full_description, tuple(header.cells), rows)


def _restore_integer_patient_ids(columns: Sequence[str], rows: Sequence[TableRow]) -> None:
    """Undo pandas' conversion of an integer column with missing values to float: 1001.0 becomes 1001."""
    if "patient_id" not in columns:
        return
    index = columns.index("patient_id")
    if all(re.fullmatch(r"(\d+\.0)?", row.cells[index]) for row in rows):
        for row in rows:
            row.cells[index] = row.cells[index].removesuffix(".0")


def _is_footer(header: TableRow, row: TableRow, key_columns: Sequence[str]) -> bool:
    keys = [cell for name, cell in zip(header.cells, row.cells, strict=True) if name in key_columns and cell]
    return any(map(_FOOTER.fullmatch, keys or row.cells[:1]))


def _limit_cell_count(rows: Iterable[TableRow], description: str) -> Iterator[TableRow]:
    for row_count, row in enumerate(rows):
        if row_count * len(row.cells) > MAX_CELLS:
            raise InputError(
                f"There are more than {MAX_CELLS:,} cells in {description}, which is the limit",
                code="limit_exceeded",
                remedy="split it",
            )
        yield row


def _escape_cell(value: object) -> object:
    if isinstance(value, _FLOAT_TYPES):
        return None if math.isnan(value) else float(value)
    return f"'{value}" if isinstance(value, str) and FORMULA_PREFIX.match(value) else value


def write_rows(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write CSV to a path from `open_atomic_path`, for tables that must be replaced together."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_escape_cell, header))
        writer.writerows(map(_escape_cell, row) for row in rows)


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write CSV atomically: floats at full precision, NaN and None as empty cells, and formulas escaped."""
    with open_atomic_path(path) as temp_path:
        write_rows(temp_path, header, rows)


def check_csv_path(path: PathLike) -> None:
    """Raise `InputError` unless `path` can name a CSV file."""
    if Path(path).suffix.lower() != ".csv" or Path(path).is_dir():
        raise InputError(
            f"Tables are written as CSV files, which {path} is not",
            code="invalid_value",
            remedy="choose a file name that ends in .csv",
            parameter="out",
            value=path,
        )
