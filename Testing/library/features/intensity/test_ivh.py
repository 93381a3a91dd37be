"""The intensity-volume histogram, on regions with analytic values."""

import numpy as np
import pytest

import PancreasRadiomicsLib as pr
from support.synthetic_regions import extract_class_features

#: One voxel at each integer from -49 to 50.
RAMP = np.arange(-49.0, 51.0).reshape(4, 5, 5)
MASK = np.ones(RAMP.shape, bool)


def test_hounsfield_units_are_rounded_and_not_binned():
    expected = {
        "VolumeFraction10": 0.9,  # From -39, the first integer that is 10% of the way up the range.
        "VolumeFraction90": 0.1,
        "Intensity10": 41,
        "Intensity90": -39,
        "VolumeFractionDifference": 0.8,
        "IntensityDifference": 80,
        "AreaUnderCurve": 0.505,
    }
    assert extract_class_features(RAMP, MASK, "ivh")[0] == pytest.approx(expected)
    assert extract_class_features(RAMP - 0.3, MASK, "ivh")[0] == pytest.approx(expected)


def test_the_resegmentation_range_is_the_intensity_range():
    values, _ = extract_class_features(
        RAMP, MASK, "ivh", preprocessing={"resegment_min": -50, "resegment_max": 350}
    )
    assert (values["VolumeFraction10"], values["VolumeFraction90"], values["Intensity10"]) == (0.61, 0, 41)


def test_a_bin_stands_for_its_centre_or_with_a_bin_count_for_its_number():
    assert extract_class_features(RAMP, MASK, "ivh", ivh={"bin_width": 10})[0]["Intensity10"] == 46
    assert extract_class_features(RAMP, MASK, "ivh", ivh={"bin_count": 10})[0]["Intensity10"] == 10


def test_a_filtered_image_gets_1000_bins():
    filters = [{"type": "mean", "size_voxels": 1}]
    expected, _ = extract_class_features(RAMP, MASK, "ivh", ivh={"bin_count": 1000})
    assert extract_class_features(RAMP, MASK, "ivh", filters=filters)[0] == expected


@pytest.mark.parametrize("options", [{}, {"bin_width": 5}, {"bin_count": 10}])
def test_a_constant_region_has_no_histogram(options):
    values, reasons = extract_class_features(np.full(RAMP.shape, 7), MASK, "ivh", ivh=options)
    assert set(reasons) == set(values)


def test_no_intensity_is_reached_by_fewer_voxels_than_the_top_bin_holds():
    _, reasons = extract_class_features(np.minimum(RAMP, 0), MASK, "ivh")
    assert set(reasons) == {"Intensity10", "IntensityDifference"}


def test_too_many_bins_are_rejected():
    with pytest.raises(pr.InputError, match="1,000,000 bins") as caught:
        extract_class_features(RAMP, MASK, "ivh", ivh={"bin_width": 1e-9})
    assert caught.value.code == "limit_exceeded"
