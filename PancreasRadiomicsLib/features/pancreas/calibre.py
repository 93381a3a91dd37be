"""The calibre of a duct along its centerline, by a method that is insensitive to slice thickness."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from ...images.geometry import Array, Patch, Vector
from ..kernels.jit import jit_helper, jit_kernel
from .centerline import STEP_MM, PointCloud, compute_centerline, find_nearest_samples, find_slice_axis

_CELL_MM = 2.5
#: A circle through the nearest background pixel centres is wider than the duct, typically by this much.
_TYPICAL_EXCESS_PIXELS = 0.4
#: That excess is rarely above this.
_MAX_EXCESS_PIXELS = 1.4


@dataclass(frozen=True, eq=False)
class CalibreProfile:
    """The centerline's sample points at which a duct is segmented, and the calibre at each."""

    points_mm: Array
    calibres_mm: Array


def compute_calibre_profile(mask: Patch, spacing_mm: Vector) -> CalibreProfile:
    """Measure a duct along its centerline. Points are in array order, in mm from the mask's first voxel.

    The calibre is that of a cylinder with the same volume per length. Thick slices distort the volume, but
    not the width within a slice. So the calibre is clipped to the range from the largest circle inscribed in
    a slice to the largest sphere that fits the contours of two adjacent slices.
    """
    if not mask.array.size:
        return CalibreProfile(np.zeros((0, 3)), np.zeros(0))
    if slice_axis := find_slice_axis(spacing_mm):
        axes = [1, 0, 2] if slice_axis == 1 else [2, 1, 0]
        transposed_spacing_mm = tuple(spacing_mm[axis] for axis in axes)
        transposed = compute_calibre_profile(Patch(mask.array.transpose(axes)), transposed_spacing_mm)
        return CalibreProfile(transposed.points_mm[:, axes], transposed.calibres_mm)
    point_cloud = PointCloud.from_mask(mask, spacing_mm)
    centerline = compute_centerline(point_cloud.downsample(_CELL_MM), _CELL_MM)
    nearest_samples = find_nearest_samples(point_cloud.points_mm, centerline)
    volumes = np.bincount(nearest_samples, point_cloud.volumes_mm3, len(centerline))
    is_segmented = volumes > 0
    sigma = max(2.0, 0.6 * spacing_mm[0]) / STEP_MM
    smoothed = gaussian_filter1d([volumes, is_segmented], sigma, mode="constant")
    smoothed_volumes, segmented_fractions = smoothed[:, is_segmented]
    cylinder_mm = np.sqrt(4 / np.pi * smoothed_volumes / (segmented_fractions * STEP_MM))

    inscribed_radii = _compute_inscribed_radii(np.pad(np.ascontiguousarray(mask.array), 1), *spacing_mm)
    inscribed_diameters = np.zeros((2, len(centerline)))
    for diameters, radii in zip(inscribed_diameters, inscribed_radii, strict=True):
        np.maximum.at(diameters, nearest_samples, np.repeat(2 * radii, len(nearest_samples) // len(radii)))
    circle_mm, sphere_mm = inscribed_diameters
    pixel_mm = (spacing_mm[1] + spacing_mm[2]) / 2
    lower_mm = np.maximum(circle_mm[is_segmented] - _MAX_EXCESS_PIXELS * pixel_mm, min(spacing_mm[1:]))
    upper_mm = maximum_filter1d(np.maximum(sphere_mm, circle_mm - _TYPICAL_EXCESS_PIXELS * pixel_mm), 3)
    calibres_mm = np.maximum(lower_mm, np.minimum(cylinder_mm, upper_mm[is_segmented]))
    return CalibreProfile(centerline[is_segmented], calibres_mm)


@jit_kernel
def _compute_inscribed_radii(mask: Array, slice_mm: float, row_mm: float, column_mm: float) -> Array:
    """Return a circle's and a sphere's radius for each voxel of a padded mask, in C order: shape (2, voxels).

    The circle lies in the slice and contains no background pixel centre. It is centred on the voxel or half a
    pixel further, whichever makes it largest. The sphere passes through that circle and the circle of the
    previous slice, if its centre then lies between them; otherwise its radius is 0.
    """
    radii = np.zeros((2, np.count_nonzero(mask)))
    previous_squared_radii = np.zeros(mask.shape[1:])
    voxel_index = 0
    for k in range(1, mask.shape[0] - 1):
        run_ends = _find_run_ends(mask[k])
        for j in range(1, mask.shape[1] - 1):
            for i in range(1, mask.shape[2] - 1):
                squared_radius = 0.0
                if mask[k, j, i]:
                    for corner in range(4):
                        y = j + corner // 2 / 2
                        x = i + corner % 2 / 2
                        clearance = _compute_squared_clearance(run_ends, j, i, y, x, row_mm, column_mm)
                        squared_radius = max(squared_radius, clearance)
                    depth = (previous_squared_radii[j, i] - squared_radius + slice_mm**2) / (2 * slice_mm)
                    is_between_slices = previous_squared_radii[j, i] > 0 and 0 < depth < slice_mm
                    radii[0, voxel_index] = math.sqrt(squared_radius)
                    radii[1, voxel_index] = math.sqrt(squared_radius + depth**2) * is_between_slices
                    voxel_index += 1
                previous_squared_radii[j, i] = squared_radius
    return radii


@jit_kernel
def _find_run_ends(plane: Array) -> Array:
    """Return, for each pixel, the columns of the nearest background pixels to its left and to its right."""
    row_count, column_count = plane.shape
    run_ends = np.empty((2, row_count, column_count), np.int32)
    for j in range(row_count):
        before = 0
        after = column_count - 1
        for i in range(column_count):
            mirrored = column_count - 1 - i
            before = before if plane[j, i] else i
            after = after if plane[j, mirrored] else mirrored
            run_ends[0, j, i] = before
            run_ends[1, j, mirrored] = after
    return run_ends


@jit_helper
def _compute_squared_clearance(
    run_ends: Array, j: int, i: int, y: float, x: float, row_mm: float, column_mm: float
) -> float:
    """Return the squared distance from (y, x) to the background, searching rows outward from pixel (j, i)."""
    squared_distance = np.inf
    for step in (-1, 1):
        row = j + max(step, 0)
        while 0 <= row < run_ends.shape[1] and ((row - y) * row_mm) ** 2 < squared_distance:
            column_gap = min(abs(x - run_ends[0, row, i]), abs(run_ends[1, row, i] - x))
            squared_distance = min(
                squared_distance, ((row - y) * row_mm) ** 2 + (column_gap * column_mm) ** 2
            )
            row += step
    return squared_distance
