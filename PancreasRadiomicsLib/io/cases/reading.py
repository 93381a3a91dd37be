"""Read a case's masks and image crops from opened sources, whether files or nodes of a Slicer scene.

`read_case_inputs` is a generator, so that sources may read in steps: a `read` or `read_mask` that returns a
generator is delegated to, which lets Slicer redraw between slabs.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Unpack

from ...errors import InputError, Parameter
from ...images.case import compute_required_box
from ...images.case_inputs import (
    CaseInputs,
    ImageCrop,
    LesionContext,
    RoleMasks,
    check_mask_is_inside,
    get_reader_hash_name,
    get_reader_prefix,
    make_empty_mask_error,
    select_protocol_masks,
)
from ...images.geometry import Array, Grid, Volume
from ...images.limits import check_grid, check_orthogonal
from ...images.masks import (
    crop_mask,
    intersect_patches,
    make_empty_mask,
    map_mask_to_grid,
    merge_masks,
    transform_mask,
)
from ...images.phases import (
    normalize_phase_keys,
    prefix_name,
    select_image_phases,
    select_mask_phase,
    select_reference_phase,
)
from ...images.segments.assignment import get_protocol_roles, make_ambiguous_role_error, make_unsegmented_note
from ...images.segments.selection import Roles, get_segment_number
from ...notes import Note
from ...protocol.settings import Protocol
from ...roles import parse_region
from ..read_errors import translate_read_errors
from ..sources import ImageSource, SegmentationSource, compute_file_digest
from .consistency import check_mask_position, check_phase_sources, is_same_grid, make_default_geometry_note
from .options import CaseOptions, normalize_case_options
from .role_plan import RolePlan, RoleSources, SegmentSet, plan_roles

type Steps[T] = Generator[None, None, T]

#: Two lesion segments that share more than this fraction of the smaller one are versions of one lesion.
_MAX_LESION_OVERLAP = 0.5


@dataclass(frozen=True, eq=False)
class CaseSources:
    """The opened inputs of one examination.

    Attributes
    ----------
    images
        By the phase that the user stated; "" is an image of unspecified phase.
    readers
        For each reader, the segmentations by phase; the key "" serves the phases that are not named. A
        further reader that the case lacks is {}.
    unmeasured_images
        Images that a protocol which requires no CT does not measure. The masks must fit one of them, or of
        `images`.
    notes
        On opening the inputs.
    """

    images: Mapping[str, ImageSource]
    readers: Sequence[Mapping[str, RoleSources]] = field(default_factory=list)
    unmeasured_images: Sequence[ImageSource] = ()
    notes: Sequence[Note] = ()


def read_case_inputs(
    sources: CaseSources,
    protocol: Protocol,
    roles: Roles | None = None,
    *,
    crop: bool = True,
    **options: Unpack[CaseOptions],
) -> Steps[CaseInputs]:
    """Assign the roles, check that the inputs belong together, and read the voxels.

    With `crop`, only the part of each CT that `protocol` can read is kept. Pass the result to
    `assembly.assemble_case`.
    """
    return (yield from _CaseReader(sources, protocol, roles, normalize_case_options(options)).read(crop))


def run_steps[T](steps: Steps[T]) -> T:
    """Exhaust a generator, and return its return value."""
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        result: T = stop.value
        return result


def make_missing_segmentation_error() -> InputError:
    return InputError(
        "No segmentation was given",
        code="missing_input",
        remedy=("add ", Parameter("segmentation")),
        parameter="segmentation",
    )


def _delegate[T](result: T | Steps[T]) -> Steps[T]:
    if isinstance(result, Generator):
        return (yield from result)
    return result


class _CaseReader:
    """The steps of `read_case_inputs`, and the notes and digests that they collect."""

    def __init__(
        self, sources: CaseSources, protocol: Protocol, roles: Roles | None, options: CaseOptions
    ) -> None:
        self.protocol = protocol
        self.roles = roles
        self.options = options
        self.readers = [normalize_phase_keys(reader) for reader in sources.readers]
        if not self.readers or not self.readers[0]:
            raise make_missing_segmentation_error()
        images = normalize_phase_keys(sources.images)
        #: For each key of `self.images`, the phase that the user stated.
        self.stated_phases = (
            select_image_phases(images, protocol)
            if protocol.requires_image
            else {phase: phase for phase in images}
        )
        self.images = {key: images[phase] for key, phase in self.stated_phases.items()}
        self.unmeasured_images = (
            [] if protocol.requires_image else [*images.values(), *sources.unmeasured_images]
        )
        self.notes = list(sources.notes)
        self.hashes: dict[str, str] = {}
        self.lesion_contexts: dict[str, LesionContext] = {}
        #: The grid of the first reader's segmentation in each phase.
        self.mask_grids: dict[str, Grid] = {}
        self.corrections: dict[SegmentationSource, Array | None] = {}

    def read(self, crop: bool) -> Steps[CaseInputs]:
        if self.protocol.requires_image:
            self._check_images()
        readers = []
        for index, reader in enumerate(self.readers):
            readers.append((yield from self._read_reader(index, reader)) if reader else {})
        if self.protocol.requires_image:
            images = {}
            for key, phase in self.stated_phases.items():
                images[phase] = yield from self._read_image(key, readers, crop)
        else:
            images = {phase: ImageCrop(grid, None) for phase, grid in self.mask_grids.items()}
        scan_dates = [image.scan_date for image in self.images.values() if image.scan_date]
        return CaseInputs(
            self.protocol,
            images,
            readers[0],
            tuple(readers[1:]),
            tuple(self.notes),
            self.lesion_contexts,
            self.hashes,
            min(scan_dates).isoformat() if scan_dates else "",
        )

    def _check_images(self) -> None:
        for key, image in self.images.items():
            check_grid(image.grid, prefix_name("image", key))
            check_orthogonal(image.grid, prefix_name("image", key))
            required_phase = key or next(iter(self.protocol.phases), "")
            notes = [
                *image.notes,
                *image.check_phase(required_phase, is_stated=bool(self.stated_phases[key])),
            ]
            if image.has_default_geometry:
                notes.append(make_default_geometry_note(prefix_name("image", key)))
            self.notes += [replace(note, phase=key) for note in notes]
        self.notes += check_phase_sources(self.images, same_study=bool(self.options.get("same_study")))

    def _read_reader(self, index: int, reader: Mapping[str, RoleSources]) -> Steps[dict[str, RoleMasks]]:
        """Return one reader's masks, by phase and role."""
        prefix = get_reader_prefix(index)
        masks = {}
        keys = self.protocol.phase_keys
        for stated_phase in dict.fromkeys(select_mask_phase(key, reader, self.protocol) for key in keys):
            sources = reader[stated_phase]
            description = prefix_name(prefix_name("segmentation", stated_phase), prefix)
            plan = plan_roles(sources, self.roles, self.protocol, self.options, description)
            self.notes += plan.notes
            narrowed = {source: plan.narrow_source(source) for source in sources.values() if source}
            narrowed |= {source: source for source in plan.open_segment_files()}
            phase = self._infer_mask_phase(list(narrowed.values())) if list(reader) == [""] else stated_phase
            image = self.images[select_reference_phase(phase, self.images)] if self.images else None
            for role, source in sources.items():
                if source is not None:
                    self._hash_file(source, description, get_reader_hash_name(index), stated_phase, role)
                    if source.grid is not None and not index:
                        self.mask_grids.setdefault(phase, source.grid)
            for source, selection in narrowed.items():
                self.corrections[source] = self._check_source(selection, image, phase, description)
            masks[phase], context = yield from self._read_masks(
                plan, image, prefix_name(stated_phase, prefix)
            )
            if self.unmeasured_images:
                self._check_unmeasured_images(list(narrowed.values()), masks[phase], description)
            if not index:
                self.lesion_contexts[phase] = context
        return select_protocol_masks(masks, self.protocol, prefix)

    def _infer_mask_phase(self, segmentations: Sequence[SegmentationSource]) -> str:
        """Return the one phase whose DICOM series or grid a segmentation of unspecified phase has, or ""."""
        if len(self.images) < 2 or not self.protocol.requires_image:
            return ""
        series_uids = {source.series_uid for source in segmentations} - {""}
        phases = [key for key, image in self.images.items() if image.series_uid in series_uids]
        if len(phases) == 1:
            return phases[0]
        grids = [source.grid for source in segmentations if source.grid]
        phases = [
            key for key, image in self.images.items() if any(is_same_grid(grid, image.grid) for grid in grids)
        ]
        return (
            ""
            if not phases or select_reference_phase("", self.images) in phases
            else select_reference_phase("", phases)
        )

    def _check_source(
        self, source: SegmentationSource, image: ImageSource | None, phase: str, description: str
    ) -> Array | None:
        """Check a segmentation against its image, and return the correction of its position, if any."""
        self.notes += source.notes
        alignment = self.options.get("mask_alignment")
        if image is not None and (self.protocol.requires_image or alignment == "index"):
            image_phase = self.stated_phases[select_reference_phase(phase, self.images)]
            image_phases = (image_phase,) if image_phase else self.protocol.phases
            # The user stated that these masks belong to another phase, whose grid may well differ.
            is_other_phase = phase and image_phases and phase not in image_phases
            position = check_mask_position(
                source, image, description, alignment or ("position" if is_other_phase else None)
            )
            self.notes += position.notes
            return position.correction
        if source.has_default_geometry:
            self.notes.append(make_default_geometry_note(description))
        return None

    def _check_unmeasured_images(
        self, segmentations: Sequence[SegmentationSource], masks: RoleMasks, description: str
    ) -> None:
        """Raise the first image's `InputError` if the segmentation belongs to none of the images."""
        errors = []
        for image in self.unmeasured_images:
            try:
                for source in segmentations:
                    check_mask_position(source, image, description, self.options.get("mask_alignment"))
                for role, mask in masks.items():
                    check_mask_is_inside(map_mask_to_grid(mask, image.grid).fraction_outside, role, "image")
            except InputError as error:
                errors.append(error)
            else:
                return
        raise errors[0]

    def _read_masks(
        self, plan: RolePlan, image: ImageSource | None, prefix: str
    ) -> Steps[tuple[RoleMasks, LesionContext]]:
        grid = image.grid if image else None
        masks = {
            role: make_empty_mask()
            for role in get_protocol_roles(self.protocol)
            if role in plan.optional_roles
        }
        context = LesionContext()
        empty_roles = []
        for role, segments in plan.segment_sets.items():
            segment_masks = yield from self._read_segments(segments, grid)
            mask = merge_masks(segment_masks.values())
            if mask.array.size:
                masks[role] = mask
                if role == "lesion":
                    context = _describe_lesion_segments(
                        segments, segment_masks, mask, role in plan.selected_roles
                    )
            elif role not in plan.optional_roles:
                empty_roles.append(role)
        for role in empty_roles:
            if role in self.protocol.required_roles or not any(mask.array.size for mask in masks.values()):
                raise make_empty_mask_error(role, prefix_name(role, prefix))
            self.notes.append(self._make_empty_segment_note(role, prefix))
        if plan.pancreas is not None:
            with suppress(InputError):  # The protocol does not measure the pancreas, so it may be unusable.
                source, indices = plan.pancreas
                # This raises if the pancreas has another frame of reference than the measured segments.
                source.select([*(plan.narrow_source(source).selected_indices or ()), *indices])
                segment_masks = yield from self._read_segments(plan.pancreas, grid)
                context = replace(context, pancreas=merge_masks(segment_masks.values()))
        return masks, context

    def _read_segments(self, segments: SegmentSet, grid: Grid | None) -> Steps[dict[int, Volume]]:
        """Return the non-empty masks of `segments`, by segment index."""
        masks = {}
        for index in segments.indices:
            source = segments.source
            source_index = index
            if source.open_segment:
                source = source.open_segment(index)
                source_index = 0
            if not source.segments:
                continue
            mask = crop_mask((yield from _delegate(source.read_mask(source_index, grid))))
            correction = self.corrections.get(source)
            if mask.array.size:
                masks[index] = mask if correction is None else transform_mask(mask, correction)
        return masks

    def _make_empty_segment_note(self, role: str, prefix: str) -> Note:
        cause = f"The {prefix_name(role, prefix)} segment is empty"
        note = make_unsegmented_note("segment_empty", cause, role, self.protocol)
        is_measured = any(parse_region(region).defining == role for region in self.protocol.regions)
        return note if is_measured else replace(note, level="info")

    def _read_image(
        self, key: str, readers: Sequence[Mapping[str, RoleMasks]], crop: bool
    ) -> Steps[ImageCrop]:
        image = self.images[key]
        description = prefix_name("image", key)
        masks = [
            mask
            for reader in filter(None, readers)
            for mask in reader[select_mask_phase(key, reader, self.protocol)].values()
            if mask.array.size
        ]
        box = compute_required_box(image.grid, masks, self.protocol) if crop else image.grid.box
        patch = yield from _delegate(image.read(box))
        self.notes += [replace(note, phase=key) for note in image.check_masks(masks, patch)]
        self._hash_file(image, description, "image", key)
        return ImageCrop(image.grid, patch, image.acquisition)

    def _hash_file(
        self, source: ImageSource | SegmentationSource, description: str, *name_parts: str
    ) -> None:
        if source.file:
            with translate_read_errors(description):
                self.hashes["_".join(filter(None, name_parts))] = compute_file_digest(source.file)


def _describe_lesion_segments(
    segments: SegmentSet, masks: Mapping[int, Volume], union: Volume, is_selected: bool
) -> LesionContext:
    numbers = tuple(get_segment_number(segments.source.segments, index) for index in masks)
    if len(masks) == 1:
        return LesionContext(numbers)
    if not is_selected:
        patches = {index: map_mask_to_grid(mask, union.grid).mask for index, mask in masks.items()}
        for (index, patch), (other_index, other_patch) in combinations(patches.items(), 2):
            overlap = intersect_patches(patch, other_patch).array
            if overlap.size and overlap.sum() > _MAX_LESION_OVERLAP * min(
                patch.array.sum(), other_patch.array.sum()
            ):
                raise make_ambiguous_role_error(
                    "lesion", [segments.source.segments[i] for i in (index, other_index)]
                )
    return LesionContext(numbers, tuple(masks.values()))
