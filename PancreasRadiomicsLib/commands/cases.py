"""`cases`: make a case list from a directory."""

import argparse

from ..cohort.discovery import make_case_list
from ..errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory", metavar="DIRECTORY", help="the directory of the images and segmentations"
    )
    parser.add_argument("--out", default="cases.csv", metavar="CASES.csv", help="default: cases.csv")
    parser.add_argument(
        "--keep-names",
        action="store_true",
        help="use directory and file names as identifiers even if they do not look like anonymous codes; "
        "identifiers appear in every result, so they must not name patients",
    )
    parser.add_argument("--clinical", metavar="TABLE", help="a CSV or xlsx table to join to the cases")
    parser.add_argument(
        "--key",
        metavar="COLUMN",
        help="its column of DICOM Patient IDs or of directory names (default: case_id or patient_id)",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.key and not arguments.clinical:
        raise InputError(
            "--key names a column of a clinical table",
            code="missing_input",
            remedy="add --clinical, or remove --key",
            parameter="clinical",
        )
    summary = make_case_list(
        arguments.directory,
        arguments.out,
        keep_names=arguments.keep_names,
        clinical=arguments.clinical,
        key=arguments.key,
    )
    print(summary)
    return 1 if summary.incomplete_cases else 0
