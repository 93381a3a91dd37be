"""Rims, shells and cores, against brute-force distances."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.geometry import Patch
from PancreasRadiomicsLib.images.regions import build_region_mask, get_missing_role
from support.cases_in_memory import GRID, make_ct_array, make_image, make_protocol, make_sphere_mask
from support.input_errors import raises_code

PANCREAS = make_sphere_mask(11)
LESION = make_sphere_mask(6, (12, 20, 30))
MASKS = {"pancreas": Patch(PANCREAS).crop_to_nonzero(), "lesion": Patch(LESION).crop_to_nonzero()}


def compute_distances_mm(target):
    """Return each voxel's distance to the nearest voxel of `target`."""
    positions_mm = np.argwhere(np.ones(GRID.shape)) * GRID.spacing_mm
    return KDTree(positions_mm[target.ravel()]).query(positions_mm)[0].reshape(GRID.shape).round(6)


@pytest.fixture(scope="module")
def expected_masks():
    distances = compute_distances_mm(LESION)
    depths = compute_distances_mm(~LESION)
    return {
        "lesion-rim-4mm": ~LESION & (distances <= 4),
        "lesion-rim-4mm-in-gland": ~LESION & (distances <= 4) & PANCREAS,
        "lesion-shell-2to4.5mm": (distances > 2) & (distances <= 4.5),
        "lesion-shell-2to4.5mm-in-gland": (distances > 2) & (distances <= 4.5) & PANCREAS,
        "lesion-inner-2mm": LESION & (depths <= 2),
        "lesion-core-2mm": depths > 2,
    }


def test_derived_regions_match_brute_force_distances(expected_masks):
    for name, expected in expected_masks.items():
        assert expected.any()
        np.testing.assert_array_equal(build_region_mask(name, MASKS, GRID).take(GRID.box), expected, name)


def test_derived_regions_are_measured(expected_masks):
    protocol = make_protocol(list(expected_masks), required=["lesion"])
    values = make_ct_array()
    masks = {"pancreas": make_image(PANCREAS), "lesion": make_image(LESION)}
    features = pr.extract(make_image(values), masks, protocol)
    for name, expected in expected_masks.items():
        assert features[f"{name}_original_firstorder_Mean"] == pytest.approx(values[expected].mean())


def test_a_rim_in_the_gland_is_missing_without_the_pancreas():
    masks = {"lesion": MASKS["lesion"]}
    assert build_region_mask("lesion-rim-4mm-in-gland", masks, GRID) is None
    assert get_missing_role("lesion-rim-4mm-in-gland", masks) == "pancreas"


def test_a_core_deeper_than_the_lesion_is_empty():
    assert build_region_mask("lesion-core-9mm", MASKS, GRID).array.size == 0


@pytest.mark.parametrize(
    "name", ["lesion-shell-5to2mm", "lesion-rim-0mm", "lesion-core-2mm-in-gland", "gland-rim-2mm-in-gland"]
)
def test_a_region_that_is_always_empty_is_rejected(name):
    with raises_code("unknown_name"):
        make_protocol([name])
