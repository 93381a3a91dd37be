"""Apply the checks and corrections that depend on a mask's anatomy to one phase of a case."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ...notes import Note
from ...protocol.settings import Protocol
from ..case import CasePhase
from ..geometry import Grid, Patch
from ..mask_shape import MaskShape
from ..phases import prefix_name
from ..regions import build_region_mask
from .plausibility import (
    check_gland,
    check_lesion,
    check_swapped_roles,
    get_regions_of,
    remove_gland_fragments,
)


def clean_gland(case_phase: CasePhase, protocol: Protocol, phase: str) -> tuple[CasePhase, list[Note]]:
    """Remove stray fragments from a measured gland, and check its plausibility.

    Masks stay as they are under a PyRadiomics parameter file, and under a protocol whose features read only
    the masks of the roles, since those features are robust to fragments.
    """
    regions = get_regions_of(protocol, "pancreas")
    gland = _measure_region("gland", case_phase.masks, case_phase.grid) if regions else None
    if gland is None:
        return case_phase, []
    name = prefix_name("gland", phase)
    notes = []
    is_sensitive = any(
        features.get_classes_by_input("image", "mask", "prepared") for features in protocol.features
    )
    if is_sensitive and protocol.label is None:
        masks, removed_count = remove_gland_fragments(case_phase.masks, gland)
        other_readers = tuple(
            _remove_fragments(reader, case_phase.grid) for reader in case_phase.other_readers
        )
        case_phase = replace(case_phase, masks=masks, other_readers=other_readers)
        if removed_count:
            message = (
                f"Stray fragments apart from the {name} were excluded ({removed_count:,} of its voxels)."
            )
            notes.append(Note("gland_fragments", message, "info"))
            gland = _measure_region("gland", masks, case_phase.grid) or gland
    return case_phase, _restrict_notes([*notes, *check_gland(gland, name)], phase, regions)


def check_lesion_roles(
    case_phase: CasePhase, pancreas: MaskShape | None, protocol: Protocol, phase: str
) -> list[Note]:
    """Check the plausibility of the lesion, alone and against `pancreas`."""
    lesion_regions = get_regions_of(protocol, "lesion")
    # The gland is the union of both roles, so it is right even if they are swapped.
    gland_regions = get_regions_of(protocol, "pancreas")
    affected_regions = (*lesion_regions, *(name for name in gland_regions if not name.startswith("gland")))
    lesion = _measure_region("lesion", case_phase.masks, case_phase.grid)
    if lesion is None:
        return []
    notes = []
    if lesion_regions:
        notes += _restrict_notes(check_lesion(lesion, prefix_name("lesion", phase)), phase, lesion_regions)
    if pancreas is not None:
        notes += _restrict_notes(
            check_swapped_roles(pancreas, lesion), phase, affected_regions or ("lesion",)
        )
    return notes


def _measure_region(name: str, masks: Mapping[str, Patch], grid: Grid) -> MaskShape | None:
    mask = build_region_mask(name, masks, grid)
    return MaskShape(mask, grid) if mask is not None and mask.array.size else None


def _remove_fragments(masks: Mapping[str, Patch], grid: Grid) -> Mapping[str, Patch]:
    gland = _measure_region("gland", masks, grid)
    return masks if gland is None else remove_gland_fragments(masks, gland)[0]


def _restrict_notes(notes: Iterable[Note], phase: str, regions: tuple[str, ...]) -> list[Note]:
    return [replace(note, phase=phase, regions=regions) for note in notes]
