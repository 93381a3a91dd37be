"""The live values, in a dock under the slice views that is shared by the extension's effects."""

import qt
import slicer

from PancreasRadiomicsBackend.slicer_types import QtObject
from PancreasRadiomicsPanel.state.session import PanelSession
from PancreasRadiomicsPanel.views.slice_views import preserve_zoom
from PancreasRadiomicsPanel.widgets.case_summary import CaseSummaryWidget
from PancreasRadiomicsPanel.widgets.dock_fit import apply_pending_layouts
from PancreasRadiomicsPanel.widgets.forms import create_label, set_label_text
from PancreasRadiomicsPanel.widgets.job_status import JobStatus

_EDITOR_SIGNALS = (
    "segmentationNodeChanged(vtkMRMLSegmentationNode*)",
    "sourceVolumeNodeChanged(vtkMRMLVolumeNode*)",
)
_open_boxes: dict[QtObject, "LiveValuesBox"] = {}


def get_live_values_box(session: PanelSession, editor: QtObject) -> "LiveValuesBox":
    """Return the box of `editor`, a qMRMLSegmentEditorWidget. It is created on first use."""
    if editor not in _open_boxes:
        _open_boxes[editor] = LiveValuesBox(session, editor)
    return _open_boxes[editor]


class LiveValuesBox:
    """Displays the session's results. While it is visible, the editor's nodes are the session's case.

    Attributes
    ----------
    is_enabled
        Whether the box is displayed whenever the editor is.
    stays_visible
        Whether the box remains visible while another effect, such as Paint, is active.
    """

    def __init__(self, session: PanelSession, editor: QtObject) -> None:
        self.is_enabled = False
        self.stays_visible = True
        self._was_available = False
        self._session = session
        self._editor = editor
        # In the module panel, the values would be below the fold, or would move the editor's buttons.
        self.widget = qt.QDockWidget("Pancreas radiomics")
        self.widget.name = "PancreasRadiomicsLiveValues"
        self.widget.hide()
        self.summary = CaseSummaryWidget(session, live=True)
        self.hint_label = create_label()
        status_container = qt.QWidget()
        qt.QVBoxLayout(status_container).setContentsMargins(0, 0, 0, 0)
        self._job_status = JobStatus(status_container, lambda: None)
        self.summary.add_widgets(self.hint_label, status_container)
        self.widget.setWidget(self.summary.widget)
        self._signals = [(editor, signal) for signal in _EDITOR_SIGNALS]
        self._signals.append((self.widget.toggleViewAction(), "triggered(bool)"))
        if main_window := slicer.util.mainWindow():
            main_window.addDockWidget(qt.Qt.BottomDockWidgetArea, self.widget)
            self._signals.append((slicer.util.moduleSelector(), "moduleSelected(QString)"))
        for sender, signal in self._signals:
            sender.connect(signal, session.schedule_refresh)
        session.live_value_consumers.append(self._select_editor_nodes)
        session.listeners.append(self.refresh)

    @property
    def is_session_segmentation(self) -> bool:
        """Whether the editor's segmentation belongs to the first reader of the session's case."""
        return self._editor.segmentationNode() in self._session.selection.segmentations

    def show(self) -> None:
        """Enable the box, and display it even if the user has closed it."""
        self.is_enabled = True
        self._set_available(self._editor.isVisible())

    def refresh(self) -> None:
        if self._session.closed or not self.widget.isVisible():
            return
        hint = ""
        if not self._session.logic.packagesReady:
            hint = "Live values need a one-time setup: open the Pancreas Radiomics module, and press Install."
        elif not self.is_session_segmentation:
            hint = "Live values follow the first reader's segmentation only."
        set_label_text(self.hint_label, hint)
        self.summary.ui.values.visible = not hint
        self.summary.refresh()
        measurements = self._session.results.measurements
        if measurements.job and measurements.job is not self._job_status.job and measurements.value is None:
            self._job_status.track_job(measurements.job, "Measuring")

    def close(self) -> None:
        if _open_boxes.get(self._editor) is not self:
            return
        del _open_boxes[self._editor]
        self._session.live_value_consumers.remove(self._select_editor_nodes)
        self._session.listeners.remove(self.refresh)
        for sender, signal in self._signals:
            sender.disconnect(signal, self._session.schedule_refresh)
        self.widget.setParent(None)

    def _set_available(self, is_available: bool) -> None:
        self._was_available = is_available
        if self.widget.visible != is_available:
            with preserve_zoom():
                self.widget.visible = is_available
                apply_pending_layouts()

    def _select_editor_nodes(self) -> bool:
        """Make the editor's nodes the session's case, and return whether live values are required."""
        segmentation = self._editor.segmentationNode()
        is_available = self.is_enabled and self._editor.isVisible()
        if is_available != self._was_available:  # In between, a dock that the user has closed stays closed.
            self._set_available(is_available)
        if not self.widget.isVisible() or segmentation is None:
            return False
        return self._session.select_editor_nodes(segmentation, self._editor.sourceVolumeNode())
