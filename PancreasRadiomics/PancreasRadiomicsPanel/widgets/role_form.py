"""A combo box for each role, which lists the segments of every segmentation in the scene."""

import json
from functools import partial
from types import SimpleNamespace

import qt
import slicer

from ..state.roles import RoleSegments
from ..state.scene_nodes import get_user_nodes
from ..state.session import PanelSession
from ..titles import ROLE_TITLES
from .forms import ComboItem, connect_combo, fill_combo, set_row_visible

_NOT_VISIBLE = "(not visible)"
_NOT_SEGMENTED = "(not segmented)"


class RoleForm:
    """Fills `ui.rolesGroup`, whose combo boxes are named `<role>Role`."""

    def __init__(self, session: PanelSession, ui: SimpleNamespace) -> None:
        self._session = session
        self._group = ui.rolesGroup
        self.combos = {role: getattr(ui, f"{role}Role") for role in ROLE_TITLES}
        self._expanded_for: object = None
        for role, combo in self.combos.items():
            connect_combo(combo, partial(self._on_selected, role))

    def refresh(self) -> None:
        selection = self._session.selection
        self._group.visible = selection.segmentation is not None
        if not selection.segmentation:
            return
        protocol = selection.protocol
        roles = selection.get_protocol_roles(protocol)
        candidates = selection.candidates
        titles = ", ".join(title.lower() for role, title in ROLE_TITLES.items() if roles.get(role))
        titles = titles.replace("main duct, bile duct", "ducts")  # The title cannot wrap.
        self._group.title = f"Segments: {titles or 'none has a role'}"
        self._expand_if_ambiguous(roles, candidates)
        if self._group.collapsed:
            return
        segment_items = self._list_segment_items()
        for role, combo in self.combos.items():
            set_row_visible(combo, role != "roi" or protocol.label is not None)
            self._fill_role_combo(role, roles.get(role, []), candidates[role], segment_items)

    def _list_segment_items(self) -> list[ComboItem]:
        session = self._session
        nodes = dict.fromkeys([session.selection.segmentation, *get_user_nodes("vtkMRMLSegmentationNode")])
        # The segments of another visit or reader are never part of this case.
        excluded_nodes = [
            entry.get_reference("segmentation")
            for entry in session.archive.list_entries()
            if entry.settings.scan_date
        ]
        excluded_nodes.append(session.state.get_reference("second_reader"))
        return [
            self._make_item(node, [segment_id])
            for node in nodes
            if node is session.selection.segmentation or node not in excluded_nodes
            for segment_id in node.GetSegmentation().GetSegmentIDs()
        ]

    def _make_item(self, node: slicer.vtkMRMLSegmentationNode, segment_ids: list[str]) -> ComboItem:
        text = " + ".join(node.GetSegmentation().GetSegment(key).GetName() for key in segment_ids)
        if node is not self._session.selection.segmentation:
            text = f"{text} (in {node.GetName()})"
        return json.dumps([node.GetID(), segment_ids]), text, ""

    def _fill_role_combo(
        self,
        role: str,
        segment_ids: list[str] | None,
        candidate_ids: list[str],
        segment_items: list[ComboItem],
    ) -> None:
        node = self._session.selection.get_role_segmentation(role)
        items: list[ComboItem] = []
        # A segment that is named for a role always takes it, so "Not segmented" is then no option.
        if not candidate_ids or segment_ids == []:
            items.append((_NOT_SEGMENTED, "Select..." if candidate_ids else "Not segmented", ""))
        items.append((_NOT_VISIBLE, "Not visible", "You looked for it and could not see it: its size is 0."))
        items += segment_items
        items += [self._make_item(node, ids) for ids in (candidate_ids, segment_ids) if ids]
        combo = self.combos[role]
        if segment_ids:
            fill_combo(combo, list(dict.fromkeys(items)), self._make_item(node, segment_ids)[0])
            colour = qt.QColor.fromRgbF(*node.GetSegmentation().GetSegment(segment_ids[0]).GetColor())
            combo.setItemData(combo.currentIndex, colour, qt.Qt.DecorationRole)
        else:
            fill_combo(
                combo, list(dict.fromkeys(items)), _NOT_VISIBLE if segment_ids is None else _NOT_SEGMENTED
            )

    def _expand_if_ambiguous(self, roles: RoleSegments, candidates: dict[str, list[str]]) -> None:
        """Expand the group, once for each case and protocol, if the user has a role to assign."""
        selection = self._session.selection
        expected_roles = {
            *selection.protocol.required_roles,
            *(role for role in candidates if candidates[role]),
        }
        segment_count = selection.segmentation.GetSegmentation().GetNumberOfSegments()
        assigned_count = sum(len(segment_ids or ()) for segment_ids in roles.values())
        has_unassigned_segments = assigned_count < segment_count <= len(ROLE_TITLES)
        is_ambiguous = has_unassigned_segments or not roles or not expected_roles <= roles.keys()
        key = (self._session.case_token, selection.protocol_name)
        if segment_count and is_ambiguous and self._expanded_for != key:
            self._expanded_for = key
            self._group.collapsed = False

    def _on_selected(self, role: str, value: str) -> None:
        selection = self._session.selection
        if value in (_NOT_VISIBLE, _NOT_SEGMENTED):
            selection.set_role(role, None if value == _NOT_VISIBLE else [])
        else:
            node_id, segment_ids = json.loads(value)
            selection.set_role(role, segment_ids, slicer.mrmlScene.GetNodeByID(node_id))
        self._session.refresh()
