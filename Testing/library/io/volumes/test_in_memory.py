"""SimpleITK images, nibabel images and NumPy arrays as inputs."""

import gc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.images.sitk_conversion import convert_from_sitk
from PancreasRadiomicsLib.io.inputs import attach_spacing, open_image, open_segmentation
from support.cases_in_memory import GRID, make_ct_array, make_image, make_sphere_mask, write_volume
from support.input_errors import raises_code
from support.reading import (
    assert_same_grid,
    get_ras_affine,
    make_random_grid,
    read_masked_values,
    read_voxels,
)

CT = make_ct_array()
MASK = make_sphere_mask()


def test_a_view_outlives_its_image():
    view = convert_from_sitk(make_image(CT)).array[3:]
    gc.collect()
    _allocations = [make_image(np.zeros(GRID.shape, np.int16)) for _ in range(20)]
    np.testing.assert_array_equal(view, CT[3:])


def test_a_loaded_nibabel_image_equals_its_file(tmp_path):
    path = write_volume(tmp_path / "ct.nii.gz", CT, make_random_grid(1, CT.shape))
    assert open_image(nibabel.load(path)).grid == open_image(path).grid
    np.testing.assert_array_equal(read_voxels(nibabel.load(path)), CT)


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.MGHImage])
def test_a_reoriented_nibabel_mask_selects_the_same_voxels(image_class):
    image = image_class(CT.T, get_ras_affine(GRID))
    mask = nibabel.as_closest_canonical(nibabel.Nifti1Image(MASK.T.astype(float), get_ras_affine(GRID)))
    values, source = read_masked_values(image, mask)
    assert_same_grid(source.grid, GRID)
    np.testing.assert_array_equal(values, CT[MASK])


def test_a_nibabel_affine_that_was_edited_in_place_is_used():
    image = nibabel.Nifti1Image(CT.T, np.eye(4))
    image.affine[:] = get_ras_affine(GRID)
    assert_same_grid(open_image(image).grid, GRID)


def test_a_nibabel_image_gets_the_header_checks_of_a_file():
    image = nibabel.Nifti1Image(CT.T, get_ras_affine(GRID))
    image.header.set_qform(np.eye(4), code=1)
    with raises_code("conflicting_fields", "qform"):
        open_image(image)


@pytest.mark.parametrize("dtype", [">i2", "f2", "f8"])
def test_arrays_take_a_spacing_in_their_own_axis_order(dtype):
    inputs = {"image": CT.astype(dtype), "masks": {"pancreas": np.asfortranarray(MASK), "duct": None}}
    volumes = attach_spacing(inputs, (2, 0.7, 0.7))
    assert volumes["masks"]["duct"] is None
    values, source = read_masked_values(volumes["image"], volumes["masks"]["pancreas"])
    assert source.grid == Grid(CT.shape, (2, 0.7, 0.7))
    np.testing.assert_array_equal(values, CT[MASK])


def test_only_an_unstated_unit_spacing_is_a_default():
    assert open_image(sitk.GetImageFromArray(CT)).has_default_geometry
    assert open_segmentation(nibabel.Nifti1Image(MASK.T.astype("u1"), np.eye(4))).has_default_geometry
    assert not open_image(attach_spacing(CT, (1, 1, 1))).has_default_geometry


@pytest.mark.parametrize(
    ("spacing_mm", "pattern"), [((0.7, 0.7, 2), r"order \(x, y, z\)"), (2, "three"), ((1, 1), "three")]
)
def test_an_invalid_spacing_is_rejected(spacing_mm, pattern):
    with raises_code("invalid_value", pattern):
        attach_spacing(CT, spacing_mm)


@pytest.mark.parametrize(
    ("image", "code"),
    [
        (sitk.JoinSeries([make_image(CT)] * 3), "not_a_volume"),
        (nibabel.Nifti1Image(np.zeros((3, 3, 3, 2)), np.eye(4)), "not_a_volume"),
        (sitk.Compose([make_image(CT)] * 3), "swapped_inputs"),
        (sitk.Image([4, 4, 4], sitk.sitkComplexFloat32), "unsupported_field"),
        (attach_spacing(CT.astype(complex), (1, 1, 1)), "unsupported_field"),
        (CT, "missing_spacing"),
        (3, "invalid_type"),
    ],
    ids=["4D", "4D nibabel", "colour", "complex", "complex array", "array", "number"],
)
def test_an_input_that_is_not_a_ct_is_rejected(image, code):
    with raises_code(code):
        open_image(image)
