"""Put features into a Slicer table node, whose view sorts and copies."""

import math
from collections.abc import Iterable, Mapping, Sequence

import slicer
import vtk

from PancreasRadiomicsLib.protocol.titles import describe_column, get_column_title
from PancreasRadiomicsLib.results import Features

from .table_sorting import mark_sortable


def add_feature_table_node(name: str, results: Mapping[str, Sequence[Features]]) -> slicer.vtkMRMLTableNode:
    """Add a table with one row per feature, and one column of values for each entry of `results`.

    An entry's `Features` are merged. If several have a feature, the last one's value is used.
    """
    values_by_title = {
        title: {column: value for features in parts for column, value in features.items()}
        for title, parts in results.items()
    }
    columns = list(dict.fromkeys(column for values in values_by_title.values() for column in values))
    table = vtk.vtkTable()
    table.AddColumn(_make_text_array("Feature", map(get_column_title, columns)))
    for title, values in values_by_title.items():
        array = vtk.vtkDoubleArray()
        array.SetName(title)
        for column in columns:
            array.InsertNextValue(values.get(column, math.nan))
        table.AddColumn(array)
    units = (description.unit if description else "" for description in map(describe_column, columns))
    table.AddColumn(_make_text_array("Unit", units))
    table.AddColumn(_make_text_array("Identifier", columns))
    reasons = {
        column: text for parts in results.values() for part in parts for column, text in part.reasons.items()
    }
    table.AddColumn(_make_text_array("Why undefined", (reasons.get(column, "") for column in columns)))
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", slicer.mrmlScene.GenerateUniqueName(name))
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    mark_sortable(node)
    return node


def show_table_node(node: slicer.vtkMRMLTableNode) -> None:
    """Show `node` beside the slice views, sortable by a click on a header."""
    layout_manager = slicer.app.layoutManager()
    layout_manager.setLayout(slicer.modules.tables.logic().GetLayoutWithTable(layout_manager.layout))
    application_logic = slicer.app.applicationLogic()
    application_logic.GetSelectionNode().SetActiveTableID(node.GetID())
    application_logic.PropagateTableSelection()
    layout_manager.tableWidget(0).tableView().resizeColumnToContents(0)


def _make_text_array(name: str, texts: Iterable[str]) -> vtk.vtkStringArray:
    array = vtk.vtkStringArray()
    array.SetName(name)
    for text in texts:
        array.InsertNextValue(text)
    return array
