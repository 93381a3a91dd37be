"""The longest diameter of a lesion on thick slices, measured against its shape at another visit.

The lobe that determines the diameter can lie between two slices. The other visit shows that lobe, and the
contours that both visits have show how the lesion has changed around it.
"""

import numpy as np

from ..images.geometry import Patch, Volume
from .diameter_estimation import estimate_longest_diameter
from .joint_surface import FittedSurface, fit_surfaces

#: The weight of the fit falls from 1 to 0 over this range of its RMS residual. Rasterising leaves about 0.2.
_RESIDUAL_RANGE_PIXELS = (0.5, 0.8)
#: Below this probability that the shape is unchanged, the visits' own diameters gain weight: up to the second
#: pair of values, on slices of the first pair of thicknesses.
_MIN_SAME_SHAPE_PROBABILITY = 0.2
_SEPARATE_WEIGHTS_BY_SLICE_MM = ((3.0, 5.0), (0.8, 0.5))
#: The fit smooths away a small lobule of a large lesion, which shows as a misfit. That counts as a change
#: over this range at a diameter of `_MISFIT_DIAMETER_MM`. On smaller lesions it is mostly voxel noise.
_MISFIT_RANGE_MM = (0.15, 0.5)
_MISFIT_DIAMETER_MM = 35.0
_RASTER_MARGIN_MM = 2.0


def estimate_paired_diameter(
    target: Volume, reference: Volume, target_mm: float, reference_mm: float
) -> float:
    """Return the longest diameter of `target`, as `reference_mm` plus the change between fitted surfaces.

    Parameters
    ----------
    target, reference
        The masks of one lesion at two visits, on grids in one frame of reference.
    target_mm, reference_mm
        The results of `estimate_longest_diameter` for each mask alone. The result is `target_mm` for a lesion
        that is not star-shaped, such as a curved tube.
    """
    fit = fit_surfaces(reference, target)
    fit_weight = np.interp(fit.residual_pixels, _RESIDUAL_RANGE_PIXELS, (1, 0))
    if not fit_weight:
        return target_mm
    separate_weight = np.interp(max(target.grid.spacing_mm), *_SEPARATE_WEIGHTS_BY_SLICE_MM)
    fit_weight *= 1 - separate_weight * max(1 - fit.same_shape_probability / _MIN_SAME_SHAPE_PROBABILITY, 0)
    misfit_mm = target_mm - _measure_on_slices(fit.target, target)
    misfit_mm -= reference_mm - _measure_on_slices(fit.reference, reference)
    misfit_weight = np.interp(
        abs(misfit_mm) * (reference_mm / _MISFIT_DIAMETER_MM) ** 2, _MISFIT_RANGE_MM, (0, 1)
    )
    change_mm = fit.target.measure_diameter() - fit.reference.measure_diameter() + misfit_weight * misfit_mm
    # A fit to a few voxels must not contradict the voxels themselves.
    max_correction_mm = max(target.grid.spacing_mm) / 2
    correction_mm = np.clip(reference_mm + change_mm - target_mm, -max_correction_mm, max_correction_mm)
    return float(max(target_mm + fit_weight * correction_mm, min(target.grid.spacing_mm)))


def _measure_on_slices(surface: FittedSurface, mask: Volume) -> float:
    """Return the diameter that `surface` appears to have on the voxels of `mask`."""
    grid = mask.grid.crop(mask.grid.box.pad(np.ceil(_RASTER_MARGIN_MM / np.array(mask.grid.spacing_mm))))
    array = Patch(surface.rasterise(grid)).crop_to_nonzero().array
    return estimate_longest_diameter(array, grid.spacing_mm) if array.size else 0.0
