"""The argument and the result of a feature class's function."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ..images.geometry import Array, Patch, Vector
from ..protocol.settings import Protocol, TextureSettings
from ..results import Undefined
from .kernels.jit import jit_short_kernel
from .kernels.order_statistics import IntensitySummary, summarise_intensities
from .kernels.voxel_layout import VoxelLayout
from .matrices.gray_levels import GrayLevels, discretise

#: Each feature's value, or the reason why it has none.
FeatureValues = Mapping[str, float | Undefined]


class RegionSample:
    """One filtered image of one region.

    Attributes
    ----------
    image, mask
        C-contiguous float64 and non-empty boolean arrays that cover the region's bounding box with a margin
        of at least one voxel. Outside the CT, the image repeats its last voxel. Unless a class
        `requires_array`, the engine passes in `values` and may leave `image` empty.
    requested_features
        The features of each class that the protocol lists, or None for all. A class may omit the others.
    image_name
        The filtered image's name in columns.
    morphological_mask
        The mask before resegmentation, with `start` relative to `mask[0, 0, 0]`. None if it equals `mask`.
    shared_values
        Results by class that hold for every discretisation of this image.
    """

    def __init__(
        self,
        image: Array,
        mask: Array,
        spacing_mm: Vector,
        protocol: Protocol,
        texture: TextureSettings,
        requested_features: Mapping[str, tuple[str, ...]] | None = None,
        *,
        image_name: str = "original",
        morphological_mask: Patch | None = None,
        layout: VoxelLayout | None = None,
        values: Array | None = None,
    ) -> None:
        self.image = image
        self.mask = mask
        self.spacing_mm = spacing_mm
        self.protocol = protocol
        self.texture = texture
        self.requested_features = requested_features
        self.image_name = image_name
        self.morphological_mask = morphological_mask
        self.shared_values: dict[str, FeatureValues] = {}
        self._layout = layout
        self._values = values
        self._levels: GrayLevels | None = None

    def is_requested(self, class_name: str, *features: str) -> bool:
        """Return whether the protocol lists any of `features` of the class."""
        if self.requested_features is None:
            return True
        return any(map(self.requested_features.get(class_name, ()).__contains__, features))

    @property
    def layout(self) -> VoxelLayout:
        if self._layout is None:
            self._layout = VoxelLayout(self.mask, max(self.texture.distances))
        return self._layout

    @property
    def values(self) -> Array:
        """The intensities of the region's voxels, in raster order."""
        if self._values is None:
            self._values = self.image[self.mask]
        return self._values

    @cached_property
    def summary(self) -> IntensitySummary:
        return summarise_intensities(self.values)

    @property
    def levels(self) -> GrayLevels:
        """The region's grey levels, and the texture matrices computed from them."""
        if self._levels is None:
            self._levels = discretise(self.values, self.summary, self.layout, self.texture)
        return self._levels

    @property
    def is_discretised(self) -> bool:
        """Whether any class has used `levels`."""
        return self._levels is not None

    def with_texture(self, texture: TextureSettings) -> "RegionSample":
        """Return a sample of the same image with other texture settings. It shares what does not change."""
        sample = self._copy(texture, self.requested_features, self.values)
        sample.summary = self.summary
        sample.shared_values = self.shared_values
        return sample

    def with_levels(self, levels: Array, texture: TextureSettings) -> "RegionSample":
        """Return a sample whose values and grey levels are both `levels`, with no optional features."""
        sample = self._copy(texture, {}, levels)
        sample._levels = GrayLevels.from_levels(levels, self.layout, texture)
        return sample

    def _copy(
        self,
        texture: TextureSettings,
        requested_features: Mapping[str, tuple[str, ...]] | None,
        values: Array,
    ) -> "RegionSample":
        return RegionSample(
            self.image,
            self.mask,
            self.spacing_mm,
            self.protocol,
            texture,
            requested_features,
            image_name=self.image_name,
            morphological_mask=self.morphological_mask,
            layout=self.layout,
            values=values,
        )


def compute_column_nanmeans(
    feature_names: Sequence[str],
    table: Array,
    undefined: Undefined,
    texture: TextureSettings,
    fallback_values: Mapping[str, float] | None = None,
) -> dict[str, float | Undefined]:
    """Average each column of `table`, ignoring NaN. A column with no number gets `undefined`.

    `fallback_values` are PyRadiomics' substitutes for undefined values, used if `texture` asks for them.
    """
    if fallback_values and texture.undefined == "pyradiomics":
        fallback_row = [fallback_values.get(name, np.nan) for name in feature_names]
        table = np.where(np.isnan(table), fallback_row, table)
    if len(table) == 1:
        means = table[0].tolist()
    else:
        row = np.empty(table.shape[1])
        _compute_nanmeans(np.ascontiguousarray(table, np.float64), row)
        means = row.tolist()
    items = zip(feature_names, means, strict=True)
    if math.isfinite(sum(means)):
        return dict(items)
    return {name: undefined if math.isnan(mean) else mean for name, mean in items}


@jit_short_kernel
def _compute_nanmeans(table: Array, means: Array) -> None:
    for column in range(means.size):
        total = count = 0.0
        for row in range(table.shape[0]):
            if not math.isnan(table[row, column]):
                total += table[row, column]
                count += 1
        means[column] = total / count
