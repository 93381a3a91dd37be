"""Streaming of a table's rows, with canonical key columns and a uniform width.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import InputError
from ...files import PathLike
from .rows import WORKBOOK_SUFFIXES, TableRow, iter_rows_from_header, normalize_column_name

MAX_TABLE_BYTES = 500_000_000
IDENTIFIER_COLUMNS = ("case_id", "patient_id")
#: Read as `case_id` in a table that has no other key column, such as one from PyRadiomics.
FALLBACK_ID_COLUMN = "ID"
#: A spreadsheet would evaluate such text. The writer prefixes an apostrophe, and the reader removes it.
FORMULA_PREFIX = re.compile(r"'*\s*[=+@-]")


def stream_table(
    path: PathLike,
    description: str,
    *,
    key_columns: Sequence[str] = ("case_id",),
    require_full_rows: bool = False,
    max_bytes: int = MAX_TABLE_BYTES,
    encoding: str | None = "utf-8-sig",
) -> Iterator[TableRow]:
    """Yield a table's header and then its rows, all of one width. See `read_table` for the parameters.

    Memory use is constant unless `encoding` is None, which accepts each encoding that Excel writes.
    """
    path = Path(path)
    header_keys = (*key_columns, FALLBACK_ID_COLUMN) if "case_id" in key_columns else key_columns
    rows = iter_rows_from_header(path, header_keys, description, max_bytes, encoding)
    header = next(rows)
    names = _parse_column_names(header.cells, key_columns)
    named_indices = [index for index, name in enumerate(names) if name]
    is_csv = path.suffix.lower() not in WORKBOOK_SUFFIXES
    yield TableRow(header.number, [names[index] for index in named_indices])
    for row_number, raw_cells in rows:
        cells = list(map(_unescape_cell if "'" in "".join(raw_cells) else str.strip, raw_cells))
        is_truncated = require_full_rows and len(cells) <= named_indices[-1] and any(cells)
        if is_csv and (is_truncated or any(cells[len(names) :])):
            raise InputError(
                f"Row {row_number} of the {description} {path.name} has {len(cells)} cells, but its header "
                f"has {len(names)}",
                code="truncated_file" if is_truncated else "invalid_csv",
                remedy="restore the file if it is truncated"
                if is_truncated
                else "quote text with delimiters",
            )
        if not len(cells) == len(named_indices) == len(names):
            cells = [cells[index] if index < len(cells) else "" for index in named_indices]
        if any(cells):
            yield TableRow(row_number, cells)


def _parse_column_names(cells: Sequence[str], key_columns: Sequence[str]) -> list[str]:
    """Give key columns their canonical spelling, and replace line breaks in the other names by spaces."""
    canonical_names = {normalize_column_name(name): name for name in (*IDENTIFIER_COLUMNS, *key_columns)}
    normalized_names = list(map(normalize_column_name, cells))
    if set(normalized_names).isdisjoint(map(normalize_column_name, key_columns)):
        canonical_names[normalize_column_name(FALLBACK_ID_COLUMN)] = "case_id"
    return [
        canonical_names.get(normalized_name) or " ".join(map(str.strip, _unescape_cell(cell).splitlines()))
        for normalized_name, cell in zip(normalized_names, cells, strict=True)
    ]


def _unescape_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and FORMULA_PREFIX.match(cell) else cell
