"""Compute the feature classes of one preprocessed region."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from itertools import batched, chain
from typing import Any

import numpy as np

from ..images.geometry import Array, Box, Patch
from ..protocol.catalogue import get_feature_class
from ..protocol.filter_base import Filter
from ..protocol.settings import FeatureSet, Protocol
from ..results import Undefined
from .filters import get_filter_module
from .kernels.threads import Job, get_thread_count, run_in_thread_pool
from .kernels.voxel_layout import VoxelLayout
from .preprocessing import PreparedRegion
from .sample import FeatureValues, RegionSample

#: With fewer voxels than this for each, threads only wait for the GIL.
MIN_VOXELS_PER_THREAD = 16000
#: One thread computes each class for a batch of images in turn, while that class's code is in the processor's
#: caches. A batch holds at most this many values.
_BATCH_VOXELS = 1_000_000
NO_IMAGE = np.empty((0, 0, 0))
_NONFINITE_IMAGE = Undefined("nonfinite_image", "the image has values that are not numbers near the region")


@dataclass
class RegionResult:
    """A region's values by (image, class), and the number of grey levels that its original image occupies."""

    values: dict[tuple[str, str], FeatureValues | Undefined] = field(default_factory=dict)
    occupied_level_count: int | None = None


@cache
def import_function(reference: str) -> Callable[..., Any]:
    """Import a class's `function` or `map_function`, which is `module:name` within this package."""
    module_name, function_name = reference.split(":")
    return getattr(import_module(f".{module_name}", __package__), function_name)


@cache
def get_class_function(class_name: str) -> Callable[..., FeatureValues]:
    """Import the function that computes a feature class."""
    return import_function(get_feature_class(class_name).function)


def get_relative_morphological_mask(region: PreparedRegion, box: Box) -> Patch | None:
    """Return `RegionSample.morphological_mask` for a sample that covers `box`."""
    mask = region.morphological_mask
    if mask is region.mask:
        return None
    return Patch(mask.array, mask.box.translate(np.negative(box.start)).start)


def extract_region(
    region: PreparedRegion,
    layout: VoxelLayout,
    feature_sets: Sequence[FeatureSet],
    protocol: Protocol,
    bin_widths: Sequence[float | None],
    concurrent_jobs: Sequence[Job] = (),
) -> list[RegionResult]:
    """Compute all but the `outlines` classes for each bin width. None is the protocol's own discretisation.

    Each filtered image is computed once, and so is everything that does not depend on grey levels.
    `layout` is that of the mask's box, padded by 1. `concurrent_jobs` run in the same thread pool.
    """
    extraction = _RegionExtraction(region, layout, protocol, bin_widths)
    job_groups = [group for feature_set in feature_sets for group in extraction.iter_job_groups(feature_set)]
    run_in_thread_pool([concurrent_jobs, *job_groups], extraction.thread_count)
    return extraction.results


class _RegionExtraction:
    def __init__(
        self,
        region: PreparedRegion,
        layout: VoxelLayout,
        protocol: Protocol,
        bin_widths: Sequence[float | None],
    ) -> None:
        self._region = region
        self._protocol = protocol
        self._bin_widths = bin_widths
        self._box = region.mask.box.pad(1)
        self._morphological_mask = get_relative_morphological_mask(region, self._box)
        self.layout = layout
        self.thread_count = min(get_thread_count(), layout.voxel_count // MIN_VOXELS_PER_THREAD)
        self.results = [RegionResult() for _ in bin_widths]

    def iter_job_groups(self, feature_set: FeatureSet) -> Iterator[Iterable[Job]]:
        """Yield independent groups of jobs: those of no filtered image, then those of each filter."""
        region_classes = feature_set.get_classes_by_input("mask", "prepared")
        yield [partial(self._compute_region_class, feature_set, name) for name in region_classes]
        if not (class_names := feature_set.get_classes_by_input("image")):
            return
        requires_array = any(get_feature_class(name).requires_array for name in class_names)
        groups = [
            self._iter_samples(feature_set, settings, requires_array) for settings in feature_set.filters
        ]
        batch_size = 1
        if self.thread_count <= 1 and not requires_array:
            groups = [chain.from_iterable(groups)]
            batch_size = max(_BATCH_VOXELS // self.layout.voxel_count, 1)
        for samples in groups:
            batches = batched(samples, batch_size)
            yield (partial(self._compute_image_classes, batch, class_names) for batch in batches)

    def _iter_samples(
        self, feature_set: FeatureSet, settings: Filter, requires_array: bool
    ) -> Iterator[RegionSample]:
        """Yield one sample per filtered image. Filtering is lazy, to bound peak memory."""
        images = self._iter_filtered_images(settings, requires_array)
        for image_name, (image, values) in zip(settings.get_image_names(), images, strict=True):
            yield self._make_sample(feature_set, self.layout, image, values, image_name)

    def _iter_filtered_images(self, settings: Filter, requires_array: bool) -> Iterator[tuple[Array, Array]]:
        """Yield each image's array, which may be empty unless it is required, and the region's values."""
        module = get_filter_module(settings)
        image = self._region.image
        spacing_mm = self._region.grid.spacing_mm
        if not requires_array and hasattr(module, "filter_region"):
            for values in module.filter_region(image, self.layout, self._box.start, spacing_mm, settings):
                yield NO_IMAGE, values
        else:
            for array in module.filter_box(image, self._box, spacing_mm, settings):
                array = np.ascontiguousarray(array, np.float64)
                yield array, array[self.layout.mask]

    def _make_sample(
        self,
        feature_set: FeatureSet,
        layout: VoxelLayout,
        image: Array = NO_IMAGE,
        values: Array | None = None,
        image_name: str = "original",
    ) -> RegionSample:
        return RegionSample(
            image,
            layout.mask,
            self._region.grid.spacing_mm,
            self._protocol,
            self._protocol.get_texture(feature_set),
            feature_set.selected_features,
            image_name=image_name,
            morphological_mask=self._morphological_mask if layout is self.layout else None,
            layout=layout,
            values=values,
        )

    def _compute_region_class(self, feature_set: FeatureSet, class_name: str) -> None:
        function = get_class_function(class_name)
        if get_feature_class(class_name).input != "mask":
            values = function(self._region)
        else:
            mask = self._region.morphological_mask
            layout = self.layout if mask is self._region.mask else VoxelLayout(mask.take(mask.box.pad(1)))
            key = (class_name, self._protocol.features.index(feature_set), self._region.grid.spacing_mm)
            if key not in layout.cache:  # Variants with equal masks share their layout.
                layout.cache[key] = function(self._make_sample(feature_set, layout))
            values = layout.cache[key]
        self._store_for_all_widths("original", class_name, values)

    def _compute_image_classes(self, batch: Sequence[RegionSample], class_names: list[str]) -> None:
        samples = []
        for sample in batch:
            if math.isfinite(sample.summary.mean):
                samples.append(sample)
            else:
                for name in class_names:
                    self._store_for_all_widths(sample.image_name, name, _NONFINITE_IMAGE)
        discretised_classes = [name for name in class_names if get_feature_class(name).uses_levels]
        for name in class_names:
            for sample in () if name in discretised_classes else samples:
                self._store_for_all_widths(sample.image_name, name, get_class_function(name)(sample))
        for bin_width, result in zip(self._bin_widths, self.results, strict=True):
            binned_samples = samples
            if bin_width is not None and samples:
                texture = replace(samples[0].texture, bin_width=bin_width, bin_count=None)
                binned_samples = [sample.with_texture(texture) for sample in samples]
            for name in discretised_classes:
                function = get_class_function(name)
                for sample in binned_samples:
                    result.values[sample.image_name, name] = function(sample)
            for sample in binned_samples:
                if sample.image_name == "original" and discretised_classes and sample.is_discretised:
                    result.occupied_level_count = int(np.count_nonzero(sample.levels.histogram))

    def _store_for_all_widths(
        self, image_name: str, class_name: str, values: FeatureValues | Undefined
    ) -> None:
        for result in self.results:
            result.values[image_name, class_name] = values
