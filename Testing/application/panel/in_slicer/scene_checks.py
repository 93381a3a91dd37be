"""The panel while scenes are saved, loaded and closed, nodes are deleted, and the module is reloaded."""

import json
import os
import signal
from dataclasses import fields
from pathlib import Path

import slicer

from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsBackend.worker_pool import get_shared_pool
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsPanel.state.parameter_node import FORMAT_VERSION
from PancreasRadiomicsPanel.state.settings import STORED_KEYS, PanelSettings, serialize_settings
from support import gui_actions as user
from support.panel_test_case import TEMP_DIRECTORY, PanelTestCase

VERSION_1_SCENE = Path(__file__).with_name("scene-version-1.mrml")
FEATURE_COUNT = len(load_protocol("ipmn-risk").columns)


class SavedScenes(PanelTestCase):
    def reopen_scene(self):
        self.assertTrue(slicer.util.saveScene(str(TEMP_DIRECTORY / "scene.mrb")))
        slicer.mrmlScene.Clear()
        user.wait_until_idle()
        self.assertIsNone(self.panel.case.ui.segmentationSelector.currentNode())
        self.assertIsNone(self.results.features.value)
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "takes the first ID")
        slicer.util.loadScene(str(TEMP_DIRECTORY / "scene.mrb"))
        user.wait_until_idle()

    def assert_contains(self, actual, stored):
        """Assert that `actual` has everything in the JSON data `stored`. It may have further keys."""
        if isinstance(stored, dict):
            for key, value in stored.items():
                self.assert_contains(actual[key], value)
        elif isinstance(stored, list):
            for actual_item, stored_item in zip(actual, stored, strict=True):
                self.assert_contains(actual_item, stored_item)
        else:
            self.assertEqual(actual, stored)

    def test_every_setting_has_its_own_stored_key(self):
        self.assertEqual(STORED_KEYS.keys(), {field.name for field in fields(PanelSettings)})
        self.assertEqual(len(set(STORED_KEYS.values())), len(STORED_KEYS))

    def test_a_saved_scene_reopens_as_it_was(self):
        self.load_sample()
        self.select_role("bile_duct", "Not visible")
        self.set_finding("pancreatitis", "yes")
        user.enter_text(self.panel.result.ui.caseIdEdit, 'é "7" <&>; 100%25')
        user.enter_text(self.panel.features.ui.searchBox, "rif")
        user.click_button(self.panel.stability.ui.runButton)
        user.click_button(self.panel.model_details.ui.rangeButton)
        user.select_item(self.panel.features.ui.overlayCombo, "Lesion, bright pixels")

        def get_displayed_state():
            stability_cells = user.get_table_cells(self.panel.stability.ui.familyTable)
            return (
                self.get_panel_text(),
                self.session.state.settings,
                self.get_feature_rows(),
                stability_cells,
            )

        expected = get_displayed_state()
        self.assertIn("perturbations, the call", expected[0])
        self.reopen_scene()
        self.assertEqual(get_displayed_state(), expected)
        self.assertEqual(
            self.panel.case.ui.venousSelector.currentNode().GetName(), "Synthetic phantom venous"
        )
        self.assertEqual(len(self.session.views.get_nodes()), 1)
        user.click_button(self.panel.remove_overlays_button)
        self.assertEqual(self.session.views.get_nodes(), [])
        self.assertTrue(self.session.selection.segmentation.GetDisplayNode().GetVisibility2DFill())

    def test_a_version_1_scene_opens_with_all_settings_and_results(self):
        # The file holds no voxels, so the module stays in the background, where it measures nothing.
        slicer.util.selectModule("Data")
        slicer.util.loadScene(str(VERSION_1_SCENE))
        user.wait_until_idle()
        state = self.session.state
        stored = {name: state.read_json(name) for name in state.node.GetParameterNames()}
        self.assertEqual((state.load_error, stored["FormatVersion"]), ("", 1))
        migrated_settings = stored["Settings"] | {"positive": [], "external_positive": []}
        self.assert_contains(serialize_settings(state.settings), migrated_settings)
        self.assertEqual(
            (state.settings.case_id, state.settings.clinical_values), ("é 007", {"jaundice": "yes"})
        )
        selection = self.session.selection
        self.assertEqual(selection.protocol.name, "small")
        self.assertEqual(
            (selection.volumes["venous"].GetName(), selection.segmentation.GetName()), ("CT", "Outlines")
        )
        self.assert_contains(self.results.features.value.to_dict(), stored["Features"]["result"])
        self.assert_contains(self.results.measurements.value.to_dict(), stored["Measurements"]["result"])
        self.assert_contains(self.results.stability.to_dict(), stored["Stability"]["result"])
        prediction = self.results.prediction.value
        self.assert_contains(prediction.to_dict() | {"refusal": prediction.refusal}, stored["Prediction"])

    def test_a_newer_scene_is_reported_and_left_unchanged(self):
        self.load_sample()
        node = self.session.logic.getParameterNode()
        newer_version = str(FORMAT_VERSION + 1)
        node.SetParameter("FormatVersion", newer_version)
        stored_settings = node.GetParameter("Settings")
        self.reopen_scene()
        self.assertIn("newer release: update PancreasRadiomics", self.get_panel_text())
        user.select_node(self.panel.case.ui.venousSelector, slicer.util.getNode("Synthetic phantom venous"))
        user.select_node(
            self.panel.case.ui.segmentationSelector, slicer.util.getNode("Synthetic*segmentation")
        )
        self.extract()
        self.assertEqual(len(self.results.features.value), FEATURE_COUNT)
        node = self.session.logic.getParameterNode()
        self.assertEqual(node.GetParameter("FormatVersion"), newer_version)
        self.assertEqual(node.GetParameter("Settings"), stored_settings)

    def test_damaged_settings_and_results_give_a_message(self):
        self.load_sample()
        user.click_button(self.panel.stability.ui.runButton)
        node = self.session.logic.getParameterNode()
        parameters = {name: node.GetParameter(name) for name in node.GetParameterNames()}
        features = json.loads(parameters["Features"])
        features["result"]["numbers"] = {"a": "b"}
        corruptions = [
            (name, text)
            for name, value in parameters.items()
            for text in (value[:-3] + "x", "[1]", '{"a": 1}')
        ]
        corruptions += [("Settings", json.dumps({"protocol": value})) for value in ("", "nonsense", 7)]
        corruptions.append(("Features", json.dumps(features)))
        for name, text in corruptions:
            for key, value in (parameters | {name: text}).items():
                node.SetParameter(key, value)
            slicer.mrmlScene.StartState(slicer.mrmlScene.ImportState)
            slicer.mrmlScene.EndState(slicer.mrmlScene.ImportState)
            self.session.refresh()
            self.assertIn("This scene's", self.panel.case.ui.loadErrorLabel.text, (name, text[-40:]))
        self.extract()
        self.assertEqual(len(self.results.features.value), FEATURE_COUNT)


class Interruptions(PanelTestCase):
    def start_stability_run(self):
        user.click_button(self.panel.stability.ui.runButton, wait=False)

    def test_deleting_the_ct_cancels_the_run_and_selects_no_other_ct(self):
        self.load_sample()
        self.start_stability_run()
        slicer.mrmlScene.RemoveNode(self.volume)
        user.process_events()
        self.assertEqual(Job.active_jobs, [])
        self.assertIsNone(self.panel.case.ui.venousSelector.currentNode())
        self.assertEqual(self.get_feature_rows(), [])

    def test_a_terminated_worker_is_reported_and_the_next_job_works(self):
        self.load_sample()
        user.select_item(self.panel.case.ui.protocolCombo, "whole-pancreas")
        self.start_stability_run()
        progress_calls = []
        self.panel.stability.job_status.job.connect(
            progress=lambda *arguments: progress_calls.append(arguments)
        )
        user.wait_until(lambda: progress_calls, step_ms=1)
        with self.assertLogs("PancreasRadiomics", "WARNING"):
            for worker in get_shared_pool().workers:
                os.kill(worker.pid, signal.SIGTERM)
            user.wait_until_idle()
        self.assertIn("The worker process", self.get_panel_text())
        self.extract()
        self.assertEqual(len(self.results.features.value), 924)

    def test_closing_the_scene_cancels_the_run_and_clears_the_patient(self):
        for section in (self.panel.features, self.panel.stability):
            section.widget.collapsed = False
        user.wait_until_idle()
        empty_text = self.get_panel_text()
        self.load_sample()
        user.select_item(self.panel.features.ui.overlayCombo, "Lesion, bright pixels")
        self.start_stability_run()
        slicer.mrmlScene.Clear()
        user.process_events()
        self.assertEqual((Job.active_jobs, self.get_panel_text()), ([], empty_text))

    def test_the_panel_loads_in_the_background_and_is_then_entered(self):
        slicer.util.selectModule("Data")
        slicer.util.reloadScriptedModule("PancreasRadiomics")
        slicer.util.selectModule("PancreasRadiomics")
        widget = slicer.util.getModuleWidget("PancreasRadiomics")
        self.assertTrue(widget.loader.is_loading)
        user.wait_until(lambda: not widget.loader.is_loading, timeout_s=60)
        self.panel = widget.panel
        self.assertTrue(self.panel.session.entered and self.panel.case.ui.sampleButton.isVisible())

    def test_reloading_during_a_run_leaves_a_working_panel_and_effect(self):
        self.load_sample()
        user.click_button(self.panel.case.ui.editSegmentsButton)
        slicer.util.selectModule("PancreasRadiomics")
        self.start_stability_run()
        old_session = self.session
        slicer.util.reloadScriptedModule("PancreasRadiomics")
        self.assertEqual(
            (old_session.closed, old_session.listeners, old_session.live_value_consumers), (True, [], [])
        )
        slicer.util.selectModule("Data")
        self.panel = user.open_panel()
        user.wait_until_idle()
        self.assertEqual(len(self.get_feature_rows()), FEATURE_COUNT)
        user.click_button(self.panel.case.ui.editSegmentsButton)
        self.assertEqual(user.get_live_values_text().count("Lesion, 3D"), 1)
