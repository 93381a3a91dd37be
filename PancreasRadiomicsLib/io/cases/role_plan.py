"""Decide which segments of which input to read for each role. No voxel is read here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...images.lesions import get_lesion_regions
from ...images.segments.assignment import (
    assign_label,
    assign_roles,
    find_pancreas_segments,
    get_primary_role,
    get_protocol_roles,
    make_unused_segment_notes,
    normalize_roles,
    select_role_segments,
)
from ...images.segments.conventions import get_label_convention
from ...images.segments.selection import Roles, allows_absence
from ...notes import Note
from ...protocol.settings import Protocol
from ..sources import SegmentationSource
from .options import CaseOptions

#: One phase's inputs by role, or under "" if one input has every role. None is a role that is not visible.
type RoleSources = Mapping[str, SegmentationSource | None]


class SegmentSet(NamedTuple):
    """Some segments of one input."""

    source: SegmentationSource
    indices: Sequence[int]


@dataclass
class RolePlan:
    """The segments to read for one reader and phase.

    Attributes
    ----------
    segment_sets
        By role, for the roles that the protocol uses.
    optional_roles
        The roles that are declared not visible, either always or if they have no voxel.
    selected_roles
        The roles whose segments the user selected.
    pancreas
        The pancreas, if it is needed only to locate the lesions.
    """

    segment_sets: dict[str, SegmentSet] = field(default_factory=dict)
    optional_roles: set[str] = field(default_factory=set)
    selected_roles: set[str] = field(default_factory=set)
    pancreas: SegmentSet | None = None
    notes: list[Note] = field(default_factory=list)

    def open_segment_files(self) -> list[SegmentationSource]:
        """Return the non-empty files to be measured in a directory of masks. Each has a grid of its own."""
        files = [
            source.open_segment(index)
            for source, indices in self.segment_sets.values()
            if source.open_segment
            for index in indices
        ]
        return [file for file in files if file.segments]

    def narrow_source(self, source: SegmentationSource) -> SegmentationSource:
        """Return `source` with the DICOM references of only those segments that will be measured."""
        segment_sets = (segments for segments in self.segment_sets.values() if segments.source is source)
        return source.select(sorted({index for segments in segment_sets for index in segments.indices}))


def plan_roles(
    sources: RoleSources, roles: Roles | None, protocol: Protocol, options: CaseOptions, description: str
) -> RolePlan:
    """Assign the segments of `sources` to roles. `description` names the segmentation in messages."""
    selections = normalize_roles(roles)
    convention_name = options.get("label_convention")
    convention = get_label_convention(convention_name) if convention_name else None
    label = options.get("label")
    uses_label_only = label is not None and protocol.label is not None and not selections
    if label is not None:
        selections[get_primary_role(protocol)] = label
    plan = RolePlan(selected_roles=set(selections))
    segment_sets: dict[str, SegmentSet] = {}
    if combined := sources.get(""):
        if label is not None and uses_label_only:
            assignment, plan.notes = assign_label(combined.segments, label, description)
        else:
            assignment, plan.notes = assign_roles(
                combined.segments, selections, protocol, convention=convention, description=description
            )
        segment_sets = {role: SegmentSet(combined, indices) for role, indices in assignment.items()}
    role_sources = {role: source for role, source in sources.items() if role and source}
    for role, source in role_sources.items():
        indices, notes = select_role_segments(role, source.segments, selections.get(role), protocol)
        plan.notes += notes
        if indices or not notes:
            segment_sets[role] = SegmentSet(source, indices)
    for source in dict.fromkeys(role_sources.values()):
        used_indices = [
            i for segments in segment_sets.values() if segments.source is source for i in segments.indices
        ]
        plan.notes += make_unused_segment_notes(source.segments, used_indices)
    invisible_roles = {role for role, value in (*sources.items(), *selections.items()) if value is None}
    plan.optional_roles = invisible_roles | {
        role for role, value in selections.items() if allows_absence(value)
    }
    plan.optional_roles |= set(convention.annotated_roles if convention else ()) - set(selections)
    protocol_roles = get_protocol_roles(protocol)
    plan.segment_sets = {
        role: segment_sets[role]
        for role in protocol_roles
        if role in segment_sets and role not in invisible_roles
    }
    if get_lesion_regions(protocol) and "pancreas" not in (*protocol_roles, *invisible_roles):
        plan.pancreas = segment_sets.get("pancreas")
        if plan.pancreas is None and combined:
            assigned_indices = {index for segments in segment_sets.values() for index in segments.indices}
            indices = [
                i for i in find_pancreas_segments(combined.segments, convention) if i not in assigned_indices
            ]
            plan.pancreas = SegmentSet(combined, indices)
    return plan
