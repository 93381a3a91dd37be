"""The base class of the training and validation sections."""

from collections.abc import Sequence

import qt

from PancreasRadiomicsLib.modelling.scoring.card import is_missing_value, normalize_category

from ..error_formatting import format_clinical_table_error, format_cohort_error
from ..state.session import PanelSession
from ..state.study import CohortSource, StudyRunner
from ..widgets.cohort.evaluation_view import EvaluationView
from ..widgets.cohort.table_watcher import TableWatcher
from ..widgets.forms import ComboItem, fill_checkable_combo, fill_combo, make_combo_items, set_row_visible
from .base import PanelSection

_MAX_LISTED_CLASSES = 50


class ModellingSection(PanelSection):
    """A form with a clinical table, a job status and an evaluation view."""

    def __init__(self, session: PanelSession, form_name: str) -> None:
        super().__init__(session, form_name)
        ui = self.ui
        self.job_status = self.add_job_status(ui.statusContainer, format_cohort_error)
        table_status = self.add_job_status(ui.tableStatusContainer, format_clinical_table_error)
        self.clinical_table = TableWatcher(table_status, "clinical table")
        self.evaluation_view = EvaluationView(ui.evaluationContainer)

    @property
    def study(self) -> StudyRunner:
        return StudyRunner(self.session.logic, self.settings)

    @property
    def is_displayed(self) -> bool:
        return not (self.widget.collapsed or self.settings.collapsed.get("cohortSection", True))

    def watch_clinical_table(self, source: CohortSource) -> None:
        self.clinical_table.watch_file(
            self.study, source.table_path or source.case_list_path, source.id_column
        )
        set_row_visible(self.ui.idColumnEdit, bool(source.image_directory and source.table_path))

    def list_classes(self, column: str) -> list[str]:
        """List the distinct values of `column`, in one spelling each."""
        table = self.clinical_table.table
        cells = dict.fromkeys(table.get_text(column)) if table and column in table.columns else ()
        spellings = {normalize_category(cell): cell for cell in cells if not is_missing_value(cell)}
        return sorted(spellings.values(), key=str.casefold)[:_MAX_LISTED_CLASSES]

    def fill_option_combo(self, setting_name: str, combo: qt.QComboBox, items: Sequence[ComboItem]) -> None:
        """List `items`, and reset the setting if it is not among them, so that what is shown is what runs."""
        if all(value != getattr(self.settings, setting_name) for value, _, _ in items):
            self.session.state.update_settings(**{setting_name: ""})
        fill_combo(combo, items, getattr(self.settings, setting_name))

    def fill_column_combo(
        self, setting_name: str, combo: qt.QComboBox, columns: Sequence[str], empty_text: str
    ) -> None:
        """Like `fill_option_combo`, but keep the setting while the table is being read."""
        value = getattr(self.settings, setting_name)
        listed_columns = [value] if value and not self.clinical_table.table else columns
        self.fill_option_combo(setting_name, combo, make_combo_items(listed_columns, empty_text))

    def fill_patient_combo(self, setting_name: str, columns: Sequence[str]) -> None:
        value = getattr(self.settings, setting_name)
        listed_columns = columns if self.clinical_table.table or value in ("", "case_id") else [value]
        items = [("", "Automatic", ""), ("case_id", "Every case is another patient", "")]
        self.fill_option_combo(
            setting_name, self.ui.patientCombo, [*items, *make_combo_items(listed_columns)]
        )

    def fill_values_combo(self, setting_name: str, combo: qt.QComboBox, values: Sequence[str]) -> None:
        """List `values` in a checkable combo box, and uncheck any that the table no longer has."""
        checked = getattr(self.settings, setting_name)
        if not self.clinical_table.table:
            values = checked
        elif not set(checked) <= set(values):
            checked = tuple(value for value in checked if value in values)
            self.session.state.update_settings(**{setting_name: checked})
        fill_checkable_combo(combo, make_combo_items(values), checked)
