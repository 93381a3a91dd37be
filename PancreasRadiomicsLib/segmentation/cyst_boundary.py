"""The outer surface of a cyst's wall, to a fraction of a voxel.

The edge of the fluid is an ellipsoid plus a smooth deviation, whose amplitude is estimated from the data. So
a regular cyst bridges a leak or a nodule, while a lobulated one is followed closely. The wall's thickness is
shared by the whole cyst, so a wall that is visible only against fat is also included where it borders
parenchyma of equal attenuation.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ..images.geometry import Array, Volume
from .cyst_profile_models import STEP_MM, Appearance, Wall
from .cyst_profiles import (
    UNKNOWN_WALLS,
    add_logarithms,
    compute_evidence,
    estimate_appearance,
)
from .radial_surface import RadialSurface, get_smooth_basis

#: The standard deviation of the edge's position around the surface, in the passes before and after the wall
#: is known.
_COARSE_TOLERANCES_MM = (1.0, 0.8)
_FINE_TOLERANCES_MM = (0.9, 0.7, 0.5)
#: A line with less evidence than this probably does not show the edge.
_INLIER_EVIDENCE = 1.0
_INTERIOR_WEIGHT = 0.2
#: The error of one line's edge that its noise does not explain, and the area over which lines share errors.
_MODEL_ERROR_MM = 0.2
_CORRELATED_AREA_MM2 = 2.5
#: An edge this far inside the surface has half the weight, since it may be a septum's or a nodule's.
_INDENTATION_MM = 2.5
#: The prior of the radii, as fractions: the elongation, and the typical and least deviation from it.
_ELONGATION_SD = 0.055
_TYPICAL_AMPLITUDE = 0.05
_MIN_AMPLITUDE = 0.015
#: The first basis functions give the size and position, and the next give the elongation.
_POSITION_TERMS = slice(0, 4)
_ELONGATION_TERMS = slice(4, 9)
_DEVIATION_TERMS = slice(9, None)

_THICKNESSES_MM = np.array([0.0, 0.7, 1.0, 1.3, 1.7, 2.1, 2.7])
_BLURS_MM = (0.42, 0.62, 0.8)
#: Without the blur of 0, a bright wall would be the best fit to the edge of a sharp reconstruction.
_WALLS = (
    *(Wall(0.0, blur_mm=blur_mm) for blur_mm in (0.0, *_BLURS_MM)),
    *(Wall(*values) for values in product(_THICKNESSES_MM[1:], (60.0, 80.0, 100.0, 125.0), _BLURS_MM)),
)
#: Half of cysts have no wall. The others' is log-normal around the lesser of a length and part of the radius.
_TYPICAL_WALL_MM = 1.2
_TYPICAL_WALL_FRACTION = 0.3
_WALL_LOG_SD = 0.35
#: The lines of one cyst count as this many independent measurements of the wall.
_INDEPENDENT_LINE_COUNT = 12
_WALL_TOLERANCE_MM = 0.25
_MIN_WALL_EVIDENCE = -2.0
#: A wall also gains evidence by fitting the tissue outside the cyst, so this is deducted.
_WALL_OVERFIT_PER_MM = 0.1
#: The blur moves the apparent edge of a ball inwards by this over its radius.
_CURVATURE_BIAS_MM2 = 0.7
_SEED_BULGE_RADIANS = 0.45


class _EdgeFit(NamedTuple):
    """The fluid's edge, and the standard deviation of its radii around an ellipsoid."""

    surface: RadialSurface
    amplitude: float


def fit_boundary(image: Volume, envelope: RadialSurface, seed_mm: Array) -> RadialSurface:
    """Move `envelope` to the edge of the fluid, and return the surface of the wall outside it."""
    fit = _EdgeFit(envelope.smooth(), max(2 * envelope.radii.std(), 0.03))
    appearance = estimate_appearance(image, fit.surface)
    for tolerance_mm in _COARSE_TOLERANCES_MM:
        fit = _refine_edge(image, fit, appearance, UNKNOWN_WALLS, tolerance_mm)
    fit = fit._replace(surface=fit.surface.recenter())
    appearance = estimate_appearance(image, fit.surface)
    wall = _estimate_wall(image, fit.surface, appearance, seed_mm)
    for tolerance_mm in _FINE_TOLERANCES_MM:
        fit = _refine_edge(image, fit, appearance, (wall,), tolerance_mm)
    edge = fit.surface
    offset_mm = wall.thickness_mm + _CURVATURE_BIAS_MM2 / edge.mean_radius_mm
    radii = edge.radii + offset_mm / _compute_slopes(edge, edge.compute_normals()[0])
    return _enclose_point(edge._replace(radii=radii), seed_mm)


def _enclose_point(surface: RadialSurface, point_mm: Array) -> RadialSurface:
    """Bulge `surface` smoothly towards `point_mm` until that is inside, as a click on a nodule requires."""
    distance_mm = surface.compute_distances(point_mm[None])[0] + 0.2
    if distance_mm <= 0:
        return surface
    lengths_mm = np.linalg.norm(surface.rays_mm, axis=1)
    direction = (point_mm - surface.center_mm) / np.linalg.norm(point_mm - surface.center_mm)
    weights = np.exp((surface.rays_mm @ direction / lengths_mm - 1) / _SEED_BULGE_RADIANS**2)
    return surface._replace(radii=surface.radii + distance_mm * weights / lengths_mm)


def _compute_slopes(surface: RadialSurface, normals: Array) -> Array:
    """Return the millimetres that each point moves along its normal for a unit change of its radius."""
    return np.asarray(
        np.maximum((normals * surface.rays_mm).sum(1), 0.5 * np.linalg.norm(surface.rays_mm, axis=1))
    )


def _refine_edge(
    image: Volume, fit: _EdgeFit, appearance: Appearance, walls: tuple[Wall, ...], tolerance_mm: float
) -> _EdgeFit:
    """Measure the edge along each normal, and fit the smooth surface to it by reweighted least squares."""
    surface = fit.surface
    normals, areas_mm2 = surface.compute_normals()
    step_count = round(3 * tolerance_mm / STEP_MM) + 1
    steps = np.arange(-step_count, step_count + 1)
    evidence = compute_evidence(image, surface.points_mm, normals, steps, appearance, walls)
    log_ratios = evidence.average_walls() + _INTERIOR_WEIGHT * (
        evidence.interior - evidence.interior[:, [step_count]]
    )

    basis, relative_variances = get_smooth_basis()
    variances = relative_variances * fit.amplitude**2
    variances[_POSITION_TERMS] = 1
    variances[_ELONGATION_TERMS] = _ELONGATION_SD**2
    log_lengths = np.log(np.linalg.norm(surface.rays_mm, axis=1))
    sphere_radii = 1 - (log_lengths - log_lengths.mean())
    slopes_mm = _compute_slopes(surface, normals)
    offsets_mm = np.zeros(len(normals))
    for _ in range(2):
        edges_mm, weights = _measure_edges(log_ratios, steps * STEP_MM, offsets_mm, tolerance_mm)
        weighted_basis = basis.T * (weights * np.minimum(areas_mm2 / _CORRELATED_AREA_MM2, 1) * slopes_mm**2)
        factor = linalg.cho_factor(weighted_basis @ basis + np.diag(1 / variances))
        coefficients = linalg.cho_solve(
            factor, weighted_basis @ (surface.radii + edges_mm / slopes_mm - sphere_radii)
        )
        offsets_mm = (sphere_radii + basis @ coefficients - surface.radii) * slopes_mm
        offsets_mm = offsets_mm.clip(-step_count * STEP_MM, step_count * STEP_MM)

    # MacKay's update: the deviation's energy over the number of terms that the data determine, with a prior.
    posterior_variances = np.diag(linalg.cho_solve(factor, np.eye(len(variances))))
    term_count = (1 - posterior_variances / variances)[_DEVIATION_TERMS].sum()
    energy = (coefficients**2 / relative_variances)[_DEVIATION_TERMS].sum()
    amplitude = np.sqrt((energy + 2 * _TYPICAL_AMPLITUDE**2) / (term_count + 2))
    radii = np.maximum(surface.radii + offsets_mm / slopes_mm, 0.2)
    return _EdgeFit(surface._replace(radii=radii), max(amplitude, _MIN_AMPLITUDE))


def _measure_edges(
    log_ratios: Array, positions_mm: Array, offsets_mm: Array, tolerance_mm: float
) -> tuple[Array, Array]:
    """Reduce each line's evidence near its offset to a position and a weight, which is an inverse variance.

    The posterior under a normal prior is matched by a normal distribution, and the prior is divided out.
    """
    residuals_mm = positions_mm - offsets_mm[:, None]
    log_posteriors = log_ratios - (residuals_mm / tolerance_mm) ** 2 / 2
    log_totals = add_logarithms(log_posteriors, 1)
    posteriors = np.exp(log_posteriors - log_totals[:, None])
    means_mm = (posteriors * residuals_mm).sum(1)
    variances_mm2 = np.maximum((posteriors * residuals_mm**2).sum(1) - means_mm**2, STEP_MM**2 / 6)
    precision_ratios = np.maximum(tolerance_mm**2 / variances_mm2 - 1, 0.15)
    shifts_mm = means_mm * (1 + 1 / precision_ratios)
    weights = special.expit(
        log_totals + np.log(STEP_MM / tolerance_mm / np.sqrt(2 * np.pi)) - _INLIER_EVIDENCE
    )
    weights /= tolerance_mm**2 / precision_ratios + _MODEL_ERROR_MM**2
    return offsets_mm + shifts_mm, weights / (1 + (np.minimum(shifts_mm, 0) / _INDENTATION_MM) ** 2)


def _estimate_wall(image: Volume, edge: RadialSurface, appearance: Appearance, seed_mm: Array) -> Wall:
    """Return the posterior mean of the thickness, with the best attenuation and blur for that thickness."""
    steps = np.arange(-5, 3)
    # The edge was found without knowing the wall, and may lie within it, so common shifts are tried too.
    priors = special.softmax(
        -(((steps - np.arange(-4, 2)[:, None]) * STEP_MM / _WALL_TOLERANCE_MM) ** 2) / 2, 1
    )
    normals, _ = edge.compute_normals()
    evidence = compute_evidence(image, edge.points_mm[::3], normals[::3], steps, appearance, _WALLS)
    log_ratios = np.log(
        np.exp(evidence.edge.clip(-30, 30)) @ priors.T.astype(np.float32) + np.exp(_MIN_WALL_EVIDENCE)
    )
    log_likelihoods = _INDEPENDENT_LINE_COUNT * log_ratios.mean(1).max(1)
    # One row for each thickness, in which the hypotheses of other thicknesses are impossible.
    has_thickness = _THICKNESSES_MM[:, None] == [wall.thickness_mm for wall in _WALLS]
    log_likelihoods = np.where(
        has_thickness, log_likelihoods - np.log(has_thickness.sum(1))[:, None], -np.inf
    )

    typical_mm = min(_TYPICAL_WALL_MM, _TYPICAL_WALL_FRACTION * edge.mean_radius_mm)
    wall_priors = special.log_softmax(-((np.log(_THICKNESSES_MM[1:] / typical_mm) / _WALL_LOG_SD) ** 2) / 2)
    log_posteriors = np.append(0, wall_priors) + add_logarithms(log_likelihoods, 1)
    log_posteriors -= _INDEPENDENT_LINE_COUNT * _WALL_OVERFIT_PER_MM * _THICKNESSES_MM
    # The seed is inside the cyst, so a seed outside the fluid shows a wall.
    seed_distance_mm = edge.compute_distances(seed_mm[None])[0]
    log_posteriors += np.log(0.05 + special.ndtr((_THICKNESSES_MM - seed_distance_mm) / 0.4))
    thickness_mm = float(special.softmax(log_posteriors) @ _THICKNESSES_MM)
    best_index = log_likelihoods[np.abs(_THICKNESSES_MM - thickness_mm).argmin()].argmax()
    return _WALLS[int(best_index)]._replace(thickness_mm=thickness_mm)
