"""Metrics and tests against independent implementations and their textbook definitions."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve
from statsmodels.stats.contingency_tables import mcnemar

from PancreasRadiomicsLib.modelling import significance
from PancreasRadiomicsLib.modelling.evaluation import calibration, metrics
from PancreasRadiomicsLib.modelling.evaluation.performance import PerformanceEvaluator, Scores
from PancreasRadiomicsLib.modelling.evaluation.verdicts import list_calibration_failures
from PancreasRadiomicsLib.modelling.folds import split_by_patient
from PancreasRadiomicsLib.modelling.roc import compute_auc, find_youden_threshold

seeds = st.integers(0, 10_000)


def make_tied_scores(seed, class_count=2, row_count=45):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(row_count) % class_count)
    weights = rng.integers(1, 6, (row_count, class_count)) + np.eye(class_count)[y]
    return y, weights / weights.sum(axis=1, keepdims=True)


def make_calibrated_log_odds(row_count, seed=0):
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(size=row_count)
    return rng.random(row_count) < special.expit(log_odds), log_odds


def compute_delong_covariance(y, *scores):
    """DeLong, DeLong and Clarke-Pearson's estimate, from every pair of a positive and a negative."""
    wins = np.array([(1 + np.sign(score[y == 1, None] - score[y == 0])) / 2 for score in scores])
    return np.cov(wins.mean(axis=2)) / wins.shape[1] + np.cov(wins.mean(axis=1)) / wins.shape[2]


@given(seeds, st.integers(2, 4))
def test_auc_equals_scikit_learns_with_ties_and_several_classes(seed, class_count):
    y, probabilities = make_tied_scores(seed, class_count)
    expected = roc_auc_score(y, probabilities[:, 1] if class_count == 2 else probabilities, multi_class="ovr")
    assert compute_auc(y, probabilities) == pytest.approx(expected)
    assert metrics.estimate_auc(y, probabilities).value == pytest.approx(expected)


@given(seeds)
def test_the_interval_and_the_comparison_use_delongs_covariance(seed):
    y, probabilities = make_tied_scores(seed)
    first = probabilities[:, 1]
    second = first + np.random.default_rng(seed).normal(0, 0.2, len(y))
    covariance = compute_delong_covariance(y, first, second)
    auc, low, high = metrics.estimate_auc(y, first)
    margin = 1.959964 * covariance[0, 0] ** 0.5 / (auc * (1 - auc))
    assert special.logit([low, high]) == pytest.approx(
        special.logit(auc) + np.array([-margin, margin]), abs=1e-6
    )
    difference = roc_auc_score(y, first) - roc_auc_score(y, second)
    distribution = stats.t(y.sum() - 1, difference, (covariance.trace() - 2 * covariance[0, 1]) ** 0.5)
    comparison = metrics.compare_aucs(y, first, second)
    assert comparison["p"] == pytest.approx(2 * min(distribution.cdf(0), distribution.sf(0)))
    assert (comparison["low"], comparison["high"]) == pytest.approx(distribution.interval(0.95))


def test_neither_second_scans_nor_repeats_narrow_any_interval():
    y, probabilities = make_tied_scores(0)
    calls = probabilities.argmax(axis=1)

    def list_limits(rows, repeat_count):
        scores = Scores(
            np.array([probabilities[rows]] * repeat_count), np.array([calls[rows]] * repeat_count)
        )
        result = PerformanceEvaluator(y[rows], rows, ("a", "b")).summarize(scores, with_curves=True)
        values = result["curves"]["b"]["calibration"]
        return np.array(
            [
                result["auc_ci"],
                result["sensitivity_ci"],
                result["ppv_ci"],
                values["brier_ci"],
                values["slope_ci"],
            ]
        )

    expected = list_limits(np.arange(45), 1)
    assert list_limits(np.arange(45), 3) == pytest.approx(expected, abs=1e-4)
    assert list_limits(np.arange(45).repeat(2), 1) == pytest.approx(expected, abs=0.1)
    assert list_limits(np.arange(45).repeat(2), 1)[:4] == pytest.approx(expected[:4])


def test_perfect_separation_of_a_few_patients_is_not_certain():
    auc, low, _ = metrics.estimate_auc([0, 0, 0, 1, 1], [1, 2, 3, 4, 5])
    assert auc == 1
    assert low < 0.5


@given(
    st.integers(0, 40),
    st.integers(0, 40),
    st.sampled_from([("wilson", "wilson"), ("clopper-pearson", "exact")]),
)
def test_proportions_equal_scipys(success_count, failure_count, methods):
    total = max(success_count + failure_count, 1)
    expected = stats.binomtest(success_count, total).proportion_ci(method=methods[1])
    assert metrics.estimate_proportion(success_count / total, total, methods[0])[1:] == pytest.approx(
        expected, abs=1e-9
    )


@given(seeds)
def test_mcnemars_test_equals_statsmodels(seed):
    first, second = np.random.default_rng(seed).random((2, 40)) < [[0.8], [0.6]]
    table = significance.make_contingency_table(first, second)
    assert metrics.compute_mcnemar_p(first, second) == pytest.approx(mcnemar(table).pvalue)
    # Scans that only repeat each other give the asymptotic test of one scan for each patient.
    clustered = metrics.compute_mcnemar_p(first.repeat(3), second.repeat(3), np.arange(40).repeat(3))
    assert clustered == pytest.approx(mcnemar(table, exact=False, correction=False).pvalue)


def test_rank_tests_treat_columns_separately_and_a_constant_one_is_not_significant():
    y, x = make_tied_scores(0, 3)
    x = np.column_stack([x, np.ones(len(y))])
    expected = [stats.kruskal(*(column[y == label] for label in range(3))).pvalue for column in x.T[:3]]
    assert significance.compute_rank_sum_p(x, y) == pytest.approx([*expected, 1])


def test_a_sparse_wide_table_gets_fishers_test():
    counts = [[3, 1, 0], [0, 1, 3]]
    assert significance.choose_contingency_test(counts) == "Fisher"
    distribution = stats.random_table([4, 4], [3, 2, 3])
    tables = [
        [[a, b, 4 - a - b], [3 - a, 2 - b, a + b - 1]] for a in range(4) for b in range(3) if 1 <= a + b <= 4
    ]
    probabilities = distribution.pmf(tables)
    expected = probabilities[probabilities <= distribution.pmf(counts) + 1e-12].sum()
    assert significance.compute_contingency_p(counts) == pytest.approx(expected, abs=0.015)


@given(seeds)
def test_the_threshold_has_the_best_youden_index(seed):
    y, probabilities = make_tied_scores(seed)
    probabilities = probabilities.round(6)
    is_called = probabilities[:, 1] >= find_youden_threshold(y, probabilities)
    false_positive_rates, true_positive_rates, _ = roc_curve(y, probabilities[:, 1])
    youden_index = is_called[y == 1].mean() - is_called[y == 0].mean()
    assert youden_index == pytest.approx((true_positive_rates - false_positive_rates).max())


@pytest.mark.parametrize("seed", range(3))
def test_calibration_equals_statsmodels_logistic_fits(seed):
    is_positive, true_log_odds = make_calibrated_log_odds(300, seed)
    log_odds = 1.5 * true_log_odds - 0.7
    probabilities = special.expit(log_odds)
    result = calibration.compute_calibration(is_positive, probabilities[None])
    assert result["brier"] == pytest.approx(brier_score_loss(is_positive, probabilities))
    assert result["observed_over_expected"] == pytest.approx(is_positive.sum() / probabilities.sum())
    for name, model in {
        "slope": sm.GLM(is_positive, sm.add_constant(log_odds), sm.families.Binomial()),
        "intercept": sm.GLM(is_positive, np.ones(300), sm.families.Binomial(), offset=log_odds),
    }.items():
        intervals = [model.fit(cov_type=covariance).conf_int()[-1] for covariance in ("nonrobust", "HC0")]
        assert result[name] == pytest.approx(model.fit().params[-1], abs=1e-4)
        assert result[f"{name}_ci"] == pytest.approx(max(intervals, key=np.ptp), abs=1e-4)


@pytest.mark.parametrize(
    ("intercept", "slope", "expected"),
    [(0, 1, ""), (-2, 1, "times as often"), (0, 3, "too extreme"), (0, 0.3, "too close")],
)
def test_failed_calibration_is_named(intercept, slope, expected):
    is_positive, log_odds = make_calibrated_log_odds(2000)
    result = calibration.compute_calibration(is_positive, special.expit(intercept + slope * log_odds)[None])
    failures = list_calibration_failures(result, "high")
    assert [expected in failure for failure in failures] == ([True] if expected else [])
    if not expected:
        assert result["observed"] == pytest.approx(result["predicted"], abs=0.08)


@pytest.mark.parametrize("probabilities", [[0, 0, 1, 1], [0, 0, 0, 0], [0.5] * 4, [1, 1, 0, 0]])
def test_degenerate_probabilities_have_no_slope(probabilities):
    result = calibration.compute_calibration(np.array([0, 0, 1, 1], bool), np.array([probabilities], float))
    assert result["slope"] is None
    assert result["brier_ci"][0] <= result["brier"] <= result["brier_ci"][1]


def test_net_benefit_weights_a_false_positive_by_the_odds_of_the_threshold():
    curve = calibration.compute_decision_curve(
        np.array([1, 1, 0, 0, 0], bool), np.array([[0.9, 0.1, 0.3, 0.1, 0.1]])
    )
    index = curve["thresholds"].index(0.2)
    assert (curve["model"][index], curve["all"][index]) == pytest.approx(((1 - 0.25) / 5, (2 - 3 * 0.25) / 5))


@given(seeds, st.integers(2, 10))
def test_folds_cover_every_row_once_split_no_patient_and_are_stratified(seed, fold_count):
    patients = np.arange(60).repeat(np.random.default_rng(seed).integers(1, 4, 60))
    y = (patients < 13).astype(int)
    splits = split_by_patient(y, patients, fold_count, seed)
    assert sorted(np.concatenate([test_rows for _, test_rows in splits])) == list(range(len(y)))
    assert all(set(patients[train_rows]).isdisjoint(patients[test_rows]) for train_rows, test_rows in splits)
    assert np.ptp([len(set(patients[test_rows]) & set(range(13))) for _, test_rows in splits]) <= 1
