"""Masks are mapped onto the CT by position, across grids and readers."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from scipy import ndimage
from scipy.spatial.transform import Rotation

from PancreasRadiomicsLib.images.connected_components import ConnectedComponents
from PancreasRadiomicsLib.images.geometry import AxisOrder, Box, Grid, Patch, Volume
from PancreasRadiomicsLib.images.masks import crop_mask, map_mask_to_grid
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from PancreasRadiomicsLib.io.cases.loading import load_case
from support.cases_in_memory import (
    GLAND_PROTOCOL,
    GRID,
    SHAPE_PROTOCOL,
    get_full_mask,
    get_note_codes,
    make_ct_array,
    make_image,
    make_sphere_mask,
    write_volume,
)
from support.input_errors import raises_code

CT = make_image(make_ct_array())
SPHERE = make_sphere_mask()
SPECKLED_SPHERE = SPHERE & (np.random.default_rng(0).random(GRID.shape) < 0.9)
ORDERS = st.builds(AxisOrder, st.sampled_from(list(permutations(range(3)))), st.tuples(*[st.booleans()] * 3))


def reorder_volume(array, grid, order):
    return Volume(grid.reorder_patch(Patch(array), order).array, grid.reorder(order))


def shift_grid(grid, shift_mm):
    return replace(grid, origin_mm=tuple(np.add(grid.origin_mm, shift_mm)))


def load_gland(mask, image=CT, **arguments):
    return load_case(image, {"pancreas": mask}, GLAND_PROTOCOL, **arguments)


@given(array_shapes(min_dims=3, max_dims=3, max_side=12), st.floats(0, 0.9), st.integers(0, 10_000))
def test_components_and_profiles_equal_scipy_and_numpy(shape, density, seed):
    mask = Patch(np.random.default_rng(seed).random(shape) < density**2, (3, -2, 5)).crop_to_nonzero()
    components = ConnectedComponents(mask)
    if not mask.array.size:
        assert len(components) == 0
        return
    labels, count = ndimage.label(mask.array, np.ones((3, 3, 3)))
    actual = [components.get_mask(index).take(mask.box) for index in range(len(components))]
    assert {array.tobytes() for array in actual} == {(labels == n).tobytes() for n in range(1, count + 1)}
    assert components.sizes.tolist() == [array.sum() for array in actual] == sorted(components.sizes)[::-1]
    for profile, axes in zip(components.profiles, ((1, 2), (0, 2), (0, 1)), strict=True):
        np.testing.assert_array_equal(profile, mask.array.sum(axis=axes))


@given(ORDERS, st.floats(-1e-3, 1e-3))
def test_storage_order_and_rounding_change_nothing(order, error_mm):
    case = load_gland(convert_to_sitk(reorder_volume(SPECKLED_SPHERE, shift_grid(GRID, error_mm), order)))
    np.testing.assert_array_equal(get_full_mask(case), SPECKLED_SPHERE)
    assert not get_note_codes(case)


@pytest.mark.slow
@given(st.integers(0, 10_000))
def test_another_grid_is_resampled_as_simpleitk_does(seed):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.5, 1.3, 3)
    affine[:3, 3] = GRID.to_patient((12, 20, 22)) - affine[:3, :3] @ (6, 6, 6)
    mask = convert_to_sitk(Volume(rng.random((12, 12, 12)) < 0.8, Grid.from_affine((12, 12, 12), affine)))
    expected = sitk.GetArrayFromImage(sitk.Resample(mask, CT, sitk.Transform(), sitk.sitkNearestNeighbor))
    case = load_gland(mask)
    assert (get_full_mask(case) != expected).sum() <= 2 + 0.01 * expected.sum()
    assert "mask_resampled" in get_note_codes(case)


@given(ORDERS, ORDERS)
def test_ties_do_not_depend_on_the_storage_order(mask_order, image_order):
    half_voxel_grid = shift_grid(GRID, np.divide(GRID.spacing_mm[::-1], 2))
    expected = map_mask_to_grid(crop_mask(Volume(SPECKLED_SPHERE, half_voxel_grid)), GRID).mask.take(GRID.box)
    reordered = reorder_volume(expected, GRID, image_order)
    mask = crop_mask(reorder_volume(SPECKLED_SPHERE, half_voxel_grid, mask_order))
    np.testing.assert_array_equal(
        map_mask_to_grid(mask, reordered.grid).mask.take(reordered.grid.box), reordered.array
    )
    assert expected.sum() == SPECKLED_SPHERE.sum()


@pytest.mark.parametrize("off_lattice_mm", [0, 0.3])
def test_a_mask_outside_the_image_is_rejected_with_the_fraction(off_lattice_mm):
    cube = np.ones((10, 10, 10), bool)
    grid = shift_grid(GRID.crop(Box((-3, 5, 5), (7, 15, 15))), off_lattice_mm)
    with raises_code("mask_outside_image", r"partly outside the image \(30.0% of it\)"):
        load_gland(make_image(cube, grid))
    with raises_code("mask_outside_image", "wholly outside"):
        load_gland(make_image(cube, shift_grid(grid, 500)))


def test_a_small_part_outside_the_image_is_cropped_with_a_note():
    mask = np.pad(SPHERE, ((1, 0), (0, 0), (0, 0)))
    mask[0, 20, 22] = True
    case = load_gland(make_image(mask, GRID.crop(Box((-1, 0, 0), GRID.shape))))
    np.testing.assert_array_equal(get_full_mask(case), SPHERE)
    assert "mask_clipped" in get_note_codes(case)


@pytest.mark.parametrize("shift_mm", [(2.1, 0, 0), (0, -0.8, 0), (0, 0, 4)])
def test_a_shifted_mask_of_the_image_size_requires_a_declared_alignment(shift_mm):
    mask = make_image(SPHERE, shift_grid(GRID, shift_mm))
    with raises_code("mask_shifted", f"shifted by {np.linalg.norm(shift_mm):g} mm"):
        load_gland(mask)
    shift_voxels = np.rint(np.divide(shift_mm[::-1], GRID.spacing_mm)).astype(int)
    by_position = np.roll(SPHERE, shift_voxels, axis=(0, 1, 2))
    np.testing.assert_array_equal(get_full_mask(load_gland(mask, mask_alignment="position")), by_position)
    np.testing.assert_array_equal(get_full_mask(load_gland(mask, mask_alignment="index")), SPHERE)


def test_a_shifted_mask_is_rejected_in_any_storage_order_and_with_another_spacing():
    transposed = reorder_volume(
        SPHERE, shift_grid(GRID, (3, 0, 0)), AxisOrder((2, 1, 0), (False, True, False))
    )
    with raises_code("mask_shifted"):
        load_gland(convert_to_sitk(transposed))
    with raises_code("mask_shifted"):
        load_gland(make_image(SPHERE, replace(GRID, spacing_mm=(2.0, 0.7, 0.7))))


def test_each_file_in_a_directory_of_masks_is_checked(tmp_path):
    write_volume(tmp_path / "pancreas.nrrd", SPHERE)
    write_volume(tmp_path / "cyst.nrrd", make_sphere_mask(4), shift_grid(GRID, (2.1, 0, 0)))
    with raises_code("mask_shifted"):
        load_case(CT, tmp_path, GLAND_PROTOCOL)
    case = load_case(CT, tmp_path, GLAND_PROTOCOL, mask_alignment="index")
    np.testing.assert_array_equal(get_full_mask(case, "lesion"), make_sphere_mask(4))


def test_a_shift_below_half_a_voxel_needs_no_declaration():
    np.testing.assert_array_equal(
        get_full_mask(load_gland(make_image(SPHERE, shift_grid(GRID, 0.3)))), SPHERE
    )


def test_index_alignment_leaves_a_consistent_mask_at_its_position():
    flipped = reorder_volume(SPECKLED_SPHERE, GRID, AxisOrder((0, 1, 2), (True, False, True)))
    case = load_gland(convert_to_sitk(flipped), mask_alignment="index")
    np.testing.assert_array_equal(get_full_mask(case), SPECKLED_SPHERE)


@pytest.mark.parametrize("origin_mm", [(0.0, 0.0, 0.0), GRID.origin_mm])
def test_a_mask_without_geometry_is_mapped_by_index_only_on_request(origin_mm):
    image = make_image(make_ct_array(), replace(GRID, origin_mm=origin_mm))
    mask = sitk.GetImageFromArray(SPHERE.astype(np.uint8))
    with raises_code("mask_without_geometry"):
        load_gland(mask, image)
    np.testing.assert_array_equal(get_full_mask(load_gland(mask, image, mask_alignment="index")), SPHERE)


def test_inputs_that_all_lack_geometry_get_a_warning():
    image, mask = (sitk.GetImageFromArray(array) for array in (make_ct_array(), SPHERE.astype(np.uint8)))
    assert "default_geometry" in get_note_codes(load_gland(mask, image))
    assert "default_geometry" in get_note_codes(load_case(None, {"pancreas": mask}, SHAPE_PROTOCOL))


def test_a_mask_with_the_image_matrix_from_another_scan_gets_a_warning():
    other_grid = replace(shift_grid(GRID, (1.5, 0, 0)), shape=(20, 41, 45))
    assert "other_series" in get_note_codes(load_gland(make_image(SPHERE[:20], other_grid)))
    slab_grid = replace(GRID, shape=(20, 41, 45))
    assert get_note_codes(load_gland(make_image(SPHERE[:20], slab_grid))) == {"mask_grid"}


def test_swapped_inputs_are_rejected():
    mask = make_image(SPHERE)
    for image in (
        CT,
        make_image(make_ct_array() + 1024),
        make_image(make_ct_array().astype(np.float32) + 0.5),
    ):
        with raises_code("swapped_inputs", "not swapped"):
            load_gland(image, mask)
    with raises_code("swapped_inputs", "are the same"):
        load_gland(mask, mask)


def test_nan_is_rejected_only_where_a_feature_can_read_it():
    values = make_ct_array().astype(np.float32)
    values[0, 0, 0] = np.nan
    case = load_gland(make_image(SPHERE), make_image(values))
    assert np.isfinite(case.phases[""].image.array).all()
    assert "nan_filled" in get_note_codes(case)
    values[12, 20, np.flatnonzero(SPHERE[12, 20])[-1] + 1] = np.inf
    with raises_code("nonfinite_image", "next to the region"):
        load_gland(make_image(SPHERE), make_image(values))


def test_a_shape_protocol_does_not_read_the_image(tmp_path):
    phase = load_case(tmp_path / "absent.nrrd", {"pancreas": make_image(SPHERE)}, SHAPE_PROTOCOL).phases[""]
    mask = phase.masks["pancreas"]
    assert (phase.image, phase.grid.spacing_mm) == (None, GRID.spacing_mm)
    centroid_mm = phase.grid.to_patient(np.argwhere(mask.array).mean(0) + mask.start)
    np.testing.assert_allclose(centroid_mm, GRID.to_patient((12, 20, 22)))


def test_other_readers_are_mapped_like_the_first_and_keep_their_positions():
    case = load_gland(make_image(SPHERE), second_reader=[None, make_image(SPECKLED_SPHERE)])
    absent_reader, third_reader = case.phases[""].other_readers
    assert absent_reader == {}
    np.testing.assert_array_equal(third_reader["pancreas"].take(GRID.box), SPECKLED_SPHERE)
    assert set(case.input_hashes) == {"image_voxels", "segmentation_voxels", "third_reader_voxels"}


def test_errors_name_the_reader():
    with raises_code("segment_absent", "second reader's segmentation has no label 1"):
        load_case(
            CT,
            make_image(SPHERE),
            GLAND_PROTOCOL,
            roles={"pancreas": 1},
            second_reader=make_image(2 * SPHERE),
        )
    with raises_code("mask_empty", "second reader's pancreas mask is empty"):
        load_gland(make_image(SPHERE), second_reader={"pancreas": make_image(make_sphere_mask(-1))})
    with raises_code("limit_exceeded"):
        load_gland(make_image(SPHERE), second_reader=[make_image(SPHERE)] * 9)
