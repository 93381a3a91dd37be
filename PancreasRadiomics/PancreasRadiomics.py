"""The Pancreas Radiomics module. Slicer runs this file at every start, so its imports are lazy."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleWidget

if TYPE_CHECKING:
    from PancreasRadiomicsBackend.logic import PancreasRadiomicsLogic
    from PancreasRadiomicsBackend.slicer_types import QtObject
    from PancreasRadiomicsPanel.panel import Panel

# The library and the resources are next to this file in a built extension, and one level up in a checkout.
_MODULE_DIRECTORY = Path(__file__).resolve().parent
_IS_BUILT = (_MODULE_DIRECTORY / "PancreasRadiomicsLib").is_dir()
_ROOT = _MODULE_DIRECTORY if _IS_BUILT else _MODULE_DIRECTORY.parent
sys.path += [path for path in dict.fromkeys((str(_MODULE_DIRECTORY), str(_ROOT))) if path not in sys.path]

#: The classes that Slicer looks up in this module, and the modules that define them.
_LAZY_CLASS_MODULES = {
    "PancreasRadiomicsLogic": "PancreasRadiomicsBackend.logic",
    "PancreasRadiomicsTest": "PancreasRadiomicsSelfTest.self_test",
}


class PancreasRadiomics(ScriptedLoadableModule):
    """The module's metadata."""

    def __init__(self, parent: "QtObject") -> None:
        super().__init__(parent)
        parent.title = "Pancreas Radiomics"
        parent.categories = ["Quantification"]
        parent.dependencies = ["Segmentations", "SegmentStatistics"]
        parent.contributors = ["PancreasRadiomics contributors"]
        parent.helpText = (
            "Radiomic features of the pancreas and its lesions on CT, their stability under perturbation, "
            "and classifiers, for one patient or a cohort. A research tool, not a medical device."
        )
        parent.acknowledgementText = "Each protocol and each model names the paper or the data behind it."
        parent.icon = qt.QIcon(str(_ROOT / "Resources" / "Icons" / "PancreasRadiomics.png"))
        slicer.app.connect("startupCompleted()", _register_effects_and_plugins)


class PancreasRadiomicsWidget(ScriptedLoadableModuleWidget):
    """Owns the logic and the panel. They load in the background, or at once when a script reads either."""

    def setup(self) -> None:
        from PancreasRadiomicsPanel.loader import PanelLoader

        super().setup()
        self.loader = PanelLoader(self.layout)
        _register_effects_and_plugins()  # A module loaded by drag and drop misses startupCompleted().

    @property
    def panel(self) -> "Panel":
        return self.loader.get_panel()

    @property
    def logic(self) -> "PancreasRadiomicsLogic":
        return self.panel.session.logic

    def enter(self) -> None:
        self.loader.call_when_loaded(lambda panel: panel.enter())

    def exit(self) -> None:
        self.loader.call_when_loaded(lambda panel: panel.exit())

    def cleanup(self) -> None:
        self.loader.close()


def _register_effects_and_plugins() -> None:
    """Register the Segment Editor effects and the Segment Statistics plugin."""
    from PancreasRadiomicsEffects.registration import register_effects_and_plugins

    register_effects_and_plugins()


def __getattr__(name: str) -> object:
    if name not in _LAZY_CLASS_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_CLASS_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_LAZY_CLASS_MODULES]
