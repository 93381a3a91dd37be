"""Assigning rows to patients, and stopping where rows look like repeats of unidentified patients."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from PancreasRadiomicsLib.workflows.training.repeat_detection import (
    find_repeated_identifiers,
    find_similar_rows,
)
from support.feature_tables import build_dataset, get_recipe_columns, make_synthetic_table
from support.input_errors import raises_code

COLUMNS = get_recipe_columns("logistic", 8)
PATIENTS = np.arange(24).repeat(2)


@pytest.fixture
def table():
    """Two scans of each of 24 patients. Neither their features nor their identifiers show that."""
    table = make_synthetic_table((12, 12), COLUMNS, scan_count=2).drop(columns="patient_id")
    table[COLUMNS] = np.random.default_rng(0).normal(size=(48, len(COLUMNS)))
    return table


def assert_paired(dataset):
    assert len(set(dataset.patients)) == 24
    assert (dataset.patients[::2] == dataset.patients[1::2]).all()


@pytest.mark.parametrize("column", ["Subject", "MRN", "patient no"])
def test_an_evident_patient_column_keeps_scans_together(table, column):
    dataset = build_dataset(table.assign(**{column: PATIENTS}, patient=["yes", "no"] * 24))
    assert_paired(dataset)
    assert f"'{column}'" in dataset.notes[0]


def test_a_second_scan_may_name_the_first_as_its_patient(table):
    table = table.assign(case_id=[f"{row:03d}" for row in range(48)], patient_id=[""] * 47 + ["007"])
    patients = build_dataset(table).patients
    assert patients[7] == patients[47]
    assert len(set(patients)) == 47


def test_patients_are_found_in_the_clinical_table(table):
    assert_paired(build_dataset(table, table[["case_id"]].assign(patient_id=PATIENTS)))


def test_identical_features_are_one_patient(table):
    table[COLUMNS] = table[COLUMNS].to_numpy()[PATIENTS]
    assert_paired(build_dataset(table))


def test_the_lesions_of_a_case_are_one_patient_and_join_by_case_or_by_lesion(table):
    table = table.assign(case_id=[f"c{patient}" for patient in PATIENTS], lesion_id=[1, 2] * 24)
    by_case = table[["case_id", "label"]].drop_duplicates()
    assert_paired(build_dataset(table.drop(columns="label"), by_case))
    by_lesion = table[["case_id", "lesion_id"]].assign(label=["low", "high"] * 24)[::-1]
    dataset = build_dataset(table.drop(columns="label"), by_lesion)
    assert_paired(dataset)
    assert dataset.y.tolist() == [0, 1] * 24
    shared_patients = by_case.assign(patient_id=[f"p{patient // 2}" for patient in range(24)])
    assert len(set(build_dataset(table, shared_patients).patients)) == 12


@pytest.mark.parametrize("column", ["Hospital number", "Name", "Fallnummer", "\u75c5\u5386\u53f7"])
def test_another_column_that_repeats_with_the_class_stops_training_until_it_is_named(table, column):
    table[column] = [f"H{7919 * patient % 1000}" for patient in PATIENTS]
    with raises_code("repeated_patients", "c000 and c001") as caught:
        build_dataset(table)
    assert caught.value.value == column
    assert "H0" not in str(caught.value)
    assert_paired(build_dataset(table, patient=column))
    assert len(set(build_dataset(table, patient="case_id").patients)) == 48


@pytest.mark.parametrize(
    "pattern",
    [
        "p{0:02d}_scan{1}",
        "{0}_0000{1}",
        "P{0:03d}{2}",
        "ID{0}-v{1}",
        "sub-{0}_ses-{1}",
        "{3} 202{1}-01-05",
        "{3}_{4}",
    ],
)
def test_identifiers_with_a_visit_suffix_stop_training(table, pattern):
    table["case_id"] = [
        pattern.format(patient, row % 2, "ab"[row % 2], chr(65 + patient) * 3, ("pre", "post")[row % 2])
        for row, patient in enumerate(PATIENTS)
    ]
    with raises_code("repeated_patients", "suffix"):
        build_dataset(table)
    assert_paired(build_dataset(table.assign(patient_id=PATIENTS)))


@pytest.mark.parametrize(
    ("scan_count", "noise_std", "column_count"), [(2, 0.05, 8), (3, 0.3, 60), (6, 0.1, 30)]
)
def test_similar_features_stop_training(scan_count, noise_std, column_count):
    columns = get_recipe_columns("logistic", column_count)
    table = make_synthetic_table((15, 15), columns, scan_count=scan_count).drop(columns="patient_id")
    table[columns] += np.random.default_rng(0).normal(0, noise_std, table[columns].shape)
    with raises_code("repeated_patients", "nearly identical"):
        build_dataset(table)


@pytest.mark.parametrize(
    "pattern", ["case{0}", "site{1}_{0:03d}", "{0}", "TCGA-{1}-{0:04d}", "2021_{0}", "CT {0}"]
)
def test_an_ordinary_table_needs_no_statement_about_patients(pattern):
    table = make_synthetic_table((40, 30), COLUMNS, effect=3).drop(columns="patient_id")
    rng = np.random.default_rng(0)
    is_high = table["label"] == "high"
    table["case_id"] = [pattern.format(row, row % 7) for row in range(70)]
    table["age"] = rng.integers(50, 80, 70)
    table["size_mm"] = rng.integers(10, 30, 70) + 20 * is_high
    table["hospital_id"] = rng.integers(8, size=70)
    table["year"] = rng.integers(2008, 2020, 70)
    assert len(set(build_dataset(table).patients)) == 70


@pytest.mark.parametrize("row_count", [12, 30, 200])
@pytest.mark.parametrize("dimension", [1, 2, 5, 40])
def test_independent_rows_are_not_taken_for_repeats(row_count, dimension):
    y = np.arange(row_count) % 2
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(row_count, dimension)) @ rng.normal(size=(dimension, 40)) + seed * y[:, None]
        assert find_similar_rows(np.exp(x / 5) + rng.normal(0, 0.01, x.shape), y) is None


@pytest.mark.slow
def test_real_features_are_independent_in_any_subset_until_scans_are_repeated(data):
    table = pd.read_csv(data / "pdac-feature-table" / "features.csv").drop_duplicates("patient_id")
    x = table.filter(regex="^original_").to_numpy()
    y = (table["diagnosis"] == "PDAC").to_numpy(int)
    rng = np.random.default_rng(0)
    for row_count in (60, 100, 300, len(x)):
        for _ in range(5):
            rows = rng.permutation(len(x))[:row_count]
            assert find_similar_rows(x[rows], y[rows]) is None
    rows = np.concatenate([np.arange(200), np.arange(30)])
    noise = 0.1 * stats.iqr(x, axis=0) * rng.normal(size=x[rows].shape)
    assert find_similar_rows(x[rows] + noise, y[rows])


def test_a_named_patient_column_must_be_complete(table):
    with raises_code("missing_identifier", "c000"):
        build_dataset(table.assign(chart=["", *PATIENTS[1:]]), patient="chart")


@pytest.mark.parametrize("pattern", ["case-{:08x}", "{:08x}", "{:08x}-4e38", "{:d}"])
@pytest.mark.parametrize("case_count", [12, 24, 100])
def test_hashes_are_not_taken_for_visits(pattern, case_count):
    for seed in range(50):
        rng = np.random.default_rng(seed)
        case_ids = [pattern.format(number) for number in rng.integers(2**32, size=case_count)]
        assert find_repeated_identifiers(case_ids, (rng.random(case_count) < 0.3).astype(int)) is None
