"""Case lists: DataFrames, PyRadiomics batch files, dates, options, cohort labels and review decisions."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from PancreasRadiomicsLib.cohort.case_list import read_case_list, resolve_cases, write_case_list
from PancreasRadiomicsLib.cohort.discovery import replace_segmentation
from PancreasRadiomicsLib.cohort.review import record_decision
from support.cases_in_memory import SHAPE_PROTOCOL, make_protocol, make_sphere_mask, write_volume
from support.input_errors import raises_code

SPHERE = make_sphere_mask()
CORE = make_sphere_mask(4)
PYRADIOMICS_PROTOCOL = make_protocol(["roi"], ["shape"], required=(), label=1)
RING_AND_CORE_COUNTS = [(SPHERE & ~CORE).sum(), CORE.sum()]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_volume("two.nrrd", SPHERE.astype(np.uint8) + CORE)
    write_volume("one.nrrd", SPHERE)


def write_list(*lines):
    Path("cases.csv").write_text("\n".join(lines), encoding="utf-8")
    return "cases.csv"


def count_role_voxels(cases, protocol, role, roles=None):
    """Return the voxel count of `role` in each case, or None where it is not segmented."""
    masks = [
        entry.load(protocol).phases[""].masks for entry in resolve_cases(cases, protocol, roles, "out.csv")
    ]
    return [role_masks[role].array.sum() if role in role_masks else None for role_masks in masks]


def test_a_dataframe_gives_the_entries_of_its_csv_file():
    path = write_list("case_id,patient_id,segmentation,segment_duct", "a,7,two.nrrd,2", "b,,one.nrrd,none")
    assert read_case_list(pd.read_csv(path)) == read_case_list(path)
    assert read_case_list(pd.read_csv(path).set_index("case_id")) == read_case_list(path)
    with raises_code("invalid_type"):
        resolve_cases([{"case_id": "a"}], SHAPE_PROTOCOL, None, "out.csv")


@pytest.mark.parametrize(
    ("lines", "expected_ids"),
    [
        (
            ["Image,Mask,Label", "ct.nrrd,two.nrrd,1", "ct.nrrd,two.nrrd,2"],
            [("row-1", "row-1"), ("row-2", "row-1")],
        ),
        (
            ["ID,Image,Mask,Label", "p,ct.nrrd,two.nrrd,", "p,ct.nrrd,two.nrrd,2"],
            [("p-1", "p"), ("p-2", "p")],
        ),
        (["case_id,segmentation,Label", "a,two.nrrd,1", "b,two.nrrd,2.0"], [("a", ""), ("b", "")]),
    ],
)
def test_the_label_column_selects_each_rows_label(lines, expected_ids):
    path = write_list(*lines)
    assert [(entry.case_id, entry.patient_id) for entry in read_case_list(path)] == expected_ids
    assert count_role_voxels(path, PYRADIOMICS_PROTOCOL, "roi") == RING_AND_CORE_COUNTS


def test_a_batch_file_gives_its_label_the_main_role_of_a_bundled_protocol():
    path = write_list("Image,Mask,Label,Label_channel", "ct.nrrd,two.nrrd,1,0", "ct.nrrd,two.nrrd,2,")
    assert [entry.options for entry in read_case_list(path)] == [
        {"label": 1, "label_channel": 0},
        {"label": 2},
    ]
    assert count_role_voxels(path, SHAPE_PROTOCOL, "pancreas") == RING_AND_CORE_COUNTS
    replace_segmentation(path, "row-1", "one.nrrd", "copy.csv", {"pancreas": 1})
    assert count_role_voxels("copy.csv", SHAPE_PROTOCOL, "pancreas") == [SPHERE.sum(), CORE.sum()]


@pytest.mark.parametrize("mask_column", ["Mask", "segmentation"])
@pytest.mark.parametrize("cell", ["0", "1.5", "about 2"])
def test_one_invalid_label_is_an_error_and_does_not_disable_the_column(mask_column, cell):
    path = write_list(f"ID,{mask_column},Label", "a,two.nrrd,2", "b,two.nrrd,1", f"c,two.nrrd,{cell}")
    with raises_code("invalid_value", "Row 4|Case c"):
        resolve_cases(path, PYRADIOMICS_PROTOCOL, None, "out.csv")


def test_an_outcome_named_label_never_selects_a_label():
    binary_outcome = write_list("case_id,segmentation,Label", "a,two.nrrd,0", "b,two.nrrd,1")
    assert count_role_voxels(binary_outcome, PYRADIOMICS_PROTOCOL, "roi") == [RING_AND_CORE_COUNTS[0]] * 2
    classes = write_list("case_id,segmentation,label", "a,two.nrrd,1", "b,two.nrrd,2")
    assert count_role_voxels(classes, SHAPE_PROTOCOL, "pancreas", {"pancreas": 2}) == [CORE.sum()] * 2
    with raises_code("ambiguous_column"):
        resolve_cases(classes, PYRADIOMICS_PROTOCOL, None, "out.csv")


@pytest.mark.parametrize("order", [1, -1])
def test_a_label_that_another_case_has_is_not_visible_but_a_typo_is_not_segmented(order):
    path = write_list("case_id,segmentation", *["a,one.nrrd", "b,two.nrrd"][::order])
    assert count_role_voxels(path, SHAPE_PROTOCOL, "duct", {"pancreas": 1, "duct": 2})[::order] == [
        0,
        CORE.sum(),
    ]
    assert count_role_voxels(path, SHAPE_PROTOCOL, "duct", {"pancreas": 1, "duct": 3}) == [None, None]


def test_a_label_that_another_case_has_in_another_role_is_not_segmented():
    path = write_list("case_id,segmentation,segment_duct,segment_lesion", "a,one.nrrd,2,", "b,two.nrrd,,2")
    assert count_role_voxels(path, SHAPE_PROTOCOL, "duct", {"pancreas": 1}) == [None, None]


def test_dates_are_parsed_only_on_request_and_never_guessed():
    path = write_list("case_id,segmentation,Scan Date", "a,one.nrrd,2024-03-04", "b,one.nrrd,")
    assert [entry.scan_date for entry in read_case_list(path, with_dates=True)] == [date(2024, 3, 4), None]
    path = write_list("case_id,segmentation,scan_date", "a,one.nrrd,03/04/2024")
    assert read_case_list(path)[0].scan_date is None
    with raises_code("ambiguous_date", "03/04/2024"):
        read_case_list(path, with_dates=True)


def test_a_list_of_visits_needs_no_case_ids():
    path = write_list(
        "patient_id,scan_date,segmentation",
        "p,2023-01-02,a.nrrd",
        "q,2023-01-02,b.nrrd",
        "p,2024-01-02,c.nrrd",
    )
    for cases in (path, pd.read_csv(path)):
        assert [entry.case_id for entry in read_case_list(cases, with_dates=True)] == ["p-1", "q-1", "p-2"]


def test_option_cells_override_the_defaults_and_survive_a_rewrite():
    path = write_list(
        "case_id,segmentation,segmentation_reader3,segment_duct,label_convention,mask_alignment,same_study",
        "a,one.nrrd,two.nrrd,5 or none,MSD,Index,Yes",
        "b,one.nrrd,,,,,no",
    )
    first, second = read_case_list(path, label_convention="panorama", same_study=True)
    assert first.options == {"label_convention": "msd", "mask_alignment": "index", "same_study": True}
    assert second.options == {"label_convention": "panorama"}
    assert first.to_arguments()["second_reader"] == [None, Path("two.nrrd").absolute()]
    assert first.settings != second.settings
    write_case_list("copy.csv", [first, second])
    assert read_case_list("copy.csv") == [first, second]
    with raises_code("unknown_name", "Row 2 of the case list cases.csv: Unknown mask alignment"):
        read_case_list(write_list("case_id,segmentation,mask_alignment", "a,one.nrrd,auto"))


def test_a_rejected_case_is_excluded_until_its_decision_or_its_mask_changes():
    path = write_list(
        "case_id,segmentation,mask_review", "a,one.nrrd,", "b,one.nrrd,Reject", "c,one.nrrd,rejected"
    )
    record_decision(path, "a", "rejected")
    record_decision(path, "c", "")
    entries = read_case_list(path)
    assert [entry.excluded for entry in entries] == [True, True, False]
    with raises_code("case_excluded"):
        entries[0].load(SHAPE_PROTOCOL)
    replace_segmentation(path, "b", "two.nrrd", "copy.csv")
    assert [entry.review for entry in read_case_list("copy.csv")] == ["rejected", "", ""]
    replace_segmentation(path, "a", "two.nrrd", path)
    assert [entry.review for entry in read_case_list(path)] == ["", "rejected", ""]
