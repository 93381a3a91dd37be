"""Regions that are too small, too flat or too wide: each feature has an analytic value or a reason."""

import math

import numpy as np
import pytest

import PancreasRadiomicsLib as pr
from support.synthetic_regions import extract_lesion_features

CLASSES = dict.fromkeys(("shape", "firstorder", "glcm", "glrlm", "glszm", "gldm", "gldzm", "ngtdm"), ())
SHAPE = (20, 20, 20)
NOISE = np.random.default_rng(0).normal(50, 40, SHAPE)


def extract_features(image, mask, regions=("lesion",), filters=({"type": "original"},), **settings):
    feature_set = {"regions": regions, "classes": CLASSES, "filters": filters}
    return extract_lesion_features(
        image, mask, pr.Protocol.from_dict({"features": [feature_set], **settings})
    )


def make_box_mask(index):
    mask = np.zeros(SHAPE, bool)
    mask[index] = True
    return mask


CUBE = make_box_mask(np.s_[5:12, 5:12, 5:12])


def test_a_single_voxel_has_a_volume_and_a_mean_but_no_pairs():
    features = extract_features(NOISE, make_box_mask(np.s_[9, 9, 9]))
    assert features["lesion_original_firstorder_Mean"] == NOISE[9, 9, 9]
    assert features["lesion_original_shape_MeshVolume"] == pytest.approx(1 / 6)  # An octahedron.
    assert features["lesion_original_shape_SurfaceArea"] == pytest.approx(math.sqrt(3))
    assert features["lesion_original_gldzm_LargeDistanceEmphasis"] == 1
    assert features.reasons["lesion_original_glcm_Contrast"] == "the region has no neighbouring voxels"
    assert features.reason_codes["lesion_original_glrlm_RunEntropy"] == "region_too_small"
    undefined_columns = {name for name, value in features.items() if math.isnan(value)}
    assert set(features.reasons) == set(features.reason_codes) == undefined_columns


def test_one_slice_has_no_flatness():
    features = extract_features(NOISE, make_box_mask(np.s_[9, 4:12, 4:8]))
    columns = ["lesion_original_shape_Flatness", "lesion_original_shape_LeastAxisLength"]
    assert features.reasons == dict.fromkeys(columns, "the region lies in one plane")
    assert features["lesion_original_shape_Elongation"] == pytest.approx(math.sqrt(15 / 63))


@pytest.mark.parametrize("spacing_mm", [None, [0.7, 0.7, 1.3]])
def test_a_constant_region_on_a_bin_edge_has_no_texture(spacing_mm):
    features = extract_features(np.full(SHAPE, 100.0), CUBE, preprocessing={"spacing_mm": spacing_mm})
    assert features["lesion_original_firstorder_Variance"] == features["lesion_original_glcm_Contrast"] == 0
    for name in ("firstorder_Skewness", "glcm_Correlation", "glcm_MCC", "ngtdm_Coarseness"):
        assert features.reason_codes[f"lesion_original_{name}"] == "constant_intensity"
    assert "few_grey_levels" in [note.code for note in features.notes]


def test_a_filter_with_nonfinite_output_leaves_only_its_own_features_undefined():
    filters = [{"type": "original"}, {"type": "pointwise", "function": "square"}]  # It divides by the peak.
    features = extract_features(np.zeros(SHAPE), CUBE, filters=filters)
    assert features["lesion_original_firstorder_Mean"] == 0
    nonfinite_columns = {name for name, code in features.reason_codes.items() if code == "nonfinite_image"}
    assert nonfinite_columns == {name for name in features if "_square_" in name}


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"texture": {"bin_width": 1e-9}}, "4096 grey levels"),
        ({"preprocessing": {"spacing_mm": [0.001] * 3}}, "200,000,000 voxels"),
    ],
)
def test_a_request_beyond_a_limit_is_rejected_with_the_limit(settings, limit):
    with pytest.raises(pr.InputError, match=limit) as caught:
        extract_features(NOISE, CUBE, **settings)
    assert caught.value.code == "limit_exceeded"


@pytest.mark.slow
def test_thousands_of_grey_levels_below_the_limit_work():
    intensity_range = np.ptp(NOISE[CUBE])
    features = extract_features(
        NOISE, CUBE, texture={"bin_width": intensity_range / 4000, "bin_origin": "minimum"}
    )
    expected = 4000 * (NOISE[CUBE].mean() - NOISE[CUBE].min()) / intensity_range
    assert features["lesion_original_glcm_JointAverage"] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("preprocessing", "code"),
    [({"resegment_min": 5000}, "region_empty"), ({"minimum_voxels": 7**3 + 1}, "region_too_small")],
)
def test_preprocessing_that_rejects_the_region_leaves_every_feature_undefined(preprocessing, code):
    features = extract_features(NOISE, CUBE, preprocessing=preprocessing)
    assert features.reason_codes == dict.fromkeys(features, code)


def test_a_region_that_is_not_segmented_has_its_own_reason_code():
    features = extract_features(NOISE, CUBE, regions=["lesion", "duct"])
    assert features.reason_codes == {name: "region_missing" for name in features if name.startswith("duct_")}


def test_reason_codes_are_stored_and_are_unknown_in_a_result_without_them():
    features = extract_features(NOISE, make_box_mask(np.s_[9, 9, 9]))
    data = features.to_dict()
    assert pr.Features.from_dict(data, features.protocol).reason_codes == features.reason_codes
    del data["reason_codes"]
    assert pr.Features.from_dict(data, features.protocol).reason_codes == dict.fromkeys(
        features.reasons, "unknown"
    )


def test_rims_are_measured_in_millimetres():
    regions = ["lesion-rim-1mm", "lesion-inner-2mm"]
    features = extract_features(NOISE, make_box_mask(np.s_[7:13, 7:13, 7:13]), regions=regions)
    assert features["lesion-rim-1mm_original_shape_VoxelVolume"] == 6 * 6**2
    assert features["lesion-inner-2mm_original_shape_VoxelVolume"] == 6**3 - 2**3
