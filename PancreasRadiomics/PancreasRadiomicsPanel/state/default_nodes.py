"""Select nodes for the user where the scene is unambiguous."""

from collections.abc import Sequence

import slicer

from PancreasRadiomicsBackend.scene import suggest_roles
from PancreasRadiomicsLib.images.segments.recognition import infer_role_from_file_name
from PancreasRadiomicsLib.roles import PHASES, ROLES

from .case_archive import ROLE_SEGMENTATION_REFERENCES
from .scene_nodes import (
    create_segmentation_from_mask,
    get_ct_volumes,
    get_mask_volumes,
    get_reference_volume,
    get_user_nodes,
    parse_phase_from_name,
)
from .selection import CaseSelection


def select_default_nodes(selection: CaseSelection) -> None:
    """Fill each empty selector that only one node of the scene fits."""
    segmentations = get_user_nodes("vtkMRMLSegmentationNode")
    if not selection.segmentation and len(segmentations) == 1:
        selection.state.set_reference("segmentation", segmentations[0])
    elif 1 < len(segmentations) <= len(ROLES) and _has_one_examination():
        _select_complementary_segmentations(selection, segmentations)
    _select_default_volumes(selection)


def select_reference_volume(selection: CaseSelection) -> None:
    """Select the CT on which the segmentation was drawn, so that it is not measured on another CT."""
    volume = get_reference_volume(selection.segmentation)
    if volume and volume not in selection.volumes.values():
        volume_phase = parse_phase_from_name(volume) or selection.main_phase
        for phase in PHASES:
            selection.state.set_reference(phase, volume if phase == volume_phase else None)


def convert_unambiguous_masks() -> None:
    """If the scene has no segmentation, convert its only mask volume, or its one mask for each role."""
    if get_user_nodes("vtkMRMLSegmentationNode"):
        return
    masks = get_mask_volumes()
    roles = {infer_role_from_file_name(mask.GetName() or "") for mask in masks}
    if len(masks) == 1 or (all(roles) and len(roles) == len(masks) and _has_one_examination()):
        for mask in masks:
            create_segmentation_from_mask(mask)


def _has_one_examination() -> bool:
    """Return whether the CTs in the scene can all be phases of one examination."""
    phases = [parse_phase_from_name(volume) for volume in get_ct_volumes()]
    return len(phases) <= 1 or (all(phases) and len(set(phases)) == len(phases))


def _select_complementary_segmentations(
    selection: CaseSelection, segmentations: Sequence[slicer.vtkMRMLSegmentationNode]
) -> None:
    """Combine segmentations that hold different roles, such as pancreas.nrrd and cyst.nrrd."""
    role_nodes = [(role, node) for node in segmentations for role in suggest_roles(node)]
    node_by_role = dict(role_nodes)
    if not node_by_role or len(node_by_role) < len(role_nodes):
        return
    if not selection.segmentation:
        selection.state.set_reference("segmentation", node_by_role.get("lesion") or role_nodes[0][1])
    settings = selection.state.settings
    second_reader = selection.state.get_reference("second_reader")
    for role, node in node_by_role.items():
        if role not in settings.roles and node not in (selection.segmentation, second_reader):
            selection.state.set_reference(ROLE_SEGMENTATION_REFERENCES[role], node)


def _select_default_volumes(selection: CaseSelection) -> None:
    phases = selection.phases
    if all(map(selection.state.get_reference, phases)):
        return
    volumes = get_ct_volumes()
    reference_volume = get_reference_volume(selection.segmentation)
    for phase in phases:
        matches = [volume for volume in volumes if parse_phase_from_name(volume) == phase]
        if not matches and len(phases) == 1:
            matches = [volume for volume in volumes if not parse_phase_from_name(volume)]
        if reference_volume in matches:
            matches = [reference_volume]
        volumes_in_use = [selection.state.get_reference(other_phase) for other_phase in phases]
        if phase not in selection.volumes and len(matches) == 1 and matches[0] not in volumes_in_use:
            selection.set_volume(phase, matches[0])
