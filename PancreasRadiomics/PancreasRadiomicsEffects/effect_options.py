"""The options of the Pancreas radiomics effect: the model, the segment's role, refinement and the preview."""

from collections.abc import Mapping
from dataclasses import replace

from PancreasRadiomicsBackend.scene import CaseNodes, compute_content_key, suggest_roles
from PancreasRadiomicsBackend.scene_output import write_segment
from PancreasRadiomicsBackend.slicer_types import QtObject
from PancreasRadiomicsBackend.voxel_transfer import read_segment
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.io.cases.reading import run_steps
from PancreasRadiomicsLib.protocol.perturbations import load_perturbation_type
from PancreasRadiomicsLib.protocol.settings import FeatureSet, Protocol
from PancreasRadiomicsPanel.state.session import PanelSession
from PancreasRadiomicsPanel.titles import ROLE_TITLES
from PancreasRadiomicsPanel.views.overlays import PREVIEW
from PancreasRadiomicsPanel.widgets.forms import connect_combo, fill_combo, make_combo_items
from PancreasRadiomicsPanel.widgets.model_selector import ModelSelector

from .options_base import EditorOptions, format_mask_volume

#: The perturbation types that deform a contour without reading the CT.
_PREVIEW_TYPES = ("grow-shrink", "random-contour")


class EffectOptions(EditorOptions):
    form_name = "Effect"

    def __init__(self, session: PanelSession, effect: QtObject, container: QtObject) -> None:
        super().__init__(session, effect, container)
        ui = self.ui
        self._model_selector = ModelSelector(session, ui.modelCombo)
        self._preview_masks: Mapping[str, Volume] = {}
        self._preview_key: object = None
        ui.liveCheck.connect("toggled(bool)", self._set_stays_visible)
        ui.previewButton.connect("toggled(bool)", session.schedule_refresh)
        connect_combo(ui.roleCombo, self._on_role_selected)
        connect_combo(ui.previewCombo, lambda _: self._show_preview())
        self.job_status.connect_button(ui.refineButton, self._refine_contour)
        self.job_status.connect_button(ui.applyButton, self._apply_preview)

    @property
    def _role(self) -> str:
        return self.session.selection.get_segment_role(self.segmentation, self.segment_id)

    def deactivate(self) -> None:
        self._stop_preview()
        super().deactivate()

    def update_widgets(self) -> None:
        ui = self.ui
        self._model_selector.refresh()
        items = [(role, title, "") for role, title in ROLE_TITLES.items() if role != "roi"]
        suggested_ids = suggest_roles(self.segmentation).values() if self.segmentation else ()
        # A segment that is named after a role always gets that role, so "None" would have no effect.
        if not (self._role and any(self.segment_id in segment_ids for segment_ids in suggested_ids)):
            items.insert(0, ("", "None", ""))
        fill_combo(ui.roleCombo, items, self._role)
        ui.roleCombo.enabled = self.live_values.is_session_segmentation
        ui.refineButton.enabled = not self.job_status.running
        self.job_status.run_action(self._update_preview)
        ui.previewCombo.enabled = bool(self._preview_masks)
        ui.applyButton.enabled = bool(self._preview_masks)

    def close(self) -> None:
        self._clear_preview()
        super().close()

    def _set_stays_visible(self, checked: bool) -> None:
        self.live_values.stays_visible = checked

    def _get_segment_case(self) -> CaseNodes:
        """Return the editor's nodes, with the selected segment as the region of interest."""
        options = self.session.selection.get_case_nodes().options
        return CaseNodes(self.volume, self.segmentation, {"roi": [self.segment_id]}, options=options)

    def _on_role_selected(self, role: str) -> None:
        selection = self.session.selection
        if role:
            selection.set_role(role, [self.segment_id], self.segmentation)
        elif previous_role := self._role:
            remaining_ids = [
                key for key in self.get_role_segment_ids(previous_role) if key != self.segment_id
            ]
            selection.set_role(previous_role, remaining_ids, self.segmentation)
        self.session.refresh()

    def _refine_contour(self) -> None:
        case = self._get_segment_case()
        content_key = compute_content_key(case)
        role = self._role if self._role in ("lesion", "pancreas") else "roi"
        if role != "roi":  # These contours must respect the nodule and the ducts.
            roles = {other_role: self.get_role_segment_ids(other_role) for other_role in ROLE_TITLES}
            roles = {other_role: segment_ids for other_role, segment_ids in roles.items() if segment_ids}
            case = replace(case, roles={**roles, role: [self.segment_id]})

        def apply_refined_mask(mask: Volume) -> str:
            if content_key != compute_content_key(self._get_segment_case()):
                raise InputError(
                    "The segment changed during the refinement",
                    code="segment_changed",
                    remedy="press Refine contour again",
                )
            original_mask = run_steps(read_segment(self.segmentation, self.segment_id, None))
            self._replace_segment(mask)
            volumes = f"{format_mask_volume(original_mask)} to {format_mask_volume(mask)}"
            return f"The volume changed from {volumes}. Undo restores your contour."

        self._stop_preview()
        self.job_status.track_job(
            self.session.logic.startRefinement(case, role), "Refining", apply_refined_mask
        )

    def _update_preview(self) -> None:
        """While Preview is checked, keep the perturbed contours of the selected segment up to date."""
        if not self.ui.previewButton.checked:
            self._clear_preview()
            return
        case = self._get_segment_case()
        content_key = compute_content_key(case)
        if content_key != self._preview_key:
            self._clear_preview()
            self._preview_key = content_key
            protocol = _build_preview_protocol(self.session.selection.protocol)
            job = self.session.logic.startPerturbedContours(case, protocol, self.settings.perturbation_seed)
            self.job_status.track_job(job, "Perturbing", self._store_preview_masks)

    def _store_preview_masks(self, masks: Mapping[str, Volume]) -> None:
        if self.ui.previewButton.checked:
            self._preview_masks = {name.partition(": ")[2]: mask for name, mask in masks.items()}
            first_name = next(iter(self._preview_masks), "")
            fill_combo(self.ui.previewCombo, make_combo_items(self._preview_masks), first_name)
            self._show_preview()

    def _show_preview(self) -> None:
        name = self.ui.previewCombo.currentData
        if name in self._preview_masks:
            self.session.views.show_contours(PREVIEW, "Perturbed contour", {name: self._preview_masks[name]})

    def _stop_preview(self) -> None:
        self.ui.previewButton.checked = False
        self._clear_preview()

    def _clear_preview(self) -> None:
        if self._preview_key is not None:
            self._preview_masks = {}
            self._preview_key = None
            fill_combo(self.ui.previewCombo, [], "")
            self.session.views.remove_nodes(PREVIEW)

    def _apply_preview(self) -> None:
        mask = self._preview_masks[self.ui.previewCombo.currentData]
        self._stop_preview()
        self._replace_segment(mask)
        self.job_status.show_message("Applied. Undo restores your contour.")

    def _replace_segment(self, mask: Volume) -> None:
        """Write `mask` into the selected segment, as one step of the undo history."""
        if not mask.array.any():
            raise InputError(
                "The result is empty, so the segment was not changed",
                code="mask_empty",
                remedy="segment more of it",
            )
        self.effect.saveStateForUndo()
        # The effect's own methods for this apply the editable intensity range even when told not to.
        write_segment(self.segmentation, self.segment_id, mask)


def _build_preview_protocol(protocol: Protocol) -> Protocol:
    """Return a mask-only protocol with the contour perturbations of `protocol`, or with the default ones."""
    perturbations = [family for family in protocol.perturbations if family.type in _PREVIEW_TYPES]
    perturbations = perturbations or [load_perturbation_type(name)(type=name) for name in _PREVIEW_TYPES]
    feature_sets = (FeatureSet(("roi",), {"shape": ()}),)
    return Protocol(feature_sets, required_roles=("roi",), perturbations=tuple(perturbations))
