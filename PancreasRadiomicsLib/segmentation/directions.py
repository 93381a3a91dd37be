"""Functions on the unit sphere: where to sample them, their covariance, and a lookup table."""

import math
from functools import cache

import numpy as np
from scipy.ndimage import map_coordinates

from ..images.geometry import Array

#: A lookup table has this many steps in a half turn.
_TABLE_STEPS = 40


@cache
def make_directions(count: int) -> Array:
    """Return unit vectors that cover the sphere evenly (a Fibonacci lattice)."""
    z = (2 * np.arange(count) + 1) / count - 1
    angles = math.pi * (3 - math.sqrt(5)) * np.arange(count)
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(angles), np.sqrt(1 - z * z) * np.sin(angles), z])


def evaluate_kernel(directions: Array, nodes: Array, length: float) -> tuple[Array, Array]:
    """Return the Matern 3/2 kernel of the chords between unit vectors, and its derivative by their cosine."""
    distances = np.sqrt(np.maximum(2 - 2 * directions @ nodes.T, 0)) * (math.sqrt(3) / length)
    decay = np.exp(-distances)
    return (1 + distances) * decay, 3 / length**2 * decay


def make_table_directions() -> Array:
    """Return the unit vectors at which `interpolate_table` expects a function's values."""
    polar, azimuth = np.mgrid[: _TABLE_STEPS + 1, -_TABLE_STEPS : _TABLE_STEPS + 1] * (math.pi / _TABLE_STEPS)
    directions = np.dstack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])
    return directions.reshape(-1, 3)


def interpolate_table(values: Array, vectors: Array) -> Array:
    """Interpolate a function in the directions of `vectors`, which have the shape (..., 3) and any length."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    angles = np.array([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x) + math.pi])
    table = values.reshape(_TABLE_STEPS + 1, -1)
    return np.asarray(map_coordinates(table, angles * (_TABLE_STEPS / math.pi), order=1, mode="nearest"))
