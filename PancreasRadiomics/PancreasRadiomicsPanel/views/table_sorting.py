"""Sort this module's table nodes on a click on a header. Imported when Slicer starts."""

import math
from functools import partial
from operator import itemgetter

import slicer

#: Marks this module's tables. Its value is the index of the column that was last sorted in ascending order.
_SORTABLE_ATTRIBUTE = "PancreasRadiomics.SortedColumn"


def mark_sortable(node: slicer.vtkMRMLTableNode) -> None:
    node.SetAttribute(_SORTABLE_ATTRIBUTE, "unsorted")


def enable_table_sorting() -> None:
    """Connect every table view, now and in later layouts, so that the tables of a reopened scene sort too."""
    if layout_manager := slicer.app.layoutManager():
        layout_manager.connect("layoutChanged(int)", _connect_table_views)
        _connect_table_views()


def _connect_table_views(_layout_id: int = 0) -> None:
    layout_manager = slicer.app.layoutManager()
    for index in range(layout_manager.tableViewCount if layout_manager else 0):
        view = layout_manager.tableWidget(index).tableView()
        if not view.property(_SORTABLE_ATTRIBUTE):
            view.setProperty(_SORTABLE_ATTRIBUTE, True)
            view.horizontalHeader().connect("sectionClicked(int)", partial(_sort_rows, view))


def _sort_rows(view: slicer.qMRMLTableView, column_index: int) -> None:
    """Sort the node's own rows, in reverse on a second click. The view's sorting compares numbers as text."""
    node = view.mrmlTableNode()
    if node is None or not node.GetAttribute(_SORTABLE_ATTRIBUTE):
        return
    table = node.GetTable()
    arrays = [table.GetColumn(index) for index in range(table.GetNumberOfColumns())]
    rows = [[array.GetValue(row) for array in arrays] for row in range(table.GetNumberOfRows())]
    is_reversed = node.GetAttribute(_SORTABLE_ATTRIBUTE) == str(column_index)
    node.SetAttribute(_SORTABLE_ATTRIBUTE, "unsorted" if is_reversed else str(column_index))
    defined_rows = [row for row in rows if not _is_nan(row[column_index])]
    defined_rows.sort(key=itemgetter(column_index), reverse=is_reversed)
    for row_index, row in enumerate(defined_rows + [row for row in rows if _is_nan(row[column_index])]):
        for array, value in zip(arrays, row, strict=True):
            array.SetValue(row_index, value)
    table.Modified()


def _is_nan(value: str | float) -> bool:
    return isinstance(value, float) and math.isnan(value)
