"""The selectors against what they are meant to find, and their kernels against the reference libraries."""

import numpy as np
import pytest
import sklearn
from scipy import stats
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score
from sklearn.pipeline import make_pipeline

from PancreasRadiomicsLib import estimators
from PancreasRadiomicsLib.modelling.classifiers.penalties import make_penalty_parameters
from PancreasRadiomicsLib.modelling.selection import boosting
from PancreasRadiomicsLib.modelling.selection.extra_trees import compute_extra_trees_importance
from PancreasRadiomicsLib.modelling.selection.lasso import fit_lasso_batch
from PancreasRadiomicsLib.modelling.selection.rankers import _compute_rank_sum_z, compute_mutual_information
from support.feature_tables import MATRIX_COLUMNS, make_matrix


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    ("selector", "max_count"),
    [
        (estimators.SignificanceFilter(), 4),
        (estimators.EnsembleRanker(), 12),
        (estimators.ElasticNetSelector(), 12),
        (estimators.BorutaSelector(), 3),
        (estimators.ClusteredMrmrSelector(max_features=5), 5),
        (estimators.RandomizedLassoSelector(resample_count=15), 12),
        (estimators.TreeImportanceSelector(max_features=4, repeats=1, tree_count=5), 4),
        (estimators.IncrementalSelector(batch_size=2), 8),
        (estimators.ForwardSelector(max_features=4), 4),
    ],
    ids=lambda value: type(value).__name__,
)
def test_selectors_put_the_signal_first(selector, max_count, class_count):
    selected = clone(selector).fit(*make_matrix(0, class_count)).selected_columns_
    assert set(selected[:2]) == set(MATRIX_COLUMNS[:2])
    assert len(selected) <= max_count


@pytest.mark.parametrize("selector", [estimators.CorrelationFilter(), estimators.ClusteredMrmrSelector()])
def test_one_of_two_correlated_columns_is_kept(selector):
    table, y = make_matrix()
    table[MATRIX_COLUMNS[5]] = 0.1 * table[MATRIX_COLUMNS[5]] - table[MATRIX_COLUMNS[0]]
    selected = selector.fit(table, y).selected_columns_
    assert len(selected) == 11
    assert len({MATRIX_COLUMNS[0], MATRIX_COLUMNS[5]} & set(selected)) == 1


def test_a_categorical_predictor_is_tested_as_a_whole():
    table, y = make_matrix()
    table["site"] = np.where(
        y == 1, np.resize(["head", "head", "tail"], len(y)), np.resize(["body"] * 8 + ["tail"], len(y))
    )
    pipeline = make_pipeline(estimators.Preprocessor(), estimators.SignificanceFilter(kruskal=True)).fit(
        table, y
    )
    assert {"site = head", "site = body", "site = tail"} <= set(pipeline.get_feature_names_out())


def test_mutual_information_equals_scikit_learns():
    levels = np.random.default_rng(0).integers(3, size=(50, 4))
    expected = [mutual_info_score(column, levels[:, 0] // 2) for column in levels.T]
    assert compute_mutual_information(levels, levels[:, 0] // 2) == pytest.approx(expected)


@pytest.mark.skipif(sklearn.__version__.startswith(("1.6", "1.7")), reason="l1_ratio needs scikit-learn 1.8")
@pytest.mark.parametrize("effect", [0.5, 6])
def test_the_lasso_equals_scikit_learns_on_a_subsample_with_scaled_columns(effect):
    table, y = make_matrix(effect=effect)
    x = table.to_numpy()
    in_sample = np.arange(len(y)) % 5 > 0
    scales = np.resize([1, 0.5], 12)
    reference = LogisticRegression(
        l1_ratio=1, solver="saga", tol=1e-9, max_iter=20_000, **make_penalty_parameters(0.5)
    )
    expected = reference.fit(x[in_sample] * scales, y[in_sample]).coef_[0] * scales
    (actual,) = fit_lasso_batch(x, y == 1, in_sample[None], 2 / scales[None])
    assert actual == pytest.approx(expected, abs=2e-3)
    assert ((actual == 0) == (expected == 0)).all()


@pytest.mark.parametrize("class_count", [2, 3])
def test_boosting_importance_equals_xgboosts(class_count):
    xgboost = pytest.importorskip("xgboost")
    table, y = make_matrix(0, class_count, row_count=400, effect=0.8)
    reference = xgboost.XGBClassifier(
        n_estimators=50, max_depth=3, learning_rate=0.1, tree_method="exact", n_jobs=1
    )
    actual = boosting.compute_gradient_boosting_importance(table.to_numpy(), y, 50)
    assert actual / actual.sum() == pytest.approx(reference.fit(table, y).feature_importances_, abs=1e-3)


@pytest.mark.parametrize(("class_count", "effect"), [(2, 0.8), (3, 0.8), (2, 20)])
def test_adaboost_importance_equals_scikit_learns(class_count, effect):
    table, y = make_matrix(0, class_count, row_count=200, effect=effect)
    table = table.drop(columns=MATRIX_COLUMNS[1])
    expected = AdaBoostClassifier(n_estimators=30, random_state=0).fit(table, y).feature_importances_
    actual = boosting.compute_adaboost_importance(table.to_numpy(), y, 30)
    assert actual / actual.sum() == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_extra_trees_importance_equals_scikit_learns_in_expectation():
    table, y = make_matrix(0, 3, effect=1.5)
    expected = ExtraTreesClassifier(400, random_state=0).fit(table, y).feature_importances_
    actual = compute_extra_trees_importance(table.to_numpy(), y, 3000, 0)
    assert actual / actual.sum() == pytest.approx(expected, abs=0.01)


def test_the_rankers_z_scores_give_scipys_rank_sum_p():
    table, y = make_matrix(effect=0.5, row_count=41)
    x = table.to_numpy().round()
    expected = stats.mannwhitneyu(x[y == 0], x[y == 1], method="asymptotic").pvalue
    assert 2 * stats.norm.sf(_compute_rank_sum_z(stats.rankdata(x, axis=0), y)) == pytest.approx(expected)
