"""Train a recipe on a feature table."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
from sklearn.base import BaseEstimator

from ...cohort.feature_table import TableLike, load_feature_table
from ...errors import InputError, Parameter
from ...files import PathLike, check_output_directory
from ...modelling.custom import make_custom_recipe
from ...modelling.dataset import Dataset
from ...modelling.evaluation.holdout import HoldoutResult, Partition
from ...modelling.evaluation.methods_text import format_estimator
from ...modelling.evaluation.performance import Scores
from ...modelling.evaluation.result import Columns, Evaluation
from ...modelling.preprocessing.combat import MIN_SITE_CASES
from ...modelling.preprocessing.screening import screen_predictors
from ...modelling.recipes.registry import get_recipe, resolve_options
from ...modelling.scoring.input_checks import AllowedCodes, parse_allowed_codes, parse_protocol_label
from ...modelling.serialization.model_file import Model
from ...modelling.serialization.private_data import FINGERPRINTS_KEY
from ...modelling.training import serialize_settings, train_on_dataset
from ...protocol.loading import ProtocolLike, load_protocol
from ...results import ProgressCallback
from ..joined_table import JoinedTable
from .dataset_builder import build_training_dataset
from .digests import compute_membership_digests
from .labels import LabelValues, list_values
from .output_directory import OutputDirectory, is_synthetic
from .partitioning import partition_dataset


def train(
    features: TableLike,
    label: str,
    recipe: str | BaseEstimator = "logistic",
    out: PathLike | None = None,
    *,
    positive: LabelValues = None,
    clinical: TableLike | None = None,
    predictors: Sequence[str] | None = None,
    patient: str | None = None,
    stability: PathLike | None = None,
    site: str | None = None,
    combat: bool = False,
    holdout: str | None = None,
    holdout_values: LabelValues = None,
    holdout_from: str | date | None = None,
    readers: Sequence[str] | None = None,
    selector: str | None = None,
    classifier: str | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    seed: int = 0,
    comparisons: str | None = None,
    save_model: str | None = None,
    interval: str | None = None,
    fluid_score: str | None = None,
    neutrophil_score: str | None = None,
    protocol: ProtocolLike | None = None,
    allow: AllowedCodes = None,
    licence: str | None = None,
    synthetic: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Evaluation:
    """Cross-validate a recipe by patient, and fit it on all cases.

    Parameters
    ----------
    features : str, path or DataFrame
        A feature table. Its columns that are named like features are the predictors.
    label : str
        The column of classes, in either table.
    recipe : str or estimator, default "logistic"
        The name of a recipe, or any scikit-learn classifier, pipeline or search.
    out : str or path, optional
        The directory for the model, the report, the metrics, the predictions, the figures and the tables.
    positive : str or sequence of str, optional
        The values of `label` that form the class to detect. All other values form the second class. It is
        required for two classes, unless they are an evident pair such as 0 and 1, or low and high.
    clinical : str, path or DataFrame, optional
        A table to join by `case_id` or `patient_id`.
    predictors : sequence of str, optional
        Further columns to learn from.
    patient : str, optional
        The column that identifies patients, if it is not `patient_id`. "case_id" states that every case is a
        different patient.
    stability : str or path, optional
        The output directory of `stability_cohort`. Each fold recomputes the stable set from its training
        cases.
    site : str, optional
        The column of hospitals or scanners, for a site-only baseline and results with each site left out.
    combat : bool, default False
        Harmonise the features across `site`.
    holdout : str, optional
        A column that defines a hold-out set. Its cases take no part in training or cross-validation.
    holdout_values : str or sequence of str, optional
        The values of `holdout` to hold out, unless its two values are a pair such as train and test.
    holdout_from : str or date, optional
        Hold out the cases whose `holdout` column has this date or a later one.
    readers : sequence of str, optional
        Columns of radiologists' calls, which are compared with the model's by McNemar's test.
    selector, classifier : str, optional
        Among those of the recipe.
    folds, repeats : int, optional
        The cross-validation, in place of the recipe's default.
    seed : int, default 0
        The seed of the folds and of every random step.
    comparisons : {"usual", "all", "none"}, optional
        Which other models of the recipe's paper to cross-validate.
    save_model : str, optional
        The title of a comparison or a baseline to report on and save, in place of the recipe's model.
    interval : {"delong", "hanley-mcneil", "clopper-pearson", "wald"}, optional
        The method of the confidence intervals.
    fluid_score, neutrophil_score : str, optional
        The columns that `ipmn-multimodal` fuses, if their names do not identify them.
    protocol : str, path or Protocol, optional
        How the features were extracted, for a table that does not record it.
    allow : str or sequence of str, optional
        The codes of quality warnings whose cases are to be kept. By default, a case is excluded if `predict`
        would withhold its score.
    licence : str, optional
        The terms to put on the model's card.
    synthetic : bool, default False
        Mark the model and the report as made from phantoms. Those from the demo's tables always are.
    overwrite : bool, default False
        Replace results in `out` that come from another job.
    progress : callable, optional
        Called with the number of fits done, their total and the current task. An exception from it stops the
        run, and nothing is written.

    Returns
    -------
    Evaluation
        With `model`, `auc`, `metrics`, `summary` and `to_frame()`.

    Raises
    ------
    InputError
        If a column is missing or unusable, the positive class is not evident, rows look like repeat scans of
        unidentified patients, a class has too few patients, or `out` holds other results. Nothing is written.

    Examples
    --------
    >>> result = pr.train("features.csv", "risk", clinical="cases.csv", positive="high", repeats=1)
    >>> result.metrics["classes"]
    {'low': 20, 'high': 20}
    >>> result.to_frame().columns.tolist()
    ['prediction', 'p_low', 'p_high', 'truth']
    """
    check_output_directory(out)
    _check_option_is_named(combat, "combat", site, "site")
    _check_option_is_named(holdout_values is not None, "holdout_values", holdout, "holdout")
    _check_option_is_named(holdout_from is not None, "holdout_from", holdout, "holdout")
    resolved_recipe = get_recipe(recipe) if isinstance(recipe, str) else make_custom_recipe(recipe)
    table = load_feature_table(features)
    joined = JoinedTable.join(table.table, clinical)
    fluid_score = fluid_score and joined.require_column(fluid_score, "fluid_score")
    neutrophil_score = neutrophil_score and joined.require_column(neutrophil_score, "neutrophil_score")
    holdout = holdout and joined.require_column(holdout, "holdout")
    dataset = build_training_dataset(
        table,
        joined,
        label,
        positive=positive,
        predictors=[*list_values(predictors), *filter(None, (fluid_score, neutrophil_score))],
        site=site,
        patient=patient,
        readers=list_values(readers),
        combat=combat,
        allow=parse_allowed_codes(allow),
        other_columns=list_values(holdout),
    )
    dataset = _attach_protocol(dataset, protocol)
    dataset = _attach_stability(dataset, stability) if stability else dataset
    partition = partition_dataset(dataset, joined, holdout, holdout_values, holdout_from) if holdout else None
    if partition:
        dataset = _describe_partition(partition, combat)
    dataset = replace(dataset, notes=(*dataset.notes, *screen_predictors(dataset)))
    options = resolve_options(
        resolved_recipe,
        len(dataset.y),
        selector=selector,
        classifier=classifier,
        folds=folds,
        repeats=repeats,
        seed=seed,
        combat=combat,
        comparisons=comparisons,
        interval=interval,
        fluid_score=fluid_score,
        neutrophil_score=neutrophil_score,
    )
    directory = None
    if out is not None:
        settings = {
            **serialize_settings(dataset, options, save_model or ""),
            "estimator": None if isinstance(recipe, str) else format_estimator(recipe),
            "holdout": partition and partition.description,
            "stability": stability is not None,
        }
        directory = OutputDirectory.prepare(out, settings, dataset, (features, clinical), overwrite=overwrite)
    trained = train_on_dataset(
        dataset,
        options,
        partition=partition,
        save_model=save_model,
        licence=licence,
        synthetic=synthetic or is_synthetic(features),
        progress=progress,
    )
    model = trained.model and _attach_membership_digests(trained.model, dataset)
    result = Evaluation(model, trained.card, trained.metrics, _build_columns(dataset, trained.scores, 0))
    if directory is None:
        return result
    tables = {"repeats.csv": _build_repeat_columns(dataset, trained.scores, options.repeats)}
    if trained.holdout:
        tables["holdout.csv"] = _build_holdout_columns(trained.holdout)
    return directory.write(result, model, tables)


def _check_option_is_named(is_used: bool, name: str, column: str | None, column_parameter: str) -> None:
    if is_used and not column:
        raise InputError(
            (Parameter(name), " needs a column"),
            code="missing_input",
            remedy=("name it with ", Parameter(column_parameter)),
            parameter=column_parameter,
        )


def _attach_protocol(dataset: Dataset, protocol: ProtocolLike | None) -> Dataset:
    """Record the protocol that the user states, or else note that there is none."""
    if protocol is None:
        if dataset.protocol or not dataset.features:
            return dataset
        note = (
            "The table does not record the settings of its protocol, so the model can score tables but not "
            "images. State the protocol when training to change that."
        )
        return replace(dataset, notes=(*dataset.notes, note))
    stated = load_protocol(protocol)
    recorded = parse_protocol_label(dataset.protocol_label)
    # PyRadiomics' own columns have no region.
    known_columns = {*stated.columns, *(name.removeprefix("roi_") for name in stated.columns)}
    unknown_columns = [name for name in dataset.features if name not in known_columns]
    if unknown_columns or (recorded and not stated.fingerprint.startswith(recorded[1])):
        reason = (
            f"does not compute {unknown_columns[0]}" if unknown_columns else "differs from the table's own"
        )
        raise InputError(
            f"The protocol '{stated.name}' {reason}",
            code="protocol_mismatch",
            remedy="give the protocol with which the table was extracted",
            parameter="protocol",
            value=stated.name,
        )
    return replace(dataset, protocol=stated)


def _attach_stability(dataset: Dataset, directory: PathLike) -> Dataset:
    from ...cohort.stability_tables import read_repeated_measurements

    measurements = read_repeated_measurements(directory)
    if (
        dataset.protocol
        and measurements.protocol
        and dataset.protocol.fingerprint != measurements.protocol.fingerprint
    ):
        raise InputError(
            "The stability data was made with another protocol than the features",
            code="protocol_mismatch",
            remedy="use one protocol for both",
            parameter="stability",
            value=directory,
        )
    for unit, names, measured_names in (
        ("case", dataset.case_ids, measurements.case_ids),
        ("feature", dataset.features, measurements.features),
    ):
        if set(names).isdisjoint(measured_names):
            raise InputError(
                f"The stability data shares no {unit} with the table",
                code="no_matching_rows",
                remedy="run the stability analysis on these cases",
                parameter="stability",
                value=directory,
            )
    notes = dataset.notes
    if untested_count := len(set(dataset.features) - set(measurements.features)):
        notes += (f"{untested_count} features are not in the stability data, so they count as unstable.",)
    return replace(dataset, stability=measurements, notes=notes)


def _describe_partition(partition: Partition, combat: bool) -> Dataset:
    """Return the training part, with a note. Raise `InputError` if ComBat cannot correct the hold-out set."""
    training = partition.training
    holdout = partition.holdout
    training_sites = {site for site, rows in training.site_rows.items() if len(rows) >= MIN_SITE_CASES}
    if combat and (unseen_sites := sorted(set(holdout.site_rows) - training_sites)):
        raise InputError(
            f"ComBat has no correction for the hold-out site '{unseen_sites[0]}', which the training set "
            "lacks",
            code="unseen_site",
            remedy=("leave out ", Parameter("combat", True), ", or hold out other cases"),
            parameter="combat",
            value=unseen_sites[0],
        )
    note = f"{len(holdout.y)} cases were held out ({partition.description}), and took no part in training."
    return replace(training, notes=(*training.notes, note))


def _attach_membership_digests(model: Model, dataset: Dataset) -> Model:
    digests = set().union(*compute_membership_digests(dataset.table[list(dataset.features)], model))
    return replace(model, parameters={**model.parameters, FINGERPRINTS_KEY: sorted(digests)})


def _build_columns(dataset: Dataset, scores: Scores, repeat: int) -> Columns:
    probabilities, calls = scores
    assert probabilities is not None and calls is not None
    classes = np.array(dataset.classes)
    return {
        "case_id": [*dataset.case_ids],
        "prediction": classes[calls[repeat]].tolist(),
        **{
            f"p_{name}": probabilities[repeat, :, index].tolist()
            for index, name in enumerate(dataset.classes)
        },
        "truth": classes[dataset.y].tolist(),
    }


def _build_repeat_columns(dataset: Dataset, scores: Scores, repeat_count: int) -> Columns:
    parts = {repeat + 1: _build_columns(dataset, scores, repeat) for repeat in range(repeat_count)}
    return _concatenate_columns(parts, "repeat")


def _build_holdout_columns(result: HoldoutResult) -> Columns:
    parts = {
        "training": _build_columns(result.partition.training, result.training_scores, 0),
        "holdout": _build_columns(result.partition.holdout, result.holdout_scores, 0),
    }
    return _concatenate_columns(parts, "set")


def _concatenate_columns[Key: (str, int)](parts: dict[Key, Columns], key_column: str) -> Columns:
    """Stack the tables of `parts`, with each one's key in the column `key_column`."""
    columns: Columns = {}
    for key, part in parts.items():
        for name, cells in part.items():
            columns.setdefault(name, []).extend(cells)
        columns.setdefault(key_column, []).extend([key] * len(part["case_id"]))
    return columns
