"""The first screen: the result, the guideline's checklist, the measurements and the case report."""

import numpy as np
import qt
import slicer

from PancreasRadiomicsLib.cohort.feature_table import read_features
from support import gui_actions as user
from support.panel_test_case import DIAMETER, TEMP_DIRECTORY, PanelTestCase

DUCT = "duct_original_tube_MaximumCalibre"
WIDE_DUCT = "main duct of 10 mm or more"


class ResultTestCase(PanelTestCase):
    def get_criteria(self, state):
        return [title for title, row in self.panel.result.findings.criteria.items() if row.state == state]

    def enter_size(self, name, text):
        user.enter_text(self.panel.result.findings.fields[name].edit, text)

    def write_report(self):
        path = TEMP_DIRECTORY / f"{self._testMethodName}.html"
        user.click_button(self.panel.result.ui.reportButton, dialog_path=path)
        self.assertIsNone(self.panel.result.report_job_status.error)
        return qt.QTextDocumentFragment.fromHtml(path.read_text(encoding="utf-8")).toPlainText()


class Checklist(ResultTestCase):
    def test_kyoto_is_the_default_and_unknown_never_counts_as_absent(self):
        self.load_sample()
        self.assertEqual(self.session.selection.model_name, "ipmn-kyoto-2024")
        self.assertEqual(self.get_headline(), "Undetermined")
        self.assertIn("obstructive jaundice", self.get_criteria("unknown"))
        self.assertIn(WIDE_DUCT, self.get_criteria("absent"))
        self.set_finding("lymphadenopathy", "yes")
        self.assertEqual(self.get_headline(), "At least worrisome features")
        user.click_button(self.panel.result.ui.allAbsentButton)
        self.assertEqual(
            (self.get_criteria("present"), self.get_criteria("unknown")), (["lymphadenopathy"], [])
        )
        self.assertEqual(self.get_headline(), "Worrisome features")
        self.set_finding("lymphadenopathy", "no")
        self.assertEqual(self.get_headline(), "No criteria met")
        self.assertIn("then every 12 months", self.get_panel_text())

    def test_a_button_stays_under_the_mouse_when_the_result_above_it_grows(self):
        self.load_sample()
        button = self.panel.result.findings.fields["jaundice"].buttons["yes"]
        label = self.panel.result.summary.ui.statementsLabel
        self.set_finding("jaundice", "no")
        original_position = button.mapToGlobal(qt.QPoint(0, 0))
        original_height = label.height
        self.set_finding("lymphadenopathy", "yes")
        self.assertGreater(label.height, original_height)
        self.assertEqual(button.mapToGlobal(qt.QPoint(0, 0)), original_position)

    def test_a_typed_size_or_a_ruler_replaces_the_measured_size(self):
        self.load_sample()
        self.segmentation.RemoveSegment("duct")
        user.wait_until_idle()
        user.click_button(self.panel.result.ui.allAbsentButton)
        self.assertEqual(self.get_headline(), "No criteria met")
        self.enter_size("duct_mm", "")
        self.assertEqual(self.get_headline(), "Undetermined")
        self.enter_size("duct_mm", "3,0")
        self.assertEqual(self.get_headline(), "No criteria met")
        self.enter_size("duct_mm", "wide")
        self.assertEqual(self.get_headline(), "No score")
        field = self.panel.result.findings.fields["duct_mm"]
        field.ruler_menu.aboutToShow()
        field.ruler_menu.actions()[0].trigger()
        self.assertEqual(slicer.app.applicationLogic().GetInteractionNode().GetCurrentInteractionMode(), 1)
        for position in ((0, 0, 0), (12, 0, 0)):
            user.drag_in_red_view(position, position)
        user.wait_until_idle()
        self.assertAlmostEqual(float(field.edit.text), 12, delta=0.6)
        self.assertEqual(self.get_criteria("present"), [WIDE_DUCT])

    def test_all_absent_never_hides_a_duct_that_is_measured_later(self):
        self.load_sample()
        button = self.panel.result.ui.allAbsentButton
        self.assertEqual(button.text, "All absent")
        self.segmentation.RemoveSegment("duct")
        user.wait_until_idle()
        self.assertEqual(button.text, "All absent, and main duct under 5 mm")
        user.click_button(button)
        self.assertEqual((self.get_headline(), button.isVisible()), ("No criteria met", False))
        self.select_role("duct", "Bile duct")  # 6 mm
        self.assertEqual(self.get_headline(), "Worrisome features")
        self.assertIn("was entered as under 5 mm, but the measurement is", self.get_panel_text())

    def test_typed_sizes_need_no_segmentation(self):
        self.enter_size("cyst_mm", "35")
        self.enter_size("duct_mm", "2")
        user.click_button(self.panel.result.ui.allAbsentButton)
        self.assertEqual(self.get_headline(), "Worrisome features")
        self.assertNotIn("No segmentation", self.get_panel_text())

    def test_the_guidelines_are_compared_side_by_side(self):
        self.load_sample()
        user.click_button(self.panel.result.ui.allAbsentButton)
        self.enter_size("cyst_mm", "35")
        text = user.get_visible_text(user.reveal_widget(self.panel.model_details.ui.results))
        self.assertIn("The guidelines disagree", text)
        self.assertRegex(text, "Cyst of 30 mm or more.*Absent: cyst of 40 mm or more")

    def test_a_duct_that_is_not_visible_is_never_given_a_size(self):
        self.load_sample()
        self.select_role("duct", "Not visible")
        self.assertIn("Main duct not visible", self.get_panel_text())
        user.click_button(self.panel.result.ui.copyButton)
        for text in (self.get_panel_text(), slicer.app.clipboard().text(), self.write_report()):
            self.assertIn("not visible", text)
            self.assertNotRegex(text, r"\b0\.0.mm")


class Scores(ResultTestCase):
    def test_an_image_that_is_not_in_hu_gets_no_score_unless_overridden(self):
        self.load_sample()
        slicer.util.arrayFromVolume(self.volume)[:] += 1024
        slicer.util.arrayFromVolumeModified(self.volume)
        slicer.util.exportNode(self.volume, str(TEMP_DIRECTORY / "not-hu.nrrd"))
        slicer.util.exportNode(self.segmentation, str(TEMP_DIRECTORY / "not-hu.seg.nrrd"))
        user.select_item(self.panel.case.ui.modelCombo, "aip-vs-pdac-attenuation")
        self.assertEqual(self.get_headline(), "No score")
        self.assertIn("not_hu", self.results.prediction.value.overridable)
        self.assertNotRegex(self.get_panel_text(), "--|allow=")
        user.click_button(self.panel.result.ui.overrideCheck)
        self.assertNotEqual(self.get_headline(), "No score")
        self.assertIn("Scored on request", self.get_panel_text())

    def test_a_missing_structure_is_named_with_its_control(self):
        self.load_sample()
        self.segmentation.RemoveSegment("bile_duct")
        user.select_item(self.panel.case.ui.modelCombo, "pdac-morphology")
        self.assertRegex(self.get_panel_text(), "No score.*'Not visible' for 'Bile duct' under Segments")

    def test_a_score_has_contributions_a_range_and_a_card(self):
        self.load_sample()
        ui = self.panel.model_details.ui
        user.select_item(self.panel.case.ui.modelCombo, "pdac-morphology")
        user.click_button(ui.rangeButton)
        self.assertRegex(self.get_panel_text(), r"probability of PDAC ranged from [\d.]+ to [\d.]+")
        self.assertIn("Feature contributions", self.get_panel_text())
        self.assertNotIn("_original_", self.get_panel_text())
        self.assertIn("Measured performance", ui.cardBrowser.toPlainText())
        self.halve_lesion()
        user.wait_until_idle()
        self.assertNotIn("ranged", self.get_panel_text())


class Measurements(ResultTestCase):
    def test_a_click_on_a_size_shows_its_line_and_jumps_there(self):
        self.load_sample()
        slice_node = slicer.app.layoutManager().sliceWidget("Red").mrmlSliceNode()
        for column in ("lesion_original_pieces_AxialDiameter", "nodule_original_pieces_Height", DUCT):
            slice_node.SetSliceOffset(45)
            self.panel.result.summary.ui.sizesLabel.linkActivated(column)
            user.wait_until_idle()
            (line,) = slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode")
            self.assertAlmostEqual(
                line.GetLineLengthWorld(), self.results.measurements.value[column], places=4
            )
            midpoint = slicer.util.arrayFromMarkupsControlPoints(line).mean(axis=0)
            self.assertAlmostEqual(slice_node.GetSliceOffset(), midpoint[2], places=4)
        self.assertLess(np.linalg.norm(midpoint - self.segmentation.GetSegmentCenterRAS("duct")), 70)
        self.halve_lesion()
        user.wait_until_idle()
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLMarkupsLineNode"), [])

    def test_each_lesion_can_be_selected_and_exported_while_the_guideline_judges_all(self):
        self.load_sample()
        self.set_segment_mask(self.get_segment_mask() | self.make_ball((55, 0, 0), 12))
        user.wait_until_idle()
        self.assertIn("2 lesions", self.get_panel_text())
        user.select_item(self.panel.result.ui.lesionCombo, "2")
        self.assertAlmostEqual(self.results.measurements.value[DIAMETER], 12, delta=1.5)
        self.assertAlmostEqual(self.results.guideline_features.value[DIAMETER], 30, delta=1)
        ui = self.panel.features.ui
        user.select_item(ui.scopeCombo, "Each lesion")
        user.click_button(ui.exportButton, dialog_path=TEMP_DIRECTORY / "lesions.csv")
        table = read_features(TEMP_DIRECTORY / "lesions.csv").table
        self.assertEqual(table.get_text("lesion_id"), ["1", "2"])
        column = "lesion_original_rif_EBF"
        self.assertEqual(table.get_numbers(column)[1], self.results.features.value[column])
        user.select_item(ui.scopeCombo, "Each segment")
        user.click_button(ui.tableButton)
        (node,) = slicer.util.getNodesByClass("vtkMRMLTableNode")
        self.assertGreaterEqual(node.GetColumnIndex("Bile duct"), 0)
        user.select_item(ui.scopeCombo, "This case")


class Report(ResultTestCase):
    def test_the_result_comes_first_and_the_report_needs_no_scrolling(self):
        user.open_panel((1280, 960))
        self.load_sample()
        ui = self.panel.result.summary.ui
        widgets = (self.panel.result.ui.reportButton, ui.headlineLabel, ui.sizesLabel)
        self.assertTrue(all(map(user.is_on_screen, widgets)))
        self.assertLess(ui.headlineLabel.y, ui.sizesLabel.y)
        self.assertGreater(ui.headlineLabel.font.pointSizeF(), 1.4 * ui.sizesLabel.font.pointSizeF())
        self.assertNotRegex(self.get_panel_text(), r"ipmn-|\bEBF\b|_original_")

    def test_the_report_repeats_the_panels_warnings_with_or_without_a_model(self):
        self.load_sample()
        lesion_indices = tuple(np.argwhere(self.get_segment_mask())[::20].T)
        slicer.util.arrayFromVolume(self.volume)[lesion_indices] = -1000
        slicer.util.arrayFromVolumeModified(self.volume)
        user.wait_until_idle()
        warnings = [note.message for note in self.results.features.value.notes if note.level == "warning"]
        self.assertTrue(warnings)
        for model_name in ("ipmn-kyoto-2024", "None"):
            user.select_item(self.panel.case.ui.modelCombo, model_name)
            report = self.write_report()
            self.assertIn(f"{self.results.measurements.value[DIAMETER]:.1f}", report)
            for warning in warnings:
                self.assertIn(warning, self.get_panel_text())
                self.assertIn(warning, report)
