"""Check that a case's images and segmentations belong together, from their headers."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...errors import InputError, Parameter
from ...images.geometry import Array, Grid
from ...images.masks import SAME_LATTICE_VOXELS
from ...notes import Note
from ..sources import ImageSource, SegmentationSource
from .options import MaskAlignment

#: Up to this displacement, every voxel of a mask is nearest to the image's voxel with the same index.
_MAX_ROUNDING_VOXELS = 0.5 + SAME_LATTICE_VOXELS


class MaskPosition(NamedTuple):
    """The outcome of `check_mask_position`. `correction` is a 4 x 4 LPS matrix to apply to the masks."""

    notes: tuple[Note, ...] = ()
    correction: Array | None = None


def check_phase_sources(images: Mapping[str, ImageSource], *, same_study: bool) -> list[Note]:
    """Check that the images of several phases are different series of one examination."""
    series_keys = [image.series_key for image in images.values() if image.series_key]
    if len(set(series_keys)) < len(series_keys):
        raise InputError(
            "Two phases were given the same DICOM series",
            code="duplicate_series",
            remedy=(
                "give each phase its own directory or one file of its series, or select with ",
                Parameter("series"),
            ),
            parameter="image",
        )
    study_uids = {phase: image.study_uid for phase, image in images.items() if image.study_uid}
    if len(set(study_uids.values())) > 1 and not same_study:
        raise InputError(
            f"The {' and '.join(study_uids)} images are from different DICOM studies (Study Instance UID)",
            code="different_studies",
            remedy=(
                "give the phases of one examination, or declare that they are with ",
                Parameter("same_study", True),
            ),
            parameter="image",
        )
    if len({image.frame_uid for image in images.values()} - {""}) > 1:
        message = "The phases have different DICOM frames of reference: check the masks on each phase."
        return [Note("other_frame", message)]
    return []


def make_default_geometry_note(description: str, phase: str = "") -> Note:
    message = (
        f"The {description} has origin 0 and a spacing of 1 mm, which is what programs write when the "
        "geometry is unknown. Unless its voxels really are 1 mm cubes, every size is wrong: give it the "
        "scan's spacing."
    )
    return Note("default_geometry", message, phase=phase)


def is_same_grid(grid: Grid, other_grid: Grid, tolerance_voxels: float = _MAX_ROUNDING_VOXELS) -> bool:
    """Return whether both grids have the same voxels at the same positions, in any storage order."""
    if grid == other_grid:
        return True
    first, second = (item.reorder(item.get_lps_order()) for item in (grid, other_grid))
    corners = first.box.get_corners()
    displacement_voxels = np.abs(second.to_index(first.to_patient(corners)) - corners).max()
    return bool(first.shape == second.shape and displacement_voxels < tolerance_voxels)


def check_mask_position(
    segmentation: SegmentationSource, image: ImageSource, description: str, alignment: MaskAlignment | None
) -> MaskPosition:
    """Look for signs that `segmentation` was not made on `image`, although it may lie inside it.

    Raises
    ------
    InputError
        If its position contradicts its size, and `alignment` does not say which of them to trust.
    """
    has_frames = bool(segmentation.frame_uid and image.frame_uid)
    if (
        has_frames
        and segmentation.frame_uid != image.frame_uid
        and segmentation.series_uid != image.series_uid
    ):
        raise InputError(
            f"The {description} and the image have different DICOM frames of reference, so their positions "
            "cannot be compared",
            code="frame_mismatch",
            remedy="use the series that it was segmented on",
            parameter="segmentation",
        )
    other_series = Note(
        "other_series", f"The {description} was made on another series, and was mapped by position."
    )
    if segmentation.series_uid and image.series_uid and segmentation.series_uid != image.series_uid:
        return MaskPosition((other_series,))
    grid = segmentation.grid
    if grid is None or is_same_grid(grid, image.grid):
        return MaskPosition()
    shape, image_shape = (item.reorder(item.get_lps_order()).shape for item in (grid, image.grid))
    has_same_size = shape == image_shape or grid.shape == image.grid.shape
    lacks_geometry = segmentation.has_default_geometry and not image.has_default_geometry
    # The acquisitions of one series have the same pixels, but each starts at its own table position.
    is_other_acquisition = ":" in image.series_key and _is_on_lattice(grid, image.grid)
    is_comparable = has_frames or is_other_acquisition
    if not is_comparable and (has_same_size or (lacks_geometry and any(image.grid.origin_mm))):
        return _resolve_conflict(grid, image.grid, description, alignment, lacks_geometry=lacks_geometry)
    if not has_frames and shape[1:] == image_shape[1:] and not _is_on_lattice(grid, image.grid):
        return MaskPosition((other_series,))
    message = f"The {description} is stored on another grid than the image, and was mapped by position."
    return MaskPosition((Note("mask_grid", message, "info"),))


def _is_on_lattice(grid: Grid, image_grid: Grid) -> bool:
    """Return whether the axial pixels of `grid` coincide with those of `image_grid`."""
    first, second = (item.reorder(item.get_lps_order()) for item in (grid, image_grid))
    corners = first.box.get_corners()
    return bool(
        np.abs(second.to_index(first.to_patient(corners)) - corners)[:, 1:].max() < _MAX_ROUNDING_VOXELS
    )


def _resolve_conflict(
    grid: Grid, image_grid: Grid, description: str, alignment: MaskAlignment | None, *, lacks_geometry: bool
) -> MaskPosition:
    centres_mm = [item.to_patient(np.subtract(item.shape, 1) / 2) for item in (grid, image_grid)]
    shift_mm = float(np.linalg.norm(centres_mm[0] - centres_mm[1]))
    if lacks_geometry:
        problem = "has no position in the patient (origin 0, spacing 1), unlike the image"
    elif shift_mm >= _MAX_ROUNDING_VOXELS * min(image_grid.spacing_mm):
        problem = f"has the image's size, but its grid is shifted by {shift_mm:.3g} mm"
    else:
        problem = "has the image's size, but another spacing or orientation"
    can_use_index = grid.shape == image_grid.shape
    if alignment == "position" or (alignment == "index" and can_use_index):
        message = f"The {description} {problem}. It was mapped by {alignment}, as declared."
        correction = image_grid.affine @ np.linalg.inv(grid.affine) if alignment == "index" else None
        return MaskPosition((Note("mask_grid", message, "info"),), correction)
    remedy: list[str | Parameter] = ["use the scan that it was segmented on, and save it with that geometry"]
    if not lacks_geometry:
        remedy += ["; if its position is right, add ", Parameter("mask_alignment", "position")]
    if can_use_index:
        remedy += ["; if it matches this scan voxel for voxel, add ", Parameter("mask_alignment", "index")]
    raise InputError(
        f"The {description} {problem}",
        code="mask_without_geometry" if lacks_geometry else "mask_shifted",
        remedy=remedy,
        parameter="segmentation",
        value=shift_mm,
    )
