"""Overlays, maps, stability and staleness."""

import numpy as np
import slicer

from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsLib.protocol.titles import get_column_title
from support import gui_actions as user
from support.panel_test_case import EBF, LESION_MEAN, TEMP_DIRECTORY, PanelTestCase


class Overlays(PanelTestCase):
    def test_the_rif_overlay_holds_the_pixels_that_ebf_counts_also_after_an_edit(self):
        self.load_sample()
        user.select_item(self.panel.features.ui.overlayCombo, "Lesion, bright pixels")
        for _ in range(2):
            (overlay,) = self.session.views.get_nodes()
            boundary = slicer.util.arrayFromSegmentBinaryLabelmap(overlay, "boundary", self.volume) > 0
            marked = slicer.util.arrayFromSegmentBinaryLabelmap(overlay, "marked", self.volume) > 0
            fractions = [
                marked[index][pixels].mean() for index, pixels in enumerate(boundary) if pixels.any()
            ]
            self.assertAlmostEqual(np.mean(fractions), self.results.features.value[EBF])
            self.halve_lesion()
            user.wait_until_idle()

    def test_a_filtered_image_and_any_texture_map_can_be_shown(self):
        self.load_sample()
        ui = self.panel.features.ui
        user.select_item(self.panel.case.ui.protocolCombo, "whole-pancreas")
        user.enter_text(ui.searchBox, "gland_wavelet-HLL_glrlm_RunEntropy")
        user.click_row(ui.featureTable, 0)
        user.click_button(ui.mapButton)
        user.select_item(ui.mapCombo, "gland_wavelet-HLL")
        user.click_button(ui.mapButton)
        names = [node.GetName() for node in self.session.views.get_nodes()]
        self.assertEqual(names, ["gland_wavelet-HLL_glrlm_RunEntropy", "gland_wavelet-HLL"])

    def test_stability_shows_variants_and_plots_and_leaves_no_node_behind(self):
        self.load_sample()
        ui = self.panel.stability.ui
        layout_manager = slicer.app.layoutManager()
        composite_node = layout_manager.sliceWidget("Red").mrmlSliceCompositeNode()
        user.select_item(self.panel.case.ui.protocolCombo, "whole-pancreas")
        user.click_button(ui.runButton)
        self.assertEqual(len(user.get_table_cells(ui.familyTable)), 7)
        original_node_ids = self.get_node_ids()
        original_layout = layout_manager.layout
        user.click_button(ui.previousButton)
        self.assertIn(
            "shrink", slicer.mrmlScene.GetNodeByID(composite_node.GetForegroundVolumeID()).GetName()
        )
        contour_node = slicer.util.getNode("Perturbed contour")
        shrunk_gland = slicer.util.arrayFromSegmentBinaryLabelmap(contour_node, "gland", self.volume)
        gland = np.any(
            [self.get_segment_mask(role) for role in ("pancreas", "lesion", "duct", "nodule")], axis=0
        )
        self.assertTrue(0.7 * gland.sum() < shrunk_gland.sum() < gland.sum())
        user.click_button(ui.plotButton)
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLPlotSeriesNode")), 7)
        user.click_row(self.panel.features.ui.featureTable, 20)
        user.select_item(ui.plotCombo, "Selected feature")
        user.click_button(ui.plotButton)
        expected_title = get_column_title(list(self.results.features.value)[20])
        self.assertEqual(slicer.util.getNode("Stability plot").GetTitle(), expected_title)
        user.click_button(self.panel.features.ui.mapButton)
        user.select_item(self.panel.features.ui.overlayCombo, "Parenchyma, dark pixels")
        user.click_button(ui.exportButton, dialog_path=TEMP_DIRECTORY / "stability")
        self.assertTrue((TEMP_DIRECTORY / "stability" / "values.csv").is_file())
        user.click_button(self.panel.remove_overlays_button)
        self.assertEqual(self.get_node_ids(), original_node_ids)
        self.assertEqual(
            (layout_manager.layout, composite_node.GetForegroundVolumeID()), (original_layout, None)
        )
        self.assertTrue(self.segmentation.GetDisplayNode().GetVisibility2DFill())

    def test_a_second_reader_is_compared_under_any_protocol(self):
        self.load_sample()
        reader = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Reader 2")
        reader.CreateDefaultDisplayNodes()
        reader.GetSegmentation().DeepCopy(self.segmentation.GetSegmentation())
        original_mask = self.get_segment_mask() | self.get_segment_mask("nodule")
        self.halve_lesion()
        edited_mask = self.get_segment_mask() | self.get_segment_mask("nodule")
        dice = 2 * edited_mask.sum() / (edited_mask.sum() + original_mask.sum())
        user.select_node(self.panel.stability.ui.secondReaderSelector, reader)
        user.click_button(self.panel.stability.ui.runButton)
        self.assertIn(f"lesion: Dice {dice:.2f}", self.get_panel_text())


class Staleness(PanelTestCase):
    def test_results_go_stale_on_an_edit_but_not_on_a_new_colour(self):
        self.load_sample()
        user.click_button(self.panel.stability.ui.runButton)
        user.click_button(self.panel.features.ui.mapButton)
        self.segmentation.GetSegmentation().GetSegment("lesion").SetColor(1, 0, 0)
        user.wait_until_idle()
        self.assertNotIn("Out of date", self.get_panel_text())
        original_ebf = self.results.features.value[EBF]
        self.halve_lesion()
        user.wait_until(lambda: "Out of date. Updating" in self.get_panel_text(), timeout_s=10, step_ms=1)
        self.assertFalse(self.panel.features.ui.exportButton.enabled)
        user.wait_until_idle()
        self.assertNotEqual(self.results.features.value[EBF], original_ebf)
        self.assertIn("Up to date", self.get_panel_text())
        self.assertIn("Out of date: run the perturbations again", self.get_panel_text())
        self.assertTrue(self.session.views.get_nodes()[0].GetName().endswith("(outdated)"))

    def test_a_transform_refreshes_the_results(self):
        self.load_sample()
        original_mean = self.results.measurements.value[LESION_MEAN]
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
        self.segmentation.SetAndObserveTransformNodeID(transform.GetID())
        user.wait_until_idle()
        slicer.util.updateTransformMatrixFromArray(transform, np.eye(4) + 8 * np.eye(4, k=3))
        user.wait_until_idle()
        self.assertGreater(abs(self.results.measurements.value[LESION_MEAN] - original_mean), 5)

    def test_cancel_stops_the_run(self):
        self.load_sample()
        user.select_item(self.panel.case.ui.protocolCombo, "whole-pancreas")
        job_status = self.panel.stability.job_status
        user.click_button(self.panel.stability.ui.runButton, wait=False)
        user.wait_until(job_status.ui.cancelButton.isVisible, timeout_s=30, step_ms=1)
        user.click_button(job_status.ui.cancelButton, wait=False)
        self.assertEqual(
            (Job.active_jobs, job_status.message, self.results.stability), ([], "Cancelled.", None)
        )
