"""How Slicer discovers, builds and packages the extension."""

import ast
import json
import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support.shared_data import ROOT
from support.slicer_app import MODULE_DIRECTORY, get_slicer_command, run_script, run_slicer


def test_slicer_can_discover_the_module():
    (entry_path,) = MODULE_DIRECTORY.glob("*.py")
    statements = ast.parse(entry_path.read_text(encoding="ascii")).body
    module_class = next(statement for statement in statements if isinstance(statement, ast.ClassDef))
    assert module_class.name == entry_path.stem
    assert ast.unparse(module_class.bases[0]) == "ScriptedLoadableModule"
    assert not (ROOT / "__init__.py").exists()


def test_the_index_entry_is_named_after_the_project():
    cmake_lists = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    project_name = re.search(r"^project\((\w+)\)", cmake_lists, re.MULTILINE)[1]
    entry = json.loads((ROOT / f"{project_name}.json").read_text(encoding="utf-8"))
    assert entry.keys() >= {"$schema", "category", "scm_url"}
    assert f'["{entry["category"]}"]' in (MODULE_DIRECTORY / f"{project_name}.py").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def slicer_build_directory():
    directory = Path(os.environ.get("SLICER_DIR") or Path(get_slicer_command()[-1]).resolve().parent)
    if not (directory / "SlicerConfig.cmake").is_file():
        pytest.skip("building an extension requires Slicer's build tree; set SLICER_DIR to it")
    return directory


def read_cache_entry(build_directory, name):
    cache = (build_directory / "CMakeCache.txt").read_text(encoding="utf-8")
    return re.search(rf"^{name}:\w+=(.*)", cache, re.MULTILINE)[1]


@pytest.fixture(scope="module")
def cmake(slicer_build_directory):
    """The CMake executable that built Slicer."""
    return Path(read_cache_entry(slicer_build_directory, "CMAKE_COMMAND"))


@pytest.fixture(scope="module")
def build_directory(cmake, slicer_build_directory, tmp_path_factory):
    """The directory in which the extension has been built and packaged."""
    directory = tmp_path_factory.mktemp("build")
    options = [f"-DSlicer_DIR={slicer_build_directory}", "-DCMAKE_BUILD_TYPE=Release"]
    for name in ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER"):  # Slicer rejects any but its own.
        options.append(f"-D{name}={read_cache_entry(slicer_build_directory, name)}")
    for arguments in (
        ["-S", ROOT, "-B", directory, *options],
        ["--build", directory, "--target", "package"],
    ):
        completed = subprocess.run([cmake, *arguments], capture_output=True, text=True)
        assert completed.returncode == 0, completed.stdout[-3000:] + completed.stderr[-3000:]
    return directory


@pytest.fixture(scope="module")
def installed_directory(build_directory, tmp_path_factory):
    """The module directory of the unpacked package."""
    (package_path,) = build_directory.glob("*-PancreasRadiomics-*.*[zp]")
    directory = tmp_path_factory.mktemp("unpacked")
    options = {"filter": "data"} if tarfile.is_tarfile(package_path) else {}
    shutil.unpack_archive(package_path, directory, **options)
    (entry_path,) = directory.rglob("PancreasRadiomics.py")
    return entry_path.parent


def list_files(directory, base_directory):
    return {
        path.relative_to(base_directory)
        for path in directory.rglob("*")
        if path.is_file()
        and path.suffix != ".pyc"
        and "__pycache__" not in path.parts
        and path.name[0] != "."
    }


@pytest.mark.slow
def test_the_package_contains_every_file(installed_directory):
    expected = list_files(MODULE_DIRECTORY, MODULE_DIRECTORY) - {Path("CMakeLists.txt")}
    expected |= list_files(ROOT / "PancreasRadiomicsLib", ROOT) | list_files(ROOT / "Resources", ROOT)
    expected |= {Path("pyproject.toml"), Path("LICENSE")}
    assert list_files(installed_directory, installed_directory) == expected


@pytest.mark.slow
def test_the_package_runs_without_the_checkout(installed_directory, tmp_path):
    (tmp_path / "extract.py").write_text(
        "import slicer, PancreasRadiomicsLib\n"
        "logic = slicer.util.getModuleLogic('PancreasRadiomics')\n"
        "slicer.util.selectModule('PancreasRadiomics')\n"
        "case = logic.loadSample()\n"
        "features = logic.extract(case.image, case.segmentation)\n"
        "print(PancreasRadiomicsLib.__file__, len(features), 'features')\n"
    )
    environment = {"NUMBA_CACHE_DIR": tmp_path / "kernels", "PYTHONPATH": ""}
    options = {"cwd": tmp_path, "environment": environment}
    completed = run_script(
        tmp_path / "extract.py", module_paths=[installed_directory], main_window=True, **options
    )
    library_path = installed_directory / "PancreasRadiomicsLib" / "__init__.py"
    assert f"{library_path} 924 features" in completed.stdout, completed.stderr
    assert "Traceback" not in completed.stderr
    headless_script = installed_directory / "PancreasRadiomicsHeadless" / "run.py"
    assert (
        "ipmn-risk"
        in run_script(headless_script, "protocols", "--log=log", module_paths=(), **options).stdout
    )


@pytest.mark.slow
def test_ctest_passes(cmake, build_directory):
    argv = [*get_slicer_command()[:-1], cmake.with_stem("ctest"), "--test-dir", build_directory]
    argv += ["--verbose", "--no-tests=error"]
    environment = {"NUMBA_CACHE_DIR": build_directory / "kernels", "PYTHONPATH": ""}
    completed = run_slicer(list(map(str, argv)), 1800, environment)
    assert completed.returncode == 0, completed.stdout[-6000:]
    assert "test_values_equal_those_computed_from_the_voxels" in completed.stdout
