"""Discrimination and classification metrics, with their 95% confidence intervals.

`y` holds class indices. Probabilities have shape (rows, classes), or (repeats, rows, classes) for repeated
cross-validation. A metric is then the mean over the repeats, with the interval of a single repeat, since
repeating adds no patients. Of two classes the second is positive, and its scores alone may be given.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from ..folds import renumber
from ..roc import get_scored_classes
from ..scoring.predictors import Array
from .schema import AucComparison, Estimate

Z_95 = float(special.ndtri(0.975))


def estimate_auc(
    y: ArrayLike, probabilities: ArrayLike, patients: ArrayLike | None = None, method: str = "delong"
) -> Estimate:
    """Estimate the AUC and its interval.

    With `method` "delong", the interval is symmetric on the logit scale, and DeLong's variance is clustered
    by patient (Obuchowski). At perfect separation, or with one patient in a class, that variance is
    degenerate, and Wilson's interval on the smallest class is used. The other methods are those of the
    papers: "hanley-mcneil", and "clopper-pearson" or "wald" on the AUC as if it were a proportion.
    """
    labels = np.asarray(y, int)
    patient_indices = number_patients(patients, len(labels))
    scores = _as_repeated_scores(probabilities)
    aucs, influence = _compute_auc_influence(labels, scores, patient_indices)
    auc = float(aucs.mean())
    patient_count = int(patient_indices.max()) + 1
    class_sizes = {label: len(np.unique(patient_indices[labels == label])) for label in np.unique(labels)}
    if method == "delong":
        if auc in (0, 1) or min(class_sizes.values()) == 1:
            return estimate_proportion(auc, min(class_sizes.values()))
        return make_logit_estimate(auc, float((influence**2).sum(axis=1).mean()))
    if method == "hanley-mcneil":
        positive_count = min(class_sizes[label] for label in get_scored_classes(labels, scores))
        return estimate_hanley_mcneil_interval(auc, positive_count, max(patient_count - positive_count, 1))
    return estimate_proportion(auc, patient_count, method)


def compare_aucs(
    y: ArrayLike, first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None
) -> AucComparison:
    """Run DeLong's paired test of the AUC of `first` minus that of `second`, clustered by patient.

    The statistic is referred to Student's t with one degree of freedom fewer than the smallest class has
    patients. With the normal distribution, the interval is too narrow at the sizes of the papers' cohorts.
    """
    labels = np.asarray(y, int)
    patient_indices = number_patients(patients, len(labels))
    first_aucs, first_influence = _compute_auc_influence(labels, _as_repeated_scores(first), patient_indices)
    second_aucs, second_influence = _compute_auc_influence(
        labels, _as_repeated_scores(second), patient_indices
    )
    difference = float(first_aucs.mean() - second_aucs.mean())
    standard_error = float(np.sqrt(((first_influence - second_influence) ** 2).sum(axis=1).mean()))
    freedom = count_degrees_of_freedom(labels, patient_indices)
    if standard_error > 1e-12:
        p_value = float(2 * special.stdtr(freedom, -abs(difference) / standard_error))
    else:
        p_value = float(abs(difference) < 1e-12)
    margin = float(special.stdtrit(freedom, 0.975)) * standard_error
    return {
        "difference": difference,
        "low": max(difference - margin, -1.0),
        "high": min(difference + margin, 1.0),
        "p": p_value,
    }


def estimate_hanley_mcneil_interval(auc: float, positive_count: int, negative_count: int) -> Estimate:
    """Compute Hanley and McNeil's interval for an AUC."""
    positive_term = (positive_count - 1) * (auc / (2 - auc) - auc**2)
    negative_term = (negative_count - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    variance = (auc * (1 - auc) + positive_term + negative_term) / (positive_count * negative_count)
    return _make_wald_estimate(auc, variance)


def estimate_proportion(fraction: float, count: float, method: str = "wilson") -> Estimate:
    """Compute the "wilson", "wald" or "clopper-pearson" interval of a `fraction` of `count` patients."""
    if method == "wald":
        return _make_wald_estimate(fraction, fraction * (1 - fraction) / count)
    if method == "clopper-pearson":
        successes = fraction * count
        failures = (1 - fraction) * count
        low = float(stats.beta.ppf(0.025, successes, failures + 1)) if successes else 0.0
        high = float(stats.beta.ppf(0.975, successes + 1, failures)) if failures else 1.0
        return Estimate(fraction, low, high)
    shrinkage = Z_95**2 / count
    center = (fraction + shrinkage / 2) / (1 + shrinkage)
    variance = (fraction * (1 - fraction) + shrinkage / 4) / count / (1 + shrinkage) ** 2
    return _make_wald_estimate(center, variance)._replace(value=fraction)


def compute_confusion_matrix(y: Array, calls: Array, class_count: int) -> Array:
    """Count the rows, as a mean over repeats. The matrix has calls in rows and true classes in columns."""
    repeated_calls = np.atleast_2d(calls)
    counts = np.bincount((repeated_calls * class_count + y).ravel(), minlength=class_count**2)
    return counts.reshape(class_count, class_count) / len(repeated_calls)


def compute_mcnemar_p(
    first_correct: Array, second_correct: Array, patients: ArrayLike | None = None
) -> float:
    """Test whether two sets of calls on the same rows are correct equally often.

    This is the exact McNemar test. If a patient has several rows, it is Durkalski's test for clustered pairs.
    """
    differences = first_correct.astype(int) - second_correct
    patient_indices = number_patients(patients, len(differences))
    patient_means = np.bincount(patient_indices, differences) / np.bincount(patient_indices)
    if not patient_means.any():
        return 1.0
    if len(patient_means) == len(differences):
        return float(stats.binomtest(np.count_nonzero(differences > 0), np.count_nonzero(differences)).pvalue)
    return float(stats.chi2.sf(patient_means.sum() ** 2 / (patient_means**2).sum(), 1))


def compute_design_effect(patients: Array) -> float:
    """Compute by how much repeated rows overstate the sample size, if a patient's rows agree fully (Kish)."""
    row_counts = np.bincount(patients)
    return float((row_counts**2).sum() / row_counts.sum())


def count_degrees_of_freedom(y: Array, patients: Array) -> int:
    """Return one fewer than the number of patients in the smallest class, and at least 1."""
    return max(min(len(np.unique(patients[y == label])) for label in np.unique(y)) - 1, 1)


def number_patients(patients: ArrayLike | None, row_count: int) -> Array:
    """Number `patients` from 0. None means one patient for each row."""
    return np.arange(row_count) if patients is None else renumber(patients)


def make_logit_estimate(value: float, variance: float, quantile: float = Z_95) -> Estimate:
    """Build an interval that is symmetric on the logit scale, for a `value` strictly between 0 and 1."""
    margin = quantile * np.sqrt(variance) / (value * (1 - value))
    low, high = special.expit(special.logit(value) + np.array([-margin, margin])).tolist()
    return Estimate(value, low, high)


def _make_wald_estimate(value: float, variance: float) -> Estimate:
    margin = Z_95 * float(np.sqrt(max(variance, 0)))
    return Estimate(value, max(value - margin, 0.0), min(value + margin, 1.0))


def _as_repeated_scores(probabilities: ArrayLike) -> Array:
    """Convert `probabilities` to the shape (repeats, rows, classes)."""
    scores = np.asarray(probabilities, float)
    if scores.ndim == 1:
        scores = np.column_stack([-scores, scores])
    return scores.reshape(-1, *scores.shape[-2:])


def _compute_auc_influence(y: Array, scores: Array, patients: Array) -> tuple[Array, Array]:
    """Return each repeat's AUC, and the patients' influence values, whose squares sum to its variance."""
    classes = get_scored_classes(y, scores)
    aucs = np.zeros(len(scores))
    influence = np.zeros((patients.max() + 1, len(scores)))
    for class_index in classes:
        ranks = stats.rankdata(scores[..., class_index], axis=1)
        for in_group, sign in ((y == class_index, 1), (y != class_index, -1)):
            # DeLong's placement values: the fraction of the other group that each row outscores.
            group_ranks = stats.rankdata(scores[:, in_group, class_index], axis=1)
            placements = (ranks[:, in_group] - group_ranks) / np.sum(~in_group)
            patient_count = len(np.unique(patients[in_group]))
            weight = sign * np.sqrt(patient_count / max(patient_count - 1, 1)) / in_group.sum()
            np.add.at(influence, patients[in_group], weight * (placements.T - placements.mean(axis=1)))
            if sign > 0:
                aucs += placements.mean(axis=1)
    return aucs / len(classes), influence.T / len(classes)
