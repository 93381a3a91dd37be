"""Slicer's own process has none of the worker's packages."""

import ast
import re
import subprocess
import sys
from importlib import import_module

import pytest

from PancreasRadiomicsLib.worker.codec import resolve_library_name
from PancreasRadiomicsLib.worker.registry import REGISTERED_FUNCTION_NAMES
from support.shared_data import ROOT
from support.slicer_app import MODULE_DIRECTORY

#: The third-party packages that Slicer bundles, and that the library may import in Slicer's process.
BUNDLED_PACKAGES = {"numpy", "scipy", "SimpleITK", "pydicom", "PIL", "packaging", "charset_normalizer"}
LIST_IMPORTED_PACKAGES = """
import importlib, sys
original_modules = set(sys.modules)
for name in sys.argv[1:]:
    importlib.import_module(name)
new_modules = (module for name, module in sys.modules.items() if name not in original_modules)
paths = (getattr(module, "__file__", None) or "" for module in new_modules)
print(*{path.replace("\\\\", "/").partition("site-packages/")[2].partition("/")[0] for path in paths})
"""


def list_library_imports(node):
    """Return the library modules that the syntax tree `node` imports at run time."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return set()
    if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("PancreasRadiomicsLib"):
        directory = ROOT.joinpath(*node.module.split("."))
        submodules = [alias.name for alias in node.names if (directory / f"{alias.name}.py").is_file()]
        return {node.module, *(f"{node.module}.{name}" for name in submodules)}
    return set().union(*map(list_library_imports, ast.iter_child_nodes(node)))


def list_imported_packages(module_names):
    argv = [sys.executable, "-c", LIST_IMPORTED_PACKAGES, *sorted(module_names)]
    return set(subprocess.check_output(argv, cwd=ROOT, text=True).split())


@pytest.mark.slow
def test_the_module_imports_only_packages_that_slicer_bundles():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in MODULE_DIRECTORY.rglob("*.py"))
    module_names = set().union(*map(list_library_imports, trees))
    assert "PancreasRadiomicsLib.worker.operations" in module_names
    assert {"numpy"} <= list_imported_packages(module_names) <= BUNDLED_PACKAGES


@pytest.mark.slow
def test_the_results_of_operations_require_only_packages_that_slicer_bundles():
    import_module("PancreasRadiomicsLib.worker.operations")
    module_names = set()
    for function in map(resolve_library_name, REGISTERED_FUNCTION_NAMES):
        for name in re.findall(r"\w+", str(function.__annotations__["return"])):
            if isinstance(result_type := function.__globals__.get(name), type):
                module_names.add(result_type.__module__)
    assert "PancreasRadiomicsLib.modelling.evaluation.result" in module_names
    assert list_imported_packages(module_names) <= BUNDLED_PACKAGES
