"""The results of finished cases, stored on disk so that a run can resume.

Each case is one file, written atomically: a gzip of two lines of JSON, the `ResultKey` and the result. The
gzip checksum exposes a damaged file, whose case is then run again.
"""

import gzip
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError, Parameter
from ..files import open_atomic_path, remove_abandoned_files
from ..io.inputs import list_input_files
from ..io.sources import compute_file_digest
from .case_entry import IMAGE_COLUMNS, CaseEntry
from .outputs import hash_json

FORMAT_VERSION = 1
_MAX_HEADER_BYTES = 100_000
_DAMAGED_FILE_ERRORS = (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, RecursionError)

#: A case's result, as strict JSON data whose structure each workflow defines.
type CaseResult = Mapping[str, Any]


@dataclass(frozen=True)
class ResultKey:
    """What a result was computed from.

    Attributes
    ----------
    settings_hash
        Of the job, the readers' version, and the case's roles and options.
    metadata_hash
        Of the input files' paths, sizes and times. While it is unchanged, the files need not be read.
    content_hash
        Of the input files' bytes. It is unchanged after they are copied, moved or touched.
    versions
        The versions of the packages that computed the result.
    """

    settings_hash: str
    metadata_hash: str
    content_hash: str
    versions: Mapping[str, str]


def compress_result(result: CaseResult) -> bytes:
    """Encode `result` for `ResultStore.write_result`."""
    return gzip.compress(json.dumps(result, allow_nan=False).encode(), compresslevel=1)


class ResultStore:
    """A directory with one file for each finished case."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        remove_abandoned_files(directory)

    def read_key(self, case_id: str) -> ResultKey | None:
        """Return the key of a case's stored result; None if there is none, or it is damaged."""
        record = self._read_record(case_id)
        return None if record is None else record[0]

    def read_result(self, case_id: str, key: ResultKey) -> CaseResult:
        """Read a case's result, which must still be the one for `key`."""
        return dict(json.loads(self._read_body(case_id, key)))

    def write_result(self, case_id: str, key: ResultKey, compressed_result: bytes | None) -> None:
        """Store a result. With None, store the existing result under the new `key.metadata_hash`."""
        if compressed_result is None:
            compressed_result = gzip.compress(self._read_body(case_id, key), compresslevel=1)
        origin = {
            "settings": key.settings_hash,
            "stamp": key.metadata_hash,
            "content": key.content_hash,
            "versions": dict(key.versions),
        }
        header = json.dumps({"format_version": FORMAT_VERSION, "origin": origin}) + "\n"
        with open_atomic_path(self._get_path(case_id), remove_abandoned=False) as temp_path:
            temp_path.write_bytes(gzip.compress(header.encode()) + compressed_result)

    def _read_body(self, case_id: str, key: ResultKey) -> bytes:
        stored_key, body = self._read_record(case_id) or (None, b"")
        expected = (key.settings_hash, key.content_hash)
        if stored_key is None or (stored_key.settings_hash, stored_key.content_hash) != expected:
            raise InputError(
                f"Another run is changing {self.directory}",
                code="concurrent_run",
                remedy=("give each run its own ", Parameter("out")),
                parameter="out",
            )
        return body

    def _get_path(self, case_id: str) -> Path:
        return self.directory / f"{hash_json(case_id)[:32]}.json.gz"

    def _read_record(self, case_id: str) -> tuple[ResultKey, bytes] | None:
        try:
            with gzip.open(self._get_path(case_id)) as file:
                header = json.loads(file.readline(_MAX_HEADER_BYTES))
                if header["format_version"] <= FORMAT_VERSION:
                    origin = header["origin"]
                    key = ResultKey(
                        origin["settings"], origin["stamp"], origin["content"], origin["versions"]
                    )
                    return key, file.read()
        except _DAMAGED_FILE_ERRORS:
            return None
        raise InputError(
            f"{self.directory} was written by a newer release",
            code="newer_format",
            remedy=("update PancreasRadiomics, or choose another ", Parameter("out")),
            parameter="out",
        )


def hash_file_metadata(entry: CaseEntry) -> str:
    """Hash the path, size, and modification and change times of each of a case's files."""
    metadata = []
    for column, path in _iter_input_files(entry):
        with suppress(OSError):
            status = path.stat()
            metadata.append((column, str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hash_json([sorted(entry.files), metadata])


def hash_file_contents(entry: CaseEntry) -> str:
    """Hash the bytes of each of a case's files."""
    digests = []
    for column, path in _iter_input_files(entry):
        with suppress(OSError):
            # In a directory of masks, a file's name determines its role.
            name = path.name if entry.files[column].is_dir() else ""
            digests.append((column, name, compute_file_digest(path)))
    return hash_json([sorted(entry.files), digests])


def _iter_input_files(entry: CaseEntry) -> Iterator[tuple[str, Path]]:
    """Yield each file that a case is read from, with the case list's column that leads to it."""
    for column, path in entry.files.items():
        is_image = column.partition(":")[0] in IMAGE_COLUMNS  # Follow-up appends ":<visit index>".
        with suppress(OSError):
            yield from ((column, file) for file in list_input_files(path, is_image))
