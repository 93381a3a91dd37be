"""Linear and cubic B-spline interpolation, first across slices and then within them.

Every slice is sampled at the same in-plane positions, so 16 slices are interleaved and share each weight.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..images.case import SPLINE_RADIUS_VOXELS
from ..images.geometry import Array, Box, Index, Patch, get_padded_indices
from ..images.resampling import SamplingTransform, round_to_index
from .kernels.jit import jit_helper, jit_inplace_kernel, jit_short_kernel
from .kernels.row_intervals import RowIntervals
from .kernels.simd import LANE_COUNT, broadcast_scalar, load_vector, multiply_add, store_vector
from .kernels.threads import limit_threads, map_in_threads

_SPLINE_POLE = math.sqrt(3) - 2
#: The pole's 28th power is 1e-16, so the recursion is initialised from this many mirrored samples.
_INITIALISATION_LENGTH = 28
#: Adding and subtracting this rounds to 1e-9, so that a constant area stays constant and within one bin.
_ROUNDING_OFFSET = 1.5 * 2**22
#: The most coefficients that are cached between variants, at 8 bytes each.
_MAX_SHARED_VOXELS = 5_000_000
#: Shared coefficients extend this much further than their first use requires.
_EXTRA_MARGIN_VOXELS = 4
_SPLINE_TAP_COUNT = 4
_STRIP_ROWS = 8
#: With fewer samples than this for each, starting threads takes longer than they save.
_MIN_VOXELS_PER_THREAD = 200_000


class _Taps(NamedTuple):
    """The offsets and weights, of shape (samples, taps), of the voxels that each sample combines."""

    offsets: Array
    weights: Array


class Footprint(NamedTuple):
    """The voxels of a grid that are needed. `intervals` indexes the grid from the voxel `start`."""

    intervals: RowIntervals
    start: Index

    def get_rows(self, box: Box) -> Array:
        """Return the start and stop, within `box`, of the needed columns of each of its slices and rows."""
        return self.intervals.crop(box.translate([-index for index in self.start]))

    def get_bounding_box(self, box: Box) -> Box:
        """Return the bounding box of the needed voxels of `box`."""
        starts, stops = np.moveaxis(self.get_rows(box), 2, 0)
        k, j = np.nonzero(starts < stops)
        if not k.size:
            return Box(box.start, box.start)
        start = (k[0], j.min(), starts[k, j].min())
        return Box.from_bounds(start, (k[-1] + 1, j.max() + 1, stops[k, j].max())).translate(box.start)


class _Coefficients(NamedTuple):
    """An image, resampled across slices, over the rows and columns of `box` of the source grid.

    `get_slab` takes the first of `LANE_COUNT` slices, and returns them with shape (rows, columns, slices).
    """

    box: Box
    get_slab: Callable[[int], Array]


class SplineCache:
    """The coefficients of one image, which its shifts and rotations share."""

    def __init__(self) -> None:
        self._key: object = None
        self._coefficients: _Coefficients | None = None

    def get_coefficients(self, image: Patch, box: Box, k: Array, method: str) -> _Coefficients:
        """Return coefficients that cover `box`.

        The mask moves with the image, so the voxels around it are nearly the same under every motion.
        """
        key = (k.tobytes(), method)
        shared_box = box.pad((0, _EXTRA_MARGIN_VOXELS, _EXTRA_MARGIN_VOXELS)).intersect(image.box)
        if self._coefficients and key == self._key:
            if self._coefficients.box.intersect(box) == box:
                return self._coefficients
            shared_box = Box.from_boxes([shared_box, self._coefficients.box])
        self._key = key
        self._coefficients = None  # Their memory is freed before the next are allocated.
        make_slab = _make_coefficients(image, shared_box, k, method).get_slab
        get_cached_slab = cache(make_slab)
        cached_slice_count = _MAX_SHARED_VOXELS // math.prod(shared_box.shape[1:])

        def get_slab(first_slice: int) -> Array:
            is_cached = first_slice + LANE_COUNT <= cached_slice_count
            return get_cached_slab(first_slice) if is_cached else make_slab(first_slice)

        self._coefficients = _Coefficients(shared_box, get_slab)
        return self._coefficients


def interpolate(
    image: Patch,
    transform: SamplingTransform,
    box: Box,
    method: str,
    footprint: Footprint | None = None,
    spline_cache: SplineCache | None = None,
) -> Patch:
    """Sample an image over `box` of the transform's grid, as float64, by `nearest`, `linear` or `bspline`.

    Voxels outside `footprint` may be left uninitialised. A `spline_cache` serves only one image.
    """
    positions = transform.get_source_indices(box)
    matrix, offset = transform.mapping
    is_aligned = (matrix == np.eye(3)).all(axis=1) & (np.abs(offset - offset.round()) < 1e-8)
    is_aligned[1:] = is_aligned[1:].all()
    margin = np.where(is_aligned, 0, SPLINE_RADIUS_VOXELS + 2 if method == "bspline" else 1)
    k, j, i = positions
    extents = positions
    if footprint and not is_aligned[1]:
        rows = footprint.get_rows(box)
        ends = _list_row_ends(rows, box.shape[2])
        extents = (k, j[ends], i[ends])
    else:
        rows = np.full((*box.shape[:2], 2), (0, box.shape[2]), np.int32)
    sampled_box = Box.from_bounds(
        [math.floor(axis.min()) for axis in extents], [math.ceil(axis.max()) + 1 for axis in extents]
    )
    source_box = sampled_box.pad(margin).intersect(transform.source.box).intersect(image.box)
    if is_aligned[1] and source_box.shape[1:] == box.shape[1:]:
        return Patch(
            _sample_slices(image.crop(source_box), k, method).astype(np.float64, copy=False), box.start
        )
    make_coefficients = spline_cache.get_coefficients if spline_cache else _make_coefficients
    coefficients = make_coefficients(image, source_box, k, method)
    return Patch(_interpolate_within_slices(coefficients, j, i, box, method, rows), box.start)


def _list_row_ends(rows: Array, column_count: int) -> Array:
    """Return the pixels, in a flattened slice, at which the union over slices of each of `rows` ends."""
    starts = np.where(rows[..., 0] < rows[..., 1], rows[..., 0], column_count).min(axis=0)
    stops = np.where(rows[..., 0] < rows[..., 1], rows[..., 1], 0).max(axis=0)
    first_pixels = np.arange(len(starts)) * column_count
    return np.stack([first_pixels + starts, first_pixels + stops - 1])[:, starts < stops].ravel()


def _make_coefficients(image: Patch, box: Box, k: Array, method: str) -> _Coefficients:
    return _Coefficients(box, partial(_make_slab, _sample_slices(image.crop(box), k, method), method))


def _sample_slices(source: Patch, k: Array, method: str) -> Array:
    """Return the slices at the continuous indices `k` of the source grid."""
    k = k - source.start[0]
    if (k != k.round()).any() or (np.diff(k) != 1).any():
        return _interpolate_across_slices(source.array, k, method)
    if k[0] == 0 and len(k) == len(source.array):
        return source.array
    return source.array[k.astype(int).clip(0, len(source.array) - 1)]


def _make_slab(array: Array, method: str, first_slice: int) -> Array:
    _, row_count, column_count = array.shape
    slices = array[first_slice : first_slice + LANE_COUNT]
    slab = np.empty((row_count, column_count, LANE_COUNT))
    row_stride = column_count * LANE_COUNT
    for first_row in range(0, row_count, _STRIP_ROWS):  # A strip stays in the cache for all three steps.
        strip = slab[first_row : first_row + _STRIP_ROWS].ravel()
        values = slices[:, first_row : first_row + _STRIP_ROWS].astype(np.float64, order="C")
        _interleave_slices(values.reshape(len(slices), -1), strip)
        if method == "bspline":
            _prefilter_lines(strip, np.arange(0, strip.size, row_stride), LANE_COUNT, column_count)
    if method == "bspline":
        _prefilter_lines(slab.ravel(), np.arange(column_count) * LANE_COUNT, row_stride, row_count)
    return slab


def _interpolate_across_slices(array: Array, k: Array, method: str) -> Array:
    slice_count, row_count, column_count = array.shape
    width = -(-column_count // LANE_COUNT) * LANE_COUNT
    output = np.empty((len(k), row_count, width))
    vector_starts = np.arange(0, width, LANE_COUNT)
    taps = _make_taps(k, slice_count, width, method)
    plane = np.zeros((slice_count, width))
    for row in range(row_count):
        plane[:, :column_count] = array[:, row]
        if method == "bspline":
            _prefilter_lines(plane.ravel(), vector_starts, width, slice_count)
        _sample_lines(plane.ravel(), width, *taps, output.ravel(), row * width, row_count * width)
    return output[:, :, :column_count]


def _interpolate_within_slices(
    coefficients: _Coefficients, j: Array, i: Array, box: Box, method: str, rows: Array
) -> Array:
    """Sample the intervals `rows` of `box`, whose pixels are at the continuous source indices `j` and `i`."""
    _, first_row, first_column = coefficients.box.start
    _, row_count, column_count = coefficients.box.shape
    row_taps = _make_taps(j - first_row, row_count, column_count * LANE_COUNT, method)
    column_taps = _make_taps(i - first_column, column_count, LANE_COUNT, method)
    output = np.empty(box.shape)

    def interpolate_slab(first_slice: int) -> None:
        slices = slice(first_slice, first_slice + LANE_COUNT)
        slab = coefficients.get_slab(first_slice).ravel()
        samples = np.empty(box.shape[2] * LANE_COUNT)
        _sample_slab(slab, *row_taps, *column_taps, rows[slices], samples, output[slices])

    with limit_threads(max(output.size // _MIN_VOXELS_PER_THREAD, 1)):
        list(map_in_threads(interpolate_slab, range(0, len(output), LANE_COUNT)))
    return output


def _make_taps(positions: Array, size: int, stride: int, method: str) -> _Taps:
    """Return the taps along an axis of `size` voxels, which are `stride` elements apart."""
    if method == "nearest":
        return _Taps(
            round_to_index(positions).clip(0, size - 1)[:, None] * stride, np.ones((len(positions), 1))
        )
    shape = (len(positions), 2 if method == "linear" else _SPLINE_TAP_COUNT)
    taps = _Taps(np.empty(shape, np.int64), np.empty(shape))
    _fill_taps(positions, size, get_padded_indices(-2, size + 2, size, "reflect") * stride, *taps)
    return taps


@jit_short_kernel
def _fill_taps(positions: Array, size: int, mirrored_offsets: Array, offsets: Array, weights: Array) -> None:
    """Write linear or cubic taps. `mirrored_offsets` starts 2 voxels before the axis."""
    is_cubic = weights.shape[1] == _SPLINE_TAP_COUNT
    overhang = 0.5 if is_cubic else 0.0
    for sample in range(positions.size):
        position = min(max(positions[sample], -overhang), size - 1 + overhang)
        floor = math.floor(position)
        t = position - floor
        u = 1 - t
        if is_cubic:
            weights[sample, 0] = u * u * u / 6
            weights[sample, 1] = 2 / 3 - t * t * (1 - t / 2)
            weights[sample, 2] = 2 / 3 - u * u * (1 - u / 2)
            weights[sample, 3] = t * t * t / 6
        else:
            weights[sample, 0] = u
            weights[sample, 1] = t
        for tap in range(weights.shape[1]):
            offsets[sample, tap] = mirrored_offsets[np.uint64(floor + tap + (1 if is_cubic else 2))]


@jit_inplace_kernel
def _interleave_slices(slices: Array, strip: Array) -> None:
    """Put each flattened slice in one lane of `strip`, and zeros in the other lanes."""
    for pixel in range(slices.shape[1]):
        store_vector(strip, pixel * LANE_COUNT, broadcast_scalar(0.0))
        for lane in range(slices.shape[0]):
            strip[np.uint64(pixel * LANE_COUNT + lane)] = slices[lane, pixel]


@jit_inplace_kernel
def _prefilter_lines(data: Array, starts: Array, stride: int, length: int) -> None:
    """Replace lines of values by their cubic B-spline coefficients, with mirror boundary conditions.

    This is Unser's causal and anticausal recursion, on `LANE_COUNT` lines from each start.
    """
    if length == 1:
        return
    period = 2 * length - 2
    for line in range(starts.size):
        start = starts[line]
        state = broadcast_scalar(0.0)
        for distance in range(_INITIALISATION_LENGTH, 0, -1):
            index = min(distance % period, period - distance % period)
            state = load_vector(data, start + index * stride) * 6.0 + state * _SPLINE_POLE
        previous_state = state
        for index in range(length):
            previous_state = state
            state = load_vector(data, start + index * stride) * 6.0 + state * _SPLINE_POLE
            store_vector(data, start + index * stride, state)
        state = (state + previous_state * _SPLINE_POLE) * (_SPLINE_POLE / (_SPLINE_POLE * _SPLINE_POLE - 1))
        store_vector(data, start + (length - 1) * stride, state)
        for index in range(length - 2, -1, -1):
            state = (state - load_vector(data, start + index * stride)) * _SPLINE_POLE
            store_vector(data, start + index * stride, state)


@jit_inplace_kernel
def _sample_lines(
    source: Array, width: int, offsets: Array, weights: Array, output: Array, output_start: int,
    output_stride: int,
) -> None:  # fmt: skip
    """Interpolate `width` adjacent lines at each sample."""
    for sample in range(offsets.shape[0]):
        for start in range(0, width, LANE_COUNT):
            total = _apply_taps(source, start, offsets, weights, sample, offsets.shape[1])
            rounded = total + _ROUNDING_OFFSET - _ROUNDING_OFFSET
            store_vector(output, output_start + sample * output_stride + start, rounded)


@jit_inplace_kernel
def _sample_slab(
    slab: Array, row_offsets: Array, row_weights: Array, column_offsets: Array, column_weights: Array,
    rows: Array, samples: Array, output: Array,
) -> None:  # fmt: skip
    """Interpolate each row of `output` between its bounds in `rows`."""
    slice_count, row_count, column_count = output.shape
    tap_count = row_offsets.shape[1]
    for row in range(row_count):
        start = column_count
        stop = 0
        for lane in range(slice_count):
            if rows[lane, row, 0] < rows[lane, row, 1]:
                start = min(start, rows[lane, row, 0])
                stop = max(stop, rows[lane, row, 1])
        for column in range(np.uint64(start), np.uint64(stop)):
            pixel = np.uint64(row * column_count) + column
            total = broadcast_scalar(0.0)
            if tap_count == _SPLINE_TAP_COUNT:  # A constant count unrolls the loops.
                for tap in range(_SPLINE_TAP_COUNT):
                    first = row_offsets[pixel, tap]
                    line = _apply_taps(slab, first, column_offsets, column_weights, pixel, _SPLINE_TAP_COUNT)
                    total = multiply_add(line, row_weights[pixel, tap], total)
            else:
                for tap in range(tap_count):
                    first = row_offsets[pixel, tap]
                    line = _apply_taps(slab, first, column_offsets, column_weights, pixel, tap_count)
                    total = multiply_add(line, row_weights[pixel, tap], total)
            store_vector(samples, column * np.uint64(LANE_COUNT), total + _ROUNDING_OFFSET - _ROUNDING_OFFSET)
        for lane in range(np.uint64(slice_count)):
            for column in range(np.uint64(rows[lane, row, 0]), np.uint64(rows[lane, row, 1])):
                output[lane, row, column] = samples[column * np.uint64(LANE_COUNT) + lane]


@jit_helper
def _apply_taps(
    source: Array, start: int, offsets: Array, weights: Array, sample: int, tap_count: int
) -> Any:
    """Return the weighted sum of the vectors at one sample's taps."""
    total = broadcast_scalar(0.0)
    for tap in range(tap_count):
        total = multiply_add(load_vector(source, start + offsets[sample, tap]), weights[sample, tap], total)
    return total
