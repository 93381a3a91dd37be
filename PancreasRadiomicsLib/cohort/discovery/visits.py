"""Recognise, from their paths, the cases that are visits of one patient, and the dates of the visits."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date

from ...io.tables.dates import parse_date
from .identities import DATE_PATTERN, MAX_SCANS_PER_PATIENT
from .layouts import VISIT_PATTERN, CaseKey, DiscoveredInput

_VISIT = re.compile(rf"(?<![^\W_])(?:{VISIT_PATTERN}|{DATE_PATTERN.pattern})(?![^\W_])", re.IGNORECASE)
_MAX_VISIT_COUNT = 40
_YEAR = re.compile(r"(19|20)\d\d")
_PATIENT_CODE = re.compile(r"(p|pt|pat|patient|sub|subj|subject|id|case)[ _-]?\d+", re.IGNORECASE)
#: Words in the names of directories that contain several patients.
_GROUP_WORD = re.compile(
    r"(?<![a-z])(site|cent(er|re)|hospital|institution|cohort|batch|fold|group|class|train(ing)?|test(ing)?|"
    r"val(id|idation)?|internal|external|controls?|normals?|healthy|benign|malignant|positive|negative|"
    r"(low|high)[ _-]?(risk|grade)?|siemens|philips|ge|canon|toshiba)(?![a-z])"
    r"|^(cases|pdac|ipmn|mcn|sca|scn|aip|pnet|cysts?)$",
    re.IGNORECASE,
)


def infer_patient_keys(groups: Mapping[CaseKey, Sequence[DiscoveredInput]]) -> list[CaseKey]:
    """Return, for each case, the part of its path that names its patient, or () if the path shows no visits.

    This recognises p01/2021-03-04, baseline/p01, p01_visit2, and directories such as Doe/1 and Doe/2 that
    contain a few cases each and are not named like a site or a class.
    """
    keys = list(groups)
    patient_keys = [_remove_visit_names(key) for key in keys]
    visit_counts = Counter(patient_keys)
    parent_counts = Counter(key[:-1] for key in keys if len(key) > 1)
    top_count = len({key[:-1] or key for key in keys})
    has_patient_directories = (
        top_count > 1 and max(parent_counts.values(), default=0) <= MAX_SCANS_PER_PATIENT
    )
    for index, key in enumerate(keys):
        is_unmatched = visit_counts[patient_keys[index]] == 1 and len(patient_keys[index]) == len(key)
        if is_unmatched and has_patient_directories and _is_patient_directory(key):
            patient_keys[index] = key[:-1]
    counts = Counter(patient_keys)
    return [
        patient_key if 1 < counts[patient_key] <= _MAX_VISIT_COUNT else () for patient_key in patient_keys
    ]


def find_scan_date(inputs: Sequence[DiscoveredInput]) -> date | None:
    """Return the date in a case's DICOM headers, or else the one in the name of its visit directory."""
    dates = {item.dicom.scan_date for item in inputs if item.dicom and item.is_image} - {None}
    if not dates:
        # A date next to a patient's name may be the date of birth, so only a name that is all date counts.
        dates = {
            parse_date(name) for item in inputs for name in item.case_key[1:] if DATE_PATTERN.fullmatch(name)
        }
    return dates.pop() if len(dates) == 1 else None


def _remove_visit_names(key: CaseKey) -> CaseKey:
    """Return `key` without the words that name a visit, and without anything below a patient's visit."""
    names: list[str] = []
    for name in key:
        remainder = _VISIT.sub("", name).strip(" _.,-")
        is_visit = not remainder or bool(_YEAR.fullmatch(name))
        if is_visit and names and not _GROUP_WORD.search(names[-1]):
            break
        if is_visit and name == key[-1] and not any(map(_PATIENT_CODE.search, names)):
            return key
        if remainder:
            # Two patients with one name differ only in the date of birth next to it.
            may_have_birth_date = DATE_PATTERN.search(name) and not re.search(r"\d", remainder)
            names.append(name if may_have_birth_date else remainder)
    return tuple(names)


def _is_patient_directory(key: CaseKey) -> bool:
    """Return whether the parent in `key` is more likely a patient than a group of patients."""
    if len(key) < 2 or _GROUP_WORD.search(key[-2]):
        return False
    return bool(_PATIENT_CODE.fullmatch(key[-2])) or not _PATIENT_CODE.fullmatch(key[-1])
