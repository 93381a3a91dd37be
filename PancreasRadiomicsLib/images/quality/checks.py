"""Quality notes on a region's voxels, on the acquisition, and on the alignment of the phases."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...notes import Note
from ...protocol.settings import Protocol
from ...roles import Region, parse_region
from ..case import CasePhase
from ..connected_components import find_components
from ..geometry import Array, Grid, Patch
from ..lesions import measures_lesions_separately
from ..masks import merge_patches
from ..phases import prefix_name

#: Noisy fat stays above the first threshold, and enhancing tissue below the second.
AIR_HU = -300
CALCIUM_HU = 400
#: A mask on the gland contains about 1% fat, and one that is 8 mm off contains about 7%.
FAT_HU = -30
MAX_FAT_FRACTION = 0.05
#: Neither noise nor fatty infiltration puts these fractions of a structure below `PURE_FAT_HU`.
PURE_FAT_HU = -50
MISPLACED_FAT_FRACTIONS = {"lesion": 0.3, "pancreas": 0.45}
MIN_VOXEL_COUNT = 64
#: A structure continues past the scan if this fraction of its largest cross-section is on the scan's edge.
_MAX_EDGE_AREA_FRACTION = 0.5
#: A spacing gets a warning if it is outside the range of the protocol's paper by this factor.
SPACING_TOLERANCE_FACTOR = 1.25
#: The least Dice coefficient of the fat around the masks in two phases that show the same anatomy there.
#: Real phases of one study reach about 0.7, and those of two studies about 0.1.
MIN_FAT_OVERLAP = 0.4
_PHASE_CONTEXT_MM = 20.0
_PHASE_SAMPLES_PER_AXIS = 12
_MIN_FAT_SAMPLE_FRACTION = 0.1


def check_region(
    case_phase: CasePhase, region: str, mask: Patch, protocol: Protocol, phase: str = ""
) -> list[Note]:
    """Describe the size of `region`, whose cropped mask is `mask`, and warn of what distorts its features."""
    name = prefix_name(region, phase)
    if not mask.array.size:
        return [Note("region_size", f"The {name} region contains no voxel.", "info", phase, (region,))]
    definition = parse_region(region)
    sizes = find_components(mask).sizes
    notes = list(_check_region_size(case_phase.grid, definition, mask, sizes, name, protocol))
    image = case_phase.image
    if image is not None and mask.box.pad(1).intersect(case_phase.grid.box) != mask.box.pad(1):
        message = (
            f"The {name} touches the edge of the scan, so it may be cut off and filters see only one side."
        )
        notes.append(Note("scan_edge", message))
        is_structure = definition.defining in ("pancreas", "lesion") and not definition.is_derived
        if is_structure and _is_truncated(mask, case_phase.grid):
            message = (
                f"The scan ends inside the {name}, so its sizes are too small: use a scan that covers it."
            )
            notes.append(Note("scan_truncated", message))
    unit_notes = []
    if image is not None and protocol.requires_image:
        values = image.take(mask.box)[mask.array]
        if evidence := _detect_non_hounsfield_units(values, image.array):
            description = prefix_name("image", phase)
            message = (
                f"The {description} may not be in Hounsfield units (HU): {evidence}. Use the original CT."
            )
            unit_notes.append(Note("not_hu", message, phase=phase))
        else:
            notes += [*_check_extreme_values(values, name), *_check_fat(values, definition, name)]
    return [*(replace(note, phase=phase, regions=(region,)) for note in notes), *unit_notes]


def get_pixel_and_slice_mm(grid: Grid) -> tuple[float, float]:
    """Return the mean spacing within an axial slice, and the spacing of the slices."""
    slice_mm, row_mm, column_mm = (grid.spacing_mm[axis] for axis in grid.get_lps_order().axes)
    return round((row_mm + column_mm) / 2, 6), round(slice_mm, 6)


def check_acquisition(grid: Grid, protocol: Protocol, phase: str = "") -> list[Note]:
    """Warn of a pixel size or slice spacing that is far from the range of the protocol's paper."""
    paper_ranges_mm = {
        "pixel_size": protocol.paper_acquisition.pixel_mm,
        "slice_thickness": protocol.paper_acquisition.slice_mm,
    }
    notes = []
    for (code, range_mm), value_mm in zip(paper_ranges_mm.items(), get_pixel_and_slice_mm(grid), strict=True):
        if not range_mm:
            continue
        if not range_mm[0] / SPACING_TOLERANCE_FACTOR <= value_mm <= range_mm[1] * SPACING_TOLERANCE_FACTOR:
            range_text = " to ".join(dict.fromkeys(f"{limit:g}" for limit in range_mm))
            message = (
                f"The {prefix_name(code.replace('_', ' '), phase)} is {value_mm:.3g} mm, against "
                f"{range_text} mm in the protocol's paper, so the features may not be comparable with the "
                "paper's."
            )
            notes.append(Note(code, message, phase=phase))
    return notes


def check_phase_alignment(source: CasePhase, target: CasePhase, source_key: str, key: str) -> list[Note]:
    """Warn if the two phases show different anatomy around the masks of `source`."""
    overlap = compute_fat_overlap(source, target)
    if overlap is None or overlap >= MIN_FAT_OVERLAP:
        return []
    message = (
        f"The {key} image does not show the same anatomy as the {source_key} image at the position of the "
        f"masks (overlap of the surrounding fat: {overlap:.0%}), so they cover other tissue there. Check "
        "that both are from one examination, and segment that phase separately or align the phases."
    )
    return [Note("phase_misaligned", message, phase=key)]


def compute_fat_overlap(source: CasePhase, target: CasePhase) -> float | None:
    """Return the Dice coefficient of the fat around the masks of `source`, which does not enhance.

    Where fat is the majority, and so overlaps by chance, it is that of the other tissue. Returns None if
    there is too little of that class, or the images overlap too little, to tell.
    """
    if source.image is None or target.image is None:
        return None
    margin = np.ceil(_PHASE_CONTEXT_MM / np.array(source.grid.spacing_mm))
    box = merge_patches(source.masks.values()).box.pad(margin).intersect(source.image.box)
    steps = np.array(box.shape) // _PHASE_SAMPLES_PER_AXIS + 1
    indices = np.mgrid[tuple(map(slice, box.start, box.stop, steps))].reshape(3, -1).T
    target_indices = np.rint(target.grid.to_index(source.grid.to_patient(indices))).astype(int)
    inside = ((target_indices >= target.image.start) & (target_indices < target.image.box.stop)).all(axis=1)
    if inside.mean() < 0.25:
        return None
    source_fat = source.image.array[tuple((indices[inside] - source.image.start).T)] < FAT_HU
    target_fat = target.image.array[tuple((target_indices[inside] - target.image.start).T)] < FAT_HU
    if source_fat.mean() + target_fat.mean() > 1:
        source_fat = ~source_fat
        target_fat = ~target_fat
    if max(source_fat.mean(), target_fat.mean()) < _MIN_FAT_SAMPLE_FRACTION:
        return None
    return float(2 * (source_fat & target_fat).sum() / (source_fat.sum() + target_fat.sum()))


def _check_region_size(
    grid: Grid, region: Region, mask: Patch, sizes: Array, name: str, protocol: Protocol
) -> Iterator[Note]:
    voxel_count = int(sizes.sum())
    axial_axis = grid.get_lps_order().axes[0]
    slice_count = mask.array.shape[axial_axis]
    if len(sizes) > 1:
        slice_count = int(np.count_nonzero(find_components(mask).profiles[axial_axis]))
    counts = f"{_format_count(voxel_count, 'voxel')} on {_format_count(slice_count, 'slice')}"
    volume_ml = voxel_count * math.prod(grid.spacing_mm) / 1000
    message = f"The {name} has {counts} ({volume_ml:.3g} mL), in {_format_count(len(sizes), 'component')}."
    yield Note("region_size", message, "info")
    is_often_fragmented = region.defining in ("duct", "bile_duct", "nodule") or region.is_derived
    if not is_often_fragmented and (voxel_count < MIN_VOXEL_COUNT or slice_count == 1):
        yield Note("small_region", f"The {name} has only {counts}, too few for reliable 3D features.")
    # The components of the gland are judged by `plausibility.check_gland`.
    if len(sizes) == 1 or region.defining == "pancreas":
        return
    if is_often_fragmented:
        spans_components = not region.is_derived and any(
            "shape" in features.classes and region.defining in features.regions
            for features in protocol.features
        )
    else:
        spans_components = region.defining != "lesion" or not measures_lesions_separately(protocol)
    if spans_components:
        yield Note(
            "islands",
            f"The {name} has {len(sizes):,} separate components, with "
            f"{_format_count(int(sizes[1:].sum()), 'voxel')} outside the largest. Diameters span them all: "
            "remove stray ones, or measure each separately.",
        )


def _is_truncated(mask: Patch, grid: Grid) -> bool:
    """Return whether a large cross-section of `mask` lies on a face of `grid`, unlike in a tight crop."""
    for axis, (size, areas) in enumerate(zip(grid.shape, find_components(mask).profiles, strict=True)):
        face_area = max(areas[0] * (mask.start[axis] == 0), areas[-1] * (mask.box.stop[axis] == size))
        if size > 1 and face_area > _MAX_EDGE_AREA_FRACTION * areas.max():
            return True
    return False


def _check_extreme_values(values: Array, name: str) -> Iterator[Note]:
    for code, material, outliers, threshold in (
        ("air", "air or gas", values < AIR_HU, f"below {AIR_HU}"),
        ("calcification", "calcification or metal", values > CALCIUM_HU, f"above {CALCIUM_HU}"),
    ):
        if count := int(np.count_nonzero(outliers)):
            yield Note(
                code,
                f"The {name} contains {material}: {_format_count(count, 'voxel')} {threshold} HU. "
                "Even one shifts intensity and texture features, so check the mask.",
            )


def _check_fat(values: Array, region: Region, name: str) -> Iterator[Note]:
    fraction = np.count_nonzero(values < FAT_HU) / values.size
    if fraction <= MAX_FAT_FRACTION:
        return
    finding = f"{fraction:.0%} of the {name} is below {FAT_HU} HU, as fat is"
    misplaced_fraction = (
        math.inf if region.is_derived else MISPLACED_FAT_FRACTIONS.get(region.defining, math.inf)
    )
    if region.rim_mm > 0 and not region.within:
        message = f"{finding}, so its features partly describe fat. A name ending in -in-gland excludes it."
        yield Note("rim_fat", message)
    elif np.count_nonzero(values < PURE_FAT_HU) / values.size > misplaced_fraction:
        yield Note("mask_misplaced", f"{finding}: the mask is misplaced, or belongs to another scan.")
    else:
        yield Note("fat", f"{finding}: unless the gland is fatty, the mask is misplaced or too wide.")


def _detect_non_hounsfield_units(values: Array, image: Array) -> str:
    """Return the evidence of a missing rescale, a display window or a normalisation, or ""."""
    sample = image[tuple(slice(None, None, 1 + size // 16) for size in image.shape)]
    minimum = float(min(sample.min(), values.min()))
    region_maximum = values.max()
    maximum = float(max(sample.max(), region_maximum))
    if maximum - minimum < 20:
        return f"its values range only from {minimum:.3g} to {maximum:.3g}"
    if region_maximum > 600 and (median := np.median(values[:: 1 + values.size // 1000])) > 600:
        return f"the region's median is about {median:.0f}"
    if minimum == 0 or image.dtype.kind == "u":
        return "it has no negative value, although fat and air are negative"
    return ""


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
