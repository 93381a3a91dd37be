"""Shared support for the logic's blocking methods."""

from collections.abc import Mapping

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.phases import is_phase
from PancreasRadiomicsLib.images.segments.assignment import normalize_roles, parse_role
from PancreasRadiomicsLib.images.segments.selection import to_selection_list
from PancreasRadiomicsLib.io.cases.options import normalize_case_options
from PancreasRadiomicsLib.results import ProgressCallback

from ..background_logic import BackgroundLogic
from ..error_formatting import convert_error_for_console
from ..jobs import Job
from ..scene import CaseNodes, PhaseNodes, ReaderNodes, RoleAssignments, get_segments

#: Starts the jobs of blocking methods. Its `confirmInstall` is always None, so a script never gets a dialog.
NON_INTERACTIVE_LOGIC = BackgroundLogic()


def wait_for_case_job[Result](job: Job[Result], progress: ProgressCallback | None = None) -> Result:
    """Return the result of a job on nodes, or raise its error with the console's parameter names."""
    try:
        return job.connect(progress=progress).wait()
    except InputError as error:
        raise convert_error_for_console(error) from None


def build_case_nodes(
    image: PhaseNodes,
    segmentation: PhaseNodes,
    roles: RoleAssignments | None,
    second_reader: ReaderNodes = None,
    options: Mapping[str, object] | None = None,
) -> CaseNodes:
    """Collect a script's arguments. As in the library, `segmentation` may be a mapping of role to node."""
    selections = normalize_roles(roles)
    role_nodes = {}
    if isinstance(segmentation, Mapping) and not any(map(is_phase, segmentation)):
        role_nodes = {parse_role(role): node for role, node in segmentation.items()}
        selections |= {role: None for role, node in role_nodes.items() if node is None}
        segmentation = None
    case = CaseNodes(
        image,
        segmentation,
        selections,
        second_reader,
        {role: node for role, node in role_nodes.items() if node is not None},
        normalize_case_options(options or {}),
    )
    _check_selectors(case)
    return case


def _check_selectors(case: CaseNodes) -> None:
    """Reject a value of `case.roles` that is both the name of one segment and the ID of another."""
    selectors = {
        selector for selection in (case.roles or {}).values() for selector in to_selection_list(selection)
    }
    for node in case.segmentation_nodes:
        segments = get_segments(node)
        for segment_id, segment in segments.items():
            segment_with_id = segments.get(segment.name, segment)
            if segment.name in selectors and segment_with_id.name != segment.name:
                raise InputError(
                    f"'{segment.name}' is the name of one segment and the ID of another",
                    code="segment_ambiguous",
                    remedy=f"use '{segment_id}' for the first, or '{segment_with_id.name}' for the second",
                    parameter="roles",
                    value=segment.name,
                )
