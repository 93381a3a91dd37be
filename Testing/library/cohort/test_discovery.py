"""Making a case list from a directory."""

import re
import shutil
from itertools import chain, product
from pathlib import Path

import pytest
import SimpleITK as sitk

from PancreasRadiomicsLib.cohort.case_list import read_case_list
from PancreasRadiomicsLib.cohort.discovery import make_case_list, replace_segmentation
from PancreasRadiomicsLib.commands.main import main
from support import dicom_writing as dicom
from support.cases_in_memory import GRID, make_ct_array, make_sphere_mask
from support.cohorts import read_rows
from support.input_errors import raises_code

LAYOUTS = {
    "a directory a case": {
        "image": "p{}/2 Abdomen 3.0 B30f.nrrd",
        "segmentation": "p{}/Segmentation.seg.nrrd",
    },
    "one directory": {"image": "p{}_ct.nii.gz", "segmentation": "p{}_mask.nii.gz"},
    "masks by their type": {"image": "p{}.nrrd", "segmentation": "p{}_manual.nrrd"},
    "nnU-Net": {"image": "imagesTr/p{}_0000.nii.gz", "segmentation": "labelsTr/p{}.nii.gz"},
    "masks alone": {"segmentation": "masks/p{}.nrrd"},
    "within a group": {"image": "site A/p{}/ct.mha", "segmentation": "site A/p{}/label.mha"},
    "deep within": {"image": "export/all/p{}/ct.mha", "segmentation": "export/all/p{}/label.mha"},
    "phases and readers": {
        "image_noncontrast": "p{}/non-contrast.nrrd",
        "image_arterial": "p{}/CT_Arterial.nrrd",
        "image_venous": "p{}/portal venous phase.nrrd",
        "segmentation": "p{}/seg.nrrd",
        "segmentation_venous": "p{}/seg_venous.nrrd",
        "segmentation_reader2": "p{}/seg_reader2.nrrd",
        "segmentation_reader3": "p{}/seg_rater-3.nrrd",
    },
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, mask=False):
    path = Path("study", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.Image(2, 2, 2, sitk.sitkUInt8 if mask else sitk.sitkInt16), path)


def read_files():
    return {
        entry.case_id: {
            column: path.relative_to(Path.cwd() / "study").as_posix() for column, path in entry.files.items()
        }
        for entry in read_case_list("cases.csv")
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_common_layouts(layout):
    expected = {
        f"p{n}": {column: name.format(n) for column, name in LAYOUTS[layout].items()} for n in (1, 2, 10)
    }
    for files in expected.values():
        for name in files.values():
            write_file(name, mask="manual" in name)
    assert main(["cases", "study"]) == 0
    assert list(read_files().items()) == list(expected.items())


def test_a_directory_with_a_mask_for_each_structure_is_one_segmentation():
    for case in ("01", "02"):
        for name in ("ct", "segmentations/liver", "segmentations/pancreas"):
            write_file(f"{case}/{name}.nii.gz")
    make_case_list("study", "cases.csv")
    assert read_files()["02"] == {"image": "02/ct.nii.gz", "segmentation": "02/segmentations"}


def test_dicom_is_classified_by_its_modality(data):
    for case in ("01", "02"):
        shutil.copytree(
            data / "dicom-seg" / "ct-3slice", f"study/{case}/visit/2", copy_function=shutil.copyfile
        )
        shutil.copyfile(data / "dicom-seg" / "liver.dcm", f"study/{case}/visit/300")
    make_case_list("study", "cases.csv")
    assert read_files()["01"] == {"image": "01/visit/2", "segmentation": "01/visit/300"}


def test_an_ambiguous_cell_is_left_to_the_user():
    for name in ("1/thin.nrrd", "1/thick.nrrd", "1/seg.nrrd", "2/ct.nrrd"):
        write_file(name)
    assert main(["cases", "study"]) == 1
    assert read_files()["1"] == {"segmentation": "1/seg.nrrd"}
    assert [row["to_do"] for row in read_rows("cases.csv")] == [
        "Choose image from thick.nrrd, thin.nrrd.",
        "No segmentation was found.",
    ]


@pytest.mark.parametrize(
    "names",
    [["Doe_1", "Poe_3", "Roe_2"], ["Doe_1", "Doe_2", "Doe_3"], ["19500131", "19611224"], ["500131-1234"]],
)
def test_names_that_may_be_patients_do_not_become_identifiers(names):
    for name in names:
        write_file(f"{name}/seg.nrrd")
    assert make_case_list("study", "cases.csv").pseudonymized
    assert [bool(re.fullmatch(r"case-[0-9a-f]{8}(-\d)?", name)) for name in read_files()] == [True] * len(
        names
    )
    make_case_list("study", "named.csv", keep_names=True)
    assert [row["case_id"] for row in read_rows("named.csv")] == names


def test_an_existing_list_is_kept_and_an_edited_case_goes_into_a_copy():
    for name in ("1/seg.nrrd", "2/seg.nrrd"):
        write_file(name)
    Path("clinical.csv").write_text("ID;Risk\n2;high\n01;low\n", encoding="utf-8")
    make_case_list("study", "cases.csv", clinical="clinical.csv")
    with raises_code("output_exists"):
        make_case_list("study", "cases.csv")
    replace_segmentation("cases.csv", "2", "edited/2.seg.nrrd", "edited/cases.csv", {"lesion": "Cyst"})
    first, second = read_case_list("edited/cases.csv")
    assert first.files["segmentation"].resolve() == Path("study/1/seg.nrrd").resolve()
    assert (second.files["segmentation"], second.roles) == (
        Path.cwd() / "edited/2.seg.nrrd",
        {"lesion": "Cyst"},
    )
    assert [row["Risk"] for row in read_rows("edited/cases.csv")] == ["low", "high"]


def group_cases_by_patient():
    """Return the sets of segmentation paths that share a patient_id."""
    groups = {}
    for entry in read_case_list("cases.csv"):
        groups.setdefault(entry.patient_id or entry.case_id, set()).add(
            read_files()[entry.case_id]["segmentation"]
        )
    return sorted(groups.values(), key=min)


@pytest.mark.parametrize(
    ("template", "visits"),
    [
        ("p0{patient}/{visit}/", ["2021-03-04", "2022-05-06"]),
        ("p0{patient}/{visit}/", ["baseline", "follow-up"]),
        ("p0{patient}/{visit}/", ["a", "b"]),
        ("site A/Doe{patient}/{visit}/", ["1", "2"]),
        ("sub-0{patient}/{visit}/anat/", ["ses-1", "ses-2"]),
        ("{visit}/p0{patient}/", ["baseline", "followup"]),
        ("p0{patient}_{visit}_", ["visit1", "visit2"]),
        ("p0{patient}_{visit}_", ["baseline", "followup"]),
        ("p0{patient}_{visit}/", ["20210304", "20220506"]),
    ],
)
def test_the_visits_of_a_patient_share_a_patient_id(template, visits):
    prefixes = [[template.format(patient=patient, visit=visit) for visit in visits] for patient in (1, 2, 3)]
    del prefixes[2][1]
    for prefix in chain(*prefixes):
        write_file(f"{prefix}ct.nrrd")
        write_file(f"{prefix}mask.nrrd")
    assert main(["cases", "study"]) == 0
    assert group_cases_by_patient() == [{f"{prefix}mask.nrrd" for prefix in patient} for patient in prefixes]


@pytest.mark.parametrize(
    "parents", [["site A", "site B"], ["train", "test"], ["Leeds", "York"], ["PDAC", "controls"]]
)
def test_the_patients_of_a_site_or_class_do_not_share_a_patient_id(parents):
    for parent, patient in product(parents, ("p01", "p02")):
        write_file(f"{parent}/{patient}/mask.nrrd")
    make_case_list("study", "cases.csv")
    assert [len(group) for group in group_cases_by_patient()] == [1] * 4


def test_each_segmented_dicom_study_in_a_directory_is_a_visit():
    contours = {"Cyst": dicom.trace_contours(make_sphere_mask(), GRID)}
    for number, study_date in enumerate(("20230506", "20210304", "20240101")):
        series_uid = f"1.2.3.1{number}"
        slices = dicom.make_ct_slices(make_ct_array()[:3], GRID, series_uid)
        for dataset in slices:
            dataset.update({"StudyInstanceUID": f"1.2.3.7{number}", "StudyDate": study_date})
        dicom.write_series(Path(f"study/p01/series{number}"), slices)
        if number < 2:
            dicom.write_dataset(Path(f"study/p01/rt{number}.dcm"), dicom.make_rtstruct(contours, series_uid))
    assert main(["cases", "study"]) == 0
    rows = read_rows("cases.csv")
    assert [(row["scan_date"], row["image"], row["segmentation"]) for row in rows] == [
        ("2021-03-04", "study/p01/series1", "study/p01/rt1.dcm"),
        ("2023-05-06", "study/p01/series0", "study/p01/rt0.dcm"),
    ]
    assert rows[0]["patient_id"] == rows[1]["patient_id"] != ""


def test_visit_directories_give_scan_dates_and_take_their_patients_clinical_row():
    for patient, visit in product(("p01", "p02"), ("2021-03-04", "2022-05-06")):
        write_file(f"{patient}/{visit}/mask.nrrd")
    Path("clinical.csv").write_text("patient_id,risk\np02,high\np01,low\n", encoding="utf-8")
    make_case_list("study", "cases.csv", clinical="clinical.csv")
    rows = read_rows("cases.csv")
    assert [row["scan_date"] for row in rows] == ["2021-03-04", "2022-05-06"] * 2
    assert [row["risk"] for row in rows] == ["low", "low", "high", "high"]
    assert "2021" not in "".join(row["case_id"] + row["patient_id"] for row in rows)
