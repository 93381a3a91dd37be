"""The identifiers of a new list's cases, their patients, and their rows in a clinical table."""

import hashlib
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...errors import InputError, Parameter
from ...files import PathLike
from ...io.dicom.discovery import PatientIdentity
from ...io.tables.cells import is_missing
from ...io.tables.rows import MissingHeaderError, normalize_column_name
from ...io.tables.stream import IDENTIFIER_COLUMNS
from ...io.tables.table import Table, match_identifiers, normalize_identifier, read_table
from ..case_entry import COLUMNS, REMARK_COLUMNS
from ..case_list import make_unique_names

MAX_SCANS_PER_PATIENT = 15
DATE_PATTERN = re.compile(
    r"(?<!\d)((19|20)\d\d[-_. ]?[01]\d[-_. ]?[0-3]\d|([0-3]\d[-_. ]?){2}(19|20)\d\d)(?!\d)"
)
#: A date with a two-digit year, alone or at the start of a national identity number.
_SHORT_DATE = re.compile(r"(?<!\d)(\d\d[-.]\d\d[-.]\d\d(?!\d)|\d{6,8}-\d{4}(?!\d))")
#: A word that a few directories share may be their one patient's name, unless it is one of these.
_STUDY_WORD = re.compile(r".?|case|id|pt|pat(ient)?|sub(j|ject)?|study|panc(reas)?|pdac|ipmn|cyst|phantom")
_RESERVED_COLUMNS = {normalize_column_name(name) for name in (*COLUMNS, *REMARK_COLUMNS)}
_MAX_LISTED_ROWS = 8


def are_anonymous_codes(names: Sequence[str], identities: Sequence[PatientIdentity | None]) -> bool:
    """Return whether `names` are numbers with at most a shared word, and no date or record number."""
    prefixes = {re.sub(r"[\W\d_]+", "", name).casefold() for name in names}
    has_shared_word = len(prefixes) == 1 and (
        len(names) > MAX_SCANS_PER_PATIENT or bool(_STUDY_WORD.fullmatch(min(prefixes)))
    )
    has_date = any(DATE_PATTERN.search(name) or _SHORT_DATE.search(name) for name in names)
    # Files that still have a date of birth were not anonymised, so their Patient ID is the hospital's.
    has_record_number = any(
        identity.birth_date[2:] in name or normalize_identifier(identity.patient_id) in name.casefold()
        for name, identity in zip(names, identities, strict=True)
        if identity and identity.birth_date
    )
    has_numbers = all(re.search(r"\d", name) for name in names)
    return has_shared_word and has_numbers and not has_date and not has_record_number


def make_pseudonyms(fingerprints: Iterable[bytes]) -> list[str]:
    """Return a code for each case that is derived from its image.

    Sequential numbers would shift to other patients when one is added, and recur in the next cohort, so that
    a table made for one list would join to another and give it the wrong outcomes.
    """
    codes = [f"case-{hashlib.sha256(fingerprint).hexdigest()[:8]}" for fingerprint in fingerprints]
    return make_unique_names(codes, "{}-{}")


def drop_placeholder_patients(identities: Sequence[PatientIdentity | None]) -> list[PatientIdentity | None]:
    """Replace an identity that most cases share with None: it is an anonymiser's placeholder."""
    counts = Counter(identities)
    return [None if counts[identity] > max(len(identities) / 2, 2) else identity for identity in identities]


def assign_patient_ids(case_ids: Sequence[str], *patient_keys: Sequence[Hashable]) -> list[str]:
    """Name each patient with several cases after the first of them, and give the other cases "".

    Each of `patient_keys` has a key, or a false value, for each case. A case takes the first key that it has.
    """
    keys = [
        next(((index, key) for index, key in enumerate(row) if key), None)
        for row in zip(*patient_keys, strict=True)
    ]
    counts = Counter(keys)
    first_case_ids = dict(zip(reversed(keys), reversed(case_ids), strict=True))
    return [first_case_ids[key] if key and counts[key] > 1 else "" for key in keys]


class ClinicalJoin(NamedTuple):
    """A clinical table in the order of the cases.

    Attributes
    ----------
    patient_ids, problems
        For each case, the table's `patient_id`, and why the case has no row; or "".
    unmatched_rows
        The numbers of the rows that match no case.
    """

    columns: dict[str, list[str]]
    patient_ids: list[str]
    problems: list[str]
    unmatched_rows: tuple[int, ...] = ()

    @classmethod
    def make_empty(cls, case_count: int) -> "ClinicalJoin":
        return cls({}, [""] * case_count, [""] * case_count)


@dataclass(frozen=True, eq=False)
class ClinicalRows:
    """A clinical table, and its column that identifies each row's case or patient."""

    table: Table
    key: str

    @classmethod
    def read(cls, path: PathLike, key: str | None) -> "ClinicalRows":
        try:
            table = read_table(path, "clinical table", key_columns=[key] if key else IDENTIFIER_COLUMNS)
        except MissingHeaderError as error:
            raise InputError(
                f"The clinical table {path} has no column named {key or 'case_id or patient_id'}",
                code="missing_column",
                remedy=("name its column of DICOM Patient IDs or of directory names with ", Parameter("key")),
                parameter="key",
                value=key,
            ) from error
        return cls(table, key or table.key_column)

    def join_cases(
        self, names: Sequence[str], patient_names: Sequence[str], identities: Sequence[PatientIdentity | None]
    ) -> ClinicalJoin:
        """Match rows to cases by their names, their patients' directory names or their DICOM Patient IDs."""
        table = self.table
        matches = self._match_rows(names, patient_names, identities)
        rows = [
            table.rows[indices[0]].cells if len(indices) == 1 else [""] * len(table.columns)
            for indices in matches
        ]
        titles = [
            f"clinical {name}" if normalize_column_name(name) in _RESERVED_COLUMNS else name
            for name in table.columns
        ]
        columns = dict(
            zip(make_unique_names(titles, "{} ({})"), map(list, zip(*rows, strict=True)), strict=True)
        )
        patient_ids = columns.get("clinical patient_id", [""] * len(names))
        matched_indices = {index for indices in matches for index in indices}
        return ClinicalJoin(
            columns,
            ["" if is_missing(cell) else normalize_identifier(cell) for cell in patient_ids],
            [self._describe_match_problem(indices) for indices in matches],
            tuple(row.number for index, row in enumerate(table.rows) if index not in matched_indices),
        )

    def _match_rows(
        self, names: Sequence[str], patient_names: Sequence[str], identities: Sequence[PatientIdentity | None]
    ) -> list[list[int]]:
        """Return each case's row indices, by whichever kind of identifier matches more cases."""
        row_keys = self.table.get_text(self.key)
        name_matches = [
            by_case or by_patient
            for by_case, by_patient in zip(
                match_identifiers(names, row_keys), match_identifiers(patient_names, row_keys), strict=True
            )
        ]
        dicom_matches = match_identifiers(
            [identity.patient_id if identity else "" for identity in identities], row_keys
        )
        worse, better = sorted((name_matches, dicom_matches), key=lambda matches: sum(map(bool, matches)))
        if not any(better):
            raise InputError(
                f"No {self.key} in {self.table.description} is a case's directory name or its DICOM Patient "
                "ID",
                code="no_matching_rows",
                remedy=("name the column that is with ", Parameter("key")),
                parameter="key",
                value=self.key,
            )
        if any(first and second and first != second for first, second in zip(worse, better, strict=True)):
            raise InputError(
                f"The column {self.key} of {self.table.description} matches both the cases' directory names "
                "and their DICOM Patient IDs, in different rows",
                code="ambiguous_column",
                remedy=("name a column that matches only one of them with ", Parameter("key")),
                parameter="key",
                value=self.key,
            )
        return better

    def _describe_match_problem(self, indices: Sequence[int]) -> str:
        if len(indices) > 1:
            numbers = " and ".join(str(self.table.rows[index].number) for index in indices[:_MAX_LISTED_ROWS])
            return f"Rows {numbers} of the clinical table fit this case: copy the right one."
        return "" if indices else "No row of the clinical table fits this case."
