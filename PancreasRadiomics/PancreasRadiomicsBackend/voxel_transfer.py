"""Transfers voxels and geometry between MRML nodes and the library's arrays.

The library's grids are in world LPS coordinates with axes (k, j, i); Slicer's matrices map (i, j, k) to RAS.
The readers return what a hardened copy of the node would contain, without modifying the node. They are
generators that yield between slabs, so that Slicer's event loop keeps running.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import get_vtk_array_type, numpy_to_vtk, vtk_to_numpy

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Array, Box, Grid, Patch, Vector, Volume
from PancreasRadiomicsLib.images.masks import make_empty_mask, merge_patches, to_mask_volume

from .slicer_types import MrmlNode, SegmentationNode, VolumeNode, VtkObject
from .steps import IncrementalSteps

LABELMAP = slicer.vtkSegmentationConverter.GetSegmentationBinaryLabelmapRepresentationName()
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSE_AXES = np.eye(4)[:, [2, 1, 0, 3]]
_SLAB_VOXELS = 1_000_000
_RESAMPLING_STEP_S = 0.01
#: The extent of a warped mask is estimated from this many points per axis, and padded by a margin.
_WARP_SAMPLE_COUNT = 12
_WARP_MARGIN_VOXELS = 4


def is_warped(node: MrmlNode) -> bool:
    """Return whether `node` is under a non-linear transform."""
    parent = node.GetParentTransformNode()
    return parent is not None and not parent.IsTransformToWorldLinear()


def get_stored_grid(node: VolumeNode) -> Grid:
    """Return the grid of a volume without its parent transforms."""
    return _create_grid(_view_image_data(node.GetImageData()).box, _read_matrix(node.GetIJKToRASMatrix))


def get_volume_grid(node: VolumeNode) -> Grid:
    """Return the grid of a volume in world coordinates."""
    ijk_to_ras = _read_matrix(node.GetIJKToRASMatrix)
    if not is_warped(node):
        return _create_grid(
            _view_image_data(node.GetImageData()).box, _get_matrix_to_world(node) @ ijk_to_ras
        )
    # Hardening preserves the axes and the spacing, and starts the grid at the warped volume's lower corner.
    bounds = [0.0] * 6
    node.GetSliceBounds(bounds, slicer.util.vtkMatrixFromArray(_read_matrix(node.GetRASToIJKMatrix)))
    lower_bounds, upper_bounds = np.reshape(bounds, (3, 2)).T
    ijk_to_ras[:3, 3] = ijk_to_ras[:3] @ (*(lower_bounds + 0.5), 1)
    shape = np.ceil(upper_bounds - lower_bounds - 1e-3)[::-1]
    return Grid.from_affine(shape, _LPS_TO_RAS @ ijk_to_ras @ _REVERSE_AXES)


def get_reference_grid(node: SegmentationNode) -> Grid | None:
    """Return the grid on which a segmentation was drawn or stored, without its parent transforms."""
    converter = slicer.vtkSegmentationConverter
    geometry = node.GetSegmentation().GetConversionParameter(
        converter.GetReferenceImageGeometryParameterName()
    )
    image = slicer.vtkOrientedImageData()
    if not geometry or not converter.DeserializeImageGeometry(geometry, image, False) or image.IsEmpty():
        return None
    start = np.array(image.GetExtent()[4::-2])
    box = Box.from_bounds(start, start + image.GetDimensions()[::-1])
    return _create_grid(box, _read_matrix(image.GetImageToWorldMatrix))


def get_labelmap_grid(node: SegmentationNode) -> Grid | None:
    """Return the grid of the first labelmap layer that has voxels, without the node's parent transforms."""
    for segment_id in node.GetSegmentation().GetSegmentIDs():
        labelmap = node.GetSegmentation().GetSegment(segment_id).GetRepresentation(LABELMAP)
        if labelmap is not None and not labelmap.IsEmpty() and labelmap.GetPointData().GetScalars():
            return _create_grid(_view_image_data(labelmap).box, _read_matrix(labelmap.GetImageToWorldMatrix))
    return None


def set_reference_grid(segmentation: VtkObject, grid: Grid) -> None:
    """Set the reference geometry of a vtkSegmentation."""
    converter = slicer.vtkSegmentationConverter
    geometry = converter.SerializeImageGeometry(get_ijk_to_ras_matrix(grid), _get_vtk_extent(grid.box))
    segmentation.SetConversionParameter(converter.GetReferenceImageGeometryParameterName(), geometry)


def transform_grid_to_world(grid: Grid, node: MrmlNode) -> Grid:
    """Apply the linear parent transforms of `node` to `grid`."""
    if node.GetParentTransformNode() is None:
        return grid
    return Grid.from_affine(grid.shape, _LPS_TO_RAS @ _get_matrix_to_world(node) @ _LPS_TO_RAS @ grid.affine)


def convert_ras_to_lps(point: Sequence[float]) -> Vector:
    """Convert a point from Slicer's RAS coordinates to the library's LPS coordinates, or the reverse."""
    return -float(point[0]), -float(point[1]), float(point[2])


def read_volume(node: VolumeNode, grid: Grid, box: Box) -> IncrementalSteps[Patch]:
    """Copy the voxels in `box` of `grid`, which is the result of `get_volume_grid`."""
    voxels = _view_image_data(node.GetImageData()).array
    if is_warped(node):
        source = Volume(voxels, get_stored_grid(node))
        background = node.GetImageBackgroundScalarComponentAsDouble(0)
        interpolation = vtk.VTK_RESLICE_LINEAR
        return (yield from _resample_through_transform(source, node, grid, box, background, interpolation))
    crop = Patch(np.empty(box.shape, voxels.dtype), box.start)
    yield from _copy_in_slabs(crop, Patch(voxels))
    return crop


def has_same_voxels(crop: Patch, node: VolumeNode) -> IncrementalSteps[bool]:
    """Return whether `crop` equals that part of a volume, which must not be under a non-linear transform."""
    voxels = Patch(_view_image_data(node.GetImageData()).array)
    if crop.array.dtype != voxels.array.dtype:
        return False
    for slab in _split_into_slabs(crop.box):
        if not np.array_equal(crop.take(slab), voxels.take(slab)):
            return False
        yield
    return True


def read_segment(
    node: SegmentationNode, segment_id: str, reference_grid: Grid | None
) -> IncrementalSteps[Volume]:
    """Copy the whole mask of a segment, cropped to its bounding box, regardless of overlapping segments.

    A segment that is stored as a surface is rasterised on `reference_grid`.
    """
    segment = node.GetSegmentation().GetSegment(segment_id)
    if segment is None:
        raise InputError(
            "A segment was removed while it was being read", code="segment_removed", remedy="try again"
        )
    is_surface = node.GetSegmentation().GetSourceRepresentationName() != LABELMAP
    if is_surface:
        segment = _rasterize_segment(node, segment, reference_grid)
    labelmap = segment.GetRepresentation(LABELMAP)
    if labelmap is None or labelmap.IsEmpty() or labelmap.GetPointData().GetScalars() is None:
        return make_empty_mask()
    ijk_to_ras = _read_matrix(labelmap.GetImageToWorldMatrix)
    mask = yield from _extract_label(_view_image_data(labelmap), segment.GetLabelValue())
    if not mask.array.size:
        return make_empty_mask()
    if is_surface:  # The surface was transformed before it was rasterised.
        return Volume(mask.array, _create_grid(mask.box, ijk_to_ras))
    if not is_warped(node):
        return Volume(mask.array, _create_grid(mask.box, _get_matrix_to_world(node) @ ijk_to_ras))
    source = Volume(np.ascontiguousarray(mask.array).view(np.uint8), _create_grid(mask.box, ijk_to_ras))
    box = _compute_warped_box(source.grid, node)
    warped = yield from _resample_through_transform(
        source, node, source.grid, box, 0, vtk.VTK_RESLICE_NEAREST
    )
    return to_mask_volume(Patch(warped.array.view(bool), warped.start).crop_to_nonzero(), source.grid)


def create_image_data(array: Array) -> IncrementalSteps[VtkObject]:
    """Copy `array`, which may be large, into a new vtkImageData."""
    image = vtk.vtkImageData()
    image.SetDimensions(*array.shape[::-1])
    image.AllocateScalars(get_vtk_array_type(array.dtype), 1)
    yield from _copy_in_slabs(_view_image_data(image), Patch(array))
    return image


def fill_image_data(image: VtkObject, patch: Patch, *, copy: bool = True) -> VtkObject:
    """Set the extent and voxels of a vtkImageData. If `copy` is False, `patch` must outlive `image`."""
    array = np.ascontiguousarray(patch.array.view(np.uint8) if patch.array.dtype == bool else patch.array)
    image.SetExtent(*_get_vtk_extent(patch.box))
    image.GetPointData().SetScalars(numpy_to_vtk(array.reshape(-1), deep=copy))
    return image


def get_ijk_to_ras_matrix(grid: Grid) -> VtkObject:
    """Return the geometry of `grid` as a vtkMatrix4x4 in Slicer's convention."""
    return slicer.util.vtkMatrixFromArray(_LPS_TO_RAS @ grid.affine @ _REVERSE_AXES)


def _view_image_data(image: VtkObject) -> Patch:
    voxels = vtk_to_numpy(image.GetPointData().GetScalars())
    return Patch(voxels.reshape(image.GetDimensions()[::-1]), image.GetExtent()[4::-2])


def _get_vtk_extent(box: Box) -> list[int]:
    axis_ranges = zip(box.start[::-1], box.stop[::-1], strict=True)
    return [int(bound) for start, stop in axis_ranges for bound in (start, stop - 1)]


def _split_into_slabs(box: Box) -> Iterator[Box]:
    slice_count = max(_SLAB_VOXELS // max(box.shape[1] * box.shape[2], 1), 1)
    for k in range(box.start[0], box.stop[0], slice_count):
        yield Box((k, *box.start[1:]), (k + slice_count, *box.stop[1:])).intersect(box)


def _copy_in_slabs(target: Patch, source: Patch) -> IncrementalSteps[None]:
    for slab in _split_into_slabs(target.box):
        target.take(slab)[:] = source.take(slab)
        yield


def _extract_label(layer: Patch, label_value: int) -> IncrementalSteps[Patch]:
    slab_masks = []
    for slab in _split_into_slabs(layer.box):
        slab_masks.append(Patch(layer.take(slab) == label_value, slab.start).crop_to_nonzero())
        yield
    return merge_patches(slab_masks)


def _create_grid(box: Box, ijk_to_ras: Array) -> Grid:
    return Grid.from_affine((0, 0, 0), _LPS_TO_RAS @ ijk_to_ras @ _REVERSE_AXES).crop(box)


def _read_matrix(getter: Callable[[VtkObject], object]) -> Array:
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return np.array(slicer.util.arrayFromVTKMatrix(matrix))


def _get_matrix_to_world(node: MrmlNode) -> Array:
    parent = node.GetParentTransformNode()
    return np.eye(4) if parent is None else _read_matrix(parent.GetMatrixTransformToWorld)


def _get_transform_to_world(node: MrmlNode) -> VtkObject:
    transform = vtk.vtkGeneralTransform()
    node.GetParentTransformNode().GetTransformToWorld(transform)
    return transform


def _compute_warped_box(grid: Grid, node: MrmlNode) -> Box:
    """Return a box, in the indices of `grid`, that contains `grid` after the parent transform of `node`."""
    transform = _get_transform_to_world(node)
    axis_signs = _LPS_TO_RAS.diagonal()[:3]
    sample_indices = product(*(np.linspace(-0.5, size - 0.5, _WARP_SAMPLE_COUNT) for size in grid.shape))
    points_ras = grid.to_patient(list(sample_indices)) * axis_signs
    warped_points_ras = [transform.TransformPoint(point) for point in points_ras.tolist()]
    indices = grid.to_index(warped_points_ras * axis_signs)
    return Box.from_bounds(np.floor(indices.min(0)), np.ceil(indices.max(0)) + 1).pad(_WARP_MARGIN_VOXELS)


def _resample_through_transform(
    source: Volume, node: MrmlNode, grid: Grid, box: Box, background: float, interpolation: int
) -> IncrementalSteps[Patch]:
    """Resample `box` of `grid` through the parent transform of `node`, as hardening would."""
    source_ras_to_ijk = np.linalg.inv(_LPS_TO_RAS @ source.grid.affine @ _REVERSE_AXES)
    output_to_source = vtk.vtkGeneralTransform()
    output_to_source.PostMultiply()
    output_to_source.Concatenate(get_ijk_to_ras_matrix(grid))
    output_to_source.Concatenate(_get_transform_to_world(node).GetInverse())
    output_to_source.Concatenate(slicer.util.vtkMatrixFromArray(source_ras_to_ijk))
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(fill_image_data(vtk.vtkImageData(), Patch(source.array), copy=False))
    reslice.SetResliceTransform(output_to_source)
    reslice.SetInterpolationMode(interpolation)
    reslice.SetBackgroundLevel(background)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    output = Patch(np.empty(box.shape, source.array.dtype), box.start)
    row_count = 4  # Adapted after each step, since the cost of a row varies 100-fold between transform types.
    for k in range(box.start[0], box.stop[0]):
        j = box.start[1]
        while j < box.stop[1]:
            start_time = time.monotonic()
            rows = Box((k, j, box.start[2]), (k + 1, j + row_count, box.stop[2])).intersect(box)
            reslice.SetOutputExtent(*_get_vtk_extent(rows))
            reslice.UpdateWholeExtent()
            output.take(rows)[:] = _view_image_data(reslice.GetOutput()).array
            j = rows.stop[1]
            is_fast = time.monotonic() - start_time < _RESAMPLING_STEP_S
            row_count = min(row_count * 2, box.shape[1]) if is_fast else max(row_count // 2, 1)
            yield
    return output


def _rasterize_segment(node: SegmentationNode, segment: VtkObject, reference_grid: Grid | None) -> VtkObject:
    """Return a copy of a surface or contour segment, in world coordinates, with a labelmap representation."""
    representation_name = node.GetSegmentation().GetSourceRepresentationName()
    representation = segment.GetRepresentation(representation_name)
    segment_copy = slicer.vtkSegment()
    if representation is None:
        return segment_copy
    representation_copy = representation.NewInstance()
    representation_copy.DeepCopy(representation)
    segment_copy.AddRepresentation(representation_name, representation_copy)
    segmentation = slicer.vtkSegmentation()
    segmentation.SetSourceRepresentationName(representation_name)
    segmentation.CopyConversionParameters(node.GetSegmentation())
    segmentation.AddSegment(segment_copy, "copy")
    if is_warped(node):
        segmentation.ApplyNonLinearTransform(_get_transform_to_world(node))
    elif node.GetParentTransformNode():
        segmentation.ApplyLinearTransform(_get_transform_to_world(node))
    if reference_grid is not None:
        set_reference_grid(segmentation, reference_grid)
    segmentation.SetConversionParameter("Crop to reference image geometry", "0")
    if not segmentation.CreateRepresentation(LABELMAP):
        raise InputError(
            f"The segment '{segment.GetName()}' cannot be converted to voxels",
            code="conversion_failed",
            remedy="create its binary labelmap in the Segmentations module, and make that the source",
        )
    return segment_copy
