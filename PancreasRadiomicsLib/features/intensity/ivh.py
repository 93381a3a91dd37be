"""Features of IBSI's intensity-volume histogram (IVH)."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...images.geometry import Array
from ...protocol.catalogue import get_feature_class
from ...results import Undefined
from ..kernels.jit import jit_short_kernel
from ..sample import FeatureValues, RegionSample
from .firstorder import CONSTANT_REGION

DEFAULT_BIN_COUNT = 1000
MAX_BIN_COUNT = 1_000_000
#: The number of voxels whose bins are buffered before they are counted.
_BATCH_SIZE = 1024
_TOP_BIN_TOO_FULL = Undefined("not_applicable", "the highest bin holds more than that fraction of the region")


class _Bins(NamedTuple):
    """A value's bin, from 0, is `(value - low) * factor / divisor`, rounded down and at most the last.

    Bin n stands for the intensity `first_intensity + n * width`.
    """

    low: float
    factor: float
    divisor: float
    bin_count: int
    first_intensity: float
    width: float


def compute_ivh_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `ivh`."""
    bins = _discretise(sample)
    if bins is None or bins.bin_count < 2:
        return dict.fromkeys(get_feature_class("ivh").features, CONSTANT_REGION)
    voxel_count = sample.values.size
    last_bin = bins.bin_count - 1
    # The number of voxels in each bin and those above it, from the highest bin down.
    cumulative_counts = np.zeros(bins.bin_count, np.int64)
    total = _accumulate_bins(sample.values, *bins[:3], np.empty(_BATCH_SIZE, np.uint32), cumulative_counts)

    def get_volume_fraction(intensity_percent: int) -> float:
        return float(cumulative_counts.item((100 - intensity_percent) * last_bin // 100) / voxel_count)

    def get_intensity(volume_percent: int) -> float | Undefined:
        index = bins.bin_count - bisect_right(cumulative_counts.data, volume_percent * voxel_count // 100)
        return bins.first_intensity + index * bins.width if index <= last_bin else _TOP_BIN_TOO_FULL

    high = get_intensity(10)
    low = get_intensity(90)
    return {
        "VolumeFraction10": get_volume_fraction(10),
        "VolumeFraction90": get_volume_fraction(90),
        "Intensity10": high,
        "Intensity90": low,
        "VolumeFractionDifference": get_volume_fraction(10) - get_volume_fraction(90),
        "IntensityDifference": (
            _TOP_BIN_TOO_FULL if isinstance(high, Undefined) or isinstance(low, Undefined) else high - low
        ),
        "AreaUnderCurve": (total - (cumulative_counts.item(0) + voxel_count) / 2) / (last_bin * voxel_count),
    }


def _discretise(sample: RegionSample) -> _Bins | None:
    """Apply the protocol's `ivh` settings. Return None for a constant region with a fixed bin count."""
    options = sample.protocol.ivh
    preprocessing = sample.protocol.preprocessing
    low, high, _ = sample.summary
    is_hounsfield = sample.image_name == "original" and not preprocessing.normalize
    if options.bin_count or not (options.bin_width or is_hounsfield):
        if low == high:
            return None
        bin_count = options.bin_count or DEFAULT_BIN_COUNT
        return _Bins(low, float(bin_count), high - low, bin_count, 1.0, 1.0)
    if sample.image_name == "original" and preprocessing.resegment_mode == "absolute":
        low = low if preprocessing.resegment_min is None else preprocessing.resegment_min
        high = high if preprocessing.resegment_max is None else preprocessing.resegment_max
    width = options.bin_width or 1.0
    if options.bin_width is None:  # Each integer is the centre of a bin.
        low = math.floor(low + 0.5) - 0.5
        high = math.floor(high + 0.5) + 0.5
    if (high - low) / width > MAX_BIN_COUNT:
        raise InputError(
            f"The intensity-volume histogram from {low:.6g} to {high:.6g} at bin width {width:g} needs more "
            f"than the limit of {MAX_BIN_COUNT:,} bins",
            code="limit_exceeded",
            remedy="set a wider 'bin_width' or a 'bin_count' in [ivh]",
            value=width,
        )
    bin_count = max(math.ceil((high - low) / width), 1)
    return _Bins(float(low), 1.0, float(width), bin_count, low + width / 2, width)


@jit_short_kernel
def _accumulate_bins(
    values: Array, low: float, factor: float, divisor: float, batch: Array, cumulative_counts: Array
) -> int:
    """Count the values from the highest bin down, accumulate the counts, and return the results' sum."""
    last_bin = cumulative_counts.size - 1
    for start in range(0, values.size, batch.size):
        batch_size = min(values.size - start, batch.size)
        for index in range(batch_size):  # Apart from the increments, this loop vectorises.
            value_bin = np.int32((values[np.uint64(start + index)] - low) * factor / divisor)
            batch[index] = np.int32(last_bin) - np.int32(max(min(value_bin, np.int32(last_bin)), np.int32(0)))
        for index in range(batch_size):
            cumulative_counts[batch[index]] += 1
    total = count = 0
    for index in range(cumulative_counts.size):
        count += cumulative_counts[index]
        cumulative_counts[index] = count
        total += count
    return total
