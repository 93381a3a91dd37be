"""The values of DICOM slices, and the checks that they are the scanner's Hounsfield units (HU)."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset
from pydicom.tag import Tag

from ....images.geometry import Array, Box
from ...read_errors import FormatError, make_not_hu_error, make_unsupported_error, quote_value
from ...sources import is_hu_or_unspecified
from ..datasets import (
    get_first_item,
    get_frame_count,
    get_number,
    get_string,
    get_unsigned,
    make_attribute_error,
    read_dataset,
)
from ..pixels import PixelFormat, get_transfer_syntax, has_lossy_syntax, iter_dataset_frames, split_frames
from .slices import DicomSlice

_HU_UNIT_CODE = "[hnsf'U]"
#: Values of ImageType and FrameType for material maps and projections, whose pixels are not attenuation.
_NON_HU_IMAGE_TYPES = frozenset(
    {"MAT_SPECIFIC", "MAT_FRACTIONAL", "MAT_VALUE_BASED", "MAT_MODIFIED", "EFF_ATOMIC_NUM"}
    | {"ELECTRON_DENSITY", "BASIS", "NOISE_MAP", "MIP", "MINIP", "MAX_IP", "MIN_IP", "SUBTRACTION"}
)
#: The lowest value that scanners reconstruct. Padding above it cannot be told from air.
_MIN_TISSUE_HU = -1024
_INT16 = np.iinfo(np.int16)
_PIXEL_DATA_TAG = Tag("PixelData")


def check_intensities(dicom_slice: DicomSlice) -> None:
    """Raise `FormatError` if the slice is lossy compressed, or is CT in another unit than HU."""
    header = dicom_slice.header
    lossy_flag = get_string(header, "LossyImageCompression")
    has_lossy_method = not lossy_flag and get_string(header, "LossyImageCompressionMethod")
    if lossy_flag in ("01", "1") or has_lossy_method or has_lossy_syntax(header):
        raise FormatError(
            f"is lossy compressed (LossyImageCompression {quote_value(lossy_flag)}, transfer syntax "
            f"'{get_transfer_syntax(header).name}'), which changes its texture",
            "lossy_compression",
            "export the original series, uncompressed or with lossless compression",
        )
    if get_first_item(header, "ModalityLUTSequence"):
        raise make_unsupported_error(
            "a ModalityLUTSequence", "export it with RescaleSlope and RescaleIntercept"
        )
    if get_string(header, "Modality") == "CT" and (field := _find_non_hu_field(dicom_slice)):
        raise make_not_hu_error(field)


def _find_non_hu_field(dicom_slice: DicomSlice) -> str:
    rescale_type = get_string(dicom_slice.get_group("PixelValueTransformationSequence"), "RescaleType")
    # Conventional scanners write US ("unspecified") for HU, but a multi-energy image must state HU.
    is_unspecified_map = (
        rescale_type == "US" and get_string(dicom_slice.header, "MultienergyCTAcquisition") == "YES"
    )
    if is_unspecified_map or not is_hu_or_unspecified(rescale_type):
        return f"RescaleType {quote_value(rescale_type)}"
    if matches := _NON_HU_IMAGE_TYPES & dicom_slice.image_types:
        return f"the ImageType or VolumeBasedCalculationTechnique {quote_value(min(matches))}"
    mapping = dicom_slice.get_group("RealWorldValueMappingSequence")
    mapping = get_first_item(mapping, "RealWorldValueMappingSequence") or mapping
    unit_code = get_string(get_first_item(mapping, "MeasurementUnitsCodeSequence"), "CodeValue")
    if unit_code not in ("", _HU_UNIT_CODE) and rescale_type.upper() in ("", "US"):
        return f"a RealWorldValueMappingSequence in {quote_value(unit_code)}"
    return ""


def get_padding_hu(dicom_slice: DicomSlice) -> float | None:
    """Return the highest value of the padding outside the field of view, if it is below all tissue."""
    header = dicom_slice.header
    if "PixelPaddingValue" not in header:
        return None
    try:
        value = get_unsigned(header, "PixelPaddingValue")
        stored = np.array([value, get_unsigned(header, "PixelPaddingRangeLimit", value)]).astype(np.uint16)
        is_signed = get_unsigned(header, "PixelRepresentation")
        padding_hu = float(_rescale(dicom_slice, stored.view(np.int16) if is_signed else stored).max())
    except FormatError:
        return None
    return padding_hu if padding_hu < _MIN_TISSUE_HU else None


def read_rescaled(slices: Sequence[DicomSlice], box: Box) -> Array:
    """Stack the rows and columns in `box` of `slices`, rescaled: as int16 if the values fit, else wider."""
    array = np.empty((len(slices), *box.shape[1:]), np.int16)
    for index, (dicom_slice, stored) in enumerate(zip(slices, iter_stored_frames(slices, box), strict=True)):
        slope, intercept = _get_rescale(dicom_slice)
        if array.dtype == np.int16 and slope == 1 and _fits_int16(stored, intercept):
            np.add(stored, np.int16(intercept), out=array[index], dtype=np.int16, casting="unsafe")
            continue
        values = _rescale(dicom_slice, stored)
        if not np.can_cast(values.dtype, array.dtype) and not _fits_int16(values, 0.0):
            array = array.astype(np.promote_types(array.dtype, values.dtype))
        array[index] = values
    return array


def _fits_int16(values: Array, intercept: float) -> bool:
    """Return whether `intercept` and its sums with `values` are integers in the range of int16."""
    if values.dtype.kind == "f" or not intercept.is_integer() or abs(intercept) > _INT16.max:
        return False
    if values.dtype == np.int16 and not intercept:
        return True
    return _INT16.min <= int(values.min()) + intercept and int(values.max()) + intercept <= _INT16.max


def have_equal_values(slices: Sequence[DicomSlice], other_slices: Sequence[DicomSlice]) -> bool:
    """Return whether two equally long sequences of slices have the same rescaled values, pair by pair."""
    frames = zip(
        slices, iter_stored_frames(slices), other_slices, iter_stored_frames(other_slices), strict=True
    )
    return all(np.array_equal(_rescale(*pair[:2]), _rescale(*pair[2:])) for pair in frames)


def _get_rescale(dicom_slice: DicomSlice) -> tuple[float, float]:
    group = dicom_slice.get_group("PixelValueTransformationSequence")
    slope = get_number(group, "RescaleSlope", 1.0)
    intercept = get_number(group, "RescaleIntercept")
    if not slope:
        raise make_attribute_error("RescaleSlope")
    return slope, intercept


def _rescale(dicom_slice: DicomSlice, stored: Array) -> Array:
    slope, intercept = _get_rescale(dicom_slice)
    if (slope, intercept) == (1, 0):
        return stored
    if slope == 1 and intercept.is_integer() and abs(intercept) < 2**16 and stored.itemsize <= 2:
        return stored + np.int32(intercept)
    return stored * slope + intercept


def iter_stored_frames(slices: Sequence[DicomSlice], box: Box | None = None) -> Iterator[Array]:
    """Yield the stored values of each slice, or of its rows and columns in `box`."""
    region = box.to_slices()[1:] if box else ()
    for pixel_format, group in groupby(slices, lambda item: PixelFormat.from_dataset(item.header)):
        for frame in _decode_frames(group, pixel_format):
            yield pixel_format.clear_unused_bits(frame[region])


def _decode_frames(slices: Iterable[DicomSlice], pixel_format: PixelFormat) -> Iterator[Array]:
    """Decode slices of one format. Their headers are not parsed again, unless the files are deflated."""
    read_whole_dataset = lru_cache(1)(_read_whole_dataset)
    read_compressed_frames = lru_cache(1)(_read_compressed_frames)
    is_encapsulated = pixel_format.syntax.is_encapsulated
    compressed_locations = []
    for path, frame, _, header, element in slices:
        frame_count = get_frame_count(header)
        if element is None or pixel_format.bits_allocated == 1:
            yield from iter_dataset_frames(read_whole_dataset(path), [frame])
        elif element.tag != _PIXEL_DATA_TAG:
            raise make_unsupported_error("FloatPixelData", "export the original CT series")
        elif is_encapsulated:
            compressed_locations.append((frame, (path, element.value_tell, frame_count)))
        else:
            pixel_format.check_length(element.length, frame_count)
            with path.open("rb") as file:
                file.seek(element.value_tell)
                yield pixel_format.decode_native_frame(file, frame, frame_count)
    yield from pixel_format.decode_compressed_frames(
        read_compressed_frames(*location)[frame] for frame, location in compressed_locations
    )


def _read_whole_dataset(path: Path) -> Dataset:
    with path.open("rb") as file:
        return read_dataset(file)


def _read_compressed_frames(path: Path, offset: int, frame_count: int) -> list[bytes]:
    with path.open("rb") as file:
        file.seek(offset)
        return split_frames(file, frame_count)
