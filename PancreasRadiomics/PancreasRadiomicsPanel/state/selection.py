"""The selected case, protocol and model."""

from dataclasses import replace

import slicer

from PancreasRadiomicsBackend.scene import CaseNodes, get_segments
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.segments.selection import to_selection_list
from PancreasRadiomicsLib.io.cases.options import normalize_case_options
from PancreasRadiomicsLib.modelling.serialization.model_file import DEFAULT_GUIDELINE, Model
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.roles import PHASES

from ..titles import PHASE_TITLES, ROLE_TITLES
from . import catalogue
from .case_archive import PHASE_SEGMENTATION_REFERENCES
from .roles import RoleSegments, RoleSelection
from .settings import AUTOMATIC


class CaseSelection(RoleSelection):
    """Interprets a `ParameterNodeState` as a case, a protocol and a model."""

    @property
    def volumes(self) -> dict[str, slicer.vtkMRMLScalarVolumeNode]:
        return {phase: node for phase in PHASES if (node := self.state.get_reference(phase))}

    @property
    def main_volume(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        return self.state.get_reference(self.main_phase)

    @property
    def segmentations(self) -> list[slicer.vtkMRMLSegmentationNode]:
        """All segmentations of the first reader, the main one first."""
        phase_nodes = map(self.state.get_reference, PHASE_SEGMENTATION_REFERENCES.values())
        nodes = (self.segmentation, *self.role_segmentations.values(), *phase_nodes)
        return list(dict.fromkeys(filter(None, nodes)))

    @property
    def protocol_name(self) -> str:
        """The name of a bundled protocol, or "" for the user's custom one."""
        if self.state.settings.protocol != AUTOMATIC:
            return self.state.settings.protocol
        roles = self.roles
        has_gland_only = self.segmentation and not roles.get("lesion")
        return catalogue.DEFAULT_GLAND_PROTOCOL if has_gland_only else catalogue.DEFAULT_LESION_PROTOCOL

    @property
    def protocol(self) -> Protocol:
        if name := self.protocol_name:
            return catalogue.get_bundled_protocol(name)
        return catalogue.parse_protocol_json(self.state.settings.custom_protocol_json)

    @property
    def model_name(self) -> str:
        if self.state.settings.model != AUTOMATIC:
            return self.state.settings.model
        settings = self.state.settings
        if settings.protocol == AUTOMATIC and "lesion" in settings.not_visible_roles:
            return DEFAULT_GUIDELINE  # A main-duct IPMN, or a cyst that has vanished, has no lesion.
        return catalogue.get_default_model_name(self.protocol_name)

    @property
    def model(self) -> Model | None:
        """The selected model, or None if there is none or it cannot be loaded."""
        name = self.model_name
        model = catalogue.load_cached_model(name) if name else None
        return model if isinstance(model, Model) else None

    @property
    def phases(self) -> list[str]:
        """The phases whose CT the protocol or the model reads, or else the main phase."""
        model = self.model
        protocols = [self.protocol, model and model.protocol]
        required_phases = {
            phase
            for protocol in protocols
            if protocol and protocol.requires_image
            for phase in self.get_protocol_phases(protocol)
        }
        return [phase for phase in PHASES if phase in required_phases] or [self.main_phase]

    @property
    def main_phase(self) -> str:
        """The phase that the key measurements and the slice views use."""
        phases = self.get_protocol_phases(self.protocol)
        return next((phase for phase in reversed(phases) if self.state.get_reference(phase)), phases[-1])

    def require_model(self) -> Model:
        """Return the selected model, or raise an `InputError` that says why there is none."""
        if not self.model_name:
            remedy = "select one under Case, or train one under Cohort"
            raise InputError("No model is selected", code="missing_input", remedy=remedy, parameter="model")
        model = catalogue.load_cached_model(self.model_name)
        if isinstance(model, InputError):
            raise model
        return model

    def require_volume(self) -> slicer.vtkMRMLScalarVolumeNode:
        """Return the CT of the main phase, or raise an `InputError` if none is selected."""
        if volume := self.main_volume:
            return volume
        raise _make_missing_volume_error([self.main_phase])

    def get_protocol_phases(self, protocol: Protocol) -> tuple[str, ...]:
        """Return the phases of `protocol`. One that names none measures the latest phase that has a CT."""
        return protocol.phases or (next(reversed(self.volumes), "venous"),)

    def get_protocol_roles(self, protocol: Protocol) -> RoleSegments:
        """Return the roles for `protocol`. Only a PyRadiomics parameter file has the role "roi"."""
        roles = self.roles
        if protocol.label is None:
            roles.pop("roi", None)
        elif self.segmentation and "roi" not in roles:
            segments = get_segments(self.segmentation).items()
            if segment_ids := [key for key, segment in segments if segment.label == protocol.label]:
                roles["roi"] = segment_ids[:1]
        return roles

    def get_case_nodes(self, protocol: Protocol | None = None, *, second_reader: bool = False) -> CaseNodes:
        """Return the selected nodes.

        With `protocol`, return only the CTs that it needs, and raise an `InputError` that names the control
        to fill in if the selection is incomplete.
        """
        volumes = self.volumes
        roles = self.roles
        if protocol is not None:
            volumes = self._get_protocol_volumes(protocol)
            roles = self.get_protocol_roles(protocol)
            self._check_roles(protocol, roles)
        state = self.state
        settings = state.settings
        segmentations = {
            phase: state.get_reference(name) for phase, name in PHASE_SEGMENTATION_REFERENCES.items()
        }
        options = {"mask_alignment": settings.mask_alignment or None, "same_study": settings.same_study}
        return CaseNodes(
            volumes,
            {"": self.segmentation, **segmentations},
            roles,
            state.get_reference("second_reader") if second_reader else None,
            role_segmentations={
                role: node for role, node in self.role_segmentations.items() if roles.get(role)
            },
            options=normalize_case_options(options),
            lesion_ids=(settings.lesion_id,) if settings.lesion_id else (),
        )

    def get_all_lesion_nodes(self, protocol: Protocol | None, *, second_reader: bool = False) -> CaseNodes:
        """Like `get_case_nodes`, but ignore which lesion is selected."""
        return replace(self.get_case_nodes(protocol, second_reader=second_reader), lesion_ids=())

    def get_model_case_nodes(self, model: Model, *, second_reader: bool = False) -> CaseNodes:
        """Return the nodes for `model`. A guideline judges all lesions, or else the typed sizes alone."""
        if not model.is_guideline:
            return self.get_case_nodes(model.protocol, second_reader=second_reader)
        if not any(self.roles.values()):
            return CaseNodes(None, None)
        return self.get_all_lesion_nodes(model.protocol, second_reader=second_reader)

    def set_volume(self, phase: str, volume: slicer.vtkMRMLScalarVolumeNode | None) -> None:
        """Select the CT of `phase`. A CT shows one phase, so it is deselected for any other."""
        for other_phase, other_volume in self.volumes.items():
            if other_volume is volume:
                self.state.set_reference(other_phase, None)
        self.state.set_reference(phase, volume)

    def set_case(self, case: CaseNodes) -> None:
        """Select the nodes and roles of a case that the logic loaded."""
        volumes = case.volumes
        segmentations = case.segmentations
        for phase in PHASES:
            self.state.set_reference(phase, volumes.get(phase))
            self.state.set_reference(PHASE_SEGMENTATION_REFERENCES[phase], segmentations.get(phase))
        self.state.set_reference("segmentation", segmentations.get("") or next(iter(segmentations.values())))
        self.state.set_reference("second_reader", case.second_reader)
        for role, segments in (case.roles or {}).items():
            segment_ids = None if segments is None else list(map(str, to_selection_list(segments)))
            self.set_role(role, segment_ids, case.role_segmentations.get(role))
        self.state.update_settings(
            mask_alignment=case.options.get("mask_alignment") or "",
            same_study=bool(case.options.get("same_study")),
        )
        if "" in volumes:
            self.state.set_reference(self.main_phase, volumes[""])

    def _get_protocol_volumes(self, protocol: Protocol) -> dict[str, slicer.vtkMRMLScalarVolumeNode]:
        if not self.segmentation:
            remedy = "select one under Case, or create one with the buttons beside 'Segment'"
            raise InputError(
                "No segmentation is selected", code="missing_input", remedy=remedy, parameter="segmentation"
            )
        # A protocol that reads no voxels still gets the CT, so that the masks are checked against it.
        phases = self.get_protocol_phases(protocol) if protocol.requires_image else (self.main_phase,)
        volumes = {phase: node for phase, node in self.volumes.items() if phase in phases}
        if protocol.requires_image and not volumes:
            raise _make_missing_volume_error(list(phases))
        return volumes

    def _check_roles(self, protocol: Protocol, roles: RoleSegments) -> None:
        for role, candidate_ids in self.candidates.items():
            title = ROLE_TITLES[role].lower()
            if role not in roles and len(candidate_ids) > 1:
                raise _make_role_error(f"Several segments could be the {title}", "select one under Segments")
            if role not in roles and role in protocol.required_roles:
                description = f"The protocol '{protocol.display_title}' requires the {title}"
                raise _make_role_error(description, "select it under Segments, or segment it")
        if not any(roles.values()):
            raise _make_role_error(
                "No segment has a role", "select the pancreas or the lesion under Segments"
            )


def _make_role_error(description: str, remedy: str) -> InputError:
    return InputError(description, code="missing_role", remedy=remedy, parameter="roles")


def _make_missing_volume_error(phases: list[str]) -> InputError:
    titles = " or ".join(PHASE_TITLES[phase].lower() for phase in phases)
    return InputError(
        f"No {titles} CT is selected", code="missing_input", remedy="select it under Case", parameter="image"
    )
