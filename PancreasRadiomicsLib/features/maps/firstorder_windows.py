"""First-order features of the window around each voxel."""

import math
from collections.abc import Iterator

import numpy as np

from ...images.geometry import Array
from ..intensity.formulas import FIRSTORDER_FALLBACK_VALUES, IntensityStatistics, compute_intensity_features
from ..kernels.jit import jit_helper, jit_inplace_kernel
from ..kernels.order_statistics import compute_central_moments, compute_robust_deviation
from .windows import Windows, WindowValues

_STATISTIC_COUNT = len(IntensityStatistics._fields) + 2


def compute_firstorder_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `firstorder`."""
    sample = windows.sample
    value_frame = windows.make_frame(sample.values, np.inf)
    level_frame = windows.level_frame.astype(np.int32)

    def describe_batch(centres: Array) -> WindowValues:
        positions = centres[:, None] + windows.offsets
        table = np.empty((centres.size, _STATISTIC_COUNT))
        _describe_sorted_rows(np.sort(value_frame[positions]), np.sort(level_frame[positions]), table)
        *statistics, entropy, uniformity = table.T
        features = compute_intensity_features(
            IntensityStatistics(*statistics), sample.texture.energy_shift, math.prod(sample.spacing_mm)
        )
        if sample.texture.undefined == "pyradiomics":
            for name, fallback_value in FIRSTORDER_FALLBACK_VALUES.items():
                features[name] = np.nan_to_num(features[name], nan=fallback_value)
        return features | {"Entropy": entropy, "Uniformity": uniformity}

    return windows.map_batches(describe_batch, windows.offsets.size)


@jit_inplace_kernel
def _describe_sorted_rows(sorted_values: Array, sorted_levels: Array, table: Array) -> None:
    """Write `IntensityStatistics`, entropy and uniformity. Outside the mask is infinity, at level 0."""
    for window in range(table.shape[0]):
        count = 0
        total = 0.0
        while count < sorted_values.shape[1] and sorted_values[window, count] < np.inf:
            total += sorted_values[window, count]
            count += 1
        values = sorted_values[window, :count]
        mean = min(max(total / count, values[0]), values[count - 1])  # Exact for a constant window.
        p10 = _interpolate_quantile(values, 0.1)
        median = _interpolate_quantile(values, 0.5)
        p90 = _interpolate_quantile(values, 0.9)
        statistics = (
            float(count), values[0], p10, _interpolate_quantile(values, 0.25), median,
            _interpolate_quantile(values, 0.75), p90, values[count - 1], mean,
            *compute_central_moments(values, mean), compute_robust_deviation(values, p10, p90),
            compute_central_moments(values, median)[0], *_describe_levels(sorted_levels, window, count),
        )  # fmt: skip
        for column in range(_STATISTIC_COUNT):
            table[window, column] = statistics[column]


@jit_helper
def _interpolate_quantile(sorted_values: Array, fraction: float) -> float:
    rank = (sorted_values.size - 1) * fraction
    lower = int(rank)
    upper = min(lower + 1, sorted_values.size - 1)
    return sorted_values[lower] + (sorted_values[upper] - sorted_values[lower]) * (rank - lower)


@jit_helper
def _describe_levels(sorted_levels: Array, window: int, count: int) -> tuple[float, float]:
    """Return the entropy and uniformity of the last `count` levels of a row."""
    entropy = uniformity = 0.0
    row_length = sorted_levels.shape[1]
    start = row_length - count
    for stop in range(start + 1, row_length + 1):
        if stop == row_length or sorted_levels[window, stop] != sorted_levels[window, start]:
            probability = (stop - start) / count
            entropy -= probability * math.log2(probability)
            uniformity += probability * probability
            start = stop
    return entropy, uniformity
