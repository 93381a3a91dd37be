"""Labels, identifiers and clinical data as people type them."""

import numpy as np
import pandas as pd
import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.cohort.case_entry import EXCLUDED_MESSAGE
from PancreasRadiomicsLib.modelling.preprocessing.screening import screen_predictors
from support.feature_tables import QUICK_OPTIONS, build_dataset, get_recipe_columns, make_synthetic_table
from support.input_errors import raises_code

COLUMNS = get_recipe_columns("logistic", 6)


@pytest.fixture
def table():
    return make_synthetic_table((14, 10), COLUMNS, effect=2)


def test_only_features_and_named_columns_are_predictors(table):
    other_columns = ["acq_slice_mm", "diagnostics_Mask_Hash", "age", "original_diagnosis_code", "log_ca19_9"]
    table = table.assign(stage=table["label"], **dict.fromkeys(other_columns, np.arange(24)))
    dataset = build_dataset(table, predictors=["Age"])
    assert list(dataset.table) == [*COLUMNS, "age"]
    assert list(dataset.acquisition) == ["acq_slice_mm"]
    assert dataset.notes == ()


def test_delta_features_are_ordinary_features(table):
    table = table.rename(columns={name: f"delta_{name}" for name in COLUMNS})
    result = pr.train(table, "label", **QUICK_OPTIONS)
    assert result.metrics["selected"] == [f"delta_{name}" for name in COLUMNS]
    assert result.model.predict_proba(table).shape == (24, 2)


def test_columns_that_are_nearly_named_like_features_are_pointed_out(table):
    names = ["Gland Wavelet Llh Glcm Joint Energy", "tumour_original_shape_Flatness"]
    (note,) = build_dataset(
        table.assign(**dict.fromkeys([*names, "diagnostics_Mask-original_Size"], 1.5))
    ).notes
    assert f"not taken as features (2): {', '.join(names)};" in note


def test_clinical_rows_are_joined_by_identifier_with_misses_and_duplicates_reported(table):
    clinical = table[["case_id", "label"]].assign(age=np.arange(24.0))
    unmatched = pd.DataFrame({"case_id": ["c099"], "label": ["low"], "age": [1.0]})
    clinical = pd.concat([clinical.iloc[:0:-1], clinical.iloc[[5]], unmatched])
    dataset = build_dataset(table.drop(columns="label"), clinical, predictors=["age"])
    assert dataset.table["age"].tolist() == list(range(1, 24))
    assert [dataset.classes[index] for index in dataset.y] == table["label"].tolist()[1:]
    for text in (
        "no row in the clinical table (1): c000",
        "clinical table (1): c005",
        "match no case (1): c099",
    ):
        assert text in "\n".join(dataset.notes)


def test_an_unmatched_row_is_numbered_if_its_identifier_could_be_a_name(table):
    clinical = pd.DataFrame({"case_id": [*table["case_id"], "Ann Smith", "1950-03-04"]})
    assert "match no case (2): row 26, row 27." in build_dataset(table, clinical).notes[0]


@pytest.mark.parametrize(
    ("name", "cells", "code"),
    [
        ("DOB", [18000 + 100 * number for number in range(24)], "identifying_column"),
        ("Date of birth", [1.0 * number for number in range(24)], "identifying_column"),
        ("geboren", [19500101 + 10000 * number for number in range(24)], "identifying_column"),
        ("Geburtsdatum", [f"0{1 + number // 6}.02.1950" for number in range(24)], "identifying_column"),
        ("scanned", [f"2021-03-0{1 + number // 6}" for number in range(24)], "identifying_column"),
        ("who", [f"Name{number // 3}" for number in range(24)], "too_many_categories"),
    ],
)
@pytest.mark.parametrize("option", ["predictors", "site"])
def test_names_and_birth_dates_cannot_be_predictors_or_sites(table, name, cells, code, option):
    table = table.assign(**{name: cells}, patient_id=[f"p{number // 3}" for number in range(24)])
    with raises_code(code):
        build_dataset(table, **{option: [name] if option == "predictors" else name})


def test_duplicates_that_disagree_are_rejected_by_name(table):
    clinical = pd.DataFrame({"case_id": ["c001", "c002", "c001"], "age": [50, 60, 70]})
    with raises_code("conflicting_values", "Case c001 has different values of 'age' in duplicate rows"):
        build_dataset(table, clinical, predictors=["age"])


def test_a_spreadsheet_with_a_title_decimal_commas_and_lost_zeros_joins_by_patient(tmp_path):
    table = make_synthetic_table((6, 6), COLUMNS, scan_count=2)
    table["patient_id"] = [f"{row // 2:03d}" for row in range(24)]
    rows = [f"{n};{n},5;{'M' if n % 3 else 'f'}{'ale' * (n == 1)};{'+-'[n % 2]}" for n in range(12)]
    (tmp_path / "c.csv").write_text(
        "\n".join(["A cohort", "", "Patient ID;CEA;Sex;Pain", *rows]), "utf-8-sig"
    )
    dataset = build_dataset(table, tmp_path / "c.csv", predictors=["cea", "sex", "pain"])
    assert dataset.table["CEA"].tolist() == [row // 2 + 0.5 for row in range(24)]
    assert set(dataset.table["Sex"]) == {"M", "f"}
    assert set(dataset.table["Pain"]) == {"yes", "no"}


def test_censored_values_are_numbers_and_are_reported(table):
    dataset = build_dataset(table.assign(ca19_9=["<37", "<37", "120"] * 8), predictors=["ca19_9"])
    assert set(dataset.table["ca19_9"]) == {18.5, 120}
    assert "Censored values in column 'ca19_9': 16 of 24" in dataset.notes[0]


@pytest.mark.parametrize(
    ("cells", "positive", "classes"),
    [
        (["1", "1.0", "0"], None, ("0", "1")),
        (["1.0", "0.0", "0.0"], None, ("0", "1")),
        (["-1", "1", "1"], None, ("-1", "1")),
        ([True, False, True], None, ("False", "True")),
        (["1", "2", "2"], 1, ("2", "1")),
        (["Yes", "yes", "0"], "1", ("0", "Yes")),
        (["High-risk", "high risk", "low_risk"], None, ("low_risk", "High-risk")),
        (["PDAC", "pdac ", "non-PDAC"], None, ("non-PDAC", "PDAC")),
        (["benign", "malignant", "malignant"], None, ("benign", "malignant")),
        (["AIP", "PDAC", "PDAC"], "aip", ("PDAC", "AIP")),
        (["SCA", "MCN", "IPMN"], None, ("IPMN", "MCN", "SCA")),
        (["SCA", "MCN", "IPMN"], "MCN", ("not MCN", "MCN")),
        (["LGD", "HGD", "Invasive"], ["invasive", "HGD"], ("LGD", "HGD or Invasive")),
    ],
)
def test_the_positive_class_comes_second(table, cells, positive, classes):
    assert build_dataset(table.assign(label=cells * 8), positive=positive).classes == classes


@pytest.mark.parametrize(
    "values",
    [
        ("adenocarcinoma", "pancreatitis"),
        ("high-grade dysplasia", "low-grade dysplasia"),
        ("1", "2"),
        ("AIP", "PDAC"),
        ("AIP", "other"),
        ("survivor", "non-survivor"),
        ("benign", "non-benign"),
        ("cancer", "malignant"),
    ],
)
def test_the_positive_class_is_never_guessed(table, values):
    with raises_code("positive_class_required"):
        build_dataset(table.assign(label=[*values, values[0]] * 8))


def test_merged_values_are_stated(table):
    dataset = build_dataset(table.assign(label=["high", "low", "pending"] * 8), positive="high")
    assert dataset.y.tolist() == [1, 0, 0] * 8
    assert dataset.notes == ("'not high' comprises low, pending.",)


def test_a_column_of_yes_no_and_digits_holds_two_categories(table):
    dataset = build_dataset(table.assign(pain=["1", "0", "0", "1.0", "Yes", "0"] * 4), predictors=["pain"])
    assert dataset.table["pain"].tolist() == ["1", "0", "0", "1", "1", "0"] * 4


def test_typography_makes_no_new_category(table):
    spellings = ["St Zo\xeb's"] * 2 + ["St. Zoe\u0308\u2019s", "\uff33t Zo\xeb's.", "1.5 T", "15 T"]
    dataset = build_dataset(table.assign(site=spellings * 4), site="site")
    assert set(dataset.table["site"]) == {"St Zo\xeb's", "1.5 T", "15 T"}


def test_excluded_cases_are_counted_and_named(table):
    table["error"] = ["The mask is empty.", "", "", EXCLUDED_MESSAGE] + [""] * 20
    table.loc[1, "label"] = "N/A"
    table.loc[2, COLUMNS] = np.nan
    dataset = build_dataset(table)
    assert dataset.case_ids == table["case_id"].tolist()[4:]
    assert dataset.exclusions == {
        "rejection at mask review": 1,
        "a failed extraction": 2,
        "having no label": 1,
    }
    assert "a failed extraction (2): c000, c002" in dataset.notes[1]


def test_a_case_whose_score_would_be_withheld_is_not_trained_on(table):
    table["quality_warnings"] = ["not_hu", "air (lesion)", "thick_slices"] + [""] * 21
    dataset = build_dataset(table)
    assert dataset.exclusions == {"the quality warning not_hu": 1}  # The features are those of the gland.
    assert "air (1: c001); thick_slices (1: c002)" in dataset.notes[-1]
    assert build_dataset(table, allow={"not_hu"}).exclusions == {}


def test_a_case_with_many_missing_features_is_named(table):
    table.loc[5, COLUMNS[:4]] = np.nan
    (note,) = screen_predictors(build_dataset(table))
    assert "c005 (4)" in note


def test_combat_excludes_the_cases_that_it_cannot_correct(table):
    table["site"] = ["a", "b"] * 10 + ["c", "c", "", "a"]
    assert build_dataset(table, site="site", combat=True).case_ids == [*table["case_id"][:20], "c023"]
    with raises_code("too_few_sites"):
        build_dataset(table.assign(site="a"), site="site", combat=True)


def test_features_that_are_measured_in_one_class_only_do_not_reveal_it():
    table = make_synthetic_table((40, 60), COLUMNS)
    lesion_columns = [
        f"lesion_original_{name}" for name in ("firstorder_Mean", "firstorder_Range", "shape_MeshVolume")
    ]
    table[lesion_columns] = np.random.default_rng(1).normal(size=(100, 3))
    table.loc[table["label"] == "low", lesion_columns] = np.nan
    actual = pr.train(table, "label", **QUICK_OPTIONS)
    expected = pr.train(table.drop(columns=lesion_columns), "label", **QUICK_OPTIONS)
    assert actual.predictions == expected.predictions
    assert actual.metrics["baselines"] == expected.metrics["baselines"]
    assert "missing in over half of a class (3)" in actual.summary


def test_a_predictor_that_restates_the_label_is_pointed_out(table):
    is_high = table["label"] == "high"
    table = table.assign(
        grade=np.where(is_high, "HGD", "LGD"), stage=is_high * 2.0 + np.arange(24) % 2, age=range(24)
    )
    notes = screen_predictors(build_dataset(table, predictors=["grade", "stage", "age"]))
    assert [note.split()[0] for note in notes if "alone separates" in note] == ["'grade'", "'stage'"]


@pytest.mark.parametrize(
    ("options", "code", "pattern"),
    [
        ({"label": "lable"}, "unknown_name", "did you mean 'label'"),
        ({"label": "age"}, "limit_exceeded", "24 different values"),
        ({"positive": "hihg"}, "unknown_name", "did you mean 'high'"),
        ({"positive": ["high", "low"]}, "single_class", "one class only"),
        ({"predictors": ["label"]}, "invalid_predictor", "cannot be a predictor"),
        ({"predictors": ["name"]}, "too_many_categories", "24 different values"),
        ({"predictors": ["igg4"]}, "informative_missingness", "100% of class 'low' but 0% of class 'high'"),
        ({"predictors": ["blank"]}, "empty_predictor", "empty in every case"),
        ({"readers": ["reader"]}, "unknown_class", "'unsure'"),
        ({"clinical": pd.DataFrame({"case_id": ["other"]})}, "no_matching_rows", "No case_id"),
    ],
)
def test_unusable_columns_are_rejected_without_showing_names(table, options, code, pattern):
    table = table.assign(
        age=range(24), name=[f"Name{number}" for number in range(24)], blank="", reader="unsure"
    )
    table["igg4"] = table["age"].where(table["label"] == "high")
    with raises_code(code, pattern) as caught:
        screen_predictors(build_dataset(table, **options))
    assert "Name1" not in str(caught.value)
