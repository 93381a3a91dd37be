"""The radiographically inspired features, against analytic shapes and a reference implementation."""

from math import isnan, nan, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import regionprops

from support import reference_features
from support.synthetic_regions import extract_class_features, generate_regions

NAMES = ("EBF", "EIF", "FLCCF", "AWE")
THRESHOLDS = {"rif": (9, True), "rifdark": (1, False), "rifprinted": (9, False)}


def make_square(side, depth=1):
    """A square region of 0 HU in much brighter surroundings, and a view of the region's values."""
    mask = np.pad(np.ones((depth, side, side), bool), 2)
    image = np.where(mask, 0.0, 900.0)
    return image, mask, image[2:-2, 2:-2, 2:-2]


def test_a_ramp_marks_its_last_or_first_tenth():
    # 20 columns: the marked tenth is 2 columns, but value number 360 is in the third, which ties.
    image, mask, region = make_square(20)
    region[:] = np.arange(20)
    bright, reasons = extract_class_features(image, mask, "rif")
    assert [bright["EBF"], bright["EIF"], bright["FLCCF"]] == pytest.approx([60 / (400 - 14**2), 0, 0])
    assert isnan(bright["AWE"])
    assert reasons == {"AWE": "no marked voxel lies inside the RiF boundary"}
    assert extract_class_features(image, mask, "rifdark")[0]["EBF"] == pytest.approx(40 / 204)
    assert extract_class_features(image, mask, "rifprinted")[0] == pytest.approx(
        {"EBF": (204 - 40) / 204, "EIF": 1, "FLCCF": 1, "AWE": 0}
    )


def test_a_bright_bar_is_one_component_with_the_eccentricity_of_its_rectangle():
    # Smoothing spreads 2 x 6 pixels over 4 x 8 = 32 of 17^2 = 289; value 261 is the fourth lowest of those.
    image, mask, region = make_square(17)
    region[0, 7:9, 5:11] = 90
    assert extract_class_features(image, mask, "rif")[0] == pytest.approx(
        {"EBF": 0, "EIF": 32 / 121, "FLCCF": 32 / 121, "AWE": sqrt(1 - 4**2 / 8**2)}
    )


def test_a_ring_is_filled_for_its_area_but_not_for_the_inside_fraction():
    # A ring of side 7 smooths to 9^2 - 3^2 = 72 pixels of 26^2 = 676, so the threshold is at its corners.
    image, mask, region = make_square(26)
    region[0, 9:16, 9:16] = 90
    region[0, 10:15, 10:15] = 0
    assert extract_class_features(image, mask, "rif")[0] == pytest.approx(
        {"EBF": 0, "EIF": (72 - 4) / 400, "FLCCF": (81 - 4) / 400, "AWE": 0}
    )


def test_the_rank_of_the_darkest_tenth_is_not_rounded_up_by_floating_point():
    line = np.arange(30.0)[None]
    assert extract_class_features(line, np.ones_like(line, bool), "rifdark")[0]["EBF"] == pytest.approx(
        3 / 30
    )


@pytest.mark.parametrize("value", [0.0, 0.1, -33.3])
def test_a_uniform_region_is_marked_throughout(value):
    image, mask, region = make_square(9)
    region[:] = value
    for name in THRESHOLDS:
        assert extract_class_features(image, mask, name)[0] == {"EBF": 1, "EIF": 1, "FLCCF": 1, "AWE": 0}


def test_a_slice_without_an_inside_counts_only_for_the_boundary():
    image, mask, region = make_square(17, depth=2)
    region[0, 7:9, 5:11] = 90
    mask[3, 8:] = False
    values = extract_class_features(image, mask, "rif")[0]
    assert [values["EBF"], values["EIF"]] == pytest.approx([(0 + 1) / 2, 32 / 121])


def test_a_region_with_no_inside_gives_the_reason():
    values, reasons = extract_class_features(*make_square(6)[:2], "rif")
    assert [name for name in NAMES if isnan(values[name])] == list(reasons) == ["EIF", "FLCCF", "AWE"]
    assert all("too small" in reason for reason in reasons.values())


def test_the_3d_eccentricity_is_in_millimetres():
    # At 2.47 mm, 9 slices of 2 mm keep 7 (14 mm), and 11 pixels of 1 mm keep 7 (7 mm).
    values = extract_class_features(*make_square(11, depth=9)[:2], "rif3d", (2.0, 1.0, 1.0))[0]
    assert values == pytest.approx({"EBF": 1, "EIF": 1, "FLCCF": 1, "AWE": sqrt(1 - 7**2 / 14**2)})


def test_the_reference_eccentricity_is_scikit_images_with_a_twelfth_added():
    mask = np.pad(np.tri(16, 12, 2, dtype=bool), 1)
    component = regionprops(reference_features.compute_rif_masks(mask * 0.0, mask, 9, True)[2])[0]
    large, small = np.add(component.inertia_tensor_eigvals, 1 / 12)
    assert extract_class_features(mask * 0.0, mask, "rif")[0]["AWE"] == pytest.approx(sqrt(1 - small / large))


@pytest.mark.parametrize("name", THRESHOLDS)
@given(region=generate_regions(), width=st.sampled_from([3.0, 1.0, 2.5]), in_mm=st.booleans())
def test_slices_agree_with_scipy(name, region, width, in_mm):
    spacing = (2.5, 0.9, 0.7)
    slices = [
        reference_features.compute_rif_features(
            image, mask, *THRESHOLDS[name], width, spacing[1:] if in_mm else None
        )
        for image, mask in zip(*region, strict=True)
        if mask.any()
    ]
    values = extract_class_features(
        *region, name, spacing, rif={"boundary_mm" if in_mm else "boundary_pixels": width}
    )[0]
    assert values == pytest.approx(
        reference_features.average_over_slices(slices, NAMES), abs=1e-7, nan_ok=True
    )


@given(
    region=generate_regions(depth=16, side=20),
    spacing=st.sampled_from([(1.0, 0.8, 0.9), (2.0, 2.0, 1.5), (5.0, 0.7, 0.7)]),
)
def test_volumes_agree_with_scipy(region, spacing):
    expected = dict.fromkeys(NAMES, nan) | reference_features.compute_rif_features(
        *region, 9, True, 2.47, spacing
    )
    assert extract_class_features(*region, "rif3d", spacing)[0] == pytest.approx(
        expected, abs=1e-7, nan_ok=True
    )


def test_a_closed_cavity_is_filled_in_3d():
    image, mask, region = make_square(17, depth=17)
    region[4:13, 4:13, 4:13] = 90
    region[5:12, 5:12, 5:12] = 0
    values = extract_class_features(image, mask, "rif3d")[0]
    assert values["FLCCF"] > values["EIF"] > 0
    assert values == pytest.approx(
        reference_features.compute_rif_features(image, mask, 9, True, 2.47, (1.0, 1.0, 1.0)), abs=1e-7
    )
