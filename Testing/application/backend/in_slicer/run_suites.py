"""Run the unittest modules or classes that are named on the command line, inside Slicer."""

import sys
import unittest
from pathlib import Path

DIRECTORY = Path(__file__).resolve().parent
APPLICATION_TESTS = DIRECTORY.parents[1]
SUITE_DIRECTORIES = (DIRECTORY, DIRECTORY.parent, APPLICATION_TESTS / "effects" / "in_slicer")
sys.path += map(str, (*SUITE_DIRECTORIES, APPLICATION_TESTS.parent))
suite = unittest.TestLoader().loadTestsFromNames([name for name in sys.argv[1:] if name != "--"])
result = unittest.TextTestRunner(verbosity=2).run(suite)
sys.exit(0 if result.wasSuccessful() and result.testsRun else 1)
