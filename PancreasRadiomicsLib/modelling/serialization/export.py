"""Convert a fitted pipeline to a model of JSON data that gives the same predictions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from ...errors import InputError
from ...protocol.settings import Protocol
from ..preprocessing.preprocessor import is_feature
from ..scoring.card import ModelCard, ModelInput
from ..scoring.contributions import recalibrate_probabilities
from ..scoring.inference import predict_row
from ..scoring.predictors import PredictorData
from . import classifier_converters, transformer_converters, tree_converters  # noqa: F401 - they register
from .converters import (
    Steps,
    convert_classifier,
    convert_transformers,
    flatten_pipeline,
    get_selected_indices,
    make_selection,
    make_unsupported_error,
)
from .model import Model

#: The conversion is verified on this many training rows, to a tolerance that allows for float32 estimators.
_VERIFIED_ROW_COUNT = 40
_VERIFICATION_TOLERANCE = 1e-5
#: For each transform that treats every column separately, the keys of its per-column arrays.
_PER_COLUMN_KEYS = {
    "impute": ("values",),
    "scale": ("center", "scale"),
    "yeo-johnson": ("lambdas",),
    "clip": (),
}


def export_pipeline(
    pipeline: Pipeline,
    table: pd.DataFrame,
    *,
    name: str,
    classes: Sequence[str],
    card: ModelCard,
    protocol: Protocol | None = None,
    protocol_label: str = "",
    threshold: float | None = None,
) -> Model:
    """Convert a fitted pipeline to a model that reads only the inputs which reach its classifier.

    Parameters
    ----------
    pipeline
        A `Preprocessor` followed by any steps, fitted on class indices.
    table
        The training table, which gives each input's range.
    classes
        The name of each class index.
    protocol_label
        `FeatureTable.protocol_label`. It lets a model whose `protocol` is unknown check other tables.
    threshold
        The operating point of two classes, if it is not the classifier's `threshold_`.

    Raises
    ------
    InputError
        With the code "unsupported_step", if a step cannot be stored as data.
    """
    preprocessor, *steps = flatten_pipeline(pipeline)
    if not getattr(preprocessor, "encode", True):
        raise make_unsupported_error(steps[0], "on text columns")
    column_names = preprocessor.names_.tolist()
    is_native = _is_native(steps) and not preprocessor.passthrough
    if is_native:
        used_columns = set(_iter_used_columns(steps, column_names))
        indices = [index for index, column in enumerate(column_names) if column in used_columns]
        stored_columns = [column_names[index] for index in indices]
        classifier: dict[str, object] = {
            "predictor": _serialize_native_steps(steps, column_names, stored_columns)
        }
    else:
        indices, transforms, predictor = _convert_steps(steps, column_names)
        classifier = {
            "passthrough": preprocessor.passthrough,
            "transforms": transforms,
            "predictor": predictor,
        }
    columns = [preprocessor.columns_[index] for index in indices]
    is_harmonised = preprocessor.sites_ and any(is_feature(source) for source, _ in columns)
    sites = preprocessor.sites_ if is_harmonised else {}
    parameters = {
        "columns": [list(column) for column in columns],
        "fill": preprocessor.fill_[indices].tolist(),
        "mean": preprocessor.mean_[indices].tolist(),
        "scale": preprocessor.scale_[indices].tolist(),
        "site": preprocessor.site if sites else None,
        "sites": {site: correction[:, indices].tolist() for site, correction in sites.items()},
        "threshold": getattr(steps[-1], "threshold_", None) if threshold is None else threshold,
        **classifier,
    }
    inputs = describe_inputs(table[list(dict.fromkeys(source for source, _ in columns))])
    if sites:
        inputs.append(ModelInput(preprocessor.site, "clinical", tuple(sites), open_ended=True))
    label = "" if protocol else protocol_label
    try:
        model = Model(name, "pipeline", card, tuple(inputs), tuple(classes), protocol, parameters, label)
    except InputError:
        raise
    except ValueError as error:
        raise make_unsupported_error(steps[-1], f"({error})") from error
    if not is_native:
        _verify_conversion(model, pipeline, table)
    return model


def recalibrate_model(
    model: Model, intercept: float, slope: float, *, card: ModelCard, name: str = ""
) -> Model:
    """Return a copy of a two-class model whose log-odds are `intercept + slope * log_odds`.

    The threshold is mapped through the same function, so the calls do not change.
    """
    if len(model.classes) != 2 or not slope > 0:
        raise InputError(
            "Recalibration needs a model of two classes whose calibration slope is positive",
            code="invalid_value",
            remedy="train a new model on this cohort instead",
        )
    previous_intercept, previous_slope = model.parameters.get("recalibration") or (0.0, 1.0)
    parameters = dict(model.parameters)
    parameters["recalibration"] = [
        float(intercept + slope * previous_intercept),
        float(slope * previous_slope),
    ]
    if "threshold" in parameters:
        threshold = 0.5 if parameters["threshold"] is None else parameters["threshold"]
        parameters["threshold"] = float(recalibrate_probabilities(np.array(threshold), intercept, slope))
    return replace(model, name=name or model.name, card=card, parameters=parameters)


def iter_used_columns(pipeline: Pipeline, input_columns: list[str]) -> Iterator[str]:
    """Yield the input columns that reach the classifier of a fitted pipeline, through any branches."""
    return _iter_used_columns(flatten_pipeline(pipeline), input_columns)


def _iter_used_columns(steps: Sequence[BaseEstimator], input_columns: list[str]) -> Iterator[str]:
    columns = _get_selected_columns(steps[:-1], input_columns)
    if not hasattr(steps[-1], "parts_"):
        yield from columns
    for part in getattr(steps[-1], "parts_", {}).values():
        yield from iter_used_columns(part, columns)


def _get_selected_columns(transformers: Sequence[Any], columns: list[str]) -> list[str]:
    """Follow the columns through selectors, up to the first step that mixes them."""
    for transformer in transformers:
        if (indices := get_selected_indices(transformer)) is not None:
            columns = [columns[index] for index in indices]
        elif isinstance(transformer, SimpleImputer) and not transformer.add_indicator:
            columns = [
                name
                for name, has_statistic in zip(columns, pd.notna(transformer.statistics_), strict=True)
                if has_statistic
            ]
        elif not isinstance(transformer, OneToOneFeatureMixin) or type(transformer).__name__ == "Normalizer":
            break
    return columns


def _is_native(steps: Sequence[BaseEstimator]) -> bool:
    """Return whether the steps are selectors followed by one of this package's classifiers."""
    *transformers, classifier = steps
    are_selectors = all(hasattr(step, "get_support") for step in transformers)
    return are_selectors and hasattr(classifier, "serialize")


def _serialize_native_steps(
    steps: Sequence[Any], input_columns: list[str], stored_columns: list[str]
) -> PredictorData:
    """Serialise selectors and their classifier, as a predictor whose input is `stored_columns`."""
    *selectors, classifier = steps
    if not _is_native(steps):
        raise make_unsupported_error(classifier, "inside an ensemble")
    columns = _get_selected_columns(selectors, input_columns)
    if hasattr(classifier, "parts_"):
        parts = classifier.parts_.values()
        return dict(
            classifier.serialize(
                [_serialize_native_steps(flatten_pipeline(part), columns, stored_columns) for part in parts]
            )
        )
    stored_indices = {column: index for index, column in enumerate(stored_columns)}
    return {
        "type": "columns",
        "columns": [stored_indices[column] for column in columns],
        "predictor": _fold_linear_kernel(classifier.serialize()),
    }


def _fold_linear_kernel(predictor: PredictorData) -> PredictorData:
    """Replace a linear SVM by the equivalent logistic model, which needs no support vectors."""
    if predictor["type"] != "svm" or predictor["kernel"] != "linear":
        return dict(predictor)
    output_weights = np.array(predictor["output"]["weights"])
    weights = output_weights @ np.transpose(predictor["weights"]) @ predictor["vectors"]
    intercepts = output_weights @ predictor["intercepts"] + predictor["output"]["intercepts"]
    return {"type": "linear", "weights": weights.tolist(), "intercepts": intercepts.tolist()}


def _convert_steps(steps: Sequence[Any], column_names: list[str]) -> tuple[list[int], Steps, PredictorData]:
    """Return the indices of the columns that are used, the transforms of those columns, and the predictor."""
    predictor: PredictorData = {"type": "normalize"}
    if hasattr(steps[-1], "serialize"):
        columns = _get_selected_columns(steps[:-1], column_names) if hasattr(steps[-1], "parts_") else []
        transforms = convert_transformers(steps[:-1])
        if columns:
            predictor = _serialize_native_steps(steps[-1:], columns, columns)
        else:
            predictor = _fold_linear_kernel(steps[-1].serialize())
    else:
        transforms = convert_transformers(steps[:-1]) + convert_classifier(steps[-1])
    return *_drop_unused_columns(transforms, len(column_names)), predictor


def _drop_unused_columns(transforms: Steps, column_count: int) -> tuple[list[int], Steps]:
    """Move the selections in front of the per-column transforms that precede them, and apply them."""
    indices = list(range(column_count))
    per_column_steps: list[tuple[PredictorData, list[int]]] = []
    remaining_steps = list(transforms)
    while remaining_steps:
        step = remaining_steps[0]
        if step["type"] in _PER_COLUMN_KEYS:
            per_column_steps.append((step, indices))
        elif step["type"] == "select" and len(set(step["columns"])) == len(step["columns"]):
            indices = [indices[column] for column in step["columns"]]
        else:
            break
        del remaining_steps[0]
    reduced_steps: Steps = []
    for step, step_indices in per_column_steps:
        positions = {index: position for position, index in enumerate(step_indices)}
        keys = _PER_COLUMN_KEYS[step["type"]]
        reduced_steps.append(
            {**step, **{key: [step[key][positions[index]] for index in indices] for key in keys}}
        )
    return indices, reduced_steps + remaining_steps or [make_selection(range(len(indices)))]


def _verify_conversion(model: Model, pipeline: Pipeline, table: pd.DataFrame) -> None:
    rows = table.iloc[:: max(1, len(table) // _VERIFIED_ROW_COUNT)]
    names = [model_input.name for model_input in model.inputs]
    for cells, expected in zip(rows[names].to_numpy(object), pipeline.predict_proba(rows), strict=True):
        prediction = predict_row(dict(zip(names, cells, strict=True)), model, explain=False)
        if prediction.refusal_code in ("missing_input", "unseen_site"):
            continue
        actual = list(prediction.probabilities.values())
        if len(actual) != len(expected) or not np.allclose(
            actual, expected, rtol=0, atol=_VERIFICATION_TOLERANCE
        ):
            step_names = ", ".join(type(step).__name__ for step in flatten_pipeline(pipeline)[1:])
            raise InputError(
                f"A model file cannot reproduce the probabilities of the steps {step_names} as configured",
                code="unsupported_step",
                remedy="use their default options, or other steps that the manual lists under Prediction",
                parameter="recipe",
                value=step_names,
            )


def describe_inputs(table: pd.DataFrame) -> list[ModelInput]:
    """Describe each column of a training table as an input, with its categories or its rounded ranges."""
    inputs = []
    for label, column in table.items():
        name = str(label)
        if not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column):
            inputs.append(ModelInput(name, "clinical", tuple(sorted(column.dropna().astype(str).unique()))))
            continue
        values = column.to_numpy(float)
        values = np.sort(values[np.isfinite(values)])
        model_input = ModelInput(name, "feature" if is_feature(name) else "clinical")
        if values.size:
            quartiles = np.interp([0.25, 0.75], np.linspace(0, 1, len(values)), values)
            low, high = _round_outward(values[0], values[-1], step_count=10)
            typical_low, typical_high = _round_outward(quartiles[0], quartiles[1], step_count=20)
            model_input = replace(
                model_input, low=low, high=high, typical_low=typical_low, typical_high=typical_high
            )
        inputs.append(model_input)
    return inputs


def _round_outward(low: float, high: float, step_count: int) -> tuple[float, float]:
    """Widen a range to round numbers, since an exact minimum or maximum is one patient's value."""
    if not high > low:
        return float(low), float(high)
    min_step = (high - low) / step_count
    exponent = math.floor(math.log10(min_step))
    step = next(factor * 10.0**exponent for factor in (1, 2, 5, 10) if factor * 10.0**exponent >= min_step)
    rounded_low = round(math.floor(low / step) * step, -exponent)
    rounded_high = round(math.ceil(high / step) * step, -exponent)
    return float(min(rounded_low, low)), float(max(rounded_high, high))
