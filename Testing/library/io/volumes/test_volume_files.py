"""What NRRD, NIfTI and MetaImage share: streamed voxels against SimpleITK's, and incomplete files."""

import hashlib

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.images.geometry import Box, Grid
from PancreasRadiomicsLib.images.sitk_conversion import get_sitk_grid
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.io.inputs import open_image, open_segmentation
from PancreasRadiomicsLib.io.volumes import reader
from support.cases_in_memory import (
    GLAND_PROTOCOL,
    make_ct_array,
    make_protocol,
    make_sphere_mask,
    write_volume,
)
from support.input_errors import raises_code
from support.reading import make_random_grid, make_tilted_grid, read_masked_values, read_voxels

SUFFIXES = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd")
CT = make_ct_array()
MASK = make_sphere_mask()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("dtype", [np.int16, np.uint8, np.int64, np.float32, np.float64])
def test_a_box_equals_simpleitks_voxels(tmp_path, monkeypatch, suffix, compress, dtype):
    monkeypatch.setattr(reader, "_SLAB_BYTES", 20_000)
    path = write_volume(tmp_path / f"ct{suffix}", CT.astype(dtype), compress=compress)
    box = Box((3, 5, 7), (22, 30, 45))
    patch = open_image(path).read(box)
    assert (patch.box, patch.array.dtype) == (box, dtype)
    np.testing.assert_array_equal(patch.array, sitk.GetArrayFromImage(sitk.ReadImage(path))[box.to_slices()])


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".mha"])
@given(seed=st.integers(0, 10_000))
def test_the_grid_equals_simpleitks_exactly(tmp_path, suffix, seed):
    grid = make_random_grid(seed)
    path = write_volume(tmp_path / f"ct{suffix}", np.zeros(grid.shape, np.int16), grid)
    assert open_image(path).grid == get_sitk_grid(sitk.ReadImage(path))


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
@pytest.mark.parametrize("tilt_degrees", [-20, 7])
def test_a_sheared_volume_keeps_its_values_and_its_volume(tmp_path, suffix, tilt_degrees):
    grid = make_tilted_grid(tilt_degrees)
    mask_path = write_volume(tmp_path / f"mask{suffix}", MASK, grid)
    values, source = read_masked_values(write_volume(tmp_path / f"ct{suffix}", CT, grid), mask_path)
    np.testing.assert_array_equal(values, CT[MASK])
    assert np.prod(source.grid.spacing_mm) == pytest.approx(abs(np.linalg.det(grid.affine)))
    assert [note.code for note in source.notes] == ["gantry_tilt"]
    mask_without_image = open_segmentation(mask_path).read_mask(0, None)
    assert (mask_without_image.array.sum(), mask_without_image.grid.axes) == (MASK.sum(), source.grid.axes)


def test_slices_that_are_sheared_within_their_plane_are_rejected(tmp_path):
    grid = Grid(CT.shape, axes=((0, 0, 1), (0.6, 0.8, 0), (1, 0, 0)))
    with raises_code("sheared_grid", "36.9 degrees"):
        open_image(write_volume(tmp_path / "ct.nrrd", CT, grid))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("is_mask", [False, True])
def test_a_truncated_file_is_rejected_without_console_output(tmp_path, capfd, suffix, compress, is_mask):
    path = write_volume(tmp_path / f"volume{suffix}", MASK if is_mask else CT, compress=compress)
    data_path = next(tmp_path.glob("*raw*"), path)
    content = data_path.read_bytes()
    for length in (0, 100, int(0.6 * len(content)), len(content) - 3):
        data_path.write_bytes(content[: min(length, len(content) - 3)])
        with raises_code("truncated_file"):
            open_segmentation(path) if is_mask else read_voxels(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("compress", [False, True])
def test_more_data_than_the_header_describes_is_rejected(tmp_path, compress):
    path = write_volume(tmp_path / "ct.nrrd", CT.astype(np.float32), compress=compress)
    content = path.read_bytes()
    path.write_bytes(content + b"\r\n")
    np.testing.assert_array_equal(read_voxels(path), CT)
    path.write_bytes(content.replace(b"type: float", b"type: short"))
    with raises_code("conflicting_fields", "length of its voxel data"):
        read_voxels(path)


def test_a_flipped_bit_in_compressed_voxels_is_rejected(tmp_path):
    path = write_volume(tmp_path / "ct.nii.gz", CT)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content)
    with raises_code("corrupt_file", "checksum"):
        open_image(path).read(Box((0, 0, 0), (1, 1, 1)))


@pytest.mark.parametrize("suffix", [".nrrd", ".nii.gz", ".mha"])
def test_nan_is_not_replaced_by_zero(tmp_path, suffix):
    values = CT.astype(np.float32)
    values[12, 20, 22] = np.nan
    np.testing.assert_array_equal(read_voxels(write_volume(tmp_path / f"ct{suffix}", values)), values)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_non_ascii_path_is_read(tmp_path, suffix):
    (tmp_path / "ascii").mkdir()
    write_volume(tmp_path / "ascii" / f"ct{suffix}", CT)
    directory = (tmp_path / "ascii").rename(tmp_path / "Müller 胰腺")
    np.testing.assert_array_equal(read_voxels(directory / f"ct{suffix}"), CT)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".mha", ".zip", ".absent"])
def test_errors_do_not_repeat_the_path_or_the_content(tmp_path, suffix):
    if suffix != ".absent":
        (tmp_path / f"Zzyzx{suffix}").write_text("Zzyzx is not an image\nZzyzx\n")
    with pytest.raises(InputError) as caught:
        open_image(tmp_path / f"Zzyzx{suffix}")
    assert "Zzyzx" not in str(caught.value.to_dict())


@pytest.mark.parametrize("suffix", [".nhdr", ".mhd"])
def test_a_missing_data_file_is_reported_as_such(tmp_path, suffix):
    path = write_volume(tmp_path / f"ct{suffix}", CT)
    next(tmp_path.glob("*raw*")).unlink()
    with raises_code("read_failed", "data file that does not exist"):
        open_image(path)


def test_only_the_required_box_is_kept_and_files_are_digested(tmp_path):
    grid = Grid((90, 120, 130), (2.0, 1.0, 1.0))
    image_path = write_volume(tmp_path / "ct.nrrd", make_ct_array(grid), grid, compress=False)
    masks = {"pancreas": write_volume(tmp_path / "mask.nrrd", make_sphere_mask(grid=grid), grid)}
    case = load_case(image_path, masks, GLAND_PROTOCOL)
    phase = case.phases[""]
    assert (phase.grid, phase.image.array.dtype) == (grid, np.int16)
    assert phase.image.array.size < np.prod(grid.shape) / 4
    assert case.input_hashes["image"] == hashlib.sha256(image_path.read_bytes()).hexdigest()
    normalized_case = load_case(image_path, masks, make_protocol(preprocessing={"normalize": True}))
    assert normalized_case.phases[""].image.box == grid.box
