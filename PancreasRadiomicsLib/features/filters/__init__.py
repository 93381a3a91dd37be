"""Image filters: one module for each filter `type` that a protocol can name.

A module defines `filter_box(image, box, spacing_mm, settings)`, which yields each filtered image over `box`,
in the order of `settings.get_image_names()`. `image` is a `Patch` that extends at least
`settings.get_margin_voxels` beyond `box`, or ends where the CT does.

It may also define `filter_region(image, layout, start, spacing_mm, settings)`, which yields only the float64
values at the voxels of a `VoxelLayout` whose mask begins at the voxel `start`. The engine prefers that.
"""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from types import ModuleType

from ...images.geometry import Array, Box, Patch, Vector
from ...protocol.filter_base import Filter


def get_filter_module(settings: Filter) -> ModuleType:
    """Import the implementation of a filter."""
    return _import_filter(settings.type)


@cache
def _import_filter(filter_type: str) -> ModuleType:
    return import_module(f".{filter_type}", __name__)


def apply_filter(image: Patch, box: Box, spacing_mm: Vector, settings: Filter) -> Iterator[tuple[str, Array]]:
    """Yield the name of each filtered image, and its voxels over `box`."""
    arrays = get_filter_module(settings).filter_box(image, box, spacing_mm, settings)
    return zip(settings.get_image_names(), arrays, strict=True)
