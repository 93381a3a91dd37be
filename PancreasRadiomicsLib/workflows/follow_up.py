"""Growth of lesions over each patient's visits, and the directory that a follow-up analysis writes."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ..cohort import growth_tables as tables
from ..cohort.case_list import CasesLike
from ..cohort.feature_writer import write_feature_table
from ..cohort.growth_summary import GrowthSummary
from ..cohort.outputs import is_same_cohort, list_paths
from ..cohort.patients import PatientEntry, group_by_patient, resolve_visits
from ..cohort.provenance import CaseRow, read_provenance_protocol
from ..cohort.runner import CohortRun, run_cases
from ..errors import InputError
from ..files import PathLike, check_output_directory, check_output_path, open_atomic_path
from ..images.segments.selection import Roles
from ..io.cases.options import CaseOptions
from ..io.tables.table import read_table, write_rows
from ..longitudinal.result import FollowUp
from ..longitudinal.visits import DEFAULT_CONTOUR_SD_MM, MatchCorrections, check_contour_sd
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.settings import Protocol
from ..results import Features, ProgressCallback
from .extraction.extract_cohort import get_extraction_settings

if TYPE_CHECKING:
    from ..longitudinal.delta import CasePair

#: Incremented when the analysis gives other values, so that a repeated run recomputes its stored results.
_METHOD_VERSION = 2
_OUTPUT_FILES = (tables.GROWTH_FILE, tables.LESIONS_FILE, tables.DETAILS_FILE, tables.REPORT_FILE)


def measure_growth(
    cases: CasesLike,
    out: PathLike = "follow-up",
    *,
    roles: Roles | None = None,
    matches: PathLike | MatchCorrections | None = None,
    protocol: ProtocolLike | None = None,
    contour_sd_mm: float = DEFAULT_CONTOUR_SD_MM,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> GrowthSummary:
    """Register each patient's visits, match the lesions between them, and measure their growth.

    It writes growth.csv, with a row for each lesion, lesions.csv, with a row for each lesion at each visit,
    and report.html. A patient who cannot be analysed keeps a row, with the message in `error`. A repeated run
    recomputes only those patients, and the ones whose inputs changed.

    Parameters
    ----------
    cases : path, DataFrame or list of CaseEntry
        A case list with a row for each visit, and the columns `patient_id` and `scan_date`. The date may be
        left out for a DICOM image. The images are optional.
    out : path
        The output directory.
    roles : dict, optional
        As for `extract_cohort`.
    matches : path or dict, optional
        Corrections of the matching: a table with the columns `case_id`, `lesion_number` and `lesion_id`, such
        as an edited copy of lesions.csv, or a dict of (case_id, lesion number) to `lesion_id`.
    protocol : str, path or Protocol, optional
        Also write delta-features.csv, with the change per year of each feature of this protocol.
    contour_sd_mm : float
        The standard deviation of a segmented surface's position, from which the 95% intervals are computed.
    jobs, scheduler, progress : optional
        As for `extract_cohort`. Progress counts patients.
    overwrite : bool
        Whether to replace files in `out` that are not results for the same patients.
    **case_options
        As for `extract`.

    Returns
    -------
    GrowthSummary
        `rows` and `to_frame()` give the content of growth.csv, and `failed` the patients that have no result.

    Raises
    ------
    InputError
        If the case list lacks patient IDs or has an ambiguous date, or `out` holds other results.

    Examples
    --------
    >>> from PancreasRadiomicsLib.images.phantoms import make_phantom, write_phantom
    >>> lines = ["case_id,patient_id,scan_date,segmentation"]
    >>> for year, size_mm in ((2024, 20), (2025, 24)):
    ...     paths = write_phantom(make_phantom(lesion_mm=size_mm, phases=[]), f"visit-{year}")
    ...     lines.append(f"{year},P1,{year}-03-28,{paths['segmentation']}")
    >>> with open("visits.csv", "w") as file:
    ...     print(*lines, sep="\\n", file=file)
    >>> row = pr.measure_growth("visits.csv", "follow-up").rows[0]
    >>> round(row["diameter_growth_mm_per_year"]), row["diameter_trend"]
    (4, 'increase')
    """
    directory = Path(out)
    check_contour_sd(contour_sd_mm)
    delta_protocol = None if protocol is None else load_protocol(protocol)
    growth_path = directory / tables.GROWTH_FILE
    entries = resolve_visits(cases, delta_protocol, roles, growth_path, **case_options)
    patients = group_by_patient(entries, resolve_matches(matches))
    patient_ids = [patient.patient_id for patient in patients]
    _check_directory(directory, patient_ids, delta_protocol, overwrite, list_paths([cases]))
    with ThreadPoolExecutor(1) as executor:
        # For one patient, importing matplotlib takes as long as the analysis, which runs in another process.
        executor.submit(import_module, "matplotlib.figure")
        run = run_cases(
            patients,
            partial(_analyse_patient, contour_sd_mm=contour_sd_mm, protocol=delta_protocol),
            signature=[
                "follow-up",
                _METHOD_VERSION,
                contour_sd_mm,
                delta_protocol and get_extraction_settings(delta_protocol),
            ],
            out=growth_path,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )

    def iter_follow_ups() -> Iterator[FollowUp]:
        return (
            FollowUp.from_dict(result["follow_up"]) for _, result in run.iter_results() if result is not None
        )

    excluded_count = sum(entry.excluded for entry in entries)
    rows = _write_directory(directory, iter_follow_ups, run.failed, excluded_count)
    if delta_protocol is not None:
        iter_rows = partial(_iter_delta_rows, run, delta_protocol)
        write_feature_table(
            directory / tables.DELTA_FEATURES_FILE, delta_protocol, iter_rows, versions=run.versions
        )
    return GrowthSummary(directory, directory / tables.REPORT_FILE, rows, run.failed, len(run.reused))


def write_follow_up(out: PathLike, follow_ups: Sequence[FollowUp], *, overwrite: bool = False) -> Path:
    """Write results of `analyse_visits` as a follow-up directory, and return the path of its report."""
    _check_directory(Path(out), [follow_up.patient_id for follow_up in follow_ups], None, overwrite, ())
    _write_directory(Path(out), lambda: follow_ups, {}, 0)
    return Path(out) / tables.REPORT_FILE


def resolve_matches(matches: PathLike | MatchCorrections | None) -> list[tables.CorrectedMatch]:
    """Return the corrections that `matches` gives, reading them if it is a path."""
    if matches is None:
        return []
    if isinstance(matches, Mapping):
        return [tables.CorrectedMatch(*key, lesion_id) for key, lesion_id in matches.items()]
    return tables.read_matches(matches)


def analyse_patient_visits(patient: PatientEntry, contour_sd_mm: float = DEFAULT_CONTOUR_SD_MM) -> FollowUp:
    """Load and analyse the visits of one patient of a case list."""
    from ..longitudinal.analysis import analyse_visits

    return analyse_visits(
        patient.iter_visits(),
        patient_id=patient.patient_id,
        matches={(match.case_id, match.lesion_number): match.lesion_id for match in patient.matches},
        contour_sd_mm=contour_sd_mm,
    )


def load_case_pair(patient: PatientEntry, follow_up: FollowUp, protocol: Protocol) -> tuple[str, "CasePair"]:
    """Load the two visits of a patient's delta features, and return the later one's case_id with them."""
    from ..longitudinal.delta import CasePair, restrict_to_endpoint, select_endpoints

    endpoints = select_endpoints(follow_up, protocol)
    earlier, later = (
        restrict_to_endpoint(patient.get_visit_entry(endpoint.case_id).load(protocol), endpoint)
        for endpoint in endpoints
    )
    return endpoints[1].case_id, CasePair(earlier, later, endpoints[1].days - endpoints[0].days)


def _analyse_patient(
    patient: PatientEntry, contour_sd_mm: float, protocol: Protocol | None
) -> dict[str, object]:
    follow_up = analyse_patient_visits(patient, contour_sd_mm)
    result: dict[str, object] = {"follow_up": follow_up.to_dict()}
    if protocol is not None:
        from ..longitudinal.delta import extract_delta_features

        try:
            case_id, pair = load_case_pair(patient, follow_up, protocol)
            result |= {"case_id": case_id, "delta": extract_delta_features(pair, protocol).to_dict()}
        except InputError as error:
            result |= {"case_id": follow_up.visits[-1].case_id, "delta_error": error.to_dict()}
    return result


def _iter_delta_rows(run: CohortRun, protocol: Protocol) -> Iterator[CaseRow]:
    for patient, result in run.iter_results():
        if result is None:
            assert isinstance(patient, PatientEntry)
            yield CaseRow(
                patient.visits[-1].case_id, None, patient.patient_id, run.failed[patient.patient_id]
            )
        elif "delta" in result:
            yield CaseRow(
                result["case_id"], Features.from_dict(result["delta"], protocol), patient.patient_id
            )
        else:
            yield CaseRow(
                result["case_id"], None, patient.patient_id, str(InputError.from_dict(result["delta_error"]))
            )


def _check_directory(
    directory: Path,
    patient_ids: Collection[str],
    protocol: Protocol | None,
    overwrite: bool,
    input_paths: Sequence[PathLike],
) -> None:
    """Raise `InputError` if writing to `directory` would replace anything but these patients' results."""

    def has_same_patients(_: Path) -> bool:
        table = read_table(directory / tables.GROWTH_FILE, "growth table", key_columns=("patient_id",))
        return table.columns == tables.GROWTH_HEADER and is_same_cohort(
            table.get_text("patient_id"), patient_ids
        )

    def has_same_protocol(path: Path) -> bool:
        previous = read_provenance_protocol(path)
        return bool(
            previous and protocol and previous.fingerprint == protocol.fingerprint and has_same_patients(path)
        )

    check_output_directory(directory)
    for name in _OUTPUT_FILES:
        check_output_path(
            directory / name, overwrite=overwrite, is_same_job=has_same_patients, input_paths=input_paths
        )
    if protocol is not None:
        check_output_path(
            directory / tables.DELTA_FEATURES_FILE, overwrite=overwrite, is_same_job=has_same_protocol
        )


def _write_directory(
    directory: Path,
    iter_follow_ups: Callable[[], Iterable[FollowUp]],
    failed: Mapping[str, str],
    excluded_count: int,
) -> list[tables.GrowthRow]:
    """Write all files, replacing earlier ones only at the end, and return the rows of growth.csv."""
    from ..reports.follow_up_report import render_follow_up_report

    rows = [row for follow_up in iter_follow_ups() for row in tables.build_growth_rows(follow_up)]
    rows += [{"patient_id": patient_id, "error": message} for patient_id, message in failed.items()]
    with ExitStack() as stack:
        growth_path, lesions_path, details_path, report_path = (
            stack.enter_context(open_atomic_path(directory / name)) for name in _OUTPUT_FILES
        )
        write_rows(growth_path, tables.GROWTH_HEADER, (map(row.get, tables.GROWTH_HEADER) for row in rows))
        lesion_rows = (row for follow_up in iter_follow_ups() for row in tables.iter_lesion_rows(follow_up))
        write_rows(lesions_path, tables.LESIONS_HEADER, lesion_rows)
        tables.write_details(details_path, iter_follow_ups())
        report_path.write_text(
            render_follow_up_report(iter_follow_ups(), failed, excluded_count), encoding="utf-8"
        )
    return rows
