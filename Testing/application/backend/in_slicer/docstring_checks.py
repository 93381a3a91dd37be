"""The docstrings of the logic's blocking methods. The working directory must be a copy of the demo study."""

import doctest
import inspect
import re
import unittest
from pathlib import Path

import slicer

from PancreasRadiomicsBackend.background_logic import BackgroundLogic
from PancreasRadiomicsBackend.logic import PancreasRadiomicsLogic

BLOCKING_METHODS = [
    method
    for name, method in inspect.getmembers(PancreasRadiomicsLogic, inspect.isfunction)
    if method.__module__.startswith("PancreasRadiomicsBackend.logic") and not name.startswith("_")
]


class Docstrings(unittest.TestCase):
    def test_parameters_results_errors_and_an_example_are_documented(self):
        self.assertGreaterEqual(len(BLOCKING_METHODS), 11)
        for method in BLOCKING_METHODS:
            with self.subTest(method.__name__):
                docstring = inspect.getdoc(method)
                signature = inspect.signature(method)
                section = docstring.partition("Parameters\n")[2].partition("Raises\n")[0]
                names = re.findall(r"\w+", " ".join(re.findall(r"^[\w*][^:\n]*", section, re.MULTILINE)))
                self.assertLessEqual(signature.parameters.keys() - {"self"}, set(names))
                self.assertEqual("Returns\n" in docstring, signature.return_annotation is not None)
                self.assertIn("Raises\n", docstring)
                self.assertIn(">>> ", docstring)

    def test_examples_run(self):
        logic = PancreasRadiomicsLogic()
        for definition in (PancreasRadiomicsLogic, BackgroundLogic.start, *BLOCKING_METHODS):
            with self.subTest(definition.__name__):
                slicer.mrmlScene.Clear()
                case = logic.loadSample()
                names = {"slicer": slicer, "logic": logic, "Path": Path}
                names |= {"ct": case.image["venous"], "segmentation": case.segmentation}
                test = doctest.DocTestParser().get_doctest(
                    definition.__doc__, names, definition.__name__, "", 0
                )
                output = []
                result = doctest.DocTestRunner(verbose=False).run(test, out=output.append)
                self.assertEqual(result.failed, 0, "".join(output))
