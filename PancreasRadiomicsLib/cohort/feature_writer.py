"""Write features.csv and its provenance file.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..errors import InputError, make_unknown_name_error
from ..files import PathLike, check_output_path, open_atomic_path
from ..images.case import LESION_COLUMNS
from ..images.segments.redaction import redact_name
from ..io.tables.stream import stream_table
from ..io.tables.table import check_csv_path, write_rows
from ..modelling.scoring.input_checks import (
    PROTOCOL_COLUMN,
    WARNINGS_COLUMN,
    format_protocol_label,
    format_warnings,
)
from ..protocol.columns import parse_column
from ..protocol.settings import Protocol
from ..results import Features
from .outputs import hash_source_data, is_same_cohort
from .provenance import (
    CaseRow,
    build_case_record,
    get_loaded_versions,
    get_provenance_path,
    read_provenance,
    write_provenance,
)

type RowUnit = Literal["case", "lesion", "segment"]
type ColumnNames = Literal["native", "pyradiomics"]

COLUMN_NAME_STYLES = ("native", "pyradiomics")
#: The identifier of a case that was given none. A file name may identify the patient, so it is never used.
DEFAULT_CASE_ID = "case"
SEGMENT_COLUMNS = ("segment_id", "segment_name")
_STATUS_COLUMNS = (PROTOCOL_COLUMN, WARNINGS_COLUMN, "error")
_FIXED_COLUMNS = ("case_id", "patient_id", *SEGMENT_COLUMNS, *LESION_COLUMNS, *_STATUS_COLUMNS)


@dataclass
class TableSummary:
    """What was written, by case ID. Only cases with warnings or undefined features have an entry."""

    warnings: dict[str, tuple[str, ...]] = field(default_factory=dict)
    undefined_counts: dict[str, int] = field(default_factory=dict)

    def add_features(self, case_id: str, features: Features) -> None:
        """Record the warnings and undefined features of one row."""
        if messages := [note.message for note in features.notes if note.level == "warning"]:
            self.warnings[case_id] = tuple(dict.fromkeys((*self.warnings.get(case_id, ()), *messages)))
        if features.reasons:
            self.undefined_counts[case_id] = max(len(features.reasons), self.undefined_counts.get(case_id, 0))


def check_feature_output(
    path: PathLike,
    protocol: Protocol,
    case_ids: Collection[str],
    *,
    source: str,
    overwrite: bool,
    input_paths: Iterable[PathLike] = (),
    extra_columns: Collection[str] = (),
) -> None:
    """Raise `InputError` if the table would replace anything but an earlier result of the same job.

    That is a table with the same protocol and source, mostly the same cases, and no columns added to it.
    """

    def has_same_provenance() -> bool:
        provenance = read_provenance(path)
        if provenance is None or provenance.protocol.fingerprint != protocol.fingerprint:
            return False
        return provenance.source == source or not (provenance.source and source)

    def is_same_job(table_path: Path) -> bool:
        rows = stream_table(table_path, "feature table")
        header = next(rows).cells
        added_columns = set(header) - {*_FIXED_COLUMNS, *extra_columns}
        if not all(name.startswith("acq_") or parse_column(name) for name in added_columns):
            return False
        return has_same_provenance() and is_same_cohort([row.cells[0] for row in rows], case_ids)

    check_csv_path(path)
    check_output_path(path, overwrite=overwrite, is_same_job=is_same_job, input_paths=input_paths)
    # Without its table, a provenance file describes nothing; any other file of that name is the user's.
    check_output_path(
        get_provenance_path(path), overwrite=overwrite, is_same_job=lambda _: bool(read_provenance(path))
    )


def write_features(
    path: PathLike,
    features: Features | Mapping[str, Features],
    *,
    case_id: str = DEFAULT_CASE_ID,
    per: RowUnit = "case",
    engine: str = "native",
    extra_columns: Mapping[str, str | float | None] | None = None,
    overwrite: bool = False,
) -> None:
    """Write one case's features, with the provenance file.

    Parameters
    ----------
    features
        With `per` "lesion", the features by `lesion_id`; with "segment", the features by segment name.
    extra_columns
        Further cells for every row.
    overwrite
        Whether to replace anything but a table of the same case, inputs and protocol.
    """
    parts = {"": features} if isinstance(features, Features) else features
    rows = []
    for number, (key, part) in enumerate(parts.items(), 1):
        columns = dict(extra_columns or {})
        if per == "segment":
            columns |= {"segment_id": str(number), "segment_name": redact_name(str(key))}
        rows.append(
            CaseRow(case_id, part, part_id=str(number) if per == "segment" else key, extra_columns=columns)
        )
    first_part = next(iter(parts.values()))
    protocol = first_part.protocol
    source = hash_source_data(dict(first_part.input_hashes))
    check_feature_output(
        path, protocol, [case_id], source=source, overwrite=overwrite, extra_columns=extra_columns or ()
    )
    write_feature_table(path, protocol, lambda: rows, engine=engine, source=source)


def write_feature_table(
    path: PathLike,
    protocol: Protocol,
    iter_rows: Callable[[], Iterable[CaseRow]],
    *,
    engine: str = "native",
    versions: Mapping[str, str] | None = None,
    source: str = "",
    column_names: ColumnNames = "native",
) -> TableSummary:
    """Write a feature table and its provenance file. If either fails, existing files are unchanged.

    `iter_rows` is called twice, so that only one case is in memory at a time.
    """
    check_csv_path(path)
    summary = TableSummary()
    acquisition_columns: dict[str, None] = {}
    description_columns: dict[str, None] = {}
    feature_columns: dict[str, None] = {}

    def iter_records() -> Iterator[dict[str, object]]:
        for row in iter_rows():
            if row.features is not None:
                acquisition_columns.update(dict.fromkeys(row.features.acquisition))
                description_columns.update(dict.fromkeys(row.features.lesion_columns))
                feature_columns.update(dict.fromkeys(row.features))
                summary.add_features(row.case_id, row.features)
            description_columns.update(dict.fromkeys(row.extra_columns))
            yield build_case_record(row)

    # The provenance file is renamed first, so that a killed run never leaves a table without one.
    with open_atomic_path(path) as table_path, open_atomic_path(get_provenance_path(path)) as provenance_path:
        versions = versions or get_loaded_versions()
        write_provenance(
            provenance_path, protocol, iter_records(), engine=engine, versions=versions, source=source
        )
        feature_names = sort_feature_columns(protocol, feature_columns)
        extra_names = [name for name in description_columns if name not in feature_columns]
        leading_names = ["case_id", "patient_id", *acquisition_columns, *extra_names, *_STATUS_COLUMNS]
        header = [*leading_names, *_format_column_names(feature_names, column_names)]
        label = format_protocol_label(protocol)
        rows = (_get_row_cells(row, label, leading_names, feature_names) for row in iter_rows())
        write_rows(table_path, header, rows)
    return summary


def sort_feature_columns(protocol: Protocol, names: Iterable[str]) -> list[str]:
    """Sort `names` into the protocol's order. If there are none, return all of the protocol's columns."""
    positions = {name: position for position, name in enumerate(protocol.columns)}
    return sorted(names, key=lambda name: positions.get(name, len(positions))) or list(positions)


def check_column_name_style(column_names: ColumnNames, protocol: Protocol) -> None:
    """Raise `InputError`, before any extraction, if the features cannot have the names `column_names`."""
    if column_names not in COLUMN_NAME_STYLES:
        raise make_unknown_name_error("column naming", column_names, COLUMN_NAME_STYLES, "column_names")
    if protocol.label is None:  # With a PyRadiomics parameter file, the cases determine the regions.
        _format_column_names(list(protocol.columns), column_names)


def _format_column_names(names: list[str], column_names: ColumnNames) -> list[str]:
    if column_names == "native":
        return names
    columns = list(filter(None, map(parse_column, names)))
    scopes = dict.fromkeys(f"{column.phase} {column.region}".strip() for column in columns)
    if len(scopes) > 1:
        raise InputError(
            f"PyRadiomics' column names have no region, but there are several ({', '.join(scopes)})",
            code="invalid_value",
            remedy="use a PyRadiomics parameter file, or a protocol with one region and one phase",
            parameter="column_names",
            value=column_names,
        )
    return [str(column._replace(phase="", region="")) for column in columns]


def _get_row_cells(
    row: CaseRow, protocol_label: str, leading_names: Iterable[str], feature_names: Iterable[str]
) -> list[object]:
    cells: dict[str, object] = dict(row.extra_columns)
    values: Mapping[str, float] = {}
    if row.features is not None:
        values = row.features.feature_values
        cells.update(row.features.acquisition)
        cells.update(row.features.lesion_columns)
        cells[WARNINGS_COLUMN] = format_warnings(row.features.notes)
    cells.update(
        {
            "case_id": row.case_id,
            "patient_id": row.patient_id,
            PROTOCOL_COLUMN: protocol_label,
            "error": row.error,
        }
    )
    return [*map(cells.get, leading_names), *(values.get(name, math.nan) for name in feature_names)]
