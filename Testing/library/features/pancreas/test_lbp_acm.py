"""Local binary patterns and angle co-occurrence, on analytic shapes and against reference implementations."""

from math import isnan, log2, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from skimage.feature import graycoprops

from support import reference_features
from support.synthetic_regions import extract_class_features, generate_regions

CENTRE = np.pad([[True]], 1)


def test_neighbours_are_numbered_from_the_next_column_towards_the_previous_row():
    # Neighbours 0 and 1 reach the centre: code 3, the fourth uniform code, with 2 set bits.
    values = extract_class_features([[1, 1, 9], [1, 5, 5], [1, 1, 1]], CENTRE, "lbp")[0]
    assert [n for n in range(1, 70) if values[f"L{n}"]] == [4, 62]
    assert [n for n in range(78, 116) if values[f"L{n}"]] == [83, 84, 85, 86, 87]
    assert values["CodeMean"] == 3
    assert [values[f"L{n}"] for n in range(74, 78)] == pytest.approx([sqrt(0.1), 8 / 3, 73 / 9, 0])


def test_a_checkerboard_is_half_all_ones_and_half_non_uniform():
    board = np.indices((6, 6)).sum(axis=0) % 2
    values = extract_class_features(board, np.pad(np.ones((4, 4), bool), 1), "lbp")[0]
    assert {name: values[name] for name in ("L58", "L59", "L68", "L69", "L113", "L114", "L115")} == {
        "L58": 0.5, "L59": 0.5, "L68": 0.5, "L69": 0.5, "L113": 0, "L114": 0.5, "L115": 0.5,
    }  # fmt: skip
    assert [values["L73"], values["CodeMean"], values["CodeSD"]] == [1, (255 + 170) / 2, (255 - 170) / 2]


def test_a_uniform_region_has_one_code_and_no_angles():
    image = np.full((5, 5), 30)
    mask = np.ones((5, 5), bool)
    values, reasons = extract_class_features(image, mask, "lbp")
    assert values["L58"] == 1
    assert set(reasons) == {"CodeSkewness", "CodeKurtosis"}
    values, reasons = extract_class_features(image, mask, "acm2")
    assert all(map(isnan, values.values()))
    assert len(reasons) == 19
    assert all("gradient" in reason for reason in reasons.values())


@pytest.mark.slow
@settings(max_examples=15)
@given(generate_regions(depth=3, side=14))
def test_patterns_agree_with_the_reference(region):
    values = extract_class_features(*region, "lbp")[0]
    slices = [
        dict(zip(values, reference_features.compute_lbp_features(*slice_pair), strict=True))
        for slice_pair in zip(*region, strict=True)
        if slice_pair[1].any()
    ]
    assert values == pytest.approx(
        reference_features.average_over_slices(slices, values), abs=1e-9, nan_ok=True
    )


@pytest.mark.parametrize(
    ("slope", "angle_bin"), [((0, 1), 1), ((1, 1), 2), ((1, 0), 3), ((-1, 5), 1), ((-2, 1), 8)]
)
def test_a_ramp_falls_in_one_angle_bin(slope, angle_bin):
    image = np.tensordot(slope, np.indices((7, 7)), 1)
    values, reasons = extract_class_features(image, np.pad(np.ones((5, 5), bool), 1), "acm1")
    assert [values[name] for name in ("SumAverage", "Energy", "Entropy")] == pytest.approx(
        [2 * angle_bin, 1, 0]
    )
    assert set(reasons) == {"Correlation", "Imc1", "MCC"}


def test_pairs_count_once_or_by_their_magnitudes():
    # Along one row the three gradients are 4 x (2, 2, -6): bins 1, 1 and 5, in pairs of weight 4 and 8.
    image = np.array([[0, 5, 2, 7, -4]] * 3)
    mask = np.pad([[True] * 3], 1)
    pairs, magnitudes = (extract_class_features(image, mask, name)[0] for name in ("acm1", "acm2"))
    assert [pairs["Contrast"], pairs["Energy"], pairs["Entropy"]] == pytest.approx([16 / 2, 3 / 8, 1.5])
    assert [magnitudes[name] for name in ("Contrast", "InverseDifferenceMoment", "Entropy", "MCC")] == (
        pytest.approx([16 * 2 / 3, 1 / 3 + 2 / 3 / 17, log2(3), 1 / 2])
    )


@pytest.mark.parametrize("name", ["acm1", "acm2"])
@given(generate_regions(depth=3, side=16))
def test_angles_agree_with_scipy(name, region):
    values = extract_class_features(*region, name)[0]
    matrices = [
        reference_features.compute_angle_matrix(*slice_pair, name == "acm2")
        for slice_pair in zip(*region, strict=True)
    ]
    slices = [
        reference_features.compute_haralick_features(matrix) for matrix in matrices if matrix is not None
    ]
    assert values == pytest.approx(
        reference_features.average_over_slices(slices, values), abs=1e-7, nan_ok=True
    )


def test_statistics_agree_with_scikit_image():
    image = np.random.default_rng(0).normal(size=(20, 20)).cumsum(axis=1)
    mask = np.ones((20, 20), bool)
    matrix = reference_features.compute_angle_matrix(image, mask, weighted=True)[..., None, None]
    values = extract_class_features(image, mask, "acm2")[0]
    names = {
        "Energy": "ASM",
        "Contrast": "contrast",
        "Correlation": "correlation",
        "SumOfSquares": "variance",
    }
    for name, skimage_name in (names | {"InverseDifferenceMoment": "homogeneity"}).items():
        assert values[name] == pytest.approx(graycoprops(matrix, skimage_name).item())
