"""Copies voxels from the scene once for all the protocols of a job, and reuses CT crops between jobs."""

import math

import numpy as np

from PancreasRadiomicsLib.images.geometry import Box, Grid, Patch, Volume

from ..slicer_types import SegmentationNode, VolumeNode
from ..steps import IncrementalSteps
from ..voxel_transfer import has_same_voxels, is_warped, read_segment, read_volume

_RECENT_CROP_COUNT = 3
_MAX_RECENT_CROP_BYTES = 200_000_000
#: A crop has this extra margin, so that it still serves after a stroke has enlarged the masks.
_CROP_MARGIN_MM = 8.0
#: A new worker receives the whole crop, so a much larger one is not reused.
_MAX_CROP_SIZE_RATIO = 4

#: The node ID of each read-only crop, which the resident worker retains too. Least recently used first.
_recent_crops: list[tuple[str, Patch]] = []


class VoxelSnapshot:
    """The masks and CT crops that one job has read."""

    def __init__(self) -> None:
        self._masks: dict[tuple[SegmentationNode, str, Grid | None], Volume] = {}
        self._crops: dict[VolumeNode, Patch] = {}

    def read_mask(
        self, node: SegmentationNode, segment_id: str, grid: Grid | None
    ) -> IncrementalSteps[Volume]:
        """Return the result of `read_segment`."""
        key = (node, segment_id, grid)
        if key not in self._masks:
            self._masks[key] = yield from read_segment(node, segment_id, grid)
        return self._masks[key]

    def read_crop(self, node: VolumeNode, grid: Grid, box: Box) -> IncrementalSteps[Patch]:
        """Return the result of `read_volume`, as a read-only view."""
        if node not in self._crops or not _contains_box(self._crops[node], box):
            self._crops[node] = yield from _read_shared_crop(node, grid, box)
        return self._crops[node].crop(box)


def _read_shared_crop(node: VolumeNode, grid: Grid, box: Box) -> IncrementalSteps[Patch]:
    """Return `box` as a view of an earlier crop if possible, which then need not be sent to the worker.

    That crop is compared with the node voxel by voxel, since a script can change voxels unobserved.
    """
    if is_warped(node):
        return (yield from read_volume(node, grid, box))
    crop = _pop_recent_crop(node, box)
    if crop is None or not (yield from has_same_voxels(crop.crop(box), node)):
        margin_voxels = np.ceil(_CROP_MARGIN_MM / np.array(grid.spacing_mm)).astype(int)
        crop = yield from read_volume(node, grid, box.pad(margin_voxels).intersect(grid.box))
        crop.array.flags.writeable = False
    if crop.array.nbytes <= _MAX_RECENT_CROP_BYTES:
        _recent_crops.append((node.GetID(), crop))
        del _recent_crops[:-_RECENT_CROP_COUNT]
    return crop.crop(box)


def _pop_recent_crop(node: VolumeNode, box: Box) -> Patch | None:
    max_size = _MAX_CROP_SIZE_RATIO * math.prod(box.shape)
    for index, (node_id, crop) in reversed(list(enumerate(_recent_crops))):
        if node_id == node.GetID() and _contains_box(crop, box) and crop.array.size <= max_size:
            del _recent_crops[index]
            return crop
    return None


def _contains_box(crop: Patch, box: Box) -> bool:
    return box.intersect(crop.box) == box
