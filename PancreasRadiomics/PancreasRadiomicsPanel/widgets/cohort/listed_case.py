"""Load one case of the case list into the scene, and save its edited segmentation."""

from collections.abc import Callable
from pathlib import Path

import slicer

from PancreasRadiomicsBackend.scene import CaseNodes, compute_content_key

from ...state.session import PanelSession
from ...state.study import StudyRunner
from ..forms import ask_yes_no
from ..job_status import JobStatus


class ListedCaseLoader:
    """Keeps one listed case in the scene at a time. `job_status` displays its progress."""

    def __init__(self, session: PanelSession, job_status: JobStatus) -> None:
        self._session = session
        self._job_status = job_status
        #: The case that was last requested. If loading it failed, it is not the one in the scene.
        self.requested_case_id = ""
        self._loaded_case: CaseNodes | None = None
        #: The content key of the case when it was last loaded or saved.
        self._saved_key: object = None

    @property
    def has_unsaved_edits(self) -> bool:
        is_loaded = self._loaded_case is not None and bool(self._session.state.settings.listed_case_id)
        return is_loaded and self._saved_key != self._compute_key()

    def load_case(self, case_id: str) -> None:
        """Load a case, after offering to save the edits of the previous one."""
        previous_id = self._session.state.settings.listed_case_id
        prompt = f"The segmentation of {previous_id} was changed. Save it before loading {case_id}?"
        if self.has_unsaved_edits and ask_yes_no(prompt):
            self.save_case(lambda: self._start_loading(case_id))
        else:
            self._start_loading(case_id)

    def save_case(self, on_saved: Callable[[], object]) -> None:
        """Save the masks as new files, and make the study use a copy of the case list that refers to them."""
        session = self._session
        settings = session.state.settings
        content_key = self._compute_key()

        def use_case_list(case_list_path: Path) -> str:
            self._saved_key = content_key
            session.update_settings(case_list_path=str(case_list_path))
            on_saved()
            message = (
                f"Saved. The study now uses the list {case_list_path.name}; the original files are unchanged."
            )
            return "" if self._job_status.running else message

        case = session.selection.get_case_nodes()
        job = session.logic.startSaveContour(settings.case_list_path, settings.listed_case_id, case)
        self._job_status.track_job(job, "Saving the segmentation", use_case_list)

    def _compute_key(self) -> object:
        return compute_content_key(self._session.selection.get_all_lesion_nodes(None))

    def _start_loading(self, case_id: str) -> None:
        session = self._session
        self.requested_case_id = case_id

        def select_case(case: CaseNodes) -> None:
            self._remove_previous_case()
            session.select_case(case, case_id=case_id, listed_case_id=case_id, extracted=True)
            self._loaded_case = case
            self._saved_key = self._compute_key()

        protocol = session.pin_protocol()
        study = StudyRunner(session.logic, session.state.settings)
        job = session.logic.startLoadCase(
            study.case_list_path, case_id, protocol, study.roles, **study.case_options
        )
        self._job_status.track_job(job, f"Loading {case_id}", select_case)

    def _remove_previous_case(self) -> None:
        """Remove the previous listed case from the scene, unless it has unsaved edits or is a visit."""
        settings = self._session.state.settings
        if self._loaded_case and self._saved_key == self._compute_key() and not settings.scan_date:
            for node in filter(slicer.mrmlScene.IsNodePresent, self._loaded_case.nodes):
                slicer.mrmlScene.RemoveNode(node)
