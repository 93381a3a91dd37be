"""Features of the run-length, size-zone and dependence matrices.

Each counts items by grey level and by size, so they share their formulas under different names.
"""

from collections.abc import Iterable

import numpy as np

from ...images.geometry import Array
from ...results import Undefined
from ..kernels.distributions import describe_weights
from ..kernels.jit import jit_short_kernel
from ..matrices.sparse_matrices import SparseMatrices, find_maximum
from ..sample import FeatureValues, RegionSample, compute_column_nanmeans

_SINGLE_VOXEL = Undefined("region_too_small", "the region is a single voxel")
_FEATURE_COUNT = 17


def make_feature_names(small: str, large: str, level_item: str, size: str, item: str) -> tuple[str, ...]:
    """Name the columns of `compute_size_statistics`, from the terms that one kind of matrix uses."""
    return (
        f"{small}Emphasis", f"{large}Emphasis",
        f"LowGrayLevel{level_item}Emphasis", f"HighGrayLevel{level_item}Emphasis",
        *(f"{extent}{level}GrayLevelEmphasis" for extent in (small, large) for level in ("Low", "High")),
        "GrayLevelNonUniformity", "GrayLevelNonUniformityNormalized",
        f"{size}NonUniformity", f"{size}NonUniformityNormalized",
        "GrayLevelVariance", f"{item}Variance", f"{item}Entropy", f"{item}Percentage", f"{item}Energy",
    )  # fmt: skip


GLRLM_FEATURES = make_feature_names("ShortRun", "LongRun", "Run", "RunLength", "Run")
GLSZM_FEATURES = make_feature_names("SmallArea", "LargeArea", "Zone", "SizeZone", "Zone")
GLDM_FEATURES = make_feature_names("SmallDependence", "LargeDependence", "", "Dependence", "Dependence")


def compute_glrlm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `glrlm`."""
    matrices = (part.get_runs(sample.spacing_mm) for part in sample.levels.parts)
    return average_size_features(sample, GLRLM_FEATURES, matrices)


def compute_glszm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `glszm`."""
    return average_size_features(sample, GLSZM_FEATURES, (part.size_zones for part in sample.levels.parts))


def compute_gldm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `gldm`."""
    matrices = [part.dependences for part in sample.levels.parts]
    values = average_size_features(sample, GLDM_FEATURES, matrices)
    if not sample.is_requested("gldm", "DependencePercentage"):
        return values
    # This matrix counts voxels, not groups of them, so the shared formula does not apply.
    fraction = float(sum(matrix.weights.sum() for matrix in matrices)) / sample.values.size
    return {**values, "DependencePercentage": fraction}


def average_size_features(
    sample: RegionSample, feature_names: tuple[str, ...], matrix_sets: Iterable[SparseMatrices]
) -> FeatureValues:
    """Average the features over all matrices of all sets."""
    tables = [compute_size_statistics(matrices, sample.levels.max_level) for matrices in matrix_sets]
    table = tables[0] if len(tables) == 1 else np.concatenate(tables)
    return compute_column_nanmeans(feature_names, table, _SINGLE_VOXEL, sample.texture)


def compute_size_statistics(matrices: SparseMatrices, max_level: int) -> Array:
    """Return a row of features for each matrix of levels by sizes. The row of an empty matrix is NaN."""
    table = np.empty((matrices.matrix_count, _FEATURE_COUNT))
    size_sums = np.empty(find_maximum(matrices.columns) + 1)
    _describe_matrices(*matrices, np.empty(max_level + 1), size_sums, table)
    return table


@jit_short_kernel
def _describe_matrices(
    rows: Array,
    columns: Array,
    weights: Array,
    bounds: Array,
    level_sums: Array,
    size_sums: Array,
    table: Array,
) -> None:
    """Every feature is the expectation of one term over the cells."""
    for matrix in range(table.shape[0]):
        start = np.uint64(bounds[matrix])
        stop = np.uint64(bounds[matrix + 1])
        total, energy, entropy, _ = describe_weights(weights[bounds[matrix] : bounds[matrix + 1]])
        weighted_levels = weighted_sizes = 0.0
        for cell in range(start, stop):
            level_sums[np.uint64(rows[cell])] = size_sums[np.uint64(columns[cell])] = 0.0
        for cell in range(start, stop):
            level_sums[np.uint64(rows[cell])] += weights[cell]
            size_sums[np.uint64(columns[cell])] += weights[cell]
            weighted_levels += weights[cell] * rows[cell]
            weighted_sizes += weights[cell] * columns[cell]
        small = large = low = high = small_low = small_high = large_low = large_high = 0.0
        level_sum = size_sum = level_variance = size_variance = 0.0
        for cell in range(start, stop):
            p = weights[cell] / total
            level_square = float(rows[cell]) * rows[cell]
            size_square = float(columns[cell]) * columns[cell]
            small_term = p / size_square
            large_term = p * size_square
            inverse_level_square = 1 / level_square
            small += small_term
            large += large_term
            low += p * inverse_level_square
            high += p * level_square
            small_low += small_term * inverse_level_square
            small_high += small_term * level_square
            large_low += large_term * inverse_level_square
            large_high += large_term * level_square
            level_sum += p * level_sums[np.uint64(rows[cell])]
            size_sum += p * size_sums[np.uint64(columns[cell])]
            level_deviation = rows[cell] - weighted_levels / total
            size_deviation = columns[cell] - weighted_sizes / total
            level_variance += p * level_deviation * level_deviation
            size_variance += p * size_deviation * size_deviation
        features = (
            small, large, low, high, small_low, small_high, large_low, large_high,
            level_sum, level_sum / total, size_sum, size_sum / total,
            level_variance, size_variance, entropy, total / weighted_sizes, energy,
        )  # fmt: skip
        for feature in range(_FEATURE_COUNT):
            table[matrix, feature] = features[feature] if total else np.nan
