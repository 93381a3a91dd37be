"""`train` as users run it: its figures, its report and its output directory."""

import base64
import html
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.contingency_tables import mcnemar

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.reports.model.checklist_items import METRICS_ITEMS
from support.cohorts import make_lesion_images
from support.feature_tables import QUICK_OPTIONS, make_synthetic_table
from support.input_errors import raises_code
from support.study_files import (
    COLUMNS,
    MARKUP_SITE,
    PROTOCOL,
    SIGNAL_COLUMN,
    get_study_paths,
    read_directory,
    read_study,
    run_command,
    write_study,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def metrics(model_directory):
    return json.loads((model_directory / "metrics.json").read_text("utf-8"))


def test_the_metrics_follow_from_the_predictions(model_directory, metrics):
    repeats = pd.read_csv(model_directory / "repeats.csv")
    aucs = [roc_auc_score(rows["truth"] == "high", rows["p_high"]) for _, rows in repeats.groupby("repeat")]
    assert metrics["auc"] == pytest.approx(np.mean(aucs))
    assert metrics["sensitivity"] == pytest.approx(
        np.mean(repeats["prediction"][repeats["truth"] == "high"] == "high")
    )
    assert metrics["npv"] == pytest.approx(np.mean(repeats["truth"][repeats["prediction"] == "low"] == "low"))
    assert pd.read_csv(model_directory / "predictions.csv").equals(repeats[:60].drop(columns="repeat"))


def test_baselines_show_what_each_kind_of_predictor_achieves_alone(model_directory, metrics):
    aucs = {title: row["auc"] for title, row in metrics["baselines"].items()}
    table = read_study(model_directory.parent)
    assert (
        min(metrics["auc"], aucs["Radiomics only"]) > 0.93 > aucs["Site only"] > 0.7 > aucs["Clinical only"]
    )
    assert aucs["Radiomics only"] == pr.train(table, "label", repeats=2).auc
    assert aucs["Volume only"] == pytest.approx(roc_auc_score(table["label"] == "high", table[SIGNAL_COLUMN]))
    assert metrics["baselines"]["Clinical only"]["delong"]["p"] < 0.001
    assert [warning for warning in metrics["warnings"] if "baseline" in warning] == [
        f"The model is not shown to beat the volume-only baseline (AUC {aucs['Volume only']:.3f})."
    ]
    assert sum(site["cases"] for site in metrics["leave_one_site_out"].values()) == 60


def test_radiologists_are_compared_by_mcnemars_test(model_directory, metrics):
    table = read_study(model_directory.parent).merge(pd.read_csv(model_directory / "predictions.csv"))
    positives = table[table["label"] == "high"]
    counts = pd.crosstab(positives["prediction"] == "high", positives["reader"] == "high").reindex(
        [False, True], fill_value=0
    )
    reader = metrics["readers"]["reader"]
    assert reader["sensitivity"] == pytest.approx(np.mean(positives["reader"] == "high"))
    assert reader["mcnemar"]["sensitivity"] == pytest.approx(mcnemar(counts).pvalue)


def test_the_report_is_self_contained_and_holds_no_names_or_markup_of_the_users(model_directory):
    page = (model_directory / "report.html").read_text("utf-8")
    assert page.count('src="data:image/svg+xml') == page.count("src=") > 0
    assert html.escape(MARKUP_SITE) in page
    assert MARKUP_SITE not in page
    assert "Synthetic" not in page
    assert not any(b"Secret" in content for content in read_directory(model_directory).values())
    assert pd.read_csv(model_directory / "tables" / "sites.csv")["Site"][0] == f"'{MARKUP_SITE}"


def test_the_verdict_comes_first_and_the_rest_is_collapsed(model_directory):
    overview, *sections = (model_directory / "report.html").read_text("utf-8").split("<details")
    assert "Cross-validated AUC" in overview
    assert "not shown to beat" in overview
    assert (overview.count("<table"), overview.count("<img")) == (1, 1)
    assert [re.search("<h2>(.*?)<", section)[1] for section in sections if section.startswith(" open")] in (
        [],
        ["Notes"],
    )


def test_the_methods_state_the_extraction_and_the_evaluation(metrics):
    for text in (
        "1 x 1 x 2 mm by cubic B-spline",
        "a bin width of 25",
        "2 repeats of stratified 5-fold",
        "McNemar",
    ):
        assert text in metrics["methods"]


def test_figures_and_tables_are_also_files(model_directory, metrics):
    page = (model_directory / "report.html").read_text("utf-8")
    embedded_figures = {base64.b64decode(data) for data in re.findall(r'base64,([^"]+)', page)}
    assert embedded_figures == {path.read_bytes() for path in (model_directory / "figures").iterdir()}
    assert {str(path) for path in read_directory(model_directory)} == {*metrics["files"], "metrics.json"}
    performance = pd.read_csv(model_directory / "tables" / "performance.csv", index_col="Model")
    assert performance.loc["This model", ["AUC", "AUC, low", "AUC, high"]].tolist() == pytest.approx(
        [metrics["auc"], *metrics["auc_ci"]]
    )
    difference = performance.loc[
        "Clinical only", ["AUC difference, low", "AUC difference", "AUC difference, high"]
    ]
    assert difference.is_monotonic_increasing
    assert difference.iloc[1] == pytest.approx(metrics["baselines"]["Clinical only"]["auc"] - metrics["auc"])
    acquisition = pd.read_csv(model_directory / "tables" / "acquisition.csv")
    assert acquisition["All"].tolist() == ["60", "30 (50%)", "30 (50%)"]
    correlation = pd.read_csv(model_directory / "tables" / "correlation.csv", index_col=0).loc[
        COLUMNS, COLUMNS
    ]
    assert correlation.to_numpy() == pytest.approx(
        read_study(model_directory.parent)[COLUMNS].corr().to_numpy(), abs=1e-4
    )


def test_the_checklists_answer_only_what_the_run_knows(model_directory, tmp_path):
    def read_statuses(directory, name):
        return pd.read_csv(directory / "tables" / f"{name}-checklist.csv", index_col="Item")["Status"]

    statuses = read_statuses(model_directory, "metrics")
    assert sum(weight for _, weight in METRICS_ITEMS.values()) == pytest.approx(1)
    assert statuses.index[statuses == "Yes"].tolist() == [12, 13, 18, 20, 21, 22, 23, 24, 25, 26]
    assert statuses.index[statuses == "No"].tolist() == [14, 15]
    assert "METRICS 31% to 96%" in (model_directory / "report.html").read_text("utf-8")
    clear = read_statuses(model_directory, "clear")
    assert (len(clear), (clear == "Yes").sum()) == (58, 23)
    assert set(clear[[1, 8, 11, 18, 49, 58]]) == {"Author to answer"}
    pr.train(
        read_study(model_directory.parent)[["case_id", "label", *COLUMNS[1:]]],
        "label",
        out=tmp_path,
        repeats=1,
    )
    assert (
        read_statuses(tmp_path, "metrics")[[12, 13, 24, 25]].tolist() == ["Author to answer"] * 2 + ["No"] * 2
    )


def test_the_sample_size_counts_patients_and_encoded_candidates(metrics):
    size = metrics["sample_size"]
    assert (size["patients"], size["events"], size["candidate_parameters"]) == (60, 24, 6)
    assert size["required_patients"] == np.ceil((1.96 / 0.05) ** 2 * 0.4 * 0.6)


def test_class_names_in_any_script_stay_text_in_the_figures(tmp_path, recwarn):
    names = {"a": "\u6d46\u6db2\u6027", "b": "\u9ecf\u6db2\u6027", "c": "_$x"}
    table = make_synthetic_table((10, 10, 10), COLUMNS, effect=2)
    pr.train(table.assign(label=table["label"].map(names)), "label", out=tmp_path, **QUICK_OPTIONS)
    text = "".join(ElementTree.parse(tmp_path / "figures" / "performance.svg").getroot().itertext())
    assert all(name in text for name in names.values())
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


@pytest.mark.parametrize(
    "options", [{}, {"recipe": "whole-pancreas", "selector": "none"}, {"holdout": "set"}]
)
def test_progress_ends_at_its_total_and_a_synthetic_run_is_marked(model_directory, options):
    steps = []
    table = read_study(model_directory.parent).assign(set=["train", "train", "test"] * 20)
    options = options | {"predictors": ["age"], "site": "site", "synthetic": True, "folds": 2, "repeats": 1}
    result = pr.train(table, "label", progress=lambda *step: steps.append(step), **options)
    assert [step[0] for step in steps] == sorted(step[0] for step in steps)
    assert steps[-1][0] == steps[-1][1]
    assert "Synthetic" in result.summary


def test_a_filtered_dataframe_keeps_its_protocol_or_is_given_one(model_directory):
    paths = get_study_paths(model_directory.parent)
    options = {"label": "label", "clinical": paths["clinical"], "repeats": 1}
    filtered = pr.read_features(paths["features"]).to_frame().iloc[2:]
    assert pr.train(filtered, **options).model.protocol == PROTOCOL
    bare = pd.read_csv(paths["features"])[["case_id", *COLUMNS]]
    assert "does not record the settings of its protocol" in pr.train(bare, **options).summary
    assert pr.train(bare, protocol=PROTOCOL, **options).model.protocol == PROTOCOL
    with raises_code("protocol_mismatch", "does not compute"):
        pr.train(bare, protocol="whole-pancreas", **options)


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["low"] * 60, {}, "one class only"),
        (["AIP", "PDAC"] * 30, {}, "name it with --positive AIP or --positive PDAC"),
        (["low"] * 57 + ["high"] * 3, {}, "Too few patients for 5 folds: class 'high' has 3"),
        (["low"] * 53 + ["high"] * 7, {"recipe": "ipmn-risk"}, "use --folds 7"),
        (["low", "high"] * 30, {"recipe": "logistc"}, "did you mean 'logistic'"),
        (["low", "high"] * 30, {"classifier": "svm"}, "Unknown classifier for logistic"),
        (["low", "high"] * 30, {"repeats": 0}, "--repeats 0 is out of range"),
        (["low", "high"] * 30, {"combat": []}, "name it with --site"),
        (["low", "high"] * 30, {"fluid_score": "age"}, "name the column with --predictors"),
    ],
)
def test_an_input_error_is_one_sentence_and_overwrites_nothing(
    model_directory, tmp_path, capsys, labels, options, expected
):
    out = shutil.copytree(model_directory, tmp_path / "out")
    paths = write_study(tmp_path, 1)
    pd.read_csv(paths["clinical"]).assign(label=labels).to_csv(paths["clinical"], index=False)
    assert (
        run_command(
            "train", "--overwrite", **paths, **{"label": "label", "recipe": "logistic", "out": out} | options
        )
        == 2
    )
    (line,) = capsys.readouterr().err.splitlines()
    assert expected in line
    assert read_directory(out) == read_directory(model_directory)


def test_only_the_same_job_replaces_results_without_overwrite(tmp_path):
    options = write_study(tmp_path, 0) | {"label": "label", "out": tmp_path / "out", "folds": 2, "repeats": 1}
    pr.train(**options, site="site")
    expected = read_directory(tmp_path / "out")
    for change in (
        {"label": "sex", "positive": "F"},
        {"positive": "low"},
        {"seed": 1},
        {"predictors": ["age"]},
    ):
        with raises_code("output_exists"):
            pr.train(**options | change, site="site")
    (tmp_path / "other").mkdir()
    with raises_code("output_exists"):
        pr.train(**options | write_study(tmp_path / "other", 1), site="site")
    assert read_directory(tmp_path / "out") == expected

    write_study(tmp_path, 2)  # The user corrects the same tables.
    (tmp_path / "out" / "tables" / ".partial-0-sites.csv").write_text("left by a killed run")
    (tmp_path / "out" / "tables" / "mine.csv").write_text("the user's own")
    pr.train(**options, site="site")
    pr.train(**options, overwrite=True)
    names = {path.name for path in read_directory(tmp_path / "out")}
    assert "mine.csv" in names
    assert names.isdisjoint({"sites.csv", ".partial-0-sites.csv"})


@pytest.mark.parametrize("name", ["predictions.csv", "report.html", "model.json", "tables/patients.csv"])
def test_an_unrelated_file_in_the_output_directory_is_not_replaced(model_directory, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("the user's own")
    with raises_code("output_exists"):
        pr.train(**get_study_paths(model_directory.parent), label="label", out=tmp_path, folds=2, repeats=1)
    assert list(read_directory(tmp_path).values()) == [b"the user's own"]


def test_a_version_1_directory_is_rerun_by_its_settings(model_directory, tmp_path):
    options = get_study_paths(model_directory.parent) | {
        "label": "label",
        "out": tmp_path,
        "folds": 2,
        "repeats": 1,
    }
    metrics = pr.train(**options).metrics
    del metrics["job"], metrics["files"], metrics["settings"]["saved_model"]
    (tmp_path / "metrics.json").write_text(json.dumps(metrics))
    with raises_code("output_exists"):
        pr.train(**options, seed=1)
    assert pr.train(**options).auc == metrics["auc"]


def test_the_methods_of_a_mask_only_protocol_state_no_intensities():
    columns = list(pr.load_protocol("pdac-morphology").columns)
    table = make_synthetic_table((10, 10), columns, effect=2)
    methods = pr.train(table, "label", protocol="pdac-morphology", **QUICK_OPTIONS).metrics["methods"]
    assert "masks alone" in methods
    assert "bin width" not in methods


def test_a_pyradiomics_table_with_its_parameters_gives_a_model_of_images():
    parameters = {
        "imageType": {"Original": {}},
        "featureClass": {"firstorder": ["Mean", "Variance", "Skewness"]},
    }
    table = make_synthetic_table(
        (10, 10), [f"original_firstorder_{name}" for name in parameters["featureClass"]["firstorder"]]
    )
    model = pr.train(table, "label", protocol=parameters, **QUICK_OPTIONS).model
    image, mask = make_lesion_images(1)
    features = pr.extract(image, mask, parameters)
    row = pd.DataFrame(
        [{"case_id": "a", **{name.removeprefix("roi_"): value for name, value in features.items()}}]
    )
    expected = model.predict_proba(row, allow="unverified_protocol")[0, 1]
    assert pr.predict(image, mask, model).probabilities["high"] == pytest.approx(expected)
