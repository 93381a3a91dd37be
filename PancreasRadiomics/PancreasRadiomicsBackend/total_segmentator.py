"""Delegates the segmentation of the gland to the TotalSegmentator extension, if it is installed."""

from subprocess import CalledProcessError

import slicer

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Volume

from . import scene_output
from .role_segments import add_role_mask, find_empty_segment
from .scene import suggest_roles
from .scene.case_nodes import check_segmentation_node, check_volume_node
from .slicer_types import SegmentationNode, VolumeNode
from .steps import IncrementalSteps
from .voxel_transfer import read_segment

INSTALL_ADVICE = "install the TotalSegmentator extension in View > Extensions Manager, and restart Slicer"
_TEMP_GROUP = "TotalSegmentator"


def is_available() -> bool:
    """Return whether the TotalSegmentator module is loaded."""
    return hasattr(slicer.modules, "totalsegmentator")


def segment_pancreas(
    volume_node: VolumeNode, segmentation_node: SegmentationNode, *, interactive: bool
) -> IncrementalSteps[str]:
    """Add TotalSegmentator's pancreas to `segmentation_node`, and return the segment's ID.

    If `interactive` is set, TotalSegmentator may show its own dialogs, which offer its fast mode.
    """
    check_volume_node(volume_node)
    check_segmentation_node(segmentation_node)
    if not is_available():
        raise InputError("TotalSegmentator is not installed", code="extension_missing", remedy=INSTALL_ADVICE)
    pancreas_ids = suggest_roles(segmentation_node).get("pancreas", [])
    if pancreas_ids and not (yield from find_empty_segment(segmentation_node, pancreas_ids)):
        raise InputError(
            "The segmentation already contains the pancreas",
            code="segment_exists",
            remedy="remove that segment, or use another segmentation",
            parameter="segmentation",
        )
    scene = volume_node.GetScene()
    # TotalSegmentator replaces every segment of its output node, and ignores the volume's parent transform.
    output_node = scene_output.add_masks(scene, {}, "TotalSegmentator output", _TEMP_GROUP)
    output_node.SetHideFromEditors(True)
    try:
        _run_extension(volume_node, output_node, interactive)
        output_node.SetAndObserveTransformNodeID(volume_node.GetTransformNodeID())
        mask = yield from _read_pancreas(output_node)
    finally:
        scene_output.remove_group_nodes(scene, _TEMP_GROUP)
    return (yield from add_role_mask(segmentation_node, "pancreas", mask))


def _run_extension(volume_node: VolumeNode, output_node: SegmentationNode, interactive: bool) -> None:
    """Run TotalSegmentator. It blocks, so the event loop runs whenever it logs a line."""
    from TotalSegmentator import InstallError, TotalSegmentatorLogic

    def show_status(text: str) -> None:
        slicer.util.showStatusMessage(f"TotalSegmentator: {text}", 5000)
        slicer.app.processEvents()

    logic = TotalSegmentatorLogic()
    logic.logCallback = show_status
    try:
        logic.setupPythonRequirements()
        # The third parameter has had several names. A subset without a task selects another output format.
        logic.process(
            volume_node, output_node, False, task="total", subset=["pancreas"], interactive=interactive
        )
    except (InstallError, CalledProcessError, ValueError, RuntimeError) as error:
        requires_restart = getattr(error, "restartRequired", False)
        raise InputError(
            f"TotalSegmentator did not finish ({str(error).rstrip('.')})",
            code="extension_failed",
            remedy="restart Slicer and try again" if requires_restart else "run it once from its own module",
        ) from error


def _read_pancreas(node: SegmentationNode) -> IncrementalSteps[Volume]:
    for segment_id in suggest_roles(node).get("pancreas", ()):
        mask = yield from read_segment(node, segment_id, None)
        if mask.array.size:
            return mask
    raise InputError(
        "TotalSegmentator found no pancreas",
        code="no_pancreas",
        remedy="check that the CT covers the abdomen",
    )
