"""Convolution with non-separable kernels through the FFT, and the Riesz transform.

The transforms are in float32, which halves their time and memory. The relative error is about 1e-6.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft

from ...images.geometry import Array, Box, Patch
from ...protocol.kernel_filters import Edge
from .sampled_kernels import PADDING_MODES


def convolve_by_fft(image: Patch, box: Box, kernel: Array, edge: Edge) -> Array:
    """Convolve with a real kernel of odd size, which is 3D or 2D, and return the result over `box`."""
    radii = [0] * (3 - kernel.ndim) + [size // 2 for size in kernel.shape]
    source = image.take(box.pad(radii), PADDING_MODES[edge])
    axes = range(3 - kernel.ndim, 3)
    lengths = [fft.next_fast_len(source.shape[axis], real=axis == 2) for axis in axes]
    # Without the offset, rounding error would give a constant image a texture.
    offset = source.flat[source.size // 2]
    spectrum = _transform_padded(np.subtract(source, offset, dtype=np.float32), lengths)
    spectrum *= _transform_padded(kernel.astype(np.float32), lengths)
    for axis in axes[:-1]:  # Cropping after each axis leaves less for the next to transform.
        valid = slice(2 * radii[axis], 2 * radii[axis] + box.shape[axis])
        spectrum = fft.ifft(spectrum, axis=axis, overwrite_x=True)[(slice(None),) * axis + (valid,)]
    response = fft.irfft(spectrum, lengths[-1])[..., 2 * radii[2] : 2 * radii[2] + box.shape[2]]
    return np.add(response, float(offset) * kernel.sum(), dtype=np.float64)


def make_frequency_grid(shape: Sequence[int]) -> tuple[Array, ...]:
    """Return the DFT's frequencies along each axis, as broadcastable fractions of the Nyquist frequency."""
    return np.ix_(*(2 * fft.fftfreq(size) for size in shape))


def make_riesz_transfer_function(frequencies: Sequence[Array], orders: Sequence[int]) -> Array:
    """Evaluate IBSI's Riesz transform, whose `orders` are along x, y and z. With no orders it is 1."""
    if not orders:
        return np.ones(())
    magnitude = np.sqrt(sum(np.square(frequency) for frequency in frequencies))
    magnitude[magnitude == 0] = np.inf
    multinomial = math.factorial(sum(orders)) / math.prod(map(math.factorial, orders))
    transfer_function = np.array((-1j) ** sum(orders) * math.sqrt(multinomial))
    for frequency, order in zip(frequencies, reversed(orders), strict=True):
        if order:
            transfer_function = transfer_function * (frequency / magnitude) ** order
    return transfer_function


def make_spatial_kernel(transfer_function: Array) -> Array:
    """Return the centred real kernel whose DFT is `transfer_function`, which has an odd size."""
    return fft.fftshift(fft.ifftn(transfer_function).real)


def _transform_padded(array: Array, lengths: Sequence[int]) -> Array:
    """Like `rfftn` over the last axes, but pad each axis only when it is transformed."""
    spectrum = fft.rfft(array, lengths[-1])
    for axis in range(-2, -len(lengths) - 1, -1):
        spectrum = fft.fft(spectrum, lengths[axis], axis, overwrite_x=True)
    return spectrum
