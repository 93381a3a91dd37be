"""The NRRD files of feature maps: their names, and the guard against replacing another job's."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from ..cohort.case_entry import CaseEntry
from ..cohort.outputs import hash_source, hash_source_data
from ..features.maps.selection import select_maps
from ..files import check_output_path
from ..images.geometry import Volume
from ..images.sitk_conversion import convert_to_sitk
from ..io.volumes.writers import write_image
from ..protocol.settings import Protocol

_JOB_KEY = "PancreasRadiomics_Job"
_MAX_HEADER_BYTES = 4096
#: Well below the usual limit of 255 bytes, since Windows also limits the length of the whole path.
_MAX_DIRECTORY_NAME_LENGTH = 100
_DIGEST_LENGTH = 16
_WINDOWS_DEVICE_NAMES = {
    "con",
    "prn",
    "aux",
    "nul",
    *(f"{port}{n}" for port in ("com", "lpt") for n in range(10)),
}


class MapWriter:
    """Writes one case's maps to `directory`. A header identifies the job, so a rerun may replace it."""

    def __init__(self, directory: Path, entry: CaseEntry, protocol: Protocol) -> None:
        self._directory = directory
        self._input_paths = list(entry.files.values())
        source = hash_source(self._input_paths, self.get_path("map"))
        self._job = source + hash_source_data(
            [protocol.fingerprint, protocol.maps.radius_voxels, protocol.maps.masked]
        )

    def get_path(self, name: str) -> Path:
        return self._directory / f"{name}.nrrd"

    def check_outputs(self, names: Sequence[str], *, overwrite: bool) -> None:
        """Raise `InputError` if writing the maps `names` would replace an input, or another job's file."""
        for name in names if self._directory.is_dir() else ():
            check_output_path(
                self.get_path(name),
                overwrite=overwrite,
                is_same_job=self._is_same_job,
                input_paths=self._input_paths,
            )

    def write_map(self, name: str, volume: Volume) -> None:
        image = convert_to_sitk(volume)
        image.SetMetaData(_JOB_KEY, self._job)
        write_image(self.get_path(name), image)

    def _is_same_job(self, path: Path) -> bool:
        with path.open("rb") as file:
            return f"{_JOB_KEY}:={self._job}".encode() in file.read(_MAX_HEADER_BYTES).splitlines()


def list_map_names(protocol: Protocol, features: Sequence[str]) -> list[str]:
    """List every map that `features` can produce. Raise `InputError` if a name is invalid."""
    return [str(column) for selection in select_maps(protocol, features) for column, _ in selection]


def make_directory_names(case_ids: Sequence[str]) -> dict[str, str]:
    """Give each case a directory name that is valid and distinct on every file system.

    The name is the percent-encoded ID. If that is too long, is reserved on Windows, or differs from another
    only in letter case, it is shortened and ends with a digest of the ID.
    """
    names = {case_id: quote(case_id, safe="").replace(".", "%2E") for case_id in case_ids}
    name_counts = Counter(name.lower() for name in names.values())
    for case_id, name in names.items():
        is_ambiguous = name_counts[name.lower()] > 1 or name.lower() in _WINDOWS_DEVICE_NAMES
        if is_ambiguous or len(name) > _MAX_DIRECTORY_NAME_LENGTH:
            digest = hashlib.sha256(case_id.encode()).hexdigest()[:_DIGEST_LENGTH]
            names[case_id] = f"{name[: _MAX_DIRECTORY_NAME_LENGTH - _DIGEST_LENGTH - 1]}+{digest}"
    return names
