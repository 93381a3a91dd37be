"""Segment a cyst from one click, apply further clicks, and propose its nodules."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..errors import InputError
from ..images.geometry import Array, Patch, Volume
from .cyst_boundary import fit_boundary
from .cyst_envelope import SOLID_CONTRAST_HU, Envelope, find_envelope
from .isotropic import (
    clip_and_smooth,
    clip_attenuation,
    close_mask,
    compute_depth,
    compute_point_distances,
    crop_mask,
    crop_volume,
    dilate_mask,
    get_enclosing_box,
    get_nearest_index,
    parse_point,
    resample_mask,
)
from .results import CYST_MARGIN_MM, CystSegmentation, NoduleProposal

#: Solid tissue is proposed as a nodule if a ball of this radius fits into it, which excludes septa.
_MIN_NODULE_RADIUS_MM = 1.9
#: A click on solid tissue outside the mask adds a ball of this radius, joined to the mask by a closing.
_ADDED_BALL_RADIUS_MM = 2.5
_JOINING_RADIUS_MM = 4.0


def segment_cyst_volume(
    image: Volume,
    seed_mm: ArrayLike,
    include_mm: Sequence[ArrayLike] = (),
    exclude_mm: Sequence[ArrayLike] = (),
) -> CystSegmentation:
    """Segment the cyst at the LPS point `seed_mm`. See `segment_cyst` for the parameters."""
    seed = parse_point(seed_mm, image.grid, "seed_mm")
    included_points = [parse_point(point, image.grid, "include_mm") for point in include_mm]
    excluded_points = [parse_point(point, image.grid, "exclude_mm") for point in exclude_mm]
    clipped = clip_attenuation(
        crop_volume(image, get_enclosing_box(image.grid, [seed, *included_points], CYST_MARGIN_MM))
    )
    envelope = find_envelope(clipped, seed)
    if reason := envelope.explain_rejection():
        raise InputError(
            f"There is no cyst at this point ({reason})",
            code="no_cyst",
            remedy="choose a point in the cyst's fluid on an enhanced CT, or draw the lesion manually",
            parameter="seed_mm",
            value=tuple(seed.tolist()),
        )
    mask = _make_mask(clipped, envelope, seed)
    for point in included_points:
        mask = _add_part(clipped, mask, point)
    crop = crop_volume(image, get_enclosing_box(image.grid, _get_corners(mask), 2.0))
    mask_array = resample_mask(mask, crop.grid)
    smoothed = clip_and_smooth(crop, 0.7)
    is_solid = smoothed.array > envelope.fluid_hu + SOLID_CONTRAST_HU
    if excluded_points:
        mask_array = _remove_parts(
            Volume(mask_array, crop.grid), is_solid, [seed, *included_points], excluded_points
        )
    nodules = _propose_nodules(crop, mask_array, is_solid)
    return CystSegmentation(crop_mask(Volume(mask_array, crop.grid)), nodules, envelope.fluid_hu)


def _get_corners(volume: Volume) -> Array:
    return volume.grid.to_patient(volume.grid.box.get_corners())


def _make_mask(image: Volume, envelope: Envelope, seed_mm: Array) -> Volume:
    """Return the voxels of `image` inside the outer surface of the wall."""
    surface = fit_boundary(image, envelope.surface, seed_mm)
    grid = image.grid.crop(get_enclosing_box(image.grid, surface.points_mm, 1.0))
    mask = surface.rasterize(grid)
    mask[get_nearest_index(grid, surface.center_mm)] = True  # A small cyst may lie between thick slices.
    return crop_mask(Volume(mask, grid))


def _add_part(image: Volume, mask: Volume, point_mm: Array) -> Volume:
    """Add the fluid compartment at `point_mm`, and a ball at the point itself, which may be solid."""
    parts = [mask]
    envelope = find_envelope(image, point_mm)
    if not envelope.explain_rejection():
        parts.append(_make_mask(image, envelope, point_mm))
    corners_mm = np.vstack([point_mm, *map(_get_corners, parts)])
    grid = image.grid.crop(get_enclosing_box(image.grid, corners_mm, _ADDED_BALL_RADIUS_MM))
    union = np.any([resample_mask(part, grid) for part in parts], axis=0)
    index = get_nearest_index(grid, point_mm)
    if not union[index]:
        union |= compute_point_distances(grid, point_mm) <= _ADDED_BALL_RADIUS_MM
        union[index] = True
    return crop_mask(Volume(close_mask(union, _JOINING_RADIUS_MM, grid.spacing_mm), grid))


def _remove_parts(
    mask: Volume, is_solid: Array, included_points: Sequence[Array], excluded_points: Sequence[Array]
) -> Array:
    """Remove the voxels that are geodesically nearer to an excluded point than to an included one.

    A path is cheap through wide fluid and costly across a septum or a neck, so the cut follows those.
    """
    from skimage.graph import MCP_Geometric

    depth_mm = compute_depth(mask.array & ~is_solid, mask.grid.spacing_mm)
    costs = np.where(mask.array, 1 / (depth_mm + 0.7) ** 2, -1)

    def compute_geodesic_distances(points_mm: Sequence[Array]) -> Array:
        indices = [get_nearest_index(mask.grid, point_mm) for point_mm in points_mm]
        indices = [index for index in indices if mask.array[index]]
        if not indices:
            return np.full(mask.grid.shape, np.inf)
        graph = MCP_Geometric(costs, fully_connected=False, sampling=mask.grid.spacing_mm)
        return np.asarray(graph.find_costs(indices)[0])

    # The seed may be on the wall, outside the mask, so the widest point of its compartment stands for it.
    anchors_mm = [_find_compartment_center(Volume(depth_mm, mask.grid), point) for point in included_points]
    is_excluded = compute_geodesic_distances(excluded_points) < compute_geodesic_distances(anchors_mm)
    return np.asarray(mask.array & ~is_excluded)


def _find_compartment_center(depth: Volume, point_mm: Array) -> Array:
    scores = depth.array - 0.5 * compute_point_distances(depth.grid, point_mm) - 1e3 * (depth.array == 0)
    return depth.grid.to_patient(np.unravel_index(scores.argmax(), scores.shape))


def _propose_nodules(image: Volume, mask: Array, is_solid: Array) -> tuple[NoduleProposal, ...]:
    """Find the solid tissue in `mask` that is thicker than its septa and wall, largest first."""
    spacing_mm = image.grid.spacing_mm
    is_fluid = mask & ~is_solid
    # Partial volume makes the first and last slices of a cyst look solid, so those without fluid are skipped.
    in_plane_axes = tuple(axis for axis in range(3) if axis != np.argmax(spacing_mm))
    has_fluid = is_fluid.sum(in_plane_axes, keepdims=True) > 0.4 * mask.sum(in_plane_axes, keepdims=True)
    is_core = has_fluid & (
        compute_depth(is_solid & mask, spacing_mm) >= _MIN_NODULE_RADIUS_MM + min(spacing_mm) / 2
    )
    is_deep = compute_depth(mask, spacing_mm) >= 2 * _MIN_NODULE_RADIUS_MM + max(spacing_mm) / 2
    labels, label_count = ndimage.label(is_core, np.ones((3, 3, 3)))
    proposals = []
    for label in range(1, label_count + 1):
        core = labels == label
        box = (
            Patch(core).crop_to_nonzero().box.pad(np.ceil(4 / np.array(spacing_mm))).intersect(image.grid.box)
        )
        window = box.to_slices()
        nodule = (
            dilate_mask(core[window], _MIN_NODULE_RADIUS_MM + 0.5, spacing_mm)
            & is_solid[window]
            & mask[window]
        )
        if not (nodule & is_deep[window]).any():
            continue
        grid = image.grid.crop(box)
        points_mm = grid.to_patient(np.argwhere(nodule))
        diameter_mm = (6 / np.pi * nodule.sum() * np.prod(spacing_mm)) ** (1 / 3)
        mean_hu = image.array[window][nodule].mean()
        center_mm = tuple(points_mm.mean(0).tolist())
        proposals.append(
            NoduleProposal(crop_mask(Volume(nodule, grid)), center_mm, float(diameter_mm), float(mean_hu))
        )
    return tuple(sorted(proposals, key=lambda proposal: -proposal.diameter_mm))
