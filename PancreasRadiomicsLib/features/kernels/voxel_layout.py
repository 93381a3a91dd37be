"""The positions of a region's voxels, in the forms that kernels iterate over.

A voxel's *index* is its number in raster order among the region's voxels. Its *position* is its offset in the
*frame*, a flat array that covers the mask with a margin of zeros, so that no kernel checks bounds. A *span*
is a run of region voxels along the last axis, and a *chunk* is at most `LANE_COUNT` voxels of one span.
"""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...images.geometry import Array
from .jit import jit_helper, jit_short_kernel
from .simd import LANE_COUNT, allocate_padded, get_lane_indices, prefetch_element, store_vector, widen_lanes

_PREFETCH_DISTANCE = 12


class Spans(NamedTuple):
    """The first voxel (k, j, i) and the length of each span, in raster order, as contiguous int64 arrays."""

    k: Array
    j: Array
    i: Array
    length: Array

    def split_into_chunks(self, voxel_count: int) -> Array:
        """Return (k, j, i, index) of each chunk's first voxel. `voxel_count` is the sum of the lengths."""
        chunks = np.empty((self.length.size + voxel_count // LANE_COUNT, 4), np.int64)
        return chunks[: _split_spans(*self, chunks)]


@jit_short_kernel
def _split_spans(k: Array, j: Array, i: Array, length: Array, chunks: Array) -> int:
    chunk_count = 0
    index = 0
    for span in range(length.size):
        offset = 0
        while offset < length[span]:
            chunk = np.uint64(chunk_count)
            chunks[chunk, 0] = k[span]
            chunks[chunk, 1] = j[span]
            chunks[chunk, 2] = i[span] + offset
            chunks[chunk, 3] = index + offset
            chunk_count += 1
            offset += LANE_COUNT
        index += length[span]
    return chunk_count


@jit_helper
def prefetch_chunk(frame: Array, chunk_positions: Array, chunk: int) -> None:
    """Prefetch a later chunk than `chunk`. The processor cannot predict where a region's next row starts."""
    later_chunk = min(int(np.int64(chunk)) + _PREFETCH_DISTANCE, chunk_positions.size - 1)
    prefetch_element(frame, chunk_positions[np.uint64(later_chunk)])
    prefetch_element(frame, chunk_positions[np.uint64(later_chunk)] + LANE_COUNT)


@jit_short_kernel
def _list_spans(edges: Array, frame_shape: tuple[int, ...], margin_voxels: int, spans: Array) -> int:
    """Convert the positions before each span's first voxel and at its last. Return the voxel count."""
    voxel_count = 0
    for span in range(spans.shape[1]):
        position = edges[2 * span] + 1
        row = position // frame_shape[2]
        k = row // frame_shape[1]
        spans[0, span] = k - margin_voxels
        spans[1, span] = row - k * frame_shape[1] - margin_voxels
        spans[2, span] = position - row * frame_shape[2] - margin_voxels
        spans[3, span] = edges[2 * span + 1] - edges[2 * span]
        voxel_count += spans[3, span]
    return voxel_count


@jit_short_kernel
def _locate_chunks(
    chunks: Array, strides: Array, margin_voxels: int, chunk_positions: Array, chunk_bounds: Array,
    positions: Array, slice_bounds: Array,
) -> int:  # fmt: skip
    """Fill the last four arrays, but for the last of each kind of bounds. Return the number of slices."""
    slice_count = 0
    for chunk in range(chunks.shape[0]):
        position = 0
        for axis in range(3):
            position += (chunks[chunk, axis] + margin_voxels) * strides[axis]
        chunk_positions[chunk] = position
        chunk_bounds[chunk] = slice_bounds[slice_count] = chunks[chunk, 3]
        store_vector(positions, chunks[chunk, 3], widen_lanes(get_lane_indices(), positions) + position)
        slice_count += chunk == 0 or chunks[chunk, 0] != chunks[chunk - 1, 0]
    return slice_count


@cache
def list_directions(distances: tuple[int, ...] = (1,), flat_axis: int | None = None) -> Array:
    """List one of each opposite pair of (k, j, i) steps at those Chebyshev distances.

    At distance 1 there are 13, or 4 that do not move along `flat_axis`. The step (0, 0, 1) comes first.
    """
    offsets = range(-max(distances), max(distances) + 1)
    steps = [step for step in product(offsets, repeat=3) if step > (0, 0, 0)]
    steps = [step for step in steps if max(map(abs, step)) in distances]
    return np.array([step for step in steps if flat_axis is None or step[flat_axis] == 0])


class VoxelLayout:
    """The voxels of `mask`, in a frame with a margin of `margin_voxels`. A region's images share one.

    Attributes
    ----------
    positions, chunk_positions
        The position of each voxel, as uint32, and of each chunk's first voxel.
    chunk_bounds, slice_bounds
        The index of the first voxel of each chunk, or of each axial slice that has any, then `voxel_count`.
    cache
        Results that depend on the mask alone, under keys chosen by the code that computes them.
    """

    def __init__(self, mask: Array, margin_voxels: int = 1) -> None:
        self.mask = mask
        self.margin_voxels = margin_voxels
        slice_count, row_count, column_count = (size + 2 * margin_voxels for size in mask.shape)
        # With rows at least this long, a vector never overlaps three of them.
        self.frame = np.zeros((slice_count, row_count, max(column_count, LANE_COUNT + 2)), bool)
        interior = slice(margin_voxels, -margin_voxels)
        self.frame[interior, interior, margin_voxels : column_count - margin_voxels] = mask
        self.strides = np.array(self.frame.strides)
        flat_frame = self.frame.ravel()
        edges = (flat_frame[1:] != flat_frame[:-1]).nonzero()[0]
        spans = np.empty((4, edges.size // 2), np.int64)
        self.voxel_count: int = _list_spans(edges, self.frame.shape, margin_voxels, spans)
        self.spans = Spans(*spans)
        self.chunks = self.spans.split_into_chunks(self.voxel_count)
        self.chunk_positions = np.empty(len(self.chunks), np.int64)
        self.chunk_bounds = np.empty(len(self.chunks) + 1, np.int64)
        positions = allocate_padded(self.voxel_count, np.uint32)
        slice_bounds = np.empty(slice_count, np.int64)
        occupied_count = _locate_chunks(
            self.chunks, self.strides, margin_voxels, self.chunk_positions, self.chunk_bounds, positions,
            slice_bounds,
        )  # fmt: skip
        self.chunk_bounds[-1] = slice_bounds[occupied_count] = self.voxel_count
        self.positions = positions[: self.voxel_count]
        self.slice_bounds = slice_bounds[: occupied_count + 1]
        self.cache: dict[object, Any] = {}

    def get_cached[*Arguments, T](
        self, function: Callable[["VoxelLayout", *Arguments], T], *arguments: *Arguments
    ) -> T:
        """Return `function(self, *arguments)`, computed once. The result must not refer to this layout."""
        key = (function, *arguments)
        if key not in self.cache:
            self.cache[key] = function(self, *arguments)
        result: T = self.cache[key]
        return result

    def get_offsets(self, steps: Array) -> Array:
        """Convert (k, j, i) steps to differences of position."""
        return steps @ self.strides

    def get_direction_offsets(self, distances: tuple[int, ...], flat_axis: int | None) -> Array:
        """Return the offsets of `list_directions`."""
        return self.get_cached(_compute_direction_offsets, distances, flat_axis)

    @cached_property
    def slices(self) -> list[tuple[slice, "VoxelLayout"]]:
        """The voxel indices and the layout of each axial slice that intersects the region."""
        layouts = [VoxelLayout(self.mask[k : k + 1], self.margin_voxels) for k in np.unique(self.spans.k)]
        return list(zip(map(slice, self.slice_bounds, self.slice_bounds[1:]), layouts, strict=True))


def _compute_direction_offsets(
    layout: VoxelLayout, distances: tuple[int, ...], flat_axis: int | None
) -> Array:
    return layout.get_offsets(list_directions(distances, flat_axis))
