"""The Laplacian of Gaussian, as ITK's recursive filter computes it.

A recursive filter must run along whole lines. Correlating with its impulse response, which ITK provides,
gives the same values, and can be limited to the rows that the region needs.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
import SimpleITK as sitk

from ...images.geometry import Array, Index, Patch, Vector
from ...protocol.filters import LogFilter
from ..kernels.jit import jit_inplace_kernel
from ..kernels.simd import (
    LANE_COUNT,
    broadcast_scalar,
    get_lane_indices,
    load_vector,
    multiply_add,
    select_lanes,
    store_vector,
)
from ..kernels.span_reader import SpanReader
from ..kernels.voxel_layout import Spans, VoxelLayout
from .separable import SeparablePasses, get_passes, make_box_filter

_AXES = (1, 2, 0)
#: The two passes within slices run on blocks of about this many input voxels, which stay in the L2 cache.
_BLOCK_VOXELS = 24_000
#: The pass across slices runs on strips of this many rows, for the same reason.
_STRIP_ROWS = 4


def filter_region(
    image: Patch, layout: VoxelLayout, start: Index, spacing_mm: Vector, settings: LogFilter
) -> Iterator[Array]:
    for sigma_mm in settings.sigma_mm:
        radii = settings.get_kernel_radii(sigma_mm, spacing_mm)
        kernels = [_make_kernels(sigma_mm / spacing_mm[axis], radii[axis]) for axis in _AXES]
        passes = get_passes(layout, _AXES, radii, tuple(2 * radius + 1 for radius in radii))
        yield _compute_laplacian(passes.make_reader(image, start, "edge"), passes, kernels)


filter_box = make_box_filter(filter_region)


def _compute_laplacian(reader: SpanReader, passes: SeparablePasses, kernels: list[Array]) -> Array:
    """Each pass carries the image smoothed along the axes so far, and the sum of its second derivatives."""
    (y_chunks, y_size), (x_chunks, x_size), (z_chunks, z_size) = passes.outputs
    spans, _, input_size = passes.inputs[0]
    offsets = [rows.row_offsets.reshape(-1) for rows in passes.inputs]
    slice_count, row_count = passes.inputs[0].row_offsets.shape
    slices_per_block = max(slice_count * _BLOCK_VOXELS // input_size, 1)
    block_starts = np.arange(0, slice_count + slices_per_block, slices_per_block)
    bounds = [k.searchsorted(block_starts).tolist() for k in (spans.k, y_chunks[:, 0], x_chunks[:, 0])]
    span_stops = spans.length.cumsum()
    in_plane = np.empty((2, x_size + LANE_COUNT))
    for span_range, y_range, x_range in zip(*map(pairwise, bounds), strict=True):
        if span_range[0] == span_range[1]:
            continue
        first = span_stops.item(span_range[0] - 1) if span_range[0] else 0
        block_spans = Spans(*(values[slice(*span_range)] for values in spans))
        source = reader.read(block_spans, span_stops.item(span_range[1] - 1) - first)[None]
        y_start = y_chunks.item(y_range[0], 3)
        y_stop = y_chunks.item(y_range[1], 3) if y_range[1] < len(y_chunks) else y_size
        along_y = np.empty((2, y_stop - y_start + LANE_COUNT))
        along_y[:, -LANE_COUNT:] = 0
        y_order = np.arange(*y_range)
        _run_pass(source, first, offsets[0], row_count, 0, y_chunks, y_order, kernels[0], along_y, y_start)
        x_order = np.arange(*x_range)
        _run_pass(along_y, y_start, offsets[1], row_count, 1, x_chunks, x_order, kernels[1], in_plane, 0)
    in_plane[:, -LANE_COUNT:] = 0  # Arbitrary padding could be denormal, and so slow.
    laplacian = np.empty((1, z_size + LANE_COUNT))
    strips = (z_chunks[:, 1] // _STRIP_ROWS).astype(np.uint16).argsort(kind="stable")
    _run_pass(in_plane, 0, offsets[2], row_count, 2, z_chunks, strips, kernels[2], laplacian, 0)
    return laplacian[0, :z_size]


@jit_inplace_kernel
def _run_pass(
    sources: Array, source_start: int, row_offsets: Array, row_count: int, pass_index: int, chunks: Array,
    chunk_order: Array, kernels: Array, outputs: Array, output_start: int,
) -> None:  # fmt: skip
    """Add the two voxels at each distance before weighting them, since the kernels are symmetric.

    The rows of `sources` and `outputs` are the smoothed image and the derivatives, of which pass 0 reads only
    the first and pass 2 writes only the second. They hold the packed rows from the given starts on.
    """
    smoothed = sources[0]
    derivatives = sources[sources.shape[0] - 1]
    last_tap = 2 * (kernels.shape[1] - 1)
    for step in range(chunk_order.size):
        chunk = chunk_order[step]
        row = chunks[chunk, 0] * row_count + chunks[chunk, 1]
        column = chunks[chunk, 2] - source_start
        smoothed_sum = derivative_sum = carried_sum = broadcast_scalar(0.0)
        if pass_index == 0:
            for tap in range(kernels.shape[1]):
                first = row_offsets[np.uint64(row + tap)] + column
                second = row_offsets[np.uint64(row + last_tap - tap)] + column
                pair = load_vector(smoothed, first) + load_vector(smoothed, second)
                smoothed_sum = multiply_add(pair, kernels[0, tap], smoothed_sum)
                derivative_sum = multiply_add(pair, kernels[1, tap], derivative_sum)
        elif pass_index == 1:
            start = row_offsets[np.uint64(row)] + column
            for tap in range(kernels.shape[1]):
                pair = load_vector(smoothed, start + tap) + load_vector(smoothed, start + last_tap - tap)
                smoothed_sum = multiply_add(pair, kernels[0, tap], smoothed_sum)
                derivative_sum = multiply_add(pair, kernels[1, tap], derivative_sum)
                pair = load_vector(derivatives, start + tap) + load_vector(
                    derivatives, start + last_tap - tap
                )
                carried_sum = multiply_add(pair, kernels[0, tap], carried_sum)
        else:
            for tap in range(kernels.shape[1]):
                first = row_offsets[np.uint64(row + tap * row_count)] + column
                second = row_offsets[np.uint64(row + (last_tap - tap) * row_count)] + column
                pair = load_vector(smoothed, first) + load_vector(smoothed, second)
                derivative_sum = multiply_add(pair, kernels[1, tap], derivative_sum)
                pair = load_vector(derivatives, first) + load_vector(derivatives, second)
                carried_sum = multiply_add(pair, kernels[0, tap], carried_sum)
        index = chunks[chunk, 3] - output_start
        derivative_sum += carried_sum
        if pass_index < 2:
            store_vector(outputs[0], index, smoothed_sum)
        elif chunk + 1 < chunks.shape[0]:  # The next chunk may have been written already.
            is_in_chunk = get_lane_indices() < chunks[chunk + 1, 3] - index
            derivative_sum = select_lanes(is_in_chunk, derivative_sum, load_vector(outputs[0], index))
        store_vector(outputs[outputs.shape[0] - 1], index, derivative_sum)


@lru_cache(maxsize=64)
def _make_kernels(sigma_voxels: float, radius: int) -> Array:
    """Return half of the smoothing and of the second-derivative kernel, with the tail in the first tap.

    The last tap is the centre, which is halved because a pass adds that voxel to itself.
    """
    impulse = np.zeros((1, 6 * radius + 1))
    impulse[0, 3 * radius] = 1
    kernels = []
    for order in (sitk.RecursiveGaussianImageFilter.ZeroOrder, sitk.RecursiveGaussianImageFilter.SecondOrder):
        gaussian = sitk.RecursiveGaussianImageFilter()
        gaussian.SetSigma(sigma_voxels)
        gaussian.SetOrder(order)
        gaussian.SetNormalizeAcrossScale(True)
        gaussian.SetNumberOfThreads(1)
        response = sitk.GetArrayFromImage(gaussian.Execute(sitk.GetImageFromArray(impulse)))[0].astype(float)
        response[3 * radius] /= 2
        kernels.append(
            np.add.reduceat(response[: 3 * radius + 1], [0, *range(2 * radius + 1, 3 * radius + 1)])
        )
    return np.array(kernels)
