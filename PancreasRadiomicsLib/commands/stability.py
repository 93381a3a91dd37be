"""`stability`: the extraction repeated under the protocol's perturbations."""

import argparse
from pathlib import Path

from ..cohort.stability_tables import REPORT_FILE
from ..errors import InputError
from . import case_arguments
from .flags import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    case_arguments.add_protocol_argument(parser)
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the directory for the tables and the report"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for noise and random contours")
    parser.add_argument("--delta", action="store_true", help="analyse the delta features of a list of visits")
    parser.add_argument(
        "--matches", metavar="TABLE", help="with --delta: corrected matches, as for follow-up"
    )
    add_overwrite_argument(parser)
    case_arguments.add_input_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.cases:
        from ..workflows.stability_cohort import stability_cohort

        return case_arguments.run_cohort(
            stability_cohort, arguments, "seed", "delta", "matches", "overwrite"
        )[1]
    if arguments.delta or arguments.matches:
        raise InputError(
            "Delta features need a list of visits",
            code="missing_input",
            remedy="give it with --cases",
            parameter="cases",
        )
    from ..workflows.stability import stability

    entry = case_arguments.parse_single_case(arguments)
    with case_arguments.show_progress_bar("step", in_logs=False) as progress:
        result = stability(
            protocol=arguments.protocol,
            seed=arguments.seed,
            out=arguments.out,
            case_id=entry.case_id,
            overwrite=arguments.overwrite,
            progress=progress,
            **entry.to_arguments(),
        )
    case_arguments.print_notes((*result.features.notes, *result.notes))
    print(
        f"Wrote {arguments.out}: the range of {len(result.features):,} features. An ICC needs a case list. "
        f"See {Path(arguments.out) / REPORT_FILE}."
    )
    return 0
