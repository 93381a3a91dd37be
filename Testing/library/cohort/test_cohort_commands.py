"""The commands on one case and on a case list: results, errors, interruption and a full disk."""

import json
import re
import subprocess
import time

import numpy as np
import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.cohort.stability_tables import read_repeated_measurements
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.perturbation.agreement import compute_agreement
from PancreasRadiomicsLib.protocol.loading import save_protocol
from support.cohorts import (
    ROLES,
    make_lesion_images,
    make_small_protocol,
    read_rows,
    start_python,
    wait_until,
    write_cohort,
)

FAMILIES = [{"type": "noise"}, {"type": "random-contour", "measure": "ICC(3,1)"}, {"type": "second-reader"}]
PROTOCOL = make_small_protocol(*FAMILIES)


@pytest.fixture(autouse=True)
def working_directory_with_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_protocol(PROTOCOL, "p.json")


def run_command(arguments):
    return main([*arguments.split(), "--protocol", "p.json"])


def read_directory_contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.slow
def test_one_case_gives_the_librarys_numbers_and_no_file_name(tmp_path):
    image, mask = make_lesion_images(1)
    sitk.WriteImage(image, "Doe=Jane.nrrd")
    sitk.WriteImage(mask, "Doe_seg.nrrd")
    arguments = "--image Doe=Jane.nrrd --segmentation Doe_seg.nrrd --segment Lesion=1 --segment nodule=none"
    assert run_command(f"extract {arguments} --out out/f.csv") == 0
    (row,) = read_rows("out/f.csv")
    features = pr.extract(image, {"lesion": mask}, PROTOCOL)
    assert list(row)[:3] == ["case_id", "patient_id", "acq_pixel_mm"]
    assert {name: float(row[name]) for name in features} == dict(features)
    assert run_command(f"stability {arguments} --out out/s --case-id 007") == 0
    assert read_rows("out/s/values.csv")[0]["case_id"] == "007"
    assert not any(
        b"Doe" in content
        for directory in ("out", "out/s")
        for name, content in read_directory_contents(tmp_path / directory).items()
        if name != "report.html"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("extract --out f.csv", "no segmentation"),
        ("extract --cases cases.csv --image 1_ct.nrrd --out f.csv", "--image is for one case"),
        ("extract --cases cases.csv --out cases.csv", "is also an input"),
        ("extract --cases cases.csv --out f.xlsx", "ends in .csv"),
        ("extract --cases none.csv --out f.csv", "Cannot read the case list"),
        ("extract --cases cases.csv --segment lesion --out f.csv", "write it like"),
        ("extract --cases cases.csv --segment leison=1 --out f.csv", "did you mean 'lesion'"),
        ("extract --cases cases.csv --segment duct=1 duct=none --out f.csv", "both a segment and 'none'"),
        ("extract --image venus=1_ct.nrrd --segmentation 1_seg.nrrd --out f.csv", "did you mean 'venous'"),
        ("extract --image 1_ct.nrrd 1_ct.nrrd --segmentation 1_seg.nrrd --out f.csv", "given twice"),
        ("stability --cases cases.csv --out p.json", "is a file"),
        ("stability --cases masks.csv --out s", "needs the CT"),
    ],
)
def test_errors_are_one_line_and_write_nothing(arguments, message, tmp_path, capsys):
    write_cohort(tmp_path, 1)
    (tmp_path / "masks.csv").write_text("case_id,segmentation\n1,1_seg.nrrd\n", encoding="utf-8")
    before = read_directory_contents(tmp_path)
    assert run_command(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (read_directory_contents(tmp_path), len(list(tmp_path.iterdir()))) == (before, len(before))


@pytest.mark.slow
def test_a_cohort_keeps_failed_rows_and_copies_no_names(tmp_path, capsys):
    write_cohort(tmp_path / "Jane Doe", 2)
    text = "case_id;patient_id;image;segmentation;name\n007;01;Jane Doe\\1_ct.nrrd;Jane Doe\\1_seg.nrrd;Doe\n"
    text += "=1+1;02;Jane Doe/gone.nrrd;Jane Doe/2_seg.nrrd;Doe\nblank;03;Jane Doe/2_ct.nrrd;;Doe\n"
    (tmp_path / "list.csv").write_text(text, encoding="utf-8")
    assert run_command("extract --cases list.csv --segment lesion=1 --out out/f.csv --jobs 1") == 1
    valid_row, missing_row, blank_row = read_rows("out/f.csv")
    image, mask = make_lesion_images(1)
    features = pr.extract(image, mask, PROTOCOL, roles=ROLES)
    assert {name: float(valid_row[name]) for name in features} == dict(features)
    assert (valid_row["case_id"], valid_row["patient_id"], valid_row["error"], missing_row["case_id"]) == (
        "007",
        "01",
        "",
        "'=1+1",
    )
    assert "does not exist" in missing_row["error"]
    assert "no segmentation" in blank_row["error"]
    assert "Case =1+1: " in capsys.readouterr().err
    assert not any(b"Doe" in content for content in read_directory_contents(tmp_path / "out").values())
    assert "numba" in json.loads(read_directory_contents(tmp_path / "out")["f.provenance.json"])["versions"]


@pytest.mark.slow
def test_stability_of_a_cohort(tmp_path):
    header, *lines = write_cohort(tmp_path, 7).read_text(encoding="utf-8").splitlines()
    for number in range(1, 7):
        sitk.WriteImage(sitk.BinaryDilate(make_lesion_images(number)[1], (1, 0, 0)), f"{number}_other.nrrd")
        lines[number - 1] += f",{number}_other.nrrd"
    lines.append("<script>,gone.nrrd,gone.nrrd")
    for name, order in (("cases.csv", lines), ("reversed.csv", lines[::-1])):
        (tmp_path / name).write_text("\n".join([f"{header},segmentation_reader2", *order]), encoding="utf-8")
    assert run_command("stability --cases cases.csv --out a --jobs 2 --seed 3") == 1
    summary = pr.stability_cohort("reversed.csv", PROTOCOL, "b", jobs=1, seed=3, synthetic=True)
    assert sorted(read_directory_contents(tmp_path / "a")["values.csv"].splitlines()) == sorted(
        read_directory_contents(tmp_path / "b")["values.csv"].splitlines()
    )

    measurements = read_repeated_measurements("a")
    single_case = pr.stability("2_ct.nrrd", "2_seg.nrrd", PROTOCOL, roles=ROLES, seed=3)
    np.testing.assert_array_equal(
        measurements.families["noise"].values[1], single_case.get_family_values("noise")
    )
    rows = read_rows("a/stability.csv")
    assert list(rows[0])[:6] == ["feature", "family", "icc", "ci_low", "ci_high", "stable"]
    for family, measure, cases in (
        ("noise", "ICC(2,1)", 7),
        ("random-contour", "ICC(3,1)", 7),
        ("second-reader", "CCC", 6),
    ):
        actual = [
            [float(row[key]) for key in ("icc", "ci_low", "ci_high", "cases")]
            for row in rows
            if row["family"] == family
        ]
        np.testing.assert_allclose(
            np.transpose(actual), compute_agreement(measurements.families[family].values[:cases], measure)
        )
    stable = [
        name
        for name in PROTOCOL.columns
        if all(row["stable"] == "True" for row in rows if row["feature"] == name)
    ]
    assert 0 < len(stable) < len(PROTOCOL.columns)
    assert (
        stable
        == measurements.select_stable_features()
        == list(summary.stable)
        == [row["feature"] for row in read_rows("a/stable-features.csv")]
    )

    report = summary.report.read_text(encoding="utf-8")
    assert all(
        part in report for part in (*stable, "&lt;script&gt;", "does not exist", "Synthetic", "fewer than 30")
    )
    assert {
        link[:1] if link[0] == "#" else link[:14] for link in re.findall(r'(?:src|href)="(.+?)"', report)
    } == {"#", "data:image/png"}
    stricter = make_small_protocol(*(family | {"threshold": 1} for family in FAMILIES))
    resumed = pr.stability_cohort("reversed.csv", stricter, "b", seed=3)
    assert (resumed.reused, resumed.stable) == (7, ())


@pytest.mark.slow
def test_maps_of_a_cohort_equal_those_of_each_case_and_stay_in_their_directory(tmp_path):
    text = write_cohort(tmp_path, 2).read_text(encoding="utf-8").replace("002", "../x") + "3,gone,gone,1\n"
    (tmp_path / "cases.csv").write_text(text, encoding="utf-8")
    assert (
        run_command("maps --cases cases.csv --features firstorder_Mean --radius 2 --jobs 1 --out out/m") == 1
    )
    _, row, missing_row = read_rows("out/m/maps.csv")
    assert (row["case_id"], missing_row["file"], "does not exist" in missing_row["error"]) == (
        "../x",
        "",
        True,
    )
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["m"]
    single_case = pr.feature_maps(
        "2_ct.nrrd", "2_seg.nrrd", PROTOCOL, "firstorder_Mean", radius=2, roles=ROLES
    )
    actual = sitk.ReadImage(f"out/m/{row['file']}")
    expected = single_case[row["feature"]]
    np.testing.assert_array_equal(*map(sitk.GetArrayFromImage, (actual, expected)))
    assert actual.GetOrigin() + actual.GetSpacing() == pytest.approx(
        expected.GetOrigin() + expected.GetSpacing()
    )


@pytest.mark.slow
def test_a_cohort_in_which_every_case_fails_reports_the_errors(tmp_path):
    (tmp_path / "cases.csv").write_text("case_id,image,segmentation\n1,a.nrrd,b.nrrd\n", encoding="utf-8")
    assert run_command("stability --cases cases.csv --out s") == 1
    assert "does not exist" in (tmp_path / "s" / "report.html").read_text(encoding="utf-8")


EXTRACT = ("extract", "--cases", "cases.csv", "--protocol", "p.json", "--jobs", "2", "--out")


@pytest.mark.slow
def test_killed_at_random_moments_a_run_ends_with_the_same_table(tmp_path):
    write_cohort(tmp_path, 40)
    assert main([*EXTRACT, "unbroken/f.csv"]) == 0
    rng = np.random.default_rng(0)
    stored_counts = []

    def count_stored_results():
        return len(list(tmp_path.glob("broken/f.resume/[!.]*")))

    for target in (0, 5, 40):
        with start_python("-m", "PancreasRadiomicsLib", *EXTRACT, "broken/f.csv") as process:
            try:
                wait_until(lambda target=target: count_stored_results() >= target)
                time.sleep(rng.uniform(0, 0.02 if target else 0.8))
            finally:
                process.kill()
        stored_counts.append(count_stored_results())
    (tmp_path / "broken" / ".partial-0123abcd-f.csv").touch()  # as a kill during the last write leaves
    assert any(0 < count < 40 for count in stored_counts)
    assert main([*EXTRACT, "broken/f.csv"]) == 0
    assert read_directory_contents(tmp_path / "broken") == read_directory_contents(tmp_path / "unbroken")


@pytest.mark.parametrize("max_file_bytes", [100, 3000], ids=["case does not fit", "table does not fit"])
@pytest.mark.slow
def test_a_full_disk_leaves_earlier_results_intact(max_file_bytes, tmp_path):
    resource = pytest.importorskip("resource")
    write_cohort(tmp_path, 3)
    assert main([*EXTRACT, "out/f.csv"]) == 0
    before = read_directory_contents(tmp_path / "out")
    write_cohort(tmp_path, 30)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    arguments = ("-B", "-m", "PancreasRadiomicsLib", *EXTRACT, "out/f.csv")
    process = start_python(*arguments, preexec_fn=limit_file_size, stderr=subprocess.PIPE, text=True)
    message = process.communicate()[1]
    assert (process.returncode, "Traceback" in message) == (2, False)
    assert "free disk space" in message
    assert read_directory_contents(tmp_path / "out") == before
    assert pr.extract_cohort("cases.csv", PROTOCOL, "out/f.csv").reused == (
        3 if max_file_bytes == 100 else 30
    )
