"""The magnitude of the central-difference gradient."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from ...images.geometry import Array, Box, Patch, Vector
from ...protocol.filters import GradientFilter


def filter_box(image: Patch, box: Box, spacing_mm: Vector, settings: GradientFilter) -> Iterator[Array]:
    crop = sitk.GetImageFromArray(image.take(box.pad(1), "edge"))
    crop.SetSpacing(spacing_mm[::-1])
    magnitude = sitk.GetArrayFromImage(sitk.GradientMagnitude(crop, settings.per_mm))
    yield magnitude[1:-1, 1:-1, 1:-1].astype(np.float64)
