"""A whole study in the panel: from DICOM directories and spreadsheets to a validated model."""

import json
from pathlib import Path

import numpy as np
import qt
import slicer

from PancreasRadiomicsLib.cohort.feature_table import read_features
from PancreasRadiomicsLib.io.tables.table import read_table
from PancreasRadiomicsLib.modelling.serialization.model_file import load_model
from support import gui_actions as user
from support.panel_test_case import EBF, TEMP_DIRECTORY, PanelTestCase

IMAGE_DIRECTORY = TEMP_DIRECTORY / "internal"
OUTPUT_DIRECTORY = TEMP_DIRECTORY / "internal-results"


def read_ebf_by_case():
    features = read_features(OUTPUT_DIRECTORY / "features.csv")
    return dict(zip(features.case_ids, features.table.get_numbers(EBF), strict=True))


def read_metrics(directory_name):
    return json.loads((OUTPUT_DIRECTORY / directory_name / "metrics.json").read_text(encoding="utf-8"))


class Study(PanelTestCase):
    def test_from_directories_to_a_validated_model(self):
        self.extract_cohort()
        self.edit_listed_case()
        self.segment_missing_case()
        self.train_model()
        self.validate_model()
        self.recalibrate_model()
        self.clear_scene()
        self.train_from_feature_table()
        self.train_with_holdout_and_readers()
        self.reopen_directory()

    def test_no_table_is_replaced_without_consent_and_a_saved_list_is_read_again(self):
        ui = self.panel.cohort.ui
        directory = TEMP_DIRECTORY / "user"
        directory.mkdir()
        user_table = directory / "features.csv"
        user_table.write_text("case_id,note\nP001,the user's table", encoding="utf-8")
        rows = [
            f"{name},../internal/{name}/CT,../internal/{name}/segmentation.dcm\n" for name in ("P001", "P002")
        ]
        (directory / "list.csv").write_text(f"case_id,image,segmentation\n{rows[0]}", encoding="utf-8")
        user.click_button(ui.listButton, dialog_path=directory / "list.csv")
        user.click_button(ui.extractButton)
        self.assertEqual(read_features(directory / "list-results" / "features.csv").case_ids, ["P001"])
        user.enter_text(ui.outputPath, directory)
        for button, is_unchanged in ((qt.QMessageBox.No, True), (qt.QMessageBox.Yes, False)):
            with user.respond_to_message_boxes(button) as prompts:
                user.click_button(ui.extractButton)
            self.assertEqual(len(prompts), 1)
            self.assertEqual("the user's table" in user_table.read_text(encoding="utf-8"), is_unchanged)
        with (directory / "list.csv").open("a", encoding="utf-8") as file:
            file.write(rows[1])
        expected_cells = [["P001", "Listed"], ["P002", "Listed"]]
        user.wait_until(lambda: user.get_table_cells(ui.caseTable) == expected_cells, timeout_s=30)

    def extract_cohort(self):
        ui = self.panel.cohort.ui
        user.click_button(ui.extractButton)
        self.assertIn("No cases are selected", self.get_panel_text())
        (IMAGE_DIRECTORY / "P013" / "segmentation.dcm").unlink()
        user.click_button(ui.directoryButton, dialog_path=IMAGE_DIRECTORY)
        self.assertIn("Found 13 cases", self.get_panel_text())
        user.click_button(ui.syntheticCheck)
        user.click_button(ui.extractButton)
        self.assertIn("Measured 12 of 13 cases", self.get_panel_text())
        self.assertRegex(self.get_panel_text(), "P013: Failed: .* no segmentation")
        self.assertEqual(
            [status.startswith("Failed") for _, status in user.get_table_cells(ui.caseTable)],
            [False] * 12 + [True],
        )
        user.click_button(ui.stabilityButton)
        self.assertRegex(self.get_panel_text(), r"\d+ features are stable")
        user.click_button(ui.stabilityReportButton)

    def edit_listed_case(self):
        ui = self.panel.cohort.ui
        original_values = read_ebf_by_case()
        original_file = (IMAGE_DIRECTORY / "P002" / "segmentation.dcm").read_bytes()
        user.click_row(ui.caseTable, 0, double=True)
        user.click_row(ui.caseTable, 1, double=True)
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")), 1)
        self.assertAlmostEqual(self.results.features.value[EBF], original_values["P002"], places=12)
        user.click_button(self.panel.case.ui.editSegmentsButton)
        selection = self.session.selection
        centre_ras = selection.segmentation.GetSegmentCenterRAS(selection.roles["lesion"][0])
        user.paint_stroke(centre_ras, np.add(centre_ras, (25, 5, 0)))
        slicer.util.selectModule("PancreasRadiomics")
        user.click_button(ui.saveCaseButton)
        values = read_ebf_by_case()
        self.assertEqual(
            [key for key in values if key != "P013" and values[key] != original_values[key]], ["P002"]
        )
        self.assertAlmostEqual(values["P002"], self.results.features.value[EBF], places=12)
        self.assertIn("11 were up to date", self.get_panel_text())
        self.assertEqual((IMAGE_DIRECTORY / "P002" / "segmentation.dcm").read_bytes(), original_file)

    def segment_missing_case(self):
        """Paint a cyst, and no pancreas, in the case that has no segmentation."""
        ui = self.panel.cohort.ui
        user.click_row(ui.caseTable, 12, double=True)
        user.click_button(self.panel.case.ui.editSegmentsButton)
        segment_id = self.session.selection.segmentation.GetSegmentation().AddEmptySegment("", "Cyst")
        user.get_segment_editor().setCurrentSegmentID(segment_id)
        user.paint_stroke((0, 0, 1), (9, 0, 1), diameter_mm=16)
        slicer.util.selectModule("PancreasRadiomics")
        with user.respond_to_message_boxes(qt.QMessageBox.Yes) as prompts:
            user.click_row(ui.caseTable, 0, double=True)
        self.assertEqual(prompts, ["The segmentation of P013 was changed. Save it before loading P001?"])
        self.assertEqual(self.panel.result.ui.caseIdEdit.text, "P001")
        user.click_button(ui.extractButton)
        self.assertRegex(self.get_panel_text(), r"Measured 13 of 13 cases.* With empty features: \d+")
        self.assertTrue(user.get_table_cells(ui.caseTable)[0][1].startswith("Measured"))
        self.assertRegex(user.get_table_cells(ui.caseTable)[12][1], r"^Incomplete: 1\d\d features empty")

    def train_model(self):
        section = self.panel.training
        ui = section.ui
        user.enter_text(ui.tablePath, TEMP_DIRECTORY / "internal.xlsx")
        self.assertEqual(
            user.get_item_texts(ui.outcomeCombo), ["Select...", "Age", "Sex", "Pathology", "Centre", "Reader"]
        )
        user.select_item(ui.outcomeCombo, "Pathology")
        user.check_item(ui.positiveCombo, "high risk")
        user.check_item(ui.predictorsCombo, "Age")
        user.click_button(ui.trainButton)
        self.assertIn("6 for 'Folds' under Advanced", section.job_status.message)  # The paper uses ten.
        user.select_item(ui.recipeCombo, "logistic")
        user.enter_text(ui.foldsSpin, "3")
        user.enter_text(ui.repeatsSpin, "1")
        user.click_button(ui.trainButton)
        self.assertIsNone(section.job_status.error)
        metrics = read_metrics("model-1")
        self.assertEqual(metrics["settings"]["folds"], 3)
        self.assertIn(f"This model {metrics['auc']:.2f}", user.get_visible_text(ui.evaluationContainer))
        self.assertTrue(section.evaluation_view.roc_chart.isVisible())
        self.assertEqual(section.evaluation_view.roc_chart.series[0].y[-1], 1)
        self.assertIn("P013", " ".join([*metrics["notes"], *metrics["warnings"]]))
        user.enter_text(self.panel.result.findings.fields["Age"].edit, "70,5")
        self.assertEqual(self.session.state.settings.clinical_values, {"Age": "70.5"})
        self.assertEqual(self.results.prediction.value.missing, ())
        self.assertIn("Synthetic", self.panel.result.summary.ui.sourceLabel.text)
        user.click_button(ui.reportButton)

    def validate_model(self):
        ui = self.panel.validation.ui
        user.enter_text(ui.casesEdit, TEMP_DIRECTORY / "external" / "scans")
        user.enter_text(ui.tablePath, TEMP_DIRECTORY / "external" / "clinical.xlsx")
        self.assertIn("'ID column'", self.get_panel_text())
        user.enter_text(ui.idColumnEdit, "MRN")
        user.select_item(ui.outcomeCombo, "Risk")
        classes = user.get_item_texts(ui.positiveCombo)
        self.assertEqual([name.lower() for name in classes], ["high", "low"])
        user.check_item(ui.positiveCombo, classes[0])
        user.click_button(ui.validateButton)
        self.assertIsNone(self.panel.validation.job_status.error)
        metrics = read_metrics("validation-1")
        self.assertIn(f"Validation AUC {metrics['auc']:.3f}", self.get_panel_text())
        self.assertEqual(metrics["cases"], 10)
        user.click_button(ui.reportButton)
        user.click_button(ui.scoreButton)
        self.assertIn("Scored 10 of 10 cases, in predictions-1.csv", self.get_panel_text())
        scored = read_table(OUTPUT_DIRECTORY / "predictions-1.csv")
        validated = read_table(OUTPUT_DIRECTORY / "validation-1" / "predictions.csv")
        np.testing.assert_allclose(
            scored.get_numbers("p_high risk"), validated.get_numbers("p_high risk"), rtol=1e-9
        )

    def recalibrate_model(self):
        ui = self.panel.validation.ui
        user.click_button(ui.recalibrateCheck)
        user.click_button(ui.validateButton)
        self.assertIn("The recalibrated model is now listed under Case", self.get_panel_text())
        self.assertIn("validation-2 (internal-results)", user.get_item_texts(self.panel.case.ui.modelCombo))
        self.assertEqual(read_metrics("validation-2")["auc"], read_metrics("validation-1")["auc"])
        original, recalibrated = (
            load_model(OUTPUT_DIRECTORY / name / "model.json") for name in ("model-1", "validation-2")
        )
        self.assertNotEqual(recalibrated.parameters, original.parameters)

    def train_with_holdout_and_readers(self):
        section = self.panel.training
        ui = section.ui
        user.select_item(ui.holdoutCombo, "Centre")
        user.check_item(ui.holdoutValuesCombo, "south")
        user.check_item(ui.readersCombo, "Reader")
        user.click_button(ui.trainButton)
        self.assertIsNone(section.job_status.error)
        report_path = Path(self.session.state.settings.training_report_path)
        metrics = json.loads(report_path.with_name("metrics.json").read_text(encoding="utf-8"))
        self.assertEqual((metrics["cases"], metrics["holdout"]["cases"]), (10, 2))  # P013 lacks features.
        self.assertEqual(metrics["readers"]["Reader"]["accuracy"], 0.8)  # Wrong on P005 and P010.
        text = user.get_visible_text(ui.evaluationContainer)
        self.assertIn(f"Hold-out set {metrics['holdout']['auc']:.2f}", text)
        self.assertRegex(text, r"Reader\b")

    def clear_scene(self):
        slicer.mrmlScene.Clear()
        user.wait_until_idle()
        self.assertEqual(len(user.get_table_cells(self.panel.cohort.ui.caseTable)), 13)
        self.assertEqual(self.session.selection.model_name, str(OUTPUT_DIRECTORY / "model-1" / "model.json"))
        self.assertEqual(self.session.state.settings.clinical_values, {})

    def train_from_feature_table(self):
        user.click_button(self.panel.cohort.ui.listButton, dialog_path=OUTPUT_DIRECTORY / "features.csv")
        self.assertFalse(self.panel.cohort.ui.extractButton.enabled)
        user.click_button(self.panel.training.ui.trainButton)
        self.assertIn("Cross-validated AUC", self.get_panel_text())
        self.assertEqual(len(list(TEMP_DIRECTORY.rglob("model.json"))), 3)

    def reopen_directory(self):
        """Selecting the same directory again continues with the edited case list."""
        with user.respond_to_message_boxes(qt.QMessageBox.Yes):
            user.click_button(self.panel.cohort.ui.directoryButton, dialog_path=IMAGE_DIRECTORY)
        user.click_button(self.panel.cohort.ui.extractButton)
        self.assertIn("Measured 13 of 13 cases (13 were up to date)", self.get_panel_text())
