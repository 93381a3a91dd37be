"""Resolve each role to segments: those that the user assigned, or else the one that is named for it."""

import slicer

from PancreasRadiomicsBackend.scene import suggest_roles
from PancreasRadiomicsBackend.slicer_types import SegmentationNode
from PancreasRadiomicsLib.roles import ROLES

from .case_archive import ROLE_SEGMENTATION_REFERENCES
from .parameter_node import ParameterNodeState

#: The segment IDs of each role, or None if it is not visible. A role that is not segmented is left out.
type RoleSegments = dict[str, list[str] | None]


class RoleSelection:
    """The roles of the case in `state`. The segments of one role share a segmentation."""

    def __init__(self, state: ParameterNodeState) -> None:
        self.state = state
        self._suggestions: dict[str, tuple[object, dict[str, list[str]]]] = {}

    @property
    def segmentation(self) -> SegmentationNode:
        """The main segmentation, or None if none is selected."""
        return self.state.get_reference("segmentation")

    @property
    def role_segmentations(self) -> dict[str, slicer.vtkMRMLSegmentationNode]:
        """The segmentation of each role whose segments are not in the main one."""
        references = ROLE_SEGMENTATION_REFERENCES.items()
        return {role: node for role, name in references if (node := self.state.get_reference(name))}

    @property
    def suggested_roles(self) -> dict[str, list[str]]:
        """The IDs of the segments that are named for each role, in that role's segmentation."""
        suggestions = self._suggest_roles(self.segmentation)
        role_segmentations = self.role_segmentations.items()
        suggestions = suggestions | {
            role: self._suggest_roles(node).get(role, []) for role, node in role_segmentations
        }
        for role, (segment_id, name) in self.state.settings.file_name_roles.items():
            node = self.get_role_segmentation(role)
            segment = node and node.GetSegmentation().GetSegment(segment_id)
            if segment and segment.GetName() == name and not suggestions.get(role):
                suggestions[role] = [segment_id]
        return suggestions

    @property
    def candidates(self) -> dict[str, list[str]]:
        """For each role, the segments that are named for it and that the user assigned to no other role."""
        suggestions = self.suggested_roles
        nodes = self._get_nodes_by_role()
        assigned_segments = {
            role: [(nodes[role], segment_id) for segment_id in segment_ids]
            for role, segment_ids in self.state.settings.roles.items()
            if role in nodes
        }
        candidates = {}
        for role, node in nodes.items():
            unavailable = [
                item for name, items in assigned_segments.items() if name != role for item in items
            ]
            candidates[role] = [key for key in suggestions.get(role, ()) if (node, key) not in unavailable]
        return candidates

    @property
    def roles(self) -> RoleSegments:
        """The segments of each role. Only lesions may be several without the user's choice."""
        settings = self.state.settings
        roles: RoleSegments = {}
        for role, candidate_ids in self.candidates.items():
            node = self.get_role_segmentation(role) if settings.roles.get(role) else None
            existing_ids = node.GetSegmentation().GetSegmentIDs() if node else ()
            assigned_ids = [key for key in settings.roles.get(role, ()) if key in existing_ids]
            if role in settings.not_visible_roles:
                roles[role] = None
            elif assigned_ids:
                roles[role] = assigned_ids
            elif len(candidate_ids) == 1 or (candidate_ids and role in ("lesion", "nodule")):
                roles[role] = candidate_ids
        return roles

    def get_role_segmentation(self, role: str) -> SegmentationNode:
        return self.state.get_reference(ROLE_SEGMENTATION_REFERENCES[role]) or self.segmentation

    def get_segment_role(self, segmentation: slicer.vtkMRMLSegmentationNode, segment_id: str) -> str:
        """Return the anatomical role of a segment, or "" if it has none."""
        for role, segment_ids in self.roles.items():
            is_in_role = (
                segment_id in (segment_ids or ()) and self.get_role_segmentation(role) is segmentation
            )
            if is_in_role and role != "roi":
                return role
        return ""

    def set_role(
        self,
        role: str,
        segment_ids: list[str] | None,
        segmentation: slicer.vtkMRMLSegmentationNode | None = None,
    ) -> None:
        """Assign segments of `segmentation` to `role`, removing their other roles. None means not visible."""
        is_separate = bool(segment_ids) and segmentation is not self.segmentation
        self.state.set_reference(ROLE_SEGMENTATION_REFERENCES[role], segmentation if is_separate else None)
        settings = self.state.settings
        assigned_ids = tuple(segment_ids or ())
        roles = {**settings.roles, role: assigned_ids}
        for other_role in self._list_roles_in_same_segmentation(role):
            # The region of a PyRadiomics parameter file may also have an anatomical role.
            if other_role in roles and "roi" not in (role, other_role):
                roles[other_role] = tuple(key for key in roles[other_role] if key not in assigned_ids)
        not_visible_roles = [name for name in settings.not_visible_roles if name != role]
        if segment_ids is None:
            not_visible_roles.append(role)
        self.state.update_settings(roles=roles, not_visible_roles=tuple(not_visible_roles))

    def pin_file_name_roles(self) -> None:
        """Record the role that a file name gives a single segment, so that adding a segment keeps it."""
        file_name_roles = dict(self.state.settings.file_name_roles)
        for role, segment_ids in self.suggested_roles.items():
            node = self.get_role_segmentation(role)
            if segment_ids and node and node.GetSegmentation().GetNumberOfSegments() == 1:
                file_name_roles[role] = (segment_ids[0], node.GetSegmentation().GetNthSegment(0).GetName())
        if file_name_roles != self.state.settings.file_name_roles:
            self.state.update_settings(file_name_roles=file_name_roles)

    def _get_nodes_by_role(self) -> dict[str, SegmentationNode]:
        return dict.fromkeys(ROLES, self.segmentation) | self.role_segmentations

    def _list_roles_in_same_segmentation(self, role: str) -> list[str]:
        node = self.get_role_segmentation(role)
        return [name for name in ROLES if name != role and self.get_role_segmentation(name) is node]

    def _suggest_roles(self, node: slicer.vtkMRMLSegmentationNode | None) -> dict[str, list[str]]:
        """Call `suggest_roles` only after a change, since a whole-body segmentation has many segments."""
        if node is None:
            return {}
        segmentation = node.GetSegmentation()
        segments = map(segmentation.GetNthSegment, range(segmentation.GetNumberOfSegments()))
        key = (node.GetName(), *(segment.GetMTime() for segment in segments))
        if self._suggestions.get(node.GetID(), (None,))[0] != key:
            self._suggestions[node.GetID()] = (key, suggest_roles(node))
        return self._suggestions[node.GetID()][1]
