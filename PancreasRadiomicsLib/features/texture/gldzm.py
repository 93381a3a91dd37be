"""Features of the grey level distance zone matrix (GLDZM)."""

from itertools import accumulate

import numpy as np

from ...images.geometry import Array, Patch
from ..kernels.jit import jit_inplace_kernel
from ..kernels.simd import (
    LANE_COUNT,
    allocate_padded,
    broadcast_scalar,
    get_lane_indices,
    load_vector,
    select_lanes,
    select_minimum,
    store_vector,
)
from ..kernels.voxel_layout import VoxelLayout
from ..matrices.sparse_matrices import SparseMatrices
from ..sample import FeatureValues, RegionSample
from .size_matrices import average_size_features, make_feature_names

GLDZM_FEATURES = make_feature_names("SmallDistance", "LargeDistance", "Zone", "ZoneDistance", "ZoneDistance")


def compute_gldzm_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `gldzm`."""
    parts = sample.levels.parts
    distances = get_border_distances(sample)
    starts = accumulate((part.layout.voxel_count for part in parts), initial=0)
    matrices = (
        SparseMatrices.from_cells(part.zones.levels, part.zones.compute_minima(distances[start:]))
        for part, start in zip(parts, starts, strict=False)
    )
    zone_fractions = [part.zones.levels.size / part.layout.voxel_count for part in parts]
    values = average_size_features(sample, GLDZM_FEATURES, matrices)
    return {**values, "ZonePercentage": sum(zone_fractions) / len(parts)}


def get_border_distances(sample: RegionSample) -> Array:
    """Return each voxel's taxicab distance to the nearest voxel outside the morphological mask, as int16."""
    flat_axis = sample.texture.flat_axis
    mask = sample.morphological_mask
    if mask is None:
        return sample.layout.get_cached(_compute_distances, flat_axis)
    key = ("border_distances", flat_axis, mask)
    if key not in sample.layout.cache:
        distances = np.zeros(mask.array.shape, np.int16)
        distances[mask.array] = _compute_distances(VoxelLayout(mask.array), flat_axis)
        sample.layout.cache[key] = Patch(distances, mask.start).take(Patch(sample.mask).box)[sample.mask]
    voxel_distances: Array = sample.layout.cache[key]
    return voxel_distances


def _compute_distances(layout: VoxelLayout, flat_axis: int | None) -> Array:
    """Return each voxel's distance to the outside of `layout`, without moving along `flat_axis`."""
    offsets = np.array([stride for axis, stride in enumerate(layout.frame.strides[:2]) if axis != flat_axis])
    distances = allocate_padded(layout.voxel_count, np.int16)
    if flat_axis == 2:
        distances.fill(np.iinfo(np.int16).max)
    else:
        _measure_spans(layout.spans.length, distances)
    frame = np.zeros(layout.frame.size + LANE_COUNT, np.int16)
    _transform_distances(layout.chunk_positions, layout.chunk_bounds, offsets, frame, distances)
    return distances[: layout.voxel_count]


@jit_inplace_kernel
def _measure_spans(lengths: Array, distances: Array) -> None:
    """Write each voxel's distance to the outside along its row."""
    index = 0
    for span in range(lengths.size):
        for offset in range(0, lengths[span], LANE_COUNT):
            to_stop = broadcast_scalar(np.int16(lengths[span] - offset)) - get_lane_indices()
            store_vector(
                distances, index + offset, select_minimum(get_lane_indices() + (offset + 1), to_stop)
            )
        index += lengths[span]


@jit_inplace_kernel
def _transform_distances(
    chunk_positions: Array, chunk_bounds: Array, offsets: Array, frame: Array, distances: Array
) -> None:
    """Extend the distances along rows to the axes of `offsets`, by a forward and a backward chamfer pass.

    That is exact for the taxicab metric. `frame` starts as zeros.
    """
    for sense in (1, -1):
        for step in range(chunk_positions.size):
            chunk = step if sense > 0 else chunk_positions.size - 1 - step
            position = chunk_positions[chunk]
            nearest = (
                load_vector(frame, position) if sense < 0 else load_vector(distances, chunk_bounds[chunk])
            )
            for axis in range(offsets.size):
                nearest = select_minimum(nearest, load_vector(frame, position - sense * offsets[axis]) + 1)
            is_in_chunk = get_lane_indices() < chunk_bounds[chunk + 1] - chunk_bounds[chunk]
            store_vector(frame, position, select_lanes(is_in_chunk, nearest, load_vector(frame, position)))
    for chunk in range(chunk_positions.size):
        store_vector(distances, chunk_bounds[chunk], load_vector(frame, chunk_positions[chunk]))
