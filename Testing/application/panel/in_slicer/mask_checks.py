"""Cases whose pancreas and cyst are separate files. P003 has an implausibly thin gland, and P004 no cyst."""

import slicer

from PancreasRadiomicsLib.cohort.case_list import read_case_list
from PancreasRadiomicsLib.cohort.feature_table import read_features
from support import gui_actions as user
from support.panel_test_case import EBF, TEMP_DIRECTORY, PanelTestCase

PARENCHYMA_EBF = "parenchyma_original_rifdark_EBF"


class SeparateMasks(PanelTestCase):
    def extract_cohort(self, name):
        user.click_button(self.panel.cohort.ui.directoryButton, dialog_path=TEMP_DIRECTORY / name)
        user.click_button(self.panel.cohort.ui.extractButton)
        return read_features(TEMP_DIRECTORY / f"{name}-results" / "features.csv").table

    def assert_matches_first_row(self, table):
        for column in (EBF, PARENCHYMA_EBF):
            self.assertAlmostEqual(
                self.results.features.value[column], table.get_numbers(column)[0], places=12
            )

    def test_they_are_measured_together_from_the_list_and_from_the_scene(self):
        table = self.extract_cohort("cases")
        status = dict(user.get_table_cells(self.panel.cohort.ui.caseTable))["P004"]
        self.assertTrue(status.startswith("Failed"), status)
        self.assertNotRegex(status, r"\b1 for 'Lesion'|--|roles=")
        user.click_row(self.panel.cohort.ui.caseTable, 0, double=True)
        self.assert_matches_first_row(table)
        for load_mask in (slicer.util.loadSegmentation, slicer.util.loadVolume):
            slicer.mrmlScene.Clear()
            slicer.util.loadVolume(str(TEMP_DIRECTORY / "cases" / "P001" / "ct.nrrd"))
            for name in ("pancreas.nrrd", "cyst.nrrd"):
                load_mask(str(TEMP_DIRECTORY / "cases" / "P001" / name))
                user.wait_until_idle()
            self.extract()
            self.assertEqual(len(self.session.selection.segmentations), 2)
            self.assert_matches_first_row(table)
        self.assertEqual(
            len(user.get_table_cells(self.panel.cohort.ui.caseTable)), 4
        )  # The cohort outlives the scene.

    def test_the_review_starts_with_a_flagged_case_and_its_decisions_reach_the_run(self):
        ui = self.panel.cohort.ui
        review = self.panel.cohort.review
        self.assertFalse(user.press_shortcut("A"))
        user.click_button(ui.directoryButton, dialog_path=TEMP_DIRECTORY / "to-review")
        user.click_button(ui.reviewButton)
        self.assertEqual(set(list(review.cases)[:2]), {"P003", "P004"})
        self.assertIn(review.current_case.messages[0], self.get_panel_text())
        for key in "RRNE":
            self.assertTrue(user.press_shortcut(key))
        self.assertFalse(user.press_shortcut("A"))  # The keys are free again in the Segment Editor.
        edited_id = review.current_case.case_id
        selection = self.session.selection
        right, anterior, superior = selection.get_role_segmentation("lesion").GetSegmentCenterRAS(
            selection.roles["lesion"][0]
        )
        user.paint_stroke((right, anterior, superior), (right + 25, anterior + 5, superior))
        slicer.util.selectModule("PancreasRadiomics")
        user.wait_until_idle()
        edited_ebf = self.results.features.value[EBF]
        user.press_shortcut("A")
        entries = read_case_list(self.session.state.settings.case_list_path)
        decisions = {entry.case_id: entry.review for entry in entries if entry.review}
        self.assertEqual(decisions, {"P003": "rejected", "P004": "rejected", edited_id: "accepted"})
        user.click_button(ui.extractButton)
        self.assertIn("Measured 2 of 4 cases. Excluded at mask review: 2.", self.get_panel_text())
        table = read_features(TEMP_DIRECTORY / "to-review-results" / "features.csv").table
        self.assertAlmostEqual(
            table.get_numbers(EBF)[table.get_identifiers().index(edited_id)], edited_ebf, places=12
        )
