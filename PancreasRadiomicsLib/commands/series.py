"""`series`: list the DICOM series in a directory, to choose one for `--series`."""

import argparse
from pathlib import Path

from ..errors import InputError
from ..io.dicom.datasets import translate_dicom_errors
from ..io.dicom.series.catalog import DicomSeries, read_catalog

_SETTING_COLUMNS = ("thickness_mm", "kvp", "kernel")
_HEADER = ("number", "modality", "slices", *_SETTING_COLUMNS, "description", "UID", "file")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIRECTORY", help="searched with its subdirectories")


def run(arguments: argparse.Namespace) -> int:
    catalog = read_catalog(arguments.directory, "directory")
    if not catalog.series and not catalog.segmentation_files:
        raise next(iter(catalog.errors), None) or InputError(
            f"There are no DICOM slices or segmentations in {arguments.directory}",
            code="unsupported_format",
            remedy="unpack them first",
        )
    with translate_dicom_errors("directory"):
        rows = [_HEADER, *map(_format_row, catalog.series)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    for path, modality in catalog.segmentation_files.items():
        print(f"{modality}: {path}")
    for series in catalog.series:
        if series.error:
            print(f"Series {series}: {series.error}")
    if catalog.errors:
        print(f"Unreadable DICOM files: {len(catalog.errors)}")
    return 0


def _format_row(series: DicomSeries) -> tuple[str, ...]:
    settings = series.get_acquisition()
    return (
        series.number,
        series.get_text("Modality"),
        str(len(series.slices)),
        *(str(settings.get(f"acq_{name}", "")).removesuffix(".0") for name in _SETTING_COLUMNS),
        series.get_text("SeriesDescription"),
        series.key,
        str(series.slices[0].path),
    )
