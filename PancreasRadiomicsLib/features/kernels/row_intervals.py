"""The voxels near a region, as one interval of each row.

A gland fills a tenth of its bounding box, so filters and interpolation compute only such intervals.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...images.geometry import Array, Box
from .jit import jit_short_kernel
from .simd import LANE_COUNT, load_vector, select_maximum, store_vector
from .voxel_layout import Spans, VoxelLayout

#: An interval is stored as (`_START_BIAS` - start, stop), or as zeros if it is empty. The union of two
#: intervals is then their element-wise maximum.
_START_BIAS = 1 << 30


class PackedRows(NamedTuple):
    """The intervals, stored one after another: voxel (k, j, i) is at `row_offsets[k, j] + i`."""

    spans: Spans
    row_offsets: Array
    size: int


class RowIntervals:
    """The rows of `layout`, in a table with space to dilate them by kernels of `lengths` taps."""

    def __init__(self, layout: VoxelLayout, lengths: Sequence[int]) -> None:
        self._lengths = lengths
        self.shape = [size + length - 1 for size, length in zip(layout.mask.shape, lengths, strict=True)]
        self._table = np.zeros((*self.shape[:2], 2), np.int32)
        _cover_spans(*layout.spans, self._table)

    def dilate(self, axis: int) -> None:
        """Widen the intervals to what a pass along `axis` reads. Tap t reads t voxels further on."""
        stride = (2 * self.shape[1], 2, 0)[axis]
        _dilate_table(self._table.reshape(-1), stride, self._lengths[axis])

    def pack(self) -> PackedRows:
        """Lay out the intervals in raster order."""
        row_offsets = np.empty(self.shape[:2], np.int64)
        spans = np.empty((4, row_offsets.size), np.int64)
        span_count, size = _list_intervals(self._table, spans, row_offsets)
        return PackedRows(Spans(*spans[:, :span_count]), row_offsets, size)

    def crop(self, box: Box) -> Array:
        """Return the start and stop within `box` of each of its rows, which are equal for an empty row."""
        bounds = np.zeros((*box.shape[:2], 2), np.int32)
        _crop_intervals(self._table, box.start, box.shape[2], bounds)
        return bounds


@jit_short_kernel
def _cover_spans(k: Array, j: Array, i: Array, length: Array, table: Array) -> None:
    """Set each row's interval to cover its spans, which are in raster order."""
    for span in range(k.size):
        if not table[k[span], j[span], 1]:
            table[k[span], j[span], 0] = _START_BIAS - i[span]
        table[k[span], j[span], 1] = i[span] + length[span]


@jit_short_kernel
def _dilate_table(table: Array, stride: int, length: int) -> None:
    """Unite each interval with the `length` - 1 before it, doubling the distance. Stride 0 extends stops.

    The table has extra rows at the end of each axis, so nothing spills into the next slice.
    """
    if not stride:
        for row in range(table.size // 2):
            table[2 * row + 1] += length - 1 if table[2 * row + 1] else 0
        return
    covered_length = 1
    while covered_length < length:
        shift = min(covered_length, length - covered_length) * stride
        stop = table.size
        while stop - LANE_COUNT >= shift:
            stop -= LANE_COUNT
            store_vector(
                table, stop, select_maximum(load_vector(table, stop), load_vector(table, stop - shift))
            )
        while stop > shift:
            stop -= 1
            table[stop] = max(table[stop], table[stop - shift])
        covered_length *= 2


@jit_short_kernel
def _list_intervals(table: Array, spans: Array, row_offsets: Array) -> tuple[int, int]:
    span_count = 0
    size = 0
    for k in range(table.shape[0]):
        for j in range(table.shape[1]):
            if table[k, j, 1]:
                start = _START_BIAS - table[k, j, 0]
                spans[0, span_count] = k
                spans[1, span_count] = j
                spans[2, span_count] = start
                spans[3, span_count] = table[k, j, 1] - start
                row_offsets[k, j] = size - start
                span_count += 1
                size += table[k, j, 1] - start
    return span_count, size


@jit_short_kernel
def _crop_intervals(table: Array, start: tuple[int, ...], column_count: int, bounds: Array) -> None:
    for k in range(max(start[0], 0), min(start[0] + bounds.shape[0], table.shape[0])):
        for j in range(max(start[1], 0), min(start[1] + bounds.shape[1], table.shape[1])):
            stop = min(max(table[k, j, 1] - start[2], 0), column_count)
            bounds[k - start[0], j - start[1], 0] = min(max(_START_BIAS - table[k, j, 0] - start[2], 0), stop)
            bounds[k - start[0], j - start[1], 1] = stop
