"""Test a saved model on a new table."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from ...cohort.feature_table import FeatureTable, TableLike, load_feature_table
from ...errors import InputError
from ...files import PathLike, check_output_directory
from ...modelling.dataset import Dataset
from ...modelling.evaluation.characteristics import (
    compare_cohorts,
    get_shift_magnitude,
    summarize_acquisition,
    summarize_characteristics,
    summarize_columns,
)
from ...modelling.evaluation.methods_text import describe_cohort, describe_statistics
from ...modelling.evaluation.performance import PerformanceEvaluator, Scores
from ...modelling.evaluation.protocol_text import describe_extraction
from ...modelling.evaluation.result import Evaluation
from ...modelling.evaluation.schema import FORMAT_VERSION, ColumnSummary, Metrics
from ...modelling.evaluation.verdicts import list_warnings
from ...modelling.model_building import read_stored_comparators
from ...modelling.recipes.registry import INTERVAL_METHODS, resolve_name
from ...modelling.scoring.input_checks import AllowedCodes, format_name_list, parse_allowed_codes
from ...modelling.scoring.prediction import Prediction, summarize_input_warnings
from ...modelling.serialization.model_file import Model, ModelLike, load_model
from ...modelling.serialization.private_data import FINGERPRINTS_KEY
from ...results import ProgressCallback
from ...version import __version__
from ..joined_table import JoinedTable
from ..prediction.predict_table import check_any_scored, score_table
from .dataset_builder import RowFilter, assemble_dataset, filter_labelled_rows, get_feature_values
from .digests import compute_membership_digests
from .labels import (
    EncodedLabels,
    LabelValues,
    encode_labels,
    list_values,
    match_model_classes,
    unify_spellings,
)
from .output_directory import OutputDirectory, is_synthetic
from .recalibration import recalibrate_on_dataset

#: A standardised mean difference of this size is conventionally "medium".
_LARGE_SHIFT = 0.5


def validate(
    features: TableLike,
    label: str,
    model: ModelLike,
    out: PathLike | None = None,
    *,
    clinical: TableLike | None = None,
    positive: LabelValues = None,
    patient: str | None = None,
    site: str | None = None,
    readers: Sequence[str] | None = None,
    interval: str | None = None,
    recalibrate: bool = False,
    allow: AllowedCodes = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Evaluation:
    """Score labelled cases with a model as it was saved, threshold included, and measure its performance.

    Parameters
    ----------
    features : str, path or DataFrame
        A feature table, extracted with the model's protocol.
    label : str
        The column of classes, in either table.
    model : str, path or Model
        The name of a bundled model, a model file, the directory that `train` wrote, or a loaded model.
    out : str or path, optional
        The directory for the report, the metrics, the predictions, the figures and the tables.
    clinical : str, path or DataFrame, optional
        A table to join by `case_id` or `patient_id`.
    positive : str or sequence of str, optional
        The values of `label` that mean the model's positive class, if the table spells it differently.
    patient : str, optional
        The column that identifies patients, as for `train`.
    site : str, optional
        A column by which the results are also broken down.
    readers : sequence of str, optional
        Columns of radiologists' calls, which are compared with the model's by McNemar's test.
    interval : {"delong", "hanley-mcneil", "clopper-pearson", "wald"}, optional
        The method of the confidence intervals.
    recalibrate : bool, default False
        Also fit a new intercept and slope to the model's log-odds. The new model is `recalibrated_model`, and
        is written to `out`. The reported figures remain those of the original model.
    allow : str or sequence of str, optional
        The codes of checks that are not to withhold a score, as for `predict`.
    overwrite : bool, default False
        Replace results in `out` that come from another job.
    progress : callable, optional
        Called with the number of cases scored, their total and the current task.

    Returns
    -------
    Evaluation
        With `auc`, `metrics`, `warnings`, `summary` and `to_frame()`.

    Raises
    ------
    InputError
        If the table has another protocol, lacks an input, has one class only or has labels that the model
        does not know, or if `out` holds other results. Nothing is written.

    Examples
    --------
    The demo's model was trained on these very cases, which `validate` detects:

    >>> pr.validate("features.csv", "risk", "model", clinical="cases.csv").kind
    'Apparent'
    """
    check_output_directory(out)
    input_paths = (features, clinical, model)
    model = load_model(model)
    interval = resolve_name("interval method", interval, INTERVAL_METHODS, "interval")
    allowed_codes = parse_allowed_codes(allow)
    table = load_feature_table(features)
    joined = JoinedTable.join(table.table, clinical)
    label = joined.require_column(label, "label")
    labels = unify_spellings(joined.get_text(label))
    results, table_notes = score_table(
        table, joined, model, allow=allowed_codes, explain=False, progress=progress
    )
    values = get_feature_values(joined, label)
    row_filter = filter_labelled_rows(table, values, labels, label)
    unscored = _exclude_unscored(row_filter, results)
    is_apparent, overlap_notes = _exclude_training_cases(row_filter, values, labels, model)
    predictions = [results[table.case_ids[row]] for row in row_filter.rows]
    comparators = read_stored_comparators(model)
    row_labels = [str(labels[row]) for row in row_filter.rows]
    dataset = assemble_dataset(
        table,
        joined,
        values,
        row_filter,
        label,
        _encode_truth(row_labels, label, positive, model, comparators.class_values, predictions),
        clinical=_list_clinical_columns(joined, [model, *comparators.baselines.values()]),
        site=site and joined.require_column(site, "site"),
        patient=patient and joined.require_column(patient, "patient"),
        readers=list_values(readers),
    )
    directory = None
    if out is not None:
        settings = {
            "model": model.name,
            "card": model.card.derived_from,
            "label": label,
            "recalibrate": recalibrate,
        }
        directory = OutputDirectory.prepare(out, settings, dataset, input_paths, overwrite=overwrite)

    scores = _collect_scores(predictions, dataset.classes)
    metrics = _measure_performance(dataset, scores, predictions, interval)
    metrics["model"] = model.name
    metrics["synthetic"] = model.card.synthetic or is_synthetic(features)
    metrics["apparent"] = is_apparent
    metrics["unscored"] = unscored
    metrics["notes"] = [
        *overlap_notes,
        *joined.notes,
        *table_notes,
        *dataset.notes,
        *summarize_input_warnings(predictions),
    ]
    _add_baselines(metrics, dataset, scores, comparators.baselines, table, joined, allowed_codes)
    _add_cohort_shift(metrics, dataset, comparators.training_cohort)
    metrics["warnings"] = list_warnings(metrics)
    metrics["extraction"] = describe_extraction(dataset)
    metrics["statistics"] = describe_statistics(metrics)
    metrics["methods"] = (
        f"The model {model.name} was applied unchanged, with PancreasRadiomics {__version__}, to "
        f"{describe_cohort(dataset)}. {metrics['statistics']}"
    )
    recalibrated_model = None
    if recalibrate:
        recalibrated_model, metrics["recalibration"] = recalibrate_on_dataset(model, dataset, scores, metrics)
        metrics["notes"].append(
            "The recalibrated model has the log-odds {intercept:.3f} + {slope:.3f} x those of this model, "
            "and "
            "makes the same calls. Test its calibration on other cases.".format(**metrics["recalibration"])
        )
    columns = results.to_columns()
    columns["truth"] = [*labels]
    result = Evaluation(model, model.card, metrics, columns, recalibrated_model)
    return result if directory is None else directory.write(result, recalibrated_model, {})


def _exclude_unscored(row_filter: RowFilter, results: Mapping[str, Prediction]) -> dict[str, str]:
    """Exclude the rows that got no score, and return the reason for each."""
    remaining = {row_filter.case_ids[row]: results[row_filter.case_ids[row]] for row in row_filter.rows}
    check_any_scored(remaining)
    row_filter.exclude("getting no score", [bool(result.refusal) for result in results.values()])
    return {case_id: result.refusal for case_id, result in remaining.items() if result.refusal}


def _exclude_training_cases(
    row_filter: RowFilter, values: pd.DataFrame, labels: Sequence[str | None], model: Model
) -> tuple[bool, list[str]]:
    """Exclude the model's training cases, unless the rest has one class only. Return whether any remain."""
    stored_digests = model.parameters.get(FINGERPRINTS_KEY)
    if not isinstance(stored_digests, list):
        note = "The model's private file is not next to it, so its training cases could not be recognised."
        return False, [note] if read_stored_comparators(model).class_values else []
    training_digests = set(map(str, stored_digests))
    was_trained_on = np.array(
        [not training_digests.isdisjoint(row) for row in compute_membership_digests(values, model)]
    )
    rows = row_filter.rows
    if not was_trained_on[rows].any():
        return False, []
    if len({labels[row] for row in rows if not was_trained_on[row]}) > 1:
        row_filter.exclude("being in the model's training data", was_trained_on)
        return False, []
    overlap = f"{was_trained_on[rows].sum()} of {len(rows)} cases were in the model's training data"
    return True, [f"{overlap}, so these figures are optimistic."]


def _encode_truth(
    labels: list[str],
    label: str,
    positive: LabelValues,
    model: Model,
    class_values: Mapping[str, list[str]],
    predictions: Sequence[Prediction],
) -> EncodedLabels:
    """Match `labels` to the model's classes. A guideline's verdicts need not be classes of the label."""
    if not any(prediction.call or prediction.probabilities for prediction in predictions):
        raise InputError(
            f"The model '{model.name}' gives no class and no probability",
            code="unsupported_model",
            remedy="use 'predict' instead",
            parameter="model",
            value=model.name,
        )
    try:
        return match_model_classes(labels, label, positive, model, class_values)
    except InputError as error:
        if predictions[0].probabilities or error.code not in ("unknown_class", "unsupported_option"):
            raise
    return encode_labels(labels, label, positive)


def _list_clinical_columns(joined: JoinedTable, models: Sequence[Model]) -> tuple[str, ...]:
    inputs = [
        model_input for model in models for model_input in model.clinical_inputs if not model_input.open_ended
    ]
    return tuple(
        dict.fromkeys(filter(None, (joined.find_column(model_input.name) for model_input in inputs)))
    )


def _collect_scores(predictions: Sequence[Prediction], classes: tuple[str, ...]) -> Scores:
    probabilities = None
    calls = None
    if all(prediction.probabilities.keys() == set(classes) for prediction in predictions):
        probabilities = np.array(
            [[[prediction.probabilities[name] for name in classes] for prediction in predictions]]
        )
    if all(prediction.call in classes for prediction in predictions):
        calls = np.array([[classes.index(prediction.call) for prediction in predictions]])
    return Scores(probabilities, calls)


def _measure_performance(
    dataset: Dataset, scores: Scores, predictions: Sequence[Prediction], interval: str
) -> Metrics:
    evaluator = PerformanceEvaluator.from_dataset(dataset, interval)
    metrics: Metrics = {
        **evaluator.summarize(scores, with_curves=True),
        "format_version": FORMAT_VERSION,
        "interval": interval,
        "positive": dataset.classes[1] if len(dataset.classes) == 2 else None,
        "characteristics": summarize_characteristics(dataset),
        "acquisition": summarize_acquisition(dataset),
        "exclusions": dict(dataset.exclusions),
        "readers": evaluator.compare_readers(scores, dataset.reader_calls),
        "by_site": {
            site: evaluator.select_rows(rows).summarize(scores.select_rows(rows))
            for site, rows in dataset.site_rows.items()
        },
    }
    if scores.calls is None and any(prediction.call for prediction in predictions):
        verdicts = [prediction.call or "(none)" for prediction in predictions]
        counts = Counter(zip(verdicts, dataset.y.tolist(), strict=True))
        metrics["verdicts"] = {
            verdict: [counts[verdict, index] for index in range(len(dataset.classes))]
            for verdict in sorted(set(verdicts))
        }
    return metrics


def _add_baselines(
    metrics: Metrics,
    dataset: Dataset,
    scores: Scores,
    baselines: Mapping[str, Model],
    table: FeatureTable,
    joined: JoinedTable,
    allow: Collection[str],
) -> None:
    """Apply the baselines that were trained with the model, each on the cases that it can score."""
    evaluator = PerformanceEvaluator.from_dataset(dataset, metrics["interval"])
    metrics["baselines"] = {}
    for title, baseline in baselines.items():
        try:
            results, _ = score_table(table, joined, baseline, allow=allow, explain=False)
        except InputError as error:
            if error.code != "missing_input":
                raise
            metrics["notes"].append(f"There is no '{title}' row. {error}")
            continue
        predictions = [results[case_id] for case_id in dataset.case_ids]
        rows = np.flatnonzero([not prediction.refusal for prediction in predictions])
        if len(rows) < len(predictions):
            metrics["notes"].append(f"The '{title}' row covers the {len(rows)} cases that have its inputs.")
        if len(np.unique(dataset.y[rows])) > 1:
            baseline_scores = _collect_scores([predictions[row] for row in rows], dataset.classes)
            metrics["baselines"][title] = evaluator.select_rows(rows).compare(
                scores.select_rows(rows), baseline_scores, with_curves=True
            )


def _add_cohort_shift(
    metrics: Metrics, dataset: Dataset, training_cohort: Mapping[str, ColumnSummary]
) -> None:
    names = dict.fromkeys(title.partition(" = ")[0] for title in training_cohort)
    summaries = summarize_columns(dataset, [name for name in names if name in dataset.table])
    metrics["cohort_shift"] = compare_cohorts(training_cohort, summaries)
    if shifted := [
        shift["column"] for shift in metrics["cohort_shift"] if get_shift_magnitude(shift) > _LARGE_SHIFT
    ]:
        metrics["notes"].append(
            f"This cohort differs from the training cohort by over {_LARGE_SHIFT:g} standard deviations in "
            f"{len(shifted)} of {len(metrics['cohort_shift'])} variables: {format_name_list(shifted, 3)}."
        )
