"""Image noise that depends only on a seed and on each voxel's position.

A sequential generator would give different noise for a different crop. Here each voxel's random number is a
hash of its offset from the region, so every crop contains the same noise.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri, pdtrik

from ..images.geometry import Array, Index, Patch

type Distribution = Literal["gaussian", "poisson"]

#: Poisson noise is sampled on HU plus this offset, so that air has none.
POISSON_OFFSET_HU = 1024.0
#: From this mean upward, the Cornish-Fisher expansion gives Poisson quantiles to well within one count.
_MIN_EXPANSION_MEAN = 30.0
_BITS_PER_AXIS = 21


@dataclass(frozen=True)
class RandomNoise:
    """A `features.variant.NoiseFunction`. Poisson noise has the standard deviation `sd_hu` at 0 HU."""

    distribution: Distribution
    sd_hu: float
    seed: tuple[int, ...]

    is_pointwise = True

    def __call__(self, phase: str, image: Patch, anchor: Index) -> Patch:
        key = np.random.SeedSequence([*self.seed, *phase.encode()]).generate_state(1, np.uint64)[0]
        k, j, i = (_encode_offsets(image, anchor, axis) for axis in range(3))
        in_plane_counters = j[:, None] + i
        noisy = np.empty(image.array.shape)
        for index, values in enumerate(image.array):  # One slice at a time fits in the CPU cache.
            probabilities = _hash_to_uniform(in_plane_counters + k[index], key)
            if self.distribution == "gaussian":
                noisy[index] = values + self.sd_hu * ndtri(probabilities)
            else:
                noisy[index] = values + self._compute_poisson_noise(values, probabilities)
        return Patch(noisy, image.start)

    def _compute_poisson_noise(self, values: Array, probabilities: Array) -> Array:
        counts_per_hu = POISSON_OFFSET_HU / self.sd_hu**2
        means = np.maximum(values + POISSON_OFFSET_HU, 0) * counts_per_hu
        return (compute_poisson_quantiles(probabilities, means) - means) / counts_per_hu


def compute_poisson_quantiles(probabilities: Array, means: Array) -> Array:
    """Return the Poisson quantile of each probability, which maps uniform random numbers to counts."""
    z = ndtri(probabilities)
    counts = np.floor(means + np.sqrt(means) * z + (z * z + 2) / 6)
    needs_exact = means < _MIN_EXPANSION_MEAN
    if needs_exact.any():
        counts[needs_exact] = 0
        needs_exact &= probabilities > np.exp(-means)
        counts[needs_exact] = np.ceil(pdtrik(probabilities[needs_exact], means[needs_exact]))
    return counts


def _encode_offsets(image: Patch, anchor: Index, axis: int) -> Array:
    """Return the offsets from `anchor` along `axis`, shifted into that axis' bit field of a counter."""
    offsets = np.arange(image.box.start[axis], image.box.stop[axis]) - anchor[axis]
    return (offsets + 2 ** (_BITS_PER_AXIS - 1)).astype(np.uint64) << np.uint64((2 - axis) * _BITS_PER_AXIS)


def _hash_to_uniform(counters: Array, key: np.uint64) -> Array:
    """Return numbers in the open interval (0, 1): SplitMix64, seeded with `key`, after `counters` steps."""
    state = counters * np.uint64(0x9E3779B97F4A7C15) + key
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    state ^= state >> np.uint64(31)
    return ((state >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52
