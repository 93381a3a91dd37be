"""What a fitted pipeline consists of: its equation, its important features and its searches."""

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from ..classifiers.base import CRITERION_TITLES, TunedClassifier
from ..fitting import get_selected_columns, get_selected_inputs, get_threshold, list_branches
from ..scoring.predictors import Array
from ..selection.base import Selector, argsort_descending, normalize_columns
from ..selection.wrappers import WrapperSelector
from .schema import (
    CorrelationMatrix,
    FeatureImportance,
    Interpretation,
    LinearEquation,
    SelectionStep,
    TuningCurve,
)

_MAX_CORRELATED_COLUMNS = 20
_MAX_LISTED_SCORES = 30
#: Permutation importance scores every row once for each column, so both are limited.
_MAX_PERMUTED_COLUMNS = 200
_MAX_PERMUTED_ROWS = 200
_PROBE_BATCH_SIZE = 500


def interpret_pipeline(pipeline: Pipeline, table: pd.DataFrame, classes: tuple[str, ...]) -> Interpretation:
    """Describe `pipeline`, which was fitted on `table`."""
    prepared = pipeline[0].transform(table)
    columns = get_selected_columns(pipeline)
    numeric_columns = [name for name, dtype in prepared[columns].dtypes.items() if dtype.kind == "f"]
    equations = _extract_equations(pipeline, prepared, columns, classes) if columns == numeric_columns else {}
    importance = _compute_importance(pipeline, prepared, columns, equations)
    ranked_columns = dict.fromkeys(
        [*(name for entry in importance.values() for name in entry["values"]), *columns]
    )
    selected_inputs = get_selected_inputs(pipeline)
    exempt_sets = [set(step.exempt) for step in pipeline if isinstance(step, Selector)]
    return {
        "selected": [name for name in table.columns if name in selected_inputs],
        "always_kept": sorted(set.intersection(*exempt_sets)) if exempt_sets else [],
        "tuned": {
            name: _to_json_value(value) for name, value in getattr(pipeline[-1], "best_params_", {}).items()
        },
        "threshold": get_threshold(pipeline),
        "coefficients": equations,
        "importance": importance,
        "correlation": _compute_correlation(
            prepared, [name for name in ranked_columns if name in numeric_columns]
        ),
        "selection_steps": _list_selection_steps(pipeline),
        "tuning": _list_tuning_curves(pipeline),
    }


def _to_json_value(value: object) -> object:
    scalar = value.item() if isinstance(value, np.generic) else value
    is_finite_float = isinstance(scalar, float) and np.isfinite(scalar)
    return scalar if scalar is None or is_finite_float or isinstance(scalar, str | int) else str(scalar)


def _extract_equations(
    pipeline: Pipeline, prepared: pd.DataFrame, columns: list[str], classes: tuple[str, ...]
) -> dict[str, LinearEquation]:
    """Return the log-odds of each class against the first, in the inputs' units, if they are linear.

    The equation is measured by probing, so that scalers, PCA and sigmoid calibration need no special cases.
    It is reported only if it reproduces the probabilities of the training rows.
    """
    if not columns or hasattr(pipeline[-1], "trees_") or hasattr(pipeline[-1], "parts_"):
        return {}
    preprocessor = pipeline[0]
    indices = prepared.columns.get_indexer(columns)
    x = prepared.to_numpy(float)
    if np.isnan(x).any():
        x = np.where(np.isnan(x), prepared.median().to_numpy(float), x)
    center = x.mean(axis=0)
    steps = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)[indices]

    def predict_log_odds(rows: Array) -> Array:
        probabilities = pipeline[1:].predict_proba(pd.DataFrame(rows, columns=prepared.columns))
        logs = np.log(np.maximum(probabilities, 1e-300))
        return np.asarray(logs[:, 1:] - logs[:, :1])

    center_log_odds = predict_log_odds(center[None])[0]
    # Rows are moved toward the centre, where probabilities are not rounded to 0 or 1.
    offsets = (x[:_PROBE_BATCH_SIZE] - center) / 4
    expected = predict_log_odds(center + offsets) - center_log_odds
    halved = predict_log_odds(center + offsets / 2) - center_log_odds
    if not expected.any() or not np.allclose(2 * halved, expected, atol=1e-6):
        return {}
    slopes = np.zeros((len(indices), len(classes) - 1))
    for start in range(0, len(indices), _PROBE_BATCH_SIZE):
        batch = np.arange(start, min(start + _PROBE_BATCH_SIZE, len(indices)))
        probes = np.tile(center, (len(batch), 1))
        probes[batch - start, indices[batch]] += steps[batch] / 4
        slopes[batch] = (predict_log_odds(probes) - center_log_odds) / (steps[batch, None] / 4)
    if not np.allclose(offsets[:, indices] @ slopes, expected, atol=1e-6):
        return {}
    coefficients = slopes / preprocessor.scale_[indices, None]
    intercepts = center_log_odds - center[indices] @ slopes - preprocessor.mean_[indices] @ coefficients
    return {
        name: {
            "intercept": float(intercepts[output]),
            "terms": [
                {"column": column, "coefficient": float(coefficient), "per_sd": float(per_sd)}
                for column, coefficient, per_sd in zip(
                    columns, coefficients[:, output], slopes[:, output] * steps, strict=True
                )
            ],
        }
        for output, name in enumerate(classes[1:])
    }


def _compute_importance(
    pipeline: Pipeline, prepared: pd.DataFrame, columns: list[str], equations: dict[str, LinearEquation]
) -> dict[str, FeatureImportance]:
    if equations:
        per_sd = [[term["per_sd"] for term in equation["terms"]] for equation in equations.values()]
        return {"": _rank_importance("absolute coefficient per SD", columns, np.abs(per_sd).max(axis=0))}
    importance = {}
    for branch_name, branch in list_branches(pipeline).items():
        branch_columns = branch[-2].selected_columns_ if branch_name else columns
        is_direct = all(isinstance(step, Selector) for _, step in branch.steps[:-1])
        if is_direct and len(getattr(branch[-1], "feature_importances_", ())) == len(branch_columns) > 0:
            values = np.asarray(branch[-1].feature_importances_, float)
            importance[branch_name] = _rank_importance("decrease in impurity", branch_columns, values)
        elif 0 < len(branch_columns) <= _MAX_PERMUTED_COLUMNS:
            values = _compute_permutation_effects(branch, prepared, branch_columns)
            method = "mean change in probability when permuted"
            importance[branch_name] = _rank_importance(method, branch_columns, values)
    return importance


def _compute_permutation_effects(estimator: Pipeline, prepared: pd.DataFrame, columns: list[str]) -> Array:
    rng = np.random.default_rng(0)
    sample = prepared.iloc[rng.permutation(len(prepared))[:_MAX_PERMUTED_ROWS]]
    baseline = estimator.predict_proba(sample)
    effects = []
    for name in columns:
        permuted = sample.assign(**{name: sample[name].array.take(rng.permutation(len(sample)))})
        effects.append(np.abs(estimator.predict_proba(permuted) - baseline).mean())
    return np.array(effects, float)


def _rank_importance(method: str, columns: list[str], values: Array) -> FeatureImportance:
    fractions = np.nan_to_num(values) / (np.nansum(values) or 1)
    ranked = {columns[index]: float(fractions[index]) for index in argsort_descending(fractions)}
    return {"method": method, "values": ranked}


def _compute_correlation(prepared: pd.DataFrame, ranked_columns: list[str]) -> CorrelationMatrix | None:
    columns = ranked_columns[:_MAX_CORRELATED_COLUMNS]
    if len(columns) < 2:
        return None
    table = prepared[columns]
    normalized = normalize_columns(table.fillna(table.median()).to_numpy(float))
    return {"columns": columns, "values": (normalized.T @ normalized).round(4).tolist()}


def _list_selection_steps(pipeline: Pipeline) -> list[SelectionStep]:
    results: list[SelectionStep] = []
    for branch_name, branch in list_branches(pipeline).items():
        for step in branch:
            if isinstance(step, Selector) and not getattr(step, "skipped_", False):
                leading = [name for name in step.selected_columns_ if name in step.scores_][
                    :_MAX_LISTED_SCORES
                ]
                results.append(
                    {
                        "branch": branch_name,
                        "step": step.title,
                        "input_count": step.n_features_in_,
                        "output_count": len(step.selected_columns_),
                        "score_title": step.score_title,
                        "scores": {name: step.scores_[name] for name in leading},
                    }
                )
    return results


def _list_tuning_curves(pipeline: Pipeline) -> list[TuningCurve]:
    curves = []
    for branch_name, branch in list_branches(pipeline).items():
        for step in branch:
            criterion, trials, best = _get_search_results(step)
            for parameter in best:
                scores: dict[object, float] = {}
                for parameters, score in trials:
                    if parameter in parameters and np.isfinite(score):
                        value = _to_json_value(parameters[parameter])
                        scores[value] = max(float(score), scores.get(value, -np.inf))
                if len(scores) > 1:
                    curves.append(
                        _make_tuning_curve(branch_name, parameter, criterion, scores, best[parameter])
                    )
    return curves


def _get_search_results(
    step: BaseEstimator,
) -> tuple[str, list[tuple[dict[str, object], float]], dict[str, object]]:
    """Return the criterion, the grid points with their scores, and the best point of a step that searches."""
    if isinstance(step, WrapperSelector) and getattr(step, "subset_scores_", None):
        best_size = max(step.subset_scores_, key=lambda subset: subset[1])[0]
        return (
            "AUC",
            [({"features": size}, auc) for size, auc in step.subset_scores_],
            {"features": best_size},
        )
    if isinstance(step, TunedClassifier):
        trials = [(dict(parameters), score) for parameters, score in step.tuning_scores_]
        return CRITERION_TITLES[step.criterion], trials, dict(step.best_params_)
    results = getattr(step, "cv_results_", {})
    if "params" in results and "mean_test_score" in results:
        return (
            "score",
            list(zip(results["params"], results["mean_test_score"], strict=True)),
            step.best_params_,
        )
    return "", [], {}


def _make_tuning_curve(
    branch: str, parameter: str, criterion: str, scores: dict[object, float], best_value: object
) -> TuningCurve:
    def format_value(value: object) -> str:
        return "unlimited" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    values = sorted(scores, key=lambda value: value if isinstance(value, int | float) else np.inf)
    return {
        "branch": branch,
        "parameter": parameter,
        "criterion": criterion,
        "values": [format_value(value) for value in values],
        "scores": [scores[value] for value in values],
        "selected": format_value(_to_json_value(best_value)),
    }
