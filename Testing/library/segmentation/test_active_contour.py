"""The active contour, as a perturbation and as a refinement of approximate masks."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from PancreasRadiomicsLib.images.case import CasePhase
from PancreasRadiomicsLib.images.geometry import Grid, Patch
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.segmentation.active_contour import ContourEvolver, refine_mask
from PancreasRadiomicsLib.segmentation.signed_distance import compute_band_distances, compute_signed_distance
from support.input_errors import raises_code
from support.shared_data import REAL_CT, REAL_MASK

GRID = Grid((6, 48, 48))
RADIUS = np.hypot(*np.indices(GRID.shape)[1:] - 24)


def make_phase(is_cyst, contrast=1.0, grid=GRID, **masks):
    """Fluid between enhancing gland (anterior) and fat (posterior), with noise."""
    surroundings = np.where(np.indices(grid.shape)[1] < grid.shape[1] / 2, 100.0, -110.0)
    image = (
        10
        + contrast * np.where(is_cyst, 0, surroundings)
        + np.random.default_rng(0).normal(0, 12, grid.shape)
    )
    return CasePhase(
        grid, Patch(image), {role: Patch(mask).crop_to_nonzero() for role, mask in masks.items()}
    )


def evolve_lesion(mask, max_move_mm=3.0, edge_side=0, contrast=1.0, **other_masks):
    case_phase = make_phase(RADIUS < 12, contrast, lesion=mask, **other_masks)
    return (
        ContourEvolver(["lesion"], max_move_mm).evolve_masks(case_phase, edge_side)["lesion"].take(GRID.box)
    )


def compute_dice(mask, other_mask):
    return 2 * (mask & other_mask).sum() / (mask.sum() + other_mask.sum())


@given(st.integers(0, 1000), st.sampled_from([(1, 1), (0.7, 0.7), (0.5, 3), (5, 0.8)]), st.floats(0.1, 6))
def test_band_distances_equal_scipys_on_each_slice(seed, pixel_mm, width_mm):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(3, 18, 22)), (0, 2, 2))
    mask = np.pad(noise > np.median(noise, axis=(1, 2), keepdims=True), ((0, 1), (1, 1), (1, 1)))
    expected = np.full(mask.shape, np.inf, np.float32)
    expected[:3] = [compute_signed_distance(section, pixel_mm) for section in mask[:3]]
    actual = np.full(mask.shape, np.inf, np.float32)
    np.put(actual, *compute_band_distances(mask, pixel_mm, width_mm))
    is_in_band = np.abs(expected) <= width_mm
    assert (is_in_band == (np.abs(actual) <= width_mm)).all()
    assert (actual[is_in_band] == expected[is_in_band]).all()


def test_an_evolver_reuses_nothing_for_another_image_or_mask():
    evolver = ContourEvolver(["lesion"], 3)
    for cyst_radius, mask_radius in ((12, 11), (9, 11), (9, 10.5)):
        case_phase = make_phase(cyst_radius > RADIUS, lesion=mask_radius > RADIUS)
        expected = ContourEvolver(["lesion"], 3).evolve_masks(case_phase, 1)["lesion"]
        assert np.array_equal(evolver.evolve_masks(case_phase, 1)["lesion"].array, expected.array)


@pytest.mark.parametrize("initial", [RADIUS < 10, RADIUS < 14, np.roll(RADIUS < 12, 2, axis=2)])
def test_the_contour_finds_a_nearby_edge(initial):
    assert (
        compute_dice(evolve_lesion(initial), RADIUS < 12) > 0.96 > 0.91 > compute_dice(initial, RADIUS < 12)
    )


def test_the_contour_stays_without_an_edge_and_respects_its_limit():
    assert compute_dice(evolve_lesion(RADIUS < 12, contrast=0), RADIUS < 12) > 0.97
    limited = evolve_lesion(RADIUS < 18, 2.0)
    assert limited[RADIUS < 15.5].all()
    assert not limited[RADIUS > 20.5].any()


def test_the_contour_does_not_enter_a_segmented_duct():
    duct = (RADIUS >= 10) & (RADIUS < 12)
    assert evolve_lesion(RADIUS < 10, duct=duct)[duct].mean() < 0.25


@pytest.mark.parametrize("contrast", [0, 1])
def test_the_inner_and_outer_variants_move_even_an_exact_mask(contrast):
    exact = RADIUS < 12
    inner, outer = (
        evolve_lesion(exact, edge_side=side, contrast=contrast).sum() / exact.sum() for side in (-1, 1)
    )
    assert 0.75 < inner < 0.95
    assert 1.04 < outer < 1.25


def make_sphere_phase(seed_mm, offset_mm=0.0, slice_mm=2.5, contrast=1.0):
    grid = Grid((round(56 / slice_mm), 72, 72), (slice_mm, 0.8, 0.8))
    z, y, x = (np.indices(grid.shape) - np.reshape(grid.shape, (3, 1, 1, 1)) / 2 + 0.3) * np.reshape(
        grid.spacing_mm, (3, 1, 1, 1)
    )
    is_cyst = z**2 + y**2 + x**2 <= 11.5**2
    seed = z**2 + y**2 + (x - offset_mm) ** 2 <= (seed_mm / 2) ** 2
    return make_phase(is_cyst, contrast, grid, lesion=seed), is_cyst


@pytest.mark.parametrize(
    ("seed_mm", "offset_mm", "slice_mm"),
    [(14, 0, 2.5), (14, 0, 1), (8, 0, 5), (12, 4, 2.5), (23, 0, 2.5), (29, 0, 2.5)],
)
def test_refinement_takes_an_approximate_sphere_to_a_23_mm_cyst_in_3d(seed_mm, offset_mm, slice_mm):
    case_phase, is_cyst = make_sphere_phase(seed_mm, offset_mm, slice_mm)
    assert compute_dice(refine_mask(case_phase, "lesion").take(case_phase.grid.box), is_cyst) > 0.95


@pytest.mark.parametrize("wall_mm", [1.5, 3])
def test_refinement_of_an_accurate_mask_retains_the_enhancing_wall_and_nodule(wall_mm):
    phantom = make_phantom(phases=["venous"], wall_mm=wall_mm, size_mm=(90, 110, 60))
    lesion = phantom.mask("lesion").array | phantom.mask("nodule").array
    masks = {"lesion": Patch(lesion).crop_to_nonzero()}
    case_phase = CasePhase(phantom.labels.grid, Patch(phantom.volumes["venous"].array), masks)
    assert compute_dice(refine_mask(case_phase, "lesion").take(case_phase.grid.box), lesion) > 0.95


def test_refinement_reports_a_missing_edge_or_mask():
    case_phase = make_sphere_phase(14, contrast=0)[0]
    with raises_code("no_edge"):
        refine_mask(case_phase, "lesion")
    with raises_code("missing_input"):
        refine_mask(case_phase, "nodule")


@pytest.mark.slow
def test_refinement_improves_an_eroded_real_gland_without_leaking_into_the_bowel(data):
    case_phase = (
        load_case(REAL_CT, {"pancreas": REAL_MASK}, load_protocol("whole-pancreas")).phases[""].to_lps_order()
    )
    gland = case_phase.masks["pancreas"]
    eroded = Patch(ndimage.binary_erosion(gland.array, iterations=4), gland.start)
    refined = refine_mask(replace(case_phase, masks={"pancreas": eroded}), "pancreas")
    box = gland.box.pad(20)
    assert (
        compute_dice(refined.take(box), gland.take(box)) > 0.8 > 0.6 > compute_dice(eroded.array, gland.array)
    )
