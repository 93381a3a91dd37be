"""The unfiltered image."""

from collections.abc import Iterator

import numpy as np

from ...images.geometry import Array, Box, Index, Patch, Vector
from ...protocol.filters import OriginalFilter
from ..kernels.span_reader import read_region_values
from ..kernels.voxel_layout import VoxelLayout


def filter_box(image: Patch, box: Box, _spacing_mm: Vector, _settings: OriginalFilter) -> Iterator[Array]:
    yield image.take(box, "edge").astype(np.float64, order="C")


def filter_region(
    image: Patch, layout: VoxelLayout, start: Index, _spacing_mm: Vector, _settings: OriginalFilter
) -> Iterator[Array]:
    yield read_region_values(image, layout, start)
