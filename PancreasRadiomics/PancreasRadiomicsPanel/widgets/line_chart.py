"""A small line chart inside the panel, for ROC, calibration and growth curves.

Slicer's plot view needs scene nodes and an OpenGL context, and is too large for the module dock.
"""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import qt

from ..views.colours import SERIES_COLOURS

_MARKER_RADIUS_PX = 3
_GAP_PX = 4
_MAX_TICK_INTERVALS = 5


class ChartSeries(NamedTuple):
    title: str
    x: Sequence[float]
    y: Sequence[float]


class ChartAxis(NamedTuple):
    title: str
    minimum: float = 0.0
    maximum: float = 1.0

    def compute_ticks(self) -> list[float]:
        """Return the multiples, within the range, of a step of 1, 2 or 5 times a power of ten."""
        min_step = (self.maximum - self.minimum) / (_MAX_TICK_INTERVALS - 0.5)
        magnitude = 10 ** math.floor(math.log10(min_step))
        step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= min_step)
        first = math.ceil(self.minimum / step)
        last = math.floor(self.maximum / step + 1e-9)
        return [index * step for index in range(first, last + 1)]

    def normalize(self, value: float) -> float:
        return (value - self.minimum) / (self.maximum - self.minimum)


class LineChart(qt.QWidget):
    """Draws series as lines in the colours of `SERIES_COLOURS`, with the theme's text colour for the axes.

    Parameters
    ----------
    height_px
        The fixed height.
    has_markers
        Whether each point is marked.
    has_diagonal
        Whether the identity line is drawn, as on a ROC or calibration plot.
    """

    def __init__(self, height_px: int, *, has_markers: bool = False, has_diagonal: bool = False) -> None:
        super().__init__()
        self.series: Sequence[ChartSeries] = ()
        self._x_axis = ChartAxis("")
        self._y_axis = ChartAxis("")
        self._has_markers = has_markers
        self._has_diagonal = has_diagonal
        self.setFixedHeight(height_px)
        self.setSizePolicy(qt.QSizePolicy.Expanding, qt.QSizePolicy.Fixed)

    def set_series(self, series: Sequence[ChartSeries], x_axis: ChartAxis, y_axis: ChartAxis) -> None:
        self.series = series
        self._x_axis = x_axis
        self._y_axis = y_axis
        self.visible = bool(series)
        self.update()

    def paintEvent(self, _event: qt.QPaintEvent) -> None:
        painter = qt.QPainter(self)
        try:
            painter.setRenderHint(qt.QPainter.Antialiasing)
            self._draw_axes(painter)
            self._draw_series(painter)
        finally:
            painter.end()

    def _get_plot_area(self) -> qt.QRectF:
        metrics = self.fontMetrics()
        left = metrics.height() + metrics.horizontalAdvance("0.0") + 2 * _GAP_PX
        top = metrics.height() / 2
        bottom_margin = 2 * metrics.height() + _GAP_PX
        return qt.QRectF(left, top, self.width - left - 3 * _GAP_PX, self.height - top - bottom_margin)

    def _map_point(self, area: qt.QRectF, x: float, y: float) -> qt.QPointF:
        return qt.QPointF(
            area.left() + area.width() * self._x_axis.normalize(x),
            area.bottom() - area.height() * self._y_axis.normalize(y),
        )

    def _draw_axes(self, painter: qt.QPainter) -> None:
        area = self._get_plot_area()
        line_height = self.fontMetrics().height()
        painter.fillRect(area, self.palette.color(qt.QPalette.Base))
        painter.setPen(qt.QPen(qt.QColor(128, 128, 128)))
        painter.drawRect(area)
        if self._has_diagonal:
            painter.setPen(qt.QPen(qt.QBrush(qt.QColor(128, 128, 128)), 1, qt.Qt.DashLine))
            painter.drawLine(area.bottomLeft(), area.topRight())
        painter.setPen(qt.QPen(self.palette.color(qt.QPalette.WindowText)))
        for tick in self._x_axis.compute_ticks():
            x = self._map_point(area, tick, 0).x()
            painter.drawText(
                qt.QRectF(x - 30, area.bottom() + 2, 60, line_height), qt.Qt.AlignCenter, f"{tick:g}"
            )
        for tick in self._y_axis.compute_ticks():
            y = self._map_point(area, 0, tick).y()
            box = qt.QRectF(0, y - line_height / 2, area.left() - _GAP_PX, line_height)
            painter.drawText(box, int(qt.Qt.AlignRight | qt.Qt.AlignVCenter), f"{tick:g}")
        x_title_box = qt.QRectF(0, self.height - line_height, area.left() + area.right(), line_height)
        painter.drawText(x_title_box, qt.Qt.AlignCenter, self._x_axis.title)
        painter.rotate(-90)
        y_title_box = qt.QRectF(-area.top() - area.bottom(), 0, area.top() + area.bottom(), line_height)
        painter.drawText(y_title_box, qt.Qt.AlignCenter, self._y_axis.title)
        painter.rotate(90)

    def _draw_series(self, painter: qt.QPainter) -> None:
        area = self._get_plot_area()
        # In reverse order, so that the first series is on top.
        for series, rgb in reversed(list(zip(self.series, cycle(SERIES_COLOURS)))):
            colour = qt.QColor.fromRgbF(*rgb)
            points = [self._map_point(area, x, y) for x, y in zip(series.x, series.y, strict=True)]
            path = qt.QPainterPath()
            for index, point in enumerate(points):
                (path.lineTo if index else path.moveTo)(point)
            painter.strokePath(path, qt.QPen(qt.QBrush(colour), 2))
            painter.setPen(qt.QPen(colour))
            painter.setBrush(qt.QBrush(colour))
            for point in points if self._has_markers else ():
                painter.drawEllipse(point, float(_MARKER_RADIUS_PX), float(_MARKER_RADIUS_PX))
