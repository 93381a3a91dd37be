"""The hand-over to the real TotalSegmentator module.

Its network is not run. PyTorch and the `totalsegmentator` package are replaced by stubs, and its executable
by a script that labels two boxes. The module's own code writes the input, builds the command, reads the
result and sets the terminology.
"""

import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import slicer
from logic_test_case import LogicTestCase, logic
from TotalSegmentator import TotalSegmentatorLogic

from PancreasRadiomicsBackend.scene import get_segments, suggest_roles
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsSelfTest.transforms import add_rigid_transform

EXECUTABLE = """
import sys
import SimpleITK as sitk

assert {"--ml", "--roi_subset", "pancreas", "total"} <= set(sys.argv), sys.argv
labels = sitk.ReadImage(sys.argv[sys.argv.index("-i") + 1]) > 30000
labels[60:150, 50:80, 20:30] = PANCREAS_LABEL
labels[10:20, 10:20, 5:10] = 23
sitk.WriteImage(labels, sys.argv[sys.argv.index("-o") + 1] + ".nii")
"""


class HandOver(LogicTestCase):
    def setUp(self):
        super().setUp()
        self.volume = self.case.image["venous"]
        self.write_executable(pancreas_label=7)
        class_map = {"total": {7: "pancreas", 23: "kidney_cyst_left"}}
        stubs = {
            "torch": SimpleNamespace(backends=SimpleNamespace(cuda=SimpleNamespace(is_built=lambda: False))),
            "totalsegmentator": SimpleNamespace(),
            "totalsegmentator.map_to_binary": SimpleNamespace(class_map=class_map),
        }
        sys.modules.update(stubs)
        self.addCleanup(lambda: [sys.modules.pop(name) for name in stubs])
        self.enterContext(mock.patch.object(TotalSegmentatorLogic, "setupPythonRequirements", autospec=True))
        executable_path = str(self.directory / "executable.py")
        self.enterContext(
            mock.patch.object(TotalSegmentatorLogic, "executableName", return_value=executable_path)
        )

    def write_executable(self, pancreas_label):
        (self.directory / "executable.py").write_text(
            EXECUTABLE.replace("PANCREAS_LABEL", str(pancreas_label))
        )

    def assert_fails(self, code, segmentation):
        node_count = len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"))
        with self.assertRaises(InputError) as raised:
            logic.segmentPancreas(self.volume, segmentation)
        self.assertEqual(raised.exception.code, code, raised.exception)
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")), node_count)

    def test_only_the_pancreas_is_added_also_under_a_transform(self):
        self.volume.SetAndObserveTransformNodeID(add_rigid_transform(slicer.mrmlScene).GetID())
        segmentation = logic.createSegments(self.volume, "whole-pancreas")
        original_segments = get_segments(segmentation).keys()
        segment_id = logic.segmentPancreas(self.volume, segmentation)
        self.assertEqual(get_segments(segmentation).keys(), original_segments)
        self.assertEqual(suggest_roles(segmentation)["pancreas"], [segment_id])
        expected = np.zeros_like(slicer.util.arrayFromVolume(self.volume), bool)
        expected[20:30, 50:80, 60:150] = True
        actual = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, segment_id, self.volume)
        np.testing.assert_array_equal(actual > 0, expected)

    def test_an_existing_pancreas_is_not_replaced(self):
        self.assert_fails("segment_exists", self.case.segmentation)

    def test_a_result_without_a_pancreas_is_reported(self):
        self.write_executable(pancreas_label=0)
        self.assert_fails("no_pancreas", logic.createSegments(self.volume, "whole-pancreas"))

    def test_a_failure_of_the_executable_is_reported(self):
        self.write_executable(pancreas_label="1 / 0")
        self.assert_fails("extension_failed", logic.createSegments(self.volume, "whole-pancreas"))
