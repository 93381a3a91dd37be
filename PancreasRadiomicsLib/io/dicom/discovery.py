"""Classification of the DICOM files in one directory, for building a case list."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from pydicom.dataset import Dataset
from pydicom.tag import Tag
from pydicom.uid import CTImageStorage

from ...errors import InputError
from .datasets import (
    DATE_KEYWORDS,
    SEGMENTATION_MODALITIES,
    get_optional_number,
    get_referenced_series_uid,
    get_scan_date,
    get_string,
    get_text,
    is_dicom,
    read_dataset,
    translate_dicom_errors,
)

_TAGS = [
    Tag(keyword)
    for keyword in (
        *("Modality", "ImageType", "SOPClassUID", "StudyInstanceUID", "SeriesInstanceUID", *DATE_KEYWORDS),
        *("SeriesDescription", "SliceThickness", "PatientID", "PatientBirthDate"),
        *("ReferencedFrameOfReferenceSequence", "ReferencedSeriesSequence"),
    )
]
#: The prefix of a file that holds its SOP class.
_CLASS_PREFIX_BYTES = 256
#: The prefix of a file that nearly always holds its series UID.
_SERIES_PREFIX_BYTES = 16384
_CT_CLASS = CTImageStorage.encode() + b"\0"
_SERIES_UID = re.compile(rb"\x20\0\x0e\0.{4}([\d.]+)", re.DOTALL)


class PatientIdentity(NamedTuple):
    """The patient of a DICOM file. It is used to match cases, and is never written to results."""

    patient_id: str
    birth_date: str


class DicomObject(NamedTuple):
    """A CT series or a segmentation object.

    Attributes
    ----------
    path
        For a series, its directory if it is the only series there, and otherwise one of its files.
    series_uid
        For a segmentation, the series that it references.
    """

    path: Path
    kind: Literal["image", "segmentation"]
    series_uid: str
    patient: PatientIdentity | None
    description: str = ""
    thickness_mm: float = 0.0
    study_uid: str = ""
    scan_date: date | None = None


def find_dicom_objects(directory: Path, paths: Sequence[Path]) -> list[DicomObject]:
    """List the segmentation objects and the CT series among `paths`, which are the files in `directory`."""
    segmentations = []
    series_by_uid: dict[str, DicomObject] = {}
    for path in filter(Path.is_file, paths):
        # Extraction reports an unreadable file if it matters.
        with suppress(InputError), translate_dicom_errors("file"), path.open("rb") as file:
            if not is_dicom(file) or _is_slice_of_series(file.read(_SERIES_PREFIX_BYTES), series_by_uid):
                continue
            file.seek(0)
            header = read_dataset(file, _TAGS)
            if get_string(header, "Modality") in SEGMENTATION_MODALITIES:
                segmentations.append(_describe_segmentation(path, header))
            elif _is_ct_slice(header):
                series_by_uid.setdefault(
                    get_string(header, "SeriesInstanceUID"), _describe_series(path, header)
                )
    series = list(series_by_uid.values())
    return segmentations + ([series[0]._replace(path=directory)] if len(series) == 1 else series)


def _describe_segmentation(path: Path, header: Dataset) -> DicomObject:
    return DicomObject(
        path,
        "segmentation",
        get_referenced_series_uid(header),
        _get_patient(header),
        study_uid=get_string(header, "StudyInstanceUID"),
    )


def _describe_series(path: Path, header: Dataset) -> DicomObject:
    return DicomObject(
        path,
        "image",
        get_string(header, "SeriesInstanceUID"),
        _get_patient(header),
        get_text(header, "SeriesDescription"),
        get_optional_number(header, "SliceThickness"),
        get_string(header, "StudyInstanceUID"),
        get_scan_date(header),
    )


def _is_slice_of_series(prefix: bytes, series_uids: Iterable[str]) -> bool:
    """Recognise another slice of a known series from the file's prefix, many times faster than parsing."""
    prefix_uids = {uid.decode() for uid in _SERIES_UID.findall(prefix)}
    return (
        _CT_CLASS in prefix[:_CLASS_PREFIX_BYTES] and bool(prefix_uids) and prefix_uids.issubset(series_uids)
    )


def _is_ct_slice(header: Dataset) -> bool:
    is_screenshot = "Secondary Capture" in getattr(header.get("SOPClassUID"), "name", "")
    is_localizer = "LOCALIZER" in get_string(header, "ImageType")
    return get_string(header, "Modality") == "CT" and not is_localizer and not is_screenshot


def _get_patient(header: Dataset) -> PatientIdentity | None:
    patient_id = get_text(header, "PatientID")
    return PatientIdentity(patient_id, get_string(header, "PatientBirthDate")) if patient_id else None
