"""Two real studies of one patient, 49 days apart, with a sphere in the pancreatic head at baseline."""

from datetime import date

import numpy as np

from PancreasRadiomicsPanel.views.slice_views import convert_lps_to_ras
from support import gui_actions as user
from support.panel_test_case import TEMP_DIRECTORY, PanelTestCase

#: The centre of the head at follow-up, model-labelled on the images.
HEAD_CENTRE_MM = (-3, -33, -249)


class RealFollowUp(PanelTestCase):
    def test_the_sphere_is_carried_to_the_head_and_shows_no_growth(self):
        cohort = self.panel.cohort.ui
        ui = self.panel.follow_up.ui
        user.click_button(cohort.listButton, dialog_path=TEMP_DIRECTORY / "visits.csv")
        user.click_row(cohort.caseTable, 0, double=True)
        user.click_button(ui.addVisitButton)
        user.click_row(cohort.caseTable, 1, double=True)
        user.click_button(ui.transferButton)
        user.click_button(ui.addVisitButton)
        self.assertEqual(self.panel.result.ui.caseIdEdit.text, "second")
        visits = self.session.follow_up.list_visits()
        first_date, second_date = (date.fromisoformat(visit.settings.scan_date) for visit in visits)
        self.assertEqual((second_date - first_date).days, 49)
        selection = self.session.selection
        centre_ras = selection.segmentation.GetSegmentCenterRAS(selection.roles["lesion"][0])
        self.assertLess(np.linalg.norm(np.subtract(centre_ras, convert_lps_to_ras(HEAD_CENTRE_MM))), 8)
        (lesion,) = self.session.follow_up.growth.current_value.lesions
        self.assertEqual((lesion.status, lesion.diameter.trend), ("matched", "within noise"))
