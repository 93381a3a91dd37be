"""Separate a case's lesions, and select those that the roles `lesion` and `nodule` stand for.

The lesions that are not selected move to the mask `OTHER_LESIONS`, so the gland and the parenchyma are the
same whichever lesion is selected.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import InputError, make_unknown_name_error
from ..notes import Note
from ..protocol.settings import Protocol
from ..roles import OTHER_LESIONS, parse_region
from .case import Case, CasePhase, Lesion
from .connected_components import ConnectedComponents
from .geometry import Grid, Patch
from .mask_shape import MaskShape
from .masks import intersect_patches, merge_patches, subtract_patch

MAX_LESION_COUNT = 200
#: A component below this volume, that of a 3 mm sphere, is a stray fragment unless it is a segment's largest.
MIN_LESION_VOLUME_ML = 0.014
#: The ends of the head (with the neck) and of the body, as fractions of the gland's right-to-left extent.
_HEAD_END_FRACTION = 0.36
_BODY_END_FRACTION = 0.68
#: A narrower pancreas mask is incomplete, and does not tell the location of a lesion.
_MIN_GLAND_WIDTH_MM = 50.0
#: Another phase or reader shows the same lesion if their equivalent spheres are at most this far apart.
_MAX_MATCH_GAP_MM = 20.0
_LESION_ROLES = ("lesion", "nodule")


class _Component(NamedTuple):
    shape: MaskShape
    segment_number: int | None

    @property
    def radius_mm(self) -> float:
        """The radius of a sphere of the same volume."""
        return math.cbrt(750 * self.shape.volume_ml / math.pi)


def get_lesion_regions(protocol: Protocol) -> tuple[str, ...]:
    """Return the regions of `protocol` that are the lesion or are derived from it."""
    return tuple(name for name in protocol.regions if parse_region(name).defining == "lesion")


def measures_lesions_separately(protocol: Protocol) -> bool:
    """Return whether every feature of the lesion handles several components itself, as `pieces` does."""
    lesion_regions = set(get_lesion_regions(protocol))
    feature_sets = [features for features in protocol.features if lesion_regions & set(features.regions)]
    return all(features.classes.keys() <= {"pieces"} for features in feature_sets)


def describe_lesions(
    case: Case, segment_masks: Mapping[str, Mapping[int, Patch]], pancreas: MaskShape | None
) -> Case:
    """Return `case` with its lesions listed, and all of them selected.

    Parameters
    ----------
    segment_masks
        For each phase key, the mask of each lesion segment by its number. The first phase defines the
        lesions.
    pancreas
        The pancreas of that phase, which determines their locations.
    """
    components: dict[str, list[_Component]] = {}
    components_by_input: dict[object, list[_Component]] = {}
    for key, masks in segment_masks.items():
        phase = case.phases[key]
        # Phases that share their masks and their grid share their patches too.
        input_key = (phase.grid, phase.masks.get("nodule"), *masks.values())
        if input_key not in components_by_input:
            components_by_input[input_key] = _find_components(phase.masks, masks, phase.grid)
        components[key] = components_by_input[input_key]
    reference = next(iter(components.values()))
    if not reference:
        return case
    lesion_ids = tuple(str(number) for number in range(1, len(reference) + 1))
    lesions = tuple(
        Lesion(lesion_id, shape.volume_ml, shape.centroid_mm, location, segment_number)
        for lesion_id, (shape, segment_number), location in zip(
            lesion_ids, reference, _locate_components(reference, pancreas), strict=True
        )
    )
    phases = dict(case.phases)
    for key, phase_components in components.items():
        matches = _match_components(reference, phase_components)
        lesion_masks = {lesion_ids[index]: component.shape.mask for index, component in matches.items()}
        phases[key] = replace(phases[key], lesion_masks=lesion_masks)
    voxel_count = np.count_nonzero(merge_patches(component.shape.mask for component in reference).array)
    total_volume_ml = int(voxel_count) * reference[0].shape.voxel_ml
    return replace(
        case, phases=phases, lesions=lesions, lesion_ids=lesion_ids, lesion_total_volume_ml=total_volume_ml
    )


def select_default_lesions(case: Case, protocol: Protocol) -> Case:
    """Apply `protocol.lesions` to a result of `describe_lesions`.

    "largest" selects the largest lesion with the lesions that touch it, which count as one cluster.
    """
    if not case.lesions:
        return case
    if measures_lesions_separately(protocol):
        return _add_selection_note(case, "each measured separately")
    if protocol.lesions == "union":
        return _add_selection_note(case, "measured as one region")
    if len(case.lesions) == 1 and all(map(_has_one_whole_lesion, case.phases.values())):
        return case
    lesion_ids = _find_largest_cluster(case)
    selected_case = _restrict_case(case, lesion_ids)
    if len(lesion_ids) < len(case.lesions):
        return _add_selection_note(selected_case, "the largest", is_unexpected=True)
    if any(OTHER_LESIONS in phase.masks for phase in selected_case.phases.values()):
        message = (
            "Stray fragments of the lesion mask, apart from the lesion, were excluded from its features."
        )
        note = Note("lesion_fragments", message, "info")
        selected_case = replace(selected_case, notes=(*selected_case.notes, note))
    return _add_selection_note(selected_case, "which touch and are measured as one region")


def select_lesions(case: Case, lesion_ids: Collection[str]) -> Case:
    """Return the case in which the roles `lesion` and `nodule` consist of `lesion_ids` only."""
    valid_ids = [lesion.lesion_id for lesion in case.lesions]
    for lesion_id in lesion_ids:
        if lesion_id not in valid_ids:
            raise make_unknown_name_error("lesion", lesion_id, valid_ids)
    selected_ids = tuple(lesion_id for lesion_id in valid_ids if lesion_id in lesion_ids)
    return _add_selection_note(_restrict_case(case.unselected_case or case, selected_ids), "as selected")


def split_lesions(case: Case) -> dict[str, Case]:
    """Return one case for each lesion, by `lesion_id`. The cases share their images."""
    return {lesion.lesion_id: select_lesions(case, [lesion.lesion_id]) for lesion in case.lesions}


def _find_components(
    masks: Mapping[str, Patch], segment_masks: Mapping[int, Patch], grid: Grid
) -> list[_Component]:
    """Return the lesions of one set of masks, largest first."""
    if "lesion" not in masks or not masks["lesion"].array.size:
        return []
    nodules = merge_patches([masks["nodule"]] if "nodule" in masks else [])
    components = [
        _Component(shape, number)
        for number, segment_mask in segment_masks.items()
        if segment_mask.array.size
        for shape in _split_segment(segment_mask, nodules, grid)
    ]
    if nodules.array.size:
        detached = subtract_patch(nodules, merge_patches(component.shape.mask for component in components))
        if detached.array.size:
            shapes = _split_mask(MaskShape(detached, grid), keep_largest=False)
            components += [_Component(shape, None) for shape in shapes]
    _check_lesion_count(len(components))
    # The rounded centroid breaks ties independently of the storage order.
    return sorted(components, key=lambda item: (-item.shape.volume_ml, *np.round(item.shape.centroid_mm, 3)))


def _split_segment(segment_mask: Patch, nodules: Patch, grid: Grid) -> list[MaskShape]:
    """Split a segment together with the nodules, since a nodule can connect two parts of one lesion."""
    shape = MaskShape(merge_patches([segment_mask, nodules]), grid)
    if len(shape.components) == 1 or shape.has_missing_slices:
        return [shape]
    shapes = [part for part in _split_mask(shape, keep_largest=True) if _overlaps(part.mask, segment_mask)]
    return shapes or _split_mask(MaskShape(segment_mask, grid), keep_largest=True)


def _split_mask(shape: MaskShape, *, keep_largest: bool) -> list[MaskShape]:
    count = int(np.count_nonzero(shape.components.sizes * shape.voxel_ml >= MIN_LESION_VOLUME_ML))
    _check_lesion_count(count)
    indices = range(max(count, keep_largest))
    return [MaskShape(shape.components.get_mask(index), shape.grid) for index in indices]


def _overlaps(mask: Patch, other_mask: Patch) -> bool:
    return bool(intersect_patches(mask, other_mask).array.size)


def _check_lesion_count(count: int) -> None:
    if count > MAX_LESION_COUNT:
        raise InputError(
            f"The lesion mask has {count:,} separate components, over the limit of {MAX_LESION_COUNT}",
            code="limit_exceeded",
            remedy="check that it is the right segment, and remove its stray fragments",
            parameter="segmentation",
            value=count,
        )


def _locate_components(components: Sequence[_Component], pancreas: MaskShape | None) -> Iterator[str]:
    """Yield each lesion's location, from the position of its centroid between the ends of the gland."""
    if pancreas is None:
        yield from [""] * len(components)
        return
    ends_mm = [pancreas.left_range_mm, *(component.shape.left_range_mm for component in components)]
    right_end_mm = float(np.min(ends_mm))
    width_mm = float(np.max(ends_mm)) - right_end_mm
    for component in components:
        offset_mm = component.shape.centroid_mm[0] - right_end_mm
        if width_mm < _MIN_GLAND_WIDTH_MM:
            yield ""
        elif offset_mm < _HEAD_END_FRACTION * width_mm:
            yield "head"
        else:
            yield "body" if offset_mm < _BODY_END_FRACTION * width_mm else "tail"


def _match_components(
    reference: Sequence[_Component], components: Sequence[_Component]
) -> dict[int, _Component]:
    """Match one to one, closest pair first. Return the matched component by index into `reference`."""
    if components is reference or len(reference) == len(components) == 1:
        return dict(enumerate(components))
    pairs = []
    for reference_index, first in enumerate(reference):
        for index, second in enumerate(components):
            distance_mm = math.dist(first.shape.centroid_mm, second.shape.centroid_mm)
            if distance_mm <= first.radius_mm + second.radius_mm + _MAX_MATCH_GAP_MM:
                pairs.append((distance_mm + abs(first.radius_mm - second.radius_mm), reference_index, index))
    matched_indices: dict[int, int] = {}
    for _, reference_index, index in sorted(pairs):
        if reference_index not in matched_indices and index not in matched_indices.values():
            matched_indices[reference_index] = index
    return {reference_index: components[index] for reference_index, index in sorted(matched_indices.items())}


def _has_one_whole_lesion(phase: CasePhase) -> bool:
    """Return whether the phase's only lesion has every lesion and nodule voxel."""
    if len(phase.lesion_masks) != 1 or any(phase.other_readers):
        return False
    (lesion,) = phase.lesion_masks.values()
    role_masks = (phase.masks[role] for role in _LESION_ROLES if role in phase.masks)
    return not any(mask is not lesion and (mask.array > lesion.take(mask.box)).any() for mask in role_masks)


def _find_largest_cluster(case: Case) -> tuple[str, ...]:
    largest = next(lesion for lesion in case.lesions if lesion.segment_number is not None)
    if len({lesion.segment_number for lesion in case.lesions} - {None}) == 1:
        return (largest.lesion_id,)
    masks = max((phase.lesion_masks for phase in case.phases.values()), key=len)
    clusters = ConnectedComponents(merge_patches(masks.values()))
    cluster_masks = (clusters.get_mask(index) for index in range(len(clusters)))
    cluster = next(mask for mask in cluster_masks if _overlaps(mask, masks[largest.lesion_id]))
    return tuple(lesion_id for lesion_id, mask in masks.items() if _overlaps(mask, cluster))


def _restrict_case(case: Case, lesion_ids: tuple[str, ...]) -> Case:
    phases = {key: _restrict_phase(phase, lesion_ids) for key, phase in case.phases.items()}
    return replace(case, phases=phases, lesion_ids=lesion_ids, unselected_case=case)


def _restrict_phase(phase: CasePhase, lesion_ids: Collection[str]) -> CasePhase:
    selected = merge_patches(mask for key, mask in phase.lesion_masks.items() if key in lesion_ids)
    other_readers = tuple(
        _restrict_masks(masks, _select_reader_lesions(phase, masks, lesion_ids))
        for masks in phase.other_readers
    )
    return replace(phase, masks=_restrict_masks(phase.masks, selected), other_readers=other_readers)


def _select_reader_lesions(
    phase: CasePhase, masks: Mapping[str, Patch], lesion_ids: Collection[str]
) -> Patch:
    """Return the union of another reader's lesions that correspond to `lesion_ids`."""
    components = _find_components(masks, {1: masks["lesion"]} if "lesion" in masks else {}, phase.grid)
    reference = [_Component(MaskShape(mask, phase.grid), None) for mask in phase.lesion_masks.values()]
    reference_ids = list(phase.lesion_masks)
    matches = _match_components(reference, components)
    return merge_patches(
        match.shape.mask for index, match in matches.items() if reference_ids[index] in lesion_ids
    )


def _restrict_masks(masks: Mapping[str, Patch], selected: Patch) -> Mapping[str, Patch]:
    roles = [role for role in _LESION_ROLES if role in masks and masks[role].array.size]
    remainder = subtract_patch(merge_patches(masks[role] for role in roles), selected)
    if not remainder.array.size:
        return masks
    restricted = {**masks, OTHER_LESIONS: remainder}
    for role in roles:
        if selected.array.size:
            restricted[role] = intersect_patches(masks[role], selected)
        else:  # This phase or reader lacks the lesion: its features are missing, not zero.
            del restricted[role]
    return restricted


def _add_selection_note(case: Case, explanation: str, *, is_unexpected: bool = False) -> Case:
    """State which lesions the features describe, if there are several."""
    if len(case.lesions) < 2:
        return case
    descriptions = [
        f"{lesion.lesion_id} ({', '.join(filter(None, (f'{lesion.volume_ml:.3g} mL', lesion.location)))})"
        for lesion in case.lesions
    ]
    noun = "lesion" if len(case.lesion_ids) == 1 else "lesions"
    message = (
        f"There are {len(case.lesions)} lesions, of {case.lesion_total_volume_ml:.3g} mL in total: "
        f"{', '.join(descriptions)}. The lesion features describe {noun} {' and '.join(case.lesion_ids)}, "
        f"{explanation}."
    )
    note = Note("multiple_lesions", message) if is_unexpected else Note("lesions", message, "info")
    return replace(case, notes=(*case.notes, note))
