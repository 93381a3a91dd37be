"""First-order statistics of a region's intensities, and of its grey levels."""

import math

import numpy as np

from ...images.geometry import Array
from ...results import Undefined
from ..kernels.distributions import describe_weights
from ..kernels.order_statistics import (
    IntensitySummary,
    compute_central_moments,
    compute_percentiles,
    compute_robust_deviation,
    summarise_intensities,
)
from ..sample import FeatureValues, RegionSample
from .formulas import FIRSTORDER_FALLBACK_VALUES, IntensityStatistics, compute_intensity_features

CONSTANT_REGION = Undefined("constant_intensity", "every voxel of the region has the same value")
_SINGLE_LEVEL = Undefined("constant_intensity", "the region has a single grey level")
#: The features that can be undefined in a region that is not constant.
_UNDEFINED_BY_FEATURE = {
    "RobustMeanAbsoluteDeviation": Undefined("region_too_small", "no value lies between the two percentiles"),
    "CoefficientOfVariation": Undefined("zero_denominator", "the mean is 0"),
    "QuartileCoefficientOfDispersion": Undefined("zero_denominator", "the quartiles sum to 0"),
}


def compute_firstorder_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `firstorder`."""
    if "firstorder" not in sample.shared_values:
        is_requested = sample.is_requested("firstorder", "MedianAbsoluteDeviation")
        sample.shared_values["firstorder"] = _describe_values(
            sample.values, sample.summary, sample, include_median_deviation=is_requested
        )
    return {**sample.shared_values["firstorder"], **_describe_histogram(sample.levels.histogram)}


def compute_histogram_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `histogram`: IBSI's statistics of the grey levels."""
    levels = sample.levels.voxel_levels.astype(float)
    counts = sample.levels.histogram[1:]
    values = _describe_values(levels, summarise_intensities(levels), sample, include_median_deviation=True)
    values |= _describe_histogram(counts)
    modes = np.flatnonzero(counts == counts.max()) + 1
    values["Mode"] = float(modes[np.abs(modes - levels.mean()).argmin()])
    for name, find_index in (("MaximumGradient", np.argmax), ("MinimumGradient", np.argmin)):
        values[name] = values[f"{name}Level"] = _SINGLE_LEVEL
        if counts.size > 1:
            gradient = np.gradient(counts)
            values[name] = float(gradient[find_index(gradient)])
            values[f"{name}Level"] = float(find_index(gradient) + 1)
    return values


def _describe_histogram(counts: Array) -> dict[str, float | Undefined]:
    _, uniformity, entropy, _ = describe_weights(counts.astype(np.float64))
    return {"Entropy": entropy, "Uniformity": uniformity}


def _describe_values(
    values: Array, summary: IntensitySummary, sample: RegionSample, *, include_median_deviation: bool
) -> dict[str, float | Undefined]:
    minimum, maximum, mean = summary
    mean = min(max(mean, minimum), maximum)  # Exact for a constant region, despite rounding in the sum.
    p10, p25, median, p75, p90 = compute_percentiles(values, summary, (0.1, 0.25, 0.5, 0.75, 0.9))
    deviation, variance, third_moment, fourth_moment = compute_central_moments(values, mean)
    statistics = IntensityStatistics(
        values.size, minimum, p10, p25, median, p75, p90, maximum, mean,
        deviation, variance, third_moment, fourth_moment, compute_robust_deviation(values, p10, p90),
        compute_central_moments(values, median)[0] if include_median_deviation else math.nan,
    )  # fmt: skip
    features = compute_intensity_features(
        statistics, sample.texture.energy_shift, math.prod(sample.spacing_mm)
    )
    fallback_values = FIRSTORDER_FALLBACK_VALUES if sample.texture.undefined == "pyradiomics" else {}
    for name, value in features.items():
        if math.isnan(value):
            features[name] = fallback_values.get(name, _UNDEFINED_BY_FEATURE.get(name, CONSTANT_REGION))
    return features
