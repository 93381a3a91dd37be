"""The masks from which the radiographically inspired features are computed: boundary, marked, components.

The same steps serve single slices and the whole volume. Voxels are flat indices into the sample, in C order.
Every mask is a list of runs of consecutive indices, which are far fewer than voxels.
The sample's empty margin separates the runs of adjacent rows.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...images.geometry import Array
from ..kernels.jit import jit_inplace_kernel
from ..sample import RegionSample
from ..sample_cache import cache_per_sample

#: The start and the stop of each maximal run of a mask, in ascending order: shape (runs, 2).
type Runs = Array

#: The paper's boundary width of 3 pixels, at its pixel size.
PAPER_BOUNDARY_MM = 2.47


class RifThreshold(NamedTuple):
    """The pixels that a RiF class marks: those at or above, or at or below, a decile of the region."""

    decile: int
    marks_above: bool
    is_3d: bool = False


RIF_THRESHOLDS = {
    "rif": RifThreshold(9, marks_above=True),
    "rifdark": RifThreshold(1, marks_above=False),
    "rifprinted": RifThreshold(9, marks_above=False),
    "rif3d": RifThreshold(9, marks_above=True, is_3d=True),
}


@dataclass(frozen=True)
class RifMasks:
    """A region's voxels, classified by one `RifThreshold`.

    Attributes
    ----------
    region, inside, marked, marked_inside
        The runs of the region, of its part inside the boundary, of its part that passes the threshold, and of
        the intersection of those two.
    filled, filled_labels
        The runs of the filled components, and each run's component, numbered in C order.
    group_starts
        The first flat index of each group: a non-empty slice, or in 3D the whole region.
    """

    region: Runs
    inside: Runs
    marked: Runs
    marked_inside: Runs
    filled: Runs
    filled_labels: Array
    group_starts: Array

    def count_group_voxels(self, runs: Runs) -> Array:
        """Return the number of voxels of `runs` in each group."""
        return np.bincount(self._find_groups(runs[:, 0]), get_run_lengths(runs), len(self.group_starts))

    def count_component_voxels(self) -> Array:
        """Return the number of voxels of each component."""
        return np.bincount(self.filled_labels, get_run_lengths(self.filled))

    @cached_property
    def first_voxels(self) -> Array:
        """The smallest flat index of each component."""
        highest_labels = np.maximum.accumulate(self.filled_labels)
        return self.filled[highest_labels.searchsorted(np.arange(highest_labels.max(initial=-1) + 1)), 0]

    def find_component_groups(self) -> Array:
        """Return the index of the group that contains each component."""
        return self._find_groups(self.first_voxels)

    def _find_groups(self, voxels: Array) -> Array:
        return self.group_starts.searchsorted(voxels, "right") - 1


class _SmoothedRegion(NamedTuple):
    """What is independent of the threshold. Group n has the runs `group_runs[n]` to `group_runs[n + 1]`.

    `values` are in C order, and those of run n start at `value_starts[n]`.
    """

    runs: Runs
    inside: Runs
    group_runs: Array
    values: Array
    value_starts: Array


def get_run_lengths(runs: Runs) -> Array:
    """Return the number of voxels of each run."""
    return runs[:, 1] - runs[:, 0]


def compute_rif_masks(sample: RegionSample, threshold: RifThreshold) -> RifMasks:
    """Threshold the smoothed region, and label the filled components of its marked interior."""
    region = _preprocess_region(sample, is_3d=True) if threshold.is_3d else _preprocess_slices(sample)
    marked = _find_marked_runs(region, threshold)
    marked_inside = _intersect_runs(marked, region.inside, 0, 0)
    _, row_count, row_stride = sample.mask.shape
    slice_stride = row_count * row_stride
    face_offsets = [row_stride]
    corner_offsets = [row_stride]
    if threshold.is_3d:
        face_offsets += [slice_stride]
        corner_offsets += [slice_stride - row_stride, slice_stride, slice_stride + row_stride]
    filled = _intersect_runs(_fill_holes(marked_inside, sample.mask.size, face_offsets), region.inside, 0, 0)
    labels = _label_runs(filled, np.array(corner_offsets), 1)
    group_starts = region.runs[region.group_runs[:-1], 0]
    return RifMasks(region.runs, region.inside, marked, marked_inside, filled, labels, group_starts)


def _preprocess_region(sample: RegionSample, *, is_3d: bool) -> _SmoothedRegion:
    slice_count, row_count, column_count = sample.mask.shape
    mask = sample.mask.ravel()
    runs = (np.flatnonzero(mask[1:] != mask[:-1]) + 1).reshape(-1, 2)
    group_starts = [0, mask.size] if is_3d else np.arange(slice_count) * row_count * column_count
    group_runs = np.unique(runs[:, 0].searchsorted(group_starts))
    value_starts = np.concatenate([[0], get_run_lengths(runs).cumsum()])
    slice_offsets = (-1, 0, 1) if is_3d else (0,)
    row_offsets = np.array([(k * row_count + j) * column_count for k in slice_offsets for j in (-1, 0, 1)])
    smoothed = np.empty(len(sample.values))
    column_sums = np.empty((2, column_count + 2))
    _smooth_runs(sample.values, runs, value_starts, row_offsets, 0 * row_offsets, column_sums, smoothed)
    inside = runs
    for offset, half_length in zip(*_build_structuring_rows(sample, is_3d), strict=True):
        inside = _intersect_runs(inside, runs, offset, half_length)
    return _SmoothedRegion(runs, inside, group_runs, smoothed, value_starts)


@cache_per_sample
def _preprocess_slices(sample: RegionSample) -> _SmoothedRegion:
    return _preprocess_region(sample, is_3d=False)


def _build_structuring_rows(sample: RegionSample, is_3d: bool) -> tuple[Array, Array]:
    """Decompose the boundary's disc or ball into rows: their offsets and half lengths."""
    options = sample.protocol.rif
    if is_3d or options.boundary_mm:
        radius = options.boundary_mm or PAPER_BOUNDARY_MM
        spacing = np.array(sample.spacing_mm)
    else:
        radius = options.boundary_pixels
        spacing = np.ones(3)
    radius *= 1 + 1e-6  # Spacings are often stored in single precision.
    extent = np.minimum(radius // spacing, sample.mask.shape).astype(int) * (is_3d, 1, 1)
    k, j = np.mgrid[-extent[0] : extent[0] + 1, -extent[1] : extent[1] + 1].reshape(2, -1)
    squared_half_lengths = radius**2 - (k * spacing[0]) ** 2 - (j * spacing[1]) ** 2
    is_used = squared_half_lengths >= 0
    offsets = (k * sample.mask.shape[1] + j) * sample.mask.shape[2]
    return offsets[is_used], (np.sqrt(squared_half_lengths[is_used]) / spacing[2]).astype(np.int64)


def _find_marked_runs(region: _SmoothedRegion, threshold: RifThreshold) -> Runs:
    partitioned = region.values.copy()
    group_thresholds = []
    for start, stop in pairwise(region.value_starts[region.group_runs].tolist()):
        rank = (threshold.decile * (stop - start) + 9) // 10 - 1  # In floating point, ceil(0.1 * 30) is 4.
        partitioned[start:stop].partition(rank)
        group_thresholds.append(partitioned[start + rank])
    run_thresholds = np.repeat(group_thresholds, np.diff(region.group_runs))
    # Equal means of 6 and of 9 values must tie.
    tolerance = 1e-12 * max(region.values.max(), -region.values.min())
    sign = 1.0 if threshold.marks_above else -1.0
    bounds = np.empty(len(region.values) + len(region.runs) + 1, np.int64)
    count = _threshold_runs(region.values, region.runs, run_thresholds, sign, tolerance, bounds)
    return bounds[:count].reshape(-1, 2)


def _fill_holes(runs: Runs, array_size: int, offsets: list[int]) -> Runs:
    """Add to `runs` the background runs that are not connected to the first background run."""
    background = np.concatenate([[0], runs.ravel(), [array_size]]).reshape(-1, 2)
    exterior = background.compress(_label_runs(background, np.array(offsets), 0) == 0, axis=0)
    return exterior.ravel()[1:-1].reshape(-1, 2)


def _intersect_runs(runs: Runs, other_runs: Runs, offset: int, margin: int) -> Runs:
    """Return the voxels of `runs` that, shifted by `offset`, are at least `margin` inside `other_runs`."""
    result = np.empty((len(runs) + len(other_runs), 2), np.int64)
    return result[: _write_intersection(runs, other_runs, offset, margin, result)]


def _label_runs(runs: Runs, offsets: Array, padding: int) -> Array:
    """Label the connected components of `runs`, in C order.

    Two runs are connected if they overlap once the later one is shifted back by one of `offsets` and widened
    by `padding` voxels.
    """
    labels = np.arange(len(runs))
    _write_labels(runs, offsets, padding, labels)
    return labels


@jit_inplace_kernel
def _smooth_runs(
    values: Array,
    runs: Runs,
    value_starts: Array,
    row_offsets: Array,
    first_candidates: Array,
    column_sums: Array,
    smoothed: Array,
) -> None:
    """Write, for each voxel, the mean of the region's voxels among the 3 centred on each of `row_offsets`.

    The overlapping runs of those rows are summed by column, from one voxel before a run to one after it, into
    `column_sums`: the values in its first row, and their counts in its second.
    `first_candidates` starts as zeros, and holds the first run that can overlap at each offset.
    """
    for run in range(len(runs)):
        length = runs[run, 1] - runs[run, 0]
        for column in range(np.uint64(length + 2)):
            column_sums[0, column] = 0.0
            column_sums[1, column] = 0.0
        for row in range(row_offsets.size):
            start = runs[run, 0] + row_offsets[row] - 1
            stop = start + length + 2
            candidate = first_candidates[row]
            while candidate < len(runs) and runs[candidate, 1] <= start:
                candidate += 1
            first_candidates[row] = candidate
            while candidate < len(runs) and runs[candidate, 0] < stop:
                first = max(start, runs[candidate, 0])
                source = np.uint64(value_starts[candidate] + first - runs[candidate, 0])
                target = np.uint64(first - start)
                for column in range(np.uint64(min(stop, runs[candidate, 1]) - first)):
                    column_sums[0, target + column] += values[source + column]
                    column_sums[1, target + column] += 1.0
                candidate += 1
        target = np.uint64(value_starts[run])
        for column in range(np.uint64(length)):
            middle = column + np.uint64(1)
            right = column + np.uint64(2)
            total = column_sums[0, column] + column_sums[0, middle] + column_sums[0, right]
            smoothed[target + column] = total / (
                column_sums[1, column] + column_sums[1, middle] + column_sums[1, right]
            )


@jit_inplace_kernel
def _threshold_runs(
    values: Array, runs: Runs, thresholds: Array, sign: float, tolerance: float, bounds: Array
) -> int:
    """Write the bounds of the runs of values on the side `sign` of `thresholds`, and return their number."""
    index = np.uint64(0)
    count = np.uint64(0)
    for run in range(len(runs)):
        threshold = thresholds[run]
        was_marked = False
        for voxel in range(runs[run, 0], runs[run, 1]):
            is_marked = sign * (values[index] - threshold) >= -tolerance
            bounds[count] = voxel  # Overwritten unless the state changes, which avoids a branch.
            count += np.uint64(is_marked != was_marked)
            was_marked = is_marked
            index += np.uint64(1)
        bounds[count] = runs[run, 1]
        count += np.uint64(was_marked)
    return int(count)


@jit_inplace_kernel
def _write_intersection(runs: Runs, other_runs: Runs, offset: int, margin: int, result: Runs) -> int:
    """Write the runs of `_intersect_runs` by merging both sorted lists, and return their number."""
    run = other_run = count = 0
    while run < len(runs) and other_run < len(other_runs):
        other_stop = other_runs[other_run, 1] - offset - margin
        result[count, 0] = max(runs[run, 0], other_runs[other_run, 0] - offset + margin)
        result[count, 1] = min(runs[run, 1], other_stop)
        count += result[count, 0] < result[count, 1]
        ends_first = runs[run, 1] < other_stop
        run += ends_first
        other_run += 1 - ends_first
    return count


@jit_inplace_kernel
def _write_labels(runs: Runs, offsets: Array, padding: int, parents: Array) -> None:
    """Replace `parents`, which starts as each run's index, by the labels of `_label_runs` (union-find)."""
    for offset in offsets:
        first_candidate = 0
        for run in range(len(runs)):
            while runs[first_candidate, 1] <= runs[run, 0] - offset - padding:
                first_candidate += 1
            candidate = first_candidate
            while candidate < run and runs[candidate, 0] < runs[run, 1] - offset + padding:
                a = run
                b = candidate
                while parents[a] != parents[b]:  # Rem's union with splicing.
                    if parents[a] < parents[b]:
                        a, b = b, a
                    parent = parents[a]
                    parents[a] = parents[b]
                    a = parent
                candidate += 1
    label_count = 0
    for run in range(len(runs)):  # A parent precedes its children, so it is already labelled.
        if parents[run] == run:
            parents[run] = label_count
            label_count += 1
        else:
            parents[run] = parents[parents[run]]
