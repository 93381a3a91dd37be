"""Inputs on which PyRadiomics is silently wrong: each gives the right value here, or names the cause."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.images.geometry import Grid, Volume
from PancreasRadiomicsLib.io.volumes.writers import write_segmentation
from support.cases_in_memory import (
    GRID,
    LESION_PROTOCOL,
    get_note_codes,
    make_ct_array,
    make_image,
    make_protocol,
    make_sphere_mask,
    write_volume,
)
from support.input_errors import raises_code

pytestmark = pytest.mark.slow

PROTOCOL = pr.load_protocol("whole-pancreas")
RESAMPLING_PROTOCOL = replace(
    PROTOCOL, preprocessing=replace(PROTOCOL.preprocessing, spacing_mm=(1.0, 1.0, 1.0))
)
CT = make_ct_array()
MASK = make_sphere_mask()
CT_IMAGE = make_image(CT)
MASK_IMAGE = make_image(MASK)


def extract_gland(image=CT_IMAGE, mask=MASK_IMAGE, protocol=PROTOCOL, **options):
    return pr.extract(image, {"pancreas": mask}, protocol, **options)


def assert_same_features(actual, expected, rel=1e-9):
    assert dict(actual) == pytest.approx(dict(expected), rel=rel, nan_ok=True)


def set_center_voxel(value, dtype=np.int16):
    values = CT.astype(dtype)
    values[12, 20, 22] = value
    return values


def shift_grid(shift_mm):
    return replace(GRID, origin_mm=tuple(np.add(GRID.origin_mm, (0, 0, shift_mm))))


def test_a_cyst_on_the_second_layer_is_measured_and_removed_from_the_parenchyma(tmp_path):
    cyst = make_sphere_mask(4.0)
    path = tmp_path / "case.seg.nrrd"
    write_segmentation(path, {"Pancreas": Volume(MASK, GRID), "Cyst": Volume(cyst, GRID)})
    assert sitk.ReadImage(path).GetNumberOfComponentsPerPixel() == 2
    features = pr.extract(make_image(np.where(cyst, 7, CT)), path, LESION_PROTOCOL)
    assert features["lesion_original_firstorder_Mean"] == 7
    assert features["parenchyma_original_firstorder_Mean"] == pytest.approx(CT[MASK & ~cyst].mean())


@pytest.mark.parametrize("protocol", [PROTOCOL, RESAMPLING_PROTOCOL], ids=["native", "1 mm"])
def test_the_storage_order_changes_no_feature(protocol):
    expected = extract_gland(protocol=protocol)
    for orientation in ("LAS", "RPI", "PSL"):
        assert_same_features(
            extract_gland(sitk.DICOMOrient(CT_IMAGE, orientation), protocol=protocol), expected
        )


def test_cropping_the_field_of_view_by_a_voxel_changes_no_resampled_feature():
    grid = Grid((60, 90, 100), GRID.spacing_mm, GRID.origin_mm)
    image = make_image(make_ct_array(grid), grid)
    mask = make_image(make_sphere_mask(9.0, (30, 45, 50), grid), grid)
    expected = extract_gland(image, mask, RESAMPLING_PROTOCOL)
    assert_same_features(extract_gland(image[1:, 1:, 1:], mask, RESAMPLING_PROTOCOL), expected, rel=1e-6)


def test_integer_and_float_input_agree_after_resampling():
    actual = extract_gland(make_image(CT.astype(np.float64)), protocol=RESAMPLING_PROTOCOL)
    assert_same_features(actual, extract_gland(protocol=RESAMPLING_PROTOCOL), rel=1e-6)


@pytest.mark.parametrize("sigma_mm", [3.0, 5.0])
def test_a_wide_log_filter_equals_the_filter_of_the_whole_image(sigma_mm):
    grid = Grid((110, 110, 110), (1.5, 1.5, 1.5))
    values = 900 * gaussian_filter(np.random.default_rng(0).normal(size=grid.shape), 2).astype(np.float32)
    image = make_image(values, grid)
    mask = make_sphere_mask(9.0, (55, 55, 55), grid)
    filters = [{"type": "log", "sigma_mm": [sigma_mm]}]
    protocol = pr.Protocol.from_dict(
        {"features": [{"regions": ["gland"], "classes": {"firstorder": []}, "filters": filters}]}
    )
    features = extract_gland(image, make_image(mask, grid), protocol)
    expected = sitk.GetArrayFromImage(sitk.LaplacianRecursiveGaussian(image, sigma_mm, True))[mask].var()
    assert features[f"gland_log-sigma-{sigma_mm:.0f}-0-mm-3D_firstorder_Variance"] == pytest.approx(
        expected, rel=1e-3
    )


def test_filters_do_not_wrap_around_to_a_region_at_the_edge():
    mask = make_image(make_sphere_mask(6.0, (12, 20, 2)))
    modified_ct = CT.copy()
    modified_ct[:, :, -3:] = 1500
    expected = extract_gland(mask=mask)
    assert_same_features(extract_gland(make_image(modified_ct), mask), expected, rel=1e-6)
    assert "scan_edge" in get_note_codes(expected)


def test_one_air_voxel_is_noted_and_one_stray_voxel_changes_no_feature():
    assert "air" in get_note_codes(extract_gland(make_image(set_center_voxel(-1000))))
    mask = MASK.copy()
    mask[2, 3, 3] = True
    assert_same_features(extract_gland(mask=make_image(mask)), extract_gland(), rel=1e-6)


def test_the_largest_int16_does_not_overflow():
    values = set_center_voxel(32767)
    features = extract_gland(make_image(values))
    masked_values = values[MASK].astype(float)
    assert features["gland_original_firstorder_Energy"] == pytest.approx((masked_values**2).sum())
    assert features["gland_original_firstorder_Range"] == np.ptp(masked_values)
    assert_same_features(extract_gland(make_image(values.astype(np.float64))), features, rel=1e-6)
    assert "calcification" in get_note_codes(features)


def test_a_rounded_mask_origin_is_accepted_and_a_shifted_one_is_rejected():
    assert_same_features(extract_gland(mask=make_image(MASK, shift_grid(1e-4))), extract_gland())
    with raises_code("mask_shifted", "8 mm"):
        extract_gland(mask=make_image(MASK, shift_grid(8)))


def make_two_voxel_mask():
    mask = np.zeros(GRID.shape, bool)
    mask[12, 20, 22:24] = True
    return mask


@pytest.mark.parametrize(
    ("values", "mask", "undefined_names"),
    [
        (CT, MASK & (np.arange(24) == 12)[:, None, None], ["shape_Flatness"]),
        (CT, make_two_voxel_mask(), ["shape_Flatness"]),
        (np.where(MASK, 60, CT), MASK, ["glcm_Correlation", "ngtdm_Coarseness"]),
    ],
    ids=["one slice", "two voxels", "constant"],
)
def test_a_degenerate_region_leaves_features_undefined_with_a_reason(values, mask, undefined_names):
    features = extract_gland(make_image(values), make_image(mask))
    undefined_columns = {column for column, value in features.items() if np.isnan(value)}
    assert (
        {f"gland_original_{name}" for name in undefined_names} <= undefined_columns == set(features.reasons)
    )
    assert features["gland_original_firstorder_Mean"] == pytest.approx(values[mask].mean())


def test_a_misspelled_setting_is_rejected():
    with raises_code("unknown_name", "did you mean 'bin_width'"):
        make_protocol(texture={"binwidth": 10})


@pytest.mark.parametrize(
    ("values", "mask", "shift_mm", "cause"),
    [
        (CT, make_sphere_mask(-1), 0, "empty"),
        (CT, MASK[1:], 400, "outside"),
        (CT, MASK[1:], 22, "partly outside"),
        (set_center_voxel(np.nan, np.float32), MASK, 0, "NaN"),
        (MASK, CT, 0, "swapped"),
        (CT, gaussian_filter(MASK.astype(np.float32), 1), 0, "fractional values"),
        (CT, 2 * MASK.astype(np.uint8), 0, "label 2"),
    ],
    ids=["empty", "misplaced", "partly outside", "NaN", "swapped", "smoothed", "wrong label"],
)
def test_invalid_input_gives_one_line_exit_status_2_and_no_output(
    tmp_path, capfd, values, mask, shift_mm, cause
):
    image_path = write_volume(tmp_path / "ct.nii.gz", values)
    mask_path = write_volume(tmp_path / "mask.nrrd", mask, replace(shift_grid(shift_mm), shape=mask.shape))
    argv = [
        "--image",
        image_path,
        "--segmentation",
        mask_path,
        "--segment",
        "pancreas=1",
        "--out",
        tmp_path / "f.csv",
    ]
    assert main(["extract", "--protocol", "whole-pancreas", *map(str, argv)]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert set(tmp_path.iterdir()) == {image_path, mask_path}
