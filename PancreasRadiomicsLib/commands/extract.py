"""The `extract` command: the features of one case, or of a case list."""

import argparse

from ..cohort.feature_writer import (
    COLUMN_NAME_STYLES,
    check_column_name_style,
    check_feature_output,
    write_feature_table,
)
from ..cohort.outputs import hash_source
from ..cohort.provenance import get_provenance_path
from ..errors import InputError
from ..files import write_text
from ..io.tables.table import check_csv_path
from ..protocol.loading import load_protocol
from ..workflows.extraction.extract_rows import ROW_UNITS, extract_entry_rows, get_row_protocol
from . import case_arguments
from .flags import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    case_arguments.add_protocol_argument(parser)
    parser.add_argument("--out", required=True, metavar="FEATURES.csv", help="the table to write")
    parser.add_argument(
        "--per", choices=ROW_UNITS, default="case", help="what a row describes (default: case)"
    )
    parser.add_argument(
        "--column-names",
        choices=COLUMN_NAME_STYLES,
        default="native",
        help="pyradiomics omits the region from the feature names",
    )
    parser.add_argument(
        "--engine",
        choices=("native", "pyradiomics"),
        default="native",
        help="pyradiomics computes the features with PyRadiomics, if it is installed",
    )
    parser.add_argument("--report", metavar="HTML", help="also write an HTML report of one case")
    add_overwrite_argument(parser)
    case_arguments.add_input_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    check_csv_path(arguments.out)
    return _run_case_list(arguments) if arguments.cases else _run_single_case(arguments)


def _run_single_case(arguments: argparse.Namespace) -> int:
    protocol = load_protocol(arguments.protocol)
    entry = case_arguments.parse_single_case(arguments)
    row_protocol = get_row_protocol(protocol, arguments.per)
    check_column_name_style(arguments.column_names, row_protocol)
    source = hash_source(entry.files.values(), arguments.out)
    check_feature_output(
        arguments.out, row_protocol, [entry.case_id], source=source, overwrite=arguments.overwrite
    )
    rows = extract_entry_rows(entry, protocol, arguments.per, arguments.engine)
    if arguments.report:
        from ..workflows.prediction.case_report import build_case_report, check_report_path, load_report_case

        page = build_case_report(
            *load_report_case(entry.to_arguments(), protocol), title=arguments.case_id or ""
        )
        check_report_path(arguments.report, page, overwrite=arguments.overwrite)
        write_text(arguments.report, page)
    summary = write_feature_table(
        arguments.out,
        row_protocol,
        lambda: rows,
        engine=arguments.engine,
        source=source,
        column_names=arguments.column_names,
    )
    features = [row.features for row in rows if row.features is not None]
    case_arguments.print_notes(note for row_features in features for note in row_features.notes)
    row_count = "" if arguments.per == "case" else f" for each {arguments.per} ({len(features)})"
    print(f"Wrote {arguments.out}: {max(map(len, features), default=0):,} features{row_count}.")
    if undefined_count := summary.undefined_counts.get(entry.case_id):
        print(f"Empty: {undefined_count:,}, for the reasons in {get_provenance_path(arguments.out)}.")
    return case_arguments.report_failures(
        {f"{row.case_id}, segment {row.part_id}": row.error for row in rows if row.error}
    )


def _run_case_list(arguments: argparse.Namespace) -> int:
    from ..workflows.extraction.extract_cohort import extract_cohort

    if arguments.report:
        raise InputError("--report is for one case", code="invalid_value", remedy="omit it, or omit --cases")
    summary, status = case_arguments.run_cohort(
        extract_cohort, arguments, "engine", "per", "column_names", "overwrite"
    )
    if summary.flagged or summary.undefined_counts:
        print(
            "The quality notes and the reasons for empty features are in "
            f"{get_provenance_path(arguments.out)}."
        )
    return status
