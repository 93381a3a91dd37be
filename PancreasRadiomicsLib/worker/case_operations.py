"""Operations that exist only for Slicer. Each imports what it needs, so that a worker starts quickly."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..images.case import Case
from ..images.geometry import Grid, Patch, Volume
from ..images.masks import intersect_patches, merge_patches
from ..results import Features, ProgressCallback
from .payloads import ExtractionPayload, ImageMetadata, VisitPayload

if TYPE_CHECKING:
    from ..longitudinal.result import FollowUp
    from ..longitudinal.visits import MatchCorrections, Visit


def extract_payloads(
    payloads: Sequence[ExtractionPayload], progress: ProgressCallback | None = None
) -> list[Features | InputError]:
    """Return the features of each payload, or the reason why it was rejected. They run concurrently."""
    from ..features.extraction import extract_case
    from ..workflows.prediction.case_report import compute_key_measurements

    def extract_payload(payload: ExtractionPayload) -> Features | InputError:
        protocol = payload.case.inputs.protocol
        try:
            case = payload.case.build()
            if payload.is_key_measurements:
                return compute_key_measurements(case, protocol)
            return extract_case(case, protocol, progress if len(payloads) == 1 else None)
        except InputError as error:
            return error

    with ThreadPoolExecutor() as executor:
        futures = [executor.submit(extract_payload, payload) for payload in payloads[1:]]
        return [extract_payload(payloads[0]), *(future.result() for future in futures)]


def inspect_loaded_files(paths: Sequence[Path], grid: Grid, description: str, is_mask: bool) -> ImageMetadata:
    """Check the files from which Slicer loaded a node with the geometry `grid`, and return their metadata."""
    from ..io.inputs import check_loaded_volume

    source = check_loaded_volume(paths, grid, description, is_mask)
    return ImageMetadata() if source is None else ImageMetadata.from_source(source)


def read_file_grid(path: Path) -> Grid | None:
    """Return the grid in the header of a segmentation file, or None if it is not a readable volume file."""
    from ..io.volumes.reader import get_volume_suffix, read_volume_header

    try:
        return read_volume_header(path, "segmentation").grid if get_volume_suffix(path) else None
    except InputError:
        return None


def transfer_segments(earlier: Case, later_image: Volume) -> list[tuple[str, Volume]]:
    """Return the roles and masks of `transfer_masks`, with one mask for each lesion segment."""
    from ..longitudinal.registration import transfer_masks

    key, phase = list(earlier.phases.items())[-1]
    components: dict[str, list[Patch]] = defaultdict(list)
    for lesion in earlier.lesions:
        if lesion.segment_number is not None:  # Otherwise it is a nodule on its own.
            components[f"lesion {lesion.segment_number}"].append(phase.lesion_masks[lesion.lesion_id])
    if len(components) < 2:
        return list(transfer_masks(earlier, later_image).items())
    segments = {
        name: intersect_patches(merge_patches(patches), phase.masks["lesion"])
        for name, patches in components.items()
    }
    case = replace(earlier, phases={key: replace(phase, masks={**phase.masks, **segments})})
    masks = transfer_masks(case, later_image)
    return [(name.partition(" ")[0], mask) for name, mask in masks.items() if name != "lesion"]


def analyse_scene_visits(
    visits: Sequence[VisitPayload], matches: "MatchCorrections | None" = None, patient_id: str = ""
) -> "FollowUp":
    """Match the lesions of one patient's visits, and measure their growth."""
    from ..longitudinal.analysis import analyse_visits

    return analyse_visits(map(_build_visit, visits), patient_id=patient_id, matches=matches)


def _build_visit(payload: VisitPayload) -> "Visit":
    from ..longitudinal.visits import Visit

    try:
        case = payload.case.build() if payload.case else Case({})
    except InputError as error:
        raise error.with_prefix(f"{payload.case_id}: ") from error
    scan_date = payload.scan_date or case.scan_date
    if scan_date is None:
        raise InputError(
            f"{payload.case_id} has no scan date, and its CT was not loaded from DICOM files",
            code="missing_scan_date",
            remedy="state its date",
            parameter="visits",
            value=payload.case_id,
        )
    return Visit(payload.case_id, scan_date, case, payload.duct_calibre_mm)
