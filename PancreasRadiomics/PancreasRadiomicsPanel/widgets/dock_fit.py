"""Size and scroll widgets in Slicer's module dock."""

from collections.abc import Iterator
from contextlib import contextmanager

import qt

#: The minimum width, as a number of digits in the widget's font.
_MIN_WIDTH_DIGITS = 42
_MAX_LAYOUT_DEPTH = 12


class DockSizeFilter(qt.QObject):
    """An event filter that gives a widget the dock's width, and the height that its wrapped text needs.

    Without it, Slicer widens the dock to the preferred width of the longest text. Also, once a module has
    been left and reopened, the dock no longer calls `heightForWidth`, and clips text that grows.
    """

    def __init__(self, widget: qt.QWidget) -> None:
        super().__init__()
        widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)
        widget.minimumWidth = _MIN_WIDTH_DIGITS * widget.fontMetrics().horizontalAdvance("0")
        self._widget = widget
        widget.installEventFilter(self)

    def close(self) -> None:
        """Remove the filter, which Qt would otherwise call after Python has shut down."""
        self._widget.removeEventFilter(self)

    def eventFilter(self, widget: qt.QWidget, event: qt.QEvent) -> bool:
        if event.type() in (qt.QEvent.LayoutRequest, qt.QEvent.Resize):
            required_height = max(widget.heightForWidth(widget.width), widget.minimumSizeHint.height(), 0)
            widget.minimumHeight = min(required_height, widget.maximumHeight)
        return False


@contextmanager
def keep_screen_position(widget: qt.QWidget) -> Iterator[None]:
    """Scroll the dock after the block, so that `widget` stays in place when text above it changes."""
    original_y = widget.mapToGlobal(qt.QPoint(0, 0)).y()
    yield
    if scroll_area := _find_scroll_area(widget):
        apply_pending_layouts()
        scroll_area.verticalScrollBar().value += widget.mapToGlobal(qt.QPoint(0, 0)).y() - original_y


def scroll_into_view(widget: qt.QWidget) -> None:
    if scroll_area := _find_scroll_area(widget):
        apply_pending_layouts()
        scroll_area.ensureWidgetVisible(widget)


def _find_scroll_area(widget: qt.QWidget) -> qt.QScrollArea | None:
    while widget is not None and not widget.inherits("QScrollArea"):
        widget = widget.parent()
    return widget


def apply_pending_layouts() -> None:
    """Lay out now, without processing user input. Each pass propagates a size change up by one widget."""
    for _ in range(_MAX_LAYOUT_DEPTH):
        qt.QCoreApplication.sendPostedEvents(None, qt.QEvent.LayoutRequest)
