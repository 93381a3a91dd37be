"""Balls of fluid near a seed, from which the search for a cyst's surface starts.

A threshold leaks, since ducts, bowel and partial volume with fat all have the attenuation of fluid. A ball
with fluid inside and other tissue around it does not.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..images.geometry import Array, Volume
from .isotropic import (
    FAT_LIMIT_HU,
    compute_point_distances,
    crop_volume,
    get_enclosing_box,
    make_isotropic_grid,
    resample_linear,
)
from .results import CYST_MARGIN_MM

#: For small and for large cysts: the ball radii, the margin around the seed and the spacing, in millimetres.
_SCALES = ((2.6 * 1.25 ** np.arange(7), 32.0, 0.8), (2.6 * 1.25 ** np.arange(7, 13), CYST_MARGIN_MM, 1.7))
_MAX_SEPTUM_THICKNESS_MM = 3.4


class Ball(NamedTuple):
    """`response` is the mean likeness to fluid inside the ball less that around it, at most 1."""

    response: float
    center_mm: Array
    radius_mm: float

    def is_similar(self, other_ball: "Ball") -> bool:
        distance_mm = np.linalg.norm(self.center_mm - other_ball.center_mm)
        return bool(distance_mm < self.radius_mm / 2 and 0.7 < other_ball.radius_mm / self.radius_mm < 1.45)


def find_balls(image: Volume, seed_mm: Array) -> list[Ball]:
    """Return the best ball of each radius around `seed_mm` in a clipped CT, best first, without repeats."""
    balls = []
    for radii_mm, margin_mm, spacing_mm in _SCALES:
        likeness = _compute_likeness_map(image, seed_mm, margin_mm, spacing_mm)
        balls += [_match_ball(likeness, radius_mm, seed_mm) for radius_mm in radii_mm]
    distinct_balls: list[Ball] = []
    for ball in sorted(balls, key=lambda ball: -ball.response - 0.03 * np.log(ball.radius_mm)):
        if not any(distinct_ball.is_similar(ball) for distinct_ball in distinct_balls):
            distinct_balls.append(ball)
    return distinct_balls


def _compute_likeness_map(image: Volume, seed_mm: Array, margin_mm: float, spacing_mm: float) -> Volume:
    """Map the likeness to fluid, raised on septa and reduced in the partial volume next to fat."""
    crop = crop_volume(image, get_enclosing_box(image.grid, seed_mm, margin_mm))
    grid = make_isotropic_grid(crop.grid, spacing_mm)
    smoothed = resample_linear(crop, grid, 0.7)
    radius_voxels = round(_MAX_SEPTUM_THICKNESS_MM / 2 / spacing_mm)
    opened = -_erode(-_erode(np.maximum(smoothed, 5), radius_voxels), radius_voxels)
    opened = np.minimum(opened, smoothed)
    likeness = 0.6 * _compute_likeness(smoothed) + 0.4 * _compute_likeness(opened)
    likeness[_erode(smoothed, 1) < FAT_LIMIT_HU] *= 0.3
    return Volume(likeness, grid)


def _erode(array: Array, radius_voxels: int) -> Array:
    """Return the minimum over a cube, in under half the time of `scipy.ndimage.minimum_filter`."""
    result = array.copy()
    for axis in list(range(3)) * radius_voxels:
        rows = np.moveaxis(result, axis, 0)
        pair_minima = np.minimum(rows[:-1], rows[1:])
        rows[:-1] = pair_minima
        np.minimum(rows[1:], pair_minima, out=rows[1:])
    return result


def _compute_likeness(smoothed_hu: Array) -> Array:
    """Return 1 for fluid of -12 to 28 HU, falling linearly to 0 at -45 and 75 HU."""
    return np.asarray(np.minimum((smoothed_hu + 45) / 33, (75 - smoothed_hu) / 47).clip(0, 1))


def _match_ball(likeness: Volume, radius_mm: float, seed_mm: Array) -> Ball:
    """Return the ball near the seed with most fluid inside and least around it."""
    crop = crop_volume(likeness, get_enclosing_box(likeness.grid, seed_mm, 2.9 * radius_mm + 3))
    grid = make_isotropic_grid(crop.grid, max(radius_mm / 5, crop.grid.spacing_mm[0]))
    spacing_mm = grid.spacing_mm[0]
    blur_mm = np.sqrt(max(spacing_mm**2 - crop.grid.spacing_mm[0] ** 2, 0) / 12)
    shell_radius_mm = 1.25 * radius_mm + 1.5
    kernel_radius = int(shell_radius_mm / spacing_mm)
    radii_mm = np.linalg.norm(np.indices((2 * kernel_radius + 1,) * 3) - kernel_radius, axis=0) * spacing_mm
    ball = radii_mm <= radius_mm
    shell = (radii_mm > radius_mm + 0.5) & (radii_mm <= shell_radius_mm)
    kernel = (ball / ball.sum() - shell / shell.sum()).astype(np.float32)
    response = _convolve(resample_linear(crop, grid, blur_mm), kernel)
    # A seed in a lobule, wall or nodule may lie outside the ball, but not far outside.
    distances_mm = compute_point_distances(grid, seed_mm)
    response -= 0.5 * np.maximum(distances_mm / (radius_mm + 2) - 1, 0)
    response[distances_mm > 1.6 * radius_mm + 2] = -np.inf
    index = np.unravel_index(response.argmax(), response.shape)
    return Ball(float(response[index]), grid.to_patient(index), radius_mm)


def _convolve(array: Array, kernel: Array) -> Array:
    """Convolve with zero padding. Importing `scipy.signal` for this would take longer than a segmentation."""
    shape = [fft.next_fast_len(size + len(kernel) - 1, real=True) for size in array.shape]
    result = fft.irfftn(fft.rfftn(array, shape) * fft.rfftn(kernel, shape), shape)
    return np.asarray(result[tuple(slice(len(kernel) // 2, len(kernel) // 2 + size) for size in array.shape)])
