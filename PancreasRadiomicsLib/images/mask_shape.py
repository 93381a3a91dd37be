"""Coarse size and shape measures of a mask, fast enough to compute in every extraction."""

import math
from functools import cached_property

import numpy as np

from .connected_components import ConnectedComponents, find_components
from .geometry import Array, Grid, Patch, Vector

#: Extents exclude this fraction of the volume at each end, so that stray voxels do not affect them.
_TRIMMED_FRACTION = 0.005
_MIN_SPARSE_SLAB_COUNT = 3
_MAX_SPARSE_SLAB_SLICES = 2
#: A face is searched for at slopes up to this, in steps of this, against the sagittal plane.
_MAX_FACE_SLOPE = 1.5
_FACE_SLOPE_STEP = 0.25
_FACE_SEARCH_LEVELS = 4
_FACE_SAMPLE_COUNT = 600


class MaskShape:
    """Measures of a non-empty, cropped mask on `grid`. Triples are in the order superior, posterior, left."""

    def __init__(self, mask: Patch, grid: Grid) -> None:
        self.mask = mask
        self.grid = grid
        self.axes = grid.get_lps_order().axes
        self.spacing_mm = np.array([grid.spacing_mm[axis] for axis in self.axes])
        self.voxel_ml = math.prod(grid.spacing_mm) / 1000

    @cached_property
    def components(self) -> ConnectedComponents:
        return find_components(self.mask)

    @property
    def box_diagonal_mm(self) -> float:
        """The diagonal of the bounding box, stray voxels included. It reads no voxel."""
        return math.hypot(*np.multiply(self.mask.array.shape, self.grid.spacing_mm))

    @cached_property
    def profiles(self) -> list[Array]:
        """The voxel count of each axial, coronal and sagittal plane."""
        return [self.components.profiles[axis] for axis in self.axes]

    @cached_property
    def volume_ml(self) -> float:
        return float(self.profiles[0].sum()) * self.voxel_ml

    @cached_property
    def extents_mm(self) -> Array:
        return (self._bounds[:, 1] - self._bounds[:, 0] + 1) * self.spacing_mm

    @property
    def diagonal_mm(self) -> float:
        return float(np.linalg.norm(self.extents_mm))

    @cached_property
    def centroid_mm(self) -> Vector:
        """The centre of mass, in LPS."""
        return tuple(self.grid.to_patient(self._centroid_index).tolist())

    @property
    def left_range_mm(self) -> tuple[float, float]:
        """The lowest and highest LPS x coordinates: the mask's right and left ends."""
        indices = np.tile(self._centroid_index, (2, 1))
        indices[:, self.axes[2]] = self._bounds[2] + self.mask.start[self.axes[2]]
        positions_mm = self.grid.to_patient(indices)[:, 0]
        return float(positions_mm.min()), float(positions_mm.max())

    @cached_property
    def has_missing_slices(self) -> bool:
        """Whether the mask is a stack of thin slabs with empty slices between them, along any axis."""
        return any(map(self._is_sparse_along, self.axes, self.profiles))

    def measure_flat_end_mm2(self) -> float:
        """Return the area of the largest plane face that closes the mask on its right or its left.

        The face may be oblique. Its slopes are searched coarsely first, and the best ones are refined.
        """
        if self.axes[2] != 2:
            order = self.grid.get_lps_order()
            return MaskShape(
                self.grid.reorder_patch(self.mask, order), self.grid.reorder(order)
            ).measure_flat_end_mm2()
        first_indices, last_indices = self.components.get_run_ends()
        slice_mm, row_mm, column_mm = self.grid.spacing_mm
        ends_mm = (first_indices * (slice_mm, row_mm, -column_mm), last_indices * self.grid.spacing_mm)
        return (
            max(_measure_face(points_mm.astype(np.float32), column_mm) for points_mm in ends_mm)
            * slice_mm
            * row_mm
        )

    def _is_sparse_along(self, axis: int, profile: Array) -> bool:
        if profile.all():
            return False
        edges = np.flatnonzero(np.diff(profile > 0, prepend=False, append=False))
        starts = edges[::2]
        if len(starts) < _MIN_SPARSE_SLAB_COUNT or np.median(edges[1::2] - starts) > _MAX_SPARSE_SLAB_SLICES:
            return False
        # Unlike separate small lesions or stray voxels, the slabs of one structure lie above each other.
        planes = np.moveaxis(self.mask.array, axis, 0)[starts]
        overlapping_count = np.count_nonzero(planes[1:] & planes[:-1])
        is_thin = profile[profile > 0].sum() <= _MAX_SPARSE_SLAB_SLICES * profile[starts].sum()
        return bool(is_thin and overlapping_count >= 0.25 * profile[starts].sum())

    @cached_property
    def _bounds(self) -> Array:
        fractions = np.array([_TRIMMED_FRACTION, 1 - _TRIMMED_FRACTION])
        limits = fractions * self.profiles[0].sum()
        return np.array([profile.cumsum().searchsorted(limits) for profile in self.profiles])

    @cached_property
    def _centroid_index(self) -> Array:
        index = np.array(self.mask.start, float)
        for axis, profile in zip(self.axes, self.profiles, strict=True):
            index[axis] += profile @ np.arange(len(profile)) / profile.sum()
        return index


def _measure_face(points_mm: Array, column_mm: float) -> float:
    """Return the most `points_mm` that lie on one plane which bounds them all, in units of row area."""
    step = _FACE_SLOPE_STEP
    offsets = np.arange(-_MAX_FACE_SLOPE, _MAX_FACE_SLOPE + step, step)
    normals = np.array([[0, 0, 1]], np.float32)
    for _ in range(_FACE_SEARCH_LEVELS):
        changes = np.stack(np.meshgrid(offsets, offsets, 0), axis=-1).reshape(-1, 3).astype(np.float32)
        normals = (normals[:, None] + changes).reshape(-1, 3)
        # A slope that is off by half a step tilts a face of 12 mm radius by this much more than a voxel.
        tolerance_mm = column_mm + 12 * step
        sample_mm = points_mm[:: len(points_mm) // _FACE_SAMPLE_COUNT + 1]
        counts = _find_points_on_planes(sample_mm, normals, tolerance_mm).sum(axis=1)
        normals = normals[np.argsort(-counts)[:4]]
        is_on_plane = _find_points_on_planes(points_mm, normals, tolerance_mm)
        points_mm = points_mm[is_on_plane.any(axis=0)]
        step /= 3
        offsets = step * np.arange(-2, 3)
    return float((is_on_plane.sum(axis=1) * np.linalg.norm(normals, axis=1)).max())


def _find_points_on_planes(points_mm: Array, normals: Array, tolerance_mm: float) -> Array:
    """Return, for each normal, which points are within `tolerance_mm` of the outermost one."""
    heights_mm = normals @ points_mm.T
    return np.asarray(heights_mm >= heights_mm.max(axis=1, keepdims=True) - np.float32(tolerance_mm))
