"""A coarse surface around the cyst at a seed: its fluid compartments, with the septa and nodules between.

Each candidate ball is deformed into the star-shaped surface with the most evidence for an edge, and the
result that looks most like a cyst is selected. The weights were chosen on synthetic cysts other than those
of the benchmark.
"""

from typing import NamedTuple

import numpy as np

from ..images.geometry import Array, Volume
from .cyst_candidates import Ball, find_balls
from .cyst_profile_models import STEP_MM, Appearance
from .cyst_profiles import (
    UNKNOWN_WALLS,
    add_logarithms,
    compute_evidence,
    estimate_appearance,
)
from .isotropic import CLIP_RANGE_HU, FAT_LIMIT_HU, sample_volume
from .radial_surface import RadialSurface, close_radii, find_smooth_labels, make_sphere

_CANDIDATE_COUNT = 4
_CONVINCING_SCORE = 9.0
_MAX_ITERATION_COUNT = 4
#: One iteration moves the surface within this range of fractions of its ellipsoid's radius.
_SEARCH_RANGE = (-0.3, 0.62)
#: One line's evidence is capped, so that a sharp edge further out does not beat the cyst's own.
_MAX_EDGE_EVIDENCE = 6.0
#: Weights for each millimetre: of enclosing fluid, and of a step between neighbouring radii of 10 mm.
_INTERIOR_WEIGHT = 0.4
_SMOOTHNESS_WEIGHT = 0.85
#: A narrower protrusion is a duct or a leak, and a narrower indentation is a mural nodule.
_PROTRUSION_RADIANS = 0.24
_INDENTATION_RADIANS = 0.55
#: Tissue this much denser than the fluid is solid.
SOLID_CONTRAST_HU = 35.0

#: The attenuation that a cyst's content may have. Partial volume raises it in small cysts.
_FLUID_RANGE_HU = (-18.0, 50.0)
_MAX_FAT_FRACTION = 0.05
#: A seed on the wall or on a nodule's base may lie this far outside the fluid's edge.
_MAX_SEED_DISTANCE_MM = 4.5
_MIN_EDGE_EVIDENCE = 1.5
#: The least score by radius in millimetres, as the x and y of a piecewise linear function. Pockets between
#: organs imitate small cysts, whereas nothing imitates a large one, however irregular.
_MIN_SCORES = ((10.0, 22.0), (4.0, 0.0))


class Envelope(NamedTuple):
    """A surface at the edge of the fluid.

    `fat_fraction` is of its interior, `edge_evidence` is the mean over its points,
    `seed_distance_mm` is negative inside, and `score` ranks candidates.
    """

    surface: RadialSurface
    fluid_hu: float
    fat_fraction: float
    edge_evidence: float
    seed_distance_mm: float
    score: float

    def explain_rejection(self) -> str | None:
        """Return why this is not a cyst at its seed, or None if it is one."""
        radius_mm = self.surface.mean_radius_mm
        if not _FLUID_RANGE_HU[0] <= self.fluid_hu <= _FLUID_RANGE_HU[1]:
            bound = {CLIP_RANGE_HU[0]: " or less", CLIP_RANGE_HU[1]: " or more"}.get(round(self.fluid_hu), "")
            return f"the tissue measures {self.fluid_hu:.0f} HU{bound}, which is not fluid"
        if self.fat_fraction > _MAX_FAT_FRACTION:
            return "the low attenuation there contains fat"
        if self.seed_distance_mm > min(1.5 + radius_mm / 3, _MAX_SEED_DISTANCE_MM):
            return "the nearest fluid does not reach it"
        if self.edge_evidence < _MIN_EDGE_EVIDENCE or self.score < np.interp(radius_mm, *_MIN_SCORES):
            return "no rounded fluid collection with a distinct edge surrounds it"
        return None


def find_envelope(image: Volume, seed_mm: Array) -> Envelope:
    """Return the most cyst-like surface around `seed_mm` in a clipped CT, however poor it is."""
    envelopes: list[Envelope] = []
    for ball in find_balls(image, seed_mm)[:_CANDIDATE_COUNT]:
        if not any(_is_settled(ball, envelope) for envelope in envelopes):
            envelopes.append(_score_surface(image, _deform_ball(image, ball), seed_mm))
    return max(envelopes, key=lambda envelope: (not envelope.explain_rejection(), envelope.score))


def _is_settled(ball: Ball, envelope: Envelope) -> bool:
    """Return whether `ball` is a part of a convincing cyst, and so need not be deformed."""
    is_inside = envelope.surface.compute_distances(ball.center_mm[None])[0] < 0
    is_smaller = ball.radius_mm < envelope.surface.mean_radius_mm
    return bool(
        is_inside and is_smaller and envelope.score > _CONVINCING_SCORE and not envelope.explain_rejection()
    )


def _deform_ball(image: Volume, ball: Ball) -> RadialSurface:
    """Deform `ball` until it stops growing, then cut off leaks and fill in nodules."""
    surface = make_sphere(ball.center_mm, ball.radius_mm)
    for iteration in range(_MAX_ITERATION_COUNT):
        ellipsoid = surface.fit_ellipsoid()
        appearance = estimate_appearance(image, ellipsoid)
        surface = _find_edge(image, ellipsoid, appearance)
        if iteration and np.quantile(surface.radii, 0.98) < 1.3:
            break
    opened_radii = -close_radii(-surface.radii, _PROTRUSION_RADIANS)
    closed_radii = close_radii(opened_radii, _INDENTATION_RADIANS)
    midpoints_mm = surface._replace(radii=(opened_radii + closed_radii) / 2).points_mm
    is_fat = sample_volume(image, midpoints_mm) < appearance.fluid_hu - appearance.noise_hu
    return surface._replace(radii=np.where(is_fat, opened_radii, closed_radii)).recenter()


def _find_edge(image: Volume, ellipsoid: RadialSurface, appearance: Appearance) -> RadialSurface:
    """Return the smooth surface near `ellipsoid` where the fluid ends."""
    radius_mm = ellipsoid.mean_radius_mm
    lengths_mm = np.linalg.norm(ellipsoid.rays_mm, axis=1)
    stride = max(2, round(radius_mm / 7))
    first_label, last_label = np.multiply(_SEARCH_RANGE, radius_mm / STEP_MM / stride).astype(int)
    steps = stride * np.arange(first_label - 1, last_label + 3)
    directions = ellipsoid.rays_mm / lengths_mm[:, None]
    evidence = compute_evidence(image, ellipsoid.points_mm, directions, steps, appearance, UNKNOWN_WALLS)
    gains = np.minimum(np.logaddexp(evidence.average_walls(), 0), _MAX_EDGE_EVIDENCE)
    gains += _INTERIOR_WEIGHT * evidence.interior
    labels = find_smooth_labels(-gains, _SMOOTHNESS_WEIGHT * stride * STEP_MM * np.sqrt(10 / radius_mm))
    return ellipsoid._replace(radii=np.maximum(1 + steps[labels] * STEP_MM / lengths_mm, 0.3))


def _score_surface(image: Volume, surface: RadialSurface, seed_mm: Array) -> Envelope:
    appearance = estimate_appearance(image, surface)
    radius_mm = surface.mean_radius_mm
    normals, _ = surface.compute_normals()
    steps = np.arange(-2, 3)
    evidence = compute_evidence(image, surface.points_mm, normals, steps, appearance, UNKNOWN_WALLS)
    log_ratios = add_logarithms(evidence.average_walls(), 1) - np.log(len(steps))
    edge_evidence = float(np.minimum(np.logaddexp(log_ratios, 0), 5).mean())
    rim_hu = sample_volume(image, surface.points_mm + normals * np.arange(4)[:, None, None]).max(0)
    semi_axes_mm = np.linalg.eigvalsh(surface.shape_mm)
    seed_distance_mm = float(surface.compute_distances(seed_mm[None])[0])
    # Size is rewarded, and elongation and roughness are penalized, so that a cyst beats its own compartments.
    score = (
        edge_evidence
        + 3 * np.mean(rim_hu > appearance.fluid_hu + SOLID_CONTRAST_HU)
        + 2 * np.log(radius_mm)
        - 5 * np.log(semi_axes_mm[-1] / semi_axes_mm[0])
        - 22 * surface.radii.std()
        - 0.07 * max(appearance.fluid_hu - 25, 0)
        - 0.15 * max(-3 - appearance.fluid_hu, 0)
        - 0.7 * max(seed_distance_mm - 1.5, 0)
    )
    equal_volume_fractions = np.cbrt((np.arange(8) + 0.5) / 8) * max(1 - 1.2 / radius_mm, 0.5)
    fat_fraction = np.mean(sample_volume(image, surface.scale_points(equal_volume_fractions)) < FAT_LIMIT_HU)
    return Envelope(
        surface, appearance.fluid_hu, float(fat_fraction), edge_evidence, seed_distance_mm, float(score)
    )
