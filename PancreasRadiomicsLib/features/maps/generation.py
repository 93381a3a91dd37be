"""Compute a case's voxel-wise feature maps and filtered images."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ...errors import InputError, Parameter
from ...images.case import Case
from ...images.geometry import Array, Box, Volume
from ...protocol.catalogue import get_feature_class
from ...protocol.columns import FeatureColumn
from ...protocol.settings import Protocol
from ...results import ProgressCallback
from ..filters import apply_filter
from ..preprocessing import PreparedRegion, prepare_region
from ..region_extraction import get_relative_morphological_mask, import_function
from ..sample import RegionSample
from .selection import MapSource, select_maps
from .windows import Windows

#: The most voxels in all the maps of one call together, which is 1 GB.
MAX_MAP_VOXELS = 250_000_000
#: A filtered image is returned with this margin around the region's bounding box, for anatomical context.
FILTERED_IMAGE_MARGIN_VOXELS = 8
_PROGRESS_STEPS_PER_MAP = 100


def compute_feature_maps(
    case: Case, protocol: Protocol, features: Sequence[str] | None, progress: ProgressCallback | None = None
) -> dict[str, Volume]:
    """Compute the maps that `workflows.feature_maps.feature_maps` describes."""
    selections = select_maps(protocol, features)
    sources = dict(request for selection in selections for request in selection)
    regions = _prepare_regions(case, protocol, list(sources))
    for selection in selections:
        if not any(column[:2] in regions for column, _ in selection):
            raise InputError(
                f"There is no {' '.join(selection[0][0][:2]).strip()} to map",
                code="missing_input",
                remedy="segment it, give its segment a role, or request another region",
                parameter="features",
            )
    columns = [column for column in sources if column[:2] in regions]
    _check_total_size([_get_output_box(regions[column[:2]], column) for column in columns])
    groups: dict[tuple[tuple[str, str], MapSource], list[FeatureColumn]] = defaultdict(list)
    for column in columns:
        groups[column[:2], sources[column]].append(column)
    maps: dict[FeatureColumn, Volume] = {}

    def report_progress(partial_map_count: float) -> None:
        if progress:
            completed_steps = int(_PROGRESS_STEPS_PER_MAP * (len(maps) + partial_map_count))
            progress(completed_steps, _PROGRESS_STEPS_PER_MAP * len(columns), "maps")

    for (region_key, source), group in groups.items():
        maps.update(_iter_filtered_images(regions[region_key], group, source))
        maps.update(_iter_maps(regions[region_key], group, source, protocol, report_progress))
    report_progress(0)
    return {str(column): maps[column] for column in columns}


def _prepare_regions(
    case: Case, protocol: Protocol, columns: Sequence[FeatureColumn]
) -> dict[tuple[str, str], PreparedRegion]:
    """Preprocess each (phase, region) of `columns` that the case has."""
    margin = 0 if protocol.maps.masked else protocol.maps.radius_voxels
    if any(not column.feature_class for column in columns):
        margin = max(margin, FILTERED_IMAGE_MARGIN_VOXELS)
    regions = {}
    for phase, region in dict.fromkeys(column[:2] for column in columns):
        if phase in case.phases:
            prepared = prepare_region(
                case.phases[phase], region, protocol, phase=phase, extra_margin_voxels=margin
            )
            if prepared is not None:
                regions[phase, region] = prepared
    return regions


def _pad_within_image(region: PreparedRegion, margin_voxels: int) -> Box:
    assert region.image is not None
    return region.mask.box.pad(margin_voxels).intersect(region.image.box)


def _get_output_box(region: PreparedRegion, column: FeatureColumn) -> Box:
    return (
        region.mask.box if column.feature_class else _pad_within_image(region, FILTERED_IMAGE_MARGIN_VOXELS)
    )


def _check_total_size(boxes: Sequence[Box]) -> None:
    if sum(math.prod(box.shape) for box in boxes) > MAX_MAP_VOXELS:
        raise InputError(
            f"{len(boxes)} maps would exceed the limit of {MAX_MAP_VOXELS:,} voxels",
            code="limit_exceeded",
            remedy=("request fewer at a time with ", Parameter("features")),
            parameter="features",
            value=len(boxes),
        )


def _iter_filtered_images(
    region: PreparedRegion, columns: Sequence[FeatureColumn], source: MapSource
) -> Iterator[tuple[FeatureColumn, Volume]]:
    assert region.image is not None
    columns_by_image = {column.image: column for column in columns if not column.feature_class}
    if not columns_by_image:
        return
    box = _pad_within_image(region, FILTERED_IMAGE_MARGIN_VOXELS)
    for image_name, array in apply_filter(region.image, box, region.grid.spacing_mm, source.filter):
        if image_name in columns_by_image:
            yield columns_by_image[image_name], Volume(array.astype(np.float32), region.grid.crop(box))


def _iter_maps(
    region: PreparedRegion,
    columns: Sequence[FeatureColumn],
    source: MapSource,
    protocol: Protocol,
    report_progress: Callable[[float], None],
) -> Iterator[tuple[FeatureColumn, Volume]]:
    """Yield the feature maps of one region and one filter."""
    assert region.image is not None
    features: dict[str, dict[str, list[FeatureColumn]]] = defaultdict(lambda: defaultdict(list))
    for column in columns:
        if column.feature_class:
            features[column.image][column.feature_class].append(column)
    if not features:
        return
    is_masked = protocol.maps.masked
    box = region.mask.box if is_masked else _pad_within_image(region, protocol.maps.radius_voxels)
    grid = region.grid.crop(region.mask.box)
    for image_name, image in apply_filter(region.image, box, grid.spacing_mm, source.filter):
        if image_name not in features:
            continue
        sample = RegionSample(
            np.asarray(image, float),
            region.mask.array if is_masked else np.ones(box.shape, bool),
            grid.spacing_mm,
            protocol,
            source.texture,
            {name: tuple(column.name for column in group) for name, group in features[image_name].items()},
            image_name=image_name,
            morphological_mask=get_relative_morphological_mask(region, box) if is_masked else None,
        )
        if not np.isfinite(sample.summary.mean):
            raise InputError(
                f"The {image_name} image has values that are not numbers in the region",
                code="nonfinite_image",
                remedy="correct the CT",
                parameter="image",
            )
        windows = Windows(sample, protocol.maps.radius_voxels, None if is_masked else region.mask.take(box))
        for class_columns in features[image_name].values():
            arrays = _compute_class_maps(windows, class_columns, region.mask.array, report_progress)
            for column, array in zip(class_columns, arrays, strict=True):
                yield column, Volume(array, grid)


def _compute_class_maps(
    windows: Windows, columns: Sequence[FeatureColumn], mask: Array, report_progress: Callable[[float], None]
) -> Array:
    """Return the maps of `columns`, which are of one class, with NaN outside `mask`."""
    voxel_indices = np.flatnonzero(mask)
    maps = np.full((len(columns), mask.size), np.nan, np.float32)
    start = 0
    for batch in import_function(get_feature_class(columns[0].feature_class).map_function)(windows):
        values = np.array([batch[column.name] for column in columns])
        stop = start + values.shape[1]
        maps[:, voxel_indices[start:stop]] = values
        report_progress(len(columns) * stop / voxel_indices.size)
        start = stop
    return maps.reshape(-1, *mask.shape)
