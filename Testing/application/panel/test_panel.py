"""The panel in the real Slicer application, with its main window."""

import csv
import re
import shutil
from pathlib import Path

import openpyxl
import pytest

from PancreasRadiomicsLib.cohort.feature_table import read_features
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.packages import PACKAGES_DIRECTORY_VARIABLE
from scripts.screenshots import write_ct_with_cyst
from support import hospital, panel_study
from support.shared_data import REAL_CT, REAL_MASK
from support.slicer_app import get_slicer_command, run_script

pytestmark = pytest.mark.slow

RUNNER = Path(__file__).parent / "in_slicer" / "run.py"
#: The runner's own lines, and what Slicer prints whichever module it runs.
EXPECTED_OUTPUT = re.compile(
    r"|test_\w+ \(.*\) \.\.\. (ok)?|ok|-+|OK|Ran \d+ tests? .*|Switch to module.*|.*XDG_RUNTIME_DIR.*"
    r"|.* Reader has successfully read .*|ReferenceImageExtentOffset attribute was not found .*"
    r'|saved  ".*|.*::updateAllSegmentsFromMRML.*'  # On closing any scene with two segmentations.
    r"|QXcbConnection: .*\(SetInputFocus\).*"  # On opening any dialog with no window manager.
)


@pytest.fixture(autouse=True)
def _skip_without_slicer():
    """Skip before a test writes its input files."""
    get_slicer_command()


def run_gui_suite(suite, directory, environment=None, **options):
    """Run one module of in_slicer. Slicer's log, which it prints, must hold no warning or error."""
    environment = {"PANEL_TEST_DIRECTORY": directory, **(environment or {})}
    process = run_script(RUNNER, suite, main_window=True, timeout=1800, environment=environment, **options)
    output = process.stdout + process.stderr
    assert process.returncode == 0, output
    assert not [line for line in output.splitlines() if not EXPECTED_OUTPUT.fullmatch(line)], output


def run_command(*argv):
    return main(list(map(str, argv)))


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("suite", ["case_checks", "view_checks", "scene_checks"])
def test_one_patient(suite, tmp_path):
    run_gui_suite(suite, tmp_path)


def test_the_result_and_the_scores_that_the_command_line_withholds(tmp_path, capsys):
    run_gui_suite("result_checks", tmp_path)
    inputs = ("--image", f"venous={tmp_path / 'not-hu.nrrd'}", "--segmentation", tmp_path / "not-hu.seg.nrrd")
    options = ("--model", "aip-vs-pdac-attenuation", "--out", tmp_path / "score.csv")
    assert run_command("predict", *inputs, *options) == 2
    assert "not_hu" in capsys.readouterr().err


def test_the_follow_up_gives_the_command_lines_growth(tmp_path):
    panel_study.write_visits(tmp_path)
    panel_study.write_phases_of_two_studies(tmp_path)
    run_gui_suite("follow_up_checks", tmp_path)
    assert run_command("follow-up", "--cases", tmp_path / "visits.csv", "--out", tmp_path / "growth") == 0
    (row,) = read_rows(tmp_path / "growth" / "growth.csv")
    panel_growth = float((tmp_path / "panel-growth.txt").read_text(encoding="utf-8"))
    assert panel_growth == pytest.approx(float(row["diameter_growth_mm_per_year"]), abs=1e-3)
    assert read_rows(tmp_path / "visits-results" / "follow-up" / "growth.csv") == [row]


def test_the_follow_up_of_two_real_studies(data, tmp_path):
    directory = data / "multiphase-follow-up"
    for name in ("baseline", "follow-up"):
        shutil.unpack_archive(directory / f"{name}.zip", tmp_path)
    rows = [
        "case_id,image,series,segmentation,segment_lesion",
        f"first,baseline,4:1,{directory / 'baseline_head_sphere.nii.gz'},1",
        "second,follow-up,4:1,,",
    ]
    (tmp_path / "visits.csv").write_text("\n".join(rows), encoding="utf-8")
    run_gui_suite("real_follow_up_checks", tmp_path)


def test_separate_masks_and_their_review(tmp_path):
    for seed, gland_mm in ((1, 26), (2, 26), (3, 5), (4, 26)):
        panel_study.write_separate_masks(tmp_path / "cases" / f"P00{seed}", seed, gland_mm)
    (tmp_path / "cases" / "P004" / "cyst.nrrd").unlink()
    shutil.copytree(tmp_path / "cases", tmp_path / "to-review")
    run_gui_suite("mask_checks", tmp_path)


def test_a_whole_study_from_dicom_and_a_spreadsheet(tmp_path):
    panel_study.write_dicom_study(tmp_path, "internal", range(1, 14))
    patients = hospital.write_hospital(tmp_path / "external", range(10))
    workbook = openpyxl.load_workbook(tmp_path / "external" / "clinical.xlsx")
    workbook.active["A3"] = "MRN"
    # A model that separates the classes perfectly cannot be recalibrated, so swap two outcomes.
    workbook.active["F4"] = "low"
    workbook.active["F5"] = "high"
    workbook.save(tmp_path / "external" / "clinical.xlsx")
    run_gui_suite("study_checks", tmp_path)
    identifiers = hospital.make_identifier_pattern(patients).encode()
    output_files = filter(Path.is_file, (tmp_path / "internal-results").rglob("*"))
    identifying_files = [path.name for path in output_files if re.search(identifiers, path.read_bytes())]
    assert identifying_files == ["external-cases-1.csv"]


def test_packages_are_installed_only_after_consent(tmp_path):
    run_gui_suite(
        "setup_checks", tmp_path, {PACKAGES_DIRECTORY_VARIABLE: tmp_path / "packages"}, testing=False
    )


def test_the_panel_gives_the_command_lines_values_on_the_real_ct(data, tmp_path):
    write_ct_with_cyst(tmp_path)
    run_gui_suite("real_ct_checks", tmp_path)
    inputs = ("--image", REAL_CT, "--segmentation", REAL_MASK, "--segment", "pancreas=1")
    assert (
        run_command("extract", *inputs, "--protocol", "whole-pancreas", "--out", tmp_path / "command.csv")
        == 0
    )
    actual = read_features(tmp_path / "panel.csv")
    expected = read_features(tmp_path / "command.csv")
    assert len(expected.feature_columns) == 924
    for name in expected.feature_columns:
        assert actual.table.get_numbers(name) == pytest.approx(expected.table.get_numbers(name), rel=1e-9), (
            name
        )
