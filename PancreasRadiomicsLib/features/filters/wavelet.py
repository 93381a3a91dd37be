"""PyRadiomics' undecimated wavelet bands. The bands share their passes: 2 along x, 4 along y, 8 along z."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
import pywt

from ...errors import make_unknown_name_error
from ...images.geometry import Array, Index, Patch, Vector
from ...protocol.filters import WaveletFilter
from ..kernels.voxel_layout import VoxelLayout
from .separable import SeparablePasses, get_passes, make_box_filter

_IDENTITY_BANK = np.ones((1, 1))


def filter_region(
    image: Patch, layout: VoxelLayout, start: Index, _spacing_mm: Vector, settings: WaveletFilter
) -> Iterator[Array]:
    for level in range(settings.levels):
        bank, origin = _make_filter_bank(settings.wavelet, settings.start_level + level)
        banks = [_IDENTITY_BANK if axis == settings.skip_axis else bank for axis in range(3)]
        origins = tuple(0 if axis == settings.skip_axis else origin for axis in range(3))
        passes = get_passes(layout, (2, 1, 0), origins, tuple(kernels.shape[1] for kernels in banks))
        reader = passes.make_reader(image, start, _wrap_indices if settings.edge == "wrap" else "symmetric")
        source = reader.read(passes.inputs[0].spans, passes.inputs[0].size)
        bands = _iter_bands(passes, 0, source, banks)
        approximation = next(bands)
        yield from bands
    yield approximation


filter_box = make_box_filter(filter_region)


def _iter_bands(
    passes: SeparablePasses, pass_index: int, source: Array, banks: Sequence[Array]
) -> Iterator[Array]:
    for output in passes.correlate(pass_index, source, banks[2 - pass_index]):
        yield from [output] if pass_index == 2 else _iter_bands(passes, pass_index + 1, output, banks)


@cache
def _make_filter_bank(name: str, previous_level_count: int) -> tuple[Array, int]:
    """Return the low-pass and high-pass kernels, and the number of taps before their centre.

    PyRadiomics computes a deeper level by filtering the approximation again without dilating the kernels,
    which equals one convolution with a longer kernel.
    """
    if name not in pywt.wavelist(kind="discrete"):
        raise make_unknown_name_error("wavelet", name, pywt.wavelist(kind="discrete"))
    low_pass, high_pass = pywt.Wavelet(name).filter_bank[:2]
    previous_levels = np.ones(1)
    for _ in range(previous_level_count):
        previous_levels = np.convolve(previous_levels, low_pass)
    kernels = np.array([np.convolve(previous_levels, taps)[::-1] for taps in (low_pass, high_pass)])
    return kernels, (len(low_pass) // 2 - 1) * (previous_level_count + 1)


def _wrap_indices(start: int, stop: int, size: int) -> Array:
    """Pad periodically, after PyRadiomics has made an odd size even by repeating the first voxel."""
    return np.arange(start, stop) % (size + size % 2) % size
