"""Adding nodes to a real MRML scene, and observing their changes."""

import numpy as np
import slicer
import vtk

from PancreasRadiomicsBackend import scene_output
from PancreasRadiomicsBackend.node_observer import NodeObserver
from PancreasRadiomicsBackend.scene import compute_content_key
from PancreasRadiomicsBackend.voxel_transfer import read_segment
from PancreasRadiomicsLib.images.geometry import Grid, Volume
from PancreasRadiomicsLib.images.masks import map_mask_to_grid
from PancreasRadiomicsSelfTest.transforms import add_rigid_transform, add_thin_plate_transform
from support import mrml
from support.mrml import MASKS, PHANTOM, run_steps


class Observation(mrml.SceneTestCase):
    def test_every_edit_is_observed_and_changes_the_content_key(self):
        history = slicer.vtkSegmentationHistory()
        history.SetSegmentation(self.segmentation.GetSegmentation())
        history.SaveState()
        transform = add_rigid_transform(self.scene)
        events = []
        observer = NodeObserver(lambda: events.append(1))
        observer.observe_nodes(self.volume, self.segmentation, None)
        edits = {
            "paint": lambda: scene_output.write_segment(self.segmentation, "Lesion", MASKS["Nodule"]),
            "undo": history.RestorePreviousState,
            "redo": history.RestoreNextState,
            "rename": lambda: self.get_segment("Lesion").SetName("Other"),
            "add": lambda: self.segmentation.GetSegmentation().AddEmptySegment(),
            "remove": lambda: self.segmentation.RemoveSegment("Nodule"),
            "parent": lambda: self.segmentation.SetAndObserveTransformNodeID(transform.GetID()),
            "invert": transform.Inverse,
            "grandparent": lambda: transform.SetAndObserveTransformNodeID(
                add_thin_plate_transform(self.scene).GetID()
            ),
            "spacing": lambda: self.volume.SetSpacing(1, 1, 1),
            "voxels": lambda: slicer.util.arrayFromVolumeModified(self.volume),
        }
        for name, apply_edit in edits.items():
            with self.subTest(name):
                previous_key = compute_content_key(self.case)
                events.clear()
                apply_edit()
                self.assertTrue(events)
                self.assertNotEqual(compute_content_key(self.case), previous_key)
        observer.close()
        events.clear()
        edits["paint"]()
        self.assertEqual(events, [])

    def test_display_settings_do_not_change_the_content_key(self):
        expected = compute_content_key(self.case)
        self.get_segment("Lesion").SetColor(1, 0, 0)
        self.segmentation.CreateClosedSurfaceRepresentation()
        self.volume.GetDisplayNode().SetWindowLevel(10, 10)
        self.volume.SetName("Renamed")
        self.assertEqual(compute_content_key(self.case), expected)


class Output(mrml.SceneTestCase):
    def test_a_voxel_keeps_its_position_in_the_patient(self):
        grid = Grid((2, 3, 4), (3.0, 2.0, 1.0), (10.0, 20.0, 30.0))
        node = scene_output.add_volume(self.scene, Volume(np.arange(24.0).reshape(2, 3, 4), grid), "Map")
        ras_to_ijk = vtk.vtkMatrix4x4()
        node.GetRASToIJKMatrix(ras_to_ijk)
        self.assertEqual(ras_to_ijk.MultiplyPoint((-13, -24, 33, 1)), (3, 2, 1, 1))
        self.assertEqual(node.GetImageData().GetScalarComponentAsDouble(3, 2, 1, 0), 23)

    def test_a_mask_written_under_a_transform_keeps_its_position(self):
        self.segmentation.SetAndObserveTransformNodeID(add_rigid_transform(self.scene).GetID())
        expected = run_steps(read_segment(self.segmentation, "Lesion", None))
        scene_output.write_segment(self.segmentation, "Nodule", expected)
        actual = run_steps(read_segment(self.segmentation, "Nodule", None))
        np.testing.assert_array_equal(
            map_mask_to_grid(actual, expected.grid).mask.take(expected.grid.box), expected.array
        )

    def test_removing_the_groups_restores_the_scene(self):
        original_nodes = set(self.scene.GetNodes())
        scene_output.add_volume(self.scene, PHANTOM.volumes["arterial"], "Variant", "stability")
        overlay_node = scene_output.add_masks(self.scene, MASKS, "Overlays", "rif")
        scene_output.remove_group_nodes(self.scene, "stability")
        self.assertEqual(scene_output.get_group_nodes(self.scene), [overlay_node])
        scene_output.remove_group_nodes(self.scene)
        self.assertEqual(
            {node for node in self.scene.GetNodes() if not node.GetSingletonTag()} - original_nodes, set()
        )
        self.assertLessEqual(original_nodes, set(self.scene.GetNodes()))
