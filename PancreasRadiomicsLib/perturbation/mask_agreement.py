"""Overlap, surface distance and sizes of two masks on one grid."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ..images.case import Case, CasePhase
from ..images.geometry import Array, Patch, Vector
from ..images.regions import build_region_mask
from ..protocol.settings import Protocol
from .families.readers import get_reader_masks, get_reader_name
from .result import MaskAgreement


def compute_dice(mask: Patch, other_mask: Patch) -> float:
    """Return the Dice coefficient of two masks, at least one of which is not empty."""
    overlap_count = np.count_nonzero(mask.array & other_mask.take(mask.box))
    return float(2 * overlap_count / (np.count_nonzero(mask.array) + np.count_nonzero(other_mask.array)))


def compute_surface_distances(mask: Patch, other_mask: Patch, spacing_mm: Vector) -> tuple[float, float]:
    """Return the mean and the 95th percentile of the distances from each surface to the other."""
    from scipy.spatial import KDTree

    if not (mask.array.size and other_mask.array.size):
        return math.nan, math.nan
    surface = _find_surface_voxels(mask) * spacing_mm
    other_surface = _find_surface_voxels(other_mask) * spacing_mm
    distances = np.concatenate(
        [KDTree(surface).query(other_surface)[0], KDTree(other_surface).query(surface)[0]]
    )
    return float(distances.mean()), float(np.percentile(distances, 95))


def compare_readers(case: Case, protocol: Protocol, family: str) -> Iterator[MaskAgreement]:
    """Compare every pair of readers, in each region that both have segmented or declared not visible."""
    for phase, stored_phase in case.phases.items():
        case_phase = stored_phase.to_lps_order()
        spacing_mm = case_phase.grid.spacing_mm
        for region in protocol.group_sets_by_region(phase) if case_phase.other_readers else ():
            masks = _build_reader_masks(case_phase, region)
            sizes = {reader: _measure_sizes(mask, region, spacing_mm) for reader, mask in masks.items()}
            for reference, reader in combinations(masks, 2):
                if masks[reference].array.size or masks[reader].array.size:
                    yield MaskAgreement(
                        family,
                        reader,
                        reference,
                        phase,
                        region,
                        compute_dice(masks[reference], masks[reader]),
                        *compute_surface_distances(masks[reference], masks[reader], spacing_mm),
                        {name: (size, sizes[reader][name]) for name, size in sizes[reference].items()},
                    )


def _build_reader_masks(case_phase: CasePhase, region: str) -> dict[str, Patch]:
    masks = {
        get_reader_name(number): build_region_mask(
            region, get_reader_masks(case_phase, number), case_phase.grid
        )
        for number in range(1, len(case_phase.other_readers) + 2)
    }
    return {reader: mask for reader, mask in masks.items() if mask is not None}


def _measure_sizes(mask: Patch, region: str, spacing_mm: Vector) -> dict[str, float]:
    from ..features.pancreas.calibre import compute_calibre_profile
    from ..features.pancreas.diameters import measure_diameters

    sizes = {"volume_ml": float(np.count_nonzero(mask.array)) * math.prod(spacing_mm) / 1000}
    if region in ("duct", "bile_duct"):
        sizes["calibre_mm"] = float(compute_calibre_profile(mask, spacing_mm).calibres_mm.max(initial=0.0))
    elif region in ("lesion", "nodule", "roi"):
        diameters = measure_diameters(mask, spacing_mm)
        sizes["diameter_mm"] = diameters.longest.length_mm
        sizes["axial_diameter_mm"] = diameters.axial.length_mm
    return sizes


def _find_surface_voxels(mask: Patch) -> Array:
    """Return the grid indices of the voxels that share a face with the background."""
    from scipy.ndimage import binary_erosion

    return np.argwhere(mask.array & ~binary_erosion(mask.array)) + mask.start
