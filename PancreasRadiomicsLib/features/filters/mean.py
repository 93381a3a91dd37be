"""IBSI's mean filter."""

from collections.abc import Iterator

from ...images.geometry import Array, Box, Patch, Vector
from ...protocol.kernel_filters import MeanFilter
from .sampled_kernels import convolve_cascade, make_box_kernel


def filter_box(image: Patch, box: Box, _spacing_mm: Vector, settings: MeanFilter) -> Iterator[Array]:
    """Yield the local mean. Integers are summed exactly, and divided once."""
    kernel = make_box_kernel(settings.size_voxels, settings.dimensions)
    yield convolve_cascade(image, box, [kernel], settings.edge) / settings.size_voxels**settings.dimensions
