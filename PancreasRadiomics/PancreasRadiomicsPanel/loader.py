"""Imports and builds the logic and the panel in short steps, between which Slicer's event loop runs."""

import time
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

import qt

if TYPE_CHECKING:
    from .panel import Panel

_TIME_SLICE_S = 0.005
#: Each of these takes at most about 30 ms, once those before it are imported.
_MODULE_NAMES = (
    "PancreasRadiomicsLib.packages",
    "PancreasRadiomicsLib.protocol.catalogue",
    "PancreasRadiomicsLib.protocol.settings",
    "PancreasRadiomicsLib.results",
    "PancreasRadiomicsLib.modelling.scoring.prediction",
    "PancreasRadiomicsLib.modelling.serialization.model_file",
    "PancreasRadiomicsLib.worker.operations",
    "PancreasRadiomicsLib.worker.payloads",
    "PancreasRadiomicsBackend.scene",
    "PancreasRadiomicsBackend.installer",
    "PancreasRadiomicsLib.workflows.prediction.predict",
    "PancreasRadiomicsBackend.job_steps.case_steps",
    "PancreasRadiomicsBackend.logic",
    "PancreasRadiomicsPanel.state.case_archive",
    "PancreasRadiomicsPanel.views.overlays",
    "PancreasRadiomicsPanel.state.case_results",
    "PancreasRadiomicsPanel.state.session",
    "PancreasRadiomicsPanel.sections.case",
    "PancreasRadiomicsPanel.sections.cohort",
    "PancreasRadiomicsPanel.panel",
)


class PanelLoader:
    """Adds the panel to `layout` when it is complete, and a placeholder until then."""

    def __init__(self, layout: qt.QLayout) -> None:
        self._panel: Panel | None = None
        self._callbacks: list[Callable[[Panel], object]] = []
        self._steps = self._build_panel(layout)
        self._placeholder = qt.QLabel("Loading...")
        self._placeholder.alignment = qt.Qt.AlignTop
        layout.addWidget(self._placeholder)
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._run_time_slice)
        self._timer.start(0)

    @property
    def is_loading(self) -> bool:
        return bool(self._timer.isActive())

    def get_panel(self) -> "Panel":
        """Return the panel, after running any remaining steps at once."""
        if self._panel is None:
            self._timer.stop()
            for _ in self._steps:
                pass
        if self._panel is None:
            raise RuntimeError("The Pancreas Radiomics panel could not be built: see Slicer's log.")
        return self._panel

    def call_when_loaded(self, callback: "Callable[[Panel], object]") -> None:
        if self._panel is None:
            self._callbacks.append(callback)
        else:
            callback(self._panel)

    def close(self) -> None:
        self._callbacks.clear()
        panel = self.get_panel()
        self._timer.disconnect("timeout()", self._run_time_slice)
        panel.cleanup()
        panel.session.logic.shutdown()

    def _run_time_slice(self) -> None:
        deadline = time.monotonic() + _TIME_SLICE_S
        for _ in self._steps:
            if time.monotonic() > deadline:
                return
        self._timer.stop()

    def _build_panel(self, layout: qt.QLayout) -> Iterator[None]:
        for name in _MODULE_NAMES:
            import_module(name)
            yield
        from PancreasRadiomicsBackend.logic import PancreasRadiomicsLogic

        from .panel import Panel
        from .state import catalogue

        yield from catalogue.load_bundled_files()
        panel = Panel(PancreasRadiomicsLogic())
        yield
        yield from panel.build_widget()
        self._placeholder.hide()
        layout.addWidget(panel.widget)
        panel.widget.show()
        yield
        self._panel = panel
        self._timer.stop()
        for callback in self._callbacks:
            callback(panel)
        self._callbacks.clear()
