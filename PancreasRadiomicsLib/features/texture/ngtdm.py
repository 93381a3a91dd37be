"""Features of the neighbourhood grey tone difference matrix (NGTDM)."""

import numpy as np

from ...images.geometry import Array
from ...results import Undefined
from ..kernels.jit import jit_short_kernel
from ..sample import FeatureValues, RegionSample, compute_column_nanmeans

NGTDM_FEATURES = ("Coarseness", "Contrast", "Busyness", "Complexity", "Strength")
#: PyRadiomics' substitutes for undefined values.
NGTDM_FALLBACK_VALUES = {"Coarseness": 1e6, "Contrast": 0.0, "Busyness": 0.0, "Strength": 0.0}
_NO_VARIATION = Undefined("constant_intensity", "the region's grey levels do not vary enough")


def compute_ngtdm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `ngtdm`."""
    parts = sample.levels.parts
    table = np.empty((len(parts), len(NGTDM_FEATURES)))
    for index, part in enumerate(parts):
        levels = part.histogram.nonzero()[0]
        table[index] = compute_ngtdm_statistics(levels, part.histogram[levels], part.tone_differences[levels])
    return compute_column_nanmeans(
        NGTDM_FEATURES, table, _NO_VARIATION, sample.texture, NGTDM_FALLBACK_VALUES
    )


@jit_short_kernel
def compute_ngtdm_statistics(levels: Array, counts: Array, differences: Array) -> tuple[float, ...]:
    """Return `NGTDM_FEATURES` from each occupied level's voxel count and summed difference.

    A feature whose denominator is 0 is NaN.
    """
    voxel_count = 0
    total_difference = weighted_difference = 0.0
    for entry in range(levels.size):
        voxel_count += counts[entry]
        total_difference += differences[entry]
        weighted_difference += counts[entry] * differences[entry]
    contrast = imbalance = complexity = strength = 0.0
    for first in range(levels.size):
        for second in range(first):  # Each pair stands for both of its orders.
            first_count = float(counts[first])
            second_count = float(counts[second])
            distance = float(abs(levels[first] - levels[second]))
            pair_difference = first_count * differences[first] + second_count * differences[second]
            contrast += 2 * first_count * second_count * distance * distance
            imbalance += 2 * abs(levels[first] * first_count - levels[second] * second_count)
            complexity += 2 * distance * pair_difference / (first_count + second_count)
            strength += 2 * (first_count + second_count) * distance * distance
    pair_count = levels.size * (levels.size - 1)
    contrast = contrast / voxel_count / voxel_count * total_difference / voxel_count
    return (
        voxel_count / weighted_difference if weighted_difference else np.nan,
        contrast / pair_count if pair_count else np.nan,
        weighted_difference / imbalance if imbalance else np.nan,
        complexity / voxel_count,
        strength / voxel_count / total_difference if total_difference else np.nan,
    )
