"""`follow-up`: the growth of each lesion over a patient's visits."""

import argparse

from ..longitudinal.visits import DEFAULT_CONTOUR_SD_MM
from ..workflows.follow_up import measure_growth
from . import case_arguments
from .case_options import add_case_option_arguments, get_case_options
from .flags import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases", required=True, metavar="TABLE", help="a case list of visits, with patient_id and scan_date"
    )
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the directory for the tables and the report"
    )
    parser.add_argument(
        "--segment",
        action="extend",
        nargs="+",
        metavar="ROLE=NAME_OR_LABEL",
        help="assign a segment's role, as in lesion=Cyst or pancreas=4",
    )
    parser.add_argument("--matches", metavar="TABLE", help="corrected matches: edited rows of lesions.csv")
    parser.add_argument(
        "--protocol", metavar="NAME_OR_FILE", help="also write this protocol's delta features"
    )
    parser.add_argument(
        "--contour-sd-mm",
        type=float,
        default=DEFAULT_CONTOUR_SD_MM,
        metavar="MM",
        help="the standard deviation of a contour's position, for the intervals (default: %(default)s)",
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the patients on this Dask cluster")
    add_case_option_arguments(parser)
    add_overwrite_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    with case_arguments.show_progress_bar("patient") as progress:
        summary = measure_growth(
            arguments.cases,
            arguments.out,
            roles=case_arguments.parse_role_arguments(arguments),
            matches=arguments.matches,
            protocol=arguments.protocol,
            contour_sd_mm=arguments.contour_sd_mm,
            jobs=arguments.jobs,
            scheduler=arguments.scheduler,
            overwrite=arguments.overwrite,
            progress=progress,
            **get_case_options(arguments),
        )
    exit_status = case_arguments.report_failures(summary.failed, "patient")
    print(summary)
    return exit_status
