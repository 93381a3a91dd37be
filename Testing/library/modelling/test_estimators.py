"""The public estimators, against scikit-learn's contract and inside its tools."""

import doctest

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib import estimators
from PancreasRadiomicsLib.modelling.recipes.registry import get_recipes
from support.feature_tables import (
    MATRIX_COLUMNS,
    QUICK_OPTIONS,
    get_recipe_columns,
    get_signal_columns,
    make_matrix,
    make_synthetic_table,
    write_stability_directory,
)
from support.input_errors import raises_code

SMALL_FOREST = estimators.TunedForest(tree_counts=(10,))
TRANSFORMERS = [
    estimators.Preprocessor(),
    estimators.ComBat(),
    estimators.ComBat(site=0, handle_unknown="ignore"),
    estimators.StabilityFilter(),
    estimators.SignificanceFilter(),
    estimators.CorrelationFilter(),
    estimators.EnsembleRanker(tree_count=10),
    estimators.ElasticNetSelector(penalty_count=3),
    estimators.ClusteredMrmrSelector(),
    estimators.RandomizedLassoSelector(resample_count=5),
    estimators.BorutaSelector(tree_count=10, max_rounds=12),
    estimators.TreeImportanceSelector(repeats=1, tree_count=2),
    estimators.ForwardSelector(classifier=SMALL_FOREST, max_features=3),
    estimators.IncrementalSelector(classifier=SMALL_FOREST),
]
CLASSIFIERS = [
    SMALL_FOREST,
    estimators.TunedLogisticRegression(c_values=(0.1, 1)),
    estimators.TunedSVM(folds=2),
    estimators.TunedNeuralNetwork(hidden_units=(3,), weight_decays=(0.1,), folds=2),
]


def get_type_name(estimator):
    return type(estimator).__name__


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [*TRANSFORMERS, *CLASSIFIERS], ids=get_type_name)
def test_steps_pass_check_estimator(estimator):
    estimator_checks.check_estimator(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("recipe", get_recipes())
def test_recipes_pass_check_estimator(recipe, reduced_searches):
    estimator_checks.check_estimator(estimators.RecipeClassifier(recipe))


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=get_type_name)
def test_transformers_name_their_outputs(transformer):
    estimator_checks.check_transformer_get_feature_names_out(get_type_name(transformer), transformer)
    table, y = make_matrix(row_count=30)
    fitted = clone(transformer).set_output(transform="pandas").fit(table, y)
    assert fitted.transform(table).columns.tolist() == fitted.get_feature_names_out().tolist()


def test_every_public_estimator_is_checked():
    checked = {get_type_name(estimator) for estimator in (*TRANSFORMERS, *CLASSIFIERS)}
    assert checked == set(estimators.__all__) - {"RecipeClassifier", "load_stability"}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(estimators.__all__) - {"load_stability"}))
def test_docstring_examples_run(name, request):
    docstring = getattr(estimators, name).__doc__
    if "features.csv" in docstring:
        request.getfixturevalue("demo_directory")
    example = doctest.DocTestParser().get_doctest(docstring, {"np": np, "pr": pr}, name, None, None)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed


def test_a_selector_reports_its_columns_in_rank_order():
    table, y = make_matrix()
    table = table[MATRIX_COLUMNS[::-1]]
    table[MATRIX_COLUMNS[0]] += y
    selector = estimators.SignificanceFilter(alpha=1e-6).fit(table, y)
    assert selector.get_feature_names_out().tolist() == MATRIX_COLUMNS[:2]
    assert selector.get_support(indices=True).tolist() == [11, 10]
    assert selector.get_support().tolist() == [False] * 10 + [True] * 2
    assert selector.transform(table).equals(
        table[MATRIX_COLUMNS[:2]].set_axis(pd.Index(MATRIX_COLUMNS[:2], object), axis=1)
    )


def test_steps_work_in_cross_validation_and_grid_search():
    pipeline = make_pipeline(estimators.Preprocessor(), estimators.SignificanceFilter(), SMALL_FOREST)
    table, y = make_matrix(effect=3)
    labels = np.array(["benign", "malignant"])[y]
    assert cross_val_score(pipeline, table, labels, scoring="roc_auc", cv=3).mean() > 0.9
    search = GridSearchCV(pipeline, {"significancefilter__alpha": [1e-300, 0.05]}, cv=2).fit(table, labels)
    assert search.best_params_ == {"significancefilter__alpha": 0.05}


def test_a_recipe_classifier_is_the_model_that_train_saves():
    columns = get_recipe_columns("ipmn-multimodal")
    table = make_synthetic_table((20, 15), columns, effect=1).assign(age=np.arange(35.0) % 11)
    model = pr.train(table, "label", "ipmn-multimodal", predictors=["age"], seed=3, **QUICK_OPTIONS).model
    predictors = table[[*columns, "age"]]
    classifier = estimators.RecipeClassifier("ipmn-multimodal", use_threshold=True, random_state=3)
    classifier.fit(predictors, table["label"] == "high")
    assert classifier.predict_proba(predictors) == pytest.approx(model.predict_proba(table), abs=1e-9)
    calls = [prediction.call == "high" for prediction in pr.predict(table, model=model).values()]
    assert classifier.predict(predictors).tolist() == calls


def test_the_stability_filter_reads_only_its_training_cases(tmp_path):
    columns = get_recipe_columns("logistic", 8)
    table = make_synthetic_table((20, 20), columns, effect=2)
    unstable = get_signal_columns(columns)[0]
    measurements = estimators.load_stability(
        write_stability_directory(tmp_path, table, columns, unstable=[unstable])
    )
    measurements.families["grow-shrink"].values[30:, 1, 1] += 100
    features = table.set_index("case_id")[columns]
    selector = estimators.StabilityFilter(measurements=measurements)
    assert set(columns) - set(selector.fit(features[:30]).get_feature_names_out()) == {unstable}
    assert set(columns) - set(selector.fit(features).get_feature_names_out()) == {unstable, columns[1]}
    recipe = estimators.RecipeClassifier(stability=measurements).fit(features, table["label"])
    assert unstable not in recipe.get_feature_names_out()
    with pytest.raises(ValueError, match="index level named case_id"):
        selector.fit(table[columns])


def test_a_recipe_classifier_rejects_a_site_that_combat_has_not_seen():
    table, y = make_matrix()
    classifier = estimators.RecipeClassifier(site="site").fit(table.assign(site=["a", "b", "c"] * 30), y)
    with raises_code("unseen_site", "'d'"):
        classifier.predict(table.assign(site="d"))
