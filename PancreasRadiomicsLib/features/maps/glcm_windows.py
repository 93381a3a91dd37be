"""Co-occurrence features of the window around each voxel.

A small window has few pairs and few levels, so the same matrix recurs often. Each matrix is identified by a
64-bit hash, the sum over its pairs of the product of one random code for each level, and is counted and
described only once per batch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...images.geometry import Array
from ..kernels.jit import jit_inplace_kernel
from ..kernels.voxel_layout import list_directions
from ..matrices.sparse_matrices import SparseMatrices
from ..texture.glcm import GLCM_FALLBACK_VALUES, GLCM_FEATURES, compute_glcm_statistics
from ..texture.maximal_correlation import compute_maximal_correlations
from .windows import Windows, WindowValues, average_by_window


class _WindowPairs(NamedTuple):
    """The pairs of voxels that fit in a window, as offsets from its centre.

    Matrix m has those from `bounds[m]` up to `bounds[m + 1]`. `weight_codes` stand for `weights` in hashes.
    """

    first_offsets: Array
    second_offsets: Array
    weights: Array
    weight_codes: Array
    bounds: Array


def compute_glcm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `glcm`. Each feature is averaged over the directions in which it is defined."""
    sample = windows.sample
    frame = windows.level_frame
    max_level = sample.levels.max_level
    symmetric = sample.texture.symmetric
    rng = np.random.default_rng(0)
    pairs = _list_window_pairs(windows, rng)
    level_codes = _draw_codes(rng, (2, max_level + 1))
    level_codes[:, 0] = 0
    row_codes = level_codes[0]
    column_codes = level_codes[0 if symmetric else 1]
    has_mcc = sample.is_requested("glcm", "MCC")
    names = (*GLCM_FEATURES, "MCC") if has_mcc else GLCM_FEATURES

    def describe_batch(centres: Array) -> WindowValues:
        matrix_indices = np.empty((centres.size, pairs.bounds.size - 1), np.int64)
        examples = np.empty((matrix_indices.size, 2), np.int64)
        hashes = np.empty(matrix_indices.size, np.uint64)
        slots = np.zeros(2 * matrix_indices.size + 1, np.int32)
        matrix_count = _find_distinct_matrices(
            frame, centres, pairs, row_codes, column_codes, slots, hashes, matrix_indices, examples
        )
        examples = examples[:matrix_count]
        matrices = SparseMatrices.allocate(matrix_count, 2 * np.diff(pairs.bounds)[examples[:, 1]].sum() + 1)
        _count_pairs(frame, examples, pairs, symmetric, np.zeros((max_level + 1, max_level + 1)), *matrices)
        matrices = matrices.trim()
        table = compute_glcm_statistics(matrices, max_level)
        if has_mcc:
            table = np.column_stack(
                [table, compute_maximal_correlations(matrices) * (1 if max_level > 1 else np.nan)]
            )
        windows.substitute_fallbacks(names, table, GLCM_FALLBACK_VALUES)
        return average_by_window(names, table, matrix_indices)

    return windows.map_batches(describe_batch, pairs.weights.size // 2)


def _draw_codes(rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
    """Draw odd 64-bit integers, so that no product of them is 0."""
    return rng.integers(2**64, size=shape, dtype=np.uint64) | np.uint64(1)


def _list_window_pairs(windows: Windows, rng: np.random.Generator) -> _WindowPairs:
    texture = windows.sample.texture
    directions = list_directions(texture.distances, texture.flat_axis)
    weights = windows.sample.levels.get_pair_weights(windows.sample.spacing_mm)
    weight_codes = (
        _draw_codes(rng, len(directions)) if texture.weighting else np.ones(len(directions), np.uint64)
    )
    second_steps = windows.steps + directions[:, None]
    is_in_window = (np.abs(second_steps) <= windows.radii).all(axis=2) & (weights[:, None] > 0)
    direction_indices, voxel_indices = np.nonzero(is_in_window)
    first_directions = [0, len(directions)] if texture.merges_directions else np.arange(len(directions) + 1)
    return _WindowPairs(
        windows.offsets[voxel_indices],
        windows.layout.get_offsets(second_steps[is_in_window]),
        weights[direction_indices],
        weight_codes[direction_indices],
        np.searchsorted(direction_indices, first_directions),
    )


@jit_inplace_kernel
def _find_distinct_matrices(
    frame: Array, centres: Array, pairs: _WindowPairs, row_codes: Array, column_codes: Array, slots: Array,
    hashes: Array, matrix_indices: Array, examples: Array,
) -> int:  # fmt: skip
    """Number the distinct matrices through an open-addressing hash table, and return how many there are.

    `matrix_indices` gets the number of each matrix of each window, or -1 if it is empty. `examples` gets, for
    each number, the centre of a window that has that matrix, and which of the window's matrices it is.
    """
    matrix_count = 0
    for window in range(centres.size):
        centre = centres[window]
        for matrix in range(pairs.bounds.size - 1):
            matrix_hash = np.uint64(0)
            for pair in range(np.uint64(pairs.bounds[matrix]), np.uint64(pairs.bounds[matrix + 1])):
                row = np.uint16(frame[np.uint64(centre + pairs.first_offsets[pair])])
                column = np.uint16(frame[np.uint64(centre + pairs.second_offsets[pair])])
                matrix_hash += row_codes[row] * column_codes[column] * pairs.weight_codes[pair]
            slot = np.int64((matrix_hash >> np.uint64(32)) * np.uint64(slots.size) >> np.uint64(32))
            while slots[slot] and hashes[slots[slot] - 1] != matrix_hash:
                slot = slot + 1 if slot + 1 < slots.size else np.int64(0)
            if matrix_hash and not slots[slot]:
                hashes[matrix_count] = matrix_hash
                examples[matrix_count, 0] = centre
                examples[matrix_count, 1] = matrix
                matrix_count += 1
                slots[slot] = matrix_count
            matrix_indices[window, matrix] = slots[slot] - 1
    return matrix_count


@jit_inplace_kernel
def _count_pairs(
    frame: Array, examples: Array, pairs: _WindowPairs, symmetric: bool, dense: Array, rows: Array,
    columns: Array, weights: Array, bounds: Array,
) -> None:  # fmt: skip
    """Count each example's matrix in `dense`, listing a cell when it is first hit, and then clear it."""
    cell_count = 0
    for example in range(examples.shape[0]):
        centre = examples[example, 0]
        matrix = examples[example, 1]
        for pair in range(pairs.bounds[matrix], pairs.bounds[matrix + 1]):
            row = np.uint16(frame[centre + pairs.first_offsets[pair]])
            column = np.uint16(frame[centre + pairs.second_offsets[pair]])
            for _ in range(1 + symmetric if row and column else 0):
                rows[np.uint64(cell_count)] = row
                columns[np.uint64(cell_count)] = column
                cell_count += dense[row, column] == 0
                dense[row, column] += pairs.weights[pair]
                row, column = column, row
        for cell in range(bounds[example], cell_count):
            weights[cell] = dense[rows[cell], columns[cell]]
            dense[rows[cell], columns[cell]] = 0.0
        bounds[example + 1] = cell_count
