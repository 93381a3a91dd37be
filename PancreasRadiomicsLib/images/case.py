"""A case: the CT of each phase, with every role's mask on that CT's grid."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Self, TypedDict

from ..notes import Note
from ..protocol.settings import Protocol
from .geometry import IDENTITY_ORDER, Box, Grid, Patch, Vector, Volume

#: The columns that state which lesions a row of features describes.
LESION_COLUMNS = ("lesion_id", "lesion_count", "lesion_total_volume_ml", "lesion_location", "lesion_segment")
#: The cubic spline's prefilter decays by 0.268 a voxel, so voxels beyond this radius change it by 1e-7.
SPLINE_RADIUS_VOXELS = 12
_CONTOUR_MARGIN_MM = 15.0
_ALIGNMENT_MARGIN_MM = 40.0


class SerializedLesion(TypedDict):
    """The JSON form of a `Lesion`."""

    lesion_id: str
    volume_ml: float
    centroid_mm: list[float]
    location: str
    segment_number: int | None


@dataclass(frozen=True)
class Lesion:
    """One connected component of one lesion segment, with the mural nodules that touch it.

    Attributes
    ----------
    lesion_id
        Its rank by volume within the case: "1" is the largest.
    centroid_mm
        Its centre of mass, in LPS.
    location
        "head", "body" or "tail"; "" if the pancreas is not segmented.
    segment_number
        Its label in a label map without names, or else the position of its segment, counted from 1. None
        for a nodule that touches no lesion.
    """

    lesion_id: str
    volume_ml: float
    centroid_mm: Vector
    location: str = ""
    segment_number: int | None = None

    def to_dict(self) -> SerializedLesion:
        """Convert the lesion to JSON data."""
        return {
            "lesion_id": self.lesion_id,
            "volume_ml": self.volume_ml,
            "centroid_mm": list(self.centroid_mm),
            "location": self.location,
            "segment_number": self.segment_number,
        }

    @classmethod
    def from_dict(cls, data: SerializedLesion) -> Self:
        """Invert `to_dict`."""
        centroid_mm = tuple(data["centroid_mm"])
        return cls(
            data["lesion_id"], data["volume_ml"], centroid_mm, data["location"], data["segment_number"]
        )


@dataclass(frozen=True, eq=False)
class CasePhase:
    """The image and masks of one contrast phase.

    Attributes
    ----------
    grid
        The grid of the full image, even when `image` is a crop.
    image
        Hounsfield units of any numeric type, covering at least `compute_required_box`. None for a protocol
        that requires no CT.
    masks
        A cropped boolean patch for each role. A role that is not visible has a patch of size 0, and a role
        that is not segmented has no entry.
    other_readers
        The masks of the second and further readers, in the same form; {} for a reader that this case lacks.
    lesion_masks
        The mask of each lesion, nodules included, by `Lesion.lesion_id`.
    """

    grid: Grid
    image: Patch | None
    masks: Mapping[str, Patch]
    other_readers: tuple[Mapping[str, Patch], ...] = ()
    lesion_masks: Mapping[str, Patch] = field(default_factory=dict)

    def to_lps_order(self) -> "CasePhase":
        """Return views of the same voxels, with the axes pointing superior, posterior and left."""
        order = self.grid.get_lps_order()
        if order == IDENTITY_ORDER:
            return self

        def reorder_masks(masks: Mapping[str, Patch]) -> dict[str, Patch]:
            return {key: self.grid.reorder_patch(mask, order) for key, mask in masks.items()}

        return replace(
            self,
            grid=self.grid.reorder(order),
            image=None if self.image is None else self.grid.reorder_patch(self.image, order),
            masks=reorder_masks(self.masks),
            other_readers=tuple(map(reorder_masks, self.other_readers)),
            lesion_masks=reorder_masks(self.lesion_masks),
        )


@dataclass(frozen=True, eq=False)
class Case:
    """One examination.

    Attributes
    ----------
    phases
        Keyed by `Protocol.phase_keys`, without the phases that have no image.
    lesions
        Every lesion, largest first. Empty if the protocol measures no lesion.
    lesion_ids
        The lesions that the roles `lesion` and `nodule` consist of.
    lesion_total_volume_ml
        The volume of the union of `lesions`.
    scan_date
        From the DICOM headers, if any. It is never written to an output.
    unselected_case
        The case with all its lesions, if this one is a result of `select_lesions`.
    """

    phases: Mapping[str, CasePhase]
    notes: tuple[Note, ...] = ()
    acquisition: Mapping[str, str | float] = field(default_factory=dict)
    input_hashes: Mapping[str, str] = field(default_factory=dict)
    lesions: tuple[Lesion, ...] = ()
    lesion_ids: tuple[str, ...] = ()
    lesion_total_volume_ml: float = 0.0
    scan_date: date | None = None
    unselected_case: "Case | None" = None

    @property
    def lesion_columns(self) -> dict[str, str | float]:
        """The values of `LESION_COLUMNS`, or {} without lesions. Several values are joined with "+"."""
        if not self.lesions:
            return {}
        selected = [lesion for lesion in self.lesions if lesion.lesion_id in self.lesion_ids]
        locations = dict.fromkeys(lesion.location for lesion in selected if lesion.location)
        segments = dict.fromkeys(str(lesion.segment_number) for lesion in selected if lesion.segment_number)
        values: tuple[str | float, ...] = (
            "+".join(self.lesion_ids),
            len(self.lesions),
            self.lesion_total_volume_ml,
            "+".join(locations),
            "+".join(segments),
        )
        return dict(zip(LESION_COLUMNS, values, strict=True))


def compute_required_box(grid: Grid, masks: Iterable[Volume], protocol: Protocol) -> Box:
    """Return the box of `grid` that `protocol`, with its perturbations, can read around the cropped `masks`.

    Any crop that contains this box gives the same features as the full image.
    """
    boxes = [_find_index_range(mask.grid, grid) for mask in masks if mask.array.size]
    if protocol.requires_full_image or not boxes:
        return grid.box
    lower = [min(indices) for indices in zip(*(box[0] for box in boxes), strict=True)]
    upper = [max(indices) for indices in zip(*(box[1] for box in boxes), strict=True)]
    perturbations = protocol.perturbations
    spacings = [protocol.preprocessing.spacing_mm, *(settings.spacing_mm for settings in perturbations)]
    resampled_mm = max((max(steps) for steps in spacings if steps), default=0.0)
    coarsest_mm = [max(step_mm, resampled_mm) for step_mm in grid.spacing_mm]
    fixed_margin_mm = _CONTOUR_MARGIN_MM + protocol.max_rim_mm
    if protocol.preprocessing.align_phases != "none":
        fixed_margin_mm += _ALIGNMENT_MARGIN_MM
    kernel_margins = protocol.get_margin_voxels(coarsest_mm).tolist()
    margins_mm = [fixed_margin_mm + (kernel_margins[axis] + 3) * coarsest_mm[axis] for axis in range(3)]
    # A rotation moves the corners of the box by at most their radius times the angle, and never past 2 radii.
    max_degrees = max((settings.largest_rotation_degrees for settings in perturbations), default=0)
    radius_mm = math.hypot(
        *((upper[axis] - lower[axis]) * grid.spacing_mm[axis] / 2 + margins_mm[axis] for axis in range(3))
    )
    rotation_mm = min(math.radians(max_degrees), 2) * radius_mm
    margins = [
        (margin_mm + rotation_mm) / step_mm + SPLINE_RADIUS_VOXELS + 3
        for margin_mm, step_mm in zip(margins_mm, grid.spacing_mm, strict=True)
    ]
    start = tuple(math.floor(lower[axis] - margins[axis]) for axis in range(3))
    stop = tuple(math.ceil(upper[axis] + margins[axis]) + 1 for axis in range(3))
    return Box(start, stop).intersect(grid.box)


def _find_index_range(mask_grid: Grid, grid: Grid) -> tuple[list[float], list[float]]:
    """Return the lowest and the highest continuous indices, on `grid`, of the corners of `mask_grid`."""
    if (mask_grid.spacing_mm, mask_grid.axes) == (grid.spacing_mm, grid.axes):
        lower = (grid.to_index(mask_grid.origin_mm) - 0.5).tolist()
        return lower, [index + size for index, size in zip(lower, mask_grid.shape, strict=True)]
    corners = grid.to_index(mask_grid.to_patient(mask_grid.box.get_corners()))
    return corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
