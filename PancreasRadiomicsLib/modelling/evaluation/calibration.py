"""Calibration and net benefit of one class's probabilities.

`is_positive` has one entry for each row, and `probabilities` has shape (repeats, rows). Variances are those
of a single repeat, clustered by patient.
"""

import numpy as np
from scipy import optimize, special

from ..scoring.predictors import Array
from .metrics import (
    Z_95,
    compute_design_effect,
    count_degrees_of_freedom,
    estimate_proportion,
    make_logit_estimate,
    number_patients,
)
from .schema import Calibration, DecisionCurve, Estimate

#: Probabilities are clipped to this distance from 0 and 1, so that their log-odds are finite.
_PROBABILITY_MARGIN = 0.001


def compute_calibration(
    is_positive: Array, probabilities: Array, patients: Array | None = None
) -> Calibration:
    """Compute the Brier score, the calibration slope and intercept, observed over expected, and the curve."""
    patient_indices = number_patients(patients, len(is_positive))
    design_effect = compute_design_effect(patient_indices)
    log_odds = special.logit(probabilities.clip(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN))
    brier = _estimate_brier_score(is_positive, probabilities, patient_indices)
    slope = _estimate_slope(is_positive, log_odds, patient_indices)
    intercept = _estimate_intercept(is_positive, log_odds, patient_indices)
    ratio = _convert_intercept_to_ratio(is_positive, probabilities, log_odds, intercept)

    flat_probabilities = probabilities.ravel()
    group_count = int(np.clip(len(is_positive) // 20, 3, 10))
    edges = np.quantile(flat_probabilities, np.linspace(0, 1, group_count + 1)[1:-1])
    groups = np.unique(edges.searchsorted(flat_probabilities), return_inverse=True)[1]
    sizes = np.bincount(groups)
    observed = (np.bincount(groups, np.tile(is_positive, len(probabilities))) / sizes).tolist()
    case_counts = (sizes / len(probabilities)).tolist()
    return {
        "brier": brier.value,
        "brier_ci": brier.interval,
        "slope": slope.value,
        "slope_ci": slope.interval,
        "intercept": intercept.value,
        "intercept_ci": intercept.interval,
        "observed_over_expected": ratio.value,
        "observed_over_expected_ci": ratio.interval,
        "predicted": (np.bincount(groups, flat_probabilities) / sizes).tolist(),
        "observed": observed,
        "observed_ci": [
            estimate_proportion(fraction, count / design_effect).interval
            for fraction, count in zip(observed, case_counts, strict=True)
        ],
        "cases": case_counts,
    }


def compute_decision_curve(is_positive: Array, probabilities: Array) -> DecisionCurve:
    """Compute Vickers and Elkin's net benefit of treating by `probabilities`, and of treating all."""
    thresholds = np.arange(1, 100) / 100
    benefits = np.where(is_positive, 1.0, -(thresholds / (1 - thresholds))[:, None])
    treated_fractions = np.array([(probabilities >= threshold).mean(axis=0) for threshold in thresholds])
    return {
        "thresholds": thresholds.tolist(),
        "model": (benefits * treated_fractions).mean(axis=1).tolist(),
        "all": benefits.mean(axis=1).tolist(),
    }


def fit_calibration_line(is_positive: Array, log_odds: Array) -> Array | None:
    """Fit the intercept and the slope of the outcome on `log_odds`; None if the classes are separated."""
    positives = log_odds[..., is_positive]
    negatives = log_odds[..., ~is_positive]
    if not positives.size or not negatives.size:
        return None
    if positives.min() >= negatives.max() or negatives.min() >= positives.max():
        return None
    design = np.column_stack([np.ones(log_odds.size), log_odds.ravel()])
    targets = np.resize(is_positive, log_odds.size)

    def compute_loss(line: Array) -> tuple[float, Array]:
        scores = design @ line
        return (np.logaddexp(0, scores) - targets * scores).sum(), (special.expit(scores) - targets) @ design

    def compute_hessian(line: Array) -> Array:
        fitted = special.expit(design @ line)
        return np.asarray(design.T * (fitted * (1 - fitted)) @ design)

    result = optimize.minimize(
        compute_loss, np.zeros(2), jac=True, hess=compute_hessian, method="trust-exact"
    )
    return np.asarray(result.x)


def _compute_clustered_variance(influence: Array, patients: Array) -> float:
    """Sum (repeats, rows) `influence` by patient, and return the mean over repeats of its sum of squares."""
    return float(np.mean([(np.bincount(patients, values) ** 2).sum() for values in influence]))


def _estimate_brier_score(is_positive: Array, probabilities: Array, patients: Array) -> Estimate:
    errors = (probabilities - is_positive) ** 2
    brier = float(errors.mean())
    if not 0 < brier < 1:
        return estimate_proportion(brier, patients.max() + 1)
    variance = _compute_clustered_variance((errors - brier) / len(is_positive), patients)
    freedom = count_degrees_of_freedom(is_positive, patients)
    return make_logit_estimate(brier, variance, float(special.stdtrit(freedom, 0.975)))


def _estimate_slope(is_positive: Array, log_odds: Array, patients: Array) -> Estimate:
    line = fit_calibration_line(is_positive, log_odds)
    if line is None:
        return Estimate()
    fitted = special.expit(line[0] + line[1] * log_odds)
    weights = fitted * (1 - fitted)
    covariate = log_odds - np.average(log_odds, weights=weights)
    return _estimate_coefficient(float(line[1]), covariate, is_positive, fitted, patients)


def _estimate_intercept(is_positive: Array, log_odds: Array, patients: Array) -> Estimate:
    """Estimate the shift of the log-odds that makes the mean probability equal the prevalence."""
    if is_positive.all() or not is_positive.any():
        return Estimate()
    intercept = optimize.brentq(
        lambda shift: special.expit(log_odds + shift).mean() - is_positive.mean(), -30, 30
    )
    fitted = special.expit(log_odds + intercept)
    return _estimate_coefficient(float(intercept), np.ones_like(fitted), is_positive, fitted, patients)


def _estimate_coefficient(
    value: float, covariate: Array, is_positive: Array, fitted: Array, patients: Array
) -> Estimate:
    """Build a Wald interval from the larger of the model-based and the cluster-robust variance.

    The first ignores repeated patients, and the second is too small in small cohorts.
    """
    information = max(float((fitted * (1 - fitted) * covariate**2).sum(axis=1).mean()), 1e-12)
    robust_variance = _compute_clustered_variance((is_positive - fitted) * covariate / information, patients)
    margin = Z_95 * float(np.sqrt(max(1 / information, robust_variance)))
    return Estimate(value, value - margin, value + margin)


def _convert_intercept_to_ratio(
    is_positive: Array, probabilities: Array, log_odds: Array, intercept: Estimate
) -> Estimate:
    """Compute observed over expected, with the ratios that the limits of `intercept` imply as its limits."""
    expected = float(probabilities.mean())
    if expected == 0:
        return Estimate()
    limits = [float(special.expit(log_odds + shift).mean()) / expected for shift in intercept.interval or ()]
    return Estimate(float(is_positive.mean()) / expected, *limits)
