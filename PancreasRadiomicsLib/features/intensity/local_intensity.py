"""IBSI's local intensity features: peaks of the mean intensity in a sphere of 1 cm^3."""

import math

import numpy as np

from ...images.geometry import Array, Patch
from ..kernels.jit import jit_inplace_kernel
from ..kernels.simd import LANE_COUNT, allocate_padded, broadcast_scalar, load_vector, store_vector
from ..kernels.span_reader import read_region_values
from ..kernels.voxel_layout import VoxelLayout
from ..preprocessing import PreparedRegion
from ..sample import FeatureValues

SPHERE_RADIUS_MM = 10 * (3 / (4 * math.pi)) ** (1 / 3)


def compute_local_intensity_features(region: PreparedRegion) -> FeatureValues:
    """Compute the class `localintensity`."""
    assert region.image is not None
    layout = VoxelLayout(region.mask.array)
    radii = [int(SPHERE_RADIUS_MM / step) for step in region.grid.spacing_mm]
    steps_mm = (np.arange(-n, n + 1) * step for n, step in zip(radii, region.grid.spacing_mm, strict=True))
    k, j, i = np.ix_(*steps_mm)
    sphere = k * k + j * j + i * i <= SPHERE_RADIUS_MM**2
    box = region.mask.box.pad(radii)
    sums = _sum_over_spheres(region.image.take(box), sphere, layout)
    if box.intersect(region.image.box) == box:
        means = sums / np.count_nonzero(sphere)
    else:  # Only the part of a sphere that lies inside the image counts.
        inside = Patch(np.broadcast_to(np.int16(1), region.image.array.shape), region.image.start)
        means = sums / _sum_over_spheres(inside.take(box), sphere, layout)
    intensities = read_region_values(region.image, layout, region.mask.start)
    return {
        "LocalPeak": float(means[intensities == intensities.max()].max()),
        "GlobalPeak": float(means.max()),
    }


def _sum_over_spheres(image: Array, sphere: Array, layout: VoxelLayout) -> Array:
    """Sum `image`, which is the mask's box padded by the sphere's radius, around each voxel of `layout`.

    A sphere is a stack of rows, and the sum along a row is the difference of two cumulative sums.
    """
    shape = (*image.shape[:2], image.shape[2] + 1)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    rows = np.argwhere(sphere.any(axis=2))
    lengths = np.count_nonzero(sphere, axis=2)[tuple(rows.T)]
    start_offsets = rows @ strides[:2] + (sphere.shape[2] - lengths) // 2
    cumulative_sums = np.zeros(math.prod(shape) + LANE_COUNT)
    np.cumsum(image, axis=2, dtype=float, out=cumulative_sums[:-LANE_COUNT].reshape(shape)[:, :, 1:])
    sums = allocate_padded(layout.voxel_count, np.float64)
    positions = layout.chunks[:, :3] @ strides
    _sum_rows(cumulative_sums, positions, layout.chunk_bounds, start_offsets, start_offsets + lengths, sums)
    return sums[: layout.voxel_count]


@jit_inplace_kernel
def _sum_rows(
    cumulative_sums: Array,
    chunk_positions: Array,
    chunk_bounds: Array,
    starts: Array,
    stops: Array,
    sums: Array,
) -> None:
    for chunk in range(chunk_positions.size):
        position = chunk_positions[chunk]
        total = broadcast_scalar(0.0)
        for row in range(starts.size):
            row_end = load_vector(cumulative_sums, position + stops[row])
            total += row_end - load_vector(cumulative_sums, position + starts[row])
        store_vector(sums, chunk_bounds[chunk], total)
