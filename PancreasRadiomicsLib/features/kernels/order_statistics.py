"""Extremes, moments and percentiles of an array, without sorting it."""

from typing import NamedTuple

import numpy as np

from ...images.geometry import Array
from .jit import jit_helper, jit_inplace_kernel, jit_reduction_kernel, jit_short_kernel
from .simd import (
    LANE_COUNT,
    broadcast_scalar,
    count_trailing_zeros,
    get_lane_indices,
    load_vector,
    pack_lanes,
    select_maximum,
    select_minimum,
    store_vector,
)

_BUCKET_COUNT = 2048


class IntensitySummary(NamedTuple):
    """The extremes and the mean. `mean` is not finite if any value is not."""

    minimum: float
    maximum: float
    mean: float


def summarise_intensities(values: Array) -> IntensitySummary:
    """Summarise a non-empty array in one pass."""
    values = np.ascontiguousarray(values, np.float64)
    return IntensitySummary(*_compute_extremes_and_mean(values, np.empty(3 * LANE_COUNT)))


def compute_percentiles(
    values: Array, summary: IntensitySummary, fractions: tuple[float, ...]
) -> list[float]:
    """Return `numpy.quantile(values, fractions)`, sorting only the histogram buckets that hold the ranks.

    `fractions` must be in ascending order.
    """
    scale = (_BUCKET_COUNT - 1) / max(summary.maximum - summary.minimum, 1e-300)
    exact_ranks = [(values.size - 1) * fraction for fraction in fractions]
    ranks = np.array(exact_ranks, np.int64)
    selected = np.empty(values.size)
    selected_count = _select_near_ranks(
        values, summary.minimum, scale, ranks, np.empty(values.size + LANE_COUNT, np.int16),
        np.zeros(_BUCKET_COUNT, np.int32), np.empty((ranks.size, 2), np.int16), selected,
    )  # fmt: skip
    selected = selected[:selected_count]
    selected.sort()
    percentiles = []
    for rank, exact_rank in zip(ranks.tolist(), exact_ranks, strict=True):
        lower = selected.item(rank)
        percentiles.append(
            lower + (selected.item(min(rank + 1, selected_count - 1)) - lower) * (exact_rank % 1)
        )
    return percentiles


@jit_short_kernel
def _compute_extremes_and_mean(values: Array, lanes: Array) -> tuple[float, float, float]:
    minima = maxima = broadcast_scalar(values[0])
    totals = broadcast_scalar(0.0)
    vector_stop = values.size - values.size % LANE_COUNT
    for index in range(0, vector_stop, LANE_COUNT):
        vector = load_vector(values, index)
        minima = select_minimum(minima, vector)
        maxima = select_maximum(maxima, vector)
        totals += vector
    store_vector(lanes, 0, minima)
    store_vector(lanes, LANE_COUNT, maxima)
    store_vector(lanes, 2 * LANE_COUNT, totals)
    minimum = maximum = values[0]
    total = 0.0
    for lane in range(LANE_COUNT):
        minimum = min(minimum, lanes[lane])
        maximum = max(maximum, lanes[LANE_COUNT + lane])
        total += lanes[2 * LANE_COUNT + lane]
    for index in range(vector_stop, values.size):
        minimum = min(minimum, values[index])
        maximum = max(maximum, values[index])
        total += values[index]
    return minimum, maximum, total / values.size


@jit_inplace_kernel
def _select_near_ranks(
    values: Array, minimum: float, scale: float, ranks: Array, buckets: Array, counts: Array,
    bucket_ranges: Array, selected: Array,
) -> int:  # fmt: skip
    """Copy the values of the buckets that hold `ranks` and their successors. Return how many there are.

    `ranks` must ascend. They are replaced by the ranks among the `selected` values.
    """
    for index in range(values.size):
        buckets[index] = np.int32((values[index] - minimum) * scale)
    for index in range(values.size):
        counts[np.uint16(buckets[index])] += 1
    _find_bucket_ranges(counts, values.size, ranks, bucket_ranges)
    selected_count = 0
    for start in range(0, values.size, 4 * LANE_COUNT):
        bits = 0
        for offset in range(0, min(values.size - start, 4 * LANE_COUNT), LANE_COUNT):
            vector = load_vector(buckets, start + offset)
            is_selected = vector < 0
            for rank in range(ranks.size):
                is_selected = is_selected | (vector > bucket_ranges[rank, 0]) & (
                    vector < bucket_ranges[rank, 1]
                )
            is_value = get_lane_indices() < min(values.size - start - offset, LANE_COUNT)
            bits |= pack_lanes(is_selected & is_value) << offset
        while bits:
            selected[np.uint64(selected_count)] = values[np.uint64(start + count_trailing_zeros(bits))]
            selected_count += 1
            bits &= bits - 1
    return selected_count


@jit_helper
def _find_bucket_ranges(counts: Array, value_count: int, ranks: Array, bucket_ranges: Array) -> None:
    """Write the open interval of buckets around each rank and its successor, and renumber the ranks."""
    bucket = preceding_count = skipped_count = 0
    last_selected = -1
    for index in range(ranks.size):
        rank = ranks[index]
        while preceding_count + counts[np.uint64(bucket)] <= rank:
            preceding_count += counts[np.uint64(bucket)]
            skipped_count += counts[np.uint64(bucket)] if bucket > last_selected else 0
            bucket += 1
        last_selected = bucket
        if rank + 1 == preceding_count + counts[bucket] and rank + 1 < value_count:
            last_selected += 1
            while not counts[last_selected]:
                last_selected += 1
        bucket_ranges[index, 0] = bucket - 1
        bucket_ranges[index, 1] = last_selected + 1
        ranks[index] = rank - skipped_count


@jit_reduction_kernel
def compute_central_moments(values: Array, centre: float) -> tuple[float, float, float, float]:
    """Return the mean absolute deviation from `centre`, and the second to fourth moments about it."""
    absolute = second = third = fourth = 0.0
    for index in range(values.size):
        deviation = values[index] - centre
        square = deviation * deviation
        absolute += abs(deviation)
        second += square
        third += square * deviation
        fourth += square * square
    return absolute / values.size, second / values.size, third / values.size, fourth / values.size


@jit_reduction_kernel
def compute_robust_deviation(values: Array, low: float, high: float) -> float:
    """Return the mean absolute deviation of the values from `low` to `high`, or NaN if there are none."""
    count = total = absolute = 0.0
    for index in range(values.size):
        is_inside = np.float64((values[index] >= low) & (values[index] <= high))
        count += is_inside
        total += is_inside * values[index]
    mean = total / count
    for index in range(values.size):
        absolute += np.float64((values[index] >= low) & (values[index] <= high)) * abs(values[index] - mean)
    return absolute / count
