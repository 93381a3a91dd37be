"""Rigid registration of two CT images, on the tissue around a set of masks."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import SimpleITK as sitk

from ..errors import InputError, Parameter
from ..notes import Note
from .geometry import Array, Patch, Volume
from .masks import compute_bounding_box, transform_mask
from .sitk_conversion import convert_from_sitk, convert_to_sitk, get_array_view

#: Organs slide past each other, so only the tissue within this margin of the masks is registered.
_CONTEXT_MM = 25.0
_VOXEL_MM = 2.0
_WINDOW_HU = (-200, 300)
_SAMPLE_COUNT = 20_000
#: Fat and soft tissue keep their contrast in every phase, so registered images correlate well above this.
_MIN_CORRELATION = 0.5
#: Breathing moves the pancreas by less than these limits, so a larger result is a failed optimisation.
MAX_SHIFT_MM = 35.0
MAX_ROTATION_DEGREES = 15.0


def register_rigid(
    masks: Sequence[Volume],
    source_image: Volume,
    target_image: Volume,
    *,
    min_correlation: float = _MIN_CORRELATION,
) -> Array:
    """Return the 4 x 4 LPS matrix that maps the anatomy around `masks` from one image to the other.

    The optimiser maximises Mattes mutual information over seeded samples on one thread, so the result is
    deterministic. The default `min_correlation` of the registered images suits the phases of one study.

    Raises
    ------
    InputError
        With the code "registration_failed", if the images do not match within `MAX_SHIFT_MM` and
        `MAX_ROTATION_DEGREES`.
    """
    return _get_matrix(_fit_transform(masks, source_image, target_image, min_correlation))


def align_masks(
    masks: Mapping[str, Volume],
    source_image: Volume,
    target_image: Volume,
    source_phase: str,
    target_phase: str,
) -> tuple[dict[str, Volume], Note]:
    """Move the grids of `masks` from the phase on which they were segmented to `target_phase`."""
    nonempty_masks = [mask for mask in masks.values() if mask.array.size]
    try:
        transform = _fit_transform(nonempty_masks, source_image, target_image, _MIN_CORRELATION)
    except InputError as error:
        raise InputError(
            f"The {target_phase} image could not be aligned with the {source_phase} image",
            code=error.code,
            remedy=(
                "check that both show the region, or segment that phase separately and add ",
                Parameter("segmentation", key=target_phase),
            ),
            parameter="image",
        ) from error
    shift_mm, rotation_degrees = _measure_motion(transform)
    message = (
        f"The masks were transferred from the {source_phase} to the {target_phase} phase by rigid "
        f"registration: a shift of {shift_mm:.1f} mm and a rotation of {rotation_degrees:.1f} degrees."
    )
    matrix = _get_matrix(transform)
    aligned_masks = {key: transform_mask(mask, matrix) for key, mask in masks.items()}
    return aligned_masks, Note("aligned", message, "info", target_phase)


def bin_image(image: Volume) -> Volume:
    """Return `image` as registration sees it: in LPS order, windowed, and binned to voxels of about 2 mm."""
    order = image.grid.get_lps_order()
    grid = image.grid.reorder(order)
    array = image.grid.reorder_patch(Patch(image.array), order).array
    windowed = np.nan_to_num(np.clip(array.astype(np.float32), *_WINDOW_HU))
    factors = np.clip(np.rint(_VOXEL_MM / np.array(grid.spacing_mm)), 1, grid.shape).astype(int).tolist()
    return convert_from_sitk(sitk.BinShrink(convert_to_sitk(Volume(windowed, grid)), factors[::-1]))


def _fit_transform(
    masks: Sequence[Volume], source_image: Volume, target_image: Volume, min_correlation: float
) -> sitk.Transform:
    fixed = _prepare_image(masks, source_image, _CONTEXT_MM)
    moving = _prepare_image(masks, target_image, _CONTEXT_MM + MAX_SHIFT_MM)
    try:
        transform = _optimize_transform(fixed, moving)
    except RuntimeError as error:  # ITK raises it when too few samples fall inside the moving image.
        raise _make_registration_error("they overlap too little") from error
    if _compute_correlation(fixed, moving, transform) < min_correlation:
        raise _make_registration_error(f"their correlation stays below {min_correlation}")
    shift_mm, rotation_degrees = _measure_motion(transform)
    if not (shift_mm <= MAX_SHIFT_MM and rotation_degrees <= MAX_ROTATION_DEGREES):
        raise _make_registration_error(
            f"the motion exceeds {MAX_SHIFT_MM:g} mm or {MAX_ROTATION_DEGREES:g} degrees"
        )
    return transform


def _make_registration_error(reason: str) -> InputError:
    return InputError(
        f"The images could not be registered, because {reason}",
        code="registration_failed",
        remedy="check that both show the segmented region",
        parameter="image",
    )


def _get_matrix(transform: sitk.Euler3DTransform) -> Array:
    rotation = np.reshape(transform.GetMatrix(), (3, 3))
    centre = np.array(transform.GetCenter())
    matrix = np.eye(4)
    matrix[:3, :3] = rotation
    matrix[:3, 3] = centre + transform.GetTranslation() - rotation @ centre
    return matrix


def _measure_motion(transform: sitk.Euler3DTransform) -> tuple[float, float]:
    """Return the shift of the transform's centre in mm, and its rotation angle in degrees."""
    cosine = (np.trace(np.reshape(transform.GetMatrix(), (3, 3))) - 1) / 2
    return math.hypot(*transform.GetTranslation()), math.degrees(math.acos(min(cosine, 1.0)))


def _prepare_image(masks: Sequence[Volume], image: Volume, margin_mm: float) -> sitk.Image:
    """Return the binned image within `margin_mm` of `masks`."""
    order = image.grid.get_lps_order()
    grid = image.grid.reorder(order)
    box = compute_bounding_box(masks, grid).pad(np.ceil(margin_mm / np.array(grid.spacing_mm)))
    patch = image.grid.reorder_patch(Patch(image.array), order).crop(box)
    if patch.box.empty:
        raise _make_registration_error("one of them does not cover the masks")
    return convert_to_sitk(bin_image(Volume(patch.array, grid.crop(patch.box))))


def _optimize_transform(fixed: sitk.Image, moving: sitk.Image) -> sitk.Euler3DTransform:
    """Search shifts along the direction of breathing, refine the best one, and then allow a rotation."""
    translation = sitk.TranslationTransform(3)
    method = _make_registration_method(translation, fixed, shrink_factor=4)
    method.SetOptimizerAsExhaustive([1, 1, 5], stepLength=6.0)
    method.SetOptimizerScales([1, 1, 1])
    method.Execute(fixed, moving)
    _run_gradient_descent(translation, fixed, moving, shrink_factor=2)
    centre = fixed.TransformContinuousIndexToPhysicalPoint([(size - 1) / 2 for size in fixed.GetSize()])
    transform = sitk.Euler3DTransform(centre, 0, 0, 0, translation.GetOffset())
    _run_gradient_descent(transform, fixed, moving, shrink_factor=1)
    return transform


def _compute_correlation(fixed: sitk.Image, moving: sitk.Image, transform: sitk.Transform) -> float:
    """Return the Pearson correlation of the registered images, or 0 where it is undefined."""
    resampled = sitk.Resample(moving, fixed, transform, sitk.sitkLinear, math.nan)
    pairs = np.array([get_array_view(image).ravel() for image in (fixed, resampled)])
    pairs = pairs[:, np.isfinite(pairs[1])]
    return float(np.corrcoef(pairs)[0, 1]) if pairs.size and pairs.std(axis=1).all() else 0.0


def _run_gradient_descent(
    transform: sitk.Transform, fixed: sitk.Image, moving: sitk.Image, shrink_factor: int
) -> None:
    method = _make_registration_method(transform, fixed, shrink_factor)
    method.SetOptimizerAsRegularStepGradientDescent(
        shrink_factor, shrink_factor / 50, 60, gradientMagnitudeTolerance=1e-8
    )
    radius_mm = np.linalg.norm(np.multiply(fixed.GetSize(), fixed.GetSpacing())) / 2
    method.SetOptimizerScales([*[radius_mm**2] * (transform.GetNumberOfParameters() - 3), 1, 1, 1])
    method.Execute(fixed, moving)


def _make_registration_method(
    transform: sitk.Transform, fixed: sitk.Image, shrink_factor: int
) -> sitk.ImageRegistrationMethod:
    """Configure an optimisation that updates `transform` in place."""
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfThreads(1)
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(24)
    if (sampling_fraction := _SAMPLE_COUNT * shrink_factor**3 / fixed.GetNumberOfPixels()) < 1:
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(sampling_fraction, seed=1)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetShrinkFactorsPerLevel([shrink_factor])
    method.SetSmoothingSigmasPerLevel([shrink_factor * _VOXEL_MM / 2])
    method.SetInitialTransform(transform, inPlace=True)
    return method
