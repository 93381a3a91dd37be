"""Rows of text from CSV files and workbooks, starting at the header row.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ...errors import InputError

DELIMITERS = ",;\t|"
#: The header must start within this many rows. Titles and export details may precede it.
HEADER_SEARCH_ROWS = 50
#: Excel's own limit.
MAX_SHEET_ROWS = 2**20
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

#: The lines that are buffered for the search. A header whose cells contain line breaks spans several.
_HEADER_SEARCH_LINES = 500
#: What Excel writes as "CSV UTF-8", as "Unicode Text", and as "CSV" on Western Windows, by precedence.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")


class MissingHeaderError(InputError):
    """No row of a table names a key column."""


class TableRow(NamedTuple):
    """The cells of one row, and its number as a spreadsheet shows it."""

    number: int
    cells: list[str]


def normalize_column_name(name: str) -> str:
    """Remove letter case and separators from a column name, so that `Case ID` matches `case_id`."""
    return re.sub(r"[\s_.-]+", "", name).casefold()


def iter_rows_from_header(
    path: Path, key_columns: Sequence[str], description: str, max_bytes: int, encoding: str | None = None
) -> Iterator[TableRow]:
    """Yield the header, which is the row that names one of `key_columns`, and every row below it.

    A CSV file of known `encoding` is streamed. With None, it is decoded in memory.
    """
    subject = f"{description} {path}"
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"The {subject} is in the unsupported format {suffix}",
            code="unsupported_format",
            remedy="save it as xlsx or CSV",
        )
    try:
        _check_size(path.stat().st_size, subject, max_bytes)
        if suffix in WORKBOOK_SUFFIXES:
            rows = _iter_workbook_rows(path, key_columns, subject, max_bytes)
        else:
            rows = _iter_csv_rows(path, key_columns, subject, encoding)
        header = next(rows, None)
        if header is None:
            raise MissingHeaderError(
                f"The {subject} has no column named {key_columns[0]} in its first {HEADER_SEARCH_ROWS} rows",
                code="missing_header",
                remedy="add a header row that names it",
                value=key_columns[0],
            )
        yield header
        yield from rows
    except OSError as error:
        raise InputError(
            f"Cannot read the {subject} ({error.strerror})", code="read_failed", remedy="check the path"
        ) from error
    except UnicodeDecodeError as error:
        raise _make_encoding_error(subject) from error


def _make_encoding_error(subject: str) -> InputError:
    return InputError(
        f"The {subject} is not text in a supported encoding",
        code="invalid_encoding",
        remedy="save it as 'CSV UTF-8' or xlsx",
    )


def _check_size(byte_count: int, subject: str, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise InputError(
            f"The {subject} exceeds the limit of {max_bytes:,} bytes",
            code="limit_exceeded",
            remedy="split it",
        )


def _count_header_names(cells: Iterable[str], key_columns: Sequence[str]) -> int:
    """Return the number of non-empty cells in a candidate header, or 0 if none is a key column."""
    names = [normalize_column_name(cell) for cell in cells if cell.strip()]
    return len(names) if any(normalize_column_name(key) in names for key in key_columns) else 0


def _open_text(path: Path, subject: str, encoding: str | None) -> TextIO:
    if encoding:
        return path.open(encoding=encoding, newline="")
    from charset_normalizer import from_path

    # The library's threshold and ranking assume prose, and would read some valid UTF-8 as cp1252.
    matches = from_path(path, cp_isolation=_ENCODINGS, threshold=100.0, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise _make_encoding_error(subject)
    return io.TextIOWrapper(io.BytesIO(match.output()), encoding="utf-8-sig", newline="")


def _find_csv_header(lines: list[str], key_columns: Sequence[str]) -> tuple[int, str] | None:
    """Return the line index and the delimiter of the widest record that names a key column.

    A record is parsed from each line in turn, because a title may contain an unbalanced quote and a header
    cell may contain a line break.
    """
    keys = [normalize_column_name(key) for key in key_columns]
    best_name_count = 0
    best_header = None
    for index, line in enumerate(lines[:HEADER_SEARCH_ROWS]):
        normalized_line = normalize_column_name(line)
        if line.count('"') % 2 == 0 and not any(key in normalized_line for key in keys):
            continue
        for delimiter in DELIMITERS:
            with suppress(csv.Error):
                record = next(csv.reader(lines[index:], delimiter=delimiter, skipinitialspace=True))
                if (name_count := _count_header_names(record, key_columns)) > best_name_count:
                    best_name_count = name_count
                    best_header = (index, delimiter)
    return best_header


def _iter_csv_rows(
    path: Path, key_columns: Sequence[str], subject: str, encoding: str | None
) -> Iterator[TableRow]:
    with _open_text(path, subject, encoding) as file:
        first_lines = list(islice(file, _HEADER_SEARCH_LINES))
        header = _find_csv_header(first_lines, key_columns)
        if header is None:
            return
        title_count, delimiter = header
        lines = chain(first_lines[title_count:], file)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        row_number = title_count
        try:
            for row_number, cells in enumerate(reader, title_count + 1):
                yield TableRow(row_number, cells)
        except csv.Error as error:
            raise InputError(
                f"Row {row_number + 1} of the {subject} is not valid CSV ({error})",
                code="invalid_csv",
                remedy="check its quotes",
            ) from error


def _iter_workbook_rows(
    path: Path, key_columns: Sequence[str], subject: str, max_bytes: int
) -> Iterator[TableRow]:
    """Read the active sheet if it has a header, or else the first sheet that has one."""
    import openpyxl

    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise InputError(
                f"The {subject} is not an xlsx archive, so it is incomplete, protected by a password or in "
                "another format",
                code="invalid_workbook",
                remedy="save it again as xlsx, without a password",
            )
        try:
            _check_size(
                sum(member.file_size for member in zipfile.ZipFile(file).infolist()), subject, max_bytes
            )
            with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions.
                workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
            with closing(workbook):
                for sheet in sorted(workbook.worksheets, key=lambda sheet: sheet is not workbook.active):
                    rows = _iter_sheet_rows(sheet, subject)
                    first_rows = list(islice(rows, HEADER_SEARCH_ROWS))
                    name_counts = [_count_header_names(row.cells, key_columns) for row in first_rows]
                    if any(name_counts):
                        yield from chain(first_rows[name_counts.index(max(name_counts)) :], rows)
                        return
        except InputError:
            raise
        except Exception as error:  # openpyxl propagates the exceptions of its zip, XML and value parsers.
            raise InputError(
                f"The {subject} has content that is not valid xlsx ({type(error).__name__})",
                code="invalid_workbook",
                remedy="open it in a spreadsheet program and save it again",
            ) from error


def _iter_sheet_rows(sheet: Any, subject: str) -> Iterator[TableRow]:
    sheet.reset_dimensions()
    for row_number, cells in enumerate(sheet.iter_rows(), 1):
        if row_number > MAX_SHEET_ROWS:  # openpyxl yields empty rows up to any row number in the file.
            raise InputError(
                f"The {subject} exceeds the limit of {MAX_SHEET_ROWS:,} rows in a sheet",
                code="limit_exceeded",
                remedy="save it as CSV",
            )
        if cells or row_number <= HEADER_SEARCH_ROWS:
            yield TableRow(row_number, list(map(_format_cell, cells)))


def _format_cell(cell: Any) -> str:
    """Convert an openpyxl cell to text, with the leading zeros that its number format shows, as in 007."""
    value = cell.value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
