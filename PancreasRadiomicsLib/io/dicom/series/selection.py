"""Selection of the series to read, among those in a directory."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ....errors import InputError, Parameter
from ....images.geometry import Array
from ...sources import SegmentationSource
from ..datasets import get_string
from .acquisitions import compute_heights_mm
from .catalog import DicomSeries
from .intensities import have_equal_values

_MAX_LISTED_SERIES = 12
#: An acquisition that ends farther than this from the end of a segmentation is not the one it was made on.
_COVERAGE_TOLERANCE_MM = 5.0
#: A series number, with an acquisition number. pandas appends ".0", and a spreadsheet makes 4:1 a time.
_SERIES_NUMBER = re.compile(r"0*(\d{1,12})(?:\.0)?(?::0*(\d{1,12})(?::00)?)?")


def compute_segmentation_points_mm(segmentations: Sequence[SegmentationSource]) -> Array:
    """Return LPS points, with shape (n, 3), that span the slices of `segmentations`."""
    return np.concatenate([np.empty((0, 3)), *(source.compute_points_mm() for source in segmentations)])


def select_series(
    candidates: list[DicomSeries],
    description: str,
    requested: str | None = None,
    segmentations: Sequence[SegmentationSource] = (),
) -> DicomSeries:
    """Return the `requested` series, else the one that `segmentations` reference, else the only CT."""
    if requested:
        candidates = _find_requested(candidates, str(requested).strip(), description)
    elif len(candidates) > 1:
        series_uids = set().union(*(source.list_series_uids() for source in segmentations))
        candidates = _prefer(candidates, lambda series: series.uid in series_uids)
    if len(candidates) > 1:
        instance_uids = set().union(*(source.list_instance_uids() for source in segmentations))
        candidates = _prefer(candidates, lambda series: _has_any_instance(series, instance_uids))
        candidates = _prefer(candidates, lambda series: len({item.plane for item in series.slices}) > 1)
        candidates = _prefer(candidates, lambda series: series.get_text("Modality") == "CT")
    is_one_series = len({series.uid for series in candidates}) == 1
    if len(candidates) > 1 and is_one_series:
        points_mm = compute_segmentation_points_mm(segmentations)
        candidates = _prefer(candidates, lambda series: _covers_points(series, points_mm))
    if is_one_series and all(_is_copy(series, candidates[0]) for series in candidates[1:]):
        return candidates[0]
    kind = "acquisitions (contrast phases or reconstructions) in one series" if is_one_series else "series"
    raise _make_selection_error(
        f"The {description} holds {len(candidates)} {kind}", "ambiguous_series", candidates
    )


def _prefer(candidates: list[DicomSeries], predicate: Callable[[DicomSeries], bool]) -> list[DicomSeries]:
    return list(filter(predicate, candidates)) or candidates


def _find_requested(candidates: list[DicomSeries], requested: str, description: str) -> list[DicomSeries]:
    number_match = _SERIES_NUMBER.fullmatch(requested)
    number = ":".join(filter(None, number_match.groups())) if number_match else None
    matches = [
        series
        for series in candidates
        if requested in (series.key, series.uid, series.number)
        or number in (series.number, series.number.partition(":")[0])
    ]
    if not matches:
        name = f"number {number}" if number else "with the requested UID"
        raise _make_selection_error(f"The {description} has no series {name}", "unknown_series", candidates)
    return matches


def _make_selection_error(problem: str, code: str, candidates: list[DicomSeries]) -> InputError:
    listing = "; ".join(map(str, candidates[:_MAX_LISTED_SERIES]))
    if len(candidates) > _MAX_LISTED_SERIES:
        listing += "; and more"
    return InputError(
        problem,
        code=code,
        remedy=(
            "choose one by its number or UID with ",
            Parameter("series"),
            f" (the command 'series' describes them), from {listing}",
        ),
        parameter="series",
    )


def _has_any_instance(series: DicomSeries, instance_uids: set[str]) -> bool:
    return any(get_string(item.header, "SOPInstanceUID") in instance_uids for item in series.slices)


def _covers_points(series: DicomSeries, points_mm: Array) -> bool:
    normal = series.slices[len(series.slices) // 2].plane.axes[0]
    heights_mm = np.array([item.plane.origin_mm for item in series.slices]) @ normal
    distances_mm = np.abs(points_mm @ normal - (heights_mm.min() + heights_mm.max()) / 2)
    return bool((distances_mm <= np.ptp(heights_mm) / 2 + _COVERAGE_TOLERANCE_MM).all())


def _is_copy(series: DicomSeries, other_series: DicomSeries) -> bool:
    """Return whether two acquisitions are exports of the same images."""
    slices, other_slices = (
        [item.slices[index] for index in np.argsort(compute_heights_mm(item.slices))]
        for item in (series, other_series)
    )
    has_same_planes = [item.plane for item in slices] == [item.plane for item in other_slices]
    return has_same_planes and have_equal_values(slices, other_slices)
