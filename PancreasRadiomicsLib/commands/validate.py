"""The `validate` command."""

import argparse

from .case_arguments import report_failures
from .train import add_study_arguments, get_keyword_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser)
    add = parser.add_argument
    add("--model", required=True, metavar="NAME_OR_FILE", help="a bundled model or a model.json")
    add("--recalibrate", action="store_true", help="also write a new model.json, recalibrated on these cases")


def run(arguments: argparse.Namespace) -> int:
    from ..workflows.training.validate import validate

    result = validate(**get_keyword_arguments(arguments))
    print(f"{result.summary}\nReport: {result.report}")
    if result.recalibrated_model and result.report:
        print(f"Recalibrated model: {result.report.with_name('model.json')}")
    return report_failures(result.metrics["unscored"])
