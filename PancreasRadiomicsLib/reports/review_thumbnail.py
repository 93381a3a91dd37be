"""Draw one case for the contact sheet: two slices with contours, and two projections of the masks.

Every view has the same scale, so that a mask of the wrong size stands out among the others.
"""

import base64
import io
from collections.abc import Mapping

import numpy as np
from PIL import Image

from ..images.case import CasePhase
from ..images.geometry import Array, Grid, Patch
from ..images.masks import merge_patches

VIEW_PIXELS = 220
FIELD_OF_VIEW_MM = 220.0
#: In drawing order, so that a later role covers an earlier one.
ROLE_COLOURS = {
    "roi": (230, 230, 230),
    "pancreas": (240, 160, 0),
    "bile_duct": (0, 190, 130),
    "duct": (245, 235, 70),
    "lesion": (80, 180, 245),
    "nodule": (240, 110, 180),
}
_WINDOW_HU = (-160, 240)
#: The LPS directions of a view's columns and rows in radiological convention, by the array axis normal to it.
_VIEW_AXES = {0: ((1, 0, 0), (0, 1, 0)), 1: ((1, 0, 0), (0, 0, -1))}
#: A projection reaches about two thirds of its full brightness at this thickness.
_PROJECTION_DEPTH_MM = 12.0


def draw_thumbnail(phase: CasePhase, full_image: Patch | None) -> str:
    """Return the base64 JPEG of the four views. `full_image` is the whole CT on `phase.grid`, if any."""
    order = phase.grid.get_lps_order()
    image = None if full_image is None else phase.grid.reorder_patch(full_image, order)
    phase = phase.to_lps_order()
    masks = {
        role: phase.masks[role]
        for role in ROLE_COLOURS
        if role in phase.masks and phase.masks[role].array.size
    }
    union = merge_patches(masks.values())
    focus = masks.get("lesion", union)
    centre = np.add(union.box.start, union.box.stop) / 2 - 0.5
    slices = []
    projections = []
    for axis in _VIEW_AXES:
        # The slice through the largest cross-section of the lesion, or else of the gland.
        areas = focus.array.sum(axis=tuple({0, 1, 2} - {axis}))
        view_centre = centre.copy()
        view_centre[axis] = focus.start[axis] + areas.argmax()
        indices = _compute_view_indices(phase.grid, view_centre, axis)
        slices.append(_draw_slice(image, masks, indices))
        projections.append(_draw_projection(masks, indices, axis, phase.grid.spacing_mm[axis]))
    content = io.BytesIO()
    Image.fromarray(np.hstack([*slices, *projections])).save(content, "JPEG", quality=75, subsampling=0)
    return base64.b64encode(content.getvalue()).decode("ascii")


def _compute_view_indices(grid: Grid, centre: Array, axis: int) -> Array:
    """Return the index of the nearest voxel for each pixel of a view, shape (rows, columns, 3)."""
    offsets_mm = (np.arange(VIEW_PIXELS) - (VIEW_PIXELS - 1) / 2) * FIELD_OF_VIEW_MM / VIEW_PIXELS
    column_direction, row_direction = _VIEW_AXES[axis]
    positions_mm = np.outer(offsets_mm, row_direction)[:, None] + np.outer(offsets_mm, column_direction)
    return np.floor(grid.to_index(positions_mm + grid.to_patient(centre)) + 0.5).astype(int)


def _sample_patch(patch: Patch, indices: Array, fill_value: float) -> Array:
    local_indices = indices - patch.start
    inside = ((local_indices >= 0) & (local_indices < patch.array.shape)).all(axis=-1)
    values = np.full(inside.shape, fill_value, np.float32)
    values[inside] = patch.array[tuple(local_indices[inside].T)]
    return values


def _draw_slice(image: Patch | None, masks: Mapping[str, Patch], indices: Array) -> Array:
    pixels = np.zeros((*indices.shape[:2], 3), np.uint8)
    if image is not None:
        values_hu = np.nan_to_num(_sample_patch(image, indices, _WINDOW_HU[0]))
        pixels[:] = np.interp(values_hu, _WINDOW_HU, (0, 255))[..., None]
    for role, mask in masks.items():
        inside = _sample_patch(mask, indices, 0) > 0
        if image is not None:
            padded = np.pad(inside, 1)
            inside &= ~(padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:])
        pixels[inside] = ROLE_COLOURS[role]
    pixels[:, -1] = 255
    return pixels


def _draw_projection(masks: Mapping[str, Patch], indices: Array, axis: int, spacing_mm: float) -> Array:
    """Draw each mask with an opacity that grows with its thickness along `axis`."""
    pixels = np.zeros((*indices.shape[:2], 3))
    plane_indices = indices.copy()
    for role, mask in masks.items():
        plane_indices[..., axis] = mask.start[axis]
        thickness = Patch(mask.array.sum(axis=axis, keepdims=True) * spacing_mm, mask.start)
        thickness_mm = _sample_patch(thickness, plane_indices, 0)[..., None]
        opacity = np.where(thickness_mm > 0, 1 - 0.75 * np.exp(-thickness_mm / _PROJECTION_DEPTH_MM), 0)
        pixels += opacity * (ROLE_COLOURS[role] - pixels)
    pixels[:, -1] = 255
    return pixels.astype(np.uint8)
