"""Size limits of inputs, and the checks that a grid must pass before any voxel is read."""

import math
from itertools import combinations

from ..errors import InputError
from .geometry import Grid, Vector

MAX_VOXELS = 1_000_000_000
MAX_AXIS_VOXELS = 8192
MAX_LAYERS = 128
MAX_HEADER_BYTES = 8_000_000
MAX_LABELS = 2000
MAX_DIRECTORY_FILES = 100_000
MAX_CONTOUR_POINTS = 20_000_000
MAX_SLICE_CONTOURS = 1000
SPACING_RANGE_MM = (0.001, 1000.0)
MAX_POSITION_MM = 1e6
#: Axes within this angle of perpendicular count as orthogonal. Headers round their direction cosines.
MAX_SHEAR_DEGREES = 0.1

_UNIT_LENGTH_TOLERANCE = 5e-3


def check_grid(grid: Grid, description: str) -> None:
    """Raise `InputError` if `grid` is degenerate or exceeds a limit. `description` names it, as "image"."""
    size = " x ".join(map(str, grid.shape[::-1]))
    if math.prod(grid.shape) > MAX_VOXELS or max(grid.shape) > MAX_AXIS_VOXELS:
        raise InputError(
            f"The {description} has {size} voxels, which exceeds the limit of {MAX_VOXELS:,} in total or "
            f"{MAX_AXIS_VOXELS:,} along an axis",
            code="limit_exceeded",
            remedy="crop it to the upper abdomen",
        )
    if min(grid.shape) <= 0:
        raise InputError(
            f"The {description} has the invalid size {size}",
            code="invalid_geometry",
            remedy="export it again",
        )
    min_spacing_mm, max_spacing_mm = SPACING_RANGE_MM
    if not all(min_spacing_mm <= spacing_mm <= max_spacing_mm for spacing_mm in grid.spacing_mm):
        raise InputError(
            f"The {description} has a voxel spacing of {' x '.join(f'{s:g}' for s in grid.spacing_mm[::-1])} "
            f"mm, outside the limits of {min_spacing_mm:g} to {max_spacing_mm:,g} mm",
            code="limit_exceeded",
            remedy="export it again, with its spacing in millimetres",
        )
    if not all(abs(coordinate_mm) <= MAX_POSITION_MM for coordinate_mm in grid.origin_mm):
        raise InputError(
            f"The {description} has an origin outside the limit of {MAX_POSITION_MM:,.0f} mm",
            code="limit_exceeded",
            remedy="export it again, with its position in millimetres",
        )
    has_unit_axes = all(abs(math.hypot(*axis) - 1) < _UNIT_LENGTH_TOLERANCE for axis in grid.axes)
    if not has_unit_axes or abs(_compute_determinant(grid.axes)) < 0.1:
        raise InputError(
            f"The {description} has a direction matrix whose axes are not three independent unit vectors",
            code="invalid_geometry",
            remedy="export it again",
        )


def _compute_determinant(rows: tuple[Vector, ...]) -> float:
    a, b, c = rows
    return sum(a[n] * (b[n - 2] * c[n - 1] - b[n - 1] * c[n - 2]) for n in range(3))


def compute_shear_degrees(grid: Grid) -> float:
    """Return the largest deviation of two of the grid's axes from a right angle."""
    cosine = max(abs(math.sumprod(*pair)) for pair in combinations(grid.axes, 2))
    return math.degrees(math.asin(min(cosine, 1.0)))


def check_orthogonal(grid: Grid, description: str) -> None:
    """Raise `InputError` if the axes of `grid` are not perpendicular."""
    if (shear_degrees := compute_shear_degrees(grid)) > MAX_SHEAR_DEGREES:
        raise InputError(
            f"The {description} is sheared by {shear_degrees:.1f} degrees",
            code="sheared_grid",
            remedy="resample it onto a rectangular grid",
        )
