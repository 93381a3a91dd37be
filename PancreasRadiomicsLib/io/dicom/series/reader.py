"""A DICOM series as a CT in Hounsfield units (HU), or as a label map."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ....errors import InputError
from ....images.geometry import Array, Box, Patch
from ....notes import Note
from ...read_errors import quote_value
from ...sources import ImageSource, SegmentationSource
from ...volumes.reader import VolumeSource
from ..datasets import get_scan_date, get_string, translate_dicom_errors
from ..phases import infer_phase
from ..pixels import has_lossy_syntax
from .catalog import DicomCatalog, DicomSeries, read_catalog, read_headers
from .intensities import check_intensities, get_padding_hu, iter_stored_frames, read_rescaled
from .selection import compute_segmentation_points_mm, select_series
from .slices import DicomSlice
from .stacking import SliceStack, stack_slices

_MASK_SLAB_SLICES = 8
_VIRTUAL_NONCONTRAST_TYPES = frozenset({"MAT_REMOVED", "VNC"})


def open_series(
    path: Path, description: str, requested: str | None, segmentations: Sequence[SegmentationSource]
) -> ImageSource:
    """Open a series under a directory, or the series of one file, within that file's directory."""
    catalog, series = _find_series(path, description, requested, segmentations)
    return _make_image_source(catalog, series, description, segmentations)


def open_loaded_series(paths: Sequence[Path], description: str) -> ImageSource | None:
    """Open and check the files that Slicer has loaded as one volume. Returns None if they are not DICOM."""
    with translate_dicom_errors(description):
        catalog = read_headers(paths, description)
        if not catalog.series:
            return None
        if len(catalog.series) > 1:
            raise InputError(
                f"The {description} mixes the slices of {len(catalog.series)} series or acquisitions",
                code="ambiguous_series",
                remedy="load one acquisition, in the Advanced mode of the DICOM module",
            )
        for dicom_slice in catalog.series[0].slices:
            check_intensities(dicom_slice)
    return _make_image_source(catalog, catalog.series[0], description, ())


def open_mask_series(path: Path, description: str) -> VolumeSource:
    """Open a label map that is stored as a series of images."""
    _, series = _find_series(path, description, None, ())
    stack = _stack_series(series, description, ())
    if stack.interpolated_slices or stack.conflicting_slices or stack.skipped_count:
        raise InputError(
            f"The {description} is a DICOM image series with missing, repeated or unevenly spaced slices",
            code="missing_slices",
            remedy="export every slice once, including the empty ones",
        )
    with translate_dicom_errors(description):
        if any(has_lossy_syntax(item.header) for item in stack.slices):
            raise InputError(
                f"The {description} is a lossy compressed DICOM image series",
                code="lossy_compression",
                remedy="export it uncompressed",
            )
        # A converter that copies the CT's header keeps its RescaleIntercept, which must then be ignored.
        is_unscaled = next(iter_stored_frames(stack.slices[:1])).min() == 0

    def iter_slabs(start: int, stop: int) -> Iterator[tuple[int, Array]]:
        for first_slice in range(start, stop, _MASK_SLAB_SLICES):
            box = Box(
                (first_slice, 0, 0), (min(first_slice + _MASK_SLAB_SLICES, stop), *stack.grid.shape[1:])
            )
            with translate_dicom_errors(description):
                slab = stack.read(_read_stored if is_unscaled else read_rescaled, box).array
            yield first_slice, np.ascontiguousarray(slab[..., None])

    return VolumeSource(stack.grid, 1, np.dtype(np.int16), iter_slabs)


def _read_stored(slices: Sequence[DicomSlice], box: Box) -> Array:
    return np.stack(list(iter_stored_frames(slices, box)))


def _read_hu(slices: Sequence[DicomSlice], box: Box) -> Array:
    for dicom_slice in slices:
        check_intensities(dicom_slice)
    return read_rescaled(slices, box)


def _find_series(
    path: Path, description: str, requested: str | None, segmentations: Sequence[SegmentationSource]
) -> tuple[DicomCatalog, DicomSeries]:
    catalog = read_catalog(path, description)
    if not catalog.series:
        raise _make_no_series_error(catalog, path, description)
    with translate_dicom_errors(description):
        candidates = catalog.series
        if path.is_file():
            # The file comes first, so that it is the copy that is kept if the directory has others.
            siblings = sorted(file for file in path.parent.iterdir() if file != path and file.is_file())
            catalog = read_headers([path, *siblings], description)
            candidates = [
                series
                for series in catalog.series
                if requested or any(item.path == path for item in series.slices)
            ]
        return catalog, select_series(candidates, description, requested, segmentations)


def _make_no_series_error(catalog: DicomCatalog, path: Path, description: str) -> InputError:
    if catalog.errors:
        return catalog.errors[0]
    if catalog.segmentation_files:
        return InputError(
            f"The {description} is a DICOM {next(iter(catalog.segmentation_files.values()))}, not a CT",
            code="swapped_inputs",
            remedy="check that the image and the segmentation are not swapped",
        )
    problem = (
        "directory holds no DICOM slices with a position" if path.is_dir() else "is in no supported format"
    )
    return InputError(
        f"The {description} {problem}",
        code="unsupported_format",
        remedy="give an unpacked DICOM directory, or a file that ends in .nrrd, .nii, .nii.gz, .mha or .mhd",
    )


def _stack_series(
    series: DicomSeries, description: str, segmentations: Sequence[SegmentationSource]
) -> SliceStack:
    if series.error:
        raise series.error
    with translate_dicom_errors(description):
        return stack_slices(
            series.slices, description, partial(compute_segmentation_points_mm, segmentations)
        )


def _make_image_source(
    catalog: DicomCatalog, series: DicomSeries, description: str, segmentations: Sequence[SegmentationSource]
) -> ImageSource:
    stack = _stack_series(series, description, segmentations)
    header = series.slices[0].header

    def read(box: Box) -> Patch:
        with translate_dicom_errors(description):
            return stack.read(_read_hu, box)

    with translate_dicom_errors(description):
        # The description of a series with several acquisitions cannot name the phase of each.
        series_description = series.get_text("SeriesDescription") if series.acquisition_number is None else ""
        is_contrast_removed = not _VIRTUAL_NONCONTRAST_TYPES.isdisjoint(series.slices[0].image_types)
        return ImageSource(
            stack.grid,
            read,
            acquisition=series.get_acquisition(),
            notes=tuple(_iter_notes(catalog, series, stack, description)),
            description=description,
            frame_uid=get_string(header, "FrameOfReferenceUID"),
            study_uid=get_string(header, "StudyInstanceUID"),
            series_key=series.key,
            scan_date=get_scan_date(header),
            phase="noncontrast" if is_contrast_removed else infer_phase(series_description),
            interpolated_slices=stack.interpolated_slices,
            conflicting_slices=stack.conflicting_slices,
            fields_of_view=stack.fields_of_view,
            padding_hu=get_padding_hu(series.slices[0]),
        )


def _iter_notes(
    catalog: DicomCatalog, series: DicomSeries, stack: SliceStack, description: str
) -> Iterator[Note]:
    if len(catalog.series) > 1:
        yield Note("series", f"Of {len(catalog.series)} series, the {description} is {series}.", "info")
    if skipped_count := len(catalog.errors) + stack.skipped_count:
        yield Note(
            "files_skipped",
            f"Of the {description}'s files, {skipped_count} were skipped: unreadable, in another plane, or "
            "additional slices at or between the evenly spaced positions.",
        )
    if stack.tilt:
        yield stack.tilt.make_note(description)
    if "VMI" in series.slices[0].image_types:
        yield Note(
            "monoenergetic",
            f"The {description} is a virtual monoenergetic image. Its HU depend on the energy (keV), so its "
            "features are comparable only with those of the same energy.",
        )
    if (modality := series.get_text("Modality")) != "CT":
        message = (
            f"The {description} is not in Hounsfield units (HU): its Modality is {quote_value(modality)}."
        )
        yield Note("not_hu", message)
