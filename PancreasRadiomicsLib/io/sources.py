"""The results of opening an input: an image whose voxels are read on demand, and a set of segments.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from ..errors import InputError, Parameter
from ..images.geometry import Array, Box, Grid, Patch, Volume
from ..images.masks import compute_bounding_box, map_mask_to_grid
from ..images.segments.selection import Segment
from ..notes import Note

_HU_SPELLINGS = ("", "US", "HU", "HOUNSFIELD", "HOUNSFIELDUNIT", "HOUNSFIELDUNITS")
#: `hashlib.file_digest` reads 256 kB at a time, and waits for the GIL twice for each if another thread runs.
_DIGEST_CHUNK_BYTES = 1 << 22


@dataclass(frozen=True, eq=False)
class ImageSource:
    """An image whose header has been read.

    Attributes
    ----------
    read
        Returns the voxels in a box of `grid`.
    file
        The file that holds the voxels, if there is exactly one.
    description
        The input's name in messages, such as "venous image".
    frame_uid, study_uid, series_key
        The DICOM frame of reference, study and `DicomSeries.key`. They must not be written to results.
    phase
        The contrast phase that the DICOM series description states, or "".
    has_default_geometry
        Whether the spacing of 1 and the origin of 0 may be defaults rather than measurements.
    interpolated_slices
        The slices of `grid` that were not acquired, and that `read` interpolates.
    conflicting_slices
        The slices of `grid` for which the series has several different images.
    fields_of_view
        For each slice, the first and the past-the-end (row, column) that were acquired, with shape
        (slices, 2, 2). None if every slice fills the grid.
    padding_hu
        Values up to this one mark pixels outside the reconstructed field of view.
    """

    grid: Grid
    read: Callable[[Box], Patch]
    file: Path | None = None
    acquisition: Mapping[str, str | float] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    description: str = "image"
    frame_uid: str = ""
    study_uid: str = ""
    series_key: str = ""
    scan_date: date | None = None
    phase: str = ""
    has_default_geometry: bool = False
    interpolated_slices: Sequence[int] = ()
    conflicting_slices: Sequence[int] = ()
    fields_of_view: Array | None = None
    padding_hu: float | None = None

    @property
    def series_uid(self) -> str:
        return self.series_key.partition(":")[0]

    def check_phase(self, phase: str, *, is_stated: bool) -> list[Note]:
        """Compare the series description with `phase`, which the protocol requires.

        A mismatch raises `InputError`, or gives a warning if the user has stated the phase of this image.
        """
        if not phase or self.phase in ("", phase):
            return []
        problem = (
            f"The {self.description} has a DICOM SeriesDescription or ImageType of the {self.phase} phase"
        )
        if is_stated:
            return [Note("phase_mismatch", f"{problem}, and was measured as {phase}, as stated.")]
        raise InputError(
            f"{problem}, but the protocol measures the {phase} phase",
            code="phase_mismatch",
            remedy=(f"use the {phase} series, or state the phase with ", Parameter("image", key=phase)),
            parameter="image",
        )

    def check_masks(self, masks: Sequence[Volume], patch: Patch) -> list[Note]:
        """Raise `InputError` unless every voxel of `masks` was acquired. `patch` is the result of `read`."""
        masks = [mask for mask in masks if mask.array.size]
        if not masks:
            return []
        has_padding = (
            self.padding_hu is not None and patch.array.size and patch.array.min() <= self.padding_hu
        )
        if has_padding or self.fields_of_view is not None:
            for mask in masks:
                self._check_field_of_view(map_mask_to_grid(mask, self.grid).mask, patch)
        if not (self.interpolated_slices or self.conflicting_slices):
            return []
        box = compute_bounding_box(masks, self.grid).pad(1)
        return list(self._check_slices(range(box.start[0], box.stop[0])))

    def _check_field_of_view(self, mask: Patch, patch: Patch) -> None:
        indices = np.argwhere(mask.array) + mask.start
        is_outside = np.zeros(len(indices), bool)
        if self.padding_hu is not None:
            is_outside |= patch.take(mask.box)[mask.array] <= self.padding_hu
        if self.fields_of_view is not None:
            bounds = self.fields_of_view[indices[:, 0]]
            is_outside |= ((indices[:, 1:] < bounds[:, 0]) | (indices[:, 1:] >= bounds[:, 1])).any(axis=1)
        if is_outside.any():
            raise InputError(
                f"The segmentation has {is_outside.sum():,} voxels outside the reconstructed field of view "
                f"of the {self.description}, where pixels are padding",
                code="outside_field_of_view",
                remedy="use a reconstruction that covers it, or remove those voxels",
            )

    def _check_slices(self, mask_slices: range) -> Iterable[Note]:
        spacing = f"{self.grid.spacing_mm[0]:.3g} mm"
        if missing_count := sum(index in mask_slices for index in self.interpolated_slices):
            raise InputError(
                f"The {self.description} has missing or unevenly spaced slices at the segmentation "
                f"({missing_count} missing at a spacing of {spacing})",
                code="missing_slices",
                remedy="export the whole series again, or use an evenly spaced one",
            )
        if any(index in mask_slices for index in self.conflicting_slices):
            raise InputError(
                f"The {self.description} has slices with the same ImagePositionPatient and different "
                "PixelData at the segmentation",
                code="repeated_positions",
                remedy="put the files of each acquisition in a separate directory",
            )
        if self.interpolated_slices:
            yield Note(
                "uneven_slices",
                f"The {self.description} has missing or unevenly spaced slices away from the segmentation. "
                f"It was resampled to {spacing} by interpolating {len(self.interpolated_slices)} slices "
                "linearly; the segmented slices are unchanged.",
            )


class SegmentLocator(Protocol):
    """What a DICOM SEG or RTSTRUCT states about the images on which the segment at `index` was made."""

    def get_frame_uid(self, index: int) -> str:
        """Return the frame of reference, or "" if it is not stated or the segment is empty."""

    def get_series_uids(self, index: int) -> set[str]:
        """Return the referenced series."""

    def get_instance_uids(self, index: int) -> set[str]:
        """Return the referenced slices."""

    def get_points_mm(self, index: int) -> Array:
        """Return LPS points, with shape (n, 3), that span the segment's slices."""


@dataclass(frozen=True, eq=False)
class SegmentationSource:
    """The segments of one input.

    Attributes
    ----------
    read_mask
        Returns the cropped mask of the segment at an index, given the image's grid or None.
    grid
        The full grid on which the segments are stored, if there is one.
    uses_image_grid
        Whether `read_mask` needs the image's grid, or is more exact with it, even for shape features.
    frame_uid, series_uid
        The DICOM frame of reference and series of the selected segments, if they are known and unique.
    open_segment
        For a directory of masks, opens the file of the segment at an index, which has its own grid.
    selected_indices
        The segments that `select` was called with, or None for all.
    """

    segments: Sequence[Segment]
    read_mask: Callable[[int, Grid | None], Volume]
    grid: Grid | None = None
    file: Path | None = None
    uses_image_grid: bool = False
    frame_uid: str = ""
    series_uid: str = ""
    notes: tuple[Note, ...] = ()
    description: str = "segmentation"
    has_default_geometry: bool = False
    locator: SegmentLocator | None = None
    open_segment: Callable[[int], "SegmentationSource"] | None = None
    selected_indices: tuple[int, ...] | None = None

    def select(self, indices: Iterable[int]) -> Self:
        """Return a copy whose DICOM references are those of the segments at `indices`."""
        selection = replace(self, selected_indices=tuple(indices))
        if self.locator is None:
            return selection
        frame_uids = set(map(self.locator.get_frame_uid, selection._indices)) - {""}
        if len(frame_uids) > 1:
            raise InputError(
                f"The selected structures of the {self.description} have different values of "
                "ReferencedFrameOfReferenceUID, so their positions cannot be compared",
                code="frame_mismatch",
                remedy=("choose structures of one series with ", Parameter("roles")),
                parameter="roles",
            )
        series_uids = selection.list_series_uids()
        notes = self.notes
        if len(series_uids) > 1:
            message = f"The {self.description} was made on several series, and was mapped by position."
            notes = (*notes, Note("other_series", message))
        return replace(
            selection,
            frame_uid=frame_uids.pop() if frame_uids else "",
            series_uid=series_uids.pop() if len(series_uids) == 1 else "",
            notes=notes,
        )

    def list_series_uids(self) -> set[str]:
        """Return the DICOM series that the selected segments reference."""
        if self.locator is None:
            return {self.series_uid} - {""}
        return set().union(*map(self.locator.get_series_uids, self._indices))

    def list_instance_uids(self) -> set[str]:
        """Return the DICOM slices that the selected segments reference."""
        return set().union(*map(self.locator.get_instance_uids, self._indices)) if self.locator else set()

    def compute_points_mm(self) -> Array:
        """Return LPS points, with shape (n, 3), that span the slices of the selected segments."""
        if self.locator:
            points = list(map(self.locator.get_points_mm, self._indices))
        else:
            grids = (self.read_mask(index, None).grid for index in self._indices)
            points = [_get_corner_centers_mm(grid) for grid in grids if not grid.box.empty]
        return np.concatenate([np.empty((0, 3)), *points])

    @property
    def _indices(self) -> Sequence[int]:
        return range(len(self.segments)) if self.selected_indices is None else self.selected_indices


def _get_corner_centers_mm(grid: Grid) -> Array:
    return grid.to_patient(np.clip(grid.box.get_corners(), 0, np.subtract(grid.shape, 1)))


def is_hu_or_unspecified(unit: str) -> bool:
    """Return whether a header's `unit` of voxel values is a spelling of HU, empty, or DICOM's US."""
    return re.sub(r"[\W_]", "", unit.upper()) in _HU_SPELLINGS


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 of the file's content, in hexadecimal."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_DIGEST_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()
