"""Creates segments whose names and SNOMED CT codes identify their roles, here and in other programs."""

from collections.abc import Iterable

from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.images.masks import merge_masks
from PancreasRadiomicsLib.images.segments.assignment import get_protocol_roles, parse_role
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.roles import ROLE_SEGMENTS

from .scene import get_segments, suggest_roles
from .scene_output import write_segment
from .slicer_types import SegmentationNode
from .steps import IncrementalSteps
from .voxel_transfer import read_segment

_TYPE_CONTEXT = "Segmentation category and type - DICOM master list"
_REGION_CONTEXT = "Anatomic codes - DICOM master list"
_ANATOMICAL_STRUCTURE = "SCT^123037004^Anatomical Structure"
_ALTERED_STRUCTURE = "SCT^49755003^Morphologically Altered Structure"
_PANCREAS = "SCT^15776009^Pancreas"
#: The category, type and anatomic region codes of each role.
_ROLE_CODES = {
    "pancreas": (_ANATOMICAL_STRUCTURE, _PANCREAS, "^^"),
    "lesion": (_ALTERED_STRUCTURE, "SCT^52988006^Lesion", _PANCREAS),
    "duct": (_ANATOMICAL_STRUCTURE, "SCT^69930009^Pancreatic duct", "^^"),
    "bile_duct": (_ANATOMICAL_STRUCTURE, "SCT^28273000^Bile duct", "^^"),
    "nodule": (_ALTERED_STRUCTURE, "SCT^27925004^Nodule", _PANCREAS),
}


def get_protocol_segment_roles(protocol: Protocol) -> list[str]:
    """Return the anatomical roles that `protocol` uses, with the required ones first."""
    roles = dict.fromkeys((*protocol.required_roles, *get_protocol_roles(protocol)))
    return [role for role in roles if role in _ROLE_CODES]


def create_role_segments(node: SegmentationNode, roles: Iterable[str]) -> dict[str, str]:
    """Add an empty segment for each of `roles` that has none, and return the segment ID of every role."""
    existing_ids = suggest_roles(node)
    return {
        role: existing_ids[role][0] if role in existing_ids else add_role_segment(node, role)
        for role in dict.fromkeys(map(parse_role, roles))
    }


def add_role_segment(node: SegmentationNode, role: str) -> str:
    """Add an empty, named, coloured and coded segment, and return its ID. A repeated name is numbered."""
    base_name, colour = ROLE_SEGMENTS.get(role, ("Region of interest", (0.7, 0.5, 0.9)))
    existing_names = {segment.name for segment in get_segments(node).values()}
    names = (
        f"{base_name} {number}" if number > 1 else base_name for number in range(1, len(existing_names) + 2)
    )
    name = next(name for name in names if name not in existing_names)
    segment_id = node.GetSegmentation().AddEmptySegment("", name, colour)
    if role in _ROLE_CODES:
        category, segment_type, region = _ROLE_CODES[role]
        segment = node.GetSegmentation().GetSegment(segment_id)
        entry = f"{_TYPE_CONTEXT}~{category}~{segment_type}~^^~{_REGION_CONTEXT}~{region}~^^"
        segment.SetTag(segment.GetTerminologyEntryTagName(), entry)
    return segment_id


def find_empty_segment(node: SegmentationNode, segment_ids: Iterable[str]) -> IncrementalSteps[str | None]:
    """Return the first of `segment_ids` that has no voxels, or None."""
    for segment_id in segment_ids:
        mask = yield from read_segment(node, segment_id, None)
        if not mask.array.size:
            return segment_id
    return None


def add_role_mask(node: SegmentationNode, role: str, mask: Volume) -> IncrementalSteps[str]:
    """Write `mask` into an empty segment of `role`, or else into a new one, and return the segment's ID."""
    segment_id = yield from find_empty_segment(node, suggest_roles(node).get(role, ()))
    segment_id = segment_id or add_role_segment(node, role)
    write_segment(node, segment_id, mask)
    return segment_id


def merge_role_mask(
    node: SegmentationNode, role: str, mask: Volume, segment_id: str | None = None
) -> IncrementalSteps[str]:
    """Add `mask` to `segment_id`, or to the segment of `role`, creating it if necessary. Return the ID."""
    segment_id = segment_id or create_role_segments(node, [role])[role]
    existing_mask = yield from read_segment(node, segment_id, None)
    write_segment(node, segment_id, merge_masks([existing_mask, mask]))
    return segment_id
