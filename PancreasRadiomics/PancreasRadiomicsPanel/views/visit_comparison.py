"""Two visits side by side, in axial views that follow each other through the registration."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import qt
import slicer
import vtk

from PancreasRadiomicsLib.images.geometry import Array

from .slice_views import apply_abdominal_window, set_pixel_size

#: An ID that no built-in layout uses.
_LAYOUT_ID = 7351
_VIEW_NAMES = ("PancreasRadiomicsEarlier", "PancreasRadiomicsLater")
_VIEW_XML = """<item><view class="vtkMRMLSliceNode" singletontag="{}">
<property name="orientation" action="default">Axial</property>
<property name="viewlabel" action="default">{}</property>
<property name="viewcolor" action="default">{}</property></view></item>"""
_LAYOUT_XML = (
    '<layout type="horizontal">'
    + _VIEW_XML.format(_VIEW_NAMES[0], "Earlier", "#9ab8d8")
    + _VIEW_XML.format(_VIEW_NAMES[1], "Later", "#e0b070")
    + "</layout>"
)
#: Marks a display node that is restricted to one view, so that a saved scene can undo that too.
_RESTRICTED_ATTRIBUTE = "PancreasRadiomics.SideBySide"
#: The views of a new layout get their size only after some passes of the event loop.
_LAYOUT_DELAY_MS = 100
_FIELD_OF_VIEW_MM = 160
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


class ComparedVisit(NamedTuple):
    """The nodes of one view. `transform_to_first` maps the visit's LPS positions to the first visit's."""

    volume: slicer.vtkMRMLScalarVolumeNode | None
    segmentations: Sequence[slicer.vtkMRMLSegmentationNode]
    transform_to_first: Array


class VisitComparison:
    """Owns the side-by-side layout. It is active for as long as that layout is displayed."""

    def __init__(self) -> None:
        self._visits: Sequence[ComparedVisit] = ()
        self._observers: list[tuple[slicer.vtkMRMLSliceNode, int]] = []
        self._previous_layout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
        self._is_syncing = False
        self._focus_ras: Sequence[float] | None = None
        self._link_timer = qt.QTimer()
        self._link_timer.setSingleShot(True)
        self._link_timer.connect("timeout()", self._link_views)
        if layout_manager := slicer.app.layoutManager():
            layout_node = layout_manager.layoutLogic().GetLayoutNode()
            if not layout_node.IsLayoutDescription(_LAYOUT_ID):
                # The event would make Slicer rebuild the current layout, which matters only if it is this.
                layout_node.SetDisableModifiedEvent(layout_node.GetViewArrangement() != _LAYOUT_ID)
                layout_node.AddLayoutDescription(_LAYOUT_ID, _LAYOUT_XML)
                layout_node.SetDisableModifiedEvent(False)

    @property
    def active(self) -> bool:
        layout_manager = slicer.app.layoutManager()
        return layout_manager is not None and bool(layout_manager.layout == _LAYOUT_ID)

    @property
    def linked(self) -> bool:
        return bool(self._observers)

    def set_active(self, active: bool) -> None:
        layout_manager = slicer.app.layoutManager()
        if active and not self.active:
            self._previous_layout = layout_manager.layout
            layout_manager.setLayout(_LAYOUT_ID)
        elif self.active and not active:
            layout_manager.setLayout(self._previous_layout)

    def update(self, visits: Sequence[ComparedVisit], focus_ras: Sequence[float] | None) -> None:
        """Display the earlier and the later of `visits`. A new pair is centred on the later's `focus_ras`."""
        if len(visits) != len(_VIEW_NAMES):
            self.set_active(False)
        if not self.active:
            self.close()
            return
        is_new_pair = [visit.volume for visit in visits] != [visit.volume for visit in self._visits]
        has_new_transform = is_new_pair or not all(
            np.array_equal(visit.transform_to_first, previous.transform_to_first)
            for visit, previous in zip(visits, self._visits, strict=True)
        )
        if is_new_pair:
            self.close()
        self._visits = visits
        widgets = [slicer.app.layoutManager().sliceWidget(name) for name in _VIEW_NAMES]
        for widget, visit in zip(widgets, visits, strict=True):
            _show_visit(widget, visit)
        if is_new_pair:
            self._focus_ras = focus_ras
            self._link_timer.start(_LAYOUT_DELAY_MS)
        elif has_new_transform and self._observers:
            self._sync_views(self._observers[1][0])

    def close(self) -> None:
        """Unlink the views, and show the segmentations in every view again."""
        self._link_timer.stop()
        for node, tag in self._observers:
            node.RemoveObserver(tag)
        self._observers = []
        self._visits = ()
        for display_node in slicer.util.getNodesByClass("vtkMRMLSegmentationDisplayNode"):
            if (was_visible := display_node.GetAttribute(_RESTRICTED_ATTRIBUTE)) is not None:
                display_node.RemoveAttribute(_RESTRICTED_ATTRIBUTE)
                display_node.RemoveAllViewNodeIDs()
                display_node.SetVisibility(was_visible == "visible")

    def _link_views(self) -> None:
        """Centre the later view on the lesion, and make each view follow the other."""
        widgets = [slicer.app.layoutManager().sliceWidget(name) for name in _VIEW_NAMES]
        later_node = widgets[1].mrmlSliceNode()
        widgets[1].fitSliceToBackground()
        if self._focus_ras:
            set_pixel_size(later_node, _FIELD_OF_VIEW_MM / later_node.GetDimensions()[0])
            later_node.JumpSliceByCentering(*self._focus_ras)
        widgets[1].sliceLogic().SnapSliceOffsetToIJK()
        for node in (widget.mrmlSliceNode() for widget in widgets):
            self._observers.append((node, node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._sync_views)))
        self._sync_views(later_node)

    def _sync_views(self, source: slicer.vtkMRMLSliceNode, _event: str = "") -> None:
        """Centre the other view on the same anatomy as `source`, at the same zoom."""
        if self._is_syncing:
            return
        slice_nodes = [node for node, _ in self._observers]
        source_index = slice_nodes.index(source)
        target = slice_nodes[1 - source_index]
        source_to_first = self._visits[source_index].transform_to_first
        first_to_target = np.linalg.inv(self._visits[1 - source_index].transform_to_first)
        width, height, _ = source.GetDimensions()
        centre_ras = source.GetXYToRAS().MultiplyPoint((width / 2, height / 2, 0, 1))
        target_ras = _LPS_TO_RAS @ first_to_target @ source_to_first @ _LPS_TO_RAS @ centre_ras
        self._is_syncing = True
        try:
            with slicer.util.NodeModify(target):
                set_pixel_size(target, source.GetFieldOfView()[0] / width)
                target.SetXYZOrigin(0, 0, 0)
                target.JumpSliceByCentering(*target_ras[:3].tolist())
        finally:
            self._is_syncing = False


def _show_visit(widget: slicer.qMRMLSliceWidget, visit: ComparedVisit) -> None:
    if visit.volume:
        apply_abdominal_window(visit.volume)
    composite_node = widget.mrmlSliceCompositeNode()
    composite_node.SetLinkedControl(False)
    composite_node.SetBackgroundVolumeID(visit.volume.GetID() if visit.volume else None)
    view_id = widget.mrmlSliceNode().GetID()
    for display_node in filter(None, (node.GetDisplayNode() for node in visit.segmentations)):
        if display_node.GetAttribute(_RESTRICTED_ATTRIBUTE) is None:
            display_node.SetAttribute(
                _RESTRICTED_ATTRIBUTE, "visible" if display_node.GetVisibility() else "hidden"
            )
            display_node.SetViewNodeIDs([view_id])
        display_node.SetVisibility(True)
