"""The stability analysis of a cohort."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from ..cohort.case_entry import READER_COLUMNS, CaseEntry
from ..cohort.case_list import CasesLike, resolve_cases
from ..cohort.outputs import list_paths
from ..cohort.patients import PatientEntry, group_by_patient, resolve_visits
from ..cohort.runner import run_cases
from ..cohort.stability_tables import REPORT_FILE, VALUES_FILE
from ..cohort.summary import CohortSummary
from ..errors import InputError, Parameter
from ..files import PathLike
from ..images.segments.selection import Roles
from ..io.cases.options import CaseOptions
from ..longitudinal.visits import MatchCorrections
from ..perturbation.families.readers import add_readers
from ..perturbation.result import CaseStability
from ..perturbation.thumbnail import ContourThumbnail
from ..perturbation.variants import list_variant_names
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.settings import Protocol
from ..reports.stability_report import StabilityReportData
from ..results import ProgressCallback
from .extraction.extract_cohort import get_extraction_settings
from .follow_up import analyse_patient_visits, load_case_pair, resolve_matches
from .stability import analyse_case
from .stability_output import AnalysedCase, check_stability_directory, write_stability_directory


def stability_cohort(
    cases: CasesLike,
    protocol: ProtocolLike = "whole-pancreas",
    out: PathLike = "stability",
    *,
    roles: Roles | None = None,
    seed: int = 0,
    delta: bool = False,
    matches: PathLike | MatchCorrections | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    synthetic: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> CohortSummary:
    """Extract every case under the protocol's perturbations, and write the agreement of each feature.

    The segmentations in the columns `segmentation_reader2` to `segmentation_reader9` are compared under any
    protocol. Failed cases are listed in the report. A repeated run recomputes only those, and the cases whose
    files, roles, protocol or seed changed. Another measure or threshold needs no new extraction.

    Parameters
    ----------
    cases, protocol, roles, jobs, scheduler, progress
        As for `extract_cohort`.
    out : path
        The output directory.
    seed : int
        Together with each case's voxels, it determines the noise and the random contours.
    delta : bool
        Analyse each patient's delta features, as `measure_growth` computes them from a list of visits.
    matches : path or dict, optional
        With `delta`, as for `measure_growth`.
    synthetic : bool
        Whether to mark the report as made from phantoms.
    overwrite : bool
        Whether to replace files in `out` that are not results for the same cases and features.
    **case_options
        As for `extract`.

    Returns
    -------
    CohortSummary
        `stable` lists the features that are stable in every family. It is None with fewer than 5 cases.

    Raises
    ------
    InputError
        If the case list is invalid, there is neither a perturbation nor a second reader, or `out` holds other
        results.

    Examples
    --------
    >>> summary = pr.stability_cohort("three-cases.csv", "ipmn-fukuoka-2017", "sizes", jobs=1)
    >>> summary.cases, summary.stable
    (3, None)
    """
    if matches is not None and not delta:
        raise InputError(
            "Corrected matches apply only to delta features",
            code="conflicting_settings",
            remedy=("add ", Parameter("delta", True), ", or omit ", Parameter("matches")),
            parameter="matches",
        )
    directory = Path(out)
    protocol = load_protocol(protocol)
    resolve_entries = resolve_visits if delta else resolve_cases
    entries = resolve_entries(cases, protocol, roles, directory / VALUES_FILE, **case_options)
    protocol = add_readers(protocol, _count_readers(entries))
    families = [family | {"measure": "", "threshold": 0} for family in protocol.to_dict()["perturbations"]]
    signature = ["stability", seed, get_extraction_settings(protocol), families, list_variant_names(protocol)]
    job_entries = group_by_patient(entries, resolve_matches(matches)) if delta else entries
    source = "delta" if delta else "cohort"
    case_ids = [identifier for entry in entries for identifier in (entry.case_id, entry.patient_id)]
    check_stability_directory(
        directory, protocol, case_ids, source, overwrite=overwrite, input_paths=list_paths([cases])
    )
    run = run_cases(
        job_entries,
        partial(_analyse_entry, protocol=protocol, seed=seed),
        signature=signature,
        out=directory / VALUES_FILE,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )

    def iter_cases() -> Iterator[AnalysedCase]:
        for _, data in run.iter_results():
            if data is not None:
                thumbnail = ContourThumbnail.from_dict(data["thumbnail"]) if data["thumbnail"] else None
                yield AnalysedCase(data["case_id"], CaseStability.from_dict(data, protocol), thumbnail)

    excluded = tuple(entry.case_id for entry in entries if entry.excluded)
    report_data = StabilityReportData(protocol, seed, run.failed, len(excluded), synthetic)
    measurements = write_stability_directory(
        directory, iter_cases, report_data, source=source, versions=run.versions
    )
    stable_features = measurements.select_stable_features()
    return CohortSummary(
        directory,
        len(job_entries),
        len(run.reused),
        run.failed,
        flagged=len(report_data.warnings),
        report=directory / REPORT_FILE,
        stable=None if stable_features is None else tuple(stable_features),
        excluded=excluded,
        errors=run.errors,
    )


def _count_readers(entries: Sequence[CaseEntry]) -> int:
    columns = {column for entry in entries for column in entry.files}
    return max((number for number, column in enumerate(READER_COLUMNS, 2) if column in columns), default=1)


def _analyse_entry(entry: CaseEntry, protocol: Protocol, seed: int) -> dict[str, object]:
    if isinstance(entry, PatientEntry):
        from ..longitudinal.delta import compute_delta_stability

        case_id, pair = load_case_pair(entry, analyse_patient_visits(entry), protocol)
        case = AnalysedCase(case_id, compute_delta_stability(pair, protocol, seed))
    else:
        case = analyse_case(entry.load(protocol), protocol, seed, entry.case_id)
    return case.result.to_dict() | {
        "case_id": case.case_id,
        "thumbnail": case.thumbnail and case.thumbnail.to_dict(),
    }
