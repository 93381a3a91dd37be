"""Show a diameter, height or calibre as a line in the slice views, at the position where it was measured."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import slicer

from PancreasRadiomicsBackend import scene_output
from PancreasRadiomicsLib.features.pancreas.measurement import MeasurementLine

from ..state.result_cache import ResultCache
from .colours import MEASUREMENT_COLOUR
from .overlays import LINES
from .slice_views import convert_lps_to_ras, jump_to_position

if TYPE_CHECKING:
    from ..state.session import PanelSession


class MeasurementLineDisplay:
    """Computes the lines of the session's case on request, and shows one at a time."""

    def __init__(self, session: "PanelSession", on_error: Callable[[Exception], object]) -> None:
        self._session = session
        self._on_error = on_error
        self._column = ""
        self._cache = ResultCache[list[MeasurementLine]](self._show_requested_line, lambda: None)

    def show_line(self, column: str) -> None:
        """Show the line of the feature `column`, if it has one, and move the slice views to it."""
        session = self._session
        measurements = session.results.measurements.current_value
        if measurements is None:
            return
        self._column = column
        protocol = measurements.protocol
        self._cache.update(
            session.results.measurements.key,
            lambda: session.logic.startMeasureLines(session.selection.get_case_nodes(protocol), protocol),
        )
        self._show_requested_line()

    def _show_requested_line(self) -> None:
        if self._cache.stale or self._cache.key != self._session.results.measurements.requested_key:
            return
        if self._cache.error:
            self._on_error(self._cache.error)
        for line in self._cache.value or ():
            if line.column == self._column:
                self._session.show_case()
                self._session.views.replace_nodes(LINES, _show_line_node(line))


def _show_line_node(line: MeasurementLine) -> Iterator[None]:
    name = f"{line.title} {line.length_mm:.1f} mm"
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode", name)
    scene_output.set_node_group(node, LINES)
    yield
    node.CreateDefaultDisplayNodes()
    yield
    with slicer.util.NodeModify(node):
        node.AddControlPointWorld(convert_lps_to_ras(line.start_mm))
        node.AddControlPointWorld(convert_lps_to_ras(line.end_mm))
        node.SetLocked(True)
        node.GetMeasurement("length").SetEnabled(False)  # Slicer would append it with other decimals.
    yield
    display_node = node.GetDisplayNode()
    with slicer.util.NodeModify(display_node):
        display_node.SetSelectedColor(*MEASUREMENT_COLOUR)
        display_node.SetGlyphScale(1.2)
        display_node.SetLineThickness(0.4)
        # An oblique line crosses a slice in a single point, so it is projected onto each view.
        display_node.SetSliceProjection(line.plane == "3d")
        display_node.SetSliceProjectionOpacity(1.0)
    yield
    jump_to_position(convert_lps_to_ras(line.midpoint_mm))
