"""Haralick's maximal correlation coefficient (MCC), for many co-occurrence matrices at once."""

import numpy as np

from ...images.geometry import Array
from ..matrices.sparse_matrices import SparseMatrices

#: The most cells that are stored densely at a time.
_BATCH_CELLS = 1 << 20
#: A full singular value decomposition takes cubic time, so larger matrices use an iterative method.
_MAX_DENSE_SIZE = 128
_CONVERGENCE_INTERVAL = 25
_TOLERANCE = 1e-14


def compute_maximal_correlations(pairs: SparseMatrices) -> Array:
    """Return the square root of the second eigenvalue of each matrix's Q, or 0 if it has a single level.

    That is the second singular value of the matrix after each cell is divided by the square root of its row
    sum and its column sum. Each matrix is reduced to its occupied rows and columns, so most are very small.
    """
    matrix_indices = np.repeat(np.arange(pairs.matrix_count), pairs.cell_counts)
    rows, row_sums = _rank_levels(pairs.rows, pairs, matrix_indices)
    columns, column_sums = _rank_levels(pairs.columns, pairs, matrix_indices)
    scaled = SparseMatrices(
        rows, columns, pairs.weights / (np.sqrt(row_sums) * np.sqrt(column_sums)), pairs.bounds
    )
    is_large = np.zeros(pairs.matrix_count, bool)
    is_large[matrix_indices[np.maximum(rows, columns) >= _MAX_DENSE_SIZE]] = True
    correlations = np.empty(pairs.matrix_count)
    if not is_large.all():
        correlations[~is_large] = _decompose_densely(scaled.select(~is_large))
    for matrix in np.flatnonzero(is_large):
        cells = slice(pairs.bounds[matrix], pairs.bounds[matrix + 1])
        correlations[matrix] = _run_lanczos(
            rows[cells], columns[cells], scaled.weights[cells], column_sums[cells]
        )
    return correlations


def _rank_levels(levels: Array, pairs: SparseMatrices, matrix_indices: Array) -> tuple[Array, Array]:
    """Return, for each cell, its level's rank within its matrix, and the sum of that row or column."""
    width = int(levels.max(initial=0)) + 1
    keys = matrix_indices * width + levels
    if pairs.matrix_count * width <= 4 * keys.size:  # Then a table of all lines is faster than sorting.
        sums = np.bincount(keys, pairs.weights, pairs.matrix_count * width)
        ranks = np.cumsum(sums.reshape(-1, width) > 0, axis=1) - 1
        return ranks.take(keys), sums[keys]
    occupied, line_indices = np.unique(keys, return_inverse=True)
    first_lines = np.searchsorted(occupied, np.arange(pairs.matrix_count) * width)
    return line_indices - first_lines[matrix_indices], np.bincount(line_indices, pairs.weights)[line_indices]


def _decompose_densely(matrices: SparseMatrices) -> Array:
    """Return each matrix's second singular value. Rows and columns start at 0."""
    size = int(max(matrices.rows.max(initial=1), matrices.columns.max(initial=1))) + 1
    matrix_indices = np.repeat(np.arange(matrices.matrix_count), matrices.cell_counts)
    values = np.empty(matrices.matrix_count)
    batch_size = max(_BATCH_CELLS // size**2, 1)
    for start in range(0, matrices.matrix_count, batch_size):
        stop = min(start + batch_size, matrices.matrix_count)
        cells = slice(matrices.bounds[start], matrices.bounds[stop])
        dense = np.zeros((stop - start, size, size))
        dense[matrix_indices[cells] - start, matrices.rows[cells], matrices.columns[cells]] = (
            matrices.weights[cells]
        )
        is_symmetric = bool(np.abs(dense - dense.transpose(0, 2, 1)).max() < 1e-15)
        values[start:stop] = np.linalg.svd(dense, compute_uv=False, hermitian=is_symmetric)[:, 1]
    return values


def _run_lanczos(rows: Array, columns: Array, weights: Array, column_sums: Array) -> float:
    """Return the second singular value of one scaled matrix M, from the Lanczos iteration on M'M.

    The first singular value is 1, and its vector, the square root of the column sums, is projected out. A
    smooth image has singular values that cluster at 1, where ARPACK's restarts make `eigsh` far slower than
    this unrestarted recurrence. The largest Ritz value needs no reorthogonalisation.
    """
    from scipy.linalg import eigvalsh_tridiagonal
    from scipy.sparse import csr_array

    matrix = csr_array((weights, (rows, columns)))
    transposed = matrix.T.tocsr()
    size = matrix.shape[1]
    if min(matrix.shape) == 1:
        return 0.0
    first_vector = np.zeros(size)
    first_vector[columns] = np.sqrt(column_sums)
    first_vector /= np.linalg.norm(first_vector)
    vector = np.random.default_rng(0).normal(size=size)
    vector -= (first_vector @ vector) * first_vector
    vector /= np.linalg.norm(vector)
    previous_term = np.zeros(size)
    diagonal: list[float] = []
    off_diagonal: list[float] = []
    eigenvalue = -1.0
    while True:
        residual = transposed @ (matrix @ vector) - previous_term
        diagonal.append(residual @ vector)
        residual -= diagonal[-1] * vector
        residual -= (first_vector @ residual) * first_vector
        norm = float(np.linalg.norm(residual))
        is_exhausted = norm < _TOLERANCE or len(diagonal) > 4 * size
        if is_exhausted or len(diagonal) % _CONVERGENCE_INTERVAL == 0:
            last = len(diagonal) - 1
            estimate = eigvalsh_tridiagonal(diagonal, off_diagonal, select="i", select_range=(last, last))[0]
            if is_exhausted or estimate - eigenvalue < _TOLERANCE:
                return float(np.sqrt(np.clip(estimate, 0, 1)))
            eigenvalue = estimate
        off_diagonal.append(norm)
        previous_term = norm * vector
        vector = residual / norm
