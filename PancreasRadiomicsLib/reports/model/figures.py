"""The figures of a model report, drawn from the content of metrics.json."""

import math
from collections.abc import Mapping
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...modelling.evaluation.result import make_roc_curve
from ...modelling.evaluation.schema import Calibration, ClassCurves, Metrics, Performance
from ..page import COLOURS, create_figure, escape_label, render_svg
from .blocks import FigureBlock
from .tables import PARAMETER_TITLES

_MAX_CURVES = len(COLOURS)
_MAX_BARS = 20
_MAX_TUNING_PANELS = 8
_MAX_LABEL_LENGTH = 60
_GUIDE_COLOUR = "0.6"
_SMALL_FONT_SIZE = 8
_TICKS = (0, 0.25, 0.5, 0.75, 1)


def draw_performance(
    name: str, result: Performance, baselines: Mapping[str, Performance]
) -> FigureBlock | None:
    """Draw the ROC, calibration and decision curves. With two classes, the baselines are drawn too."""
    class_curves = result.get("curves", {})
    if not class_curves:
        return None
    is_multiclass = len(class_curves) > 1
    series: dict[str, ClassCurves] = dict(class_curves)
    if not is_multiclass:
        models = {"Model": result, **baselines}
        series = {
            title: curves for title, model in models.items() for curves in model.get("curves", {}).values()
        }
    figure = _create_fixed_figure(10, 3.4, left=0.06, right=0.985, bottom=0.14, top=0.92, wspace=0.33)
    roc_axes, calibration_axes, decision_axes = figure.subplots(1, 3)
    max_benefit = 0.01
    for index, (colour, (title, curves)) in enumerate(zip(cycle(COLOURS), series.items())):
        is_primary = is_multiclass or index == 0
        width = 1.8 if is_primary else 1
        _plot_roc(roc_axes, title, curves["roc"], curves["auc"], colour, width)
        decision = curves["decision"]
        decision_axes.plot(decision["thresholds"], decision["model"], color=colour, linewidth=width)
        max_benefit = max(max_benefit, *decision["model"], *decision["all"])
        if is_primary:
            _plot_calibration(calibration_axes, curves["calibration"], colour)
            decision_axes.plot(
                decision["thresholds"], decision["all"], "--", linewidth=1,
                color=colour if is_multiclass else "0.4", label=None if index else "Treat all",
            )  # fmt: skip
    _format_unit_square(roc_axes, "ROC curve", "1 \N{MINUS SIGN} specificity", "Sensitivity")
    roc_axes.legend(fontsize=_SMALL_FONT_SIZE, frameon=False, loc="lower right")
    _format_unit_square(calibration_axes, "Calibration", "Predicted probability", "Observed fraction")
    decision_axes.axhline(0, label="Treat none", color=_GUIDE_COLOUR, linestyle=":", linewidth=1)
    decision_axes.set(
        title="Decision curve", xlabel="Threshold probability", ylabel="Net benefit", xticks=_TICKS
    )
    decision_axes.set(xlim=(0, 1), ylim=(-0.25 * max_benefit, 1.1 * max_benefit))
    decision_axes.legend(fontsize=_SMALL_FONT_SIZE, frameon=False, loc="upper right")
    return _make_block(name, "ROC curve, calibration curve and decision curve", figure)


def draw_roc_comparison(name: str, title: str, results: Mapping[str, Performance]) -> FigureBlock | None:
    """Draw the ROC curves of `results`. If there are too many, those with the highest AUC are drawn."""
    results = {row_title: result for row_title, result in results.items() if "roc" in result}
    if len(results) < 2:
        return None
    first_title, *other_titles = results
    best_titles = sorted(other_titles, key=lambda row_title: -(results[row_title]["auc"] or 0))[
        : _MAX_CURVES - 1
    ]
    titles = [first_title, *(row_title for row_title in other_titles if row_title in best_titles)]
    figure = _create_fixed_figure(9, 3.9, left=0.075, right=0.425, bottom=0.13, top=0.93)
    axes = figure.subplots()
    for colour, row_title in zip(COLOURS, titles, strict=False):
        _plot_roc(axes, row_title, results[row_title]["roc"], results[row_title]["auc"], colour, 1.3)
    _format_unit_square(axes, title, "1 \N{MINUS SIGN} specificity", "Sensitivity")
    axes.legend(fontsize=_SMALL_FONT_SIZE, frameon=False, loc="center left", bbox_to_anchor=(1.03, 0.5))
    caption = (
        f"The first row, and the {len(best_titles)} others with the highest AUC."
        if len(titles) < len(results)
        else ""
    )
    return _make_block(name, title, figure, caption)


def draw_importance(metrics: Metrics) -> FigureBlock | None:
    """Draw the importance of the saved model's leading predictors."""
    bar_limit = _MAX_BARS // max(len(metrics["importance"]), 1)
    bars = [
        (f"{branch}: {name}" if branch and not name.startswith(branch) else name, 100 * fraction, colour)
        for colour, (branch, entry) in zip(cycle(COLOURS), metrics["importance"].items())
        for name, fraction in list(entry["values"].items())[:bar_limit]
    ]
    if len(bars) < 2:
        return None
    return _make_block("importance", "The importance of each predictor", _draw_bars(bars, "Importance (%)"))


def draw_selection_frequency(metrics: Metrics) -> FigureBlock | None:
    """Draw how often the leading predictors were selected, unless every fold selected the same."""
    frequencies = metrics["selection_frequency"]
    if not frequencies or min(frequencies.values()) == 1:
        return None
    bars = [
        (name, 100 * frequency, COLOURS[0] if name in metrics["selected"] else "0.7")
        for name, frequency in list(frequencies.items())[:_MAX_BARS]
    ]
    figure = _draw_bars(bars, "Folds in which it was selected (%)")
    figure.axes[0].set_xlim(0, 100)
    caption = f"The most selected of {len(frequencies)} predictors. Blue ones are in the saved model."
    if metrics["always_kept"]:
        caption += f" Exempt from selection: {', '.join(metrics['always_kept'])}."
    return _make_block("selection-frequency", "How often each predictor was selected", figure, caption)


def draw_correlation(metrics: Metrics) -> FigureBlock | None:
    """Draw the Pearson correlations of the saved model's leading predictors."""
    matrix = metrics["correlation"]
    if matrix is None:
        return None
    count = len(matrix["columns"])
    side = 1.4 + 0.14 * count
    height = side + 0.45
    figure = _create_fixed_figure(
        9, height, left=0.45, right=0.45 + side / 9, bottom=0.35 / height, top=1 - 0.1 / height
    )
    axes = figure.subplots()
    edges = [index + 0.5 for index in range(count + 1)]
    mesh = axes.pcolormesh(edges, edges, matrix["values"], cmap="RdBu_r", vmin=-1, vmax=1)
    numbers = range(1, count + 1)
    labels = [
        f"{_shorten_label(name)}  {number}" for number, name in zip(numbers, matrix["columns"], strict=True)
    ]
    axes.set_yticks(numbers, labels, fontsize=_SMALL_FONT_SIZE)
    axes.set_xticks(numbers, list(map(str, numbers)), fontsize=_SMALL_FONT_SIZE)
    axes.invert_yaxis()
    figure.colorbar(mesh, axes.inset_axes((1.03, 0, 0.04, 1)), ticks=(-1, 0, 1))
    caption = "Pearson correlations of the leading predictors, in order of importance."
    return _make_block("correlation", "The correlation matrix", figure, caption)


def draw_tuning(metrics: Metrics) -> FigureBlock | None:
    """Draw the best inner score at each value of each tuned hyperparameter."""
    curves = metrics["tuning"][:_MAX_TUNING_PANELS]
    if not curves:
        return None
    column_count = min(len(curves), 4)
    row_count = math.ceil(len(curves) / column_count)
    width = 0.4 + 2.4 * column_count
    height = 2.3 * row_count
    figure = _create_fixed_figure(
        width,
        height,
        left=0.75 / width,
        right=1 - 0.3 / width,
        bottom=0.5 / height,
        top=1 - 0.1 / height,
        wspace=0.5,
        hspace=0.35,
    )
    for index, curve in enumerate(curves):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        positions = range(len(curve["values"]))
        selected_index = curve["values"].index(curve["selected"])
        axes.plot(positions, curve["scores"], ".-", color=COLOURS[0])
        axes.plot(selected_index, curve["scores"][selected_index], "o", color=COLOURS[1])
        stride = math.ceil(len(positions) / 5)
        axes.set_xticks(
            positions[::stride], [escape_label(value[:10]) for value in curve["values"][::stride]]
        )
        axes.locator_params("y", nbins=3)
        axes.tick_params(labelsize=_SMALL_FONT_SIZE)
        title = (
            f"{curve['branch']}: {PARAMETER_TITLES.get(curve['parameter'], curve['parameter'])}".removeprefix(
                ": "
            )
        )
        axes.set_xlabel(escape_label(title[-30:]), fontsize=_SMALL_FONT_SIZE + 1)
        axes.set_ylabel(f"Inner {curve['criterion']}", fontsize=_SMALL_FONT_SIZE + 1)
    caption = "Tuning on all cases: the best inner score at each value. The selected value is orange."
    return _make_block("tuning", "Tuning curves", figure, caption)


def _create_fixed_figure(width_inches: float, height_inches: float, **margins: float) -> Figure:
    """Create a figure with fixed margins. Automatic layout would draw it twice."""
    figure = create_figure(width_inches, height_inches)
    figure.set_layout_engine(None)
    figure.subplots_adjust(**margins)
    return figure


def _make_block(name: str, description: str, figure: Figure, caption: str = "") -> FigureBlock:
    return FigureBlock(name, description, render_svg(figure), figure.get_figwidth(), caption)


def _draw_bars(bars: list[tuple[str, float, str]], axis_label: str) -> Figure:
    """Draw horizontal bars, each given as its label, its length and its colour."""
    labels, lengths, colours = zip(*bars, strict=True)
    height = 0.7 + 0.2 * len(bars)
    figure = _create_fixed_figure(
        9, height, left=0.48, right=0.97, bottom=0.55 / height, top=1 - 0.05 / height
    )
    axes = figure.subplots()
    axes.barh(range(len(bars)), lengths, color=colours)
    axes.set_yticks(range(len(bars)), list(map(_shorten_label, labels)), fontsize=_SMALL_FONT_SIZE)
    axes.set(ylim=(len(bars) - 0.3, -0.7), xlabel=axis_label)
    return figure


def _shorten_label(name: str) -> str:
    return escape_label(
        name if len(name) <= _MAX_LABEL_LENGTH else f"\N{HORIZONTAL ELLIPSIS}{name[-_MAX_LABEL_LENGTH:]}"
    )


def _plot_roc(
    axes: Axes, title: str, sensitivities: list[float], auc: float | None, colour: str, width: float
) -> None:
    curve = make_roc_curve(title, sensitivities)
    axes.plot(
        curve.x,
        curve.y,
        label=f"{escape_label(title)} ({auc:.2f})",
        color=colour,
        linewidth=width,
        clip_on=False,
    )


def _plot_calibration(axes: Axes, calibration: Calibration, colour: str) -> None:
    lows, highs = zip(*filter(None, calibration["observed_ci"]), strict=True)
    axes.vlines(calibration["predicted"], lows, highs, color=colour, alpha=0.35, linewidth=1)
    axes.plot(
        calibration["predicted"], calibration["observed"], "o-", color=colour, markersize=4, clip_on=False
    )


def _format_unit_square(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    axes.plot([0, 1], [0, 1], color=_GUIDE_COLOUR, linestyle=":", linewidth=1)
    axes.set(
        title=title, xlabel=x_label, ylabel=y_label, xlim=(0, 1), ylim=(0, 1), xticks=_TICKS, yticks=_TICKS
    )
