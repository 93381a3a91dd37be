"""Local binary patterns (LBP) of axial slices. `definitions/lbp.toml` defines the 128 features."""

import numpy as np
from numpy.typing import ArrayLike

from ...images.geometry import Array
from ...protocol.catalogue import get_feature_class
from ..kernels.jit import jit_inplace_kernel
from ..sample import FeatureValues, RegionSample, compute_column_nanmeans
from . import undefined_reasons


def _rotate_bits(codes: ArrayLike, steps: ArrayLike) -> Array:
    """Rotate 8-bit `codes` left by `steps` bits."""
    return (np.left_shift(codes, steps) | np.right_shift(codes, np.subtract(8, steps))) & 255


_CODES = np.arange(256)
_IS_UNIFORM = np.bitwise_count(_CODES ^ _rotate_bits(_CODES, 1)) <= 2
#: Shape (7, 8): the 8 rotations of the uniform codes with 1 to 7 set bits.
_ORBITS = _rotate_bits(2 ** np.arange(1, 8)[:, None] - 1, np.arange(8))
_ROTATION_INVARIANT_CODES = _rotate_bits(_CODES[:, None], np.arange(8)).min(axis=1)
#: The order that groups codes by rotation-invariant code, and the index at which each group starts.
_INVARIANT_ORDER = np.argsort(_ROTATION_INVARIANT_CODES)
_INVARIANT_STARTS = np.unique(_ROTATION_INVARIANT_CODES[_INVARIANT_ORDER], return_index=True)[1]


def compute_lbp_features(sample: RegionSample) -> FeatureValues:
    """Compute the 128 LBP features on each axial slice, and average them over the slices."""
    slice_count, row_count, column_count = sample.mask.shape
    counts = np.zeros((2, slice_count, 256))
    feature_names = list(get_feature_class("lbp").features)
    voxels = np.flatnonzero(sample.mask)
    if not _count_codes(sample.image.ravel(), voxels, row_count * column_count, column_count, counts):
        return dict.fromkeys(feature_names, undefined_reasons.NONFINITE_NEIGHBOURS)
    pixel_counts = counts[0].sum(axis=1)
    histograms, rotated_histograms = counts[:, pixel_counts > 0] / pixel_counts[pixel_counts > 0, None]

    nonuniform = histograms[:, ~_IS_UNIFORM].sum(axis=1)
    uniform = np.column_stack([histograms[:, _IS_UNIFORM], nonuniform])
    orbits = histograms[:, _ORBITS]
    by_set_bits = np.column_stack([histograms[:, 0], orbits.sum(axis=2), histograms[:, 255], nonuniform])
    spectra = np.abs(np.fft.rfft(orbits)).reshape(len(histograms), -1)
    rotation_invariant = np.add.reduceat(histograms[:, _INVARIANT_ORDER], _INVARIANT_STARTS, axis=1)
    mean_code = (histograms * _CODES).sum(axis=1)
    columns = [
        uniform,
        by_set_bits,
        *_compute_histogram_statistics(uniform),
        *_compute_histogram_statistics(by_set_bits),
        spectra,
        by_set_bits[:, [0, 8, 9]],
        mean_code,
        *_compute_moments(_CODES - mean_code[:, None], histograms),
        _compute_entropy(histograms),
        *_compute_histogram_statistics(rotation_invariant),
        *_compute_histogram_statistics(rotated_histograms),
    ]
    return compute_column_nanmeans(
        feature_names, np.column_stack(columns), undefined_reasons.CONSTANT_PATTERNS, sample.texture
    )


def _compute_histogram_statistics(histograms: Array) -> tuple[Array, ...]:
    """Return the sample standard deviation, skewness, kurtosis and entropy of each row's bin fractions."""
    bin_count = histograms.shape[1]
    std, skewness, kurtosis = _compute_moments(histograms - 1 / bin_count, 1 / bin_count)
    return std * np.sqrt(bin_count / (bin_count - 1)), skewness, kurtosis, _compute_entropy(histograms)


def _compute_moments(deviations: Array, weights: Array | float) -> tuple[Array, Array, Array]:
    """Return each row's standard deviation, skewness and kurtosis. The last two are NaN at zero variance."""
    squares = weights * deviations * deviations
    cubes = squares * deviations
    variance = squares.sum(axis=1)
    nonzero_variance = np.where(variance > 1e-24, variance, np.nan)
    skewness = cubes.sum(axis=1) / nonzero_variance**1.5
    kurtosis = (cubes * deviations).sum(axis=1) / nonzero_variance**2
    return np.sqrt(variance), skewness, kurtosis


def _compute_entropy(histograms: Array) -> Array:
    return 0.0 - (histograms * np.log2(np.where(histograms > 0, histograms, 1.0))).sum(axis=1)


@jit_inplace_kernel
def _count_codes(image: Array, voxels: Array, slice_stride: int, row_stride: int, counts: Array) -> bool:
    """Count each voxel's code in `counts[0]`, and the code rotated to its dominant neighbour in `counts[1]`.

    `image` is flat, and `voxels` are indices into it. Returns whether every value read was finite.
    """
    offsets = (
        1,
        1 - row_stride,
        -row_stride,
        -1 - row_stride,
        -1,
        row_stride - 1,
        row_stride,
        row_stride + 1,
    )
    is_finite = True
    for voxel in voxels:
        code = 0
        dominant_bit = 0
        max_difference = -1.0
        for bit in range(8):
            difference = image[np.uint64(voxel + offsets[bit])] - image[np.uint64(voxel)]
            is_finite &= abs(difference) < np.inf
            code |= (difference >= 0) << bit
            dominant_bit = bit if abs(difference) > max_difference else dominant_bit
            max_difference = max(max_difference, abs(difference))
        slice_index = np.uint64(voxel) // np.uint64(slice_stride)
        counts[0, slice_index, code] += 1
        counts[1, slice_index, (code * 257 >> dominant_bit) & 255] += 1
    return is_finite
