"""Intraclass and concordance correlation, against published values and independent implementations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from PancreasRadiomicsLib.perturbation.agreement import (
    ICC_FORMS,
    FamilyMeasurements,
    RepeatedMeasurements,
    ccc,
    compute_agreement,
    icc,
)
from support.input_errors import raises_code

# Table 2 of Shrout and Fleiss, "Intraclass correlations: uses in assessing rater reliability".
RATINGS = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
MEASURES = (*ICC_FORMS, "CCC")


def sample_measurements(seed, cases=12, variants=3, features=4):
    rng = np.random.default_rng(seed)
    signal = rng.normal(0, 2, (cases, 1, features))
    bias = rng.normal(0, 0.7, (1, variants, features))
    return 50 + signal + bias + rng.normal(0, 1, (cases, variants, features))


@pytest.mark.parametrize(("form", "printed"), [("ICC(1,1)", 0.17), ("ICC(2,1)", 0.29), ("ICC(3,1)", 0.71)])
def test_shrout_and_fleiss_example(form, printed):
    assert icc(RATINGS, form).value == pytest.approx(printed, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(("cases", "variants"), [(5, 2), (12, 3), (40, 10)])
def test_iccs_and_intervals_equal_pingouin(cases, variants, monkeypatch):
    import pingouin

    for name in [name for name in pingouin.options if name.startswith("round.column.CI95")]:
        monkeypatch.setitem(pingouin.options, name, 12)
    values = sample_measurements(cases, cases, variants, 2)
    for feature in range(2):
        long = pd.DataFrame(values[..., feature]).reset_index().melt("index")
        expected = pingouin.intraclass_corr(long, "index", "variable", "value")
        intervals = expected.filter(like="CI95").iloc[:, 0]
        for row, form in enumerate(("ICC(1,1)", "ICC(2,1)", "ICC(3,1)")):
            actual = [array[feature] for array in icc(values, form)[:3]]
            assert actual == pytest.approx([expected["ICC"][row], *intervals[row]], abs=1e-9)


@given(st.integers(0, 999), st.integers(5, 40))
def test_ccc_equals_lins_definition(seed, cases):
    """One less the mean squared distance from the diagonal, over what unpaired readings would give."""
    x, y = sample_measurements(seed, cases, 2, 1)[..., 0].T
    expected = 1 - np.mean((x - y) ** 2) / np.mean((x[:, None] - y[None]) ** 2)
    assert ccc(np.c_[x, y]).value == pytest.approx(expected, abs=1e-12)


def test_ccc_equals_audmetric():
    audmetric = pytest.importorskip("audmetric")
    values = sample_measurements(0, 20, 2, 30)
    expected = [audmetric.concordance_cc(*values[..., feature].T) for feature in range(30)]
    np.testing.assert_allclose(ccc(values).value, expected, atol=1e-10)


def test_overall_ccc_pools_the_pairs():
    values = sample_measurements(3, 20, 4, 1)[..., 0]
    pairs = [(values[:, a], values[:, b]) for a in range(4) for b in range(a)]
    paired = sum(np.mean((x - y) ** 2) for x, y in pairs)
    unpaired = sum(np.mean((x[:, None] - y) ** 2) for x, y in pairs)
    assert ccc(values).value == pytest.approx(1 - paired / unpaired)


def test_ccc_interval_covers_the_true_value_as_often_as_it_says():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 1, (100, 1, 4000)) + rng.normal(0, 0.5, (100, 2, 4000))
    values[:, 1] += 0.8
    result = ccc(values)
    true_ccc = 2 / (2 * 1.25 + 0.8**2)
    assert np.mean((result.low < true_ccc) & (true_ccc < result.high)) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize("measure", MEASURES)
def test_constant_features_are_undefined_and_untouched_ones_perfect(measure):
    values = np.zeros((8, 2, 4))
    values[..., 1] = 0.1
    values[..., 2] = 1 + np.arange(8)[:, None] % 2 * 2e-16
    values[..., 3] = np.arange(8)[:, None] / 7
    result = np.array(compute_agreement(values, measure)[:3])
    assert np.isnan(result[:, :3]).all()
    assert (result[:, 3] == 1).all()


@pytest.mark.parametrize("measure", MEASURES)
def test_each_feature_uses_its_own_complete_cases(measure):
    values = sample_measurements(1, 8, 2, 3)
    values[2, 1, 0] = np.nan
    values[:4, 0, 1] = np.inf
    result = compute_agreement(values, measure)
    assert result.cases.tolist() == [7, 4, 8]
    expected = compute_agreement(np.delete(values[..., 0], 2, axis=0), measure)
    assert [array[0] for array in result[:3]] == pytest.approx([float(array) for array in expected[:3]])
    assert np.isnan(result.value[1])


@given(st.sampled_from(MEASURES), st.integers(-60, 60), st.floats(-1e6, 1e6))
def test_units_and_offsets_change_nothing(measure, exponent, offset):
    values = sample_measurements(2, variants=2)
    rescaled = compute_agreement((values + offset) * 10.0**exponent, measure)
    np.testing.assert_allclose(rescaled[:3], compute_agreement(values, measure)[:3], atol=1e-7)


def test_thresholds_are_exclusive_for_icc_and_inclusive_for_ccc():
    assert not FamilyMeasurements(np.empty(0), "ICC(2,1)", 0.75).is_stable(np.array(0.75))
    assert FamilyMeasurements(np.empty(0), "CCC", 0.6).is_stable(np.array(0.6))


def test_stable_set_needs_every_family_and_looks_only_at_the_cases_given():
    ids = [str(n) for n in range(12)]
    steady = np.tile(np.arange(12.0)[:, None, None], (1, 2, 2))
    unstable = steady.copy()
    unstable[6:, 1, 1] *= -1
    reader = FamilyMeasurements(np.full_like(steady, np.nan), "CCC", 0.6, optional=True)
    measurements = RepeatedMeasurements(
        ids,
        ["a", "b"],
        {"one": FamilyMeasurements(steady), "two": FamilyMeasurements(unstable), "reader": reader},
    )
    assert measurements.select_stable_features() == ["a"]
    assert measurements.select_stable_features([*ids[:6], "never repeated"]) == ["a", "b"]
    assert measurements.select_stable_features(ids[:4]) is None
    assert RepeatedMeasurements(ids, ["a", "b"], {"reader": reader}).select_stable_features() is None
    assert (
        RepeatedMeasurements(
            ids, ["a", "b"], {"one": FamilyMeasurements(steady), "emptied": FamilyMeasurements(reader.values)}
        ).select_stable_features()
        == []
    )


def test_unknown_form_is_rejected():
    with raises_code("unknown_name"):
        icc(RATINGS, "ICC(2,k)")
