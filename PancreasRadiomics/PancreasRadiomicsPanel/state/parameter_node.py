"""Store the panel's settings, node references and results in the module's parameter node."""

import json
from dataclasses import replace
from typing import Any

import slicer

from PancreasRadiomicsLib.perturbation.result import CaseStability
from PancreasRadiomicsLib.protocol.settings import Protocol
from PancreasRadiomicsLib.results import Features

from .settings import PanelSettings, deserialize_settings, serialize_settings

FORMAT_VERSION = 2
#: The parameters that hold a case's results.
RESULT_PARAMETERS = ("Features", "Measurements", "Prediction", "Stability")


class ParameterNodeState:
    """Reads and writes the parameters and references of one case in a parameter node.

    Parameters
    ----------
    node
        The module's parameter node.
    prefix
        Precedes every parameter and reference name: "" for the selected case, and a `CaseArchive` prefix for
        a case that was selected earlier.

    Attributes
    ----------
    load_error
        Why the stored settings are not in use, or "" if they are.
    """

    def __init__(self, node: slicer.vtkMRMLScriptedModuleNode, prefix: str = "") -> None:
        self.node = node
        self.prefix = prefix
        self.settings = PanelSettings()
        self.load_error = ""
        try:
            is_newer = int(node.GetParameter("FormatVersion") or FORMAT_VERSION) > FORMAT_VERSION
            if not is_newer:
                self.settings = deserialize_settings(self.read_json("Settings") or {})
        except (ValueError, RecursionError):
            self.load_error = "This scene's Pancreas Radiomics settings are damaged: select the case again."
            self.clear_parameters()
            return
        if is_newer:
            self.load_error = (
                "This scene's settings come from a newer release: update PancreasRadiomics to use them."
            )
            # A node outside the scene is never saved, so the newer settings stay intact.
            self.node = slicer.vtkMRMLScriptedModuleNode()
            self.node.SetScene(node.GetScene())

    def update_settings(self, **changes: Any) -> None:
        self.settings = replace(self.settings, **changes)
        self.write_json("Settings", serialize_settings(self.settings))

    def read_json(self, name: str) -> Any:
        return json.loads(self.node.GetParameter(self.prefix + name) or "null")

    def write_json(self, name: str, content: object) -> None:
        self.node.SetParameter("FormatVersion", str(FORMAT_VERSION))
        self.node.SetParameter(self.prefix + name, json.dumps(content))

    def read_result[R: (Features, CaseStability)](self, name: str, result_type: type[R]) -> R | None:
        """Return the result in the parameter `name`, with the protocol that produced it."""
        if not (stored := self.read_json(name)):
            return None
        result = result_type.from_dict(stored["result"], Protocol.from_dict(stored["protocol"]))
        if not all(isinstance(value, int | float) for value in _get_features(result).values()):
            raise ValueError(f"The parameter {name} holds a feature value that is not a number")
        return result

    def write_result(self, name: str, result: Features | CaseStability | None) -> None:
        if result is None:
            self.write_json(name, None)
        else:
            protocol = _get_features(result).protocol
            self.write_json(name, {"result": result.to_dict(), "protocol": protocol.to_dict()})

    def copy_results_from(self, source: "ParameterNodeState") -> None:
        for name in RESULT_PARAMETERS:
            self.node.SetParameter(self.prefix + name, source.node.GetParameter(source.prefix + name))

    def clear_parameters(self) -> None:
        """Remove every parameter whose name starts with the prefix."""
        for name in self.node.GetParameterNames():
            if name.startswith(self.prefix):
                self.node.UnsetParameter(name)

    def get_reference(self, name: str) -> slicer.vtkMRMLNode | None:
        """Return the node under the reference `name`, such as "segmentation" or a phase."""
        return self.node.GetNodeReference(self.prefix + name)

    def set_reference(self, name: str, node: slicer.vtkMRMLNode | None) -> None:
        self.node.SetNodeReferenceID(self.prefix + name, node.GetID() if node else None)


def _get_features(result: Features | CaseStability) -> Features:
    return result if isinstance(result, Features) else result.features
