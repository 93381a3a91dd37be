"""Case: the CTs, the segmentation and its roles, the model and the protocol."""

from functools import partial

import slicer

from PancreasRadiomicsBackend import role_segments, total_segmentator
from PancreasRadiomicsBackend.scene import CaseNodes
from PancreasRadiomicsEffects.registration import CYST_EFFECT_NAME, DUCT_EFFECT_NAME, EFFECT_NAME
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.roles import PHASES

from ..dialogs.protocol_editor import ProtocolEditorDialog
from ..state import scene_nodes
from ..state.case_archive import PHASE_SEGMENTATION_REFERENCES
from ..state.session import PanelSession
from ..titles import MASK_ALIGNMENT_ITEMS, ROLE_TITLES
from ..views.segment_editor import open_segment_editor
from ..widgets.forms import connect_button, connect_combo, fill_combo, set_label_text, set_row_visible
from ..widgets.model_selector import ModelSelector
from ..widgets.node_selectors import NodeSelectors
from ..widgets.protocol_selector import ProtocolSelector
from ..widgets.role_form import RoleForm
from .base import PanelSection


class CaseSection(PanelSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "Case")
        ui = self.ui
        self.job_status = self.add_job_status(ui.statusContainer)
        self.roles = RoleForm(session, ui)
        self.protocol_dialog: ProtocolEditorDialog | None = None
        self._protocol_selector = ProtocolSelector(session, ui.protocolCombo, self.job_status)
        self._model_selector = ModelSelector(session, ui.modelCombo)
        self._volume_selectors = {phase: getattr(ui, f"{phase}Selector") for phase in PHASES}
        selectors = {"segmentation": ui.segmentationSelector, **self._volume_selectors}
        for phase, reference_name in PHASE_SEGMENTATION_REFERENCES.items():
            selectors[reference_name] = getattr(ui, f"{phase}SegmentationSelector")
        self._node_selectors = NodeSelectors(session, selectors)
        self.bind_settings(mask_alignment=ui.alignmentCombo, same_study=ui.sameStudyCheck)
        connect_button(ui.editProtocolButton, self._edit_protocol)
        connect_combo(ui.maskCombo, lambda node_id: self.job_status.run_action(self._convert_mask, node_id))
        for button, action in (
            (ui.sampleButton, self._load_sample),
            (ui.editSegmentsButton, partial(self._open_editor, EFFECT_NAME, "lesion")),
            (ui.cystButton, partial(self._open_editor, CYST_EFFECT_NAME, "lesion")),
            (ui.ductButton, partial(self._open_editor, DUCT_EFFECT_NAME, "duct")),
            (ui.pancreasButton, self._segment_pancreas),
            (ui.addSegmentsButton, self._add_segments),
        ):
            self.job_status.connect_button(button, action)

    def refresh(self) -> None:
        super().refresh()
        ui = self.ui
        selection = self.session.selection
        set_label_text(ui.loadErrorLabel, self.session.state.load_error)
        self._protocol_selector.refresh()
        self._model_selector.refresh()
        self._node_selectors.refresh()
        self.roles.refresh()
        phases = selection.phases
        for phase, selector in self._volume_selectors.items():
            set_row_visible(selector, phase in phases)
        has_phase_segmentations = any(
            map(selection.state.get_reference, PHASE_SEGMENTATION_REFERENCES.values())
        )
        ui.phaseSegmentationsGroup.visible = len(phases) > 1 or has_phase_segmentations
        self._show_mask_volumes()
        self._show_declarations()
        ui.sampleButton.visible = not (selection.segmentation or selection.volumes)
        ui.sampleButton.enabled = ui.pancreasButton.enabled = not self.job_status.running

    def close(self) -> None:
        super().close()
        self._delete_dialog()

    def _show_mask_volumes(self) -> None:
        converted_names = {node.GetName() for node in scene_nodes.get_user_nodes("vtkMRMLSegmentationNode")}
        masks = [mask for mask in scene_nodes.get_mask_volumes() if mask.GetName() not in converted_names]
        items = [(mask.GetID(), mask.GetName(), "") for mask in masks]
        fill_combo(self.ui.maskCombo, [("", "Use a mask that was loaded as a volume...", ""), *items], "")
        self.ui.maskCombo.visible = bool(masks)

    def _show_declarations(self) -> None:
        """Offer the declarations that resolve a rejected case, only while they are needed or in use."""
        results = self.session.results
        errors = (results.features.error, results.measurements.error, results.prediction.error)
        parts = [part for error in errors if isinstance(error, InputError) for part in error.remedy]
        requested_names = {part.name for part in parts if not isinstance(part, str)}
        settings = self.settings
        fill_combo(self.ui.alignmentCombo, MASK_ALIGNMENT_ITEMS, settings.mask_alignment)
        set_row_visible(
            self.ui.alignmentCombo, bool(settings.mask_alignment) or "mask_alignment" in requested_names
        )
        self.ui.sameStudyCheck.visible = settings.same_study or "same_study" in requested_names

    def _edit_protocol(self) -> None:
        self._delete_dialog()
        protocol = self.session.selection.protocol
        self.protocol_dialog = ProtocolEditorDialog(protocol, self._protocol_selector.select_custom_protocol)
        self.protocol_dialog.widget.open()

    def _delete_dialog(self) -> None:
        if self.protocol_dialog:
            self.protocol_dialog.widget.deleteLater()

    def _load_sample(self) -> None:
        def select_sample(case: CaseNodes) -> None:
            self.session.select_case(case, case_id="synthetic-phantom")

        self.job_status.track_job(self.session.logic.startSample(), "Generating the phantom", select_sample)

    def _convert_mask(self, node_id: str) -> None:
        """Convert a mask volume. It joins the selected case if its name gives a role that the case lacks."""
        session = self.session
        session.schedule_refresh()
        if mask := slicer.mrmlScene.GetNodeByID(node_id):
            segmentation = scene_nodes.create_segmentation_from_mask(mask)
            session.refresh()
            if segmentation not in session.selection.segmentations:
                session.select_node("segmentation", segmentation)
            session.show_case(jump=True)

    def _require_segmentation(self) -> slicer.vtkMRMLSegmentationNode:
        """Return the main segmentation, after creating one on the CT if there is none."""
        selection = self.session.selection
        if not selection.segmentation:
            segmentation = scene_nodes.create_empty_segmentation(selection.require_volume())
            self.session.scene_changing = False
            self.session.select_node("segmentation", segmentation)
        return selection.segmentation

    def _open_editor(self, effect_name: str, role: str) -> None:
        if effect_name != EFFECT_NAME:
            self.session.selection.require_volume()
        self._require_segmentation()
        self.job_status.show_message("")
        self.set_collapsed("rolesGroup", True)
        # The result is then displayed as soon as the user returns from the editor.
        self.session.state.update_settings(extracted=True)
        open_segment_editor(self.session.selection, effect_name, role)

    def _segment_pancreas(self) -> None:
        if not total_segmentator.is_available():
            self.job_status.show_message(f"To segment the pancreas, {total_segmentator.INSTALL_ADVICE}.")
            return
        session = self.session
        volume = session.selection.require_volume()
        segmentation = self._require_segmentation()

        def assign_role(segment_id: str) -> str:
            if session.selection.segmentation is segmentation:
                session.selection.set_role("pancreas", [segment_id])
            return "TotalSegmentator segmented the pancreas. Check its contour."

        job = session.logic.startSegmentPancreas(volume, segmentation)
        self.job_status.track_job(job, "Running TotalSegmentator", assign_role)

    def _add_segments(self) -> None:
        selection = self.session.selection
        protocols = [selection.protocol, selection.model and selection.model.protocol]
        segmentation = self._require_segmentation()
        protocol_roles = (
            role_segments.get_protocol_segment_roles(protocol) for protocol in protocols if protocol
        )
        required_roles = dict.fromkeys(role for roles in protocol_roles for role in roles)
        missing_roles = [role for role in required_roles if role not in selection.roles]
        self.session.pin_protocol()
        role_segments.create_role_segments(segmentation, missing_roles)
        titles = ", ".join(ROLE_TITLES[role].lower() for role in missing_roles)
        self.job_status.show_message(
            f"Added empty segments: {titles}. Press Edit to paint them."
            if titles
            else "No segment is missing."
        )
