"""The positions of resampled voxels, and the resampling methods that require no compiled kernel."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from .geometry import Array, Box, Grid, Patch, Vector, Volume
from .sitk_conversion import convert_to_sitk

#: Files round their spacing, so a position this close to a voxel centre, or to a midpoint, counts as on it.
_TIE_VOXELS = 1e-4
_BIT_VALUES = (2 ** np.arange(8, dtype=np.uint8))[:, None]
_ITK_INTERPOLATORS = {
    "nearest": sitk.sitkNearestNeighbor,
    "linear": sitk.sitkLinear,
    "bspline": sitk.sitkBSpline,
    "gaussian": sitk.sitkGaussian,
    "label-gaussian": sitk.sitkLabelGaussian,
    "hamming-sinc": sitk.sitkHammingWindowedSinc,
    "cosine-sinc": sitk.sitkCosineWindowedSinc,
    "welch-sinc": sitk.sitkWelchWindowedSinc,
    "lanczos-sinc": sitk.sitkLanczosWindowedSinc,
    "blackman-sinc": sitk.sitkBlackmanWindowedSinc,
}


@dataclass(frozen=True)
class SamplingTransform:
    """A target grid over a source image, and a rigid motion of the image within the axial plane.

    `shift_voxels` is (x, y) on the target `grid`. The rotation is about `centre`, an index of `source`.
    """

    source: Grid
    grid: Grid
    centre: Vector = (0.0, 0.0, 0.0)
    shift_voxels: tuple[float, float] = (0.0, 0.0)
    rotation_degrees: float = 0.0

    @property
    def has_motion(self) -> bool:
        return any((*self.shift_voxels, self.rotation_degrees))

    @cached_property
    def mapping(self) -> tuple[Array, Array]:
        """The matrix and offset that map an index of the target grid to the source index to sample."""
        spacing = np.array(self.source.spacing_mm)
        steps = np.divide(self.grid.spacing_mm, spacing)
        first_index = self.source.to_index(self.grid.origin_mm) - steps * (0, *self.shift_voxels[::-1])
        cosine = math.cos(math.radians(self.rotation_degrees))
        sine = math.sin(math.radians(self.rotation_degrees))
        rotation = np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]]) * spacing / spacing[:, None]
        return rotation * steps, first_index + (rotation - np.eye(3)) @ (first_index - self.centre)

    def get_source_indices(self, box: Box) -> tuple[Array, Array, Array]:
        """Return the continuous source k of each slice of `box`, and j and i of each pixel, flattened."""
        matrix, offset = self.mapping
        k, j, i = map(np.arange, box.start, box.stop)
        planar_indices = [
            (matrix[axis, 1] * j[:, None] + matrix[axis, 2] * i + offset[axis]).ravel() for axis in (1, 2)
        ]
        # A sample at a voxel centre must get exactly that voxel's value, which may lie on a bin edge.
        k, j, i = (
            np.where(np.abs(indices - indices.round()) < _TIE_VOXELS, indices.round(), indices)
            for indices in (matrix[0, 0] * k + offset[0], *planar_indices)
        )
        return k, j, i

    def get_covering_box(self, box: Box) -> Box:
        """Return a box of the target grid that contains every voxel sampled from `box` of the source."""
        matrix, offset = self.mapping
        corners = (box.get_corners() - offset) @ np.linalg.inv(matrix).T
        return Box.from_bounds(np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0)) + 1)


def make_resampled_grid(source: Grid, spacing_mm: Vector, kind: str, region: Box) -> Grid:
    """Return a grid over `source` with `spacing_mm`, which is in array order and has 0 to keep an axis.

    A grid of `kind` "region" has a voxel on the middle voxel of `region`, so it does not depend on the field
    of view. A "pyradiomics" grid shares the corner of `source`, and an "ibsi" grid its centre.
    """
    source_spacing = np.array(source.spacing_mm)
    source_shape = np.array(source.shape)
    spacing = np.where(spacing_mm, spacing_mm, source_spacing)
    if kind == "pyradiomics":
        spacing = np.where(np.equal(region.shape, 1), source_spacing, spacing)
        if np.allclose(source_spacing, spacing):
            return source
    else:
        spacing = np.where(np.isclose(spacing, source_spacing, rtol=1e-6, atol=0), source_spacing, spacing)
        if (spacing == source_spacing).all():
            return source
    step = spacing / source_spacing
    shape = np.ceil(source_shape * (source_spacing / spacing))
    if kind == "region":
        middle = (np.add(region.start, region.stop) - 1) // 2
        first_index = middle - step * np.floor((middle + 0.5) / step)
        shape = np.ceil((source_shape - 0.5 - first_index) / step)
    elif kind == "pyradiomics":
        first_index = (step - 1) / 2
    else:
        first_index = (source_shape - 1 - step * (shape - 1)) / 2
    origin_mm = tuple(source.to_patient(first_index).tolist())
    return Grid(tuple(map(int, shape)), tuple(spacing.tolist()), origin_mm, source.axes)


def resample_mask_nearest(mask: Patch, transform: SamplingTransform, box: Box) -> Patch:
    """Sample `mask` over `box` of the target grid by nearest neighbour."""
    padded_box = mask.box.pad(1)
    axes = zip(transform.get_source_indices(box), padded_box.start, padded_box.shape, strict=True)
    k, j, i = (np.clip(round_to_index(indices) - start, 0, size - 1) for indices, start, size in axes)
    planes = mask.take(padded_box).reshape(padded_box.shape[0], -1)
    # All slices sample the same pixels, so eight of them are gathered at once, as the bits of a byte.
    groups = planes[np.resize(k, (-(-len(k) // 8), 8))].view(np.uint8)
    groups *= _BIT_VALUES
    gathered = np.bitwise_or.reduce(groups, axis=1).take(j * padded_box.shape[2] + i, axis=1)
    array = (gathered[:, None] & _BIT_VALUES).astype(bool).reshape(8 * len(gathered), len(j))
    return Patch(array[: len(k)].reshape(box.shape), box.start)


def round_to_index(continuous_indices: Array) -> Array:
    """Round to the nearest index. Ties round up."""
    return np.floor(continuous_indices + (0.5 + _TIE_VOXELS)).astype(int)


def resample_with_itk(
    patch: Patch, transform: SamplingTransform, box: Box, interpolator: str, pixel_type: np.dtype
) -> Patch:
    """Resample with SimpleITK, in the arithmetic of PyRadiomics, on which its casts and ties depend."""
    source = transform.source
    target = transform.grid
    image = convert_to_sitk(Volume(np.ascontiguousarray(patch.array), source.crop(patch.box)))
    source_spacing = np.array(source.spacing_mm)
    spacing = np.array(target.spacing_mm)
    corner_offset = 0.5 * (spacing - source_spacing) / source_spacing
    first_index = corner_offset + np.divide(box.start, source_spacing / spacing) - patch.start
    resampler = sitk.ResampleImageFilter()
    resampler.SetOutputSpacing(spacing[::-1].tolist())
    resampler.SetOutputDirection(image.GetDirection())
    resampler.SetOutputOrigin(image.TransformContinuousIndexToPhysicalPoint(first_index[::-1].tolist()))
    resampler.SetSize(box.shape[::-1])
    resampler.SetInterpolator(_ITK_INTERPOLATORS[interpolator])
    resampler.SetOutputPixelType(sitk.GetImageFromArray(np.zeros((1, 1, 1), pixel_type)).GetPixelID())
    if transform.has_motion:
        to_source = np.eye(4)
        to_source[:3, :3], to_source[:3, 3] = transform.mapping
        motion = source.affine @ to_source @ np.linalg.inv(target.affine)
        resampler.SetTransform(sitk.AffineTransform(motion[:3, :3].ravel().tolist(), motion[:3, 3].tolist()))
        resampler.SetUseNearestNeighborExtrapolator(interpolator != "nearest")
    return Patch(sitk.GetArrayFromImage(resampler.Execute(image)), box.start)
