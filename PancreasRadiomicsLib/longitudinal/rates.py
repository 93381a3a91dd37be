"""Rates of change, with intervals propagated from the uncertainty of contours.

The model has two independent errors at each visit. A segmented surface lies inside or outside the true one by
a normally distributed offset with the standard deviation `contour_sd_mm`. And slices sample the surface, with
an error that grows with their thickness.
"""

import math
from collections.abc import Sequence

import numpy as np

from .result import DAYS_PER_YEAR, Change, DoublingTime

_Z_95 = 1.959964
#: The sampling error of a length, as a fraction of the slice thickness.
_LENGTH_SD_PER_SLICE = 0.08
#: The relative sampling error of a volume, as a fraction of (slice thickness / diameter) squared.
_VOLUME_SD_PER_SQUARED_SLICE = 0.5


def fit_diameter_change(
    days: Sequence[int], diameters_mm: Sequence[float], slices_mm: Sequence[float], contour_sd_mm: float
) -> Change | None:
    """Like `fit_length_change`, with up to twice the sampling error for a lesion on fewer than 3 slices."""
    effective_slices_mm = [
        slice_mm * float(np.clip(3 * slice_mm / diameter_mm, 1, 2))
        for diameter_mm, slice_mm in zip(diameters_mm, slices_mm, strict=True)
    ]
    return fit_length_change(days, diameters_mm, effective_slices_mm, contour_sd_mm)


def fit_length_change(
    days: Sequence[int], lengths_mm: Sequence[float], slices_mm: Sequence[float], contour_sd_mm: float
) -> Change | None:
    """Fit a line to a diameter or calibre against time. Return None for fewer than two visits."""
    if len(days) < 2:
        return None
    sds_mm = [math.hypot(2 * contour_sd_mm, _LENGTH_SD_PER_SLICE * slice_mm) for slice_mm in slices_mm]
    rate, low, high = (slope * DAYS_PER_YEAR for slope in _fit_slope(days, lengths_mm, sds_mm))
    return Change(days[-1] - days[0], rate, low, high)


def fit_doubling_time(
    days: Sequence[int], volumes_mm3: Sequence[float], slices_mm: Sequence[float], contour_sd_mm: float
) -> DoublingTime | None:
    """Fit a line to the logarithm of a volume against time. Return None for fewer than two visits."""
    if len(days) < 2:
        return None
    diameters_mm = [math.cbrt(6 * volume_mm3 / math.pi) for volume_mm3 in volumes_mm3]
    relative_sds = [
        math.hypot(
            6 * contour_sd_mm / diameter_mm, _VOLUME_SD_PER_SQUARED_SLICE * (slice_mm / diameter_mm) ** 2
        )
        for diameter_mm, slice_mm in zip(diameters_mm, slices_mm, strict=True)
    ]
    return DoublingTime(*_fit_slope(days, list(map(math.log, volumes_mm3)), relative_sds))


def _fit_slope(
    days: Sequence[int], values: Sequence[float], sds: Sequence[float]
) -> tuple[float, float, float]:
    """Return the weighted least-squares slope per day and its 95% limits, for known standard deviations."""
    weights = 1 / np.square(sds)
    centred_days = np.array(days) - np.average(days, weights=weights)
    information = weights @ centred_days**2
    slope = float((weights * centred_days) @ np.subtract(values, values[0]) / information)
    margin = _Z_95 / math.sqrt(information)
    return slope, slope - margin, slope + margin
