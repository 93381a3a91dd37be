"""Guidelines on the visits of a follow-up: measured growth, rows by lesion, and masks of another CT."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from support.cohorts import read_rows
from support.input_errors import raises_code
from support.solids import make_ellipsoid, rasterize_solids

GUIDELINE = "ipmn-kyoto-2024"
ROLES = {"lesion": 1}
#: Each cyst is (diameter, x position) in mm. The one that grows changes its rank.
VISITS = {
    "A-new": ("A", "2024-03-28", [(20, -30), (24, 25)]),
    "A-old": ("A", "2023-03-28", [(20, -30), (16, 25)]),
    "B-old": ("B", "2022-01-15", [(15, 0)]),
    "B-new": ("B", "2024-01-15", [(15, 0)]),
}


def make_labels(cysts):
    solids = [("lesion", make_ellipsoid(diameter, (0, 0, x))) for diameter, x in cysts]
    return rasterize_solids(*solids, spacing=(2, 1, 1), size=(40, 40, 110))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A directory with visits.csv, its masks and its follow-up."""
    directory = tmp_path_factory.mktemp("study")
    lines = ["case_id,patient_id,scan_date,segmentation,segment_lesion"]
    for case_id, (patient_id, scan_date, cysts) in VISITS.items():
        sitk.WriteImage(make_labels(cysts), directory / f"{case_id}.nrrd")
        lines.append(f"{case_id},{patient_id},{scan_date},{case_id}.nrrd,1")
    (directory / "visits.csv").write_text("\n".join(lines), encoding="utf-8")
    pr.measure_growth(directory / "visits.csv", directory / "follow-up", jobs=1)
    return directory


def run_predict(*arguments):
    return main(["predict", "--model", GUIDELINE, *map(str, arguments)])


def get_growth_states(path):
    return {
        row["case_id"]: ("Cyst growth: " in row["notes"], int(row["worrisome_count"]))
        for row in read_rows(path)
    }


@pytest.mark.slow
def test_growth_reaches_each_patients_last_visit_only(study, tmp_path, capsys):
    out = tmp_path / "predictions.csv"
    assert (
        run_predict(
            "--cases", study / "visits.csv", "--growth", study / "follow-up", "--out", out, "--jobs", 1
        )
        == 0
    )
    assert get_growth_states(out) == {
        "A-new": (True, 1),
        "A-old": (False, 0),
        "B-old": (False, 0),
        "B-new": (True, 0),
    }
    assert "earlier visits, which get no measured growth: 2" in "".join(capsys.readouterr())


@pytest.mark.slow
def test_each_lesion_gets_its_own_growth_and_findings_from_images_and_from_a_table(study, tmp_path):
    clinical = tmp_path / "clinical.csv"
    clinical.write_text("case_id,lesion_id,thickened_wall\nA-old,1,no\nA-old,2,yes\n", encoding="utf-8")
    tables = ("--growth", study / "follow-up" / "growth.csv", "--clinical", clinical)
    cases = ("--cases", study / "visits.csv", "--jobs", 1)
    out = tmp_path / "predictions.csv"
    for _ in range(2):  # The second run replaces the result of the same job.
        assert run_predict(*cases, "--per", "lesion", *tables, "--out", out) == 0
    expected = {
        "A-new/1": (True, 1),
        "A-new/2": (True, 0),
        "A-old/1": (False, 0),
        "A-old/2": (False, 1),
        "B-old/1": (False, 0),
        "B-new/1": (True, 0),
    }
    assert get_growth_states(out) == expected
    assert run_predict(*cases, "--out", out) == 2
    pr.extract_cohort(
        study / "visits.csv", "ipmn-fukuoka-2017", tmp_path / "features.csv", per="lesion", jobs=1
    )
    assert run_predict("--features", tmp_path / "features.csv", *tables, "--out", tmp_path / "table.csv") == 0
    assert read_rows(tmp_path / "table.csv") == read_rows(out)


@pytest.mark.slow
@pytest.mark.parametrize("case_id", ["A", "a-NEW"])
def test_the_report_shows_the_visits_of_a_growth_table(study, tmp_path, case_id):
    inputs = ("--segmentation", study / "A-new.nrrd", "--segment", "lesion=1", "--case-id", case_id)
    outputs = ("--out", tmp_path / "prediction.csv", "--report", tmp_path / "case.html")
    assert run_predict(*inputs, "--growth", study / "follow-up" / "growth.csv", *outputs) == 0
    page = (tmp_path / "case.html").read_text(encoding="utf-8")
    assert "Size against time" in page
    assert "After 366 days" in page
    assert "After 730 days" not in page


@pytest.mark.slow
def test_a_growth_table_without_its_details_is_scored_and_the_report_says_so(study, tmp_path):
    growth = shutil.copy(study / "follow-up" / "growth.csv", tmp_path)
    arguments = {"growth": growth, "case_id": "A", "roles": ROLES}
    assert pr.predict(None, study / "A-new.nrrd", GUIDELINE, **arguments).guideline.worrisome_count == 1
    report = pr.report_case(None, study / "A-new.nrrd", tmp_path / "case.html", GUIDELINE, **arguments)
    assert "plot of size against time are not shown" in report.read_text(encoding="utf-8")
    (tmp_path / "growth-details.jsonl").write_text('{"patient_id": "A", "vis', encoding="utf-8")
    with raises_code("corrupt_file"):
        pr.predict(None, study / "A-new.nrrd", GUIDELINE, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case_id", "code"), [("", "missing_input"), ("C", "missing_input"), ("A-old", "invalid_value")]
)
def test_one_case_must_be_the_last_visit_of_a_known_patient(study, case_id, code):
    with raises_code(code):
        pr.predict(model=GUIDELINE, clinical={"cyst_mm": 20}, growth=study / "follow-up", case_id=case_id)


def make_ct(labels, shift_mm=0.0, crop=0):
    image = sitk.GetImageFromArray(np.zeros(labels.GetSize()[::-1], np.int16))
    image.CopyInformation(labels)
    image.SetOrigin(np.add(labels.GetOrigin(), (shift_mm, 0, 0)))
    return image[crop:]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"shift_mm": 8}, "mask_shifted"),
        ({"shift_mm": 500, "crop": 1}, "mask_outside_image"),
        ({"crop": 55}, "mask_outside_image"),
    ],
)
def test_a_guideline_rejects_the_segmentation_of_another_ct(changes, code):
    labels = make_labels([(20, 0)])
    with raises_code(code):
        pr.predict(make_ct(labels, **changes), labels, GUIDELINE, roles=ROLES)


def test_a_ct_that_fits_or_cannot_be_read_changes_no_size(tmp_path):
    labels = make_labels([(20, 0)])
    expected = pr.predict(None, labels, GUIDELINE, roles=ROLES)
    shifted = make_ct(labels, 8)
    assert pr.predict(make_ct(labels), labels, GUIDELINE, roles=ROLES) == expected
    assert (
        pr.predict({"arterial": shifted, "venous": make_ct(labels)}, labels, GUIDELINE, roles=ROLES)
        == expected
    )
    assert pr.predict(shifted, labels, GUIDELINE, roles=ROLES, mask_alignment="position") == expected
    unchecked = pr.predict(tmp_path / "absent.nrrd", labels, GUIDELINE, roles=ROLES)
    assert unchecked.guideline == expected.guideline
    assert [note.code for note in unchecked.notes if note.level == "warning"] == ["image_unchecked"]
