"""`follow-up` and `pr.measure_growth` on case lists, and delta features in `stability` and `train`."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.cohort.case_list import read_case_list
from PancreasRadiomicsLib.cohort.growth_tables import read_guideline_inputs
from PancreasRadiomicsLib.cohort.patients import group_by_patient, resolve_visits
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.workflows.follow_up import analyse_patient_visits
from support.cohorts import read_rows
from support.input_errors import raises_code
from support.solids import make_ellipsoid, rasterize_solids

HEADER = "case_id,patient_id,scan_date,segmentation,segment_lesion"
VOLUME = "delta_lesion_original_size_Volume"
SIZE_PROTOCOL = {
    "required_roles": ["lesion"],
    "features": [{"regions": ["lesion"], "classes": {"size": []}}],
    "perturbations": [{"type": "grow-shrink"}],
}


def write_visits(directory, visits, name="visits.csv"):
    """Write a list of (patient_id, scan_date, cysts), where each cyst is (diameter, x position) in mm."""
    lines = [HEADER]
    for number, (patient_id, scan_date, cysts) in enumerate(visits, 1):
        solids = [("lesion", make_ellipsoid(diameter, (0, 0, x))) for diameter, x in cysts]
        labels = rasterize_solids(*solids, spacing=(2, 1, 1), size=(40, 40, 110))
        sitk.WriteImage(labels, directory / f"{number}.nrrd")
        lines.append(f"V{number},{patient_id},{scan_date},{number}.nrrd,1")
    (directory / name).write_text("\n".join(lines), encoding="utf-8")
    return directory / name


@pytest.fixture
def visits(tmp_path):
    return write_visits(
        tmp_path,
        [
            ("<b>A", "2024-03-28", [(24, -30), (12, 25)]),
            ("<b>A", "2023-03-28", [(20, -30), (12, 25)]),
            ("B", "2022-01-15", [(15, 0)]),
            ("B", "2022-07-15", []),
            ("C", "2022-01-15", [(15, 0)]),
            ("C", "2022-01-15", [(15, 0)]),
        ],
    )


@pytest.mark.slow
def test_the_command_reports_growth_intervals_and_failures_but_no_dates(visits, tmp_path, capsys):
    out = tmp_path / "out"
    assert main(["follow-up", "--cases", str(visits), "--out", str(out), "--jobs", "1"]) == 1
    assert "grown beyond measurement noise: 1" in capsys.readouterr().out
    enlarged, unchanged, vanished, failed = read_rows(out / "growth.csv")
    rates = [float(enlarged[f"diameter_growth_{name}"]) for name in ("ci_low", "mm_per_year", "ci_high")]
    assert rates == pytest.approx([2.3, 4, 5.7], abs=0.3)
    assert float(enlarged["volume_doubling_time_days"]) == pytest.approx(
        366 * np.log(2) / np.log(1.2**3), rel=0.05
    )
    assert (enlarged["lesion_id"], enlarged["interval_days"], enlarged["diameter_trend"]) == (
        "1",
        "366",
        "increase",
    )
    assert (unchanged["diameter_trend"], unchanged["volume_doubling_time_days"]) == ("within noise", "")
    assert (vanished["patient_id"], vanished["status"], vanished["diameter_growth_mm_per_year"]) == (
        "B",
        "vanished",
        "",
    )
    assert "same scan date" in failed["error"]
    for name in ("growth.csv", "lesions.csv", "report.html"):
        assert not any(
            text in (out / name).read_text(encoding="utf-8") for text in ("2023-", "2024-", "2022-")
        )
    assert "<b>" not in (out / "report.html").read_text(encoding="utf-8")
    assert "standard deviation of 0.3 mm" in (out / "report.html").read_text(encoding="utf-8")
    inputs = read_guideline_inputs(out)
    assert inputs["<b>A"]["diameter_growth_mm_per_year"] == rates[1]
    assert inputs["B"] == inputs["C"] == {}


@pytest.mark.slow
def test_an_edited_lesion_table_corrects_a_match_and_only_that_patient_is_recomputed(visits, tmp_path):
    out = tmp_path / "out"
    pr.measure_growth(visits, out, jobs=1)
    rows = read_rows(out / "lesions.csv")
    row = next(row for row in rows if (row["case_id"], row["lesion_number"]) == ("V1", "2"))
    with (tmp_path / "matches.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([row, (row | {"lesion_id": 3}).values()])
    summary = pr.measure_growth(visits, out, matches=tmp_path / "matches.csv", jobs=1)
    assert summary.reused == 1
    assert summary.to_frame()["status"].tolist()[:3] == ["matched", "vanished", "new"]
    with raises_code("unknown_lesion"):
        pr.measure_growth(visits, out, matches={("V9", 1): 1})

    # After an edit makes the corrected lesion the larger one, its number names the other lesion.
    write_visits(tmp_path, [("", "", [(24, -30), (28, 25)])], "edited.csv")
    summary = pr.measure_growth(visits, out, matches=tmp_path / "matches.csv", jobs=1)
    assert "no longer at the position" in summary.failed["<b>A"]

    other_visits = write_visits(tmp_path, [("D", "2020-01-01", [(10, 0)])], "other.csv")
    with raises_code("output_exists"):
        pr.measure_growth(other_visits, out)


def test_an_empty_mask_is_a_vanished_lesion_only_if_that_is_declared(tmp_path):
    write_visits(tmp_path, [("A", "", [(10, 0)]), ("A", "", [])])

    def analyse_list(*selections):
        lines = [
            f"V{number},A,202{number}-01-01,{number}.nrrd,{text}" for number, text in enumerate(selections, 1)
        ]
        (tmp_path / "visits.csv").write_text("\n".join([HEADER, *lines]), encoding="utf-8")
        (patient,) = group_by_patient(
            resolve_visits(tmp_path / "visits.csv", None, None, tmp_path / "out"), []
        )
        return analyse_patient_visits(patient)

    assert [lesion.status for lesion in analyse_list("1", "none").lesions] == ["vanished"]
    with pytest.raises(pr.InputError, match=r"Visit V2.*none"):
        analyse_list("1", "")


@pytest.mark.parametrize(
    ("patient_id", "scan_dates", "code"),
    [
        ("", ["2024-01-01", "2025-01-01"], "missing_input"),
        ("A", ["2024-01-01", ""], "missing_scan_date"),
        ("A", ["03/04/2024", "05/06/2025"], "ambiguous_date"),
    ],
)
def test_an_incomplete_or_ambiguous_list_is_rejected_before_any_work(tmp_path, patient_id, scan_dates, code):
    path = write_visits(tmp_path, [(patient_id, scan_date, [(10, 0)]) for scan_date in scan_dates])
    with raises_code(code):
        pr.measure_growth(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_delta_features_follow_the_matched_lesion_into_stability_and_training(tmp_path):
    growths_mm = [0, 4, 0.5, 5, 0, 6, 1, 4.5, 0.2, 5.5, 0.7, 3.5]
    visits = []
    for number, growth_mm in enumerate(growths_mm):
        # The largest lesion of the first visit vanishes, so the lesion to follow is its second.
        visits += [
            (number, "2020-01-01", [(22, -30), (14, 25)]),
            (number, "2022-01-01", [(14 + growth_mm, 25)]),
        ]
    path = write_visits(tmp_path, visits)
    pr.measure_growth(path, tmp_path / "out", protocol=SIZE_PROTOCOL, jobs=1)
    rows = read_rows(tmp_path / "out" / "delta-features.csv")
    expected = [np.pi / 6 * ((14 + growth_mm) ** 3 - 14**3) / 2 for growth_mm in growths_mm]
    assert [float(row[VOLUME]) for row in rows] == pytest.approx(expected, abs=40)

    summary = pr.stability_cohort(path, SIZE_PROTOCOL, tmp_path / "stability", delta=True, jobs=1)
    assert (summary.cases, summary.failed) == (12, {})
    values = [float(row[VOLUME]) for row in read_rows(tmp_path / "stability" / "values.csv")]
    assert values[::3] == pytest.approx([float(row[VOLUME]) for row in rows])
    assert values[2] < values[0] == 0 < values[1]  # An unchanged cyst: the perturbation does not cancel.

    lines = [
        f"{row['case_id']},{'high' if growth_mm > 3 else 'low'}"
        for row, growth_mm in zip(rows, growths_mm, strict=True)
    ]
    (tmp_path / "clinical.csv").write_text("\n".join(["case_id,risk", *lines]), encoding="utf-8")
    arguments = [
        "--features",
        tmp_path / "out" / "delta-features.csv",
        "--clinical",
        tmp_path / "clinical.csv",
    ]
    arguments += [
        "--label",
        "risk",
        "--positive",
        "high",
        "--recipe",
        "logistic",
        "--repeats",
        1,
        "--folds",
        3,
    ]
    assert main(["train", *map(str, arguments), "--out", str(tmp_path / "model")]) == 0
    assert "delta_lesion_original_size" in (tmp_path / "model" / "model.json").read_text(encoding="utf-8")


def write_typed_list(directory, duct_cells):
    write_visits(directory, [("", "", [(15, 0)])])
    lines = ["Cyst clinic", "", "Patient ID;Scan Date;Segmentation;Segment lesion;Duct mm"]
    for year, (patient_id, cell) in enumerate(zip(("P1", " p1 ", "P1"), duct_cells, strict=True), 2021):
        lines.append(f"{patient_id};28.03.{year};1.nrrd;1;{cell}")
    (directory / "typed.csv").write_text("\r\n".join(lines), encoding="utf-8")
    return directory / "typed.csv"


@pytest.mark.parametrize("unmeasured_cell", ["", "<5", "None", "0", "n/a"])
def test_a_typed_list_gives_one_patient_with_the_typed_ducts(tmp_path, unmeasured_cell):
    path = write_typed_list(tmp_path, ["3 mm", unmeasured_cell, "6,5"])
    (patient,) = group_by_patient(resolve_visits(path, None, None, tmp_path / "out"), [])
    assert analyse_patient_visits(patient).duct.change_mm == pytest.approx(3.5)
    # Every other command names the visits alike.
    assert [entry.case_id for entry in read_case_list(path)] == ["P1-1", "P1-2", "P1-3"]


@pytest.mark.parametrize("cell", ["-3", "350", "dilated", "0.4 cm"])
def test_a_typed_duct_that_is_no_calibre_is_rejected_with_its_row(tmp_path, cell):
    with pytest.raises(pr.InputError, match=r"[Rr]ow 5"):
        resolve_visits(write_typed_list(tmp_path, ["3", cell, "4"]), None, None, tmp_path / "out")
