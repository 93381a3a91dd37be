"""The Pancreas radiomics effect with the real Paint effect, and the Segment Statistics plugin."""

import numpy as np
import qt
import slicer
from editor_test_case import EditorTestCase
from SegmentStatistics import SegmentStatisticsLogic

from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsEffects.registration import EFFECT_NAME
from PancreasRadiomicsPanel.state.scene_nodes import create_segmentation_from_mask
from support import gui_actions as user
from support.panel_test_case import DIAMETER, EBF, PanelTestCase


class Effect(EditorTestCase):
    def setUp(self):
        super().setUp()
        self.options = self.activate_effect(EFFECT_NAME)

    @property
    def measurements(self):
        return self.session.results.measurements.value

    def get_live_text(self):
        return user.get_visible_text(self.options.live_values.widget)

    def paint_outwards(self):
        user.paint_stroke(np.add(self.lesion_centre, (10, 0, 0)), np.add(self.lesion_centre, (24, 4, 0)))

    def preview_variant(self, name):
        """Select a variant in the preview, and return its mask."""
        user.click_button(self.options.ui.previewButton)
        user.select_item(self.options.ui.previewCombo, name)
        (preview_node,) = self.session.views.get_nodes()
        return slicer.util.arrayFromSegmentBinaryLabelmap(preview_node, name, self.volume) > 0

    def test_live_values_follow_paint_undo_and_redo(self):
        original_text = self.get_live_text()
        self.assertIn("29.8", original_text)
        self.paint_outwards()
        user.wait_until_idle()
        painted_text = self.get_live_text()
        self.assertEqual(self.editor.activeEffect().name, "Paint")
        self.assertGreater(self.measurements[DIAMETER], 40)
        self.assertIn("worrisome", painted_text.lower())
        expected = self.session.logic.extract(self.volume, self.segmentation, "ipmn-risk")
        self.assertEqual(self.measurements[EBF], expected[EBF])
        self.click_editor_button("UndoButton")
        self.assertEqual(self.get_live_text(), original_text)
        self.click_editor_button("RedoButton")
        self.assertEqual(self.get_live_text(), painted_text)

    def test_a_slow_update_marks_the_live_values_as_out_of_date(self):
        self.session.logic.shutdown()  # The next update waits for a new worker.
        self.paint_outwards()
        user.wait_until(lambda: "Out of date" in self.get_live_text(), timeout_s=10)
        user.wait_until_idle()
        self.assertIn("Up to date", self.get_live_text())

    def test_every_live_measurement_is_in_view_on_a_small_screen(self):
        slicer.util.mainWindow().resize(1280, 960)
        slicer.util.setDataProbeVisible(True)
        user.process_events(300)
        ui = self.options.live_values.summary.ui
        self.assertEqual(
            list(map(user.is_on_screen, (ui.headlineLabel, ui.sizesLabel, ui.rifLabel))), [True] * 3
        )
        slicer.util.selectModule("Data")
        user.wait_until_idle()
        self.assertFalse(self.options.live_values.widget.isVisible())

    def test_showing_and_hiding_the_live_values_keeps_the_zoom(self):
        slice_node = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceNode()
        user.click_button(self.options.ui.liveCheck)
        heights = []
        pixel_sizes_mm = []
        for name in ("Paint", EFFECT_NAME, "Paint", EFFECT_NAME):
            self.editor.setActiveEffectByName(name)
            user.process_events(300)
            heights.append(slice_node.GetDimensions()[1])
            pixel_sizes_mm.append(slice_node.GetFieldOfView()[1] / heights[-1])
        user.click_button(self.options.ui.liveCheck)
        self.assertGreater(heights[0], heights[1] + 100)
        np.testing.assert_allclose(pixel_sizes_mm, pixel_sizes_mm[0], rtol=0.02)

    def test_live_values_never_move_the_editors_buttons(self):
        paint_button = self.editor.findChild(qt.QToolButton, "Paint")
        user.click_button(self.options.ui.liveCheck)
        self.editor.setActiveEffectByName("Paint")
        user.wait_until_idle()
        self.assertFalse(self.options.live_values.widget.isVisible())
        expected_position = paint_button.mapTo(self.editor, qt.QPoint(0, 0))
        self.activate_effect(EFFECT_NAME)
        user.click_button(self.options.ui.liveCheck)
        for action in (
            user.wait_until_idle,
            self.paint_outwards,
            user.process_events,
            user.wait_until_idle,
        ):
            action()
            self.assertTrue(self.options.live_values.widget.isVisible())
            self.assertEqual(paint_button.mapTo(self.editor, qt.QPoint(0, 0)), expected_position)

    def test_nothing_is_computed_while_live_values_are_hidden(self):
        user.click_button(self.options.ui.liveCheck)
        self.paint_outwards()
        user.process_events()
        self.assertFalse(self.options.live_values.widget.isVisible())
        self.assertEqual(Job.active_jobs, [])
        self.activate_effect(EFFECT_NAME)
        user.click_button(self.options.ui.liveCheck)
        self.assertGreater(self.measurements[DIAMETER], 40)

    def test_refinement_corrects_an_inaccurate_contour_and_is_one_undo_step(self):
        true_mask = self.get_segment_mask() | self.get_segment_mask("nodule")
        user.paint_stroke(
            np.add(self.lesion_centre, (9, 9, 0)), np.add(self.lesion_centre, (13, 0, 0)), diameter_mm=7
        )
        self.activate_effect(EFFECT_NAME)
        masks = {name: self.get_segment_mask(name) for name in ("lesion", "pancreas", "nodule")}
        user.click_button(self.options.ui.refineButton)
        excess = masks["lesion"] & ~true_mask
        self.assertLess((self.get_segment_mask() & excess).sum(), excess.sum() / 2)
        for name in ("pancreas", "nodule"):
            np.testing.assert_array_equal(self.get_segment_mask(name), masks[name])
        self.click_editor_button("UndoButton")
        np.testing.assert_array_equal(self.get_segment_mask(), masks["lesion"])

    def test_the_preview_changes_nothing_until_it_is_applied(self):
        original_mask = self.get_segment_mask()
        original_node_ids = self.get_node_ids()
        eroded_mask = self.preview_variant("shrink 1 px")
        self.assertTrue(0 < eroded_mask.sum() < original_mask.sum())
        np.testing.assert_array_equal(self.get_segment_mask(), original_mask)
        user.click_button(self.options.ui.applyButton)
        np.testing.assert_array_equal(self.get_segment_mask(), eroded_mask)
        self.click_editor_button("UndoButton")
        np.testing.assert_array_equal(self.get_segment_mask(), original_mask)
        user.click_button(self.options.ui.previewButton)
        self.editor.setActiveEffectByName("Paint")
        self.assertEqual(self.get_node_ids(), original_node_ids)

    def test_a_preview_applied_under_a_transform_keeps_its_position(self):
        original_mask = self.get_segment_mask()
        self.transform_nodes()
        self.preview_variant("grow 1 px")
        user.click_button(self.options.ui.applyButton)
        dilated_mask = self.get_segment_mask()
        self.assertTrue(dilated_mask[original_mask].all())
        self.assertTrue(1.05 < dilated_mask.sum() / original_mask.sum() < 1.3)

    def test_applying_preserves_a_shared_layer_and_ignores_masking(self):
        label_map = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
        segmentations_logic = slicer.modules.segmentations.logic()
        segmentations_logic.ExportSegmentsToLabelmapNode(
            self.segmentation, ["pancreas", "lesion"], label_map, self.volume
        )
        self.select_segmentation(create_segmentation_from_mask(label_map))
        pancreas_id, lesion_id = self.segmentation.GetSegmentation().GetSegmentIDs()
        self.editor.setCurrentSegmentID(lesion_id)
        self.activate_effect(EFFECT_NAME)
        self.editor.mrmlSegmentEditorNode().SetSourceVolumeIntensityMaskRange(500, 600)
        self.editor.mrmlSegmentEditorNode().SourceVolumeIntensityMaskOn()
        pancreas_mask = self.get_segment_mask(pancreas_id)
        lesion_mask = self.get_segment_mask(lesion_id)
        for name in ("shrink 1 px", "grow 1 px"):
            preview_mask = self.preview_variant(name)
            user.click_button(self.options.ui.applyButton)
            np.testing.assert_array_equal(self.get_segment_mask(lesion_id), preview_mask)
            np.testing.assert_array_equal(self.get_segment_mask(pancreas_id), pancreas_mask)
            self.click_editor_button("UndoButton")
            np.testing.assert_array_equal(self.get_segment_mask(lesion_id), lesion_mask)

    def test_a_new_segment_is_measured_once_it_has_a_role(self):
        self.select_segmentation(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode"))
        user.click_button(self.editor.findChild(qt.QPushButton, "AddSegmentButton"))
        user.paint_stroke(self.lesion_centre, np.add(self.lesion_centre, (6, 0, 0)), diameter_mm=12)
        self.activate_effect(EFFECT_NAME)
        self.assertIn("No segment has a role", self.get_live_text())
        self.assertIsNone(self.measurements)
        user.select_item(self.options.ui.roleCombo, "Lesion")
        self.assertAlmostEqual(self.measurements[DIAMETER], 18, delta=1.5)


class Statistics(PanelTestCase):
    def compute_statistics(self):
        """Return the plugin's values, by segment ID and key."""
        logic = SegmentStatisticsLogic()
        logic.getParameterNode().SetParameter("Segmentation", self.segmentation.GetID())
        logic.getParameterNode().SetParameter("ScalarVolume", self.volume.GetID())
        logic.computeStatistics()
        logic.exportToTable(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode"))
        items = [(key, value) for key, value in logic.getStatistics().items() if "Radiomics" in key[1]]
        return {(segment_id, key.partition(".")[2]): value for (segment_id, key), value in items}

    def test_the_values_equal_the_panels(self):
        self.load_sample()
        statistics = self.compute_statistics()
        expected = self.session.results.measurements.value
        self.assertEqual(statistics["lesion", "EBF"], expected[EBF])
        self.assertEqual(statistics["pancreas", "FLCCF"], expected["parenchyma_original_rifdark_FLCCF"])
        self.assertEqual(
            statistics["lesion", "AxialDiameter"], expected["lesion_original_pieces_AxialDiameter"]
        )
        self.assertAlmostEqual(statistics["lesion", "LargestDiameter"], 30, delta=1)
        self.assertAlmostEqual(statistics["bile_duct", "MaximumCalibre"], 6, delta=0.5)

    def test_other_organs_get_no_columns(self):
        self.load_sample(extract=False)
        self.session.update_settings(roles={})
        for number, segment_id in enumerate(self.segmentation.GetSegmentation().GetSegmentIDs()):
            self.segmentation.GetSegmentation().GetSegment(segment_id).SetName(f"rib {number}")
        self.assertEqual(self.compute_statistics(), {})
