"""The steps of jobs on several visits of one patient."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.images.segments.assignment import normalize_roles
from PancreasRadiomicsLib.longitudinal.visits import FOLLOW_UP_PROTOCOL, MASK_PROTOCOL, MatchCorrections
from PancreasRadiomicsLib.roles import PHASES
from PancreasRadiomicsLib.worker import operations
from PancreasRadiomicsLib.worker.payloads import CasePayload, VisitPayload

from .. import scene_output
from ..role_segments import add_role_mask
from ..scene import CaseNodes, VisitNodes, read_case
from ..scene.case_nodes import check_volume_node
from ..scene.loaded_files import inspect_volume_files
from ..slicer_types import SegmentationNode, VolumeNode
from ..steps import JobSteps, await_request
from ..voxel_transfer import get_volume_grid, read_volume

if TYPE_CHECKING:
    from PancreasRadiomicsLib.longitudinal.result import FollowUp


def measure_growth(
    visits: Sequence[VisitNodes], matches: MatchCorrections | None, patient_id: str
) -> JobSteps["FollowUp"]:
    payloads = []
    for visit in visits:
        try:
            case = yield from _read_follow_up_visit(visit.case)
        except InputError as error:
            raise error.with_prefix(f"{visit.case_id}: ") from error
        payloads.append(VisitPayload(visit.case_id, visit.scan_date, case, visit.duct_calibre_mm))
    return (yield from await_request(operations.ANALYSE_VISITS(payloads, matches, patient_id)))


def transfer_masks(
    earlier_case: CaseNodes, volume_node: VolumeNode, target_node: SegmentationNode = None
) -> JobSteps[SegmentationNode]:
    """Register an earlier visit with `volume_node`, and add its masks to `target_node` or to a new node."""
    check_volume_node(volume_node)
    payload = yield from _read_visit(earlier_case)
    grid = get_volume_grid(volume_node)
    patch = yield from read_volume(volume_node, grid, grid.box)
    masks = yield from await_request(operations.TRANSFER_MASKS(payload, Volume(patch.array, grid)))
    node = target_node or scene_output.add_segmentation(volume_node)
    for role, mask in masks:
        if mask.array.size:
            yield from add_role_mask(node, role, mask)
    return node


def read_scan_date(volume_node: VolumeNode) -> JobSteps[date | None]:
    check_volume_node(volume_node)
    return (yield from inspect_volume_files(volume_node, "image")).scan_date


def _read_follow_up_visit(case: CaseNodes) -> JobSteps[CasePayload | None]:
    """Read a visit, whose lesion may be declared not visible. Return None if no role is visible."""
    selections = normalize_roles(case.roles)
    if "lesion" not in selections or selections["lesion"] is not None:
        return (yield from _read_visit(case))
    try:
        return (yield from _read_visit(case, required_roles=()))
    except InputError as error:
        if error.code != "mask_empty":
            raise
        return None


def _read_visit(case: CaseNodes, required_roles: tuple[str, ...] = ("lesion",)) -> JobSteps[CasePayload]:
    """Read the latest phase that has its own segmentation, or else the latest phase, as a case list does."""
    phases = [phase for phase in PHASES if phase in case.segmentations]
    phases = phases or [phase for phase in PHASES if phase in case.volumes]
    protocol = replace(
        FOLLOW_UP_PROTOCOL if case.volumes else MASK_PROTOCOL,
        phases=tuple(phases[-1:]),
        required_roles=required_roles,
    )
    return (yield from read_case(replace(case, second_reader=None, lesion_ids=()), protocol))
