"""Arrangement of a series' slices on an evenly spaced, rectangular grid."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....images.geometry import Array, Box, Grid, Patch
from ....images.limits import check_grid, check_orthogonal
from ...gantry_tilt import TiltCorrection
from ...read_errors import FormatError
from ..datasets import get_position_tolerance_mm
from .intensities import have_equal_values
from .slices import DicomSlice

#: Reads the rows and columns in a box from some slices.
type SliceReader = Callable[[Sequence[DicomSlice], Box], Array]

#: In-plane offsets up to this are rounding errors of ImagePositionPatient.
_MAX_ROUNDING_PIXELS = 0.25
_REPEATED_POSITION_MM = 0.01
#: Scanners add an image of the plan to a reformatted series.
_MAX_FOREIGN_SLICES = 2
#: A run with fewer gaps is a stray slice, not a part of the series with its own spacing.
_MIN_RUN_GAPS = 3


@dataclass(frozen=True, eq=False)
class SliceStack:
    """The slices of a series, one for each position, in order along their normal.

    Attributes
    ----------
    slice_indices
        For each slice of `grid`, its index in `slices`. It is fractional where the slice is interpolated.
    conflicting_indices
        The indices in `slices` of positions that have several different images.
    skipped_count
        The number of the series' slices that are not used, apart from identical copies.
    """

    slices: list[DicomSlice]
    grid: Grid
    slice_indices: Array
    conflicting_indices: list[int]
    skipped_count: int
    tilt: TiltCorrection | None

    @property
    def interpolated_slices(self) -> list[int]:
        return np.flatnonzero(self.slice_indices % 1).tolist()

    @property
    def conflicting_slices(self) -> list[int]:
        return np.flatnonzero(np.isin(self.slice_indices, self.conflicting_indices)).tolist()

    @property
    def fields_of_view(self) -> Array | None:
        return self.tilt.fields_of_view[np.rint(self.slice_indices).astype(int)] if self.tilt else None

    def read(self, read_slices: SliceReader, box: Box) -> Patch:
        """Return the voxels in `box` of `grid`, decoding only the slices that it needs."""
        if box.empty:
            return Patch(np.zeros(box.shape, np.int16), box.start)

        def read_stored(stored_box: Box) -> Patch:
            return Patch(read_slices(self.slices[stored_box.to_slices()[0]], stored_box), stored_box.start)

        indices = self.slice_indices[box.to_slices()[0]]
        first_index = math.floor(indices[0])
        acquired_box = Box((first_index, *box.start[1:]), (math.ceil(indices[-1]) + 1, *box.stop[1:]))
        acquired = self.tilt.read(read_stored, acquired_box) if self.tilt else read_stored(acquired_box)
        return Patch(_interpolate_slices(acquired.array, indices - first_index), box.start)


def stack_slices(
    slices: Sequence[DicomSlice], description: str, get_target_points_mm: Callable[[], Array]
) -> SliceStack:
    """Sort `slices` and fit a grid to them.

    `get_target_points_mm` is called only if the spacing varies. It returns the LPS points at which the grid
    must have the acquired spacing.
    """
    parallel_slices = _drop_foreign_slices(slices)
    check_grid(parallel_slices[0].plane, description)
    check_orthogonal(parallel_slices[0].plane, description)
    offsets = parallel_slices[0].plane.to_index([item.plane.origin_mm for item in parallel_slices])
    order = np.argsort(offsets[:, 0], kind="stable")
    sorted_slices = [parallel_slices[index] for index in order]
    offsets = offsets[order] - offsets[order[0]]
    is_first = np.diff(offsets[:, 0], prepend=-math.inf) >= _REPEATED_POSITION_MM
    conflicting_indices = _find_conflicting_positions(sorted_slices, is_first)
    unique_slices = [sorted_slices[index] for index in np.flatnonzero(is_first)]
    heights_mm = offsets[is_first, 0]
    plane = unique_slices[0].plane
    tilt = None
    if np.abs(offsets[is_first, 1:]).max() > _MAX_ROUNDING_PIXELS:
        tilt = TiltCorrection.from_offsets(plane, offsets[is_first, 1:], heights_mm[-1])
        plane = tilt.grid
    spacing_mm = (
        heights_mm[-1] / (len(heights_mm) - 1) if len(heights_mm) > 1 else slices[0].thickness_mm or 1.0
    )
    indices = np.arange(len(heights_mm), dtype=float)
    grid = _make_stack_grid(plane, 0.0, spacing_mm, len(heights_mm))
    tolerance_mm = get_position_tolerance_mm(spacing_mm)
    if np.abs(heights_mm - spacing_mm * indices).max() > tolerance_mm and len(heights_mm) > 1:
        grid = _fit_even_grid(plane, heights_mm, plane.to_index(get_target_points_mm())[:, 0], tolerance_mm)
        check_grid(grid, description)
        indices = _locate_grid_slices(grid, plane, heights_mm, tolerance_mm)
    check_grid(grid, description)
    unused_count = len(unique_slices) - len({*np.floor(indices), *np.ceil(indices)})
    skipped_count = len(slices) - len(parallel_slices) + len(conflicting_indices) + unused_count
    return SliceStack(unique_slices, grid, indices, conflicting_indices, skipped_count, tilt)


def _drop_foreign_slices(slices: Sequence[DicomSlice]) -> list[DicomSlice]:
    """Keep the slices that have the most common size, pixel spacing and orientation."""
    planes = [item.plane for item in slices]
    geometries = np.array(
        [(*plane.shape, *plane.spacing_mm, *plane.axes[1], *plane.axes[2]) for plane in planes]
    )
    ((common_geometry, _),) = Counter(map(tuple, geometries.round(3).tolist())).most_common(1)
    indices = np.flatnonzero(np.abs(geometries - common_geometry).max(axis=1) < 2e-3)
    if len(indices) < max(len(slices) - _MAX_FOREIGN_SLICES, len(slices) / 2):
        raise FormatError(
            "has slices that differ in Rows, Columns, PixelSpacing or ImageOrientationPatient",
            "conflicting_fields",
            "export one reconstruction",
        )
    return [slices[index] for index in indices.tolist()]


def _find_conflicting_positions(sorted_slices: list[DicomSlice], is_first: Array) -> list[int]:
    """Return the indices of the positions whose slices are not identical copies."""
    position_indices = np.cumsum(is_first) - 1
    max_conflict_count = max(int(is_first.sum()) // 4, 2)
    conflicts = set()
    for index in np.flatnonzero(~is_first):
        first, second = sorted_slices[index - 1 : index + 1]
        is_same_origin = np.allclose(first.plane.origin_mm, second.plane.origin_mm, rtol=0, atol=0.1)
        if not (is_same_origin and have_equal_values([first], [second])):
            conflicts.add(int(position_indices[index]))
        if len(conflicts) > max_conflict_count:
            raise FormatError(
                "has many slices with the same ImagePositionPatient and different PixelData, and no "
                "attribute such as AcquisitionNumber separates them",
                "repeated_positions",
                "put the files of each phase in a separate directory",
            )
    return sorted(conflicts)


def _make_stack_grid(plane: Grid, first_height_mm: float, spacing_mm: float, slice_count: int) -> Grid:
    return replace(
        plane,
        shape=(slice_count, *plane.shape[1:]),
        spacing_mm=(float(spacing_mm), *plane.spacing_mm[1:]),
        origin_mm=tuple(plane.to_patient((first_height_mm, 0, 0)).tolist()),
    )


def _fit_even_grid(plane: Grid, heights_mm: Array, target_heights_mm: Array, tolerance_mm: float) -> Grid:
    """Extend one evenly spaced run of slices over the series: the finest at the target, else the longest."""
    gaps_mm = np.diff(heights_mm)
    runs = np.split(np.arange(len(gaps_mm)), np.flatnonzero(np.abs(np.diff(gaps_mm)) > tolerance_mm) + 1)
    run = max(runs, key=lambda run: (len(run), -gaps_mm[run[0]]))
    target_runs = [
        run
        for run in runs
        if len(run) >= _MIN_RUN_GAPS
        and heights_mm[run[0]] < target_heights_mm.max(initial=-math.inf) - tolerance_mm
        and heights_mm[run[-1] + 1] > target_heights_mm.min(initial=math.inf) + tolerance_mm
    ]
    if target_runs:
        finest_run = min(target_runs, key=lambda run: (round(gaps_mm[run].mean(), 1), -len(run)))
        positions = (heights_mm[finest_run[0] : finest_run[-1] + 2] - heights_mm[run[0]]) / gaps_mm[
            run
        ].mean()
        errors = positions - np.rint(positions[0]) - np.arange(len(positions))
        if np.abs(errors).max() * gaps_mm[run].mean() > tolerance_mm:  # Otherwise both give the same grid.
            run = finest_run
    spacing_mm = gaps_mm[run].mean()
    run_start_mm = heights_mm[run[0]]
    first_height_mm = run_start_mm - spacing_mm * math.floor((run_start_mm + tolerance_mm) / spacing_mm)
    slice_count = math.floor((heights_mm[-1] + tolerance_mm - first_height_mm) / spacing_mm) + 1
    return _make_stack_grid(plane, first_height_mm, spacing_mm, slice_count)


def _locate_grid_slices(grid: Grid, plane: Grid, heights_mm: Array, tolerance_mm: float) -> Array:
    """Return the fractional index in `heights_mm` of each slice of `grid`."""
    grid_heights_mm = plane.to_index(grid.origin_mm)[0] + grid.spacing_mm[0] * np.arange(grid.shape[0])
    indices = np.interp(grid_heights_mm, heights_mm, np.arange(len(heights_mm)))
    nearest = np.rint(indices).astype(int)
    return np.where(np.abs(heights_mm[nearest] - grid_heights_mm) <= tolerance_mm, nearest, indices)


def _interpolate_slices(acquired: Array, indices: Array) -> Array:
    if np.array_equal(indices, np.arange(len(acquired))):
        return acquired
    lower_indices = indices.astype(int)
    fractions = indices - lower_indices
    array = acquired[lower_indices]
    for k in np.flatnonzero(fractions):
        values = (1 - fractions[k]) * array[k] + fractions[k] * acquired[lower_indices[k] + 1]
        array[k] = values if array.dtype.kind == "f" else np.rint(values)
    return array
