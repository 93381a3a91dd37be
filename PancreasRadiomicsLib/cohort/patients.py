"""A case list grouped by patient, so that `run_cases` processes all of a patient's visits in one job."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from ..errors import InputError, Parameter
from ..files import PathLike
from ..images.case import Case
from ..images.segments.selection import Roles, allows_absence
from ..io.cases.options import CaseOptions
from ..longitudinal.visits import FOLLOW_UP_PROTOCOL, MASK_PROTOCOL, Visit
from ..protocol.settings import Protocol
from ..roles import PHASES
from .case_entry import CaseEntry
from .case_list import CasesLike, check_output_is_not_case_list, read_case_list, resolve_cases
from .growth_tables import CorrectedMatch

#: An edit of a lesion's mask moves its centroid by less than this.
_MAX_POSITION_CHANGE_MM = 10.0


@dataclass(frozen=True)
class PatientEntry(CaseEntry):
    """The visits of one patient. `case_id` is the patient's ID, and `files` lists the files of all visits."""

    visits: tuple[CaseEntry, ...] = ()
    matches: tuple[CorrectedMatch, ...] = ()

    @property
    def settings(self) -> dict[str, object]:
        """Everything but the files on which the patient's result depends, as JSON data."""
        visits = [
            [visit.case_id, str(visit.scan_date), visit.duct_calibre_mm, visit.settings]
            for visit in self.visits
        ]
        return {"visits": visits, "matches": self.matches}

    def get_visit_entry(self, case_id: str) -> CaseEntry:
        """Return the row of the visit with that `case_id`."""
        return next(visit for visit in self.visits if visit.case_id == case_id)

    def iter_visits(self) -> Iterator[Visit]:
        """Load the visits one at a time."""
        for entry in self.visits:
            try:
                visit = _load_visit(entry)
                _check_match_positions(visit, self.matches)
                yield visit
            except InputError as error:
                raise error.with_prefix(f"Visit {entry.case_id}: ") from error


def resolve_visits(
    cases: CasesLike,
    protocol: Protocol | None,
    roles: Roles | None,
    out: PathLike,
    **options: Unpack[CaseOptions],
) -> list[CaseEntry]:
    """Like `resolve_cases`, for visits with scan dates. `protocol` is that of the delta features."""
    if isinstance(cases, str | os.PathLike):
        check_output_is_not_case_list(cases, out)
    if isinstance(cases, str) or not isinstance(cases, Sequence):
        cases = read_case_list(cases, with_dates=True)
    entries = resolve_cases(cases, MASK_PROTOCOL, roles, out, **options)
    return entries if protocol is None else resolve_cases(entries, protocol, None, out)


def group_by_patient(entries: Sequence[CaseEntry], matches: Sequence[CorrectedMatch]) -> list[PatientEntry]:
    """Group the visits that were not excluded at mask review, and give each patient its corrected matches."""
    visits_by_patient = defaultdict(list)
    for entry in entries:
        if not entry.patient_id:
            raise InputError(
                f"The visit {entry.case_id} has no patient_id",
                code="missing_input",
                remedy="add the column patient_id to the case list, with one value for each patient",
                parameter="cases",
                value=entry.case_id,
            )
        if entry.scan_date is None and entry.image is None:
            raise _make_missing_date_error().with_prefix(f"Visit {entry.case_id}: ")
        if not entry.excluded:
            visits_by_patient[entry.patient_id].append(entry)
    patient_ids = {entry.case_id: entry.patient_id for entry in entries}
    matches_by_patient = defaultdict(list)
    for match in sorted(matches):
        case_id = match.case_id
        if case_id not in patient_ids:
            raise InputError(
                f"A corrected match names the visit {case_id}, which is not in the case list",
                code="unknown_lesion",
                remedy=("correct or remove that entry of ", Parameter("matches")),
                parameter="matches",
                value=case_id,
            )
        matches_by_patient[patient_ids[case_id]].append(match)
    return [
        _make_patient_entry(patient_id, visits, matches_by_patient[patient_id])
        for patient_id, visits in visits_by_patient.items()
    ]


def _make_patient_entry(
    patient_id: str, visits: Sequence[CaseEntry], matches: Sequence[CorrectedMatch]
) -> PatientEntry:
    files = {
        f"{column}:{index}": path
        for index, visit in enumerate(visits)
        for column, path in visit.files.items()
    }
    case_ids = {visit.case_id for visit in visits}
    applicable_matches = tuple(match for match in matches if match.case_id in case_ids)
    return PatientEntry(
        patient_id, files, patient_id=patient_id, visits=tuple(visits), matches=applicable_matches
    )


def _check_match_positions(visit: Visit, matches: Sequence[CorrectedMatch]) -> None:
    """Reject a correction whose lesion has another number now, because the masks were edited since."""
    for match in matches:
        if match.case_id != visit.case_id or not match.position_mm or not visit.case.lesions:
            continue
        distances_mm = {
            int(lesion.lesion_id): math.dist(lesion.centroid_mm, match.position_mm)
            for lesion in visit.case.lesions
        }
        nearest_mm = min(distances_mm.values())
        if distances_mm.get(match.lesion_number, math.inf) > min(nearest_mm, _MAX_POSITION_CHANGE_MM):
            raise InputError(
                f"Lesion {match.lesion_number} is no longer at the position that its corrected match records",
                code="stale_match",
                remedy=(
                    "run the analysis without ",
                    Parameter("matches"),
                    ", and copy the rows to correct again",
                ),
                parameter="matches",
                value=match.case_id,
            )


def _load_visit(entry: CaseEntry) -> Visit:
    protocol = MASK_PROTOCOL if entry.image is None else FOLLOW_UP_PROTOCOL
    # Of several phases, the latest that has its own segmentation is measured, or else the latest.
    phases = [phase for phase in PHASES if f"segmentation_{phase}" in entry.files]
    phases = phases or [phase for phase in PHASES if f"image_{phase}" in entry.files]
    protocol = replace(protocol, phases=tuple(phases[-1:]))
    case = _load_case(entry, protocol)
    scan_date = entry.scan_date or case.scan_date
    if scan_date is None:
        raise _make_missing_date_error()
    return Visit(entry.case_id, scan_date, case, entry.duct_calibre_mm)


def _load_case(entry: CaseEntry, protocol: Protocol) -> Case:
    try:
        return entry.load(protocol)
    except InputError as error:
        if error.code != "mask_empty":
            raise
        if "lesion" in entry.roles and allows_absence(entry.roles["lesion"]):
            return _load_without_lesion(entry, protocol)
        raise InputError(
            error.description,
            code=error.code,
            remedy="segment the lesion or, if none is visible, write none in that row's segment_lesion",
            parameter=error.parameter,
            value=error.value,
        ) from error


def _load_without_lesion(entry: CaseEntry, protocol: Protocol) -> Case:
    """Load a visit whose lesion is declared not visible. If no role is visible, the case has no phases."""
    try:
        return entry.load(replace(protocol, required_roles=()))
    except InputError as error:
        if error.code != "mask_empty":
            raise
        return Case({})


def _make_missing_date_error() -> InputError:
    return InputError(
        "The scan date is neither in the case list nor in a DICOM header",
        code="missing_scan_date",
        remedy="add the column scan_date to the case list, with dates such as 2024-03-28",
        parameter="cases",
    )
