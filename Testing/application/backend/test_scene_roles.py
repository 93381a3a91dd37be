"""The roles of the segments in real MRML nodes."""

import numpy as np

from PancreasRadiomicsBackend import role_segments, scene_output
from PancreasRadiomicsBackend.scene import get_segments, read_case, suggest_roles
from PancreasRadiomicsLib.images.geometry import Volume
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.roles import ROLE_SEGMENTS
from support import mrml
from support.mrml import MASKS, run_steps


class Roles(mrml.SceneTestCase):
    def add_segmentation(self, node_name, **masks):
        return scene_output.add_masks(
            self.scene, {key: MASKS[name] for key, name in masks.items()}, node_name
        )

    def test_roles_are_recognised_from_names_and_terminology(self):
        self.get_segment("Pancreas").SetName("Segment_1")
        self.assertNotIn("pancreas", suggest_roles(self.segmentation))
        self.assert_rejected("role_missing", "whole-pancreas")
        terminology = "~SCT^123037004^Anatomy~SCT^15776009^Pancreas~^^~~^^~^^"
        self.get_segment("Pancreas").SetTag("TerminologyEntry", terminology)
        self.assertEqual(
            suggest_roles(self.segmentation), {role: [name] for role, (name, _) in ROLE_SEGMENTS.items()}
        )

    def test_a_single_unnamed_segment_gets_the_role_in_its_file_name(self):
        for node_name, segment_name, expected_roles in (
            ("PANCREAS_0001_manual_pancreas", "Segment_1", ["pancreas"]),
            ("pancreas_017_bile_duct", "Segment_1", ["bile_duct"]),
            ("PANCREAS_0001_label", "Segment_1", []),
            ("pancreas_017", "Segment_1", []),
            ("liver_lesion", "Segment_1", []),
            ("pancreas", "liver", []),
        ):
            node = self.add_segmentation(node_name, **{segment_name: "Nodule"})
            self.assertEqual(list(suggest_roles(node)), expected_roles, node_name)

    def test_the_role_in_a_file_name_survives_a_named_segment_but_not_a_second_label(self):
        node = self.add_segmentation("017_pancreas", Segment_1="Pancreas", Cyst="Lesion")
        self.assertEqual(suggest_roles(node), {"pancreas": ["Segment_1"], "lesion": ["Cyst"]})
        self.assert_voxel_count(self.read_phase(segmentation=node).masks["pancreas"], "Pancreas")
        node = self.add_segmentation("017_pancreas", Segment_1="Pancreas", Segment_2="Lesion")
        self.assertEqual(suggest_roles(node), {})

    def test_an_id_is_not_mistaken_for_the_name_of_another_segment(self):
        self.get_segment("Lesion").SetName("Other")
        self.get_segment("Bile duct").SetName("Lesion")
        self.assert_voxel_count(self.read_phase(roles={"lesion": "Lesion"}).masks["lesion"], "Lesion")

    def test_segments_can_be_merged_or_declared_not_visible(self):
        masks = self.read_phase(
            "whole-pancreas", roles={"pancreas": ["Pancreas", "Lesion"], "duct": None}
        ).masks
        self.assert_voxel_count(masks["pancreas"], "Pancreas", "Lesion")
        self.assertEqual(masks["duct"].array.size, 0)

    def test_an_empty_segment_is_not_segmented_rather_than_not_visible(self):
        empty_id = self.segmentation.GetSegmentation().AddEmptySegment("", "new")
        self.assert_rejected("mask_empty", "whole-pancreas", roles={"pancreas": empty_id})
        self.assertNotIn("duct", self.read_phase(roles={"duct": empty_id}).masks)

    def test_the_first_readers_ids_select_by_name_for_further_readers(self):
        self.get_segment("Lesion").SetName("A")
        readers = [
            self.add_segmentation("Reader", Pancreas="Pancreas", A=name) for name in ("Nodule", "Lesion")
        ]
        phase = self.read_phase(roles={"lesion": "Lesion"}, second_reader=readers)
        for masks, name in zip(phase.other_readers, ("Nodule", "Lesion"), strict=True):
            self.assert_voxel_count(masks["lesion"], name)

    def test_roles_may_be_in_separate_segmentations_with_equal_ids(self):
        gland = self.add_segmentation("Gland", Segment_1="Pancreas", Duct="Pancreatic duct")
        cyst = self.add_segmentation("Other", Segment_1="Lesion", Segment_2="Bile duct")
        roles = {"pancreas": ["Segment_1"], "lesion": ["Segment_1"], "nodule": None}
        masks = self.read_phase(segmentation=gland, roles=roles, role_segmentations={"lesion": cyst}).masks
        self.assert_voxel_count(masks["pancreas"], "Pancreas")
        self.assert_voxel_count(masks["lesion"], "Lesion")
        self.assert_voxel_count(masks["duct"], "Pancreatic duct")
        self.assertEqual(masks["nodule"].array.size, 0)

    def test_a_lesion_can_be_selected_by_its_id(self):
        lesion = MASKS["Lesion"]
        small_lesion = np.zeros_like(lesion.array)
        small_lesion[20:23, 20:24, 20:25] = True
        run_steps(role_segments.add_role_mask(self.segmentation, "lesion", Volume(small_lesion, lesion.grid)))
        self.assertEqual(len(run_steps(read_case(self.case, load_protocol("ipmn-risk"))).build().lesions), 2)
        self.assert_voxel_count(self.read_phase().masks["lesion"], "Lesion")
        self.assertEqual(self.read_phase(lesion_ids=("2",)).masks["lesion"].array.sum(), 60)


class CreatedSegments(mrml.SceneTestCase):
    def test_each_role_is_identified_by_its_name_alone_and_by_its_code_alone(self):
        node = scene_output.add_segmentation(self.volume)
        segment_ids = role_segments.create_role_segments(node, ROLE_SEGMENTS)
        expected = {role: [segment_id] for role, segment_id in segment_ids.items()}
        self.assertEqual(suggest_roles(node), expected)
        self.assertEqual([segment.name for segment in get_segments(node).values()], list(MASKS))
        for number, segment_id in enumerate(segment_ids.values()):
            node.GetSegmentation().GetSegment(segment_id).SetName(f"Segment_{number}")
        self.assertEqual(suggest_roles(node), expected)

    def test_only_missing_segments_are_created(self):
        self.segmentation.RemoveSegment("Nodule")
        roles = role_segments.get_protocol_segment_roles(load_protocol("ipmn-risk"))
        segment_ids = role_segments.create_role_segments(self.segmentation, roles)
        self.assertEqual(segment_ids.keys(), {"lesion", "pancreas", "duct", "nodule"})
        self.assertEqual(segment_ids["lesion"], "Lesion")
        self.assertEqual(len(get_segments(self.segmentation)), 5)

    def test_masks_written_to_new_segments_read_back_despite_overlap(self):
        node = scene_output.add_segmentation(self.volume)
        role_segments.create_role_segments(node, ROLE_SEGMENTS)
        for role, name in (("lesion", "Lesion"), ("pancreas", "Pancreas"), ("pancreas", "Lesion")):
            run_steps(role_segments.merge_role_mask(node, role, MASKS[name]))
        masks = self.read_phase(segmentation=node).masks
        self.assert_voxel_count(masks["lesion"], "Lesion")
        self.assert_voxel_count(masks["pancreas"], "Pancreas", "Lesion")
