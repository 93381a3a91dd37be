"""Build the MRML nodes of a chart for Slicer's plot view."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle, zip_longest

import numpy as np
import slicer

from PancreasRadiomicsBackend import scene_output
from PancreasRadiomicsBackend.steps import IncrementalSteps
from PancreasRadiomicsLib.images.geometry import Array

from .colours import SERIES_COLOURS, Colour

#: The legend is always at the top right, so the x axis of a scatter plot is extended by this factor.
_LEGEND_AXIS_FACTOR = 1.6


@dataclass(frozen=True)
class Chart:
    """A chart's content. `series` maps each name to its x and y values, drawn as lines or as points."""

    title: str
    x_title: str
    y_title: str
    series: Mapping[str, tuple[Array, Array]]
    has_lines: bool


def add_chart_nodes(chart: Chart, group: str) -> IncrementalSteps[slicer.vtkMRMLPlotChartNode]:
    """Add the chart, series and table nodes of `chart` to the node group `group`."""
    chart_node = _add_node("vtkMRMLPlotChartNode", "Stability plot", group)
    chart_node.SetTitle(chart.title)
    chart_node.SetXAxisTitle(chart.x_title)
    chart_node.SetYAxisTitle(chart.y_title)
    chart_node.SetTitleFontSize(14)
    chart_node.SetAxisTitleFontSize(12)
    chart_node.SetLegendFontSize(12)
    if chart.series and not chart.has_lines:
        chart_node.XAxisRangeAutoOff()
        chart_node.SetXAxisRange(0, _LEGEND_AXIS_FACTOR * max(x.max() for x, _ in chart.series.values()))
    yield
    table_node = _add_table_node(chart, group)
    yield
    for name, colour in zip(chart.series, cycle(SERIES_COLOURS)):
        series_node = _add_node("vtkMRMLPlotSeriesNode", name, group)
        _configure_series(series_node, table_node, colour, chart.has_lines)
        chart_node.AddAndObservePlotSeriesNodeID(series_node.GetID())
        yield
    return chart_node


def _add_node(class_name: str, name: str, group: str) -> slicer.vtkMRMLNode:
    return scene_output.set_node_group(slicer.mrmlScene.AddNewNodeByClass(class_name, name), group)


def _add_table_node(chart: Chart, group: str) -> slicer.vtkMRMLTableNode:
    """Add one table for all series, since adding a node is slow. Short columns are padded with NaN."""
    columns = {}
    for name, (x_values, y_values) in chart.series.items():
        columns[f"{name} x"] = x_values
        columns[f"{name} y"] = y_values
    table_node = _add_node("vtkMRMLTableNode", "Stability plot data", group)
    if columns:
        rows = np.array(list(zip_longest(*columns.values(), fillvalue=np.nan)), float)
        slicer.util.updateTableFromArray(table_node, rows, list(columns))
    return table_node


def _configure_series(
    node: slicer.vtkMRMLPlotSeriesNode, table_node: slicer.vtkMRMLTableNode, colour: Colour, has_lines: bool
) -> None:
    with slicer.util.NodeModify(node):
        node.SetAndObserveTableNodeID(table_node.GetID())
        node.SetPlotType(node.PlotTypeScatter)
        node.SetXColumnName(f"{node.GetName()} x")
        node.SetYColumnName(f"{node.GetName()} y")
        node.SetColor(*colour)
        node.SetLineStyle(node.LineStyleSolid if has_lines else node.LineStyleNone)
        node.SetMarkerStyle(node.MarkerStyleNone if has_lines else node.MarkerStyleCircle)
