"""The registry that converts fitted scikit-learn estimators to the steps of `scoring.transforms`.

A converter is registered for an exact class, since a subclass may compute something else. `export` verifies
every conversion against the fitted pipeline, so an option that a converter overlooks is an error, never a
wrong score.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

from ...errors import InputError
from ..scoring.predictors import Array, PredictorData

type Steps = list[PredictorData]
#: Takes a fitted estimator, whose fitted attributes have no static types.
type Converter = Callable[[Any], Steps]

#: By class name: the converters of `transform`, `predict_proba` and `decision_function`.
_TRANSFORMERS: dict[str, Converter] = {}
_CLASSIFIERS: dict[str, Converter] = {}
_MARGINS: dict[str, Converter] = {}
_SUPPORTED_PACKAGES = ("sklearn", "xgboost")


def make_unsupported_error(step: object, detail: str = "") -> InputError:
    """Build the error for a step that a model file cannot hold."""
    name = f"{type(step).__name__} {detail}".strip()
    return InputError(
        f"A model file cannot store the step {name}",
        code="unsupported_step",
        remedy="replace it with one of the steps that the manual lists under Prediction",
        parameter="recipe",
        value=type(step).__name__,
    )


def _register(registry: dict[str, Converter], class_names: Sequence[str]) -> Callable[[Converter], Converter]:
    def decorator(converter: Converter) -> Converter:
        registry.update(dict.fromkeys(class_names, converter))
        return converter

    return decorator


def register_transformer(*class_names: str) -> Callable[[Converter], Converter]:
    """Register the converter of the `transform` method of these classes."""
    return _register(_TRANSFORMERS, class_names)


def register_classifier(*class_names: str) -> Callable[[Converter], Converter]:
    """Register the converter of the `predict_proba` method of these classes."""
    return _register(_CLASSIFIERS, class_names)


def register_margins(*class_names: str) -> Callable[[Converter], Converter]:
    """Register the converter of the `decision_function` method of these classes."""
    return _register(_MARGINS, class_names)


def _convert(registry: dict[str, Converter], step: BaseEstimator) -> Steps:
    is_supported_package = type(step).__module__.partition(".")[0] in _SUPPORTED_PACKAGES
    if not is_supported_package or type(step).__name__ not in registry:
        raise make_unsupported_error(step)
    return registry[type(step).__name__](step)


def get_selected_indices(step: Any) -> Array | None:
    """Return the input index of each output column of a selector; None if `step` is no selector."""
    if hasattr(step, "selected_indices_"):  # The selectors of this package also reorder the columns.
        return np.asarray(step.selected_indices_)
    return np.flatnonzero(step.get_support()) if hasattr(step, "get_support") else None


def flatten_pipeline(estimator: Any) -> list[BaseEstimator]:
    """List the fitted steps inside nested pipelines, searches and other wrappers that only delegate."""
    if estimator is None or isinstance(estimator, str):  # "passthrough"
        return []
    if hasattr(estimator, "steps"):
        # A sampler of imbalanced-learn acts only during fitting.
        steps = (step for _, step in estimator.steps if not hasattr(step, "fit_resample"))
        return [inner for step in steps for inner in flatten_pipeline(step)]
    if hasattr(estimator, "best_estimator_"):
        return flatten_pipeline(estimator.best_estimator_)
    if type(estimator).__name__ in (
        "TunedThresholdClassifierCV",
        "FixedThresholdClassifier",
        "FrozenEstimator",
    ):
        return flatten_pipeline(getattr(estimator, "estimator_", None) or estimator.estimator)
    return [estimator]


def convert_transformers(transformers: Sequence[BaseEstimator]) -> Steps:
    """Convert a sequence of fitted transformers."""
    steps: Steps = []
    for transformer in transformers:
        indices = get_selected_indices(transformer)
        steps += _convert(_TRANSFORMERS, transformer) if indices is None else [make_selection(indices)]
    return steps


def convert_classifier(estimator: Any) -> Steps:
    """Convert a fitted classifier, pipeline or search. The last step's output is `predict_proba`."""
    *transformers, classifier = flatten_pipeline(estimator)
    steps = convert_transformers(transformers)
    if hasattr(classifier, "serialize") and not hasattr(classifier, "parts_"):
        class_count = len(classifier.classes_)
        return [*steps, {"type": "predict", "predictor": classifier.serialize(), "class_count": class_count}]
    return steps + _convert(_CLASSIFIERS, classifier)


def convert_margins(estimator: Any) -> Steps:
    """Convert a fitted classifier or pipeline. The last step's output is `decision_function`."""
    *transformers, classifier = flatten_pipeline(estimator)
    return convert_transformers(transformers) + _convert(_MARGINS, classifier)


def make_selection(indices: ArrayLike) -> PredictorData:
    """Build the step that selects the columns `indices`."""
    return {"type": "select", "columns": np.asarray(indices).tolist()}


def make_affine(weights: Any, intercepts: ArrayLike = 0.0) -> PredictorData:
    """Build the step `x @ weights.T + intercepts`."""
    matrix = np.atleast_2d(weights.toarray() if sparse.issparse(weights) else weights)
    return {
        "type": "affine",
        "weights": matrix.tolist(),
        "intercepts": np.broadcast_to(intercepts, len(matrix)).tolist(),
    }


def make_function(name: str) -> PredictorData:
    """Build the step that applies one of `transforms.FUNCTIONS`."""
    return {"type": "function", "name": name}


def make_link(output_count: int) -> Steps:
    """Build the steps from log-odds (one column) or class scores (several columns) to probabilities."""
    return [*([make_affine([[0.0], [1.0]])] if output_count == 1 else []), make_function("softmax")]


def make_scaling(center: ArrayLike, scale: ArrayLike, column_count: int) -> PredictorData:
    """Build the step `(x - center) / scale`."""
    return {
        "type": "scale",
        "center": np.broadcast_to(center, column_count).tolist(),
        "scale": np.broadcast_to(scale, column_count).tolist(),
    }


def make_concatenation(branches: Sequence[Steps]) -> PredictorData:
    """Build the step that joins the output columns of `branches`."""
    return {"type": "concatenate", "branches": list(branches)}
