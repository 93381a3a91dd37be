"""Simoncelli's isotropic band-pass wavelet, optionally followed by a Riesz transform."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from scipy import fft

from ...images.geometry import Array, Box, Patch, Vector
from ...protocol.kernel_filters import SimoncelliFilter
from .fourier import convolve_by_fft, make_frequency_grid, make_riesz_transfer_function, make_spatial_kernel


def filter_box(image: Patch, box: Box, _spacing_mm: Vector, settings: SimoncelliFilter) -> Iterator[Array]:
    """Yield each level's band. The filter is defined in voxels, so it is isotropic only on cubic ones."""
    if settings.edge == "wrap":
        yield from _filter_periodically(image, box, settings)
        return
    for level in settings.levels:
        kernel = _make_kernel(settings.get_kernel_radius(level), settings.dimensions, level, settings.riesz)
        yield convolve_by_fft(image, box, kernel, settings.edge)


@lru_cache(maxsize=4)
def _make_kernel(radius: int, dimensions: int, level: int, riesz_orders: tuple[int, ...]) -> Array:
    frequencies = make_frequency_grid((2 * radius + 1,) * dimensions)
    return make_spatial_kernel(_make_transfer_function(frequencies, level, riesz_orders))


def _filter_periodically(image: Patch, box: Box, settings: SimoncelliFilter) -> Iterator[Array]:
    """Transform the full image, with the frequency grid of IBSI's reference maps.

    That grid spaces the samples evenly from -1 to 1 times the Nyquist frequency. They differ from the DFT's
    frequencies by up to one sample, so the response depends slightly on the image's size.
    """
    axes = range(3 - settings.dimensions, 3)
    if settings.dimensions == 2:
        image = image.crop(box.pad((0, *image.array.shape[1:])))
    sizes = [image.array.shape[axis] for axis in axes]
    samples = (np.linspace(-1, 1, size, dtype=np.float32) * (size > 1) for size in sizes)
    frequencies = np.ix_(*map(fft.ifftshift, samples))
    spectrum = fft.fftn(np.subtract(image.array, image.array.flat[0], dtype=np.float32), axes=axes)
    for level in settings.levels:
        transfer_function = _make_transfer_function(frequencies, level, settings.riesz)
        response = fft.ifftn(
            np.multiply(spectrum, transfer_function, dtype=np.complex64), axes=axes, overwrite_x=True
        )
        yield Patch(response.real, image.start).take(box, "wrap").astype(np.float64)


def _make_transfer_function(frequencies: Sequence[Array], level: int, riesz_orders: Sequence[int]) -> Array:
    """The band of level 1 spans two octaves, up to the Nyquist frequency. Each level is an octave lower."""
    radius = np.sqrt(sum(np.square(frequency) for frequency in frequencies)) * 2 ** (level - 1)
    is_in_band = (radius > 0.25) & (radius < 1)
    gain = np.zeros_like(radius)
    gain[is_in_band] = np.cos(np.pi / 2 * np.log2(2 * radius[is_in_band]))
    return gain * make_riesz_transfer_function(frequencies, riesz_orders) if riesz_orders else gain
