"""The unfitted pipelines that a recipe builds for one dataset, and helpers for building them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from ..protocol.columns import FeatureColumn, parse_column
from .classifiers.base import TunedClassifier
from .dataset import Dataset
from .preprocessing.preprocessor import Preprocessor
from .selection.base import Selector
from .selection.filters import StabilityFilter

if TYPE_CHECKING:
    from .recipes.base import TrainingOptions

POSTOPERATIVE_NOTICE = "Postoperative: it uses a neutrophil score, which is read from the resected specimen."
_NEUTROPHIL_SCORE_PATTERN = re.compile(r"tans?(score|nomogram)?|neutrophils?score")


@dataclass(frozen=True, eq=False)
class CandidateModel:
    """An unfitted pipeline, and the columns that it is given.

    Attributes
    ----------
    is_fixed_score
        Whether it only rescales one existing score. Its probabilities then come from one fit on all cases:
        pooling the differently scaled outputs of the folds would understate the AUC of that score.
    is_custom
        Whether it holds a user's estimator, for which scikit-learn's input checks must stay enabled.
    is_thread_safe
        Whether folds can be fitted concurrently without affecting each other's random numbers.
    group_parameter
        The parameter of `Pipeline.fit` that receives the patients, if any.
    """

    pipeline: Pipeline
    inputs: tuple[str, ...]
    is_fixed_score: bool = False
    is_custom: bool = False
    is_thread_safe: bool = True
    group_parameter: str = ""


@dataclass(frozen=True)
class RecipeDesign:
    """The models that a recipe evaluates on one dataset.

    Attributes
    ----------
    comparisons
        The other models of the recipe's paper, by title.
    notes
        Steps that were skipped or replaced.
    univariate_groups
        Features whose individual p values and AUCs are reported, by table title.
    contour_perturbations
        Types of perturbation, with their titles, on whose masks the held-out cases are also scored.
    """

    model: CandidateModel
    comparisons: Mapping[str, CandidateModel] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    univariate_groups: Mapping[str, list[str]] = field(default_factory=dict)
    contour_perturbations: Mapping[str, str] = field(default_factory=dict)


def make_candidate(
    dataset: Dataset,
    options: "TrainingOptions",
    steps: Iterable[BaseEstimator],
    inputs: Sequence[str] | None = None,
) -> CandidateModel:
    """Put a `Preprocessor` before `steps`. `inputs` defaults to all predictors of `dataset`."""
    names = (*dataset.features, *dataset.clinical) if inputs is None else tuple(inputs)
    site = dataset.site if options.combat and not set(names).isdisjoint(dataset.features) else None
    columns = dict.fromkeys([*names, site] if site else names)
    return CandidateModel(make_pipeline(Preprocessor(site), *steps), tuple(columns))


def mark_fixed_score(dataset: Dataset, candidate: CandidateModel) -> CandidateModel:
    """Set `is_fixed_score` if the logistic model `candidate` separates two classes by one number."""
    columns = dataset.table[list(candidate.inputs)]
    is_one_number = columns.shape[1] == 1 and (
        columns.dtypes.iloc[0].kind == "f" or columns.iloc[:, 0].nunique() <= 2
    )
    return replace(candidate, is_fixed_score=is_one_number and len(dataset.classes) == 2)


def configure_steps(
    dataset: Dataset, options: "TrainingOptions", selectors: Iterable[Selector], classifier: TunedClassifier
) -> list[BaseEstimator]:
    """Seed the steps, and exempt the clinical predictors from selection unless there are no features."""
    exempt = dataset.clinical if dataset.features else ()
    seeded_selectors = [replace(selector, exempt=exempt, random_state=options.seed) for selector in selectors]
    return [*seeded_selectors, replace(classifier, random_state=options.seed)]


def make_stability_steps(dataset: Dataset) -> list[Selector]:
    """Return a stability filter if `dataset` has stability data, and otherwise no step."""
    return [] if dataset.stability is None else [StabilityFilter(measurements=dataset.stability)]


def describe_skipped_stability(dataset: Dataset, step_name: str) -> tuple[str, ...]:
    """Return a note if the step `step_name` is skipped for lack of stability data."""
    if dataset.stability is None:
        return (f"No stability data was given, so the {step_name} was skipped.",)
    return ()


def describe_unused_stability(dataset: Dataset) -> tuple[str, ...]:
    """Return a note if `dataset` has stability data, for a recipe that does not filter by it."""
    return () if dataset.stability is None else ("As in its paper, no feature is filtered by stability.",)


def find_features(dataset: Dataset, predicate: Callable[[FeatureColumn], bool]) -> list[str]:
    """List the features of `dataset` whose parsed name satisfies `predicate`."""
    return [name for name in dataset.features if (column := parse_column(name)) and predicate(column)]


def find_clinical_predictors(dataset: Dataset, pattern: re.Pattern[str]) -> tuple[str, ...]:
    """List the clinical predictors that match `pattern`, in lower case and without punctuation."""
    return tuple(
        name for name in dataset.clinical if pattern.fullmatch(re.sub(r"[\W_]", "", name.casefold()))
    )


def find_neutrophil_scores(dataset: Dataset, options: "TrainingOptions") -> tuple[str, ...]:
    """List the predictors that are neutrophil scores, which make any model that uses them postoperative."""
    if options.neutrophil_score:
        return (options.neutrophil_score,)
    return find_clinical_predictors(dataset, _NEUTROPHIL_SCORE_PATTERN)
