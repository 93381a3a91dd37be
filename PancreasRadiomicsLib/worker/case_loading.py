"""Loads cases for Slicer's scene as a cohort run reads them, and saves their edited masks."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Unpack

from ..cohort.case_entry import CaseEntry
from ..cohort.case_list import read_case_list
from ..cohort.cohort_labels import resolve_cohort_labels
from ..cohort.discovery import replace_segmentation
from ..errors import InputError, make_unknown_name_error
from ..files import PathLike
from ..images.geometry import Array, Grid, Volume
from ..images.masks import crop_mask, make_empty_mask, map_mask_to_grid, to_mask_volume, transform_mask
from ..images.phantoms import make_phantom
from ..images.phases import select_reference_phase
from ..images.segments.assignment import normalize_roles
from ..images.segments.selection import Roles, SegmentSelection, allows_absence
from ..io.cases.consistency import check_mask_position
from ..io.cases.loading import open_case_sources
from ..io.cases.options import CaseOptions
from ..io.cases.role_plan import plan_roles
from ..io.sources import ImageSource, SegmentationSource
from ..io.volumes.writers import write_segmentation
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.settings import Protocol
from ..roles import ROLE_SEGMENTS
from .payloads import EditedMasks, ImageMetadata, LoadedCasePayload, SegmentPayload, build_all_roles_protocol

#: Of a segmentation with more segments, such as a whole body's, only those with a role are loaded.
_MAX_SEGMENTS_WITHOUT_ROLE = 24


def load_sample_case() -> LoadedCasePayload:
    """Return the synthetic three-phase phantom."""
    phantom = make_phantom()
    segments = [
        SegmentPayload(role, name, role, crop_mask(phantom.mask(role)), colour)
        for role, (name, colour) in ROLE_SEGMENTS.items()
    ]
    return LoadedCasePayload(
        phantom.volumes, {"": segments}, {"": select_reference_phase("", phantom.volumes)}
    )


def load_listed_case(
    cases: PathLike,
    case_id: str,
    protocol: ProtocolLike,
    roles: Roles | None = None,
    **options: Unpack[CaseOptions],
) -> LoadedCasePayload:
    """Read the full CT images and the segments of one case of a case list.

    The user must be able to correct a case that a cohort run rejects. So ambiguous roles and misplaced masks
    raise nothing, and a case without a segmentation gets an empty one.
    """
    protocol = load_protocol(protocol)
    entry = _find_case_entry(
        resolve_cohort_labels(read_case_list(cases, roles, **options), protocol), case_id
    )
    if entry.image is None and entry.segmentation is None:
        raise InputError(
            "The case has neither a CT nor a segmentation",
            code="missing_input",
            remedy="fill in its row of the case list",
        )
    second_reader = next(iter(entry.other_readers), None)
    sources = open_case_sources(
        entry.image,
        entry.segmentation,
        roles=entry.roles,
        series=entry.series,
        second_reader=second_reader,
        **entry.options,
    )
    segmentations = {phase: role_sources[""] for phase, role_sources in sources.readers[0].items()} or {
        "": None
    }
    if second_reader is not None:
        segmentations[LoadedCasePayload.SECOND_READER] = sources.readers[1][""][""]
    reference_phases = {
        key: select_reference_phase(key, sources.images) for key in segmentations if sources.images
    }
    loaders = {
        key: _SegmentLoader(
            source, sources.images[reference_phases[key]] if sources.images else None, entry, protocol
        )
        for key, source in segmentations.items()
        if source is not None
    }
    segments = {key: loaders[key].load_segments() if key in loaders else [] for key in segmentations}
    segmented_roles = {segment.role for segment in next(iter(segments.values()))}
    optional_roles = next(iter(loaders.values())).optional_roles if loaders else set()
    scan_date = None
    with suppress(InputError):  # An ambiguous date only means that the user has to type it.
        scan_date = _find_case_entry(read_case_list(cases, with_dates=True), case_id).scan_date
    return LoadedCasePayload(
        {
            phase: Volume(image.read(image.grid.box).array, image.grid)
            for phase, image in sources.images.items()
        },
        segments,
        reference_phases,
        tuple(sorted(optional_roles - segmented_roles)),
        {key: loader.conflicting_grid for key, loader in loaders.items() if loader.conflicting_grid},
        {
            phase: replace(ImageMetadata.from_source(image), scan_date=scan_date or image.scan_date)
            for phase, image in sources.images.items()
        },
        CaseOptions(same_study=True) if entry.options.get("same_study") else CaseOptions(),
    )


def save_edited_masks(cases: PathLike, case_id: str, masks_by_phase: Mapping[str, EditedMasks]) -> Path:
    """Write a case's masks to new files next to its case list, and return a case list that refers to them."""
    cases = Path(cases)
    _find_case_entry(read_case_list(cases), case_id)
    lesion_count = max(len(masks.lesions) for masks in masks_by_phase.values())
    paths = {}
    roles: dict[str, SegmentSelection] = {}
    for phase, masks in masks_by_phase.items():
        stem = re.sub(r"[^\w-]", "_", f"case-{case_id[:80]}-{phase}".rstrip("-"))
        paths[phase] = _find_unused_path(cases.parent / "mended-contours", stem, ".seg.nrrd")
        segments, selections = _name_segments(masks, lesion_count)
        write_segmentation(paths[phase], segments)
        roles = dict.fromkeys(masks.roles) | roles | selections
    is_edited_copy = re.search(r"-mended(-\d+)?\.csv$", cases.name)
    output_path = cases if is_edited_copy else _find_unused_path(cases.parent, f"{cases.stem}-mended", ".csv")
    replace_segmentation(cases, case_id, paths, output_path, roles)
    return output_path


def _name_segments(
    masks: EditedMasks, lesion_count: int
) -> tuple[dict[str, Volume], dict[str, SegmentSelection]]:
    """Return the masks by segment name, and the selection of each visible role.

    A case list selects several segments only by label, and one selection serves all phases. So with several
    lesions, the labels 1 to `lesion_count` are lesions in every file, even if some of them are empty.
    """
    role_masks = {role: mask for role, mask in masks.roles.items() if mask.array.size}
    segments = {}
    selections: dict[str, SegmentSelection] = {}
    if lesion_count > 1:
        union = role_masks.pop("lesion", make_empty_mask())
        lesions = [*(masks.lesions or [union]), *[make_empty_mask()] * lesion_count][:lesion_count]
        segments = {f"Lesion {label}": mask for label, mask in enumerate(lesions, 1)}
        selections["lesion"] = list(range(1, lesion_count + 1))
    for role, mask in role_masks.items():
        name = selections[role] = ROLE_SEGMENTS.get(role, (role,))[0]
        segments[name] = mask
    for base_name, mask in masks.without_role:
        names = (f"{base_name} ({number})" if number > 1 else base_name for number in count(1))
        segments[next(name for name in names if name not in segments)] = mask
    return segments, selections


def _find_unused_path(directory: Path, stem: str, suffix: str) -> Path:
    names = (f"{stem}-{number}{suffix}" if number > 1 else f"{stem}{suffix}" for number in count(1))
    return next(directory / name for name in names if not (directory / name).exists())


def _find_case_entry(entries: list[CaseEntry], case_id: str) -> CaseEntry:
    for entry in entries:
        if entry.case_id == case_id:
            return entry
    raise make_unknown_name_error("case", case_id, [entry.case_id for entry in entries[:100]])


class _SegmentLoader:
    """Reads the segments of one segmentation, with the roles and position that a cohort run uses."""

    def __init__(
        self, source: SegmentationSource, image: ImageSource | None, entry: CaseEntry, protocol: Protocol
    ) -> None:
        self._source = source
        self._image_grid = image.grid if image else None
        self._roles_by_index: dict[int, str] = {}
        self._correction: Array | None = None
        self.conflicting_grid: Grid | None = None
        selections = normalize_roles(entry.roles)
        self.optional_roles = {role for role, selection in selections.items() if allows_absence(selection)}
        # The panel also shows roles that `protocol` ignores. Where both apply, `protocol` decides.
        for role_protocol in (build_all_roles_protocol(), protocol):
            with suppress(InputError):
                plan = plan_roles({"": source}, entry.roles, role_protocol, entry.options, "segmentation")
                self.optional_roles |= plan.optional_roles
                for role, segment_set in plan.segment_sets.items():
                    self._roles_by_index |= dict.fromkeys(segment_set.indices, role)
        if image is not None:
            try:
                alignment = entry.options.get("mask_alignment")
                self._correction = check_mask_position(source, image, "segmentation", alignment).correction
            except InputError:
                self.conflicting_grid = source.grid

    def load_segments(self) -> list[SegmentPayload]:
        loads_all = len(self._source.segments) <= _MAX_SEGMENTS_WITHOUT_ROLE or not self._roles_by_index
        payloads = []
        for index, segment in enumerate(self._source.segments):
            role = self._roles_by_index.get(index, "")
            if role or segment.role or loads_all:
                default_name, colour = ROLE_SEGMENTS.get(role, (f"Label {segment.label}", None))
                name = segment.descriptive_name or default_name
                try:
                    mask = self._read_mask(index)
                except InputError:
                    if role:
                        raise
                    continue  # A directory of masks may also contain the CT, which a cohort run never reads.
                if mask.array.size or role not in self.optional_roles:
                    payloads.append(
                        SegmentPayload(f"{role or 'segment'}-{index + 1}", name, role, mask, colour)
                    )
        return payloads

    def _read_mask(self, index: int) -> Volume:
        """Read a mask, and map it to the CT's grid as extraction would, unless that would crop it."""
        mask = self._source.read_mask(index, self._image_grid)
        if self._image_grid is None or self.conflicting_grid or not mask.array.size:
            return mask
        if self._correction is not None:
            mask = transform_mask(mask, self._correction)
        mapping = map_mask_to_grid(mask, self._image_grid)
        if mapping.fraction_outside or not mapping.mask.array.size:
            return mask
        return to_mask_volume(mapping.mask, self._image_grid)
