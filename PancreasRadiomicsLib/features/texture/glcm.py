"""Features of the grey level co-occurrence matrix (GLCM)."""

import math

import numpy as np

from ...images.geometry import Array
from ...results import Undefined
from ..kernels.distributions import describe_weights
from ..kernels.jit import jit_helper, jit_short_kernel
from ..matrices.sparse_matrices import SparseMatrices
from ..sample import FeatureValues, RegionSample, compute_column_nanmeans
from .maximal_correlation import compute_maximal_correlations

#: The columns of `compute_glcm_statistics`.
GLCM_FEATURES = (
    "JointAverage", "SumSquares", "Autocorrelation", "Correlation", "JointEnergy", "JointEntropy",
    "MaximumProbability", "Imc1", "Imc2",
    "SumAverage", "ClusterTendency", "ClusterShade", "ClusterProminence", "SumEntropy",
    "DifferenceAverage", "Contrast", "DifferenceVariance", "DifferenceEntropy",
    "Id", "Idn", "Idm", "Idmn", "InverseVariance",
)  # fmt: skip
#: PyRadiomics' substitutes for undefined values.
GLCM_FALLBACK_VALUES = {"Correlation": 1.0, "Imc1": 0.0, "MCC": 1.0}

_FEATURE_COUNT = len(GLCM_FEATURES)
_NO_PAIRS = Undefined("region_too_small", "the region has no neighbouring voxels")
_ONE_LEVEL = Undefined("constant_intensity", "neighbouring voxels all have one grey level")
# The rows of the scratch array: the distributions of i, j, i + j and |i - j|.
_ROW, _COLUMN, _SUM, _DIFFERENCE = range(4)


def compute_glcm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `glcm`."""
    levels = sample.levels
    has_mcc = sample.is_requested("glcm", "MCC")
    has_several_levels = has_mcc and levels.voxel_levels.min() < levels.max_level
    tables = []
    for part in levels.parts:
        pairs = part.get_pairs(sample.spacing_mm)
        if pairs.has_empty_matrix:
            pairs = pairs.select(pairs.cell_counts > 0)
        table = compute_glcm_statistics(pairs, levels.max_level)
        if has_mcc:
            mcc = compute_maximal_correlations(pairs) if has_several_levels else np.full(len(table), np.nan)
            table = np.column_stack([table, mcc])
        tables.append(table)
    table = tables[0] if len(tables) == 1 else np.concatenate(tables)
    names = (*GLCM_FEATURES, "MCC") if has_mcc else GLCM_FEATURES
    undefined = _ONE_LEVEL if len(table) else _NO_PAIRS
    return compute_column_nanmeans(names, table, undefined, sample.texture, GLCM_FALLBACK_VALUES)


def compute_glcm_statistics(pairs: SparseMatrices, max_level: int) -> Array:
    """Return a row of `GLCM_FEATURES` for each matrix, with NaN where undefined. No matrix may be empty."""
    table = np.empty((pairs.matrix_count, _FEATURE_COUNT))
    _describe_matrices(*pairs, max_level, np.zeros((4, 2 * max_level + 1)), table)
    return table


@jit_short_kernel
def _describe_matrices(
    rows: Array, columns: Array, weights: Array, bounds: Array, max_level: int, marginals: Array, table: Array
) -> None:
    for matrix in range(table.shape[0]):
        low, high, autocorrelation, energy, entropy, max_probability = _accumulate_marginals(
            rows, columns, weights, bounds[matrix], bounds[matrix + 1], marginals
        )
        homogeneities = _compute_homogeneities(marginals, high - low, max_level)
        mean_x, variance_x, _, _, entropy_x = _consume_distribution(marginals[_ROW], low, high)
        _, variance_y, _, _, entropy_y = _consume_distribution(marginals[_COLUMN], low, high)
        sum_statistics = _consume_distribution(marginals[_SUM], 2 * low, 2 * high)
        difference_mean, difference_variance, _, _, difference_entropy = _consume_distribution(
            marginals[_DIFFERENCE], np.int64(0), high - low
        )
        covariance = (sum_statistics[1] - variance_x - variance_y) / 2
        variance_product = variance_x * variance_y
        correlation = covariance / math.sqrt(variance_product) if variance_product > 0 else np.nan
        information = max(entropy_x + entropy_y - entropy, 0.0)
        imc1 = -information / max(entropy_x, entropy_y) if variance_x + variance_y > 0 else np.nan
        imc2 = math.sqrt(-math.expm1(-2 * information))
        contrast = difference_variance + difference_mean * difference_mean
        features = (
            mean_x, variance_x, autocorrelation, correlation, energy, entropy, max_probability, imc1, imc2,
            *sum_statistics, difference_mean, contrast, difference_variance, difference_entropy,
            *homogeneities,
        )  # fmt: skip
        for feature in range(_FEATURE_COUNT):
            table[matrix, feature] = features[feature]


@jit_helper
def _accumulate_marginals(
    rows: Array, columns: Array, weights: Array, start: int, stop: int, marginals: Array
) -> tuple[int, int, float, float, float, float]:
    """Add one matrix to `marginals`. Return its range of levels, and the features that need its cells."""
    total, energy, entropy, max_probability = describe_weights(weights[start:stop])
    low = high = rows[start]
    autocorrelation = 0.0
    for cell in range(np.uint64(start), np.uint64(stop)):
        i = rows[cell]
        j = columns[cell]
        p = weights[cell] / total
        low = min(low, min(i, j))
        high = max(high, max(i, j))
        marginals[_ROW, np.uint64(i)] += p
        marginals[_COLUMN, np.uint64(j)] += p
        marginals[_SUM, np.uint64(i + j)] += p
        marginals[_DIFFERENCE, np.uint64(abs(i - j))] += p
        autocorrelation += p * (i * j)
    return low, high, autocorrelation, energy, entropy, max_probability


@jit_helper
def _compute_homogeneities(marginals: Array, max_difference: int, max_level: int) -> tuple[float, ...]:
    """Return Id, Idn, Idm, Idmn and InverseVariance."""
    inverse = inverse_normalised = moment = moment_normalised = inverse_variance = 0.0
    for k in range(max_difference + 1):
        p = marginals[_DIFFERENCE, k]
        inverse += p / (1 + k)
        inverse_normalised += p / (1 + k / max_level)
        moment += p / (1 + k * k)
        moment_normalised += p / (1 + k * k / (max_level * max_level))
        inverse_variance += p / (k * k) if k else 0.0
    return inverse, inverse_normalised, moment, moment_normalised, inverse_variance


@jit_helper
def _consume_distribution(marginal: Array, low: int, high: int) -> tuple[float, float, float, float, float]:
    """Return the mean, second to fourth central moments and entropy of `marginal`, and set it to zeros."""
    probabilities = marginal[low : high + 1]
    entropy = describe_weights(probabilities)[2]
    mean = second = third = fourth = 0.0
    for k in range(probabilities.size):
        mean += (low + k) * probabilities[k]
    for k in range(probabilities.size):
        deviation = low + k - mean if entropy else 0.0  # A single value has no variance, despite rounding.
        term = probabilities[k] * deviation * deviation
        second += term
        third += term * deviation
        fourth += term * deviation * deviation
        probabilities[k] = 0.0
    return mean, second, third, fourth, entropy
