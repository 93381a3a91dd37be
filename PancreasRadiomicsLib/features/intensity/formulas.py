"""First-order features as functions of a few statistics, of one region or of many windows."""

from typing import Any, NamedTuple

import numpy as np

#: A float, or an array with one value for each window. The formulas are the same for both.
type FloatOrArray = Any
#: PyRadiomics' substitutes for undefined values.
FIRSTORDER_FALLBACK_VALUES = {"Skewness": 0.0, "Kurtosis": 0.0}


class IntensityStatistics(NamedTuple):
    """Moments are central, and deviations are mean absolute deviations."""

    voxel_count: FloatOrArray
    minimum: FloatOrArray
    p10: FloatOrArray
    p25: FloatOrArray
    median: FloatOrArray
    p75: FloatOrArray
    p90: FloatOrArray
    maximum: FloatOrArray
    mean: FloatOrArray
    deviation: FloatOrArray
    variance: FloatOrArray
    third_moment: FloatOrArray
    fourth_moment: FloatOrArray
    robust_deviation: FloatOrArray
    deviation_from_median: FloatOrArray


def compute_intensity_features(
    statistics: IntensityStatistics, energy_shift: float, voxel_volume_mm3: float
) -> dict[str, FloatOrArray]:
    """Return every first-order feature that needs no grey levels, with NaN where it is undefined."""
    mean_square = statistics.variance + (statistics.mean + energy_shift) ** 2
    standard_deviation = statistics.variance**0.5
    kurtosis = _divide(statistics.fourth_moment, statistics.variance**2)
    interquartile_range = statistics.p75 - statistics.p25
    return {
        "Minimum": statistics.minimum,
        "10Percentile": statistics.p10,
        "Median": statistics.median,
        "90Percentile": statistics.p90,
        "Maximum": statistics.maximum,
        "Range": statistics.maximum - statistics.minimum,
        "InterquartileRange": interquartile_range,
        "Mean": statistics.mean,
        "Variance": statistics.variance,
        "StandardDeviation": standard_deviation,
        "MeanAbsoluteDeviation": statistics.deviation,
        "RobustMeanAbsoluteDeviation": statistics.robust_deviation,
        "MedianAbsoluteDeviation": statistics.deviation_from_median,
        "Skewness": _divide(statistics.third_moment, statistics.variance * standard_deviation),
        "Kurtosis": kurtosis,
        "ExcessKurtosis": kurtosis - 3,
        "CoefficientOfVariation": _divide(standard_deviation, statistics.mean),
        "QuartileCoefficientOfDispersion": _divide(interquartile_range, statistics.p75 + statistics.p25),
        "Energy": mean_square * statistics.voxel_count,
        "TotalEnergy": mean_square * statistics.voxel_count * voxel_volume_mm3,
        "RootMeanSquared": mean_square**0.5,
    }


def _divide(numerator: FloatOrArray, denominator: FloatOrArray) -> FloatOrArray:
    """Divide, with NaN where the denominator is 0."""
    if isinstance(denominator, float):
        return numerator / (denominator or np.nan)
    return numerator / np.where(denominator != 0, denominator, np.nan)
