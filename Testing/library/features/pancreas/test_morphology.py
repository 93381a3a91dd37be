"""Calibre, size and the signs of obstruction, on solids of known size and on real masks."""

import math

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import PancreasRadiomicsLib as pr
from support.solids import PANORAMA_ROLES, get_role_labels, make_ellipsoid, make_tube, rasterize_solids

CALIBRE = "duct_original_tube_MaximumCalibre"
CYST = "lesion_original_pieces_LargestDiameter"
GLAND = ("pancreas", make_tube(24, (0, 0, -75), (0, 0, 75)))
#: A label that a map lacks is declared not visible.
OPTIONAL_ROLES = {
    role: label if role == "pancreas" else [label, None] for role, label in PANORAMA_ROLES.items()
}


def extract_with_duct(*solids, **grid):
    image = rasterize_solids(("lesion", make_ellipsoid(8, (-25, 25, 70))), *solids, **grid)
    return pr.extract(None, image, "ipmn-fukuoka-2017", roles=get_role_labels("lesion", "duct", "nodule"))


def extract_cysts(*solids, **grid):
    image = rasterize_solids(*(("lesion", solid) for solid in solids), **grid)
    return pr.extract(None, image, "ipmn-fukuoka-2017", roles=get_role_labels("lesion"))


def extract_morphology(image, roles=OPTIONAL_ROLES):
    return pr.extract(None, image, "pdac-morphology", roles=roles)


def extract_profile(*solids, **grid):
    features = extract_morphology(rasterize_solids(*solids, **grid))
    return {name.split("_")[-1]: value for name, value in features.items() if "_profile_" in name}


@pytest.mark.parametrize("slice_mm", [1, 2.5, 5])
@pytest.mark.parametrize("diameter", [3, 6, 10, 14])
@pytest.mark.parametrize("end", [(25, 0, 0), (15, 6, 18), (6, 9, 28), (20, 12, 5)])
def test_calibre_of_an_upright_or_oblique_tube_at_any_slice_thickness(slice_mm, diameter, end):
    features = extract_with_duct(
        ("duct", make_tube(diameter, np.negative(end), end)), spacing=(slice_mm, 0.75, 0.75)
    )
    assert features[CALIBRE] == pytest.approx(diameter, abs=0.3 + 0.07 * slice_mm)


@pytest.mark.parametrize("slice_offset", [0, 0.25, 0.5])
@pytest.mark.parametrize("slice_mm", [1, 3, 5])
@pytest.mark.parametrize("diameter", [6, 8, 12])
def test_calibre_of_a_tube_that_lies_in_or_between_slices(diameter, slice_mm, slice_offset):
    duct = ("duct", make_tube(diameter, (0, -10, -30), (0, 10, 30)))
    features = extract_with_duct(duct, spacing=(slice_mm, 0.75, 0.75), offset=(slice_offset, 0.2, 0.3))
    assert features[CALIBRE] == pytest.approx(diameter, rel=0.04 + 0.02 * slice_mm)


@pytest.mark.parametrize("order", [(0, 2, 1), (2, 1, 0)], ids=["coronal", "sagittal"])
def test_thick_slices_need_not_be_axial(order):
    axial = rasterize_solids(
        GLAND, ("duct", make_tube(3.5, (-4, -3, 0), (4, 3, 70))), spacing=(4, 0.75, 0.75)
    )
    permuted = sitk.PermuteAxes(axial, order)
    permuted.SetDirection(axial.GetDirection())
    expected = extract_morphology(axial)
    features = extract_morphology(permuted)
    assert features[CALIBRE] == pytest.approx(expected[CALIBRE], abs=0.05)
    name = "gland_original_profile_BodyThickness"
    assert features[name] == pytest.approx(expected[name], abs=0.2)


def test_a_fine_duct_that_fills_a_thick_slice_is_not_called_dilated():
    # 3.5 x 5 mm has the cross-section of a tube of 4.7 mm.
    duct = ("duct", make_tube(3.5, (0, -10, -30), (0, 10, 30)))
    assert extract_with_duct(duct, spacing=(5, 0.5, 0.5), offset=(0, 0, 0))[CALIBRE] == pytest.approx(
        3.5, abs=0.4
    )


def test_calibre_and_length_of_a_bent_duct():
    def is_in_arc(z, y, x):
        return ((np.hypot(y + 15, x) - 35) ** 2 + (z - 0.2 * x) ** 2 <= 9) & (y >= -15)

    features = extract_morphology(rasterize_solids(GLAND, ("duct", is_in_arc)))
    assert features[CALIBRE] == pytest.approx(6, abs=0.3)
    assert features["duct_original_tube_Length"] == pytest.approx(35 * math.pi, rel=0.05)


def test_the_widest_stretch_counts_even_in_a_distant_component():
    narrow = make_tube(3, (0, 0, -70), (4, 0, 0))
    wide = make_tube(9, (10, 5, 45), (14, 10, 65))
    features = extract_morphology(rasterize_solids(GLAND, ("duct", narrow), ("duct", wide)))
    assert features[CALIBRE] == pytest.approx(9, abs=0.4)
    assert features["duct_original_tube_MedianCalibre"] == pytest.approx(3, abs=0.3)
    assert features["duct_original_tube_Length"] == pytest.approx(91, abs=7)


@pytest.mark.parametrize("slice_mm", [1, 5])
def test_size_of_an_ellipsoid(slice_mm):
    features = extract_morphology(
        rasterize_solids(("pancreas", make_ellipsoid((30, 50, 120))), spacing=(slice_mm, 0.75, 0.75))
    )
    assert features["gland_original_size_Volume"] == pytest.approx(math.pi / 6 * 30 * 50 * 120, rel=0.02)
    for name, diameter in (("Least", 30), ("Minor", 50), ("Major", 120)):
        # A solid ellipsoid's variance along an axis is a twentieth of that diameter squared.
        assert features[f"gland_original_size_{name}Span"] == pytest.approx(4 * diameter / 20**0.5, rel=0.04)


@pytest.mark.parametrize("slice_mm", [1, 2.5, 5])
@pytest.mark.parametrize(("diameters", "largest"), [(30, 30), (12, 12), ((20, 22, 34), 34)])
def test_cyst_diameter_is_within_a_pixel(slice_mm, diameters, largest):
    features = extract_cysts(make_ellipsoid(diameters), spacing=(slice_mm, 0.75, 0.75))
    assert features[CYST] == pytest.approx(largest, abs=0.75)


def test_two_cysts_are_measured_apart_and_the_longest_counts():
    features = extract_cysts(make_ellipsoid(22, (0, 0, -40)), make_ellipsoid((10, 10, 28), (0, 0, 30)))
    assert features[CYST] == pytest.approx(28, abs=0.8)
    assert features["lesion_original_pieces_Count"] == 2


def test_a_cyst_on_one_slice_has_a_diameter():
    assert extract_cysts(make_ellipsoid((1, 60, 60)), spacing=(5, 0.5, 0.5), offset=(0, 0, 0))[
        CYST
    ] == pytest.approx(60, abs=0.3)


def test_an_even_duct_has_no_cut_off_and_no_atrophy():
    features = extract_profile(GLAND, ("duct", make_tube(6, (0, 0, -75), (0, 0, 75))))
    assert features["Length"] == pytest.approx(150, abs=4)
    assert [features[f"{part}Thickness"] for part in ("Head", "Body", "Tail")] == pytest.approx(
        [24] * 3, abs=0.7
    )
    assert [features[f"{part}Calibre"] for part in ("Head", "Body", "Tail")] == pytest.approx(
        [6] * 3, abs=0.3
    )
    assert features["DuctToGland"] == pytest.approx(0.25, abs=0.015)
    assert features["CutOffStep"] < 0.7
    assert abs(features["Atrophy"]) < 0.05


@pytest.mark.parametrize("slice_mm", [1, 3])
def test_a_blocked_duct_has_its_cut_off_and_atrophy_upstream(slice_mm):
    head = make_tube(30, (0, 0, -75), (0, 0, 0))
    rest = make_tube(15, (0, 0, 0), (0, 0, 75))
    duct = make_tube(9, (0, 0, 0), (0, 0, 75))
    features = extract_profile(
        ("pancreas", head), ("pancreas", rest), ("duct", duct), spacing=(slice_mm, 0.75, 0.75)
    )
    assert features["CutOffPosition"] == pytest.approx(0.5, abs=0.03)
    assert features["CutOffStep"] == pytest.approx(9, abs=0.7)
    assert features["UpstreamThickness"] == pytest.approx(12, abs=0.7)  # 15^2 - 9^2 = 12^2
    assert features["Atrophy"] == pytest.approx((30 - 12) / (30 + 12), abs=0.05)
    assert features["TipDuctShare"] > 0.94
    assert features["HeadCalibre"] == 0
    assert features["DilatedLength"] == pytest.approx(75, abs=4)
    assert features["MaximumThickness"] == pytest.approx(30, abs=1.5)
    assert features["Bulge"] == pytest.approx(math.log(31 / 13), abs=0.1)
    assert features["HeadBeyondDuct"] == 1


@pytest.mark.parametrize(("calibre", "dilated"), [(2.5, 0), (3.5, 62), (5, 124)])
def test_a_duct_that_stops_halfway_through_the_head(calibre, dilated):
    features = extract_profile(
        GLAND, ("duct", make_tube(calibre, (-2, -2, -49), (2, 2, 75))), spacing=(0.5, 0.5, 0.5)
    )
    assert features["HeadBeyondDuct"] == pytest.approx(0.5, abs=0.06)
    assert features["DilatedLength"] == pytest.approx(dilated, abs=8)


def test_a_duct_that_is_wide_in_the_head_alone_is_no_cut_off():
    assert extract_profile(GLAND, ("duct", make_tube(9, (0, 0, -75), (0, 0, 0))))["CutOffStep"] == 0


def test_a_stray_component_does_not_lengthen_the_gland():
    clean = extract_profile(GLAND)
    stray = extract_profile(GLAND, ("pancreas", make_ellipsoid(4, (30, 30, 82))))
    assert stray["Length"] == pytest.approx(clean["Length"], abs=2)


def test_a_duct_declared_not_visible_has_size_zero_and_an_unsegmented_one_is_undefined():
    image = rasterize_solids(GLAND)
    not_visible = extract_morphology(image)
    unknown = extract_morphology(image, get_role_labels("pancreas"))
    assert not not_visible.reasons
    assert {value for name, value in not_visible.items() if not name.startswith("gland")} == {0}
    assert all(math.isnan(value) for name, value in unknown.items() if not name.startswith("gland"))
    assert "declared not visible" in unknown.reasons["gland_original_profile_CutOff"]
    assert unknown["gland_original_profile_Length"] == not_visible["gland_original_profile_Length"]


@pytest.mark.slow
@given(st.integers(0, 2**32 - 1), st.sampled_from([0.002, 0.05, 0.5, 1.0]), st.sampled_from([0.6, 2.0, 8.0]))
def test_any_speckle_gives_finite_values_or_a_reason(seed, density, slice_mm):
    random = np.random.default_rng(seed)
    shape = random.integers(1, (9, 20, 45))
    labels = (random.choice([4, 5, 6], shape) * (random.random(shape) < density)).astype(np.uint8)
    labels[0, 0, 0] = 4
    image = sitk.GetImageFromArray(labels)
    image.SetSpacing((0.9, 0.8, slice_mm))
    features = extract_morphology(image)
    assert features["duct_original_size_Volume"] == pytest.approx((labels == 5).sum() * 0.72 * slice_mm)
    assert (features[CALIBRE] > 0) == (labels == 5).any()
    assert all("under 20 mm" in reason for reason in features.reasons.values())

    lesion_features = pr.extract(None, {"lesion": image > 0}, "ipmn-fukuoka-2017")
    farthest = pdist(np.argwhere(labels) * (slice_mm, 0.8, 0.9)).max(initial=0.6) + 0.2
    assert lesion_features[CYST] <= max(farthest, 0.8) + 1e-9
    if lesion_features["lesion_original_pieces_Count"] == 1:
        assert lesion_features[CYST] == pytest.approx(max(farthest, 0.8))


@pytest.fixture(scope="module")
def real_maps(data):
    """Twelve thin-slice PANORAMA maps, half of them with a cancer."""
    cases = pd.read_csv(data / "panorama-masks" / "cases.csv")
    selected = cases[cases["slice_mm"] <= 1].groupby("diagnosis").head(6)
    return [sitk.ReadImage(data / "panorama-masks" / path) for path in selected["segmentation"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda image: sitk.DICOMOrient(image, "RAI"),
        lambda image: sitk.DICOMOrient(image, "SRP"),
        lambda image: sitk.Cast(sitk.ConstantPad(image, (13, 5, 2), (4, 20, 7)), sitk.sitkFloat64),
        lambda image: sitk.ChangeLabel(image, {1: 4}),
    ],
    ids=["flipped", "permuted", "uncropped", "lesion-as-pancreas"],
)
def test_storage_crop_and_the_lesion_label_change_nothing(real_maps, change):
    for image in real_maps[::2]:
        assert dict(extract_morphology(change(image))) == pytest.approx(
            dict(extract_morphology(image)), rel=1e-9
        )


@pytest.mark.slow
def test_real_masks_measure_alike_on_slices_four_times_as_thick(real_maps):
    thin = pd.DataFrame(dict(extract_morphology(image)) for image in real_maps)
    thick = pd.DataFrame(dict(extract_morphology(image[:, :, 2::4])) for image in real_maps)
    assert ((thick - thin).abs().median() < 0.15 * thin.std()).all()
    assert (thick - thin)[CALIBRE].abs().mean() < 0.4
