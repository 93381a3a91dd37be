"""Installation of the worker's packages, with the real pip and a directory that holds one small wheel."""

import os
import socket
import subprocess
import sys
import zipfile

import pytest

from PancreasRadiomicsLib import packages
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.worker import codec, process

pytest.importorskip("pip", reason="this environment has no pip")


@pytest.fixture
def set_requirement(tmp_path, monkeypatch):
    """Point the installer at a temporary project. The returned function sets its only requirement."""

    def write_project_file(requirement):
        text = f'[project]\ndependencies = ["{requirement}"]'
        packages.PROJECT_FILE.write_text(text, encoding="utf-8")
        packages.get_requirements.cache_clear()

    monkeypatch.setattr(packages, "PROJECT_FILE", tmp_path / "pyproject.toml")
    monkeypatch.setenv(packages.PACKAGES_DIRECTORY_VARIABLE, str(tmp_path / "päckages"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("SLICER_HOME", "set by the launcher")
    write_project_file("tiny>=1")
    yield write_project_file
    packages.get_requirements.cache_clear()


@pytest.fixture
def wheels_directory(tmp_path):
    directory = tmp_path / "wheels"
    directory.mkdir()
    with zipfile.ZipFile(directory / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr(
            "tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    return directory


def test_the_requirements_are_lower_bounds_from_the_project_file():
    assert "numba>=0.62.1" in packages.get_requirements()
    assert all(">=" in line.partition(";")[0] for line in packages.get_requirements())


@pytest.mark.slow
def test_a_failed_update_preserves_the_installation(set_requirement, wheels_directory, capsys):
    packages_directory = packages.get_packages_directory()
    assert not packages.are_packages_installed()
    assert packages.install_packages(wheels_directory) == packages_directory
    assert packages.are_packages_installed()

    set_requirement("tiny>=2")
    assert not packages.are_packages_installed()
    assert main(["setup", "--wheels", str(wheels_directory)]) == 2
    assert "tiny>=2" in capsys.readouterr().err
    assert (packages_directory / "tiny.py").is_file()

    set_requirement("tiny>=0.5")
    assert main(["setup", "--wheels", str(wheels_directory)]) == 0
    assert packages.are_packages_installed()
    assert list(packages_directory.parent.iterdir()) == [packages_directory]


@pytest.mark.slow
def test_downloaded_wheels_install_offline(set_requirement, wheels_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", wheels_directory.as_uri())
    assert main(["setup", "--download", str(tmp_path / "downloaded")]) == 0
    assert not packages.are_packages_installed()
    monkeypatch.delenv("PIP_FIND_LINKS")
    assert main(["setup", "--wheels", str(tmp_path / "downloaded")]) == 0
    assert packages.are_packages_installed()


@pytest.mark.slow
def test_an_interrupted_installation_leaves_no_files(set_requirement, wheels_directory):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        packages.install_packages(wheels_directory, raise_interrupt)
    assert list(packages.get_packages_directory().parent.iterdir()) == []


@pytest.mark.slow
def test_a_failed_download_explains_offline_installation(set_requirement, monkeypatch):
    with socket.socket() as reserved_socket:  # Bound but not listening, so connections to it are refused.
        reserved_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{reserved_socket.getsockname()[1]}/simple")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
        with pytest.raises(InputError, match=r"no network.*setup --download DIR") as raised:
            packages.install_packages()
    assert raised.value.code == "download_failed"


def test_a_directory_without_wheels_is_rejected(set_requirement, tmp_path):
    with pytest.raises(InputError) as raised:
        packages.install_packages(tmp_path / "absent")
    assert raised.value.code == "wheels_missing"


def test_an_unwritable_packages_directory_is_reported(set_requirement, wheels_directory):
    packages.get_packages_directory().parent.write_text("a file instead of a directory", encoding="utf-8")
    with pytest.raises(InputError, match=packages.PACKAGES_DIRECTORY_VARIABLE) as raised:
        packages.install_packages(wheels_directory)
    assert raised.value.code == "write_failed"


def test_setup_outside_slicer_refers_to_headless_slicer(monkeypatch, capsys):
    monkeypatch.delenv("SLICER_HOME", raising=False)
    assert main(["setup"]) == 2
    assert "headless Slicer" in capsys.readouterr().err


def test_a_worker_imports_only_its_private_packages(tmp_path):
    environment = os.environ | process.build_worker_environment(tmp_path)
    completed = subprocess.run(
        [sys.executable, *process.PYTHON_ARGUMENTS], env=environment, capture_output=True, input=b""
    )
    assert b"No module named 'numpy'" in completed.stderr
    assert codec.MESSAGE_MARKER not in completed.stdout
