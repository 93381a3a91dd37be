"""The panel before its packages are installed. This runs without --testing, which installs without asking."""

import numpy as np
import qt
import slicer

from PancreasRadiomicsBackend.scene import CaseNodes
from support import gui_actions as user
from support.panel_test_case import TEMP_DIRECTORY, PanelTestCase


class Setup(PanelTestCase):
    def test_a_button_asks_for_consent_and_no_installs_nothing(self):
        self.assertTrue(self.panel.setup.widget.isVisible())
        self.assertIn(str(self.session.logic.packagesDirectory), self.get_panel_text())
        with user.respond_to_message_boxes(qt.QMessageBox.No) as prompts:
            user.click_button(self.panel.case.ui.sampleButton)
        self.assertEqual(prompts, [self.session.logic.installPrompt])
        self.assertIn("press Install", self.panel.case.job_status.message)
        self.assertFalse((TEMP_DIRECTORY / "packages").exists())

    def test_extract_asks_only_once(self):
        self.session.select_case(self.make_empty_case())
        with user.respond_to_message_boxes(qt.QMessageBox.No) as prompts:
            self.extract()
        self.assertEqual(len(prompts), 1)

    def test_a_directory_without_wheels_is_rejected(self):
        (TEMP_DIRECTORY / "empty").mkdir()
        user.click_button(self.panel.setup.ui.wheelsButton, dialog_path=TEMP_DIRECTORY / "empty")
        self.assertIn("wheel", str(self.panel.setup.job_status.error))
        self.assertTrue(self.panel.setup.ui.installButton.enabled)

    def make_empty_case(self):
        volume = slicer.util.addVolumeFromArray(np.full((4, 4, 4), -100, np.int16))
        segmentation = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        segmentation.CreateDefaultDisplayNodes()
        segmentation.GetSegmentation().AddEmptySegment("", "Cyst")
        return CaseNodes(volume, segmentation)
