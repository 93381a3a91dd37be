"""Fixtures for every suite, and the selection of tests by environment.

A test skips if the public data or PyRadiomics is missing, or fails if PANCREAS_RADIOMICS_STRICT is set.
"""

import importlib.util
import io
import logging
import os
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.shared_data import DATA

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

APPLICATION_TESTS = Path(__file__).parent / "application"
WORKER_TESTS = Path(__file__).parent / "library" / "worker"


def pytest_addoption(parser):
    parser.addoption(
        "--environment",
        choices=("main", "python312", "pyradiomics"),
        help="run only the tests that scripts/test.sh runs in this environment",
    )


def pytest_ignore_collect(collection_path, config):
    """The application's tests import slicer-core, which only the python312 environment has."""
    if collection_path == APPLICATION_TESTS and config.getoption("environment") in ("main", "pyradiomics"):
        return True
    return None


def get_test_environment(item):
    if "radiomics" in item.fixturenames:
        return "pyradiomics"
    if item.get_closest_marker("python312") or {APPLICATION_TESTS, WORKER_TESTS} & set(item.path.parents):
        return "python312"
    return "main"


def pytest_collection_modifyitems(config, items):
    if environment := config.getoption("environment"):
        config.hook.pytest_deselected(
            items=[item for item in items if get_test_environment(item) != environment]
        )
        items[:] = [item for item in items if get_test_environment(item) == environment]


def report_missing_requirement(reason):
    (pytest.fail if os.environ.get("PANCREAS_RADIOMICS_STRICT") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """The directory of public test data."""
    if not DATA.is_dir():
        report_missing_requirement(f"the public test data is not in {DATA}; set PANCREAS_RADIOMICS_DATA")
    return DATA


@pytest.fixture(scope="session")
def radiomics():
    """PyRadiomics, the reference for names and values."""
    if importlib.util.find_spec("radiomics") is None:
        report_missing_requirement("PyRadiomics is not installed; it has no wheel, and needs a C compiler")
    module = importlib.import_module("radiomics")
    importlib.import_module("radiomics.featureextractor")
    module.setVerbosity(logging.ERROR)
    return module


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """The output directory of the `demo` command, which tests must not modify, and its standard output."""
    from PancreasRadiomicsLib.commands.main import main

    directory = tmp_path_factory.mktemp("demo")
    with redirect_stdout(io.StringIO()) as stdout:
        assert main(["demo", "--out", str(directory)]) == 0
    return directory, stdout.getvalue()


@pytest.fixture
def demo_directory(demo_run, tmp_path, monkeypatch):
    """A private copy of the demo's output as the working directory. Documentation examples run in it."""
    directory = shutil.copytree(demo_run[0], tmp_path / "demo")
    monkeypatch.chdir(directory)
    return directory
