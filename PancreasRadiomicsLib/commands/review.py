"""`review`: check a cohort's masks, most suspicious first."""

import argparse

from ..workflows.review import review
from .case_arguments import parse_role_arguments, report_failures, show_progress_bar
from .case_options import add_case_option_arguments, get_case_options
from .flags import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", required=True, metavar="TABLE", help="a case list, CSV or xlsx")
    parser.add_argument("--out", default="review", metavar="DIRECTORY", help="default: review")
    parser.add_argument(
        "--protocol",
        metavar="NAME_OR_FILE",
        help="check the regions and phases that this protocol measures (default: the gland and the lesion)",
    )
    for flag, metavar, description in (
        ("--segment", "ROLE=NAME_OR_LABEL", "give a segment its role, as in lesion=Cyst or pancreas=4"),
        ("--accept", "CASE_ID", "store that these cases' masks are right"),
        ("--reject", "CASE_ID", "exclude these cases from every later run on the case list"),
    ):
        parser.add_argument(flag, action="extend", nargs="+", default=[], metavar=metavar, help=description)
    parser.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the cases on this Dask cluster")
    add_overwrite_argument(parser)
    add_case_option_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with show_progress_bar("case") as progress:
        summary = review(
            arguments.cases,
            arguments.out,
            arguments.protocol,
            roles=parse_role_arguments(arguments),
            accept=arguments.accept,
            reject=arguments.reject,
            jobs=arguments.jobs,
            scheduler=arguments.scheduler,
            overwrite=arguments.overwrite,
            progress=progress,
            **get_case_options(arguments),
        )
    status = report_failures(summary.failed)
    print(summary)
    return status
