"""Grids, boxes and patches.

Every triple here is in array order (k, j, i), the reverse of SimpleITK's (x, y, z), except positions in
the patient, which are LPS millimetres. After reordering by `Grid.get_lps_order`, the axes point superior,
posterior and left, so `array[k]` is an axial slice.
"""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import permutations, product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Index = tuple[int, ...]
Vector = tuple[float, ...]
Padding = Literal["constant", "edge", "symmetric", "reflect", "wrap"]


def get_padded_indices(first: int, stop: int, size: int, padding: Padding) -> Array:
    """Return the source index of each position in `range(first, stop)` of an axis padded by `numpy.pad`."""
    if first >= 0 and stop <= size:
        return np.arange(first, stop)
    before = max(-first, 0)
    return np.pad(np.arange(size), (before, max(stop - size, 0)), padding)[first + before : stop + before]


class Box(NamedTuple):
    """The voxels from `start` up to, but not including, `stop`."""

    start: Index
    stop: Index

    @classmethod
    def from_bounds(cls, start: ArrayLike, stop: ArrayLike) -> "Box":
        """Build a box from arrays of whole numbers."""
        return cls(tuple(np.asarray(start, int).tolist()), tuple(np.asarray(stop, int).tolist()))

    @classmethod
    def from_boxes(cls, boxes: Iterable["Box"]) -> "Box":
        """Return the bounding box of the non-empty `boxes`."""
        nonempty_boxes = [box for box in boxes if not box.empty] or [cls((0, 0, 0), (0, 0, 0))]
        starts, stops = zip(*nonempty_boxes, strict=True)
        return cls(tuple(map(min, zip(*starts, strict=True))), tuple(map(max, zip(*stops, strict=True))))

    @property
    def shape(self) -> Index:
        return tuple(map(max, map(operator.sub, self.stop, self.start), (0, 0, 0)))

    @property
    def empty(self) -> bool:
        return 0 in self.shape

    def to_slices(self, origin: Index = (0, 0, 0)) -> tuple[slice, ...]:
        """Return the index of this box in an array whose first voxel is at `origin`."""
        starts = tuple(map(operator.sub, self.start, origin))
        return tuple(map(slice, starts, map(operator.add, starts, self.shape)))

    def pad(self, margin: ArrayLike) -> "Box":
        """Return the box extended by `margin` voxels on both sides of each axis."""
        if isinstance(margin, int):
            return Box(
                tuple(index - margin for index in self.start), tuple(index + margin for index in self.stop)
            )
        return Box.from_bounds(np.subtract(self.start, margin), np.add(self.stop, margin))

    def translate(self, offset: ArrayLike) -> "Box":
        start, stop = np.add(self, offset).astype(int).tolist()
        return Box(tuple(start), tuple(stop))

    def intersect(self, box: "Box") -> "Box":
        return Box(tuple(map(max, self.start, box.start)), tuple(map(min, self.stop, box.stop)))

    def get_corners(self) -> Array:
        """Return the 8 outer corners as continuous indices, shape (8, 3)."""
        return np.array(list(product(*zip(self.start, self.stop, strict=True)))) - 0.5


@dataclass(frozen=True, eq=False)
class Patch:
    """A crop of a grid's voxels: `array[0, 0, 0]` is the grid's voxel `start`. Masks are boolean patches."""

    array: Array
    start: Index = (0, 0, 0)

    @cached_property
    def box(self) -> Box:
        return Box(self.start, tuple(map(operator.add, self.start, self.array.shape)))

    @cached_property
    def _is_cropped(self) -> bool:
        array = self.array
        if not array.size:
            return False
        faces = (array[0], array[-1], array[:, 0], array[:, -1], array[..., 0], array[..., -1])
        return all(map(np.count_nonzero, faces))

    def take(self, box: Box, padding: Padding = "constant") -> Array:
        """Return the voxels of `box`, padded as by `numpy.pad`. Without padding, the result is a view."""
        overlap = box.intersect(self.box)
        if overlap == box:
            return self.array[box.to_slices(self.start)]
        if padding == "constant":
            result = np.zeros(box.shape, self.array.dtype)
            if not overlap.empty:
                result[overlap.to_slices(box.start)] = self.array[overlap.to_slices(self.start)]
            return result
        extents = zip(*box.translate(np.negative(self.start)), self.array.shape, strict=True)
        indices = [get_padded_indices(first, stop, size, padding) for first, stop, size in extents]
        return self.array[np.ix_(*indices)]

    def crop(self, box: Box) -> "Patch":
        """Return a view of the part inside `box`."""
        overlap = box.intersect(self.box)
        return Patch(self.array[overlap.to_slices(self.start)], overlap.start)

    def crop_to_nonzero(self) -> "Patch":
        """Return a view of the bounding box of the non-zero voxels. An empty mask gets an array of size 0."""
        if self._is_cropped:
            return self
        slice_indices = np.flatnonzero(self.array.any(axis=(1, 2)))
        if not slice_indices.size:
            return Patch(np.zeros((0, 0, 0), self.array.dtype))
        projection = np.asarray(self.array[slice_indices[0] : slice_indices[-1] + 1].any(axis=0))
        row_indices = np.flatnonzero(projection.any(axis=1))
        column_indices = np.flatnonzero(projection.any(axis=0))
        start = (slice_indices[0], row_indices[0], column_indices[0])
        stop = (slice_indices[-1] + 1, row_indices[-1] + 1, column_indices[-1] + 1)
        return self.crop(Box.from_bounds(start, stop).translate(self.start))


class AxisOrder(NamedTuple):
    """A change of storage order: new axis n is old axis `axes[n]`, reversed if `flips[n]`."""

    axes: Index
    flips: tuple[bool, ...]

    def invert(self) -> "AxisOrder":
        """Return the order that undoes this one."""
        axes = tuple(np.argsort(self.axes).tolist())
        return AxisOrder(axes, tuple(self.flips[axis] for axis in axes))


IDENTITY_ORDER = AxisOrder((0, 1, 2), (False, False, False))


@lru_cache(maxsize=64)
def _find_lps_order(directions: tuple[Vector, ...]) -> AxisOrder:
    cosines = [direction[::-1] for direction in directions]
    axes = max(permutations(range(3)), key=lambda order: sum(abs(cosines[order[n]][n]) for n in range(3)))
    return AxisOrder(axes, tuple(bool(cosines[axes[n]][n] < 0) for n in range(3)))


@dataclass(frozen=True)
class Grid:
    """A lattice of voxels in the patient.

    `origin_mm` is the centre of voxel (0, 0, 0), and `axes[n]` is the LPS unit vector of array axis n.
    """

    shape: Index
    spacing_mm: Vector = (1.0, 1.0, 1.0)
    origin_mm: Vector = (0.0, 0.0, 0.0)
    axes: tuple[Vector, ...] = ((0.0, 0.0, 1.0), (0.0, 1.0, 0.0), (1.0, 0.0, 0.0))

    @classmethod
    def from_affine(cls, shape: Iterable[int], affine: Array) -> "Grid":
        """Build a grid from the 4 x 4 matrix that maps (k, j, i, 1) to LPS."""
        spacing = np.linalg.norm(affine[:3, :3], axis=0)
        axes = tuple(map(tuple, (affine[:3, :3] / spacing).T.tolist()))
        return cls(tuple(map(int, shape)), tuple(spacing.tolist()), tuple(affine[:3, 3].tolist()), axes)

    @property
    def affine(self) -> Array:
        """The 4 x 4 matrix that maps (k, j, i, 1) to LPS."""
        matrix = np.eye(4)
        matrix[:3, :3] = self._index_to_patient.T
        matrix[:3, 3] = self.origin_mm
        return matrix

    @property
    def box(self) -> Box:
        return Box((0, 0, 0), self.shape)

    @cached_property
    def _index_to_patient(self) -> Array:
        return np.array(self.axes) * np.array(self.spacing_mm)[:, None]

    @cached_property
    def _patient_to_index(self) -> Array:
        return np.linalg.inv(self._index_to_patient.T).T

    def to_patient(self, indices: ArrayLike) -> Array:
        """Convert continuous indices, shape (..., 3), to LPS positions."""
        return np.asarray(indices) @ self._index_to_patient + self.origin_mm

    def to_index(self, positions_mm: ArrayLike) -> Array:
        """Convert LPS positions, shape (..., 3), to continuous indices."""
        return np.subtract(positions_mm, self.origin_mm) @ self._patient_to_index

    def crop(self, box: Box) -> "Grid":
        """Return the grid of `box`, which may extend beyond this grid."""
        return Grid(box.shape, self.spacing_mm, tuple(self.to_patient(box.start).tolist()), self.axes)

    def get_lps_order(self) -> AxisOrder:
        """Return the permutation and flips that bring the axes nearest to superior, posterior and left."""
        return _find_lps_order(tuple(map(tuple, self.axes)))

    def reorder(self, order: AxisOrder) -> "Grid":
        """Return the grid of the same voxels in another storage order."""
        first_index = np.zeros(3)
        directions = []
        for axis, flip in zip(*order, strict=True):
            first_index[axis] = (self.shape[axis] - 1) * flip
            directions.append(tuple(-cosine if flip else cosine for cosine in self.axes[axis]))
        return Grid(
            tuple(self.shape[axis] for axis in order.axes),
            tuple(self.spacing_mm[axis] for axis in order.axes),
            tuple(self.to_patient(first_index).tolist()),
            tuple(directions),
        )

    def reorder_patch(self, patch: Patch, order: AxisOrder) -> Patch:
        """Return a view of `patch`, which is on this grid, on the grid `self.reorder(order)`."""
        array = patch.array
        start = [
            self.shape[axis] - patch.start[axis] - array.shape[axis] if flip else patch.start[axis]
            for axis, flip in zip(*order, strict=True)
        ]
        steps = [slice(None, None, -1 if flip else 1) for flip in order.flips]
        return Patch(array.transpose(order.axes)[tuple(steps)], tuple(start))


@dataclass(frozen=True, eq=False)
class Volume:
    """An array with its grid, which has the same shape."""

    array: Array
    grid: Grid
