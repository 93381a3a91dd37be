"""The window around each voxel of a region.

A window is the part of the sample's mask within a radius along each axis. As in PyRadiomics' voxel mode, the
grey levels are those of the whole mask. Windows are processed in batches, to bound peak memory.

A class's `map_function` takes `Windows` and yields, for each batch in raster order, an array of each feature.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product

import numpy as np

from ...images.geometry import Array
from ..kernels.jit import jit_inplace_kernel
from ..kernels.threads import map_in_threads
from ..kernels.voxel_layout import VoxelLayout
from ..sample import RegionSample

type WindowValues = Mapping[str, Array]

#: The approximate number of voxels, or pairs of voxels, in the windows of one batch.
_BATCH_ENTRIES = 1 << 19


class Windows:
    """A sample in a frame whose margin holds every window.

    Attributes
    ----------
    centres
        A mask of the voxels that have a window, or None for every voxel of the sample.
    radii
        The radius along each array axis. It is 0 across slices under 2D and 2.5D aggregation.
    steps, offsets
        From a centre to each voxel of its window, as (k, j, i) and as a difference of position.
    """

    def __init__(self, sample: RegionSample, radius: int, centres: Array | None = None) -> None:
        self.sample = sample
        self.centres = centres
        self.layout = VoxelLayout(sample.mask, radius)
        self.radii = [0 if axis == sample.texture.flat_axis else radius for axis in range(3)]
        self.steps = np.array(list(product(*(range(-n, n + 1) for n in self.radii))))
        self.offsets = self.layout.get_offsets(self.steps)

    def with_sample(self, sample: RegionSample) -> "Windows":
        """Return the same centres' windows in another sample of the same mask."""
        return Windows(sample, self.layout.margin_voxels, self.centres)

    @cached_property
    def level_frame(self) -> Array:
        """The grey levels at their positions, and 0 outside the mask."""
        return self.make_frame(self.sample.levels.voxel_levels, 0)

    def make_frame(self, voxel_values: Array, fill_value: float) -> Array:
        """Put one value per voxel of the sample at its position."""
        frame = np.full(self.layout.frame.size, fill_value, voxel_values.dtype)
        frame[self.layout.positions] = voxel_values
        return frame

    def map_batches(
        self, function: Callable[[Array], WindowValues], entries_per_window: int
    ) -> Iterator[WindowValues]:
        """Call `function` with the positions of each batch of centres."""
        positions = self.layout.positions.astype(np.int64)
        if self.centres is not None:
            positions = positions[self.centres[self.sample.mask]]
        batch_size = max(_BATCH_ENTRIES // max(entries_per_window, 1), 1)
        return map_in_threads(function, np.split(positions, range(batch_size, positions.size, batch_size)))

    def substitute_fallbacks(
        self, names: Sequence[str], table: Array, fallback_values: Mapping[str, float]
    ) -> None:
        """Replace NaN in the named columns of `table` by PyRadiomics' values, if the protocol says so."""
        if self.sample.texture.undefined == "pyradiomics":
            for name, column in zip(names, table.T, strict=True):
                if name in fallback_values:
                    column[np.isnan(column)] = fallback_values[name]


def average_by_window(names: Sequence[str], table: Array, row_indices: Array) -> WindowValues:
    """Average, for each window, the rows of `table` that `row_indices` lists, ignoring NaN and index -1."""
    means = np.zeros((len(row_indices), len(names)))
    _average_rows(table, row_indices, np.zeros(len(names)), means)
    return dict(zip(names, means.T, strict=True))


@jit_inplace_kernel
def _average_rows(table: Array, row_indices: Array, counts: Array, means: Array) -> None:
    for window in range(row_indices.shape[0]):
        for matrix in range(row_indices.shape[1]):
            row = row_indices[window, matrix]
            for column in range(table.shape[1] if row >= 0 else 0):
                value = table[np.uint64(row), column]
                means[window, column] += 0.0 if math.isnan(value) else value
                counts[column] += 0.0 if math.isnan(value) else 1.0
        for column in range(table.shape[1]):
            means[window, column] /= counts[column]
            counts[column] = 0.0
