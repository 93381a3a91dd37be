"""The local and global intensity peaks, against a sum over every voxel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.synthetic_regions import extract_class_features, generate_regions

RADIUS_MM = (3000 / (4 * np.pi)) ** (1 / 3)


def compute_peaks(image, mask, spacing_mm):
    positions = np.indices(image.shape).reshape(3, -1).T * spacing_mm
    means = np.array(
        [
            image.ravel()[np.linalg.norm(positions - centre, axis=1) <= RADIUS_MM].mean()
            for centre in positions[mask.ravel()]
        ]
    )
    return {"LocalPeak": means[image[mask] == image[mask].max()].max(), "GlobalPeak": means.max()}


@settings(max_examples=15)
@given(generate_regions(depth=5, side=14), st.tuples(*[st.sampled_from([0.7, 1.3, 3.0, 7.0])] * 3))
def test_peaks_use_only_voxels_inside_the_image(region, spacing_mm):
    actual, _ = extract_class_features(*region, "localintensity", spacing_mm)
    assert actual == pytest.approx(compute_peaks(*region, spacing_mm))


def test_spheres_extend_outside_the_region_after_resampling():
    image = np.random.default_rng(0).normal(40, 50, (21, 21, 21))
    mask = np.pad(np.ones((3, 3, 3), bool), 9)
    # Linear resampling to twice the spacing takes every second voxel, through the region's centre.
    preprocessing = {"spacing_mm": [2, 2, 2], "interpolator": "linear"}
    actual, _ = extract_class_features(image, mask, "localintensity", preprocessing=preprocessing)
    assert actual == pytest.approx(compute_peaks(image[::2, ::2, ::2], mask[::2, ::2, ::2], (2, 2, 2)))
