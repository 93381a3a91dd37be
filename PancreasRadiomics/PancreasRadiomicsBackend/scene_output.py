"""Adds the library's volumes and masks to a scene, and removes them again."""

import colorsys
from collections.abc import Mapping, Sequence

import numpy as np
import slicer
import vtk

from PancreasRadiomicsLib.images.geometry import Grid, Patch, Volume
from PancreasRadiomicsLib.images.masks import SAME_LATTICE_VOXELS
from PancreasRadiomicsLib.io.cases.reading import run_steps
from PancreasRadiomicsLib.worker.payloads import LoadedCasePayload, SegmentPayload

from .scene import CaseNodes, PhaseNodes, RoleAssignments
from .scene.loaded_files import set_volume_metadata
from .slicer_types import MrmlNode, MrmlScene, SegmentationNode, VolumeNode, VtkObject
from .steps import IncrementalSteps
from .voxel_transfer import (
    LABELMAP,
    create_image_data,
    fill_image_data,
    get_ijk_to_ras_matrix,
    get_reference_grid,
    get_volume_grid,
    set_reference_grid,
)

#: Saved with scenes, so its name must not change.
_GROUP_ATTRIBUTE = "PancreasRadiomics.Added"
_ABDOMEN_WINDOW_LEVEL_HU = (400, 40)
_GOLDEN_ANGLE_FRACTION = 0.381966


def add_volume(scene: MrmlScene, volume: Volume, name: str, group: str | None = None) -> VolumeNode:
    """Add a scalar volume node. If `group` is given, `remove_group_nodes` can remove it."""
    node = set_node_group(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name), group)
    run_steps(update_volume(node, volume))
    node.CreateDefaultDisplayNodes()
    return node


def add_empty_volume(scene: MrmlScene, name: str, group: str) -> VolumeNode:
    """Add a volume node with a manual window, so that Slicer computes no histogram of its voxels."""
    node = set_node_group(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name), group)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().AutoWindowLevelOff()
    return node


def update_volume(node: VolumeNode, volume: Volume) -> IncrementalSteps[None]:
    """Replace the voxels and geometry of a volume node."""
    image = yield from create_image_data(
        volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array
    )
    with slicer.util.NodeModify(node):
        node.SetIJKToRASMatrix(get_ijk_to_ras_matrix(volume.grid))
        node.SetAndObserveImageData(image)


def add_masks(
    scene: MrmlScene, masks: Mapping[str, Volume], name: str, group: str | None = None
) -> SegmentationNode:
    """Add a segmentation node with one segment per mask. The masks may overlap."""
    node = set_node_group(scene.AddNewNodeByClass("vtkMRMLSegmentationNode", name), group)
    node.CreateDefaultDisplayNodes()
    set_masks(node, masks)
    return node


def set_masks(node: SegmentationNode, masks: Mapping[str, Volume]) -> None:
    """Replace the segments of a node from `add_masks`. Each segment's ID equals its name."""
    with slicer.util.NodeModify(node):
        node.GetSegmentation().RemoveAllSegments()
        for index, (name, mask) in enumerate(masks.items()):
            _add_segment(node, name, _create_labelmap(mask), _get_segment_colour(index), name)


def create_segment_labelmap(mask: Volume, segmentation_node: SegmentationNode) -> VtkObject:
    """Convert a mask in world coordinates to a vtkOrientedImageData in those of `segmentation_node`."""
    labelmap = _create_labelmap(mask)
    parent = segmentation_node.GetParentTransformNode()
    if parent is not None and mask.array.size:
        world_to_node = vtk.vtkGeneralTransform()
        parent.GetTransformFromWorld(world_to_node)
        slicer.vtkOrientedImageDataResample.TransformOrientedImage(labelmap, world_to_node)
    return labelmap


def write_segment(node: SegmentationNode, segment_id: str, mask: Volume) -> None:
    """Replace the voxels of one segment with a mask in world coordinates. Other segments are not modified."""
    labelmap = create_segment_labelmap(mask, node)
    # Slicer pairs voxels by index, so the mask must be on the lattice of the segment's layer.
    layer = node.GetBinaryLabelmapInternalRepresentation(segment_id)
    reference_grid = get_reference_grid(node)
    image_to_world = vtk.vtkMatrix4x4()
    if layer is not None and not layer.IsEmpty():
        layer.GetImageToWorldMatrix(image_to_world)
    elif reference_grid is not None:
        image_to_world = get_ijk_to_ras_matrix(reference_grid)
    else:
        labelmap.GetImageToWorldMatrix(image_to_world)
    resampled = slicer.vtkOrientedImageData()
    resampler = slicer.vtkOrientedImageDataResample
    resampler.ResampleOrientedImageToReferenceGeometry(labelmap, image_to_world, resampled)
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    logic.SetBinaryLabelmapToSegment(resampled, node, segment_id, logic.MODE_REPLACE)


def add_segmentation(volume_node: VolumeNode) -> SegmentationNode:
    """Add an empty segmentation that has the geometry and the parent transform of `volume_node`."""
    scene = volume_node.GetScene()
    node = add_masks(scene, {}, scene.GenerateUniqueName(f"{volume_node.GetName()} segmentation"))
    node.SetAndObserveTransformNodeID(volume_node.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume_node)
    return node


def set_node_group(node: MrmlNode, group: str | None) -> MrmlNode:
    """Assign `node` to a group for `remove_group_nodes`, or to none, and return the node."""
    node.SetAttribute(_GROUP_ATTRIBUTE, group)
    return node


def get_node_group(node: MrmlNode) -> str | None:
    group: str | None = node.GetAttribute(_GROUP_ATTRIBUTE)
    return group


def get_group_nodes(scene: MrmlScene, *groups: str) -> list[MrmlNode]:
    """Return the nodes of `groups`, or of all groups."""
    grouped_nodes = [node for node in scene.GetNodes() if node.GetAttribute(_GROUP_ATTRIBUTE) is not None]
    return [node for node in grouped_nodes if not groups or node.GetAttribute(_GROUP_ATTRIBUTE) in groups]


def remove_group_nodes(scene: MrmlScene, *groups: str) -> None:
    """Remove the nodes of `groups`, or of all groups, with their display and storage nodes."""
    run_steps(remove_group_nodes_in_steps(scene, *groups))


def remove_group_nodes_in_steps(scene: MrmlScene, *groups: str) -> IncrementalSteps[None]:
    """Like `remove_group_nodes`, but yield after each node."""
    for node in get_group_nodes(scene, *groups):
        owned_nodes = [node.GetStorageNode()] if node.IsA("vtkMRMLStorableNode") else []
        if node.IsA("vtkMRMLDisplayableNode"):
            owned_nodes += [node.GetNthDisplayNode(index) for index in range(node.GetNumberOfDisplayNodes())]
        for removed_node in (node, *owned_nodes):
            if removed_node is not None and scene.IsNodePresent(removed_node):
                scene.RemoveNode(removed_node)
        yield


def add_case(scene: MrmlScene, loaded_case: LoadedCasePayload, name: str) -> IncrementalSteps[CaseNodes]:
    """Add the volumes and segmentations of a case. Closing the generator early removes them."""
    volume_nodes = {}
    segmentation_nodes = {}
    loading_group = f"loading {id(loaded_case)}"
    try:
        for phase, volume in loaded_case.volumes.items():
            node_name = scene.GenerateUniqueName(f"{name} {phase or 'CT'}")
            volume_nodes[phase] = yield from _add_ct_volume(scene, volume, node_name, loading_group)
            if phase in loaded_case.metadata:
                set_volume_metadata(volume_nodes[phase], loaded_case.metadata[phase])
        for key, segments in loaded_case.segments.items():
            node_name = scene.GenerateUniqueName(" ".join(filter(None, (name, key, "segmentation"))))
            segmentation_nodes[key] = add_masks(scene, {}, node_name, loading_group)
            reference_node = volume_nodes[loaded_case.reference_phases[key]] if volume_nodes else None
            yield from _add_segments(segmentation_nodes[key], segments, reference_node)
            if key in loaded_case.stored_grids:
                set_reference_grid(segmentation_nodes[key].GetSegmentation(), loaded_case.stored_grids[key])
        for node in get_group_nodes(scene, loading_group):
            set_node_group(node, None)
    finally:
        remove_group_nodes(scene, loading_group)
    second_reader = segmentation_nodes.pop(LoadedCasePayload.SECOND_READER, None)
    return CaseNodes(
        _unwrap_single_phase(volume_nodes),
        _unwrap_single_phase(segmentation_nodes),
        _get_roles(loaded_case),
        second_reader,
        options=loaded_case.options,
    )


def _add_ct_volume(scene: MrmlScene, volume: Volume, name: str, group: str) -> IncrementalSteps[VolumeNode]:
    image = yield from create_image_data(volume.array)
    node = add_empty_volume(scene, name, group)
    node.GetDisplayNode().SetWindowLevel(*_ABDOMEN_WINDOW_LEVEL_HU)
    node.SetIJKToRASMatrix(get_ijk_to_ras_matrix(volume.grid))
    node.SetAndObserveImageData(image)
    return node


def _add_segments(
    node: SegmentationNode, segments: Sequence[SegmentPayload], reference_node: VolumeNode | None
) -> IncrementalSteps[None]:
    reference_grid = None
    if reference_node is not None:
        node.SetReferenceImageGeometryParameterFromVolumeNode(reference_node)
        reference_grid = get_volume_grid(reference_node)
    for index, segment in enumerate(segments):
        labelmap = _create_labelmap(segment.mask, reference_grid)
        colour = segment.colour or _get_segment_colour(index)
        _add_segment(node, segment.name, labelmap, colour, segment.segment_id)
        yield


def _get_roles(loaded_case: LoadedCasePayload) -> RoleAssignments:
    segment_ids_by_role: dict[str, list[str]] = {}
    for segment in next(iter(loaded_case.segments.values())):
        if segment.role:
            segment_ids_by_role.setdefault(segment.role, []).append(segment.segment_id)
    return {**dict.fromkeys(loaded_case.not_visible), **segment_ids_by_role}


def _unwrap_single_phase(nodes_by_phase: dict[str, MrmlNode]) -> PhaseNodes:
    return nodes_by_phase if nodes_by_phase.keys() - {""} else nodes_by_phase.get("")


def _get_segment_colour(index: int) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb((0.13 + index * _GOLDEN_ANGLE_FRACTION) % 1, 0.75, 0.95)


def _create_labelmap(mask: Volume, reference_grid: Grid | None = None) -> VtkObject:
    """Create a labelmap, on `reference_grid` if it is aligned, so that editing does not resample it."""
    labelmap = slicer.vtkOrientedImageData()
    if not mask.array.size:
        return labelmap
    patch = Patch(mask.array.astype(bool, copy=False))
    grid = mask.grid
    if reference_grid is not None:
        start = np.rint(reference_grid.to_index(grid.origin_mm)).astype(int)
        aligned_patch = Patch(patch.array, tuple(start.tolist()))
        corner_indices = reference_grid.to_index(grid.to_patient(grid.box.get_corners()))
        if np.abs(corner_indices - aligned_patch.box.get_corners()).max() < SAME_LATTICE_VOXELS:
            patch = aligned_patch
            grid = reference_grid
    labelmap.SetImageToWorldMatrix(get_ijk_to_ras_matrix(grid))
    return fill_image_data(labelmap, patch)


def _add_segment(
    node: SegmentationNode, name: str, labelmap: VtkObject, colour: Sequence[float], segment_id: str
) -> None:
    segment = slicer.vtkSegment()
    segment.SetName(name)
    segment.SetColor(*colour)
    segment.AddRepresentation(LABELMAP, labelmap)
    node.GetSegmentation().AddSegment(segment, segment_id)
