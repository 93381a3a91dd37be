"""From a phase to the voxels that are measured: orient, normalise, perturb, resample and resegment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from ..images.case import CasePhase
from ..images.geometry import Array, Box, Grid, Patch
from ..images.regions import build_region_mask
from ..images.resampling import (
    SamplingTransform,
    make_resampled_grid,
    resample_mask_nearest,
    resample_with_itk,
)
from ..protocol.settings import PreprocessingSettings, Protocol
from ..results import Undefined
from .interpolation import Footprint, interpolate
from .kernels.threads import map_in_threads
from .region_cache import RegionCache
from .variant import NoiseFunction, Variant

#: The most voxels in the box that is filtered: a region with its margins, after resampling.
MAX_WORKING_VOXELS = 200_000_000
#: No interpolator reads farther than this from a sample.
_INTERPOLATION_MARGIN_VOXELS = 16
_NOISE_SLICE_COUNT = 4
_UNPERTURBED = Variant()


@dataclass(frozen=True, eq=False)
class PreparedRegion:
    """One region after preprocessing.

    Attributes
    ----------
    image
        Extends beyond the mask by the protocol's margin, or to the edge of the CT. None if the protocol
        requires no image.
    mask
        The intensity mask. It is cropped to its bounding box, and not empty.
    morphological_mask
        The mask of shape features. Resegmentation changes it only if the protocol sets `resegment_shape`.
    """

    grid: Grid
    image: Patch | None
    mask: Patch
    morphological_mask: Patch


def prepare_region(
    case_phase: CasePhase,
    region: str,
    protocol: Protocol,
    variant: Variant = _UNPERTURBED,
    phase: str = "",
    *,
    extra_margin_voxels: int = 0,
) -> PreparedRegion | None:
    """Preprocess one region under one variant. Return None if it is not segmented or has no voxel left."""
    case_phase = standardise_phase(case_phase, protocol)
    original_mask = build_region_mask(region, case_phase.masks, case_phase.grid)
    mask = original_mask
    if variant.perturb_masks and original_mask is not None:
        mask = build_region_mask(region, get_variant_masks(case_phase, variant, phase), case_phase.grid)
    if original_mask is None or mask is None:
        return None
    prepared = prepare_mask(case_phase, original_mask, mask, protocol, variant, phase, extra_margin_voxels)
    return None if isinstance(prepared, Undefined) else prepared


def standardise_phase(case_phase: CasePhase, protocol: Protocol) -> CasePhase:
    """Apply the steps that all regions and variants share: orientation and intensity normalisation."""
    settings = protocol.preprocessing
    if settings.orientation == "lps":
        case_phase = case_phase.to_lps_order()
    if not settings.normalize or case_phase.image is None:
        return case_phase
    values = sitk.GetArrayFromImage(sitk.Normalize(sitk.GetImageFromArray(case_phase.image.array)))
    if settings.normalize_clip_sd:
        np.clip(values, -settings.normalize_clip_sd, settings.normalize_clip_sd, out=values)
    values *= settings.normalize_scale
    return replace(case_phase, image=Patch(values, case_phase.image.start))


def get_variant_masks(case_phase: CasePhase, variant: Variant, phase: str) -> Mapping[str, Patch]:
    """Return each role's mask under `variant`."""
    return variant.perturb_masks(phase, case_phase) if variant.perturb_masks else case_phase.masks


def prepare_mask(
    case_phase: CasePhase,
    original_mask: Patch,
    mask: Patch,
    protocol: Protocol,
    variant: Variant,
    phase: str,
    extra_margin_voxels: int = 0,
    cache: RegionCache | None = None,
) -> PreparedRegion | Undefined:
    """Preprocess `mask`, which is `original_mask` under `variant`, in a standardised phase.

    With a `cache`, the voxels of the image that the protocol does not read may be arbitrary.
    """
    if not mask.array.size:
        was_emptied = original_mask.array.size > 0
        return Undefined(
            "region_empty",
            "the perturbation emptied the region" if was_emptied else "the region holds no voxel",
        )
    settings = protocol.preprocessing
    anchor = original_mask.box if original_mask.array.size else mask.box
    transform = _make_transform(case_phase.grid, anchor, settings, variant)
    is_resampled = transform.grid != transform.source or transform.has_motion
    margin = protocol.get_margin_voxels(transform.grid.spacing_mm) + extra_margin_voxels
    working_box = (transform.get_covering_box(mask.box) if is_resampled else mask.box).pad(margin)
    if any(filter_settings.transforms_full_image for filter_settings in protocol.filters):
        margin = np.maximum(margin, transform.grid.shape)
        working_box = transform.grid.box
    _check_working_size(working_box)
    image = case_phase.image if protocol.requires_image else None
    if image is not None and variant.add_noise:
        if not protocol.requires_full_image:
            image = image.crop(_get_source_box(transform, working_box) if is_resampled else working_box)
        footprint = (
            None if is_resampled or not cache else cache.get_footprint(mask, case_phase.grid.spacing_mm)
        )
        image = _add_noise(image, variant.add_noise, phase, anchor, footprint)
    if settings.crop_voxels is not None:
        margin = np.full(3, settings.crop_voxels)
    if is_resampled and settings.grid == "pyradiomics":
        image, mask = _resample_as_pyradiomics(image, mask, transform, settings, margin)
    elif is_resampled:
        image, mask = _resample(
            image, mask, transform, settings, margin, None if variant.add_noise else cache
        )
    elif image is not None and settings.crop_voxels is not None:
        image = image.crop(mask.box.pad(margin))
    if not mask.array.size:
        return Undefined("region_empty", "no voxel of the region is left after resampling")
    intensity_mask = mask if image is None else _resegment(image, mask, settings)
    morphological_mask = intensity_mask if settings.resegment_shape else mask
    undefined = _check_region_size(intensity_mask, settings)
    return undefined or PreparedRegion(transform.grid, image, intensity_mask, morphological_mask)


def _make_transform(
    source: Grid, anchor: Box, settings: PreprocessingSettings, variant: Variant
) -> SamplingTransform:
    """`anchor` is the box on which the resampled grid and the rotation are centred."""
    spacing_mm = variant.spacing_mm or settings.spacing_mm
    grid = make_resampled_grid(source, spacing_mm[::-1], settings.grid, anchor) if spacing_mm else source
    centre = tuple((start + stop - 1) / 2 for start, stop in zip(*anchor, strict=True))
    return SamplingTransform(source, grid, centre, variant.shift_voxels, variant.rotation_degrees)


def _check_working_size(box: Box) -> None:
    if math.prod(box.shape) > MAX_WORKING_VOXELS:
        raise InputError(
            f"The region and its filters' margins span more than the limit of {MAX_WORKING_VOXELS:,} voxels",
            code="limit_exceeded",
            remedy="resample to a coarser spacing, or check that the right segment is used",
            value=math.prod(box.shape),
        )


def _get_source_box(transform: SamplingTransform, box: Box) -> Box:
    """Return the part of the source grid that resampling `box` can read."""
    matrix, offset = transform.mapping
    corners = box.get_corners() @ matrix.T + offset
    return Box.from_bounds(corners.min(axis=0), corners.max(axis=0) + 1).pad(_INTERPOLATION_MARGIN_VOXELS)


def _add_noise(
    image: Patch, add_noise: NoiseFunction, phase: str, anchor: Box, footprint: Footprint | None
) -> Patch:
    """Return a float64 copy of `image`, with noise in at least the voxels of `footprint`."""
    noisy = Patch(image.array.astype(np.float64), image.start)
    if footprint is None or not getattr(add_noise, "is_pointwise", False):
        return add_noise(phase, noisy, anchor.start)

    def add_to_slices(first_slice: int) -> None:
        slices = Box((first_slice, *image.start[1:]), (first_slice + _NOISE_SLICE_COUNT, *image.box.stop[1:]))
        crop = noisy.crop(footprint.get_bounding_box(slices))
        if crop.array.size:
            crop.array[...] = add_noise(phase, crop, anchor.start).array

    list(map_in_threads(add_to_slices, range(image.box.start[0], image.box.stop[0], _NOISE_SLICE_COUNT)))
    return noisy


def _resample(
    image: Patch | None,
    mask: Patch,
    transform: SamplingTransform,
    settings: PreprocessingSettings,
    margin: Array,
    cache: RegionCache | None,
) -> tuple[Patch | None, Patch]:
    box = transform.get_covering_box(mask.box)
    if not transform.has_motion:
        box = box.intersect(transform.grid.box)
    if settings.mask_interpolator == "linear" and not box.empty:
        padded_box = mask.box.pad(1).intersect(transform.source.box)
        fractions = interpolate(Patch(mask.take(padded_box), padded_box.start), transform, box, "linear")
        mask = Patch(fractions.array >= 0.5, box.start)
    else:
        mask = resample_mask_nearest(mask, transform, box)
    mask = mask.crop_to_nonzero()
    if image is None or not mask.array.size:
        return None, mask
    box = Box.from_boxes([mask.box.pad(margin).intersect(transform.grid.box), mask.box])
    footprint = cache.get_footprint(mask, transform.grid.spacing_mm) if cache else None
    splines = cache.splines if cache and transform.has_motion else None
    array = interpolate(image, transform, box, settings.interpolator, footprint, splines).array
    if settings.rounding != "none":
        array = np.rint(array) if settings.rounding == "nearest" else array.astype(image.array.dtype)
    return Patch(array, box.start), mask


def _resample_as_pyradiomics(
    image: Patch | None,
    mask: Patch,
    transform: SamplingTransform,
    settings: PreprocessingSettings,
    margin: Array,
) -> tuple[Patch | None, Patch]:
    ratio = np.divide(transform.source.spacing_mm, transform.grid.spacing_mm)
    box = Box.from_bounds(
        np.floor((np.array(mask.box.start) - 0.5) * ratio - margin),
        np.ceil((np.array(mask.box.stop) - 0.5) * ratio + margin) + 1,
    )
    if transform.has_motion:
        box = Box.from_boxes([box, transform.get_covering_box(mask.box)])
    box = box.intersect(transform.grid.box)
    full_mask = Patch(mask.take(transform.source.box))
    labels = resample_with_itk(full_mask, transform, box, "nearest", np.dtype(np.uint8))
    mask = Patch(labels.array > 0, box.start).crop_to_nonzero()
    if image is None:
        return None, mask
    pixel_type = image.array.dtype if settings.rounding == "stored" else np.dtype(np.float64)
    # At a voxel's centre, rounding error decides the cast to an integer, and any crop changes that error.
    samples_centres = all((axis == axis.round()).any() for axis in transform.get_source_indices(box))
    if not samples_centres or pixel_type.kind == "f":
        image = image.crop(_get_source_box(transform, box).pad(_INTERPOLATION_MARGIN_VOXELS))
    image = resample_with_itk(image, transform, box, settings.interpolator, pixel_type)
    if settings.rounding == "nearest":
        image = Patch(np.rint(image.array), image.start)
    return image, mask


def _resegment(image: Patch, mask: Patch, settings: PreprocessingSettings) -> Patch:
    """Remove the voxels outside the intensity range, then the outliers among the rest."""
    if settings.resegment_min is None and settings.resegment_max is None and settings.resegment_sd is None:
        return mask
    values = image.take(mask.box)
    is_included = mask.array.copy()
    region_values = values[is_included]
    origin = region_values.mean() if settings.resegment_mode == "sigma" else 0
    unit = {"absolute": 1, "relative": region_values.max(), "sigma": region_values.std()}[
        settings.resegment_mode
    ]
    if settings.resegment_min is not None:
        is_included &= values >= origin + unit * settings.resegment_min
    if settings.resegment_max is not None:
        is_included &= values <= origin + unit * settings.resegment_max
    if settings.resegment_sd and is_included.any():
        region_values = values[is_included]
        is_included &= np.abs(values - region_values.mean()) <= settings.resegment_sd * region_values.std()
    return Patch(is_included, mask.start).crop_to_nonzero()


def _check_region_size(mask: Patch, settings: PreprocessingSettings) -> Undefined | None:
    if not mask.array.size:
        return Undefined("region_empty", "no voxel of the region is left after resegmentation")
    if sum(size > 1 for size in mask.array.shape) < settings.minimum_dimensions:
        message = f"the region spans fewer than the protocol's minimum of {settings.minimum_dimensions} axes"
        return Undefined("region_too_small", message)
    if settings.minimum_voxels > 1 and np.count_nonzero(mask.array) < settings.minimum_voxels:
        message = f"the region has fewer than the protocol's minimum of {settings.minimum_voxels} voxels"
        return Undefined("region_too_small", message)
    return None
