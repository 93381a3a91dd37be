"""Hold-out sets: the papers' random split, and the user's by a column or by a date."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

import PancreasRadiomicsLib as pr
from support.feature_tables import get_recipe_columns, make_synthetic_table
from support.input_errors import raises_code

COLUMNS = get_recipe_columns("logistic", 5)
OPTIONS = {"folds": 2, "repeats": 1}


@pytest.fixture
def table():
    table = make_synthetic_table((30, 30), COLUMNS, effect=1.5)
    dates = pd.date_range("2020-01-13", periods=60, freq="10D").strftime("%d/%m/%Y")
    return table.assign(
        set=["Train"] * 40 + ["Test"] * 20, vendor=list("AB") * 20 + list("CD") * 10, scan_date=dates
    )


@pytest.mark.parametrize(
    "options",
    [
        {"holdout": "set"},
        {"holdout": "vendor", "holdout_values": ["c", "D"]},
        {"holdout": "scan_date", "holdout_from": "2021-02-16"},
    ],
    ids=["words", "values", "date"],
)
def test_a_users_holdout_equals_training_and_validating_separately(table, options):
    result = pr.train(table, "label", **options, **OPTIONS)
    expected = pr.train(table[:40], "label", **OPTIONS)
    validation = pr.validate(table[40:], "label", expected.model)
    assert result.predictions == expected.predictions
    assert result.model.parameters == expected.model.parameters
    for key in ("cases", "auc", "auc_ci", "sensitivity", "specificity"):
        assert result.metrics["holdout"][key] == pytest.approx(validation.metrics[key])
    assert "Hold-out set (20 cases)" in result.summary


@pytest.mark.slow
def test_the_papers_split_lists_its_cases_and_reports_each_class(tmp_path):
    table = make_synthetic_table((20, 20, 20), COLUMNS, effect=2, scan_count=2).assign(age=np.arange(120.0))
    result = pr.train(
        table,
        "label",
        "cyst-subtype",
        tmp_path,
        selector="none",
        classifier="svm-linear",
        predictors=["age"],
        **OPTIONS,
    )
    cases = pd.read_csv(tmp_path / "holdout.csv").merge(table)
    assert cases.groupby("patient_id")["set"].nunique().max() == 1
    holdout = result.metrics["holdout"]
    for name, performance in {"holdout": holdout, "training": holdout["training"]}.items():
        rows = cases[cases["set"] == name]
        assert performance["confusion"] == confusion_matrix(rows["prediction"], rows["truth"]).tolist()
        assert performance["auc"] == pytest.approx(
            roc_auc_score(rows["truth"], rows[["p_a", "p_b", "p_c"]], multi_class="ovr")
        )
    assert holdout["characteristics"][0]["cells"] == ["60", "42", "18"]
    assert [row["name"] for row in holdout["characteristics"] if row["p"] is not None] == ["label", "age"]
    (section,) = (
        text for text in result.report.read_text("utf-8").split("<details") if "70/30 split</h2>" in text
    )
    assert all(
        text in section for text in ("<img", "Truly a", "Precision", "Recall", "F1", "Training against")
    )


def test_a_patient_is_never_in_both_sets(table):
    table.loc[59, "patient_id"] = table["patient_id"][0]
    with raises_code("patient_in_both_sets", "c059"):
        pr.train(table, "label", holdout="set")
    metrics = pr.train(table, "label", holdout="scan_date", holdout_from="2021-02-16", **OPTIONS).metrics
    assert (metrics["cases"], metrics["holdout"]["cases"]) == (40, 19)
    assert metrics["exclusions"] == {"being later scans of training patients": 1}


@pytest.mark.slow
def test_a_holdout_of_one_class_has_no_auc(table, tmp_path):
    table["test"] = (table["label"] == "high") & (table.index < 12)
    holdout = pr.train(table, "label", out=tmp_path, holdout="test", **OPTIONS).metrics["holdout"]
    assert (holdout["auc"], holdout["specificity"]) == (None, None)
    assert holdout["sensitivity"] > 0.5


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"holdout": "vendor"}, "holdout_values_required"),
        ({"holdout": "is_training"}, "holdout_values_required"),
        ({"holdout_values": "C"}, "missing_input"),
        ({"holdout": "vendor", "holdout_values": "E"}, "unknown_name"),
        ({"holdout": "vendor", "holdout_values": list("ABCD")}, "empty_partition"),
        ({"holdout": "scan_date", "holdout_from": "2030-01-01"}, "empty_partition"),
        ({"holdout": "scan_date", "holdout_from": "03/04/2021"}, "invalid_date"),
        (
            {"holdout": "scan_date", "holdout_from": "2021-01-01", "holdout_values": "x"},
            "conflicting_options",
        ),
        ({"holdout": "incomplete"}, "missing_input"),
        ({"holdout": "set", "site": "vendor", "combat": True}, "unseen_site"),
    ],
)
def test_an_unclear_holdout_is_rejected(table, options, code):
    table = table.assign(is_training=[1, 1, 0] * 20, incomplete=["train", "test", ""] * 20)
    with raises_code(code):
        pr.train(table, "label", **options)
