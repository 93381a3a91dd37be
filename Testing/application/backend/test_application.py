"""The logic in the real Slicer application. The first run installs the worker's packages."""

import os
import re
import shlex
import socket
import subprocess
from pathlib import Path

import pandas as pd
import psutil
import pytest

from PancreasRadiomicsLib.cohort.feature_table import read_features
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.images.phantoms import make_phantom, write_phantom
from PancreasRadiomicsLib.packages import PACKAGES_DIRECTORY_VARIABLE
from support.cohorts import read_rows, wait_until, write_cohort
from support.manual import read_code_blocks
from support.shared_data import REAL_CT, REAL_MASK, ROOT
from support.slicer_app import (
    HEADLESS,
    MODULE_DIRECTORY,
    build_script_command,
    get_slicer_command,
    run_headless,
    run_script,
    run_slicer,
)

pytestmark = pytest.mark.slow

MANUAL = "docs/slicer-scripting.md"
SCENE_SUITES = ("test_scene_reading", "test_scene_roles", "test_scene_output")
SCRIPTS = Path(__file__).parent / "in_slicer"


def run_and_assert_success(script, *arguments, **options):
    completed = run_script(script, *arguments, timeout=1200, **options)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout + completed.stderr


@pytest.fixture(scope="module", autouse=True)
def installed_packages(tmp_path_factory):
    completed = run_headless("setup", "--log", tmp_path_factory.mktemp("setup") / "log", timeout=1800)
    assert completed.returncode == 0, completed.stderr


def test_the_scene_tests_and_the_self_tests_pass_with_a_clean_log():
    output = run_and_assert_success(SCRIPTS / "run_suites.py", *SCENE_SUITES, "PancreasRadiomics")
    assert not re.search(r"Traceback|\[VTK\]|ERR\||Warning: In|ERROR: In", output), output


@pytest.mark.parametrize("suite", ["job_checks", "logic_checks"])
def test_the_logic_suites_pass(suite):
    assert "Traceback" not in run_and_assert_success(SCRIPTS / "run_suites.py", suite)


def test_files_that_slicer_loads_are_checked_as_the_command_line_checks_them(data):
    run_and_assert_success(SCRIPTS / "run_suites.py", "loaded_file_checks")


def test_the_hand_over_to_the_real_totalsegmentator_module():
    directory = os.environ.get("SLICER_TOTALSEGMENTATOR")
    if not directory:
        pytest.skip(
            "set SLICER_TOTALSEGMENTATOR to the module directory of the SlicerTotalSegmentator extension"
        )
    module_paths = [MODULE_DIRECTORY, directory]
    run_and_assert_success(SCRIPTS / "run_suites.py", "total_segmentator_checks", module_paths=module_paths)


def test_the_logics_docstrings_are_complete_and_their_examples_run(demo_directory):
    run_and_assert_success(SCRIPTS / "run_suites.py", "docstring_checks", cwd=demo_directory)


def test_console_headless_and_command_line_give_the_same_values(data, tmp_path):
    argv = ["extract", "--image", REAL_CT, "--segmentation", REAL_MASK, "--segment", "pancreas=1"]
    argv += ["--protocol", "whole-pancreas", "--out"]
    assert main([*map(str, argv), str(tmp_path / "command.csv")]) == 0
    assert run_headless(*argv, "héadless.csv", "--log", "log.txt", cwd=tmp_path).returncode == 0
    run_and_assert_success(SCRIPTS / "console.py", REAL_CT, REAL_MASK, tmp_path / "console.csv")
    tables = [read_features(tmp_path / f"{name}.csv") for name in ("command", "héadless", "console")]
    expected, *actual = (
        table.to_frame().loc[:, tables[0].feature_columns].iloc[0].to_dict() for table in tables
    )
    assert len(expected) == 924
    assert actual == [pytest.approx(expected, rel=1e-9)] * 2


def test_console_and_command_line_give_the_same_growth(tmp_path):
    rows = ["case_id,patient_id,scan_date,image,segmentation"]
    for year, diameter_mm in ((2024, 20), (2025, 26)):
        write_phantom(
            make_phantom(lesion_mm=diameter_mm, phases=["venous"], spacing_mm=(1.5, 1.5, 2)),
            tmp_path / f"{year}",
        )
        rows.append(f"{year},patient,{year}-03-01,{year}/venous.nrrd,{year}/segmentation.seg.nrrd")
    (tmp_path / "visits.csv").write_text("\n".join(rows))
    argv = ["follow-up", "--cases", str(tmp_path / "visits.csv"), "--jobs=1", "--out"]
    assert main([*argv, str(tmp_path / "command")]) == 0
    assert run_headless(*argv, "headless", "--log=log", cwd=tmp_path).returncode == 0
    run_and_assert_success(SCRIPTS / "console_growth.py", cwd=tmp_path)
    expected, *actual = (
        pd.read_csv(tmp_path / name / "growth.csv") for name in ("command", "headless", "console")
    )
    assert expected["diameter_growth_mm_per_year"].tolist() == pytest.approx([6], abs=1)
    for table in actual:
        pd.testing.assert_frame_equal(
            table.select_dtypes("float"), expected.select_dtypes("float"), rtol=1e-6
        )


def test_headless_exit_statuses_and_log(tmp_path):
    write_phantom(make_phantom(spacing_mm=(2, 2, 3)), tmp_path)
    (tmp_path / "cases.csv").write_text("case_id,segmentation\na,segmentation.seg.nrrd\nb,absent.nrrd\n")
    argv = ["extract", "--cases", "cases.csv", "--out", "features.csv", "--log", "run.log", "--protocol"]
    completed = run_headless(*argv, "pdac-morfology", cwd=tmp_path)
    assert completed.returncode == 2
    assert "did you mean 'pdac-morphology'" in completed.stderr
    assert not (tmp_path / "features.csv").exists()
    assert run_headless(*argv, "pdac-morphology", cwd=tmp_path).returncode == 1
    log = (tmp_path / "run.log").read_text(encoding="utf-8")
    assert re.search(r"did you mean.*Exit status 2.*Case b: .*Exit status 1", log, re.DOTALL)


def test_nothing_is_installed_without_consent(tmp_path):
    environment = {PACKAGES_DIRECTORY_VARIABLE: tmp_path / "packages"}
    run_and_assert_success(SCRIPTS / "without_packages.py", tmp_path, testing=False, environment=environment)
    completed = run_headless("protocols", "--log", tmp_path / "log", environment=environment)
    assert completed.returncode == 2
    assert "'setup'" in completed.stderr
    assert not (tmp_path / "packages").exists()


def test_setup_without_a_network_explains_offline_installation(tmp_path):
    with socket.socket() as reserved_socket:  # Bound but not listening, so connections to it are refused.
        reserved_socket.bind(("127.0.0.1", 0))
        environment = {
            "PIP_INDEX_URL": f"http://127.0.0.1:{reserved_socket.getsockname()[1]}",
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_CONFIG_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
            PACKAGES_DIRECTORY_VARIABLE: tmp_path / "new",
        }
        completed = run_headless("setup", "--log", tmp_path / "log", environment=environment)
    assert completed.returncode == 2
    assert "directory of wheels with --wheels" in (tmp_path / "log").read_text(encoding="utf-8")
    assert list((tmp_path / "new").iterdir()) == []


@pytest.fixture
def temp_directory(tmp_path, monkeypatch):
    """The temporary directory of child processes. Its parent, the working directory, has a long case list."""
    monkeypatch.chdir(tmp_path)
    write_cohort(tmp_path, 40)
    directory = tmp_path / "temp"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


def find_worker_processes(working_directory):
    return [
        process
        for process in psutil.process_iter(["cwd", "cmdline"])
        if process.info["cwd"] == str(working_directory) and "-P" in (process.info["cmdline"] or ())
    ]


def assert_no_worker_or_temp_file_remains(temp_directory):
    wait_until(lambda: not find_worker_processes(temp_directory.parent), 20)
    assert [*temp_directory.glob("PancreasRadiomics*"), *temp_directory.parent.rglob(".partial*")] == []


def test_quitting_during_a_run_cleans_up(temp_directory):
    completed = run_script(SCRIPTS / "quitting.py")
    pids = [int(token) for token in re.search(r"workers ([\d ]+)", completed.stdout)[1].split()]
    assert len(pids) == 3
    assert not any(map(psutil.pid_exists, pids))
    assert_no_worker_or_temp_file_remains(temp_directory)


@pytest.mark.parametrize("killed_process", ["worker", "Slicer"])
def test_killing_a_headless_run_cleans_up(temp_directory, killed_process):
    argv = ["stability", "--cases=cases.csv", "--protocol=ipmn-risk", "--out=out", "--jobs=2", "--log=log"]
    with subprocess.Popen(build_script_command(HEADLESS, *argv, testing=False, module_paths=())) as launcher:

        def find_pool_processes():
            assert launcher.poll() is None
            descendants = psutil.Process(launcher.pid).children(recursive=True)
            workers = find_worker_processes(temp_directory.parent)
            return [process for process in workers if process in descendants and "-m" in process.cmdline()]

        wait_until(find_pool_processes)
        ancestors = find_pool_processes()[0].parents()
        marker = "-c" if killed_process == "worker" else "--python-script"
        next(process for process in ancestors if marker in process.cmdline()).kill()
    assert_no_worker_or_temp_file_remains(temp_directory)
    if killed_process == "worker":
        assert launcher.returncode == 3
        assert "The worker process stopped" in Path("log").read_text(encoding="utf-8")


def test_the_manuals_examples_run(tmp_path):
    header, *rows = write_cohort(tmp_path, 20).read_text(encoding="utf-8").splitlines()
    rows = [f"{row},{index % 2}" for index, row in enumerate(rows)]
    for name, selected_rows in (("cases", rows[:14]), ("external", rows[14:])):
        (tmp_path / f"{name}.csv").write_text("\n".join([f"{header},high_risk", *selected_rows]), "utf-8")
    examples = "\n".join([*read_code_blocks(MANUAL, "python"), "job.wait()"])
    (tmp_path / "examples.py").write_text(examples, "utf-8")
    assert "AUC" in run_and_assert_success(tmp_path / "examples.py", cwd=tmp_path)
    assert len(read_rows(tmp_path / "test" / "predictions.csv")) == 6

    _, *arguments = shlex.split(read_code_blocks(MANUAL, "sh")[0].replace("\\\n", ""))
    argv = [*get_slicer_command(), *(argument.replace("CHECKOUT", str(ROOT)) for argument in arguments)]
    assert run_slicer(argv, cwd=tmp_path).returncode == 0
    assert "Wrote features.csv: 14 cases" in (tmp_path / "run.log").read_text(encoding="utf-8")
