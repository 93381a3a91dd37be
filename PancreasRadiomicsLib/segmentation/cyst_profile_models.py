"""Gaussian mixtures for a window of samples along a line, with a cyst's edge in it and without.

The line crosses fluid, perhaps a wall, and then unknown tissue, all blurred by the scanner and the slices.
The tissue is a mixture of Gaussian processes, which are integrated out.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ..images.geometry import Array

#: Candidate positions of the edge are multiples of this.
STEP_MM = 0.3
#: The samples of a window, in strides from the edge.
_WINDOW_STRIDES = np.arange(-4, 8)
_UPPER_TRIANGLE = np.triu_indices(len(_WINDOW_STRIDES))
_NOISE_CORRELATION_MM = 0.6
_WHITE_NOISE_FRACTION = 0.2
_FLUID_SD_HU = 3.0
#: Fluid that is mixed with septa or a nodule: the rise in attenuation, its variation and its correlation.
_MIXED_RISE_HU = 34.0
_MIXED_SD_HU = 24.0
_MIXED_CORRELATION_MM = 1.2
#: Where in a window an organ may border fat or gas, which is not a cyst's edge. They span the window, so that
#: the evidence at neighbouring positions is comparable.
_SOLID_EDGES_MM = (-0.6, 0.3, 1.2, 2.1, 3.0, 3.9)
_TYPICAL_BLUR_MM = 0.65


class _Tissue(NamedTuple):
    """A Gaussian process with a random level, and its weight in a mixture."""

    weight: float
    mean_hu: float
    level_sd_hu: float
    texture_sd_hu: float
    correlation_mm: float


_FAT = _Tissue(0.15, -85.0, 20.0, 15.0, 2.0)
#: What is not the surrounding organ is fat, another uniform tissue, or tissue with edges of its own.
_OTHER_TISSUES = (_FAT, _Tissue(0.35, 40.0, 70.0, 18.0, 2.5), _Tissue(0.5, 30.0, 60.0, 60.0, 2.0))
_SOLID_TISSUE = _Tissue(0.15, 65.0, 28.0, 25.0, 1.5)


class Appearance(NamedTuple):
    """What all lines of one cyst share.

    `mixed_fraction` of them cross a septum or a nodule near the edge. The organ is the commonest soft tissue
    around the cyst: `organ_fraction` of the lines end in it, and `organ_sd_hu` excludes the noise.
    """

    fluid_hu: float
    noise_hu: float
    mixed_fraction: float
    organ_hu: float
    organ_sd_hu: float
    organ_fraction: float


class Wall(NamedTuple):
    """A hypothesis about the wall. `blur_mm` is the standard deviation of the scanner's point spread."""

    thickness_mm: float
    attenuation_hu: float = 90.0
    blur_mm: float = _TYPICAL_BLUR_MM
    thickness_sd_mm: float = 0.0
    attenuation_sd_hu: float = 6.0


class Window:
    """The samples around a candidate edge, on lines to which the voxels add `voxel_blur_mm`.

    `steps` are their positions from the edge, about 0.6 of the blur apart.
    """

    def __init__(self, voxel_blur_mm: float) -> None:
        self.steps = _WINDOW_STRIDES * max(2, round(2 * np.hypot(_TYPICAL_BLUR_MM, voxel_blur_mm)))
        self._voxel_blur_mm = voxel_blur_mm
        self._squared_distances = (STEP_MM * (self.steps[:, None] - self.steps)) ** 2

    def compute_step(self, position_mm: Array | float, blur_mm: Array | float) -> Array:
        """Return the blurred fraction of each sample that lies before `position_mm`."""
        distances_mm = position_mm - STEP_MM * self.steps
        # An image with no blur has no partial volume either, which leaves only that of the interpolation.
        sds_mm = np.where(blur_mm, np.hypot(blur_mm, self._voxel_blur_mm), 0.75 * self._voxel_blur_mm)
        return np.asarray(special.ndtr(distances_mm / sds_mm))

    def compute_covariance(self, sd_hu: float, correlation_mm: float) -> Array:
        variance_mm2 = correlation_mm**2 + 2 * self._voxel_blur_mm**2
        return np.asarray(sd_hu**2 * np.exp(self._squared_distances / (-2 * variance_mm2)))

    def compute_tissue_covariance(self, tissue: _Tissue) -> Array:
        return tissue.level_sd_hu**2 + self.compute_covariance(tissue.texture_sd_hu, tissue.correlation_mm)

    def compute_noise_covariance(self, noise_hu: float) -> Array:
        correlated = self.compute_covariance(noise_hu, _NOISE_CORRELATION_MM)
        return correlated * np.where(self._squared_distances, 1 - _WHITE_NOISE_FRACTION, 1)


@cache
def get_window(voxel_blur_mm: float) -> Window:
    """Return the shared window for `voxel_blur_mm`, by which the mixtures are cached."""
    return Window(voxel_blur_mm)


def make_monomials(windows: Array) -> Array:
    """Return the terms that the mixtures' coefficients multiply, for columns of HU above the fluid's."""
    products = [row * windows[index:] for index, row in enumerate(windows)]
    return np.concatenate([*products, windows, np.ones_like(windows[:1])])


def _list_tissues(appearance: Appearance) -> list[_Tissue]:
    """Return the mixture of the tissue outside a cyst."""
    sd_hu = appearance.organ_sd_hu
    organ = _Tissue(appearance.organ_fraction, appearance.organ_hu, 0.74 * sd_hu, 0.67 * sd_hu, 1.7)
    return [organ, *(tissue._replace(weight=tissue.weight * (1 - organ.weight)) for tissue in _OTHER_TISSUES)]


@lru_cache(maxsize=16)
def make_null_model(appearance: Appearance, window: Window) -> Array:
    """Return the mixture for a window without a cyst's edge."""
    tissues = _list_tissues(appearance)
    weights = [tissue.weight for tissue in tissues]
    means_hu = [np.full(len(_WINDOW_STRIDES), tissue.mean_hu) for tissue in tissues]
    covariances = [window.compute_tissue_covariance(tissue) for tissue in tissues]
    for position_mm in _SOLID_EDGES_MM:
        solid = window.compute_step(position_mm, _TYPICAL_BLUR_MM)
        weights.append(_SOLID_TISSUE.weight)
        means_hu.append(solid * _SOLID_TISSUE.mean_hu + (1 - solid) * (_FAT.mean_hu - 15))
        covariances.append(
            _compute_outer_products(solid) * window.compute_tissue_covariance(_SOLID_TISSUE)
            + _compute_outer_products(1 - solid) * window.compute_tissue_covariance(_FAT)
        )
    noise = window.compute_noise_covariance(appearance.noise_hu)
    return _get_coefficients(np.array(weights), np.array(means_hu) - appearance.fluid_hu, noise + covariances)


@lru_cache(maxsize=16)
def make_edge_models(appearance: Appearance, window: Window, walls: tuple[Wall, ...]) -> Array:
    """Return a mixture for each of `walls`, whose components are each tissue beyond clear or mixed fluid."""
    tissues = _list_tissues(appearance)
    thicknesses_mm, walls_hu, blurs_mm, thickness_sds_mm, wall_sds_hu = np.transpose(walls)[..., None, None]
    fluid = window.compute_step(0.0, blurs_mm)
    outside = 1 - window.compute_step(thicknesses_mm, blurs_mm)
    wall = 1 - fluid - outside
    thickening = window.compute_step(thicknesses_mm + thickness_sds_mm, blurs_mm)
    thickening = (thickening - window.compute_step(thicknesses_mm - thickness_sds_mm, blurs_mm)) / 2
    tissues_hu = np.array([[tissue.mean_hu] for tissue in tissues])
    means = wall * (walls_hu - appearance.fluid_hu) + outside * (tissues_hu - appearance.fluid_hu)
    covariances = (
        window.compute_noise_covariance(appearance.noise_hu)
        + _compute_outer_products(_FLUID_SD_HU * fluid)
        + _compute_outer_products(wall_sds_hu * wall)
        + _compute_outer_products(thickening * (walls_hu - tissues_hu))
        + _compute_outer_products(outside) * [window.compute_tissue_covariance(tissue) for tissue in tissues]
    )
    mixing = _compute_outer_products(fluid) * window.compute_covariance(_MIXED_SD_HU, _MIXED_CORRELATION_MM)
    fluid_weights = [1 - appearance.mixed_fraction, appearance.mixed_fraction]
    return _get_coefficients(
        np.outer(fluid_weights, [tissue.weight for tissue in tissues]).ravel(),
        np.concatenate([means, means + _MIXED_RISE_HU * fluid], 1),
        np.concatenate([covariances, covariances + mixing], 1),
    )


def _compute_outer_products(vectors: Array) -> Array:
    return vectors[..., :, None] * vectors[..., None, :]


def _get_coefficients(weights: Array, means: Array, covariances: Array) -> Array:
    """Return weighted Gaussians' log densities as polynomials, so that one product evaluates them all."""
    precisions = np.linalg.inv(covariances)
    quadratic = -(precisions * (1 - np.eye(len(_WINDOW_STRIDES)) / 2))[..., *_UPPER_TRIANGLE]
    linear = (precisions @ means[..., None])[..., 0]
    constant = np.log(weights) - (np.linalg.slogdet(covariances)[1] + (linear * means).sum(-1)) / 2
    return np.concatenate([quadratic, linear, constant[..., None]], -1, dtype=np.float32)
