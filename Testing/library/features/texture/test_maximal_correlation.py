"""The maximal correlation coefficient, against Haralick's definition on dense matrices."""

import numpy as np
import pytest
from scipy import ndimage

from PancreasRadiomicsLib.features.matrices.sparse_matrices import SparseMatrices
from PancreasRadiomicsLib.features.texture import maximal_correlation
from support.synthetic_regions import extract_class_features


def compute_by_definition(matrix):
    """Return the square root of the second eigenvalue of Haralick's Q."""
    matrix = matrix[matrix.any(axis=1)][:, matrix.any(axis=0)]
    q = (matrix / matrix.sum(axis=1, keepdims=True)) @ (matrix / matrix.sum(axis=0)).T
    return np.sqrt(max(np.sort(np.linalg.eigvals(q).real)[-2], 0))


def make_matrix(kind, size):
    rng = np.random.default_rng(size)
    distances = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    return {
        "sparse": rng.poisson(10 / size, (size, size)),
        "banded": rng.poisson(5, (size, size)) * (distances <= 1),
        "disconnected": np.kron(np.eye(2), rng.poisson(1, (size // 2, size // 2))),
        "independent": np.outer(rng.integers(1, 9, size), rng.integers(1, 9, size)),
        "rectangular": rng.poisson(2, (size, 3)),
    }[kind].astype(float)


@pytest.mark.parametrize("size", [20, 130, 300])
@pytest.mark.parametrize("kind", ["sparse", "banded", "disconnected", "independent", "rectangular"])
def test_the_dense_and_the_iterative_method_equal_the_definition(kind, size):
    matrix = make_matrix(kind, size)
    (actual,) = maximal_correlation.compute_maximal_correlations(
        SparseMatrices.from_dense(np.pad(matrix, (1, 0)))
    )
    assert actual == pytest.approx(
        compute_by_definition(matrix), rel=1e-10, abs=1e-7 * (kind == "independent")
    )


def test_a_large_matrix_with_one_column_has_no_correlation():
    matrix = SparseMatrices.from_dense(np.pad(np.ones((200, 1)), (1, 0)))
    assert maximal_correlation.compute_maximal_correlations(matrix).tolist() == [0]


def test_many_grey_levels_need_no_dense_decomposition(monkeypatch):
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 300, (10, 12, 12)), 1)
    arguments = (image, np.ones(image.shape, bool), "glcm")
    with monkeypatch.context() as patch:
        patch.setattr(maximal_correlation, "_MAX_DENSE_SIZE", 4096)
        expected = extract_class_features(*arguments, texture={"bin_count": 200})[0]["MCC"]
    monkeypatch.delattr(np.linalg, "svd")
    assert extract_class_features(*arguments, texture={"bin_count": 200})[0]["MCC"] == pytest.approx(
        expected, rel=1e-10
    )
