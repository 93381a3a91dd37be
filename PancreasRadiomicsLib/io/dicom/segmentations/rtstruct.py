"""RTSTRUCT: structures of planar contours, each with its own frame of reference and series."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from ....errors import InputError, Parameter
from ....images.geometry import Array, Grid, Volume
from ....images.limits import MAX_CONTOUR_POINTS, MAX_POSITION_MM
from ....images.masks import make_empty_mask
from ....images.segments.selection import Segment, make_terminology_entry
from ....notes import Note
from ...read_errors import FormatError, make_conflict_error, make_unsupported_error, quote_value
from ...sources import SegmentationSource
from ..datasets import (
    get_first_item,
    get_instance_uids,
    get_items,
    get_number,
    get_numbers,
    get_referenced_series_uid,
    get_string,
    get_text,
    make_attribute_error,
    translate_dicom_errors,
)
from .contours import rasterize_contours

_XOR_TYPE = "CLOSEDPLANAR_XOR"
#: INTERPOLATED_PLANAR is not in the standard. Some planning systems use it between the drawn contours.
_CLOSED_TYPES = ("CLOSED_PLANAR", _XOR_TYPE, "INTERPOLATED_PLANAR")
_RASTERIZATION_NOTE = Note(
    "rasteriser",
    "RTSTRUCT contours were filled slice by slice: a voxel is inside if its centre is within or on a "
    "contour, a contour within another is a hole, and contours that overlap partly are united.",
    "info",
)


def read_rtstruct(dataset: Dataset, path: Path, description: str) -> SegmentationSource:
    """List the structures of a structure set. Contours are parsed only for those that are read."""
    reader = _RtstructReader(dataset, description)
    frame_uids = set(reader.frame_uids) - {""}
    return SegmentationSource(
        reader.segments,
        reader.read_mask,
        file=path,
        uses_image_grid=True,
        frame_uid=frame_uids.pop() if len(frame_uids) == 1 else "",
        series_uid=get_referenced_series_uid(dataset) if len(reader.series_items) == 1 else "",
        notes=(_RASTERIZATION_NOTE,),
        description=description,
        locator=reader,
    )


class _RtstructReader:
    """The structures of one structure set. It implements `SegmentLocator`.

    Attributes
    ----------
    frame_uids
        The frame of reference of each of `segments`.
    series_items
        Each referenced series: its frame of reference and its item of RTReferencedSeriesSequence.
    """

    def __init__(self, dataset: Dataset, description: str) -> None:
        if "ROIContourSequence" not in dataset:
            raise EOFError
        self._dataset = dataset
        self._description = description
        roi_items = get_items(dataset, "StructureSetROISequence")
        codes = {
            get_number(item, "ReferencedROINumber"): get_first_item(item, "RTROIIdentificationCodeSequence")
            for item in get_items(dataset, "RTROIObservationsSequence")
        }
        self.segments = [_parse_segment(item, codes) for item in roi_items]
        if not self.segments:
            raise make_attribute_error("StructureSetROISequence")
        frame_items = get_items(dataset, "ReferencedFrameOfReferenceSequence")
        default_uid = get_string(frame_items[0], "FrameOfReferenceUID") if len(frame_items) == 1 else ""
        self.frame_uids = [
            get_string(item, "ReferencedFrameOfReferenceUID") or default_uid for item in roi_items
        ]
        self.series_items = [
            (get_string(frame_item, "FrameOfReferenceUID"), series_item)
            for frame_item in frame_items
            for study_item in get_items(frame_item, "RTReferencedStudySequence")
            for series_item in get_items(study_item, "RTReferencedSeriesSequence")
        ]

    def _describe(self, index: int) -> str:
        return f"{self._description}'s structure {self.segments[index]}"

    def _list_items(self, index: int, keyword: str) -> list[Dataset]:
        """Return the items of the sequence `keyword` in the structure's item of ROIContourSequence."""
        label = self.segments[index].label
        if sum(segment.label == label for segment in self.segments) > 1:
            raise FormatError(f"shares its ROINumber {label} with another structure", "conflicting_fields")
        return [
            nested_item
            for item in get_items(self._dataset, "ROIContourSequence")
            if get_number(item, "ReferencedROINumber") == label
            for nested_item in get_items(item, keyword)
        ]

    def _list_contour_items(self, index: int) -> list[Dataset]:
        return self._list_items(index, "ContourSequence")

    def get_frame_uid(self, index: int) -> str:
        with translate_dicom_errors(self._describe(index)):
            return self.frame_uids[index] if self._list_contour_items(index) else ""

    def get_series_uids(self, index: int) -> set[str]:
        with translate_dicom_errors(self._describe(index)):
            items = self._list_items(index, "SourceSeriesSequence") or [item for _, item in self.series_items]
            if len(items) > 1:
                if not self._list_contour_items(index):
                    return set()
                items = [item for uid, item in self.series_items if uid == self.frame_uids[index]] or items
                uids = self._get_contour_instance_uids(index)
                items = [
                    item for item in items if uids & get_instance_uids(item, "ContourImageSequence")
                ] or items
            return {get_string(item, "SeriesInstanceUID") for item in items} - {""}

    def get_instance_uids(self, index: int) -> set[str]:
        with translate_dicom_errors(self._describe(index)):
            uids = self._get_contour_instance_uids(index)
            if not uids and len(self.series_items) == 1:
                return get_instance_uids(self.series_items[0][1], "ContourImageSequence")
            return uids

    def _get_contour_instance_uids(self, index: int) -> set[str]:
        items = self._list_contour_items(index)
        return set().union(*(get_instance_uids(item, "ContourImageSequence") for item in items))

    def get_points_mm(self, index: int) -> Array:
        with translate_dicom_errors(self._describe(index)):
            return np.reshape(
                [points[0] for points in _iter_contours(self._list_contour_items(index))], (-1, 3)
            )

    def read_mask(self, index: int, image_grid: Grid | None) -> Volume:
        if image_grid is None:
            raise InputError(
                f"The {self._description} is an RTSTRUCT, which has no grid of its own",
                code="missing_input",
                remedy=("give the CT with ", Parameter("image")),
                parameter="image",
            )
        with translate_dicom_errors(self._describe(index)):
            items = self._list_contour_items(index)
            contours = list({points.tobytes(): points for points in _iter_contours(items)}.values())
            if not contours:
                return make_empty_mask()
            is_xor = any(get_string(item, "ContourGeometricType") == _XOR_TYPE for item in items)
            mask = rasterize_contours(contours, image_grid, self._describe(index), is_xor=is_xor)
            _check_slab_thickness(items, "ContourSlabThickness", mask.grid)
            source_planes = self._list_items(index, "SourcePixelPlanesCharacteristicsSequence")
            _check_slab_thickness(source_planes, "SpacingBetweenSlices", mask.grid)
            return mask


def _parse_segment(item: Dataset, codes_by_number: dict[float, Dataset]) -> Segment:
    if not get_string(item, "ROINumber"):
        raise make_attribute_error("ROINumber")
    number = get_number(item, "ROINumber")
    code = codes_by_number.get(number, Dataset())
    terminology = make_terminology_entry((get_text(code, "CodeValue"), get_text(code, "CodeMeaning")))
    return Segment(get_text(item, "ROIName"), int(number), terminology)


def _iter_contours(items: list[Dataset]) -> Iterator[Array]:
    """Yield the LPS points of each closed contour. Marker points enclose nothing, and are skipped."""
    types = [get_string(item, "ContourGeometricType") for item in items]
    other_types = set(types).difference(_CLOSED_TYPES)
    if other_types - {"POINT"} or other_types == set(types) != set():
        raise make_unsupported_error(
            f"ContourGeometricType {quote_value(min(other_types - {'POINT'} or other_types))}",
            "choose a structure whose contours are all closed",
        )
    point_count = 0
    for item, contour_type in zip(items, types, strict=True):
        if contour_type == "POINT":
            continue
        points_mm = _parse_points(item)
        point_count += len(points_mm)
        if point_count > MAX_CONTOUR_POINTS:
            raise FormatError(
                f"exceeds the limit of {MAX_CONTOUR_POINTS:,} points", "limit_exceeded", "simplify it"
            )
        if len(points_mm):
            yield points_mm


def _parse_points(item: Dataset) -> Array:
    coordinates_mm = get_numbers(item, "ContourData")
    point_count = get_number(item, "NumberOfContourPoints") or len(coordinates_mm) // 3
    if len(coordinates_mm) != 3 * point_count or point_count % 1:
        raise make_conflict_error(
            f"NumberOfContourPoints {point_count:g}",
            f"the {len(coordinates_mm)} coordinates in its ContourData",
        )
    if not (np.abs(coordinates_mm) < MAX_POSITION_MM).all():
        raise FormatError(f"has ContourData outside the limit of {MAX_POSITION_MM:,.0f} mm", "limit_exceeded")
    if get_numbers(item, "ContourOffsetVector").any():
        raise make_unsupported_error("a ContourOffsetVector other than 0", "export it as a label map")
    return coordinates_mm.reshape(-1, 3)


def _check_slab_thickness(items: list[Dataset], keyword: str, grid: Grid) -> None:
    """Reject a mask whose slices are not as thick as the attribute `keyword` of `items` states."""
    thickness_mm = max((get_number(item, keyword) for item in items), default=0.0)
    ratio = thickness_mm / grid.spacing_mm[0]
    # The slabs of consecutive contours may overlap, and a single thin contour takes one slice.
    if (0 < ratio < 0.6) if grid.shape[0] > 1 else (ratio > 2.01 and grid.shape[0] == 1):
        raise make_conflict_error(
            f"{keyword} {thickness_mm:g}",
            f"the spacing of {grid.spacing_mm[0]:.3g} mm at which its contours are filled",
            "interpolate it in the planning system, or use the series that it was drawn on",
        )
