"""The centerline of an elongated, curved structure, such as the gland or a duct."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.cluster.vq import vq
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from ...images.geometry import Array, Patch, Vector

#: The distance between consecutive sample points of a centerline.
STEP_MM = 2.0
#: Slightly above a common slice thickness, so that rounding in a header cannot change the number of layers.
_MAX_LAYER_MM = 1.51
#: The centerline passes through this many of the largest components. Smaller ones count at their nearest
#: sample.
_MAX_COMPONENT_COUNT = 32


def find_slice_axis(spacing_mm: Vector) -> int:
    """Return the array axis normal to the slices: 0, unless they are thick and coronal or sagittal."""
    return int(np.argmax(np.multiply(spacing_mm, (2, 1, 1)))) if max(spacing_mm) > _MAX_LAYER_MM else 0


@dataclass(frozen=True, eq=False)
class PointCloud:
    """A solid as points, shape (n, 3), in mm from the first voxel of its mask, each with a volume."""

    points_mm: Array
    volumes_mm3: Array

    @classmethod
    def from_mask(cls, mask: Patch, spacing_mm: Vector) -> Self:
        """Create one point per voxel, in C order. A thick voxel is split into layers, with one point each."""
        slice_axis = find_slice_axis(spacing_mm)
        layer_count = math.ceil(spacing_mm[slice_axis] / _MAX_LAYER_MM)
        indices = np.unravel_index(np.flatnonzero(mask.array), mask.array.shape)
        points = np.repeat(np.array(indices, float), layer_count, axis=1)
        points[slice_axis] += np.tile((np.arange(layer_count) + 0.5) / layer_count - 0.5, len(indices[0]))
        points *= np.array(spacing_mm)[:, None]
        return cls(points.T, np.full(points.shape[1], math.prod(spacing_mm) / layer_count))

    def merge_groups(self, groups: Array) -> Self:
        """Replace the points of each group by their centre of mass, in ascending order of `groups`."""
        volumes = np.bincount(groups, self.volumes_mm3)
        is_occupied = volumes > 0
        moments = [np.bincount(groups, axis * self.volumes_mm3)[is_occupied] for axis in self.points_mm.T]
        return type(self)(np.transpose(moments / volumes[is_occupied]), volumes[is_occupied])

    def downsample(self, cell_mm: float) -> Self:
        """Merge the points in each cubic cell of a lattice that starts at the corner of the bounding box."""
        # The offset keeps points off the cell faces, where rounding would decide their cell.
        cells = [((axis - axis.min()) / cell_mm + 0.0123).astype(np.intp) for axis in self.points_mm.T]
        return self.merge_groups(np.ravel_multi_index(cells, [axis.max() + 1 for axis in cells]))


def compute_centerline(cells: PointCloud, cell_mm: float, min_volume_fraction: float = 0.0) -> Array:
    """Return sample points `STEP_MM` apart, shape (m, 3), from the patient's right to the left.

    Geodesic distances are measured from one end of the solid, with straight edges between its components. The
    centerline joins the centres of mass of the shells of equal distance, and is extrapolated to both ends.

    Parameters
    ----------
    cells
        A point cloud downsampled to `cell_mm`.
    min_volume_fraction
        Components with less than this fraction of the largest component's volume are ignored.
    """
    cells, graph = _build_connected_graph(cells, cell_mm, min_volume_fraction)
    rightmost_cell = np.argmin(cells.points_mm[:, 2])
    farthest_cell = dijkstra(graph, directed=False, indices=rightmost_cell).argmax()
    distances = dijkstra(graph, directed=False, indices=farthest_cell)
    knots = _trim_partial_shells(cells.merge_groups((distances / (2 * cell_mm)).astype(np.intp)))[::-1]
    if len(knots) < 2:
        return knots
    line = gaussian_filter1d(_resample_polyline(knots), 1.5 * cell_mm / STEP_MM, axis=0, mode="nearest")
    nearest_samples = find_nearest_samples(cells.points_mm, line)
    end_points = []
    for end, inner in ((0, min(3, len(line) - 1)), (len(line) - 1, max(len(line) - 4, 0))):
        direction = line[end] - line[inner]
        direction /= np.linalg.norm(direction) or 1.0
        projections = (cells.points_mm[nearest_samples == end] - line[end]) @ direction
        end_points.append(line[end] + direction * (projections.max(initial=0.0) + cell_mm / 2))
    return _resample_polyline(np.vstack([end_points[0], line, end_points[1]]))


def find_nearest_samples(points_mm: Array, centerline: Array) -> Array:
    """Return, for each point, the index of the nearest sample point of `centerline`."""
    return np.asarray(vq(points_mm, centerline, check_finite=False)[0])


def _trim_partial_shells(shells: PointCloud) -> Array:
    """Return the shells' centres, without up to 3 small shells at each end, which lie off the axis."""
    volumes = shells.volumes_mm3
    first = 0
    last = len(volumes) - 1
    for _ in range(3):
        first += last - first > 2 and bool(volumes[first] < 0.75 * volumes[first + 1])
        last -= last - first > 2 and bool(volumes[last] < 0.75 * volumes[last - 1])
    return shells.points_mm[first : last + 1]


def _resample_polyline(vertices: Array) -> Array:
    """Sample a polyline every `STEP_MM`, symmetrically about its midpoint."""
    arc_lengths = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(vertices, axis=0), axis=1))])
    sample_count = round(arc_lengths[-1] / STEP_MM) + 1
    positions = arc_lengths[-1] / 2 + (np.arange(sample_count) - (sample_count - 1) / 2) * STEP_MM
    return np.transpose([np.interp(positions, arc_lengths, axis) for axis in vertices.T])


def _build_connected_graph(
    cells: PointCloud, cell_mm: float, min_volume_fraction: float
) -> tuple[PointCloud, coo_array]:
    """Link adjacent cells, drop small components, and join the rest by a minimum spanning tree (Prim)."""
    points = cells.points_mm
    edges = KDTree(points).query_pairs(1.77 * cell_mm, output_type="ndarray")
    labels = connected_components(_build_distance_graph(points, edges), directed=False)[1]
    volumes = np.bincount(labels, cells.volumes_mm3)
    largest_labels = np.argsort(-volumes, kind="stable")[:_MAX_COMPONENT_COUNT]
    is_retained = np.isin(
        labels, largest_labels[volumes[largest_labels] >= min_volume_fraction * volumes.max()]
    )

    is_pending = is_retained.copy()
    latest_label = largest_labels[0]
    tree_distances = np.full(len(points), np.inf)
    tree_neighbours = np.zeros(len(points), np.intp)
    joining_edges = []
    while True:
        members = np.flatnonzero(labels == latest_label)
        is_pending[members] = False
        pending = np.flatnonzero(is_pending)
        if not pending.size:
            break
        distances, nearest_members = KDTree(points[members]).query(points[pending])
        is_closer = distances < tree_distances[pending]
        tree_distances[pending[is_closer]] = distances[is_closer]
        tree_neighbours[pending[is_closer]] = members[nearest_members[is_closer]]
        closest_cell = pending[tree_distances[pending].argmin()]
        joining_edges.append((tree_neighbours[closest_cell], closest_cell))
        latest_label = labels[closest_cell]

    edges = (np.cumsum(is_retained) - 1)[np.vstack([edges[is_retained[edges[:, 0]]], *joining_edges])]
    retained_cells = PointCloud(points[is_retained], cells.volumes_mm3[is_retained])
    return retained_cells, _build_distance_graph(retained_cells.points_mm, edges)


def _build_distance_graph(points: Array, edges: Array) -> coo_array:
    sources, targets = edges.T.astype(np.int32)
    vectors = points[sources] - points[targets]
    return coo_array(
        (np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), (sources, targets)), (len(points),) * 2
    )
