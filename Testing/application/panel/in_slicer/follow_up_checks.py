"""Two visits of one patient, a year apart, with a cyst that grows by 4 mm and a change of position."""

import numpy as np
import slicer

from support import gui_actions as user
from support.panel_test_case import DIAMETER, TEMP_DIRECTORY, PanelTestCase

DATES = ("2022-05-01", "2023-05-01")
#: The second visit's offset from the first.
OFFSET_RAS_MM = (-6.4, 4.0, 12.0)
GROWTH_CRITERION = "growth of 2.5 mm a year or more"


class FollowUp(PanelTestCase):
    def setUp(self):
        super().setUp()
        self.volumes = [slicer.util.loadVolume(str(TEMP_DIRECTORY / f"ct-{date}.nrrd")) for date in DATES]
        self.segmentations = [
            slicer.util.loadSegmentation(str(TEMP_DIRECTORY / f"{date}.seg.nrrd")) for date in DATES
        ]
        user.wait_until_idle()
        self.ui = self.panel.follow_up.ui

    @property
    def growth(self):
        return self.session.follow_up.growth.current_value

    def select_nodes(self, volume_index, segmentation_index):
        user.select_node(self.panel.case.ui.venousSelector, self.volumes[volume_index])
        user.select_node(self.panel.case.ui.segmentationSelector, self.segmentations[segmentation_index])

    def add_visit(self, index):
        self.select_nodes(index, index)
        user.enter_text(self.ui.dateEdit, DATES[index])

    def test_a_mask_of_another_visit_is_rejected_while_the_selected_ct_is_shown(self):
        self.select_nodes(0, 1)
        self.extract()
        self.assertEqual(self.results.features.error.code, "other_reference_volume")
        self.assertEqual((self.get_headline(), self.results.measurements.value), ("No score", None))
        self.assertNotIn("Up to date", self.get_panel_text())
        self.assertIs(self.get_background_volume(), self.volumes[0])
        slicer.mrmlScene.RemoveNode(self.volumes[1])
        self.extract()
        self.assertEqual(self.results.features.error.code, "mask_shifted")  # As on the command line.
        self.assertIn("'It matches voxel for voxel' for 'Mask position'", self.get_panel_text())
        user.select_item(self.panel.case.ui.alignmentCombo, "It matches voxel for voxel")
        self.assertAlmostEqual(self.results.measurements.value[DIAMETER], 26, delta=1)

    def test_growth_reaches_the_guideline_and_each_visit_keeps_its_state(self):
        self.add_visit(0)
        self.set_finding("pancreatitis", "yes")
        self.select_role("bile_duct", "Not visible")
        self.add_visit(1)
        self.assertEqual(self.session.state.settings.clinical_values, {})
        (lesion,) = self.growth.lesions
        self.assertAlmostEqual(lesion.diameter.mm_per_year, 4, delta=0.5)
        (TEMP_DIRECTORY / "panel-growth.txt").write_text(repr(lesion.diameter.mm_per_year), encoding="utf-8")
        self.assertIn(f"{lesion.diameter.mm_per_year:+.1f} mm a year", self.get_panel_text())
        self.assertEqual(
            list(self.panel.follow_up.chart.series[0].y), [item.diameter_mm for item in lesion.observations]
        )
        self.assertEqual(self.panel.result.findings.criteria[GROWTH_CRITERION].state, "present")
        user.click_button(self.panel.result.ui.allAbsentButton)
        self.assertNotIn("rapid_growth", self.session.state.settings.clinical_values)
        user.click_button(self.panel.result.ui.reportButton, dialog_path=TEMP_DIRECTORY / "report.html")
        report = (TEMP_DIRECTORY / "report.html").read_text(encoding="utf-8")
        self.assertIn("doubling time", report.lower())
        self.assertNotIn(DATES[1], report)
        slicer.util.saveScene(str(TEMP_DIRECTORY / "visits.mrb"))
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(str(TEMP_DIRECTORY / "visits.mrb"))
        user.wait_until_idle()
        self.assertAlmostEqual(
            self.growth.lesions[0].diameter.mm_per_year, lesion.diameter.mm_per_year, places=3
        )
        user.click_row(self.ui.visitTable, 0)
        self.assertEqual(self.get_background_volume().GetName(), f"ct-{DATES[0]}")
        self.assertEqual(self.session.state.settings.clinical_values, {"pancreatitis": "yes"})
        self.assertIn("Bile duct not visible", self.get_panel_text())
        self.assertAlmostEqual(self.results.measurements.current_value[DIAMETER], 22, delta=1)
        self.assertEqual(self.panel.result.findings.criteria[GROWTH_CRITERION].state, "unknown")

    def test_an_ambiguous_date_is_rejected(self):
        self.select_nodes(0, 0)
        user.enter_text(self.ui.dateEdit, "03/04/2024")
        self.assertIn("year-month-day", self.panel.follow_up.job_status.message)
        self.assertEqual(self.session.follow_up.list_visits(), [])

    def test_the_views_side_by_side_follow_each_other_through_the_registration(self):
        self.add_visit(0)
        self.add_visit(1)
        user.click_button(self.ui.sideBySideButton)
        user.wait_until(lambda: self.panel.follow_up.comparison.linked, timeout_s=10)
        names = ("PancreasRadiomicsEarlier", "PancreasRadiomicsLater")
        self.assertEqual(list(map(self.get_background_volume, names)), self.volumes)
        earlier_node, later_node = (
            slicer.app.layoutManager().sliceWidget(name).mrmlSliceNode() for name in names
        )
        self.assertFalse(self.segmentations[0].GetDisplayNode().IsDisplayableInView(later_node.GetID()))
        self.assertTrue(120 < earlier_node.GetFieldOfView()[0] < 220)  # The gland fits, and fills the view.
        earlier_node.SetSliceOffset(6)
        self.assertAlmostEqual(later_node.GetSliceOffset(), 6 + OFFSET_RAS_MM[2], delta=1)
        user.click_button(self.ui.sideBySideButton)
        self.assertEqual(self.segmentations[1].GetDisplayNode().GetNumberOfViewNodeIDs(), 0)
        self.assertEqual([node.GetDisplayVisibility() for node in self.segmentations], [0, 1])

    def test_the_earlier_contour_is_carried_over_to_its_new_position(self):
        self.add_visit(0)
        earlier_centre = self.segmentations[0].GetSegmentCenterRAS(self.session.selection.roles["lesion"][0])
        user.select_node(self.panel.case.ui.venousSelector, self.volumes[1])
        user.click_button(self.ui.transferButton)
        selection = self.session.selection
        self.assertNotIn(selection.segmentation, self.segmentations)
        self.assertIs(selection.main_volume, self.volumes[1])
        centre = selection.segmentation.GetSegmentCenterRAS(selection.roles["lesion"][0])
        np.testing.assert_allclose(np.subtract(centre, earlier_centre), OFFSET_RAS_MM, atol=2)

    def test_a_match_can_be_corrected_and_reset(self):
        self.add_visit(0)
        self.add_visit(1)
        user.select_item(self.ui.trackedLesionCombo, "A separate lesion")
        self.assertEqual(sorted(lesion.status for lesion in self.growth.lesions), ["new", "vanished"])
        user.click_button(self.ui.resetMatchesButton)
        self.assertEqual([lesion.status for lesion in self.growth.lesions], ["matched"])

    def test_a_lesion_that_is_declared_not_visible_has_vanished(self):
        self.add_visit(0)
        self.add_visit(1)
        self.select_role("lesion", "Not visible")
        self.assertEqual([lesion.status for lesion in self.growth.lesions], ["vanished"])
        self.assertRegex(self.get_panel_text(), r"Lesion 1 \(.*vanished\)")
        self.assertNotEqual(self.panel.result.findings.criteria[GROWTH_CRITERION].state, "present")

    def test_touching_lesions_stay_separate_when_carried_over_and_when_saved(self):
        cohort = self.panel.cohort.ui
        user.click_button(cohort.listButton, dialog_path=TEMP_DIRECTORY / "visits.csv")
        user.click_row(cohort.caseTable, 0, double=True)
        selection = self.session.selection
        self.volume = selection.main_volume
        self.segmentation = selection.segmentation
        (lesion_id,) = selection.roles["lesion"]
        mask = self.get_segment_mask(lesion_id)
        is_upper = np.arange(len(mask))[:, None, None] > mask.nonzero()[0].mean() + 1
        second_id = self.segmentation.GetSegmentation().AddEmptySegment("", "Cyst 2")
        self.set_segment_mask(mask & ~is_upper, lesion_id)
        self.set_segment_mask(mask & is_upper, second_id)
        selection.set_role("lesion", [lesion_id, second_id], self.segmentation)
        user.click_button(cohort.saveCaseButton)
        expected = [lesion.volume_ml for lesion in self.results.measurements.value.lesions]
        self.assertEqual(len(expected), 2)
        user.click_row(cohort.caseTable, 0, double=True)
        np.testing.assert_allclose(
            [lesion.volume_ml for lesion in self.results.measurements.value.lesions], expected
        )
        self.assertEqual(user.reveal_widget(self.ui.dateEdit).text, DATES[0])  # From the case list.
        user.click_button(self.ui.addVisitButton)
        user.select_node(self.panel.case.ui.venousSelector, self.volumes[1])
        user.click_button(self.ui.transferButton)
        self.extract()
        actual = [lesion.volume_ml for lesion in self.results.measurements.value.lesions]
        np.testing.assert_allclose(actual, expected, rtol=0.1)

    def test_one_button_measures_the_growth_of_a_case_list(self):
        ui = self.panel.cohort.ui
        user.click_button(ui.listButton, dialog_path=TEMP_DIRECTORY / "visits.csv")
        user.click_button(ui.growthButton)
        self.assertIn(
            "growth of 1 lesion in 1 patient. Grown beyond measurement noise: 1.", self.get_panel_text()
        )
        user.click_button(ui.growthReportButton)


class DicomSeries(PanelTestCase):
    """The two series of `panel_study.write_phases_of_two_studies`, in nodes as Add Data leaves them."""

    def load_series(self, phase):
        """Slicer may be built without a DICOM reader, so load the same voxels and attach the DICOM files."""
        volume = slicer.util.loadVolume(str(TEMP_DIRECTORY / f"{phase}.nrrd"))
        paths = sorted(map(str, (TEMP_DIRECTORY / phase).iterdir()))
        volume.GetStorageNode().ResetFileNameList()
        volume.GetStorageNode().SetFileName(paths[0])
        for path in paths:
            volume.GetStorageNode().AddFileName(path)
        user.wait_until_idle()
        return volume

    def test_the_scan_date_is_filled_in_and_a_typed_one_remains(self):
        date_edit = user.reveal_widget(self.panel.follow_up.ui.dateEdit)
        self.load_series("venous")
        self.assertEqual(date_edit.text, DATES[1])
        date_edit.selectAll()
        date_edit.insert("2020-01")
        self.session.refresh()
        self.assertEqual(date_edit.text, "2020-01")
        user.select_node(self.panel.case.ui.venousSelector, self.load_series("arterial"))
        self.assertEqual(date_edit.text, DATES[0])
        volume = slicer.util.loadVolume(str(TEMP_DIRECTORY / f"ct-{DATES[0]}.nrrd"))
        user.select_node(self.panel.case.ui.venousSelector, volume)
        self.assertEqual(date_edit.text, "")

    def test_phases_of_two_studies_are_rejected_until_the_user_says_that_they_belong_together(self):
        ui = self.panel.case.ui
        user.select_item(ui.protocolCombo, "aip-vs-pdac-attenuation")
        for phase in ("arterial", "venous"):
            self.load_series(phase)
        slicer.util.loadSegmentation(str(TEMP_DIRECTORY / f"{DATES[0]}.seg.nrrd"))
        user.wait_until_idle()
        self.assertFalse(ui.sameStudyCheck.isVisible())
        self.extract()
        self.assertIsNone(self.results.features.value)
        self.assertIn("'Phases belong to one examination'", self.panel.result.job_status.message)
        user.click_button(ui.sameStudyCheck)
        self.segmentation = self.session.selection.segmentation
        for phase in ("arterial", "venous"):
            self.volume = self.session.selection.volumes[phase]
            mask = self.get_segment_mask(self.session.selection.roles["lesion"][0])
            actual = self.results.features.value[f"{phase}_lesion_original_firstorder_Mean"]
            self.assertAlmostEqual(actual, slicer.util.arrayFromVolume(self.volume)[mask].mean(), delta=1)
