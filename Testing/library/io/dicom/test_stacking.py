"""Series whose slices are not an even, straight stack: missing slices, variable spacing and gantry tilt."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from pydicom import uid

from PancreasRadiomicsLib.images.geometry import Box, Grid
from PancreasRadiomicsLib.io.inputs import open_image, open_segmentation
from support.cases_in_memory import GRID, make_ct_array, make_image, make_sphere_mask, write_volume
from support.dicom_writing import (
    make_ct_slices,
    make_rtstruct,
    make_seg,
    trace_contours,
    write_dataset,
    write_series,
)
from support.input_errors import raises_code
from support.reading import assert_same_grid, make_tilted_grid, read_masked_values, read_voxels

pytestmark = pytest.mark.slow

CT = make_ct_array()
MASK = make_sphere_mask()


def make_displaced_slices(offsets_mm):
    slices = make_ct_slices(CT, GRID)
    for dataset, offset_mm in zip(slices, offsets_mm, strict=True):
        dataset.ImagePositionPatient = np.add(dataset.ImagePositionPatient, offset_mm).round(4).tolist()
    return slices


def write_mask(directory, mask_format, slices, grid):
    if mask_format == "RTSTRUCT":
        return write_dataset(directory / "rs.dcm", make_rtstruct({"Cyst": trace_contours(MASK, grid)}))
    if mask_format == "SEG":
        return write_dataset(directory / "seg.dcm", make_seg(slices, {"Cyst": MASK}))
    return write_volume(directory / "mask.nrrd", MASK, grid)


def test_a_missing_slice_is_rejected_at_the_mask_and_interpolated_elsewhere(tmp_path):
    slices = make_ct_slices(CT, GRID)
    with raises_code("missing_slices", "1 missing at a spacing of 2 mm"):
        read_masked_values(write_series(tmp_path / "inside", slices[:11] + slices[12:]), make_image(MASK))
    source = open_image(write_series(tmp_path / "outside", slices[:2] + slices[3:]))
    expected = CT.copy()
    expected[2] = np.rint((CT[1] + CT[3]) / 2)
    patch = source.read(GRID.box)
    np.testing.assert_array_equal(patch.array, expected)
    mask = open_segmentation(make_image(MASK)).read_mask(0, None)
    assert [note.code for note in source.check_masks([mask], patch)] == ["uneven_slices"]


def test_rounded_positions_are_an_even_stack(tmp_path):
    write_series(
        tmp_path,
        make_displaced_slices([(0.05 * (k % 2), 0, 0.05 * (0 < k < 23 and k % 2)) for k in range(24)]),
    )
    assert_same_grid(open_image(tmp_path).grid, GRID)
    np.testing.assert_array_equal(read_voxels(tmp_path), CT)


@pytest.mark.parametrize("added_gap_mm", [0.7, 2])
def test_a_change_of_spacing_within_the_mask_is_rejected(tmp_path, added_gap_mm):
    write_series(tmp_path, make_displaced_slices([(0, 0, added_gap_mm * max(k - 10, 0)) for k in range(24)]))
    with raises_code("missing_slices", "unevenly spaced"):
        read_masked_values(tmp_path, make_image(MASK))


def test_an_additional_slice_is_skipped_with_a_note(tmp_path):
    slices = make_ct_slices(CT, GRID)
    additional_slice = copy.deepcopy(slices[12])
    additional_slice.SOPInstanceUID = uid.generate_uid()
    additional_slice.ImagePositionPatient[2] = -275.2
    values, source = read_masked_values(write_series(tmp_path, [*slices, additional_slice]), make_image(MASK))
    np.testing.assert_array_equal(values, CT[MASK])
    assert [note.code for note in source.notes] == ["files_skipped"]


def test_slices_of_different_pixel_spacing_are_rejected(tmp_path):
    slices = make_ct_slices(CT[:10], GRID)
    for dataset in slices[6:]:
        dataset.PixelSpacing = [0.9, 0.9]
    with raises_code("conflicting_fields", "PixelSpacing"):
        open_image(write_series(tmp_path, slices))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mask_format", ["NRRD", "RTSTRUCT", "SEG"])
@pytest.mark.parametrize("other_spacing_mm", [1, 4, 5, -3])
def test_the_grid_has_the_spacing_of_the_slices_at_the_mask(tmp_path, mask_format, other_spacing_mm):
    slices = make_ct_slices(CT, GRID)
    first_z_mm = GRID.origin_mm[2] + other_spacing_mm + 46 * (other_spacing_mm > 0)
    longer_grid = Grid((30, 41, 45), (other_spacing_mm, 0.8, 0.7), (*GRID.origin_mm[:2], first_z_mm))
    longer_run = make_ct_slices(
        np.zeros(longer_grid.shape), longer_grid, SliceThickness=abs(other_spacing_mm)
    )
    directory = write_series(tmp_path / "ct", slices + longer_run)
    values, source = read_masked_values(directory, write_mask(tmp_path, mask_format, slices, GRID))
    assert source.grid.spacing_mm == pytest.approx(GRID.spacing_mm)
    np.testing.assert_array_equal(values, CT[MASK])


#: The last has an offset of exactly half a pixel between slices.
TILTED_GRIDS = {
    "forward": make_tilted_grid(12),
    "backward": make_tilted_grid(-25),
    "half pixel": Grid.from_affine(GRID.shape, GRID.affine + np.outer((0, 0.4, 0, 0), (1, 0, 0, 0))),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mask_format", ["NRRD", "RTSTRUCT", "SEG"])
@pytest.mark.parametrize("name", TILTED_GRIDS)
def test_a_gantry_tilt_keeps_the_acquired_values_and_the_volume(tmp_path, mask_format, name):
    grid = TILTED_GRIDS[name]
    slices = make_ct_slices(CT, grid, SliceThickness=2)
    directory = write_series(tmp_path / "ct", slices)
    values, source = read_masked_values(directory, write_mask(tmp_path, mask_format, slices, grid))
    assert np.prod(source.grid.spacing_mm) == pytest.approx(abs(np.linalg.det(grid.affine)), rel=1e-5)
    if mask_format == "RTSTRUCT" and name != "forward":
        # Where a slice is offset by half a pixel, the centres on both sides lie on a contour of pixel edges.
        assert MASK.sum() <= values.size < MASK.sum() * (1.05 if name == "half pixel" else 1.01)
    else:
        np.testing.assert_array_equal(values, CT[MASK])


def test_a_tilted_voxel_is_within_half_a_pixel_of_its_position(tmp_path):
    grid = make_tilted_grid(-17)
    rows = np.indices(grid.shape)[1]
    source = open_image(write_series(tmp_path, make_ct_slices(rows, grid)))
    assert "17.0 degrees" in source.notes[0].message
    box = Box((3, 20, 5), (20, 35, 9))
    positions_mm = source.grid.to_patient(np.moveaxis(np.indices(box.shape), 0, -1) + box.start)
    assert np.abs(source.read(box).array - grid.to_index(positions_mm)[..., 1]).max() <= 0.501


def test_a_mask_beyond_a_tilted_slice_is_rejected(tmp_path):
    directory = write_series(tmp_path, make_ct_slices(CT, make_tilted_grid(20)))
    grid = open_image(directory).grid
    with raises_code("outside_field_of_view"):
        read_masked_values(
            directory,
            make_image(
                np.ones((2, 2, 2), bool),
                replace(grid, shape=(2, 2, 2), origin_mm=tuple(grid.to_patient((20, 0, 5)))),
            ),
        )
