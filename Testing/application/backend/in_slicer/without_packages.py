"""The logic before its packages are installed, outside `--testing`. Argument: a directory with no wheels."""

import sys
import unittest

import slicer

from PancreasRadiomicsBackend.logic import PackagesMissing
from PancreasRadiomicsBackend.worker_pool import get_shared_pool
from PancreasRadiomicsLib.errors import InputError

checker = unittest.TestCase()
prompts = []
logic = slicer.util.getModuleLogic("PancreasRadiomics")
logic.confirmInstall = lambda prompt: prompts.append(prompt) or False
checker.assertFalse(logic.packagesReady)
checker.assertRaisesRegex(PackagesMissing, "installPackages", logic.loadSample)
checker.assertEqual(prompts, [])
for job in [logic.startSample(), logic.startSample()]:
    checker.assertRaises(PackagesMissing, job.connect(failed=lambda _: None).wait)
checker.assertEqual(prompts, [logic.installPrompt])
checker.assertEqual(get_shared_pool().workers, [])
checker.assertRaisesRegex(InputError, "no wheels", logic.installPackages, sys.argv[-1])
checker.assertNotIn("numba", sys.modules)
