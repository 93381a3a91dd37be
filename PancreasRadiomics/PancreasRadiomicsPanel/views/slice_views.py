"""Show the measured CT in the slice views, and move the views to a position."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import slicer
import vtk

from PancreasRadiomicsBackend.voxel_transfer import convert_ras_to_lps
from PancreasRadiomicsLib.images.geometry import Vector, Volume

_ABDOMINAL_WINDOW_HU = 400
_ABDOMINAL_LEVEL_HU = 40


def convert_lps_to_ras(position_mm: Iterable[float]) -> Vector:
    """Convert the library's coordinates to Slicer's."""
    return convert_ras_to_lps(list(position_mm))  # The conversion is its own inverse.


def get_composite_nodes() -> list[slicer.vtkMRMLSliceCompositeNode]:
    return list(slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))


def get_displayed_volumes() -> list[slicer.vtkMRMLVolumeNode]:
    """List the background volumes of the slice views in the current layout."""
    layout_manager = slicer.app.layoutManager()
    if layout_manager is None:
        return []
    widgets = map(layout_manager.sliceWidget, layout_manager.sliceViewNames())
    logics = [widget.sliceLogic() for widget in widgets if widget.mrmlSliceNode().IsMappedInLayout()]
    volumes = (logic.GetBackgroundLayer().GetVolumeNode() for logic in logics)
    return [volume for volume in volumes if volume]


def apply_abdominal_window(volume: slicer.vtkMRMLScalarVolumeNode) -> None:
    """Replace an automatic window. One that the user or the DICOM header set is left unchanged."""
    display_node = volume.GetDisplayNode()
    image = volume.GetImageData()
    # An image without negative values is not in Hounsfield units, and would look white.
    if display_node and display_node.GetAutoWindowLevel() and image and image.GetScalarRange()[0] < 0:
        with slicer.util.NodeModify(display_node):
            display_node.AutoWindowLevelOff()
            display_node.SetWindowLevel(_ABDOMINAL_WINDOW_HU, _ABDOMINAL_LEVEL_HU)


def show_volume(volume: slicer.vtkMRMLScalarVolumeNode) -> bool:
    """Make `volume` the background of the slice views. Return False if it was displayed already."""
    apply_abdominal_window(volume)
    if slicer.app.layoutManager() is None or volume in get_displayed_volumes():
        return False
    slicer.util.setSliceViewerLayers(background=volume, fit=True)
    return True


def set_segmentations_visible(nodes: Iterable[slicer.vtkMRMLNode], visible: bool) -> None:
    """Show or hide the segmentations among `nodes`."""
    for node in nodes:
        if node.IsA("vtkMRMLSegmentationNode") and node.GetDisplayNode():
            node.GetDisplayNode().SetVisibility(visible)


def set_pixel_size(slice_node: slicer.vtkMRMLSliceNode, pixel_mm: float) -> None:
    width, height, _ = slice_node.GetDimensions()
    slice_node.SetFieldOfView(pixel_mm * width, pixel_mm * height, slice_node.GetFieldOfView()[2])


@contextmanager
def preserve_zoom() -> Iterator[None]:
    """Restore each view's zoom after the block. Slicer zooms in on a view that shrinks and grows again."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSliceNode")
    pixel_sizes_mm = [node.GetFieldOfView()[0] / max(node.GetDimensions()[0], 1) for node in nodes]
    yield
    for node, pixel_mm in zip(nodes, pixel_sizes_mm, strict=True):
        set_pixel_size(node, pixel_mm)


def jump_to_position(position_ras: Sequence[float]) -> None:
    for slice_node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        slice_node.JumpSliceByOffsetting(*position_ras)


def jump_to_centroid(mask: Volume) -> None:
    """Move the slice views to the centroid of `mask`, unless it is empty."""
    if mask.array.any():
        profiles = (np.count_nonzero(mask.array, axis=axes) for axes in ((1, 2), (0, 2), (0, 1)))
        centroid = [round(np.average(np.arange(len(profile)), weights=profile)) for profile in profiles]
        jump_to_position(convert_lps_to_ras(mask.grid.to_patient(centroid)))


class BackgroundObserver:
    """Calls `callback` when a slice view gets another background volume."""

    def __init__(self, callback: Callable[[], object]) -> None:
        self._callback = callback
        self._observer_tags: dict[slicer.vtkMRMLSliceCompositeNode, int] = {}
        self._background_ids: dict[slicer.vtkMRMLSliceCompositeNode, str | None] = {}

    def observe_views(self) -> None:
        """Start observing any slice view that a new layout has created."""
        for node in get_composite_nodes():
            if node not in self._observer_tags:
                self._background_ids[node] = node.GetBackgroundVolumeID()
                self._observer_tags[node] = node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._on_modified)

    def close(self) -> None:
        for node, tag in self._observer_tags.items():
            node.RemoveObserver(tag)
        self._observer_tags.clear()

    def _on_modified(self, node: slicer.vtkMRMLSliceCompositeNode, _event: str) -> None:
        if self._background_ids[node] != node.GetBackgroundVolumeID():
            self._background_ids[node] = node.GetBackgroundVolumeID()
            self._callback()
