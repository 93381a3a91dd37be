"""The provenance file, which records how the table next to it was made.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import json
import platform
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from ..errors import InputError
from ..files import PathLike, read_text
from ..io.tables.stream import MAX_TABLE_BYTES
from ..notes import Note
from ..protocol.settings import Protocol
from ..results import Features
from ..version import __version__

FORMAT_VERSION = 1
_RECORDED_PACKAGES = ("numpy", "scipy", "numba", "SimpleITK", "pydicom", "radiomics")


class CaseRow(NamedTuple):
    """One row of a feature table.

    Attributes
    ----------
    features, error
        A failed case has no features, and its message in `error`.
    part_id
        The lesion or segment that the row describes, if a case has a row for each.
    extra_columns
        Further cells of the row, by column name.
    """

    case_id: str
    features: Features | None
    patient_id: str = ""
    error: str = ""
    part_id: str = ""
    extra_columns: Mapping[str, str | float | None] = MappingProxyType({})


@dataclass(frozen=True)
class Provenance:
    """The content of a provenance file.

    Attributes
    ----------
    notes
        The quality notes by (`case_id`, `CaseRow.part_id`).
    source
        `outputs.hash_source` of the job's inputs; "" if it was not recorded.
    """

    protocol: Protocol
    notes: Mapping[tuple[str, str], tuple[Note, ...]]
    source: str = ""


def get_provenance_path(table_path: PathLike) -> Path:
    """Return the path of a table's provenance file: features.provenance.json for features.csv."""
    return Path(table_path).with_suffix(".provenance.json")


def get_loaded_versions() -> dict[str, str]:
    """Return the versions of this package, Python, and the numerical packages that this process imported."""
    versions = {"PancreasRadiomics": __version__, "python": platform.python_version()}
    for name in _RECORDED_PACKAGES:
        if name in sys.modules:
            versions[name] = str(getattr(sys.modules[name], "__version__", ""))
    return versions


def build_case_record(row: CaseRow) -> dict[str, object]:
    """Return the entry of `row` in the provenance file."""
    record: dict[str, object] = {"case_id": row.case_id}
    if row.part_id:
        record["part_id"] = row.part_id
    if row.features is None:
        return record | {"error": row.error}
    undefined_columns: dict[str, list[str]] = {}
    for name, reason in row.features.reasons.items():
        undefined_columns.setdefault(reason, []).append(name)
    return record | {
        "input_hashes": dict(row.features.input_hashes),
        "notes": [note.to_dict() for note in row.features.notes],
        "undefined": undefined_columns,
    }


def write_provenance(
    temp_path: Path, protocol: Protocol, case_records: Iterable[Mapping[str, object]], **extra_keys: object
) -> None:
    """Write a provenance file to a path from `open_atomic_path`, streaming one case per line."""
    header = {"format_version": FORMAT_VERSION, **extra_keys, "protocol": protocol.to_dict()}
    with temp_path.open("w", encoding="utf-8", newline="") as file:
        file.write(json.dumps(header, indent=2, ensure_ascii=False).removesuffix("\n}") + ',\n  "cases": [')
        for index, record in enumerate(case_records):
            separator = "," if index else ""
            file.write(f"{separator}\n    {json.dumps(record, ensure_ascii=False, allow_nan=False)}")
        file.write("\n  ]\n}\n")


def read_provenance(table_path: PathLike) -> Provenance | None:
    """Read the provenance file of the table at `table_path`; None if it has none."""
    path = get_provenance_path(table_path)
    if not path.exists():
        return None
    text = read_text(path, "provenance file", MAX_TABLE_BYTES)
    try:
        content = json.loads(text)
        version = content["format_version"]
        if version <= FORMAT_VERSION:
            notes = {
                (str(record["case_id"]), str(record.get("part_id", ""))): tuple(
                    map(Note.from_dict, record.get("notes", ()))
                )
                for record in content["cases"]
            }
            return Provenance(Protocol.from_dict(content["protocol"]), notes, str(content.get("source", "")))
    except InputError as error:
        raise error.with_prefix(f"{path.name}: ") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"The provenance file {path} is damaged",
            code="damaged_file",
            remedy="make the table again",
            value=path,
        ) from error
    raise InputError(
        f"{path} has format version {version}, from a newer release",
        code="newer_format",
        remedy="update PancreasRadiomics",
        value=path,
    )


def read_provenance_protocol(table_path: PathLike) -> Protocol | None:
    """Return the protocol that a table was made with; None if it has no provenance file."""
    provenance = read_provenance(table_path)
    return provenance.protocol if provenance else None
