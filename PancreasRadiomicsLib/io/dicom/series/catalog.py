"""The image series and the segmentation objects among DICOM files, from their headers."""

import filecmp
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ....errors import InputError
from ..datasets import (
    SEGMENTATION_MODALITIES,
    get_optional_number,
    get_string,
    get_text,
    is_dicom,
    list_files,
    read_dataset,
    translate_dicom_errors,
    translate_parser_errors,
)
from .acquisitions import split_acquisitions
from .slices import HEADER_TAGS, DicomSlice, read_slices


@dataclass(frozen=True, eq=False)
class DicomSeries:
    """The slices of one series, or of one of the acquisitions that share its UID.

    Attributes
    ----------
    acquisition_number
        Identifies the acquisition, or is None if the series has only one.
    error
        The defect of a file of this series that gave no slice.
    """

    uid: str
    slices: tuple[DicomSlice, ...]
    acquisition_number: int | None = None
    error: InputError | None = None

    @property
    def key(self) -> str:
        """The UID, followed by `:<acquisition_number>` if there is one."""
        return self.uid + self._suffix

    @property
    def number(self) -> str:
        """The series number, followed by `:<acquisition_number>` if there is one; or "" if it has none."""
        series_number = self.get_text("SeriesNumber")
        return series_number + self._suffix if series_number.lstrip("+-").isdecimal() else ""

    @property
    def _suffix(self) -> str:
        return "" if self.acquisition_number is None else f":{self.acquisition_number}"

    def get_text(self, keyword: str) -> str:
        """Return a top-level attribute of the first slice."""
        return get_text(self.slices[0].header, keyword)

    def get_acquisition(self) -> dict[str, str | float]:
        """Return the scanner settings that the first slice states, by column name."""
        first_slice = self.slices[0]
        settings: dict[str, str | float] = {
            "acq_manufacturer": self.get_text("Manufacturer"),
            "acq_model": self.get_text("ManufacturerModelName"),
            "acq_kvp": get_optional_number(first_slice.get_group("CTXRayDetailsSequence"), "KVP"),
            "acq_kernel": get_text(first_slice.get_group("CTReconstructionSequence"), "ConvolutionKernel"),
            "acq_thickness_mm": first_slice.thickness_mm,
        }
        return {name: value for name, value in settings.items() if value}

    def __str__(self) -> str:
        """Identify the series without its UID or description, either of which may identify the patient."""
        name = f"number {self.number}" if self.number else f"unnumbered{self._suffix}"
        thickness_mm = self.slices[0].thickness_mm
        return f"{name} ({len(self.slices)} slices{f' of {thickness_mm:g} mm' if thickness_mm else ''})"


@dataclass(frozen=True, eq=False)
class DicomCatalog:
    """The content of a set of files. Localisers, reports and files of other formats are omitted.

    Attributes
    ----------
    segmentation_files
        The modality, SEG or RTSTRUCT, of each segmentation object.
    errors
        The defects of the DICOM files that cannot be attributed to any of `series`.
    """

    series: list[DicomSeries]
    segmentation_files: Mapping[Path, str]
    errors: list[InputError]


def read_catalog(path: Path, description: str = "image") -> DicomCatalog:
    """Read the headers of the files under a directory, or of one file."""
    with translate_dicom_errors(description):
        return read_headers(list_files(path) if path.is_dir() else [path], description)


def read_headers(paths: Iterable[Path], description: str) -> DicomCatalog:
    """Group files into series. A file with several identical copies counts once.

    Call it inside `translate_dicom_errors`.
    """
    slices_by_series: dict[str, list[DicomSlice]] = {}
    errors_by_series: dict[str, list[InputError]] = {}
    paths_by_instance: dict[tuple[object, ...], Path] = {}
    segmentation_files = {}
    for path in paths:
        series_uid = ""
        with path.open("rb") as file:
            try:
                with translate_parser_errors(f"{description} has a DICOM file that"):
                    if not is_dicom(file):
                        continue
                    header = read_dataset(file, HEADER_TAGS)
                    series_uid = get_string(header, "SeriesInstanceUID")
                    if (modality := get_string(header, "Modality")) in SEGMENTATION_MODALITIES:
                        segmentation_files[path] = modality
                        continue
                    slices = read_slices(path, file, header)
            except InputError as error:  # It matters only if its series is the one to be read.
                errors_by_series.setdefault(series_uid, []).append(error)
                continue
        if slices:
            instance = (series_uid, get_string(header, "SOPInstanceUID"), slices[0].plane)
            first_path = paths_by_instance.setdefault(instance, path)
            if first_path == path or not filecmp.cmp(first_path, path, shallow=False):
                slices_by_series.setdefault(series_uid, []).extend(slices)
    series = []
    for series_uid, slices in slices_by_series.items():
        errors = errors_by_series.pop(series_uid, []) if series_uid else []
        series += _make_series(series_uid, slices, errors[0] if errors else None)
    other_errors = [error for errors in errors_by_series.values() for error in errors]
    return DicomCatalog(series, segmentation_files, other_errors)


def _make_series(uid: str, slices: list[DicomSlice], error: InputError | None) -> list[DicomSeries]:
    groups = split_acquisitions(slices)
    return [
        DicomSeries(uid, tuple(group), number if len(groups) > 1 else None, error)
        for number, group in groups.items()
    ]
