"""Train a recipe on a dataset: cross-validate it beside its baselines, and fit the model that is saved."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sklearn.pipeline import Pipeline

from ..errors import InputError
from ..results import ProgressCallback
from .baselines import SITE_BASELINE, add_site_predictor, build_baselines
from .dataset import Dataset
from .design import POSTOPERATIVE_NOTICE, CandidateModel, RecipeDesign, find_neutrophil_scores
from .evaluation.characteristics import (
    compute_univariate_tables,
    summarize_acquisition,
    summarize_characteristics,
)
from .evaluation.contour_variants import build_variant_tables, compare_variants
from .evaluation.cross_validation import FoldResult, gather_scores, make_repeated_splits, score_dataset
from .evaluation.fit_queue import FitQueue
from .evaluation.holdout import (
    FittedCandidate,
    HoldoutResult,
    Partition,
    evaluate_holdout,
    make_random_partition,
    make_site_splits,
)
from .evaluation.interpretation import interpret_pipeline
from .evaluation.methods_text import describe_statistics, describe_training
from .evaluation.performance import PerformanceEvaluator, Scores
from .evaluation.protocol_text import describe_extraction
from .evaluation.sample_size import assess_sample_size
from .evaluation.schema import FORMAT_VERSION, Metrics, Performance, SampleSize, TrainingSettings
from .evaluation.verdicts import list_warnings
from .fitting import get_selected_columns, limit_fit_threads, list_branches
from .model_building import build_card, build_model
from .recipes.base import TrainingOptions
from .recipes.registry import resolve_name
from .scoring.card import ModelCard
from .selection.filters import StabilityFilter
from .serialization.model_file import Model

_DEFAULT_MODEL_TITLE = "The recipe's default model"
#: The conventional minimum number of patients of the smallest class for each predictor.
_EVENTS_PER_PREDICTOR = 10


class TrainingResult(NamedTuple):
    """The model, its card, the content of metrics.json, and the scores behind those figures."""

    model: Model | None
    card: ModelCard
    metrics: Metrics
    scores: Scores
    holdout: HoldoutResult | None


def train_on_dataset(
    dataset: Dataset,
    options: TrainingOptions,
    *,
    partition: Partition | None = None,
    save_model: str | None = None,
    licence: str | None = None,
    synthetic: bool = False,
    progress: ProgressCallback | None = None,
) -> TrainingResult:
    """Evaluate and fit a recipe.

    Parameters
    ----------
    partition
        A split that the user defined. `dataset` is then its training part.
    save_model
        The title of a comparison or a baseline, which then takes the place of the recipe's model.
    """
    dataset.check_size(options.folds)
    dataset = add_site_predictor(dataset)
    if partition:
        partition = partition._replace(training=dataset, holdout=add_site_predictor(partition.holdout))
    elif options.recipe.has_holdout:
        partition = make_random_partition(dataset, options.seed)
    with limit_fit_threads():
        design, baselines, saved_title = _choose_models(dataset, options, save_model)
        training = _Training(dataset, options, design, baselines, partition)
        training.queue.run(progress)
        final_fit = training.get_final_fit(design.model)
        metrics, scores, folds = training.summarize_folds()
        holdout = training.test_holdout()
        baseline_fits = {
            title: training.get_final_fit(model) for title, model in training.stored_baselines.items()
        }
        interpretation = interpret_pipeline(
            final_fit, dataset.table[list(design.model.inputs)], dataset.classes
        )
    metrics = {**metrics, **interpretation}
    if holdout:
        metrics["holdout"] = holdout.performance
    metrics["synthetic"] = synthetic
    metrics["settings"] = serialize_settings(dataset, options, saved_title)
    is_postoperative = not set(find_neutrophil_scores(dataset, options)).isdisjoint(design.model.inputs)
    notices = (POSTOPERATIVE_NOTICE,) if is_postoperative else ()
    metrics["notes"] = [*dataset.notes, *notices, *design.notes, *metrics["notes"]]
    _describe_run(metrics, dataset, options, design, final_fit, folds)
    card = build_card(dataset, metrics, design.notes, notices, licence)
    try:
        model = build_model(options.recipe.name, final_fit, dataset, card, baseline_fits)
    except InputError as error:
        if error.code != "unsupported_step":
            raise
        model = None
        metrics["warnings"].append(f"No model was saved. {error}")
    return TrainingResult(model, card, metrics, scores, holdout)


def serialize_settings(dataset: Dataset, options: TrainingOptions, saved_title: str = "") -> TrainingSettings:
    """Return the entry `settings` of metrics.json."""
    return {
        "recipe": options.recipe.name,
        "selector": options.selector,
        "classifier": options.classifier,
        "folds": options.folds,
        "repeats": options.repeats,
        "seed": options.seed,
        "combat": options.combat,
        "comparisons": options.comparisons,
        "interval": options.interval,
        "fluid_score": options.fluid_score,
        "neutrophil_score": options.neutrophil_score,
        "label": dataset.label,
        "predictors": list(dataset.clinical),
        "site": dataset.site,
        "saved_model": saved_title,
    }


def _choose_models(
    dataset: Dataset, options: TrainingOptions, save_model: str | None
) -> tuple[RecipeDesign, dict[str, CandidateModel], str]:
    """Return the design, the baselines and the title of the model that replaces the recipe's, if any."""
    design = options.recipe.build_design(dataset, options)
    baselines = build_baselines(dataset, options)
    title = ""
    if save_model is not None:
        alternatives = {
            name: model
            for name, model in (baselines | dict(design.comparisons)).items()
            if name != SITE_BASELINE
        }
        if not alternatives:
            raise InputError(
                f"This run compares no other model, so '{save_model}' cannot be saved",
                code="unknown_name",
                remedy="train the recipe's own model",
                parameter="save_model",
                value=save_model,
            )
        title = resolve_name("model to save", save_model, alternatives, "save_model")
        baselines.pop(title, None)
        comparisons = {name: model for name, model in design.comparisons.items() if name != title}
        note = (
            f"The saved model is '{title}'. If it was chosen for its result in this cohort, that result is "
            "optimistic."
        )
        design = replace(
            design,
            model=alternatives[title],
            comparisons={_DEFAULT_MODEL_TITLE: design.model, **comparisons},
            notes=(note, *design.notes),
        )
    return replace(design, comparisons={}) if options.comparisons == "none" else design, baselines, title


class _Training:
    """The fits of one training run, which the constructor queues, and their evaluation once they have run."""

    def __init__(
        self,
        dataset: Dataset,
        options: TrainingOptions,
        design: RecipeDesign,
        baselines: Mapping[str, CandidateModel],
        partition: Partition | None,
    ) -> None:
        self.dataset = dataset
        self.options = options
        self.design = design
        self.baselines = baselines
        self.partition = partition
        self.stored_baselines = {title: model for title, model in baselines.items() if title != SITE_BASELINE}
        self.evaluator = PerformanceEvaluator.from_dataset(dataset, options.interval)
        self.site_splits, self.site_notes = make_site_splits(dataset)
        self.variant_tables = build_variant_tables(dataset, design.contour_perturbations)

        self.queue = queue = FitQueue()
        splits = make_repeated_splits(dataset, options.folds, options.repeats, options.seed)
        self.folds = {
            design.model: queue.add_folds(
                design.model, dataset, splits, "Cross-validating", self.variant_tables
            )
        }
        for title, model in (*baselines.items(), *design.comparisons.items()):
            self.folds[model] = queue.add_folds(model, dataset, splits, title)
        self.site_folds = queue.add_folds(
            design.model, dataset, list(self.site_splits.values()), "Leaving sites out"
        )
        is_user_defined = partition is not None and partition.is_user_defined
        saved_models = {design.model, *self.stored_baselines.values()}
        self.final_fits = {
            model: queue.add_fit(model, dataset, "Fitting on all cases")
            for model in self.folds
            if is_user_defined or model in saved_models or model.is_fixed_score
        }
        self.holdout_fits = self.final_fits
        if partition and not is_user_defined:
            self.holdout_fits = {
                model: queue.add_fit(model, partition.training, "The 70/30 split") for model in self.folds
            }

    def get_final_fit(self, candidate: CandidateModel) -> Pipeline:
        """Return `candidate` as fitted on all cases."""
        return self.final_fits[candidate][0]

    def summarize_folds(self) -> tuple[Metrics, Scores, list[FoldResult]]:
        """Evaluate the cross-validation of every model, and the sites that were left out."""
        dataset = self.dataset
        evaluator = self.evaluator
        scores = self._gather_scores(self.design.model)
        folds = self.folds[self.design.model]

        def compare_all(models: Mapping[str, CandidateModel], *, with_curves: bool) -> dict[str, Performance]:
            return {
                title: evaluator.compare(scores, self._gather_scores(model), with_curves=with_curves)
                for title, model in models.items()
            }

        metrics: Metrics = {
            **evaluator.summarize(scores, with_curves=True),
            "format_version": FORMAT_VERSION,
            "interval": self.options.interval,
            "positive": dataset.classes[1] if len(dataset.classes) == 2 else None,
            "baselines": compare_all(self.baselines, with_curves=True),
            "comparisons": compare_all(self.design.comparisons, with_curves=False),
            "readers": evaluator.compare_readers(scores, dataset.reader_calls),
            "leave_one_site_out": {
                site: evaluator.select_rows(fold.rows).summarize(
                    Scores(fold.probabilities[None], fold.calls[None])
                )
                for site, fold in zip(self.site_splits, self.site_folds, strict=True)
            },
            "notes": list(self.site_notes),
        }
        if self.variant_tables:
            metrics["outlines"] = compare_variants(dataset, evaluator, scores, folds, self.variant_tables)
        if self.options.combat and self.site_splits:
            metrics["notes"].append(
                "ComBat has no correction for a site that is left out, so those results are on its "
                "uncorrected features. The saved model gives no score at such a site."
            )
        return metrics, scores, folds

    def test_holdout(self) -> HoldoutResult | None:
        """Test on the hold-out set, if there is one."""
        if self.partition is None:
            return None

        def get_fit(candidate: CandidateModel) -> FittedCandidate:
            return candidate, self.holdout_fits[candidate][0]

        return evaluate_holdout(
            self.partition,
            get_fit(self.design.model),
            {title: get_fit(model) for title, model in self.baselines.items()},
            {title: get_fit(model) for title, model in self.design.comparisons.items()},
            self.options.interval,
        )

    def _gather_scores(self, candidate: CandidateModel) -> Scores:
        """Return the held-out scores of every repeat."""
        scores = gather_scores(self.folds[candidate], len(self.dataset.y))
        if candidate.is_fixed_score:
            probabilities = score_dataset(
                candidate, self.get_final_fit(candidate), self.dataset
            ).probabilities
            assert probabilities is not None and scores.probabilities is not None
            scores.probabilities[:] = probabilities
        return scores


def _describe_run(
    metrics: Metrics,
    dataset: Dataset,
    options: TrainingOptions,
    design: RecipeDesign,
    final_fit: Pipeline,
    folds: list[FoldResult],
) -> None:
    """Add the description of the cohort and of the selection, the methods and the warnings to `metrics`."""
    selection_counts = Counter(name for fold in folds for name in fold.selected_inputs)
    ranked_inputs = sorted(selection_counts, key=lambda name: (-selection_counts[name], name))
    metrics["selection_frequency"] = {name: selection_counts[name] / len(folds) for name in ranked_inputs}
    metrics["folds_with_nothing_selected"] = sum(not fold.selected_inputs for fold in folds)
    metrics["candidate_count"] = len(final_fit[0].names_)
    metrics["selected_count"] = len(get_selected_columns(final_fit))
    metrics["extraction"] = describe_extraction(dataset)
    metrics["statistics"] = describe_statistics(metrics)
    metrics["characteristics"] = summarize_characteristics(dataset)
    metrics["acquisition"] = summarize_acquisition(dataset)
    metrics["exclusions"] = dict(dataset.exclusions)
    groups = design.univariate_groups
    metrics["single_features"] = compute_univariate_tables(dataset, groups) if groups else {}
    metrics["sample_size"] = _assess_sample_size(dataset, metrics)
    metrics["notes"] += _list_fit_notes(dataset, metrics, final_fit, len(folds))
    metrics["methods"] = describe_training(dataset, options, final_fit, metrics)
    metrics["warnings"] = list_warnings(metrics)


def _assess_sample_size(dataset: Dataset, metrics: Metrics) -> SampleSize | None:
    if len(dataset.classes) > 2 or metrics["auc"] is None:
        return None
    counts = dataset.count_patients_by_class()
    return assess_sample_size(
        int(counts.sum()),
        int(counts[1]),
        metrics["auc"],
        metrics["candidate_count"],
        metrics["selected_count"],
    )


def _list_fit_notes(dataset: Dataset, metrics: Metrics, final_fit: Pipeline, fold_count: int) -> list[str]:
    selected = metrics["selected"]
    has_features = not set(dataset.features).isdisjoint(final_fit[0].feature_names_in_)
    notes = []
    if not selected:
        notes.append(
            "Nothing was selected on the whole cohort, so the model gives every case the prevalence."
        )
    elif has_features and set(selected).isdisjoint(dataset.features):
        notes.append(
            "No feature was selected on the whole cohort, so the model uses clinical predictors alone."
        )
    if empty_count := metrics["folds_with_nothing_selected"]:
        notes.append(
            f"Nothing was selected in {empty_count} of {fold_count} folds, which predicted the prevalence."
        )
    min_class_size = int(dataset.count_patients_by_class().min())
    if min_class_size < _EVENTS_PER_PREDICTOR * len(selected):
        notes.append(
            f"The smallest class has {min_class_size} patients for {len(selected)} predictors, under "
            f"{_EVENTS_PER_PREDICTOR} for each, so the model may change much with a few more patients."
        )
    steps = [step for branch in list_branches(final_fit).values() for step in branch]
    if has_features and any(isinstance(step, StabilityFilter) and step.skipped_ for step in steps):
        notes.append("The stability data has too few perturbed cases, so the stability filter was skipped.")
    return notes
