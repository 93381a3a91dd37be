"""A recipe made of a user's scikit-learn classifier, pipeline or search.

Every step runs as configured. A step is added only where the estimator cannot run without it, and the report
says so.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, LeaveOneGroupOut, StratifiedGroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

from ..errors import InputError
from .classifiers.base import TunedClassifier
from .dataset import Dataset
from .design import CandidateModel, RecipeDesign, make_candidate, make_stability_steps
from .estimator_input import TableInput
from .fitting import configure_input_checks, fit_candidate
from .preprocessing.preprocessor import Preprocessor
from .recipes.base import Recipe, TrainingOptions
from .scoring.predictors import Array
from .selection.base import Selector

_GROUP_SPLITTERS = (GroupKFold, GroupShuffleSplit, LeaveOneGroupOut, StratifiedGroupKFold)
_IMPUTATION_NOTE = "The estimator cannot take missing values, so median imputation was added before it."


def make_custom_recipe(estimator: BaseEstimator) -> Recipe:
    """Wrap `estimator` as a recipe, or raise `InputError` if it is not a classifier."""
    if (
        isinstance(estimator, type)
        or not hasattr(estimator, "__sklearn_tags__")
        or not is_classifier(estimator)
    ):
        raise InputError(
            f"The recipe is a {type(estimator).__name__}, not a classifier",
            code="invalid_value",
            remedy="give a recipe's name, or an instance of a scikit-learn classifier, pipeline or search",
            parameter="recipe",
            value=type(estimator).__name__,
        )
    return Recipe(
        name="custom",
        title="Custom estimator",
        summary="A scikit-learn estimator",
        build_design=partial(_build_design, estimator),
        selectors=("custom",),
        classifiers=("custom",),
    )


@dataclass(eq=False, repr=False)
class HardVoteClassifier(ClassifierMixin, BaseEstimator):
    """Presents the calls of a classifier that gives no scores as probabilities of 0 and 1."""

    estimator: BaseEstimator

    def fit(self, X: TableInput, y: ArrayLike) -> Self:
        self.estimator_ = clone(self.estimator).fit(X, y)
        self.classes_ = np.unique(np.asarray(y))
        return self

    def predict_proba(self, X: TableInput) -> Array:
        return np.equal.outer(self.predict(X), self.classes_).astype(float)

    def predict(self, X: TableInput) -> Array:
        return np.asarray(self.estimator_.predict(X))


def _build_design(estimator: BaseEstimator, dataset: Dataset, options: TrainingOptions) -> RecipeDesign:
    """Return the least adapted form of `estimator` that can be fitted on `dataset`."""
    steps, notes = _prepare_steps(estimator, dataset, options)
    errors = []
    for candidate, adaptation_notes in _iter_adaptations(steps, dataset, options):
        try:
            convergence_notes = _run_trial_fit(candidate, dataset)
        except InputError as error:
            errors.append(error)
        else:
            return RecipeDesign(candidate, notes=(*notes, *adaptation_notes, *convergence_notes))
    raise errors[-1]


def _prepare_steps(
    estimator: BaseEstimator, dataset: Dataset, options: TrainingOptions
) -> tuple[list[BaseEstimator], list[str]]:
    """Copy and seed the steps of `estimator`, and make sure that the last one gives probabilities."""
    pipeline = clone(estimator) if isinstance(estimator, Pipeline) else make_pipeline(clone(estimator))
    parameters = pipeline.get_params()
    pipeline.set_params(
        **{
            name: options.seed
            for name, value in parameters.items()
            if name.endswith("random_state") and value is None
        }
    )
    *transformers, classifier = (step for _, step in pipeline.steps if step not in (None, "passthrough"))
    if any(isinstance(step, Selector | TunedClassifier) for step in (*transformers, classifier)):
        for transformer in transformers:  # Those steps find the patients in the index of a DataFrame.
            if hasattr(transformer, "set_output"):
                transformer.set_output(transform="pandas")
    if hasattr(classifier, "predict_proba"):
        return [*transformers, classifier], []
    name = type(classifier).__name__
    if not hasattr(classifier, "decision_function"):
        note = f"{name} gives no scores, so its calls count as probabilities of 0 and 1."
        return [*transformers, HardVoteClassifier(classifier)], [note]
    min_class_size = dataset.count_patients_by_class().min() * (options.folds - 1) // options.folds
    fold_count = int(np.clip(min_class_size, 2, 4))
    calibrated = CalibratedClassifierCV(classifier, method="sigmoid", cv=fold_count, ensemble=False)
    note = f"{name} gives no probabilities, so its scores were calibrated by Platt's method in inner folds."
    return [*transformers, calibrated], [note]


def _iter_adaptations(
    steps: list[BaseEstimator], dataset: Dataset, options: TrainingOptions
) -> Iterator[tuple[CandidateModel, list[str]]]:
    """Yield the forms of the pipeline to try, from the least adapted, each with notes on what was added."""
    template = make_candidate(dataset, options, steps)
    site = template.pipeline[0].site
    stability_steps = make_stability_steps(dataset)

    def build_candidate(*all_steps: BaseEstimator) -> CandidateModel:
        pipeline = make_pipeline(*all_steps)
        last_name, last_step = pipeline.steps[-1]
        needs_groups = isinstance(getattr(last_step, "cv", None), _GROUP_SPLITTERS)
        return replace(
            template,
            pipeline=pipeline,
            is_custom=True,
            is_thread_safe=not _uses_global_random_state(pipeline),
            group_parameter=f"{last_name}__groups" if needs_groups else "",
        )

    if isinstance(steps[0], Preprocessor):
        yield build_candidate(replace(steps[0], site=site or steps[0].site), *stability_steps, *steps[1:]), []
        return
    predictors = dataset.table[[*dataset.features, *dataset.clinical]]
    has_text = any(dtype.kind != "f" for dtype in predictors.dtypes)
    if has_text:
        yield (
            build_candidate(Preprocessor(site, passthrough=True, encode=False), *stability_steps, *steps),
            [],
        )
    encoder = Preprocessor(site, passthrough=True)
    yield build_candidate(encoder, *stability_steps, *steps), []
    if predictors.isna().to_numpy().any():
        imputer = SimpleImputer(strategy="median").set_output(transform="pandas")
        yield build_candidate(encoder, *stability_steps, imputer, *steps), [_IMPUTATION_NOTE]


def _run_trial_fit(candidate: CandidateModel, dataset: Dataset) -> list[str]:
    """Fit and apply `candidate` on all cases. Return a note if it did not converge."""
    table = dataset.table[list(candidate.inputs)]
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        pipeline = fit_candidate(candidate, table, dataset.y)
        with configure_input_checks(candidate):
            pipeline.predict_proba(table)
    if any(warning.category is ConvergenceWarning for warning in caught_warnings):
        return ["The estimator did not converge: put a scaler before it, or raise its iteration limit."]
    return []


def _uses_global_random_state(pipeline: Pipeline) -> bool:
    """Return whether a step uses liblinear or libsvm's probabilities, whose generator is global."""
    return any(
        isinstance(value, LinearSVC)
        or (isinstance(value, str) and value == "liblinear")
        or (name.endswith("probability") and value is True)
        for name, value in pipeline.get_params().items()
    )
