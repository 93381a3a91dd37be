"""IBSI's Laplacian of Gaussian, from a sampled kernel, optionally followed by a Riesz transform."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
from scipy import fft

from ...errors import InputError
from ...images.geometry import Array, Box, Patch, Vector
from ...protocol.kernel_filters import IbsiLogFilter
from .fourier import convolve_by_fft, make_frequency_grid, make_riesz_transfer_function, make_spatial_kernel
from .sampled_kernels import SeparableKernel, convolve_cascade

#: The taps of a narrower kernel no longer sum to nearly 0, so it would respond to constant intensity.
MIN_SIGMA_VOXELS = 0.7


def filter_box(image: Patch, box: Box, spacing_mm: Vector, settings: IbsiLogFilter) -> Iterator[Array]:
    steps_mm = spacing_mm[-settings.dimensions :]
    for sigma_mm in settings.sigma_mm:
        terms = _make_terms(sigma_mm, steps_mm, settings)
        if settings.riesz:
            yield convolve_by_fft(
                image, box, _make_riesz_kernel(terms, steps_mm, settings.riesz), settings.edge
            )
        else:
            yield reduce(np.add, (convolve_cascade(image, box, [term], settings.edge) for term in terms))


def _make_terms(sigma_mm: float, steps_mm: Vector, settings: IbsiLogFilter) -> list[SeparableKernel]:
    """Return one separable kernel for the second derivative along each axis.

    IBSI defines the filter on cubic voxels. On others, the terms are weighted so that their sum is the
    Laplacian in millimetres times the squared voxel width along x.
    """
    if sigma_mm < MIN_SIGMA_VOXELS * max(steps_mm):
        raise InputError(
            f"A sampled LoG with sigma_mm = {sigma_mm:g} is too narrow for voxels of {max(steps_mm):.3g} mm",
            code="invalid_value",
            remedy=f"use a sigma of at least {MIN_SIGMA_VOXELS} voxels, resample, or set dimensions = 2",
            value=sigma_mm,
        )
    gaussians = []
    derivatives = []
    for step in steps_mm:
        sigma_voxels = sigma_mm / step
        radius = settings.get_kernel_radius(sigma_voxels)
        squares = (np.arange(-radius, radius + 1) / sigma_voxels) ** 2
        gaussian = np.exp(-squares / 2) / np.exp(-squares / 2).sum()
        gaussians.append(tuple(gaussian))
        derivatives.append(tuple(gaussian * (squares - 1) * (steps_mm[-1] / sigma_mm) ** 2))
    return [(*gaussians[:axis], taps, *gaussians[axis + 1 :]) for axis, taps in enumerate(derivatives)]


def _make_riesz_kernel(terms: Sequence[SeparableKernel], steps_mm: Vector, orders: Sequence[int]) -> Array:
    """Return the Riesz transform of the sum of `terms`, with twice their radius."""
    kernel = reduce(np.add, (reduce(np.multiply.outer, map(np.array, term)) for term in terms))
    kernel = np.pad(kernel, [(size // 2, size // 2) for size in kernel.shape])
    frequencies = [
        axis / step for axis, step in zip(make_frequency_grid(kernel.shape), steps_mm, strict=True)
    ]
    return make_spatial_kernel(
        fft.fftn(fft.ifftshift(kernel)) * make_riesz_transfer_function(frequencies, orders)
    )
