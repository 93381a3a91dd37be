"""Texture matrices, stored as lists of their non-zero cells."""

from typing import NamedTuple

import numpy as np

from ...images.geometry import Array
from ..kernels.jit import jit_short_kernel

_UNIT_WEIGHTS = np.empty(0)
_UNCHANGED_COLUMNS = np.empty(0, np.int64)


class SparseMatrices(NamedTuple):
    """Several matrices. The cells of matrix m are those from `bounds[m]` up to `bounds[m + 1]`.

    `rows` and `columns` (int64) start at 1, `weights` (float64) are positive, and no cell occurs twice.
    """

    rows: Array
    columns: Array
    weights: Array
    bounds: Array

    @classmethod
    def allocate(cls, matrix_count: int, cell_capacity: int) -> "SparseMatrices":
        """Allocate matrices with `cell_capacity` cells in all, for a kernel to fill. Then call `trim`."""
        return cls(
            np.empty(cell_capacity, np.int64),
            np.empty(cell_capacity, np.int64),
            np.empty(cell_capacity),
            np.zeros(matrix_count + 1, np.int64),
        )

    @classmethod
    def from_dense(cls, table: Array, column_values: Array = _UNCHANGED_COLUMNS) -> "SparseMatrices":
        """List the positive cells of a C-contiguous float64 table. `column_values` relabels its columns."""
        matrices = cls.allocate(1, table.size + 1)
        _list_cells(table, column_values, *matrices)
        return matrices.trim()

    @classmethod
    def from_cells(cls, rows: Array, columns: Array, weights: Array = _UNIT_WEIGHTS) -> "SparseMatrices":
        """Build one matrix by summing cells that may repeat. By default each has weight 1."""
        column_ranks = np.empty(find_maximum(columns) + 1, np.uint32)
        column_values = np.empty(columns.size, np.int64)
        row_count, column_count = _rank_columns(rows, columns, column_ranks, column_values)
        table = np.zeros((row_count, column_count))
        _sum_cells(rows, columns, weights, column_ranks, table)
        return cls.from_dense(table, column_values)

    @property
    def matrix_count(self) -> int:
        return self.bounds.size - 1

    @property
    def cell_counts(self) -> Array:
        """The number of cells in each matrix."""
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def has_empty_matrix(self) -> bool:
        return len(set(self.bounds.tolist())) < self.bounds.size

    def trim(self) -> "SparseMatrices":
        """Drop the unused capacity."""
        stop = self.bounds.item(-1)
        return SparseMatrices(self.rows[:stop], self.columns[:stop], self.weights[:stop], self.bounds)

    def select(self, is_selected: Array) -> "SparseMatrices":
        """Keep the matrices for which `is_selected` is true."""
        if is_selected.all():
            return self
        cell_counts = self.cell_counts
        cells = np.repeat(is_selected, cell_counts)
        bounds = np.concatenate([[0], np.cumsum(cell_counts[is_selected])])
        return SparseMatrices(self.rows[cells], self.columns[cells], self.weights[cells], bounds)

    def merge(self, factors: Array | None = None) -> "SparseMatrices":
        """Sum the matrices, each multiplied by its factor."""
        weights = self.weights if factors is None else self.weights * np.repeat(factors, self.cell_counts)
        return SparseMatrices.from_cells(self.rows, self.columns, weights)


@jit_short_kernel
def find_maximum(indices: Array) -> int:
    """Return `indices.max(initial=0)`, at a fraction of NumPy's cost per call."""
    maximum = 0
    for cell in range(indices.size):
        maximum = max(maximum, indices[cell])
    return maximum


@jit_short_kernel
def _rank_columns(rows: Array, columns: Array, column_ranks: Array, column_values: Array) -> tuple[int, int]:
    """Number the distinct columns as they occur. Return the shape of a table of only those columns.

    `column_ranks` needs no initialisation: a rank is valid only if `column_values` confirms it.
    """
    last_row = 0
    column_count = 0
    for cell in range(rows.size):
        last_row = max(last_row, rows[cell])
        column = np.uint64(columns[cell])
        if column_ranks[column] >= column_count or column_values[column_ranks[column]] != columns[cell]:
            column_ranks[column] = column_count
            column_values[column_count] = columns[cell]
            column_count += 1
    return last_row + 1, column_count


@jit_short_kernel
def _sum_cells(rows: Array, columns: Array, weights: Array, column_ranks: Array, table: Array) -> None:
    for cell in range(rows.size):
        weight = weights[cell] if weights.size else 1.0
        table[np.uint64(rows[cell]), column_ranks[np.uint64(columns[cell])]] += weight


@jit_short_kernel
def _list_cells(
    table: Array, column_values: Array, rows: Array, columns: Array, weights: Array, bounds: Array
) -> None:
    cell = 0
    for row in range(table.shape[0]):
        for column in range(table.shape[1]):
            rows[np.uint64(cell)] = row  # Every cell is written, so that there is no branch to mispredict.
            columns[np.uint64(cell)] = column_values[column] if column_values.size else column
            weights[np.uint64(cell)] = table[row, column]
            cell += table[row, column] > 0
    bounds[1] = cell
