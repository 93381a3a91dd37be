"""The logic's methods in the real application."""

from dataclasses import replace

import numpy as np
import slicer
from logic_test_case import LogicTestCase, logic

from PancreasRadiomicsBackend.scene import CaseNodes
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.io.tables.table import read_table
from PancreasRadiomicsLib.protocol.loading import load_protocol


class Errors(LogicTestCase):
    def test_remedies_name_the_parameters_of_the_console(self):
        self.case.segmentation.GetSegmentation().GetSegment("pancreas").SetName("Segment_1")
        with self.assertRaises(InputError) as raised:
            logic.extract(self.case.image, self.case.segmentation)
        self.assertIn("roles={'pancreas'", str(raised.exception))
        self.assertNotIn("--", str(raised.exception))

    def test_a_selector_that_is_both_a_name_and_an_id_is_rejected(self):
        segmentation = self.case.segmentation.GetSegmentation()
        segmentation.GetSegment("pancreas").SetName("Segment_1")
        segmentation.GetSegment("duct").SetName("pancreas")
        with self.assertRaises(InputError) as raised:
            logic.extract(self.case.image, self.case.segmentation, roles={"pancreas": "pancreas"})
        self.assertEqual(raised.exception.code, "segment_ambiguous")


class OneCase(LogicTestCase):
    def count_lesion_voxels(self):
        return slicer.util.arrayFromSegmentBinaryLabelmap(self.case.segmentation, "lesion").sum()

    def compute_map(self, protocol, column, **options):
        nodes = logic.featureMaps(self.case.image, self.case.segmentation, protocol, column, **options)
        return slicer.util.arrayFromVolume(nodes[column])

    def test_the_rif_boundary_is_a_part_of_the_lesion(self):
        overlays = logic.startRifOverlays(self.case, "ipmn-risk").wait()
        self.assertTrue(0 < overlays["lesion rif boundary"].array.sum() < self.count_lesion_voxels())

    def test_perturbed_contours_differ(self):
        masks = logic.startPerturbedContours(self.case, "whole-pancreas").wait()
        self.assertGreater(len({mask.array.sum() for mask in masks.values()}), 1)

    def test_refinement_preserves_an_accurate_contour(self):
        mask = logic.startRefinement(CaseNodes(self.case.image["venous"], self.case.segmentation)).wait()
        self.assertAlmostEqual(mask.array.sum() / self.count_lesion_voxels(), 1, delta=0.25)

    def test_a_variant_of_the_stability_analysis_can_be_displayed(self):
        result = logic.stability(self.case.image, self.case.segmentation, out=self.directory)
        family, variant = result.variants[-1]
        self.assertEqual(
            list(read_table(self.directory / "values.csv").rows[-1].cells[1:3]), [family, variant]
        )
        image, masks = logic.startVariant(self.case, "whole-pancreas", family, variant).wait()
        self.assertGreater(image.array.size, masks["gland"].array.size)

    def test_the_mean_map_of_a_cyst_has_the_attenuation_of_fluid(self):
        mean_map = self.compute_map("ipmn-risk", "lesion_original_firstorder_Mean")
        self.assertAlmostEqual(np.nanmedian(mean_map), 25, delta=25)

    def test_the_window_of_a_map_defaults_to_that_of_the_protocol(self):
        column = "lesion_original_firstorder_Range"
        protocol = load_protocol("ipmn-risk")
        wide_map = self.compute_map(replace(protocol, maps=replace(protocol.maps, radius_voxels=2)), column)
        np.testing.assert_array_equal(wide_map, self.compute_map(protocol, column, radius=2))
        self.assertGreater(np.nanmean(wide_map), np.nanmean(self.compute_map(protocol, column)))

    def test_a_clinical_model_requires_no_nodes(self):
        clinical = {"solid_component": "yes", "symptoms": "no", "sex": "male"}
        prediction = logic.predict(model="ipmn-clinical", clinical=clinical)
        self.assertAlmostEqual(sum(prediction.probabilities.values()), 1)


class Cohort(LogicTestCase):
    def test_a_trained_model_scores_nodes_features_and_tables_alike(self):
        cases = self.write_case_list(20, 20)
        table = self.directory / "features.csv"
        self.assertEqual(logic.extractCohort(cases, "ipmn-multimodal", table).failed, {})
        model = logic.train(
            table, "risk", out=self.directory / "model", clinical=cases, positive="1", repeats=1
        ).model
        logic.validate(table, "risk", model, out=self.directory / "test", clinical=cases)
        expected = read_table(self.directory / "test" / "predictions.csv").get_numbers("p_1")[3]

        case = logic.startLoadCase(cases, "003", "ipmn-multimodal").wait()
        features = logic.extract(case.image, case.segmentation, "ipmn-multimodal", roles=case.roles)
        for prediction in (
            logic.predict(case.image, case.segmentation, model, roles=case.roles),
            logic.predict(features, model=model),
            logic.predict(table, model)["003"],
        ):
            self.assertAlmostEqual(prediction.probabilities["1"], expected)
        self.assertRaisesRegex(InputError, "'recipy'.*recipe", logic.train, table, "risk", recipy="logistic")
        report_path = logic.startCaseReport(case, model, self.directory / "case.html").wait()
        self.assertIn("<img", report_path.read_text(encoding="utf-8"))

    def test_only_the_case_with_an_edited_mask_is_recomputed(self):
        cases = self.write_case_list(3)
        table_path = self.directory / "features.csv"
        logic.extractCohort(cases, "ipmn-risk", table_path, jobs=1)
        case = logic.startLoadCase(cases, "001", "ipmn-risk").wait()
        (lesion_id,) = case.roles["lesion"]
        mask = slicer.util.arrayFromSegmentBinaryLabelmap(case.segmentation, lesion_id, case.image)
        mask[np.argwhere(mask)[0, 0]] = 0
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask, case.segmentation, lesion_id, case.image)
        edited_cases = logic.startSaveContour(cases, "001", case).wait()
        self.assertEqual(logic.extractCohort(edited_cases, "ipmn-risk", table_path, jobs=1).reused, 2)
        expected = logic.extract(case.image, case.segmentation, "ipmn-risk")
        table = read_table(table_path)
        actual = [table.get_numbers(column)[1] for column in expected]
        np.testing.assert_allclose(actual, list(expected.values()), rtol=1e-9)
        self.assertNotEqual(*table.get_numbers("lesion_original_lbp_L1")[:2])


class SameAsFiles(LogicTestCase):
    """The console's results equal those of the library's functions on the same data."""

    def setUp(self):
        super().setUp()
        self.volume = self.case.image["venous"]
        self.segmentation = self.case.segmentation

    def run_on_files(self, function, *arguments, **options):
        paths = [self.directory / "ct.nrrd", self.directory / "masks.seg.nrrd"]
        for node, path in zip((self.volume, self.segmentation), paths, strict=True):
            slicer.util.exportNode(node, str(path))
        return (
            logic.start(function, *paths, *arguments, quick=True, **options)
            .connect(failed=lambda _: None)
            .wait()
        )

    def assert_same_features(self, actual, expected):
        self.assertEqual(actual.keys(), expected.keys())
        for key, features in expected.items():
            np.testing.assert_allclose(list(actual[key].values()), list(features.values()), rtol=1e-9)

    def test_each_lesion(self):
        mask = np.zeros_like(slicer.util.arrayFromVolume(self.volume), np.uint8)
        mask[20:26, 20:32, 30:44] = 1
        segment_id = self.segmentation.GetSegmentation().AddEmptySegment("", "Cyst 2")
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask, self.segmentation, segment_id, self.volume)
        actual = logic.extractLesions(self.volume, self.segmentation, "ipmn-risk")
        self.assertEqual(list(actual), ["1", "2"])
        self.assert_same_features(actual, self.run_on_files("extract_lesions", "ipmn-risk"))

    def test_each_segment(self):
        self.segmentation.GetSegmentation().AddEmptySegment("", "Unpainted")
        actual = logic.extractSegments(self.volume, self.segmentation, "ipmn-risk")
        expected = self.run_on_files("extract_segments", "ipmn-risk")
        self.assertEqual(actual.pop("Unpainted").code, expected.pop("Unpainted").code)
        self.assert_same_features(actual, expected)

    def test_a_score_is_withheld_for_a_segment_that_was_never_painted(self):
        self.segmentation.GetSegmentation().ClearSegment("duct")
        codes = []
        for predict in (
            lambda: logic.predict(self.volume, self.segmentation, "pdac-morphology"),
            lambda: self.run_on_files("predict", "pdac-morphology"),
        ):
            with self.assertRaises(InputError) as raised:
                predict()
            codes.append(raised.exception.code)
        self.assertEqual(*codes)
        prediction = logic.predict(self.volume, self.segmentation, "pdac-morphology", roles={"duct": None})
        self.assertAlmostEqual(sum(prediction.probabilities.values()), 1)

    def test_roles_in_separate_segmentations(self):
        nodes = {}
        for role in ("pancreas", "lesion", "duct", "nodule"):
            nodes[role] = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
            nodes[role].GetSegmentation().CopySegmentFromSegmentation(
                self.segmentation.GetSegmentation(), role
            )
        actual = logic.extract(self.volume, nodes, "ipmn-risk")
        self.assert_same_features({"": actual}, {"": self.run_on_files("extract", "ipmn-risk")})

    def test_the_case_report(self):
        actual = logic.reportCase(
            self.volume, self.segmentation, self.directory / "a.html", "ipmn-kyoto-2024"
        )
        expected = self.run_on_files("report_case", self.directory / "b.html", "ipmn-kyoto-2024")
        self.assertEqual(actual.read_text(encoding="utf-8"), expected.read_text(encoding="utf-8"))


class Segmentation(LogicTestCase):
    def test_without_totalsegmentator_the_error_says_how_to_get_it(self):
        with self.assertRaisesRegex(InputError, "Extensions Manager") as raised:
            logic.segmentPancreas(self.case.image["venous"], self.case.segmentation)
        self.assertEqual(raised.exception.code, "extension_missing")

    def test_contours_are_transferred_to_a_displaced_visit(self):
        later_volume = logic.loadSample().image["venous"]
        later_volume.SetOrigin(np.add(later_volume.GetOrigin(), (9, -6, 4)))
        node = logic.transferMasks(self.case.image["venous"], self.case.segmentation, later_volume)
        later_centre = node.GetSegmentCenterRAS(node.GetSegmentation().GetSegmentIdBySegmentName("Lesion"))
        displacement_mm = np.subtract(later_centre, self.case.segmentation.GetSegmentCenterRAS("lesion"))
        np.testing.assert_allclose(displacement_mm, (9, -6, 4), atol=1)
