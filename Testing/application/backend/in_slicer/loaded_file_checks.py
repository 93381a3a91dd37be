"""Files that Slicer loads with its own readers give the command line's values, or are rejected."""

import numpy as np
import SimpleITK as sitk
import slicer
from logic_test_case import LogicTestCase, logic

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.phantoms import make_phantom, write_phantom
from support.shared_data import REAL_CT, REAL_MASK

PROTOCOL = "whole-pancreas"
#: The byte offset of the first translation of the sform in a NIfTI-1 header.
SFORM_X_OFFSET = 292


class LoadedFiles(LogicTestCase):
    def convert(self, source_path, name, transform=lambda image: image):
        sitk.WriteImage(transform(sitk.ReadImage(source_path)), self.directory / name)
        return self.directory / name

    def extract_loaded(self, image_path, mask_path):
        volume = slicer.util.loadVolume(str(image_path))
        return logic.extract(volume, slicer.util.loadSegmentation(str(mask_path)), PROTOCOL)

    def extract_files(self, image_path, mask_path):
        return logic.start("extract", image_path, mask_path, PROTOCOL, quick=True).wait()

    def assert_same_outcome(self, image_path, mask_path):
        """Assert that the nodes are rejected, or give the values of the files."""
        try:
            actual = self.extract_loaded(image_path, mask_path)
        except InputError as error:
            return error.code
        np.testing.assert_allclose(
            list(actual.values()), list(self.extract_files(image_path, mask_path).values()), rtol=1e-6
        )
        return None

    def test_clean_files_are_accepted_in_every_format_and_orientation(self):
        for suffix, orientation in ((".nii.gz", "RAS"), (".nii", "LAS"), (".nrrd", "LPS"), (".nrrd", "LPI")):
            with self.subTest(suffix):

                def reorient(image, orientation=orientation):
                    return sitk.DICOMOrient(image, orientation)

                image_path = self.convert(REAL_CT, f"ct{suffix}", reorient)
                self.assertIsNone(
                    self.assert_same_outcome(
                        image_path, self.convert(REAL_MASK, f"pancreas{suffix}", reorient)
                    )
                )

    def test_a_shifted_mask_is_rejected_as_the_files_are(self):
        def shift(image):
            image.SetOrigin(np.add(image.GetOrigin(), (8, 0, 0)))
            return image

        mask_path = self.convert(REAL_MASK, "pancreas.nrrd", shift)
        for extract in (self.extract_loaded, self.extract_files):
            with self.assertRaises(InputError) as raised:
                extract(REAL_CT, mask_path)
            self.assertEqual(raised.exception.code, "mask_shifted")

    def test_a_shifted_seg_nrrd_is_rejected_whatever_its_reference_geometry(self):
        write_phantom(make_phantom(phases=["venous"], spacing_mm=(2, 2, 3)), self.directory)
        volume = slicer.util.loadVolume(str(self.directory / "venous.nrrd"))
        segmentation = slicer.util.loadSegmentation(str(self.directory / "segmentation.seg.nrrd"))
        self.assertEqual(len(logic.extract(volume, segmentation, PROTOCOL)), 924)
        volume.SetOrigin(np.add(volume.GetOrigin(), (14, 0, 0)))
        for _ in range(2):
            with self.assertRaises(InputError) as raised:
                logic.extract(volume, segmentation, PROTOCOL)
            self.assertEqual(raised.exception.code, "mask_shifted")
            segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)

    def test_a_segmentation_that_slicer_saved_is_accepted_after_loading_it_again(self):
        expected = logic.extract(self.case.image, self.case.segmentation, PROTOCOL)
        path = str(self.directory / "saved.seg.nrrd")
        slicer.util.saveNode(self.case.segmentation, path)
        for segmentation in (self.case.segmentation, slicer.util.loadSegmentation(path)):
            actual = logic.extract(self.case.image, segmentation, PROTOCOL)
            np.testing.assert_allclose(list(actual.values()), list(expected.values()), rtol=1e-9)

    def test_a_qform_that_contradicts_the_sform_is_not_measured(self):
        image_path = self.convert(REAL_CT, "ct.nii")
        header = np.memmap(image_path, np.float32, offset=SFORM_X_OFFSET, shape=1)
        header += 9
        header.flush()
        self.assertIsNotNone(self.assert_same_outcome(image_path, REAL_MASK))

    def test_a_mask_in_centimetres_is_not_measured_as_millimetres(self):
        header, _, voxels = self.convert(REAL_MASK, "pancreas.nrrd").read_bytes().partition(b"\n\n")
        (self.directory / "pancreas.nrrd").write_bytes(header + b'\nspace units: "cm" "cm" "cm"\n\n' + voxels)
        segmentation = slicer.util.loadSegmentation(str(self.directory / "pancreas.nrrd"))
        self.assertRaisesRegex(InputError, "units", logic.extract, None, segmentation, "pdac-morphology")
