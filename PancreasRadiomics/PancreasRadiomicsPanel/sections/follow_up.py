"""Follow-up: the patient's visits, each lesion's growth, and the visits side by side."""

import html
import math
from datetime import date

import numpy as np
import qt
import slicer

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.longitudinal.result import DAYS_PER_YEAR, Change, FollowUp, LesionGrowth

from ..state.follow_up import format_visit_id, get_visit_nodes
from ..state.parameter_node import ParameterNodeState
from ..state.result_cache import ResultCache
from ..state.selection import CaseSelection
from ..state.session import PanelSession
from ..views.colours import SERIES_COLOURS
from ..views.slice_views import convert_lps_to_ras
from ..views.visit_comparison import ComparedVisit, VisitComparison
from ..widgets.forms import (
    ComboItem,
    block_signals,
    connect_button,
    connect_combo,
    fill_combo,
    format_bullets,
    format_swatch,
    set_label_text,
    set_stale_text,
)
from ..widgets.line_chart import ChartAxis, ChartSeries, LineChart
from ..widgets.table_model import ColumnSpec, LazyTableModel
from .base import PanelSection

_COLUMNS = (ColumnSpec("Visit", "Visit 10"), ColumnSpec("Date", "2024-04-03"), ColumnSpec("CT"))
_MONTHS_PER_DAY = 12 / DAYS_PER_YEAR
_CHART_HEIGHT_PX = 170


class FollowUpSection(PanelSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "FollowUp")
        ui = self.ui
        self.job_status = self.add_job_status(ui.statusContainer)
        self.growth_job_status = self.add_job_status(ui.growthStatusContainer)
        self.comparison = VisitComparison()
        self.chart = LineChart(_CHART_HEIGHT_PX, has_markers=True)
        ui.chartContainer.layout().addWidget(self.chart)
        self._cells: dict[str, list[str]] = {}
        self._displayed_date: tuple[object, str] = (None, "")
        self._file_date = ResultCache[date | None](session.schedule_refresh, lambda: None)
        self.table_model = LazyTableModel(ui.visitTable, _COLUMNS, self._cells.__getitem__)
        ui.visitTable.connect("clicked(QModelIndex)", self._select_visit)
        ui.dateEdit.connect("returnPressed()", ui.addVisitButton.click)
        self.job_status.connect_button(ui.addVisitButton, self._add_visit)
        self.job_status.connect_button(ui.transferButton, self._transfer_masks)
        connect_button(ui.removeVisitButton, lambda: session.update_settings(scan_date="", lesion_matches={}))
        connect_button(ui.sideBySideButton, self._toggle_side_by_side)
        connect_button(ui.resetMatchesButton, self._reset_matches)
        connect_combo(ui.lesionNumberCombo, lambda _: session.refresh())
        connect_combo(ui.trackedLesionCombo, self._correct_match)
        if layout_manager := slicer.app.layoutManager():
            layout_manager.connect("layoutChanged(int)", session.schedule_refresh)

    def refresh(self) -> None:
        super().refresh()
        visits = self.session.follow_up.list_visits()
        self._update_comparison(visits)
        self.widget.text = f"Follow-up ({len(visits)} visits)" if len(visits) > 1 else "Follow-up"
        if self.widget.collapsed:
            return
        ui = self.ui
        self._show_visits(visits)
        cache = self.session.follow_up.growth
        if cache.job and cache.job is not self.growth_job_status.job:
            self.growth_job_status.track_job(cache.job, "Registering the visits")
        elif cache.error:
            self.growth_job_status.show_error(cache.error)
        elif self.growth_job_status.error:
            self.growth_job_status.show_message("")
        set_stale_text(ui.staleLabel, "Out of date. Updating..." if cache.stale and cache.value else "")
        ui.results.visible = cache.value is not None
        ui.results.enabled = not cache.stale
        if cache.value:
            self._show_growth(cache.value)
            self._show_matches(cache.value, visits)

    def close(self) -> None:
        super().close()
        self._file_date.clear()
        self.comparison.close()
        if layout_manager := slicer.app.layoutManager():
            layout_manager.disconnect("layoutChanged(int)", self.session.schedule_refresh)

    def _show_visits(self, visits: list[ParameterNodeState]) -> None:
        ui = self.ui
        session = self.session
        self._cells.clear()
        for index, visit in enumerate(visits):
            volume_names = ", ".join(volume.GetName() for volume in CaseSelection(visit).volumes.values())
            self._cells[str(index)] = [format_visit_id(index), visit.settings.scan_date, volume_names]
        self.table_model.set_keys(list(self._cells))
        self.table_model.fit_height(max_row_count=6)
        ui.visitTable.visible = bool(visits)
        is_visit = session.state in visits
        if is_visit:
            self.table_model.select_key(str(visits.index(session.state)))
        else:
            ui.visitTable.clearSelection()
        self._show_date()
        ui.addVisitButton.text = "Change date" if is_visit else "Add as visit"
        ui.removeVisitButton.enabled = is_visit
        ui.transferButton.enabled = bool(visits) and not is_visit and not self.job_status.running
        ui.sideBySideButton.enabled = len(visits) > 1
        with block_signals(ui.sideBySideButton):
            ui.sideBySideButton.checked = self.comparison.active

    def _show_date(self) -> None:
        """Display the visit's date, or else that of the CT's files, unless the user is typing one."""
        session = self.session
        volume = session.selection.main_volume
        can_read = volume and not self.settings.scan_date and session.logic.packagesReady
        self._file_date.update(
            volume, (lambda: session.logic.startReadScanDate(volume)) if can_read else None
        )
        text = self.settings.scan_date or str((volume and self._file_date.current_value) or "")
        edit = self.ui.dateEdit
        is_same_case = self._displayed_date[0] is session.case_token
        is_typing = is_same_case and edit.modified and not self.settings.scan_date
        if self._displayed_date != (session.case_token, text) and not is_typing:
            edit.text = text
        self._displayed_date = (session.case_token, text)

    def _show_growth(self, follow_up: FollowUp) -> None:
        rows = [_format_lesion(index, lesion) for index, lesion in enumerate(follow_up.lesions)]
        if follow_up.duct:
            rows.append(f"<tr><td></td><td><b>Main duct:</b> {_format_change(follow_up.duct)}</td></tr>")
        self.ui.growthLabel.text = f"<table>{''.join(rows)}</table>"
        set_label_text(self.ui.notesLabel, format_bullets(note.message for note in follow_up.notes))
        series = [
            ChartSeries(
                f"Lesion {lesion.lesion_id}",
                [observation.days * _MONTHS_PER_DAY for observation in lesion.observations],
                [observation.diameter_mm for observation in lesion.observations],
            )
            for lesion in follow_up.lesions
        ]
        max_diameter_mm = max((value for line in series for value in line.y), default=1)
        last_month = follow_up.visits[-1].days * _MONTHS_PER_DAY
        x_axis = ChartAxis("Months since the first visit", -0.03 * last_month, 1.03 * last_month)
        self.chart.set_series(series, x_axis, ChartAxis("Diameter (mm)", 0, 1.2 * max_diameter_mm))

    def _show_matches(self, follow_up: FollowUp, visits: list[ParameterNodeState]) -> None:
        """List the lesions of the selected visit, each with the tracked lesion that it is matched to."""
        ui = self.ui
        state = self.session.state
        case_id = format_visit_id(visits.index(state)) if state in visits else ""
        number_items: list[ComboItem] = []
        lesion_ids = {}
        for lesion in follow_up.lesions:
            for observation in lesion.observations:
                for number in observation.lesion_numbers if observation.case_id == case_id else ():
                    lesion_ids[str(number)] = str(lesion.lesion_id)
                    details = ", ".join(filter(None, (f"{observation.diameter_mm:.0f} mm", lesion.location)))
                    number_items.append((str(number), f"No. {number} ({details})", ""))
        ui.matchesGroup.visible = bool(lesion_ids)
        selected_number = ui.lesionNumberCombo.currentData
        if selected_number not in lesion_ids:
            selected_number = min(lesion_ids, default="")
        fill_combo(ui.lesionNumberCombo, sorted(number_items), selected_number)
        tracked_items = [
            (str(lesion.lesion_id), f"Lesion {lesion.lesion_id}", "") for lesion in follow_up.lesions
        ]
        unused_id = max((lesion.lesion_id for lesion in follow_up.lesions), default=0) + 1
        tracked_items.append((str(unused_id), "A separate lesion", ""))
        fill_combo(ui.trackedLesionCombo, tracked_items, lesion_ids.get(selected_number, ""))
        ui.resetMatchesButton.enabled = any(visit.settings.lesion_matches for visit in visits)

    def _update_comparison(self, visits: list[ParameterNodeState]) -> None:
        """Compare the selected visit with the one before it, or else the first two or the last two."""
        if len(visits) < 2 or not self.comparison.active:
            self.comparison.update([], None)
            return
        state = self.session.state
        later_index = max(visits.index(state), 1) if state in visits else len(visits) - 1
        follow_up = self.session.follow_up.growth.value
        if follow_up and len(follow_up.visits) != len(visits):
            follow_up = None
        compared_visits = []
        for index in (later_index - 1, later_index):
            selection = CaseSelection(visits[index])
            transform = np.array(follow_up.visits[index].transform_to_first) if follow_up else np.eye(4)
            volume = next(reversed(selection.volumes.values()), None)
            compared_visits.append(ComparedVisit(volume, selection.segmentations, transform))
        centroids_mm = [
            observation.centroid_mm
            for lesion in (follow_up.lesions if follow_up else ())
            for observation in lesion.observations
            if observation.case_id == format_visit_id(later_index)
        ]
        self.comparison.update(compared_visits, convert_lps_to_ras(centroids_mm[0]) if centroids_mm else None)

    def _select_visit(self, index: qt.QModelIndex) -> None:
        self.session.select_archived_case(self.session.follow_up.list_visits()[index.row()])

    def _add_visit(self) -> None:
        session = self.session
        if not session.selection.segmentation:
            remedy = "select one under Case, or press 'Carry contours over'"
            raise InputError("This visit has no segmentation", code="missing_input", remedy=remedy)
        session.follow_up.add_visit(self.ui.dateEdit.text)
        self.job_status.show_message("")
        session.update_settings(extracted=True)

    def _transfer_masks(self) -> None:
        session = self.session
        volume = session.selection.require_volume()
        earlier_visit = session.follow_up.list_visits()[-1]
        earlier_case = get_visit_nodes(earlier_visit)
        if volume in CaseSelection(earlier_visit).volumes.values():
            remedy = "select the new visit's CT under Case"
            raise InputError("The selected CT is that of the last visit", code="invalid_value", remedy=remedy)

        def select_segmentation(segmentation: slicer.vtkMRMLSegmentationNode) -> str:
            session.refresh()
            session.select_node("segmentation", segmentation)
            session.show_case(jump=True)
            return "These are the earlier contours. Correct them with Edit, and then add the visit."

        # An empty segmentation, such as a listed case's, is filled, so the case keeps its ID and findings.
        node = session.selection.segmentation
        is_empty = node is not None and not node.GetSegmentation().GetNumberOfSegments()
        job = session.logic.startTransferMasks(earlier_case, volume, node if is_empty else None)
        self.job_status.track_job(job, "Registering the visits", select_segmentation)

    def _toggle_side_by_side(self) -> None:
        self.comparison.set_active(self.ui.sideBySideButton.checked)
        self.session.refresh()
        if not self.comparison.active:
            self.session.show_case()

    def _correct_match(self, lesion_id: str) -> None:
        self.session.follow_up.correct_match(int(self.ui.lesionNumberCombo.currentData), int(lesion_id))
        self.session.refresh()

    def _reset_matches(self) -> None:
        self.session.follow_up.reset_matches()
        self.session.refresh()


def _format_lesion(index: int, lesion: LesionGrowth) -> str:
    details = ", ".join(filter(None, (lesion.location, "" if lesion.status == "matched" else lesion.status)))
    title = f"Lesion {lesion.lesion_id} ({details})" if details else f"Lesion {lesion.lesion_id}"
    diameters = " &rarr; ".join(f"{observation.diameter_mm:.1f}" for observation in lesion.observations)
    lines = [f"<b>{html.escape(title)}:</b> {diameters} mm"]
    if lesion.diameter:
        lines.append(_format_change(lesion.diameter))
    if lesion.volume and lesion.volume.trend == "increase" and math.isfinite(lesion.volume.high_days):
        volume = lesion.volume
        interval = f"{volume.low_days:,.0f} to {volume.high_days:,.0f}"
        lines.append(f"Volume doubling time {volume.days:,.0f} days ({interval}).")
    swatch = format_swatch(SERIES_COLOURS[index % len(SERIES_COLOURS)])
    return f"<tr><td>{swatch}</td><td>{'<br>'.join(lines)}</td></tr>"


def _format_change(change: Change) -> str:
    interval = f"95% interval {change.low_mm_per_year:.1f} to {change.high_mm_per_year:.1f}"
    rate = f"{change.mm_per_year:+.1f} mm a year ({interval})"
    months = f"{change.change_mm:+.1f} mm in {change.interval_days * _MONTHS_PER_DAY:.0f} months"
    if change.trend == "within noise":
        return f"Within measurement noise: {months}, {rate}."
    return f"{change.trend.capitalize()}: {months}, {rate}."
