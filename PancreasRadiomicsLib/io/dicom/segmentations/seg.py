"""DICOM SEG: binary, fractional and label-map frames, each at its own position."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from ....images.geometry import Array, Box, Grid, Patch, Volume
from ....images.limits import check_grid
from ....images.masks import make_empty_mask, merge_patches, to_mask_volume
from ....images.segments.selection import Segment, make_terminology_entry
from ....notes import Note
from ...gantry_tilt import round_slice_offsets
from ...read_errors import FormatError, make_conflict_error, make_unsupported_error, quote_value
from ...sources import SegmentationSource
from ..datasets import (
    get_first_item,
    get_frame_count,
    get_frame_plane,
    get_functional_group,
    get_instance_uids,
    get_items,
    get_optional_number,
    get_referenced_series_uid,
    get_string,
    get_text,
    get_unsigned,
    is_on_lattice,
    make_attribute_error,
    translate_dicom_errors,
)
from ..pixels import has_lossy_syntax, iter_dataset_frames
from .seg_spacing import SpacingEvidence, find_frame_spacing

_SEGMENTATION_TYPES = ("BINARY", "FRACTIONAL", "LABELMAP")
#: Frames whose in-plane offsets are this close to whole pixels share a lattice.
_SAME_LATTICE_PIXELS = 0.01


def read_seg(dataset: Dataset, path: Path, description: str) -> SegmentationSource:
    """List the segments of a SEG. Frames are decoded only for the segments that are read."""
    reader = _SegReader(dataset, description)
    notes = []
    if reader.segmentation_type == "FRACTIONAL":
        message = f"The {description} is a fractional DICOM SEG, and was thresholded at one half."
        notes.append(Note("fractional", message, "info"))
    return SegmentationSource(
        reader.segments,
        reader.read_mask,
        file=path,
        uses_image_grid=True,
        frame_uid=get_string(dataset, "FrameOfReferenceUID"),
        series_uid=get_referenced_series_uid(dataset),
        notes=tuple(notes),
        description=description,
        locator=reader,
    )


class _SegReader:
    """The segments and frames of one SEG. It implements `SegmentLocator`."""

    def __init__(self, dataset: Dataset, description: str) -> None:
        if "PixelData" not in dataset:
            raise EOFError
        self._dataset = dataset
        self._description = description
        self.segmentation_type = get_string(dataset, "SegmentationType")
        if self.segmentation_type not in _SEGMENTATION_TYPES:
            raise make_unsupported_error(
                f"SegmentationType {quote_value(self.segmentation_type)}", "export it as BINARY"
            )
        if get_string(dataset, "ConcatenationUID"):
            raise make_unsupported_error(
                "its frames in several files (ConcatenationUID)", "export it as one file"
            )
        if has_lossy_syntax(dataset):
            raise FormatError("is lossy compressed", "lossy_compression", "export it uncompressed")
        segments = map(_parse_segment, get_items(dataset, "SegmentSequence"))
        self.segments = [segment for segment in segments if segment.label]  # 0 is a label map's background.
        planes = [get_frame_plane(dataset, frame) for frame in range(get_frame_count(dataset))]
        self._planes = [plane for plane in planes if plane]
        if len(self._planes) < len(planes):
            raise FormatError(
                "has a frame without ImagePositionPatient, ImageOrientationPatient or PixelSpacing",
                remedy="export it again from the CT series",
            )
        check_grid(self._planes[0], description)
        self._frames_by_label = self._group_frames()

    def _group_frames(self) -> dict[int | None, list[int]]:
        frames = range(len(self._planes))
        frames_by_label: dict[int | None, list[int]] = {segment.label: [] for segment in self.segments}
        if not self.segments or len(frames_by_label) < len(self.segments):
            raise make_attribute_error("SegmentNumber")
        if self.segmentation_type == "LABELMAP":
            return {label: list(frames) for label in frames_by_label}
        for frame in frames:
            group = get_functional_group(self._dataset, frame, "SegmentIdentificationSequence")
            label = get_unsigned(group, "ReferencedSegmentNumber")
            if label not in frames_by_label:
                raise make_conflict_error(
                    f"a frame with ReferencedSegmentNumber {label}", "its SegmentSequence"
                )
            frames_by_label[label].append(frame)
        return frames_by_label

    def _get_frames(self, index: int) -> list[int]:
        return self._frames_by_label[self.segments[index].label]

    def get_frame_uid(self, index: int) -> str:  # noqa: ARG002 (All segments share it.)
        return get_string(self._dataset, "FrameOfReferenceUID")

    def get_series_uids(self, index: int) -> set[str]:
        with translate_dicom_errors(self._description):
            items = get_items(self._dataset, "ReferencedSeriesSequence")
            if len(items) > 1:
                uids = self.get_instance_uids(index)
                items = [
                    item for item in items if uids & get_instance_uids(item, "ReferencedInstanceSequence")
                ] or items
            return {get_string(item, "SeriesInstanceUID") for item in items} - {""}

    def get_instance_uids(self, index: int) -> set[str]:
        with translate_dicom_errors(self._description):
            groups = (
                get_functional_group(self._dataset, frame, "DerivationImageSequence")
                for frame in self._get_frames(index)
            )
            frame_uids = set().union(*(get_instance_uids(group, "SourceImageSequence") for group in groups))
            items = get_items(self._dataset, "ReferencedSeriesSequence")
            return frame_uids or set().union(
                *(get_instance_uids(item, "ReferencedInstanceSequence") for item in items)
            )

    def get_points_mm(self, index: int) -> Array:
        frames = self._get_frames(index)
        if self.segmentation_type == "LABELMAP" or len(frames) == len(self._planes):
            with translate_dicom_errors(self._description):  # Such objects may include their empty frames.
                frames = [frame for frame, _ in self._iter_frame_masks(index)]
        return np.reshape([self._planes[frame].origin_mm for frame in frames], (-1, 3))

    def read_mask(self, index: int, image_grid: Grid | None) -> Volume:
        with translate_dicom_errors(self._description):
            patches = dict(self._iter_frame_masks(index))
            if not patches:
                return make_empty_mask()
            grid, starts = self._fit_lattice(list(patches), image_grid)
        parts = (
            Patch(patch.array, tuple(np.add(patch.start, start).tolist()))
            for patch, start in zip(patches.values(), starts, strict=True)
        )
        return to_mask_volume(merge_patches(parts), grid)

    def _iter_frame_masks(self, index: int) -> Iterator[tuple[int, Patch]]:
        """Yield the frame and the cropped mask of each frame that has a part of the segment."""
        frames = self._get_frames(index)
        label = self.segments[index].label
        arrays = iter_dataset_frames(self._dataset, frames)
        if self.segmentation_type == "FRACTIONAL":
            threshold = self._get_fraction_threshold(index)
            masks = (array >= threshold for array in arrays)
        else:
            masks = (
                array == label if self.segmentation_type == "LABELMAP" else array != 0 for array in arrays
            )
        for frame, mask in zip(frames, masks, strict=True):
            patch = Patch(mask[None]).crop_to_nonzero()
            if patch.array.size:  # The copy releases the rest of the frame.
                yield frame, Patch(patch.array.copy(), patch.start)

    def _get_fraction_threshold(self, index: int) -> float:
        stated_maximum = get_unsigned(self._dataset, "MaximumFractionalValue")
        maximum = self._compute_maximum(self._get_frames(index))
        if not stated_maximum or maximum > stated_maximum:
            raise make_conflict_error(
                f"a pixel value of {maximum}", f"MaximumFractionalValue {stated_maximum}"
            )
        if not 0 < maximum < stated_maximum / 2:
            return stated_maximum / 2
        if self._is_binary:
            return 1
        raise FormatError(
            f"has fractional values of at most {maximum} in segment {self.segments[index].label}, all below "
            f"half of its MaximumFractionalValue {stated_maximum}, so the segment would be empty",
            "conflicting_fields",
            "threshold it, and export it as BINARY",
        )

    @cached_property
    def _is_binary(self) -> bool:
        """Whether all values are 0 or 1. Binary masks are published in this form, with a maximum of 255."""
        return self._compute_maximum(list(range(len(self._planes)))) <= 1

    def _compute_maximum(self, frames: list[int]) -> int:
        return max((int(array.max()) for array in iter_dataset_frames(self._dataset, frames)), default=0)

    def _get_measure_mm(self, frame: int, keyword: str) -> float:
        group = get_functional_group(self._dataset, frame, "PixelMeasuresSequence")
        return abs(get_optional_number(group, keyword))

    def _fit_lattice(self, frames: list[int], image_grid: Grid | None) -> tuple[Grid, Array]:
        """Return a lattice on which `frames` lie, and the index in it of each one's first pixel."""
        geometries = np.array([(*plane.spacing_mm, *np.ravel(plane.axes)) for plane in self._planes])
        is_parallel = np.abs(geometries - geometries[frames[0]]).max(axis=1) <= 2e-3
        if not is_parallel[frames].all():
            raise FormatError(
                "has frames that differ in PixelSpacing or ImageOrientationPatient", "conflicting_fields"
            )
        first_frame = int(is_parallel.argmax())
        plane = self._planes[first_frame]
        offsets = plane.to_index([other_plane.origin_mm for other_plane in self._planes])
        spacing_mm = find_frame_spacing(
            SpacingEvidence(
                offsets[frames, 0],
                offsets[is_parallel, 0],
                self._get_measure_mm(frames[0], "SpacingBetweenSlices"),
                [self._get_measure_mm(frame, "SliceThickness") for frame in frames],
                *_describe_image_slices(image_grid, self._planes[frames[0]]),
            )
        )
        anchor = np.zeros(3)
        if not is_on_lattice(offsets[frames, 0], spacing_mm):
            anchor[0] = offsets[frames[0], 0]
        if image_grid and np.abs(offsets - np.rint(offsets))[frames, 1:].max() > _SAME_LATTICE_PIXELS:
            # After a gantry tilt, each frame must be translated exactly as its slice of the image was.
            anchor[1:] = plane.to_index(image_grid.origin_mm)[1:] % 1
        origin_mm = tuple(plane.to_patient(anchor).tolist())
        grid = replace(plane, spacing_mm=(spacing_mm, *plane.spacing_mm[1:]), origin_mm=origin_mm)
        offsets = offsets[frames] - anchor
        slices = np.rint(offsets[:, 0] / spacing_mm).astype(int)
        starts = np.column_stack([slices, round_slice_offsets(plane, offsets[:, 1:])])
        check_grid(grid.crop(Box.from_bounds(starts.min(0), starts.max(0) + grid.shape)), self._description)
        return grid, starts


def _describe_image_slices(image_grid: Grid | None, plane: Grid) -> tuple[float, bool]:
    """Return the image's spacing normal to `plane`, or 0, and whether `plane` is one of its slices."""
    for axis, direction in enumerate(image_grid.axes if image_grid else ()):
        if image_grid and abs(np.dot(direction, plane.axes[0])) > 0.999:
            spacing_mm = image_grid.spacing_mm[axis]
            return spacing_mm, is_on_lattice(
                image_grid.to_index(plane.origin_mm)[axis] * spacing_mm, spacing_mm
            )
    return 0.0, False


def _parse_segment(item: Dataset) -> Segment:
    codes = (
        get_first_item(item, keyword)
        for keyword in ("SegmentedPropertyTypeCodeSequence", "AnatomicRegionSequence")
    )
    terminology = make_terminology_entry(
        *((get_text(code, "CodeValue"), get_text(code, "CodeMeaning")) for code in codes)
    )
    return Segment(get_text(item, "SegmentLabel"), get_unsigned(item, "SegmentNumber"), terminology)
