"""Inspect the nodes that the user loaded: CTs and their phases, and masks that were loaded as volumes."""

import re

import numpy as np
import slicer
import vtk

from PancreasRadiomicsBackend import scene_output
from PancreasRadiomicsLib.errors import InputError

#: More labels than a whole-body segmentation has, and fewer than an 8-bit image has grey levels.
_MAX_LABEL_COUNT = 150
#: A volume of a wider type than 8 bits is a mask only if its values stay below this.
_LABEL_VALUE_LIMIT = 128
_PHASE_PATTERNS = {
    "noncontrast": r"non[ _-]?contrast|nativ|plain|unenhanced|pre[ _-]?contrast",
    "arterial": r"arteri|(?<![a-z])art(?![a-z])",
    "venous": r"venous|portal|(?<![a-z])(ven|pvp?)(?![a-z])",
}


def get_user_nodes(class_name: str) -> list[slicer.vtkMRMLNode]:
    """List the scene's nodes of a class, except hidden nodes and this module's overlays."""
    nodes = slicer.util.getNodesByClass(class_name)
    return [
        node for node in nodes if scene_output.get_node_group(node) is None and not node.GetHideFromEditors()
    ]


def get_reference_volume(
    segmentation: slicer.vtkMRMLSegmentationNode | None,
) -> slicer.vtkMRMLScalarVolumeNode | None:
    """Return the CT on which `segmentation` was drawn, if Slicer recorded it."""
    role = slicer.vtkMRMLSegmentationNode.GetReferenceImageGeometryReferenceRole()
    volume = segmentation and segmentation.GetNodeReference(role)
    return volume if volume and not is_mask(volume) else None


def parse_phase_from_name(volume: slicer.vtkMRMLScalarVolumeNode) -> str:
    """Return the contrast phase that the name of `volume` states, or "" if it states none or several."""
    name = volume.GetName() or ""
    phases = [phase for phase, pattern in _PHASE_PATTERNS.items() if re.search(pattern, name, re.IGNORECASE)]
    return phases[0] if len(phases) == 1 else ""


def is_mask(volume: slicer.vtkMRMLScalarVolumeNode) -> bool:
    """Return whether `volume` holds labels. By default Slicer loads a mask file as a scalar volume."""
    image = volume.GetImageData()
    if volume.IsA("vtkMRMLLabelMapVolumeNode") or image is None:
        return image is not None
    is_8_bit = image.GetScalarType() in (vtk.VTK_UNSIGNED_CHAR, vtk.VTK_SIGNED_CHAR, vtk.VTK_CHAR)
    minimum, maximum = image.GetScalarRange()
    has_label_range = minimum == 0 and (is_8_bit or 0 < maximum < _LABEL_VALUE_LIMIT)
    return image.GetNumberOfScalarComponents() == 1 and has_label_range


def get_mask_volumes() -> list[slicer.vtkMRMLScalarVolumeNode]:
    """List the user's volumes that hold labels."""
    return [volume for volume in get_user_nodes("vtkMRMLScalarVolumeNode") if is_mask(volume)]


def get_ct_volumes() -> list[slicer.vtkMRMLScalarVolumeNode]:
    """List the user's volumes that do not hold labels."""
    return [volume for volume in get_user_nodes("vtkMRMLScalarVolumeNode") if not is_mask(volume)]


def create_segmentation_from_mask(mask: slicer.vtkMRMLScalarVolumeNode) -> slicer.vtkMRMLSegmentationNode:
    """Add a segmentation with the labels of `mask` and its name, which can identify a single label's role."""
    _check_label_values(mask)
    label_volume = mask
    if not mask.IsA("vtkMRMLLabelMapVolumeNode"):
        label_volume = slicer.vtkMRMLLabelMapVolumeNode()
        label_volume.CopyOrientation(mask)
        label_volume.SetAndObserveImageData(mask.GetImageData())
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", mask.GetName())
    segmentation.CreateDefaultDisplayNodes()
    segmentation.SetAndObserveTransformNodeID(mask.GetTransformNodeID())
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(label_volume, segmentation)
    return segmentation


def create_empty_segmentation(volume: slicer.vtkMRMLScalarVolumeNode) -> slicer.vtkMRMLSegmentationNode:
    """Add a segmentation with no segments, on the grid of `volume`."""
    name = slicer.mrmlScene.GenerateUniqueName(f"{volume.GetName()} segmentation")
    segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    segmentation.CreateDefaultDisplayNodes()
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    return segmentation


def _check_label_values(mask: slicer.vtkMRMLScalarVolumeNode) -> None:
    voxels = slicer.util.arrayFromVolume(mask)
    if voxels.dtype.kind == "f" and (voxels != voxels.round()).any():
        raise InputError(
            f"The volume {mask.GetName()} holds fractions, not labels",
            code="invalid_value",
            remedy="threshold it in the Segment Editor",
            parameter="segmentation",
        )
    if len(np.unique(voxels[::4, ::4, ::4])) > _MAX_LABEL_COUNT:
        raise InputError(
            f"The volume {mask.GetName()} has over {_MAX_LABEL_COUNT} values, so it is an image, not a mask",
            code="invalid_value",
            remedy="load a segmentation, or press Edit to create one",
            parameter="segmentation",
        )
