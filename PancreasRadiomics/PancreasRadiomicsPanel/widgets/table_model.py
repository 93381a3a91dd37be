"""A read-only table model that formats a row only when it is displayed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import qt

from .forms import format_tooltip

_CELL_PADDING_PX = 14
_ROW_PADDING_PX = 4
_TEXT_MARGIN_PX = 5


class ColumnSpec(NamedTuple):
    """A column's header. Its width fits `sample`, or fills the remaining space if that is None."""

    title: str
    sample: str | None = None
    numeric: bool = False


class LazyTableModel(qt.QAbstractTableModel):
    """Displays one row for each of `keys` in a QTableView.

    Parameters
    ----------
    view
        The view, which owns the model. If its `wordWrap` is set, the visible rows grow to fit their text.
    columns
        The headers and widths.
    get_cells
        Returns the cell texts of a key.
    get_tooltip_lines
        Returns the tooltip of a key, as plain lines.
    """

    def __init__(
        self,
        view: qt.QTableView,
        columns: Sequence[ColumnSpec],
        get_cells: Callable[[str], Sequence[str]],
        get_tooltip_lines: Callable[[str], Sequence[str]] = lambda _: (),
    ) -> None:
        super().__init__(view)
        self.keys: Sequence[str] = ()
        self._view = view
        self._columns = columns
        self._get_cells = get_cells
        self._get_tooltip_lines = get_tooltip_lines
        view.setModel(self)
        metrics = view.fontMetrics()
        view.verticalHeader().minimumSectionSize = metrics.height() + _ROW_PADDING_PX
        view.verticalHeader().defaultSectionSize = metrics.height() + _ROW_PADDING_PX
        for index, column in enumerate(columns):
            if column.sample is None:
                view.horizontalHeader().setSectionResizeMode(index, qt.QHeaderView.Stretch)
            else:
                width = max(map(metrics.horizontalAdvance, (column.title, column.sample)))
                view.setColumnWidth(index, width + _CELL_PADDING_PX)
        if view.wordWrap:
            view.verticalScrollBar().connect("valueChanged(int)", self._fit_visible_rows)
            view.horizontalHeader().connect("sectionResized(int,int,int)", self._fit_visible_rows)

    @property
    def selected_key(self) -> str | None:
        indices = self._view.selectionModel().selectedRows()
        return self.keys[indices[0].row()] if indices else None

    def connect_selection(self, callback: Callable[[], object]) -> None:
        """Call `callback` when the selected row changes."""
        signal = "selectionChanged(QItemSelection,QItemSelection)"
        self._view.selectionModel().connect(signal, lambda *_: callback())

    def set_keys(self, keys: Sequence[str]) -> None:
        """List `keys`, and redraw their cells. The selection is preserved if its key is still listed."""
        if keys == self.keys:
            self._view.viewport().update()
        else:
            selected_key = self.selected_key
            self.beginResetModel()
            self.keys = keys
            self.endResetModel()
            self.select_key(selected_key)
        self._fit_visible_rows()

    def select_key(self, key: str | None) -> None:
        """Select the row of `key` and scroll to it, if it is listed."""
        if key is not None and key in self.keys:
            self._view.selectRow(self.keys.index(key))

    def fit_height(self, max_row_count: int = 12) -> None:
        """Make the view just tall enough for its rows, up to `max_row_count`."""
        view = self._view
        rows_height = sum(map(view.rowHeight, range(min(len(self.keys), max_row_count))))
        view.setFixedHeight(rows_height + view.horizontalHeader().sizeHint.height() + 2 * view.frameWidth)

    def _fit_visible_rows(self, *_: int) -> None:
        """Resize the rows in view. `QHeaderView.ResizeToContents` would format every row."""
        view = self._view
        if not view.wordWrap:
            return
        first_row = max(view.rowAt(0), 0)
        page_length = view.height // view.verticalHeader().minimumSectionSize + 1
        for row in range(first_row, min(first_row + page_length, len(self.keys))):
            view.setRowHeight(row, self._compute_row_height(row))

    def _compute_row_height(self, row: int) -> int:
        """`resizeRowToContents` ignores the cell's margins, and so elides a text that only just fits."""
        metrics = self._view.fontMetrics()
        heights = []
        for column, text in enumerate(self._get_cells(self.keys[row])):
            width = self._view.columnWidth(column) - 2 * _TEXT_MARGIN_PX
            heights.append(metrics.boundingRect(0, 0, width, 0, qt.Qt.TextWordWrap, text).height())
        return max(heights) + _ROW_PADDING_PX

    def rowCount(self, _parent: qt.QModelIndex = None) -> int:
        return len(self.keys)

    def columnCount(self, _parent: qt.QModelIndex = None) -> int:
        return len(self._columns)

    def headerData(self, section: int, orientation: int, role: int) -> str | None:
        is_title = role == qt.Qt.DisplayRole and orientation == qt.Qt.Horizontal
        return self._columns[section].title if is_title else None

    def data(self, index: qt.QModelIndex, role: int = qt.Qt.DisplayRole) -> str | int | None:
        if role == qt.Qt.DisplayRole:
            return self._get_cells(self.keys[index.row()])[index.column()]
        if role == qt.Qt.ToolTipRole:
            return format_tooltip(*self._get_tooltip_lines(self.keys[index.row()]))
        if role == qt.Qt.TextAlignmentRole and self._columns[index.column()].numeric:
            return int(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
        return None
