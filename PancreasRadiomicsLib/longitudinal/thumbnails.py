"""Axial thumbnails of lesions, at a fixed scale so that visits can be compared side by side."""

import base64
import io

import numpy as np
from PIL import Image
from scipy import ndimage

from ..images.case import CasePhase
from ..images.geometry import Box, Patch

FIELD_OF_VIEW_MM = 100.0
_SIZE_PIXELS = 160
_WINDOW_HU = (-140.0, 260.0)
#: A PNG palette of 63 grey levels, followed by the colour of the contour.
_GRAY_LEVEL_COUNT = 63
_PALETTE = [*np.repeat(np.linspace(0, 255, _GRAY_LEVEL_COUNT).astype(int), 3).tolist(), 240, 228, 66]


def create_lesion_thumbnail(case_phase: CasePhase, mask: Patch) -> str:
    """Return a base64-encoded PNG of the largest axial slice of `mask`. `case_phase` is in LPS order."""
    slice_index = int(np.count_nonzero(mask.array, axis=(1, 2)).argmax())
    centre = np.argwhere(mask.array[slice_index]).mean(axis=0) + mask.start[1:]
    offsets_mm = np.linspace(-FIELD_OF_VIEW_MM / 2, FIELD_OF_VIEW_MM / 2, _SIZE_PIXELS)
    rows, columns = (centre[axis] + offsets_mm / case_phase.grid.spacing_mm[axis + 1] for axis in range(2))
    k = mask.start[0] + slice_index
    box = Box.from_bounds((k, rows[0] - 2, columns[0] - 2), (k + 1, rows[-1] + 2, columns[-1] + 2))
    coordinates = np.meshgrid(rows - box.start[1], columns - box.start[2], indexing="ij")

    def sample_plane(patch: Patch) -> np.ndarray:
        return ndimage.map_coordinates(patch.take(box)[0].astype(float), coordinates, order=1)

    is_inside = sample_plane(mask) >= 0.5
    levels = is_inside * (_GRAY_LEVEL_COUNT / 3)
    if case_phase.image is not None:
        plane = case_phase.image.crop(box)
        windowed = np.interp(np.nan_to_num(plane.array), _WINDOW_HU, (0, _GRAY_LEVEL_COUNT - 1))
        levels = sample_plane(Patch(windowed, plane.start))
    pixels = np.rint(levels).astype(np.uint8)
    pixels[ndimage.binary_dilation(is_inside) & ~is_inside] = _GRAY_LEVEL_COUNT
    image = Image.fromarray(pixels)
    image.putpalette(_PALETTE)
    png = io.BytesIO()
    image.save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode("ascii")
