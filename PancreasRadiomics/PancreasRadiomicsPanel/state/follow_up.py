"""The visits of the patient in the scene, and the growth of the lesions between them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date

from PancreasRadiomicsBackend.background_logic import BackgroundLogic
from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsBackend.scene import CaseNodes, VisitNodes, compute_content_key
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.longitudinal.result import FollowUp

from .case_archive import CaseArchive
from .parameter_node import ParameterNodeState
from .result_cache import ResultCache
from .selection import CaseSelection


def format_visit_id(index: int) -> str:
    """Return the `case_id` of the visit at `index`. It holds no date, since it appears in reports."""
    return f"Visit {index + 1}"


def get_visit_nodes(visit: ParameterNodeState) -> CaseNodes:
    """Return all lesions of `visit`, on the CT of its latest phase."""
    case = CaseSelection(visit).get_case_nodes()
    return replace(case, image=dict(list(case.volumes.items())[-1:]), lesion_ids=())


class FollowUpState:
    """A visit is an examination, selected or archived, that has a scan date."""

    def __init__(
        self,
        logic: BackgroundLogic,
        state: ParameterNodeState,
        archive: CaseArchive,
        on_changed: Callable[[], object],
    ) -> None:
        self._logic = logic
        self._state = state
        self._archive = archive
        self.growth = ResultCache[FollowUp](on_changed, self._on_cancelled)
        self._on_changed = on_changed
        self._content_keys: dict[str, object] = {}

    def list_visits(self) -> list[ParameterNodeState]:
        """List the visits in chronological order."""
        cases = (self._state, *self._archive.list_entries())
        visits = [case for case in cases if case.settings.scan_date and case.get_reference("segmentation")]
        return sorted(visits, key=lambda visit: visit.settings.scan_date)

    def add_visit(self, date_text: str) -> None:
        """Make the selected examination a visit. Only ISO dates are accepted, which are never ambiguous."""
        try:
            scan_date = date.fromisoformat(date_text.strip()).isoformat()
        except ValueError:
            remedy = "type it as year-month-day, such as 2024-04-03"
            raise InputError(
                f"The scan date '{date_text}' is not valid",
                code="invalid_value",
                remedy=remedy,
                value=date_text,
            ) from None
        for visit in self.list_visits():
            if visit is not self._state and visit.settings.scan_date == scan_date:
                remedy = "correct the date, or remove the other visit"
                raise InputError(
                    f"Another visit has the date {scan_date}", code="invalid_value", remedy=remedy
                )
            if visit is not self._state and visit.get_reference("segmentation") is self._state.get_reference(
                "segmentation"
            ):
                remedy = "select this visit's own segmentation, or press 'Carry contours over'"
                raise InputError(
                    "This segmentation belongs to another visit", code="invalid_value", remedy=remedy
                )
        self._state.update_settings(scan_date=scan_date)

    def get_current_growth(self) -> FollowUp | None:
        """Return the measured growth, if it is current and the selected case is the latest visit."""
        return self.growth.current_value if self.list_visits()[-1:] == [self._state] else None

    def correct_match(self, lesion_number: int, lesion_id: int) -> None:
        """Declare that a lesion of the selected visit is the tracked lesion `lesion_id`."""
        follow_up = self.growth.current_value
        for index, visit in enumerate(self.list_visits() if follow_up else ()):
            # The other matches are fixed too, so that `lesion_id` keeps its meaning.
            matches = {
                str(number): lesion.lesion_id
                for lesion in (follow_up.lesions if follow_up else ())
                for observation in lesion.observations
                if observation.case_id == format_visit_id(index)
                for number in observation.lesion_numbers
            }
            if visit is self._state:
                matches[str(lesion_number)] = lesion_id
            visit.update_settings(lesion_matches=matches)

    def reset_matches(self) -> None:
        for visit in self.list_visits():
            visit.update_settings(lesion_matches={})

    def update(self, *, is_needed: bool) -> None:
        """Start measuring the growth if a visit has changed."""
        visits = self.list_visits()
        if len(visits) < 2:
            self.growth.clear()
            return
        content_keys: dict[str, object] = {
            visit.settings.scan_date: compute_content_key(get_visit_nodes(visit)) for visit in visits
        }
        # Lesions are numbered by size, so after an edit a correction could refer to another lesion.
        if any(self._content_keys.get(scan_date, key) != key for scan_date, key in content_keys.items()):
            self.reset_matches()
        self._content_keys = content_keys
        inputs = [(visit.settings.lesion_matches, _get_typed_duct_calibre(visit)) for visit in visits]
        self.growth.update((content_keys, inputs), self._start_job if is_needed else None)

    def _start_job(self) -> Job[FollowUp]:
        visit_nodes = []
        matches = {}
        for index, visit in enumerate(self.list_visits()):
            case_id = format_visit_id(index)
            scan_date = date.fromisoformat(visit.settings.scan_date)
            visit_nodes.append(
                VisitNodes(case_id, scan_date, get_visit_nodes(visit), _get_typed_duct_calibre(visit))
            )
            for number, lesion_id in visit.settings.lesion_matches.items():
                matches[case_id, int(number)] = lesion_id
        return self._logic.startMeasureGrowth(visit_nodes, matches or None)

    def _on_cancelled(self) -> None:
        self.growth.set_outcome(None)
        self._on_changed()


def _get_typed_duct_calibre(visit: ParameterNodeState) -> float | None:
    with suppress(ValueError):
        calibre_mm = float(visit.settings.clinical_values.get("duct_mm", ""))
        return calibre_mm if calibre_mm > 0 else None
    return None
