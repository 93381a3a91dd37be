"""Write a case list for a directory, and write an edited copy of one."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import InputError, Parameter, make_unknown_name_error
from ...files import PathLike
from ...images.segments.selection import Roles
from ...io.cases.options import CaseOptions
from ...io.tables.table import check_csv_path
from ..case_entry import COLUMNS, FILE_COLUMNS, IMAGE_COLUMNS, SEGMENTATION_COLUMNS, CaseEntry
from ..case_list import BATCH_MASK_COLUMN, make_unique_names, read_case_list, read_case_table, write_case_list
from ..review import read_decisions, record_decision
from ..summary import DiscoverySummary
from .identities import (
    ClinicalJoin,
    ClinicalRows,
    are_anonymous_codes,
    assign_patient_ids,
    drop_placeholder_patients,
    make_pseudonyms,
)
from .layouts import CaseKey, DiscoveredInput, find_cases
from .visits import find_scan_date, infer_patient_keys

_FINGERPRINT_BYTES = 1 << 20
_MAX_LISTED_FILES = 8


def make_case_list(
    directory: PathLike,
    out: PathLike,
    *,
    keep_names: bool = False,
    clinical: PathLike | None = None,
    key: str | None = None,
) -> DiscoverySummary:
    """Write a case list for the images and segmentations under `directory`.

    A cell for which there are several candidate files stays empty, and the column `to_do` says why.

    Parameters
    ----------
    keep_names
        Whether to use directory and file names as identifiers, which appear in results, even if they are not
        anonymous codes.
    clinical
        A table whose columns are joined to the list.
    key
        Its column of case names or DICOM Patient IDs. By default, `case_id` or `patient_id`.
    """
    root = Path(directory).resolve()
    _check_paths(directory, out)
    clinical_rows = None if clinical is None else ClinicalRows.read(clinical, key)
    groups = find_cases(root)
    if not groups:
        raise InputError(
            f"There is no NRRD, NIfTI, MetaImage or DICOM file under {directory}",
            code="missing_input",
            remedy="check the path",
            value=directory,
        )
    cases = list(groups.values())
    patient_keys = infer_patient_keys(groups)
    names = _make_case_names(list(groups), patient_keys, root.name)
    identities = [next((item.dicom.patient for item in inputs if item.dicom), None) for inputs in cases]
    pseudonymized = not keep_names and not are_anonymous_codes(names, identities)
    case_ids = make_pseudonyms(map(_compute_case_fingerprint, cases)) if pseudonymized else names
    identities = drop_placeholder_patients(identities)
    patient_names = [
        patient[-1] if patient else name for patient, name in zip(patient_keys, names, strict=True)
    ]
    join = (
        clinical_rows.join_cases(names, patient_names, identities)
        if clinical_rows
        else ClinicalJoin.make_empty(len(names))
    )
    patient_ids = assign_patient_ids(case_ids, join.patient_ids, identities, patient_keys)
    entries = [
        CaseEntry(
            case_id,
            _select_unambiguous_files(inputs),
            patient_id=patient_id,
            scan_date=find_scan_date(inputs),
        )
        for case_id, patient_id, inputs in zip(case_ids, patient_ids, cases, strict=True)
    ]
    has_images = any(item.is_image for inputs in cases for item in inputs)
    problems = [
        f"{_describe_problems(inputs, has_images)} {join_problem}".strip()
        for inputs, join_problem in zip(cases, join.problems, strict=True)
    ]
    remarks = ({"found_as": names} if pseudonymized else {}) | ({"to_do": problems} if any(problems) else {})
    write_case_list(out, entries, remarks | join.columns)
    incomplete_cases = {
        case_id: problem for case_id, problem in zip(case_ids, problems, strict=True) if problem
    }
    repeated_count = sum(map(bool, patient_ids))
    return DiscoverySummary(
        Path(out), len(entries), incomplete_cases, pseudonymized, repeated_count, join.unmatched_rows
    )


def replace_segmentation(
    case_list: PathLike,
    case_id: str,
    segmentation: PathLike | Mapping[str, PathLike],
    out: PathLike,
    roles: Roles | None = None,
) -> None:
    """Write a copy of a case list in which one case has another segmentation, or one for each phase.

    That case loses its review decision and the options that described its old files. Without `roles`, it
    keeps only the roles that were declared not visible.
    """
    entries = {entry.case_id: entry for entry in read_case_list(case_list)}
    if case_id not in entries:
        raise make_unknown_name_error("case", case_id, list(entries)[:1000])
    entry = entries[case_id]
    paths = segmentation if isinstance(segmentation, Mapping) else {"": segmentation}
    files = {column: path for column, path in entry.files.items() if column not in SEGMENTATION_COLUMNS}
    files |= {column: Path(paths[phase]) for column, phase in SEGMENTATION_COLUMNS.items() if phase in paths}
    if roles is None:
        roles = {role: None for role, selection in entry.roles.items() if selection is None}
    options = CaseOptions(same_study=True) if entry.options.get("same_study") else CaseOptions()
    entries[case_id] = replace(entry, files=files, roles=roles, options=options, review="")
    table = read_case_table(case_list)
    rewritten_names = [name for name in (*COLUMNS, "Label_channel") if name != "scan_date"]
    if not any(map(table.find_column, SEGMENTATION_COLUMNS)):
        rewritten_names += [
            BATCH_MASK_COLUMN,
            *["Label"] * any("label" in item.options for item in (entry, *entries.values())),
        ]
    rewritten_columns = set(map(table.find_column, rewritten_names))
    columns = zip(
        make_unique_names(table.columns, "{} ({})"), *(row.cells for row in table.rows), strict=True
    )
    write_case_list(
        out,
        list(entries.values()),
        {name: cells for name, *cells in columns if name not in rewritten_columns},
    )
    if case_id in read_decisions(out):
        record_decision(out, case_id, "")


def _make_case_names(
    case_keys: Sequence[CaseKey], patient_keys: Sequence[CaseKey], root_name: str
) -> list[str]:
    """Return the last component of each key, or whole keys if that is ambiguous or names only a visit."""
    names = [case_key[-1] if case_key else root_name for case_key in case_keys]
    names_visits = any(
        0 < len(patient) < len(case) for patient, case in zip(patient_keys, case_keys, strict=True)
    )
    if names_visits or len(set(names)) < len(names):
        return ["/".join(case_key) or root_name for case_key in case_keys]
    return names


def _check_paths(directory: PathLike, out: PathLike) -> None:
    if not Path(directory).is_dir():
        raise InputError(
            f"There is no directory {directory}", code="read_failed", remedy="check the path", value=directory
        )
    check_csv_path(out)
    if Path(out).exists():
        raise InputError(
            f"{out} exists, and may contain your edits",
            code="output_exists",
            remedy=("delete it, or choose another path with ", Parameter("out")),
            parameter="out",
            value=out,
        )


def _compute_case_fingerprint(inputs: Sequence[DiscoveredInput]) -> bytes:
    """Return bytes that distinguish a case from any other: its series UID, or the start of its first file."""
    first_input = min(inputs, key=lambda item: FILE_COLUMNS.index(item.column))
    if first_input.is_image and first_input.series_uid:
        return first_input.series_uid.encode()
    paths = sorted(first_input.path.iterdir()) if first_input.path.is_dir() else [first_input.path]
    return b"".join(map(_hash_file_prefix, paths))


def _hash_file_prefix(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.sha256(file.read(_FINGERPRINT_BYTES)).digest()
    except OSError:
        return b""


def _select_unambiguous_files(inputs: Sequence[DiscoveredInput]) -> dict[str, Path]:
    counts = Counter(item.column for item in inputs)
    return {item.column: item.path for item in inputs if counts[item.column] == 1}


def _describe_problems(inputs: Sequence[DiscoveredInput], expects_image: bool) -> str:
    names_by_column: dict[str, list[str]] = {}
    for item in inputs:
        names_by_column.setdefault(item.column, []).append(item.path.name)
    problems = [
        f"Choose {column} from {', '.join(names[:_MAX_LISTED_FILES])}."
        for column, names in names_by_column.items()
        if len(names) > 1
    ]
    if not names_by_column.keys() & SEGMENTATION_COLUMNS.keys():
        problems.append("No segmentation was found.")
    if expects_image and not names_by_column.keys() & IMAGE_COLUMNS.keys():
        problems.append("No image was found.")
    return " ".join(problems)
