"""`train` with a user's scikit-learn estimator, which must run as configured."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectKBest, VarianceThreshold
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, GroupKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, RobustScaler, StandardScaler

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib import estimators
from PancreasRadiomicsLib.modelling.folds import split_by_patient
from support.feature_tables import (
    get_recipe_columns,
    get_signal_columns,
    make_synthetic_table,
    write_stability_directory,
)
from support.input_errors import raises_code

pytestmark = pytest.mark.slow

COLUMNS = [name for name in get_recipe_columns("logistic", 7) if "Volume" not in name]
OPTIONS = {"folds": 2, "repeats": 1}
PROBABILISTIC_ESTIMATORS = {
    "logistic": LogisticRegression(),
    "selector": make_pipeline(StandardScaler(), SelectKBest(k=3), LogisticRegression()),
    "pca": make_pipeline(RobustScaler(), PCA(3), LogisticRegression()),
    "rfe": make_pipeline(RFE(LogisticRegression(), n_features_to_select=3), naive_bayes.GaussianNB()),
    "lda": discriminant_analysis.LinearDiscriminantAnalysis(),
    "knn": neighbors.KNeighborsClassifier(),
    "tree": tree.DecisionTreeClassifier(random_state=1),
    "forest": ensemble.RandomForestClassifier(5, random_state=1),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=5, random_state=1),
    "histogram boosting": ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3),
    "network": MLPClassifier(3, solver="lbfgs", random_state=1),
    "search": GridSearchCV(
        make_pipeline(SelectKBest(), LogisticRegression()), {"selectkbest__k": [1, 3]}, cv=2
    ),
    "voting": ensemble.VotingClassifier(
        [("a", LogisticRegression()), ("b", naive_bayes.GaussianNB())], voting="soft"
    ),
    "built-in steps": make_pipeline(
        StandardScaler(), estimators.SignificanceFilter(), estimators.TunedForest(tree_counts=(9,))
    ),
}


@pytest.fixture
def table():
    return make_synthetic_table((30, 30), COLUMNS, effect=2.5)


def get_classes(table):
    return (table["label"] == "high").to_numpy(int)


@pytest.mark.parametrize("name", PROBABILISTIC_ESTIMATORS)
def test_an_estimator_gives_scikit_learns_own_probabilities(name, table):
    estimator = PROBABILISTIC_ESTIMATORS[name]
    y = get_classes(table)
    result = pr.train(table, "label", estimator, **OPTIONS)
    splits = split_by_patient(y, np.arange(60), 2, [0, 0])
    expected = cross_val_predict(estimator, table[COLUMNS], y, cv=splits, method="predict_proba")
    assert result.predictions["p_high"] == pytest.approx(expected[:, 1], abs=1e-6)
    final_fit = clone(estimator).fit(table[COLUMNS], y)
    assert result.model.predict_proba(table) == pytest.approx(
        final_fit.predict_proba(table[COLUMNS]), abs=1e-5
    )


@pytest.mark.parametrize("sizes", [(30, 30), (20, 20, 20)])
def test_xgboost_is_evaluated_and_saved(sizes):
    xgboost = pytest.importorskip("xgboost")
    table = make_synthetic_table(sizes, COLUMNS, effect=3)
    result = pr.train(table, "label", xgboost.XGBClassifier(n_estimators=5, n_jobs=1), **OPTIONS)
    assert result.auc > 0.85
    assert result.model.predict_proba(table).shape == (60, len(sizes))


@pytest.mark.parametrize("estimator", [svm.SVC(), svm.LinearSVC(), linear_model.RidgeClassifier()], ids=repr)
def test_decision_scores_are_calibrated_and_the_report_says_so(estimator, table):
    result = pr.train(table, "label", estimator, **OPTIONS)
    assert result.auc > 0.9
    assert "calibrated by Platt's method" in result.summary
    assert np.mean(result.model.predict_proba(table).argmax(axis=1) == get_classes(table)) > 0.9


@pytest.mark.parametrize(
    ("estimator", "step"),
    [
        (GaussianProcessClassifier(), "GaussianProcessClassifier"),
        (make_pipeline(FunctionTransformer(np.tanh), LogisticRegression()), "FunctionTransformer"),
        (ensemble.VotingClassifier([("a", svm.SVC()), ("b", LogisticRegression())]), "Vot"),
    ],
    ids=["gaussian process", "function", "hard voting"],
)
def test_an_estimator_that_cannot_be_stored_is_evaluated_and_the_step_is_named(
    estimator, step, table, tmp_path
):
    result = pr.train(table, "label", estimator, tmp_path, **OPTIONS)
    assert result.auc > 0.9
    assert result.model is None
    assert [step in warning for warning in result.warnings if warning.startswith("No model was saved")] == [
        True
    ]
    assert not (tmp_path / "model.json").exists()


@pytest.mark.parametrize(
    "imputer", [SimpleImputer(strategy="constant", fill_value=-9), KNNImputer()], ids=repr
)
def test_the_users_imputer_sees_the_missing_values(imputer, table):
    table.loc[::7, COLUMNS[0]] = np.nan
    estimator = make_pipeline(imputer, StandardScaler(), LogisticRegression())
    result = pr.train(table, "label", estimator, **OPTIONS)
    splits = split_by_patient(get_classes(table), np.arange(60), 2, [0, 0])
    expected = cross_val_predict(
        estimator, table[COLUMNS], get_classes(table), cv=splits, method="predict_proba"
    )
    assert result.predictions["p_high"] == pytest.approx(expected[:, 1])
    assert "imputation was added" not in result.summary


def test_imputation_and_encoding_are_added_only_for_an_estimator_that_needs_them(table):
    table["sex"] = ["F", "M", "M"] * 20
    table.loc[::7, COLUMNS[0]] = np.nan
    result = pr.train(table, "label", LogisticRegression(), predictors=["sex"], **OPTIONS)
    assert "median imputation was added" in result.summary
    assert "one-hot encoded" in result.metrics["methods"]
    assert result.model.predict_proba(table).shape == (60, 2)


def test_a_pipeline_can_encode_its_own_categories(table):
    table["sex"] = ["F", "M", "M"] * 20
    encoder = make_column_transformer(
        (OneHotEncoder(categories=[["F", "M"]]), ["sex"]), remainder="passthrough"
    )
    result = pr.train(
        table, "label", make_pipeline(encoder, LogisticRegression()), predictors=["sex"], **OPTIONS
    )
    assert result.auc > 0.9
    assert list(result.metrics["baselines"]) == ["Clinical only"]


def test_a_selector_sees_unscaled_values(table):
    table[COLUMNS[1]] *= 1e-3
    result = pr.train(table, "label", make_pipeline(VarianceThreshold(0.01), LogisticRegression()), **OPTIONS)
    assert set(COLUMNS) - set(result.metrics["selected"]) == {COLUMNS[1]}


def test_the_stability_filter_applies_to_a_users_estimator(table, tmp_path):
    unstable = get_signal_columns(COLUMNS)[0]
    stability = write_stability_directory(tmp_path, table, COLUMNS, unstable=[unstable])
    result = pr.train(table, "label", LogisticRegression(), stability=stability, **OPTIONS)
    assert set(result.metrics["selection_frequency"]) == set(COLUMNS) - {unstable}
    assert {model_input.name for model_input in result.model.inputs} == set(COLUMNS) - {unstable}


def test_a_search_with_a_group_splitter_receives_the_patients():
    table = make_synthetic_table((20, 20), COLUMNS, scan_count=2)
    search = GridSearchCV(neighbors.KNeighborsClassifier(), {"n_neighbors": [1, 9]}, cv=GroupKFold(3))
    (curve,) = pr.train(table, "label", search, **OPTIONS).metrics["tuning"]
    assert curve["values"] == ["1", "9"]
    assert max(curve["scores"]) < 0.75


def test_an_estimators_own_threshold_decides_the_calls(table):
    result = pr.train(
        table, "label", FixedThresholdClassifier(LogisticRegression(), threshold=0.9), **OPTIONS
    )
    predictions = result.to_frame()
    assert predictions["p_high"].between(0.5, 0.9).any()
    assert ((predictions["prediction"] == "high") == (predictions["p_high"] >= 0.9)).all()


@pytest.mark.parametrize("sizes", [(30, 30), (20, 20, 20)])
@pytest.mark.parametrize("recipe", ["logistic", PROBABILISTIC_ESTIMATORS["pca"]], ids=["recipe", "pca"])
def test_the_printed_equation_gives_the_models_probabilities(recipe, sizes):
    table = make_synthetic_table(sizes, COLUMNS, effect=1.5).assign(sex=["F", "M", "M"] * 20)
    table[COLUMNS] = 40 * table[COLUMNS] + 100
    result = pr.train(table, "label", recipe, predictors=["sex"], **OPTIONS)
    values = table.assign(**{"sex = M": table["sex"] == "M"})
    log_odds = [
        equation["intercept"]
        + sum(term["coefficient"] * values[term["column"]] for term in equation["terms"])
        for equation in result.metrics["coefficients"].values()
    ]
    probabilities = special.softmax(np.column_stack([np.zeros(60), *log_odds]), axis=1)
    assert probabilities == pytest.approx(result.model.predict_proba(table), abs=1e-7)


@pytest.mark.parametrize("name", ["rfe", "knn", "tree", "network"])
def test_a_nonlinear_model_has_importances_but_no_equation(name, table):
    metrics = pr.train(table, "label", PROBABILISTIC_ESTIMATORS[name], **OPTIONS).metrics
    assert metrics["coefficients"] == {}
    assert pd.Series(metrics["importance"][""]["values"]).idxmax() in get_signal_columns(COLUMNS)


@pytest.mark.parametrize(
    "recipe", [linear_model.Ridge(), LogisticRegression, 7, make_pipeline(PCA())], ids=repr
)
def test_anything_but_a_classifier_is_rejected(recipe, table):
    with raises_code("invalid_value", "not a classifier"):
        pr.train(table, "label", recipe)


def test_an_estimators_own_error_is_reported_as_input(table):
    with raises_code("estimator_failed", "n_components=50"):
        pr.train(table, "label", make_pipeline(PCA(50), LogisticRegression()))
