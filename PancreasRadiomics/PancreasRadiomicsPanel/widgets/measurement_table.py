"""Format the key measurements as HTML tables, in which each value is a link to its feature column."""

import html
import math
from collections.abc import Iterable

import qt

from PancreasRadiomicsLib.reports.key_measurements import (
    RIF_NAMES,
    RIFS,
    KeyMeasurement,
    list_key_measurements,
)
from PancreasRadiomicsLib.results import Features

#: Titles that fit two columns of the dock.
_SHORT_TITLES = {
    "Lesion diameter, 3D": "Lesion, 3D",
    "Lesion diameter, axial": "Lesion, axial",
    "Lesion diameter, coronal": "Lesion, coronal",
    "Nodule diameter": "Nodule, 3D",
    "Parenchyma mean": "Parenchyma",
}
_RIF_TITLES = {
    "EBF": "Of the boundary",
    "EIF": "Of the interior",
    "FLCCF": "Largest area",
    "AWE": "Eccentricity",
}


def format_size_table(features: Features) -> str:
    """Lay out the defined sizes and attenuations in two columns."""
    cells = [
        f"<td>{_SHORT_TITLES.get(measurement.title, measurement.title)}</td>"
        + _format_cell(measurement, features)
        for measurement, _ in list_key_measurements(features)
        if measurement.name not in RIF_NAMES
    ]
    row_count = (len(cells) + 1) // 2
    return _format_table("<td>&nbsp;&nbsp;</td>".join(cells[row::row_count]) for row in range(row_count))


def format_rif_table(features: Features) -> str:
    """Lay out the RiFs, with one column for each region that has any. Return "" if none has."""
    columns = {
        title: measurements
        for title, measurements in RIFS.items()
        if not all(math.isnan(features.get(measurement.column, math.nan)) for measurement in measurements)
    }
    if not columns:
        return ""
    header = "<td><i>Marked pixels</i></td>" + "".join(
        f'<td align="right"><i>{title}</i></td>' for title in columns
    )
    rows = [
        f"<td>{_RIF_TITLES[row[0].name]}</td>"
        + "".join(_format_cell(measurement, features) for measurement in row)
        for row in zip(*columns.values(), strict=True)
    ]
    return _format_table([header, *rows])


def _format_cell(measurement: KeyMeasurement, features: Features) -> str:
    value = features.get(measurement.column, math.nan)
    text = "&ndash;" if math.isnan(value) else measurement.format_value(value).replace(" ", "&nbsp;")
    colour = qt.QApplication.palette().color(qt.QPalette.WindowText).name()
    style = (
        f"text-decoration: {'underline' if measurement.is_length and value > 0 else 'none'}; color: {colour}"
    )
    link = f'<a href="{html.escape(measurement.column)}" style="{style}"><b>{text}</b></a>'
    return f'<td align="right">{link}</td>'


def _format_table(rows: Iterable[str]) -> str:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return body and f'<table width="100%" cellspacing="0" cellpadding="1">{body}</table>'
