"""The base class of the effects' options."""

import math
from collections.abc import Sequence
from typing import ClassVar

import slicer

from PancreasRadiomicsBackend.scene import compute_content_key
from PancreasRadiomicsBackend.scene.case_nodes import CaseNodes
from PancreasRadiomicsBackend.slicer_types import QtObject, SegmentationNode, VolumeNode, VtkObject
from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsPanel.sections.base import PanelSection
from PancreasRadiomicsPanel.state.session import PanelSession

from .live_values import get_live_values_box


def format_mask_volume(mask: Volume) -> str:
    volume_ml = mask.array.sum() * math.prod(mask.grid.spacing_mm) / 1000
    return f"{volume_ml:.2f} mL" if volume_ml < 1 else f"{volume_ml:.1f} mL"


class EditorOptions(PanelSection):
    """The widgets of `effect`, which are placed in `container` until the effect or the session closes."""

    form_name: ClassVar[str]

    def __init__(self, session: PanelSession, effect: QtObject, container: QtObject) -> None:
        super().__init__(session, self.form_name)
        self.effect = effect
        container.layout().addWidget(self.widget)
        self.editor = container
        while self.editor.className() != "qMRMLSegmentEditorWidget":
            self.editor = self.editor.parent()
        self.live_values = get_live_values_box(session, self.editor)
        self.job_status = self.add_job_status(self.ui.jobStatusContainer)
        self._undo_observation: tuple[VtkObject, int] | None = None
        session.listeners.append(self.refresh)

    @property
    def segmentation(self) -> SegmentationNode:
        return self.effect.parameterSetNode().GetSegmentationNode()

    @property
    def volume(self) -> VolumeNode:
        return self.effect.parameterSetNode().GetSourceVolumeNode()

    @property
    def segment_id(self) -> str:
        """The ID of the selected segment, or ""."""
        return self.effect.parameterSetNode().GetSelectedSegmentID() or ""

    def activate(self) -> None:
        self.session.logic.warmUp()
        self.live_values.show()
        self.session.schedule_refresh()

    def deactivate(self) -> None:
        self.job_status.discard_job()
        self.live_values.is_enabled = self.live_values.stays_visible
        self.session.schedule_refresh()

    def on_click(self, position_ras: Sequence[float], has_control_modifier: bool) -> None:
        """Handle a click in a slice view. Called only for a seeded effect."""

    def update_widgets(self) -> None:
        """Display the current state. Called only while the effect is active."""

    def refresh(self) -> None:
        if self.session.closed:
            self.close()
        elif self.effect.active() and self.effect.parameterSetNode():
            self.update_widgets()

    def close(self) -> None:
        if self.refresh in self.session.listeners:
            super().close()
            self.session.listeners.remove(self.refresh)
            self._stop_observing_undo()
            self.live_values.close()
            self.widget.setParent(None)

    def save_undo_state(self) -> None:
        """Start a step of the undo history that may add a segment."""
        self.effect.saveStateForUndo()
        self._stop_observing_undo()
        node_id = self.segmentation.GetID()

        def on_segment_removed(*_: object) -> None:
            # Undo defers the node's events, so the Data module would look up the removed segment and warn.
            node = slicer.mrmlScene.GetNodeByID(node_id)
            if node is not None and node.GetDisableModifiedEvent():
                node.InvokeEvent(slicer.vtkSegmentation.SegmentRemoved)

        segmentation = self.segmentation.GetSegmentation()
        tag = segmentation.AddObserver(slicer.vtkSegmentation.SegmentRemoved, on_segment_removed)
        self._undo_observation = (segmentation, tag)

    def compute_editor_key(self) -> object:
        """Return a value that changes when the editor's nodes are replaced or modified."""
        return compute_content_key(CaseNodes(self.volume, self.segmentation))

    def get_role_segment_ids(self, role: str) -> list[str]:
        """Return the segments of the editor's segmentation that have `role` in the panel."""
        self.session.select_editor_nodes(self.segmentation, self.volume)
        selection = self.session.selection
        segment_ids = self.segmentation.GetSegmentation().GetSegmentIDs()
        return [key for key in segment_ids if selection.get_segment_role(self.segmentation, key) == role]

    def assign_role(self, role: str, segment_id: str) -> None:
        """Add a segment to `role` in the panel, where a choice or "Not visible" would otherwise hide it."""
        segment_ids = self.get_role_segment_ids(role)
        if self.live_values.is_session_segmentation and segment_id not in segment_ids:
            self.session.selection.set_role(role, [*segment_ids, segment_id], self.segmentation)
        self.session.schedule_refresh()

    def _stop_observing_undo(self) -> None:
        if self._undo_observation:
            segmentation, tag = self._undo_observation
            segmentation.RemoveObserver(tag)
        self._undo_observation = None
