"""Saved scikit-learn pipelines give scikit-learn's probabilities on cases that they were not fitted on."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import RFE, SelectKBest, VarianceThreshold
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.modelling.classifiers.logistic import TunedLogisticRegression
from PancreasRadiomicsLib.modelling.serialization.model_file import has_private_data
from support.exported_models import fit_and_export
from support.input_errors import raises_code

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"),
]

COLUMNS = [f"lesion_original_firstorder_{name}" for name in ("Mean", "Median", "Energy", "Range", "Kurtosis")]
SCALER = StandardScaler()
LOGISTIC = LogisticRegression()
FOREST = ensemble.RandomForestClassifier(5, random_state=0)
PIPELINES = {
    "logistic": [SCALER, LOGISTIC],
    "sgd": [SCALER, linear_model.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0)],
    "robust, selection, pca": [preprocessing.RobustScaler(), SelectKBest(k=4), PCA(3, whiten=True), LOGISTIC],
    "raw pca": [PCA(3), LinearDiscriminantAnalysis()],
    "min-max, rfe": [preprocessing.MinMaxScaler(clip=True), RFE(LOGISTIC, n_features_to_select=2), LOGISTIC],
    "max-abs, normaliser": [
        VarianceThreshold(),
        preprocessing.MaxAbsScaler(),
        preprocessing.Normalizer(),
        LOGISTIC,
    ],
    "power, polynomial": [preprocessing.PowerTransformer(), preprocessing.PolynomialFeatures(2), LOGISTIC],
    "union": [SCALER, make_union(PCA(2), SelectKBest(k=1)), GaussianNB()],
    "columns": [make_column_transformer((SCALER, COLUMNS[2:4]), ("passthrough", COLUMNS[:1])), LOGISTIC],
    "qda": [SCALER, QuadraticDiscriminantAnalysis()],
    "mlp": [SCALER, MLPClassifier((4, 3), max_iter=30, random_state=0)],
    "neighbours": [SCALER, KNeighborsClassifier(weights="distance")],
    "platt svc": [SCALER, svm.SVC(probability=True, random_state=0)],
    "calibrated svc": [SCALER, CalibratedClassifierCV(svm.SVC(kernel="poly"), cv=2, ensemble=False)],
    "calibrated linear svc": [SCALER, CalibratedClassifierCV(svm.SVC(kernel="linear"), cv=2)],
    "isotonic ridge": [
        CalibratedClassifierCV(make_pipeline(SCALER, linear_model.RidgeClassifier()), method="isotonic", cv=2)
    ],
    "calibrated bayes": [CalibratedClassifierCV(GaussianNB(), cv=2)],
    "tree": [DecisionTreeClassifier(max_depth=3)],
    "extra trees": [ensemble.ExtraTreesClassifier(5, random_state=0)],
    "gradient boosting": [ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0)],
    "adaboost": [ensemble.AdaBoostClassifier(n_estimators=5, random_state=0)],
    "bagging": [ensemble.BaggingClassifier(n_estimators=3, max_features=3, random_state=0)],
    "voting": [
        SCALER,
        ensemble.VotingClassifier([("a", LOGISTIC), ("b", FOREST)], voting="soft", weights=[1, 2]),
    ],
    "stacking": [
        SCALER,
        ensemble.StackingClassifier([("a", svm.LinearSVC()), ("b", FOREST)], cv=2, passthrough=True),
    ],
    "one-vs-rest": [SCALER, OneVsRestClassifier(LOGISTIC)],
    "search": [GridSearchCV(make_pipeline(SCALER, LOGISTIC), {"logisticregression__C": [0.1, 1]}, cv=2)],
    "dummy": [DummyClassifier()],
    "pca, tuned logistic": [SCALER, PCA(2), TunedLogisticRegression(c_values=(1,))],
}


def make_table(seed, class_count, missing_fraction=0.0):
    rng = np.random.default_rng(seed)
    y = np.arange(60) % class_count
    values = (rng.normal(size=(60, 5)) + 0.8 * y[:, None] * [1, -1, 0.5, 0, 0]) * [20, 20, 1e8, 50, 1]
    values[:, :2][rng.random((60, 2)) < missing_fraction] = np.nan
    return pd.DataFrame(values, columns=COLUMNS).assign(sex=rng.choice(["F", "M"], 60)), y


def assert_saved_model_agrees(steps, class_count, path, missing_fraction=0.0):
    table, y = make_table(0, class_count, missing_fraction)
    model, pipeline = fit_and_export(table, y, *map(clone, steps), passthrough=True)
    pr.save_model(model, path)
    new_table, _ = make_table(1, class_count, missing_fraction)
    actual = pr.load_model(path).predict_proba(new_table)
    np.testing.assert_allclose(actual, pipeline.predict_proba(new_table), atol=1e-6)
    prediction = pr.predict(new_table.iloc[0].to_dict(), model=model)
    total = prediction.baseline + sum(contribution.effect for contribution in prediction.drivers)
    assert total == pytest.approx(prediction.probabilities[prediction.explained], abs=1e-9)
    return model


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("name", PIPELINES)
def test_a_saved_pipeline_gives_the_same_probabilities(name, class_count, tmp_path):
    model = assert_saved_model_agrees(PIPELINES[name], class_count, tmp_path / "model.json")
    assert has_private_data(model) == (name in ("neighbours", "platt svc", "calibrated svc"))


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer(strategy="constant", fill_value=0), SCALER, LOGISTIC],
        [SimpleImputer(add_indicator=True), SCALER, LOGISTIC],
        [FOREST],
        [ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3)],
    ],
)
def test_missing_values_are_handled_as_the_pipeline_handles_them(steps, class_count, tmp_path):
    assert_saved_model_agrees(steps, class_count, tmp_path / "model.json", missing_fraction=0.2)


@pytest.mark.parametrize("class_count", [2, 3])
def test_xgboost(class_count, tmp_path):
    classifier = pytest.importorskip("xgboost").XGBClassifier(n_estimators=8, n_jobs=1)
    assert_saved_model_agrees([classifier], class_count, tmp_path / "model.json", missing_fraction=0.2)


def test_the_model_reads_only_the_selected_inputs():
    steps = [SimpleImputer(), StandardScaler(), SelectKBest(k=2), LogisticRegression()]
    model, _ = fit_and_export(*make_table(0, 2), *steps, passthrough=True)
    assert list(model.feature_names_in_) == COLUMNS[:2]


class ShiftedScaler(StandardScaler):
    def transform(self, x):
        return super().transform(x) + 1


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([SCALER, KernelPCA(2), LOGISTIC], "KernelPCA"),
        ([SCALER, GaussianProcessClassifier()], "GaussianProcessClassifier"),
        ([preprocessing.FunctionTransformer(np.cbrt), LOGISTIC], "FunctionTransformer"),
        ([ShiftedScaler(), LOGISTIC], "ShiftedScaler"),
    ],
)
def test_a_step_that_cannot_be_stored_is_named(steps, name):
    with raises_code("unsupported_step", name):
        fit_and_export(*make_table(0, 2), *map(clone, steps), passthrough=True)


def test_an_option_that_a_converter_overlooks_is_an_error_not_a_wrong_score():
    xgboost = pytest.importorskip("xgboost")
    table, y = make_table(0, 2)
    table.iloc[::3, 0] = 0.0
    with raises_code("unsupported_step", "cannot reproduce"):
        fit_and_export(
            table, y, xgboost.XGBClassifier(n_estimators=8, n_jobs=1, missing=0.0), passthrough=True
        )
