"""Read spans of voxels, as float64, from an image of any pixel type and storage order."""

from collections.abc import Callable, Sequence

import numpy as np

from ...images.geometry import Array, Box, Index, Padding, Patch, get_padded_indices
from .jit import jit_inplace_kernel
from .simd import (
    LANE_COUNT,
    allocate_padded,
    broadcast_scalar,
    convert_to_float64,
    load_vector,
    prefetch_element,
    store_vector,
)
from .voxel_layout import Spans, VoxelLayout

#: Each further pixel type would need its own compiled kernel, so others are converted to float64 first.
_NATIVE_DTYPES = (np.dtype(np.int16), np.dtype(np.float32), np.dtype(np.float64))
#: The first `_PREFETCH_LINES` cache lines of a span are prefetched this many spans ahead.
_PREFETCH_SPANS = 8
_PREFETCH_LINES = 3
_CACHE_LINE_BYTES = 64

#: Like `get_padded_indices`, without its last argument.
type PaddingFunction = Callable[[int, int, int], Array]


class SpanReader:
    """A reader of the box of `shape` whose first voxel is `start` on the grid of `image`.

    `padding` extends the image: a mode of `numpy.pad` other than constant, or a function.
    """

    def __init__(
        self, image: Patch, start: Sequence[int], shape: Sequence[int], padding: Padding | PaddingFunction
    ) -> None:
        array = image.array
        indices = []
        for axis in range(3):
            first = start[axis] - image.start[axis]
            extent = (first, first + shape[axis], array.shape[axis])
            indices.append(padding(*extent) if callable(padding) else get_padded_indices(*extent, padding))
        if array.dtype not in _NATIVE_DTYPES:
            box = Box.from_bounds([index.min() for index in indices], [index.max() + 1 for index in indices])
            array = array[box.to_slices()].astype(np.float64)
            indices = [index - first for index, first in zip(indices, box.start, strict=True)]
        # Any view becomes a flat array and three tables of offsets, so one kernel serves every storage order.
        strides = [stride // array.itemsize for stride in array.strides]
        extents = [stride * (count - 1) for stride, count in zip(strides, array.shape, strict=True)]
        ascending_view = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]
        self._flat_image = np.lib.stride_tricks.as_strided(
            ascending_view, (1 + sum(map(abs, extents)),), (array.itemsize,), writeable=False
        )
        self._offsets = [index * stride for index, stride in zip(indices, strides, strict=True)]
        self._origin = -sum(min(extent, 0) for extent in extents)
        self._has_unit_stride = strides[2] == 1

    def read(self, spans: Spans, size: int) -> Array:
        """Return the `size` values of `spans`, followed by `LANE_COUNT` zeros."""
        values = allocate_padded(size, np.float64)
        _gather_spans(self._flat_image, self._origin, *self._offsets, self._has_unit_stride, *spans, values)
        return values


def read_region_values(image: Patch, layout: VoxelLayout, start: Index) -> Array:
    """Return the image's values at the voxels of a layout whose mask begins at the voxel `start`."""
    values = SpanReader(image, start, layout.mask.shape, "edge").read(layout.spans, layout.voxel_count)
    return values[: layout.voxel_count]


@jit_inplace_kernel
def _gather_spans(
    image: Array, origin: int, slice_offsets: Array, row_offsets: Array, column_offsets: Array,
    has_unit_stride: bool, k: Array, j: Array, i: Array, length: Array, values: Array,
) -> None:  # fmt: skip
    index = 0
    for span in range(k.size):
        later = np.uint64(min(span + _PREFETCH_SPANS, k.size - 1))
        later_start = origin + slice_offsets[np.uint64(k[later])] + row_offsets[np.uint64(j[later])]
        later_start += column_offsets[np.uint64(i[later])]
        for line in range(_PREFETCH_LINES):
            prefetch_element(image, later_start + line * _CACHE_LINE_BYTES // image.itemsize)
        row_start = origin + slice_offsets[np.uint64(k[span])] + row_offsets[np.uint64(j[span])]
        first = row_start + column_offsets[np.uint64(i[span])]
        last = row_start + column_offsets[np.uint64(i[span] + length[span] - 1)]
        if has_unit_stride and last - first == length[span] - 1 and last + LANE_COUNT <= image.size:
            offset = 0
            while offset < length[span]:
                store_vector(values, index + offset, convert_to_float64(load_vector(image, first + offset)))
                offset += LANE_COUNT
        else:
            for offset in range(length[span]):
                column_offset = column_offsets[np.uint64(i[span] + offset)]
                values[np.uint64(index + offset)] = image[np.uint64(row_start + column_offset)]
        index += length[span]
    store_vector(values, index, broadcast_scalar(0.0))  # Arbitrary padding could be denormal, and so slow.
