"""`validate`, and the other commands that apply a trained model."""

import html
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special
from sklearn.metrics import roc_auc_score

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.phantoms import make_phantom, write_phantom
from PancreasRadiomicsLib.modelling.serialization.model_file import list_bundled_models
from support.feature_tables import QUICK_OPTIONS
from support.input_errors import raises_code
from support.study_files import (
    COLUMNS,
    PROTOCOL,
    PROTOCOL_SETTINGS,
    SIGNAL_COLUMN,
    get_study_paths,
    read_directory,
    read_study,
    run_command,
    write_study,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def new_table(tmp_path):
    write_study(tmp_path, 1)
    return read_study(tmp_path)


def test_the_saved_model_is_applied_unchanged(model_directory, tmp_path):
    options = write_study(tmp_path, 1) | {"model": model_directory / "model.json"}
    assert (
        run_command("validate", **options, label="label", site="site", readers="reader", out=tmp_path / "v")
        == 0
    )
    assert run_command("predict", **options, out=tmp_path / "p.csv") == 0
    metrics = json.loads((tmp_path / "v" / "metrics.json").read_text("utf-8"))
    table = read_study(tmp_path)
    predictions = pd.read_csv(tmp_path / "p.csv")
    assert metrics["auc"] == pytest.approx(roc_auc_score(table["label"] == "high", predictions["p_high"]))
    assert metrics["accuracy"] == pytest.approx(np.mean(predictions["prediction"] == table["label"]))
    assert metrics["readers"]["reader"]["accuracy"] == pytest.approx(
        np.mean(table["reader"] == table["label"])
    )
    assert len(metrics["by_site"]) == 2
    assert "training data" not in " ".join(metrics["notes"])
    assert not (tmp_path / "v" / "model.json").exists()


def test_the_baselines_travel_in_the_shared_file_and_are_not_refitted(model_directory, new_table, tmp_path):
    shared_file = shutil.copy(model_directory / "model.json", tmp_path / "shared.json")
    result = pr.validate(new_table, "label", shared_file)
    training_table = read_study(model_directory.parent)
    clinical_model = pr.train(
        training_table, "label", predictors=["age", "sex"], save_model="Clinical only", repeats=1
    ).model
    for title, model in {
        "Clinical only": clinical_model,
        "Radiomics only": pr.train(training_table, "label", repeats=1).model,
    }.items():
        expected = pr.validate(new_table, "label", model).metrics["curves"]["high"]
        assert result.metrics["baselines"][title]["curves"]["high"] == expected
    assert list(result.metrics["baselines"]) == ["Clinical only", "Radiomics only", "Volume only"]
    assert "training cases could not be recognised" in result.summary


def test_the_cohort_is_compared_with_the_training_cohort(model_directory, new_table):
    result = pr.validate(new_table.assign(age=new_table["age"] + 15), "label", model_directory)
    ages = [read_study(model_directory.parent)["age"], new_table["age"] + 15]
    expected = (ages[1].mean() - ages[0].mean()) / np.sqrt((ages[0].var() + ages[1].var()) / 2)
    largest, *others = result.metrics["cohort_shift"]
    assert (largest["column"], largest["standardized_difference"]) == (
        "age",
        pytest.approx(expected, abs=0.002),
    )
    assert {"class = high", "sex = F", "acq_kvp", *COLUMNS} <= {shift["column"] for shift in others}
    assert "variables: age." in result.summary


def test_failed_calibration_is_stated_and_recalibration_makes_a_new_model(model_directory, tmp_path):
    write_study(tmp_path, 1, sizes=(180, 120))
    table = read_study(tmp_path)
    assert not [
        text for text in pr.validate(table, "label", model_directory).warnings if "times as often" in text
    ]
    table[SIGNAL_COLUMN] -= 2500
    result = pr.validate(table, "label", model_directory, tmp_path / "v", recalibrate=True)
    (warning,) = (text for text in result.warnings if text.startswith("Calibration has failed"))
    assert "times as often as predicted" in warning
    assert (
        html.escape(warning).replace("&#x27;", "&#39;")
        in result.report.read_text("utf-8").split("<details")[0]
    )

    original = pd.DataFrame(result.predictions)
    design = sm.add_constant(special.logit(original["p_high"]))
    expected = sm.Logit(table["label"] == "high", design).fit(disp=0).predict()
    recalibrated = pr.predict(table, model=tmp_path / "v").to_frame()
    assert recalibrated["p_high"].tolist() == pytest.approx(expected, abs=1e-4)
    assert recalibrated["prediction"].tolist() == original["prediction"].tolist()
    assert "Recalibrated on 300 cases" in result.recalibrated_model.card.derived_from
    assert pr.validate(table, "label", tmp_path / "v").kind == "Apparent"
    with raises_code("cannot_recalibrate"):
        pr.validate(table, "label", tmp_path / "v", recalibrate=True)


def test_other_label_spellings_need_positive_which_cannot_reverse_the_classes(model_directory, new_table):
    expected = pr.validate(new_table, "label", model_directory).auc
    with raises_code("positive_class_reversed", "'low' is its other class"):
        pr.validate(new_table, "label", model_directory, positive="low")
    new_table["label"] = np.where(new_table["label"] == "high", np.resize(["HGD", "Invasive"], 60), "LGD")
    with raises_code("unknown_class", "which values mean high"):
        pr.validate(new_table, "label", model_directory)
    result = pr.validate(new_table, "label", model_directory, positive=["HGD", "Invasive"])
    assert result.auc == expected
    assert "'high' comprises HGD, Invasive" in result.summary


def test_a_model_remembers_the_values_of_its_positive_class(model_directory, new_table):
    def split_grades(table):
        return table.assign(
            label=np.where(table["label"] == "high", np.resize(["HGD", "Invasive"], 60), "LGD")
        )

    table = split_grades(read_study(model_directory.parent))
    model = pr.train(table, "label", positive=["HGD", "Invasive"], **QUICK_OPTIONS).model
    assert pr.validate(split_grades(new_table), "label", model).metrics["classes"] == {
        "LGD": 36,
        "HGD or Invasive": 24,
    }


def test_training_cases_are_recognised_after_rounding_and_with_a_further_feature(model_directory):
    table = read_study(model_directory.parent).assign(lesion_original_glcm_Idn=0.5)
    table[COLUMNS] = table[COLUMNS].map("{:.9g}".format)
    result = pr.validate(table, "label", model_directory)
    assert result.summary.startswith("Apparent AUC")
    assert "60 of 60 cases were in the model's training data" in result.summary


def test_training_cases_are_excluded_and_unscored_cases_count_as_failed(
    model_directory, new_table, tmp_path, capsys
):
    training_rows = read_study(model_directory.parent).head(20)
    new_table.loc[0, "sex"] = "other"
    combined = pd.concat([new_table, training_rows.assign(case_id=[f"t{row}" for row in range(20)])])
    combined[combined.columns[::-1]].to_csv(tmp_path / "combined.csv", index=False)
    assert (
        run_command(
            "validate",
            features=tmp_path / "combined.csv",
            label="label",
            model=model_directory,
            out=tmp_path / "v",
        )
        == 1
    )
    assert "Case c000" in capsys.readouterr().err
    metrics = json.loads((tmp_path / "v" / "metrics.json").read_text("utf-8"))
    assert metrics["exclusions"] == {"getting no score": 1, "being in the model's training data": 20}
    assert not metrics["apparent"]
    assert metrics["auc"] == pr.validate(new_table, "label", model_directory).auc


def test_a_combat_model_is_not_validated_at_an_unseen_site_unless_allowed(model_directory, new_table):
    model = pr.train(
        read_study(model_directory.parent), "label", site="site", combat=True, **QUICK_OPTIONS
    ).model
    with raises_code("unseen_site"):
        pr.validate(new_table.assign(site="east"), "label", model)
    assert (
        pr.validate(new_table.assign(site="east"), "label", model, allow="unseen_site").metrics["cases"] == 60
    )


@pytest.mark.parametrize(("command", "options"), [("predict", {}), ("validate", {"label": "label"})])
@pytest.mark.parametrize(
    "fault", ["whose settings differ", "needs the clinical values age, sex", "model file"]
)
def test_other_protocols_missing_inputs_and_truncated_models_are_rejected(
    model_directory, tmp_path, capsys, command, options, fault
):
    other_protocol = pr.Protocol.from_dict(PROTOCOL_SETTINGS | {"texture": {"bin_width": 10}})
    paths = write_study(tmp_path, 1, other_protocol if "differ" in fault else PROTOCOL)
    text = (model_directory / "model.json").read_text("utf-8")
    (tmp_path / "model.json").write_text(text[:900] if "file" in fault else text, "utf-8")
    if "clinical" in fault:
        pd.read_csv(paths["clinical"])[["case_id", "label"]].to_csv(paths["clinical"], index=False)
    assert (
        run_command(command, **paths, **options, model=tmp_path / "model.json", out=tmp_path / "out.csv") == 2
    )
    assert fault in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(("overwrite", "code"), [(False, "output_exists"), (True, "output_is_input")])
def test_validation_never_replaces_the_training_run(model_directory, overwrite, code):
    expected = read_directory(model_directory)
    options = get_study_paths(model_directory.parent) | {"label": "label", "overwrite": overwrite}
    with raises_code(code):
        pr.validate(model=model_directory, out=model_directory, **options)
    assert read_directory(model_directory) == expected


def test_a_case_without_features_keeps_its_row_and_gets_no_score(model_directory, new_table):
    table = new_table.head(3).assign(sex=["female", "F", "X"])
    table.loc[1, COLUMNS] = np.nan
    predictions = pr.predict(table, model=model_directory).to_frame()
    assert predictions["p_high"].notna().tolist() == [True, False, False]
    assert "lesion" in predictions["error"].iloc[1]
    assert "F, M" in predictions["error"].iloc[2]
    assert predictions["derived_from"].str.contains("60 cases of 60 patients").all()


def test_images_a_case_list_and_python_give_the_score_of_the_models_own_protocol(model_directory, tmp_path):
    files = write_phantom(make_phantom(0, lesion="cyst", lesion_mm=26), tmp_path / "phantom")
    case = {"image": files["venous"], "segmentation": files["segmentation"]}
    clinical = {"age": 60, "sex": "F"}
    expected = pr.predict(pr.extract(**case, protocol=PROTOCOL), model_directory, clinical=clinical)
    assert (
        pr.predict(**case, model=model_directory, clinical=clinical).probabilities == expected.probabilities
    )
    options = {"model": model_directory, "perturb": []}
    assert (
        run_command(
            "predict",
            **case,
            **options,
            value=["age=60", "sex=F"],
            report=tmp_path / "r.html",
            out=tmp_path / "one.csv",
        )
        == 0
    )
    cases = pd.DataFrame({"case_id": ["007", "bad"], **case, **clinical})
    cases.assign(segmentation=[case["segmentation"], "absent.nrrd"]).to_csv(
        tmp_path / "cases.csv", index=False
    )
    assert (
        run_command(
            "predict",
            **options,
            cases=tmp_path / "cases.csv",
            clinical=tmp_path / "cases.csv",
            jobs=1,
            out=tmp_path / "many.csv",
        )
        == 1
    )
    for name in ("one.csv", "many.csv"):
        row = pd.read_csv(tmp_path / name).iloc[0]
        assert row["p_high"] == pytest.approx(expected.probabilities["high"], abs=1e-12)
        assert row["low_p_high"] < row["p_high"] < row["high_p_high"]
    page = (tmp_path / "r.html").read_text("utf-8")
    assert all(
        html.escape(text) in page for text in (expected.headline, expected.derived_from, "perturbations")
    )
    assert tmp_path.name not in page


def test_the_models_command_shows_the_card_and_saves_the_protocol(model_directory, tmp_path, capsys):
    assert run_command("models") == run_command("models", model_directory) == 0
    assert run_command("models", model_directory, save_protocol=tmp_path / "p.json") == 0
    output = capsys.readouterr().out
    assert all(text in output for text in (*list_bundled_models(), "Cross-validated AUC", "F or M", "CC0"))
    assert pr.load_protocol(tmp_path / "p.json").fingerprint == PROTOCOL.fingerprint


def test_a_baseline_whose_inputs_are_absent_is_noted(model_directory, new_table):
    table = read_study(model_directory.parent)
    model = pr.train(table, "label", predictors=["age"], save_model="Radiomics only", **QUICK_OPTIONS).model
    result = pr.validate(new_table.drop(columns="age"), "label", model)
    assert list(result.metrics["baselines"]) == ["Volume only"]
    assert "There is no 'Clinical only' row" in result.summary


def test_a_label_value_that_training_never_saw_is_not_assumed_negative(model_directory, new_table):
    table = read_study(model_directory.parent)
    table["label"] = np.where(table["label"] == "high", "HGD", np.resize(["LGD", "IGD"], 60))
    model = pr.train(table, "label", positive="HGD", **QUICK_OPTIONS).model
    new_table["label"] = np.where(new_table["label"] == "high", np.resize(["HGD", "High grade"], 60), "LGD")
    with raises_code("unknown_class", "High grade"):
        pr.validate(new_table, "label", model)
    assert pr.validate(new_table, "label", model, positive="High grade").metrics["classes"] == {
        "not HGD": 36,
        "HGD": 24,
    }
