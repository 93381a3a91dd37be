"""Parallel, resumable runs: failures, retries, cancellation, the result store and Dask."""

import gzip
import os
import socket
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from PancreasRadiomicsLib.cohort import dask_pool, runner
from PancreasRadiomicsLib.cohort.case_entry import CaseEntry
from PancreasRadiomicsLib.cohort.process_pool import share_process_pools
from PancreasRadiomicsLib.cohort.result_store import hash_file_contents, hash_file_metadata
from support.cohorts import (
    read_worker_pids,
    run_scripted_case,
    start_python,
    wait_until,
    write_scripted_cases,
)
from support.input_errors import raises_code


def run_script(cases, directory, signature="job", **options):
    options = {"jobs": 1} | options
    return runner.run_cases(
        cases, run_scripted_case, signature=signature, out=directory / "out.csv", **options
    )


def read_actions(run):
    return [result and result["action"] for _, result in run.iter_results()]


def has_exited(pid):
    psutil = pytest.importorskip("psutil")
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_failed_cases_keep_their_position_and_the_others_finish(tmp_path):
    cases = write_scripted_cases(tmp_path, ["a", "die", "reject", "die once", "crash", "exhaust", "b"])
    reports = []
    run = run_script(cases, tmp_path, jobs=2, progress=lambda done, total, _: reports.append((done, total)))
    assert read_actions(run) == ["a", None, None, "die once", None, None, "b"]
    assert [(case_id, run.errors[case_id].code) for case_id in run.failed] == [
        ("1", "out_of_memory"),
        ("2", "scripted"),
        ("4", "internal_error"),
        ("5", "out_of_memory"),
    ]
    assert run.failed["2"] == "Rejected: as scripted."
    assert "RuntimeError" in run.failed["4"]
    assert tmp_path.name not in run.failed["4"]
    assert [len(read_worker_pids(case)) for case in cases] == [1, 2, 1, 2, 1, 2, 1]
    assert (reports[0], reports[-1], sorted(reports)) == ((0, 7), (7, 7), reports)


@pytest.mark.slow
def test_runs_share_a_worker_until_one_is_cancelled_or_the_block_ends(tmp_path):
    def cancel(*_):
        raise KeyboardInterrupt

    cases = write_scripted_cases(tmp_path, ["a"])
    with share_process_pools():
        run_script(cases, tmp_path, "first")
        run_script(cases, tmp_path, "second")
        with pytest.raises(KeyboardInterrupt):
            run_script(cases, tmp_path, "third", progress=cancel)
        run_script(cases, tmp_path, "fourth")
    first_pid, second_pid, fourth_pid = read_worker_pids(cases[0])
    assert first_pid == second_pid != fourth_pid
    wait_until(lambda: has_exited(first_pid) and has_exited(fourth_pid))


@pytest.mark.slow
def test_only_changed_or_failed_cases_are_run_again(tmp_path):
    cases = write_scripted_cases(tmp_path, ["same", "touched", "old", "role", "reject"])
    run_script(cases, tmp_path)
    (tmp_path / "1" / "action.txt").touch()
    status = (tmp_path / "2" / "action.txt").stat()
    (tmp_path / "2" / "action.txt").write_text("new", encoding="utf-8")
    os.utime(
        tmp_path / "2" / "action.txt", ns=(status.st_atime_ns, status.st_mtime_ns + (os.name == "nt") * 1000)
    )
    cases[3] = replace(cases[3], roles={"duct": None})
    resumed = run_script(cases, tmp_path)
    assert (read_actions(resumed), resumed.reused) == (["same", "touched", "new", "role", None], {"0", "1"})
    assert [len(read_worker_pids(case)) for case in cases] == [1, 1, 2, 2, 2]
    assert not run_script(cases, tmp_path, "another protocol").reused
    with raises_code("concurrent_run"):
        read_actions(resumed)


@pytest.mark.slow
def test_results_of_an_older_reader_are_recomputed(tmp_path, monkeypatch):
    cases = write_scripted_cases(tmp_path, ["a"])
    with monkeypatch.context() as patch:
        patch.setattr(runner, "READER_VERSION", runner.READER_VERSION - 1)
        run_script(cases, tmp_path)
    assert not run_script(cases, tmp_path).reused
    assert run_script(cases, tmp_path).reused == {"0"}


def test_a_case_rejected_at_review_is_neither_run_nor_failed(tmp_path):
    (case,) = write_scripted_cases(tmp_path, ["a"])
    run = run_script([replace(case, review="rejected")], tmp_path)
    assert (run.excluded, run.failed, read_worker_pids(case)) == (("0",), {}, [])


@pytest.mark.parametrize(
    ("listed_name", "changed_name"),
    [
        ("ct.nhdr", "ct.raw"),
        ("ct.mhd", "ct.raw"),
        ("ct.mha", "ct.raw"),
        ("ct.nrrd", "ct.raw"),
        ("ct.hdr", "ct.img"),
        ("1.dcm", "2.dcm"),
        (".", "2.dcm"),
    ],
)
def test_a_change_to_any_file_of_an_image_changes_the_key(listed_name, changed_name, tmp_path):
    for name in ("1.dcm", "2.dcm"):
        (tmp_path / name).write_bytes(b"slice")
    if listed_name.startswith("ct"):
        header_name = {"ct.mha": "ct.mhd", "ct.nrrd": "ct.nhdr"}.get(listed_name, listed_name)
        sitk.WriteImage(sitk.GetImageFromArray(np.zeros((2, 2, 2), np.int16)), tmp_path / header_name)
        (tmp_path / header_name).rename(tmp_path / listed_name)
    entry = CaseEntry("1", {"image": tmp_path / listed_name})
    metadata_hash = hash_file_metadata(entry)
    content_hash = hash_file_contents(entry)
    (tmp_path / changed_name).write_bytes(b"different voxels, of another size")
    assert hash_file_metadata(entry) != metadata_hash
    assert hash_file_contents(entry) != content_hash


@pytest.mark.slow
def test_damaged_results_are_recomputed_and_a_newer_store_is_rejected(tmp_path):
    cases = write_scripted_cases(tmp_path, ["a", "b", "c"])
    run_script(cases, tmp_path)
    truncated, corrupted, intact = (tmp_path / "out.resume").iterdir()
    truncated.write_bytes(truncated.read_bytes()[:-3])
    corrupted.write_bytes(corrupted.read_bytes()[:-12] + b"x" + corrupted.read_bytes()[-11:])
    resumed = run_script(cases, tmp_path)
    assert (read_actions(resumed), len(resumed.reused)) == (["a", "b", "c"], 1)
    intact.write_bytes(gzip.compress(b'{"format_version": 2}\n'))
    with raises_code("newer_format"):
        run_script(cases, tmp_path)


@pytest.mark.slow
def test_progress_can_cancel_a_case_that_hangs(tmp_path):
    cases = write_scripted_cases(tmp_path, ["a", "hang once"])

    def cancel(*_):
        if read_worker_pids(cases[1]):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_script(cases, tmp_path, progress=cancel)
    assert has_exited(read_worker_pids(cases[1])[0])
    assert read_actions(run_script(cases, tmp_path)) == ["a", "hang once"]


@pytest.mark.slow
def test_workers_exit_when_the_parent_is_killed(tmp_path):
    cases = write_scripted_cases(tmp_path, ["hang", "hang"])
    script = """
from pathlib import Path
from PancreasRadiomicsLib.cohort.runner import run_cases
from support.cohorts import run_scripted_case, write_scripted_cases
cases = write_scripted_cases(Path(), ["hang", "hang"])
run_cases(cases, run_scripted_case, signature="", out="out.csv", jobs=2)
"""
    with start_python("-c", script, cwd=tmp_path) as parent:
        try:
            wait_until(lambda: all(map(read_worker_pids, cases)))
        finally:
            parent.kill()
    wait_until(lambda: all(has_exited(read_worker_pids(case)[0]) for case in cases), 20)


@pytest.mark.parametrize("jobs", [0, -1, 10**6])
def test_an_invalid_job_count_is_rejected(jobs, tmp_path):
    with raises_code("invalid_value", "from 1 to"):
        run_script(write_scripted_cases(tmp_path, ["a"]), tmp_path, jobs=jobs)


@pytest.fixture
def dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        local_directory=str(tmp_path),
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"allowed_failures": 1, "dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    ) as cluster:
        yield cluster


@pytest.mark.slow
def test_a_cluster_run_survives_a_killed_worker(tmp_path, dask_cluster):
    cases = write_scripted_cases(tmp_path, ["a", "hang once", "reject", *"bcd"])
    address = dask_cluster.scheduler_address
    killed_pids = []

    def kill_hanging_worker(*_):
        if read_worker_pids(cases[1]) and not killed_pids:
            killed_pids.append(read_worker_pids(cases[1])[0])
            os.kill(killed_pids[0], 9)

    run = run_script(cases, tmp_path, scheduler=address, progress=kill_hanging_worker)
    assert read_actions(run) == ["a", "hang once", None, *"bcd"]
    assert read_worker_pids(cases[1])[1] not in (killed_pids[0], os.getpid())
    assert len(run_script(cases[:2], tmp_path).reused) == 2
    fatal_cases = write_scripted_cases(tmp_path, ["die", "e"])
    assert read_actions(run_script(fatal_cases, tmp_path, scheduler=address)) == [None, "e"]


def test_an_unreachable_scheduler_is_rejected(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(dask_pool, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with raises_code("connection_failed"):
            run_script(write_scripted_cases(tmp_path, ["a"]), tmp_path, scheduler=address)
