"""Step through a cohort's masks, most suspicious first, and accept, reject or edit each with one key."""

from dataclasses import replace
from types import SimpleNamespace

import qt
import slicer

from PancreasRadiomicsEffects.registration import EFFECT_NAME
from PancreasRadiomicsLib.cohort.review import ReviewedCase, ReviewSummary, record_decision

from ...state.session import PanelSession
from ...views.segment_editor import open_segment_editor
from ..forms import format_bullets, open_in_desktop
from ..job_status import JobStatus
from .listed_case import ListedCaseLoader

_KEY_BUTTONS = {"A": "acceptButton", "R": "rejectButton", "E": "editButton", "N": "skipButton"}


class MaskReview:
    """Fills `ui.reviewGroup`. A case that cannot be loaded can be rejected or skipped, but not accepted.

    Attributes
    ----------
    cases
        The reviewed cases by ID, most suspicious first. Empty while no review is open.
    """

    def __init__(
        self, session: PanelSession, ui: SimpleNamespace, loader: ListedCaseLoader, job_status: JobStatus
    ) -> None:
        self.cases: dict[str, ReviewedCase] = {}
        self._session = session
        self._ui = ui
        self._loader = loader
        self._job_status = job_status
        self._summary: ReviewSummary | None = None
        job_status.connect_button(ui.acceptButton, self._accept_case)
        job_status.connect_button(ui.rejectButton, lambda: self._record_and_advance("rejected"))
        job_status.connect_button(
            ui.editButton, lambda: open_segment_editor(session.selection, EFFECT_NAME, "lesion")
        )
        job_status.connect_button(ui.skipButton, self._load_next_case)
        job_status.connect_button(ui.contactSheetButton, self._open_contact_sheet)
        job_status.connect_button(ui.endReviewButton, self.end_review)
        self._shortcuts = []
        for key, button_name in _KEY_BUTTONS.items() if slicer.util.mainWindow() else ():
            shortcut = qt.QShortcut(qt.QKeySequence(key), slicer.util.mainWindow())
            shortcut.autoRepeat = False
            shortcut.enabled = False
            shortcut.connect("activated()", getattr(ui, button_name).click)
            self._shortcuts.append(shortcut)

    @property
    def current_case(self) -> ReviewedCase | None:
        return self.cases.get(self._loader.requested_case_id)

    def begin_review(self, summary: ReviewSummary) -> None:
        """Load the most suspicious case that has no decision."""
        self._summary = summary
        self.cases = {case.case_id: case for case in summary.cases}
        undecided_ids = [case.case_id for case in summary.cases if not case.decision]
        if undecided_ids:
            self._loader.load_case(undecided_ids[0])

    def end_review(self) -> None:
        self.cases = {}
        self._session.schedule_refresh()

    def refresh(self) -> None:
        ui = self._ui
        self.update_shortcuts()
        ui.reviewGroup.visible = bool(self.cases)
        case = self.current_case
        is_idle = not self._job_status.running
        is_loaded = case is not None and case.case_id == self._session.state.settings.listed_case_id
        ui.acceptButton.enabled = ui.editButton.enabled = is_loaded and is_idle
        ui.rejectButton.enabled = case is not None and is_idle
        ui.skipButton.enabled = is_idle
        decided_count = sum(bool(reviewed.decision) for reviewed in self.cases.values())
        ui.reviewGroup.title = f"Mask review ({decided_count:,} of {len(self.cases):,} decided)"
        state = (case and case.decision) or "undecided"
        state += "" if is_loaded else " (not in the views)"
        ui.reviewCaseLabel.text = f"{case.case_id}: {state}" if case else "No case is loaded."
        ui.reviewFlagsLabel.text = format_bullets(case.messages or ["No flag."]) if case else ""

    def update_shortcuts(self) -> None:
        """Take the keys only while the review is displayed, so that they keep their meaning elsewhere."""
        is_displayed = not self._ui.cohortSection.collapsed and self._session.entered
        for shortcut in self._shortcuts:
            shortcut.enabled = bool(self.cases) and is_displayed

    def close(self) -> None:
        for shortcut in self._shortcuts:
            shortcut.setParent(None)
        self._shortcuts = []

    def _accept_case(self) -> None:
        if self._loader.has_unsaved_edits:
            self._loader.save_case(lambda: self._record_and_advance("accepted"))
        else:
            self._record_and_advance("accepted")

    def _record_and_advance(self, decision: str) -> None:
        if case := self.current_case:
            record_decision(self._session.state.settings.case_list_path, case.case_id, decision)
            self.cases[case.case_id] = replace(case, decision=decision)
            self._load_next_case()

    def _load_next_case(self) -> None:
        case_ids = list(self.cases)
        case = self.current_case
        index = case_ids.index(case.case_id) if case else -1
        following_ids = case_ids[index + 1 :] + case_ids[: max(index, 0)]
        next_id = next((case_id for case_id in following_ids if not self.cases[case_id].decision), None)
        if next_id is None:
            self._job_status.show_message(
                "No other case is undecided. Rejected cases are left out of every run."
            )
            self._session.schedule_refresh()
        else:
            self._loader.load_case(next_id)

    def _open_contact_sheet(self) -> None:
        if self._summary:
            open_in_desktop(self._summary.report)
