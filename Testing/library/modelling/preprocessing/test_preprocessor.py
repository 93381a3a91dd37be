"""Encoding, imputation, scaling and ComBat."""

import numpy as np
import pandas as pd
import pytest

from PancreasRadiomicsLib.estimators import ComBat, Preprocessor
from support.feature_tables import MATRIX_COLUMNS, make_matrix
from support.input_errors import raises_code

TRAINING_TABLE = pd.DataFrame({"age": [1.0, 3, 8, np.nan], "sex": ["F", "M", "M", None], "constant": 2.0})
NEW_TABLE = pd.DataFrame({"age": [np.nan, 1000], "sex": [None, "F"], "constant": 5.0})


def test_imputed_values_and_scales_come_from_the_training_rows_alone():
    result = Preprocessor().fit(TRAINING_TABLE).transform(NEW_TABLE)
    imputed = np.array([1, 3, 8, 3])
    assert result.columns.tolist() == ["age", "sex = M"]
    assert result["age"].tolist() == pytest.approx((np.array([3, 1000]) - imputed.mean()) / imputed.std())
    assert result["sex = M"].tolist() == pytest.approx([3**-0.5, -(3**0.5)])


def test_passthrough_only_encodes_categories():
    result = Preprocessor(passthrough=True).fit(TRAINING_TABLE).transform(NEW_TABLE)
    np.testing.assert_array_equal(result, [[np.nan, 5, np.nan], [1000, 5, 0]])
    assert (
        Preprocessor(passthrough=True, encode=False).fit(TRAINING_TABLE).transform(NEW_TABLE)["sex"][1] == "F"
    )


def test_features_that_are_equal_by_definition_are_kept_once_in_each_region():
    names = [
        f"{region}_original_lbp_L{number}"
        for region in ("lesion", "parenchyma")
        for number in (60, 2, 1, 113)
    ]
    table = pd.DataFrame(np.random.default_rng(0).random((5, 8)), columns=names)
    assert Preprocessor().fit(table).get_feature_names_out().tolist() == [*names[:2], *names[4:6]]


@pytest.mark.parametrize(
    "transformer", [Preprocessor("site"), ComBat("site")], ids=["Preprocessor", "ComBat"]
)
def test_combat_removes_a_sites_shift_and_scale_from_new_cases(transformer):
    def make_cohort(seed):
        table, _ = make_matrix(seed, row_count=600, effect=0)
        table.iloc[300:] = 3 * table.iloc[300:] + 5
        return table.assign(site=np.repeat(["a", "b"], 300))

    result = transformer.fit(make_cohort(0)).transform(make_cohort(1))
    assert result.columns.tolist() == MATRIX_COLUMNS
    first, second = np.split(result.to_numpy(), 2)
    assert first.mean() == pytest.approx(second.mean(), abs=0.08 * first.std())
    assert first.std() == pytest.approx(second.std(), rel=0.06)


def test_combat_equals_the_reference_implementation():
    """The expected values come from neuroCombat 0.2.12, by Fortin."""
    x = np.sin(np.arange(48.0) ** 2).reshape(12, 4) * [1, 2, 3, 4]
    x[5:] = x[5:] * [2, 1, 0.5, 3] + [1, 0, -2, 4]
    actual = ComBat(site=4).fit_transform(np.column_stack([x, np.repeat([0, 1], [5, 7])]))
    expected = [[0.3565, 2.1932, -2.4505, 4.9296], [1.8795, 1.5314, -3.2311, -1.8372]]
    assert actual[[0, 11]] == pytest.approx(np.array(expected), abs=1e-3)


@pytest.mark.parametrize("site", ["new", "small", None])
def test_combat_rejects_a_site_without_a_correction(site):
    table = make_matrix(row_count=22)[0].assign(site=["a", "b"] * 10 + ["small"] * 2)
    with raises_code("unseen_site"):
        ComBat("site").fit(table).transform(table[:1].assign(site=site))
