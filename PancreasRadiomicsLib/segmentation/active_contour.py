"""An active contour that starts from an existing mask. Phases are in LPS order.

On each axial slice, the contour moves one pixel at a time: outward over pixels that resemble the region
and inward over those that do not, while curvature keeps it smooth. A pixel resembles the region if it lies in
a window of HU that ends between the region and the brighter tissue around it, and between the region and the
darker tissue, since a cyst may border on both enhancing gland and fat. A restoring force proportional to the
displacement holds the contour where the image has no edge.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..errors import InputError, Parameter
from ..images.case import CasePhase
from ..images.geometry import Array, Patch, Vector
from ..images.masks import merge_patches
from ..images.regions import build_region_mask
from ..protocol.perturbations import MAX_CONTOUR_MOVE_MM
from .signed_distance import compute_band_distances, compute_signed_distance

#: `refine_mask` searches for the edge up to this distance from the mask.
MAX_SEARCH_MM = 12.0
_SEARCH_STEP_MM = 1.5
#: `refine_mask` lets the contour deviate from the mean distance of the edge by this much, plus a fraction of
#: that distance, since a mask that is far too small is usually off-centre too.
_MIN_MOVE_MM = 2.0
_MOVE_PER_EDGE_DISTANCE = 0.9
#: There is no edge if more than this fraction of every shell around the mask resembles the region.
_MAX_SIMILAR_FRACTION = 0.6
#: A mask is already on an edge if the gradient along it is this fraction of that along the refined contour.
_MIN_RELATIVE_EDGE_STRENGTH = 0.9
_SMOOTHING_PIXELS = 0.7
#: The window extends at least this many of the region's standard deviations from its median.
_MIN_WINDOW_SDS = 2.0
#: The weight of the curvature term, relative to the intensity term, which runs from -1 to 1.
_CURVATURE_WEIGHT = 0.5
_SD_PER_MAD = 1.4826


class _Window(NamedTuple):
    """The median of a region's values, and the half-width of their range."""

    median: float
    half_width: float


@dataclass(frozen=True, eq=False)
class _Band:
    """The pixels that a contour may cross, and all else about one mask that no `edge_side` changes."""

    mask: Array
    image: Array
    pixel_mm: Vector
    #: The flat index, the signed distance as a fraction of `max_move_mm`, and the smoothed value of each.
    indices: Array
    displacements: Array
    values: Array
    window: _Window | None
    surrounding_values: Array


class ContourEvolver:
    """Moves the masks of `roles` in-plane by up to `max_move_mm`. A lesion includes its nodule.

    Consecutive calls on the same voxels share the distances and the smoothing.
    """

    def __init__(self, roles: Iterable[str], max_move_mm: float) -> None:
        self._roles = tuple(roles)
        self._max_move_mm = max_move_mm
        self._bands: dict[str, _Band] = {}

    def evolve_masks(self, case_phase: CasePhase, edge_side: int = 0) -> dict[str, Patch]:
        """Return all the phase's masks, with those of `roles` moved.

        Parameters
        ----------
        edge_side
            0 stops the contour at 50% of an edge's contrast. -1 stops it at 20%, and moves it inward by a
            third of `max_move_mm` where there is no edge. 1 stops it at 80%, and moves it outward by as much.
        """
        image = _get_image(case_phase)
        pixel_mm = case_phase.grid.spacing_mm[1:]
        margin = (0, *(np.ceil(self._max_move_mm / np.array(pixel_mm)).astype(int) + 3).tolist())
        masks = dict(case_phase.masks)
        for role in self._roles:
            mask = _build_role_mask(case_phase, role)
            if mask is None or not mask.array.size:
                continue
            box = mask.box.pad(margin)
            initial = mask.take(box)
            band = self._get_band(role, initial, image.take(box, "edge"), pixel_mm)
            similarity = _compute_similarity(
                band.values, band.window, band.surrounding_values, 0.5 + 0.3 * edge_side
            )
            similarity[(_merge_ducts(case_phase).take(box) & ~initial).take(band.indices)] = -1
            evolved = _evolve_contours(
                initial, band.indices, similarity - (band.displacements - edge_side / 3)
            )
            masks[role] = Patch(evolved, box.start).crop(case_phase.grid.box).crop_to_nonzero()
        return masks

    def _get_band(self, role: str, mask: Array, image: Array, pixel_mm: Vector) -> _Band:
        band = self._bands.get(role)
        is_same_mask = band is not None and band.pixel_mm == pixel_mm and np.array_equal(band.mask, mask)
        if band is None or not is_same_mask or not np.array_equal(band.image, image):
            band = self._bands[role] = _build_band(mask, image, pixel_mm, self._max_move_mm)
        return band


def _build_band(mask: Array, image: Array, pixel_mm: Vector, max_move_mm: float) -> _Band:
    width_mm = max(max_move_mm, *pixel_mm)
    indices, distances_mm = compute_band_distances(mask, pixel_mm, width_mm)
    smoothed = _smooth_slices(image)
    values = smoothed.take(indices)
    displacements = distances_mm / max_move_mm
    is_movable = np.abs(displacements) < 1
    return _Band(
        mask=mask,
        image=image,
        pixel_mm=pixel_mm,
        indices=indices[is_movable],
        displacements=displacements[is_movable],
        values=values[is_movable],
        window=_compute_window(smoothed[mask]),
        surrounding_values=values[(distances_mm > 0) & (distances_mm <= width_mm)],
    )


def refine_mask(case_phase: CasePhase, role: str) -> Patch:
    """Move an approximate mask to the edge in the image, in 3D, if that is within `MAX_SEARCH_MM`.

    The mask's core defines the region's intensities. The distance at which shells around the mask stop
    resembling it decides how far the contour may move, so an accurate mask cannot leak far. If the mask is
    already on an edge, the brighter voxels inside it are retained, since they are a cyst's enhancing wall,
    septa and nodules.

    Raises
    ------
    InputError
        If `role` has no mask, or the image has no edge around it.
    """
    image = _get_image(case_phase)
    mask = _build_role_mask(case_phase, role)
    if mask is None or not mask.array.size:
        raise InputError(
            f"There is no {role} mask to refine",
            code="missing_input",
            remedy="segment the region approximately first",
            parameter="role",
            value=role,
        )
    spacing_mm = case_phase.grid.spacing_mm
    box = mask.box.pad(np.ceil(MAX_CONTOUR_MOVE_MM / np.array(spacing_mm))).intersect(image.box)
    initial = mask.take(box)
    values = _smooth_slices(image.take(box, "edge"))
    distances_mm = compute_signed_distance(initial, spacing_mm)
    core = initial & (distances_mm <= np.quantile(distances_mm[initial], 0.3))
    window = _compute_window(values[core])
    if window is None:
        raise _make_no_edge_error(role)
    edge_distance_mm = _find_edge_distance(
        np.abs(values - window.median) <= window.half_width, core, distances_mm, role
    )
    max_move_mm = _MIN_MOVE_MM + _MOVE_PER_EDGE_DISTANCE * abs(edge_distance_mm)
    surroundings = (distances_mm > edge_distance_mm) & (
        distances_mm <= edge_distance_mm + 2 * _SEARCH_STEP_MM
    )
    similarity = _compute_similarity(values, window, values[surroundings], 0.5)
    restoring_force = np.maximum((distances_mm - edge_distance_mm) / max_move_mm, -0.5)
    speed = similarity - restoring_force
    speed[_merge_ducts(case_phase).take(box) & ~initial] = -1
    # The contours evolve per slice, so they start from the favourable voxels that are connected to the core
    # in 3D. The opening removes the thin bridges that the curvature term would not cross.
    square = np.ones((1, 3, 3))
    start = ndimage.binary_propagation(
        core, mask=ndimage.binary_opening(speed > 0, square, iterations=2) | core
    )
    movable = np.flatnonzero(ndimage.binary_dilation(start, square, iterations=2))
    refined = _evolve_contours(start, movable, speed.ravel()[movable])
    if _measure_edge_strength(values, initial) >= _MIN_RELATIVE_EDGE_STRENGTH * _measure_edge_strength(
        values, refined
    ):
        refined |= initial & (values > np.median(values[core]))
    refined |= ndimage.binary_fill_holes(refined, square) & initial
    if not refined.any():
        raise _make_no_edge_error(role)
    return Patch(refined, box.start).crop_to_nonzero()


def _get_image(case_phase: CasePhase) -> Patch:
    if case_phase.image is None:
        raise InputError(
            "An active contour needs the CT",
            code="missing_input",
            remedy=("give it with ", Parameter("image"), ", and use a protocol that reads it"),
            parameter="image",
        )
    return case_phase.image


def _make_no_edge_error(role: str) -> InputError:
    return InputError(
        f"The image has no edge within {MAX_SEARCH_MM:g} mm around the {role} mask, which is unchanged",
        code="no_edge",
        remedy="paint closer to the boundary, or use a phase with more contrast",
        value=role,
    )


def _build_role_mask(case_phase: CasePhase, role: str) -> Patch | None:
    return build_region_mask("parenchyma" if role == "pancreas" else role, case_phase.masks, case_phase.grid)


def _merge_ducts(case_phase: CasePhase) -> Patch:
    """Return the ducts, which a contour must not enter: they have the intensity of a communicating cyst."""
    return merge_patches(case_phase.masks[role] for role in case_phase.masks.keys() & {"duct", "bile_duct"})


def _smooth_slices(image: Array) -> Array:
    return np.asarray(ndimage.gaussian_filter(image.astype(float), _SMOOTHING_PIXELS, axes=(1, 2)))


def _compute_window(region_values: Array) -> _Window | None:
    """Return the window of the finite `region_values`, or None if there are none."""
    values = region_values[np.isfinite(region_values)]
    if not values.size:
        return None
    median = float(np.median(values))
    return _Window(
        median, max(_MIN_WINDOW_SDS * _SD_PER_MAD * float(np.median(np.abs(values - median))), 1e-3)
    )


def _find_edge_distance(is_similar: Array, core: Array, distances_mm: Array, role: str) -> float:
    """Return the signed distance from the mask at which the resemblance to `core` has fallen halfway."""
    is_searched = ~core & (distances_mm < MAX_SEARCH_MM + _SEARCH_STEP_MM)
    shells, shell_indices = np.unique(distances_mm[is_searched] // _SEARCH_STEP_MM, return_inverse=True)
    fractions = np.bincount(shell_indices, is_similar[is_searched]) / np.bincount(shell_indices)
    if fractions.min(initial=1) > _MAX_SIMILAR_FRACTION:
        raise _make_no_edge_error(role)
    is_outside = fractions <= (is_similar[core].mean() + fractions.min()) / 2
    return float((shells[is_outside.argmax()] + 0.25) * _SEARCH_STEP_MM)


def _measure_edge_strength(values: Array, mask: Array) -> float:
    """Return the mean absolute difference of `values` across the in-plane boundary of `mask`, or 0."""
    differences = np.concatenate([np.diff(values, axis=axis)[np.diff(mask, axis=axis)] for axis in (1, 2)])
    return float(np.abs(differences).mean()) if differences.size else 0.0


def _compute_similarity(
    values: Array, window: _Window | None, surrounding_values: Array, contrast_fraction: float
) -> Array:
    """Score `values` from 1, near the region's median, through 0, at the window's limits, down to -1.

    Each limit lies at `contrast_fraction` of the way to the median of the brighter, or darker, surroundings.
    The scores fade to 0 if few of the surroundings differ from the region.
    """
    surrounding_values = surrounding_values[np.isfinite(surrounding_values)]
    if window is None or not surrounding_values.size:
        return np.zeros_like(values)
    median, half_width = window
    deviations = values - median
    outside = surrounding_values - median
    upper, lower = (
        max(half_width, float(np.median(contrasts)) * contrast_fraction) if contrasts.size else half_width
        for contrasts in (outside[outside > half_width], -outside[outside < -half_width])
    )
    edge_strength = np.clip(3 * np.mean(np.abs(outside) > half_width) - 0.5, 0, 1)
    scores = np.clip(2 * (1 - np.maximum(deviations / upper, -deviations / lower)), -1, 1)
    return np.where(np.isfinite(values), edge_strength * scores, 0)


def _evolve_contours(initial: Array, movable: Array, speeds: Array) -> Array:
    """Flip pixels on each slice's contour until the speed and the curvature are in balance.

    `movable` holds the flat indices of the pixels that may flip, and `speeds` has a value for each.

    A pixel becomes foreground if its speed, plus a term for the fraction of its 8 neighbours that are
    foreground, is positive. The pixels are updated in 4 sets, none of which contains two neighbours, so each
    step lowers an energy and the iteration ends.
    """
    mask = np.pad(initial, ((0, 0), (1, 1), (1, 1))).view(np.int8)
    k, j, i = np.unravel_index(movable, initial.shape)
    row_stride = mask.shape[2]
    indices = (k * mask.shape[1] + j + 1) * row_stride + i + 1
    speeds = np.clip(speeds, -1, 1)
    # The four face neighbours come first.
    row_steps, column_steps = np.array([[-1, 0, 0, 1, -1, -1, 1, 1], [0, -1, 1, 0, -1, 1, -1, 1]])[..., None]
    offsets = row_steps * row_stride + column_steps
    parities = 2 * (j & 1) + (i & 1)
    pixel_sets = [(indices[in_set], speeds[in_set]) for in_set in (parities == parity for parity in range(4))]
    labels = mask.ravel()
    # A pixel is visited if it is on the initial contour, and again whenever a neighbour has flipped.
    is_pending = np.zeros(len(labels), bool)
    for step in (1, row_stride):
        is_different = labels[step:] != labels[:-step]
        is_pending[step:] |= is_different
        is_pending[:-step] |= is_different
    has_changed = True
    while has_changed:
        has_changed = False
        for set_indices, set_speeds in pixel_sets:
            positions = np.flatnonzero(is_pending.take(set_indices))
            pixels = set_indices.take(positions)
            is_pending[pixels] = False
            neighbours = labels.take(pixels + offsets)
            old_labels = labels.take(pixels)
            is_on_contour = neighbours[:4].sum(axis=0, dtype=np.int8) != 4 * old_labels
            curvatures = neighbours.sum(axis=0, dtype=np.int8) / 4 - 1
            new_labels = set_speeds.take(positions) + _CURVATURE_WEIGHT * curvatures > 0
            flipped = pixels[is_on_contour & (new_labels != old_labels)]
            labels[flipped] ^= 1
            is_pending[flipped + offsets] = True
            has_changed |= flipped.size > 0
    return mask[:, 1:-1, 1:-1] > 0
