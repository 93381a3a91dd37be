"""Growth on thick slices, against the analytic diameters of unions of ellipsoids."""

from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from PancreasRadiomicsLib.images.geometry import Grid, Volume
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.longitudinal.analysis import analyse_visits
from PancreasRadiomicsLib.longitudinal.diameter_estimation import estimate_longest_diameter
from PancreasRadiomicsLib.longitudinal.paired_diameter import estimate_paired_diameter
from PancreasRadiomicsLib.longitudinal.visits import MASK_PROTOCOL, Visit
from support.synthetic_visits import Cyst, render_mask, sample_lobes


def render_masks(rng, cysts, slices_mm):
    return [
        render_mask(cyst, rng, pixel_mm=0.8, slice_mm=slice_mm)
        for cyst, slice_mm in zip(cysts, slices_mm, strict=True)
    ]


def measure_paired_changes(masks):
    visits = (
        Visit(str(index), date(2020 + index, 1, 1), load_case(None, {"lesion": mask}, MASK_PROTOCOL))
        for index, mask in enumerate(masks)
    )
    (lesion,) = analyse_visits(visits).lesions
    return np.diff([observation.diameter_mm for observation in lesion.observations])


def measure_separate_changes(masks):
    return np.diff([estimate_longest_diameter(mask.array, mask.grid.spacing_mm) for mask in masks])


@pytest.mark.parametrize("slices_mm", [(1.5, 5), (5, 2.5), (5, 1, 5)])
def test_a_lobe_between_thick_slices_is_not_mistaken_for_growth(slices_mm):
    rng = np.random.default_rng(0)
    errors_mm = []
    for growth_mm in (0, 0, 1, 2, 3):
        cyst = Cyst((0, 0, 0), rng.uniform(12, 22), sample_lobes(rng, "lobulated"))
        masks = render_masks(rng, [cyst.grow(growth_mm * year) for year in range(len(slices_mm))], slices_mm)
        errors_mm.append(
            [measure_paired_changes(masks) - growth_mm, measure_separate_changes(masks) - growth_mm]
        )
    paired_rms_mm, separate_rms_mm = np.sqrt(np.square(errors_mm).mean(axis=(0, 2)))
    assert paired_rms_mm < 0.25 < separate_rms_mm


@pytest.mark.parametrize("slices_mm", [(1.5, 5), (5, 1.5)])
def test_one_small_lobule_that_grows_on_a_large_cyst_is_measured(slices_mm):
    cysts = [
        Cyst(
            (0, 0, 0),
            36,
            [(np.zeros(3), np.eye(3) / 2), (np.array([13 + height_mm, 0, 0]) / 36, np.eye(3) * 5 / 36)],
        )
        for height_mm in (0.5, 3.5)
    ]
    masks = render_masks(np.random.default_rng(0), cysts, slices_mm)
    assert measure_paired_changes(masks) == pytest.approx([3], abs=0.7)


def test_a_curved_tube_is_measured_on_each_visit_alone():
    angles = np.linspace(0, 3.3, 14)
    centres = np.column_stack([0.38 * np.cos(angles), 0.38 * np.sin(angles) - 0.1, 0 * angles])
    tube = Cyst((0, 0, 0), 28, [(centre, 0.14 * np.eye(3)) for centre in centres])
    masks = render_masks(np.random.default_rng(0), [tube, tube.grow(2)], (1.5, 5))
    assert measure_paired_changes(masks) == pytest.approx(measure_separate_changes(masks))


def test_identical_masks_on_thick_slices_have_not_changed():
    rng = np.random.default_rng(0)
    (mask,) = render_masks(rng, [Cyst((0, 0, 0), 14, sample_lobes(rng, "lobulated"))], [5])
    assert measure_paired_changes([mask, mask]) == pytest.approx([0], abs=0.02)


@settings(max_examples=15)
@given(
    st.integers(0, 9999), st.sampled_from([0.0, 0.1, 0.9]), st.sampled_from([(1, 1, 1), (1, 5, 4), (3, 6, 7)])
)
def test_the_correction_of_any_mask_is_at_most_half_a_slice(seed, density, shape):
    masks = []
    for array, slice_mm in zip(
        np.random.default_rng(seed).random((2, *shape)) < density, (5.0, 1.0), strict=True
    ):
        array[0, 0, 0] = True
        masks.append(Volume(array, Grid(shape, (slice_mm, 0.8, 0.8))))
    diameters_mm = [estimate_longest_diameter(mask.array, mask.grid.spacing_mm) for mask in masks]
    assert estimate_paired_diameter(*masks, *diameters_mm) == pytest.approx(diameters_mm[0], abs=2.5001)
