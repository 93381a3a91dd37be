"""Describes the segments of segmentation nodes in the library's terms."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import vtk

from PancreasRadiomicsLib.images.segments.assignment import normalize_roles
from PancreasRadiomicsLib.images.segments.recognition import (
    infer_pancreas_part,
    infer_role_from_file_name,
    is_default_name,
)
from PancreasRadiomicsLib.images.segments.selection import (
    Roles,
    Segment,
    SegmentKey,
    normalize_name,
    to_selection_list,
)

from ..slicer_types import SegmentationNode

_FILE_SUFFIX = re.compile(r"(\.(seg|nii|gz|nrrd|nhdr|hdr|img))+$", re.IGNORECASE)


def get_segments(node: SegmentationNode) -> dict[str, Segment]:
    """Return the metadata of a node's segments, by segment ID.

    A mask file without segment names loads as one segment with a default name, in a node that is named after
    the file. That segment gets the role in the node's name, such as "017_manual_pancreas", as its alias.
    """
    segmentation = node.GetSegmentation()
    segments = {}
    for segment_id in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(segment_id)
        terminology = vtk.reference("")
        segment.GetTag(segment.GetTerminologyEntryTagName(), terminology)
        segments[segment_id] = Segment(
            segment.GetName() or "", segment.GetLabelValue(), str(terminology), segment_id
        )
    unnamed_ids = [segment_id for segment_id, segment in segments.items() if is_default_name(segment.name)]
    role = _infer_role_from_node(node) if unnamed_ids == list(segments)[:1] else None
    if unnamed_ids and role and all(segment.role != role for segment in segments.values()):
        segments[unnamed_ids[0]] = replace(segments[unnamed_ids[0]], alias=role.replace("_", " "))
    return segments


def _infer_role_from_node(node: SegmentationNode) -> str | None:
    """Use the node's name, or else its file's, since Slicer appends a number to a repeated node name."""
    storage_node = node.GetStorageNode()
    file_name = Path((storage_node and storage_node.GetFileName()) or "").name
    stems = (_FILE_SUFFIX.sub("", name) for name in (node.GetName() or "", file_name))
    return next(filter(None, map(infer_role_from_file_name, stems)), None)


def suggest_roles(node: SegmentationNode) -> dict[str, list[str]]:
    """Return, for each role, the IDs of the segments whose name or terminology indicates it."""
    segments = get_segments(node)
    segment_ids_by_role: dict[str, list[str]] = {}
    for segment_id, segment in segments.items():
        if role := segment.role:
            segment_ids_by_role.setdefault(role, []).append(segment_id)
    parts = {segment_id: infer_pancreas_part(segment.name) for segment_id, segment in segments.items()}
    if {"head", "body", "tail"} <= set(parts.values()):
        segment_ids_by_role.setdefault("pancreas", []).extend(filter(parts.get, parts))
    return segment_ids_by_role


class SegmentKeyResolver:
    """Translates roles that select by segment ID into selections that hold in all of a case's nodes.

    The library selects by name before ID, and applies one selection to every reader and phase. So an ID that
    is also another segment's name is replaced by a unique key, and in a node that lacks a selected ID, the
    segment with the same name gets that ID.
    """

    def __init__(self, nodes: Sequence[SegmentationNode], roles: Roles | None) -> None:
        segments = [segment for node in nodes for segment in get_segments(node).values()]
        selections = normalize_roles(roles)
        selected_keys = {key for selection in selections.values() for key in to_selection_list(selection)}
        #: The name of each selected ID, in the first node that has it.
        self._selected_names = {
            segment.segment_id: segment.name
            for segment in reversed(segments)
            if segment.segment_id in selected_keys
        }
        self._ambiguous_ids = {
            segment_id
            for segment_id in self._selected_names
            for segment in segments
            if segment.segment_id != segment_id and normalize_name(segment.name) == normalize_name(segment_id)
        }
        self.roles: Roles = {
            role: None if selection is None else [self._get_key(key) for key in to_selection_list(selection)]
            for role, selection in selections.items()
        }

    def list_segments(self, node: SegmentationNode) -> list[Segment]:
        """Return the node's segments in order, with the IDs that `roles` uses."""
        segments = get_segments(node)
        absent_ids_by_name = {
            name: segment_id
            for segment_id, name in self._selected_names.items()
            if segment_id not in segments
        }
        resolved_segments = []
        for segment_id, segment in segments.items():
            is_selected = segment_id in self._selected_names
            key = segment_id if is_selected else absent_ids_by_name.get(segment.name, segment_id)
            resolved_segments.append(replace(segment, segment_id=str(self._get_key(key))))
        return resolved_segments

    def _get_key(self, key: SegmentKey | None) -> SegmentKey | None:
        return f"{key} (ID)" if key in self._ambiguous_ids else key
