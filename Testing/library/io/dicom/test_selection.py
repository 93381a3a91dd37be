"""Selection among the series of a directory, and among the acquisitions that share a series UID."""

import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.io.inputs import open_image
from support.cases_in_memory import make_image
from support.dicom_writing import (
    SERIES_UID,
    make_ct_slices,
    make_enhanced_ct,
    make_references,
    make_rtstruct,
    trace_contours,
    write_dataset,
    write_series,
)
from support.input_errors import raises_code
from support.reading import assert_same_grid, read_masked_values, read_voxels

pytestmark = pytest.mark.slow

GRID = Grid((10, 6, 6), (2.0, 1.0, 1.0), (5.0, 5.0, 0.0))
ARTERIAL, VENOUS = np.random.default_rng(0).integers(0, 200, (2, *GRID.shape))
MASK = np.pad(np.ones((4, 2, 2), bool), [(3, 3), (2, 2), (2, 2)])
UID_PATTERN = re.compile(r"\d+\.\d+\.\d+")


def make_slices(values, offset_mm=0.0, first_instance=1, **attributes):
    slices = make_ct_slices(values, replace(GRID, origin_mm=(5.0, 5.0, offset_mm)), **attributes)
    for number, dataset in enumerate(slices, first_instance):
        dataset.InstanceNumber = number
    return slices


def test_a_series_is_selected_by_number_uid_or_file(tmp_path, capsys):
    write_series(tmp_path, make_slices(ARTERIAL, SeriesNumber=2, SeriesDescription="Arterial"))
    write_series(
        tmp_path, make_slices(VENOUS[:2], series="1.2.3.9", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    )
    np.testing.assert_array_equal(read_voxels(tmp_path), ARTERIAL)
    venous_slices = make_slices(VENOUS, series="1.2.3.11", SeriesNumber=3)
    write_series(tmp_path, venous_slices)
    with raises_code("ambiguous_series", r"holds 2 series.*number 2 \(10 slices of 2 mm\)"):
        open_image(tmp_path)
    with raises_code("unknown_series", "no series number 7"):
        open_image(tmp_path, series="7")
    slice_path = write_dataset(tmp_path / "copy", venous_slices[5])
    for path, series in ((tmp_path, "1.2.3.11"), (tmp_path, "3.0"), (tmp_path, 3), (slice_path, None)):
        np.testing.assert_array_equal(read_voxels(path, series=series), VENOUS)
    assert main(["series", str(tmp_path)]) == 0
    rows = [line.split()[:-1] for line in capsys.readouterr().out.splitlines()]
    assert ["2", "CT", "10", "2", "Arterial", SERIES_UID] in rows


@pytest.mark.parametrize("series_number", [4, None])
def test_no_error_or_note_contains_a_uid(tmp_path, series_number):
    for number, values in enumerate((ARTERIAL, VENOUS), 1):
        write_series(tmp_path, make_slices(values, AcquisitionNumber=number, SeriesNumber=series_number))
    texts = [note.message for note in open_image(tmp_path, series=f"{SERIES_UID}:1").notes]
    for series, code in (
        (None, "ambiguous_series"),
        (SERIES_UID, "ambiguous_series"),
        ("1.2.99", "unknown_series"),
    ):
        with raises_code(code) as caught:
            open_image(tmp_path, series=series)
        texts.append(str(caught.value.to_dict()))
    assert len(texts) == 4
    assert not UID_PATTERN.search(" ".join(texts))


@pytest.mark.parametrize("offset_mm", [0, 1, 0.3, -6, 7])
@pytest.mark.parametrize(
    ("first_attributes", "second_attributes"),
    [
        ({"AcquisitionNumber": 1}, {"AcquisitionNumber": 2}),
        ({"TemporalPositionIdentifier": 1}, {"TemporalPositionIdentifier": 2}),
        ({"AcquisitionTime": "101500"}, {"AcquisitionTime": "101540"}),
        ({"ConvolutionKernel": "B30f"}, {"ConvolutionKernel": "B70f"}),
        ({"KVP": 80}, {"KVP": 140}),
        ({}, {"first_instance": 11}),
    ],
    ids=lambda attributes: "".join(attributes),
)
def test_acquisitions_over_the_same_range_are_never_merged(
    tmp_path, offset_mm, first_attributes, second_attributes
):
    write_series(tmp_path, make_slices(ARTERIAL, SeriesNumber=4, **first_attributes))
    write_series(tmp_path, make_slices(VENOUS, offset_mm, SeriesNumber=4, **second_attributes))
    with raises_code("ambiguous_series", "2 acquisitions.*number 4:1.*number 4:2"):
        open_image(tmp_path)
    np.testing.assert_array_equal(read_voxels(tmp_path, series="4:1"), ARTERIAL)
    np.testing.assert_array_equal(read_voxels(tmp_path, series=f"{SERIES_UID}:2"), VENOUS)


def test_interleaved_acquisitions_that_are_each_numbered_from_one(tmp_path):
    write_series(tmp_path, make_slices(ARTERIAL) + make_slices(VENOUS, 1.0))
    np.testing.assert_array_equal(read_voxels(tmp_path, series=f"{SERIES_UID}:2"), VENOUS)


@pytest.mark.parametrize("has_same_uids", [False, True])
def test_acquisitions_that_nothing_separates_are_rejected(tmp_path, has_same_uids):
    arterial_slices = make_slices(ARTERIAL)
    venous_slices = make_slices(VENOUS)
    for arterial, venous in zip(arterial_slices, venous_slices, strict=True) if has_same_uids else ():
        venous.SOPInstanceUID = arterial.SOPInstanceUID
    write_series(tmp_path / "a", arterial_slices)
    write_series(tmp_path / "b", venous_slices)
    with raises_code("repeated_positions", "ImagePositionPatient.*PixelData"):
        open_image(tmp_path)


@pytest.mark.parametrize("keyword", ["FrameAcquisitionNumber", "TemporalPositionIndex", "StackID", None])
def test_the_phases_of_an_enhanced_ct_are_selectable(tmp_path, keyword):
    contents = [
        {keyword: str(n) if keyword == "StackID" else n} if keyword else {} for n in [1] * 10 + [2] * 10
    ]
    path = write_dataset(
        tmp_path / "ct.dcm", make_enhanced_ct(make_slices(ARTERIAL) + make_slices(VENOUS), contents)
    )
    with raises_code("ambiguous_series", "2 acquisitions"):
        open_image(path)
    np.testing.assert_array_equal(read_voxels(path, series=f"{SERIES_UID}:2"), VENOUS)


@pytest.mark.parametrize(
    ("keyword", "values"),
    [
        ("AcquisitionNumber", range(10)),
        ("AcquisitionNumber", [2, 2, 2, 3, 3, 3, 1, 1, 1, 1]),
        ("AcquisitionNumber", [1, 1, 1, 1, 7, 1, 1, 1, 1, 1]),
        ("InstanceNumber", [1, 6, 2, 7, 3, 8, 4, 9, 5, 10]),
        ("InstanceNumber", [1, 2, 3, 4, 5, 1, 2, 3, 4, 5]),
        ("InstanceNumber", [3, 9, 1, 4, 10, 2, 8, 6, 5, 7]),
        ("AcquisitionTime", [f"1015{n // 3:02}" for n in range(10)]),
    ],
    ids=str,
)
def test_slabs_and_renumbered_slices_stay_one_volume(tmp_path, keyword, values):
    slices = make_slices(VENOUS)
    for dataset, value in zip(slices, values, strict=True):
        setattr(dataset, keyword, value)
    assert open_image(write_series(tmp_path, slices)).series_key == SERIES_UID
    np.testing.assert_array_equal(read_voxels(tmp_path), VENOUS)


def test_slabs_that_are_each_numbered_from_one_stay_one_volume_without_a_thickness(tmp_path):
    for offset_mm in (0, 20, 40):
        write_series(tmp_path, make_slices(VENOUS, offset_mm, SliceThickness=None))
    np.testing.assert_array_equal(read_voxels(tmp_path), np.concatenate([VENOUS] * 3))


@pytest.mark.parametrize("attributes", [{}, {"first_instance": 11}, {"AcquisitionNumber": 2}], ids=str)
def test_a_series_that_was_exported_twice_is_read_once(tmp_path, attributes):
    write_series(tmp_path, make_slices(VENOUS) + make_slices(VENOUS, **attributes))
    assert_same_grid(open_image(tmp_path).grid, GRID)
    np.testing.assert_array_equal(read_voxels(tmp_path), VENOUS)


def test_a_repeated_position_is_rejected_only_at_the_mask(tmp_path):
    write_series(
        tmp_path, make_slices(VENOUS, AcquisitionNumber=1) + make_slices(ARTERIAL, 18, AcquisitionNumber=2)
    )
    values, source = read_masked_values(tmp_path, make_image(MASK, GRID))
    np.testing.assert_array_equal(values, VENOUS[MASK])
    assert (source.grid.shape[0], [note.code for note in source.notes]) == (19, ["files_skipped"])
    with raises_code("repeated_positions"):
        read_masked_values(tmp_path, make_image(np.roll(MASK, 3, axis=0), GRID))


def test_the_acquisition_that_a_segmentation_references_is_selected(tmp_path):
    venous_slices = make_slices(VENOUS, AcquisitionNumber=2)
    directory = write_series(tmp_path / "ct", make_slices(ARTERIAL, AcquisitionNumber=1) + venous_slices)
    dataset = make_rtstruct({"Cyst": trace_contours(MASK, GRID)})
    for item, ct_slice in zip(dataset.ROIContourSequence[0].ContourSequence, venous_slices[3:], strict=False):
        item.ContourImageSequence = make_references([ct_slice])
    values, _ = read_masked_values(directory, write_dataset(tmp_path / "rs.dcm", dataset))
    np.testing.assert_array_equal(values, VENOUS[MASK])


def test_the_only_acquisition_that_covers_the_mask_is_selected(tmp_path):
    write_series(
        tmp_path, make_slices(ARTERIAL, 14, AcquisitionNumber=1) + make_slices(VENOUS, AcquisitionNumber=2)
    )
    np.testing.assert_array_equal(read_masked_values(tmp_path, make_image(MASK, GRID))[0], VENOUS[MASK])


def test_the_real_series_with_two_contrast_phases(data, tmp_path):
    directory = data / "multiphase-follow-up"
    with zipfile.ZipFile(directory / "baseline.zip") as archive:
        archive.extractall(tmp_path)
    mask_path = directory / "baseline_head_sphere.nii.gz"
    with raises_code("ambiguous_series", "2 acquisitions"):
        read_masked_values(tmp_path, mask_path, series="4")
    for series, expected_hu in (("4:1", 115.3), ("04:02:00", 120.1)):
        values, source = read_masked_values(tmp_path, mask_path, series=series)
        assert (values.mean(), source.phase) == (pytest.approx(expected_hu, abs=0.05), "")
    assert open_image(tmp_path, series="2").phase == "noncontrast"
