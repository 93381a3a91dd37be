"""Read feature tables, with their protocol and quality notes.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..errors import InputError
from ..files import PathLike
from ..io.tables.rows import TableRow
from ..io.tables.stream import FALLBACK_ID_COLUMN, IDENTIFIER_COLUMNS
from ..io.tables.table import Table, read_table
from ..modelling.scoring.input_checks import (
    PROTOCOL_COLUMN,
    WARNINGS_COLUMN,
    format_name_list,
    format_protocol_label,
    format_warnings,
    parse_protocol_label,
    parse_warnings,
)
from ..notes import BLOCKING_CODES, Note
from ..protocol.catalogue import get_feature_class, get_feature_definition, list_feature_class_names
from ..protocol.columns import parse_column
from ..protocol.loading import list_bundled_protocols, load_protocol
from ..protocol.settings import Protocol
from .provenance import read_provenance

if TYPE_CHECKING:
    import pandas as pd

type TableLike = PathLike | pd.DataFrame

#: In a table with several rows per case, the column that tells them apart.
PART_COLUMNS = ("segment_id", "lesion_id")
#: Reading such a table makes `case_id` unique, as "c1/2", and keeps the original in this column.
SOURCE_CASE_COLUMN = "source_case_id"
#: Version 1 recorded the role only in this message.
_VERSION_1_ABSENT_LABEL = re.compile(r"so the (\w+) counts as not visible\.$")
_PROTOCOL_SETTINGS_ATTRIBUTE = "protocol_settings"
_TEXT_COLUMNS = (*PART_COLUMNS, "lesion_segment", "segment_name", PROTOCOL_COLUMN, WARNINGS_COLUMN, "error")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """A feature table that has been read.

    Attributes
    ----------
    protocol
        None unless the provenance file or the DataFrame's `attrs` hold it, or it is a bundled one.
    stored_protocol_label
        The content of the `protocol` column; "" if there is none.
    provenance_notes
        The quality notes in the provenance file, by (case, lesion or segment).
    """

    table: Table
    protocol: Protocol | None
    stored_protocol_label: str = ""
    provenance_notes: Mapping[tuple[str, str], tuple[Note, ...]] = field(default_factory=dict)

    @property
    def protocol_label(self) -> str:
        """The name and fingerprint of the features' protocol; "" if it is unknown."""
        return format_protocol_label(self.protocol) if self.protocol else self.stored_protocol_label

    @cached_property
    def case_ids(self) -> list[str]:
        """The unique identifier of each row."""
        return self.table.get_identifiers()

    @cached_property
    def feature_columns(self) -> list[str]:
        """The columns that are named like features, in this package's or in PyRadiomics' way."""
        return [name for name in self.table.columns if parse_column(name)]

    @cached_property
    def errors(self) -> dict[str, str]:
        """The error message of each failed case."""
        messages = self._get_optional_text("error")
        return {case_id: message for case_id, message in zip(self.case_ids, messages, strict=True) if message}

    @cached_property
    def notes(self) -> dict[str, tuple[Note, ...]]:
        """The quality notes of each row. The table's own column decides which warnings there are."""
        has_column = bool(self.table.find_column(WARNINGS_COLUMN))
        source_ids = self._get_optional_text(SOURCE_CASE_COLUMN)
        part_ids = next(filter(any, map(self._get_optional_text, PART_COLUMNS)), [""] * len(self.table))
        cells = self._get_optional_text(WARNINGS_COLUMN)
        notes = {}
        for case_id, source_id, part_id, cell in zip(self.case_ids, source_ids, part_ids, cells, strict=True):
            stored = self.provenance_notes.get((source_id or case_id, part_id))
            stored = stored or self.provenance_notes.get((case_id, ""))
            stored = stored or self.provenance_notes.get((f"{case_id}/{part_id}", ""), ())
            notes[case_id] = _restore_messages(parse_warnings(cell), stored) if has_column else stored
        return notes

    @property
    def unsegmented_columns(self) -> set[str]:
        """The features of a label that no case has, which a version-1 table stores as size 0."""
        notes_by_case = [self.notes[case_id] for case_id in self.case_ids if case_id not in self.errors]
        role_sets = [
            {match[1] for note in notes if (match := _VERSION_1_ABSENT_LABEL.search(note.message))}
            for notes in notes_by_case
        ]
        roles = set.intersection(*role_sets) if role_sets else set()
        return {
            name
            for name in self.feature_columns
            if roles and name.startswith(tuple(f"{role}_" for role in roles))
        }

    def to_frame(self) -> "pd.DataFrame":
        """Convert the table to a DataFrame that keeps its protocol, also after filtering.

        Features are floats, and identifiers are text.
        """
        frame = self.table.to_frame(name for name in self.table.columns if name not in _TEXT_COLUMNS)
        for name in set(_TEXT_COLUMNS).intersection(self.table.columns):
            frame = frame.assign(**{name: [cell or None for cell in self.table.get_text(name)]})
        frame = frame[list(self.table.columns)].copy()
        if SOURCE_CASE_COLUMN in frame:
            frame["case_id"] = self.table.get_text(SOURCE_CASE_COLUMN)
            del frame[SOURCE_CASE_COLUMN]
        if self.protocol:
            frame.attrs[PROTOCOL_COLUMN] = self.protocol_label
            frame.attrs[_PROTOCOL_SETTINGS_ATTRIBUTE] = self.protocol.to_dict()
        # Selecting the feature columns drops the column of warnings, but keeps `attrs`.
        frame.attrs[WARNINGS_COLUMN] = {
            case_id: warnings
            for case_id, notes in self.notes.items()
            if (warnings := format_warnings(note for note in notes if note.code in BLOCKING_CODES))
        }
        return frame

    def _get_optional_text(self, name: str) -> list[str]:
        return self.table.get_text(name) if self.table.find_column(name) else [""] * len(self.table)


def _restore_messages(warnings: tuple[Note, ...], stored_notes: tuple[Note, ...]) -> tuple[Note, ...]:
    stored_warnings = {(note.code, note.phase, note.regions): note for note in stored_notes}
    return tuple(stored_warnings.get((note.code, note.phase, note.regions), note) for note in warnings)


def read_features(path: PathLike) -> FeatureTable:
    """Read a feature table from `extract`, from PyRadiomics or from another program.

    Parameters
    ----------
    path : str or path
        A CSV file or an xlsx workbook. Its provenance file is read too, if it is in the same directory.

    Returns
    -------
    FeatureTable
        With `protocol`, `case_ids`, `feature_columns`, `errors`, `notes` and `to_frame()`.

    Raises
    ------
    InputError
        If the table cannot be read, has no unique `case_id`, or mixes rows of different protocols.

    Examples
    --------
    >>> frame = pr.read_features("features.csv").to_frame()
    >>> len(frame), frame.attrs["protocol"].split("@")[0]
    (40, 'ipmn-risk')
    """
    table = read_table(path, "feature table", key_columns=IDENTIFIER_COLUMNS, require_full_rows=True)
    provenance = read_provenance(path)
    feature_table = _build_feature_table(table, provenance.protocol if provenance else None)
    is_matching_provenance = provenance is not None and feature_table.protocol is provenance.protocol
    return (
        replace(feature_table, provenance_notes=provenance.notes)
        if provenance and is_matching_provenance
        else feature_table
    )


def load_feature_table(source: TableLike | FeatureTable) -> FeatureTable:
    """Read a feature table from a file or a DataFrame."""
    if isinstance(source, FeatureTable):
        return source
    if isinstance(source, str | os.PathLike):
        return read_features(source)
    table = Table.from_frame(source, "the feature table")
    settings = source.attrs.get(_PROTOCOL_SETTINGS_ATTRIBUTE)
    feature_table = _build_feature_table(table, Protocol.from_dict(settings) if settings else None)
    warnings = source.attrs.get(WARNINGS_COLUMN, {})
    return replace(
        feature_table, provenance_notes={(key, ""): parse_warnings(cell) for key, cell in warnings.items()}
    )


def _build_feature_table(table: Table, recorded_protocol: Protocol | None) -> FeatureTable:
    key = next(filter(None, map(table.find_column, ("case_id", FALLBACK_ID_COLUMN, "patient_id"))), "case_id")
    names = tuple("case_id" if name == key else _normalize_column_name(name) for name in table.columns)
    table = _make_case_ids_unique(Table(table.description, names, table.rows))
    table.get_identifiers()
    cells = table.get_text(PROTOCOL_COLUMN) if table.find_column(PROTOCOL_COLUMN) else []
    labels = {label[1]: cell for cell in dict.fromkeys(cells) if (label := parse_protocol_label(cell))}
    if not labels:
        return FeatureTable(table, recorded_protocol)
    if len(labels) > 1 or not all(map(parse_protocol_label, cells)):
        protocols = [cell or "an unknown one" for cell in dict.fromkeys(cells)]
        raise InputError(
            f"The rows of {table.description} have different protocols ({format_name_list(protocols, 3)})",
            code="protocol_mismatch",
            remedy="extract all cases with one protocol",
            parameter="features",
        )
    ((fingerprint, stored_label),) = labels.items()
    return FeatureTable(table, _find_protocol(fingerprint, recorded_protocol), stored_label)


def _find_protocol(fingerprint: str, recorded_protocol: Protocol | None) -> Protocol | None:
    """Return the protocol with `fingerprint`. A provenance file may be left over from another table."""
    if recorded_protocol and recorded_protocol.fingerprint.startswith(fingerprint):
        return recorded_protocol
    protocols = map(load_protocol, list_bundled_protocols())
    return next((protocol for protocol in protocols if protocol.fingerprint.startswith(fingerprint)), None)


def _make_case_ids_unique(table: Table) -> Table:
    """Rename the rows of a table that has one row per lesion or segment, and group them by patient."""
    case_ids = table.get_text("case_id")
    part_column = next(filter(None, map(table.find_column, PART_COLUMNS)), None)
    if part_column is None or len(set(case_ids)) == len(case_ids):
        return table
    added_columns = [name for name in ("patient_id", SOURCE_CASE_COLUMN) if name not in table.columns]
    columns = (*table.columns, *added_columns)
    case_index, patient_index, source_index = map(
        columns.index, ("case_id", "patient_id", SOURCE_CASE_COLUMN)
    )
    rows = []
    for row, case_id, part_id in zip(table.rows, case_ids, table.get_text(part_column), strict=True):
        cells = [*row.cells, *[""] * len(added_columns)]
        cells[case_index] = f"{case_id}/{part_id.removesuffix('.0')}" if case_id and part_id else case_id
        cells[patient_index] = cells[patient_index] or case_id
        cells[source_index] = case_id
        rows.append(TableRow(row.number, cells))
    return Table(table.description, columns, rows)


def _normalize_column_name(name: str) -> str:
    """Restore the letter case and underscores of a feature column. Return any other name unchanged."""
    column = None if get_feature_definition(name) else parse_column(name.lower().replace(" ", "_"))
    if not column:
        return name
    class_name = {known.lower(): known for known in list_feature_class_names()}.get(column.feature_class)
    if not class_name:
        return name
    feature = {known.lower(): known for known in get_feature_class(class_name).features}.get(column.name)
    image = re.sub(r"(?<=-)([lh]{2,3}|3d)$", lambda match: match[0].upper(), column.image)
    return str(column._replace(image=image, feature_class=class_name, name=feature)) if feature else name
