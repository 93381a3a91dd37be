"""Build the card and the model of a training run."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from sklearn.pipeline import Pipeline

from ..errors import InputError
from .dataset import Dataset
from .evaluation.characteristics import summarize_columns
from .evaluation.methods_text import describe_cohort
from .evaluation.result import get_estimates
from .evaluation.schema import ColumnSummary, Metrics, Performance
from .fitting import get_threshold
from .scoring.card import ModelCard, PerformanceMetric
from .serialization.export import export_pipeline
from .serialization.model_file import Model, has_private_data

#: The keys of `Model.parameters` that `validate` reads.
_CLASS_VALUES_KEY = "class_values"
_TRAINING_COHORT_KEY = "training_cohort"
_BASELINES_KEY = "baselines"

_DEFAULT_LICENCE = "Not stated: ask whoever trained it. The terms of its training data apply."
#: Summaries of the training cohort are rounded, so that no patient's exact value can be solved for.
_SUMMARY_DIGITS = 4


class StoredComparators(NamedTuple):
    """The label values of each class, a summary of the training cohort, and the baselines by title."""

    class_values: dict[str, list[str]]
    training_cohort: dict[str, ColumnSummary]
    baselines: dict[str, Model]


def build_card(
    dataset: Dataset, metrics: Metrics, limits: tuple[str, ...], notices: tuple[str, ...], licence: str | None
) -> ModelCard:
    """Summarise a training run for whoever uses its model."""
    performance = list_card_metrics("Cross-validated AUC", metrics)
    for measure in ("sensitivity", "specificity") if metrics["positive"] else ("accuracy",):
        performance += list_card_metrics(f"Cross-validated {measure}", metrics, measure)
    if (holdout := metrics.get("holdout")) and holdout["is_user_defined"]:
        performance += list_card_metrics("Hold-out AUC", holdout)
    for title, baseline in metrics["baselines"].items():
        performance += list_card_metrics(f"{title}, AUC", baseline)
    for site, result in metrics["leave_one_site_out"].items():
        performance += list_card_metrics(f"AUC with {site} left out", result)
    source = (
        f"{'synthetic phantoms' if metrics['synthetic'] else 'a local cohort'}, {describe_cohort(dataset)}"
    )
    settings = metrics["settings"]
    variant = f" ({settings['saved_model']})" if settings["saved_model"] else ""
    return ModelCard(
        title=f"Prediction of {dataset.label} ({' or '.join(reversed(dataset.classes))}), by the recipe "
        f"{settings['recipe']}{variant}",
        derived_from=f"Trained on {source}, with a cross-validated AUC of {metrics['auc']:.2f}.",
        source_data=f"{source[0].upper()}{source[1:]}.",
        methods=metrics["methods"],
        performance=tuple(performance),
        limits=(
            "Performance was measured inside the training cohort only, and is usually lower elsewhere.",
            "Probabilities reflect that cohort's prevalence.",
            *metrics["warnings"],
            *limits,
        ),
        licence=licence or _DEFAULT_LICENCE,
        notices=notices,
        synthetic=metrics["synthetic"],
    )


def list_card_metrics(title: str, performance: Performance, measure: str = "auc") -> list[PerformanceMetric]:
    """Return the card's entry for `measure`, or no entry if it is undefined."""
    estimate = get_estimates(performance).get(measure)
    if estimate is None or estimate.value is None:
        return []
    return [PerformanceMetric(title, estimate.value, estimate.low, estimate.high, performance["cases"])]


def build_model(
    name: str, pipeline: Pipeline, dataset: Dataset, card: ModelCard, baselines: Mapping[str, Pipeline]
) -> Model:
    """Convert the final fit to a model, with the baselines and the cohort summary for `validate`.

    Raises
    ------
    InputError
        With the code "unsupported_step", if a model file cannot store a step of `pipeline`.
    """
    model = _export(name, pipeline, dataset, card)
    stored_baselines = {}
    for title, baseline_pipeline in baselines.items():
        baseline = _export(title, baseline_pipeline, dataset, ModelCard(title, card.derived_from))
        if not has_private_data(baseline):
            stored_baselines[title] = replace(baseline, protocol=None).to_dict()
    input_names = [model_input.name for model_input in model.inputs if not model_input.open_ended]
    summaries = summarize_columns(dataset, list(dict.fromkeys([*dataset.clinical, *input_names])))
    parameters = {
        **model.parameters,
        _CLASS_VALUES_KEY: dict(dataset.class_values),
        _TRAINING_COHORT_KEY: {
            column: {"mean": _round_significant(summary["mean"]), "sd": _round_significant(summary["sd"])}
            for column, summary in summaries.items()
        },
        _BASELINES_KEY: stored_baselines,
    }
    return replace(model, parameters=parameters)


def read_stored_comparators(model: Model) -> StoredComparators:
    """Read what `build_model` stored for `validate`. Bundled and version-1 models have none of it."""
    parameters = model.parameters
    try:
        return StoredComparators(
            class_values={
                str(name): [str(value) for value in values]
                for name, values in parameters.get(_CLASS_VALUES_KEY, {}).items()
            },
            training_cohort={
                str(column): {"mean": float(summary["mean"]), "sd": float(summary["sd"])}
                for column, summary in parameters.get(_TRAINING_COHORT_KEY, {}).items()
            },
            baselines={
                str(title): replace(Model.from_dict(data), protocol=model.protocol)
                for title, data in parameters.get(_BASELINES_KEY, {}).items()
            },
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"The baselines or the cohort summary of the model '{model.name}' are invalid",
            code="invalid_model",
            remedy="copy the model file again, or retrain",
            parameter="model",
        ) from error


def _export(name: str, pipeline: Pipeline, dataset: Dataset, card: ModelCard) -> Model:
    return export_pipeline(
        pipeline,
        dataset.table[pipeline[0].feature_names_in_],
        name=name,
        classes=dataset.classes,
        card=card,
        protocol=dataset.protocol,
        protocol_label=dataset.protocol_label,
        threshold=get_threshold(pipeline),
    )


def _round_significant(value: float) -> float:
    return float(f"{value:.{_SUMMARY_DIGITS}g}")
