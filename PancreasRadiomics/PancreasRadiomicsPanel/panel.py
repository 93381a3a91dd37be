"""The module's panel: its sections, from top to bottom, over one session."""

from collections.abc import Iterator

import qt

from PancreasRadiomicsBackend.logic import PancreasRadiomicsLogic

from .sections.case import CaseSection
from .sections.cohort import CohortSection
from .sections.features import FeaturesSection
from .sections.follow_up import FollowUpSection
from .sections.model_details import ModelDetailsSection
from .sections.result import ResultSection
from .sections.setup import SetupSection
from .sections.stability import StabilitySection
from .sections.training import TrainingSection
from .sections.validation import ValidationSection
from .state.session import PanelSession
from .widgets.dock_fit import DockSizeFilter
from .widgets.forms import connect_button


class Panel:
    """The module's widget forwards `enter`, `exit` and `cleanup`."""

    def __init__(self, logic: PancreasRadiomicsLogic) -> None:
        self.session = PanelSession(logic)

    def build_widget(self) -> Iterator[None]:
        """Create `widget` and its sections, yielding after each."""
        session = self.session
        self.setup = SetupSection(session)
        yield
        self.case = CaseSection(session)
        yield
        self.result = ResultSection(session)
        yield
        self.model_details = ModelDetailsSection(session)
        yield
        self.follow_up = FollowUpSection(session)
        yield
        self.features = FeaturesSection(session)
        yield
        self.stability = StabilitySection(session)
        yield
        self.cohort = CohortSection(session)
        yield
        self.training = TrainingSection(session)
        yield
        self.validation = ValidationSection(session)
        yield
        self._case_result_sections = (self.result, self.model_details, self.features, self.stability)
        patient_sections = (
            self.case,
            self.result,
            self.model_details,
            self.follow_up,
            self.features,
            self.stability,
        )
        self.sections = (self.setup, *patient_sections, self.cohort, self.training, self.validation)
        self.remove_overlays_button = qt.QPushButton("Remove overlays")
        self.remove_overlays_button.toolTip = "Remove every line, overlay, map, perturbed image and plot."
        connect_button(self.remove_overlays_button, session.remove_overlays)
        self.widget = qt.QWidget()
        self._size_filter = DockSizeFilter(self.widget)
        layout = qt.QVBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for upper_section in (self.setup, *patient_sections):
            layout.addWidget(upper_section.widget)
            yield
        layout.addWidget(self.remove_overlays_button)
        layout.addWidget(self.cohort.widget)
        layout.addStretch(1)
        self.cohort.ui.modelsContainer.layout().addWidget(self.training.widget)
        self.cohort.ui.modelsContainer.layout().addWidget(self.validation.widget)
        self.result.findings.refresh()
        for section in self.sections:  # The first refresh fills the lists.
            yield
            section.refresh()
            yield
            section.widget.ensurePolished()
        yield
        self._case_token = session.case_token
        self._state = session.state
        session.listeners.append(self._refresh)

    def enter(self) -> None:
        self.session.entered = True
        self.session.logic.warmUp()
        self.session.schedule_node_selection()
        self.session.refresh()

    def exit(self) -> None:
        self.session.entered = False
        self.cohort.review.update_shortcuts()

    def cleanup(self) -> None:
        self._size_filter.close()
        self.session.listeners.remove(self._refresh)
        for section in self.sections:
            section.close()
        self.session.close()

    def _refresh(self) -> None:
        session = self.session
        self._discard_obsolete_jobs()
        if not session.entered:
            self.features.update_overlay()
            return
        for section in self.sections:
            section.refresh()
        self.remove_overlays_button.visible = bool(session.views.get_nodes())

    def _discard_obsolete_jobs(self) -> None:
        """Discard the jobs and messages that concern the previous scene or examination."""
        session = self.session
        if session.state is not self._state:
            self.case.discard_jobs()
            self.follow_up.discard_jobs()
        if session.case_token is not self._case_token:
            for section in self._case_result_sections:
                section.discard_jobs()
        self._case_token = session.case_token
        self._state = session.state
