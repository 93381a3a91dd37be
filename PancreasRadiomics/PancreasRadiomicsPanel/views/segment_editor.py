"""Open the selected case in the Segment Editor."""

import slicer

from ..state.selection import CaseSelection


def open_segment_editor(selection: CaseSelection, effect_name: str, role: str) -> None:
    """Switch to the Segment Editor, with the segment of `role` selected if there is one."""
    segmentation = selection.get_role_segmentation(role)
    volume = selection.main_volume
    segment_ids = selection.roles.get(role)
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    # The nodes are set first, or the live values would select the case that the editor last showed.
    editor.setSegmentationNode(segmentation)
    if volume:
        editor.setSourceVolumeNode(volume)
    slicer.util.selectModule("SegmentEditor")
    editor.setSegmentationNode(segmentation)
    if volume:
        editor.setSourceVolumeNode(volume)
    if segment_ids:
        editor.setCurrentSegmentID(segment_ids[0])
    editor.setActiveEffectByName(effect_name)
