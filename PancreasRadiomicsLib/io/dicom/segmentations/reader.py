"""Selection of the reader for a DICOM segmentation: SEG, RTSTRUCT or a series of masks."""

from contextlib import suppress
from pathlib import Path

from ....errors import InputError
from ...sources import SegmentationSource
from ...volumes.label_maps import read_label_map
from ..datasets import get_string, is_dicom, read_dataset, translate_dicom_errors
from ..series.catalog import read_catalog
from ..series.reader import open_mask_series
from .rtstruct import read_rtstruct
from .seg import read_seg

_READERS = {"SEG": read_seg, "RTSTRUCT": read_rtstruct}


def open_dicom_segmentation(path: Path, description: str) -> SegmentationSource:
    """Open a file, or the only segmentation object under a directory, or else its only image series."""
    if path.is_dir():
        return _open_directory(path, description)
    with translate_dicom_errors(description), path.open("rb") as file:
        if not is_dicom(file):
            raise _make_format_error(f"The {description} is in no supported format")
        dataset = read_dataset(file)
        if read_object := _READERS.get(get_string(dataset, "Modality")):
            return read_object(dataset, path, description)
        if "PixelData" not in dataset:
            raise _make_format_error(
                f"The {description} is a DICOM file that is truncated, or is not a SEG, RTSTRUCT or image"
            )
    return read_label_map(open_mask_series(path, description), description)


def is_segmentation_object(path: Path) -> bool:
    """Return whether `path` is a DICOM SEG or RTSTRUCT."""
    with suppress(InputError):
        return bool(read_catalog(path).segmentation_files)
    return False


def _open_directory(directory: Path, description: str) -> SegmentationSource:
    catalog = read_catalog(directory, description)
    if len(catalog.segmentation_files) == 1:
        return open_dicom_segmentation(next(iter(catalog.segmentation_files)), description)
    if catalog.segmentation_files or len(catalog.series) > 1:
        raise InputError(
            f"The {description} directory holds {len(catalog.segmentation_files)} DICOM SEG or RTSTRUCT "
            f"files and {len(catalog.series)} image series",
            code="ambiguous_segmentation",
            remedy="give the one file to use, and check that the image and the segmentation are not swapped",
        )
    if catalog.errors:
        raise catalog.errors[0]
    if not catalog.series:
        raise _make_format_error(f"The {description} directory holds no segmentation")
    return read_label_map(open_mask_series(directory, description), description)


def _make_format_error(problem: str) -> InputError:
    return InputError(
        problem,
        code="unsupported_format",
        remedy="give a DICOM SEG or RTSTRUCT, or a label map that ends in .nrrd, .nii, .nii.gz, .mha or .mhd",
    )
