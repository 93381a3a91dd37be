"""`DicomSlice`: one frame of an image file, with its position and the location of its pixel data."""

import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.filereader import data_element_generator
from pydicom.tag import Tag

from ....images.geometry import Grid
from ..datasets import (
    DATE_KEYWORDS,
    UNDEFINED_LENGTH,
    get_frame_count,
    get_frame_plane,
    get_functional_group,
    get_optional_number,
    get_string,
)
from ..pixels import get_transfer_syntax

#: The only attributes that are read from an image file. None of them names the patient.
HEADER_TAGS = [
    Tag(keyword)
    for keyword in (
        *("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID", *DATE_KEYWORDS),
        *("Modality", "ImageType", "SeriesNumber", "SeriesDescription"),
        *("AcquisitionNumber", "AcquisitionTime", "TemporalPositionIdentifier", "InstanceNumber"),
        *("Manufacturer", "ManufacturerModelName", "KVP", "ConvolutionKernel", "SliceThickness"),
        *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "Rows", "Columns"),
        *("SamplesPerPixel", "PhotometricInterpretation", "NumberOfFrames"),
        *("BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
        *("PixelPaddingValue", "PixelPaddingRangeLimit"),
        *("LossyImageCompression", "LossyImageCompressionMethod", "MultienergyCTAcquisition"),
        *("RescaleSlope", "RescaleIntercept", "RescaleType"),
        *("ModalityLUTSequence", "RealWorldValueMappingSequence"),
        *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
    )
]


class DicomSlice(NamedTuple):
    """One frame of an image file.

    Attributes
    ----------
    header
        The file's attributes among `HEADER_TAGS`.
    pixel_element
        The file's pixel data element, without its value. None if the whole file is deflated.
    """

    path: Path
    frame: int
    plane: Grid
    header: Dataset
    pixel_element: RawDataElement | None

    def get_group(self, keyword: str) -> Dataset:
        """Return the dataset in which the attributes of the functional group `keyword` are."""
        return get_functional_group(self.header, self.frame, keyword)

    @property
    def image_types(self) -> set[str]:
        """The values of FrameType and VolumeBasedCalculationTechnique, or else of ImageType."""
        group = self.get_group("CTImageFrameTypeSequence")
        text = get_string(group, "FrameType") or get_string(self.header, "ImageType")
        return {*text.replace(" ", "").split("\\"), get_string(group, "VolumeBasedCalculationTechnique")}

    @property
    def thickness_mm(self) -> float:
        """The nominal thickness, or 0 if it is not stated."""
        return get_optional_number(self.get_group("PixelMeasuresSequence"), "SliceThickness")


def read_slices(path: Path, file: BinaryIO, header: Dataset) -> list[DicomSlice]:
    """Return the frames of a file, which is open at its pixel data, or [] if it is not a tomographic image.

    Raises `EOFError` if the file is truncated.
    """
    if "LOCALIZER" in get_string(header, "ImageType") or get_string(header, "Modality") == "RTDOSE":
        return []
    first_plane = get_frame_plane(header, 0)
    if first_plane is None:
        is_ct = "CT Image" in getattr(header.file_meta.get("MediaStorageSOPClassUID"), "name", "")
        if is_ct and not file.read(1):
            raise EOFError
        return []
    pixel_element = _locate_pixel_data(file, header)
    planes = [first_plane, *(get_frame_plane(header, frame) for frame in range(1, get_frame_count(header)))]
    return [
        DicomSlice(path, frame, plane, header, pixel_element) for frame, plane in enumerate(planes) if plane
    ]


def _locate_pixel_data(file: BinaryIO, header: Dataset) -> RawDataElement | None:
    if get_transfer_syntax(header).is_deflated:
        return None
    is_implicit, is_little_endian = map(bool, header.original_encoding)
    element = next(data_element_generator(file, is_implicit, is_little_endian, defer_size=0), None)
    if not isinstance(element, RawDataElement):
        raise EOFError
    end = file.tell() if element.length == UNDEFINED_LENGTH else element.value_tell + element.length
    if end > file.seek(0, os.SEEK_END):
        raise EOFError
    return element
