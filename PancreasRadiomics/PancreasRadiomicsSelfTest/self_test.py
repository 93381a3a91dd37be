"""Tests of the logic on the synthetic phantom. They clear the scene."""

import os
import signal

import numpy as np
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from PancreasRadiomicsBackend.logic import Cancelled, PancreasRadiomicsLogic, WorkerError
from PancreasRadiomicsBackend.worker_pool import get_shared_pool
from PancreasRadiomicsLib.errors import InputError

from .transforms import add_rigid_transform, add_thin_plate_transform

_MEAN_COLUMN = "gland_original_firstorder_Mean"


class PancreasRadiomicsTest(ScriptedLoadableModuleTest):
    """Tests the module in the running Slicer, from the nodes through the worker and back."""

    def runTest(self) -> None:
        for name in dir(self):
            if name.startswith("test_"):
                self.delayDisplay(name.removeprefix("test_").replace("_", " ").capitalize())
                self.setUp()
                getattr(self, name)()

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()
        self.logic = PancreasRadiomicsLogic()
        self.case = self.logic.loadSample()
        self.volume = self.case.volumes["venous"]
        self.segmentation = self.case.segmentations[""]

    def export_segment_union(self, *segment_ids: str) -> np.ndarray:
        """Return the union of the segments on the CT's grid, using Slicer's own export."""
        masks = [
            slicer.util.arrayFromSegmentBinaryLabelmap(self.segmentation, segment_id, self.volume)
            for segment_id in segment_ids
        ]
        return np.any(masks, axis=0)

    def test_values_equal_those_computed_from_the_voxels(self) -> None:
        features = self.logic.extract(self.volume, self.segmentation, protocol="whole-pancreas")
        gland_mask = self.export_segment_union("pancreas", "lesion", "duct", "nodule")
        intensities = slicer.util.arrayFromVolume(self.volume)[gland_mask]
        self.assertEqual(len(features), 924)
        self.assertAlmostEqual(features[_MEAN_COLUMN], intensities.mean())
        volume_mm3 = intensities.size * np.prod(self.volume.GetSpacing())
        self.assertAlmostEqual(features["gland_original_shape_VoxelVolume"], volume_mm3, places=4)

    def test_overlap_with_the_pancreas_does_not_change_lesion_values(self) -> None:
        expected = self.logic.extract(self.volume, self.segmentation, protocol="ipmn-risk")
        union = self.export_segment_union("pancreas", "lesion").astype(np.uint8)
        self.segmentation.GetSegmentation().SeparateSegmentLabelmap("pancreas")
        slicer.util.updateSegmentBinaryLabelmapFromArray(union, self.segmentation, "pancreas", self.volume)
        self.assertTrue((self.export_segment_union("pancreas") & self.export_segment_union("lesion")).any())
        actual = self.logic.extract(self.volume, self.segmentation, protocol="ipmn-risk")
        np.testing.assert_allclose(list(actual.values()), list(expected.values()), rtol=1e-9)

    def test_transformed_nodes_give_the_values_of_hardened_nodes(self) -> None:
        previous_mean = self.logic.extract(self.volume, self.segmentation)[_MEAN_COLUMN]
        for add_transform in (add_rigid_transform, add_thin_plate_transform):
            for node in (self.volume, self.segmentation):
                node.SetAndObserveTransformNodeID(add_transform(slicer.mrmlScene).GetID())
                transformed = self.logic.extract(self.volume, self.segmentation)
                self.assertIsNotNone(node.GetParentTransformNode())
                self.assertNotAlmostEqual(transformed[_MEAN_COLUMN], previous_mean)
                node.HardenTransform()
                hardened = self.logic.extract(self.volume, self.segmentation, mask_alignment="position")
                np.testing.assert_allclose(list(transformed.values()), list(hardened.values()), rtol=1e-6)
                previous_mean = hardened[_MEAN_COLUMN]

    def test_a_displaced_mask_is_rejected(self) -> None:
        self.volume.SetOrigin(np.add(self.volume.GetOrigin(), (60, 0, 0)))
        with self.assertRaisesRegex(InputError, "mask_alignment"):
            self.logic.extract(self.volume, self.segmentation)
        with self.assertRaisesRegex(InputError, "outside"):
            self.logic.extract(self.volume, self.segmentation, mask_alignment="position")

    def test_stability_varies_around_the_extracted_values(self) -> None:
        features = self.logic.extract(self.volume, self.segmentation)
        result = self.logic.stability(self.volume, self.segmentation)
        mean_range = result.spread()["grow-shrink"][_MEAN_COLUMN]
        self.assertEqual(result.values.shape, (len(result.variants), 924))
        self.assertAlmostEqual(mean_range.value, features[_MEAN_COLUMN])
        self.assertLess(mean_range.low, mean_range.high)

    def test_a_prediction_names_the_training_data(self) -> None:
        prediction = self.logic.predict(None, self.segmentation, model="pdac-morphology")
        assert not isinstance(prediction, dict)
        self.assertAlmostEqual(sum(prediction.probabilities.values()), 1)
        self.assertIn("PANORAMA", str(prediction))

    def test_closing_the_scene_cancels_a_job(self) -> None:
        job = self.logic.startStability(self.case)
        job.connect(progress=lambda *_: slicer.mrmlScene.Clear())
        self.assertRaises(Cancelled, job.wait)

    def test_a_killed_worker_is_reported_and_restarted(self) -> None:
        self.logic.shutdown()
        killed_pids = set[int]()

        def kill_workers(*_: object) -> None:
            for pid in {worker.pid for worker in get_shared_pool().workers if worker.pid} - killed_pids:
                killed_pids.add(pid)
                os.kill(pid, signal.SIGTERM)

        job = self.logic.startStability(self.case).connect(progress=kill_workers)
        self.assertRaisesRegex(WorkerError, "stopped", job.wait)
        self.assertEqual(len(self.logic.extract(self.volume, self.segmentation)), 924)
