"""DICOM SEG: each attribute that can change a mask is honoured or rejected. highdicom writes."""

from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
from pydicom import uid

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.io.dicom.datasets import get_functional_group
from PancreasRadiomicsLib.io.inputs import open_image, open_segmentation
from support.cases_in_memory import GRID, make_ct_array, make_sphere_mask
from support.dicom_writing import make_ct_slices, make_seg, write_dataset, write_series
from support.input_errors import raises_code
from support.reading import read_mask_on_grid, read_masked_values

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

CT = make_ct_array()
SLICES = make_ct_slices(CT, GRID)
SPHERE = make_sphere_mask()
SHELL = SPHERE & ~make_sphere_mask(4.0)


def write_seg(directory, dataset, **measures):
    """Write `dataset` with the given attributes of Pixel Measures. None removes an attribute."""
    group = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    for keyword, value in measures.items():
        group.pop(keyword, None) if value is None else setattr(group, keyword, value)
    return write_dataset(directory / "seg.dcm", dataset)


def compute_volume_mm3(path, image_grid=None):
    mask = open_segmentation(path).read_mask(0, image_grid)
    return mask.array.sum() * np.prod(mask.grid.spacing_mm)


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uid.ExplicitVRLittleEndian),
        ("BINARY", uid.ImplicitVRLittleEndian),
        ("FRACTIONAL", uid.RLELossless),
        ("LABELMAP", uid.ExplicitVRLittleEndian),
        pytest.param("LABELMAP", uid.JPEGLSLossless, marks=pytest.mark.python312),
    ],
)
def test_frames_are_mapped_by_position(tmp_path, kind, syntax):
    cysts = make_sphere_mask(1.9, (2, 9, 9)) | make_sphere_mask(1.9, (21, 30, 12))
    dataset = make_seg(SLICES, {"Cyst": cysts, "Pancreas": SHELL}, kind, transfer_syntax_uid=syntax)
    assert dataset.NumberOfFrames < GRID.shape[0]
    path = write_seg(tmp_path, dataset)
    np.testing.assert_array_equal(read_mask_on_grid(path), cysts)
    np.testing.assert_array_equal(read_mask_on_grid(path, index=1), SHELL)
    assert compute_volume_mm3(path) == pytest.approx(cysts.sum() * np.prod(GRID.spacing_mm))


@pytest.mark.parametrize("image_spacing_mm", [None, 0.4, 1, 2])
@pytest.mark.parametrize("stated_spacing_mm", [None, 0.5, 1, 2, 5])
def test_adjacent_frames_leave_no_stripes_whatever_spacing_is_stated(
    tmp_path, stated_spacing_mm, image_spacing_mm
):
    path = write_seg(tmp_path, make_seg(SLICES, {"Cyst": SPHERE}), SpacingBetweenSlices=stated_spacing_mm)
    image_grid = image_spacing_mm and replace(GRID, spacing_mm=(image_spacing_mm, 0.8, 0.7))
    assert compute_volume_mm3(path, image_grid) == pytest.approx(SPHERE.sum() * np.prod(GRID.spacing_mm))


def test_a_single_frame_from_a_thicker_series_is_as_thick_as_it_states(tmp_path):
    mask = SPHERE & (np.arange(24) == 12)[:, None, None]
    path = write_seg(tmp_path, make_seg(SLICES, {"Cyst": mask}), SpacingBetweenSlices=None)
    thin_grid = replace(GRID, shape=(120, 41, 45), spacing_mm=(0.4, 0.8, 0.7))
    assert read_mask_on_grid(path, thin_grid).sum() == 5 * mask.sum()


def test_frames_of_an_overlapping_reconstruction_take_the_images_spacing(tmp_path):
    mask = SPHERE & (np.arange(24) % 4 == 0)[:, None, None]
    path = write_seg(tmp_path, make_seg(SLICES, {"Cyst": mask}), SpacingBetweenSlices=None, SliceThickness=4)
    np.testing.assert_array_equal(read_mask_on_grid(path), mask)


def test_positions_that_contradict_both_lengths_need_the_image(tmp_path):
    path = write_seg(tmp_path, make_seg(SLICES, {"Cyst": SPHERE}), SpacingBetweenSlices=1, SliceThickness=1)
    np.testing.assert_array_equal(read_mask_on_grid(path), SPHERE)
    with raises_code("conflicting_fields", "spacing of 2 mm.*SpacingBetweenSlices 1 and SliceThickness 1"):
        compute_volume_mm3(path)


@pytest.mark.parametrize("alignment_bytes", [1, 2])
def test_frames_that_are_padded_to_whole_bytes(tmp_path, alignment_bytes):
    dataset = make_seg(SLICES, {"Cyst": SPHERE})
    frames = np.unpackbits(np.frombuffer(dataset.PixelData, "u1"), bitorder="little")[: 9 * 41 * 45].reshape(
        9, -1
    )
    packed = np.packbits(frames, axis=1, bitorder="little")
    dataset.PixelData = np.pad(packed, [(0, 0), (0, -packed.shape[1] % alignment_bytes)]).tobytes()
    np.testing.assert_array_equal(read_mask_on_grid(write_seg(tmp_path, dataset)), SPHERE)


def write_fractional_seg(directory, stored_values, maximum=255):
    """Write one sphere for each of `stored_values`."""
    dataset = make_seg(SLICES, {f"Cyst {n}": SPHERE for n in range(len(stored_values))}, "FRACTIONAL")
    groups = (
        get_functional_group(dataset, frame, "SegmentIdentificationSequence")
        for frame in range(dataset.NumberOfFrames)
    )
    values = [stored_values[group.ReferencedSegmentNumber - 1] for group in groups]
    dataset.PixelData = ((dataset.pixel_array > 0) * np.array(values, "u1")[:, None, None]).tobytes()
    dataset.MaximumFractionalValue = maximum
    return write_seg(directory, dataset)


@pytest.mark.parametrize(("stored_value", "maximum"), [(255, 255), (128, 255), (1, 255), (1, 1), (50, 100)])
def test_a_fractional_seg_is_thresholded_at_one_half_unless_it_is_binary(tmp_path, stored_value, maximum):
    np.testing.assert_array_equal(
        read_mask_on_grid(write_fractional_seg(tmp_path, [stored_value], maximum)), SPHERE
    )


@pytest.mark.parametrize(("stored_values", "maximum"), [([100], 255), ([1, 255], 255), ([255], 100)])
def test_fractional_values_that_contradict_their_maximum_are_rejected(tmp_path, stored_values, maximum):
    with raises_code("conflicting_fields", "MaximumFractionalValue"):
        read_mask_on_grid(write_fractional_seg(tmp_path, stored_values, maximum))


def set_first_frame(group_keyword, **attributes):
    return lambda dataset: get_functional_group(dataset, 0, group_keyword).update(attributes)


@pytest.mark.parametrize(
    ("modify", "code", "pattern"),
    [
        (lambda dataset: dataset.update({"NumberOfFrames": 8}), "conflicting_fields", "NumberOfFrames 8"),
        (lambda dataset: dataset.update({"ConcatenationUID": "1.2.9"}), "unsupported_field", "Concatenation"),
        (lambda dataset: dataset.update({"Rows": 40}), "conflicting_fields", "PixelData.*Rows"),
        (lambda dataset: dataset.update({"SegmentationType": "HEIGHTMAP"}), "unsupported_field", "HEIGHTMAP"),
        (
            set_first_frame("SegmentIdentificationSequence", ReferencedSegmentNumber=7),
            "conflicting_fields",
            "Number 7",
        ),
        (
            set_first_frame("PlanePositionSequence", ImagePositionPatient=None),
            "invalid_header",
            "ImagePosition",
        ),
        (
            set_first_frame("PlanePositionSequence", ImagePositionPatient=[-15, 20, -266.7]),
            "missing_slices",
            "uneven",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_contradictory_or_unsupported_attributes_are_rejected(tmp_path, modify, code, pattern):
    dataset = make_seg(SLICES, {"Cyst": SPHERE})
    modify(dataset)
    with raises_code(code, pattern):
        read_mask_on_grid(write_seg(tmp_path, dataset))


def test_a_seg_selects_the_acquisition_that_its_frames_derive_from(tmp_path):
    grid = Grid((6, 41, 45), GRID.spacing_mm)
    first_slices, second_slices = (make_ct_slices(CT[9:15] + n, grid, AcquisitionNumber=n) for n in (1, 2))
    directory = write_series(tmp_path / "ct", first_slices + second_slices)
    values, _ = read_masked_values(
        directory, write_seg(tmp_path, make_seg(second_slices, {"Cyst": SPHERE[9:15]}))
    )
    np.testing.assert_array_equal(values, CT[9:15][SPHERE[9:15]] + 2)


def test_a_file_that_is_truncated_anywhere_is_rejected(tmp_path):
    path = write_seg(tmp_path, make_seg(SLICES, {"Cyst": make_sphere_mask(3.0)}))
    content = path.read_bytes()
    for length in range(0, len(content), 83):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"truncated|no supported format"):
            read_mask_on_grid(path)


def test_dcmqis_files_equal_its_nrrd_and_highdicoms_reading(data):
    directory = data / "dicom-seg"
    grid = open_image(directory / "ct-3slice").grid
    np.testing.assert_array_equal(
        *(read_mask_on_grid(directory / name, grid) for name in ("liver.dcm", "liver_seg.nrrd"))
    )
    slices = sorted(
        map(pydicom.dcmread, (directory / "ct-3slice").iterdir()),
        key=lambda item: item.ImagePositionPatient[2],
    )
    path = directory / "partial_overlaps.dcm"
    expected = highdicom.seg.segread(path).get_pixels_by_source_instance(
        [item.SOPInstanceUID for item in slices], ignore_spatial_locations=True
    )
    assert len(open_segmentation(path).segments) == expected.shape[-1] == 5
    for index in range(5):
        np.testing.assert_array_equal(read_mask_on_grid(path, grid, index), expected[..., index])
