"""IBSI's 2D Gabor filter: the modulus of the response, pooled over directions and planes.

A region covers a small part of its bounding box in any one slice, so slices are transformed in groups, each
cropped to the region. The transforms are in float32.
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import fft

from ...images.geometry import Array, Box, Index, Patch, Vector
from ...protocol.kernel_filters import GaborFilter
from ..kernels.voxel_layout import VoxelLayout
from .sampled_kernels import PADDING_MODES
from .separable import make_box_filter

_SLICES_PER_GROUP = 4
#: Transform lengths are multiples of this, so that groups share the spectra of the kernels.
_LENGTH_STEP = 8


def filter_region(
    image: Patch, layout: VoxelLayout, start: Index, spacing_mm: Vector, settings: GaborFilter
) -> Iterator[Array]:
    normal_axes = (0, 1, 2) if settings.orthogonal_planes else (0,)
    mask = Patch(layout.mask, start)
    responses = (_filter_planes(image, mask, spacing_mm, axis, settings)[layout.mask] for axis in normal_axes)
    yield sum(responses, np.zeros(layout.voxel_count)) / len(normal_axes)


filter_box = make_box_filter(filter_region)


def _filter_planes(
    image: Patch, mask: Patch, spacing_mm: Vector, normal_axis: int, settings: GaborFilter
) -> Array:
    """Return the response over the mask's box, in the planes across `normal_axis`, valid in the mask."""
    radii = np.array(settings.get_margin_voxels(spacing_mm))
    radii[normal_axis] = 0
    kernels = _make_kernels(np.delete(radii, normal_axis), np.delete(spacing_mm, normal_axis), settings)
    kernel_sums = kernels.sum(axis=(1, 2))[:, None, None, None]

    @cache
    def get_kernel_spectra(lengths: tuple[int, ...]) -> Array:
        return fft.fft(fft.fft(kernels, lengths[1], 2), lengths[0], 1)

    response = np.empty(mask.array.shape, np.float32)
    for box in _iter_slice_groups(mask, normal_axis):
        source = np.moveaxis(image.take(box.pad(radii), PADDING_MODES[settings.edge]), normal_axis, 0)
        lengths = tuple(
            _LENGTH_STEP * fft.next_fast_len(-(-size // _LENGTH_STEP), real=True) for size in source.shape[1:]
        )
        # Without the offset, rounding error would give a constant image a texture.
        offset = source.flat[source.size // 2]
        spectrum = fft.fft2(np.subtract(source, offset, dtype=np.float32, order="C"), lengths)
        products = spectrum * get_kernel_spectra(lengths)[:, None]
        # Cropping between the two inverse transforms leaves less for the second.
        products = fft.ifft(products, axis=3, overwrite_x=True)[..., kernels.shape[2] - 1 : source.shape[2]]
        products = fft.ifft(products, axis=2, overwrite_x=True)[:, :, kernels.shape[1] - 1 : source.shape[1]]
        moduli = np.abs(products + np.float32(offset) * kernel_sums)
        pooled = moduli.max(axis=0) if settings.pooling == "max" else moduli.mean(axis=0)
        response[box.to_slices(mask.start)] = np.moveaxis(pooled, 0, normal_axis)
    return response


def _iter_slice_groups(mask: Patch, normal_axis: int) -> Iterator[Box]:
    """Yield the bounding box of the mask within each group of consecutive slices."""
    for first in range(mask.box.start[normal_axis], mask.box.stop[normal_axis], _SLICES_PER_GROUP):
        start = list(mask.box.start)
        stop = list(mask.box.stop)
        start[normal_axis] = first
        stop[normal_axis] = first + _SLICES_PER_GROUP
        group = mask.crop(Box.from_bounds(start, stop)).crop_to_nonzero()
        if group.array.size:
            yield group.box


def _make_kernels(radii: Array, pixel_mm: Array, settings: GaborFilter) -> Array:
    """Return one kernel per direction over 180 degrees. Opposite directions have the same modulus."""
    angle_count = 1 if settings.pooling == "none" else settings.angle_count
    angles = (
        math.radians(settings.angle_degrees) + np.arange(angle_count)[:, None, None] * math.pi / angle_count
    )
    y, x = np.ix_(
        *(np.arange(-radius, radius + 1) * step for radius, step in zip(radii, pixel_mm, strict=True))
    )
    along = x * np.cos(angles) + y * np.sin(angles)
    across = y * np.cos(angles) - x * np.sin(angles)
    envelope = -(along**2 + (settings.aspect_ratio * across) ** 2) / (2 * settings.sigma_mm**2)
    return np.exp(envelope + 2j * math.pi * along / settings.wavelength_mm).astype(np.complex64)
