"""The figure of a patient's lesion sizes against time."""

import math
from typing import TYPE_CHECKING

from ..longitudinal.result import DAYS_PER_YEAR, FollowUp
from .page import COLOURS, create_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DAYS_PER_MONTH = DAYS_PER_YEAR / 12
_MARKERS = "osD^v<>"


def plot_growth(follow_up: FollowUp) -> "Figure":
    """Plot each lesion's longest diameter, and the duct's calibre, against months since the first visit."""
    figure = create_figure(6.4, 2.8)
    axes = figure.add_subplot()
    largest_lesions = sorted(follow_up.lesions, key=lambda lesion: -lesion.observations[-1].diameter_mm)
    plotted_lesions = sorted(largest_lesions[: len(_MARKERS)], key=lambda lesion: lesion.lesion_id)
    for lesion, colour, marker in zip(plotted_lesions, COLOURS, _MARKERS, strict=False):
        months = [observation.days / _DAYS_PER_MONTH for observation in lesion.observations]
        diameters_mm = [observation.diameter_mm for observation in lesion.observations]
        status = "" if lesion.status in ("matched", "single visit") else f" ({lesion.status})"
        axes.plot(
            months, diameters_mm, marker=marker, color=colour, label=f"Lesion {lesion.lesion_id}{status}"
        )
    if duct_visits := [visit for visit in follow_up.visits if not math.isnan(visit.duct_calibre_mm)]:
        months = [visit.days / _DAYS_PER_MONTH for visit in duct_visits]
        axes.plot(
            months, [visit.duct_calibre_mm for visit in duct_visits], "x--", color="black", label="Main duct"
        )
    last_month = max(follow_up.visits[-1].days / _DAYS_PER_MONTH, 1)
    axes.set_xlim(-0.04 * last_month, 1.04 * last_month)
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.set(xlabel="Months since the first visit", ylabel="Longest diameter, mm")
    axes.grid(axis="y", color="#e4e8eb")
    axes.spines[["top", "right"]].set_visible(False)
    if axes.lines:
        figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure
