"""The conventions of Vallieres' toolbox, which the cyst subtype paper follows; see `definitions/v*.toml`.

Once a sample has the toolbox's levels and merged directions, the engine's matrices and formulas apply. Only
the variances of runs and zones are specific to the toolbox.
"""

from collections.abc import Mapping

import numpy as np

from ...images.geometry import Array
from ...protocol.catalogue import get_feature_class
from ...protocol.settings import TextureSettings
from ..intensity.firstorder import compute_firstorder_features
from ..kernels.jit import jit_reduction_kernel
from ..matrices.sparse_matrices import SparseMatrices
from ..sample import FeatureValues, RegionSample
from ..sample_cache import cache_per_sample
from .glcm import compute_glcm_features
from .ngtdm import compute_ngtdm_features
from .size_matrices import GLRLM_FEATURES, GLSZM_FEATURES, compute_glrlm_features, compute_glszm_features

DEFAULT_LEVEL_COUNT = 64
#: A smaller intensity range is rounding error from resampling or a filter, and counts as constant.
_MIN_INTENSITY_RANGE = 1e-6
_MERGED_TEXTURE = TextureSettings(aggregation="3d-merge")
#: The indices, in `GLRLM_FEATURES` and `GLSZM_FEATURES`, of the toolbox's first 11 run or zone features.
_SHARED_INDICES = (0, 1, 8, 10, 15, 2, 3, 4, 5, 6, 7)
_SHARED_FEATURES = {"vglrlm": GLRLM_FEATURES, "vglszm": GLSZM_FEATURES}


def compute_vhist_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `vhist`: first-order statistics of the grey levels."""
    return compute_firstorder_features(quantise_sample(sample))


def compute_vglcm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `vglcm`."""
    return compute_glcm_features(quantise_sample(sample))


def compute_vngtdm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `vngtdm`."""
    return compute_ngtdm_features(quantise_sample(sample))


def compute_vglrlm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `vglrlm`."""
    quantised = quantise_sample(sample)
    runs = quantised.levels.get_runs(sample.spacing_mm)
    return _add_variances("vglrlm", compute_glrlm_features(quantised), runs, get_level_count(sample))


def compute_vglszm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `vglszm`."""
    quantised = quantise_sample(sample)
    zones = quantised.levels.size_zones
    return _add_variances("vglszm", compute_glszm_features(quantised), zones, get_level_count(sample))


def get_level_count(sample: RegionSample) -> int:
    """Return the number of levels that the toolbox's quantisation has."""
    return sample.texture.bin_count or DEFAULT_LEVEL_COUNT


@cache_per_sample
def quantise_sample(sample: RegionSample) -> RegionSample:
    """Return a sample of the same region whose values are the toolbox's grey levels. Halves round up."""
    minimum, maximum, _ = sample.summary
    intensity_range = maximum - minimum if maximum - minimum > _MIN_INTENSITY_RANGE else np.inf
    levels = np.floor((sample.values - minimum) * (get_level_count(sample) - 1) / intensity_range + 1.5)
    return sample.with_levels(levels, _MERGED_TEXTURE)


def rename_features[T](class_name: str, values: Mapping[str, T], variances: list[T]) -> dict[str, T]:
    """Give the toolbox's names to the engine's run or zone `values`, followed by the two `variances`."""
    shared_values = [values[_SHARED_FEATURES[class_name][index]] for index in _SHARED_INDICES]
    return dict(zip(get_feature_class(class_name).features, shared_values + variances, strict=True))


def compute_toolbox_variances(matrices: SparseMatrices, level_count: int) -> Array:
    """Return the variances of level x p and of size x p over all cells of each matrix: shape (2, matrices).

    No matrix may be empty.
    """
    variances = np.empty((2, matrices.matrix_count))
    _write_variances(*matrices, level_count, variances)
    return variances


@jit_reduction_kernel
def _write_variances(
    rows: Array, columns: Array, weights: Array, bounds: Array, level_count: int, variances: Array
) -> None:
    for matrix in range(len(bounds) - 1):
        cells = range(bounds[matrix], bounds[matrix + 1])
        total = row_sum = column_sum = 0.0
        column_count = 0
        for cell in cells:
            total += weights[cell]
            row_sum += rows[cell] * weights[cell]
            column_sum += columns[cell] * weights[cell]
            column_count = max(column_count, columns[cell])
        dense_size = level_count * column_count
        row_mean = row_sum / dense_size
        column_mean = column_sum / dense_size
        zero_count = dense_size - (bounds[matrix + 1] - bounds[matrix])
        row_squares = zero_count * row_mean * row_mean
        column_squares = zero_count * column_mean * column_mean
        for cell in cells:
            row_deviation = rows[cell] * weights[cell] - row_mean
            column_deviation = columns[cell] * weights[cell] - column_mean
            row_squares += row_deviation * row_deviation
            column_squares += column_deviation * column_deviation
        variances[0, matrix] = row_squares / (dense_size * total * total)
        variances[1, matrix] = column_squares / (dense_size * total * total)


def _add_variances(
    class_name: str, values: FeatureValues, matrix: SparseMatrices, level_count: int
) -> FeatureValues:
    if not matrix.weights.size:  # Then every value is undefined, for the same reason.
        return dict.fromkeys(get_feature_class(class_name).features, next(iter(values.values())))
    variances = compute_toolbox_variances(matrix, level_count)
    return rename_features(class_name, values, variances[:, 0].tolist())
