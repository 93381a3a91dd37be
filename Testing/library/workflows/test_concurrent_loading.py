"""A case that loads while the engine starts."""

import threading

import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features import warm_up
from PancreasRadiomicsLib.workflows import concurrent_loading

PROTOCOL = pr.load_protocol("whole-pancreas")


@pytest.fixture(autouse=True)
def new_process(monkeypatch):
    monkeypatch.setattr(concurrent_loading, "_ENGINE_MODULE", "a_module_that_is_not_imported")


def test_kernels_load_while_the_case_is_read(monkeypatch):
    task_started = threading.Event()
    monkeypatch.setattr(warm_up, "run_task", lambda _: task_started.set())
    with concurrent_loading.load_during_start_up(lambda: task_started.wait(10), PROTOCOL) as was_concurrent:
        assert was_concurrent


def test_an_input_error_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(warm_up, "run_task", lambda _: None)
    with pytest.raises(pr.InputError, match="does not exist"):
        pr.stability("missing-ct.nrrd", {"pancreas": "missing-ct.nrrd"}, PROTOCOL)
