"""The stability report: agreement coefficients for a cohort, or each feature's range for fewer cases."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from ..cohort.stability_tables import group_reader_sizes
from ..images.geometry import Array
from ..perturbation.agreement import (
    MIN_CASE_COUNT,
    RECOMMENDED_CASE_COUNT,
    RepeatedMeasurements,
    compute_limits_of_agreement,
)
from ..perturbation.result import CaseStability, MaskAgreement, compute_feature_ranges
from ..perturbation.thumbnail import ContourThumbnail
from ..perturbation.variants import list_variant_names
from ..protocol.columns import FeatureColumn, parse_column
from ..protocol.settings import Protocol
from . import stability_figures as figures
from .page import embed_figure, render_page

MAX_THUMBNAILS = 4
#: A feature of a single case is called steady in a family if its range is within this fraction of its value.
STEADY_RELATIVE_RANGE = 0.1
_MAX_GROUP_COUNT = 14
_MAX_BLAND_ALTMAN_PLOTS = 9
_SIZE_TITLES = {
    "volume_ml": "volume, mL",
    "diameter_mm": "3D diameter, mm",
    "axial_diameter_mm": "axial diameter, mm",
    "calibre_mm": "calibre, mm",
}


@dataclass(frozen=True)
class StabilityReportData:
    """What the report shows besides the feature values. `add_case` fills the fields after `synthetic`.

    Attributes
    ----------
    excluded_count
        The number of cases that were excluded at mask review.
    features
        As keys, every column that some case has.
    warnings
        The messages of each case that has any.
    incomplete_case_ids
        The cases in which a perturbation emptied a region or left features undefined.
    contour_agreements
        The overlap of every perturbed mask with its original.
    """

    protocol: Protocol
    seed: int
    failed: Mapping[str, str] = field(default_factory=dict)
    excluded_count: int = 0
    synthetic: bool = False
    case_ids: list[str] = field(default_factory=list)
    features: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    incomplete_case_ids: list[str] = field(default_factory=list)
    unchanged_mask_case_ids: list[str] = field(default_factory=list)
    thumbnails: dict[str, ContourThumbnail] = field(default_factory=dict)
    contour_agreements: list[MaskAgreement] = field(default_factory=list)
    reader_agreements: dict[str, list[MaskAgreement]] = field(default_factory=dict)

    def add_case(self, case_id: str, result: CaseStability, thumbnail: ContourThumbnail | None) -> None:
        """Add one case. Of the thumbnails with the most contours, the first `MAX_THUMBNAILS` are retained."""
        self.case_ids.append(case_id)
        self.features.update(dict.fromkeys(result.features))
        if messages := [
            note.message for note in (*result.features.notes, *result.notes) if note.level == "warning"
        ]:
            self.warnings[case_id] = messages
        codes = {note.code for note in result.notes}
        if codes & {"emptied", "undefined"}:
            self.incomplete_case_ids.append(case_id)
        if "unchanged_mask" in codes:
            self.unchanged_mask_case_ids.append(case_id)
        reader_families = {family.name for family in self.protocol.perturbations if family.compares_readers}
        for agreement in result.mask_agreements:
            if agreement.family in reader_families:
                self.reader_agreements.setdefault(case_id, []).append(agreement)
            else:
                self.contour_agreements.append(agreement)
        if thumbnail is not None:
            self.thumbnails[case_id] = thumbnail
            if len(self.thumbnails) > MAX_THUMBNAILS:
                del self.thumbnails[
                    min(reversed(self.thumbnails), key=lambda key: len(self.thumbnails[key].contours))
                ]


class _FamilyResult(NamedTuple):
    median: float
    passed_count: int
    undefined_count: int
    complete_case_count: int


class _StabilityResults(NamedTuple):
    """The counts of stable (or steady) features.

    Attributes
    ----------
    classes
        For each feature class, its size and how many of its features pass in each family and in all families.
    passed_features
        The features that pass in all families, best first, each with its worst value and that value's family.
    """

    is_agreement: bool
    figure: Markup
    families: dict[str, _FamilyResult]
    classes: dict[str, tuple[int, list[int]]]
    passed_features: list[tuple[str, float, str]]


class _OverlapSummary(NamedTuple):
    """The medians, and the lowest Dice coefficient, of one comparison of masks over the cases."""

    region: str
    variant: str
    reference: str
    case_count: int
    dice: float
    min_dice: float
    mean_surface_distance_mm: float
    hausdorff_95_mm: float


def render_stability_report(measurements: RepeatedMeasurements, data: StabilityReportData) -> str:
    """Return the report's HTML."""
    case_count = len(measurements.case_ids)
    results = None
    if case_count >= MIN_CASE_COUNT:
        results = _summarise_agreement(measurements)
    elif case_count:
        results = _summarise_ranges(measurements)
    contour_figure = None
    if data.thumbnails:
        contour_figure = embed_figure(figures.plot_contours(data.thumbnails.values()), "Perturbed contours")
    size_pairs = {
        (f"{phase} {region} {_SIZE_TITLES[size]}".strip(), f"{reader} minus {reference}"): pairs
        for (phase, region, size, reference, reader), pairs in group_reader_sizes(
            data.reader_agreements
        ).items()
    }
    return render_page(
        "stability.html",
        title="Feature stability",
        synthetic=data.synthetic,
        data=data,
        variant_names=list_variant_names(data.protocol),
        case_count=case_count,
        feature_count=len(measurements.features),
        min_case_count=MIN_CASE_COUNT,
        recommended_case_count=RECOMMENDED_CASE_COUNT,
        steady_range=STEADY_RELATIVE_RANGE,
        results=results,
        contour_figure=contour_figure,
        contour_overlaps=_summarise_overlaps(data.contour_agreements),
        reader_overlaps=_summarise_overlaps(
            pair for pairs in data.reader_agreements.values() for pair in pairs
        ),
        size_limits={key: compute_limits_of_agreement(pairs) for key, pairs in size_pairs.items()},
        bland_altman_figure=_embed_bland_altman(size_pairs),
    )


def _embed_bland_altman(size_pairs: Mapping[tuple[str, str], Array]) -> Markup | None:
    plots = [
        ("\n".join(titles), pairs) for titles, pairs in size_pairs.items() if len(pairs) >= MIN_CASE_COUNT
    ]
    if not plots:
        return None
    return embed_figure(
        figures.plot_bland_altman(dict(plots[:_MAX_BLAND_ALTMAN_PLOTS])), "Bland-Altman plots"
    )


def _summarise_overlaps(agreements: Iterable[MaskAgreement]) -> list[_OverlapSummary]:
    groups = defaultdict(list)
    for pair in agreements:
        key = (f"{pair.phase} {pair.region}".strip(), pair.variant, pair.reference)
        groups[key].append((pair.dice, pair.mean_surface_distance_mm, pair.hausdorff_95_mm))
    summaries = []
    for key, rows in groups.items():
        dice, mean_mm, hausdorff_mm = map(_compute_median, np.transpose(rows))
        summaries.append(
            _OverlapSummary(*key, len(rows), dice, min(row[0] for row in rows), mean_mm, hausdorff_mm)
        )
    return sorted(summaries, key=lambda summary: summary.region)


def _summarise_agreement(measurements: RepeatedMeasurements) -> _StabilityResults | None:
    agreements = measurements.cohort_agreements
    families = {
        name: family for name, family in measurements.families.items() if family.is_assessed(agreements[name])
    }
    if not families:
        return None
    values = {name: agreements[name].value for name in families}
    passed = {name: family.is_stable(values[name]) for name, family in families.items()}
    labels = {name: family.measure for name, family in families.items()}
    thresholds = {name: family.threshold for name, family in families.items()}
    figure = figures.plot_by_group(values, _group_by_image(measurements.features), labels, thresholds)
    image = embed_figure(figure, "Agreement by feature group and family")
    return _summarise_families(measurements, values, passed, image, is_agreement=True)


def _summarise_ranges(measurements: RepeatedMeasurements) -> _StabilityResults | None:
    """Summarise each feature's relative range. Of several cases, the largest is used."""
    values = {}
    passed = {}
    for name, family in measurements.families.items():
        ranges = [[entry.relative_range for entry in compute_feature_ranges(case)] for case in family.values]
        largest_ranges = np.fmax.reduce(ranges)
        if np.isfinite(largest_ranges).any():
            values[name] = largest_ranges
            is_measured = np.isfinite(family.values).any(axis=2, keepdims=True) | (not family.optional)
            is_complete = (np.isfinite(family.values) | ~is_measured).all(axis=(0, 1))
            passed[name] = (largest_ranges <= STEADY_RELATIVE_RANGE) & is_complete
    if not values:
        return None
    labels = dict.fromkeys(values, "range / value")
    figure = figures.plot_by_group(values, _group_by_image(measurements.features), labels, None)
    image = embed_figure(figure, "Range by feature group and family")
    return _summarise_families(measurements, values, passed, image, is_agreement=False)


def _summarise_families(
    measurements: RepeatedMeasurements,
    values: Mapping[str, Array],
    passed: Mapping[str, Array],
    figure: Markup,
    *,
    is_agreement: bool,
) -> _StabilityResults:
    families = {
        name: _FamilyResult(
            _compute_median(family_values),
            int(passed[name].sum()),
            int(np.isnan(family_values).sum()),
            int(np.median(measurements.cohort_agreements[name].cases)),
        )
        for name, family_values in values.items()
    }
    passed_all = np.all(list(passed.values()), axis=0)
    classes = {
        name: (len(indices), [int(flags[indices].sum()) for flags in (*passed.values(), passed_all)])
        for name, indices in _group_features(
            measurements.features, lambda column: column.feature_class
        ).items()
    }
    select_worst = min if is_agreement else max
    passed_features = [
        (
            measurements.features[index],
            *select_worst((float(array[index]), name) for name, array in values.items()),
        )
        for index in np.flatnonzero(passed_all).tolist()
    ]
    passed_features.sort(key=lambda row: row[1], reverse=is_agreement)
    return _StabilityResults(is_agreement, figure, families, classes, passed_features)


def _compute_median(values: Array) -> float:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An all-NaN array yields NaN.
        return float(np.nanmedian(values))


def _group_by_image(features: Sequence[str]) -> dict[str, list[int]]:
    """Group features by filtered image, as the whole-pancreas paper does. Without filters, group by class."""
    groups = _group_features(
        features, lambda column: "shape" if column.feature_class == "shape" else column.image
    )
    if groups.keys() <= {"shape", "original"}:
        return _group_features(features, lambda column: f"{column.region} {column.feature_class}".strip())
    if len(groups) > _MAX_GROUP_COUNT:
        return _group_features(features, lambda column: column.image.partition("-")[0])
    return groups


def _group_features(
    features: Sequence[str], get_group: Callable[[FeatureColumn], str]
) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for index, column in enumerate(map(parse_column, features)):
        groups.setdefault(get_group(column) if column else "other", []).append(index)
    return groups
