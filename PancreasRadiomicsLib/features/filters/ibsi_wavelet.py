"""IBSI's separable, undecimated wavelets."""

from collections.abc import Iterator, Sequence

import numpy as np
import pywt

from ...images.geometry import Array, Box, Patch, Vector
from ...protocol.kernel_filters import IbsiWaveletFilter
from .sampled_kernels import convolve_pooled


def filter_box(image: Patch, box: Box, _spacing_mm: Vector, settings: IbsiWaveletFilter) -> Iterator[Array]:
    """Yield each band: the low-pass kernels of every previous level, then the band's own."""
    wavelet = pywt.Wavelet(settings.wavelet)
    taps_by_letter = {"L": wavelet.dec_lo, "H": wavelet.dec_hi}
    for band in settings.bands:
        level_bands = ["L" * len(band)] * (settings.level - 1) + [band[::-1]]
        kernels = [
            tuple(_dilate_taps(taps_by_letter[letter], 2**level) for letter in letters)
            for level, letters in enumerate(level_bands)
        ]
        yield convolve_pooled(image, box, kernels, settings.edge, settings.pooling)


def _dilate_taps(taps: Sequence[float], step: int) -> tuple[float, ...]:
    """Space the taps `step` apart, with zeros after the last one so that the kernel has a centre."""
    dilated = np.zeros(len(taps) * step + 1)
    dilated[:-1:step] = taps
    return tuple(dilated)
