"""The figures of the stability report."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..images.geometry import Array
from ..perturbation.agreement import compute_limits_of_agreement
from ..perturbation.thumbnail import ORIGINAL_CONTOUR, ContourThumbnail
from .page import COLOURS, create_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: Colours that are bright enough to be visible on a CT. The first is for the original contour.
_CONTOUR_COLOURS = ("#f0e442", "#56b4e9", "#ff7f3f", "#3fdc9f", "#f49ad0", "#ffffff", "#a0a0ff", "#e69f00")


def plot_by_group(
    values: Mapping[str, Array],
    groups: Mapping[str, Sequence[int]],
    labels: Mapping[str, str],
    thresholds: Mapping[str, float] | None,
) -> "Figure":
    """Plot a panel for each family, with a box plot for each group of feature indices.

    With `thresholds`, the values are agreement coefficients. Without, they are fractions on a logarithmic
    axis.
    """
    column_count = min(len(values), 4)
    row_count = math.ceil(len(values) / column_count)
    figure = create_figure(min(10, 3.5 + 2.5 * column_count), row_count * (0.95 + 0.22 * len(groups)))
    panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
    for axes, (family, family_values) in zip(panels, values.items(), strict=False):
        clipped = np.clip(family_values, 0, 1) if thresholds else np.clip(family_values, 1e-4, 10)
        _draw_boxes(axes, [clipped[indices] for indices in groups.values()])
        if thresholds:
            axes.axvline(thresholds[family], color=COLOURS[1], linestyle="--", linewidth=1)
            axes.set(xlim=(-0.04, 1.04), xticks=(0, 0.5, 1))
        else:
            axes.set(xscale="log", xlim=(7e-5, 14))
            axes.set_xticks((1e-4, 1e-2, 1), ("0.01%", "1%", "100%"))
            axes.minorticks_off()
        axes.set_title(family, fontsize=10, parse_math=False)
        axes.set_xlabel(labels[family], fontsize=9)
        _style_axes(axes)
    panels[0].set_yticks(range(len(groups)), groups)
    panels[0].set_ylim(len(groups) - 0.4, -0.6)
    for axes in panels[len(values) :]:
        axes.set_visible(False)
    return figure


def plot_bland_altman(pairs_by_title: Mapping[str, Array]) -> "Figure":
    """Plot the difference of each pair of sizes against its mean, with the bias and its limits."""
    column_count = min(len(pairs_by_title), 3)
    row_count = math.ceil(len(pairs_by_title) / column_count)
    figure = create_figure(3.3 * column_count, 2.7 * row_count)
    for index, (title, pairs) in enumerate(pairs_by_title.items(), 1):
        axes = figure.add_subplot(row_count, column_count, index)
        limits = compute_limits_of_agreement(pairs)
        axes.axhline(0, color="#aab4bc", linewidth=0.8)
        for level, style in ((limits.bias, "-"), (limits.limit_low, "--"), (limits.limit_high, "--")):
            axes.axhline(level, color=COLOURS[1], linestyle=style, linewidth=1)
        axes.plot(
            pairs.mean(axis=1), pairs[:, 1] - pairs[:, 0], "o", color=COLOURS[0], markersize=3.5, alpha=0.7
        )
        axes.set_title(title, fontsize=9)
        axes.set_xlabel("Mean of the two readers", fontsize=9)
        axes.set_ylabel("Difference", fontsize=9)
        _style_axes(axes)
    return figure


def plot_contours(thumbnails: Collection[ContourThumbnail]) -> "Figure":
    """Plot each case's slice, numbered from 1, with the original and the perturbed contours."""
    from matplotlib.lines import Line2D

    names = dict.fromkeys(name for thumbnail in thumbnails for name in thumbnail.contours)
    colours = dict(zip(names, _CONTOUR_COLOURS, strict=False))
    column_count = min(len(thumbnails), 2)
    row_count = math.ceil(len(thumbnails) / column_count)
    max_aspect = max(thumbnail.pixels.shape[0] / thumbnail.pixels.shape[1] for thumbnail in thumbnails)
    figure = create_figure(3 + 3 * column_count, 0.5 + row_count * (0.3 + 4.5 * min(max_aspect, 0.8)))
    for index, thumbnail in enumerate(thumbnails, 1):
        axes = figure.add_subplot(row_count, column_count, index)
        aspect = thumbnail.pixel_mm[0] / thumbnail.pixel_mm[1]
        axes.imshow(thumbnail.pixels, cmap="gray", vmin=0, vmax=255, aspect=aspect, interpolation="bilinear")
        for name, mask in reversed(list(thumbnail.contours.items())):
            if mask.any() and not mask.all():
                line_width = 1.3 if name == ORIGINAL_CONTOUR else 1.0
                axes.contour(mask, [0.5], colors=colours[name], linewidths=line_width)
        axes.set_title(f"{index}: {thumbnail.region}", fontsize=10)
        axes.set_axis_off()
    lines = [Line2D([], [], color=colour, linewidth=2) for colour in colours.values()]
    style = {"facecolor": "#202020", "labelcolor": "white", "framealpha": 1, "fontsize": 9}
    figure.legend(lines, list(colours), loc="outside lower center", ncols=2 * column_count, **style)
    return figure


def _draw_boxes(axes: "Axes", groups: Sequence[Array]) -> None:
    defined = {
        index: values[np.isfinite(values)] for index, values in enumerate(groups) if np.isfinite(values).any()
    }
    quantiles = [np.percentile(values, (0, 25, 50, 75, 100)) for values in defined.values()]
    minima, lower_quartiles, medians, upper_quartiles, maxima = np.reshape(quantiles, (-1, 5)).T
    positions = list(defined)
    axes.hlines(positions, minima, maxima, color=COLOURS[0], linewidth=0.8)
    axes.hlines(positions, lower_quartiles, upper_quartiles, color=COLOURS[5], linewidth=7)
    axes.plot(medians, positions, "|", color="black", markersize=9, markeredgewidth=1.5)


def _style_axes(axes: "Axes") -> None:
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
