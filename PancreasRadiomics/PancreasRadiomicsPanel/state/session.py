"""The selected case and its results, synchronized with the scene for the panel and the Segment Editor."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsBackend.logic import PancreasRadiomicsLogic
from PancreasRadiomicsBackend.node_observer import NodeObserver
from PancreasRadiomicsBackend.scene import CaseNodes, compute_content_key
from PancreasRadiomicsBackend.voxel_transfer import read_segment
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.io.cases.reading import run_steps
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.roles import PHASES

from ..views import slice_views
from ..views.overlays import ViewOverlays
from . import catalogue, default_nodes
from .case_archive import (
    DEPENDENT_REFERENCES,
    IDENTIFYING_REFERENCES,
    CaseArchive,
    NodeReferences,
    get_case_references,
    is_same_examination,
)
from .case_results import CaseResults
from .follow_up import FollowUpState
from .parameter_node import ParameterNodeState
from .scene_nodes import parse_phase_from_name
from .selection import CaseSelection
from .settings import AUTOMATIC, ROLE_FIELDS, CaseSettings, PanelSettings, StudySettings, get_field_values

_DEBOUNCE_MS = 10
_BATCH_POLL_MS = 100
#: Higher than the node selectors' priority, so that `scene_changing` is set before they react.
_OBSERVER_PRIORITY = 10.0
#: What reading malformed JSON from a scene can raise.
_MALFORMED_DATA_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class PanelSession:
    """Observes the scene and the selected nodes, and keeps the displayed results current.

    Attributes
    ----------
    listeners
        Called after every refresh.
    live_value_consumers
        Each returns whether it is displaying live values, which are then computed while the panel is hidden.
    case_token
        Replaced whenever another examination is selected.
    scene_changing
        True while Slicer changes the scene. The node selectors then emit signals that no user caused.
    """

    def __init__(self, logic: PancreasRadiomicsLogic) -> None:
        self.logic = logic
        self.views = ViewOverlays(self.schedule_refresh)
        self.listeners: list[Callable[[], object]] = []
        self.live_value_consumers: list[Callable[[], bool]] = []
        self.entered = False
        self.closed = False
        self.scene_changing = False
        self.selected_feature: str | None = None
        self._references: NodeReferences = {}
        self._may_prompt_install = False
        self._study_job: Job[Any] | None = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self.refresh)
        self._node_observer = NodeObserver(self.schedule_refresh)
        self._background_observer = slice_views.BackgroundObserver(self.schedule_refresh)
        scene = slicer.mrmlScene
        handlers = {
            scene.StartCloseEvent: self._on_scene_changing,
            scene.StartImportEvent: self._on_scene_changing,
            scene.NodeAboutToBeRemovedEvent: self._on_scene_changing,
            scene.EndCloseEvent: self._on_scene_replaced,
            scene.EndImportEvent: self._on_scene_replaced,
            scene.NodeAddedEvent: self.schedule_node_selection,
        }
        self._observer_tags = [
            scene.AddObserver(event, handler, _OBSERVER_PRIORITY) for event, handler in handlers.items()
        ]
        self._load_state()

    @property
    def refresh_pending(self) -> bool:
        return bool(self._timer.isActive())

    @property
    def study_running(self) -> bool:
        return bool(self._study_job and self._study_job.running)

    def close(self) -> None:
        """Stop observing the scene, and notify the listeners one last time."""
        self.closed = True
        self._timer.stop()
        self._node_observer.close()
        self._background_observer.close()
        self.results.discard()
        self.follow_up.growth.clear()
        for tag in self._observer_tags:
            slicer.mrmlScene.RemoveObserver(tag)
        self._notify_listeners()
        self.listeners.clear()

    def update_settings(self, **changes: Any) -> None:
        """Change some settings, and refresh."""
        self.state.update_settings(**changes)
        self._needs_default_nodes |= bool({"protocol", "model"} & changes.keys())
        self.refresh()

    def select_node(self, reference_name: str, node: slicer.vtkMRMLNode | None) -> None:
        """Select a phase's CT or a segmentation, as the user did in a node selector."""
        if self.scene_changing or node is self.state.get_reference(reference_name):
            return
        if reference_name in PHASES:
            self._select_volume(reference_name, node)
        elif reference_name == "segmentation":
            self._select_segmentation(node)
        else:
            self.state.set_reference(reference_name, node)
        self.refresh()

    def select_editor_nodes(
        self, segmentation: slicer.vtkMRMLSegmentationNode, volume: slicer.vtkMRMLScalarVolumeNode | None
    ) -> bool:
        """Select the Segment Editor's nodes. Return False for a second reader's or an overlay."""
        excluded_nodes = [self.state.get_reference("second_reader"), *self.views.get_nodes()]
        if segmentation in excluded_nodes:
            return False
        selection = self.selection
        if segmentation not in selection.segmentations:
            self._select_segmentation(segmentation)
        if volume and volume not in (*selection.volumes.values(), *excluded_nodes):
            selection.set_volume(parse_phase_from_name(volume) or selection.main_phase, volume)
        return True

    def select_case(self, case: CaseNodes, **changes: Any) -> None:
        """Select a case that the logic loaded, with some settings, and show it in the slice views."""
        self._leave_case(self._references, keeps_roles=False)
        self.selection.set_case(case)
        slice_views.set_segmentations_visible(self.selection.segmentations, True)
        self._references = get_case_references(self.state)
        self.update_settings(**changes)
        self.show_case(jump=True)

    def select_archived_case(self, entry: ParameterNodeState) -> None:
        for name in IDENTIFYING_REFERENCES:
            self.state.set_reference(name, entry.get_reference(name))
        self.refresh()

    def show_case(self, *, jump: bool = False) -> None:
        """Show the measured CT. If it was not displayed, or with `jump`, move the views to the lesion."""
        selection = self.selection
        volume = selection.main_volume
        was_hidden = volume is not None and slice_views.show_volume(volume)
        roles = selection.roles
        for role in ("lesion", "pancreas") if jump or was_hidden else ():
            segment_ids = roles.get(role)
            node = selection.get_role_segmentation(role)
            # Slicer logs a warning when it is asked for the centre of an empty segment.
            if node and segment_ids and not _is_segment_empty(node, segment_ids[0]):
                if centre_ras := node.GetSegmentCenterRAS(segment_ids[0]):
                    slice_views.jump_to_position(centre_ras)
                return

    def extract(self) -> None:
        """Measure the case now, and after every later change."""
        default_nodes.convert_unambiguous_masks()
        default_nodes.select_default_nodes(self.selection)
        self._sync_references()
        self.results.invalidate()
        if self.follow_up.growth.value is None:  # It failed, or was cancelled.
            self.follow_up.growth.invalidate()
        self._may_prompt_install = True
        self.update_settings(extracted=True)
        self._may_prompt_install = False
        self.show_case()

    def remove_overlays(self) -> None:
        self.views.remove_nodes()
        self.update_settings(rif_overlay="")

    def pin_protocol(self) -> Protocol:
        """Return the protocol, and stop it from depending on the case in the scene."""
        self.state.update_settings(protocol=self.selection.protocol_name)
        return self.selection.protocol

    def track_study_job[T](self, job: Job[T]) -> Job[T]:
        """Record a job that writes to the study's directory, where only one may run at a time."""
        self._study_job = job
        return job

    def schedule_node_selection(self, *_: object) -> None:
        self._needs_default_nodes = True
        self.schedule_refresh()

    def schedule_refresh(self, *_: object) -> None:
        if not self._timer.isActive() and not self.closed:
            self._timer.start(_DEBOUNCE_MS)

    def refresh(self) -> None:
        """Synchronize with the scene, start the jobs for stale results, and notify the listeners."""
        self._timer.stop()
        if self.closed:
            return
        if slicer.mrmlScene.IsBatchProcessing():
            self._timer.start(_BATCH_POLL_MS)
            return
        self.scene_changing = False
        has_live_values = any(consumer() for consumer in self.live_value_consumers)
        self._sync_references()
        if self._needs_default_nodes and self.entered:
            self._needs_default_nodes = False
            default_nodes.select_default_nodes(self.selection)
            self._sync_references()
        self.selection.pin_file_name_roles()
        self._update_views()
        self._update_results(has_live_values)
        self._notify_listeners()

    def _notify_listeners(self) -> None:
        for listener in list(self.listeners):
            listener()

    def _on_scene_changing(self, *_: object) -> None:
        self.scene_changing = True
        self.schedule_refresh()

    def _on_scene_replaced(self, *_: object) -> None:
        """Load the new scene's state. The cohort and the models remain, unless the scene has its own."""
        previous_settings = self.state.settings
        self.results.discard()
        self.follow_up.growth.clear()
        catalogue.clear_model_file_cache()
        self._load_state()
        settings = self.state.settings
        if self.state.load_error:
            return
        if settings == PanelSettings():
            self.state.update_settings(**get_field_values(previous_settings, StudySettings))
        elif previous_settings.case_list_path and not settings.case_list_path:
            study = get_field_values(previous_settings, StudySettings)
            scene_fields = ("protocol", "custom_protocol_json", "model", "perturbation_seed", "collapsed")
            study |= {name: getattr(settings, name) for name in scene_fields}
            study["model_paths"] = tuple(
                dict.fromkeys((*settings.model_paths, *previous_settings.model_paths))
            )
            self.state.update_settings(**study)

    def _load_state(self) -> None:
        self.state = ParameterNodeState(self.logic.getParameterNode())
        self.selection = CaseSelection(self.state)
        self.archive = CaseArchive(self.state)
        self.results = CaseResults(self.logic, self.selection, lambda: self._timer.start(0))
        self.follow_up = FollowUpState(self.logic, self.state, self.archive, self.refresh)
        self._references = get_case_references(self.state)
        self._needs_default_nodes = True
        self._load_results()
        self._displayed_volume = self.selection.main_volume
        self._on_scene_changing()

    def _load_results(self) -> None:
        self.case_token = object()
        self._content_key: object = None
        try:
            self.selection.protocol  # noqa: B018 - raises if the stored protocol is invalid
            self.results.load()
        except _MALFORMED_DATA_ERRORS as error:
            cause = str(error) if isinstance(error, InputError) else "They are damaged: press Extract."
            self.state.load_error = f"This scene's protocol and results cannot be used. {cause}"
            self.state.update_settings(protocol=AUTOMATIC, custom_protocol_json="", extracted=False)
            self.results.discard()

    def _select_volume(self, phase: str, volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
        """Select a CT, with the other phases that it was last used with under this segmentation."""
        self.selection.set_volume(phase, volume)
        for entry in self.archive.list_entries() if volume else ():
            has_segmentation = entry.get_reference("segmentation") is self.selection.segmentation
            if has_segmentation and entry.get_reference(phase) is volume:
                self._copy_volume_references(entry)
                return

    def _copy_volume_references(self, entry: ParameterNodeState) -> None:
        for phase in PHASES:
            self.state.set_reference(phase, entry.get_reference(phase))

    def _select_segmentation(self, segmentation: slicer.vtkMRMLSegmentationNode | None) -> None:
        """Select `segmentation`, with the CTs that it was last used with or was drawn on."""
        had_segmentation = self.selection.segmentation is not None
        self.state.set_reference("segmentation", segmentation)
        if entry := segmentation and self.archive.find_by_segmentation(segmentation):
            self._copy_volume_references(entry)
        elif had_segmentation:
            default_nodes.select_reference_volume(self.selection)
        self._needs_default_nodes |= segmentation is not None

    def _sync_references(self) -> None:
        """Observe the selected nodes. When one is replaced, nothing of the last examination carries over."""
        previous = self._references
        current = get_case_references(self.state)
        if not is_same_examination(previous, current):
            self._switch_examination(previous, current)
        self._references = get_case_references(self.state)
        visit_nodes = [
            node for visit in self.follow_up.list_visits() for node in get_case_references(visit).values()
        ]
        self._node_observer.observe_nodes(*self._references.values(), *visit_nodes)

    def _switch_examination(self, previous: NodeReferences, current: NodeReferences) -> None:
        current_nodes = [current.get(name) for name in IDENTIFYING_REFERENCES]
        if any(previous[name] not in current_nodes for name in IDENTIFYING_REFERENCES if name in previous):
            self._leave_case(
                previous, keeps_roles=previous.get("segmentation") is current.get("segmentation")
            )
            for phase in set(PHASES) - set(self.selection.phases):
                if previous.get(phase) is current.get(phase) and not self.archive.has_case(current):
                    self.state.set_reference(phase, None)
        if self.archive.restore_case(get_case_references(self.state)):
            self._load_results()
        if previous.get("segmentation") is not current.get("segmentation"):
            slice_views.set_segmentations_visible(self.selection.segmentations, True)

    def _leave_case(self, references: NodeReferences, *, keeps_roles: bool) -> None:
        """Archive the examination that had `references`, and reset the case settings and the results."""
        self.archive.archive_case(references)
        defaults = get_field_values(CaseSettings(), CaseSettings)
        if keeps_roles:
            defaults = {name: value for name, value in defaults.items() if name not in ROLE_FIELDS}
        else:
            slice_views.set_segmentations_visible(references.values(), False)
            for name in DEPENDENT_REFERENCES:
                self.state.set_reference(name, None)
        self.state.update_settings(**defaults)
        self.results.clear()
        self.views.remove_nodes()
        self.case_token = object()
        self._content_key = None

    def _update_views(self) -> None:
        """Show a newly selected CT, so that the views display what is measured."""
        if not self.entered:
            return
        self._background_observer.observe_views()
        volume = self.selection.main_volume
        if volume is not self._displayed_volume:
            self._displayed_volume = volume
            self.show_case()

    def _update_results(self, has_live_values: bool) -> None:
        content_key = compute_content_key(self.selection.get_case_nodes())
        if self._content_key not in (None, content_key) and self.views.get_nodes():
            self.views.mark_outdated()
        self._content_key = content_key
        # Only a press of Extract may prompt for the installation, never an edit.
        has_packages = self.logic.packagesReady
        can_run = self._may_prompt_install or has_packages
        is_in_panel = can_run and self.entered and self.state.settings.extracted
        self.follow_up.update(is_needed=self.entered and has_packages)
        growth = self.follow_up.get_current_growth()
        self.results.growth_values = growth.get_guideline_inputs() if growth else {}
        self.results.update(
            content_key,
            needs_features=is_in_panel,
            needs_summary=is_in_panel or (can_run and has_live_values),
        )


def _is_segment_empty(node: slicer.vtkMRMLSegmentationNode, segment_id: str) -> bool:
    try:
        return not run_steps(read_segment(node, segment_id, None)).array.size
    except InputError:  # The extraction reports why the segment cannot be read.
        return True
