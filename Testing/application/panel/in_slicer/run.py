"""Run the unittest modules, classes or tests that are named on the command line, inside Slicer."""

import sys
import unittest
from pathlib import Path

DIRECTORY = Path(__file__).resolve().parent
sys.path += [str(DIRECTORY), str(DIRECTORY.parents[2])]
suite = unittest.TestLoader().loadTestsFromNames([name for name in sys.argv[1:] if name != "--"])
result = unittest.TextTestRunner(verbosity=2).run(suite)
sys.exit(0 if result.wasSuccessful() and result.testsRun else 1)
