"""Reads a case from its nodes with the library's case loader, so that nodes get the checks of files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from PancreasRadiomicsLib.errors import InputError, Parameter
from PancreasRadiomicsLib.images.geometry import Box, Grid, Patch, Vector, Volume
from PancreasRadiomicsLib.images.masks import SAME_LATTICE_VOXELS
from PancreasRadiomicsLib.images.phases import prefix_name, select_image_phases
from PancreasRadiomicsLib.images.segments.assignment import parse_role
from PancreasRadiomicsLib.images.segments.selection import Roles
from PancreasRadiomicsLib.io.cases.consistency import is_same_grid
from PancreasRadiomicsLib.io.cases.reading import CaseSources, read_case_inputs
from PancreasRadiomicsLib.io.sources import ImageSource, SegmentationSource
from PancreasRadiomicsLib.notes import Note
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.worker.payloads import CasePayload, ImageMetadata

from ..slicer_types import MrmlNode, SegmentationNode, VolumeNode
from ..steps import JobSteps
from ..voxel_transfer import (
    get_labelmap_grid,
    get_reference_grid,
    get_stored_grid,
    get_volume_grid,
    is_warped,
    read_volume,
    transform_grid_to_world,
)
from .case_nodes import CaseNodes, check_case_nodes, check_volume_node
from .loaded_files import check_segmentation_file, inspect_volume_files, read_file_grid
from .segments import SegmentKeyResolver, suggest_roles
from .voxel_snapshot import VoxelSnapshot


def read_case(
    case: CaseNodes, protocol: Protocol, snapshot: VoxelSnapshot | None = None
) -> JobSteps[CasePayload]:
    """Copy the segments that have a role, and the part of each CT that `protocol` can read.

    Voxels that are already in `snapshot` are not read again.
    """
    snapshot = snapshot or VoxelSnapshot()
    check_case_nodes(case)
    volumes = case.volumes
    if protocol.requires_image and volumes:
        volumes = {phase: volumes[phase] for phase in select_image_phases(volumes, protocol).values()}
    images = {}
    for phase, volume_node in volumes.items():
        images[phase] = yield from _open_volume(volume_node, prefix_name("image", phase), protocol, snapshot)
    resolver = SegmentKeyResolver(case.segmentation_nodes, case.roles)
    sources = {}
    for node in case.segmentation_nodes:
        yield from check_segmentation_file(node, "segmentation")
        grid = yield from _find_source_grid(node)
        if grid and volumes and not case.options.get("mask_alignment"):
            _check_reference_volume(node, grid, list(case.volumes.values()))
        sources[node] = _open_segmentation(node, grid, resolver, list(volumes.values()), snapshot)
    readers = [
        {phase: {"": sources[node]} for phase, node in nodes.items()}
        for nodes in (case.segmentations, *case.other_readers)
    ]
    if case.role_segmentations:
        main_nodes = case.segmentations or {"": None}
        readers[0] = {
            phase: {
                role: sources[role_node]
                for role, role_node in _get_role_nodes(case, node, resolver.roles).items()
            }
            for phase, node in main_nodes.items()
        }
    inputs = yield from read_case_inputs(
        CaseSources(images, readers), protocol, resolver.roles, **case.options
    )
    return CasePayload(inputs, case.lesion_ids)


def read_volume_around(node: VolumeNode, points_mm: Sequence[Vector], margin_mm: float) -> JobSteps[Volume]:
    """Copy the part of a CT that is within `margin_mm` of the bounding box of the LPS `points_mm`."""
    check_volume_node(node)
    yield from inspect_volume_files(node, "image")
    grid = get_volume_grid(node)
    indices = grid.to_index(np.array(points_mm))
    margin_voxels = margin_mm / np.array(grid.spacing_mm)
    box = Box.from_bounds(
        np.floor(indices.min(0) - margin_voxels), np.ceil(indices.max(0) + margin_voxels) + 1
    )
    box = box.intersect(grid.box)
    if box.empty:
        raise InputError(
            "The point is outside the CT", code="point_outside_image", remedy="choose a point inside it"
        )
    patch = yield from read_volume(node, grid, box)
    return Volume(patch.array, grid.crop(box))


def _get_role_nodes(
    case: CaseNodes, main_node: SegmentationNode, roles: Roles
) -> dict[str, SegmentationNode]:
    """Return the node of each role that has segments, for a case with separate segmentations."""
    role_nodes = {parse_role(role): node for role, node in case.role_segmentations.items()}
    if main_node is not None:
        for role in dict.fromkeys((*roles, *suggest_roles(main_node))):
            if roles.get(role, True):
                role_nodes.setdefault(role, main_node)
    return role_nodes


def _open_volume(
    node: VolumeNode, description: str, protocol: Protocol, snapshot: VoxelSnapshot
) -> JobSteps[ImageSource]:
    metadata = (
        (yield from inspect_volume_files(node, description)) if protocol.requires_image else ImageMetadata()
    )
    if is_warped(node):
        message = (
            f"The {description} is under a non-linear transform, such as Slicer's correction for uneven "
            "slices. It was resampled by linear interpolation, which smooths its texture."
        )
        metadata = replace(metadata, notes=(*metadata.notes, Note("warped", message)))
    grid = get_volume_grid(node)
    # `read_case_inputs` delegates to a reader that returns a generator.
    return metadata.create_source(
        grid, lambda box: cast(Patch, snapshot.read_crop(node, grid, box)), description
    )


def _find_source_grid(node: SegmentationNode) -> JobSteps[Grid | None]:
    """Return the grid on which a segmentation was made: its reference geometry, or the grid of its file.

    A file need not state a reference geometry, and the Segment Editor then takes that of its source volume.
    So the file's grid has precedence while the voxels are on it, unless it is a crop of the reference.
    """
    reference_grid = get_reference_grid(node)
    file_grid = yield from read_file_grid(node)
    if file_grid is None or (reference_grid and _is_crop(file_grid, reference_grid)):
        return reference_grid
    labelmap_grid = get_labelmap_grid(node)
    return file_grid if labelmap_grid and _is_crop(labelmap_grid, file_grid) else reference_grid


def _open_segmentation(
    node: SegmentationNode,
    grid: Grid | None,
    resolver: SegmentKeyResolver,
    volume_nodes: Sequence[VolumeNode],
    snapshot: VoxelSnapshot,
) -> SegmentationSource:
    segment_ids = node.GetSegmentation().GetSegmentIDs()

    def read_mask(index: int, image_grid: Grid | None) -> Volume:
        return cast(Volume, snapshot.read_mask(node, segment_ids[index], image_grid))

    # A transform between the nodes is the user's statement of their alignment, so the grids are not compared.
    is_comparable = not is_warped(node) and all(_have_same_parent(node, volume) for volume in volume_nodes)
    world_grid = transform_grid_to_world(grid, node) if grid and is_comparable else None
    return SegmentationSource(resolver.list_segments(node), read_mask, world_grid)


def _have_same_parent(node: SegmentationNode, volume_node: VolumeNode) -> bool:
    return node.GetParentTransformNode() is volume_node.GetParentTransformNode()


def _check_reference_volume(node: SegmentationNode, grid: Grid, volume_nodes: Sequence[VolumeNode]) -> None:
    """Reject a segmentation whose `grid` is that of another CT in the scene, not of `volume_nodes`."""
    scene = node.GetScene()
    if scene is None:
        return
    for volume_node in volume_nodes:
        if not _have_same_parent(node, volume_node) or _is_crop(grid, get_stored_grid(volume_node)):
            return
    for other_node in scene.GetNodes():
        if _is_ct_on_grid(other_node, grid):
            raise InputError(
                "The segmentation was made on another CT in the scene, not on the one to be measured",
                code="other_reference_volume",
                remedy=(
                    "select that CT with ",
                    Parameter("image"),
                    "; if the segmentation fits both, add ",
                    Parameter("mask_alignment", "position"),
                ),
                parameter="segmentation",
                value=other_node.GetID(),
            )


def _is_ct_on_grid(node: MrmlNode, grid: Grid) -> bool:
    image = node.GetClassName() == "vtkMRMLScalarVolumeNode" and node.GetImageData()
    if not image or not image.GetPointData().GetScalars() or not is_same_grid(grid, get_stored_grid(node)):
        return False
    return bool(image.GetScalarRange()[0] < 0)  # A mask that was loaded as a volume has no negative values.


def _is_crop(grid: Grid, image_grid: Grid) -> bool:
    """Return whether the voxels of `grid` are voxels of `image_grid`."""
    grid, image_grid = (item.reorder(item.get_lps_order()) for item in (grid, image_grid))
    corners = grid.box.get_corners()
    offsets = image_grid.to_index(grid.to_patient(corners)) - corners
    start = np.rint(offsets[0])
    is_inside = (start >= 0).all() and (start + grid.shape <= image_grid.shape).all()
    return is_same_grid(grid, image_grid) or bool(
        is_inside and np.abs(offsets - start).max() < SAME_LATTICE_VOXELS
    )
