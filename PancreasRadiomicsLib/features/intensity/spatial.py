"""IBSI's morphological features that weight a region's voxels by their intensities."""

import numpy as np
from scipy.signal import fftconvolve

from ...images.geometry import Array, Vector
from ...results import Undefined
from ..kernels.voxel_layout import VoxelLayout
from ..preprocessing import PreparedRegion
from ..sample import FeatureValues
from ..shape.mesh import measure_mesh
from .firstorder import CONSTANT_REGION

_ZERO_SUM = Undefined("zero_denominator", "the region's values sum to 0")


def compute_spatial_features(region: PreparedRegion) -> FeatureValues:
    """Compute the class `spatial`."""
    assert region.image is not None
    mask = region.mask
    shape_mask = region.morphological_mask
    spacing_mm = region.grid.spacing_mm
    intensities = region.image.take(mask.box)[mask.array].astype(float)
    volume_mm3 = measure_mesh(VoxelLayout(shape_mask.array), spacing_mm).volume_mm3
    values: dict[str, float | Undefined] = {
        "IntegratedIntensity": intensities.mean() * volume_mm3,
        "CentreOfMassShift": _ZERO_SUM,
        "MoranI": CONSTANT_REGION,
        "GearyC": CONSTANT_REGION,
    }
    if intensities.sum():
        weighted_centre = np.average(np.argwhere(mask.array) + mask.start, axis=0, weights=intensities)
        centre = np.argwhere(shape_mask.array).mean(axis=0) + shape_mask.start
        values["CentreOfMassShift"] = float(np.linalg.norm((weighted_centre - centre) * spacing_mm))
    if intensities.min() < intensities.max():
        values["MoranI"], values["GearyC"] = _compute_autocorrelations(intensities, mask.array, spacing_mm)
    return values


def _compute_autocorrelations(intensities: Array, mask: Array, spacing_mm: Vector) -> tuple[float, float]:
    """Return Moran's I and Geary's C. A sum over all pairs, weighted by 1 / distance, is a convolution."""
    offsets_mm = (np.arange(1 - size, size) * step for size, step in zip(mask.shape, spacing_mm, strict=True))
    k, j, i = np.ix_(*offsets_mm)
    distances = np.sqrt(k * k + j * j + i * i)
    weights = np.divide(1, distances, out=distances, where=distances > 0)
    deviations = intensities - intensities.mean()
    deviation_image = np.zeros(mask.shape)
    deviation_image[mask] = deviations
    weight_sums = fftconvolve(mask.astype(float), weights, "same")[mask]
    cross_products = deviations * fftconvolve(deviation_image, weights, "same")[mask]
    squares = deviations * deviations
    denominator = weight_sums.sum() * squares.sum()
    moran = deviations.size * cross_products.sum() / denominator
    return moran, (deviations.size - 1) * (squares * weight_sums - cross_products).sum() / denominator
