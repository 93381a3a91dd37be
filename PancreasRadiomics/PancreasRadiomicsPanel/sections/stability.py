"""Stability of the selected case: the change by perturbation, reader agreement, and each variant's image."""

import math
from pathlib import Path

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Array, Volume
from PancreasRadiomicsLib.perturbation.result import CaseStability
from PancreasRadiomicsLib.protocol.titles import get_column_title
from PancreasRadiomicsLib.worker import operations

from ..state.session import PanelSession
from ..views import stability_plots
from ..views.overlays import PLOT, VARIANT
from ..widgets.forms import (
    ask_path,
    connect_button,
    connect_combo,
    fill_combo,
    format_bullets,
    open_in_desktop,
    set_label_text,
    set_stale_text,
)
from ..widgets.node_selectors import NodeSelectors
from ..widgets.table_model import ColumnSpec, LazyTableModel
from .base import PanelSection

_COLUMNS = (
    ColumnSpec("Perturbation"),
    ColumnSpec("Median change", "", numeric=True),
    ColumnSpec(f"Within {stability_plots.STABLE_RANGE_PERCENT}%", "", numeric=True),
)


class StabilitySection(PanelSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "Stability")
        ui = self.ui
        self.job_status = self.add_job_status(ui.statusContainer)
        self.variant_job_status = self.add_job_status(ui.variantStatusContainer)
        self.table_model = LazyTableModel(
            ui.familyTable,
            _COLUMNS,
            lambda family: [family, *stability_plots.format_family_cells(self._changes[family])],
            lambda family: [family, ui.familyTable.toolTip],
        )
        self._node_selectors = NodeSelectors(session, {"second_reader": ui.secondReaderSelector})
        self._stability: CaseStability | None = None
        self._changes: dict[str, Array] = {}
        self._variant_titles: list[str] = []
        #: The index of the displayed variant as text, or "" for the unperturbed case.
        self._variant_value = ""
        self.bind_settings(perturbation_seed=ui.seedSpin)
        connect_combo(
            ui.variantCombo, lambda value: self.variant_job_status.run_action(self._show_variant, value)
        )
        connect_button(ui.previousButton, lambda: self._step_variant(-1))
        connect_button(ui.nextButton, lambda: self._step_variant(1))
        self.job_status.connect_button(ui.runButton, self._run_perturbations)
        self.variant_job_status.connect_button(ui.plotButton, self._show_plot)
        self.variant_job_status.connect_button(ui.exportButton, self._export_results)

    def refresh(self) -> None:
        super().refresh()
        ui = self.ui
        session = self.session
        stability = session.results.stability
        is_stale = stability is not None and session.results.stability_stale
        if is_stale and self.variant_job_status.running:
            self.variant_job_status.discard_job()
        if self.widget.collapsed:
            return
        self._node_selectors.refresh()
        if stability is not self._stability:
            self._show_results(stability)
        set_stale_text(ui.staleLabel, "Out of date: run the perturbations again." if is_stale else "")
        ui.results.visible = stability is not None
        ui.results.enabled = not is_stale
        if not session.views.get_nodes(VARIANT) and not self.variant_job_status.running:
            self._variant_value = ""
        items = [(str(index), title, "") for index, title in enumerate(self._variant_titles)]
        fill_combo(ui.variantCombo, [("", "The unperturbed case", ""), *items], self._variant_value)
        ui.runButton.enabled = not self.job_status.running

    def _show_results(self, stability: CaseStability | None) -> None:
        self._stability = stability
        self._changes = stability_plots.compute_changes_by_family(stability) if stability else {}
        self._variant_titles = stability_plots.list_variant_titles(stability) if stability else []
        self.table_model.set_keys(list(self._changes))
        self.table_model.fit_height()
        lines = (
            [*_describe_reader_agreement(stability), *(note.message for note in stability.notes)]
            if stability
            else []
        )
        set_label_text(self.ui.notesLabel, format_bullets(lines))

    def _run_perturbations(self) -> None:
        session = self.session
        protocol = session.selection.protocol
        case = session.selection.get_case_nodes(protocol, second_reader=True)
        job = session.logic.startStability(case, protocol, self.settings.perturbation_seed)
        self.job_status.track_job(job, "Perturbing", session.results.store_stability)
        session.views.remove_nodes(PLOT)
        session.update_settings(extracted=True)

    def _step_variant(self, step: int) -> None:
        combo = self.ui.variantCombo
        combo.currentIndex = (combo.currentIndex + step) % combo.count

    def _show_variant(self, value: str) -> None:
        session = self.session
        selection = session.selection
        stability = self._stability
        self._variant_value = value
        if not value or stability is None:
            self.variant_job_status.discard_job()
            session.views.remove_nodes(VARIANT)
            return
        family, name = stability.variants[int(value)]
        title = self._variant_titles[int(value)]

        def show_volumes(volumes: tuple[Volume | None, dict[str, Volume]]) -> None:
            session.views.show_variant(title, *volumes, selection.main_volume)

        protocol = stability.features.protocol
        case = selection.get_case_nodes(protocol, second_reader=True)
        job = session.logic.startVariant(case, protocol, family, name, stability.seed, selection.main_phase)
        self.variant_job_status.track_job(job, "Computing the variant", show_volumes)

    def _show_plot(self) -> None:
        column = self.session.selected_feature
        stability = self._stability
        if self.ui.plotCombo.currentIndex == 0:
            chart = stability_plots.build_family_plot(self._changes)
        elif stability and column and column in stability.features:
            chart = stability_plots.build_feature_plot(stability, column, get_column_title(column))
        else:
            remedy = "click one in the table under Features"
            raise InputError("No feature is selected", code="missing_input", remedy=remedy)
        self.session.views.show_plot(chart)
        self.variant_job_status.show_message("")
        self.session.schedule_refresh()

    def _export_results(self) -> None:
        stability = self._stability
        directory = ask_path("Name the directory for the values and the report", save_as="case-stability")
        if directory is None or stability is None:
            return

        def open_report(report_path: Path) -> str:
            open_in_desktop(report_path)
            return f"Wrote the values and the report to {directory.name}."

        case_id = self.settings.case_id.strip() or "case"
        self.variant_job_status.track_writing_job(
            lambda overwrite: self.session.logic.startRequest(
                operations.WRITE_STABILITY(directory, stability, case_id=case_id, overwrite=overwrite)
            ),
            "Writing the report",
            open_report,
        )


def _describe_reader_agreement(stability: CaseStability) -> list[str]:
    """Describe each region's overlap between readers. Only they have a surface distance."""
    return [
        f"{agreement.variant.capitalize()}, {' '.join(filter(None, (agreement.phase, agreement.region)))}: "
        f"Dice {agreement.dice:.2f}, mean surface distance {agreement.mean_surface_distance_mm:.1f} mm."
        for agreement in stability.mask_agreements
        if not math.isnan(agreement.mean_surface_distance_mm)
    ]
