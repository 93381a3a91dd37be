"""Voxel-wise feature maps, against PyRadiomics' voxel mode, SciPy and the extraction of whole regions."""

from collections import Counter

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.maps import generation, windows
from PancreasRadiomicsLib.features.maps.selection import list_mappable_classes
from support.synthetic_regions import extract_lesion_features, make_image, make_lesion_protocol
from support.voxel_mode import compute_reference_maps, get_region_values, make_voxel_parameters

SPACING_MM = (1.5, 0.8, 0.7)
NEIGHBOUR_CLASSES = ("glrlm", "glszm", "gldm", "ngtdm")
VOXEL_MODE_SETTINGS = [
    {},
    {"radius": 2, "distances": [1, 2], "voxelArrayShift": 100, "gldm_a": 1},
    {"force2D": True, "force2Ddimension": 1, "binCount": 12},
    {"symmetricalGLCM": False},
    {"weightingNorm": "euclidean"},
    {"masked": False},
    {"masked": False, "radius": 2, "binCount": 9},
]


@pytest.fixture
def region(monkeypatch):
    """An irregular region with a constant corner and an isolated voxel, processed in several batches."""
    monkeypatch.setattr(windows, "_BATCH_ENTRIES", 4000)
    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.normal(60, 200, (9, 12, 13)), 1).round()
    image[:5, :5, :5] = 40
    mask = np.pad(rng.random((5, 8, 8)) < 0.85, [(2, 2), (2, 2), (1, 4)])
    mask[4, 5, 11] = True
    return image, mask


def make_inputs(region):
    return make_image(region[0], SPACING_MM), {"lesion": make_image(region[1], SPACING_MM)}


def compute_map_values(region, protocol, features=None, **options):
    """Return each map's values at the region's voxels."""
    image, masks = make_inputs(region)
    maps = pr.feature_maps(image, masks, protocol, features, **options)
    return {column: get_region_values(feature_map, masks["lesion"]) for column, feature_map in maps.items()}


def compute_both_maps(region, classes, **settings):
    """Return the actual values and PyRadiomics' at the region's voxels, by feature."""
    parameters = make_voxel_parameters(classes, **settings)
    image, mask = (make_image(array, SPACING_MM) for array in region)
    actual = pr.feature_maps(image, mask, parameters)
    expected = compute_reference_maps(image, mask, parameters)
    assert set(actual) == {f"roi_original_{name}" for name in expected}
    return {
        name: (
            get_region_values(actual[f"roi_original_{name}"], mask),
            get_region_values(expected[name], mask),
        )
        for name in expected
    }


@pytest.mark.slow
@pytest.mark.parametrize("settings", VOXEL_MODE_SETTINGS, ids=str)
def test_first_order_and_glcm_maps_equal_pyradiomics_voxel_mode(radiomics, region, settings):
    pairs = compute_both_maps(region, {"firstorder": None, "glcm": None}, **settings)
    assert len(pairs) == 18 + 24
    # Where a window has no pair in some direction, PyRadiomics loses JointAverage there and MCC everywhere.
    del pairs["glcm_MCC"]
    actual, expected = pairs["glcm_JointAverage"]
    assert np.isfinite(expected).mean() > 0.8
    actual[np.isnan(expected)] = np.nan
    if (
        "symmetricalGLCM" in settings
    ):  # If only one marginal has a single level, it divides by rounding error.
        assert np.isclose(*pairs.pop("glcm_Correlation"), 1e-6, 1e-6).mean() > 0.95
    for name, pair in pairs.items():
        np.testing.assert_allclose(*pair, rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize("settings", VOXEL_MODE_SETTINGS, ids=str)
def test_the_other_texture_maps_equal_pyradiomics_voxel_mode(radiomics, region, settings):
    pairs = compute_both_maps(region, dict.fromkeys(NEIGHBOUR_CLASSES), **settings)
    assert len(pairs) == 16 + 16 + 14 + 5
    # Where the denominator of Busyness is exactly 0, PyRadiomics sometimes divides by its rounding error.
    expected_busyness = pairs["ngtdm_Busyness"][1]
    assert (expected_busyness > 1e12).mean() < 0.03
    expected_busyness[expected_busyness > 1e12] = 0
    for name, pair in pairs.items():
        np.testing.assert_allclose(*pair, rtol=1e-6, atol=1e-6, err_msg=name)


def test_mcc_equals_pyradiomics_in_a_solid_region(radiomics, region):
    solid_mask = np.pad(np.ones((5, 6, 7), bool), [(2, 2), (3, 3), (3, 3)])
    np.testing.assert_allclose(
        *compute_both_maps((region[0], solid_mask), {"glcm": ["MCC"]})["glcm_MCC"], atol=1e-6
    )


@pytest.mark.parametrize("aggregation", ["3d-average", "3d-merge"])
def test_a_window_that_contains_the_region_gives_the_regions_features(region, aggregation):
    mask = np.zeros_like(region[1])
    mask[3:7, 3:7, 3:7] = region[1][3:7, 3:7, 3:7]
    protocol = make_lesion_protocol(*list_mappable_classes(), texture={"aggregation": aggregation})
    expected = extract_lesion_features(region[0], mask, protocol, SPACING_MM)
    actual = compute_map_values((region[0], mask), protocol, list(expected), radius=3)
    assert set(actual) == set(expected)
    for column, values in actual.items():
        assert values == pytest.approx(expected[column], rel=1e-6), column


@pytest.mark.parametrize("masked", [True, False])
def test_a_voxels_value_is_that_of_its_window_as_a_region(region, masked):
    image, mask = region
    texture = {"bin_origin": -100}
    protocol = make_lesion_protocol(
        "firstorder", *NEIGHBOUR_CLASSES, texture=texture, maps={"masked": masked}
    )
    actual = compute_map_values(region, protocol, list(protocol.columns))
    centres = np.argwhere(mask)
    for index in range(0, len(centres), 23):
        window = np.zeros_like(mask)
        window[tuple(slice(coordinate - 1, coordinate + 2) for coordinate in centres[index])] = True
        expected = extract_lesion_features(image, window & mask if masked else window, protocol, SPACING_MM)
        values = {column: actual[column][index] for column in expected}
        assert values == pytest.approx(dict(expected), rel=1e-6, abs=1e-9, nan_ok=True)


def test_an_unmasked_window_has_its_full_radius_after_resampling(region):
    image = np.random.default_rng(0).normal(50, 30, (21, 21, 21))
    mask = np.pad([[[True]]], 10)
    preprocessing = {"spacing_mm": [2, 2, 2], "interpolator": "linear"}
    protocol = make_lesion_protocol("firstorder", preprocessing=preprocessing, maps={"masked": False})
    maps = pr.feature_maps(make_image(image), {"lesion": make_image(mask)}, protocol, "Mean", radius=4)
    assert maps["lesion_original_firstorder_Mean"][0, 0, 0] == pytest.approx(
        image[2:19:2, 2:19:2, 2:19:2].mean()
    )


def test_a_map_is_aligned_with_the_image_in_any_storage_order_and_is_nan_where_undefined(region):
    image, mask = region
    stored_image, stored_mask = (sitk.DICOMOrient(make_image(array, SPACING_MM), "SRA") for array in region)
    protocol = make_lesion_protocol("rif")
    mean, skewness = pr.feature_maps(
        stored_image, {"lesion": stored_mask}, protocol, ["firstorder_Mean", "Skewness"]
    ).values()
    mask_image = make_image(mask, SPACING_MM)
    sums, counts = (ndimage.convolve(array, np.ones((3, 3, 3)))[mask] for array in (image * mask, mask * 1.0))
    np.testing.assert_allclose(get_region_values(mean, mask_image), sums / counts, rtol=1e-6)
    assert np.isfinite(sitk.GetArrayFromImage(mean)).sum() == mask.sum()
    maxima = ndimage.maximum_filter(np.where(mask, image, -np.inf), 3)[mask]
    minima = ndimage.minimum_filter(np.where(mask, image, np.inf), 3)[mask]
    np.testing.assert_array_equal(np.isnan(get_region_values(skewness, mask_image)), maxima == minima)


def test_a_feature_of_a_filtered_image_is_mapped_by_its_full_column(region):
    filters = [{"type": "wavelet"}]
    column = "lesion_wavelet-HLL_firstorder_Maximum"
    steps = []
    actual = compute_map_values(
        region,
        make_lesion_protocol("ngtdm", filters=filters),
        column,
        progress=lambda *step: steps.append(step[:2]),
    )
    expected = pr.extract(*make_inputs(region), make_lesion_protocol("firstorder", filters=filters))
    assert actual[column].max() == pytest.approx(expected[column])
    assert steps == sorted(steps)
    assert steps[0][0] < steps[-1][0] == steps[-1][1]


@pytest.mark.parametrize("name", ["mean-3-3D", "lesion_mean-3-3D"])
def test_a_filtered_image_is_returned_by_its_name_with_its_surroundings(region, name):
    protocol = make_lesion_protocol("firstorder", filters=[{"type": "mean"}])
    image, masks = make_inputs(region)
    ((column, actual),) = pr.feature_maps(image, masks, protocol, name).items()
    assert column == "lesion_mean-3-3D"
    assert actual.GetOrigin() == image.GetOrigin()
    np.testing.assert_allclose(
        sitk.GetArrayFromImage(actual), ndimage.uniform_filter(region[0], 3), rtol=1e-6
    )


@pytest.mark.parametrize(
    ("protocol", "options", "code", "message"),
    [
        ("ipmn-risk", {"features": "glcm_contrats"}, "unknown_name", "did you mean 'glcm_Contrast'"),
        (
            "ipmn-risk",
            {"features": "lesion_orignal_glcm_Idn"},
            "unknown_name",
            "mean 'lesion_original_glcm_Idn'",
        ),
        ("ipmn-risk", {"features": "xyzzy"}, "unknown_name", "use one of firstorder_Entropy"),
        ("ipmn-risk", {"features": "GrayLevelVariance"}, "ambiguous_name", "glrlm_GrayLevelVariance"),
        ("ipmn-risk", {"features": "lesion_original_rif_EBF"}, "unsupported_feature", "'rif'"),
        ("ipmn-risk", {"features": "parenchyma_original_glcm_Idn"}, "missing_input", "no parenchyma"),
        ("ipmn-risk", {"radius": 11}, "invalid_value", "between 1 and 10"),
        (make_lesion_protocol("shape"), {}, "unsupported_feature", "does not use the CT"),
    ],
)
def test_an_impossible_map_is_rejected(region, protocol, options, code, message):
    with pytest.raises(pr.InputError, match=message) as caught:
        pr.feature_maps(*make_inputs(region), protocol, **options)
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("protocol", "expected_counts"),
    [
        (make_lesion_protocol("firstorder", "ngtdm"), {"firstorder": 18}),
        (make_lesion_protocol("ngtdm"), {"firstorder": 18, "glcm": 23}),
        ({"featureClass": {"firstorder": ["Mean"], "ngtdm": None}}, {"firstorder": 1, "ngtdm": 5}),
    ],
)
def test_the_default_maps_are_first_order_and_glcm_or_those_of_a_parameter_file(
    region, protocol, expected_counts
):
    assert Counter(name.split("_")[2] for name in compute_map_values(region, protocol)) == expected_counts


def test_too_many_voxels_are_rejected(region, monkeypatch):
    monkeypatch.setattr(generation, "MAX_MAP_VOXELS", 1000)
    with pytest.raises(pr.InputError, match="1,000 voxels") as caught:
        pr.feature_maps(*make_inputs(region), "ipmn-risk")
    assert caught.value.code == "limit_exceeded"
