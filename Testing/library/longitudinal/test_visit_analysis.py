"""Registration and matching of visits in memory."""

import json
from datetime import date, timedelta

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from PancreasRadiomicsLib.images.geometry import Grid, Volume
from PancreasRadiomicsLib.images.masks import crop_mask, to_mask_volume, transform_mask
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.longitudinal.analysis import analyse_visits
from PancreasRadiomicsLib.longitudinal.diameter_estimation import estimate_longest_diameter
from PancreasRadiomicsLib.longitudinal.registration import (
    make_translation,
    resample_mask_by_distance,
    transfer_masks,
    transform_points,
)
from PancreasRadiomicsLib.longitudinal.result import FollowUp
from PancreasRadiomicsLib.longitudinal.visits import FOLLOW_UP_PROTOCOL, MASK_PROTOCOL, Visit
from support.input_errors import raises_code
from support.shared_data import REAL_CT, REAL_MASK
from support.solids import get_role_labels, make_ellipsoid, make_tube, rasterize_solids
from support.synthetic_visits import (
    ROLES,
    Cyst,
    get_centre,
    read_real_study,
    render_mask,
    render_visit,
    sample_cysts,
    sample_motion,
)

FIRST_DATE = date(2021, 3, 28)


def make_visit(days, *cysts, duct_mm=None, origin=(0, 0, 0), **options):
    """A visit with masks only. Each cyst is (diameter, x position) in mm."""
    solids = [("lesion", make_ellipsoid(diameter, (0, 0, x))) for diameter, x in cysts]
    solids += [("duct", make_tube(duct_mm, (0, 17, -30), (0, 17, 30)))] if duct_mm else []
    labels = rasterize_solids(*solids, spacing=(1.5, 0.9, 0.9), size=(44, 50, 150))
    labels.SetOrigin(origin)
    case = load_case(None, labels, MASK_PROTOCOL, roles=get_role_labels(*dict(solids)))
    return Visit(f"day-{days}", FIRST_DATE + timedelta(days), case, **options)


def summarise_lesions(follow_up):
    return [
        (lesion.status, [round(observation.diameter_mm) for observation in lesion.observations])
        for lesion in follow_up.lesions
    ]


def test_lesions_are_matched_by_position_although_their_order_of_size_changes():
    result = analyse_visits([make_visit(365, (20, -40), (24, 30)), make_visit(0, (20, -40), (16, 30))])
    assert summarise_lesions(result) == [("matched", [20, 20]), ("matched", [16, 24])]
    unchanged, enlarged = result.lesions
    assert (unchanged.diameter.trend, unchanged.volume.trend, unchanged.has_grown) == (
        "within noise",
    ) * 2 + (False,)
    assert enlarged.diameter.mm_per_year == pytest.approx(8, abs=0.3)
    assert enlarged.volume.days == pytest.approx(365 * np.log(2) / np.log(1.5**3), rel=0.03)
    assert result.get_guideline_inputs()["diameter_growth_mm_per_year"] == enlarged.diameter.mm_per_year


def test_new_and_vanished_lesions_have_no_growth_rate():
    result = analyse_visits([make_visit(0, (20, -40), (10, 0)), make_visit(365, (20, -40), (10, 30))])
    assert summarise_lesions(result) == [("matched", [20, 20]), ("vanished", [10]), ("new", [10])]
    assert [lesion.diameter is None for lesion in result.lesions] == [False, True, True]


@pytest.mark.parametrize(("status", "order"), [("merged", 1), ("split", -1)])
def test_the_parts_of_a_merged_or_split_lesion_are_measured_together(status, order):
    stages = [[(16, -10), (12, 8)], [(20, -9), (16, 7)]][::order]
    result = analyse_visits([make_visit(days, *cysts) for days, cysts in zip((0, 365), stages, strict=True)])
    assert summarise_lesions(result) == [(status, [32, 34][::order])]
    assert [observation.lesion_numbers for observation in result.lesions[0].observations] == [(1, 2), (1,)][
        ::order
    ]


def test_a_lesion_that_one_visit_misses_keeps_its_identity():
    visits = [
        make_visit(0, (20, -40), (8, 30)),
        make_visit(200, (20, -40)),
        make_visit(400, (20, -40), (9, 30)),
    ]
    assert summarise_lesions(analyse_visits(visits)) == [("matched", [20, 20, 20]), ("matched", [8, 9])]


def test_recent_growth_is_not_hidden_by_years_of_stability():
    visits = [make_visit(365 * year, (size, 0)) for year, size in enumerate((15, 15, 15, 15, 15, 19))]
    result = analyse_visits(visits)
    assert result.lesions[0].diameter.mm_per_year < 1
    assert result.get_guideline_inputs()["diameter_growth_mm_per_year"] == pytest.approx(4, abs=0.3)


def test_without_a_gland_a_large_shift_is_accepted_only_if_several_lesions_agree_on_it():
    moved = {"origin": (10, -25, 140)}
    pair = analyse_visits([make_visit(0, (20, -40), (12, 30)), make_visit(365, (21, -40), (12, 30), **moved)])
    assert summarise_lesions(pair) == [("matched", [20, 21]), ("matched", [12, 12])]
    assert np.array(pair.visits[1].transform_to_first)[:3, 3] == pytest.approx([-10, 25, -140], abs=0.5)
    single = analyse_visits([make_visit(0, (20, -40)), make_visit(365, (21, -40), **moved)])
    assert summarise_lesions(single) == [("vanished", [20]), ("new", [21])]
    assert [note.code for note in single.notes if note.level == "warning"] == [
        "unmatched_lesions",
        "matched_by_position",
    ]


def test_the_user_can_join_and_separate_lesions():
    visits = [make_visit(0, (20, -40), (10, 0)), make_visit(365, (20, -40), (12, 30))]
    result = analyse_visits(visits, matches={("day-365", 2): 2, ("day-365", 1): 7})
    assert [lesion.lesion_id for lesion in result.lesions] == [1, 2, 7]
    assert summarise_lesions(result) == [("vanished", [20]), ("matched", [10, 12]), ("new", [20])]
    with raises_code("unknown_lesion"):
        analyse_visits(visits, matches={("day-365", 3): 1})


def test_the_duct_changes_between_the_visits_that_measure_it():
    visits = [
        make_visit(0, (15, 0), duct_mm=4),
        make_visit(100, (15, 0)),
        make_visit(730, (15, 0), duct_mm=3, duct_calibre_mm=8.0),
    ]
    result = analyse_visits(visits)
    assert (result.duct.change_mm, result.duct.trend) == (pytest.approx(4, abs=0.3), "increase")
    assert analyse_visits(visits[:2]).duct is None
    text = json.dumps(result.to_dict(), allow_nan=False)
    assert FollowUp.from_dict(json.loads(text)).to_dict() == result.to_dict()
    assert "2021" not in json.dumps(result.to_dict() | {"lesions": [], "duct": None})


def test_one_visit_has_sizes_only_and_two_on_one_date_are_rejected():
    visit = make_visit(0, (15, 0))
    result = analyse_visits([visit])
    assert (summarise_lesions(result), result.get_guideline_inputs()) == ([("single visit", [15])], {})
    with raises_code("duplicate_scan_date"):
        analyse_visits([visit, visit])
    with raises_code("invalid_value"):
        analyse_visits([visit], contour_sd_mm=float("nan"))


def check_registered_pair(image, gland, cysts, *, has_image, has_gland, expected_method):
    rng = np.random.default_rng(1)
    motion = sample_motion(rng, get_centre(image))
    later_cysts = [cyst.grow(index) for index, cyst in enumerate(cysts)]
    visits = []
    for days, visit_cysts, options in (
        (0, cysts, {"slice_mm": 2}),
        (365, later_cysts, {"motion": motion, "slice_mm": 3}),
    ):
        ct, labels = render_visit(
            image, gland if has_gland else None, visit_cysts, pixel_mm=1, rng=rng, **options
        )
        roles = ROLES if has_gland else {"lesion": ROLES["lesion"]}
        case = load_case(
            ct if has_image else None, labels, FOLLOW_UP_PROTOCOL if has_image else MASK_PROTOCOL, roles=roles
        )
        visits.append(Visit(str(days), FIRST_DATE + timedelta(days), case))
    result = analyse_visits(visits)
    assert result.visits[1].registration == expected_method
    assert [lesion.status for lesion in result.lesions] == ["matched"] * len(cysts)
    for lesion in result.lesions:
        earlier, later = lesion.observations
        index = np.linalg.norm(
            np.subtract([cyst.centre_mm for cyst in cysts], earlier.centroid_mm), axis=1
        ).argmin()
        assert lesion.diameter.mm_per_year == pytest.approx(index, abs=0.5)
        registered_mm = transform_points(
            np.array(result.visits[1].transform_to_first), np.array(later.centroid_mm)
        )
        assert registered_mm == pytest.approx(earlier.centroid_mm, abs=2)


def test_masks_alone_are_aligned_on_the_gland():
    phantom = make_phantom(lesion=None, phases=["venous"], spacing_mm=(1.5, 1.5, 1.5))
    gland = sitk.Cast(convert_to_sitk(phantom.labels) > 0, sitk.sitkUInt8)
    cysts = [Cyst((-45, 0, -10), 14), Cyst((0, -10, 0), 14), Cyst((40, -3, 8), 14)]
    check_registered_pair(
        phantom.image(), gland, cysts, has_image=False, has_gland=True, expected_method="gland"
    )


@pytest.mark.slow
@pytest.mark.parametrize("has_gland", [True, False])
def test_cysts_in_a_real_ct_are_matched_after_a_change_of_position_and_slices(data, has_gland):
    image, gland = (sitk.ReadImage(path) for path in (REAL_CT, REAL_MASK))
    cysts = sample_cysts(np.random.default_rng(0), gland, 4, "ellipsoid")
    check_registered_pair(image, gland, cysts, has_image=True, has_gland=has_gland, expected_method="image")


@pytest.mark.slow
def test_images_that_do_not_match_are_reported():
    phantom = make_phantom(phases=["venous"], spacing_mm=(2, 2, 3))
    noise = sitk.GetImageFromArray(np.random.default_rng(0).normal(40, 60, phantom.labels.array.shape))
    noise.CopyInformation(phantom.image())
    cases = [
        load_case(image, phantom.segmentation(), FOLLOW_UP_PROTOCOL) for image in (phantom.image(), noise)
    ]
    result = analyse_visits(Visit(str(year), date(year, 1, 1), case) for year, case in enumerate(cases, 2020))
    assert result.visits[1].registration == "gland"
    assert "registration_failed" in [note.code for note in result.notes]
    with raises_code("registration_failed"):
        transfer_masks(cases[0], Volume(sitk.GetArrayFromImage(noise), phantom.labels.grid))


@pytest.mark.slow
def test_a_sphere_in_the_pancreatic_head_stays_in_the_head_at_the_real_follow_up(data, tmp_path):
    baseline, follow_up = (read_real_study(data, name, tmp_path) for name in ("baseline", "follow-up"))
    sphere_path = data / "multiphase-follow-up" / "baseline_head_sphere.nii.gz"
    case = load_case(convert_to_sitk(baseline), {"lesion": sphere_path}, FOLLOW_UP_PROTOCOL)
    sphere = transfer_masks(case, follow_up)["lesion"]
    points_mm = sphere.grid.to_patient(np.argwhere(sphere.array))
    # The centre of the head at follow-up, model-labelled on the images. The table position differs by 40 mm.
    assert np.linalg.norm(points_mm.mean(axis=0) - (-3, -33, -249)) < 8
    values = follow_up.array[tuple(np.rint(follow_up.grid.to_index(points_mm)).astype(int).T)]
    assert np.mean((values > 50) & (values < 200)) > 0.9  # Enhancing parenchyma: not fat, bowel or an artery.
    masks = (to_mask_volume(case.phases[""].masks["lesion"], case.phases[""].grid), sphere)
    earlier_mm, later_mm = (estimate_longest_diameter(mask.array, mask.grid.spacing_mm) for mask in masks)
    assert later_mm == pytest.approx(earlier_mm, abs=0.3)


@pytest.mark.parametrize("slices_mm", [(2.5, 2.5), (1, 3), (3, 1)])
def test_a_transferred_cyst_keeps_its_volume_and_its_diameter(slices_mm):
    sphere = crop_mask(
        render_mask(Cyst((0, 0, 0), 20), np.random.default_rng(0), pixel_mm=0.7, slice_mm=slices_mm[0])
    )
    matrix = make_translation(np.array([0.3, 0.2, 1.2]))
    matrix[:3, :3] = Rotation.from_rotvec([0.08, 0.05, 0.02]).as_matrix()
    grid = Grid((60, 60, 60), (slices_mm[1], 0.75, 0.75), (-22, -22, -30))
    result = resample_mask_by_distance(transform_mask(sphere, matrix), grid)
    assert estimate_longest_diameter(result.array, grid.spacing_mm) == pytest.approx(20, abs=0.5)
    assert result.array.sum() * np.prod(grid.spacing_mm) == pytest.approx(np.pi / 6 * 20**3, rel=0.02)
    assert np.array_equal(resample_mask_by_distance(sphere, sphere.grid).array, sphere.array)
    assert not resample_mask_by_distance(sphere, Grid((9, 9, 9), origin_mm=(500, 0, 0))).array.size


def test_a_short_interval_is_flagged_and_a_mistyped_year_is_rejected():
    for days, is_flagged in ((89, True), (90, False)):
        result = analyse_visits([make_visit(0, (20, 0)), make_visit(days, (20, 0))])
        assert ("short_interval" in [note.code for note in result.notes]) == is_flagged
    with raises_code("invalid_date", "180 years apart"):
        analyse_visits([make_visit(0, (20, 0)), make_visit(65745, (24, 0))])
