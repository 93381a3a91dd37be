"""Summarize one case's stability as table cells and charts."""

from collections.abc import Mapping

import numpy as np

from PancreasRadiomicsLib.images.geometry import Array
from PancreasRadiomicsLib.perturbation.result import CaseStability, compute_feature_ranges
from PancreasRadiomicsLib.protocol.perturbations import list_perturbation_types

from ..widgets.forms import format_number
from .charts import Chart

#: The table counts the features whose range is at most this percentage of their value.
STABLE_RANGE_PERCENT = 10


def get_family_title(stability: CaseStability, family: str) -> str:
    """Return the title of a family. That of the readers is added to a protocol that lacks it."""
    perturbations = stability.features.protocol.perturbations
    if settings := next((settings for settings in perturbations if settings.name == family), None):
        return settings.display_title
    perturbation_type = list_perturbation_types().get(family)
    return perturbation_type.title if perturbation_type else family


def list_variant_titles(stability: CaseStability) -> list[str]:
    titles = {family: get_family_title(stability, family) for family in stability.families}
    return [f"{titles.get(family, family)}: {name}" for family, name in stability.variants]


def compute_changes_by_family(stability: CaseStability) -> dict[str, Array]:
    """Compute each feature's range as a percentage of its value, if defined, by the family's title."""
    changes = {}
    for family in stability.families:
        feature_ranges = compute_feature_ranges(stability.get_family_values(family))
        percentages = np.array([100 * feature_range.relative_range for feature_range in feature_ranges])
        changes[get_family_title(stability, family)] = percentages[np.isfinite(percentages)]
    return changes


def format_family_cells(changes: Array) -> list[str]:
    """Format the median of `changes`, and the fraction of them that is at most `STABLE_RANGE_PERCENT`."""
    if not changes.size:
        return ["undefined", "undefined"]
    return [f"{format_number(np.median(changes), 3)}%", f"{np.mean(changes <= STABLE_RANGE_PERCENT):.0%}"]


def build_family_plot(changes_by_family: Mapping[str, Array]) -> Chart:
    """Plot, for each family, the percentage of features whose change exceeds each threshold."""
    thresholds = np.arange(101.0)
    series = {
        family: (thresholds, 100 * np.mean(changes[:, None] > thresholds, axis=0))
        for family, changes in changes_by_family.items()
        if changes.size
    }
    y_title = "Features that change more (%)"
    return Chart("Change by perturbation", "Change (% of the value)", y_title, series, has_lines=True)


def build_feature_plot(stability: CaseStability, column: str, title: str) -> Chart:
    """Plot the value of the feature `column` in every variant."""
    values = stability.values[:, list(stability.features).index(column)]
    families = np.array([family for family, _ in stability.variants])
    series = {}
    for family in stability.families:
        rows = np.flatnonzero((families == family) & np.isfinite(values))
        if rows.size:
            series[get_family_title(stability, family)] = (rows + 1, values[rows])
    return Chart(title, "Variant", "Value", series, has_lines=False)
