"""The base class of the GUI tests: an empty scene and the open panel."""

import os
import unittest
from dataclasses import asdict
from pathlib import Path

import numpy as np
import qt
import slicer

from PancreasRadiomicsPanel.state.settings import PanelSettings
from support import gui_actions as user

TEMP_DIRECTORY = Path(os.environ["PANEL_TEST_DIRECTORY"])
EBF = "lesion_original_rif_EBF"
DIAMETER = "lesion_original_pieces_LargestDiameter"
LESION_MEAN = "lesion_original_firstorder_Mean"


class PanelTestCase(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        slicer.app.pauseRender()  # Without a GPU, rendering takes most of a test's time.
        cls.addClassCleanup(slicer.app.resumeRender)

    def setUp(self):
        self.unexpected_prompts = self.enterContext(user.respond_to_message_boxes(qt.QMessageBox.No, 1500))
        self.panel = user.open_panel((1000, 700))
        self.session = self.panel.session
        self.session.state.update_settings(**asdict(PanelSettings()))  # The study outlives the scene.
        slicer.mrmlScene.Clear()
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
        user.wait_until_idle()

    def tearDown(self):
        user.wait_until_idle()
        user.wait_until_laid_out(self.panel.widget)
        self.assertEqual(self.unexpected_prompts, [])

    @property
    def results(self):
        return self.session.results

    def load_sample(self, extract=True):
        user.click_button(self.panel.case.ui.sampleButton)
        self.segmentation = self.session.selection.segmentation
        self.volume = self.session.selection.volumes["venous"]
        if extract:
            self.extract()

    def extract(self):
        user.click_button(self.panel.result.ui.extractButton)

    def select_role(self, role, text):
        user.select_item(self.panel.case.roles.combos[role], text)

    def set_finding(self, name, value):
        user.click_button(self.panel.result.findings.fields[name].buttons[value])

    def get_panel_text(self):
        return user.get_visible_text(self.panel.widget)

    def get_headline(self):
        return self.panel.result.summary.ui.headlineLabel.text

    def get_feature_rows(self):
        return user.get_table_cells(self.panel.features.ui.featureTable)

    def get_background_volume(self, view_name="Red"):
        return (
            slicer.app.layoutManager()
            .sliceWidget(view_name)
            .sliceLogic()
            .GetBackgroundLayer()
            .GetVolumeNode()
        )

    def get_segment_mask(self, segment_id="lesion"):
        return slicer.util.arrayFromSegmentBinaryLabelmap(self.segmentation, segment_id, self.volume) > 0

    def set_segment_mask(self, mask, segment_id="lesion"):
        array = mask.astype(np.uint8)
        slicer.util.updateSegmentBinaryLabelmapFromArray(array, self.segmentation, segment_id, self.volume)

    def halve_lesion(self):
        mask = self.get_segment_mask()
        mask[: round(mask.nonzero()[0].mean())] = False
        self.set_segment_mask(mask)

    def make_ball(self, centre_ras, diameter_mm):
        """Return a mask of a ball on the grid of `self.volume`."""
        matrix = slicer.util.arrayFromVTKMatrix(_get_ijk_to_ras(self.volume))
        indices = np.indices(slicer.util.arrayFromVolume(self.volume).shape)[::-1]
        positions = (
            np.tensordot(matrix[:3, :3], indices, 1) + (matrix[:3, 3] - centre_ras)[:, None, None, None]
        )
        return np.linalg.norm(positions, axis=0) <= diameter_mm / 2

    def get_node_ids(self):
        return {node.GetID() for node in slicer.mrmlScene.GetNodes() if node.GetSingletonTag() is None}


def _get_ijk_to_ras(volume):
    matrix = slicer.util.vtkMatrixFromArray(np.eye(4))
    volume.GetIJKToRASMatrix(matrix)
    return matrix
