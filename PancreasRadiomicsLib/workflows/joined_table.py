"""A feature table with a clinical table joined to it by identifier."""

import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Self

import numpy as np

from ..cohort.feature_table import SOURCE_CASE_COLUMN, TableLike
from ..errors import InputError, Parameter, make_unknown_name_error
from ..io.tables.stream import IDENTIFIER_COLUMNS
from ..io.tables.table import Table, match_identifiers, normalize_identifier, read_table
from ..modelling.scoring.card import is_missing_value, normalize_category
from ..modelling.scoring.input_checks import format_name_list
from ..modelling.scoring.predictors import Array

_MAX_SUGGESTED_COLUMNS = 30


def load_clinical_table(source: TableLike) -> Table:
    """Read a file or a DataFrame whose rows are identified by `case_id` or `patient_id`."""
    if isinstance(source, str | os.PathLike):
        return read_table(source, "clinical table", key_columns=IDENTIFIER_COLUMNS)
    return Table.from_frame(source, "the clinical table")


@dataclass(frozen=True, eq=False)
class JoinedTable:
    """Reads any column of either table, in the order of the rows of `main`.

    Attributes
    ----------
    matches
        For each row of `main`, the indices of its rows in `clinical`.
    notes
        Sentences on unmatched and duplicate rows.
    """

    main: Table
    clinical: Table | None = None
    matches: Sequence[Sequence[int]] = ()
    notes: list[str] = field(default_factory=list)
    _main_numbers: dict[str, Array] = field(default_factory=dict, repr=False, init=False)

    @classmethod
    def join(cls, main: Table, source: TableLike | None) -> Self:
        """Read a clinical table, and join it by `case_id` if it has that column, or else by `patient_id`.

        If both tables have a row for each lesion, they are joined by `lesion_id` too.
        """
        if source is None:
            return cls(main)
        clinical = load_clinical_table(source)
        key = clinical.key_column
        identifiers = _get_join_identifiers(main, key)
        matches = _match_lesions(main, clinical, match_identifiers(identifiers, clinical.get_text(key)))
        if not any(matches):
            raise InputError(
                f"No {key} in {clinical.description} matches a case, such as '{identifiers[0]}'",
                code="no_matching_rows",
                remedy="use the same identifiers in both tables",
                parameter="clinical",
            )
        case_rows = list(zip(main.get_identifiers(), matches, strict=True))
        problems = {
            "Cases with no row in the clinical table": [case_id for case_id, rows in case_rows if not rows],
            "Cases with duplicate rows, which agree, in the clinical table": [
                case_id for case_id, rows in case_rows if len(rows) > 1
            ],
            "Rows of the clinical table that match no case": _list_unmatched_rows(
                clinical, identifiers, matches
            ),
        }
        notes = [
            f"{problem} ({len(names)}): {format_name_list(names, 10)}."
            for problem, names in problems.items()
            if names
        ]
        return cls(main, clinical, matches, notes)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*(self.clinical.columns if self.clinical else ()), *self.main.columns)

    def find_column(self, name: str) -> str | None:
        """Return the tables' spelling of the column `name`, or None if neither has it."""
        return self.main.find_column(name) or (self.clinical.find_column(name) if self.clinical else None)

    def require_column(self, name: str, parameter: str) -> str:
        """Return the tables' spelling of the column `name`, which is the value of `parameter`, or raise."""
        if column := self.find_column(name):
            return column
        # Features, which have at least three underscores, would crowd out the useful suggestions.
        suggestions = [column for column in self.columns if column.count("_") < 3][:_MAX_SUGGESTED_COLUMNS]
        error = make_unknown_name_error("column", name, suggestions, parameter)
        separator = "" if str(error).endswith("?") else "."
        hint = (
            ()
            if self.clinical
            else (f"{separator} If it is in another table, give that as ", Parameter("clinical"))
        )
        raise InputError(
            (*error.description, " for ", Parameter(parameter)),
            code=error.code,
            remedy=(*error.remedy, *hint),
            parameter=parameter,
            value=error.value,
        )

    def is_numeric(self, name: str) -> bool:
        """Return whether the column `name` holds numbers. One that mixes 1 and 0 with yes and no does not."""
        tables = self._list_tables_with(name)
        if not all(table.is_numeric(name) for table in tables):
            return False
        terms = {
            normalize_category(cell) for table in tables for cell in table.get_text(name) if cell.isalpha()
        }
        if terms.isdisjoint({"yes", "no"}):
            return True
        return not {normalize_category(cell) for cell in self.get_text(name) if cell} <= {"yes", "no"}

    def get_numbers(self, name: str) -> Array:
        """Return the column `name` as floats, with NaN for missing values."""
        if self.main.find_column(name) and not (self.clinical and self.clinical.find_column(name)):
            return self.get_main_numbers(name).copy()

        def read_numbers(table: Table) -> list[float | None]:
            return [None if math.isnan(value) else value for value in table.get_numbers(name).tolist()]

        return np.array(self._merge_column(name, read_numbers), float)

    def get_main_numbers(self, name: str) -> Array:
        """Return the column `name` of `main` as floats. It is parsed once, and must not be modified."""
        if name not in self._main_numbers:
            self._main_numbers[name] = self.main.get_numbers(name)
        return self._main_numbers[name]

    def get_text(self, name: str) -> list[str | None]:
        """Return the column `name` as text, with None for missing values."""

        def read_text(table: Table) -> list[str | None]:
            cells = table.get_text(name)
            if "+" in cells:  # Next to plus signs, a dash means "no" rather than a missing value.
                cells = [{"+": "yes", "-": "no"}.get(cell, cell) for cell in cells]
            return [None if is_missing_value(cell) else cell for cell in cells]

        return self._merge_column(name, read_text)

    def get_dates(self, name: str) -> list[date | None]:
        """Return the column `name` as dates, with None for missing values."""
        return self._merge_column(name, lambda table: table.get_dates(name))

    def describe_censoring(self, names: Iterable[str]) -> list[str]:
        """Return a sentence for each of the columns `names` that holds censored values, such as `<37`."""
        return [
            note.message
            for name in names
            for table in self._list_tables_with(name)
            for note in table.make_censoring_notes([name])
        ]

    def _list_tables_with(self, name: str) -> list[Table]:
        return [table for table in (self.main, self.clinical) if table and table.find_column(name)]

    def _merge_column[T](self, name: str, read_column: Callable[[Table], list[T | None]]) -> list[T | None]:
        """Return each case's value of `name` from either table. Raise `InputError` if its values conflict."""
        main_values: list[T | None] = (
            read_column(self.main) if self.main.find_column(name) else [None] * len(self.main)
        )
        if not self.clinical or not self.clinical.find_column(name):
            return main_values
        clinical_values = read_column(self.clinical)
        normalize = normalize_identifier if name in IDENTIFIER_COLUMNS else normalize_category
        if name == "patient_id":
            # A patient_id that only repeats the case's own identifier is a default, not a statement.
            case_ids = get_source_case_ids(self.main)
            main_values = [
                None if value == case_id else value
                for value, case_id in zip(main_values, case_ids, strict=True)
            ]
        merged_values: list[T | None] = []
        for case_id, main_value, rows in zip(
            self.main.get_text("case_id"), main_values, self.matches, strict=True
        ):
            values = [
                value for value in (main_value, *(clinical_values[row] for row in rows)) if value is not None
            ]
            if len({normalize(str(value)) for value in values}) > 1:
                location = (
                    f"duplicate rows of {self.clinical.description}" if len(rows) > 1 else "the two tables"
                )
                raise InputError(
                    f"Case {case_id} has different values of '{name}' in {location}",
                    code="conflicting_values",
                    remedy="keep one",
                    parameter="clinical",
                    value=name,
                )
            merged_values.append(values[0] if values else None)
        return merged_values


def get_source_case_ids(table: Table) -> list[str]:
    """Return each row's case. In a table with a row for each lesion, several rows share one."""
    return table.get_text(SOURCE_CASE_COLUMN if table.find_column(SOURCE_CASE_COLUMN) else "case_id")


def _get_join_identifiers(main: Table, key: str) -> list[str]:
    case_ids = get_source_case_ids(main)
    if key == "case_id" or not main.find_column(key):
        return case_ids
    return [identifier or case_id for identifier, case_id in zip(main.get_text(key), case_ids, strict=True)]


def _match_lesions(main: Table, clinical: Table, matches: list[list[int]]) -> list[list[int]]:
    """Narrow each row's matches to those of its own lesion. A clinical row with no lesion_id matches all."""
    if not main.find_column("lesion_id") or not clinical.find_column("lesion_id"):
        return matches
    clinical_lesions = [normalize_identifier(cell) for cell in clinical.get_text("lesion_id")]
    return [
        [row for row in rows if clinical_lesions[row] in ("", normalize_identifier(lesion_id))]
        for lesion_id, rows in zip(main.get_text("lesion_id"), matches, strict=True)
    ]


def _list_unmatched_rows(
    clinical: Table, identifiers: Sequence[str], matches: Sequence[Sequence[int]]
) -> list[str]:
    """List the rows that match no case. An identifier of another form may be a name, so it is not quoted."""

    def mask_digits(identifier: str) -> str:
        return re.sub(r"\d", "0", identifier.casefold())

    matched_rows = {index for rows in matches for index in rows}
    known_forms = set(map(mask_digits, identifiers))
    return [
        identifier if mask_digits(identifier) in known_forms else f"row {row.number}"
        for index, (identifier, row) in enumerate(
            zip(clinical.get_text(clinical.key_column), clinical.rows, strict=True)
        )
        if index not in matched_rows
    ]
