"""Discretisation, and the texture matrices of a discretised region."""

import math
import threading
from functools import cached_property, lru_cache

import numpy as np

from ...errors import InputError
from ...images.geometry import Array, Vector
from ...protocol.settings import MAX_GREY_LEVELS, TextureSettings
from ..kernels.jit import jit_helper, jit_short_kernel
from ..kernels.order_statistics import IntensitySummary
from ..kernels.simd import (
    LANE_COUNT,
    allocate_padded,
    get_lane_indices,
    load_vector,
    select_lanes,
    store_vector,
)
from ..kernels.voxel_layout import VoxelLayout, list_directions, prefetch_chunk
from .counting import count_pairs_and_runs
from .neighbours import Neighbourhoods, compare_neighbours, count_dependences_and_differences
from .sparse_matrices import SparseMatrices
from .zones import Zones, find_zones

_NORM_ORDERS = {"manhattan": 1, "euclidean": 2, "infinity": np.inf, None: 2}


def discretise(
    values: Array, summary: IntensitySummary, layout: VoxelLayout, texture: TextureSettings
) -> "GrayLevels":
    """Number the bins from 1. A bin includes its lower edge; a value outside the bins joins the nearest."""
    minimum, maximum, _ = summary
    if texture.bin_count:
        padding = 0.0 if maximum > minimum else 0.5
        origin = minimum - padding
        bin_count = texture.bin_count
        width = (maximum + padding - origin) / bin_count
    else:
        width = texture.bin_width
        if isinstance(texture.bin_origin, str):
            origin = minimum if texture.bin_origin == "minimum" else minimum - minimum % width
        else:
            origin = texture.bin_origin
        if (maximum - origin) / width >= MAX_GREY_LEVELS:
            raise InputError(
                f"Values from {origin:.6g} to {maximum:.6g} at bin width {width:g} need more than the limit "
                f"of {MAX_GREY_LEVELS} grey levels",
                code="limit_exceeded",
                remedy="use a wider 'bin_width' or a 'bin_count', or correct the segmentation",
                value=width,
            )
        bin_count = max(math.floor((maximum - origin) / width), 0) + 2
        width = (origin + width) - origin or width  # The step that numpy.arange gives PyRadiomics' bin edges.
    levels = allocate_padded(values.size, np.int16)
    max_level = _assign_bins(values, maximum, float(origin), float(width), bin_count, levels)
    return GrayLevels(levels, max_level, layout, texture)


class GrayLevels:
    """A region's grey levels. Each kind of matrix is counted on first use, and then cached.

    `padded_levels` is each voxel's level, from 1, as int16, followed by `LANE_COUNT` arbitrary elements.
    Matrices are aggregated as `texture` specifies: there is one for each set of features to be averaged.
    """

    def __init__(
        self, padded_levels: Array, max_level: int, layout: VoxelLayout, texture: TextureSettings
    ) -> None:
        self._padded_levels = padded_levels
        self.voxel_levels = padded_levels[: layout.voxel_count]
        self.layout = layout
        self.texture = texture
        self.max_level = max_level
        self._flat_axis = texture.flat_axis

    @classmethod
    def from_levels(cls, levels: Array, layout: VoxelLayout, texture: TextureSettings) -> "GrayLevels":
        """Build an instance from one level per voxel, of any numeric type."""
        padded_levels = allocate_padded(levels.size, np.int16)
        padded_levels[: levels.size] = levels
        return cls(padded_levels, int(levels.max()), layout, texture)

    @cached_property
    def histogram(self) -> Array:
        """The number of voxels at each level. Entry 0 is unused."""
        histograms = np.zeros((4, self.max_level + 1), np.int64)
        _count_levels(self.voxel_levels, histograms)
        return histograms[0]

    @property
    def parts(self) -> list["GrayLevels"]:
        """The parts that have separate matrices: each slice under 2D aggregation, otherwise the region."""
        return self._slices if self.texture.is_slice_wise else [self]

    def get_pairs(self, spacing_mm: Vector) -> SparseMatrices:
        """Return the co-occurrence matrices. Rows and columns are levels."""
        distances = self.texture.distances
        pairs = self._unit_pairs_and_runs[0] if distances == (1,) else self._count_directions(distances)[0]
        if not self.texture.merges_directions:
            return pairs
        return pairs.merge(self.get_pair_weights(spacing_mm) if self.texture.weighting else None)

    def get_pair_weights(self, spacing_mm: Vector) -> Array:
        """Return the weight of each direction's co-occurrences."""
        lengths = self._get_direction_lengths(self.texture.distances, spacing_mm)
        return np.exp(-(lengths**2)) if self.texture.weighting else np.ones(lengths.size)

    def get_runs(self, spacing_mm: Vector) -> SparseMatrices:
        """Return the run-length matrices. Rows are levels, and columns are lengths."""
        pairs, runs = self._unit_pairs_and_runs
        # As in PyRadiomics, a direction counts only if some line along it contains two voxels of the region.
        is_used: Array | slice = slice(None)
        if pairs.has_empty_matrix:
            is_used = pairs.cell_counts > 0
            for direction in np.flatnonzero(~is_used):
                step = list_directions((1,), self._flat_axis)[direction]
                lines = np.cross(np.argwhere(self.layout.mask), step)
                is_used[direction] = len(np.unique(lines, axis=0)) < len(lines)
            runs = runs.select(is_used)
        if not self.texture.merges_directions:
            return runs
        return runs.merge(self.get_run_weights(spacing_mm)[is_used] if self.texture.weighting else None)

    def get_run_weights(self, spacing_mm: Vector) -> Array:
        """Return the weight of each direction's runs."""
        lengths = self._get_direction_lengths((1,), spacing_mm)
        return lengths if self.texture.weighting else np.ones(lengths.size)

    @cached_property
    def zones(self) -> Zones:
        """The connected components of equal level."""
        if self.texture.distances == (1,) and not self.texture.dependence_tolerance:
            neighbourhoods = self._neighbourhoods
        else:
            neighbourhoods = self._compare_neighbours((1,), 0)
        return find_zones(
            self.voxel_levels, self.layout, neighbourhoods.similar_predecessors, self._flat_axis
        )

    @cached_property
    def size_zones(self) -> SparseMatrices:
        """The size-zone matrix. Rows are levels, and columns are sizes."""
        return SparseMatrices.from_cells(self.zones.levels, self.zones.sizes)

    @cached_property
    def dependences(self) -> SparseMatrices:
        """The dependence matrix. Rows are levels, and columns are 1 + the number of similar neighbours."""
        return SparseMatrices.from_dense(self._dependences_and_differences[0])

    @property
    def tone_differences(self) -> Array:
        """For each level, the sum of its voxels' distances from the mean level of their neighbours."""
        return self._dependences_and_differences[1]

    @cached_property
    def _slices(self) -> list["GrayLevels"]:
        return [
            GrayLevels.from_levels(self.voxel_levels[indices], layout, self.texture)
            for indices, layout in self.layout.slices
        ]

    @cached_property
    def _unit_pairs_and_runs(self) -> tuple[SparseMatrices, SparseMatrices]:
        return self._count_directions((1,))

    def _count_directions(self, distances: tuple[int, ...]) -> tuple[SparseMatrices, SparseMatrices]:
        if self.max_level > 64 and self.max_level > 2 * np.count_nonzero(self.histogram):
            # The tables grow with the square of the levels, so count by rank among the occupied levels.
            ranks = np.cumsum(self.histogram > 0)[self.voxel_levels]
            pairs, runs = GrayLevels.from_levels(ranks, self.layout, self.texture)._count_directions(
                distances
            )
            occupied = np.flatnonzero(self.histogram)
            pairs = pairs._replace(rows=occupied[pairs.rows - 1], columns=occupied[pairs.columns - 1])
            return pairs, runs._replace(rows=occupied[runs.rows - 1])
        offsets = self.layout.get_direction_offsets(distances, self._flat_axis)
        frame = _fill_frame(self._padded_levels, self.layout)
        return count_pairs_and_runs(
            frame,
            self.voxel_levels,
            self.layout,
            offsets,
            self.histogram,
            symmetric=self.texture.symmetric,
            count_runs=distances == (1,),
        )

    @cached_property
    def _neighbourhoods(self) -> Neighbourhoods:
        return self._compare_neighbours(self.texture.distances, self.texture.dependence_tolerance)

    def _compare_neighbours(self, distances: tuple[int, ...], tolerance: int) -> Neighbourhoods:
        offsets = self.layout.get_direction_offsets(distances, self._flat_axis)
        frame = _fill_frame(self._padded_levels, self.layout)
        return compare_neighbours(frame, self.layout, offsets, tolerance, self.max_level)

    @cached_property
    def _dependences_and_differences(self) -> tuple[Array, Array]:
        offsets = self.layout.get_direction_offsets(self.texture.distances, self._flat_axis)
        counts = self.layout.get_cached(_count_neighbours, self.texture.distances, self._flat_axis)
        return count_dependences_and_differences(
            self._padded_levels, self.max_level, self._neighbourhoods, counts, 2 * offsets.size
        )

    def _get_direction_lengths(self, distances: tuple[int, ...], spacing_mm: Vector) -> Array:
        return _compute_direction_lengths(
            distances, self._flat_axis, tuple(spacing_mm), self.texture.weighting
        )


@lru_cache(maxsize=16)
def _compute_direction_lengths(
    distances: tuple[int, ...], flat_axis: int | None, spacing_mm: Vector, norm: str | None
) -> Array:
    return np.linalg.norm(list_directions(distances, flat_axis) * spacing_mm, _NORM_ORDERS[norm], axis=1)


def _count_neighbours(layout: VoxelLayout, distances: tuple[int, ...], flat_axis: int | None) -> Array:
    """Return each voxel's number of neighbours in the region."""
    frame = _fill_frame(np.ones(layout.voxel_count + LANE_COUNT, np.int16), layout)
    return compare_neighbours(
        frame, layout, layout.get_direction_offsets(distances, flat_axis), 0, 1
    ).similar_counts


def _fill_frame(padded_levels: Array, layout: VoxelLayout) -> Array:
    """Return a frame of the levels, which is valid until this thread's next call with `layout`.

    Zeroing a frame takes longer than filling it, so each thread reuses one for all of a region's images.
    """
    thread_id = threading.get_ident()
    frame_key = ("frame", thread_id)
    if frame_key not in layout.cache:
        layout.cache[frame_key] = np.zeros(layout.frame.size + LANE_COUNT, np.int16)
    if layout.cache.get(("frame_content", thread_id)) is not padded_levels:
        _scatter_levels(padded_levels, layout.chunk_positions, layout.chunk_bounds, layout.cache[frame_key])
        layout.cache["frame_content", thread_id] = padded_levels
    return layout.cache[frame_key]


@jit_short_kernel
def _scatter_levels(padded_levels: Array, chunk_positions: Array, chunk_bounds: Array, frame: Array) -> None:
    """Lanes past a chunk's end write zeros, and a later chunk overwrites those that are in the region."""
    for chunk in range(chunk_positions.size):
        prefetch_chunk(frame, chunk_positions, chunk)
        is_used = get_lane_indices() < chunk_bounds[chunk + 1] - chunk_bounds[chunk]
        levels = select_lanes(is_used, load_vector(padded_levels, chunk_bounds[chunk]), 0)
        store_vector(frame, chunk_positions[chunk], levels)


@jit_short_kernel
def _count_levels(levels: Array, histograms: Array) -> None:
    """Count into four histograms in turn, so that no increment waits, and sum them in the first."""
    stop = levels.size - levels.size % 4
    for index in range(np.uint64(stop // 4)):
        for copy in range(np.uint64(4)):
            histograms[copy, np.uint16(levels[np.uint64(4) * index + copy])] += 1
    for index in range(stop, levels.size):
        histograms[0, levels[index]] += 1
    for level in range(histograms.shape[1]):
        histograms[0, level] += histograms[1, level] + histograms[2, level] + histograms[3, level]


@jit_short_kernel
def _assign_bins(
    values: Array, maximum: float, origin: float, width: float, bin_count: int, levels: Array
) -> int:
    """Write the level of each value, and return that of `maximum`."""
    for index in range(values.size):
        levels[index] = _find_level(values[index], origin, width, bin_count)
    return int(_find_level(maximum, origin, width, bin_count))


@jit_helper
def _find_level(value: float, origin: float, width: float, bin_count: int) -> np.int32:
    """Find the nearest edge by multiplication, then compare the value with it, so rounding has no effect."""
    edge = np.rint((value - origin) * (1 / width))
    level = edge + (1.0 if value >= origin + edge * width else 0.0)
    level = level if level > 1 else 1.0
    return np.int32(level if level < bin_count else float(bin_count))
