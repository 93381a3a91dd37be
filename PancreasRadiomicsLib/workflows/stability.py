"""The stability analysis of one case."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ..cohort.feature_writer import DEFAULT_CASE_ID
from ..cohort.outputs import hash_source_data
from ..cohort.stability_tables import REPORT_FILE
from ..files import PathLike
from ..images.case import Case
from ..images.segments.selection import Roles
from ..io.cases.options import CaseOptions
from ..perturbation.families.readers import MAX_READER_COUNT, add_readers, get_reader_name
from ..perturbation.result import CaseStability
from ..perturbation.thumbnail import create_contour_thumbnail
from ..perturbation.variants import add_case_readers, build_variants, list_variant_names
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.settings import Protocol
from ..reports.stability_report import StabilityReportData
from ..results import ProgressCallback
from .concurrent_loading import load_during_start_up
from .stability_output import AnalysedCase, check_stability_directory, write_stability_directory

if TYPE_CHECKING:
    from ..io.cases.loading import ImageLike, SegmentationLike

_REPORT_MODULES = ("matplotlib.figure", "jinja2")


def stability(
    image: "ImageLike",
    segmentation: "SegmentationLike",
    protocol: ProtocolLike = "whole-pancreas",
    *,
    roles: Roles | None = None,
    series: str | None = None,
    second_reader: "SegmentationLike | Sequence[SegmentationLike | None] | None" = None,
    seed: int = 0,
    out: PathLike | None = None,
    case_id: str = DEFAULT_CASE_ID,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> CaseStability:
    """Extract one case's features under each of the protocol's perturbations.

    Parameters
    ----------
    image, segmentation, protocol, roles, series
        As for `extract`.
    second_reader : optional
        Another reader's segmentation, in any form that `segmentation` accepts, or a list for several readers.
        They are compared under any protocol.
    seed : int
        Together with the case's voxels, it determines the noise and the random contours.
    out : path, optional
        A directory for the values, each feature's range and a report.
    case_id : str
        The name of the case in those files.
    overwrite : bool
        Whether to replace files in `out` that are not results for the same image and features.
    progress : callable, optional
        Called with the steps done, the total and a description. An exception from it cancels the analysis.
    **case_options
        As for `extract`.

    Returns
    -------
    CaseStability
        `spread()` gives each feature's range in each family, and `mask_agreements` the overlap of the masks.
        An intraclass correlation needs a cohort: see `stability_cohort`.

    Raises
    ------
    InputError
        If the inputs cannot be measured, there is neither a perturbation nor a second reader, or `out` holds
        other results.

    Examples
    --------
    >>> files = "phantoms/phantom-01/venous.nrrd", "phantoms/phantom-01/segmentation.seg.nrrd"
    >>> result = pr.stability(*files, "ipmn-risk")
    >>> volume = result.spread()["active-contour"]["lesion_original_shape_VoxelVolume"]
    >>> volume.low < volume.high
    True
    """
    from ..io.cases.loading import load_case

    protocol = load_protocol(protocol)
    list_variant_names(protocol if second_reader is None else add_readers(protocol, 2))
    load = partial(
        load_case,
        image,
        segmentation,
        protocol,
        roles=roles,
        series=series,
        second_reader=second_reader,
        **case_options,
    )
    with load_during_start_up(load, protocol, () if out is None else _REPORT_MODULES) as case:
        if out is not None:
            check_stability_directory(
                Path(out), protocol, [case_id], _hash_case(case.input_hashes), overwrite=overwrite
            )
        analysed = analyse_case(case, protocol, seed, case_id, progress)
    if out is not None:
        _write_case(Path(out), analysed)
    return analysed.result


def analyse_case(
    case: Case, protocol: Protocol, seed: int, case_id: str, progress: ProgressCallback | None = None
) -> AnalysedCase:
    """Extract every variant of `case`, and create the thumbnail of its contours."""
    from ..perturbation.case_analysis import compute_case_stability

    variants = build_variants(case, add_case_readers(case, protocol), seed)
    result = compute_case_stability(case, protocol, seed, progress, variants=variants)
    return AnalysedCase(case_id, result, create_contour_thumbnail(case, protocol, variants))


def write_stability(
    out: PathLike, result: CaseStability, *, case_id: str = DEFAULT_CASE_ID, overwrite: bool = False
) -> Path:
    """Write one case's result as a stability directory, and return the path of its report."""
    source = _hash_case(result.features.input_hashes)
    check_stability_directory(Path(out), result.features.protocol, [case_id], source, overwrite=overwrite)
    _write_case(Path(out), AnalysedCase(case_id, result))
    return Path(out) / REPORT_FILE


def _write_case(directory: Path, case: AnalysedCase) -> None:
    # A result restored from a scene has the protocol without the family that its readers added.
    variant_names = {name for _, name in case.result.variants}
    reader_count = 1 + sum(
        get_reader_name(number) in variant_names for number in range(2, MAX_READER_COUNT + 1)
    )
    features = case.result.features
    report_data = StabilityReportData(add_readers(features.protocol, reader_count), case.result.seed)
    write_stability_directory(
        directory, lambda: [case], report_data, source=_hash_case(features.input_hashes)
    )


def _hash_case(input_hashes: Mapping[str, str]) -> str:
    """Identify a case by its images, so that it stays the same job after its masks are edited."""
    image_hashes = [digest for name, digest in input_hashes.items() if name.startswith("image")]
    return hash_source_data(sorted(image_hashes or input_hashes.values()))
