"""The evidence for a cyst's edge along lines that leave it.

The evidence is the log ratio of a window's density with an edge in it to that without. It is high for a
faint edge in uniform tissue, and low for a strong one that fluid does not precede. All images are clipped.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from ..images.geometry import Array, Volume
from .cyst_profile_models import (
    STEP_MM,
    Appearance,
    Wall,
    get_window,
    make_edge_models,
    make_monomials,
    make_null_model,
)
from .isotropic import sample_volume
from .radial_surface import RadialSurface

_MAX_SOLID_HU = 120.0
#: In a small cyst, a measured attenuation above this is attributed mostly to partial volume.
_MAX_TYPICAL_FLUID_HU = 24.0
#: The hypotheses to average while the wall is unknown.
UNKNOWN_WALLS = (Wall(0.0), Wall(1.4, thickness_sd_mm=0.45, attenuation_sd_hu=20.0))


class Evidence(NamedTuple):
    """Log likelihood ratios for each line and candidate position of the edge.

    `edge` has a leading axis of wall hypotheses. `interior` is the integral in millimetres, up to the
    position, of the ratio for being inside the cyst.
    """

    edge: Array
    interior: Array

    def average_walls(self) -> Array:
        return add_logarithms(self.edge, 0) - np.log(len(self.edge))


def add_logarithms(values: Array, axis: int) -> Array:
    """Return log(sum(exp(values))), in a third of the time of `scipy.special.logsumexp`."""
    maxima = values.max(axis, keepdims=True)
    return np.asarray(np.log(np.exp(values - maxima).sum(axis)) + maxima.squeeze(axis))


def estimate_appearance(image: Volume, surface: RadialSurface) -> Appearance:
    """Estimate the appearance from samples inside and outside `surface`."""
    radius_mm = surface.mean_radius_mm
    inner_fractions = np.linspace(0.15, max(0.45, 1 - 2.5 / radius_mm), 6)
    inside_hu = sample_volume(image, surface.scale_points(inner_fractions))
    # Septa and nodules are denser than the fluid, so the noise is read from the lower tail.
    low_hu, middle_hu = np.quantile(inside_hu, [0.05, 0.3])
    noise_hu = float(np.clip((middle_hu - low_hu) / 1.12, 6, 25))
    fluid_hu = middle_hu
    for _ in range(6):
        fluid_hu, _ = _compute_local_moments(inside_hu, fluid_hu, noise_hu)
    fluid_hu = min(fluid_hu, middle_hu + 0.6 * noise_hu)
    if radius_mm < 10:
        fluid_hu -= 0.6 * max(fluid_hu - _MAX_TYPICAL_FLUID_HU, 0)
    mixed_fraction = min(0.02 + 2 * np.mean(inside_hu > fluid_hu + 2.5 * noise_hu), 0.8)

    outside_hu = sample_volume(image, surface.scale_points(1 + np.array([2.5, 3.5, 4.5]) / radius_mm))
    counts, bin_edges_hu = np.histogram(outside_hu, np.arange(20, 201, 4))
    mode_hu = bin_edges_hu[ndimage.gaussian_filter1d(counts.astype(float), 3).argmax()] + 2
    organ_hu, organ_variance = _compute_local_moments(outside_hu, mode_hu, 25.0)
    organ_sd_hu = np.sqrt(max(organ_variance - noise_hu**2, 4**2))
    is_organ = np.abs(outside_hu - organ_hu) < 2.5 * np.hypot(organ_sd_hu, noise_hu)
    organ_fraction = float(np.clip(is_organ.all(0).mean(), 0.2, 0.9))
    return Appearance(
        float(fluid_hu), noise_hu, float(mixed_fraction), organ_hu, float(organ_sd_hu), organ_fraction
    )


def _compute_local_moments(values: Array, center: float, window_sd: float) -> tuple[float, float]:
    """Return the mean of `values` in a Gaussian window, and their variance corrected for the window."""
    weights = np.exp(-(((values - center) / window_sd) ** 2) / 2) + 1e-9
    mean = np.average(values, weights=weights)
    relative_variance = min(np.average((values - mean) ** 2, weights=weights) / window_sd**2, 0.64)
    return float(mean), float(window_sd**2 * relative_variance / (1 - relative_variance))


def compute_interior_evidence(attenuations_hu: Array, appearance: Appearance) -> Array:
    """Return the log ratio of each attenuation's density in a cyst to a uniform density over soft tissue."""
    table_hu = np.arange(-140.0, 230.0, 4.0)
    noise_hu = 1.1 * appearance.noise_hu
    z_scores = (table_hu - appearance.fluid_hu) / noise_hu
    fluid_density = np.exp(-(z_scores**2) / 2) / (np.sqrt(2 * np.pi) * noise_hu)
    solid_density = special.ndtr(z_scores) * special.ndtr((_MAX_SOLID_HU - table_hu) / noise_hu) / 110
    solid_fraction = 0.6 * appearance.mixed_fraction
    density = (1 - solid_fraction) * fluid_density + solid_fraction * solid_density
    return np.asarray(np.interp(attenuations_hu, table_hu, np.log(130 * density + 1e-3)))


def compute_evidence(
    image: Volume,
    points_mm: Array,
    normals: Array,
    steps: Array,
    appearance: Appearance,
    walls: tuple[Wall, ...],
) -> Evidence:
    """Return the evidence for the fluid's edge at `points_mm + normals * steps * STEP_MM`.

    `steps` are evenly spaced integers.
    """
    # The blur that sampling adds along a line: a box and a triangle of one voxel, on each axis.
    voxel_blurs_mm = (
        np.linalg.norm(normals @ np.transpose(image.grid.axes) * image.grid.spacing_mm, axis=1) / 2
    )
    blur_classes = np.round(np.log(voxel_blurs_mm / 0.5) / 0.3)
    edge = np.empty((len(walls), len(points_mm), len(steps)), np.float32)
    interior = np.empty(edge.shape[1:])
    for blur_class in np.unique(blur_classes):
        rows = np.flatnonzero(blur_classes == blur_class)
        window = get_window(0.5 * np.exp(0.3 * blur_class))
        sample_steps, indices = np.unique(window.steps[:, None] + steps, return_inverse=True)
        positions_mm = points_mm[rows] + normals[rows] * (STEP_MM * sample_steps)[:, None, None]
        windows_hu = sample_volume(image, positions_mm)[indices]
        monomials = make_monomials(windows_hu.reshape(len(window.steps), -1) - appearance.fluid_hu)
        edge_models = make_edge_models(appearance, window, walls)
        log_densities = np.tensordot(edge_models, monomials, 1)
        null_log_densities = make_null_model(appearance, window) @ monomials
        ratios = add_logarithms(log_densities, 1) - add_logarithms(null_log_densities, 0)
        edge[:, rows] = ratios.reshape(len(walls), len(steps), len(rows)).transpose(0, 2, 1)
        interior[rows] = np.cumsum(compute_interior_evidence(windows_hu[1], appearance), 0).T
    return Evidence(edge, interior * (steps[1] - steps[0]) * STEP_MM)
