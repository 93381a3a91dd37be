"""The built-in classifiers against scikit-learn's."""

import subprocess
import sys

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from PancreasRadiomicsLib.modelling.classifiers.forest import TunedForest, grow_forest
from PancreasRadiomicsLib.modelling.classifiers.penalties import make_penalty_parameters
from PancreasRadiomicsLib.modelling.classifiers.random_stream import draw_uniform, make_random_state
from PancreasRadiomicsLib.modelling.classifiers.ridge_path import (
    cross_validate_ridge_path,
    fit_ridge_coefficients,
)
from PancreasRadiomicsLib.modelling.classifiers.svm import TunedSVM
from PancreasRadiomicsLib.modelling.classifiers.tree_kernels import GrowthParameters, grow_trees
from PancreasRadiomicsLib.modelling.classifiers.tree_prediction import predict_staged
from PancreasRadiomicsLib.modelling.folds import INDEX_NAMES, make_inner_splits
from PancreasRadiomicsLib.modelling.roc import compute_auc
from PancreasRadiomicsLib.modelling.scoring.predictors import build_predictor, compute_kernel_matrix
from support.feature_tables import make_matrix


@given(st.integers(0, 1000), st.integers(2, 4), st.booleans(), st.sampled_from([1.0, 2.5]))
def test_a_tree_splits_as_scikit_learns_does(seed, class_count, use_entropy, weight):
    table, y = make_matrix(seed, class_count, row_count=150, effect=0.7)
    x = table.to_numpy().round(1)
    class_weights = np.array([1, weight, 1.3, 0.7][:class_count])
    # With one patient, the bootstrap sample is the whole table.
    actual = grow_trees(
        x, y, np.zeros(len(y), int), class_weights, GrowthParameters(1, 12, 20, 2, use_entropy), seed
    )
    reference = DecisionTreeClassifier(
        criterion="entropy" if use_entropy else "gini", max_depth=2, min_samples_leaf=20
    )
    reference.fit(x, y, class_weights[y])
    gain = reference.tree_.compute_feature_importances(normalize=False).sum() * class_weights[y].sum()
    assert actual.importance.sum() == pytest.approx(gain * (np.log(2) if use_entropy else 1))


@given(st.integers(0, 1000), st.integers(2, 4), st.sampled_from([5, 63, 64, 65, 130]), st.integers(1, 3))
def test_every_node_has_the_class_fractions_of_its_rows(seed, class_count, row_count, min_leaf_size):
    table, y = make_matrix(seed, class_count, row_count, effect=0.7)
    x = table.to_numpy(np.float32).round(seed % 3)
    x[:, 2:5] = 1
    parameters = GrowthParameters(1, 2, min_leaf_size, 500, use_entropy=False)
    trees = grow_trees(
        x, y, np.zeros(len(y), int), np.array([1, 2.3, 0.1, 0.7][:class_count]), parameters, seed
    )
    node_rows = {0: np.arange(row_count)}
    for node, column in enumerate(trees.column):
        rows = node_rows.pop(node)
        assert len(rows) >= min_leaf_size
        assert (trees.class_fractions[node] == np.bincount(y[rows], minlength=class_count) / len(rows)).all()
        if column >= 0:
            goes_right = x[rows, column] > trees.threshold[node]
            node_rows |= {trees.left[node]: rows[~goes_right], trees.left[node] + 1: rows[goes_right]}
        elif min_leaf_size == 1:
            assert len(set(y[rows])) == 1 or (x[rows] == x[rows[0]]).all()
    assert not node_rows


def test_the_random_stream_equals_numpys():
    draw = numba.njit(lambda random_state: draw_uniform(random_state))
    for seed in (0, 1, 2**32 - 1):
        random_state = make_random_state(seed)
        assert [draw(random_state) for _ in range(500)] == np.random.default_rng(seed).random(500).tolist()


def test_the_number_of_leaves_is_bounded_in_a_large_cohort():
    rng = np.random.default_rng(0)
    forest = TunedForest(tree_counts=(2,)).fit(rng.normal(size=(5000, 3)), rng.integers(2, size=5000))
    assert 2 * 200 < np.count_nonzero(forest.trees_.column < 0) <= 2 * 500
    assert "minimum leaf size: 10," in forest.describe()


@pytest.mark.slow
def test_a_forest_votes_and_ranks_as_scikit_learns_does():
    table, y = make_matrix(0, 3, effect=1.2)
    new_table, _ = make_matrix(1, 3, effect=1.2)
    actual = TunedForest(tree_counts=(1000,)).fit(table, y)
    expected = RandomForestClassifier(500, random_state=0).fit(table, y)
    assert np.abs(actual.predict_proba(new_table) - expected.predict_proba(new_table)).mean() < 0.025
    assert actual.feature_importances_ == pytest.approx(expected.feature_importances_, abs=0.015)


def test_a_shallower_smaller_forest_is_read_off_a_larger_one():
    table, y = make_matrix()
    x = table.to_numpy()
    patients = np.arange(len(y))
    truncated = predict_staged(grow_forest(x, y, patients, tree_count=30, seed=0), x, np.array([1, 30]), 2)
    expected = predict_staged(
        grow_forest(x, y, patients, tree_count=1, seed=0, max_depth=2), x, np.array([1]), 99
    )
    assert (truncated[0] == expected[0]).all()
    assert (truncated[0] != truncated[1]).any()


@pytest.mark.parametrize("classifier", [TunedForest(), TunedForest(out_of_bag=False), TunedSVM(gammas=(10,))])
def test_inner_scores_never_see_a_patients_other_scan(classifier):
    table, y = make_matrix(effect=0, row_count=120)
    table = pd.concat([table, table], ignore_index=True)
    y = np.tile(y, 2)
    patients = np.arange(240) % 120
    assert compute_auc(y, clone(classifier).fit(table, y).held_out_probabilities_) > 0.9
    by_groups = clone(classifier).fit(table, y, groups=patients).held_out_probabilities_
    table.index = pd.MultiIndex.from_arrays([np.arange(240), patients], names=INDEX_NAMES)
    assert (clone(classifier).fit(table, y).held_out_probabilities_ == by_groups).all()
    assert compute_auc(y, by_groups) < 0.66


@pytest.mark.parametrize("class_count", [2, 4])
def test_svm_margins_equal_scikit_learns(class_count):
    table, y = make_matrix(0, class_count)
    new_table, _ = make_matrix(1, class_count)
    svm = TunedSVM(gammas=(0.5,), c_values=(2,)).fit(table, y)
    kernel = compute_kernel_matrix("gaussian", 0.5, new_table.to_numpy(), svm.support_vectors_)
    expected = (
        SVC(C=2, gamma=0.5 / 12, decision_function_shape="ovo").fit(table, y).decision_function(new_table)
    )
    expected = -expected[:, None] if class_count == 2 else expected
    assert kernel @ svm.weights_ + svm.intercepts_ == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_linear_svm_is_stored_without_support_vectors(class_count):
    table, y = make_matrix(0, class_count)
    svm = TunedSVM(kernels=("linear",)).fit(table, y)
    data = svm.serialize()
    assert data["type"] == "linear"
    assert build_predictor(data, 12, class_count)(table.to_numpy()) == pytest.approx(svm.predict_proba(table))


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(("row_count", "column_count", "effect"), [(60, 4, 1), (30, 80, 1), (40, 3, 20)])
def test_the_ridge_path_equals_scikit_learns(class_count, row_count, column_count, effect):
    y = np.arange(row_count) % class_count
    x = np.random.default_rng(0).normal(size=(row_count, column_count)) + 3
    x[:, 0] += effect * y
    splits = make_inner_splits(y, np.arange(row_count), 3, 0)
    c_values = (0.001, 0.1, 10)
    for c, actual in zip(c_values, cross_validate_ridge_path(x, y, splits, c_values), strict=True):
        reference = LogisticRegression(
            **make_penalty_parameters(c), solver="newton-cg", tol=1e-9, max_iter=1000
        )
        assert actual == pytest.approx(
            cross_val_predict(reference, x, y, cv=splits, method="predict_proba"), abs=2e-3
        )


@pytest.mark.parametrize("class_count", [2, 3])
def test_ridge_coefficients_equal_scikit_learns(class_count):
    table, y = make_matrix(0, class_count)
    expected = LogisticRegression(**make_penalty_parameters(0.1), max_iter=300).fit(table, y).coef_
    assert fit_ridge_coefficients(table.to_numpy(), y, 0.1, 300) == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
def test_a_fresh_process_grows_the_same_forest_with_the_cached_kernel():
    program = (
        "import numpy as np; from PancreasRadiomicsLib.modelling.classifiers.forest import grow_forest;"
        "rows = np.arange(20); trees = grow_forest(np.sin(rows)[:, None], rows % 2, rows, tree_count=3, "
        "seed=0);print(trees.importance[0])"
    )
    rows = np.arange(20)
    expected = grow_forest(np.sin(rows)[:, None], rows % 2, rows, tree_count=3, seed=0).importance[0]
    assert float(subprocess.check_output([sys.executable, "-c", program])) == expected
