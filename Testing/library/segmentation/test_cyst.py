"""One-click cyst segmentation, on analytic shapes and on real CTs."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from support.synthetic_cysts import KINDS, compute_dice, load_nih_ct, load_planning_ct, make_synthetic_cyst

pytestmark = pytest.mark.slow

Z, Y, X = np.indices((64, 64, 84))
GLAND_HU = 100
FLUID_HU = 10
FAT_HU = -100


def make_ball(x, y, z, radius_mm):
    return (X - x) ** 2 + (Y - y) ** 2 + (Z - z) ** 2 <= radius_mm**2


def make_ct(*layers, background_hu=GLAND_HU, blur_mm=0.6):
    """Paint (mask, HU) layers in order on a 1 mm grid, then blur them and add noise."""
    voxels = np.full(X.shape, float(background_hu))
    for mask, hu in layers:
        voxels[mask] = hu
    noise = np.random.default_rng(0).normal(0, 10, X.shape)
    return sitk.GetImageFromArray((ndimage.gaussian_filter(voxels, blur_mm) + noise).astype(np.int16))


def segment(image, seed_mm, **options):
    return sitk.GetArrayFromImage(pr.segment_cyst(image, seed_mm, **options))


CYST = make_ball(32, 32, 32, 14)


@pytest.mark.parametrize(
    "seed_mm", [(32, 32, 32), (44, 32, 32), (32, 20, 32)], ids=["septum", "nodule", "edge"]
)
def test_septum_wall_and_nodule_are_inside_the_mask_from_any_seed(seed_mm):
    nodule = make_ball(41, 32, 32, 4)
    fluid = make_ball(32, 32, 32, 12.5) & (X != 32) & ~nodule
    labels = segment(
        make_ct((CYST, 95), (fluid, FLUID_HU), background_hu=FAT_HU), seed_mm, label_nodules=True
    )
    assert compute_dice(labels > 0, CYST) > 0.95
    assert labels[make_ball(32, 32, 32, 13)].all()
    assert labels.max() == 2
    assert compute_dice(labels == 2, nodule) > 0.6


@pytest.mark.parametrize(
    ("neighbour", "hu"),
    [(np.hypot(Y - 32, Z - 32) <= 3, FLUID_HU), (np.hypot(X - 59, Y - 32) <= 11, FLUID_HU), (X > 41, FAT_HU)],
    ids=["duct", "bowel", "fat"],
)
def test_mask_does_not_leak_and_a_simple_cyst_has_no_nodule(neighbour, hu):
    labels = segment(make_ct((neighbour, hu), (CYST, FLUID_HU)), (38, 32, 32), label_nodules=True)
    assert compute_dice(labels == 1, CYST) > 0.92
    assert not labels[~make_ball(32, 32, 32, 17)].any()
    assert labels.max() == 1


@pytest.mark.parametrize("wall_mm", [0, 1, 2])
def test_wall_that_is_visible_only_against_fat_is_included_all_round(wall_mm):
    image = make_ct((X > 38, FAT_HU), (CYST, GLAND_HU), (make_ball(32, 32, 32, 14 - wall_mm), FLUID_HU))
    mask = segment(image, (32, 32, 32))
    assert mask[make_ball(32, 32, 32, 13.4)].all()
    assert not mask[~make_ball(32, 32, 32, 14.7)].any()


@pytest.mark.parametrize("gland_hu", [70, 110])
@pytest.mark.parametrize("blur_mm", [0, 0.6])
def test_sharp_edge_is_not_taken_for_a_wall(gland_hu, blur_mm):
    cyst = make_ball(32, 32, 32, 7)
    mask = segment(make_ct((cyst, FLUID_HU), background_hu=gland_hu, blur_mm=blur_mm), (32, 32, 32))
    assert compute_dice(mask > 0, cyst) > 0.92


def test_mask_stops_at_the_fluid_and_not_at_the_sharper_edge_of_the_gland():
    gland = make_ball(34, 32, 32, 19) | make_ball(20, 32, 32, 19)
    mask = segment(make_ct((gland, 65), (CYST, 20), background_hu=FAT_HU), (32, 32, 32))
    assert not mask[~make_ball(32, 32, 32, 15.5)].any()
    assert compute_dice(mask > 0, CYST) > 0.9


def test_lobules_are_followed():
    cyst = make_ball(32, 32, 32, 15) | make_ball(45, 32, 32, 8) | make_ball(26, 43, 34, 8)
    mask = segment(make_ct((cyst, FLUID_HU)), (28, 28, 32)) > 0
    assert mask[ndimage.binary_erosion(cyst)].all()
    assert compute_dice(mask, cyst) > 0.92


def test_clicked_nodule_is_inside_the_mask_although_it_looks_like_the_gland():
    image = make_ct((make_ball(32, 32, 32, 7) & (X < 37), FLUID_HU))
    assert segment(image, (38, 32, 32))[32, 32, 38]


def test_further_clicks_add_and_remove_a_compartment():
    daughter_cyst = make_ball(55, 32, 32, 8)
    image = make_ct((CYST | daughter_cyst, FLUID_HU))
    assert segment(image, (32, 32, 32))[daughter_cyst].mean() < 0.05
    assert segment(image, (32, 32, 32), include_mm=[(55, 32, 32)])[daughter_cyst | CYST].mean() > 0.98
    mask = segment(image, (32, 32, 32), include_mm=[(55, 32, 32)], exclude_mm=[(57, 34, 32)])
    assert mask[CYST].mean() > 0.98
    septated_image = make_ct((CYST & (X != 32) & (X != 33), FLUID_HU))
    mask = segment(septated_image, (25, 32, 32), exclude_mm=[(42, 36, 32)])
    assert mask[CYST & (X < 31)].mean() > 0.97
    assert mask[CYST & (X > 34)].mean() < 0.03


def test_mask_does_not_depend_on_the_storage_order():
    image = make_ct((make_ball(25, 36, 30, 10), FLUID_HU))
    mask = pr.segment_cyst(sitk.DICOMOrient(image, "ARI"), (27, 36, 30))
    assert (
        compute_dice(
            sitk.GetArrayFromImage(sitk.DICOMOrient(mask, "LPS")) > 0, segment(image, (27, 36, 30)) > 0
        )
        > 0.98
    )


@pytest.mark.parametrize(
    ("layers", "seed_mm", "code"),
    [
        ([], (32, 32, 32), "no_cyst"),
        ([(CYST, 65)], (32, 32, 32), "no_cyst"),
        ([(CYST, FAT_HU)], (32, 32, 32), "no_cyst"),
        ([(X > 32, FAT_HU)], (32, 32, 32), "no_cyst"),
        ([(X >= 0, FLUID_HU)], (32, 32, 32), "no_cyst"),
        ([(CYST, FLUID_HU)], (54, 32, 32), "no_cyst"),
        ([(CYST, FLUID_HU)], (-32, -32, 32), "point_outside_image"),
        ([(CYST, FLUID_HU)], (np.nan, 32, 32), "point_outside_image"),
        ([(CYST, FLUID_HU)], (32, 32), "invalid_value"),
    ],
    ids=["gland", "solid mass", "fat", "gland's edge", "ascites", "next to a cyst", "RAS", "NaN", "2D"],
)
def test_point_that_is_not_in_a_cyst_is_rejected(layers, seed_mm, code):
    with pytest.raises(pr.InputError) as error_info:
        pr.segment_cyst(make_ct(*layers), seed_mm)
    assert error_info.value.code == code


def test_rejection_does_not_give_a_clipped_attenuation_as_measured():
    with pytest.raises(pr.InputError, match="-130 HU or less"):
        pr.segment_cyst(make_ct(background_hu=-1000), (32, 32, 32))


def test_synthetic_cysts_in_a_real_ct(data):
    ct, sites_mm = load_nih_ct()
    for seed, kind in enumerate(KINDS):
        cyst = make_synthetic_cyst(ct, sites_mm, seed, kind=kind, diameter_mm=35, slice_mm=2.0)
        assert compute_dice(segment(convert_to_sitk(cyst.image), cyst.seed_mm) > 0, cyst.mask) > 0.85, kind


def test_real_renal_cyst_matches_its_model_labelled_mask_and_organs_are_rejected(data, tmp_path):
    image = convert_to_sitk(load_planning_ct(tmp_path)[0])
    reference = sitk.ReadImage(data / "pancreatic-cancer-ct" / "renal_cyst_threshold.nii.gz")
    reference = sitk.Resample(reference, image, interpolator=sitk.sitkNearestNeighbor)
    labels = segment(image, (-90, 160, 330), label_nodules=True)
    assert compute_dice(labels > 0, sitk.GetArrayFromImage(reference) > 0) > 0.9
    assert labels.max() == 1
    for liver_or_pancreas_mm in [(-90, 90, 360), (-15, 62, 299)]:
        with pytest.raises(pr.InputError, match="no cyst"):
            pr.segment_cyst(image, liver_or_pancreas_mm)


def test_real_gallbladder_is_the_same_from_either_end(data, tmp_path):
    image = convert_to_sitk(load_planning_ct(tmp_path)[0])
    masks = [segment(image, seed_mm) > 0 for seed_mm in [(-95, 50, 326), (-70, 52, 335)]]
    assert compute_dice(*masks) > 0.93
    assert np.mean(sitk.GetArrayFromImage(image)[masks[0]] < -50) < 0.01
