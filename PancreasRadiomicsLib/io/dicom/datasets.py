"""Access to DICOM files and attributes, shared by the series, SEG and RTSTRUCT readers.

The `get_*` functions read text and numbers from the raw element. pydicom's conversion validates each value,
which takes 20 times as long and would dominate the time to list a series.
"""

import logging
import math
import os
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.tag import BaseTag, Tag

from ...errors import InputError
from ...images.geometry import Array, Grid, Vector
from ...images.limits import MAX_DIRECTORY_FILES, MAX_POSITION_MM
from ..read_errors import FormatError, make_conflict_error, translate_read_errors

SEGMENTATION_MODALITIES = ("RTSTRUCT", "SEG")
UNDEFINED_LENGTH = 0xFFFFFFFF
#: StudyDate comes first, since it is the date that de-identification tools shift most consistently.
DATE_KEYWORDS = ("StudyDate", "SeriesDate", "AcquisitionDate")
#: Planes closer than this are at the same position.
SAME_POSITION_MM = 0.05

#: De-identification tools write dates up to this year in place of a removed one.
_MAX_PLACEHOLDER_YEAR = 1970
_PYDICOM_DIRECTORY = Path(pydicom.__file__).parent
_EMPTY_DATASET = Dataset()
_get_tag = cache(Tag)


@contextmanager
def translate_dicom_errors(description: str) -> Iterator[None]:
    """Apply `translate_parser_errors`, and silence pydicom's warnings, which quote attribute values."""
    logger = logging.getLogger("pydicom")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), translate_parser_errors(description):
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def translate_parser_errors(description: str) -> Iterator[None]:
    """Extend `translate_read_errors` to the exceptions of pydicom.

    pydicom parses lazily and raises exceptions of many built-in types, so they are recognised by their
    origin. An exception that this library's own code raises is not attributed to the file.
    """
    with translate_read_errors(description):
        try:
            yield
        except Exception as error:
            if not _is_parser_error(error):
                raise
            raise FormatError(
                f"is truncated or has a DICOM element that cannot be parsed ({type(error).__name__})",
                "corrupt_file",
                "copy or export it again",
            ) from error


def _is_parser_error(error: Exception) -> bool:
    if isinstance(error, InputError | FormatError | EOFError | MemoryError) or getattr(error, "errno", None):
        return False
    paths = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(path.is_relative_to(_PYDICOM_DIRECTORY) for path in paths)


def list_files(directory: Path) -> list[Path]:
    """List the files under `directory`, except hidden ones."""
    paths = (Path(root, name) for root, _, names in os.walk(directory) for name in names if name[0] != ".")
    files = list(islice(paths, MAX_DIRECTORY_FILES + 1))
    if len(files) > MAX_DIRECTORY_FILES:
        raise FormatError(
            f"is a directory that exceeds the limit of {MAX_DIRECTORY_FILES:,} files",
            "limit_exceeded",
            "give the directory of one examination",
        )
    return sorted(filter(Path.is_file, files))


def is_dicom(file: BinaryIO) -> bool:
    """Recognise DICOM by its first bytes. Treatment planning systems often omit the preamble."""
    start = file.read(132)
    file.seek(0)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\0", b"\x08\0") and start[3:4] == b"\0")


def read_dataset(file: BinaryIO, header_tags: list[BaseTag] | None = None) -> Dataset:
    """Read a whole file, or only the `header_tags` before its pixel data.

    Raises `EOFError` if the file ends within an element, which pydicom accepts.
    """
    dataset = pydicom.dcmread(
        file, force=True, stop_before_pixels=bool(header_tags), specific_tags=header_tags
    )
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        syntax = pydicom.uid.ImplicitVRLittleEndian if is_implicit else pydicom.uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    last = dataset.get_item(max(map(int, dataset.keys()))) if len(dataset) else None
    if isinstance(last, RawDataElement) and len(last.value or b"") < last.length != UNDEFINED_LENGTH:
        raise EOFError
    return dataset


def make_attribute_error(keyword: str) -> FormatError:
    return FormatError(f"has a missing or invalid DICOM attribute {keyword}")


def get_items(dataset: Dataset, keyword: str) -> Sequence[Dataset]:
    """Return the items of a sequence attribute, or () if it is absent."""
    tag = _get_tag(keyword)
    items = dataset[tag].value if tag in dataset.keys() else None  # noqa: SIM118 (`in dataset` is slower.)
    if items and not isinstance(items, pydicom.Sequence):
        raise make_attribute_error(keyword)
    return items or ()


def get_first_item(dataset: Dataset, *keywords: str) -> Dataset:
    """Follow the first items of nested sequences. Returns an empty dataset if one is absent."""
    for keyword in keywords:
        dataset = next(iter(get_items(dataset, keyword)), _EMPTY_DATASET)
    return dataset


def get_string(dataset: Dataset, keyword: str) -> str:
    """Return an ASCII attribute, such as a UID or a code string, or "". Backslashes separate its values."""
    tag = _get_tag(keyword)
    if tag not in dataset.keys():  # noqa: SIM118
        return ""
    value = dataset.get_item(tag).value
    if isinstance(value, bytes):
        return value.decode("latin-1").strip(" \0")
    if isinstance(value, pydicom.multival.MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value)


def get_text(dataset: Dataset, keyword: str) -> str:
    """Return a free-text attribute, decoded with the file's character set, as printable characters."""
    value = dataset.get(keyword)
    parts = value if isinstance(value, pydicom.multival.MultiValue) else ["" if value is None else value]
    return " ".join("".join(filter(str.isprintable, str(part))) for part in parts).strip()


def get_numbers(dataset: Dataset, keyword: str) -> Array:
    """Return the values of a decimal or integer string, or an empty array."""
    text = get_string(dataset, keyword)
    try:
        return np.array(text.split("\\") if text else [], float)
    except ValueError:
        raise make_attribute_error(keyword) from None


def get_number(dataset: Dataset, keyword: str, default: float = 0.0) -> float:
    """Return the first value of a decimal or integer string, which must be finite, or `default`."""
    text = get_string(dataset, keyword).partition("\\")[0]
    if not text:
        return default
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise make_attribute_error(keyword)


def get_optional_number(dataset: Dataset, keyword: str) -> float:
    """Return a number that changes no voxel, or 0 if it is absent or invalid."""
    try:
        return get_number(dataset, keyword)
    except FormatError:
        return 0.0


def get_unsigned(dataset: Dataset, keyword: str, default: int | None = None) -> int:
    """Return an attribute of the binary types US and UL. Without a `default`, it is required."""
    element = dataset.get_item(_get_tag(keyword))
    value = None if element is None else element.value
    if isinstance(element, RawDataElement) and isinstance(value, bytes) and len(value) in (2, 4):
        return int.from_bytes(value, "little" if element.is_little_endian else "big")
    if isinstance(value, int):
        return value
    if value or default is None:
        raise make_attribute_error(keyword)
    return default


def get_scan_date(dataset: Dataset) -> date | None:
    """Return the first of `DATE_KEYWORDS` that holds a real date."""
    for keyword in DATE_KEYWORDS:
        with suppress(ValueError):
            value = date.fromisoformat(get_string(dataset, keyword).replace(".", ""))
            if value.year > _MAX_PLACEHOLDER_YEAR:
                return value
    return None


def get_referenced_series_uid(segmentation: Dataset) -> str:
    """Return the first series that an RTSTRUCT or a SEG references, or ""."""
    keywords = (
        "ReferencedFrameOfReferenceSequence",
        "RTReferencedStudySequence",
        "RTReferencedSeriesSequence",
    )
    item = get_first_item(segmentation, *keywords) or get_first_item(segmentation, "ReferencedSeriesSequence")
    return get_string(item, "SeriesInstanceUID")


def get_instance_uids(dataset: Dataset, keyword: str) -> set[str]:
    """Return the instances that the items of a sequence reference."""
    return {get_string(item, "ReferencedSOPInstanceUID") for item in get_items(dataset, keyword)} - {""}


def get_frame_count(dataset: Dataset) -> int:
    """Return the number of frames, each of which must have its own item of functional groups."""
    item_count = len(get_items(dataset, "PerFrameFunctionalGroupsSequence"))
    frame_count = get_number(dataset, "NumberOfFrames", item_count) or 1
    if frame_count != (item_count or 1):
        raise make_conflict_error(
            f"NumberOfFrames {frame_count:.0f}",
            f"the {item_count} frame positions in its PerFrameFunctionalGroupsSequence",
        )
    return int(frame_count)


def get_functional_group(dataset: Dataset, frame: int, keyword: str) -> Dataset:
    """Return the item that describes `frame`: its own, else the shared one, else the top-level dataset."""
    frame_items = get_items(dataset, "PerFrameFunctionalGroupsSequence")
    if not frame_items:
        return dataset
    frame_group = get_first_item(frame_items[frame], keyword)
    return frame_group or get_first_item(dataset, "SharedFunctionalGroupsSequence", keyword) or dataset


def get_frame_plane(dataset: Dataset, frame: int) -> Grid | None:
    """Return the grid of one frame, with a thickness of 1 mm, or None if it has no position."""
    position = _get_vector(dataset, frame, "PlanePositionSequence", "ImagePositionPatient", 3)
    cosines = _get_vector(dataset, frame, "PlaneOrientationSequence", "ImageOrientationPatient", 6)
    spacing = _get_vector(dataset, frame, "PixelMeasuresSequence", "PixelSpacing", 2)
    if not (position and cosines and spacing and (row_count := get_unsigned(dataset, "Rows", 0))):
        return None
    shape = (1, row_count, get_unsigned(dataset, "Columns"))
    return Grid(shape, (1.0, *spacing), position, _compute_axes(cosines))


def _get_vector(dataset: Dataset, frame: int, group_keyword: str, keyword: str, length: int) -> Vector:
    return _parse_vector(
        get_string(get_functional_group(dataset, frame, group_keyword), keyword), keyword, length
    )


@lru_cache(16)  # The orientation and the pixel spacing repeat in every slice.
def _parse_vector(text: str, keyword: str, length: int) -> Vector:
    try:
        values = tuple(map(float, text.split("\\"))) if text else ()
    except ValueError:
        raise make_attribute_error(keyword) from None
    if len(values) not in (0, length) or any(map(math.isnan, values)):
        raise make_attribute_error(keyword)
    if any(abs(value) > MAX_POSITION_MM for value in values):
        raise FormatError(f"has a {keyword} outside the limit of {MAX_POSITION_MM:,.0f} mm", "limit_exceeded")
    return values


@lru_cache(16)
def _compute_axes(cosines: Vector) -> tuple[Vector, ...]:
    row_direction, column_direction = np.reshape(cosines, (2, 3))
    axes = (np.cross(row_direction, column_direction), column_direction, row_direction)
    if not all(0.9 < np.linalg.norm(axis) < 1.1 for axis in axes):
        raise make_attribute_error("ImageOrientationPatient")
    return tuple(tuple((axis / np.linalg.norm(axis)).tolist()) for axis in axes)


def get_position_tolerance_mm(spacing_mm: float) -> float:
    """Return how far a slice may be from an even stack. Positions are often rounded to 0.1 mm."""
    return min(0.1, spacing_mm / 5) + 1e-6


def compute_plane_gaps(heights_mm: Array) -> Array:
    """Return the distances between consecutive distinct planes."""
    gaps_mm = np.diff(np.sort(heights_mm))
    return gaps_mm[gaps_mm > SAME_POSITION_MM]


def is_on_lattice(heights_mm: Array, spacing_mm: float) -> bool:
    """Return whether every height is a multiple of `spacing_mm`."""
    if not spacing_mm > SAME_POSITION_MM:
        return False
    errors_mm = heights_mm - spacing_mm * np.rint(heights_mm / spacing_mm)
    return bool(np.abs(errors_mm).max() <= get_position_tolerance_mm(spacing_mm))


def find_plane_spacing(heights_mm: Array, candidates_mm: Sequence[float] = ()) -> float | None:
    """Return the first of `candidates_mm`, or else the smallest gap, that divides all gaps between planes."""
    heights_mm = heights_mm - heights_mm.min()
    gaps_mm = compute_plane_gaps(heights_mm)
    if gaps_mm.size:
        candidates_mm = [*candidates_mm, heights_mm.max() / np.rint(gaps_mm / gaps_mm.min()).sum()]
    return next((float(spacing) for spacing in candidates_mm if is_on_lattice(heights_mm, spacing)), None)
