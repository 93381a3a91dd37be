"""The base class of the effects' GUI tests."""

import numpy as np
import qt
import slicer

from support import gui_actions as user
from support.panel_test_case import PanelTestCase


class EditorTestCase(PanelTestCase):
    """Starts in the Segment Editor, with the sample case and its lesion selected."""

    def setUp(self):
        super().setUp()
        self.load_sample(extract=False)
        self.lesion_centre = np.array(self.segmentation.GetSegmentCenterRAS("lesion"))
        slicer.util.selectModule("SegmentEditor")
        self.editor = user.get_segment_editor()
        self.select_segmentation(self.segmentation)
        self.editor.setCurrentSegmentID("lesion")

    def select_segmentation(self, node):
        self.segmentation = node
        self.editor.setSegmentationNode(node)
        self.editor.setSourceVolumeNode(self.volume)

    def activate_effect(self, name):
        """Click the effect's button unless it is active, and return its options."""
        if not (self.editor.activeEffect() and self.editor.activeEffect().name == name):
            user.click_button(self.editor.findChild(qt.QToolButton, name))
        user.wait_until_idle()
        return self.editor.activeEffect().self().options

    def click_editor_button(self, name):
        user.click_button(self.editor.findChild(qt.QToolButton, name))

    def transform_nodes(self):
        """Put the CT and the segmentation under one rigid transform, and return its matrix."""
        matrix = np.array([[0.8, -0.6, 0, 7], [0.6, 0.8, 0, -3], [0, 0, 1, 5], [0, 0, 0, 1]])
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        slicer.util.updateTransformMatrixFromArray(transform, matrix)
        for node in (self.volume, self.segmentation):
            node.SetAndObserveTransformNodeID(transform.GetID())
        return matrix
