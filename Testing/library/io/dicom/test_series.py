"""DICOM CT series: pixel encodings, rescaling, what the pixels mean, and the attributes that are kept."""

import shutil
import zipfile
from datetime import date
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.sitk_conversion import get_sitk_grid
from PancreasRadiomicsLib.io.dicom.datasets import translate_dicom_errors
from PancreasRadiomicsLib.io.dicom.phases import infer_phase
from PancreasRadiomicsLib.io.inputs import open_image, open_segmentation
from support.cases_in_memory import GLAND_PROTOCOL, GRID, make_ct_array, make_image, make_sphere_mask
from support.dicom_writing import (
    BIRTH_DATE,
    STUDY_UID,
    make_ct_slices,
    make_dataset,
    make_enhanced_ct,
    write_dataset,
    write_series,
)
from support.input_errors import raises_code
from support.reading import (
    assert_same_grid,
    make_random_grid,
    read_mask_on_grid,
    read_masked_values,
    read_voxels,
)
from support.shared_data import REAL_CT, REAL_MASK

CT = make_ct_array()
MASK = make_sphere_mask()
#: Three slices through the gland.
SLAB = CT[11:14]
JPEG_LS = pytest.param(uid.JPEGLSLossless, marks=pytest.mark.python312, id="JPEG-LS")


def write_slab(directory, **attributes):
    return write_series(directory, make_ct_slices(SLAB, GRID, **attributes))


@pytest.mark.parametrize(("slope", "intercept", "dtype"), [(1, -1024, np.int16), (0.5, -1000.5, np.float64)])
def test_each_slice_is_rescaled_and_stacked_by_position(tmp_path, slope, intercept, dtype):
    slices = make_ct_slices(CT, GRID, slope=slope, intercept=intercept, InstanceNumber=1)
    slices[7] = make_ct_slices(CT[:8], GRID, intercept=-500)[7]
    directory = write_series(tmp_path / "Müller 胰腺" / "nested", slices).parent
    (directory / "notes.txt").write_text("not DICOM")
    write_dataset(directory / "a copy.dcm", slices[3])
    actual = read_voxels(directory)
    np.testing.assert_array_equal(actual, CT)
    assert (actual.dtype, open_image(directory).notes) == (dtype, ())


@settings(max_examples=12)
@given(st.integers(0, 10_000))
def test_geometry_and_values_equal_simpleitks(tmp_path, seed):
    grid = make_random_grid(seed, SLAB.shape, allow_reflection=False)
    directory = write_series(tmp_path / str(seed), make_ct_slices(SLAB, grid))
    expected = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
    assert_same_grid(open_image(directory).grid, get_sitk_grid(expected))
    np.testing.assert_array_equal(read_voxels(directory), sitk.GetArrayFromImage(expected))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4"])
def test_unused_high_bits_are_ignored_and_the_sign_is_extended(tmp_path, dtype):
    bits_allocated = 8 * np.dtype(dtype).itemsize
    expected = SLAB // 4
    attributes = {"BitsAllocated": bits_allocated, "BitsStored": 7, "HighBit": 6, "PixelRepresentation": 1}
    slices = make_ct_slices(SLAB, GRID, RescaleIntercept=0, **attributes)
    for dataset, values in zip(slices, expected, strict=True):
        dataset.PixelData = (values & 0x7F).astype(dtype).tobytes()
    np.testing.assert_array_equal(read_voxels(write_series(tmp_path, slices)), expected)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, JPEG_LS]
)
@pytest.mark.parametrize("is_signed", [False, True])
def test_transfer_syntaxes_that_pydicom_writes(tmp_path, syntax, is_signed):
    slices = make_ct_slices(SLAB, GRID)
    for dataset, values in zip(slices, SLAB, strict=True):
        if is_signed:
            dataset.RescaleIntercept = 0
            dataset.set_pixel_data(values, "MONOCHROME2", 13)
        if syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
    np.testing.assert_array_equal(read_voxels(write_series(tmp_path / "é", slices)), SLAB)


@pytest.mark.parametrize(
    ("codec", "syntax"), [("JPEG", uid.JPEGLosslessSV1), ("JPEG2000", uid.JPEG2000Lossless)]
)
def test_transfer_syntaxes_that_gdcm_writes(tmp_path, codec, syntax):
    slices = make_ct_slices(CT[:14], GRID, BitsStored=16, HighBit=15)
    for dataset in slices:
        sitk.WriteImage(
            sitk.GetImageFromArray(dataset.pixel_array), tmp_path / "slice.dcm", True, compressor=codec
        )
        compressed = pydicom.dcmread(tmp_path / "slice.dcm")
        assert compressed.file_meta.TransferSyntaxUID == syntax
        dataset["PixelData"] = compressed["PixelData"]
        dataset.file_meta.TransferSyntaxUID = syntax
    directory = write_series(tmp_path / "ct", slices)
    np.testing.assert_array_equal(read_voxels(directory), CT[:14])
    path = next(directory.iterdir())
    path.write_bytes(path.read_bytes()[:-50])
    with raises_code("truncated_file"):
        open_image(directory)


@pytest.mark.parametrize(
    "name", ["MR_small_RLE", "MR_small_jp2klossless", "MR_small_jpeg_ls_lossless", "MR_small_bigendian"]
)
def test_pydicoms_samples_equal_their_uncompressed_original(tmp_path, name):
    samples = Path(pydicom.__file__).parent / "data" / "test_files"
    actual = read_voxels(shutil.copy(samples / f"{name}.dcm", tmp_path))
    np.testing.assert_array_equal(actual[0], pydicom.dcmread(samples / "MR_small.dcm").pixel_array)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("syntax", [None, uid.RLELossless, JPEG_LS])
def test_highdicoms_multi_frame_ct(tmp_path, syntax):
    from highdicom.legacy import LegacyConvertedEnhancedCTImage

    slices = make_ct_slices(CT[:14], GRID, Manufacturer="maker", ContentDate="20200101", ContentTime="120000")
    dataset = LegacyConvertedEnhancedCTImage(slices, "1.2.3.11", 1, "1.2.3.12", 1)
    if syntax:
        pydicom.pixels.compress(dataset, syntax)
    np.testing.assert_array_equal(read_voxels(write_dataset(tmp_path / "ct.dcm", dataset)), CT[:14])


def test_a_multi_frame_rescale_is_per_frame_or_else_top_level(tmp_path):
    slices = [make_ct_slices(SLAB, GRID, intercept=-1000 + k)[k] for k in range(3)]
    dataset = make_enhanced_ct(slices)
    del dataset.PerFrameFunctionalGroupsSequence[0].PixelValueTransformationSequence
    dataset.RescaleIntercept = -1000
    np.testing.assert_array_equal(read_voxels(write_dataset(tmp_path / "ct.dcm", dataset)), SLAB)


@pytest.mark.parametrize(
    "attributes",
    [
        {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"},
        {"WindowCenter": 40, "WindowWidth": 10, "SmallestImagePixelValue": 1100},
        {"SliceThickness": 7, "SpacingBetweenSlices": 9, "SliceLocation": 0, "PatientPosition": "FFP"},
        {"GantryDetectorTilt": 20, "PixelAspectRatio": [1, 3], "ReconstructionDiameter": 500},
        {"LossyImageCompression": "00", "RescaleType": "HU"},
        {"RescaleType": "Hounsfield Unit", "ImageType": ["DERIVED", "PRIMARY", "AXIAL", "VMI"]},
        {"RescaleType": "US"},
    ],
    ids=str,
)
def test_attributes_that_change_no_voxel_are_ignored(tmp_path, attributes):
    directory = write_slab(tmp_path, **attributes)
    np.testing.assert_allclose(open_image(directory).grid.affine, GRID.affine, atol=1e-6)
    np.testing.assert_array_equal(read_voxels(directory), SLAB)


IODINE_MAPPING = make_dataset(MeasurementUnitsCodeSequence=[make_dataset(CodeValue="mg/cm3")])


@pytest.mark.parametrize(
    ("attributes", "code", "pattern"),
    [
        *(
            ({"RescaleType": name}, "not_hu", f"RescaleType '{name}'")
            for name in ("HU_MOD", "MGML", "Z_EFF", "ED")
        ),
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "EFF_ATOMIC_NUM"]}, "not_hu", "ImageType"),
        ({"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "MIP"]}, "not_hu", "MIP"),
        ({"RealWorldValueMappingSequence": [IODINE_MAPPING]}, "not_hu", "mg/cm3"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "AXIAL", "NOISE_MAP"]}, "not_hu", "NOISE_MAP"),
        ({"RescaleType": "US", "MultienergyCTAcquisition": "YES"}, "not_hu", "RescaleType 'US'"),
        ({"LossyImageCompressionMethod": "ISO_10918_1"}, "lossy_compression", "lossy"),
        ({"LossyImageCompression": "01"}, "lossy_compression", "LossyImageCompression '01'"),
        ({"ModalityLUTSequence": [make_dataset(ModalityLUTType="HU")]}, "unsupported_field", "ModalityLUT"),
        ({"SamplesPerPixel": 3}, "unsupported_field", "SamplesPerPixel"),
        ({"PhotometricInterpretation": "PALETTE COLOR"}, "unsupported_field", "PALETTE"),
        ({"BitsAllocated": 12}, "unsupported_field", "BitsAllocated 12"),
        ({"HighBit": 15}, "conflicting_fields", "HighBit 15.*BitsStored 12"),
        ({"BitsStored": 17}, "conflicting_fields", "BitsStored 17.*BitsAllocated 16"),
        ({"Rows": 40}, "conflicting_fields", "PixelData.*Rows"),
        ({"Columns": 46}, "conflicting_fields", "PixelData.*Columns"),
        ({"NumberOfFrames": 2}, "conflicting_fields", "NumberOfFrames 2.*PerFrame"),
        ({"RescaleSlope": 0}, "invalid_header", "RescaleSlope"),
        ({"PixelSpacing": [0.7]}, "invalid_header", "PixelSpacing"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "invalid_header", "ImageOrientationPatient"),
        ({"ImageOrientationPatient": [1, 0, 0, 0.1, 0.995, 0]}, "sheared_grid", "5.7 degrees"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_contradictory_or_unsupported_attributes_are_rejected(tmp_path, attributes, code, pattern):
    with raises_code(code, pattern):
        read_voxels(write_slab(tmp_path, **attributes))


@pytest.mark.parametrize("syntax", [uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000])
def test_a_lossy_transfer_syntax_is_rejected_without_the_flag(tmp_path, syntax):
    slices = make_ct_slices(SLAB, GRID)
    slices[1].compress(uid.RLELossless)
    slices[1].file_meta.TransferSyntaxUID = syntax
    with raises_code("lossy_compression", "JPEG"):
        read_voxels(write_series(tmp_path, slices))


def test_virtual_images_of_a_multi_energy_ct_are_recognised(tmp_path):
    monoenergetic, noncontrast = (
        open_image(write_slab(tmp_path / name, ImageType=["DERIVED", "PRIMARY", "AXIAL", name]))
        for name in ("VMI", "MAT_REMOVED")
    )
    assert ([note.code for note in monoenergetic.notes], noncontrast.phase) == (
        ["monoenergetic"],
        "noncontrast",
    )


def test_a_multi_frame_projection_is_rejected(tmp_path):
    dataset = make_enhanced_ct(make_ct_slices(SLAB, GRID))
    frame_type = make_dataset(VolumeBasedCalculationTechnique="MAX_IP")
    dataset.SharedFunctionalGroupsSequence[0].CTImageFrameTypeSequence = [frame_type]
    with raises_code("not_hu", "MAX_IP"):
        read_voxels(write_dataset(tmp_path / "ct.dcm", dataset))


def test_another_modality_is_noted(tmp_path):
    assert [note.code for note in open_image(write_slab(tmp_path, Modality="MR")).notes] == ["not_hu"]


def test_a_mask_on_pixel_padding_is_rejected(tmp_path):
    values = CT.copy()
    values[:, :, :12] = -3024
    slices = make_ct_slices(CT, GRID)
    for dataset, section in zip(slices, values, strict=True):
        dataset.set_pixel_data(section + 1024, "MONOCHROME2", 16)
        dataset.add_new("PixelPaddingValue", "SS", -2000)
    directory = write_series(tmp_path, slices)
    inner_mask = make_sphere_mask(4.0)
    np.testing.assert_array_equal(read_masked_values(directory, make_image(inner_mask))[0], CT[inner_mask])
    with raises_code("outside_field_of_view", f"{MASK[:, :, :12].sum()} voxels"):
        read_masked_values(directory, make_image(MASK))


@pytest.mark.parametrize("length", [0, 140, 400, 700, 2000, -2])
def test_a_truncated_slice_in_the_mask_is_rejected(tmp_path, length):
    slices = make_ct_slices(CT, GRID)[6:19]
    path = write_dataset(tmp_path / "truncated", slices.pop(6))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError) as caught:
        read_masked_values(write_series(tmp_path, slices), make_image(MASK))
    assert caught.value.code in ("truncated_file", "missing_slices")


def test_only_pydicoms_exceptions_are_blamed_on_the_file():
    with raises_code("corrupt_file", "AttributeError"), translate_dicom_errors("image"):
        _ = pydicom.Dataset().Rows
    with pytest.raises(AttributeError), translate_dicom_errors("image"):
        _ = object().Rows


@pytest.mark.parametrize(
    ("expected", "descriptions"),
    [
        (
            "noncontrast",
            ["Abdomen non-contrast", "ABD W/O CONTRAST", "Abd nativ 5.0", "PRE LIVER", "ABD_WO", "ohne KM"],
        ),
        ("arterial", ["Pancreas ART 1.0", "late arterial with contrast", "Abdomen arteriell", "ART1.25"]),
        ("venous", ["portal venous", "PV 2mm", "Abd_venös_B30f", "PVP post contrast"]),
        ("delayed", ["3 min delay"]),
        (
            "",
            [
                "",
                "LIVER 3 PHASE (AP)",
                "Heart",
                "art + ven",
                "ABD W/O & W CONTRAST",
                "with and without contrast",
            ],
        ),
        (
            "",
            ["pre-op pancreas", "pre and post contrast", "CT w/wo contrast", "Ventral hernia", "IV contrast"],
        ),
    ],
)
def test_a_description_names_at_most_one_phase(expected, descriptions):
    assert {text: infer_phase(text) for text in descriptions} == dict.fromkeys(descriptions, expected)


def test_another_phase_is_rejected_unless_the_user_states_the_phase(tmp_path):
    source = open_image(write_slab(tmp_path, SeriesDescription="Zzyzx non-contrast"))
    assert source.check_phase("noncontrast", is_stated=False) == source.check_phase("", is_stated=False) == []
    with raises_code("phase_mismatch", "noncontrast phase.*venous phase") as caught:
        source.check_phase("venous", is_stated=False)
    assert "Zzyzx" not in str(caught.value)
    assert [note.code for note in source.check_phase("venous", is_stated=True)] == ["phase_mismatch"]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"StudyDate": "20240403", "AcquisitionDate": "20240405"}, date(2024, 4, 3)),
        ({"StudyDate": "19000101", "SeriesDate": "20240404"}, date(2024, 4, 4)),
        ({}, None),
    ],
)
def test_the_scan_date_is_the_first_real_date(tmp_path, attributes, expected):
    source = open_image(write_slab(tmp_path, **attributes))
    assert (source.scan_date, source.study_uid) == (expected, STUDY_UID)


def test_the_scanner_is_recorded_and_the_patient_is_not(tmp_path):
    scanner = {"Manufacturer": "Maker", "ManufacturerModelName": "M 64", "ConvolutionKernel": ["I30f", "3"]}
    slices = make_ct_slices(CT, GRID, SliceThickness=3, KVP=120, StudyDate="20240403", **scanner)
    features = pr.extract(
        write_series(tmp_path / "Zzyzx", slices), {"pancreas": make_image(MASK)}, GLAND_PROTOCOL
    )
    assert features.acquisition == {
        "acq_manufacturer": "Maker", "acq_model": "M 64", "acq_kvp": 120, "acq_kernel": "I30f 3",
        "acq_thickness_mm": 3, "acq_pixel_mm": 0.75, "acq_slice_mm": 2,
    }  # fmt: skip
    for identifier in ("Zzyzx", BIRTH_DATE, STUDY_UID, "20240403", "2024-04-03"):
        assert identifier not in str(features.to_dict())


@pytest.mark.parametrize(("stored_offset", "intercept"), [(0, 0), (0, -1024), (1024, -1024)])
def test_a_mask_that_is_stored_as_an_image_series(tmp_path, stored_offset, intercept):
    slices = make_ct_slices(
        MASK + stored_offset, GRID, intercept=0, RescaleIntercept=intercept, Modality="OT"
    )
    directory = write_series(tmp_path, slices)
    for path in (directory, next(directory.iterdir())):
        np.testing.assert_array_equal(read_mask_on_grid(path), MASK)


def test_a_ct_or_an_incomplete_series_is_not_a_mask(tmp_path):
    with raises_code("swapped_inputs"):
        open_segmentation(write_slab(tmp_path / "ct"))
    slices = make_ct_slices(MASK[8:16].astype(int), GRID, intercept=0)
    with raises_code("missing_slices"):
        open_segmentation(write_series(tmp_path / "mask", slices[:2] + slices[3:]))


@pytest.mark.slow
def test_the_real_slices_give_the_features_of_the_same_slab_of_the_nrrd(data, tmp_path):
    with zipfile.ZipFile(data / "nih-pancreas-ct" / "PANCREAS_0001_dicom_slab.zip") as archive:
        archive.extractall(tmp_path)
    image = sitk.ReadImage(REAL_CT)
    grid = open_image(tmp_path).grid
    first_slice = image.TransformPhysicalPointToIndex(grid.origin_mm)[2]
    slab = image[:, :, first_slice : first_slice + grid.shape[0]]
    expected = pr.extract(slab, {"pancreas": REAL_MASK}, "whole-pancreas")
    actual = pr.extract(tmp_path, {"pancreas": REAL_MASK}, "whole-pancreas")
    assert len(actual) == 924
    assert dict(actual) == pytest.approx(dict(expected), rel=1e-6)
