"""Observes the MRML events that invalidate extracted features."""

from collections.abc import Callable

import slicer
import vtk

from .slicer_types import MrmlNode

_NODE_EVENTS = (vtk.vtkCommand.ModifiedEvent, slicer.vtkMRMLTransformableNode.TransformModifiedEvent)
_VOLUME_EVENTS = (slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,)
_SEGMENTATION_EVENTS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.SegmentModified,  # The only event of undo and redo.
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkMRMLSegmentationNode.SegmentationChangedEvent,
)


class NodeObserver:
    """Calls `callback` on any edit, undo, redo, rename or transform of the observed nodes.

    One user action can cause several calls, from inside VTK's own processing, so `callback` should only start
    a timer. `scene.compute_content_key` then shows whether the content has changed.
    """

    def __init__(self, callback: Callable[[], object]) -> None:
        self._callback = callback
        self._observations: list[tuple[MrmlNode, int]] = []

    def observe_nodes(self, *nodes: MrmlNode) -> None:
        """Observe these volume and segmentation nodes instead of the previous ones. None is ignored."""
        self.close()
        for node in set(nodes) - {None}:
            type_events = _SEGMENTATION_EVENTS if node.IsA("vtkMRMLSegmentationNode") else _VOLUME_EVENTS
            for event in (*_NODE_EVENTS, *type_events):
                self._observations.append((node, node.AddObserver(event, self._on_node_event)))

    def close(self) -> None:
        """Remove all observers."""
        for node, tag in self._observations:
            node.RemoveObserver(tag)
        self._observations = []

    def _on_node_event(self, _node: MrmlNode, _event: str) -> None:
        self._callback()
