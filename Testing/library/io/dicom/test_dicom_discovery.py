"""Case lists from DICOM exports, whose directory and file names say too little or identify the patient."""

from datetime import date
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pydicom
import pytest

from PancreasRadiomicsLib.cohort.case_list import read_case_list
from PancreasRadiomicsLib.cohort.discovery import make_case_list
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.io.dicom.discovery import find_dicom_objects
from PancreasRadiomicsLib.io.inputs import open_image
from support.cohorts import read_rows
from support.dicom_writing import STUDY_UID, make_ct_slices, make_rtstruct, write_dataset, write_series


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_ct(directory, series_uid, patient_id="71320", description="", thickness_mm=1.0, **attributes):
    grid = Grid((3, 4, 4), (thickness_mm, 1.0, 1.0))
    attributes |= {"PatientID": patient_id, "SeriesDescription": description}
    return write_series(
        Path("study", directory), make_ct_slices(np.zeros(grid.shape), grid, series_uid, **attributes)
    )


def write_rtstruct(name, series_uid, patient_id="71320", **attributes):
    dataset = make_rtstruct({"Cyst": []}, series_uid)
    dataset.update({"PatientID": patient_id, **attributes})
    write_dataset(Path("study", name), dataset)


def write_case(directory, series_uid, patient_id, **attributes):
    write_ct(f"{directory}/CT", series_uid, patient_id, **attributes)
    write_rtstruct(f"{directory}/RS", series_uid, patient_id, **attributes)


def discover_cases():
    """Return, for each case, the series in each image column and the segmentation's file name."""
    make_case_list("study", "cases.csv")
    return [
        {
            column: open_image(path).series_key if column.startswith("image") else path.name
            for column, path in entry.files.items()
        }
        for entry in read_case_list("cases.csv")
    ]


@pytest.mark.parametrize("is_flat", [False, True], ids=["a directory for each series", "one directory"])
def test_phases_come_from_descriptions_and_match_the_segmented_thickness(is_flat):
    series = {
        "1.2.1": ("Abdomen nativ", 5),
        "1.2.11": ("Pancreas ART 1.0", 1),
        "1.2.111": ("Pancreas ART 5.0", 5),
        "1.2.4": ("portal venous 1.0", 1),
        "1.2.5": ("portal venous 5.0", 5),
        "1.2.6": ("Monitoring", 10),
    }
    for number, (uid, (description, thickness_mm)) in enumerate(series.items()):
        write_ct(
            "Doe" if is_flat else f"Doe/SE{number}", uid, description=description, thickness_mm=thickness_mm
        )
    write_rtstruct("Doe/RS", "1.2.4")
    phases = {"image_noncontrast": "1.2.1", "image_arterial": "1.2.11", "image_venous": "1.2.4"}
    assert discover_cases() == [{**phases, "segmentation": "RS"}]


def test_a_segmented_series_without_a_phase_is_the_image():
    write_ct("Doe/a", "1.2.1", description="Abdomen 1.0")
    write_ct("Doe/b", "1.2.2", description="venous 5.0")
    write_rtstruct("contours/Roe", "1.2.1")
    assert discover_cases() == [{"image": "1.2.1", "segmentation": "Roe"}]


def test_patients_who_share_a_directory_are_separate_cases():
    for number in (1, 2):
        write_ct("DICOM", f"1.2.{number}", f"7000{number}")
        write_rtstruct(f"DICOM/RS{number}", f"1.2.{number}", f"7000{number}")
    assert discover_cases() == [{"image": f"1.2.{n}", "segmentation": f"RS{n}"} for n in (1, 2)]


@pytest.mark.parametrize(("birth_date", "is_case_id"), [("19470213", False), ("", True)])
def test_a_record_number_is_a_case_id_only_if_the_files_were_anonymised(birth_date, is_case_id):
    for patient_id in ("0071320", "0071357"):
        write_case(patient_id, f"1.2.{int(patient_id)}", patient_id, PatientBirthDate=birth_date)
    make_case_list("study", "cases.csv")
    assert (read_rows("cases.csv")[0]["case_id"] == "0071320") == is_case_id


def test_pseudonyms_are_stable_when_cases_are_added_and_visits_share_a_patient():
    write_case("Doe/2019", "1.2.1", "A")
    write_case("Doe/2021", "1.2.2", "A")
    write_case("Roe/2020", "1.2.3", "B")
    assert make_case_list("study", "before.csv").repeated_patient_count == 2
    write_case("Abe/2022", "1.2.4", "C")
    make_case_list("study", "after.csv")
    rows = read_rows("before.csv")
    assert read_rows("after.csv")[1:] == rows
    assert "" != rows[0]["patient_id"] == rows[1]["patient_id"] != rows[2]["patient_id"]


def test_clinical_rows_are_matched_to_cases_or_reported():
    for number, name in enumerate(("Doe", "Poe", "Roe")):
        write_case(name, f"1.2.{number}", f"00{number}7")
    Path("clinical.csv").write_text("MRN,Risk,Image\n27,a,\n7,high,good\n27,b,\n99,c,\n", encoding="utf-8")
    with pytest.raises(InputError, match="key="):
        make_case_list("study", "cases.csv", clinical="clinical.csv")
    summary = make_case_list("study", "cases.csv", clinical="clinical.csv", key="mrn")
    doe, poe, roe = read_rows("cases.csv")
    assert (doe["Risk"], doe["clinical Image"], doe["to_do"]) == ("high", "good", "")
    assert (poe["Risk"], roe["Risk"], summary.unmatched_row_numbers) == ("", "", (5,))
    assert "No row" in poe["to_do"]
    assert "Rows 2 and 4" in roe["to_do"]


def test_one_slice_of_a_series_is_parsed_and_gives_its_study_and_date(monkeypatch):
    directory = write_ct("Doe", "1.2.1", StudyDate="20240403")
    monkeypatch.setattr(pydicom, "dcmread", Mock(wraps=pydicom.dcmread))
    (series,) = find_dicom_objects(directory, list(directory.iterdir()))
    assert (series.path, series.study_uid, series.scan_date) == (directory, STUDY_UID, date(2024, 4, 3))
    assert pydicom.dcmread.call_count == 1
