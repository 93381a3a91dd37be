"""The worker process, driven through its pipes."""

import time

import psutil
import pytest

from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.worker import messages, operations
from support.worker_client import WorkerClient


@pytest.fixture(scope="module")
def worker():
    with WorkerClient() as client:
        yield client


def test_a_result_is_returned(worker):
    assert worker.run_request(operations.LOAD_PROTOCOL("ipmn-risk")).result == load_protocol("ipmn-risk")


def test_an_input_error_arrives_as_data(worker):
    error = worker.run_request(operations.LOAD_PROTOCOL("ipmn-riks")).error
    assert (error.code, error.value) == ("unknown_name", "ipmn-riks")


def test_an_unexpected_exception_arrives_with_its_traceback(worker):
    reply = worker.run_request(messages.WorkerRequest("images.masks:crop_mask", (None,)))
    assert "AttributeError" in reply.traceback


def test_a_misspelled_option_is_rejected_with_the_valid_ones(worker):
    error = worker.run_request(operations.EXTRACT_COHORT("cases.csv", job=2)).error
    assert error.code == "invalid_arguments"
    assert "'job'" in str(error)
    assert "jobs" in str(error)


def test_printed_text_is_forwarded(worker):
    assert worker.run_request(operations.RUN_COMMAND(["protocols"])).result == 0
    outputs = [reply for reply in worker.replies if isinstance(reply, messages.Output)]
    assert "ipmn-risk" in "".join(output.text for output in outputs if output.stream == "stdout")


@pytest.mark.slow
def test_closing_the_pipe_during_a_run_leaves_no_process_and_no_temporary_file(case_list, tmp_path):
    temp_directory = tmp_path / "temp"
    temp_directory.mkdir()
    with WorkerClient(temp_directory) as client:
        client.send_request(
            operations.STABILITY_COHORT(case_list, "whole-pancreas", tmp_path / "out", jobs=2)
        )
        while len(children := psutil.Process(client.pid).children(recursive=True)) < 2:
            assert client.poll() is None
            time.sleep(0.05)
    _, survivors = psutil.wait_procs(children, timeout=10)
    assert [child for child in survivors if child.status() != psutil.STATUS_ZOMBIE] == []
    assert not temp_directory.exists()
    assert not list(tmp_path.rglob(".partial*"))
