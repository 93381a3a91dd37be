"""Add overlays, feature maps, perturbed images and plots to the views, and restore the views afterwards."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import slicer

from PancreasRadiomicsBackend import scene_output
from PancreasRadiomicsBackend.steps import IncrementalSteps
from PancreasRadiomicsLib.images.geometry import Volume

from ..state.scene_nodes import get_user_nodes
from .charts import Chart, add_chart_nodes
from .colours import CONTOUR_COLOUR, RIF_COLOURS
from .slice_views import get_composite_nodes, jump_to_centroid
from .step_queue import StepQueue, queued

# The node groups. Saved scenes store these names.
RIF = "RiF overlay"
MAPS = "feature maps"
VARIANT = "variant"
PLOT = "plot"
PREVIEW = "contour preview"
LINES = "measurement lines"
_GROUPS = (RIF, MAPS, VARIANT, PLOT, PREVIEW, LINES)
_OUTDATED_SUFFIX = " (outdated)"
#: Marks a display node whose fill was turned off for an overlay, so that a saved scene can restore it too.
_FILL_HIDDEN_ATTRIBUTE = "PancreasRadiomics.Unfilled"


class _ForegroundState(NamedTuple):
    composite_node: slicer.vtkMRMLSliceCompositeNode
    volume_id: str | None
    opacity: float


class ViewOverlays(StepQueue):
    """The nodes that the panel adds for display only. Each kind is a node group of `scene_output`."""

    def __init__(self, on_finished: Callable[[], object]) -> None:
        super().__init__(on_finished)
        self._previous_foregrounds: list[_ForegroundState] = []
        self._previous_layout: int | None = None

    def get_nodes(self, group: str | None = None) -> list[slicer.vtkMRMLNode]:
        """List the nodes of `group`, or of all overlay groups. A case that is still loading is excluded."""
        return scene_output.get_group_nodes(slicer.mrmlScene, *([group] if group else _GROUPS))

    @queued
    def remove_nodes(self, group: str | None = None) -> Iterator[None]:
        """Remove `group`, or all groups, and restore the foreground, the layout and the segments' fill."""
        yield from self._remove_nodes(group)

    @queued
    def hide_nodes(self, group: str) -> Iterator[None]:
        for node in self.get_nodes(group):
            node.SetDisplayVisibility(False)
            yield

    @queued
    def show_rif(self, masks: Mapping[str, Volume]) -> Iterator[None]:
        """Show the RiF masks, given under the names in `RIF_COLOURS`."""
        is_new = not self.get_nodes(RIF)
        node = yield from self._set_masks(RIF, "RiF pixels", masks)
        node.GetDisplayNode().SetOpacity2DFill(0.7)
        node.GetDisplayNode().SetVisibility2DOutline(False)
        node.GetDisplayNode().SetSegmentOpacity2DFill("boundary", 0.4)
        for name in masks:
            node.GetSegmentation().GetSegment(name).SetColor(*RIF_COLOURS[name])
        if is_new:
            yield
            _hide_segment_fill()
            jump_to_centroid(masks["boundary"])

    @queued
    def show_contours(self, group: str, name: str, masks: Mapping[str, Volume]) -> Iterator[None]:
        """Show `masks` as contours, in a segmentation called `name`."""
        yield from self._show_contours(group, name, masks)

    @queued
    def show_variant(
        self,
        name: str,
        image: Volume | None,
        masks: Mapping[str, Volume],
        original_volume: slicer.vtkMRMLScalarVolumeNode | None,
    ) -> Iterator[None]:
        """Show a perturbed image and its contours over `original_volume`, in the same window."""
        yield from self._show_contours(VARIANT, "Perturbed contour", masks)
        yield
        if image is None:
            return
        node = self._find_node(VARIANT, "vtkMRMLScalarVolumeNode")
        node = node or scene_output.add_empty_volume(slicer.mrmlScene, name, VARIANT)
        yield
        yield from scene_output.update_volume(node, image)
        node.SetName(name)
        if original_display := original_volume and original_volume.GetDisplayNode():
            node.GetDisplayNode().SetWindowLevel(original_display.GetWindow(), original_display.GetLevel())
        yield
        yield from self._set_foreground(node, 1.0)

    @queued
    def show_map(self, name: str, legend_title: str, volume: Volume) -> Iterator[None]:
        """Show a feature map over the CT in colour, with a legend. Its NaN voxels are transparent."""
        node = scene_output.add_empty_volume(
            slicer.mrmlScene, slicer.mrmlScene.GenerateUniqueName(name), MAPS
        )
        yield
        yield from scene_output.update_volume(node, volume)
        yield
        is_defined = np.isfinite(volume.array)
        values = volume.array[is_defined]
        display_node = node.GetDisplayNode()
        display_node.SetAndObserveColorNodeID("vtkMRMLColorTableNodeFileViridis.txt")
        display_node.InterpolateOff()
        if values.size:
            display_node.SetWindowLevelMinMax(*np.percentile(values, (1, 99)).tolist())
            display_node.SetThreshold(float(values.min()), float(values.max()))
            display_node.ApplyThresholdOn()
        yield
        yield from self._set_foreground(node, 0.85)
        legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(node)
        yield
        legend.SetTitleText(legend_title)
        legend.SetLabelFormat("%.3g")
        legend.SetSize(0.08, 0.28)
        legend.GetLabelTextProperty().SetFontFamilyToArial()
        yield
        jump_to_centroid(Volume(is_defined, volume.grid))

    @queued
    def show_plot(self, chart: Chart) -> Iterator[None]:
        """Show `chart` in a plot view beside the slice views, in place of any earlier one."""
        if self._previous_layout is None:
            self._previous_layout = slicer.app.layoutManager().layout
        yield from scene_output.remove_group_nodes_in_steps(slicer.mrmlScene, PLOT)
        chart_node = yield from add_chart_nodes(chart, PLOT)
        slicer.modules.plots.logic().ShowChartInLayout(chart_node)

    @queued
    def replace_nodes(self, group: str, steps: Iterator[None]) -> Iterator[None]:
        """Remove `group`, and then run the `steps` that add its new nodes."""
        yield from self._remove_nodes(group)
        yield from steps

    @queued
    def mark_outdated(self) -> Iterator[None]:
        """After an edit of the case, remove the variant and the lines, and hide and rename the maps."""
        yield from self._remove_nodes(VARIANT)
        yield from self._remove_nodes(LINES)
        for node in self.get_nodes(MAPS):
            node.SetName(node.GetName().removesuffix(_OUTDATED_SUFFIX) + _OUTDATED_SUFFIX)
            for composite_node in get_composite_nodes():
                if composite_node.GetForegroundVolumeID() == node.GetID():
                    composite_node.SetForegroundVolumeID(None)

    def _remove_nodes(self, group: str | None) -> Iterator[None]:
        removed_ids = {node.GetID() for node in self.get_nodes(group)}
        for composite_node, volume_id, opacity in self._previous_foregrounds:
            if composite_node.GetForegroundVolumeID() in removed_ids:
                composite_node.SetForegroundVolumeID(volume_id)
                composite_node.SetForegroundOpacity(opacity)
                yield
        if group in (None, PLOT) and self._previous_layout is not None:
            if self.get_nodes(PLOT):
                slicer.app.layoutManager().setLayout(self._previous_layout)
            self._previous_layout = None
            yield
        yield from scene_output.remove_group_nodes_in_steps(
            slicer.mrmlScene, *([group] if group else _GROUPS)
        )
        if not scene_output.get_group_nodes(slicer.mrmlScene, RIF, MAPS, VARIANT):
            _restore_segment_fill()

    def _show_contours(self, group: str, name: str, masks: Mapping[str, Volume]) -> Iterator[None]:
        node = yield from self._set_masks(group, name, masks)
        node.GetDisplayNode().SetVisibility2DFill(False)
        node.GetDisplayNode().SetSliceIntersectionThickness(2)
        for segment_id in masks:
            node.GetSegmentation().GetSegment(segment_id).SetColor(*CONTOUR_COLOUR)

    def _find_node(self, group: str, class_name: str) -> slicer.vtkMRMLNode | None:
        return next((node for node in self.get_nodes(group) if node.IsA(class_name)), None)

    def _set_masks(
        self, group: str, name: str, masks: Mapping[str, Volume]
    ) -> IncrementalSteps[slicer.vtkMRMLSegmentationNode]:
        node = self._find_node(group, "vtkMRMLSegmentationNode")
        if node is None:
            node = scene_output.add_masks(slicer.mrmlScene, {}, name, group)
            yield
        scene_output.set_masks(node, masks)
        node.SetDisplayVisibility(True)
        yield
        return node

    def _set_foreground(self, volume: slicer.vtkMRMLScalarVolumeNode, opacity: float) -> Iterator[None]:
        composite_nodes = get_composite_nodes()
        overlay_ids = {node.GetID() for node in self.get_nodes()}
        if not any(node.GetForegroundVolumeID() in overlay_ids for node in composite_nodes):
            self._previous_foregrounds = [
                _ForegroundState(node, node.GetForegroundVolumeID(), node.GetForegroundOpacity())
                for node in composite_nodes
            ]
        _hide_segment_fill()
        for node in composite_nodes:
            node.SetForegroundVolumeID(volume.GetID())
            node.SetForegroundOpacity(opacity)
            yield


def _hide_segment_fill() -> None:
    """Show the user's segments as contours only, since their fill would tint an overlay."""
    for node in get_user_nodes("vtkMRMLSegmentationNode"):
        display_node = node.GetDisplayNode()
        if display_node and display_node.GetVisibility2DFill() and display_node.GetVisibility2DOutline():
            display_node.SetVisibility2DFill(False)
            display_node.SetAttribute(_FILL_HIDDEN_ATTRIBUTE, "yes")


def _restore_segment_fill() -> None:
    for display_node in slicer.util.getNodesByClass("vtkMRMLSegmentationDisplayNode"):
        if display_node.GetAttribute(_FILL_HIDDEN_ATTRIBUTE):
            display_node.RemoveAttribute(_FILL_HIDDEN_ATTRIBUTE)
            display_node.SetVisibility2DFill(True)
