"""Extract the features of one case: as a whole, lesion by lesion, or segment by segment."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

from ...errors import InputError, make_unknown_name_error
from ...features.extraction import extract_case
from ...images.case import Case
from ...images.segments.selection import Roles, Segment, get_segment_number
from ...io.cases.loading import ImageLike, ReadersLike, SegmentationLike, SeriesLike, load_case
from ...io.cases.options import CaseOptions
from ...io.inputs import VolumeInput
from ...protocol.loading import ProtocolLike, load_protocol
from ...protocol.settings import Protocol
from ...results import Features, ProgressCallback
from ...roles import parse_region

ENGINES = ("native", "pyradiomics")

type Extractor = Callable[[Case, Protocol], Features]


def extract(
    image: ImageLike,
    segmentation: SegmentationLike,
    protocol: ProtocolLike = "whole-pancreas",
    *,
    roles: Roles | None = None,
    series: SeriesLike = None,
    second_reader: ReadersLike = None,
    engine: str = "native",
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> Features:
    """Compute the features of one case.

    Parameters
    ----------
    image : path, image, mapping or None
        The CT: a file, a DICOM directory, a SimpleITK or nibabel image, or a numpy array with `spacing_mm`.
        Several phases are a mapping of phase to CT. None is valid for a protocol that needs no CT.
    segmentation : path, image or mapping
        One segmentation that holds every structure, or a mapping of role to mask, as in `{"pancreas": mask}`.
    protocol : str, path, dict or Protocol, optional
        The name of a bundled protocol, a protocol file, or PyRadiomics parameters.
    roles : mapping, optional
        The segment name or label of each role that is not recognised by name. None means "not visible".
    series : str or mapping, optional
        The UID or number of the series to read from a DICOM directory that holds several.
    second_reader : path, image or mapping, optional
        Another reader's segmentation. Only `stability` measures it.
    engine : {"native", "pyradiomics"}, optional
        With "pyradiomics", PyRadiomics computes the features that it has.
    progress : callable, optional
        Called with the number of finished steps, the total, and a description.
    **case_options
        `label_convention`, `label`, `label_channel`, `mask_alignment`, `same_study` and `spacing_mm`, which
        the manual's page on inputs explains.

    Returns
    -------
    Features
        A mapping of column name to value. An undefined feature is NaN, with its reason in `.reasons`.
        `.notes` holds the quality notes. Of several lesions, `.lesion_columns` says which are described.

    Raises
    ------
    InputError
        If an input cannot be read or measured. The message gives the cause and the remedy.

    Examples
    --------
    >>> directory = "phantoms/phantom-01"
    >>> features = pr.extract(f"{directory}/venous.nrrd", f"{directory}/segmentation.seg.nrrd", "ipmn-risk")
    >>> 0 < features["lesion_original_rif_EBF"] < 1
    True
    """
    extractor = get_extractor(engine, progress)
    protocol = load_protocol(protocol)
    case = load_case(
        image, segmentation, protocol, roles=roles, series=series, second_reader=second_reader, **case_options
    )
    return extractor(case, protocol)


def extract_lesions(
    image: ImageLike,
    segmentation: SegmentationLike,
    protocol: ProtocolLike,
    *,
    roles: Roles | None = None,
    series: SeriesLike = None,
    engine: str = "native",
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> dict[str, Features]:
    """Compute the features of each lesion of one case. A lesion is a connected component of a lesion segment.

    Parameters
    ----------
    image, segmentation, protocol, roles, series, engine, progress, **case_options
        As for `extract`.

    Returns
    -------
    dict of str to Features
        By `lesion_id`, of which "1" is the largest. Features of the gland and ducts are the same in each.
        `Features.lesion_columns` gives each lesion's location.

    Raises
    ------
    InputError
        As `extract` does, or if the protocol measures no lesion.

    Examples
    --------
    >>> lesions = pr.extract_lesions(None, "phantoms/phantom-01/segmentation.seg.nrrd", "ipmn-fukuoka-2017")
    >>> list(lesions)
    ['1']
    """
    protocol = load_protocol(protocol)
    check_lesion_protocol(protocol)
    case = load_case(image, segmentation, protocol, roles=roles, series=series, **case_options)
    return extract_case_lesions(case, protocol, engine, progress)


def extract_segments(
    image: ImageLike,
    segmentation: VolumeInput,
    protocol: ProtocolLike,
    *,
    segments: Sequence[str | int] | None = None,
    series: SeriesLike = None,
    engine: str = "native",
    **case_options: Unpack[CaseOptions],
) -> dict[str | int, Features | InputError]:
    """Compute the protocol's features on every segment, whether or not it has a role.

    Parameters
    ----------
    image, segmentation, protocol, series, engine, **case_options
        As for `extract`.
    segments : list of str or int, optional
        The names or labels of the segments to measure; by default, all.

    Returns
    -------
    dict
        By segment name, or by number where a name is missing or repeated: the `Features`, whose region is
        `roi`, or the `InputError` for which that segment could not be measured.

    Raises
    ------
    InputError
        If the image or the segmentation cannot be read.

    Examples
    --------
    >>> directory = "phantoms/phantom-01"
    >>> parameters = {"imageType": {"Original": {}}, "featureClass": {"firstorder": ["Mean"]}}
    >>> files = f"{directory}/venous.nrrd", f"{directory}/segmentation.seg.nrrd"
    >>> results = pr.extract_segments(*files, parameters)
    >>> round(results["Pancreas"]["roi_original_firstorder_Mean"], -2)
    100.0
    """
    results = list(
        iter_segment_features(
            image,
            segmentation,
            load_protocol(protocol),
            segments=segments,
            series=series,
            engine=engine,
            **case_options,
        )
    )
    measured_segments = [segment for segment, _ in results]
    name_counts = Counter(segment.name for segment in measured_segments if segment.name)
    return {
        segment.name
        if name_counts[segment.name] == 1
        else get_segment_number(measured_segments, index): result
        for index, (segment, result) in enumerate(results)
    }


def iter_segment_features(
    image: ImageLike,
    segmentation: VolumeInput,
    protocol: Protocol,
    *,
    segments: Sequence[str | int] | None = None,
    series: SeriesLike = None,
    engine: str = "native",
    **case_options: Unpack[CaseOptions],
) -> Iterator[tuple[Segment, Features | InputError]]:
    """Yield each segment with its features, or with the error that prevented measuring it."""
    from ...io.cases.segments import load_segment_cases, make_segment_protocol

    extractor = get_extractor(engine)
    segment_protocol = make_segment_protocol(protocol)
    for segment, case in load_segment_cases(
        image, segmentation, segment_protocol, segments, series=series, **case_options
    ):
        try:
            yield segment, case if isinstance(case, InputError) else extractor(case, segment_protocol)
        except InputError as error:
            yield segment, error


def get_extractor(engine: str, progress: ProgressCallback | None = None) -> Extractor:
    """Return the function with which `engine` extracts a case."""
    if engine not in ENGINES:
        raise make_unknown_name_error("engine", engine, ENGINES, "engine")
    if engine == "native":
        return partial(extract_case, progress=progress)
    from ...features.pyradiomics_engine import extract_with_pyradiomics

    return extract_with_pyradiomics


def check_lesion_protocol(protocol: Protocol) -> None:
    """Raise `InputError` if `protocol` has no features that differ between the lesions of a case."""
    if not any(map(_is_lesion_region, protocol.regions)):
        raise InputError(
            f"The protocol '{protocol.name}' measures no lesion",
            code="invalid_value",
            remedy="use a protocol that has the region lesion",
            parameter="protocol",
            value=protocol.name,
        )


def extract_case_lesions(
    case: Case, protocol: Protocol, engine: str = "native", progress: ProgressCallback | None = None
) -> dict[str, Features]:
    """Extract each lesion of a loaded case. The regions that all lesions share are computed once."""
    from ...images.lesions import split_lesions

    extractor = get_extractor(engine)
    lesion_cases = split_lesions(case)
    results: dict[str, Features] = {}
    lesion_protocol = _restrict_to_lesion_regions(protocol) if lesion_cases else protocol
    for lesion_id, lesion_case in lesion_cases.items():
        if progress:
            progress(len(results), len(lesion_cases), f"Lesion {lesion_id}")
        if results:
            first_features = next(iter(results.values()))
            results[lesion_id] = _add_shared_features(extractor(lesion_case, lesion_protocol), first_features)
        else:
            results[lesion_id] = extractor(lesion_case, protocol)
    return results


def _is_lesion_region(region: str) -> bool:
    return parse_region(region).defining in ("lesion", "nodule")


def _restrict_to_lesion_regions(protocol: Protocol) -> Protocol:
    feature_sets = [
        replace(feature_set, regions=regions)
        for feature_set in protocol.features
        if (regions := tuple(filter(_is_lesion_region, feature_set.regions)))
    ]
    return replace(protocol, features=tuple(feature_sets))


def _add_shared_features(lesion_features: Features, full_features: Features) -> Features:
    """Complete one lesion's features with the other regions' values and notes from `full_features`."""
    shared_reasons = [name for name in full_features.reasons if name not in lesion_features]
    shared_notes = [
        note for note in full_features.notes if note.regions and not any(map(_is_lesion_region, note.regions))
    ]
    return replace(
        lesion_features,
        protocol=full_features.protocol,
        feature_values={**full_features.feature_values, **lesion_features.feature_values},
        reasons={name: full_features.reasons[name] for name in shared_reasons}
        | dict(lesion_features.reasons),
        reason_codes={name: full_features.reason_codes[name] for name in shared_reasons}
        | dict(lesion_features.reason_codes),
        notes=tuple(dict.fromkeys((*lesion_features.notes, *shared_notes))),
    )
