"""Decide whether an existing output table is an earlier result of the job that is about to replace it."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from ..files import PathLike

#: Enough to tell two jobs apart, and too few bits to confirm a guessed path, which may name a patient.
_SOURCE_HASH_LENGTH = 4
#: The panel saves an edited cases.xlsx as cases-mended.csv, which is still the same job.
_EDITED_LIST_SUFFIX = re.compile(r"(-mended(-\d+)?)*\.(csv|tsv|txt|xls[xm])$", re.IGNORECASE)


def list_paths(values: Iterable[object]) -> list[PathLike]:
    """Return those of `values` that are paths."""
    return [value for value in values if isinstance(value, str | os.PathLike)]


def hash_json(data: object) -> str:
    """Return the SHA-256 digest of JSON `data`."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def hash_source(input_paths: Iterable[PathLike], out: PathLike) -> str:
    """Identify a job's inputs by their paths relative to `out`, so a study can be moved. "" for no paths."""
    names = []
    for path in input_paths:
        name = str(Path(path).resolve())
        with suppress(ValueError):  # Windows has no relative path between drives.
            name = os.path.relpath(name, Path(out).resolve().parent)
        names.append(_EDITED_LIST_SUFFIX.sub("", Path(name).as_posix()))
    return hash_source_data(sorted(names)) if names else ""


def hash_source_data(data: object) -> str:
    """Identify a job's inputs by JSON `data`."""
    return hash_json(data)[:_SOURCE_HASH_LENGTH]


def is_same_cohort(previous_case_ids: Collection[str], case_ids: Iterable[str]) -> bool:
    """Return whether at least half of the previous cases remain, as after an edit of the case list."""
    previous = set(previous_case_ids)
    return 2 * len(previous.intersection(case_ids)) >= len(previous)
