"""The work that the variants of one region share."""

import numpy as np

from ..images.geometry import Patch, Vector
from ..protocol.catalogue import get_feature_class
from ..protocol.settings import Protocol
from .interpolation import Footprint, SplineCache
from .kernels.row_intervals import RowIntervals
from .kernels.voxel_layout import VoxelLayout


class RegionCache:
    """The last mask's layout, and the image's spline coefficients. It lives for one region of one case."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self._layout: VoxelLayout | None = None
        self._layout_mask: Patch | None = None
        self.splines = SplineCache()

    def get_layout(self, mask: Patch) -> VoxelLayout:
        """Return the layout of `mask.box.pad(1)`. Noise and most shifts leave it the same."""
        last_mask = self._layout_mask
        if self._layout is None or last_mask is None or not _have_equal_arrays(mask, last_mask):
            self._layout = None  # Its memory is freed before the next is allocated.
            textures = map(self._protocol.get_texture, self._protocol.features)
            max_distance = max(max(texture.distances) for texture in textures)
            self._layout = VoxelLayout(mask.take(mask.box.pad(1)), max_distance)
        self._layout_mask = mask
        return self._layout

    def get_footprint(self, mask: Patch, spacing_mm: Vector) -> Footprint | None:
        """Return the voxels around `mask` that the protocol reads, or None if it may read its whole box."""
        protocol = self._protocol
        if (
            protocol.preprocessing.rounding != "none"
            or protocol.preprocessing.resegment_sd
            or not all(settings.is_local for settings in protocol.filters)
            or any(get_feature_class(name).requires_array for name in protocol.class_names)
        ):
            return None
        margins = protocol.get_margin_voxels(spacing_mm).tolist()
        intervals = RowIntervals(self.get_layout(mask), [2 * margin + 1 for margin in margins])
        for axis in range(3):
            intervals.dilate(axis)
        return Footprint(intervals, mask.box.pad(1).pad(margins).start)


def _have_equal_arrays(first: Patch, second: Patch) -> bool:
    return first is second or np.array_equal(first.array, second.array)
