"""The model's clinical inputs. For a guideline, they form a checklist of its criteria."""

import html
import math
from collections.abc import Mapping
from functools import partial

import qt

from PancreasRadiomicsLib.modelling.scoring.card import ModelInput
from PancreasRadiomicsLib.modelling.scoring.kinds.rule import Criterion, Guideline
from PancreasRadiomicsLib.modelling.scoring.output import CriterionResult
from PancreasRadiomicsLib.modelling.serialization.model_file import Model
from PancreasRadiomicsLib.protocol.schema import parse_dataclass

from ..state.session import PanelSession
from .dock_fit import keep_screen_position, scroll_into_view
from .forms import capitalize_first, create_label, format_tooltip
from .input_fields import FINDING_BUTTON_STYLE, InputField, NumberField, create_input_field

#: The guidelines' input for a typed calibre of the main duct.
DUCT_INPUT = "duct_mm"
#: Each state has its own symbol, so that it does not depend on colour.
_STATE_SYMBOLS = {
    "present": '<span style="color: #e0452b">&#9679;</span>',
    "absent": "&#9675;",
    "unknown": "<b>?</b>",
}


class _CriterionRow:
    """A criterion's state, title and measured value. Without a field of its own, it names the state too."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.symbol_label = create_label(rich=True)
        self.symbol_label.setFixedWidth(self.symbol_label.fontMetrics().height())
        self.title_label = create_label(rich=True)
        self.state_label = qt.QLabel()
        self.state = ""

    def show_result(self, result: CriterionResult | None) -> None:
        self.state = result.state if result else "unknown"
        text = html.escape(capitalize_first(self.title))
        if result and result.detail:
            text += f" ({html.escape(result.detail).replace(' ', '&nbsp;')})"
        self.symbol_label.text = _STATE_SYMBOLS[self.state]
        self.title_label.text = f"<b>{text}</b>" if self.state == "present" else text
        self.state_label.text = self.state.capitalize()


class FindingsForm:
    """Builds a field for each input in `container`, and for optional measurements in `optional_container`."""

    def __init__(self, session: PanelSession, container: qt.QWidget, optional_container: qt.QWidget) -> None:
        self.fields: dict[str, InputField] = {}
        self.criteria: dict[str, _CriterionRow] = {}
        self._session = session
        self._containers = (container, optional_container)
        self._forms: list[qt.QWidget] = []
        self._model: Model | None = None
        #: The lowest threshold of any criterion, by feature.
        self._thresholds: dict[str, float] = {}
        optional_container.visible = False

    def refresh(self) -> None:
        session = self._session
        model = session.selection.model
        if model is not self._model:
            self._model = model
            self._build(model)
        values = session.state.settings.clinical_values
        for name, field in self.fields.items():
            field.set_value(values.get(name, ""))
        criteria = self._get_criteria()
        results = {criterion.title: criterion for criterion in criteria}
        for title, row in self.criteria.items():
            row.show_result(results.get(title))
        self._show_measured_sizes()

    def get_input_title(self, name: str) -> str:
        return next(item.title for item in (self._model.inputs if self._model else ()) if item.name == name)

    def get_absent_values(self) -> dict[str, str]:
        """Return the entries that make a guideline's unknown criteria absent.

        They are "no" for each unanswered finding and, for a main duct of unknown calibre, the upper bound
        below which it meets no criterion.
        """
        if self._model is None or not self._model.is_guideline:
            return {}
        values = self._session.state.settings.clinical_values
        # A measurement, such as the growth rate, may already decide a finding.
        decided = {
            row.finding
            for row in self._get_criteria()
            if row.inputs == (row.finding,) and row.state != "unknown"
        }
        names = (finding.name for finding in self._model.clinical_inputs)
        absent_values = {name: "no" for name in names if not values.get(name) and name not in decided}
        features: Mapping[str, float] = self._session.results.guideline_features.value or {}
        for size, _ in self._list_size_fields():
            is_unknown = not values.get(size.name) and math.isnan(features.get(size.replaces, math.nan))
            if size.name == DUCT_INPUT and is_unknown and (threshold := self._thresholds.get(size.replaces)):
                absent_values[size.name] = f"<{threshold:g}"
        return absent_values

    def mark_unknown_absent(self) -> None:
        """Enter `get_absent_values`, and focus the first size that is still needed."""
        session = self._session
        values = session.state.settings.clinical_values | self.get_absent_values()
        session.update_settings(clinical_values=values, extracted=True)
        criteria = self._get_criteria()
        unknown_inputs = {name for row in criteria if row.state == "unknown" for name in row.inputs}
        for size, field in self._list_size_fields():
            if size.replaces in unknown_inputs:
                field.edit.setFocus()
                scroll_into_view(field.widget)
                return

    def _get_criteria(self) -> tuple[CriterionResult, ...]:
        prediction = self._session.results.prediction.value
        return prediction.guideline.criteria if prediction and prediction.guideline else ()

    def _list_size_fields(self) -> list[tuple[ModelInput, NumberField]]:
        sizes = [size for size in (self._model.measurement_inputs if self._model else ()) if size.replaces]
        return [(size, field) for size in sizes if isinstance(field := self.fields[size.name], NumberField)]

    def _show_measured_sizes(self) -> None:
        features: Mapping[str, float] = self._session.results.guideline_features.value or {}
        for size, field in self._list_size_fields():
            value = features.get(size.replaces, float("nan"))
            placeholder = f"{value:.1f}" if value > 0 else "Not visible" if value == 0 else "Not measured"
            field.edit.placeholderText = placeholder

    def _build(self, model: Model | None) -> None:
        for form in self._forms:
            form.setParent(None)
        self._forms = [_create_form() for _ in self._containers]
        self.fields = {}
        self.criteria = {}
        self._thresholds = {}
        grid, optional_grid = (form.layout() for form in self._forms)
        measurements = model.measurement_inputs if model else ()
        if model and model.is_guideline:
            self._add_checklist(grid, model)
        for model_input in (*(model.clinical_inputs if model else ()), *measurements):
            if model_input.name not in self.fields:
                is_optional = model_input in measurements and not model_input.replaces
                self._add_input_row(optional_grid if is_optional else grid, model_input)
        for container, form in zip(self._containers, self._forms, strict=True):
            container.layout().addWidget(form)
        self._containers[1].visible = optional_grid.count() > 0

    def _add_checklist(self, grid: qt.QGridLayout, model: Model) -> None:
        findings = {finding.name: finding for finding in model.clinical_inputs}
        for level in parse_dataclass(Guideline, model.parameters).levels:
            _add_heading(grid, capitalize_first(level.call))
            for criterion in level.criteria:
                for condition in criterion.conditions:
                    if threshold := condition.at_least or condition.above:
                        lowest = self._thresholds.get(condition.input, threshold)
                        self._thresholds[condition.input] = min(lowest, threshold)
                if not criterion.fallback:
                    self._add_criterion_row(grid, criterion, findings)
        _add_heading(grid, "Nodule and sizes (a typed size replaces the measured one)")

    def _add_criterion_row(
        self, grid: qt.QGridLayout, criterion: Criterion, findings: dict[str, ModelInput]
    ) -> None:
        row = self.criteria[criterion.title] = _CriterionRow(criterion.title)
        finding = findings.get(criterion.conditions[0].input) if len(criterion.conditions) == 1 else None
        control = row.state_label
        if finding and finding.name not in self.fields:
            control = self._create_field(finding)
            row.title_label.toolTip = format_tooltip(finding.description, finding.name)
        _add_row(grid, row.symbol_label, row.title_label, control)

    def _add_input_row(self, grid: qt.QGridLayout, model_input: ModelInput) -> None:
        label = create_label(model_input.title + (f" ({model_input.unit})" if model_input.unit else ""))
        label.toolTip = format_tooltip(model_input.description, model_input.name)
        _add_row(grid, None, label, self._create_field(model_input))

    def _create_field(self, model_input: ModelInput) -> qt.QWidget:
        field = create_input_field(model_input, partial(self._set_value, model_input.name))
        field.widget.toolTip = format_tooltip(model_input.description)
        self.fields[model_input.name] = field
        return field.widget

    def _set_value(self, name: str, value: str) -> None:
        session = self._session
        # The result above the form changes its height, which would move the field from under the mouse.
        with keep_screen_position(self.fields[name].widget):
            session.update_settings(clinical_values={**session.state.settings.clinical_values, name: value})


def _create_form() -> qt.QWidget:
    form = qt.QWidget()
    grid = qt.QGridLayout(form)
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setSpacing(2)
    grid.setColumnStretch(1, 1)
    form.styleSheet = FINDING_BUTTON_STYLE
    return form


def _add_heading(grid: qt.QGridLayout, text: str) -> None:
    grid.addWidget(create_label(f"<i>{html.escape(text)}</i>", rich=True), grid.rowCount(), 0, 1, 3)


def _add_row(grid: qt.QGridLayout, symbol: qt.QLabel | None, label: qt.QLabel, control: qt.QWidget) -> None:
    row = grid.rowCount()
    if symbol:
        grid.addWidget(symbol, row, 0)
    grid.addWidget(label, row, 1)
    grid.addWidget(control, row, 2, qt.Qt.AlignRight)
