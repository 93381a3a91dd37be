"""Extract the features of every case in a list."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from ...cohort.case_entry import EXCLUDED_MESSAGE, CaseEntry
from ...cohort.case_list import CasesLike, resolve_cases
from ...cohort.feature_writer import (
    ColumnNames,
    RowUnit,
    check_column_name_style,
    check_feature_output,
    write_feature_table,
)
from ...cohort.outputs import hash_source, list_paths
from ...cohort.provenance import CaseRow
from ...cohort.result_store import CaseResult
from ...cohort.runner import CohortRun, run_cases
from ...cohort.summary import CohortSummary
from ...files import PathLike
from ...images.segments.selection import Roles
from ...io.cases.options import CaseOptions
from ...io.tables.table import check_csv_path
from ...protocol.loading import ProtocolLike, load_protocol
from ...protocol.settings import Protocol
from ...results import Features, ProgressCallback
from .extract_rows import extract_entry_rows, get_row_protocol

_SETTINGS_WITHOUT_EFFECT = ("name", "title", "description", "source", "perturbations")


def extract_cohort(
    cases: CasesLike,
    protocol: ProtocolLike = "whole-pancreas",
    out: PathLike = "features.csv",
    *,
    roles: Roles | None = None,
    per: RowUnit = "case",
    column_names: ColumnNames = "native",
    jobs: int | None = None,
    scheduler: str | None = None,
    engine: str = "native",
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> CohortSummary:
    """Write one table with the features of every case in a list, and its provenance file.

    A case that fails keeps its row, with the reason in the column `error`. Running the same call again
    recomputes only the cases that failed, or whose files or roles have changed.

    Parameters
    ----------
    cases : path or pandas.DataFrame
        A case list, or a PyRadiomics batch file.
    protocol : str, path, dict or Protocol, optional
        As for `extract`.
    out : str or path, optional
        The CSV file to write.
    roles : mapping, optional
        The segment name or label of each role, or None if it is not visible. A row's own cells take
        precedence.
    per : {"case", "lesion", "segment"}, optional
        What a row describes. With "segment", every segment is measured, whether or not it has a role.
    column_names : {"native", "pyradiomics"}, optional
        With "pyradiomics", feature columns have no region prefix. There must be only one region.
    jobs : int, optional
        The number of cores to use; by default, all.
    scheduler : str, optional
        The address of a Dask scheduler to run the cases on, instead of this computer.
    engine : {"native", "pyradiomics"}, optional
        As for `extract`.
    overwrite : bool, optional
        Whether `out` may be replaced if it is not an earlier result of this job.
    progress : callable, optional
        Called with the number of finished cases, the total, and a case ID. If it raises, the run stops and
        can be resumed.
    **case_options
        As for `extract`.

    Returns
    -------
    CohortSummary
        With `failed`, `warnings` and `to_frame()`.

    Raises
    ------
    InputError
        If the list or the protocol is invalid, or `out` holds something else. A failed case does not raise.

    Examples
    --------
    >>> summary = pr.extract_cohort("three-cases.csv", "ipmn-fukuoka-2017", "sizes.csv", jobs=1)
    >>> summary.failed, len(summary.to_frame())
    ({}, 3)
    """
    input_paths = list_paths([cases, protocol])
    protocol = load_protocol(protocol)
    row_protocol = get_row_protocol(protocol, per)
    check_csv_path(out)
    check_column_name_style(column_names, row_protocol)
    entries = resolve_cases(cases, row_protocol, roles, out, **case_options)
    source = hash_source(list_paths([cases]) or _find_data_directory(entries), out)
    case_ids = [entry.case_id for entry in entries]
    check_feature_output(
        out, row_protocol, case_ids, source=source, overwrite=overwrite, input_paths=input_paths
    )
    run = run_cases(
        entries,
        partial(_extract_entry, protocol=protocol, per=per, engine=engine),
        signature=["extract", engine, per, get_extraction_settings(protocol)],
        out=out,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    table_summary = write_feature_table(
        out,
        row_protocol,
        partial(_iter_rows, entries, run, row_protocol),
        engine=engine,
        versions=run.versions,
        source=source,
        column_names=column_names,
    )
    return CohortSummary(
        Path(out),
        len(entries),
        len(run.reused),
        run.failed,
        flagged=len(table_summary.warnings),
        excluded=run.excluded,
        warnings=table_summary.warnings,
        undefined_counts=table_summary.undefined_counts,
        errors=run.errors,
    )


def get_extraction_settings(protocol: Protocol) -> dict[str, object]:
    """Return the settings on which an extraction's values, notes and errors depend."""
    return {name: value for name, value in protocol.to_dict().items() if name not in _SETTINGS_WITHOUT_EFFECT}


def _find_data_directory(entries: Sequence[CaseEntry]) -> list[PathLike]:
    """Return the directory that holds all input files, if there is one. It identifies a list in memory."""
    directories = [path.absolute().parent for entry in entries for path in entry.files.values()]
    try:
        return [os.path.commonpath(directories)]
    except ValueError:  # There are no files, or they are on different drives.
        return []


def _extract_entry(entry: CaseEntry, protocol: Protocol, per: RowUnit, engine: str) -> CaseResult:
    rows = [
        {
            "features": None if row.features is None else row.features.to_dict(),
            "error": row.error,
            "part_id": row.part_id,
            "extra_columns": dict(row.extra_columns),
        }
        for row in extract_entry_rows(entry, protocol, per, engine)
    ]
    return {"rows": rows}


def _iter_rows(entries: Sequence[CaseEntry], run: CohortRun, protocol: Protocol) -> Iterator[CaseRow]:
    for entry in entries:
        result = run.read_result(entry.case_id)
        if result is None:
            yield CaseRow(
                entry.case_id, None, entry.patient_id, run.failed.get(entry.case_id, EXCLUDED_MESSAGE)
            )
            continue
        for row in result["rows"]:
            features = None if row["features"] is None else Features.from_dict(row["features"], protocol)
            yield CaseRow(
                entry.case_id, features, entry.patient_id, row["error"], row["part_id"], row["extra_columns"]
            )
