"""The options and the click handling of the Trace duct effect."""

from collections.abc import Sequence
from itertools import pairwise

import qt
import slicer

from PancreasRadiomicsBackend import role_segments, scene_output
from PancreasRadiomicsBackend.slicer_types import QtObject
from PancreasRadiomicsBackend.voxel_transfer import convert_ras_to_lps
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Vector
from PancreasRadiomicsLib.io.cases.reading import run_steps
from PancreasRadiomicsLib.segmentation.results import DuctTrace
from PancreasRadiomicsPanel.state.session import PanelSession
from PancreasRadiomicsPanel.titles import ROLE_TITLES
from PancreasRadiomicsPanel.widgets.forms import fill_combo

from .options_base import EditorOptions

_MARKER_GROUP = "duct start"
_PLOT_SIZE_PX = (260, 110)
_PLOT_MARGIN_PX = 18


class DuctOptions(EditorOptions):
    form_name = "DuctEffect"

    def __init__(self, session: PanelSession, effect: QtObject, container: QtObject) -> None:
        super().__init__(session, effect, container)
        self._start_mm: Vector | None = None
        self._start_volume: object = None
        fill_combo(
            self.ui.ductCombo, [(role, ROLE_TITLES[role], "") for role in ("duct", "bile_duct")], "duct"
        )
        self.ui.profileLabel.visible = False

    def activate(self) -> None:
        super().activate()
        role = self.session.selection.get_segment_role(self.segmentation, self.segment_id)
        self.ui.ductCombo.currentIndex = max(self.ui.ductCombo.findData(role), 0)

    def deactivate(self) -> None:
        self._clear_start()
        self.ui.profileLabel.visible = False
        super().deactivate()

    def on_click(self, position_ras: Sequence[float], _has_control_modifier: bool) -> None:
        start_mm = self._start_mm if self._start_volume is self.volume else None
        self._clear_start()
        self.ui.profileLabel.visible = False
        if start_mm is None:
            self._set_start(position_ras)
            return
        role = self.ui.ductCombo.currentData
        editor_key = self.compute_editor_key()
        job = self.session.logic.startTraceDuct(self.volume, start_mm, convert_ras_to_lps(position_ras))
        self.job_status.track_job(job, "Tracing", lambda trace: self._apply_trace(role, trace, editor_key))

    def _set_start(self, position_ras: Sequence[float]) -> None:
        self._start_mm = convert_ras_to_lps(position_ras)
        self._start_volume = self.volume
        marker = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "Duct start")
        scene_output.set_node_group(marker, _MARKER_GROUP)
        marker.SetSaveWithScene(False)
        marker.AddControlPoint(list(position_ras), "Start")
        marker.SetLocked(True)
        self.job_status.discard_job()
        self.job_status.show_message("Click the other end of the duct.")

    def _clear_start(self) -> None:
        self._start_mm = None
        self._start_volume = None
        scene_output.remove_group_nodes(slicer.mrmlScene, _MARKER_GROUP)

    def _apply_trace(self, role: str, trace: DuctTrace, editor_key: object) -> str:
        if editor_key != self.compute_editor_key():
            raise InputError(
                "The segmentation changed after the click", code="segment_changed", remedy="click again"
            )
        self.save_undo_state()
        existing_id = next(iter(self.get_role_segment_ids(role)), None)
        segment_id = run_steps(
            role_segments.merge_role_mask(self.segmentation, role, trace.mask, existing_id)
        )
        self.editor.setCurrentSegmentID(segment_id)
        self.assign_role(role, segment_id)
        self.ui.profileLabel.setPixmap(_draw_calibre_profile(trace, self.widget.palette))
        self.ui.profileLabel.visible = True
        return f"Traced {trace.distance_mm[-1]:.0f} mm. Maximum calibre: {trace.max_calibre_mm:.1f} mm."


def _draw_calibre_profile(trace: DuctTrace, palette: QtObject) -> QtObject:
    """Return a QPixmap of the calibre against the distance from the first click."""
    width, height = _PLOT_SIZE_PX
    top = _PLOT_MARGIN_PX
    bottom = height - _PLOT_MARGIN_PX
    length_mm = max(float(trace.distance_mm[-1]), 1.0)
    x_values = 1 + trace.distance_mm / length_mm * (width - 2)
    y_values = bottom - trace.calibre_mm / trace.max_calibre_mm * (bottom - top)
    points = [qt.QPointF(x, y) for x, y in zip(x_values.tolist(), y_values.tolist(), strict=True)]
    pixmap = qt.QPixmap(width, height)
    pixmap.fill(qt.QColor(0, 0, 0, 0))
    painter = qt.QPainter(pixmap)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    painter.setPen(palette.color(qt.QPalette.WindowText))
    painter.drawLine(1, top, 1, bottom)
    painter.drawLine(1, bottom, width, bottom)
    painter.drawText(
        pixmap.rect(), qt.Qt.AlignLeft | qt.Qt.AlignTop, f"Calibre, 0 to {trace.max_calibre_mm:.1f} mm"
    )
    painter.drawText(
        pixmap.rect(), qt.Qt.AlignRight | qt.Qt.AlignBottom, f"Distance, 0 to {length_mm:.0f} mm"
    )
    painter.setPen(qt.QPen(qt.QBrush(palette.color(qt.QPalette.Highlight)), 2))
    for start, end in pairwise(points):
        painter.drawLine(start, end)
    painter.end()
    return pixmap
