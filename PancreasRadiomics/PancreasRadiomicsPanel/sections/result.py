"""The first screen: Extract, the case report, the patient's result, and the findings behind it."""

from dataclasses import replace
from pathlib import Path

import qt
import slicer

from PancreasRadiomicsLib.reports.key_measurements import format_case_paragraph, list_warnings

from ..state.session import PanelSession
from ..views import slice_views
from ..widgets.case_summary import CaseSummaryWidget
from ..widgets.findings_form import DUCT_INPUT, FindingsForm
from ..widgets.forms import (
    WARNING_STYLE,
    ask_path,
    connect_button,
    fill_combo,
    format_tooltip,
    open_in_desktop,
    set_row_visible,
)
from .base import PanelSection


class ResultSection(PanelSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "Result")
        ui = self.ui
        self.job_status = self.add_job_status(ui.statusContainer)
        self.report_job_status = self.add_job_status(ui.reportStatusContainer)
        self.summary = CaseSummaryWidget(session)
        self.findings = FindingsForm(session, ui.findingsContainer, ui.measurementsGroup)
        ui.allAbsentButton = qt.QPushButton()
        ui.allAbsentButton.name = "allAbsentButton"
        values_layout = self.summary.ui.values.layout()
        values_layout.insertWidget(values_layout.indexOf(self.summary.ui.sourceLabel), ui.allAbsentButton)
        ui.summaryContainer.layout().addWidget(self.summary.widget)
        ui.otherVolumeLabel.styleSheet = f"padding: 2px; {WARNING_STYLE}"
        self.bind_settings(lesion_id=ui.lesionCombo, case_id=ui.caseIdEdit)
        self.job_status.connect_button(ui.extractButton, session.extract)
        self.report_job_status.connect_button(ui.reportButton, self._write_report)
        connect_button(ui.copyButton, self._copy_paragraph)
        connect_button(ui.showVolumeButton, session.show_case)
        connect_button(ui.allAbsentButton, self.findings.mark_unknown_absent)
        connect_button(ui.overrideCheck, self._toggle_override)

    def refresh(self) -> None:
        selection = self.session.selection
        # Without a patient, the long checklist would only push the Cohort section out of view.
        has_patient = selection.segmentation or selection.volumes or self.settings.clinical_values
        self.collapsed_by_default["findingsGroup"] = not has_patient
        super().refresh()
        ui = self.ui
        results = self.session.results
        self._show_extraction_status()
        self._show_volume_warning()
        self._show_lesions()
        self.summary.refresh()
        self.findings.refresh()
        model = self.session.selection.model
        ui.findingsGroup.visible = bool(self.findings.fields)
        ui.findingsGroup.title = "Criteria and findings" if model and model.is_guideline else "Findings"
        self._show_all_absent_button(bool(has_patient))
        prediction = results.prediction.value
        ui.overrideCheck.checked = bool(self.settings.allowed_warnings)
        ui.overrideCheck.visible = ui.overrideCheck.checked or bool(prediction and prediction.overridable)
        ui.reportButton.enabled = not self.report_job_status.running
        ui.copyButton.enabled = results.measurements.value is not None and not results.summary_stale

    def _show_all_absent_button(self, has_patient: bool) -> None:
        """Name on the button, or in its tooltip, everything that pressing it would state."""
        button = self.ui.allAbsentButton
        values = self.findings.get_absent_values()
        button.visible = has_patient and bool(values)
        bound = values.pop(DUCT_INPUT, "").removeprefix("<")
        titles = "; ".join(map(self.findings.get_input_title, values))
        button.text = f"All absent, and main duct under {bound} mm" if bound else "All absent"
        button.toolTip = format_tooltip(
            titles and f"State that these findings are absent: {titles}.",
            bound and f"State that the main duct is under {bound} mm. A measured calibre takes precedence.",
        )

    def _show_extraction_status(self) -> None:
        features = self.session.results.features
        job_status = self.job_status
        if features.job:
            if features.job is not job_status.job:
                job_status.track_job(features.job, "Measuring")
        elif features.error and not self.session.results.has_typed_sizes_only:
            job_status.show_error(features.error)
        elif job_status.error is not None and self.settings.extracted:
            job_status.show_message("")

    def _show_volume_warning(self) -> None:
        """Warn if the slice views show none of the CTs that are measured."""
        selection = self.session.selection
        volume = selection.main_volume
        displayed_volumes = slice_views.get_displayed_volumes()
        is_hidden = bool(volume and displayed_volumes) and set(displayed_volumes).isdisjoint(
            selection.volumes.values()
        )
        self.ui.otherVolumeRow.visible = is_hidden
        if volume and is_hidden:
            self.ui.otherVolumeLabel.text = (
                f"The views show '{displayed_volumes[0].GetName()}', but '{volume.GetName()}' is measured."
            )

    def _show_lesions(self) -> None:
        measurements = self.session.results.measurements.value
        lesions = measurements.lesions if measurements else ()
        items = [("", "The largest, or as the protocol says", "")]
        for lesion in lesions:
            details = ", ".join(filter(None, (lesion.location, f"{lesion.volume_ml:.1f} mL")))
            items.append((lesion.lesion_id, f"Lesion {lesion.lesion_id} ({details})", ""))
        lesion_id = self.settings.lesion_id
        if lesion_id and all(lesion.lesion_id != lesion_id for lesion in lesions):
            items.append((lesion_id, f"Lesion {lesion_id}", ""))
        fill_combo(self.ui.lesionCombo, items, lesion_id)
        set_row_visible(self.ui.lesionCombo, len(lesions) > 1 or bool(lesion_id))

    def _toggle_override(self) -> None:
        prediction = self.session.results.prediction.value
        codes = prediction.overridable if prediction and self.ui.overrideCheck.checked else ()
        self.session.update_settings(allowed_warnings=codes)

    def _copy_paragraph(self) -> None:
        results = self.session.results
        measurements = results.measurements.current_value
        preamble = ""
        if measurements and (lesion_id := self.settings.lesion_id):
            preamble = f"Measurements of lesion {lesion_id} of {len(measurements.lesions)}. "
            measurements = replace(measurements, lesions=())
        slicer.app.clipboard().setText(
            preamble + format_case_paragraph(measurements, results.prediction.current_value)
        )
        self.report_job_status.show_message("Copied a paragraph for your notes.")

    def _write_report(self) -> None:
        session = self.session
        selection = session.selection
        results = session.results
        model = selection.require_model() if selection.model_name else None
        if model:
            case = selection.get_model_case_nodes(model, second_reader=True)
        else:
            case = selection.get_all_lesion_nodes(results.get_measurement_protocol())
        path = ask_path("Write the case report", name_filter="Web pages (*.html)", save_as="case-report.html")
        if path is None:
            return

        def open_report(report_path: Path) -> str:
            open_in_desktop(report_path)
            return f"Wrote {report_path.name}."

        job = session.logic.startCaseReport(
            case,
            model,
            path,
            results.get_clinical_values(model) if model else None,
            perturb=bool(model and model.protocol),
            title=self.settings.case_id.strip(),
            protocol=selection.protocol,
            growth=session.follow_up.get_current_growth(),
            allow=self.settings.allowed_warnings,
            warnings=list_warnings(results.features.current_value),
            overwrite=True,  # The file dialog has already asked before replacing a file.
        )
        self.report_job_status.track_job(job, "Writing the report", open_report)
