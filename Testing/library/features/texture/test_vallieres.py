"""The classes of `cyst-subtype`, against analytic values, PyRadiomics and dense matrices."""

from itertools import groupby, product
from math import isnan, log2

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import ndimage, stats

from PancreasRadiomicsLib.protocol.catalogue import get_feature_class
from support.synthetic_regions import (
    extract_class_features,
    extract_lesion_features,
    generate_regions,
    make_image,
    make_lesion_protocol,
)


def quantise_image(image, mask):
    minimum = int(image[mask].min())
    maximum = int(image[mask].max())
    return np.where(mask, np.floor(63 * (image - minimum) / (maximum - minimum) + 0.5).astype(int) + 1, 0)


def compute_dense_variances(cells):
    """Return the level variance and the size variance of a list of (level, size), from the dense matrix."""
    matrix = np.zeros((64, max(size for _, size in cells)))
    np.add.at(matrix, tuple(np.array(cells).T - 1), 1 / len(cells))
    return [np.var((index + 1) * matrix) for index in np.indices(matrix.shape)]


def test_levels_are_rounded_and_moments_are_of_the_levels():
    # 63 x / 126 is 0, 0.5, 1.5 and 63: levels 1, 2, 3 and 64. IBSI's 64 bins would give 1, 1, 2 and 64.
    levels = [1, 2, 3, 64]
    assert extract_class_features([[0, 1, 3, 126]], np.ones((1, 4), bool), "vhist")[0] == pytest.approx({
        "Mean": 17.5, "Variance": 4110 / 4 - 17.5**2, "Energy": 4110, "Entropy": log2(4), "Uniformity": 1 / 4,
        "Skewness": stats.skew(levels), "ExcessKurtosis": stats.kurtosis(levels),
    })  # fmt: skip


def test_the_zone_variances_include_every_cell():
    # The zones (level 1, size 2) and (level 64, size 1) each have p = 1/2, in a matrix of 64 x 2 cells.
    values, _ = extract_class_features([[0, 0, 9]], np.ones((1, 3), bool), "vglszm")
    assert values["GLV"] == pytest.approx((0.5**2 + 32**2) / 128 - (32.5 / 128) ** 2)
    assert values["ZSV"] == pytest.approx((1**2 + 0.5**2) / 128 - (1.5 / 128) ** 2)
    assert [values["ZP"], values["SZE"], values["HGZE"]] == pytest.approx([2 / 3, 5 / 8, 4097 / 2])


def test_the_bin_count_sets_the_number_of_levels():
    values, _ = extract_class_features([[0, 9]], np.ones((1, 2), bool), "vhist", texture={"bin_count": 8})
    assert values["Mean"] == 4.5


@pytest.mark.parametrize("class_name", ["vhist", "vglcm", "vglrlm", "vglszm", "vngtdm"])
@pytest.mark.parametrize("side", [1, 3])
def test_a_constant_region_gives_values_or_specific_reasons(class_name, side):
    shape = (side,) * 3
    features = extract_lesion_features(
        np.full(shape, 7), np.ones(shape, bool), make_lesion_protocol(class_name)
    )
    assert {name for name, value in features.items() if isnan(value)} == set(features.reasons)
    assert set(features.reason_codes.values()) <= {"constant_intensity", "region_too_small"}


@settings(max_examples=10)
@given(
    generate_regions(depth=5, side=10).filter(
        lambda region: len(region[0]) > 2 and np.ptp(region[0][region[1]])
    )
)
def test_variances_equal_those_of_dense_matrices(region):
    levels = quantise_image(*region)
    zones = [
        (level, size)
        for level in np.unique(levels[levels > 0])
        for size in np.bincount(ndimage.label(levels == level, np.ones((3, 3, 3)))[0].ravel())[1:]
    ]
    values, _ = extract_class_features(*region, "vglszm")
    assert [values["GLV"], values["ZSV"]] == pytest.approx(compute_dense_variances(zones))

    padded = np.pad(levels, 1)
    runs = []
    for step in (step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)):
        offset = np.dot(step, padded.strides) // padded.itemsize
        lines = (padded.ravel()[start::offset] for start in range(offset))
        runs += [(level, len(list(run))) for line in lines for level, run in groupby(line) if level]
    values, _ = extract_class_features(*region, "vglrlm")
    assert [values["GLV"], values["RLV"]] == pytest.approx(compute_dense_variances(runs))
    assert values["RP"] == pytest.approx(len(runs) / (13 * region[1].sum()))


@pytest.mark.parametrize("class_name", ["glcm", "ngtdm", "glrlm", "glszm"])
def test_the_other_features_equal_pyradiomics_on_the_levels_with_directions_merged(radiomics, class_name):
    rng = np.random.default_rng(1)
    image = np.round(ndimage.gaussian_filter(rng.normal(0, 300, (6, 12, 12)), 1.5))
    mask = rng.random(image.shape) < 0.9
    expected = radiomics.getFeatureClasses()[class_name](
        make_image(quantise_image(image, mask)), make_image(mask), binWidth=1, weightingNorm="no_weighting"
    ).execute()
    values, _ = extract_class_features(image, mask, f"v{class_name}")
    for feature, value in values.items():
        tokens = get_feature_class(f"v{class_name}").features[feature].formula.split()
        if tokens[0] == f"`{class_name}`":  # The definition names its counterpart.
            assert value == pytest.approx(float(expected[tokens[1]]), rel=1e-9), feature
        else:
            assert feature in ("GLV", "RLV", "ZSV")


def test_resampling_and_filtering_do_not_give_a_constant_region_a_texture():
    mask = np.pad(np.ones((6, 10, 10), bool), [(3, 3), (10, 10), (10, 10)])
    features = extract_lesion_features(np.full(mask.shape, 17.3), mask, "cyst-subtype", (2.5, 0.7, 0.7))
    assert [value for column, value in features.items() if column.endswith("vhist_Entropy")] == [0] * 9
