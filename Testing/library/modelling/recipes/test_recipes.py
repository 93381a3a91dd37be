"""Every recipe, end to end: chance on noise, a planted signal, and the same model from the same seed."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.estimators import load_stability
from PancreasRadiomicsLib.features.kernels.threads import limit_threads
from PancreasRadiomicsLib.modelling.evaluation.cross_validation import iter_fold_jobs, make_repeated_splits
from PancreasRadiomicsLib.modelling.fitting import fit_candidate, get_threshold, limit_fit_threads
from PancreasRadiomicsLib.modelling.recipes.registry import get_recipe, get_recipes, resolve_options
from PancreasRadiomicsLib.modelling.scoring.card import ModelCard
from PancreasRadiomicsLib.modelling.scoring.kinds.pipeline import predict_class_indices
from PancreasRadiomicsLib.modelling.serialization.export import export_pipeline
from PancreasRadiomicsLib.modelling.serialization.model_file import save_model
from support.feature_tables import (
    QUICK_OPTIONS,
    build_dataset,
    get_recipe_columns,
    get_signal_columns,
    make_synthetic_table,
    write_stability_directory,
)
from support.input_errors import raises_code

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("reduced_searches")]

RECIPES = get_recipes()
CONFIGURATIONS = [
    (name, selector, classifier)
    for name, recipe in RECIPES.items()
    for selector, classifier in [
        *((selector, recipe.classifiers[0]) for selector in recipe.selectors),
        *((recipe.selectors[0], classifier) for classifier in recipe.classifiers[1:]),
    ]
]


def build_design(recipe, dataset, **options):
    return get_recipe(recipe).build_design(
        dataset, resolve_options(get_recipe(recipe), len(dataset.y), **options)
    )


def fit_on_all_rows(candidate, dataset):
    with limit_fit_threads():
        return fit_candidate(candidate, dataset.table[list(candidate.inputs)], dataset.y)


@pytest.mark.parametrize("scan_count", [1, 2])
@pytest.mark.parametrize("recipe", RECIPES)
def test_noise_scores_at_chance(recipe, scan_count):
    table = make_synthetic_table(
        (70, 50), get_recipe_columns(recipe, 100), scan_count=scan_count, seed=scan_count
    )
    assert abs(pr.train(table, "label", recipe, **QUICK_OPTIONS).auc - 0.5) < 0.15


def test_the_noise_test_would_catch_folds_that_split_patients():
    table = make_synthetic_table((70, 50), get_recipe_columns("ipmn-risk", 100), scan_count=2)
    result = pr.train(
        table.drop(columns="patient_id"), "label", "ipmn-risk", patient="case_id", **QUICK_OPTIONS
    )
    assert result.auc > 0.75


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_planted_signal_is_found_and_the_seed_decides_the_model(recipe):
    columns = get_recipe_columns(recipe, 40)
    table = make_synthetic_table((40, 30), columns, effect=2)
    first = pr.train(table, "label", recipe, seed=5, **QUICK_OPTIONS)
    assert first.auc > 0.88
    assert sum(first.metrics["selection_frequency"].get(name, 0) for name in get_signal_columns(columns)) >= 1
    for importance in first.metrics["importance"].values():
        assert sum(importance["values"].values()) == pytest.approx(1)
    leading_columns = {next(iter(entry["values"])) for entry in first.metrics["importance"].values()}
    assert leading_columns & set(get_signal_columns(columns))
    with limit_threads(1):
        second = pr.train(table, "label", recipe, seed=5, **QUICK_OPTIONS)
    assert (second.model.to_dict(), second.metrics) == (first.model.to_dict(), first.metrics)


def test_another_seed_gives_other_folds_and_another_forest():
    table = make_synthetic_table((20, 20), get_recipe_columns("ipmn-multimodal"), effect=1)
    first, second = (
        pr.train(table, "label", "ipmn-multimodal", seed=seed, **QUICK_OPTIONS) for seed in (1, 2)
    )
    assert first.predictions["p_high"] != second.predictions["p_high"]
    assert first.model.parameters["predictor"] != second.model.parameters["predictor"]


@pytest.mark.parametrize("sizes", [(30, 24), (20, 18, 16)], ids=["two classes", "three classes"])
@pytest.mark.parametrize(("recipe", "selector", "classifier"), CONFIGURATIONS)
def test_the_model_file_predicts_as_the_fitted_pipeline_does(recipe, selector, classifier, sizes, tmp_path):
    def make_cohort(seed):
        table = make_synthetic_table(sizes, get_recipe_columns(recipe, 20), effect=2.5, seed=seed)
        rng = np.random.default_rng(seed)
        table["age"] = rng.normal(60, 9, len(table))
        table["location"] = rng.choice(["head", "body", "tail"], len(table))
        table["site"] = rng.choice(["north", "south"], len(table))
        for name in ("age", "location", table.columns[4]):
            table[name] = table[name].mask(rng.random(len(table)) < 0.1)
        return table

    dataset = build_dataset(make_cohort(0), predictors=["age", "location"], site="site")
    design = build_design(recipe, dataset, selector=selector, classifier=classifier, combat=True)
    pipeline = fit_on_all_rows(design.model, dataset)
    model = export_pipeline(
        pipeline, dataset.table, name="m", classes=dataset.classes, card=ModelCard("", "")
    )
    save_model(model, tmp_path / "m.json")
    new_table = make_cohort(1)
    predictions = list(pr.predict(new_table, model=tmp_path / "m.json").values())
    rows = new_table[[not prediction.refusal for prediction in predictions]]
    predictions = [prediction for prediction in predictions if not prediction.refusal]
    expected = pipeline.predict_proba(rows)
    calls = [prediction.call for prediction in predictions]
    assert len(predictions) > 45
    assert np.array([list(prediction.probabilities.values()) for prediction in predictions]) == pytest.approx(
        expected, abs=1e-9
    )
    assert calls == [
        dataset.classes[index] for index in predict_class_indices(expected, get_threshold(pipeline))
    ]
    assert np.mean(calls == rows["label"]) > 0.6


@pytest.mark.parametrize("recipe", RECIPES)
def test_nothing_about_a_test_case_reaches_its_folds_model(recipe, tmp_path):
    """Corrupt the other test cases, all test labels and their stability data: one result must not change."""
    columns = get_recipe_columns(recipe, 20)
    table = make_synthetic_table((30, 24), columns, effect=2).assign(site=["north", "south"] * 27)
    stability = load_stability(write_stability_directory(tmp_path, table, columns))
    dataset = replace(build_dataset(table, site="site"), stability=stability)
    train_rows, test_rows = make_repeated_splits(dataset, 3, 1, 0)[0]

    def score_first_test_case():
        with limit_fit_threads():
            candidate = build_design(recipe, dataset, combat=True).model
            (run_fold,) = iter_fold_jobs(candidate, dataset, [(train_rows, test_rows)])
            fold = run_fold()
        return fold.probabilities[0].tolist(), fold.calls[0], fold.selected_inputs

    expected = score_first_test_case()
    dataset.table.iloc[test_rows[1:], : len(columns)] = 50.0
    dataset.y[test_rows] = 1 - dataset.y[test_rows]
    stability.families["grow-shrink"].values[test_rows, 1:] += 1000
    assert expected[2]
    assert score_first_test_case() == expected


def test_a_fold_that_selects_nothing_predicts_the_prevalence_and_says_so(tmp_path):
    columns = get_recipe_columns("cyst-subtype", 10)
    table = make_synthetic_table((31, 13), columns, effect=3)
    stability = write_stability_directory(tmp_path, table, columns, unstable=columns)
    result = pr.train(table, "label", "cyst-subtype", tmp_path / "out", stability=stability, repeats=1)
    assert result.auc == 0.5
    assert set(result.predictions["p_high"]) == {13 / 44}
    assert "Nothing was selected in 5 of 5 folds" in result.summary
    prediction = pr.predict(table, model=tmp_path / "out")["c000"]
    assert prediction.probabilities["high"] == pytest.approx(13 / 44)
    assert "No predictor was selected" in str(prediction)


@pytest.mark.parametrize("recipe", ["logistic", "cyst-subtype", "aip-vs-pdac", "whole-pancreas"])
def test_an_unstable_feature_is_never_used_however_predictive(recipe, tmp_path):
    columns = get_recipe_columns(recipe, 12)
    table = make_synthetic_table((30, 30), columns, effect=2)
    unstable = get_signal_columns(columns)[0]
    stability = write_stability_directory(tmp_path, table, columns, unstable=[unstable])
    metrics = pr.train(table, "label", recipe, stability=stability, **QUICK_OPTIONS).metrics
    assert metrics["selection_frequency"]
    assert unstable not in metrics["selection_frequency"]
    assert "ICC(2,1) above 0.75" in metrics["methods"]


@pytest.mark.parametrize("recipe", ["logistic", "ipmn-risk"])
def test_no_fold_selects_two_copies_of_an_lbp_feature(recipe):
    copies = [f"lesion_original_lbp_L{number}" for number in (1, 60, 113)]
    table = make_synthetic_table(
        (20, 20), [f"lesion_original_lbp_L{number}" for number in range(1, 7)], effect=3
    )
    table[copies[1]] = table[copies[2]] = table[copies[0]]
    result = pr.train(table, "label", recipe, **QUICK_OPTIONS)
    assert set(copies) & set(result.metrics["selection_frequency"]) == {copies[0]}
    assert "2 features equal others by definition" in result.summary


def test_skipped_steps_are_noted_and_left_out_of_the_methods():
    table = make_synthetic_table((20, 20), get_recipe_columns("logistic", 9))
    result = pr.train(table, "label", "aip-vs-pdac", **QUICK_OPTIONS)
    assert "CCC filter was skipped" in result.summary
    assert "hybrid was skipped" in result.summary
    assert "CCC" not in result.metrics["methods"]


def test_aip_vs_pdac_learns_from_a_cohort_too_small_for_the_papers_leaves():
    table = make_synthetic_table((12, 12), get_recipe_columns("aip-vs-pdac", 9), effect=4)
    result = pr.train(table, "label", "aip-vs-pdac", **QUICK_OPTIONS)
    assert result.auc > 0.9
    assert "leaves of 4 were used" in result.summary


def test_the_hybrid_is_the_mean_of_its_phases():
    dataset = build_dataset(make_synthetic_table((30, 30), get_recipe_columns("aip-vs-pdac", 30), effect=2))
    design = build_design("aip-vs-pdac", dataset)
    assert list(design.comparisons) == ["Noncontrast phase", "Arterial phase", "Venous phase"]
    phases = [
        fit_on_all_rows(model, dataset).predict_proba(dataset.table) for model in design.comparisons.values()
    ]
    assert fit_on_all_rows(design.model, dataset).predict_proba(dataset.table) == pytest.approx(
        np.mean(phases, axis=0)
    )


def make_ipmn_table():
    columns = [
        name for name in get_recipe_columns("ipmn-risk") if "_rif" in name or name.endswith(("L1", "L2"))
    ]
    columns += [
        f"lesion_original_{name}" for name in ("glcm_Contrast", "firstorder_Mean", "shape_MeshVolume")
    ]
    return make_synthetic_table((30, 20), columns, effect=3, signal_count=1).assign(
        age=np.arange(50.0)
    ), columns


def test_ipmn_risk_compares_the_papers_feature_sets_and_both_contours(tmp_path):
    table, columns = make_ipmn_table()
    stability = write_stability_directory(tmp_path, table, columns, unstable=columns, family="active-contour")
    options = {"predictors": ["age"], "stability": stability, "folds": 3, "repeats": 1}
    metrics = pr.train(table, "label", "ipmn-risk", tmp_path / "out", **options).metrics
    aucs = {title: row["auc"] for title, row in metrics["comparisons"].items()}
    assert len(aucs) == 8
    assert aucs["RiFs of the cyst"] > 0.9 > 0.75 > aucs["RiFs of the parenchyma"]
    assert (
        metrics["outlines"]["Drawn"]["auc"]
        == metrics["auc"]
        > metrics["outlines"]["Active contour"]["auc"] + 0.05
    )
    assert metrics["single_features"].keys() >= {"RiFs", "GLCM", "Histogram", "Volume"}
    first_rif = metrics["single_features"]["RiFs"][0]
    assert first_rif["p"] < 0.001
    assert first_rif["auc"] == pytest.approx(
        roc_auc_score(table["label"] == "high", table[first_rif["feature"]])
    )
    assert f"candidate predictors were {len(columns) - 3} features and age" in metrics["methods"]


@pytest.mark.parametrize(
    ("group", "title"), [("comparisons", "Clinical and all RiFs"), ("baselines", "Clinical only")]
)
def test_any_compared_model_can_be_saved(group, title):
    table, _ = make_ipmn_table()
    options = {"predictors": ["age"], "selector": "none", "folds": 2, "repeats": 1}
    default = pr.train(table, "label", "ipmn-risk", **options)
    result = pr.train(table, "label", "ipmn-risk", save_model=title.lower(), **options)
    inputs = {model_input.name for model_input in result.model.inputs}
    assert result.auc == default.metrics[group][title]["auc"]
    assert result.metrics["comparisons"]["The recipe's default model"]["auc"] == default.auc
    assert {name for name in inputs if "_rif" not in name} == {"age"}
    assert title in result.card.title
    with raises_code("unknown_name", "did you mean 'All RiFs'"):
        pr.train(table, "label", "ipmn-risk", save_model="All RFs", **options)


@pytest.mark.parametrize("fluid", [["CFIM"], ["MMP9", "CA72-4", "sFASL", "IL-4"]])
def test_ipmn_multimodal_gives_the_six_combinations_and_labels_the_postoperative(fluid):
    table = make_synthetic_table((40, 30), get_recipe_columns("ipmn-multimodal"), effect=0.8)
    rng = np.random.default_rng(1)
    for name in (*fluid, "TAN"):
        table[name] = 1.5 * (table["label"] == "high") + rng.normal(size=70)
    result = pr.train(table, "label", "ipmn-multimodal", predictors=[*fluid, "TAN"], folds=3, repeats=1)
    aucs = {title: row["auc"] for title, row in result.metrics["comparisons"].items()}
    assert len(aucs) == 6
    assert all(("postoperative" in title) == ("neutrophils" in title.lower()) for title in aucs)
    assert result.auc == aucs["Imaging + cyst fluid + neutrophils (postoperative)"] > aucs["Imaging"] + 0.05
    assert result.metrics["baselines"]["Radiomics only"]["auc"] == aucs["Imaging"]
    assert "Postoperative" in str(pr.predict(table, model=result.model)["c000"])
    assert (
        "ostoperative"
        not in pr.train(table, "label", "ipmn-multimodal", predictors=fluid, **QUICK_OPTIONS).summary
    )
    assert (
        "Postoperative" in pr.train(table, "label", "logistic", predictors=["TAN"], **QUICK_OPTIONS).summary
    )


def test_a_single_score_keeps_its_own_auc_in_every_comparison():
    volume = "lesion_original_shape_VoxelVolume"
    table = make_synthetic_table((26, 7), get_recipe_columns("ipmn-multimodal"), effect=1)
    is_high = table["label"] == "high"
    table[["CFIM", volume]] = np.random.default_rng(0).normal(size=(33, 2)) + is_high.to_numpy()[:, None]
    metrics = pr.train(table, "label", "ipmn-multimodal", fluid_score="CFIM", repeats=1).metrics
    assert metrics["comparisons"]["Cyst fluid"]["auc"] == pytest.approx(roc_auc_score(is_high, table["CFIM"]))
    assert metrics["baselines"]["Clinical only"]["auc"] == pytest.approx(
        roc_auc_score(is_high, table["CFIM"])
    )
    assert metrics["baselines"]["Volume only"]["auc"] == pytest.approx(roc_auc_score(is_high, table[volume]))


def test_whole_pancreas_does_not_depend_on_xgboost_and_marks_its_cap(monkeypatch):
    table = make_synthetic_table((20, 20), get_recipe_columns("whole-pancreas", 30), effect=1)
    expected = pr.train(table, "label", "whole-pancreas", **QUICK_OPTIONS)
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert pr.train(table, "label", "whole-pancreas", **QUICK_OPTIONS).metrics == expected.metrics
    assert "The cap of 8 features is this recipe's choice" in expected.summary


@pytest.mark.parametrize("recipe", [name for name in RECIPES if name != "ipmn-multimodal"])
def test_recipes_run_on_the_real_table(recipe, data):
    result = pr.train(data / "pdac-feature-table" / "features.csv", "diagnosis", recipe, folds=2, repeats=1)
    assert result.metrics["classes"] == {"non-PDAC": 630, "PDAC": 84}
    assert 0.7 < result.auc < 0.95


def test_ipmn_multimodal_names_the_features_that_a_table_lacks():
    with raises_code("missing_input", "lacks lesion_original_rif_FLCCF"):
        pr.train(make_synthetic_table((9, 9), get_recipe_columns("logistic", 5)), "label", "ipmn-multimodal")


def test_listing_the_recipes_imports_no_heavy_package():
    program = (
        "import sys; from PancreasRadiomicsLib.modelling.recipes.registry import get_recipes;"
        "import PancreasRadiomicsLib.modelling.evaluation.result;"
        "print(len(get_recipes()), {'numba', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True).strip() == f"{len(RECIPES)} set()"
    )
