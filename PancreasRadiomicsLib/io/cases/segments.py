"""Load any segments of a segmentation, with or without a role, as one case each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Unpack

from ...errors import InputError, Parameter
from ...images.assembly import assemble_case
from ...images.case import Case
from ...images.geometry import Box, Grid, Patch, Volume
from ...images.segments.redaction import quote_segment_name
from ...images.segments.selection import Segment, SegmentKey, find_segment, format_segments
from ...protocol.settings import FeatureSet, Protocol
from ...roles import parse_region
from ..inputs import VolumeInput
from ..sources import ImageSource, SegmentationSource
from .loading import ImageLike, SeriesLike, open_case_sources
from .options import CaseOptions
from .reading import CaseSources, read_case_inputs, run_steps


def make_segment_protocol(protocol: Protocol) -> Protocol:
    """Return the protocol that computes, on the region `roi`, what `protocol` computes on its first region.

    Rims, shells and cores of that region become those of `roi`, unless they are limited to the gland.
    """
    base_name = protocol.regions[0].partition("-")[0]
    feature_sets: list[FeatureSet] = []
    for features in protocol.features:
        regions = tuple(
            "roi" + name.removeprefix(base_name)
            for name in features.regions
            if name.partition("-")[0] == base_name and not parse_region(name).within
        )
        if regions:
            feature_sets.append(replace(features, regions=regions))
    return replace(
        protocol, features=tuple(feature_sets), required_roles=("roi",), label=None, perturbations=()
    )


def load_segment_cases(
    image: ImageLike,
    segmentation: VolumeInput,
    protocol: Protocol,
    segments: Sequence[SegmentKey] | None = None,
    *,
    series: SeriesLike = None,
    **options: Unpack[CaseOptions],
) -> Iterator[tuple[Segment, Case | InputError]]:
    """Yield each segment with its case, or with the error that rejects that segment alone.

    Parameters
    ----------
    protocol
        A result of `make_segment_protocol`.
    segments
        Names, IDs or labels. By default, every segment.

    Raises
    ------
    InputError
        If an input cannot be opened, or one of `segments` is absent.
    """
    sources = open_case_sources(image, {"roi": segmentation}, protocol, series=series, **options)
    source = sources.readers[0][""]["roi"]
    assert source is not None
    indices = _find_indices(source, segments)
    images = (
        {phase: _cache_image(image) for phase, image in sources.images.items()}
        if len(indices) > 1
        else sources.images
    )
    for index in indices:
        try:
            segment_sources = CaseSources(images, [{"": {"roi": _isolate_segment(source, index)}}])
            yield (
                source.segments[index],
                assemble_case(run_steps(read_case_inputs(segment_sources, protocol, **options))),
            )
        except InputError as error:
            yield source.segments[index], error


def _find_indices(source: SegmentationSource, keys: Sequence[SegmentKey] | None) -> list[int]:
    if keys is None:
        return list(range(len(source.segments)))
    indices = []
    for key in keys:
        index = find_segment(source.segments, key)
        if index is None:
            raise InputError(
                f"The segmentation has no segment {quote_segment_name(key)}, but contains "
                f"{format_segments(source.segments)}",
                code="segment_absent",
                remedy=("correct ", Parameter("segments")),
                parameter="segments",
            )
        indices.append(index)
    return list(dict.fromkeys(indices))


def _isolate_segment(source: SegmentationSource, index: int) -> SegmentationSource:
    if source.open_segment:
        return replace(source.open_segment(index), file=None)

    def read_mask(_: int, grid: Grid | None) -> Volume:
        return source.read_mask(index, grid)

    # Without a file, the digest covers this segment's voxels, and the file is not hashed once a segment.
    selection = source.select([index])
    return replace(selection, segments=[source.segments[index]], read_mask=read_mask, file=None, locator=None)


def _cache_image(image: ImageSource) -> ImageSource:
    """Decode the image once for all segments, since their crops may cover all of it."""
    voxels = image.read(image.grid.box)

    def read(box: Box) -> Patch:
        return voxels.crop(box)

    return replace(image, read=read, file=None)
