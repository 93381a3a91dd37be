"""Retain the roles, findings and results of each examination while another one is selected."""

import re
from collections.abc import Mapping
from itertools import count

import slicer

from PancreasRadiomicsLib.roles import PHASES, ROLES

from .parameter_node import ParameterNodeState
from .settings import ROLE_FIELDS, CaseSettings, get_field_values

type NodeReferences = Mapping[str, slicer.vtkMRMLNode]

#: The reference of each phase's own segmentation, for a phase in which the organ has moved.
PHASE_SEGMENTATION_REFERENCES = {phase: f"{phase}_segmentation" for phase in PHASES}
#: The reference of the segmentation that holds a role's segments, if it is not the main one.
ROLE_SEGMENTATION_REFERENCES = {role: f"{role}_role_segmentation" for role in ROLES}
#: The references that identify an examination. Replacing one of them selects another examination.
IDENTIFYING_REFERENCES = (*PHASES, "segmentation")
#: The references that are meaningful only together with the main segmentation.
DEPENDENT_REFERENCES = (
    "second_reader",
    *PHASE_SEGMENTATION_REFERENCES.values(),
    *ROLE_SEGMENTATION_REFERENCES.values(),
)
CASE_REFERENCES = (*IDENTIFYING_REFERENCES, *DEPENDENT_REFERENCES)
_ARCHIVED_SETTINGS_PATTERN = re.compile(r"(Case\d+\.)Settings")


def get_case_references(state: ParameterNodeState) -> dict[str, slicer.vtkMRMLNode]:
    """Return the nodes of the case in `state`, by reference name."""
    return {name: node for name in CASE_REFERENCES if (node := state.get_reference(name))}


def is_same_examination(first: NodeReferences, second: NodeReferences) -> bool:
    return all(first.get(name) is second.get(name) for name in IDENTIFYING_REFERENCES)


class CaseArchive:
    """The examinations that were selected earlier, each under a prefix in the parameter node.

    An entry is identified by its segmentation and CTs together, so findings are never restored for a CT that
    they were not entered for.
    """

    def __init__(self, state: ParameterNodeState) -> None:
        self._state = state
        matches = map(_ARCHIVED_SETTINGS_PATTERN.fullmatch, state.node.GetParameterNames())
        self._entries = [ParameterNodeState(state.node, match[1]) for match in matches if match]

    def list_entries(self) -> list[ParameterNodeState]:
        """List the archived examinations, after deleting those whose segmentation has left the scene."""
        for entry in [entry for entry in self._entries if not entry.get_reference("segmentation")]:
            self._remove_entry(entry)
        return list(self._entries)

    def find_by_segmentation(self, segmentation: slicer.vtkMRMLNode) -> ParameterNodeState | None:
        """Return the entry that uses `segmentation`, preferring a visit, and then the earliest entry."""
        entries = [
            entry for entry in self.list_entries() if entry.get_reference("segmentation") is segmentation
        ]
        return max(entries, key=lambda entry: bool(entry.settings.scan_date), default=None)

    def has_case(self, references: NodeReferences) -> bool:
        return any(is_same_examination(get_case_references(entry), references) for entry in self._entries)

    def archive_case(self, references: NodeReferences) -> None:
        """Archive the selected case's settings and results under the nodes that it had until now."""
        if not all(map(slicer.mrmlScene.IsNodePresent, references.values())):
            return
        if "segmentation" not in references or not self._has_user_input(references["segmentation"]):
            return
        prefixes = {entry.prefix for entry in self._entries}
        prefix = next(prefix for number in count(1) if (prefix := f"Case{number}.") not in prefixes)
        entry = ParameterNodeState(self._state.node, prefix)
        entry.update_settings(**get_field_values(self._state.settings, CaseSettings))
        entry.copy_results_from(self._state)
        for name, node in references.items():
            entry.set_reference(name, node)
        self._entries.append(entry)

    def restore_case(self, references: NodeReferences) -> bool:
        """Make the entry with the segmentation and CTs in `references` the selected case, if there is one."""
        for entry in self.list_entries():
            if is_same_examination(get_case_references(entry), references):
                self._state.update_settings(**get_field_values(entry.settings, CaseSettings))
                self._state.copy_results_from(entry)
                for name in DEPENDENT_REFERENCES:
                    self._state.set_reference(name, entry.get_reference(name))
                self._remove_entry(entry)
                return True
        return False

    def _has_user_input(self, segmentation: slicer.vtkMRMLNode) -> bool:
        """Return False for a combination of nodes that was only passed through while changing selectors."""
        ignored_fields = ROLE_FIELDS if self.find_by_segmentation(segmentation) else ("file_name_roles",)
        defaults = get_field_values(CaseSettings(), CaseSettings)
        settings = self._state.settings
        return any(getattr(settings, name) != defaults[name] for name in defaults.keys() - ignored_fields)

    def _remove_entry(self, entry: ParameterNodeState) -> None:
        self._entries.remove(entry)
        entry.clear_parameters()
        for name in CASE_REFERENCES:
            entry.set_reference(name, None)
