"""The adaptor between Slicer's scripted effects and their options. Imported when Slicer starts."""

from typing import TYPE_CHECKING, ClassVar

import qt
import slicer
import vtk
from SegmentEditorEffects import AbstractScriptedSegmentEditorEffect

from PancreasRadiomicsBackend.slicer_types import QtObject, VtkObject

from .registration import create_effect

if TYPE_CHECKING:
    from PancreasRadiomicsPanel.panel import Panel

    from .options_base import EditorOptions


class SessionEffect(AbstractScriptedSegmentEditorEffect):
    """An effect whose behaviour is in an `EditorOptions`, which is created on its first activation."""

    effect_name: ClassVar[str]
    icon_name: ClassVar[str]
    #: Whether the effect takes clicks in the slice views and creates its own segments.
    is_seeded: ClassVar[bool] = False

    def __init__(self, scriptedEffect: QtObject) -> None:
        scriptedEffect.name = self.effect_name
        scriptedEffect.title = self.effect_name
        scriptedEffect.perSegment = not self.is_seeded
        scriptedEffect.requireSegments = not self.is_seeded
        scriptedEffect.showEffectCursorInSliceView = self.is_seeded
        super().__init__(scriptedEffect)
        self.options: EditorOptions | None = None
        self._is_active = False

    def get_options_class(self) -> "type[EditorOptions]":
        raise NotImplementedError

    def clone(self) -> QtObject:
        return create_effect(self.effect_name)

    def icon(self) -> QtObject:
        from PancreasRadiomicsLib.files import RESOURCES

        return qt.QIcon(str(RESOURCES / "Icons" / f"{self.icon_name}.png"))

    def setupOptionsFrame(self) -> None:
        self._options_container = qt.QWidget()
        qt.QVBoxLayout(self._options_container).setContentsMargins(0, 0, 0, 0)
        self.scriptedEffect.addOptionsWidget(self._options_container)

    def createCursor(self, _view: QtObject) -> QtObject:
        return qt.QCursor(qt.Qt.CrossCursor if self.is_seeded else qt.Qt.ArrowCursor)

    def activate(self) -> None:
        self._is_active = True
        slicer.util.getModuleWidget("PancreasRadiomics").loader.call_when_loaded(self._activate_options)

    def deactivate(self) -> None:
        self._is_active = False
        if self.options:
            self.options.deactivate()

    def updateGUIFromMRML(self) -> None:
        if self.options:
            self.options.session.schedule_refresh()

    def processInteractionEvents(self, interactor: VtkObject, eventId: int, viewWidget: QtObject) -> bool:
        is_click = eventId == vtk.vtkCommand.LeftButtonPressEvent and not interactor.GetShiftKey()
        if not (self.is_seeded and is_click and viewWidget.className() == "qMRMLSliceWidget"):
            return False
        position_ras = self.xyToRas(interactor.GetEventPosition(), viewWidget)
        slicer.util.getModuleWidget("PancreasRadiomics").loader.get_panel()  # This creates the options.
        if options := self.options:
            options.job_status.run_action(options.on_click, position_ras, bool(interactor.GetControlKey()))
        return True

    def cleanup(self) -> None:
        self._is_active = False
        if self.options:
            self.options.close()
            self.options = None

    def _activate_options(self, panel: "Panel") -> None:
        if not self._is_active:
            return
        if self.options is None or self.options.session.closed:
            self.options = self.get_options_class()(
                panel.session, self.scriptedEffect, self._options_container
            )
        self.options.activate()
