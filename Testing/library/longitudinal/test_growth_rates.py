"""Diameters between slices, rates, and their intervals."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from PancreasRadiomicsLib.longitudinal.diameter_estimation import estimate_longest_diameter
from PancreasRadiomicsLib.longitudinal.rates import fit_doubling_time, fit_length_change
from PancreasRadiomicsLib.longitudinal.result import Change, select_fastest_change
from support.synthetic_visits import Cyst, sample_lobes


def rasterize_cyst(cyst, spacing, rng):
    half_counts = np.ceil(0.7 * cyst.diameter_mm / np.array(spacing))
    axes = [
        (np.arange(-count, count + 1) + rng.random()) * step
        for count, step in zip(half_counts, spacing, strict=True)
    ]
    return cyst.contains(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1))


@pytest.mark.parametrize(
    ("shape", "spacing"),
    [
        ("sphere", (5, 0.75, 0.75)),
        ("ellipsoid", (5, 0.75, 0.75)),
        ("ellipsoid", (0.75, 5, 0.75)),
        ("ellipsoid", (2.5, 0.75, 0.75)),
        ("lobulated", (2.5, 0.75, 0.75)),
    ],
)
def test_growth_is_within_half_a_millimetre_when_the_slices_change(shape, spacing):
    rng = np.random.default_rng(0)
    for _ in range(8):
        cyst = Cyst((0, 0, 0), rng.uniform(10, 25), sample_lobes(rng, shape))
        earlier_mm = estimate_longest_diameter(rasterize_cyst(cyst, (1, 0.86, 0.86), rng), (1, 0.86, 0.86))
        later_mm = estimate_longest_diameter(rasterize_cyst(cyst.grow(3), spacing, rng), spacing)
        assert earlier_mm == pytest.approx(cyst.diameter_mm, abs=0.6)
        assert later_mm - earlier_mm == pytest.approx(3, abs=0.5)


@given(st.integers(0, 9999), st.sampled_from([0.05, 0.5, 1.0]), st.sampled_from([0.7, 2.5, 10.0]))
def test_the_diameter_of_any_mask_stays_close_to_that_of_its_voxels(seed, density, slice_mm):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(1, (5, 12, 12))) < density
    mask[0, 0, 0] = True
    voxel_diameter_mm = pdist(np.argwhere(mask) * (slice_mm, 0.7, 0.7)).max(initial=0)
    excess_mm = estimate_longest_diameter(mask, (slice_mm, 0.7, 0.7)) - voxel_diameter_mm
    assert -0.351 <= excess_mm <= max(slice_mm / 2, 0.701)


def test_the_rate_and_its_interval_equal_weighted_least_squares():
    days = [0, 170, 400, 1100]
    lengths_mm = [20, 20.4, 22.9, 25]
    slices_mm = np.array([1, 5, 2.5, 3])
    model = sm.WLS(
        lengths_mm, sm.add_constant(np.divide(days, 365.25)), 1 / (0.6**2 + (0.08 * slices_mm) ** 2)
    )
    expected = model.fit(cov_type="fixed scale")
    change = fit_length_change(days, lengths_mm, slices_mm, 0.3)
    assert change.mm_per_year == pytest.approx(expected.params[1])
    assert [change.low_mm_per_year, change.high_mm_per_year] == pytest.approx(expected.conf_int()[1])


@pytest.mark.parametrize("slice_mm", [1, 2.5, 5])
def test_the_same_rate_is_noise_over_six_months_and_growth_over_a_year(slice_mm):
    def get_trend(days, change_mm):
        return fit_length_change([0, days], [20, 20 + change_mm], [slice_mm] * 2, 0.3).trend

    assert [get_trend(183, 1.25), get_trend(365, 2.5), get_trend(365, -2.5)] == [
        "within noise",
        "increase",
        "decrease",
    ]


def test_intervals_cover_the_true_rates_when_contours_vary_as_assumed():
    rng = np.random.default_rng(0)
    covered = []
    for diameters_mm in (20, 23) + 2 * rng.normal(0, 0.3, (2000, 2)):
        change = fit_length_change([0, 365.25], diameters_mm, [1, 1], 0.3)
        doubling = fit_doubling_time([0, 365.25], math.pi / 6 * diameters_mm**3, [1, 1], 0.3)
        doubling_days = 365.25 * math.log(2) / math.log((23 / 20) ** 3)
        covered.append(
            (
                change.low_mm_per_year < 3 < change.high_mm_per_year,
                doubling.low_days < doubling_days < doubling.high_days,
            )
        )
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.015)


def test_doubling_time_of_a_doubled_an_unchanged_and_a_halved_volume():
    doubled, unchanged, halved = (
        fit_doubling_time([0, 400], [4000, volume], [2, 2], 0.3) for volume in (8000, 4000, 2000)
    )
    assert (doubled.days, doubled.trend) == (pytest.approx(400), "increase")
    assert doubled.low_days < 400 < doubled.high_days < math.inf
    assert (unchanged.days, unchanged.trend) == (math.inf, "within noise")
    assert (halved.low_days, halved.trend) == (math.inf, "decrease")


def test_a_guideline_gets_the_fastest_real_growth_before_a_faster_change_within_noise():
    noisy = Change(60, 6, -4, 16)
    overall = Change(2000, 0.9, 0.6, 1.2)
    recent = Change(365, 4, 2.2, 5.8)
    assert select_fastest_change([(noisy, noisy), (overall, recent), (None, None)]) == recent
    assert select_fastest_change([(Change(2000, 0.1, -0.2, 0.4), noisy)]).mm_per_year == 0.1
    assert select_fastest_change([(None, None)]) is None
