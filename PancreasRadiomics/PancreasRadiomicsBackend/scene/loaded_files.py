"""Applies the library's file checks to nodes that Slicer has loaded with its own readers.

Slicer ignores some header fields that the library honours or rejects, and a node does not keep the DICOM
attributes of its files. So the worker reads the headers again, once for each node.
"""

from pathlib import Path

import slicer

from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.worker import operations
from PancreasRadiomicsLib.worker.payloads import ImageMetadata

from ..slicer_types import MrmlNode, SegmentationNode, VolumeNode
from ..steps import JobSteps, await_request
from ..voxel_transfer import get_reference_grid, get_stored_grid

type _Cache[Value] = dict[tuple[object, ...], Value]

_MAX_CACHED_NODES = 64
_file_grid_cache: _Cache[Grid | None] = {}
_metadata_cache: _Cache[ImageMetadata] = {}
_loaded_case_metadata: _Cache[ImageMetadata] = {}


def inspect_volume_files(node: VolumeNode, description: str) -> JobSteps[ImageMetadata]:
    """Return the metadata of a volume's files, or raise the `InputError` that reading them would raise."""
    if (metadata := _loaded_case_metadata.get(_get_voxel_key(node))) is not None:
        return metadata
    return (yield from _inspect_files(node, get_stored_grid(node), description, is_mask=False))


def set_volume_metadata(node: VolumeNode, metadata: ImageMetadata) -> None:
    """Record the metadata of a volume that the library has read. It applies until the voxels change."""
    _store_in_cache(_loaded_case_metadata, _get_voxel_key(node), metadata)


def _get_voxel_key(node: VolumeNode) -> tuple[object, ...]:
    return node.GetID(), node.GetImageData().GetPointData().GetScalars().GetMTime()


def _store_in_cache[Value](cache: _Cache[Value], key: tuple[object, ...], value: Value) -> None:
    if len(cache) >= _MAX_CACHED_NODES:
        del cache[next(iter(cache))]
    cache[key] = value


def check_segmentation_file(node: SegmentationNode, description: str) -> JobSteps[None]:
    """Raise `InputError` if the node was loaded from a label map whose geometry Slicer has misread."""
    storage_node = node.GetStorageNode()
    is_native_format = storage_node and ".seg." in (storage_node.GetFileName() or "").lower()
    grid = get_reference_grid(node)
    if grid is not None and not is_native_format:
        yield from _inspect_files(node, grid, description, is_mask=True)


def read_file_grid(node: SegmentationNode) -> JobSteps[Grid | None]:
    """Return the grid of the file that the node was last read from or written to, if there is one."""
    storage_node = node.GetStorageNode()
    if storage_node is None or not storage_node.GetFileName():
        return None
    key = (storage_node.GetFullNameFromFileName(), storage_node.GetMTime())
    if key not in _file_grid_cache:
        grid = yield from await_request(operations.READ_FILE_GRID(Path(key[0])))
        _store_in_cache(_file_grid_cache, key, grid)
    return _file_grid_cache[key]


def _inspect_files(node: MrmlNode, grid: Grid, description: str, *, is_mask: bool) -> JobSteps[ImageMetadata]:
    storage_node = node.GetStorageNode()
    key = (
        node.GetID(),
        node.GetAddressAsString(""),
        storage_node and storage_node.GetMTime(),
        grid,
        description,
    )
    if key not in _metadata_cache:
        paths = _list_source_files(node)
        if not paths:
            return ImageMetadata()
        metadata = yield from await_request(
            operations.INSPECT_LOADED_FILES(paths, grid, description, is_mask)
        )
        _store_in_cache(_metadata_cache, key, metadata)
    return _metadata_cache[key]


def _list_source_files(node: MrmlNode) -> list[Path]:
    """Return the files that the node's voxels were read from, or none if the user has changed the node."""
    instance_uids = (node.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    if instance_uids and database and database.isOpen:
        return [Path(database.fileForInstance(uid)) for uid in instance_uids]
    storage_node = node.GetStorageNode()
    if storage_node is None or not storage_node.GetFileName() or node.GetModifiedSinceRead():
        return []
    names = map(storage_node.GetFullNameFromNthFileName, range(storage_node.GetNumberOfFileNames()))
    return list(map(Path, dict.fromkeys((storage_node.GetFullNameFromFileName(), *names))))
