"""The methods paragraph, written from the pipeline and the settings that were actually used."""

import re

import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from ...version import __version__
from ..dataset import Dataset
from ..recipes.base import TrainingOptions
from .performance import PROPORTION_INTERVALS
from .protocol_text import join_extraction_text
from .schema import Metrics

_INTERVAL_TITLES = {
    "delong": "DeLong's method on the logit scale, clustered by patient",
    "hanley-mcneil": "Hanley and McNeil's method",
    "clopper-pearson": "the Clopper-Pearson method",
    "wald": "the Wald method",
    "wilson": "Wilson's method",
}
_MAX_LISTED_BRANCH_INPUTS = 6


def describe_cohort(dataset: Dataset) -> str:
    """Count the cases, the patients and the classes."""
    classes = ", ".join(f"{(dataset.y == index).sum()} {name}" for index, name in enumerate(dataset.classes))
    return f"{len(dataset.y)} cases of {dataset.patients.max() + 1} patients ({dataset.label}: {classes})"


def describe_training(
    dataset: Dataset, options: TrainingOptions, pipeline: Pipeline, metrics: Metrics
) -> str:
    """Describe a training run. `pipeline` is the final fit."""
    recipe = options.recipe
    inputs = set(pipeline[0].numeric_columns_)
    predictors = f"{len(inputs & set(dataset.features))} features"
    if clinical := [name for name in dataset.clinical if name in pipeline[0].feature_names_in_]:
        predictors += f" and {', '.join(clinical)}" + (" (always kept)" if metrics["always_kept"] else "")
    repeats = f"{options.repeats} repeat{'s' if options.repeats > 1 else ''}"
    holdout = metrics.get("holdout")
    sentences = [
        f"We analysed {describe_cohort(dataset)} with PancreasRadiomics {__version__} and scikit-learn "
        f"{sklearn.__version__}, by the recipe {recipe.name}"
        + (f', after "{recipe.paper}".' if recipe.paper else "."),
        join_extraction_text(metrics["extraction"]) if dataset.features else "",
        f"The candidate predictors were {predictors}.",
        f"In each training set, {describe_pipeline(pipeline)}.",
        _describe_decision_rule(pipeline, metrics["threshold"]),
        f"Performance is the mean over {repeats} of stratified {options.folds}-fold cross-validation by "
        f"patient (seed {options.seed}), with every fitted step repeated inside each training fold; the "
        "saved model was then fitted on all of those cases.",
    ]
    if holdout and holdout["is_user_defined"]:
        sentences.append(
            f"It was tested once on {holdout['cases']} further cases ({holdout['description']}), which took "
            "no part in training or cross-validation."
        )
    sentences.append(metrics["statistics"])
    return " ".join(filter(None, sentences))


def describe_statistics(metrics: Metrics) -> str:
    """State the methods of the intervals and of the comparisons."""
    interval = metrics["interval"]
    auc = "the AUC" if metrics["positive"] else "the macro-averaged one-vs-rest AUC"
    text = (
        f"The 95% confidence intervals of {auc} are by {_INTERVAL_TITLES[interval]}, and those of "
        f"proportions by {_INTERVAL_TITLES[PROPORTION_INTERVALS[interval]]}."
    )
    if metrics.get("baselines") or metrics.get("comparisons"):
        text += " AUCs were compared by DeLong's paired test, with Student's t as its reference distribution."
    if metrics.get("readers"):
        text += " The model's calls were compared with the radiologists' by McNemar's test."
    return text


def describe_pipeline(pipeline: Pipeline) -> str:
    """Describe the steps of a fitted pipeline, as clauses separated by semicolons."""
    *steps, classifier = (step for _, step in pipeline.steps)
    clauses = [
        step.describe() if hasattr(step, "describe") else f"{format_estimator(step)} was applied"
        for step in steps
    ]
    branches_by_text: dict[str, list[str]] = {}
    for name, branch in getattr(classifier, "parts_", {}).items():
        inputs = branch[0].inputs
        title = name if len(inputs) > _MAX_LISTED_BRANCH_INPUTS else f"{name} ({', '.join(inputs)})"
        branches_by_text.setdefault(describe_pipeline(branch[1:]), []).append(title)
    for text, titles in branches_by_text.items():
        clauses.append(f"for the {', '.join(titles)} model{'s' if len(titles) > 1 else ''}, {text}")
    description = classifier.describe() if hasattr(classifier, "describe") else format_estimator(classifier)
    clauses.append(f"the {'final ' if branches_by_text else ''}classifier was {description}")
    return "; ".join(filter(None, clauses))


def _describe_decision_rule(pipeline: Pipeline, threshold: float | None) -> str:
    if threshold is None:
        return "The most probable class was called."
    if hasattr(pipeline[-1], "describe"):
        return "The decision threshold maximised sensitivity plus specificity on inner held-out scores."
    return "The decision threshold was the estimator's own."


def format_estimator(step: BaseEstimator) -> str:
    """Format a user's step on one line, without the memory addresses that functions print."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(repr(step).split()))
