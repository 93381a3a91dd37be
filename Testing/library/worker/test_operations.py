"""The registry of worker operations."""

import subprocess
import sys

import pytest

from PancreasRadiomicsLib.worker import codec, operations
from PancreasRadiomicsLib.worker.messages import WorkerQueue
from PancreasRadiomicsLib.worker.registry import REGISTERED_FUNCTION_NAMES
from PancreasRadiomicsLib.worker.warm_up import WARM_UP_TASKS, run_warm_up_task
from support.shared_data import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("name", REGISTERED_FUNCTION_NAMES)
def test_every_operation_names_a_library_function(name):
    assert codec.resolve_library_name(name).__name__ == name.partition(":")[2]


@pytest.mark.slow
def test_an_operation_builds_a_request_on_its_queue():
    request = operations.TRAIN("features.csv", "risk", seed=1)
    assert codec.resolve_library_name(request.function_name) is codec.resolve_library_name("train")
    assert request.arguments == ("features.csv", "risk")
    assert request.options == {"seed": 1}
    assert request.queue is WorkerQueue.BATCH


@pytest.mark.slow
@pytest.mark.parametrize("name", WARM_UP_TASKS)
def test_no_warm_up_task_rejects_its_synthetic_input(name):
    assert run_warm_up_task(name) is None  # An InputError here would abort the installation.


def test_the_registry_imports_none_of_its_functions():
    code = (
        "import sys, PancreasRadiomicsLib.worker.operations\n"
        "print(*{'numba', 'pandas', 'sklearn', 'PancreasRadiomicsLib.workflows'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split() == []
