"""The Segment cyst and Trace duct effects, with real clicks in a slice view."""

import numpy as np
import slicer
import vtk
from editor_test_case import EditorTestCase

from PancreasRadiomicsBackend.scene import get_segments, suggest_roles
from PancreasRadiomicsEffects.registration import CYST_EFFECT_NAME, DUCT_EFFECT_NAME
from support import gui_actions as user
from support.panel_test_case import DIAMETER


def click_at(position_ras, modifiers=()):
    """Click at a position in the red slice view, and wait for the result."""
    view = slicer.app.layoutManager().sliceWidget("Red")
    view.mrmlSliceNode().JumpSliceByCentering(*position_ras)
    user.process_events()
    ras_to_xy = vtk.vtkMatrix4x4()
    vtk.vtkMatrix4x4.Invert(view.mrmlSliceNode().GetXYToRAS(), ras_to_xy)
    position_xy = [round(value) for value in ras_to_xy.MultiplyPoint((*position_ras, 1))[:2]]
    slicer.util.clickAndDrag(view, start=position_xy, end=position_xy, steps=1, modifiers=list(modifiers))
    user.wait_until_idle()


def compute_dice(mask, other_mask):
    return 2 * (mask & other_mask).sum() / (mask.sum() + other_mask.sum())


class SeededEffectTestCase(EditorTestCase):
    """Starts with an empty segmentation. `true_masks` are the sample's."""

    def setUp(self):
        super().setUp()
        self.sample_segmentation = self.segmentation
        self.true_masks = {role: self.get_segment_mask(role) for role in get_segments(self.segmentation)}
        self.select_segmentation(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode"))

    def get_role_mask(self, role, index=0):
        return self.get_segment_mask(suggest_roles(self.segmentation)[role][index])

    def convert_to_ras(self, index_kji):
        ijk_to_ras = vtk.vtkMatrix4x4()
        self.volume.GetIJKToRASMatrix(ijk_to_ras)
        return ijk_to_ras.MultiplyPoint((*map(float, index_kji[::-1]), 1))[:3]


class Cyst(SeededEffectTestCase):
    def setUp(self):
        super().setUp()
        self.true_cyst = self.true_masks["lesion"] | self.true_masks["nodule"]
        self.options = self.activate_effect(CYST_EFFECT_NAME)

    def add_second_cyst(self):
        """Write a ball of fluid, 14 mm across, into the liver of the CT, and return its centre."""
        image = slicer.util.arrayFromVolume(self.volume)
        index = np.array([40, 30, 30])
        offsets_mm = (np.moveaxis(np.indices(image.shape), 0, -1) - index) * self.volume.GetSpacing()[::-1]
        distances_mm = np.linalg.norm(offsets_mm, axis=-1)
        image[distances_mm < 16] = 110
        image[distances_mm < 7] = 10
        slicer.util.arrayFromVolumeModified(self.volume)
        return self.convert_to_ras(index)

    def test_one_click_segments_the_cyst_and_gives_its_size(self):
        click_at(self.lesion_centre)
        self.assertGreater(compute_dice(self.get_role_mask("lesion"), self.true_cyst), 0.88)
        self.assertAlmostEqual(self.session.results.measurements.value[DIAMETER], 30, delta=2)
        self.click_editor_button("UndoButton")
        self.assertEqual(get_segments(self.segmentation), {})

    def test_a_proposed_nodule_is_added_only_when_it_is_accepted(self):
        click_at(self.lesion_centre)
        self.assertIn("Possible enhancing nodule", user.get_visible_text(self.options.widget))
        self.assertNotIn("nodule", suggest_roles(self.segmentation))
        lesion_mask = self.get_role_mask("lesion")
        user.click_button(self.options.ui.showNoduleButton)
        user.click_button(self.options.ui.acceptNoduleButton)
        self.assertGreater(compute_dice(self.get_role_mask("nodule"), self.true_masks["nodule"]), 0.5)
        np.testing.assert_array_equal(self.get_role_mask("lesion"), lesion_mask)
        self.assertEqual(self.session.views.get_nodes(), [])

    def test_a_rejected_nodule_leaves_nothing(self):
        click_at(self.lesion_centre)
        user.click_button(self.options.ui.rejectNoduleButton)
        self.assertEqual(list(suggest_roles(self.segmentation)), ["lesion"])
        self.assertEqual(self.session.views.get_nodes(), [])

    def test_further_clicks_add_and_remove_parts_and_respect_undo(self):
        second_centre = self.add_second_cyst()
        click_at(self.lesion_centre)
        first_mask = self.get_role_mask("lesion")
        click_at(second_centre)
        added_volume_mm3 = (self.get_role_mask("lesion") & ~first_mask).sum() * np.prod(
            self.volume.GetSpacing()
        )
        self.assertAlmostEqual(added_volume_mm3 / (4 / 3 * np.pi * 7**3), 1, delta=0.35)
        click_at(second_centre, ["Control"])
        self.assertGreater(compute_dice(self.get_role_mask("lesion"), first_mask), 0.99)
        self.click_editor_button("UndoButton")
        self.click_editor_button("UndoButton")
        click_at(np.add(self.lesion_centre, (2, 0, 0)))
        self.assertGreater(compute_dice(self.get_role_mask("lesion"), first_mask), 0.97)

    def test_another_cyst_gets_its_own_segment(self):
        second_centre = self.add_second_cyst()
        click_at(self.lesion_centre)
        user.click_button(self.options.ui.newCystButton)
        click_at(second_centre)
        self.assertEqual(
            [segment.name for segment in get_segments(self.segmentation).values()], ["Lesion", "Lesion 2"]
        )
        self.assertEqual(len(self.session.results.measurements.value.lesions), 2)

    def test_a_click_outside_any_cyst_says_so_and_changes_nothing(self):
        parenchyma_indices = np.argwhere(self.true_masks["pancreas"])
        click_at(self.convert_to_ras(parenchyma_indices[np.argmax(parenchyma_indices[:, 2])] - (0, 0, 4)))
        self.assertEqual(self.options.job_status.error.code, "no_cyst")
        self.assertEqual(get_segments(self.segmentation), {})

    def test_the_selected_pancreas_is_not_overwritten_and_the_new_lesion_has_its_role(self):
        self.sample_segmentation.RemoveSegment("lesion")
        self.select_segmentation(self.sample_segmentation)
        self.editor.setCurrentSegmentID("pancreas")
        self.activate_effect(CYST_EFFECT_NAME)
        click_at(self.lesion_centre)
        np.testing.assert_array_equal(self.get_segment_mask("pancreas"), self.true_masks["pancreas"])
        self.assertAlmostEqual(self.session.results.measurements.value[DIAMETER], 30, delta=2)

    def test_a_click_under_a_transform_segments_the_same_cyst(self):
        matrix = self.transform_nodes()
        click_at((matrix @ (*self.lesion_centre, 1))[:3])
        self.assertGreater(compute_dice(self.get_role_mask("lesion"), self.true_cyst), 0.88)


class Duct(SeededEffectTestCase):
    def test_two_clicks_trace_the_duct_and_show_its_calibre(self):
        options = self.activate_effect(DUCT_EFFECT_NAME)
        original_node_ids = self.get_node_ids()
        indices = np.argwhere(self.true_masks["duct"])
        for i in (indices[:, 2].min() + 2, indices[:, 2].max() - 2):
            self.assertEqual(get_segments(self.segmentation), {})
            click_at(self.convert_to_ras(indices[indices[:, 2] == i].mean(0)))
        self.assertGreater(compute_dice(self.get_role_mask("duct"), self.true_masks["duct"]), 0.7)
        self.assertRegex(options.job_status.message, r"Maximum calibre: (3\.[5-9]|4\.[0-5]) mm")
        self.assertTrue(options.ui.profileLabel.isVisible())
        self.assertEqual(self.get_node_ids(), original_node_ids)

    def test_leaving_the_effect_removes_the_start_marker(self):
        self.activate_effect(DUCT_EFFECT_NAME)
        click_at(self.lesion_centre)
        self.assertEqual(len(slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")), 1)
        self.editor.setActiveEffect(None)
        self.assertEqual(slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode"), [])
