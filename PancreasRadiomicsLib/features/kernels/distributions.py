"""The energy and entropy of a discrete distribution."""

import math

import numpy as np

from ...images.geometry import Array
from .jit import jit_helper, jit_reduction_kernel

_MANTISSA_BITS = 52
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
#: The coefficients of log2((1 + x) / (1 - x)) / x in x squared, highest first. For |x| < 0.172, the next
#: term is below 1e-17.
_LOG2_SERIES = tuple(2 / math.log(2) / power for power in range(21, 0, -2))


@jit_reduction_kernel
def describe_weights(weights: Array) -> tuple[float, float, float, float]:
    """Return the sum of `weights`, and the energy, entropy in bits and maximum of their fractions of it.

    A weight may be 0. The entropy of a single positive weight is exactly 0.
    """
    total = energy = entropy = 0.0
    occupied_count = 0
    max_bits = np.int64(0)
    for index in range(weights.size):
        total += weights[index]
        occupied_count += weights[index] > 0
        max_bits = max(max_bits, np.float64(weights[index]).view(np.int64))  # As integers, this vectorises.
    for index in range(weights.size):
        probability = weights[index] * (1 / total)
        energy += probability * probability
        entropy -= probability * _compute_log2(probability)
    if occupied_count == 1:
        return total, 1.0, 0.0, 1.0
    return total, energy, entropy, np.int64(max_bits).view(np.float64) / total


@jit_helper
def _compute_log2(value: float) -> float:
    """Return `math.log2(value)` to rounding error, or a finite number for 0. Unlike a call, it vectorises."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _LOG2_SERIES:
        series = series * (ratio * ratio) + coefficient
    return float(np.int32(exponent)) + ratio * series
