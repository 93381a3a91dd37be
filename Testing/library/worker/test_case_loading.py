"""Loading listed cases for the scene, and saving their edited masks."""

import shutil
from datetime import date

import numpy as np
import pytest
import SimpleITK as sitk

from PancreasRadiomicsLib.cohort.case_list import read_case_list
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.images.masks import make_empty_mask
from PancreasRadiomicsLib.images.phantoms import LABELS
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.worker.case_loading import load_listed_case, save_edited_masks
from PancreasRadiomicsLib.worker.payloads import EditedMasks
from support.shared_data import REAL_CT, REAL_MASK


def count_voxels(entry, protocol, role):
    return entry.load(load_protocol(protocol)).phases[""].masks[role].array.sum()


def test_edited_masks_are_used_and_the_original_files_are_unchanged(case_list, phantom):
    original_contents = {path: path.read_bytes() for path in case_list.parent.rglob("*.*")}
    masks = {"": EditedMasks({"pancreas": phantom.mask("pancreas"), "lesion": phantom.mask("nodule")})}
    edited_list = save_edited_masks(case_list, "001", masks)
    assert save_edited_masks(edited_list, "002", masks) == edited_list
    assert save_edited_masks(case_list, "001", masks) not in (case_list, edited_list)
    assert {path: path.read_bytes() for path in original_contents} == original_contents
    actual = [count_voxels(entry, "ipmn-risk", "lesion") for entry in read_case_list(edited_list)[:4]]
    assert actual == [phantom.mask(role).array.sum() for role in ("lesion", "nodule", "nodule", "lesion")]


def test_a_case_whose_roles_are_unknown_loads(tmp_path, data):
    shutil.copy(REAL_MASK, tmp_path / "labels.nrrd")
    (tmp_path / "cases.csv").write_text(f"case_id,image,segmentation\na,{REAL_CT},labels.nrrd\n", "utf-8")
    (segment,) = load_listed_case(tmp_path / "cases.csv", "a", "ipmn-risk").segments[""]
    assert (segment.name, segment.role) == ("Label 1", "")
    volume_ml = segment.mask.array.sum() * np.prod(segment.mask.grid.spacing_mm) / 1000
    assert volume_ml == pytest.approx(57.8, abs=0.1)


def test_a_label_that_other_cases_have_is_not_visible_where_it_is_absent(case_list, phantom):
    for name, absent_label in (("full", 0), ("no-duct", LABELS["duct"])):
        labels = np.where(phantom.labels.array == absent_label, 0, phantom.labels.array)
        sitk.WriteImage(
            convert_to_sitk(Volume(labels, phantom.labels.grid)), case_list.parent / f"{name}.nrrd"
        )
    case_list.write_text("case_id,segmentation\na,full.nrrd\nb,no-duct.nrrd\n", encoding="utf-8")
    loaded_case = load_listed_case(case_list, "b", "pdac-morphology", LABELS)
    assert loaded_case.not_visible == ("duct",)
    assert {segment.role for segment in loaded_case.segments[""]} == LABELS.keys() - {"duct"}


def test_a_directory_with_the_ct_and_one_mask_per_role_loads(tmp_path, phantom):
    (tmp_path / "a").mkdir()
    sitk.WriteImage(phantom.image(), tmp_path / "a" / "ct.nrrd")
    for name, role in (("pancreas", "pancreas"), ("cyst", "lesion")):
        mask = Volume(phantom.mask(role).array.astype(np.uint8), phantom.labels.grid)
        sitk.WriteImage(convert_to_sitk(mask), tmp_path / "a" / f"{name}.nrrd")
    (tmp_path / "cases.csv").write_text("case_id,image,segmentation\na,a/ct.nrrd,a\n", encoding="utf-8")
    segments = load_listed_case(tmp_path / "cases.csv", "a", "ipmn-risk").segments[""]
    actual = {segment.role: segment.mask.array.sum() for segment in segments}
    assert actual == {role: phantom.mask(role).array.sum() for role in ("pancreas", "lesion")}


def test_a_role_that_is_not_visible_is_saved_as_that(case_list, phantom):
    masks = {"pancreas": phantom.mask("pancreas"), "duct": make_empty_mask()}
    edited_list = save_edited_masks(case_list, "000", {"": EditedMasks(masks)})
    assert load_listed_case(edited_list, "000", "whole-pancreas").not_visible == ("duct",)


def test_a_case_without_a_segmentation_loads_and_can_be_given_one(case_list, phantom):
    case_list.write_text("case_id,image,segmentation\na,ü 1/venous.nrrd,\nb,,\n", encoding="utf-8")
    assert load_listed_case(case_list, "a", "ipmn-risk").segments == {"": []}
    entry, _ = read_case_list(
        save_edited_masks(case_list, "a", {"": EditedMasks({"pancreas": phantom.mask("pancreas")})})
    )
    assert count_voxels(entry, "whole-pancreas", "pancreas") == phantom.mask("pancreas").array.sum()


@pytest.mark.parametrize(("case_id", "code"), [("b", "missing_input"), ("c", "unknown_name")])
def test_a_case_without_files_or_without_a_row_is_rejected(case_list, case_id, code):
    case_list.write_text("case_id,image,segmentation\na,ü 1/venous.nrrd,\nb,,\n", encoding="utf-8")
    with pytest.raises(InputError) as raised:
        load_listed_case(case_list, case_id, "ipmn-risk")
    assert raised.value.code == code


def split_lesion(phantom):
    """Return two halves of the phantom's lesion, which touch."""
    lesion = phantom.mask("lesion")
    is_left = np.arange(lesion.array.shape[2]) < lesion.array.nonzero()[2].mean() - 2
    return tuple(Volume(lesion.array & half, lesion.grid) for half in (is_left, ~is_left))


def test_touching_lesions_and_segments_without_a_role_are_saved_separately(case_list, phantom):
    halves = split_lesion(phantom)
    roles = {role: phantom.mask(role) for role in ("pancreas", "lesion")}
    others = (("Stent", phantom.mask("duct")), ("Stent", phantom.mask("bile_duct")))
    edited_list = save_edited_masks(case_list, "000", {"": EditedMasks(roles, halves, others)})
    segments = load_listed_case(edited_list, "000", "ipmn-risk").segments[""]
    assert [(item.name, item.role, item.mask.array.sum()) for item in segments] == [
        ("Lesion 1", "lesion", halves[0].array.sum()),
        ("Lesion 2", "lesion", halves[1].array.sum()),
        ("Pancreas", "pancreas", roles["pancreas"].array.sum()),
        ("Stent", "", others[0][1].array.sum()),
        ("Stent (2)", "", others[1][1].array.sum()),
    ]
    assert len(read_case_list(edited_list)[0].load(load_protocol("ipmn-risk")).lesions) == 2


def test_a_phase_with_fewer_lesions_gets_no_other_segment_as_a_lesion(case_list, phantom):
    roles = {role: phantom.mask(role) for role in ("pancreas", "lesion")}
    masks = {"arterial": EditedMasks(roles, split_lesion(phantom)), "venous": EditedMasks(roles)}
    entry = read_case_list(save_edited_masks(case_list, "000", masks))[0]
    assert count_voxels(entry, "ipmn-risk", "lesion") == roles["lesion"].array.sum()


def test_a_loaded_case_has_the_scan_date_of_its_row(case_list):
    case_list.write_text(
        "case_id,scan_date,image,segmentation\na,2024-04-03,ü 1/venous.nrrd,\n", encoding="utf-8"
    )
    assert load_listed_case(case_list, "a", "ipmn-risk").metadata[""].scan_date == date(2024, 4, 3)
