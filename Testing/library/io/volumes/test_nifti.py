"""Each NIfTI field that can change a voxel's position or value is honoured or rejected. nibabel writes."""

import gzip
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.images.sitk_conversion import get_sitk_grid
from PancreasRadiomicsLib.io.inputs import open_image, open_segmentation
from PancreasRadiomicsLib.io.volumes.nifti import NIFTI1_HEADER, NIFTI2_HEADER
from support.cases_in_memory import GRID, make_ct_array, make_sphere_mask
from support.input_errors import raises_code
from support.reading import (
    assert_same_grid,
    get_ras_affine,
    make_random_grid,
    make_tilted_grid,
    read_mask_on_grid,
    read_masked_values,
    read_voxels,
)

CT = make_ct_array()
MASK = make_sphere_mask()
AFFINE = get_ras_affine(GRID)
SHIFTED_GRID = replace(GRID, origin_mm=(-5.0, 20.0, -300.0))


def write_nifti(
    path, array=CT, sform=GRID, qform=None, header_class=nibabel.Nifti1Header, order="<", **fields
):
    """Write `array` unscaled, with the given transforms and then the raw header `fields`."""
    header = header_class(endianness=order)
    header.set_data_shape(array.T.shape)
    header.set_data_dtype(array.dtype)
    header.set_qform(get_ras_affine(qform or sform or GRID), code=1 if qform else 0)
    header.set_sform(get_ras_affine(sform or GRID), code=2 if sform else 0)
    header["vox_offset"] = header.single_vox_offset
    for name, value in fields.items():
        header[name] = value
    padding = bytes(max(int(header["vox_offset"]) - header.sizeof_hdr, 4))
    path.write_bytes(header.binaryblock + padding + array.astype(array.dtype.newbyteorder(order)).tobytes())
    return path


@pytest.mark.parametrize(
    ("dtype", "reference"), [(NIFTI1_HEADER, nibabel.Nifti1Header), (NIFTI2_HEADER, nibabel.Nifti2Header)]
)
def test_the_header_layout_is_nibabels(dtype, reference):
    first_fields = {"intent_p": "intent_p1", "quatern": "quatern_b", "qoffset": "qoffset_x", "srow": "srow_x"}
    assert dtype.itemsize == reference.template_dtype.itemsize
    for name, (field_type, offset) in dtype.fields.items():
        expected_type, expected_offset = reference.template_dtype.fields[first_fields.get(name, name)]
        assert offset == expected_offset
        assert field_type.base == expected_type.base or name == "eol_check"


@given(
    seed=st.integers(0, 10_000),
    header_class=st.sampled_from([nibabel.Nifti1Header, nibabel.Nifti2Header]),
    order=st.sampled_from("<>"),
    forms=st.sampled_from(["s", "q", "sq"]),
    dtype=st.sampled_from(["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]),
    scaling=st.sampled_from([(np.nan, np.nan), (0, 0), (1, 0), (1, -1024), (0.25, 3.5), (-2, 0)]),
)
def test_geometry_and_values_equal_nibabels(tmp_path, seed, header_class, order, forms, dtype, scaling):
    grid = make_random_grid(seed)
    array = np.random.default_rng(seed).integers(0, 127, grid.shape).astype(dtype)
    transforms = (grid if form in forms else None for form in "sq")
    path = tmp_path / "ct.nii"
    write_nifti(path, array, *transforms, header_class, order, scl_slope=scaling[0], scl_inter=scaling[1])
    expected = nibabel.load(path, mmap=False)
    np.testing.assert_allclose(get_ras_affine(open_image(path).grid), expected.affine, atol=1e-5)
    np.testing.assert_array_equal(read_voxels(path), expected.get_fdata().T)


@given(seed=st.integers(0, 10_000), forms=st.sampled_from(["s", "q", "sq", ""]))
def test_the_grid_equals_simpleitks_exactly(tmp_path, seed, forms):
    grid = make_random_grid(seed)
    transforms = (grid if form in forms else None for form in "sq")
    codes = {"sform_code": 1} if forms == "sq" else {}  # With code 2, ITK may take the less exact qform.
    path = write_nifti(tmp_path / "ct.nii", np.zeros(grid.shape, np.int16), *transforms, **codes)
    assert open_image(path).grid == get_sitk_grid(sitk.ReadImage(path))


@pytest.mark.parametrize(
    "qform",
    [
        SHIFTED_GRID,
        replace(GRID, spacing_mm=(1.0, 0.8, 0.7)),
        replace(GRID, axes=((0, 0, -1), *GRID.axes[1:])),
    ],
    ids=["position", "spacing", "orientation"],
)
@pytest.mark.parametrize("sform_code", [1, 2, 4])
def test_a_qform_that_contradicts_the_sform_is_rejected(tmp_path, qform, sform_code):
    with raises_code("conflicting_fields", "qform.*sform"):
        open_image(write_nifti(tmp_path / "ct.nii", qform=qform, sform_code=sform_code))


def test_a_transform_whose_code_is_zero_is_ignored(tmp_path):
    assert_same_grid(open_image(write_nifti(tmp_path / "a.nii", qform=SHIFTED_GRID, qform_code=0)).grid, GRID)
    path = write_nifti(tmp_path / "b.nii", qform=SHIFTED_GRID, sform_code=0)
    assert_same_grid(open_image(path).grid, SHIFTED_GRID)


@pytest.mark.parametrize("pixdim", [0, 1])
def test_the_sform_gives_the_spacing_if_pixdim_is_unset(tmp_path, pixdim):
    assert_same_grid(open_image(write_nifti(tmp_path / "ct.nii", pixdim=pixdim)).grid, GRID)


def test_a_pixdim_that_contradicts_the_sform_is_rejected(tmp_path):
    with raises_code("conflicting_fields", "pixdim 0.7 x 0.8 x 2.*1 x 1 x 1 of its sform"):
        open_image(
            write_nifti(tmp_path / "ct.nii", sform=Grid(CT.shape), pixdim=[1, 0.7, 0.8, 2, 1, 1, 1, 1])
        )


@pytest.mark.parametrize("has_qform", [False, True])
@pytest.mark.parametrize("tilt_degrees", [0.01, 0.09, 0.5, 15])
def test_a_sheared_sform_is_honoured(tmp_path, tilt_degrees, has_qform):
    grid = make_tilted_grid(tilt_degrees)
    image_path = write_nifti(tmp_path / "ct.nii", CT, grid, grid if has_qform else None)
    values, source = read_masked_values(image_path, write_nifti(tmp_path / "mask.nii", MASK.view("u1"), grid))
    np.testing.assert_array_equal(values, CT[MASK])
    assert np.prod(source.grid.spacing_mm) == pytest.approx(abs(np.linalg.det(grid.affine)), rel=1e-5)


@pytest.mark.parametrize(("code", "millimetres"), [(0, 1), (1, 1000), (2 | 8, 1), (3, 0.001)])
def test_xyzt_units_scale_the_spacing_and_the_origin(tmp_path, code, millimetres):
    grid = Grid.from_affine(GRID.shape, GRID.affine / millimetres)
    assert_same_grid(open_image(write_nifti(tmp_path / "ct.nii", CT, grid, grid, xyzt_units=code)).grid, GRID)


@pytest.mark.parametrize(
    "dim", [[4, 45, 41, 24, 1, 0, 0, 0], [5, 45, 41, 24, 1, 1, 1, 1], [3, 45, 41, 24, 9, 9, 9, 9]]
)
def test_unused_dimensions_are_ignored(tmp_path, dim):
    np.testing.assert_array_equal(read_voxels(write_nifti(tmp_path / "ct.nii", dim=dim)), CT)


@pytest.mark.parametrize("vox_offset", [0, 352, 1024])
def test_vox_offset_is_honoured(tmp_path, vox_offset):
    np.testing.assert_array_equal(read_voxels(write_nifti(tmp_path / "ct.nii", vox_offset=vox_offset)), CT)


def test_compression_is_recognised_by_content(tmp_path):
    content = write_nifti(tmp_path / "raw.nii.gz", header_class=nibabel.Nifti2Header).read_bytes()
    (tmp_path / "compressed.nii").write_bytes(gzip.compress(content, 1))
    for name in ("raw.nii.gz", "compressed.nii"):
        np.testing.assert_array_equal(read_voxels(tmp_path / name), CT)


def test_fields_that_change_no_voxel_are_ignored(tmp_path):
    fields = {"cal_min": 5, "cal_max": 9, "glmax": 3, "toffset": 4, "slice_code": 2, "intent_code": 1002}
    path = write_nifti(tmp_path / "ct.nii", dim_info=57, slice_start=3, **fields)
    assert_same_grid(open_image(path).grid, GRID)
    np.testing.assert_array_equal(read_voxels(path), CT)


@pytest.mark.parametrize(
    ("fields", "code", "pattern"),
    [
        ({"bitpix": 32}, "conflicting_fields", "bitpix 32.*datatype int16"),
        ({"scl_slope": 0, "scl_inter": -1024}, "conflicting_fields", "scl_inter -1024.*scl_slope"),
        ({"xyzt_units": 1}, "conflicting_fields", "xyzt_units 'm m m'.*700 mm"),
        ({"xyzt_units": 5}, "unsupported_field", "xyzt_units"),
        ({"datatype": 32, "bitpix": 64}, "unsupported_field", "complex"),
        ({"datatype": 128, "bitpix": 24}, "unsupported_field", "RGB"),
        ({"datatype": 3}, "invalid_header", "datatype 3"),
        ({"magic": b"ni1"}, "unsupported_format", "magic"),
        ({"dim": [4, 45, 41, 12, 2, 1, 1, 1]}, "not_a_volume", "2 volumes"),
        ({"dim": [1, 45, 1, 1, 1, 1, 1, 1]}, "not_a_volume", "single row"),
        ({"dim": [3, 45, 0, 24, 1, 1, 1, 1]}, "invalid_header", "dim"),
        ({"srow_x": 0}, "invalid_header", "sform matrix is singular"),
        ({"qform_code": 1, "quatern_b": 3}, "invalid_header", "quaternion"),
        ({"qform_code": 1, "sform_code": 0, "pixdim": -1}, "invalid_header", "pixdim"),
        ({"vox_offset": 9_000_000}, "limit_exceeded", "8,000,000 bytes"),
    ],
    ids=str,
)
def test_contradictory_or_unsupported_fields_are_rejected(tmp_path, fields, code, pattern):
    with raises_code(code, pattern):
        open_image(write_nifti(tmp_path / "ct.nii", **fields))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize("max_label", [2, 7, 117])
def test_labels_that_nibabel_stored_with_a_scale_factor_are_restored(tmp_path, dtype, max_label):
    labels = MASK.astype(float)
    labels[:2] = max_label
    nibabel.Nifti1Image(labels.T, AFFINE, dtype=dtype).to_filename(tmp_path / "labels.nii")
    assert nibabel.load(tmp_path / "labels.nii").dataobj.slope != 1
    assert [segment.label for segment in open_segmentation(tmp_path / "labels.nii").segments] == [
        1,
        max_label,
    ]
    np.testing.assert_array_equal(read_mask_on_grid(tmp_path / "labels.nii"), MASK)


@pytest.mark.parametrize(("stored_value", "slope"), [(230, 1 / 255), (1, 0.5), (9, 0.1)])
def test_scaled_probabilities_are_not_labels(tmp_path, stored_value, slope):
    with raises_code("fractional_labels"):
        open_segmentation(
            write_nifti(tmp_path / "mask.nii", MASK * np.uint8(stored_value), scl_slope=slope, scl_inter=0)
        )
