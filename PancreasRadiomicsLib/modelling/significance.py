"""Hypothesis tests for a difference between classes. `x` is (rows, columns) and `y` holds class indices."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from .scoring.predictors import Array

type ContingencyTest = Literal["chi-square", "corrected chi-square", "Fisher"]

_RANDOM_TABLE_COUNT = 5000


def compute_rank_sum_p(x: Array, y: Array) -> Array:
    """Compute each column's two-sided Wilcoxon rank-sum p value, corrected for ties and continuity.

    With more than two classes it is the Kruskal-Wallis p value.
    """
    return _compute_rank_test_p(x, y, kruskal=len(np.unique(y)) > 2)


def compute_kruskal_wallis_p(x: Array, y: Array) -> Array:
    """Compute each column's Kruskal-Wallis p value, corrected for ties."""
    return _compute_rank_test_p(x, y, kruskal=True)


def _compute_rank_test_p(x: Array, y: Array, *, kruskal: bool) -> Array:
    p_values = np.ones(x.shape[1])
    is_varying = np.ptp(x, axis=0) > 0
    if is_varying.any():
        samples = [x[y == class_index][:, is_varying] for class_index in np.unique(y)]
        result = stats.kruskal(*samples) if kruskal else stats.mannwhitneyu(*samples, method="asymptotic")
        p_values[is_varying] = result.pvalue
    # Selectors order columns by p, so mathematically equal values must not differ by rounding error.
    mantissas, exponents = np.frexp(p_values)
    return np.asarray(np.ldexp(mantissas.round(11), exponents))


def choose_contingency_test(counts: ArrayLike) -> ContingencyTest:
    """Choose a test by Cochran's rules on the expected counts."""
    expected = stats.contingency.expected_freq(counts)
    if expected.shape != (2, 2):
        return "chi-square" if expected.min() >= 1 and np.mean(expected < 5) <= 0.2 else "Fisher"
    if expected.sum() < 39.5 or expected.min() < 1:
        return "Fisher"
    return "chi-square" if expected.min() >= 5 else "corrected chi-square"


def compute_contingency_p(counts: ArrayLike, test: ContingencyTest | None = None) -> float:
    """Compute the p value of a contingency table by `test`, or by the test that the counts require.

    For tables larger than 2 x 2, Fisher's test is estimated from seeded random tables.
    """
    table = np.asarray(counts, int)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return 1.0
    test = test or choose_contingency_test(table)
    if test != "Fisher":
        return float(stats.chi2_contingency(table, correction=test != "chi-square").pvalue)
    if table.shape == (2, 2):
        return float(stats.fisher_exact(table).pvalue)
    distribution = stats.random_table(table.sum(axis=1), table.sum(axis=0), seed=0)
    random_tables = distribution.rvs(_RANDOM_TABLE_COUNT)
    is_as_extreme = distribution.logpmf(random_tables) <= distribution.logpmf(table) + 1e-9
    return float((is_as_extreme.sum() + 1) / (_RANDOM_TABLE_COUNT + 1))


def make_contingency_table(row_values: ArrayLike, column_values: ArrayLike) -> Array:
    """Count the pairs of values, with both axes in sorted order."""
    return np.asarray(stats.contingency.crosstab(row_values, column_values).count)
