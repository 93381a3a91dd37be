"""The longest diameter of a mask, corrected for the part of the surface that lies between slices.

The greatest distance between voxel centres is up to 2 mm too short if a lesion's long axis crosses 5 mm
slices, which is most of a year's worrisome growth. But the in-plane boundary points lie on the true surface
at any slice thickness. So a smooth surface is fitted to them: one ellipsoid if that fits to within the voxel
noise, and otherwise a sphere around each candidate end of the diameter.
"""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist, pdist

from ..images.connected_components import ConnectedComponents
from ..images.geometry import Array, Patch, Vector

_MIN_HULL_POINT_COUNT = 200
_MAX_SURFACE_POINTS = 6000
_MAX_END_CANDIDATES = 300
#: The weight of the ellipsoid falls from 1 to 0 over this range of its RMS residual, in pixels. Rasterising
#: an exact ellipsoid leaves about 0.21.
_RESIDUAL_RANGE_PIXELS = (0.3, 0.42)
#: The ridge penalty on the ellipsoid's deviation from a sphere, which decides what two slices leave open.
_SPHERICITY_PENALTY = 0.05


def estimate_longest_diameter(mask: Array, spacing_mm: Vector) -> float:
    """Return the longest diameter in mm of all the voxels of a non-empty `mask`, connected or not."""
    axes = np.argsort(np.negative(spacing_mm), kind="stable")  # The slice axis comes first.
    mask = mask.transpose(axes)
    spacing = np.array(spacing_mm)[axes]
    row_ends_mm = np.vstack(ConnectedComponents(Patch(mask)).get_run_ends()) * spacing
    hull_mm = row_ends_mm
    if len(row_ends_mm) > _MIN_HULL_POINT_COUNT:  # QJ also accepts coplanar points.
        hull_mm = row_ends_mm[ConvexHull(row_ends_mm, qhull_options="QJ").vertices]
    farthest_mm = cdist(hull_mm, hull_mm).max(axis=1)
    voxel_diameter_mm = farthest_mm.max()
    surface_mm, weights = _sample_surface(mask, spacing)

    # Faces between thick slices are too imprecise to shape the ellipsoid, so their weights are squared.
    diameter_mm, residual_pixels = _fit_ellipsoid(surface_mm, weights**2, spacing.min())
    ellipsoid_weight = np.interp(residual_pixels, _RESIDUAL_RANGE_PIXELS, (1, 0))
    if ellipsoid_weight < 1:
        candidates_mm = hull_mm[farthest_mm > voxel_diameter_mm - 0.4 * spacing.max() - 0.5]
        candidates_mm = candidates_mm[:: 1 + len(candidates_mm) // _MAX_END_CANDIDATES]
        window_mm = max(0.9 * spacing.max(), 0.15 * voxel_diameter_mm, 3.0)
        ends_mm = _project_onto_local_spheres(candidates_mm, surface_mm, weights, window_mm, spacing)
        diameter_mm = ellipsoid_weight * diameter_mm + (1 - ellipsoid_weight) * pdist(ends_mm).max()
    # A fit to a few voxels, or to an irregular surface, must not contradict the voxels themselves.
    lower_mm = max(voxel_diameter_mm - spacing.min() / 2, spacing.min())
    return float(np.clip(diameter_mm, lower_mm, voxel_diameter_mm + max(spacing.max() / 2, spacing.min())))


def find_boundary_faces(mask: Array) -> list[Array]:
    """Return, for each axis, the continuous indices of the centres of the boundary faces normal to it."""
    padded = np.pad(mask, 1)
    return [np.argwhere(np.diff(padded, axis=axis)) - 1 + np.eye(3)[axis] / 2 for axis in range(3)]


def _sample_surface(mask: Array, spacing: Array) -> tuple[Array, Array]:
    """Return the centres in mm of the boundary faces, and weights that favour those normal to a fine axis."""
    faces = find_boundary_faces(mask)
    weights = np.repeat((spacing.min() / spacing) ** 3, [len(indices) for indices in faces])
    step = 1 + len(weights) // _MAX_SURFACE_POINTS
    # Faces alternate between the two sides of a row, so an even step would skip one side.
    step += 1 - step % 2
    return np.vstack(faces)[::step] * spacing, weights[::step]


def _fit_ellipsoid(points_mm: Array, weights: Array, pixel_mm: float) -> tuple[float, float]:
    """Fit a quadric by least squares, and return its major axis and its RMS residual in pixels.

    Its in-plane trace is fixed. With the full trace fixed, a fit to two slices would favour a longer slice
    axis.
    """
    centred = points_mm - np.average(points_mm, axis=0, weights=weights)
    scale_mm = np.sqrt(np.average((centred**2).sum(axis=1), weights=weights))
    points = centred / scale_mm
    z, y, x = points.T
    design = np.column_stack([np.ones_like(z), z, y, x, z * z, y * y - x * x, z * y, z * x, y * x])
    penalty = np.diag([0] * 4 + [_SPHERICITY_PENALTY * weights.sum() * (pixel_mm / scale_mm) ** 2] * 5)
    weighted = design.T * weights
    solution = np.linalg.lstsq(weighted @ design + penalty, weighted @ (points**2).sum(axis=1))[0]
    zz, yy, zy, zx, yx = solution[4:]
    deviation = [[zz, zy / 2, zx / 2], [zy / 2, yy, yx / 2], [zx / 2, yx / 2, -yy]]
    quadric = np.eye(3) - deviation
    eigenvalues, axes = np.linalg.eigh(quadric)
    if eigenvalues[0] < 1e-6:
        return 0.0, np.inf
    centre = np.linalg.solve(quadric, solution[1:4] / 2)
    semi_axes = np.sqrt((solution[0] + centre @ quadric @ centre) / eigenvalues)
    radii = np.linalg.norm((points - centre) @ axes / semi_axes, axis=1)[weights > 0.09]
    return 2 * scale_mm * semi_axes[0], scale_mm * np.sqrt(np.mean((radii - 1) ** 2)) / pixel_mm


def _project_onto_local_spheres(
    candidates_mm: Array, surface_mm: Array, weights: Array, window_mm: float, spacing: Array
) -> Array:
    """Fit a sphere to the surface around each candidate, and project its voxel's extent onto that sphere."""
    kernels = np.exp(-1.5 * cdist(candidates_mm, surface_mm, "sqeuclidean") / window_mm**2) * weights
    design = np.column_stack([np.ones(len(surface_mm)), 2 * surface_mm])
    normal_matrices = (kernels @ (design[:, :, None] * design[:, None]).reshape(-1, 16)).reshape(-1, 4, 4)
    right_sides = kernels @ (design * (surface_mm**2).sum(axis=1, keepdims=True))
    solutions = np.linalg.solve(normal_matrices + 1e-9 * np.eye(4), right_sides[..., None])[..., 0]
    centres = solutions[:, None, 1:]
    radii = np.sqrt(np.maximum(solutions[:, :1] + (centres**2).sum(axis=2), 0))[..., None]
    slice_vector = np.eye(3)[spacing.argmax()] * spacing
    directions = candidates_mm[:, None] + np.linspace(-0.5, 0.5, 5)[:, None] * slice_vector - centres
    lengths = np.maximum(np.linalg.norm(directions, axis=2, keepdims=True), 1e-9)
    return (centres + directions / lengths * radii).reshape(-1, 3)
