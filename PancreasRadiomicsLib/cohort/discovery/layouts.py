"""Group the files under a directory into cases, by their names and their DICOM headers.

Keywords such as `seg`, `venous` and `labelsTr` determine a file's column, and the rest of its path is the key
of its case. That covers a directory for each case, one directory for all, and separate directories of images
and labels.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...images.segments.recognition import infer_role
from ...io.dicom.discovery import DicomObject, find_dicom_objects
from ...io.dicom.phases import infer_phase
from ...io.volumes.reader import get_volume_suffix, open_volume
from ..case_entry import IMAGE_COLUMNS, READER_COLUMNS

MAX_FILES = 5_000_000
#: A pattern of the words that name one of a patient's examinations.
VISIT_PATTERN = (
    r"(?:base[ _-]?line|bl|follow[ _-]?up|fu|pre[ _-]?op|post[ _-]?op|initial)[ _-]?\d{0,2}"
    r"|(?:visit|time[ _-]?point|tp|ses(?:sion)?|exam|month|week|year)[ _-]?\d{1,3}|[tv]\d"
)
_KEYWORD_PATTERNS = {
    "segmentation": r"seg(mentation)?s?|masks?|label(map)?s?(tr|ts)?|rois?|rtstructs?|contours?|gt",
    "image": r"ct|images?(tr|ts)?|imaging|imgs?|scans?|volumes?|dicom",
    "reader2": r"(reader|rater|observer)[ _-]?2|second[ _-]?reader",
    **{f"reader{number}": rf"(reader|rater|observer)[ _-]?{number}" for number in range(3, 10)},
    "noncontrast": r"non[ _-]?contrast|native?|plain|unenhanced|pre[ _-]?contrast",
    "arterial": r"arterial|art",
    "venous": r"portal[ _-]?venous|venous|portal|ven|pvp?",
    "ignored": r"phase|(reader|rater|observer)[ _-]?1|(?<=\d_)0000$",
}
_KEYWORD = re.compile(
    r"(?<![^\W_])(?:"
    + "|".join(f"(?P<{name}>{pattern})" for name, pattern in _KEYWORD_PATTERNS.items())
    + r")(?![^\W_])",
    re.IGNORECASE,
)
#: The words after a file's last number, as in 012_manual, are a remark, unless they name a visit.
_REMARK = re.compile(rf"(\d(?:[ _.-](?:{VISIT_PATTERN})(?![^\W_]))?+)[ _.-]\D*$", re.IGNORECASE)

#: The components of a path, without the keywords.
type CaseKey = tuple[str, ...]


class DiscoveredInput(NamedTuple):
    """A file or directory that is a candidate for one cell of the case list."""

    path: Path
    column: str
    case_key: CaseKey
    dicom: DicomObject | None = None

    @property
    def is_image(self) -> bool:
        return self.column in IMAGE_COLUMNS

    @property
    def series_uid(self) -> str:
        """The UID of its DICOM series, or of the series that a DICOM segmentation references."""
        return self.dicom.series_uid if self.dicom else ""


type InputGroups = dict[CaseKey, list[DiscoveredInput]]


def find_cases(root: Path) -> InputGroups:
    """Return each case's inputs, keyed by what their paths have in common, in natural order."""
    groups = _split_into_cases(list(_find_inputs(root)), 0)
    return _group_with_referenced_series(
        dict(sorted(groups, key=lambda group: _make_natural_sort_key(group[0])))
    )


def _find_inputs(root: Path) -> Iterator[DiscoveredInput]:
    visited_paths = set()
    file_count = 0
    for directory_name, subdirectory_names, file_names in os.walk(root, followlinks=True):
        file_count += len(file_names)
        if file_count > MAX_FILES:
            raise InputError(
                f"There are more than {MAX_FILES:,} files under {root}",
                code="limit_exceeded",
                remedy="choose one of its subdirectories",
                value=root,
            )
        real_path = os.path.realpath(directory_name)
        if real_path in visited_paths:
            subdirectory_names.clear()
            continue
        visited_paths.add(real_path)
        subdirectory_names[:] = sorted(name for name in subdirectory_names if not name.startswith("."))
        directory = Path(directory_name)
        paths = [directory / name for name in sorted(file_names) if not name.startswith(".")]
        yield from _find_volume_inputs(root, directory, [path for path in paths if get_volume_suffix(path)])
        yield from _find_dicom_inputs(
            root, directory, [path for path in paths if not get_volume_suffix(path)]
        )


def _find_dicom_inputs(root: Path, directory: Path, paths: Sequence[Path]) -> Iterator[DiscoveredInput]:
    """Yield an input for each DICOM object. A series whose path names no phase takes its description's."""
    dicom_objects = find_dicom_objects(directory, paths)
    has_several_patients = len({dicom.patient for dicom in dicom_objects} - {None}) > 1
    for dicom in dicom_objects:
        item = _classify_path(root, dicom.path, dicom.kind)._replace(dicom=dicom)
        described_column = f"image_{infer_phase(dicom.description)}"
        if item.column == "image" and described_column in IMAGE_COLUMNS:
            item = item._replace(column=described_column)
        if has_several_patients and dicom.patient:
            directory_key = _classify_path(root, directory, dicom.kind).case_key
            item = item._replace(case_key=(*directory_key, dicom.patient.patient_id))
        yield item


def _find_volume_inputs(root: Path, directory: Path, paths: Sequence[Path]) -> list[DiscoveredInput]:
    """Return an input for each volume, but a single one for a directory with a mask for each structure."""
    inputs = [_classify_path(root, path) for path in paths]
    stems = [_get_stem(item.path) for item in inputs if item.column == "segmentation"]
    if len(stems) > 1 and any(infer_role(stem) and not re.search(r"\d|\.seg$", stem) for stem in stems):
        other_inputs = [item for item in inputs if item.column != "segmentation"]
        return [_classify_path(root, directory, "segmentation"), *other_inputs]
    return inputs


def _get_stem(path: Path) -> str:
    return path.name if path.is_dir() else path.name[: -len(get_volume_suffix(path) or path.suffix) or None]


def _find_keywords(name: str) -> list[str]:
    return [match.lastgroup or "" for match in _KEYWORD.finditer(name)]


def _classify_path(root: Path, path: Path, kind: str = "") -> DiscoveredInput:
    """Derive the column and case key of `path`. `kind` is "image" or "segmentation", if it is known."""
    names = [*path.relative_to(root).parts[:-1], _get_stem(path)] if path != root else []
    keywords_by_name = [_find_keywords(name) for name in names]
    kind = kind or _infer_kind(path, keywords_by_name)
    keywords = [keyword for name_keywords in keywords_by_name for keyword in name_keywords]
    phase = next((keyword for keyword in reversed(keywords) if f"image_{keyword}" in IMAGE_COLUMNS), "")
    reader_columns = (f"{kind}_{keyword}" for keyword in keywords if f"{kind}_{keyword}" in READER_COLUMNS)
    column = next(reader_columns, f"{kind}_{phase}".rstrip("_"))
    case_key = [re.sub(r"([ _.-])[ _.-]+", r"\1", _KEYWORD.sub("", name)).strip(" _.-") for name in names]
    if case_key and path.is_file():
        case_key[-1] = _REMARK.sub(r"\1", case_key[-1])
    return DiscoveredInput(path, column, tuple(filter(None, case_key)))


def _infer_kind(path: Path, keywords_by_name: Sequence[Sequence[str]]) -> str:
    file_keywords = keywords_by_name[-1]
    if "segmentation" in file_keywords or any(keyword.startswith("reader") for keyword in file_keywords):
        return "segmentation"
    if any("segmentation" in keywords and "image" not in keywords for keywords in keywords_by_name):
        return "segmentation"
    names_kind = any({"image", "segmentation"} & set(keywords) for keywords in keywords_by_name)
    return "segmentation" if not names_kind and _is_label_map(path) else "image"


def _is_label_map(path: Path) -> bool:
    """Return whether a file without a keyword is a mask: named after a role, or of a type that no CT has."""
    if infer_role(_get_stem(path)) and not re.search(r"\d", _get_stem(path)):
        return True
    try:
        return open_volume(path, "file").dtype.itemsize == 1
    except InputError:
        return False


def _split_into_cases(
    inputs: Sequence[DiscoveredInput], depth: int
) -> Iterator[tuple[CaseKey, list[DiscoveredInput]]]:
    """Group by the first `depth` + 1 components of the keys, and recurse where a group is several cases."""
    for case_key, members in _group_by_case_key(inputs, depth).items():
        if _has_multiple_cases(members, depth + 1):
            yield from _split_into_cases(members, depth + 1)
        else:
            yield case_key, members


def _group_by_case_key(inputs: Sequence[DiscoveredInput], depth: int) -> InputGroups:
    groups: InputGroups = {}
    for item in inputs:
        groups.setdefault(item.case_key[: depth + 1], []).append(item)
    return groups


def _has_multiple_cases(inputs: Sequence[DiscoveredInput], depth: int) -> bool:
    """Return whether, at `depth` or deeper, two groups each have a segmentation and, if any has, an image."""
    required_kinds = {False, *(item.is_image for item in inputs)}
    groups = _group_by_case_key(inputs, depth)
    complete_keys = [
        key for key, members in groups.items() if {item.is_image for item in members} == required_kinds
    ]
    if len(complete_keys) == 1 and len(complete_keys[0]) > depth:
        return _has_multiple_cases(groups[complete_keys[0]], depth + 1)
    return len(complete_keys) > 1


def _group_with_referenced_series(groups: InputGroups) -> InputGroups:
    """Move each DICOM segmentation to the case of its referenced series, and drop the other series."""
    keys_by_series: dict[str, set[CaseKey]] = {}
    for case_key, inputs in groups.items():
        for item in inputs:
            if item.is_image and item.series_uid:
                keys_by_series.setdefault(item.series_uid, set()).add(case_key)
    regrouped: InputGroups = {case_key: [] for case_key in groups}
    for case_key, inputs in groups.items():
        for item in inputs:
            series_keys = keys_by_series.get(item.series_uid, set())
            regrouped[min(series_keys) if len(series_keys) == 1 else case_key].append(item)
    return {
        study_key: _drop_unreferenced_series(study_inputs)
        for case_key, inputs in regrouped.items()
        if inputs
        for study_key, study_inputs in _split_by_study(case_key, inputs).items()
    }


def _split_by_study(case_key: CaseKey, inputs: list[DiscoveredInput]) -> InputGroups:
    """Split a directory of several segmented DICOM studies into visits, and drop its unsegmented studies."""
    series = {item.series_uid: item.dicom for item in inputs if item.is_image and item.dicom}
    segmented_series = [
        series[item.series_uid] for item in inputs if not item.is_image and item.series_uid in series
    ]
    segmented_series.sort(key=lambda dicom: dicom.scan_date or date.min)
    study_uids = list(dict.fromkeys(dicom.study_uid for dicom in segmented_series))
    studies = [
        [
            item
            for item in inputs
            if item.series_uid not in series or series[item.series_uid].study_uid == study_uid
        ]
        for study_uid in study_uids
    ]
    if len(studies) < 2:
        return {case_key: studies[0] if studies else inputs}
    return {(*case_key, f"visit {number}"): study for number, study in enumerate(studies, 1)}


def _drop_unreferenced_series(inputs: list[DiscoveredInput]) -> list[DiscoveredInput]:
    """Keep the segmented series and, if its phase is known, other phases of the same slice thickness."""
    referenced_uids = {item.series_uid for item in inputs if not item.is_image} - {""}
    referenced = [item for item in inputs if item.is_image and item.series_uid in referenced_uids]
    if not referenced:
        return inputs
    filled_columns = {item.column for item in referenced}
    filled_columns |= set(IMAGE_COLUMNS) if "image" in filled_columns else {"image"}
    remaining = [item for item in inputs if item.column not in filled_columns]
    thicknesses_mm = {item.dicom.thickness_mm for item in referenced if item.dicom}
    matching = [item for item in remaining if item.dicom and item.dicom.thickness_mm in thicknesses_mm]
    match_counts = Counter(item.column for item in matching if item.is_image)
    return [*referenced, *(item for item in remaining if item in matching or not match_counts[item.column])]


def _make_natural_sort_key(case_key: CaseKey) -> list[str]:
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", "/".join(case_key))]
