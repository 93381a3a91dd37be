"""Rigid registration of two visits around the pancreas. Matrices are 4 x 4, and map LPS positions."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..errors import InputError, Parameter
from ..images.case import Case, CasePhase
from ..images.geometry import Array, Grid, Patch, Volume
from ..images.masks import compute_bounding_box, map_mask_to_grid, to_mask_volume, transform_mask
from ..images.regions import build_region_mask
from ..images.registration import bin_image, register_rigid
from .result import RegistrationMethod

#: The global search compares the tissue within this margin of the masks, on voxels of `_SEARCH_VOXEL_MM`.
_SEARCH_CONTEXT_MM = 70.0
_SEARCH_VOXEL_MM = 6.0
#: The search considers only translations at which this fraction of the greatest possible overlap is reached.
_MIN_SEARCH_OVERLAP = 0.4
#: The search ignores structures larger than this, or the body's contour, which changes with weight and
#: ascites, would outweigh the organs and vessels.
_SEARCH_HIGH_PASS_MM = 18.0
#: Bowel gas and oral contrast differ between visits, so correctly registered images may correlate at only
#: 0.25.
_MIN_CORRELATION = 0.15
_MAX_GLAND_POINTS = 1500
_ICP_ITERATIONS = 25
#: The farthest surface points are ignored, since lesions grow and readers segment the gland's ends
#: differently.
_ICP_INLIER_FRACTION = 0.8
#: The images' transform is rejected if it fits the glands this much worse than the glands' own transform.
_MAX_EXCESS_RESIDUAL_MM = 4.0


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What registration needs of a visit, which is far smaller than its CT.

    Attributes
    ----------
    image
        The windowed CT on voxels of about 2 mm, or None.
    masks
        The non-empty masks, which define the region to register.
    gland_surface_mm
        LPS points on the gland's surface, or None if the pancreas is not segmented.
    """

    image: Volume | None
    masks: Sequence[Volume]
    gland_surface_mm: Array | None

    @classmethod
    def from_phase(cls, case_phase: CasePhase) -> Self:
        """Reduce one phase of a case."""
        grid = case_phase.grid
        crop = case_phase.image
        image = None if crop is None else bin_image(Volume(crop.array, grid.crop(crop.box)))
        masks = [to_mask_volume(mask, grid) for mask in case_phase.masks.values() if mask.array.size]
        if "pancreas" not in case_phase.masks or not case_phase.masks["pancreas"].array.size:
            return cls(image, masks, None)
        gland = build_region_mask("gland", case_phase.masks, grid)
        assert gland is not None
        indices = np.argwhere(gland.array & ~ndimage.binary_erosion(gland.array)) + gland.start
        return cls(image, masks, grid.to_patient(indices))


def register_visits(earlier: Anatomy, later: Anatomy) -> tuple[Array, RegistrationMethod]:
    """Return the matrix from `earlier` to `later`, and its source: the images, the glands, or neither."""
    earlier_surface = earlier.gland_surface_mm
    later_surface = later.gland_surface_mm
    if earlier_surface is None or later_surface is None:
        image_matrix = _register_images(earlier, later.image)
        return (np.eye(4), "position") if image_matrix is None else (image_matrix, "image")
    points = earlier_surface[:: 1 + len(earlier_surface) // _MAX_GLAND_POINTS]
    tree = KDTree(later_surface)
    centroid_shift_mm = later_surface.mean(axis=0) - earlier_surface.mean(axis=0)
    gland_matrix = _register_surfaces(points, tree, centroid_shift_mm)
    image_matrix = _register_images(earlier, later.image, centroid_shift_mm)
    if image_matrix is not None:
        image_residual_mm, gland_residual_mm = (
            np.median(tree.query(transform_points(matrix, points))[0])
            for matrix in (image_matrix, gland_matrix)
        )
        if image_residual_mm <= gland_residual_mm + _MAX_EXCESS_RESIDUAL_MM:
            return image_matrix, "image"
    return gland_matrix, "gland"


def transfer_masks(earlier: Case, later_image: Volume) -> dict[str, Volume]:
    """Register `earlier` with the CT of a later visit, and return its masks on that CT's grid, by role.

    Raises
    ------
    InputError
        With the code "registration_failed", if the images do not match.
    """
    case_phase = list(earlier.phases.values())[-1]
    matrix = _register_images(Anatomy.from_phase(case_phase), bin_image(later_image))
    if matrix is None:
        raise InputError(
            "The CT images of the two visits could not be registered",
            code="registration_failed",
            remedy=(
                "check that each ",
                Parameter("image"),
                " shows the segmented region of the same patient",
            ),
            parameter="image",
        )
    masks = {}
    for role, mask in case_phase.masks.items():
        if mask.array.size:
            transformed = transform_mask(to_mask_volume(mask, case_phase.grid), matrix)
            grid = later_image.grid
            if role in ("lesion", "nodule"):
                masks[role] = resample_mask_by_distance(transformed, grid)
            else:  # The gland's distances would take long, and a thin duct would break up.
                masks[role] = to_mask_volume(map_mask_to_grid(transformed, grid).mask, grid)
    return masks


def resample_mask_by_distance(mask: Volume, grid: Grid) -> Volume:
    """Resample a non-empty `mask` onto `grid` by its signed distance to the surface, and keep its volume.

    Nearest neighbours would copy the corners of thick voxels, which add over 1 mm to a cyst's diameter.
    """
    spacing_mm = np.array(mask.grid.spacing_mm)
    source_box = mask.grid.box.pad(np.ceil(max(spacing_mm) / spacing_mm) + 1)
    source = Volume(Patch(mask.array).take(source_box), mask.grid.crop(source_box))
    distances_mm = ndimage.distance_transform_edt(~source.array, spacing_mm)
    distances_mm -= ndimage.distance_transform_edt(source.array, spacing_mm)
    box = compute_bounding_box([source], grid).pad(1)
    matrix = np.linalg.inv(source.grid.affine) @ grid.crop(box).affine
    resampled = ndimage.affine_transform(distances_mm, matrix, output_shape=box.shape, order=1, cval=math.inf)
    voxel_count = np.count_nonzero(mask.array) * math.prod(spacing_mm) / math.prod(grid.spacing_mm)
    rank = min(max(round(voxel_count), 1), resampled.size) - 1
    # The limit keeps a structure that lies between the new slices from growing into its surroundings.
    threshold_mm = min(np.partition(resampled, rank, axis=None)[rank], max(spacing_mm) / 2)
    return to_mask_volume(Patch(resampled <= threshold_mm, box.start).crop(grid.box).crop_to_nonzero(), grid)


def transform_points(matrix: Array, points_mm: Array) -> Array:
    """Apply a 4 x 4 matrix to points of shape (..., 3)."""
    return points_mm @ matrix[:3, :3].T + matrix[:3, 3]


def make_translation(shift_mm: Array) -> Array:
    """Return the 4 x 4 matrix that adds `shift_mm`."""
    matrix = np.eye(4)
    matrix[:3, 3] = shift_mm
    return matrix


def _register_images(
    earlier: Anatomy, later_image: Volume | None, shift_mm: Array | None = None
) -> Array | None:
    """Optimise from `shift_mm` and, if that fails, from a global search. Return None if both fail."""
    earlier_image = earlier.image
    if earlier_image is None or later_image is None or not earlier.masks:
        return None

    def iter_initial_shifts() -> Iterator[Array]:
        if shift_mm is not None:
            yield shift_mm
        yield _search_translation(earlier.masks, earlier_image, later_image)

    for initial_shift_mm in iter_initial_shifts():
        shifted_grid = Grid.from_affine(
            later_image.grid.shape, make_translation(-initial_shift_mm) @ later_image.grid.affine
        )
        with suppress(InputError):  # Its only error is "registration_failed".
            shifted_image = Volume(later_image.array, shifted_grid)
            matrix = register_rigid(
                earlier.masks, earlier_image, shifted_image, min_correlation=_MIN_CORRELATION
            )
            return make_translation(initial_shift_mm) @ matrix
    return None


def _search_translation(masks: Sequence[Volume], source: Volume, target: Volume) -> Array:
    """Find the anatomy around `masks` anywhere in `target`, by masked normalised cross-correlation.

    Scanners place the origin arbitrarily, so two visits can be hundreds of mm apart.
    """
    from skimage.registration import phase_cross_correlation

    margin = np.ceil(_SEARCH_CONTEXT_MM / np.array(source.grid.spacing_mm))
    crop = Patch(source.array).crop(compute_bounding_box(masks, source.grid).pad(margin))
    template = _resample_for_search(Volume(crop.array, source.grid.crop(crop.box)))
    image = _resample_for_search(target)
    # With equal shapes, the shift is the offset between the first voxels.
    shape = np.maximum(template.array.shape, image.array.shape)
    reference, moving = (
        np.pad(array, [(0, extra) for extra in shape - array.shape], constant_values=math.nan)
        for array in (image.array, template.array)
    )
    shift_voxels = phase_cross_correlation(
        np.nan_to_num(reference),
        np.nan_to_num(moving),
        reference_mask=np.isfinite(reference),
        moving_mask=np.isfinite(moving),
        overlap_ratio=_MIN_SEARCH_OVERLAP,
    )[0]
    return image.grid.to_patient(shift_voxels) - template.grid.origin_mm


def _resample_for_search(image: Volume) -> Volume:
    """Resample onto cubic voxels along the patient's axes, and high-pass filter. Outside is NaN."""
    corners_mm = image.grid.to_patient(image.grid.box.get_corners())
    shape = np.maximum(np.ptp(corners_mm, axis=0)[::-1] // _SEARCH_VOXEL_MM, 1).astype(int)
    origin_mm = corners_mm.min(axis=0) + _SEARCH_VOXEL_MM / 2
    grid = Grid(tuple(shape.tolist()), (_SEARCH_VOXEL_MM,) * 3, tuple(origin_mm.tolist()))
    window = np.maximum(np.rint(_SEARCH_VOXEL_MM / np.array(image.grid.spacing_mm)), 1).astype(int)
    smoothed = ndimage.uniform_filter(image.array, window | 1, np.float64)
    matrix = np.linalg.inv(image.grid.affine) @ grid.affine
    values = ndimage.affine_transform(smoothed, matrix, output_shape=grid.shape, order=1, cval=math.nan)
    sigma = _SEARCH_HIGH_PASS_MM / _SEARCH_VOXEL_MM
    coverage = ndimage.gaussian_filter(np.isfinite(values).astype(float), sigma)
    background = ndimage.gaussian_filter(np.nan_to_num(values), sigma) / np.maximum(coverage, 1e-6)
    return Volume(values - background, grid)


def _register_surfaces(points_mm: Array, tree: KDTree, initial_shift_mm: Array) -> Array:
    """Align `points_mm` with the points of `tree` by the trimmed iterative closest point algorithm."""
    matrix = make_translation(initial_shift_mm)
    for _ in range(_ICP_ITERATIONS if min(len(points_mm), tree.n) > 100 else 0):
        distances, nearest = tree.query(transform_points(matrix, points_mm))
        is_inlier = distances <= np.quantile(distances, _ICP_INLIER_FRACTION)
        sources = points_mm[is_inlier]
        targets = tree.data[nearest[is_inlier]]
        rotation = Rotation.align_vectors(targets - targets.mean(axis=0), sources - sources.mean(axis=0))[0]
        matrix[:3, :3] = rotation.as_matrix()
        matrix[:3, 3] = targets.mean(axis=0) - rotation.apply(sources.mean(axis=0))
    return matrix
