"""Simulated coverage of the default 95% confidence intervals, for the tests and for the benchmark."""

from collections import defaultdict

import numpy as np
from scipy import special

from PancreasRadiomicsLib.modelling.evaluation.performance import PerformanceEvaluator, Scores

#: The correlation between the scores of one patient's scans.
_WITHIN_PATIENT_CORRELATION = 0.8


def draw_cohort(rng, patient_count, prevalence, auc, max_scan_count=1):
    """Draw classes, patients, calibrated probabilities, and those of a weaker model with shared errors."""
    classes = np.zeros(patient_count, int)
    while min(classes.sum(), patient_count - classes.sum()) < 2:
        classes = (rng.random(patient_count) < prevalence).astype(int)
    patients = np.arange(patient_count).repeat(rng.integers(1, max_scan_count + 1, patient_count))
    y = classes[patients]
    separation = np.sqrt(2) * special.ndtri(auc)
    noise = np.sqrt(_WITHIN_PATIENT_CORRELATION) * rng.normal(size=(2, patient_count))[:, patients]
    noise += np.sqrt(1 - _WITHIN_PATIENT_CORRELATION) * rng.normal(size=noise.shape)
    scores = noise[0] + separation * y
    weaker_scores = (scores + noise[1]) / np.sqrt(2)
    probabilities = special.expit(special.logit(prevalence) + separation * (scores - separation / 2))
    return y, patients, probabilities, special.expit(weaker_scores), scores > separation / 2


def simulate_coverage(patient_count, prevalence, auc, cohort_count, max_scan_count=1, seed=0):
    """Return, for each measure, the fraction of cohorts whose interval holds its true value."""
    rng = np.random.default_rng(seed)
    y, _, probabilities, _, calls = draw_cohort(rng, 400_000, prevalence, auc)
    separation = np.sqrt(2) * special.ndtri(auc)
    true_values = {
        "auc": auc,
        "difference": auc - special.ndtr(separation / 2),
        "sensitivity": special.ndtr(separation / 2),
        "specificity": special.ndtr(separation / 2),
        "accuracy": special.ndtr(separation / 2),
        "ppv": y[calls].mean(),
        "npv": 1 - y[~calls].mean(),
        "brier": np.mean((probabilities - y) ** 2),
        "observed_over_expected": 1,
        "intercept": 0,
        "slope": 1,
    }
    is_covered = defaultdict(list)
    for _ in range(cohort_count):
        y, patients, probabilities, weaker, calls = draw_cohort(
            rng, patient_count, prevalence, auc, max_scan_count
        )
        evaluator = PerformanceEvaluator(y, patients, ("negative", "positive"))
        scores = Scores(np.column_stack([1 - probabilities, probabilities])[None], calls[None].astype(int))
        result = evaluator.compare(
            Scores(np.column_stack([1 - weaker, weaker])[None], None), scores, with_curves=True
        )
        intervals = result | result["curves"]["positive"]["calibration"]
        intervals["difference_ci"] = (-result["delong"]["high"], -result["delong"]["low"])
        for name, true_value in true_values.items():
            if interval := intervals[f"{name}_ci"]:
                is_covered[name].append(interval[0] <= true_value <= interval[1])
    return {name: float(np.mean(values)) for name, values in is_covered.items()}
