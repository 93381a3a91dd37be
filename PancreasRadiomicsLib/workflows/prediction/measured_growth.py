"""Find the growth that a follow-up analysis has measured for the cases that a guideline scores."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Self

from ...cohort import growth_tables
from ...cohort.feature_table import SOURCE_CASE_COLUMN
from ...cohort.growth_summary import GrowthSummary
from ...errors import InputError, Parameter
from ...files import PathLike
from ...io.tables.table import match_identifiers, normalize_identifier
from ...longitudinal.result import FollowUp, make_guideline_inputs, select_fastest_change
from ..joined_table import JoinedTable, get_source_case_ids

if TYPE_CHECKING:
    from ...modelling.serialization.model_file import Model

#: One patient's follow-up; or the result of `measure_growth`, its directory, or its growth.csv.
type GrowthLike = FollowUp | GrowthSummary | PathLike | None
type GrowthValues = dict[str, float]

_GROWTH_INPUT = "diameter_growth_mm_per_year"


@dataclass
class _MeasuredGrowth:
    """The growth of each patient. The other fields lack a patient whose details are not available.

    Attributes
    ----------
    visit_ids
        The `case_id` of each patient's visits, in chronological order.
    lesion_values
        The growth of each lesion of the patient's last visit, by its number in that visit.
    """

    patient_values: Mapping[str, GrowthValues]
    iter_details: Callable[[], Iterable[FollowUp]]
    visit_ids: dict[str, list[str]] = field(default_factory=dict)
    lesion_values: dict[str, dict[str, GrowthValues]] = field(default_factory=dict)

    @classmethod
    def load(cls, source: FollowUp | GrowthSummary | PathLike) -> Self:
        if isinstance(source, FollowUp):
            growth = cls({source.patient_id: source.get_guideline_inputs()}, partial(iter, [source]))
        else:
            path = source.out if isinstance(source, GrowthSummary) else source
            growth = cls(growth_tables.read_guideline_inputs(path), partial(growth_tables.iter_details, path))
        for follow_up in filter(growth.has_same_growth, growth.iter_details()):
            visit_ids = growth.visit_ids[follow_up.patient_id] = [visit.case_id for visit in follow_up.visits]
            growth.lesion_values[follow_up.patient_id] = {
                str(number): make_guideline_inputs(
                    select_fastest_change([(lesion.diameter, lesion.recent_diameter)])
                )
                for lesion in follow_up.lesions
                if lesion.observations[-1].case_id == visit_ids[-1]
                for number in lesion.observations[-1].lesion_numbers
            }
        return growth

    def has_same_growth(self, follow_up: FollowUp) -> bool:
        """Return whether `follow_up` agrees with the table, which a spreadsheet may have rounded."""
        actual = self.patient_values.get(follow_up.patient_id)
        expected = follow_up.get_guideline_inputs()
        return (
            actual is not None
            and actual.keys() == expected.keys()
            and all(abs(actual[name] - expected[name]) < 0.06 for name in expected)
        )

    def find_patients(self, patient_ids: Sequence[str], case_ids: Sequence[str]) -> list[str | None]:
        """Identify each case's patient by `patient_id`, or else by `case_id`: a visit's, or a patient's."""
        patients = list(self.patient_values)
        visits = [(case_id, patient) for patient, ids in self.visit_ids.items() for case_id in ids]
        visit_matches = match_identifiers(case_ids, [case_id for case_id, _ in visits])
        identifiers = [
            patient_id or case_id for patient_id, case_id in zip(patient_ids, case_ids, strict=True)
        ]
        results: list[str | None] = []
        for identifier, case_id, patient_indices, visit_indices in zip(
            identifiers, case_ids, match_identifiers(identifiers, patients), visit_matches, strict=True
        ):
            candidates = {patients[index] for index in patient_indices[:1]}
            if identifier == case_id:
                candidates |= {visits[index][1] for index in visit_indices}
            if len(candidates) > 1:
                raise _make_growth_error(
                    f"In the growth table, {case_id} is one patient's ID and the case_id of another's visit",
                    "give patients and visits different identifiers",
                )
            results.append(next(iter(candidates), None))
        return results

    def is_earlier_visit(self, patient_id: str, case_id: str) -> bool:
        """Return whether `case_id` is a visit of the patient that precedes the last one."""
        visit_ids = self.visit_ids.get(patient_id, [])
        indices = match_identifiers([case_id], visit_ids)[0]
        return bool(indices) and indices[0] < len(visit_ids) - 1

    def select_patient(self, case_id: str) -> str:
        """Return the patient of one case, whose `case_id` may be empty if there is only one patient."""
        patient_id = self.find_patients([""], [case_id])[0]
        if not case_id and len(self.patient_values) == 1:
            patient_id = next(iter(self.patient_values))
        if patient_id is None:
            problem = f"no patient or visit {case_id}" if case_id else f"{len(self.patient_values)} patients"
            raise InputError(
                f"The growth table has {problem}, and does not say which is this case",
                code="missing_input",
                remedy=("give the patient_id, or the case_id of the last visit, as ", Parameter("case_id")),
                parameter="growth",
            )
        if self.is_earlier_visit(patient_id, case_id):
            raise _make_growth_error(
                f"Measured growth applies to a patient's last visit, but {case_id} is an earlier one",
                f"score the visit {self.visit_ids[patient_id][-1]}",
            )
        return patient_id


def get_growth_values(growth: GrowthLike, model: "Model", case_id: str = "") -> GrowthValues:
    """Return the growth inputs of one case. `case_id` is needed if `growth` has several patients."""
    if growth is None:
        return {}
    _check_reads_growth(model)
    if isinstance(growth, FollowUp):
        return growth.get_guideline_inputs()
    measured = _MeasuredGrowth.load(growth)
    return dict(measured.patient_values[measured.select_patient(case_id)])


def find_follow_up(growth: GrowthLike, case_id: str = "") -> FollowUp | None:
    """Return the full result for one case's patient, or None if `growth` is a table without its details."""
    if growth is None or isinstance(growth, FollowUp):
        return growth
    measured = _MeasuredGrowth.load(growth)
    patient_id = measured.select_patient(case_id)
    follow_ups = filter(measured.has_same_growth, measured.iter_details())
    return next((follow_up for follow_up in follow_ups if follow_up.patient_id == patient_id), None)


def add_growth_values(
    rows: Sequence[dict[str, object]], joined: JoinedTable, growth: GrowthLike, model: "Model"
) -> list[str]:
    """Add growth to the row of each patient's last visit, or to the rows of its lesions. Return notes."""
    if growth is None:
        return []
    _check_reads_growth(model)
    measured = _MeasuredGrowth.load(growth)
    case_ids = get_source_case_ids(joined.main)
    stated_ids = joined.get_text("patient_id") if joined.find_column("patient_id") else case_ids
    patient_ids = measured.find_patients([patient_id or "" for patient_id in stated_ids], case_ids)
    if not any(patient_id is not None for patient_id in patient_ids):
        raise _make_growth_error("No patient_id matches the growth table", "use the same identifiers in both")
    patients_by_row = {
        index: patient_id
        for index, patient_id in enumerate(patient_ids)
        if patient_id is not None and not measured.is_earlier_visit(patient_id, case_ids[index])
    }
    visits = {(patient_id, case_ids[index]) for index, patient_id in patients_by_row.items()}
    for patient_id, visit_count in Counter(patient_id for patient_id, _ in visits).items():
        if visit_count > 1:
            raise _make_growth_error(
                f"Measured growth applies to each patient's last visit, but the patient {patient_id} has "
                f"{visit_count} rows that may be it",
                "run follow-up on the same visits, or score one row for each patient",
            )
    row_counts = Counter(case_ids)
    has_lesion_rows = joined.main.find_column(SOURCE_CASE_COLUMN) and joined.main.find_column("lesion_id")
    lesion_ids = joined.main.get_text("lesion_id") if has_lesion_rows else []
    for index, patient_id in patients_by_row.items():
        values = measured.patient_values[patient_id]
        if lesion_ids and row_counts[case_ids[index]] > 1:
            values = _get_lesion_values(measured, patient_id, lesion_ids[index], row_counts[case_ids[index]])
        rows[index].update(values)
    counts = {
        "Rows of earlier visits, which get no measured growth": len(rows)
        - patient_ids.count(None)
        - len(patients_by_row),
        "Rows whose patient is not in the growth table": patient_ids.count(None),
    }
    return [f"{description}: {count:,}." for description, count in counts.items() if count]


def _get_lesion_values(
    measured: _MeasuredGrowth, patient_id: str, lesion_id: str, row_count: int
) -> GrowthValues:
    values_by_number = measured.lesion_values.get(patient_id, {})
    number = normalize_identifier(lesion_id)
    if len(values_by_number) != row_count or number not in values_by_number:
        raise _make_growth_error(
            f"The {row_count} lesions of the patient {patient_id} are not those of the follow-up analysis",
            "run follow-up again on the same segmentations, and keep the files of its directory together",
        )
    return values_by_number[number]


def _make_growth_error(description: str, remedy: str) -> InputError:
    return InputError(description, code="invalid_value", remedy=remedy, parameter="growth")


def _check_reads_growth(model: "Model") -> None:
    if all(model_input.name != _GROWTH_INPUT for model_input in model.measurement_inputs):
        raise InputError(
            f"The model '{model.name}' does not use growth",
            code="invalid_value",
            remedy=("use a guideline, or omit ", Parameter("growth")),
            parameter="growth",
        )
