"""Separation of the acquisitions that share a series UID, such as two contrast phases.

Slices that differ in some attribute belong to different acquisitions only if they cover the same part of the
body. A scanner that numbers each table position, or each slab, still gives one volume.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ....images.geometry import Array
from ..datasets import (
    SAME_POSITION_MM,
    compute_plane_gaps,
    get_optional_number,
    get_position_tolerance_mm,
    get_string,
    get_unsigned,
)
from .slices import DicomSlice

#: Consecutive slabs of one acquisition may share fewer slices than this.
_MIN_OVERLAP_SLICES = 3
#: More interleaved groups than this are a numbering that restarts in each slab, not contrast phases.
_MAX_INTERLEAVED_PASSES = 4

type _Value = tuple[float | str, ...]


def _get_acquisition_number(item: DicomSlice) -> _Value:
    frame_number = get_unsigned(item.get_group("FrameContentSequence"), "FrameAcquisitionNumber", 0)
    return (frame_number or get_optional_number(item.header, "AcquisitionNumber"),)


def _get_temporal_position(item: DicomSlice) -> _Value:
    content = item.get_group("FrameContentSequence")
    return (
        get_unsigned(content, "TemporalPositionIndex", 0),
        get_optional_number(item.header, "TemporalPositionIdentifier"),
        get_string(content, "StackID"),
    )


def _get_reconstruction(item: DicomSlice) -> _Value:
    return (
        get_string(item.header, "ImageType"),
        get_string(item.get_group("CTImageFrameTypeSequence"), "FrameType"),
        get_string(item.get_group("CTReconstructionSequence"), "ConvolutionKernel"),
        get_optional_number(item.get_group("CTXRayDetailsSequence"), "KVP"),
        round(item.thickness_mm, 1),
    )


def _get_time(item: DicomSlice) -> _Value:
    frame_time = get_string(item.get_group("FrameContentSequence"), "FrameAcquisitionDateTime")
    return (frame_time or get_string(item.header, "AcquisitionTime"),)


def _get_instance_number(item: DicomSlice) -> _Value:
    return (get_optional_number(item.header, "InstanceNumber"), item.frame)


class _Criterion(NamedTuple):
    """An attribute that may separate acquisitions. One that is not `is_conclusive` only orders slices."""

    get_value: Callable[[DicomSlice], _Value]
    is_conclusive: bool


_CRITERIA = (
    _Criterion(_get_acquisition_number, True),
    _Criterion(_get_temporal_position, True),
    _Criterion(_get_reconstruction, True),
    _Criterion(_get_time, False),
    _Criterion(_get_instance_number, False),
)


def split_acquisitions(slices: Sequence[DicomSlice]) -> dict[int, list[DicomSlice]]:
    """Group the slices of one series by acquisition.

    The keys are the acquisition numbers if those are distinct, and count from 1 otherwise.
    """
    groups = [list(slices)]
    for criterion in _CRITERIA:
        groups = [part for group in groups for part in _split_by(group, criterion)]
    groups = [part for group in groups for part in _split_repeated_instance_numbers(group)]
    if len(groups) == 1:
        return {1: groups[0]}
    numbers = [int(min(_get_acquisition_number(item)[0] for item in group)) for group in groups]
    if len(set(numbers)) < len(numbers) or min(numbers) < 0:
        numbers = list(range(1, len(groups) + 1))
    return dict(zip(numbers, groups, strict=True))


def compute_heights_mm(slices: Sequence[DicomSlice]) -> Array:
    """Return the slices' positions along the normal that most of them have."""
    ((normal, _),) = Counter(item.plane.axes[0] for item in slices).most_common(1)
    return np.array([item.plane.origin_mm for item in slices]) @ normal


def _split_by(slices: list[DicomSlice], criterion: _Criterion) -> list[list[DicomSlice]]:
    values = list(map(criterion.get_value, slices))
    ranks = {value: rank for rank, value in enumerate(sorted(set(values)))}
    if len(ranks) == 1:
        return [slices]
    heights_mm = compute_heights_mm(slices)
    slice_ranks = np.array([ranks[value] for value in values])
    if _MIN_OVERLAP_SLICES * len(ranks) <= len(slices):
        return _split_runs(slices, heights_mm, _group_indices(slice_ranks), criterion.is_conclusive)
    order = np.lexsort((heights_mm, slice_ranks))
    return _split_runs(slices, heights_mm, _split_monotonic(order, heights_mm), is_conclusive=False)


def _split_repeated_instance_numbers(slices: list[DicomSlice]) -> list[list[DicomSlice]]:
    """Separate interleaved acquisitions that are each numbered from 1 and differ in nothing else."""
    values = list(map(_get_instance_number, slices))
    counts = Counter(values)
    if len(counts) < _MIN_OVERLAP_SLICES or len(counts) == len(slices):
        return [slices]
    heights_mm = compute_heights_mm(slices)
    if len(compute_plane_gaps(heights_mm)) < len(slices) - 1:
        return [slices]
    occurrences = np.zeros(len(slices), int)
    for index in np.argsort(heights_mm):
        counts[values[index]] -= 1
        occurrences[index] = -counts[values[index]]
    return _split_runs(slices, heights_mm, _group_indices(occurrences), is_conclusive=False)


def _group_indices(labels: Array) -> list[Array]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def _split_monotonic(order: Array, heights_mm: Array) -> list[Array]:
    """Split the indices in `order` wherever the table stops or reverses."""
    starts = []
    direction = 0.0
    for position, step_mm in enumerate(np.diff(heights_mm[order]).tolist(), 1):
        if abs(step_mm) < SAME_POSITION_MM or step_mm * direction < 0:
            starts.append(position)
            direction = 0.0
        else:
            direction = step_mm
    return np.split(order, starts)


def _split_runs(
    slices: list[DicomSlice], heights_mm: Array, runs: list[Array], is_conclusive: bool
) -> list[list[DicomSlice]]:
    """Join consecutive `runs` of indices until one overlaps an earlier one, which starts an acquisition."""
    acquisitions: list[list[Array]] = [[]]
    long_runs: list[Array] = []
    for run in runs:
        if len(run) >= _MIN_OVERLAP_SLICES:
            if any(_do_runs_overlap(heights_mm[run], earlier_mm) for earlier_mm in long_runs[-100:]):
                acquisitions.append([])
                long_runs = []
            long_runs.append(heights_mm[run])
        acquisitions[-1].append(run)
    if len(acquisitions) == 1:
        return [slices]
    groups = [np.concatenate(acquisition) for acquisition in acquisitions]
    has_repeats = len(compute_plane_gaps(heights_mm)) < 0.75 * (len(slices) - 1)
    if not (is_conclusive or has_repeats) and len(groups) > _MAX_INTERLEAVED_PASSES:
        return [slices]
    thickness_mm = 0.0 if has_repeats else slices[0].thickness_mm
    if not is_conclusive and not all(_is_complete_stack(heights_mm[group], thickness_mm) for group in groups):
        return [slices]
    return [[slices[index] for index in group] for group in groups]


def _do_runs_overlap(heights_mm: Array, other_heights_mm: Array) -> bool:
    low_mm = max(heights_mm.min(), other_heights_mm.min()) - SAME_POSITION_MM
    high_mm = min(heights_mm.max(), other_heights_mm.max()) + SAME_POSITION_MM
    counts = (np.count_nonzero((low_mm < run) & (run < high_mm)) for run in (heights_mm, other_heights_mm))
    return bool(max(counts) >= _MIN_OVERLAP_SLICES)


def _is_complete_stack(heights_mm: Array, thickness_mm: float) -> bool:
    """Return whether slices are evenly spaced, with no room between them for those of another stack."""
    gaps_mm = np.diff(np.sort(heights_mm))
    spacing_mm = float(np.median(gaps_mm))
    is_even = np.mean(np.abs(gaps_mm - spacing_mm) <= 2 * get_position_tolerance_mm(spacing_mm)) >= 0.9
    return bool(is_even and spacing_mm > SAME_POSITION_MM and not 0 < thickness_mm < 0.75 * spacing_mm)
