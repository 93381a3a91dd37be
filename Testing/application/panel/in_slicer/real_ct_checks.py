"""A real CT and its mask, loaded in each of the ways that Add Data offers."""

import numpy as np
import qt
import slicer

from PancreasRadiomicsPanel.views.slice_views import convert_lps_to_ras
from support import gui_actions as user
from support.panel_test_case import DIAMETER, TEMP_DIRECTORY, PanelTestCase
from support.shared_data import REAL_CT, REAL_MASK

GLAND_VOLUME = "gland_original_shape_VoxelVolume"


class RealCt(PanelTestCase):
    def load_files(self, load_mask, mask_name=REAL_MASK.stem):
        self.volume = slicer.util.loadVolume(str(REAL_CT))
        load_mask(str(REAL_MASK), {"name": mask_name})
        user.wait_until_idle()

    def assert_gland_is_measured(self):
        self.assertEqual(self.session.selection.protocol_name, "whole-pancreas")
        self.assertEqual(len(self.results.features.value or ()), 924, self.get_panel_text())
        self.assertAlmostEqual(self.results.features.value[GLAND_VOLUME] / 1000, 57.8, delta=0.05)
        self.assertIn("Gland volume 57.8 mL", self.get_panel_text())
        self.assertIs(self.get_background_volume(), self.volume)
        display_node = self.volume.GetDisplayNode()
        self.assertEqual((display_node.GetWindow(), display_node.GetLevel()), (400, 40))

    def test_from_a_ct_to_a_guideline_result_and_a_report_in_six_clicks_without_scrolling(self):
        user.open_panel((1280, 960))
        slicer.util.setDataProbeVisible(True)
        slicer.util.loadVolume(str(TEMP_DIRECTORY / "NIH CT with a synthetic cyst.nrrd"))
        centre_ras = convert_lps_to_ras(np.loadtxt(TEMP_DIRECTORY / "cyst-centre.txt"))
        ui = self.panel.result.ui

        def click_visible_button(button, dialog_path=None):
            user.wait_until_idle()
            user.process_events(300)
            self.assertTrue(user.is_on_screen(button), button.name)
            user.click_button(button, dialog_path)

        click_visible_button(self.panel.case.ui.cystButton)  # 1
        user.drag_in_red_view(centre_ras, centre_ras)  # 2
        user.wait_until_idle()
        slicer.util.moduleSelector().selectPreviousModule()  # 3
        user.wait_until_idle()
        self.assertAlmostEqual(self.results.measurements.value[DIAMETER], 35, delta=2)
        self.assertEqual(self.get_headline(), "At least worrisome features")
        self.assertEqual(ui.allAbsentButton.text, "All absent, and main duct under 5 mm")
        click_visible_button(ui.allAbsentButton)  # 4
        self.assertEqual(self.get_headline(), "Worrisome features")
        self.assertEqual(self.results.prediction.value.guideline.unknown_count, 0)
        click_visible_button(ui.reportButton, TEMP_DIRECTORY / "report.html")  # 5, and 6 for Save
        report = qt.QTextDocumentFragment.fromHtml((TEMP_DIRECTORY / "report.html").read_text("utf-8"))
        self.assertRegex(report.toPlainText(), r"under.5.mm")
        self.assertNotRegex(report.toPlainText(), "At least|[Uu]ndetermined")

    def test_one_click_with_a_segmentation(self):
        self.load_files(slicer.util.loadSegmentation)
        self.extract()
        self.assert_gland_is_measured()
        user.click_button(self.panel.features.ui.exportButton, dialog_path=TEMP_DIRECTORY / "panel.csv")

    def test_one_click_with_a_volume(self):
        self.load_files(slicer.util.loadVolume)
        self.extract()
        self.assert_gland_is_measured()

    def test_one_click_with_a_label_map(self):
        self.load_files(slicer.util.loadLabelVolume)
        self.extract()
        self.assert_gland_is_measured()

    def test_the_pancreas_keeps_its_role_when_a_segment_is_added(self):
        self.load_files(slicer.util.loadSegmentation)
        self.extract()
        user.click_button(self.panel.case.ui.editSegmentsButton)
        user.click_button(user.get_segment_editor().findChild(qt.QPushButton, "AddSegmentButton"))
        self.assertIn("Gland volume 57.8 mL", user.get_live_values_text())
        slicer.util.selectModule("PancreasRadiomics")
        user.wait_until_idle()
        self.assert_gland_is_measured()

    def test_a_mask_with_an_uninformative_name_requires_a_role(self):
        self.load_files(slicer.util.loadVolume, "mask")
        self.extract()
        self.assertIn("requires the pancreas: select it under Segments", self.get_panel_text())
        combo = self.panel.case.roles.combos["pancreas"]
        self.assertTrue(combo.isVisible())
        user.select_item(combo, user.get_item_texts(combo)[-1])
        self.assert_gland_is_measured()

    def test_the_user_selects_one_of_two_masks(self):
        self.load_files(slicer.util.loadVolume)
        slicer.util.loadVolume(str(REAL_MASK), {"name": "another"})
        self.extract()
        self.assertIn("No segmentation is selected", self.get_panel_text())
        user.select_item(self.panel.case.ui.maskCombo, REAL_MASK.stem)
        self.assert_gland_is_measured()
