"""The result of training or validation: a table of figures, and ROC and calibration plots."""

import html

import qt

from PancreasRadiomicsLib.modelling.evaluation.result import MEASURE_TITLES, Curve, Evaluation, PerformanceRow
from PancreasRadiomicsLib.modelling.evaluation.schema import Estimate

from ...views.colours import SERIES_COLOURS
from ..forms import (
    WARNING_STYLE,
    format_bullets,
    format_grid,
    format_legend,
    load_form,
    set_label_text,
    set_muted,
)
from ..line_chart import ChartAxis, ChartSeries, LineChart

_CHART_HEIGHT_PX = 180
#: The measures that fit the dock. The report has the others.
_MEASURES = ("auc", "sensitivity", "specificity")


class EvaluationView:
    """Displays an `Evaluation` inside `container`, which is hidden while there is none."""

    def __init__(self, container: qt.QWidget) -> None:
        self.widget, self.ui = load_form("Evaluation")
        self.roc_chart = LineChart(_CHART_HEIGHT_PX, has_diagonal=True)
        self.calibration_chart = LineChart(_CHART_HEIGHT_PX, has_markers=True, has_diagonal=True)
        self._container = container
        for chart in (self.roc_chart, self.calibration_chart):
            self.ui.chartRow.layout().addWidget(chart)
        set_muted(self.ui.sourceLabel)
        self.ui.warningsLabel.styleSheet = f"padding: 2px; {WARNING_STYLE}"
        container.layout().addWidget(self.widget)
        container.visible = False

    def show_evaluation(self, evaluation: Evaluation | None) -> None:
        self._container.visible = evaluation is not None
        if evaluation is None:
            return
        ui = self.ui
        ui.headlineLabel.text = evaluation.headline
        set_label_text(ui.warningsLabel, format_bullets(evaluation.warnings))
        ui.tableLabel.text = _format_table(evaluation.rows)
        roc_curves = evaluation.roc_curves[: len(SERIES_COLOURS)]
        self.roc_chart.set_series(
            _to_series(roc_curves), ChartAxis("1 - specificity"), ChartAxis("Sensitivity")
        )
        calibration_curves = _to_series(evaluation.calibration_curves)
        self.calibration_chart.set_series(
            calibration_curves, ChartAxis("Predicted risk"), ChartAxis("Observed risk")
        )
        titles = [curve.title for curve in roc_curves]
        set_label_text(ui.legendLabel, format_legend(zip(titles, SERIES_COLOURS, strict=False)))
        ui.notesGroup.visible = bool(evaluation.notes)
        ui.notesGroup.title = f"Notes ({len(evaluation.notes)})"
        ui.notesLabel.text = format_bullets(evaluation.notes)
        ui.sourceLabel.text = " ".join((evaluation.card.derived_from, *evaluation.card.all_notices))


def _to_series(curves: list[Curve]) -> list[ChartSeries]:
    return [ChartSeries(curve.title, curve.x, curve.y) for curve in curves]


def _format_table(rows: list[PerformanceRow]) -> str:
    header = "".join(f'<td align="center"><i>{MEASURE_TITLES[measure]}</i></td>' for measure in _MEASURES)
    lines = [f"<tr><td><i>With 95% intervals</i></td>{header}</tr>"]
    for row in rows:
        cells = "".join(
            f'<td align="center">{_format_estimate(row.estimates.get(name))}</td>' for name in _MEASURES
        )
        title = html.escape(row.title)
        lines.append(f"<tr><td>{f'<b>{title}</b>' if row.group == 'model' else title}</td>{cells}</tr>")
    return format_grid(lines)


def _format_estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return "&ndash;"
    if estimate.low is None:
        return f"{estimate.value:.2f}"
    return f"{estimate.value:.2f}<br><small>{estimate.low:.2f}&nbsp;to&nbsp;{estimate.high:.2f}</small>"
