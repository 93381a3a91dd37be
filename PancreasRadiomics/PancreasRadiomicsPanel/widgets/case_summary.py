"""The summary of one patient: the result, then the measurements behind it, then the warnings."""

from typing import Any

import qt

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.modelling.scoring.prediction import Prediction
from PancreasRadiomicsLib.protocol.titles import describe_column
from PancreasRadiomicsLib.reports.key_measurements import describe_lesions, list_warnings
from PancreasRadiomicsLib.results import Features

from ..error_formatting import format_case_error
from ..state.result_cache import ResultCache
from ..state.session import PanelSession
from ..views.measurement_lines import MeasurementLineDisplay
from .forms import (
    WARNING_STYLE,
    capitalize_first,
    format_bullets,
    format_count,
    format_tooltip,
    load_form,
    set_label_text,
    set_muted,
    set_stale_text,
)
from .measurement_table import format_rif_table, format_size_table

_HEADLINE_FONT_SCALE = 1.5
#: The height of the Segment Editor's summary, in lines of text.
_LIVE_LINE_COUNT = 11
#: The Segment Editor's summary is marked as out of date only if its update takes longer, to avoid flicker.
_LIVE_STALE_DELAY_MS = 300


def format_staleness(*caches: ResultCache[Any]) -> str:
    """Say that displayed results no longer match the scene, or return "" if they do."""
    if not any(cache.stale and cache.value is not None for cache in caches):
        return ""
    return "Out of date. Updating..." if any(cache.job for cache in caches) else "Out of date: press Extract."


def get_prediction_error(cache: ResultCache[Prediction]) -> Exception | None:
    """Return why there is no score: the job failed, or the model withheld it."""
    if cache.value and cache.value.error:
        return InputError.from_dict(cache.value.error)
    return cache.error


class CaseSummaryWidget:
    """Displays the session's latest results.

    With `live`, it is the Segment Editor's version, which is wide and has a fixed height, so that the slice
    views never move during a stroke.
    """

    def __init__(self, session: PanelSession, *, live: bool = False) -> None:
        self.widget, self.ui = load_form("Summary")
        self._session = session
        self._live = live
        ui = self.ui
        self._lines = MeasurementLineDisplay(session, self._show_line_error)
        font = qt.QFont(ui.headlineLabel.font)
        font.setPointSizeF(font.pointSizeF() * _HEADLINE_FONT_SCALE)
        ui.headlineLabel.font = font
        set_muted(ui.sourceLabel)
        ui.warningsLabel.styleSheet = f"padding: 2px; {WARNING_STYLE}"
        for label in (ui.sizesLabel, ui.rifLabel):
            label.connect("linkHovered(QString)", self._show_definition)
        ui.sizesLabel.connect("linkActivated(QString)", self._lines.show_line)
        self._value_labels = ui.values.findChildren(qt.QLabel)
        self._is_current = False
        self._stale_timer = qt.QTimer(self.widget)
        self._stale_timer.setSingleShot(True)
        self._stale_timer.connect("timeout()", session.schedule_refresh)
        if live:
            self._arrange_for_editor()

    def refresh(self) -> None:
        results = self._session.results
        ui = self.ui
        caches: list[ResultCache[Any]] = [
            results.measurements,
            results.guideline_features,
            results.prediction,
        ]
        stale_text = format_staleness(*caches)
        is_updating = bool(stale_text) and any(cache.job for cache in caches)
        if self._live and is_updating and self._is_current:
            self._stale_timer.start(_LIVE_STALE_DELAY_MS)
        self._is_current = not stale_text
        if is_updating and self._stale_timer.isActive():
            return
        self._stale_timer.stop()
        measurements = results.measurements.value
        warnings = self._list_warnings()
        # The status line stays when all is current, so that nothing moves under the mouse after a stroke.
        set_stale_text(ui.staleLabel, stale_text, self._format_status(warnings))
        for label in self._value_labels:
            label.enabled = not stale_text
        self._show_result()
        lesion_id = self._session.state.settings.lesion_id
        set_label_text(ui.lesionsLabel, _describe_lesions(measurements, lesion_id) if measurements else "")
        set_label_text(ui.sizesLabel, format_size_table(measurements) if measurements else "")
        set_label_text(ui.rifLabel, format_rif_table(measurements) if measurements else "")
        set_label_text(ui.warningsLabel, format_bullets(warnings))

    def add_widgets(self, *widgets: qt.QWidget) -> None:
        """Insert `widgets` above the Segment Editor's summary."""
        for index, widget in enumerate(widgets):
            self._content.layout().insertWidget(index, widget)

    def _arrange_for_editor(self) -> None:
        """Put the status beside the result and the tables beside each other, above all remaining text."""
        ui = self.ui
        for index, labels in enumerate(((ui.headlineLabel, ui.staleLabel), (ui.sizesLabel, ui.rifLabel))):
            row = qt.QHBoxLayout()
            row.spacing = self.widget.fontMetrics().height()
            for label in labels:
                label.parent().layout().removeWidget(label)
                row.addWidget(label, 1, qt.Qt.AlignTop)
            ui.values.layout().insertLayout(index, row)
        self.widget.layout().setContentsMargins(6, 0, 6, 0)
        self._content = self.widget
        self._content.layout().addStretch(1)
        self.widget = qt.QScrollArea()
        self.widget.frameShape = qt.QFrame.NoFrame
        self.widget.widgetResizable = True
        self.widget.horizontalScrollBarPolicy = qt.Qt.ScrollBarAlwaysOff
        self.widget.setWidget(self._content)
        self.widget.setFixedHeight(_LIVE_LINE_COUNT * (self.widget.fontMetrics().height() + 2))

    def _format_status(self, warnings: list[str]) -> str:
        if self._session.results.measurements.value is None:
            return ""
        status = "Up to date with the segmentation."
        return f"{status} {format_count(len(warnings), 'warning')} below." if warnings else status

    def _show_result(self) -> None:
        results = self._session.results
        ui = self.ui
        error = get_prediction_error(results.prediction)
        prediction = None if error else results.prediction.value
        # The panel displays the error of the feature extraction under the Extract button.
        displayed_errors = [] if self._live else [str(results.features.error)]
        if results.has_typed_sizes_only:
            displayed_errors.append(str(results.measurements.error))
        lines = _list_statements(prediction, compact=self._live) if prediction else []
        headline = capitalize_first(prediction.headline) if prediction else ""
        headline = "No score" if error else headline
        for cause in (error, results.measurements.error):
            if cause and str(cause) not in displayed_errors:
                displayed_errors.append(str(cause))
                lines.append(format_case_error(cause))
        set_label_text(ui.headlineLabel, headline)
        set_label_text(ui.statementsLabel, "\n".join(filter(None, lines)))
        provenance = (prediction.derived_from, *prediction.notices) if prediction else ()
        set_label_text(ui.sourceLabel, " ".join(provenance))

    def _list_warnings(self) -> list[str]:
        """List the quality warnings of everything that is displayed, each once."""
        results = self._session.results
        features = None if self._live else results.features.current_value
        warnings = list_warnings(results.prediction.value, results.measurements.value, features)
        if prediction := results.prediction.value:
            warnings += _list_input_warnings(prediction)
        if features and features.reasons:
            counts = f"{len(features.reasons):,} of {len(features):,}"
            first_reason, *other_reasons = set(features.reasons.values())
            reason = ". The table under Features says why" if other_reasons else f", since {first_reason}"
            warnings.append(f"Features without a value: {counts}{reason.removesuffix('.')}.")
        return warnings

    def _show_definition(self, column: str) -> None:
        description = describe_column(column)
        measurements = self._session.results.measurements.value
        text = ""
        if description and measurements:
            hint = "Click to show where it was measured." if description.unit == "mm" else ""
            reason = measurements.reasons.get(column, "")
            text = format_tooltip(description.title, description.formula, reason, hint, column)
        qt.QToolTip.showText(qt.QCursor.pos(), text)

    def _show_line_error(self, error: Exception) -> None:
        qt.QToolTip.showText(qt.QCursor.pos(), format_tooltip(format_case_error(error)))


def _list_statements(prediction: Prediction, *, compact: bool) -> list[str]:
    """List what supports the headline. For a guideline, the checklist shows the remaining criteria."""
    guideline = prediction.guideline
    if guideline is None:
        return [] if compact and prediction.call else [*prediction.statements, prediction.robustness]
    lines = []
    for level in guideline.levels:
        present = [row.title for row in guideline.criteria if row.level == level and row.state == "present"]
        if present:
            lines.append(f"{capitalize_first(level)} ({len(present)}): {'; '.join(present)}.")
    if guideline.unknown_count:
        lines.append(f"Unknown, and not counted as absent: {guideline.unknown_count} of the criteria.")
    return lines if compact else [*lines, guideline.surveillance, *prediction.caveats, prediction.robustness]


def _list_input_warnings(prediction: Prediction) -> list[str]:
    warnings = []
    if prediction.out_of_range:
        count = format_count(len(prediction.out_of_range), "input")
        warnings.append(f"Outside the model's training range: {count}. See Model details.")
    if prediction.missing and not prediction.guideline and not prediction.error:
        warnings.append(f"No value for {format_count(len(prediction.missing), 'input')}. See Model details.")
    return warnings


def _describe_lesions(measurements: Features, lesion_id: str) -> str:
    if lesion_id:
        return f"These values describe lesion {lesion_id} of {len(measurements.lesions)}."
    return describe_lesions(measurements)
