"""Stacking of parallel slices that are offset within their plane, as after a gantry tilt.

Each slice is translated by a whole number of pixels. Interpolation would smooth the noise by a different
amount in each slice, and so change texture features. A translation keeps every acquired value and the volume
of every region, and displaces a voxel by at most half a pixel.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..images.geometry import Array, Box, Grid, Patch
from ..images.limits import MAX_SHEAR_DEGREES, compute_shear_degrees
from ..notes import Note

#: The same tie-break as in `masks.map_mask_to_grid`, so a mask on the tilted slices selects its own voxels.
_TIE_BREAK_PIXELS = 1e-3


def round_slice_offsets(plane: Grid, offsets: Array) -> Array:
    """Round (row, column) offsets on `plane`, with shape (n, 2), to whole pixels."""
    order = plane.get_lps_order()
    signs = np.array([-1 if order.flips[order.axes.index(axis)] else 1 for axis in (1, 2)])
    return np.rint(offsets - signs * _TIE_BREAK_PIXELS).astype(int)


@dataclass(frozen=True, eq=False)
class TiltCorrection:
    """The translation of each slice onto a rectangular grid.

    Attributes
    ----------
    grid
        The rectangular grid, which is larger than the slices by the range of the translations.
    starts
        The (row, column) in `grid` of each slice's first pixel, with shape (slices, 2).
    slice_shape
        The rows and columns of a stored slice.
    """

    grid: Grid
    starts: Array
    slice_shape: tuple[int, ...]
    tilt_degrees: float

    @classmethod
    def from_offsets(cls, grid: Grid, offsets: Array, height_mm: float) -> Self:
        """Build the correction of slices with `offsets` in pixels from `grid`, spanning `height_mm`."""
        shifts = round_slice_offsets(grid, offsets)
        box = Box.from_bounds(
            (0, *shifts.min(axis=0)), (grid.shape[0], *(shifts.max(axis=0) + grid.shape[1:]))
        )
        offset_mm = np.linalg.norm(offsets * grid.spacing_mm[1:], axis=1).max()
        tilt_degrees = math.degrees(math.atan2(offset_mm, height_mm))
        return cls(grid.crop(box), shifts - box.start[1:], grid.shape[1:], tilt_degrees)

    @classmethod
    def from_sheared_grid(cls, grid: Grid) -> Self | None:
        """Build the correction of a grid whose slice axis is not normal to its slices, or return None."""
        if compute_shear_degrees(grid) <= MAX_SHEAR_DEGREES:
            return None
        normal = np.cross(grid.axes[2], grid.axes[1])
        normal /= np.linalg.norm(normal) * np.sign(normal @ grid.axes[0])
        spacing_mm = grid.spacing_mm[0] * float(normal @ grid.axes[0])
        upright_grid = replace(
            grid, spacing_mm=(spacing_mm, *grid.spacing_mm[1:]), axes=(tuple(normal.tolist()), *grid.axes[1:])
        )
        origins_mm = grid.to_patient(np.outer(np.arange(grid.shape[0]), (1, 0, 0)))
        height_mm = spacing_mm * (grid.shape[0] - 1)
        return cls.from_offsets(upright_grid, upright_grid.to_index(origins_mm)[:, 1:], height_mm)

    @property
    def fields_of_view(self) -> Array:
        """The value of `ImageSource.fields_of_view`."""
        return np.stack([self.starts, self.starts + self.slice_shape], axis=1)

    def read(self, read_stored: Callable[[Box], Patch], box: Box) -> Patch:
        """Return the voxels in `box` of the rectangular grid. A slice's edge pixels fill what it lacks."""
        if box.empty:
            return Patch(np.zeros(box.shape, np.int16), box.start)
        starts = self.starts[box.start[0] : box.stop[0]]
        rows, columns = (
            np.clip(np.arange(box.start[axis], box.stop[axis]) - starts[:, axis - 1, None], 0, size - 1)
            for axis, size in enumerate(self.slice_shape, 1)
        )
        stored = read_stored(
            Box(
                (box.start[0], int(rows.min()), int(columns.min())),
                (box.stop[0], int(rows.max()) + 1, int(columns.max()) + 1),
            )
        )
        rows = rows - stored.start[1]
        columns = columns - stored.start[2]
        slices = [pixels[rows[index]][:, columns[index]] for index, pixels in enumerate(stored.array)]
        return Patch(np.stack(slices), box.start)

    def make_note(self, description: str) -> Note:
        return Note(
            "gantry_tilt",
            f"The slices of the {description} are offset within their plane, as by a gantry tilt of "
            f"{self.tilt_degrees:.1f} degrees. Each was translated by whole pixels, without interpolation.",
            "info",
        )
