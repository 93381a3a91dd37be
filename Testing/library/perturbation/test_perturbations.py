"""Contour and noise perturbations, and the variants of a protocol."""

import tomllib
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from PancreasRadiomicsLib.images.case import Case, CasePhase
from PancreasRadiomicsLib.images.geometry import AxisOrder, Box, Grid, Patch
from PancreasRadiomicsLib.images.regions import build_region_mask
from PancreasRadiomicsLib.perturbation.contours import dilate_masks, dilate_masks_randomly
from PancreasRadiomicsLib.perturbation.mask_variants import apply_in_lps_order
from PancreasRadiomicsLib.perturbation.noise import RandomNoise, compute_poisson_quantiles
from PancreasRadiomicsLib.perturbation.variants import build_variants, list_variant_names
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.protocol.perturbations import list_perturbation_types
from support.cohorts import make_small_protocol
from support.input_errors import raises_code
from support.manual import read_code_blocks
from support.shared_data import ROOT

GRID = Grid((6, 48, 48))
RADIUS = np.hypot(*np.indices(GRID.shape)[1:] - 24)


def make_phase(grid=GRID, **masks):
    return CasePhase(grid, None, {role: Patch(mask).crop_to_nonzero() for role, mask in masks.items()})


def make_disc(radius):
    return np.hypot(*np.indices((2 * radius + 1,) * 2) - radius)[None] <= radius


def make_random_mask(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=GRID.shape), (0, 3, 3)) > 0


@given(st.integers(0, 99), st.integers(1, 6))
def test_dilation_and_erosion_equal_scipy_slice_by_slice(seed, pixels):
    mask = make_random_mask(seed)
    for sign, reference_function in ((1, ndimage.binary_dilation), (-1, ndimage.binary_erosion)):
        actual = dilate_masks(make_phase(lesion=mask), sign * pixels)["lesion"]
        np.testing.assert_array_equal(actual.take(GRID.box), reference_function(mask, make_disc(pixels)))


@pytest.mark.parametrize("cyst_role", ["lesion", "other_lesions"])
def test_erosion_opens_no_gap_between_adjacent_roles(cyst_role):
    masks = {"pancreas": (RADIUS < 20) & (RADIUS >= 10), cyst_role: RADIUS < 10, "bile_duct": RADIUS < 0}
    radii = {"gland": 20, cyst_role: 10, "bile_duct": 0}
    if cyst_role == "lesion":
        masks |= {"lesion": (RADIUS < 10) & (RADIUS >= 4), "nodule": RADIUS < 4}
        radii["nodule"] = 4
    eroded = dilate_masks(make_phase(**masks), -1)
    for region, radius in radii.items():
        expected = ndimage.binary_erosion(radius > RADIUS, make_disc(1))
        np.testing.assert_array_equal(build_region_mask(region, eroded, GRID).take(GRID.box), expected)


def test_contours_move_no_farther_than_the_margin_of_a_crop():
    coarse_grid = replace(GRID, spacing_mm=(5.0, 4.0, 4.0))
    assert dilate_masks(make_phase(coarse_grid, lesion=RADIUS < 1), 10)["lesion"].array.shape == (6, 7, 7)


def test_random_contours_dilate_erode_and_keep_slices_equally_often():
    mask = np.tile(RADIUS[0] < 10, (900, 1, 1))
    areas = dilate_masks_randomly(make_phase(Grid(mask.shape), lesion=mask), 4, (1,))["lesion"].array.sum(
        axis=(1, 2)
    )
    possible_areas = [ndimage.binary_erosion(mask[:1], make_disc(radius)).sum() for radius in (4, 3, 2, 1)]
    possible_areas += [ndimage.binary_dilation(mask[:1], make_disc(radius)).sum() for radius in range(5)]
    counts = [np.count_nonzero(areas == area) for area in possible_areas]
    assert sum(counts) == 900
    assert stats.chisquare(counts, [75] * 4 + [300] + [75] * 4).pvalue > 0.01


@given(st.permutations(range(3)), st.tuples(*[st.booleans()] * 3))
def test_contours_are_axial_in_any_storage_order(axes, flips):
    def perturb(case_phase):
        return dilate_masks_randomly(case_phase, 3, (5,))

    lps_phase = make_phase(lesion=make_random_mask(1))
    order = AxisOrder(tuple(axes), flips)
    stored = CasePhase(
        GRID.reorder(order), None, {"lesion": GRID.reorder_patch(lps_phase.masks["lesion"], order)}
    )
    actual = apply_in_lps_order(perturb, stored)["lesion"]
    expected = GRID.reorder_patch(perturb(lps_phase)["lesion"], order)
    np.testing.assert_array_equal(actual.take(stored.grid.box), expected.take(stored.grid.box))


def sample_noise(distribution, hu, seed=(1,), phase=""):
    image = Patch(np.full((40, 80, 80), float(hu)))
    return RandomNoise(distribution, 10.0, seed)(phase, image, (5, 5, 5)).array - hu


def test_gaussian_noise_is_normal_and_uncorrelated_between_voxels_seeds_and_phases():
    noise = sample_noise("gaussian", 100)
    assert stats.kstest(noise.ravel() / 10, "norm").pvalue > 0.01
    samples = [np.roll(noise, 1, axis) for axis in range(3)]
    samples += [sample_noise("gaussian", 100, (2,)), sample_noise("gaussian", 100, phase="venous")]
    for sample in samples:
        assert abs(np.corrcoef(noise.ravel(), sample.ravel())[0, 1]) < 0.01


@pytest.mark.parametrize(("hu", "sd"), [(0, 10), (3072, 20), (-768, 5), (-1023, 10 / 32), (-2000, 0)])
def test_poisson_noise_grows_with_the_square_root_of_attenuation(hu, sd):
    noise = sample_noise("poisson", hu)
    assert (noise.mean(), noise.std()) == pytest.approx((0, sd), abs=0.01 * sd)


@pytest.mark.parametrize("mean", [0.0, 0.3, 5.0, 29.0, 31.0, 10_000.0])
def test_poisson_quantiles_equal_scipy(mean):
    probabilities = np.random.default_rng(0).random(3000)
    errors = compute_poisson_quantiles(probabilities, np.full(3000, mean)) - stats.poisson.ppf(
        probabilities, mean
    )
    assert np.abs(errors).max() <= 1
    assert np.mean(errors != 0) < 0.01


@pytest.mark.parametrize("distribution", ["gaussian", "poisson"])
def test_noise_is_anchored_to_the_region_and_not_to_the_crop(distribution):
    add_noise = RandomNoise(distribution, 10.0, (3,))
    image = Patch(np.random.default_rng(0).normal(0, 300, GRID.shape))
    box = Box((1, 7, 11), (5, 30, 41))
    cropped = add_noise("", Patch(image.take(box)), (2, 13, 9))
    np.testing.assert_array_equal(cropped.array, add_noise("", image, (3, 20, 20)).take(box))


def test_whole_pancreas_has_44_extractions_in_seven_families():
    protocol = load_protocol("whole-pancreas")
    assert [len(names) for names in list_variant_names(protocol).values()] == [10, 10, 10, 7, 7, 3, 3]
    variants = build_variants(Case({"": make_phase(pancreas=RADIUS < 12)}), protocol)
    assert len({named.variant for named in variants}) == 44


@pytest.mark.parametrize(
    ("perturbations", "code", "pattern"),
    [
        ([], "no_perturbations", "custom"),
        ([{"type": "shift"}, {"type": "shift"}], "duplicate_family", "'shift'"),
        ([{"type": "rotation", "degrees": 0}], "ineffective_perturbation", "'rotation'"),
        ([{"type": "bin-width", "widths": 25}], "ineffective_perturbation", "'bin-width'"),
        ([{"type": "rotate"}], "unknown_name", "did you mean 'rotation'"),
        ([{"type": "grow-shrink", "pixels": 40}], "invalid_value", "between 1 and 10"),
        ([{"type": "active-contour", "roles": "leison"}], "unknown_name", "did you mean 'lesion'"),
        ([{"type": "shift", "voxels": [0.5] * 21}], "limit_exceeded", "20"),
        (
            [{"type": "noise", "gaussian_sd_hu": list(range(1, 99)), "repeats": 99}],
            "limit_exceeded",
            "1,000 variants",
        ),
    ],
)
def test_invalid_perturbations_are_rejected(perturbations, code, pattern):
    with raises_code(code, pattern):
        list_variant_names(make_small_protocol(*perturbations))


def test_noise_in_hu_is_rejected_on_a_normalised_image():
    with raises_code("conflicting_settings"):
        list_variant_names(make_small_protocol({"type": "noise"}, preprocessing={"normalize": True}))


def test_the_manual_has_every_registered_setting_and_a_valid_example():
    (example,) = read_code_blocks("docs/stability.md", "toml")
    protocol = make_small_protocol(*tomllib.loads(example)["perturbations"])
    assert list_variant_names(protocol) == {"rotation-1mm": ["unperturbed", "rotate -5", "rotate 5"]}
    page = (ROOT / "docs" / "stability.md").read_text(encoding="utf-8")
    for type_name, perturbation_type in list_perturbation_types().items():
        names = (type_name, *(field.name for field in fields(perturbation_type)))
        assert [name for name in names if f"`{name}" not in page] == []
