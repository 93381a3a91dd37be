"""Distance zones, against SciPy's connected components and distance transform."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from support.synthetic_regions import extract_class_features, generate_regions


def list_zones(levels, morphological_mask):
    """Return the level and the distance of each zone of a slice or a volume."""
    interior = (slice(1, -1),) * levels.ndim
    distances = ndimage.distance_transform_cdt(np.pad(morphological_mask, 1), "taxicab")[interior]
    zones = []
    for level in np.unique(levels[levels > 0]):
        labels, count = ndimage.label(levels == level, np.ones((3,) * levels.ndim))
        zones += [(level, distance) for distance in ndimage.minimum(distances, labels, range(1, count + 1))]
    return zones


def describe_zones(zones, voxel_count):
    levels, distances = np.array(zones, float).T
    return {
        "SmallDistanceEmphasis": np.mean(distances**-2),
        "LargeDistanceHighGrayLevelEmphasis": np.mean((levels * distances) ** 2),
        "ZoneDistanceVariance": distances.var(),
        "ZoneDistanceNonUniformity": (np.bincount(distances.astype(int)) ** 2).sum() / len(zones),
        "ZonePercentage": len(zones) / voxel_count,
    }


@settings(max_examples=25)
@given(generate_regions(depth=9, side=18), st.sampled_from(["3d", "2.5d", "2d"]), st.booleans())
def test_features_equal_those_of_scipys_zones(region, dimensionality, is_resegmented):
    image, mask = region
    maximum = float(np.quantile(image[mask], 0.7 if is_resegmented else 1))
    intensity_mask = mask & (image <= maximum)
    levels = np.where(intensity_mask, (image + 200) // 10 + 1, 0)
    actual, _ = extract_class_features(
        image,
        mask,
        "gldzm",
        texture={"bin_width": 10, "bin_origin": -200, "aggregation": f"{dimensionality}-average"},
        preprocessing={"resegment_max": maximum},
    )
    parts = [(levels, mask)] if dimensionality == "3d" else zip(levels, mask, strict=True)
    groups = [(list_zones(*part), np.count_nonzero(part[0])) for part in parts if part[0].any()]
    if dimensionality == "2.5d":
        groups = [([zone for zones, _ in groups for zone in zones], intensity_mask.sum())]
    descriptions = [describe_zones(*group) for group in groups]
    for name in descriptions[0]:
        assert actual[name] == pytest.approx(np.mean([values[name] for values in descriptions]), abs=1e-12), (
            name
        )
