"""Check that masks have the size and shape of a pancreas and of a lesion.

The limits are near the first percentile of the public PANORAMA label maps. docs/review.md gives the rates at
which they flag those maps, untouched and with planted errors.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ...notes import Note
from ...protocol.settings import Protocol
from ...roles import REGIONS, parse_region
from ..geometry import Patch
from ..lesions import MIN_LESION_VOLUME_ML
from ..mask_shape import MaskShape
from ..masks import intersect_patches, subtract_patch

GLAND_VOLUME_RANGE_ML = (20.0, 250.0)
#: The least extents of a gland: craniocaudal, and right to left.
MIN_GLAND_HEIGHT_MM = 36.0
MIN_GLAND_WIDTH_MM = 70.0
#: A mask is truncated if its last sagittal or coronal plane has this fraction of its largest one's area.
_MAX_SIDE_FACE_FRACTION = 0.11
_MIN_FACE_AREA_MM2 = 120.0
#: Complete glands often end on a large axial slice, so a short one is held to a lower limit.
_MAX_AXIAL_FACE_FRACTION = 0.75
_MAX_SHORT_GLAND_FACE_FRACTION = 0.22
_SHORT_GLAND_HEIGHT_MM = 58.0
#: The search for an oblique face is slower, so it runs only on a gland that is narrower than most.
_NARROW_GLAND_WIDTH_MM = 105.0
_MAX_OBLIQUE_FACE_AREA_MM2 = 250.0
#: The fraction of the filled mask that holes may take. They are looked for only past `_SHELL_RUNS_PER_ROW`.
_MAX_HOLE_FRACTION = 0.2
_SHELL_RUNS_PER_ROW = 1.35
#: The bounding box of a whole gland has a longer diagonal than this, and that of most lesions a shorter one.
_GLAND_DIAGONAL_MM = 110.0
_MAX_GLAND_BOX_FRACTION = 0.25
#: A component of the gland is a stray fragment if it is this small and this far from the rest.
_MAX_FRAGMENT_FRACTION = 0.01
_MIN_FRAGMENT_GAP_MM = 5.0
_MAX_FRAGMENT_COUNT = 1000
#: Separate components matter if they hold this fraction of the volume, or of the bounding box's diagonal.
_MAX_DETACHED_FRACTION = 0.1


def get_regions_of(protocol: Protocol, *defining_roles: str) -> tuple[str, ...]:
    """Return the regions of `protocol` that one of `defining_roles` defines or limits."""
    definitions = {name: parse_region(name) for name in protocol.regions}
    return tuple(
        name
        for name, region in definitions.items()
        if region.defining in defining_roles or (region.within and "pancreas" in defining_roles)
    )


def remove_gland_fragments(masks: Mapping[str, Patch], gland: MaskShape) -> tuple[Mapping[str, Patch], int]:
    """Return `masks` without the small components of `gland` that lie apart, and the voxel count removed.

    One stray voxel would otherwise determine the gland's diameters. A lesion is never removed.
    """
    components = gland.components
    is_small = components.sizes <= _MAX_FRAGMENT_FRACTION * components.sizes.sum()
    if not is_small.any() or is_small.all():
        return masks, 0
    main_part = components.get_mask(np.flatnonzero(~is_small))
    margin = np.ceil(_MIN_FRAGMENT_GAP_MM / np.array(gland.grid.spacing_mm))
    stray_indices = []
    for index in np.flatnonzero(is_small)[:_MAX_FRAGMENT_COUNT]:
        fragment = components.get_mask(index)
        is_apart = not main_part.crop(fragment.box.pad(margin)).array.any()
        if is_apart and not _contains_lesion(fragment, masks, gland.voxel_ml):
            stray_indices.append(index)
    if not stray_indices:
        return masks, 0
    strays = components.get_mask(stray_indices)
    remainders = {
        role: subtract_patch(masks[role], strays) for role in REGIONS["gland"].roles if role in masks
    }
    # A structure that consists only of such fragments was segmented there on purpose.
    changed = {role: mask for role, mask in remainders.items() if mask.array.size}
    removed_count = sum(int(masks[role].array.sum() - mask.array.sum()) for role, mask in changed.items())
    return {**masks, **changed}, removed_count


def check_gland(gland: MaskShape, name: str) -> Iterator[Note]:
    """Yield a warning for each way in which the mask, called `name`, is unlike a whole pancreas."""
    min_volume_ml, max_volume_ml = GLAND_VOLUME_RANGE_ML
    if not min_volume_ml <= gland.volume_ml <= max_volume_ml:
        yield Note(
            "gland_volume",
            f"The {name} has a volume of {gland.volume_ml:.3g} mL, outside the plausible range of "
            f"{min_volume_ml:g} to {max_volume_ml:g} mL: check that the mask is the whole pancreas.",
        )
    if gland.has_missing_slices:
        yield _make_missing_slices_note(name)
        return
    height_mm, _, width_mm = gland.extents_mm
    if plane := _find_truncated_plane(gland):
        message = f"The {name} ends in a large flat {plane} face, so part of it is probably not segmented."
        yield Note("gland_truncated", message)
    elif height_mm < MIN_GLAND_HEIGHT_MM or width_mm < MIN_GLAND_WIDTH_MM:
        yield Note(
            "gland_length",
            f"The {name} is {width_mm:.0f} mm wide and {height_mm:.0f} mm high, but few glands are under "
            f"{MIN_GLAND_WIDTH_MM:g} mm wide or {MIN_GLAND_HEIGHT_MM:g} mm high: check its head and tail.",
        )
    yield from _check_holes(gland, name)
    yield from _check_detached_components(gland, name)


def check_lesion(lesion: MaskShape, name: str) -> Iterator[Note]:
    """Yield a warning for each way in which the mask, called `name`, is unlike a lesion."""
    if lesion.has_missing_slices:
        yield _make_missing_slices_note(name)
        return
    yield from _check_holes(lesion, name)
    box_fraction = 1000 * lesion.volume_ml / math.prod(lesion.extents_mm)
    is_connected = lesion.components.sizes[0] >= 0.9 * lesion.components.sizes.sum()
    if is_connected and lesion.diagonal_mm > _GLAND_DIAGONAL_MM and box_fraction < _MAX_GLAND_BOX_FRACTION:
        yield Note(
            "implausible_lesion",
            f"The {name} ({lesion.volume_ml:.3g} mL) is as long and thin as a whole pancreas: check that the "
            "right segment has the role.",
        )


def check_swapped_roles(pancreas: MaskShape, lesion: MaskShape) -> Iterator[Note]:
    """Yield a warning if the pancreas mask is too compact for a gland, and the lesion extends further."""
    if lesion.box_diagonal_mm < 0.6 * pancreas.box_diagonal_mm:
        return
    if len(lesion.components) > 1:
        lesion = MaskShape(lesion.components.get_mask(0), lesion.grid)
    if pancreas.diagonal_mm < _GLAND_DIAGONAL_MM and lesion.diagonal_mm > 1.1 * pancreas.diagonal_mm:
        yield Note(
            "swapped_labels",
            f"The lesion ({lesion.volume_ml:.3g} mL) extends further than the pancreas "
            f"({pancreas.volume_ml:.3g} mL), so their labels are probably swapped.",
        )


def _contains_lesion(fragment: Patch, masks: Mapping[str, Patch], voxel_ml: float) -> bool:
    overlaps = (intersect_patches(fragment, masks[role]) for role in ("lesion", "nodule") if role in masks)
    return sum(int(overlap.array.sum()) for overlap in overlaps) * voxel_ml >= MIN_LESION_VOLUME_ML


def _make_missing_slices_note(name: str) -> Note:
    message = f"The {name} is segmented on some slices only, with empty slices between them: fill those in."
    return Note("missing_slices", message)


def _find_truncated_plane(gland: MaskShape) -> str:
    """Return the orientation of a plane at which the mask is cut off, or ""."""
    is_short = gland.extents_mm[0] < _SHORT_GLAND_HEIGHT_MM
    for index, plane in enumerate(("axial", "coronal", "sagittal")):
        profile = gland.profiles[index]
        face_voxel_count = max(profile[0], profile[-1])
        face_area_mm2 = 1000 * face_voxel_count * gland.voxel_ml / gland.spacing_mm[index]
        if plane == "axial":
            limit = _MAX_SHORT_GLAND_FACE_FRACTION if is_short else _MAX_AXIAL_FACE_FRACTION
        else:  # The last plane of a rounded end grows in proportion to the spacing of the planes.
            limit = _MAX_SIDE_FACE_FRACTION * max(gland.spacing_mm[index], 1.0)
        if face_voxel_count > limit * profile.max() and face_area_mm2 > _MIN_FACE_AREA_MM2:
            return plane
    if MIN_GLAND_WIDTH_MM <= gland.extents_mm[2] < _NARROW_GLAND_WIDTH_MM:
        area_limit_mm2 = _MAX_OBLIQUE_FACE_AREA_MM2 * max(gland.spacing_mm[2], 1.0)
        return "oblique" if gland.measure_flat_end_mm2() > area_limit_mm2 else ""
    return ""


def _check_holes(shape: MaskShape, name: str) -> Iterator[Note]:
    if shape.components.runs_per_row < _SHELL_RUNS_PER_ROW:
        return
    from scipy.ndimage import label

    # Each axial slice is labelled independently. Its padding connects the exterior to its first pixel.
    background = ~np.pad(np.moveaxis(shape.mask.array, shape.axes[0], 0), ((0, 0), (1, 1), (1, 1)))
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1, 1, :] = True
    in_plane[1, :, 1] = True
    labels = label(background, in_plane)[0]
    hole_ml = np.count_nonzero(background & (labels != labels[:, :1, :1])) * shape.voxel_ml
    if (hole_fraction := hole_ml / (hole_ml + shape.volume_ml)) > _MAX_HOLE_FRACTION:
        yield Note(
            "hollow_mask",
            f"The {name} is hollow: {hole_fraction:.0%} of the volume inside its contours is not in the "
            "mask. Fill the contours, or give the enclosed structure its role.",
        )


def _check_detached_components(gland: MaskShape, name: str) -> Iterator[Note]:
    components = gland.components
    if len(components) == 1:
        return
    detached_fraction = 1 - components.sizes[0] / components.sizes.sum()
    largest = MaskShape(components.get_mask(0), gland.grid)
    if max(detached_fraction, 1 - largest.box_diagonal_mm / gland.box_diagonal_mm) > _MAX_DETACHED_FRACTION:
        yield Note(
            "islands",
            f"The {name} has {len(components):,} separate components, with {100 * detached_fraction:.2g}% of "
            "its volume outside the largest. Diameters span them all: connect them, or remove those that "
            "are wrong.",
        )
