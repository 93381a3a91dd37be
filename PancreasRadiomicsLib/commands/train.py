"""The `train` command."""

import argparse
from typing import Any

from ..modelling.recipes.registry import COMPARISON_LEVELS, INTERVAL_METHODS, get_recipes
from .case_arguments import add_allow_argument, show_progress_bar
from .flags import add_overwrite_argument


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `train` and `validate` share."""
    add = parser.add_argument
    add("--features", required=True, metavar="TABLE", help="a feature table, from 'extract' or PyRadiomics")
    add("--label", required=True, metavar="COLUMN", help="the column of classes, in either table")
    add("--out", required=True, metavar="DIR", help="the directory for the results and report.html")
    add(
        "--positive",
        nargs="+",
        action="extend",
        metavar="VALUE",
        help="the label's values for the class to detect",
    )
    add("--clinical", metavar="TABLE", help="a CSV or xlsx table to join by case_id or patient_id")
    add(
        "--patient", metavar="COLUMN", help="the column of patients; case_id if every case is another patient"
    )
    add("--site", metavar="COLUMN", help="the column of hospitals or scanners, for results by site")
    add("--readers", nargs="+", action="extend", metavar="COLUMN", help="radiologists' calls to compare with")
    add(
        "--interval",
        metavar="NAME",
        help=f"confidence intervals: {', '.join(INTERVAL_METHODS)} (default: the first)",
    )
    add_allow_argument(parser)
    add_overwrite_argument(parser)


def get_keyword_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the parsed options, whose names are the keywords of `train` and `validate`."""
    return {name: value for name, value in vars(arguments).items() if name != "command"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser)
    add = parser.add_argument
    add("--recipe", required=True, metavar="NAME", help="one of those listed below")
    add("--predictors", nargs="+", action="extend", metavar="COLUMN", help="other columns to learn from")
    add("--stability", metavar="DIR", help="the output of 'stability', to keep only stable features")
    add("--combat", action="store_true", help="harmonise features across --site, inside each fold")
    add("--holdout", metavar="COLUMN", help="a column that sets cases aside for one final test")
    add(
        "--holdout-values",
        nargs="+",
        action="extend",
        metavar="VALUE",
        help="its values for the hold-out set",
    )
    add("--holdout-from", metavar="DATE", help="hold out the cases whose --holdout date is this or later")
    add("--selector", metavar="NAME", help="default: the recipe's first")
    add("--classifier", metavar="NAME", help="default: the recipe's first")
    add("--folds", type=int, metavar="N", help="default: the recipe's")
    add(
        "--repeats",
        type=int,
        metavar="N",
        help="of the cross-validation (default: by recipe and cohort size)",
    )
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--comparisons", metavar="LEVEL", help=f"the paper's other models: {', '.join(COMPARISON_LEVELS)}")
    add(
        "--save-model", metavar="TITLE", help="save this comparison or baseline instead of the recipe's model"
    )
    add("--fluid-score", metavar="COLUMN", help="a cyst-fluid score, for a recipe that fuses one")
    add("--neutrophil-score", metavar="COLUMN", help="a neutrophil score (postoperative), likewise")
    add(
        "--protocol",
        metavar="NAME_OR_FILE",
        help="how the features were extracted, if the table does not say",
    )
    add("--licence", metavar="TEXT", help="the terms to put on the model's card")
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "recipes:\n" + "\n".join(
        f"  {name}: {recipe.summary}\n"
        f"      selectors: {', '.join(recipe.selectors)}; classifiers: {', '.join(recipe.classifiers)}; "
        f"{recipe.folds} folds"
        for name, recipe in get_recipes().items()
    )


def run(arguments: argparse.Namespace) -> int:
    from ..workflows.training.train import train

    with show_progress_bar("fit") as progress:
        result = train(**get_keyword_arguments(arguments), progress=progress)
    print(f"{result.summary}\nReport: {result.report}")
    return 0
