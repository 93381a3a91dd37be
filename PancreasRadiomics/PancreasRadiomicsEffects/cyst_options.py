"""The options and the click handling of the Segment cyst effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from PancreasRadiomicsBackend import role_segments
from PancreasRadiomicsBackend.scene_output import write_segment
from PancreasRadiomicsBackend.slicer_types import QtObject
from PancreasRadiomicsBackend.voxel_transfer import convert_ras_to_lps, read_segment
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Vector, Volume
from PancreasRadiomicsLib.images.masks import make_empty_mask, merge_masks
from PancreasRadiomicsLib.io.cases.reading import run_steps
from PancreasRadiomicsLib.segmentation.results import CystSegmentation, NoduleProposal
from PancreasRadiomicsPanel.state.session import PanelSession
from PancreasRadiomicsPanel.views.overlays import PREVIEW
from PancreasRadiomicsPanel.views.slice_views import jump_to_centroid

from .options_base import EditorOptions, format_mask_volume


@dataclass(frozen=True, eq=False)
class _CystEdit:
    """The clicks on one cyst, in LPS coordinates.

    Attributes
    ----------
    segment_id
        The segment that receives the cyst, or "" if it has yet to be created.
    base_mask
        The content of the segment before the first click, which is preserved.
    result_mask
        The content of the segment after the last click. It identifies this state after an undo or redo.
    previous
        The state before the last click.
    """

    segment_id: str
    base_mask: Volume
    seed_mm: Vector
    include_mm: tuple[Vector, ...] = ()
    exclude_mm: tuple[Vector, ...] = ()
    result_mask: Volume | None = None
    previous: "_CystEdit | None" = None

    def include_point(self, point_mm: Vector) -> "_CystEdit":
        return replace(self, include_mm=(*self.include_mm, point_mm), result_mask=None, previous=self)

    def exclude_point(self, point_mm: Vector) -> "_CystEdit":
        """Exclude the part at `point_mm`. If a click added that part, that click is withdrawn instead."""
        edit = replace(self, result_mask=None, previous=self)
        origin = self
        while origin.previous and origin.previous.contains_point(point_mm):
            origin = origin.previous
        if origin.previous and origin.contains_point(point_mm):
            added_points = set(origin.include_mm) - set(origin.previous.include_mm)
            if added_points:
                return replace(
                    edit, include_mm=tuple(point for point in self.include_mm if point not in added_points)
                )
        return replace(edit, exclude_mm=(*self.exclude_mm, point_mm))

    def contains_point(self, point_mm: Vector) -> bool:
        if self.result_mask is None:
            return False
        index = np.rint(self.result_mask.grid.to_index(point_mm)).astype(int)
        is_inside = (index >= 0).all() and (index < self.result_mask.array.shape).all()
        return bool(is_inside and self.result_mask.array[tuple(index)])


class CystOptions(EditorOptions):
    form_name = "CystEffect"

    def __init__(self, session: PanelSession, effect: QtObject, container: QtObject) -> None:
        super().__init__(session, effect, container)
        self._edits: list[_CystEdit] = []
        self._pending_edit: _CystEdit | None = None
        self._starts_new_cyst = False
        self._proposals: list[NoduleProposal] = []
        self._proposals_key: object = None
        self.job_status.connect_button(self.ui.newCystButton, self._start_new_cyst)
        self.job_status.connect_button(
            self.ui.showNoduleButton, lambda: jump_to_centroid(self._proposals[0].mask)
        )
        self.job_status.connect_button(self.ui.acceptNoduleButton, self._accept_nodule)
        self.job_status.connect_button(
            self.ui.rejectNoduleButton, lambda: self._set_proposals(self._proposals[1:])
        )
        self.ui.noduleGroup.visible = False

    def deactivate(self) -> None:
        self._set_proposals([])
        self._starts_new_cyst = False
        super().deactivate()

    def update_widgets(self) -> None:
        if self._proposals and self._proposals_key != self.compute_editor_key():
            self._set_proposals([])

    def on_click(self, position_ras: Sequence[float], has_control_modifier: bool) -> None:
        point_mm = convert_ras_to_lps(position_ras)
        edit = self._pending_edit if self.job_status.running else self._find_current_edit()
        if has_control_modifier and edit is None:
            raise InputError(
                "Only a part of a cyst that this effect has just segmented can be removed",
                code="no_current_cyst",
                remedy="click inside a cyst first, or use Erase",
            )
        if edit is None:
            edit = self._create_edit(point_mm)
        elif has_control_modifier:
            edit = edit.exclude_point(point_mm)
        else:
            edit = edit.include_point(point_mm)
        self._pending_edit = edit
        editor_key = self.compute_editor_key()
        job = self.session.logic.startSegmentCyst(self.volume, edit.seed_mm, edit.include_mm, edit.exclude_mm)
        self.job_status.track_job(job, "Segmenting", lambda cyst: self._apply_cyst(edit, cyst, editor_key))

    def _read_segment(self, segment_id: str) -> Volume:
        return run_steps(read_segment(self.segmentation, segment_id, None))

    def _find_current_edit(self) -> _CystEdit | None:
        """Return the edit whose result is the content of the selected segment, if any."""
        edits = [edit for edit in self._edits if edit.segment_id == self.segment_id]
        if self._starts_new_cyst or not edits:
            return None
        mask = self._read_segment(self.segment_id)
        return next((edit for edit in reversed(edits) if _is_same_mask(edit.result_mask, mask)), None)

    def _create_edit(self, seed_mm: Vector) -> _CystEdit:
        """Start on the selected segment if it is a lesion or is unused, or else on a new lesion."""
        lesion_ids = self.get_role_segment_ids("lesion")
        if self.segment_id in lesion_ids and not self._starts_new_cyst:
            return _CystEdit(self.segment_id, self._read_segment(self.segment_id), seed_mm)
        if self.segment_id in self.get_role_segment_ids(""):
            lesion_ids.insert(0, self.segment_id)
        segment_id = run_steps(role_segments.find_empty_segment(self.segmentation, lesion_ids))
        return _CystEdit(segment_id or "", make_empty_mask(), seed_mm)

    def _apply_cyst(self, edit: _CystEdit, cyst: CystSegmentation, editor_key: object) -> str:
        if editor_key != self.compute_editor_key():
            raise InputError(
                "The segmentation changed after the click", code="segment_changed", remedy="click again"
            )
        self.save_undo_state()
        segment_id = edit.segment_id or role_segments.add_role_segment(self.segmentation, "lesion")
        write_segment(self.segmentation, segment_id, merge_masks([edit.base_mask, cyst.mask]))
        self.editor.setCurrentSegmentID(segment_id)
        self.assign_role("lesion", segment_id)
        self._edits.append(replace(edit, segment_id=segment_id, result_mask=self._read_segment(segment_id)))
        del self._edits[: -self.editor.maximumNumberOfUndoStates - 1]
        self._starts_new_cyst = False
        self._set_proposals(list(cyst.nodules))
        return f"Segmented {format_mask_volume(cyst.mask)}, with fluid of {cyst.fluid_hu:.0f} HU."

    def _start_new_cyst(self) -> None:
        self.job_status.discard_job()
        self._set_proposals([])
        self._starts_new_cyst = True
        self.job_status.show_message("Click inside the next cyst.")

    def _accept_nodule(self) -> None:
        self.save_undo_state()
        segment_id = next(iter(self.get_role_segment_ids("nodule")), None)
        steps = role_segments.merge_role_mask(
            self.segmentation, "nodule", self._proposals[0].mask, segment_id
        )
        self.assign_role("nodule", run_steps(steps))
        self._set_proposals(self._proposals[1:])

    def _set_proposals(self, proposals: list[NoduleProposal]) -> None:
        """Display the first of `proposals` as a contour, with the buttons that accept or reject it."""
        if self._proposals:
            self.session.views.remove_nodes(PREVIEW)
        self._proposals = proposals
        self.ui.noduleGroup.visible = bool(proposals)
        if proposals:
            proposal = proposals[0]
            remainder = f" ({len(proposals) - 1} more to review)" if len(proposals) > 1 else ""
            size = f"{proposal.diameter_mm:.1f} mm, {proposal.mean_hu:.0f} HU"
            self.ui.noduleLabel.text = f"Possible enhancing nodule: {size}{remainder}."
            self.session.views.show_contours(PREVIEW, "Proposed nodule", {"nodule": proposal.mask})
            self._proposals_key = self.compute_editor_key()


def _is_same_mask(mask: Volume | None, other_mask: Volume) -> bool:
    if mask is None or not np.array_equal(mask.array, other_mask.array):
        return False
    return np.allclose(mask.grid.affine, other_mask.grid.affine)
