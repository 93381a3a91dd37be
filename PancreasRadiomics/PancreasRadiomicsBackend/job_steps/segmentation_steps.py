"""The steps of jobs that create or refine a mask."""

from collections.abc import Sequence

from PancreasRadiomicsLib.images.geometry import Vector, Volume
from PancreasRadiomicsLib.protocol.settings import FeatureSet, Protocol
from PancreasRadiomicsLib.segmentation.results import (
    CYST_MARGIN_MM,
    DUCT_MARGIN_MM,
    CystSegmentation,
    DuctTrace,
)
from PancreasRadiomicsLib.worker import operations

from ..scene import CaseNodes, read_case, read_volume_around
from ..slicer_types import VolumeNode
from ..steps import JobSteps, await_request


def segment_cyst(
    volume_node: VolumeNode, seed_mm: Vector, include_mm: Sequence[Vector], exclude_mm: Sequence[Vector]
) -> JobSteps[CystSegmentation]:
    image = yield from read_volume_around(volume_node, [seed_mm, *include_mm, *exclude_mm], CYST_MARGIN_MM)
    return (yield from await_request(operations.SEGMENT_CYST(image, seed_mm, include_mm, exclude_mm)))


def trace_duct(volume_node: VolumeNode, start_mm: Vector, end_mm: Vector) -> JobSteps[DuctTrace]:
    image = yield from read_volume_around(volume_node, [start_mm, end_mm], DUCT_MARGIN_MM)
    return (yield from await_request(operations.TRACE_DUCT(image, start_mm, end_mm)))


def refine_contour(case: CaseNodes, role: str) -> JobSteps[Volume]:
    # The ducts are read too, since the contour must not leak into a duct that communicates with a cyst.
    regions = tuple(dict.fromkeys(("gland" if role == "pancreas" else role, "duct", "bile_duct")))
    feature_sets = (FeatureSet(regions, {"firstorder": ()}),)
    # The result replaces the whole segment, so it must contain every lesion of that segment.
    protocol = Protocol(feature_sets, name="refinement", required_roles=(role,), lesions="union")
    payload = yield from read_case(case, protocol)
    return (yield from await_request(operations.COMPUTE_REFINED_MASK(payload, role)))
