"""Star-shaped surfaces: one radius for each of a fixed set of directions from a centre."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse import csr_array
from scipy.spatial import ConvexHull, KDTree

from ..images.geometry import Array, Grid
from .directions import evaluate_kernel, interpolate_table, make_directions, make_table_directions

DIRECTION_COUNT = 500
_MESSAGE_PASS_COUNT = 10
_MAX_DEGREE = 12
_CORRELATION_RADIANS = 0.35
_NEIGHBOUR_COUNT = 6
_INTERPOLATION_RADIANS = 0.1


class SphereMesh(NamedTuple):
    """Evenly spaced unit vectors, and the directed edges between neighbours.

    Edge e starts at `sources[e]`, and edge `reverse[e]` runs back. `incidence` sums edges by their end.
    The `triangles` are counterclockwise from outside.
    """

    directions: Array
    sources: Array
    incidence: csr_array
    reverse: Array
    triangles: Array


@cache
def get_sphere_mesh() -> SphereMesh:
    """Return the triangulated Fibonacci lattice that all surfaces share."""
    directions = make_directions(DIRECTION_COUNT)
    triangles = ConvexHull(directions).simplices
    edges = np.unique(np.sort(triangles[:, [[0, 1], [1, 2], [0, 2]]].reshape(-1, 2), axis=1), axis=0)
    sources, targets = np.concatenate([edges, edges[:, ::-1]]).T
    reverse = np.roll(np.arange(len(sources)), len(edges))
    incidence = csr_array((np.ones(len(targets), np.float32), (targets, np.arange(len(targets)))))
    is_clockwise = np.linalg.det(directions[triangles]) < 0
    triangles[is_clockwise] = triangles[is_clockwise, ::-1]
    return SphereMesh(directions, sources, incidence, reverse, triangles)


@cache
def get_smooth_basis() -> tuple[Array, Array]:
    """Return the leading eigenfunctions of a Matern process on the mesh, as columns, and their variances.

    They approximate the spherical harmonics in order of degree, and have a mean square of 1.
    """
    directions = get_sphere_mesh().directions
    covariances, _ = evaluate_kernel(directions, directions, _CORRELATION_RADIANS)
    variances, functions = np.linalg.eigh(covariances / DIRECTION_COUNT)
    leading = slice(None, -((_MAX_DEGREE + 1) ** 2) - 1, -1)
    return functions[:, leading] * np.sqrt(DIRECTION_COUNT), variances[leading]


def _compute_interpolation_weights(source_directions: Array, target_directions: Array) -> csr_array:
    """Return the matrix that averages values at the nearest source directions for each target direction."""
    chords, nearest = KDTree(source_directions).query(target_directions, _NEIGHBOUR_COUNT)
    weights = special.softmax(-((chords / _INTERPOLATION_RADIANS) ** 2), axis=1)
    row_starts = np.arange(0, weights.size + 1, _NEIGHBOUR_COUNT)
    return csr_array((weights.ravel(), nearest.ravel(), row_starts), (len(weights), len(source_directions)))


@cache
def _get_table_weights() -> csr_array:
    return _compute_interpolation_weights(get_sphere_mesh().directions, make_table_directions())


class RadialSurface(NamedTuple):
    """The points `center_mm + radii[n] * directions[n] @ shape_mm`, in LPS.

    `shape_mm` is a symmetric matrix that maps the unit sphere to an ellipsoid, so radii are near 1.
    """

    center_mm: Array
    shape_mm: Array
    radii: Array

    @property
    def rays_mm(self) -> Array:
        """The vector from the centre to the ellipsoid in each direction."""
        return np.asarray(get_sphere_mesh().directions @ self.shape_mm)

    @property
    def points_mm(self) -> Array:
        return np.asarray(self.center_mm + self.radii[:, None] * self.rays_mm)

    @property
    def mean_radius_mm(self) -> float:
        """The radius of the sphere of equal volume."""
        return float((np.linalg.det(self.shape_mm) * np.mean(self.radii**3)) ** (1 / 3))

    def scale_points(self, fractions: Array) -> Array:
        """Return the points at each of `fractions` of their distance from the centre, by fraction."""
        return np.asarray(self.center_mm + fractions[:, None, None] * (self.points_mm - self.center_mm))

    def compute_normals(self) -> tuple[Array, Array]:
        """Return each point's outward unit normal, and its share of the area in square millimetres."""
        triangles = get_sphere_mesh().triangles
        first, second, third = self.points_mm[triangles.T]
        vector_areas = np.zeros((DIRECTION_COUNT, 3))
        np.add.at(vector_areas, triangles.T, np.cross(second - first, third - first) / 6)
        areas_mm2 = np.linalg.norm(vector_areas, axis=1)
        return vector_areas / areas_mm2[:, None], areas_mm2

    def compute_distances(self, points_mm: Array) -> Array:
        """Return each point's distance in millimetres from the surface, along its ray; negative inside."""
        offsets_mm = points_mm - self.center_mm + 1e-6
        normalized = offsets_mm @ np.linalg.inv(self.shape_mm)
        radii = np.linalg.norm(normalized, axis=-1)
        surface_radii = interpolate_table(_get_table_weights() @ self.radii, normalized)
        return np.asarray((1 - surface_radii / radii) * np.linalg.norm(offsets_mm, axis=-1))

    def rasterize(self, grid: Grid) -> Array:
        """Return the boolean mask of the enclosed voxels of `grid`."""
        points_mm = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
        radii = np.linalg.norm((points_mm - self.center_mm) @ np.linalg.inv(self.shape_mm), axis=-1)
        mask = radii <= self.radii.min()
        is_undecided = ~mask & (radii <= self.radii.max())
        mask[is_undecided] = self.compute_distances(points_mm[is_undecided]) <= 0
        return np.asarray(mask)

    def fit_ellipsoid(self) -> "RadialSurface":
        """Return the ellipsoid with the centroid and second moments of the enclosed solid."""
        offsets_mm = self.points_mm - self.center_mm
        weights = self.radii**3 / np.sum(self.radii**3)
        centroid_mm = 3 / 4 * weights @ offsets_mm
        covariance = 3 / 5 * (offsets_mm.T * weights) @ offsets_mm - np.outer(centroid_mm, centroid_mm)
        variances, axes = np.linalg.eigh(covariance)
        shape_mm = axes * np.sqrt(5 * np.maximum(variances, 0.1)) @ axes.T
        return RadialSurface(self.center_mm + centroid_mm, shape_mm, np.ones(DIRECTION_COUNT))

    def recenter(self) -> "RadialSurface":
        """Return nearly the same surface, as radii of its own ellipsoid."""
        ellipsoid = self.fit_ellipsoid()
        normalized = (self.points_mm - ellipsoid.center_mm) @ np.linalg.inv(ellipsoid.shape_mm)
        radii = np.linalg.norm(normalized, axis=1)
        weights = _compute_interpolation_weights(normalized / radii[:, None], get_sphere_mesh().directions)
        return ellipsoid._replace(radii=weights @ radii)

    def smooth(self) -> "RadialSurface":
        """Project the radii onto `get_smooth_basis`."""
        basis, _ = get_smooth_basis()
        return self._replace(radii=basis @ (self.radii @ basis) / DIRECTION_COUNT)


def make_sphere(center_mm: Array, radius_mm: float) -> RadialSurface:
    """Return a sphere as a radial surface."""
    return RadialSurface(center_mm, radius_mm * np.eye(3), np.ones(DIRECTION_COUNT))


def find_smooth_labels(costs: Array, step_cost: float) -> Array:
    """Choose a label for each direction that minimizes `costs` plus `step_cost` per label between neighbours.

    `costs` has the shape (directions, labels). The solver is min-sum belief propagation, in which a linear
    penalty reduces each message to two running minima.
    """
    mesh = get_sphere_mesh()
    unary_costs = np.ascontiguousarray(costs.T, np.float32)
    messages = np.zeros((len(unary_costs), len(mesh.sources)), np.float32)
    beliefs = unary_costs
    for _ in range(_MESSAGE_PASS_COUNT):
        outgoing = beliefs.take(mesh.sources, 1) - messages.take(mesh.reverse, 1)
        for previous, current in (*pairwise(outgoing), *pairwise(outgoing[::-1])):
            np.minimum(current, previous + np.float32(step_cost), out=current)
        messages = (messages + outgoing - outgoing.min(0)) / 2
        beliefs = unary_costs + (mesh.incidence @ messages.T).T
    return np.asarray(beliefs.argmin(0))


def close_radii(radii: Array, angle_radians: float) -> Array:
    """Fill the indentations of `radii` that are narrower than a cone of half-angle `angle_radians`."""
    directions = get_sphere_mesh().directions
    is_in_cone = directions @ directions.T > np.cos(angle_radians)
    dilated = np.where(is_in_cone, radii, -np.inf).max(1)
    return np.asarray(np.where(is_in_cone, dilated, np.inf).min(1))
