"""Feature maps of every case in a list."""

import base64
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from ..cohort.case_entry import EXCLUDED_MESSAGE, CaseEntry
from ..cohort.case_list import CasesLike, resolve_cases
from ..cohort.outputs import is_same_cohort, list_paths
from ..cohort.result_store import CaseResult
from ..cohort.runner import CohortRun, run_cases
from ..cohort.summary import CohortSummary
from ..files import PathLike, check_output_directory, check_output_path
from ..images.geometry import Grid, Volume
from ..images.segments.selection import Roles
from ..io.cases.options import CaseOptions
from ..io.tables.table import read_table, write_csv
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.settings import Protocol
from ..results import ProgressCallback
from .extraction.extract_cohort import get_extraction_settings
from .feature_maps import compute_case_feature_maps, set_map_radius, to_name_list
from .feature_maps_files import MapWriter, list_map_names, make_directory_names

INDEX_NAME = "maps.csv"
_INDEX_COLUMNS = ("case_id", "feature", "file", "error")


def feature_maps_cohort(
    cases: CasesLike,
    protocol: ProtocolLike,
    out: PathLike,
    features: str | Sequence[str] | None = None,
    *,
    radius: int | None = None,
    roles: Roles | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> CohortSummary:
    """Write a directory of maps for each case in a list, and maps.csv, which lists them and any failures.

    Parameters
    ----------
    cases, protocol, roles, jobs, scheduler, progress, **case_options
        As for `extract_cohort`.
    out : str or path
        The output directory.
    features, radius
        As for `feature_maps`.
    overwrite : bool, optional
        Whether files in `out` may be replaced if they are not earlier results of this job.

    Returns
    -------
    CohortSummary
        `out` is the path of maps.csv, and `failed` holds each failed case's error.

    Raises
    ------
    InputError
        If the list, the protocol or a feature's name is invalid, or `out` holds another job's results. A
        failed case does not raise.

    Examples
    --------
    >>> summary = pr.feature_maps_cohort("three-cases.csv", "ipmn-risk", "maps", ["Entropy"], jobs=1)
    >>> summary.out.name, summary.failed
    ('maps.csv', {})
    """
    input_paths = list_paths([cases, protocol])
    protocol = set_map_radius(load_protocol(protocol), radius)
    requested_names = to_name_list(features)
    map_names = list_map_names(protocol, requested_names)
    check_output_directory(out)
    index_path = Path(out) / INDEX_NAME
    entries = resolve_cases(cases, protocol, roles, index_path, **case_options)
    case_ids = [entry.case_id for entry in entries]
    is_same_job = partial(_is_index_of_cohort, case_ids=case_ids)
    check_output_path(index_path, overwrite=overwrite, is_same_job=is_same_job, input_paths=input_paths)
    directory_names = make_directory_names(case_ids)
    writers = {
        entry.case_id: MapWriter(Path(out) / directory_names[entry.case_id], entry, protocol)
        for entry in entries
    }
    for writer in writers.values():
        writer.check_outputs(map_names, overwrite=overwrite)
    run = run_cases(
        entries,
        partial(_compute_entry_maps, protocol=protocol, features=requested_names),
        signature=["maps", requested_names, get_extraction_settings(protocol)],
        out=index_path,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    write_csv(index_path, _INDEX_COLUMNS, _write_maps(run, writers, Path(out)))
    return CohortSummary(
        index_path, len(entries), len(run.reused), run.failed, excluded=run.excluded, errors=run.errors
    )


def _is_index_of_cohort(path: Path, case_ids: Sequence[str]) -> bool:
    table = read_table(path)
    return tuple(table.columns) == _INDEX_COLUMNS and is_same_cohort(table.get_text("case_id"), case_ids)


def _compute_entry_maps(entry: CaseEntry, protocol: Protocol, features: Sequence[str]) -> CaseResult:
    """Return the maps as JSON data, so that a cluster's workers need no access to the output directory."""
    return {
        name: {
            "shape": volume.grid.shape,
            "affine": volume.grid.affine.tolist(),
            "values": base64.b64encode(zlib.compress(volume.array.astype("<f4").tobytes(), 1)).decode(),
        }
        for name, volume in compute_case_feature_maps(entry.load(protocol), protocol, features).items()
    }


def _write_maps(
    run: CohortRun, writers: Mapping[str, MapWriter], output_directory: Path
) -> Iterator[tuple[str, ...]]:
    """Write each map, and yield the rows of the index."""
    for case_id, writer in writers.items():
        maps = run.read_result(case_id)
        if maps is None:
            yield case_id, "", "", run.failed.get(case_id, EXCLUDED_MESSAGE)
            continue
        for name, content in maps.items():
            values = np.frombuffer(zlib.decompress(base64.b64decode(content["values"])), "<f4")
            grid = Grid.from_affine(content["shape"], np.array(content["affine"]))
            writer.write_map(name, Volume(values.reshape(grid.shape), grid))
            yield case_id, name, writer.get_path(name).relative_to(output_directory).as_posix(), ""
