"""Angle co-occurrence matrices (ACM) of axial slices. `definitions/acm1.toml` defines the 19 features."""

import math

import numpy as np

from ...images.geometry import Array
from ...protocol.catalogue import get_feature_class
from ..kernels.jit import jit_kernel
from ..matrices.sparse_matrices import SparseMatrices
from ..sample import FeatureValues, RegionSample, compute_column_nanmeans
from ..sample_cache import cache_per_sample
from ..texture.glcm import GLCM_FEATURES, compute_glcm_statistics
from ..texture.maximal_correlation import compute_maximal_correlations
from . import undefined_reasons

_BIN_COUNT = 8
_TAN_HALF_BIN = math.tan(math.pi / _BIN_COUNT)
#: For each ACM feature that is a co-occurrence statistic, its name in the class `glcm`.
_GLCM_NAMES = {
    "Energy": "JointEnergy",
    "Entropy": "JointEntropy",
    "SumOfSquares": "SumSquares",
    "SumVariance": "ClusterTendency",
    "InverseDifferenceMoment": "Idm",
    "Inertia": "Contrast",
} | {
    name: name
    for name in (
        "Contrast", "Correlation", "SumAverage", "SumEntropy", "DifferenceVariance", "DifferenceEntropy",
        "Imc1", "Imc2", "ClusterShade", "ClusterProminence",
    )
}  # fmt: skip


def compute_acm1_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `acm1`, in which every pixel pair has weight 1."""
    return _compute_statistics(sample, _compute_matrices(sample)[..., 0])


def compute_acm2_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `acm2`, in which a pixel pair is weighted by the sum of its gradient magnitudes."""
    return _compute_statistics(sample, _compute_matrices(sample)[..., 1])


def _compute_statistics(sample: RegionSample, counts: Array) -> FeatureValues:
    """Reduce `counts`, shape (slices, directions, bins, bins), to one matrix a slice, and describe it."""
    totals = counts.sum(axis=(2, 3), keepdims=True)
    if np.isnan(totals).any():
        return dict.fromkeys(get_feature_class("acm1").features, undefined_reasons.NONFINITE_NEIGHBOURS)
    per_slice = (counts / np.where(totals > 0, totals, 1)).sum(axis=1)[totals.any(axis=(1, 2, 3))]
    symmetric = per_slice + per_slice.transpose(0, 2, 1)
    slices, rows, columns = np.nonzero(symmetric)
    bounds = np.searchsorted(slices, np.arange(len(symmetric) + 1))
    matrices = SparseMatrices(rows + 1, columns + 1, symmetric[slices, rows, columns], bounds)
    glcm = dict(zip(GLCM_FEATURES, compute_glcm_statistics(matrices, _BIN_COUNT).T, strict=True))
    values = {name: glcm[glcm_name] for name, glcm_name in _GLCM_NAMES.items()} | {
        "MCC": np.where(np.isnan(glcm["Correlation"]), np.nan, compute_maximal_correlations(matrices)),
        "RenyiEntropy": np.log2(1 / glcm["JointEnergy"]),
        "TsallisEntropy": 1 - glcm["JointEnergy"],
    }
    reason = undefined_reasons.PARALLEL_GRADIENTS if len(symmetric) else undefined_reasons.NO_GRADIENT_PAIRS
    return compute_column_nanmeans(
        list(values), np.column_stack(list(values.values())), reason, sample.texture
    )


@cache_per_sample
def _compute_matrices(sample: RegionSample) -> Array:
    """Return asymmetric matrices, shape (slices, 4 directions, bins, bins, 2): pair counts and magnitudes."""
    slice_count, row_count, column_count = sample.mask.shape
    counts = np.zeros((slice_count, 4, _BIN_COUNT, _BIN_COUNT, 2))
    voxels = np.flatnonzero(sample.mask)
    _count_pairs(
        sample.image.ravel(), sample.mask.ravel(), voxels, row_count * column_count, column_count, counts
    )
    return counts


@jit_kernel
def _count_pairs(
    image: Array, mask: Array, voxels: Array, slice_stride: int, row_stride: int, counts: Array
) -> None:
    """Compute each pixel's Sobel gradient, and pair it with those of its 4 preceding neighbours.

    `image` and `mask` are flat, and `voxels` are indices into them. A non-finite gradient puts NaN in
    `counts`.
    """
    magnitudes = np.empty(slice_stride)
    angle_bins = np.empty(slice_stride, np.uint8)
    for voxel in voxels:
        slice_index, pixel = divmod(voxel, slice_stride)
        diagonal = image[voxel + row_stride + 1] - image[voxel - row_stride - 1]
        antidiagonal = image[voxel - row_stride + 1] - image[voxel + row_stride - 1]
        gradient_x = diagonal + antidiagonal + 2 * (image[voxel + 1] - image[voxel - 1])
        gradient_y = diagonal - antidiagonal + 2 * (image[voxel + row_stride] - image[voxel - row_stride])
        magnitude = math.sqrt(gradient_x * gradient_x + gradient_y * gradient_y)
        if not magnitude < np.inf:
            counts[slice_index, 0, 0, 0, 0] = counts[slice_index, 0, 0, 0, 1] = np.nan
        # Two comparisons give the bin within the first quadrant, and the signs mirror it: no arctangent.
        abs_x = abs(gradient_x)
        abs_y = abs(gradient_y)
        angle_bin = (abs_y > _TAN_HALF_BIN * abs_x) + (_TAN_HALF_BIN * abs_y > abs_x)
        angle_bin = 4 - angle_bin if gradient_x < 0 else angle_bin
        angle_bin = -angle_bin & 7 if gradient_y < 0 else angle_bin
        magnitudes[pixel] = magnitude
        angle_bins[pixel] = angle_bin
        for direction, offset in enumerate((1, row_stride - 1, row_stride, row_stride + 1)):
            neighbour = np.uint64(pixel - offset)
            if magnitude > 0 and mask[np.uint64(voxel - offset)] and magnitudes[neighbour] > 0:
                neighbour_bin = angle_bins[neighbour]
                counts[slice_index, direction, angle_bin, neighbour_bin, 0] += 1
                counts[slice_index, direction, angle_bin, neighbour_bin, 1] += (
                    magnitude + magnitudes[neighbour]
                )
