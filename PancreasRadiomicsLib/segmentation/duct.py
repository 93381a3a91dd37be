"""Trace a duct between two points as a minimal path, and measure its calibre across that path."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree

from ..errors import InputError
from ..images.geometry import Array, Grid, Volume
from .isotropic import (
    FAT_LIMIT_HU,
    clip_and_smooth,
    compute_depth,
    crop_mask,
    crop_volume,
    get_enclosing_box,
    get_nearest_index,
    make_isotropic_grid,
    parse_point,
    resample_linear,
    sample_volume,
)
from .results import DUCT_MARGIN_MM, DuctTrace

_STEP_MM = 1.0
_MIN_LENGTH_MM = 5.0
_MAX_VOXEL_COUNT = 600_000
#: Each cross-section is sampled on this many diameters, to this radius.
_DIAMETER_COUNT = 12
_RAY_OFFSETS_MM = np.arange(0.0, 14.0, 0.25)
#: A cross-section shows a duct if its lumen is in this range, and differs this much from its surroundings.
_LUMEN_RANGE_HU = (-20.0, 80.0)
_MIN_CONTRAST_HU = 18.0
_MIN_PLATEAU_MM = 2.0
_MIN_VISIBLE_FRACTION = 0.7


def trace_duct_volume(image: Volume, start_mm: ArrayLike, end_mm: ArrayLike) -> DuctTrace:
    """Trace the duct between the LPS points `start_mm` and `end_mm`. See `trace_duct` for the parameters."""
    end_points_mm = np.array(
        [parse_point(start_mm, image.grid, "start_mm"), parse_point(end_mm, image.grid, "end_mm")]
    )
    if np.linalg.norm(end_points_mm[1] - end_points_mm[0]) < _MIN_LENGTH_MM:
        raise InputError(
            f"The two points are less than {_MIN_LENGTH_MM:.0f} mm apart",
            code="invalid_value",
            remedy="choose one point at each end of the duct",
            parameter="end_mm",
        )
    crop = crop_volume(image, get_enclosing_box(image.grid, end_points_mm, DUCT_MARGIN_MM))
    smoothed = clip_and_smooth(crop, 0.5)
    centerline_mm = _smooth_path(_find_minimal_path(smoothed, end_points_mm))
    for _ in range(2):
        centers_mm, _, _ = _measure_cross_sections(smoothed, centerline_mm)
        centerline_mm = _smooth_path(centers_mm)
    _, calibres_mm, is_visible = _measure_cross_sections(smoothed, centerline_mm)
    if is_visible.mean() < _MIN_VISIBLE_FRACTION:
        raise InputError(
            f"There is no visible duct between the points ({is_visible.mean():.0%} of the path has a lumen)",
            code="no_duct",
            remedy="choose two points in the same visible part of the duct, or enter its calibre manually",
            parameter="end_mm",
        )
    distances_mm = _compute_arc_lengths(centerline_mm)
    calibres_mm = np.interp(distances_mm, distances_mm[is_visible], calibres_mm[is_visible])
    calibres_mm = ndimage.uniform_filter1d(ndimage.median_filter(calibres_mm, 7, mode="mirror"), 3)
    mask = _rasterize_tube(crop.grid, centerline_mm, calibres_mm / 2)
    return DuctTrace(mask, centerline_mm, distances_mm, calibres_mm, float(calibres_mm.max()))


def _find_minimal_path(image: Volume, end_points_mm: Array) -> Array:
    """Return the cheapest path, where dark, wide fluid that does not touch fat is cheap."""
    from skimage.graph import MCP_Geometric

    grid = make_isotropic_grid(image.grid, 0.9, _MAX_VOXEL_COUNT)
    values = ndimage.gaussian_filter(resample_linear(image, grid), 0.6)
    likeness = np.interp(values, (FAT_LIMIT_HU, -5, 20, 110), (0, 1, 1, 0))
    likeness[ndimage.minimum_filter(values, 3) < FAT_LIMIT_HU] = 0
    depth_mm = np.minimum(compute_depth(likeness > 0.55, grid.spacing_mm), 3)
    graph = MCP_Geometric(1 / (0.1 + likeness + 0.15 * depth_mm) ** 3)
    start_index, end_index = (get_nearest_index(grid, point_mm) for point_mm in end_points_mm)
    graph.find_costs([start_index], [end_index])
    return grid.to_patient(graph.traceback(end_index))


def _compute_arc_lengths(path_mm: Array) -> Array:
    return np.concatenate([[0], np.linalg.norm(np.diff(path_mm, axis=0), axis=1).cumsum()])


def _smooth_path(path_mm: Array) -> Array:
    """Smooth `path_mm` without shortening it, and resample it at even steps."""
    padding = 6
    padded_mm = np.pad(path_mm, ((padding, padding), (0, 0)), "reflect", reflect_type="odd")
    path_mm = ndimage.gaussian_filter1d(padded_mm, 2.0, axis=0, mode="nearest")[padding:-padding]
    arc_lengths_mm = _compute_arc_lengths(path_mm)
    steps_mm = np.linspace(0, arc_lengths_mm[-1], int(arc_lengths_mm[-1] / _STEP_MM) + 2)
    return np.stack([np.interp(steps_mm, arc_lengths_mm, coordinates) for coordinates in path_mm.T], 1)


def _measure_cross_sections(image: Volume, centerline_mm: Array) -> tuple[Array, Array, Array]:
    """Return the centre and full width at half maximum of each cross-section, and whether it has a lumen."""
    tangents = np.gradient(centerline_mm, axis=0)
    normal_planes = np.linalg.svd(tangents[:, None])[2][:, 1:]
    angles = np.arange(2 * _DIAMETER_COUNT) * np.pi / _DIAMETER_COUNT
    directions = np.stack([np.cos(angles), np.sin(angles)], 1) @ normal_planes
    positions_mm = centerline_mm[:, None, None] + directions[:, :, None] * _RAY_OFFSETS_MM[:, None]
    profiles = sample_volume(image, positions_mm)
    lumen_hu = ndimage.uniform_filter1d(profiles[:, 0, 0], 3)[:, None, None]
    rises_hu = profiles - lumen_hu

    # A ray leaves the lumen for parenchyma or for fat, whose level is the extreme within the next 2.5 mm.
    exit_indices = (np.abs(rises_hu) > _MIN_CONTRAST_HU).argmax(2)[..., None]
    exits_mm = _RAY_OFFSETS_MM[exit_indices]
    signs = np.sign(np.take_along_axis(rises_hu, exit_indices, 2))
    contrasts_hu = np.where(exits_mm + 2.5 >= _RAY_OFFSETS_MM, signs * rises_hu, 0).max(2)
    half_maxima_hu = (
        np.maximum(np.minimum(contrasts_hu, np.median(contrasts_hu, 1, keepdims=True)), _MIN_CONTRAST_HU) / 2
    )
    is_past_edge = np.abs(rises_hu) > half_maxima_hu[..., None]
    is_past_edge[..., -1] = True
    radii_mm = np.maximum(_RAY_OFFSETS_MM[is_past_edge.argmax(2)] - _RAY_OFFSETS_MM[1] / 2, 0)

    # Thick slices widen a duct along z, and a ray may enter a branch, so the narrower diameters count.
    calibres_mm = np.quantile(radii_mm[:, :_DIAMETER_COUNT] + radii_mm[:, _DIAMETER_COUNT:], 0.4, axis=1)
    is_fluid = (lumen_hu.ravel() > _LUMEN_RANGE_HU[0]) & (lumen_hu.ravel() < _LUMEN_RANGE_HU[1])
    # The interface between gland and fat also passes through the attenuation of fluid, but has no plateau.
    plateaus_mm = (exits_mm[:, :_DIAMETER_COUNT] + exits_mm[:, _DIAMETER_COUNT:]).min((1, 2))
    is_lumen = ((signs > 0).mean((1, 2)) > 0.7) | (plateaus_mm >= _MIN_PLATEAU_MM)
    is_visible = is_fluid & is_lumen & (np.quantile(contrasts_hu, 0.3, axis=1) > _MIN_CONTRAST_HU)
    bounded_radii_mm = np.minimum(radii_mm, calibres_mm[:, None]) * is_visible[:, None]
    centers_mm = centerline_mm + 2 * (bounded_radii_mm[..., None] * directions).mean(1)
    return centers_mm, calibres_mm, is_visible


def _rasterize_tube(grid: Grid, centerline_mm: Array, radii_mm: Array) -> Volume:
    """Return the voxels of `grid` within `radii_mm` of the centreline, and those that it passes through."""
    grid = grid.crop(get_enclosing_box(grid, centerline_mm, radii_mm.max()))
    positions_mm = grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, -1))
    distances_mm, nearest = KDTree(centerline_mm).query(positions_mm, distance_upper_bound=radii_mm.max())
    mask = distances_mm <= np.append(radii_mm, 0)[nearest]
    for point_mm in centerline_mm:
        mask[get_nearest_index(grid, point_mm)] = True
    return crop_mask(Volume(mask, grid))
