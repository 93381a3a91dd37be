"""Selecting one patient's nodes, roles, protocol and model, and the feature table."""

import numpy as np
import qt
import slicer

from PancreasRadiomicsLib.cohort.feature_table import read_features
from PancreasRadiomicsLib.modelling.serialization.model_file import (
    Model,
    list_bundled_models,
    load_model,
    save_model,
)
from PancreasRadiomicsLib.protocol.loading import list_bundled_protocols, load_protocol
from PancreasRadiomicsLib.protocol.titles import get_column_title
from support import gui_actions as user
from support.panel_test_case import DIAMETER, EBF, TEMP_DIRECTORY, PanelTestCase

MARKUP = "<b>bold</b> & <img src=x>"


class Selection(PanelTestCase):
    def test_every_bundled_protocol_and_model_gives_a_result_under_its_title(self):
        self.load_sample()
        ui = self.panel.case.ui
        for name in list_bundled_protocols():
            user.select_item(ui.protocolCombo, load_protocol(name).display_title)
            self.assertEqual(list(self.results.features.value), list(load_protocol(name).columns), name)
            self.assertIn(name, ui.protocolCombo.toolTip)
        for name in list_bundled_models():
            card = load_model(name).card
            user.select_item(ui.modelCombo, card.display_title)
            if not load_model(name).feature_inputs:
                self.set_finding(load_model(name).clinical_inputs[0].name, "yes")
            self.assertIn(" ".join(card.derived_from.split()), self.get_panel_text())
            self.assertNotIn(name, user.get_item_texts(ui.modelCombo))

    def test_errors_name_the_control_to_fill(self):
        self.extract()
        self.assertIn("No segmentation is selected: select one under Case", self.get_panel_text())
        self.load_sample(extract=False)
        user.select_item(self.panel.case.ui.protocolCombo, "ipmn-risk")
        self.segmentation.GetSegmentation().GetSegment("lesion").SetName("Segment_9")
        self.segmentation.GetSegmentation().GetSegment("lesion").RemoveTag("TerminologyEntry")
        user.wait_until_idle()
        self.select_role("lesion", "Not segmented")
        self.extract()
        self.assertIn("requires the lesion: select it under Segments", self.get_panel_text())
        self.assertEqual(self.get_feature_rows(), [])
        self.select_role("lesion", "Segment_9")
        self.assertNotIn("requires the lesion", self.get_panel_text())
        self.assertGreater(self.results.features.value[EBF], 0)

    def test_an_8_bit_image_is_not_taken_for_a_mask(self):
        slicer.util.addVolumeFromArray(np.random.default_rng(0).integers(0, 256, (1, 200, 200), "uint8"))
        self.extract()
        self.assertIn("is an image, not a mask", self.get_panel_text())
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLSegmentationNode"), [])

    def test_two_segments_named_for_the_duct_require_a_choice(self):
        self.load_sample(extract=False)
        self.segmentation.GetSegmentation().GetSegment("bile_duct").SetName("main duct")
        self.segmentation.GetSegmentation().GetSegment("bile_duct").RemoveTag("TerminologyEntry")
        self.session.update_settings(roles={})
        self.extract()
        self.assertIn("Several segments could be the main duct", self.get_panel_text())
        self.assertFalse(self.panel.case.ui.rolesGroup.collapsed)
        self.select_role("duct", "Pancreatic duct")
        self.assertAlmostEqual(
            self.results.measurements.value["duct_original_tube_MaximumCalibre"], 4, delta=0.5
        )

    def test_findings_never_reach_another_ct_and_return_with_their_own(self):
        self.load_sample()
        self.set_finding("jaundice", "yes")
        self.assertEqual(self.get_headline(), "High-risk stigmata")
        other_volume = slicer.modules.volumes.logic().CloneVolume(self.volume, "another patient")
        user.select_node(self.panel.case.ui.venousSelector, other_volume)
        self.assertTrue(self.panel.result.findings.fields["jaundice"].buttons[""].checked)
        self.assertEqual((self.panel.result.ui.caseIdEdit.text, self.get_headline()), ("", ""))
        self.assertEqual(self.get_feature_rows(), [])
        self.assertIs(self.get_background_volume(), other_volume)
        user.select_node(self.panel.case.ui.venousSelector, self.volume)
        self.assertEqual(self.get_headline(), "High-risk stigmata")

    def test_another_patients_segmentation_selects_its_own_ct(self):
        self.load_sample()
        other_case = self.session.logic.loadSample()
        other_case.segmentation.SetReferenceImageGeometryParameterFromVolumeNode(other_case.image["venous"])
        user.wait_until_idle()
        user.select_node(self.panel.case.ui.segmentationSelector, other_case.segmentation)
        self.assertEqual(self.session.selection.volumes, {"venous": other_case.image["venous"]})
        self.assertIs(self.get_background_volume(), other_case.image["venous"])

    def test_a_warning_appears_when_the_views_show_another_volume(self):
        self.load_sample()
        slicer.util.setSliceViewerLayers(
            background=slicer.modules.volumes.logic().CloneVolume(self.volume, "other")
        )
        user.wait_until_idle()
        self.assertIn(
            "The views show 'other', but 'Synthetic phantom venous' is measured", self.get_panel_text()
        )
        user.click_button(self.panel.result.ui.showVolumeButton)
        self.assertIs(self.get_background_volume(), self.volume)
        self.assertNotIn("The views show", self.get_panel_text())

    def test_one_button_adds_the_missing_segments_and_an_empty_one_is_not_size_zero(self):
        self.load_sample()
        self.segmentation.RemoveSegment("duct")
        user.wait_until_idle()
        user.click_button(self.panel.case.ui.addSegmentsButton)
        self.assertIn("Added empty segments: main duct.", self.get_panel_text())
        self.assertEqual(self.segmentation.GetSegmentation().GetNumberOfSegments(), 5)
        self.assertEqual(self.panel.result.findings.criteria["main duct of 10 mm or more"].state, "unknown")

    def test_without_totalsegmentator_the_button_says_how_to_get_it(self):
        self.load_sample(extract=False)
        user.click_button(self.panel.case.ui.pancreasButton)
        self.assertIn("Extensions Manager", self.panel.case.job_status.message)

    def test_an_edited_protocol_is_used_and_saved_as_a_file_for_batch_runs(self):
        self.load_sample()
        original_ebf = self.results.features.value[EBF]
        user.click_button(self.panel.case.ui.editProtocolButton)
        dialog = self.panel.case.protocol_dialog.ui
        dialog.boundarySpin.value = 5
        items = map(dialog.classList.item, range(dialog.classList.count))
        next(item for item in items if item.data(qt.Qt.UserRole) == "glrlm").setCheckState(qt.Qt.Checked)
        dialog.tabs.currentIndex = 1
        text = dialog.textEdit.plainText
        dialog.textEdit.plainText = text.replace("bin_width", "binwidth")
        self.assertIn("did you mean 'bin_width'", dialog.statusLabel.text)
        self.assertFalse(dialog.buttons.button(qt.QDialogButtonBox.Ok).enabled)
        dialog.textEdit.plainText = text
        user.click_button(dialog.saveButton, dialog_path=TEMP_DIRECTORY / "custom.json")
        user.click_button(dialog.buttons.button(qt.QDialogButtonBox.Ok))
        expected = self.session.logic.extract(self.volume, self.segmentation, TEMP_DIRECTORY / "custom.json")
        self.assertEqual(dict(self.results.features.value), dict(expected))
        self.assertIn("lesion_original_glrlm_RunEntropy", expected)
        self.assertNotEqual(expected[EBF], original_ebf)
        self.assertEqual(self.panel.case.ui.protocolCombo.currentText, "ipmn-risk-edited (custom)")

    def test_a_pyradiomics_file_measures_the_selected_region(self):
        self.load_sample()
        path = TEMP_DIRECTORY / "params.yaml"
        path.write_text("featureClass:\n  firstorder: [Mean]\n", encoding="utf-8")
        user.select_item(self.panel.case.ui.protocolCombo, "Open a protocol file...", dialog_path=path)
        self.select_role("roi", "Lesion")
        expected = slicer.util.arrayFromVolume(self.volume)[self.get_segment_mask()].mean()
        self.assertAlmostEqual(self.results.features.value["roi_original_firstorder_Mean"], expected)

    def test_markup_in_a_model_file_is_displayed_as_text(self):
        self.load_sample()
        data = load_model("ipmn-clinical").to_dict()
        data["card"] |= {"title": MARKUP, "derived_from": MARKUP}
        data["inputs"][0] |= {"label": MARKUP, "description": MARKUP}
        path = TEMP_DIRECTORY / "markup.json"
        save_model(Model.from_dict(data), path)
        user.select_item(self.panel.case.ui.modelCombo, "Open a model file...", dialog_path=path)
        self.set_finding(data["inputs"][0]["name"], "yes")
        field = self.panel.result.findings.fields[data["inputs"][0]["name"]].widget
        self.assertIn(MARKUP, qt.QTextDocumentFragment.fromHtml(field.toolTip).toPlainText())
        details = self.panel.model_details.ui
        self.assertIn(MARKUP, user.reveal_widget(details.cardBrowser).toPlainText())
        self.assertIn(f"{MARKUP} (yes)", user.get_visible_text(details.results))
        for label in self.panel.widget.findChildren(qt.QLabel):
            self.assertTrue(MARKUP not in label.text or label.textFormat == qt.Qt.PlainText, label.name)

    def test_a_damaged_model_file_gives_a_message_and_no_score(self):
        self.load_sample()
        path = TEMP_DIRECTORY / "damaged.json"
        path.write_text("{", encoding="utf-8")
        user.select_item(self.panel.case.ui.modelCombo, "Open a model file...", dialog_path=path)
        self.assertEqual(self.get_headline(), "No score")
        self.assertIn("damaged.json", self.get_panel_text())
        self.assertNotIn("Kyoto", self.get_panel_text())


class FeatureTable(PanelTestCase):
    def test_it_shows_the_consoles_values_and_exports_them_with_the_result(self):
        self.load_sample()
        expected = self.session.logic.extract(self.volume, self.segmentation, "ipmn-risk")
        rows = self.get_feature_rows()
        self.assertEqual([title for title, _ in rows], list(map(get_column_title, expected)))
        np.testing.assert_allclose(
            [float(text.split()[0]) for _, text in rows], list(expected.values()), rtol=1e-3
        )
        self.assertEqual(self.results.measurements.value[EBF], expected[EBF])
        user.enter_text(self.panel.result.ui.caseIdEdit, "007")
        user.click_button(self.panel.features.ui.exportButton, dialog_path=TEMP_DIRECTORY / "exported")
        table = read_features(TEMP_DIRECTORY / "exported.csv").table
        self.assertEqual(table.get_identifiers(), ["007"])
        self.assertEqual([table.get_numbers(name)[0] for name in expected], list(expected.values()))
        self.assertEqual(
            table.get_numbers("lesion_diameter_3d_mm")[0], self.results.measurements.value[DIAMETER]
        )
        self.assertEqual(table.get_text("prediction"), [self.results.prediction.value.call])

    def test_search_matches_identifiers_titles_and_definitions(self):
        self.load_sample()
        section = self.panel.features
        user.enter_text(section.ui.searchBox, "flccf LESION")
        self.assertEqual(
            section.table_model.keys, ["lesion_original_rif_FLCCF", "lesion_original_rif3d_FLCCF"]
        )
        tooltip = section.table_model.data(section.table_model.index(0, 0), qt.Qt.ToolTipRole)
        self.assertIn("lesion_original_rif_FLCCF", tooltip)
        user.enter_text(section.ui.searchBox, "eccentricity")
        self.assertEqual({key.rpartition("_")[2] for key in section.table_model.keys}, {"AWE"})

    def test_an_undefined_feature_shows_its_reason_and_no_title_is_clipped(self):
        self.load_sample()
        self.segmentation.RemoveSegment("pancreas")
        user.wait_until_idle()
        self.assertIn("Features without a value: 158 of 317", self.get_panel_text())
        view = self.panel.features.ui.featureTable
        user.enter_text(self.panel.features.ui.searchBox, "parenchyma")
        title, value = self.get_feature_rows()[0]
        self.assertEqual(value, "undefined")
        self.assertIn(self.results.features.value.reasons["parenchyma_original_rifdark_EBF"], title)
        required_size = view.fontMetrics().boundingRect(
            0, 0, view.columnWidth(0), 0, qt.Qt.TextWordWrap, title
        )
        self.assertGreaterEqual(view.rowHeight(0), required_size.height())

    def test_the_table_node_holds_full_precision_and_sorts_by_value(self):
        self.load_sample()
        user.click_button(self.panel.features.ui.tableButton)
        (node,) = slicer.util.getNodesByClass("vtkMRMLTableNode")
        features = self.results.features.value
        identifiers = [node.GetCellText(row, 3) for row in range(node.GetNumberOfRows())]
        self.assertIn(DIAMETER, identifiers)
        values = slicer.util.arrayFromTableColumn(node, "Value")
        np.testing.assert_array_equal(
            [values[identifiers.index(name)] for name in features], list(features.values())
        )
        view = slicer.app.layoutManager().tableWidget(0).tableView()
        for is_descending in (False, True):
            view.horizontalHeader().sectionClicked(1)
            displayed = [float(row[1]) for row in user.get_table_cells(view)]
            np.testing.assert_array_equal(displayed, sorted(displayed, reverse=is_descending))
        self.assertEqual(node.GetCellText(0, 0), "Gland: volume")
        view.selectRow(0)
        view.copySelection()
        self.assertIn(user.get_table_cells(view)[0][0], slicer.app.clipboard().text())

    def test_the_table_of_a_reopened_scene_sorts(self):
        self.load_sample()
        user.click_button(self.panel.features.ui.tableButton)
        slicer.util.saveScene(str(TEMP_DIRECTORY / "table.mrb"))
        slicer.mrmlScene.Clear()
        slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
        slicer.util.loadScene(str(TEMP_DIRECTORY / "table.mrb"))
        user.wait_until_idle()
        view = slicer.app.layoutManager().tableWidget(0).tableView()
        view.horizontalHeader().sectionClicked(1)
        displayed = [float(row[1]) for row in user.get_table_cells(view)]
        self.assertGreater(len(displayed), 300)
        np.testing.assert_array_equal(displayed, sorted(displayed))


class Layout(PanelTestCase):
    def test_text_that_grows_after_a_visit_to_another_module_is_not_clipped(self):
        self.load_sample()
        slicer.util.selectModule("Data")
        user.open_panel((1000, 700))
        user.wait_until_idle()
        original_height = self.panel.widget.height
        self.panel.case.job_status.show_message("A long sentence, which wraps in the dock. " * 40)
        user.wait_until_laid_out(self.panel.widget)
        self.panel.case.job_status.show_message("")
        user.wait_until(lambda: self.panel.widget.height == original_height, timeout_s=30)

    def test_the_panel_fits_a_narrow_dock_with_every_group_expanded(self):
        self.load_sample()
        for section in self.panel.sections:
            for widget in vars(section.ui).values():
                if widget.className().startswith("ctkCollapsible"):
                    widget.collapsed = False
        user.wait_until_idle()
        widget = self.panel.widget
        widths = {
            section.widget.name: section.widget.minimumSizeHint.width() for section in self.panel.sections
        }
        self.assertLessEqual(widget.minimumSizeHint.width(), widget.minimumWidth, widths)
        self.assertLess(widget.parent().sizeHint.width(), 1.1 * widget.minimumWidth)

    def test_regions_filters_perturbations_and_checks_are_listed_by_title(self):
        self.load_sample()
        user.select_item(self.panel.case.ui.protocolCombo, "whole-pancreas")
        user.click_button(self.panel.stability.ui.runButton)
        texts = [row[0] for row in user.get_table_cells(self.panel.stability.ui.familyTable)]
        for combo in (self.panel.stability.ui.variantCombo, self.panel.cohort.ui.allowCombo):
            texts += [text.partition(":")[0] for text in user.get_item_texts(combo)]
        user.click_button(self.panel.case.ui.editProtocolButton)
        dialog = self.panel.case.protocol_dialog
        for widget in (dialog.ui.regionList, dialog.ui.filterList):
            texts += [widget.item(row).text() for row in range(widget.count)]
        dialog.widget.reject()
        self.assertLessEqual({"Bile duct", "Lesion rim 5 mm", "Rotation", "Labels swapped"}, set(texts))
        self.assertEqual([text for text in texts if "_" in text or not text[0].isupper()], [])

    def test_the_model_and_protocol_selectors_appear_once(self):
        names = [combo.name for combo in self.panel.widget.findChildren(qt.QComboBox)]
        self.assertEqual([names.count("modelCombo"), names.count("protocolCombo")], [1, 1])
