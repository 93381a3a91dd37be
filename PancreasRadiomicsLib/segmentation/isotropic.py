"""Isotropic working copies of a CT, and morphology with radii in millimetres."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..errors import InputError
from ..images.geometry import Array, Box, Grid, Patch, Volume

#: Below this, a voxel is fat or gas. Cyst fluid is never so low, even with noise, once it is smoothed.
FAT_LIMIT_HU = -35.0
#: Values are clipped to this range, so that gas, bone and vessels weigh no more than fat and parenchyma.
CLIP_RANGE_HU = (-130.0, 220.0)


def parse_point(point_mm: ArrayLike, grid: Grid, parameter: str) -> Array:
    """Return `point_mm` as an array, or raise `InputError` if it is not an LPS position inside `grid`."""
    try:
        point = np.asarray(point_mm, float).reshape(3)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The point {point_mm!r} is not three numbers",
            code="invalid_value",
            remedy="give x, y and z in millimetres",
            parameter=parameter,
            value=point_mm,
        ) from error
    index = grid.to_index(point)
    if not np.all((index >= -0.5) & (index <= np.subtract(grid.shape, 0.5))):
        raise InputError(
            f"The point ({', '.join(f'{coordinate:.1f}' for coordinate in point)}) is outside the image",
            code="point_outside_image",
            remedy="give an LPS position in millimetres, not a voxel index (from RAS, negate x and y)",
            parameter=parameter,
            value=point_mm,
        )
    return point


def get_enclosing_box(grid: Grid, points_mm: ArrayLike, margin_mm: float) -> Box:
    """Return the voxels of `grid` within `margin_mm` of the bounding box of `points_mm`, on each axis."""
    indices = grid.to_index(np.reshape(points_mm, (-1, 3)))
    margin = margin_mm / np.array(grid.spacing_mm)
    box = Box.from_bounds(np.floor(indices.min(0) - margin), np.ceil(indices.max(0) + margin) + 1)
    return box.intersect(grid.box)


def crop_volume(volume: Volume, box: Box) -> Volume:
    """Return the voxels of `box` on a grid of their own, padded with zeros where `box` exceeds `volume`."""
    return Volume(Patch(volume.array).take(box), volume.grid.crop(box))


def crop_mask(mask: Volume, margin_voxels: int = 0) -> Volume:
    """Crop `mask` to its bounding box plus `margin_voxels`."""
    return crop_volume(mask, Patch(mask.array).crop_to_nonzero().box.pad(margin_voxels))


def clip_attenuation(image: Volume) -> Volume:
    """Clip a CT to the soft-tissue range, as float32. NaN becomes the lower limit."""
    values = np.fmax(image.array, CLIP_RANGE_HU[0], dtype=np.float32)
    return Volume(np.minimum(values, CLIP_RANGE_HU[1], out=values), image.grid)


def _compute_sigmas(grid: Grid, sigma_mm: float) -> Array:
    """Return the Gaussian in voxels that gives each axis a blur of `sigma_mm` with the voxels' own blur."""
    spacing = np.array(grid.spacing_mm)
    return np.asarray(np.sqrt(np.maximum(sigma_mm**2 - (spacing**2 - spacing.min() ** 2) / 12, 0)) / spacing)


def clip_and_smooth(image: Volume, sigma_mm: float) -> Volume:
    """Clip a CT to the soft-tissue range and blur it by `sigma_mm`."""
    values = clip_attenuation(image).array
    sigmas = _compute_sigmas(image.grid, sigma_mm)
    return Volume(ndimage.gaussian_filter(values, sigmas, mode="nearest", truncate=2.5), image.grid)


def make_isotropic_grid(grid: Grid, min_spacing_mm: float, max_voxel_count: float = np.inf) -> Grid:
    """Return the finest isotropic grid over `grid` that respects both limits."""
    extent_mm = np.multiply(grid.shape, grid.spacing_mm)
    spacing_mm = max(min_spacing_mm, float(extent_mm.prod() / max_voxel_count) ** (1 / 3))
    shape = np.maximum(np.round(extent_mm / spacing_mm), 1).astype(int)
    first_index = (spacing_mm / np.array(grid.spacing_mm) - 1) / 2
    origin_mm = tuple(grid.to_patient(first_index).tolist())
    return replace(grid, shape=tuple(shape.tolist()), spacing_mm=(spacing_mm,) * 3, origin_mm=origin_mm)


def resample_linear(volume: Volume, grid: Grid, sigma_mm: float = 0.0) -> Array:
    """Blur `volume` by `sigma_mm` and interpolate it on `grid`, whose axes are parallel to its own.

    Edge values are repeated. Each axis is one matrix product, which is several times faster than filtering.
    """
    values = volume.array.astype(np.float32, copy=False)
    offsets = volume.grid.to_index(grid.origin_mm)
    for axis, sigma in enumerate(_compute_sigmas(volume.grid, sigma_mm)):
        size = volume.grid.shape[axis]
        step = grid.spacing_mm[axis] / volume.grid.spacing_mm[axis]
        positions = np.clip(offsets[axis] + step * np.arange(grid.shape[axis]), 0, size - 1)
        weights = np.maximum(1 - np.abs(np.arange(size)[:, None] - positions), 0)
        weights = ndimage.gaussian_filter(weights, (sigma, 0), truncate=2.5)
        values = np.tensordot(values, weights.astype(np.float32), (0, 0))
    return values


def sample_volume(volume: Volume, points_mm: Array) -> Array:
    """Interpolate `volume` linearly at LPS positions of shape (..., 3)."""
    indices = np.moveaxis(volume.grid.to_index(points_mm), -1, 0)
    return np.asarray(ndimage.map_coordinates(volume.array, indices, order=1, mode="nearest"))


def get_nearest_index(grid: Grid, point_mm: ArrayLike) -> tuple[int, ...]:
    """Return the index of the voxel of `grid` that is nearest to `point_mm`."""
    index = np.clip(np.round(grid.to_index(point_mm)), 0, np.subtract(grid.shape, 1))
    return tuple(index.astype(int).tolist())


def resample_mask(mask: Volume, grid: Grid) -> Array:
    """Return `mask` on `grid`, a crop of the same grid that may be larger or smaller."""
    start = np.round(mask.grid.to_index(grid.origin_mm))
    return Patch(mask.array).take(Box.from_bounds(start, start + grid.shape))


def compute_point_distances(grid: Grid, point_mm: ArrayLike) -> Array:
    """Return the distance in millimetres from `point_mm` to every voxel of `grid`."""
    axes = zip(np.indices(grid.shape, sparse=True), grid.to_index(point_mm), grid.spacing_mm, strict=True)
    return np.sqrt(sum(((indices - center) * step).astype(np.float32) ** 2 for indices, center, step in axes))


def compute_depth(mask: Array, spacing_mm: ArrayLike) -> Array:
    """Return each voxel's distance in millimetres to the nearest voxel outside `mask`."""
    return np.asarray(ndimage.distance_transform_edt(mask, spacing_mm))


def dilate_mask(mask: Array, radius_mm: float, spacing_mm: ArrayLike) -> Array:
    """Dilate `mask` with a ball."""
    return compute_depth(~mask, spacing_mm) <= radius_mm if mask.any() else mask


def close_mask(mask: Array, radius_mm: float, spacing_mm: ArrayLike) -> Array:
    """Close `mask` with a ball, as if the array were surrounded by background."""
    patch = Patch(mask)
    padded_box = patch.box.pad(np.ceil(radius_mm / np.asarray(spacing_mm)) + 1)
    dilated = dilate_mask(patch.take(padded_box), radius_mm, spacing_mm)
    return Patch(compute_depth(dilated, spacing_mm) > radius_mm, padded_box.start).take(patch.box)
