"""Signed distances from the surface of a mask.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import numpy as np
from scipy import ndimage

from ..images.geometry import Array, Vector


def compute_signed_distance(mask: Array, spacing_mm: Vector) -> Array:
    """Return each element's distance in mm from the surface of `mask`, negative inside."""
    half_pixel_mm = min(spacing_mm) / 2
    inward_mm = ndimage.distance_transform_edt(mask, sampling=spacing_mm)
    outward_mm = ndimage.distance_transform_edt(~mask, sampling=spacing_mm)
    return np.where(mask, half_pixel_mm - inward_mm, outward_mm - half_pixel_mm)


def compute_band_distances(mask: Array, pixel_mm: Vector, width_mm: float) -> tuple[Array, Array]:
    """Return the flat indices of the pixels near each slice's contour, and their signed in-plane distances.

    Up to `width_mm`, the float32 distances are those of `compute_signed_distance` on each slice, which takes
    several times as long. Any other pixel that is listed has a distance beyond `width_mm`.
    """
    half_pixel_mm = min(pixel_mm) / 2
    row_radius, column_radius = (int((width_mm + half_pixel_mm) / size + 1e-3) for size in pixel_mm)
    padded = np.pad(mask, ((0, 0), (row_radius, row_radius), (0, column_radius)))
    labels = padded.ravel()
    column_steps = _count_steps_to_edge(labels, column_radius)
    has_edge_in_row = (column_steps <= column_radius).reshape(padded.shape)
    _, row_count, column_count = mask.shape
    centre_rows = padded[:, row_radius : row_radius + row_count]
    is_near = np.zeros(padded.shape, bool)
    for start in range(2 * row_radius + 1):
        rows = np.s_[:, start : start + row_count]
        is_near[:, :row_count] |= has_edge_in_row[rows] | (padded[rows] != centre_rows)
    is_near[..., column_count:] = False
    indices = np.flatnonzero(is_near[:, :row_count, :column_count])
    first_row_indices = np.flatnonzero(is_near)  # In `labels`, `row_radius` rows before each pixel.
    is_inside = mask.take(indices)
    column_squares = (np.arange(column_radius + 2) * pixel_mm[1]) ** 2
    squares = np.full(len(indices), np.inf)
    for row_step in range(-row_radius, row_radius + 1):
        offset = (row_radius + row_step) * padded.shape[2]
        has_same_label = labels[offset:].take(first_row_indices) == is_inside
        steps = column_steps[offset:].take(first_row_indices) * has_same_label
        np.minimum(squares, ((row_step * pixel_mm[0]) ** 2 + column_squares).take(steps), out=squares)
    distances_mm = np.sqrt(squares) - half_pixel_mm
    return indices, np.where(is_inside, -distances_mm, distances_mm).astype(np.float32)


def _count_steps_to_edge(labels: Array, radius: int) -> Array:
    """Count the steps from each element to the nearest that differs from it, up to `radius` + 1."""
    steps = np.ones(len(labels), np.uint16)
    is_uniform = np.ones(len(labels), bool)
    for step in range(1, radius + 1):
        is_equal = labels[step:] == labels[:-step]
        is_uniform[step:] &= is_equal
        is_uniform[:-step] &= is_equal
        steps += is_uniform
    return steps
