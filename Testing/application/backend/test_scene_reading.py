"""Reading real MRML nodes. These are unittest cases, since they run with slicer-core and inside Slicer."""

import itertools

import numpy as np
import slicer
import vtk

from PancreasRadiomicsBackend import scene_output
from PancreasRadiomicsBackend.scene import CaseNodes, compute_content_key, read_case, read_volume_around
from PancreasRadiomicsBackend.voxel_transfer import fill_image_data, get_ijk_to_ras_matrix
from PancreasRadiomicsLib.images.geometry import AxisOrder, Box, Grid, Patch, Volume
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsSelfTest.transforms import add_rigid_transform, add_thin_plate_transform
from support import mrml
from support.mrml import MASKS, PHANTOM, run_steps

CT = PHANTOM.volumes["venous"]
BY_POSITION = {"mask_alignment": "position"}


class Voxels(mrml.SceneTestCase):
    def assert_same_phase(self, actual, expected):
        self.assertEqual(actual.grid.shape, expected.grid.shape)
        np.testing.assert_allclose(actual.grid.affine, expected.grid.affine, atol=1e-9)
        self.assertEqual(actual.masks.keys(), expected.masks.keys())
        for role, mask in actual.masks.items():
            np.testing.assert_array_equal(
                mask.take(actual.grid.box), expected.masks[role].take(actual.grid.box)
            )
        self.assertEqual(actual.image.box, expected.image.box)
        np.testing.assert_array_equal(actual.image.array, expected.image.array)

    def test_the_voxels_and_the_grid_are_preserved(self):
        phase = self.read_phase()
        np.testing.assert_allclose(phase.grid.affine, CT.grid.affine, atol=1e-9)
        np.testing.assert_array_equal(phase.image.array, CT.array[phase.image.box.to_slices()])
        self.assertEqual(phase.masks.keys(), {"pancreas", "lesion", "duct", "nodule"})
        for role, mask in phase.masks.items():
            np.testing.assert_array_equal(mask.take(CT.grid.box), PHANTOM.mask(role).array)

    def test_only_the_required_part_of_the_ct_is_copied(self):
        (image,) = run_steps(read_case(self.case, load_protocol("cyst-subtype"))).inputs.images.values()
        self.assertLess(image.patch.array.size, CT.array.size)
        self.assertFalse(np.shares_memory(image.patch.array, slicer.util.arrayFromVolume(self.volume)))

    def test_a_crop_is_reused_only_while_its_voxels_are_unchanged(self):
        def read_patch():
            return run_steps(read_case(self.case, load_protocol("ipmn-risk"))).inputs.images[""].patch

        patch = read_patch()
        self.assertTrue(np.shares_memory(read_patch().array, patch.array))
        slicer.util.arrayFromVolume(self.volume)[MASKS["Lesion"].array] += 5  # Sends no event.
        self.assertEqual((read_patch().array - patch.array).sum(), 5 * MASKS["Lesion"].array.sum())

    def test_the_crop_around_a_point_has_its_position_and_margin(self):
        crop = run_steps(read_volume_around(self.volume, [tuple(CT.grid.to_patient((30, 60, 70)))], 15))
        box = Box((24, 50, 60), (37, 71, 81))
        np.testing.assert_allclose(crop.grid.affine, CT.grid.crop(box).affine, atol=1e-9)
        np.testing.assert_array_equal(crop.array, CT.array[box.to_slices()])

    def test_the_storage_order_of_the_ct_is_irrelevant(self):
        expected = self.read_phase().to_lps_order()
        order = AxisOrder((2, 0, 1), (True, False, True))
        reordered = Volume(CT.grid.reorder_patch(Patch(CT.array), order).array, CT.grid.reorder(order))
        run_steps(scene_output.update_volume(self.volume, reordered))
        self.assert_same_phase(self.read_phase().to_lps_order(), expected)

    def test_the_extent_of_the_ct_need_not_start_at_zero(self):
        expected = self.read_phase()
        self.volume.SetAndObserveImageData(fill_image_data(vtk.vtkImageData(), Patch(CT.array, (2, 3, 4))))
        self.volume.SetIJKToRASMatrix(get_ijk_to_ras_matrix(CT.grid.crop(Box((-2, -3, -4), CT.grid.shape))))
        self.assert_same_phase(self.read_phase(), expected)

    def test_segments_that_share_a_layer_are_separated(self):
        expected = self.read_phase()
        self.segmentation.GetSegmentation().CollapseBinaryLabelmaps()
        self.assertEqual(self.segmentation.GetSegmentation().GetNumberOfLayers(), 1)
        self.assert_same_phase(self.read_phase(), expected)

    def test_overlapping_segments_keep_every_voxel(self):
        union = Volume(MASKS["Pancreas"].array | MASKS["Lesion"].array, CT.grid)
        scene_output.write_segment(self.segmentation, "Pancreas", union)
        masks = self.read_phase().masks
        self.assert_voxel_count(masks["pancreas"], "Pancreas", "Lesion")
        self.assert_voxel_count(masks["lesion"], "Lesion")

    def test_transformed_nodes_equal_hardened_nodes(self):
        chains = [
            (add_rigid_transform,),
            (add_thin_plate_transform,),
            (add_rigid_transform, add_thin_plate_transform),
        ]
        for chain, node_names in itertools.product(
            chains, [("volume",), ("segmentation",), ("volume", "segmentation")]
        ):
            with self.subTest(transforms=[function.__name__ for function in chain], nodes=node_names):
                self.setUp()
                untransformed = self.read_phase()
                transforms = [add_transform(self.scene) for add_transform in chain]
                for child, parent in itertools.pairwise(transforms):
                    child.SetAndObserveTransformNodeID(parent.GetID())
                for name in node_names:
                    getattr(self, name).SetAndObserveTransformNodeID(transforms[0].GetID())
                transformed = self.read_phase()
                self.assertRaises(AssertionError, self.assert_same_phase, transformed, untransformed)
                for name in node_names:
                    getattr(self, name).HardenTransform()
                self.assert_same_phase(transformed, self.read_phase(options=BY_POSITION))

    def test_reading_modifies_no_node(self):
        def get_state():
            return [(node, node.GetMTime()) for node in self.scene.GetNodes()], compute_content_key(self.case)

        self.segmentation.SetAndObserveTransformNodeID(add_thin_plate_transform(self.scene).GetID())
        self.volume.SetAndObserveTransformNodeID(add_rigid_transform(self.scene).GetID())
        expected = get_state()
        self.read_phase()
        self.assertEqual(get_state(), expected)

    def test_a_surface_is_rasterised_on_the_ct_and_remains_a_surface(self):
        sphere = vtk.vtkSphereSource()
        sphere.SetRadius(20)
        sphere.SetThetaResolution(60)
        sphere.SetPhiResolution(60)
        sphere.Update()
        surfaces = self.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        surfaces.SetSourceRepresentationToClosedSurface()
        surfaces.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "pancreas")
        surfaces.SetAndObserveTransformNodeID(add_rigid_transform(self.scene).GetID())
        phase = self.read_phase("whole-pancreas", segmentation=surfaces)
        mask = phase.masks["pancreas"]
        self.assertAlmostEqual(mask.array.sum() * 1.5 * 1.5 * 2.5 / (4 / 3 * np.pi * 20**3), 1, delta=0.02)
        centre_mm = phase.grid.to_patient(np.argwhere(mask.array).mean(0) + mask.start)
        np.testing.assert_allclose(centre_mm, (-1.3, 2.1, 0.7), atol=0.2)
        self.assertFalse(surfaces.GetSegmentation().ContainsRepresentation("Binary labelmap"))

    def test_each_phase_has_its_own_volume_and_segmentation(self):
        volumes = {
            phase: scene_output.add_volume(self.scene, ct, phase) for phase, ct in PHANTOM.volumes.items()
        }
        venous_segmentation = scene_output.add_masks(self.scene, {"mass": MASKS["Nodule"]}, "Venous")
        case = CaseNodes(volumes, {"": self.segmentation, "venous": venous_segmentation})
        phases = run_steps(read_case(case, load_protocol("aip-vs-pdac-attenuation"))).build().phases
        for name, phase in phases.items():
            np.testing.assert_array_equal(
                phase.image.array, PHANTOM.volumes[name].array[phase.image.box.to_slices()]
            )
        self.assert_voxel_count(phases["venous"].masks["lesion"], "Nodule")
        self.assert_voxel_count(phases["arterial"].masks["lesion"], "Lesion")


class Checks(mrml.SceneTestCase):
    def add_other_visit(self, slice_count):
        """Add a CT that is 12 mm further to the left, and make it the reference of the segmentation."""
        origin_mm = tuple(np.add(CT.grid.origin_mm, (12.4, 0, 0)))
        grid = Grid((slice_count, *CT.grid.shape[1:]), CT.grid.spacing_mm, origin_mm)
        node = scene_output.add_volume(self.scene, Volume(CT.array[:slice_count], grid), "Other visit")
        self.segmentation.SetReferenceImageGeometryParameterFromVolumeNode(node)
        return node

    def test_a_mask_partly_outside_the_image_is_rejected(self):
        self.volume.SetOrigin(np.add(self.volume.GetOrigin(), (70, 0, 0)))
        self.assert_rejected("mask_outside_image", options=BY_POSITION)

    def test_a_mask_with_the_size_of_the_ct_and_a_shifted_origin_is_rejected(self):
        self.scene.RemoveNode(self.add_other_visit(CT.grid.shape[0]))
        self.assert_rejected("mask_shifted")
        self.assert_voxel_count(self.read_phase(options=BY_POSITION).masks["lesion"], "Lesion")

    def test_a_mask_of_another_ct_in_the_scene_is_rejected_whatever_its_size(self):
        self.add_other_visit(CT.grid.shape[0] - 3)
        self.assert_rejected("other_reference_volume")
        self.assert_voxel_count(self.read_phase(options=BY_POSITION).masks["lesion"], "Lesion")

    def test_a_mask_of_a_crop_of_the_ct_is_accepted(self):
        box = Box((2, 3, 4), CT.grid.shape)
        crop = scene_output.add_volume(
            self.scene, Volume(CT.array[box.to_slices()], CT.grid.crop(box)), "Crop"
        )
        self.segmentation.SetReferenceImageGeometryParameterFromVolumeNode(crop)
        self.assert_voxel_count(self.read_phase().masks["lesion"], "Lesion")

    def test_a_transform_between_the_nodes_states_their_alignment(self):
        self.add_other_visit(CT.grid.shape[0])
        self.segmentation.SetAndObserveTransformNodeID(add_rigid_transform(self.scene).GetID())
        self.assertIn("lesion", self.read_phase().masks)

    def test_invalid_nodes_are_rejected(self):
        add_node = self.scene.AddNewNodeByClass
        for code, changes in (
            ("wrong_node_type", {"image": self.segmentation, "segmentation": self.volume}),
            ("wrong_node_type", {"image": "ct.nrrd"}),
            ("wrong_node_type", {"segmentation": add_node("vtkMRMLLabelMapVolumeNode")}),
            ("wrong_node_type", {"second_reader": [self.volume]}),
            ("invalid_volume", {"image": add_node("vtkMRMLScalarVolumeNode")}),
            ("missing_input", {"image": None}),
            ("missing_input", {"segmentation": None}),
            ("mask_empty", {"segmentation": add_node("vtkMRMLSegmentationNode")}),
        ):
            with self.subTest(changes):
                self.assert_rejected(code, **changes)
