"""Separable filtering of only the voxels that a region needs.

Working backwards from the region, each pass computes the one interval of each row that later passes read, and
stores only those intervals, concatenated.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ...images.geometry import Array, Box, Index, Padding, Patch, Vector
from ..kernels.jit import jit_inplace_kernel
from ..kernels.row_intervals import PackedRows, RowIntervals
from ..kernels.simd import allocate_padded, broadcast_scalar, load_vector, store_vector
from ..kernels.span_reader import PaddingFunction, SpanReader
from ..kernels.voxel_layout import VoxelLayout

type RegionFilter[S] = Callable[[Patch, VoxelLayout, Index, Vector, S], Iterator[Array]]
type BoxFilter[S] = Callable[[Patch, Box, Vector, S], Iterator[Array]]


class SeparablePasses:
    """Three one-dimensional passes whose output is the voxels of `layout`.

    Parameters
    ----------
    axes
        The array axes in the order in which they are filtered.
    origins, lengths
        For each array axis, the number of taps before the kernel's centre, and the total number.

    Attributes
    ----------
    inputs, outputs
        The storage of each pass's input, and the chunks and the size of its output.
    """

    def __init__(self, layout: VoxelLayout, axes: Index, origins: Index, lengths: Index) -> None:
        self._axes = axes
        self._origins = origins
        intervals = RowIntervals(layout, lengths)
        self._shape = intervals.shape
        self.inputs: list[PackedRows] = []
        for axis in reversed(axes):
            intervals.dilate(axis)
            self.inputs.insert(0, intervals.pack())
        self.outputs = [(rows.spans.split_into_chunks(rows.size), rows.size) for rows in self.inputs[1:]]
        self.outputs.append((layout.chunks, layout.voxel_count))

    def make_reader(self, image: Patch, start: Index, padding: Padding | PaddingFunction) -> SpanReader:
        """Return the reader of the first pass's input, if the layout's mask begins at the voxel `start`."""
        first_voxel = [index - origin for index, origin in zip(start, self._origins, strict=True)]
        return SpanReader(image, first_voxel, self._shape, padding)

    def correlate(self, pass_index: int, source: Array, kernels: Array) -> list[Array]:
        """Run pass 0, 1 or 2 on the previous pass's output, with each of the one or two rows of `kernels`.

        The outputs of pass 2 are the region's values.
        """
        chunks, size = self.outputs[pass_index]
        outputs = [allocate_padded(size, np.float64) for _ in range(len(kernels))]
        row_offsets = self.inputs[pass_index].row_offsets
        _correlate_chunks(
            source, row_offsets.reshape(-1), row_offsets.shape[1], self._axes[pass_index], chunks, kernels,
            outputs[0], outputs[-1], size,
        )  # fmt: skip
        return [output[:size] for output in outputs] if pass_index == 2 else outputs


def get_passes(layout: VoxelLayout, axes: Index, origins: Index, lengths: Index) -> SeparablePasses:
    """Return the passes with these arguments, which all images of `layout` share."""
    return layout.get_cached(SeparablePasses, axes, origins, lengths)


def make_box_filter[S](filter_region: RegionFilter[S]) -> BoxFilter[S]:
    """Derive a filter's `filter_box` from its `filter_region`."""

    def filter_box(image: Patch, box: Box, spacing_mm: Vector, settings: S) -> Iterator[Array]:
        layout = VoxelLayout(np.ones(box.shape, bool))
        for values in filter_region(image, layout, box.start, spacing_mm, settings):
            yield values.reshape(box.shape)

    return filter_box


@jit_inplace_kernel
def _correlate_chunks(
    source: Array, row_offsets: Array, row_count: int, axis: int, chunks: Array, kernels: Array,
    first_output: Array, second_output: Array, size: int,
) -> None:  # fmt: skip
    """Sum from the last tap to the first, as a convolution does, so that rounding matches PyWavelets'."""
    row_step = row_count if axis == 0 else 1 if axis == 1 else 0
    column_step = 1 if axis == 2 else 0
    last_tap = kernels.shape[1] - 1
    for chunk in range(chunks.shape[0]):
        row = chunks[chunk, 0] * row_count + chunks[chunk, 1] + last_tap * row_step
        column = chunks[chunk, 2] + last_tap * column_step
        first_sum = second_sum = broadcast_scalar(0.0)
        if kernels.shape[0] == 2:
            for tap in range(last_tap, -1, -1):
                values = load_vector(source, row_offsets[np.uint64(row)] + column)
                first_sum += values * kernels[0, np.uint64(tap)]
                second_sum += values * kernels[1, np.uint64(tap)]
                row -= row_step
                column -= column_step
            store_vector(second_output, chunks[chunk, 3], second_sum)
        else:
            for tap in range(last_tap, -1, -1):
                first_sum += (
                    load_vector(source, row_offsets[np.uint64(row)] + column) * kernels[0, np.uint64(tap)]
                )
                row -= row_step
                column -= column_step
        store_vector(first_output, chunks[chunk, 3], first_sum)
    store_vector(first_output, size, broadcast_scalar(0.0))
    store_vector(second_output, size, broadcast_scalar(0.0))
