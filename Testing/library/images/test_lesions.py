"""Several lesions in one case: which ones a row describes, and each one on its own."""

from dataclasses import replace

import numpy as np
import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.case import Lesion
from PancreasRadiomicsLib.images.geometry import AxisOrder, Grid, Patch, Volume
from PancreasRadiomicsLib.images.lesions import select_lesions, split_lesions
from PancreasRadiomicsLib.images.regions import build_region_mask
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.io.volumes.writers import write_segmentation
from support.cases_in_memory import (
    LESION_PROTOCOL,
    get_warning_codes,
    make_image,
    make_protocol,
    make_sphere_mask,
)
from support.input_errors import raises_code

GRID = Grid((20, 40, 130), (2.0, 1.0, 1.0), (-60.0, 5.0, 40.0))
VOXEL_ML = 0.002
GLAND = (((np.indices(GRID.shape).T - (10, 20, 65)) / (8, 16, 60)) ** 2).sum(axis=-1).T < 1
HEAD_CYST, BODY_CYST, TAIL_CYST = (
    make_sphere_mask(radius_mm, (10, 20, column), GRID) for radius_mm, column in ((6, 25), (9, 65), (4, 110))
)
CYSTS = HEAD_CYST | BODY_CYST | TAIL_CYST
CT_ARRAY = np.select([HEAD_CYST, BODY_CYST, TAIL_CYST, GLAND], [5, 15, 25, 100], -90).astype(np.int16)
CT = make_image(CT_ARRAY, GRID)
LESION_ONLY = make_protocol(["lesion"], ["firstorder", "shape"], ["lesion"])


def load_masks(protocol=LESION_PROTOCOL, second_reader=None, **masks):
    images = {role: make_image(mask, GRID) for role, mask in masks.items()}
    return load_case(CT, images, protocol, second_reader=second_reader)


def get_region(case, region, phase=""):
    return build_region_mask(region, case.phases[phase].masks, GRID).take(GRID.box)


def write_segments(directory, masks):
    write_segmentation(directory / "s.seg.nrrd", {name: Volume(mask, GRID) for name, mask in masks.items()})
    return directory / "s.seg.nrrd"


@pytest.fixture(params=["components", "labels", "segments"])
def case(request, tmp_path):
    if request.param == "components":
        return load_masks(pancreas=GLAND, lesion=CYSTS)
    if request.param == "labels":
        labels = np.select([HEAD_CYST, BODY_CYST, TAIL_CYST, GLAND], [2, 3, 4, 1]).astype(np.uint8)
        return load_case(
            CT, make_image(labels, GRID), LESION_PROTOCOL, roles={"pancreas": 1, "lesion": [2, 3, 4]}
        )
    masks = {"Pancreas": GLAND, "Cyst 1": HEAD_CYST, "Cyst 2": BODY_CYST, "Cyst 3": TAIL_CYST}
    return load_case(CT, write_segments(tmp_path, masks), LESION_PROTOCOL)


def test_a_case_describes_its_largest_lesion_and_says_so(case):
    np.testing.assert_array_equal(get_region(case, "lesion"), BODY_CYST)
    assert [lesion.location for lesion in case.lesions] == ["body", "head", "tail"]
    expected_volumes_ml = [mask.sum() * VOXEL_ML for mask in (BODY_CYST, HEAD_CYST, TAIL_CYST)]
    assert [lesion.volume_ml for lesion in case.lesions] == pytest.approx(expected_volumes_ml)
    assert case.lesions[0].centroid_mm == pytest.approx(GRID.to_patient((10, 20, 65)))
    columns = case.lesion_columns
    assert (columns["lesion_id"], columns["lesion_count"], columns["lesion_location"]) == ("1", 3, "body")
    assert columns["lesion_total_volume_ml"] == pytest.approx(sum(expected_volumes_ml))
    assert get_warning_codes(case) == {"multiple_lesions"}
    assert Lesion.from_dict(case.lesions[1].to_dict()) == case.lesions[1]


def test_each_lesion_has_its_own_case_with_the_same_gland_and_parenchyma(case):
    cases = split_lesions(case)
    assert list(cases) == ["1", "2", "3"]
    for lesion_case, expected in zip(cases.values(), (BODY_CYST, HEAD_CYST, TAIL_CYST), strict=True):
        np.testing.assert_array_equal(get_region(lesion_case, "lesion"), expected)
        np.testing.assert_array_equal(get_region(lesion_case, "parenchyma"), GLAND & ~CYSTS)
        np.testing.assert_array_equal(get_region(lesion_case, "gland"), GLAND)
        assert not get_warning_codes(lesion_case)
    np.testing.assert_array_equal(
        get_region(select_lesions(cases["1"], ["2", "3"]), "lesion"), CYSTS & ~BODY_CYST
    )
    with raises_code("unknown_name"):
        select_lesions(case, ["4"])


def test_a_stray_voxel_changes_no_feature_and_is_not_a_lesion():
    with_stray = BODY_CYST.copy()
    with_stray[10, 20, 100] = True
    expected, actual = (
        pr.extract(CT, {"lesion": make_image(mask, GRID)}, LESION_ONLY) for mask in (BODY_CYST, with_stray)
    )
    np.testing.assert_equal(dict(actual), dict(expected))
    case = load_masks(LESION_ONLY, lesion=with_stray)
    assert len(case.lesions) == 1
    assert [note.code for note in case.notes] == ["lesion_fragments"]


def test_the_union_and_per_component_features_keep_every_lesion():
    for protocol in (
        replace(LESION_ONLY, lesions="union"),
        make_protocol(["lesion"], ["pieces"], ["lesion"]),
    ):
        case = load_masks(protocol, lesion=CYSTS)
        assert case.phases[""].masks["lesion"].array.sum() == CYSTS.sum()
        assert case.lesion_columns["lesion_id"] == "1+2+3"


def test_a_nodule_belongs_to_the_lesion_that_it_touches():
    nodule = make_sphere_mask(3, (10, 20, 28), GRID)
    cases = split_lesions(load_masks(pancreas=GLAND, lesion=CYSTS & ~nodule, nodule=nodule))
    assert [case.phases[""].masks["nodule"].array.sum() for case in cases.values()] == [0, nodule.sum(), 0]
    np.testing.assert_array_equal(get_region(cases["2"], "lesion"), HEAD_CYST | nodule)


def test_touching_segments_are_one_cluster_by_default_and_separate_rows_on_request():
    satellite = make_sphere_mask(5, (10, 20, 77), GRID) & ~BODY_CYST
    labels = np.select([BODY_CYST, satellite, HEAD_CYST], [7, 8, 9]).astype(np.uint8)
    case = load_case(CT, make_image(labels, GRID), LESION_ONLY, roles={"lesion": [7, 8, 9]})
    np.testing.assert_array_equal(get_region(case, "lesion"), BODY_CYST | satellite)
    assert (case.lesion_columns["lesion_id"], case.lesion_columns["lesion_segment"]) == ("1+3", "7+8")
    np.testing.assert_array_equal(get_region(split_lesions(case)["3"], "lesion"), satellite)


def test_two_versions_of_one_lesion_are_ambiguous(tmp_path):
    path = write_segments(tmp_path, {"Cyst": BODY_CYST, "GTV": make_sphere_mask(8, (10, 20, 66), GRID)})
    with raises_code("role_ambiguous", "'Cyst' and 'GTV'"):
        load_case(CT, path, LESION_ONLY)


def test_the_location_needs_a_pancreas_even_if_the_protocol_does_not_measure_it(tmp_path):
    assert load_masks(LESION_ONLY, lesion=TAIL_CYST).lesions[0].location == ""
    case = load_case(CT, write_segments(tmp_path, {"Pancreas": GLAND, "Cyst": TAIL_CYST}), LESION_ONLY)
    assert case.lesions[0].location == "tail"
    assert list(case.phases[""].masks) == ["lesion"]


def test_lesions_do_not_depend_on_the_storage_order():
    order = AxisOrder((2, 0, 1), (True, True, False))
    masks = {
        role: make_image(GRID.reorder_patch(Patch(mask), order).array, GRID.reorder(order))
        for role, mask in (("pancreas", GLAND), ("lesion", CYSTS))
    }
    lesions = load_case(None, masks, make_protocol(["lesion"], ["shape"], ["lesion"])).lesions
    assert [lesion.location for lesion in lesions] == ["body", "head", "tail"]


def test_another_reader_is_restricted_to_the_same_lesion():
    larger_head_cyst = make_sphere_mask(10, (10, 20, 26), GRID)
    smaller_body_cyst = make_sphere_mask(8, (10, 20, 65), GRID)
    second_reader = {"lesion": make_image(larger_head_cyst | smaller_body_cyst, GRID)}
    cases = split_lesions(load_masks(LESION_ONLY, second_reader, lesion=CYSTS))
    readers = [case.phases[""].other_readers[0] for case in cases.values()]
    np.testing.assert_array_equal(readers[0]["lesion"].take(GRID.box), smaller_body_cyst)
    np.testing.assert_array_equal(readers[1]["lesion"].take(GRID.box), larger_head_cyst)
    assert "lesion" not in readers[2]


def test_every_phase_describes_the_same_lesion():
    protocol = replace(LESION_ONLY, phases=("arterial", "venous"))
    venous_masks = make_sphere_mask(10, (10, 20, 26), GRID) | BODY_CYST
    segmentations = {
        "arterial": {"lesion": make_image(CYSTS, GRID)},
        "venous": {"lesion": make_image(venous_masks, GRID)},
    }
    case = load_case({"arterial": CT, "venous": CT}, segmentations, protocol)
    np.testing.assert_array_equal(get_region(case, "lesion", "venous"), BODY_CYST)


def test_a_lesion_on_alternate_slices_is_not_split_but_invalidated():
    sparse = BODY_CYST & (np.arange(GRID.shape[0]) % 2 == 0)[:, None, None]
    case = load_masks(LESION_ONLY, lesion=sparse)
    assert len(case.lesions) == 1
    assert [note.code for note in case.notes if note.invalidates("", "lesion", False)] == ["missing_slices"]


def test_too_many_lesions_are_rejected():
    k, j, i = np.indices(GRID.shape)
    cubes = (k % 5 < 3) & (j % 5 < 3) & (i % 5 < 3)
    with raises_code("limit_exceeded", "limit of 200"):
        load_masks(LESION_ONLY, lesion=cubes)
