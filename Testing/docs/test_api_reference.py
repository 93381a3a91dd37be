"""Every public name has a complete numpydoc docstring, and its example runs."""

import ast
import doctest
import inspect
import re

import numpy as np
import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from support.shared_data import ROOT

FUNCTION_NAMES = [name for name in pr.__all__ if inspect.isfunction(getattr(pr, name))]


def find_examples(name):
    namespace = {"pr": pr, "np": np, "sitk": sitk}
    doctests = doctest.DocTestFinder().find(getattr(pr, name), name, globs=namespace)
    return [test for test in doctests if test.examples]


def parse_sections(docstring):
    parts = re.split(r"^(\w[\w ]*)\n-{3,}$", docstring, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


@pytest.mark.parametrize("name", FUNCTION_NAMES)
def test_docstring_lists_every_parameter_the_result_the_errors_and_an_example(name):
    function = getattr(pr, name)
    sections = parse_sections(inspect.getdoc(function))
    assert {"Parameters", "Returns", "Raises", "Examples"} <= set(sections)
    entries = re.findall(r"^([\w*\\][^:\n]*)", sections["Parameters"], re.MULTILINE)
    documented_names = set(re.findall(r"\w+", " ".join(entries)))
    assert set(inspect.signature(function).parameters) <= documented_names
    assert not any(example.options.get(doctest.SKIP) for example in find_examples(name)[0].examples)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in pr.__all__ if find_examples(name)])
def test_docstring_example_runs(name, demo_directory):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in find_examples(name):
        runner.run(test)
    assert runner.failures == 0


def test_type_checkers_see_the_same_names_as_the_interpreter():
    tree = ast.parse((ROOT / "PancreasRadiomicsLib" / "__init__.py").read_bytes())
    (type_checking_block,) = (node for node in tree.body if isinstance(node, ast.If))
    modules = {alias.name: node.module for node in type_checking_block.body for alias in node.names}
    assert modules == pr._PUBLIC_MODULES
