"""One surface model, fitted to the contours of a lesion at two visits together.

Each visit's surface is a log radius for every direction from the lesion's centre. A Gaussian process prior
makes the two visits' mean smooth. Their difference is a constant, which is uniform growth, plus a second
Gaussian process whose amplitude is inferred from the contours. So a lesion that keeps its shape is measured
by its scale, and one that does not by each visit's own contours.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from ..images.geometry import Array, Grid, Volume
from ..segmentation.directions import (
    evaluate_kernel,
    interpolate_table,
    make_directions,
    make_table_directions,
)
from .diameter_estimation import find_boundary_faces
from .registration import transform_points

#: A surface is a weighted sum of kernels at this many directions, and is measured at `_DIRECTION_COUNT`.
_NODE_COUNT = 130
_DIRECTION_COUNT = 1000
#: The most boundary points of a visit that are fitted: within slices, and between slices.
_MAX_CONTOUR_POINTS = 600
_MAX_GAP_POINTS = 200
_CONTOUR_SD_PIXELS = 0.35
_GAP_SD_SLICES = 0.17
#: The prior of the mean log radius: its standard deviation, and its correlation length on the unit sphere.
_SHAPE_SD = 0.22
_SHAPE_LENGTH = 1.0
#: The equally probable hypotheses on the change of shape: the standard deviations of a stretch along any
#: axes, and of an irregular change with the correlation length `_CHANGE_LENGTH`.
_CHANGE_SDS = (
    (0.0, 0.005),
    (0.02, 0.02),
    (0.02, 0.06),
    (0.06, 0.01),
    (0.15, 0.01),
    (0.06, 0.12),
    (0.1, 0.25),
    (0.1, 0.5),
)
_CHANGE_LENGTH = 1.6
#: The prior of the target's pose once the centroids coincide: a shift in mm, and a rotation vector.
_POSE_SDS = np.repeat([1.0, math.radians(4)], 3)
_POSE_ITERATIONS = 3
#: The parts of the parameter vector: both visits' kernel weights, and the pose.
_REFERENCE = slice(0, _NODE_COUNT)
_TARGET = slice(_NODE_COUNT, 2 * _NODE_COUNT)
_POSE = slice(2 * _NODE_COUNT, None)


class FittedSurface(NamedTuple):
    """A star-shaped surface. `to_model` maps LPS positions to its own frame, in units of `scale_mm`."""

    kernel_weights: Array
    to_model: Array
    scale_mm: float

    def measure_diameter(self) -> float:
        """Return the longest diameter in mm."""
        directions = make_directions(_DIRECTION_COUNT)
        radii = np.exp(self._interpolate_log_radii(directions))
        return self.scale_mm * float(pdist(directions * radii[:, None]).max())

    def rasterise(self, grid: Grid) -> Array:
        """Return whether the centre of each voxel of `grid` is inside the surface."""
        points = transform_points(self.to_model @ grid.affine, np.indices(grid.shape).reshape(3, -1).T)
        return (np.linalg.norm(points, axis=1) <= np.exp(self._interpolate_log_radii(points))).reshape(
            grid.shape
        )

    def _interpolate_log_radii(self, points: Array) -> Array:
        return interpolate_table(_tabulate_kernels() @ self.kernel_weights, points)


class JointFit(NamedTuple):
    """The surfaces of both visits.

    Attributes
    ----------
    residual_pixels
        The RMS distance of the contours from their surface, at the visit where it is larger.
    same_shape_probability
        The posterior probability that the shape has changed by no more than about 2%.
    """

    reference: FittedSurface
    target: FittedSurface
    residual_pixels: float
    same_shape_probability: float


class _SurfaceSample(NamedTuple):
    """Boundary points relative to a mask's centroid, in LPS. The first `contour_count` lie within slices."""

    points_mm: Array
    sds_mm: Array
    contour_count: int
    centroid_mm: Array


class _Observations(NamedTuple):
    """A linear model in standard scores: `design` times one visit's kernel weights and pose is `values`."""

    design: Array
    values: Array


class _Prior(NamedTuple):
    """The precision matrix of all parameters under one of `_CHANGE_SDS`, and its log determinant."""

    precision: Array
    log_determinant: float


def fit_surfaces(reference: Volume, target: Volume) -> JointFit:
    """Fit one lesion at two visits, whose non-empty masks have about the same orientation."""
    samples = [_sample_surface(mask) for mask in (reference, target)]
    scale_mm = float(np.linalg.norm(samples[0].points_mm, axis=1).mean())
    priors = _build_priors()
    parameters = np.zeros(2 * _NODE_COUNT + 6)
    # Gauss-Newton. The first pass has no surface yet, and so no slopes from which to estimate the pose. Only
    # the last one compares the hypotheses.
    for iteration in range(1 + _POSE_ITERATIONS):
        observations = [
            _linearise(samples[0], parameters[_REFERENCE], np.zeros(6), scale_mm, is_movable=False),
            _linearise(
                samples[1], parameters[_TARGET], parameters[_POSE], scale_mm, is_movable=iteration > 0
            ),
        ]
        parameters, probabilities = _compute_posterior_mean(
            observations, priors if iteration == _POSE_ITERATIONS else priors[2:3]
        )
    residual_pixels = 0.0
    for sample, (design, values), start in zip(samples, observations, (0, _NODE_COUNT), strict=True):
        scores = (design @ parameters[start : start + design.shape[1]] - values)[: sample.contour_count]
        residual_pixels = max(residual_pixels, _CONTOUR_SD_PIXELS * math.sqrt(np.mean(scores**2)))
    surfaces = []
    for sample, part, pose in (
        (samples[0], _REFERENCE, np.zeros(6)),
        (samples[1], _TARGET, parameters[_POSE]),
    ):
        to_model = np.eye(4)
        to_model[:3, :3] = Rotation.from_rotvec(pose[3:]).as_matrix()
        to_model[:3, 3] = pose[:3] - to_model[:3, :3] @ sample.centroid_mm
        to_model[:3] /= scale_mm
        surfaces.append(FittedSurface(parameters[part], to_model, scale_mm))
    return JointFit(surfaces[0], surfaces[1], residual_pixels, float(probabilities[:2].sum()))


def _sample_surface(mask: Volume) -> _SurfaceSample:
    slice_mm = max(mask.grid.spacing_mm)
    pixel_mm = min(mask.grid.spacing_mm)
    faces = find_boundary_faces(mask.array)
    all_gaps = faces.pop(mask.grid.spacing_mm.index(slice_mm))
    rng = np.random.default_rng(0)  # A regular subsample could skip one side of every row.
    contours = rng.permutation(np.vstack(faces))[:_MAX_CONTOUR_POINTS]
    gaps = rng.permutation(all_gaps)[:_MAX_GAP_POINTS]
    # The faces between slices have the same error over about a slice thickness, so they count as fewer.
    gap_sd_mm = _GAP_SD_SLICES * slice_mm * slice_mm / pixel_mm * math.sqrt(len(gaps) / len(all_gaps))
    sds_mm = np.repeat([_CONTOUR_SD_PIXELS * pixel_mm, gap_sd_mm], [len(contours), len(gaps)])
    centroid_mm = mask.grid.to_patient(np.argwhere(mask.array).mean(axis=0))
    return _SurfaceSample(
        mask.grid.to_patient(np.vstack([contours, gaps])) - centroid_mm, sds_mm, len(contours), centroid_mm
    )


def _linearise(
    sample: _SurfaceSample, kernel_weights: Array, pose: Array, scale_mm: float, *, is_movable: bool
) -> _Observations:
    """Express each point's distance from the surface as a linear function near the current parameters."""
    points_mm = Rotation.from_rotvec(pose[3:]).apply(sample.points_mm) + pose[:3]
    radii_mm = np.maximum(np.linalg.norm(points_mm, axis=1), 0.05 * scale_mm)
    directions = points_mm / radii_mm[:, None]
    nodes = make_directions(_NODE_COUNT)
    kernels, slopes = evaluate_kernel(directions, nodes, _SHAPE_LENGTH)
    gradients = slopes @ (kernel_weights[:, None] * nodes)
    gradients -= directions * (gradients * directions).sum(axis=1, keepdims=True)
    # These convert an error of the log radius to a distance along the surface's normal, in SDs.
    weights = radii_mm / sample.sds_mm / np.sqrt(1 + (gradients**2).sum(axis=1))
    values = np.log(radii_mm / scale_mm)
    if is_movable:
        shift_slopes = (gradients - directions) / radii_mm[:, None]
        pose_slopes = np.hstack([shift_slopes, np.cross(points_mm, shift_slopes)])
        kernels = np.hstack([kernels, pose_slopes])
        values += pose_slopes @ pose
    return _Observations(kernels * weights[:, None], values * weights)


def _compute_posterior_mean(observations: list[_Observations], priors: list[_Prior]) -> tuple[Array, Array]:
    """Solve under each of `priors`, and return the mean solution with the probability of each prior."""
    normal_matrix = np.zeros_like(priors[0].precision)
    right_side = np.zeros(len(normal_matrix))
    for (design, values), start in zip(observations, (0, _NODE_COUNT), strict=True):
        part = slice(start, start + design.shape[1])
        normal_matrix[part, part] = design.T @ design
        right_side[part] = values @ design
    solutions = []
    log_likelihoods = []
    for prior in priors:
        factor = cho_factor(normal_matrix + prior.precision, overwrite_a=True, check_finite=False)
        solutions.append(cho_solve(factor, right_side, check_finite=False))
        log_determinant = 2 * np.log(np.diag(factor[0])).sum()
        log_likelihoods.append((right_side @ solutions[-1] + prior.log_determinant - log_determinant) / 2)
    probabilities = softmax(log_likelihoods)
    return probabilities @ solutions, probabilities


@cache
def _tabulate_kernels() -> Array:
    return evaluate_kernel(make_table_directions(), make_directions(_NODE_COUNT), _SHAPE_LENGTH)[0]


@cache
def _build_priors() -> list[_Prior]:
    nodes = make_directions(_NODE_COUNT)
    shape_kernel = evaluate_kernel(nodes, nodes, _SHAPE_LENGTH)[0]
    change_kernel = evaluate_kernel(nodes, nodes, _CHANGE_LENGTH)[0]

    def convert_to_precision(covariance: Array) -> Array:
        """Add a free constant to a covariance of log radii, and return the precision of kernel weights."""
        return np.asarray(shape_kernel @ np.linalg.solve(covariance + 1, shape_kernel))

    mean_precision = np.kron(np.full((2, 2), 0.25), convert_to_precision(_SHAPE_SD**2 * shape_kernel))
    priors = []
    for stretch_sd, irregular_sd in _CHANGE_SDS:
        change_precision = convert_to_precision(
            stretch_sd**2 * (nodes @ nodes.T) ** 2 + irregular_sd**2 * change_kernel
        )
        precision = np.pad(mean_precision + np.kron([[1, -1], [-1, 1]], change_precision), (0, 6))
        precision[_POSE, _POSE] = np.diag(_POSE_SDS**-2)
        priors.append(_Prior(precision, np.linalg.slogdet(change_precision)[1]))
    return priors
