"""PyRadiomics' intensity transforms, each scaled so that the image's largest magnitude is unchanged."""

from collections.abc import Iterator

import numpy as np

from ...images.geometry import Array, Box, Patch, Vector
from ...protocol.filters import PointwiseFilter

_TRANSFORMS = {
    "square": lambda values, peak: (1 / np.sqrt(peak) * values) ** 2,
    "squareroot": lambda values, peak: np.sign(values) * np.sqrt(np.abs(values) * peak),
    "logarithm": lambda values, peak: (
        np.sign(values) * np.log(np.abs(values) + 1) * (peak / np.log(peak + 1))
    ),
    "exponential": lambda values, peak: np.exp(np.log(peak) / peak * values),
}


def filter_box(image: Patch, box: Box, _spacing_mm: Vector, settings: PointwiseFilter) -> Iterator[Array]:
    peak = np.float64(max(abs(float(np.nanmin(image.array))), abs(float(np.nanmax(image.array)))))
    with np.errstate(all="ignore"):
        transformed = _TRANSFORMS[settings.function](image.take(box, "edge").astype(np.float64), peak)
    yield transformed
