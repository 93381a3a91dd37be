"""Load a case from files or in-memory images."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Unpack, cast

from ...errors import InputError
from ...images.assembly import assemble_case
from ...images.case import Case
from ...images.case_inputs import MAX_READER_COUNT, get_reader_prefix
from ...images.phases import (
    is_phase,
    normalize_phase_keys,
    prefix_name,
    select_image_phases,
    select_mask_phase,
    select_reference_phase,
)
from ...images.segments.assignment import parse_role
from ...images.segments.recognition import infer_role_from_file_name, is_default_name
from ...images.segments.selection import Roles
from ...notes import Note
from ...protocol.settings import Protocol
from ..inputs import VolumeInput, attach_spacing, open_image, open_segmentation
from ..sources import ImageSource, SegmentationSource
from ..volumes.reader import get_volume_suffix
from .options import CaseOptions, normalize_case_options
from .reading import CaseSources, make_missing_segmentation_error, read_case_inputs, run_steps
from .role_plan import RoleSources, plan_roles

type ImageLike = VolumeInput | Mapping[str, VolumeInput] | None
type RoleMasksLike = VolumeInput | Mapping[str, VolumeInput | None]
type SegmentationLike = RoleMasksLike | Mapping[str, RoleMasksLike]
type ReadersLike = SegmentationLike | Sequence[SegmentationLike | None] | None
type SeriesLike = str | Mapping[str, str] | None


def load_case(
    image: ImageLike,
    segmentation: SegmentationLike,
    protocol: Protocol,
    *,
    roles: Roles | None = None,
    series: SeriesLike = None,
    second_reader: ReadersLike = None,
    **options: Unpack[CaseOptions],
) -> Case:
    """Read one examination, keeping only the part of each CT that the protocol can use.

    Parameters
    ----------
    image
        A path or an in-memory image, or a mapping of phase to either. If the protocol requires no CT, only
        the headers are read, to check that the masks fit.
    segmentation
        A path or an in-memory image; or a mapping of role to either; or a mapping of phase to any of those,
        in which the key "" serves the phases that are not named.
    roles
        For a role, its segment's name or label, or a list of them; None if it is not visible. Other roles are
        recognised from segment names and terminology.
    series
        The UID or number of the DICOM series to use, or a mapping of phase to that.
    second_reader
        Another reader's segmentation, or a list with one for each further reader.
    **options
        See `CaseOptions`.

    Raises
    ------
    InputError
        If the input cannot be measured.
    """
    sources = open_case_sources(
        image, segmentation, protocol, roles=roles, series=series, second_reader=second_reader, **options
    )
    return assemble_case(run_steps(read_case_inputs(sources, protocol, roles, **options)))


def open_case_sources(
    image: ImageLike,
    segmentation: SegmentationLike | None,
    protocol: Protocol | None = None,
    *,
    roles: Roles | None = None,
    series: SeriesLike = None,
    second_reader: ReadersLike = None,
    **options: Unpack[CaseOptions],
) -> CaseSources:
    """Open the segmentations and the image headers of one examination, with the arguments of `load_case`.

    With a `protocol`, only the inputs that it uses are opened. Without one, all are, and `segmentation` may
    be None.
    """
    if (spacing_mm := options.get("spacing_mm")) is not None:
        image, segmentation, second_reader = attach_spacing([image, segmentation, second_reader], spacing_mm)
    opener = _CaseOpener(protocol, roles, normalize_case_options(options))
    readers = [
        {} if inputs is None else opener.open_reader(inputs, get_reader_prefix(index))
        for index, inputs in enumerate([segmentation, *_list_other_readers(second_reader, segmentation)])
    ]
    if protocol is not None and not readers[0]:
        raise make_missing_segmentation_error()
    if images := opener.open_images(image, series, readers[0]):
        return CaseSources(images, readers)
    try:
        return CaseSources({}, readers, opener.open_unmeasured_images(image, series, readers[0]))
    except InputError as error:  # No value depends on this image.
        message = f"The segmentation was not checked against the CT, which could not be opened. {error}"
        return CaseSources({}, readers, notes=[Note("image_unchecked", message)])


def _list_other_readers(
    second_reader: ReadersLike, segmentation: SegmentationLike | None
) -> list[SegmentationLike | None]:
    if second_reader is None:
        return []
    readers = (
        list(second_reader)
        if isinstance(second_reader, list | tuple)
        else [cast("SegmentationLike", second_reader)]
    )
    if len(readers) >= MAX_READER_COUNT:
        raise InputError(
            f"There are {len(readers) + 1} readers, over the limit of {MAX_READER_COUNT}",
            code="limit_exceeded",
            remedy="compare fewer at a time",
            parameter="second_reader",
        )
    if isinstance(segmentation, Mapping) and len(segmentation) == 1:
        # A single input stands for the same one role, or phase, as the first reader's.
        return [
            inputs if inputs is None or isinstance(inputs, Mapping) else dict.fromkeys(segmentation, inputs)
            for inputs in readers
        ]
    return readers


class _CaseOpener:
    """The steps of `open_case_sources`. An input that serves several roles is opened once."""

    def __init__(self, protocol: Protocol | None, roles: Roles | None, options: CaseOptions) -> None:
        self.protocol = protocol
        self.roles = roles
        self.options = options
        self.segmentations: dict[object, SegmentationSource] = {}

    def open_reader(self, segmentation: SegmentationLike, prefix: str) -> dict[str, RoleSources]:
        has_phases = isinstance(segmentation, Mapping) and any(map(is_phase, segmentation))
        inputs = normalize_phase_keys(
            cast("Mapping[str, RoleMasksLike]", segmentation if has_phases else {"": segmentation})
        )
        if self.protocol is not None and inputs:
            phases = (select_mask_phase(key, inputs, self.protocol) for key in self.protocol.phase_keys)
            inputs = {phase: inputs[phase] for phase in phases}
        return {phase: self._open_phase(value, prefix_name(phase, prefix)) for phase, value in inputs.items()}

    def _open_phase(self, inputs: RoleMasksLike, prefix: str) -> RoleSources:
        if not isinstance(inputs, Mapping):
            return {"": self._open_segmentation(inputs, prefix_name("segmentation", prefix))}
        role_inputs = {parse_role(role): value for role, value in inputs.items()}
        return {
            role: None
            if value is None
            else self._open_segmentation(value, prefix_name(f"{role} mask", prefix))
            for role, value in role_inputs.items()
        }

    def _open_segmentation(self, value: VolumeInput, description: str) -> SegmentationSource:
        key = _get_input_key(value)
        if key not in self.segmentations:
            channel = self.options.get("label_channel")
            # PyRadiomics reads one layer. A role's segment may be in any.
            if (
                channel is None
                and self.protocol is not None
                and self.protocol.label is not None
                and not self.roles
            ):
                channel = self.protocol.label_channel
            self.segmentations[key] = apply_file_name_role(open_segmentation(value, description, channel))
        return self.segmentations[key]

    def open_images(
        self, image: ImageLike, series: SeriesLike, reader: Mapping[str, RoleSources]
    ) -> dict[str, ImageSource]:
        inputs = normalize_phase_keys(image if isinstance(image, Mapping) else {"": image})
        if not self._requires_images(bool(inputs)):
            return {}
        segmentations = {phase: self._narrow_sources(sources) for phase, sources in reader.items()}
        phases = self._select_phases(inputs, next(iter(segmentations.values()), []))
        series_by_phase = normalize_phase_keys(series if isinstance(series, Mapping) else {"": series})
        images = {}
        for key, phase in phases.items():
            description = prefix_name("image", key)
            image_segmentations = [
                source
                for mask_phase, sources in segmentations.items()
                if select_reference_phase(mask_phase, phases) == key
                for source in sources
            ]
            selected_series = series_by_phase.get(phase) or series_by_phase.get("")
            images[phase] = open_image(inputs[phase], description, selected_series, image_segmentations)
            if _get_input_key(inputs[phase]) in self.segmentations and not images[phase].series_uid:
                raise InputError(
                    f"The {description} and the segmentation are the same",
                    code="swapped_inputs",
                    remedy="give the CT as the image",
                    parameter="image",
                )
        return images

    def open_unmeasured_images(
        self, image: ImageLike, series: SeriesLike, reader: Mapping[str, RoleSources]
    ) -> list[ImageSource]:
        """Open the header of every image, for a protocol that requires none."""
        inputs = normalize_phase_keys(image if isinstance(image, Mapping) else {"": image})
        if not inputs or self.protocol is None or self.protocol.requires_image:
            return []
        segmentations = [source for sources in reader.values() for source in self._narrow_sources(sources)]
        series_by_phase = normalize_phase_keys(series if isinstance(series, Mapping) else {"": series})
        return [
            open_image(
                value,
                prefix_name("image", phase),
                series_by_phase.get(phase) or series_by_phase.get(""),
                segmentations,
            )
            for phase, value in inputs.items()
        ]

    def _requires_images(self, has_images: bool) -> bool:
        if self.protocol is None or self.protocol.requires_image:
            return True
        uses_image_grid = any(source.uses_image_grid for source in self.segmentations.values())
        return has_images and (uses_image_grid or self.options.get("mask_alignment") == "index")

    def _narrow_sources(self, sources: RoleSources) -> list[SegmentationSource]:
        """Return the inputs with the references of the segments to be measured, which select the series."""
        distinct_sources = list(dict.fromkeys(filter(None, sources.values())))
        if self.protocol is not None:
            with suppress(InputError):  # `read_case_inputs` raises it again, naming the phase and reader.
                plan = plan_roles(sources, self.roles, self.protocol, self.options, "segmentation")
                return [plan.narrow_source(source) for source in distinct_sources]
        return distinct_sources

    def _select_phases(
        self, inputs: Mapping[str, VolumeInput], segmentations: Sequence[SegmentationSource]
    ) -> dict[str, str]:
        """Map each phase key whose image must be opened to its key in `inputs`."""
        if self.protocol is None:
            return {phase: phase for phase in inputs}
        series_uids = {source.series_uid for source in segmentations} - {""}
        if len(inputs) > 1 and not self.protocol.phases and series_uids:
            # A protocol that names no phase takes the series that the segmentation references.
            for phase, value in inputs.items():
                if (
                    open_image(value, prefix_name("image", phase), None, segmentations).series_uid
                    in series_uids
                ):
                    return {"": phase}
        return select_image_phases(inputs, self.protocol)


def apply_file_name_role(source: SegmentationSource) -> SegmentationSource:
    """Give the single, unnamed segment of a file such as pancreas.nrrd the role in the file's name."""
    if source.file is None or len(source.segments) != 1 or not is_default_name(source.segments[0].name):
        return source
    stem = source.file.name[: -len(get_volume_suffix(source.file)) or None]
    role = infer_role_from_file_name(stem)
    return (
        replace(source, segments=[replace(source.segments[0], alias=role.replace("_", " "))])
        if role
        else source
    )


def _get_input_key(value: object) -> object:
    return os.path.abspath(value) if isinstance(value, str | os.PathLike) else id(value)  # noqa: PTH100
