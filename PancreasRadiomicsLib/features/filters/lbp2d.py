"""PyRadiomics' LBP2D image: scikit-image's local binary pattern of each slice."""

import warnings
from collections.abc import Iterator

import numpy as np
from skimage.feature import local_binary_pattern

from ...images.geometry import Array, Box, Patch, Vector
from ...protocol.filters import Lbp2dFilter


def filter_box(image: Patch, box: Box, _spacing_mm: Vector, settings: Lbp2dFilter) -> Iterator[Array]:
    # Slices are not cropped: rounding depends on position where an interpolated neighbour equals the centre.
    margin = [0 if axis == settings.slice_axis else size for axis, size in enumerate(image.array.shape)]
    slab = image.crop(box.pad(margin))
    codes = slab.array.copy()  # PyRadiomics stores the codes in the image's own pixel type.
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.filterwarnings("ignore", "Applying `local_binary_pattern` to floating-point")
        for plane in codes.swapaxes(0, settings.slice_axis):
            plane[...] = local_binary_pattern(plane, settings.samples, settings.radius, settings.method)
    yield Patch(codes, slab.start).take(box, "edge").astype(np.float64)
