"""Cohort, step 3: validate the selected model on other patients, or score them."""

from pathlib import Path

from PancreasRadiomicsLib.cohort.summary import DiscoverySummary
from PancreasRadiomicsLib.modelling.evaluation.result import Evaluation
from PancreasRadiomicsLib.modelling.scoring.prediction import summarize_input_warnings

from ..state.session import PanelSession
from ..state.study import TableScores, suggest_results_directory
from ..widgets.cohort.case_source import CaseSourceField, format_discovery
from ..widgets.forms import fill_combo, format_count, make_combo_items, open_in_desktop
from ..widgets.model_selector import format_model_title
from .modelling import ModellingSection


class ValidationSection(ModellingSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "Validation")
        ui = self.ui
        self._source_field = CaseSourceField(ui, self.job_status, self._select_cases)
        self.bind_settings(
            external_table_path=ui.tablePath,
            external_id_column=ui.idColumnEdit,
            external_outcome_column=ui.outcomeCombo,
            external_positive_classes=ui.positiveCombo,
            external_patient_column=ui.patientCombo,
            recalibrate=ui.recalibrateCheck,
        )
        self.job_status.connect_button(ui.validateButton, self._validate_model)
        self.job_status.connect_button(ui.scoreButton, self._score_cases)
        self.job_status.connect_button(
            ui.reportButton, lambda: open_in_desktop(Path(self.settings.validation_report_path))
        )

    @property
    def outcome_column(self) -> str:
        """The selected outcome, or else the training outcome if this table has that column too."""
        names = (self.settings.external_outcome_column, self.settings.outcome_column)
        return next((name for name in names if name in self.clinical_table.columns), "")

    def refresh(self) -> None:
        super().refresh()
        if not self.is_displayed:
            return
        ui = self.ui
        settings = self.settings
        self.watch_clinical_table(self.study.external_source)
        self._source_field.show_path(settings.external_case_list_path)
        ui.modelLabel.text = (
            f"Model, as selected under Case: {format_model_title(self.session.selection.model_name)}"
        )
        columns = self.clinical_table.clinical_columns
        fill_combo(ui.outcomeCombo, make_combo_items(columns, "Select..."), self.outcome_column)
        self.fill_values_combo(
            "external_positive_classes", ui.positiveCombo, self.list_classes(self.outcome_column)
        )
        self.fill_patient_combo(
            "external_patient_column", [name for name in columns if name != self.outcome_column]
        )
        for widget in (ui.validateButton, ui.scoreButton, ui.casesEdit, ui.directoryButton, ui.listButton):
            widget.enabled = not self.session.study_running
        ui.reportButton.enabled = bool(settings.validation_report_path)
        if not settings.validation_report_path:
            self.evaluation_view.show_evaluation(None)

    def _select_cases(self, path: Path) -> None:
        session = self.session

        def use_case_list(summary: DiscoverySummary) -> str:
            session.update_settings(
                external_case_list_path=str(summary.out), external_image_directory=str(path)
            )
            return format_discovery(summary)

        output_directory = self.settings.output_directory or str(suggest_results_directory(path, ""))
        session.update_settings(validation_report_path="", output_directory=output_directory)
        if path.is_dir():
            job = self.study.start_discovery(path, "external-cases")
            self.job_status.track_job(job, "Looking for cases", use_case_list)
        else:
            self.job_status.discard_job()
            session.update_settings(external_case_list_path=str(path), external_image_directory="")

    def _validate_model(self) -> None:
        session = self.session
        model = session.selection.require_model()
        protocol = session.selection.protocol

        def show_evaluation(evaluation: Evaluation) -> str:
            self.evaluation_view.show_evaluation(evaluation)
            session.update_settings(validation_report_path=str(evaluation.report))
            if evaluation.recalibrated_model is None:
                return ""
            model_path = Path(self.settings.validation_report_path).with_name("model.json")
            session.update_settings(model_paths=(str(model_path), *self.settings.model_paths))
            return (
                "The recalibrated model is now listed under Case. These figures are for the unchanged model."
            )

        self.job_status.track_writing_job(
            lambda overwrite: session.track_study_job(
                self.study.start_validation(model, protocol, self.outcome_column, overwrite)
            ),
            "Validating",
            show_evaluation,
        )
        session.update_settings(validation_report_path="")

    def _score_cases(self) -> None:
        session = self.session
        model = session.selection.require_model()
        protocol = session.selection.protocol
        output_path = self.study.find_unused_path("predictions", ".csv")

        def describe_scores(scores: TableScores) -> str:
            predictions, notes = scores
            scored_count = sum(not prediction.error for prediction in predictions.values())
            lines = [
                f"Scored {scored_count:,} of {format_count(len(predictions), 'case')}, in {output_path.name}."
            ]
            if scored_count < len(predictions):
                lines.append("Its column 'error' says why the other scores were withheld.")
            lines += [*notes, *summarize_input_warnings(list(predictions.values()))]
            return "\n".join((*lines, model.card.derived_from, *model.card.all_notices))

        self.job_status.track_writing_job(
            lambda overwrite: session.track_study_job(
                self.study.start_scoring(model, protocol, output_path, overwrite)
            ),
            "Scoring",
            describe_scores,
        )
