"""The steps of jobs that measure, score, load and save one case."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, NamedTuple

import slicer

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.files import PathLike
from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.images.segments.selection import to_selection_list
from PancreasRadiomicsLib.modelling.serialization.model_file import Model, ModelLike, load_model
from PancreasRadiomicsLib.protocol.loading import ProtocolLike, list_bundled_protocols, load_protocol
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.reports.key_measurements import build_measurement_protocol
from PancreasRadiomicsLib.results import Features
from PancreasRadiomicsLib.roles import PHASES
from PancreasRadiomicsLib.worker import operations
from PancreasRadiomicsLib.worker.messages import WorkerQueue, WorkerRequest
from PancreasRadiomicsLib.worker.payloads import (
    CasePayload,
    EditedMasks,
    ExtractionPayload,
    LoadedCasePayload,
    build_all_roles_protocol,
)
from PancreasRadiomicsLib.workflows.prediction.predict import get_model_protocol

from .. import scene_output
from ..scene import CaseNodes, VoxelSnapshot, get_segments, read_case
from ..scene.case_nodes import check_segmentation_node
from ..slicer_types import SegmentationNode
from ..steps import JobSteps, await_request
from ..voxel_transfer import read_segment

if TYPE_CHECKING:
    from PancreasRadiomicsLib.features.pancreas.measurement import MeasurementLine
    from PancreasRadiomicsLib.modelling.scoring.input_checks import AllowedCodes
    from PancreasRadiomicsLib.modelling.scoring.prediction import Prediction


#: Errors that concern the segmentation as a whole, not one of its segments.
_CASE_ERROR_CODES = ("mask_shifted", "mask_without_geometry", "other_reference_volume")


class ExtractionTask(NamedTuple):
    """One extraction of `run_extractions`. `on_finished` receives its features, or why it was rejected."""

    case: CaseNodes
    protocol: Protocol
    on_finished: Callable[[Features | InputError], object]
    is_key_measurements: bool = False


def resolve_protocol(protocol: ProtocolLike) -> JobSteps[Protocol]:
    """Load `protocol`. A file is read in the worker, since Slicer has no YAML parser."""
    if isinstance(protocol, Protocol) or protocol in list_bundled_protocols():
        return load_protocol(protocol)
    return (yield from await_request(operations.LOAD_PROTOCOL(protocol)))


def run_with_protocol[**Parameters, Result](
    operation: Callable[Concatenate[CasePayload, Protocol, Parameters], WorkerRequest[Result]],
    case: CaseNodes,
    protocol: ProtocolLike,
    /,
    *arguments: Parameters.args,
    **options: Parameters.kwargs,
) -> JobSteps[Result]:
    """Run an operation whose first parameters are a case and its protocol."""
    loaded_protocol = yield from resolve_protocol(protocol)
    payload = yield from read_case(case, loaded_protocol)
    return (yield from await_request(operation(payload, loaded_protocol, *arguments, **options)))


def run_extractions(groups: Sequence[Sequence[ExtractionTask]]) -> JobSteps[None]:
    """Send one request for each group. The tasks share their voxels, in the scene and in the request."""
    snapshot = VoxelSnapshot()
    for group in groups:
        tasks = []
        payloads = []
        for task in group:
            try:
                case = yield from read_case(task.case, task.protocol, snapshot)
            except InputError as error:
                task.on_finished(error.with_traceback(None))
            else:
                tasks.append(task)
                payloads.append(ExtractionPayload(case, task.is_key_measurements))
        outcomes = (yield from await_request(operations.EXTRACT_PAYLOADS(payloads))) if payloads else []
        for task, outcome in zip(tasks, outcomes, strict=True):
            task.on_finished(outcome)
        yield None


def extract_lesions(case: CaseNodes, protocol: ProtocolLike) -> JobSteps[dict[str, Features]]:
    return (yield from run_with_protocol(operations.EXTRACT_LESIONS, replace(case, lesion_ids=()), protocol))


def extract_segments(
    case: CaseNodes, protocol: ProtocolLike, segment_ids: Sequence[str] | None
) -> JobSteps[dict[str, Features | InputError]]:
    """Measure each segment of the case's main segmentation as the region `roi`."""
    node = next(iter(case.segmentations.values()), None)
    check_segmentation_node(node)
    loaded_protocol = yield from resolve_protocol(protocol)
    segment_protocol = yield from await_request(operations.MAKE_SEGMENT_PROTOCOL(loaded_protocol))
    results: dict[str, Features | InputError] = {}
    for segment_id in get_segments(node) if segment_ids is None else segment_ids:
        segment_case = CaseNodes(case.image, node, {"roi": segment_id}, options=case.options)
        try:
            results[segment_id] = yield from run_with_protocol(
                operations.EXTRACT_CASE, segment_case, segment_protocol
            )
        except InputError as error:
            if error.parameter == "image" or error.code in _CASE_ERROR_CODES:
                raise
            results[segment_id] = error
    return results


def measure_lines(case: CaseNodes, protocol: ProtocolLike | None) -> JobSteps[list["MeasurementLine"]]:
    loaded_protocol = yield from resolve_protocol(protocol or build_measurement_protocol(None))
    payload = yield from read_case(case, loaded_protocol)
    return (yield from await_request(operations.COMPUTE_MEASUREMENT_LINES(payload)))


def read_model_case(case: CaseNodes, model: Model | None) -> JobSteps[CasePayload | None]:
    """Read the case with the model's protocol, or return None if only clinical values can be used."""
    if model is None or not model.feature_inputs or not case.nodes:
        return None
    return (yield from read_case(case, get_model_protocol(model)))


def read_measurement_case(case: CaseNodes, base_protocol: Protocol | None) -> JobSteps[CasePayload | None]:
    """Read the case for the key measurements, on its latest phase."""
    if not case.nodes:
        return None
    phase = next((phase for phase in reversed(PHASES) if phase in case.volumes), "") if case.volumes else None
    protocol = build_measurement_protocol(phase, base_protocol)
    return (yield from read_case(replace(case, second_reader=None), protocol))


def predict_case(
    case: CaseNodes,
    model: ModelLike,
    clinical: Mapping[str, object] | None,
    perturb: bool,
    seed: int,
    allow: "AllowedCodes",
) -> JobSteps["Prediction"]:
    loaded_model = load_model(model)
    payload = yield from read_model_case(case, loaded_model)
    request = operations.PREDICT_CASE(
        payload, loaded_model, clinical, allow=allow, perturb=perturb, seed=seed
    )
    return (
        yield from await_request(replace(request, queue=WorkerQueue.LONG_RUNNING) if perturb else request)
    )


def load_case_into_scene(request: WorkerRequest[LoadedCasePayload], name: str) -> JobSteps[CaseNodes]:
    loaded_case = yield from await_request(request)
    return (yield from scene_output.add_case(slicer.mrmlScene, loaded_case, name))


def save_edited_masks(cases_path: PathLike, case_id: str, case: CaseNodes) -> JobSteps[Path]:
    if any(node.GetParentTransformNode() for node in case.volumes.values()):
        raise InputError(
            "The CT is under a transform, so the saved masks would not fit its file",
            code="volume_transformed",
            remedy="remove the transform first",
        )
    masks_by_phase = {}
    for phase, node in case.segmentations.items():
        phase_case = replace(case, image=None, segmentation=node, second_reader=None)
        payload = yield from read_case(phase_case, build_all_roles_protocol())
        masks_by_phase[phase] = EditedMasks(
            payload.inputs.masks[""],
            payload.inputs.lesion_contexts[""].segment_masks,
            (yield from _read_segments_without_role(node, case)),
        )
    return (yield from await_request(operations.SAVE_EDITED_MASKS(cases_path, case_id, masks_by_phase)))


def _read_segments_without_role(
    node: SegmentationNode, case: CaseNodes
) -> JobSteps[tuple[tuple[str, Volume], ...]]:
    """Read the non-empty segments that neither `case.roles` nor their own names give a role."""
    selected_keys = {key for selection in (case.roles or {}).values() for key in to_selection_list(selection)}
    masks = []
    for segment_id, segment in get_segments(node).items():
        if not segment.role and selected_keys.isdisjoint((segment_id, segment.name)):
            masks.append((segment.name or "Segment", (yield from read_segment(node, segment_id, None))))
    return tuple((name, mask) for name, mask in masks if mask.array.size)
