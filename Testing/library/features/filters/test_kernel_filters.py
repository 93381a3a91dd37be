"""The filters of IBSI 2 on crops, anisotropic voxels and analytic images. test_ibsi.py has IBSI's maps."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given, settings
from scipy import ndimage

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.filters import apply_filter
from PancreasRadiomicsLib.images.geometry import Box, Patch
from PancreasRadiomicsLib.protocol.columns import parse_column
from support.synthetic_regions import (
    extract_class_features,
    extract_lesion_features,
    generate_regions,
    make_lesion_protocol,
)

FILTERS = [
    {"type": "mean", "size_voxels": 5},
    {"type": "ibsi_log", "sigma_mm": [0.8, 1.5]},
    {"type": "laws", "kernels": ["L5E5", "E3W5R5"], "pooling": "max", "energy_voxels": 2},
    {"type": "ibsi_wavelet", "wavelet": "db2", "bands": ["HL", "LHL"], "level": 2, "pooling": "average"},
]
#: These compute in float32.
FOURIER_FILTERS = [
    {"type": "gabor", "sigma_mm": 1.5, "aspect_ratio": 0.8, "pooling": "max", "orthogonal_planes": True},
    {"type": "simoncelli"},
    {"type": "simoncelli", "dimensions": 2, "riesz": [1, 1]},
    {"type": "ibsi_log", "sigma_mm": 0.9, "riesz": [0, 1, 2]},
]
UNIT_SPACING = (1.0, 1.0, 1.0)


def parse_filter(content):
    return make_lesion_protocol("firstorder", filters=[content]).filters[0]


def filter_array(array, content, spacing_mm=UNIT_SPACING):
    ((_, response),) = apply_filter(Patch(array), Patch(array).box, spacing_mm, parse_filter(content))
    return response


@pytest.mark.parametrize("edge", ["mirror", "nearest", "zero", "wrap"])
@pytest.mark.parametrize("content", FILTERS + FOURIER_FILTERS, ids=lambda content: content["type"])
def test_a_crop_that_includes_the_margin_gives_the_same_response(content, edge):
    filter_settings = parse_filter(content | {"edge": edge})
    image = Patch(np.random.default_rng(0).integers(-99, 99, (20, 31, 22), np.int16))
    box = Box((0, 14, 19), (3, 17, 21))
    crop = image.crop(box.pad(filter_settings.get_margin_voxels(UNIT_SPACING)))
    assert filter_settings.requires_full_image == (edge == "wrap")
    expected = dict(apply_filter(image, image.box, UNIT_SPACING, filter_settings))
    for name, actual in apply_filter(image if edge == "wrap" else crop, box, UNIT_SPACING, filter_settings):
        tolerance = 1e-9 if content in FILTERS else 1e-5 * np.abs(expected[name]).max()
        np.testing.assert_allclose(actual, expected[name][box.to_slices()], atol=tolerance)


def test_every_filters_columns_are_defined_and_recognised_as_features():
    image = np.random.default_rng(0).normal(50, 20, (9, 9, 9))
    mask = np.pad(np.ones((7, 7, 7), bool), 1)
    protocol = make_lesion_protocol("firstorder", filters=FILTERS + FOURIER_FILTERS)
    features = extract_lesion_features(image, mask, protocol)
    assert [parse_column(name) for name in features] == list(protocol.columns.values())
    assert not features.reasons
    expected = ndimage.uniform_filter(image, 5)[mask].max()
    assert features["lesion_mean-5-3D_firstorder_Maximum"] == pytest.approx(expected)


def test_the_sampled_log_is_a_laplacian_in_millimetres_on_anisotropic_voxels():
    spacing_mm = (2.0, 0.5, 1.0)
    z, y, _ = (np.indices((15, 41, 3)).T * spacing_mm).T
    mask = np.pad([[[True]]], [(7, 7), (20, 20), (1, 1)])
    image = 3 * (z - 14) ** 2 + (y - 10) ** 2
    filters = [{"type": "ibsi_log", "sigma_mm": 2}]
    values, _ = extract_class_features(image, mask, "firstorder", spacing_mm, filters=filters)
    assert values["Mean"] == pytest.approx(6 + 2, rel=0.01)


def test_gabor_equals_a_direct_convolution_on_an_irregular_region_of_anisotropic_voxels():
    rng = np.random.default_rng(0)
    image = rng.normal(50, 20, (11, 24, 30))
    mask = ndimage.gaussian_filter(rng.normal(size=image.shape), 2) > 0.05
    y, x = np.ix_(np.arange(-12, 13) * 0.5, np.arange(-8, 9) * 0.75)
    rotated = (x + 1j * y) * np.exp(-1j * np.radians(30))
    kernel = np.exp(
        -(rotated.real**2 + (2 * rotated.imag) ** 2) / (2 * 1.5**2) + 2j * np.pi * rotated.real / 3
    )
    expected = np.abs(ndimage.convolve(image, kernel[None], mode="reflect"))[mask]
    content = {"type": "gabor", "sigma_mm": 1.5, "wavelength_mm": 3, "aspect_ratio": 2, "angle_degrees": 30}
    values, _ = extract_class_features(image, mask, "firstorder", (3.0, 0.5, 0.75), filters=[content])
    assert [values["Mean"], values["Maximum"]] == pytest.approx([expected.mean(), expected.max()], rel=1e-5)


@pytest.mark.parametrize(
    ("level", "wavelength", "gain"), [(1, 4, 1), (1, 16, 0), (2, 8, 1), (2, 3, 0), (2, 32**0.5, 0.5**0.5)]
)
def test_a_simoncelli_band_has_its_defined_gain(level, wavelength, gain):
    wave = np.broadcast_to(np.cos(2 * np.pi * np.arange(60) / wavelength), (1, 1, 60))
    response = filter_array(100 + wave, {"type": "simoncelli", "levels": level})
    np.testing.assert_allclose(response[..., 25:35], gain * wave[..., 25:35], atol=0.02)


def test_a_first_order_riesz_transform_shifts_a_wave_along_its_axis_by_a_quarter_period():
    phase = np.broadcast_to(2 * np.pi * np.arange(40) / 4, (1, 1, 40))
    along = filter_array(np.cos(phase), {"type": "simoncelli", "riesz": [1, 0, 0]})
    across = filter_array(np.cos(phase), {"type": "simoncelli", "riesz": [0, 1, 0]})
    np.testing.assert_allclose(along[..., 15:25], np.sin(phase)[..., 15:25], atol=0.02)
    np.testing.assert_allclose(across, 0, atol=1e-6)


@pytest.mark.parametrize("content", FOURIER_FILTERS, ids=lambda content: content["type"])
def test_rounding_gives_a_constant_image_no_texture(content):
    assert np.ptp(filter_array(np.full((9, 14, 15), 37.0), content)) == 0


@pytest.mark.parametrize(
    ("content", "code", "message"),
    [
        ({"type": "mean", "size_voxels": 4}, "invalid_value", "odd size"),
        ({"type": "laws", "kernels": "L5"}, "unknown_name", "Unknown Laws kernel"),
        ({"type": "ibsi_wavelet", "wavelet": "coiff1"}, "unknown_name", "did you mean 'coif1'"),
        ({"type": "ibsi_wavelet", "bands": "LXL"}, "unknown_name", "Unknown wavelet band"),
        ({"type": "ibsi_log", "sigma_mm": 1}, "invalid_value", "too narrow for voxels of 5 mm"),
        ({"type": "simoncelli", "riesz": [1, 0]}, "invalid_value", "give 3 orders"),
        ({"type": "ibsi_log", "riesz": [0, 0, 0]}, "invalid_value", "not all 0"),
        (
            {"type": "gabor", "sigma_mm": 50, "aspect_ratio": 0.1, "orthogonal_planes": True},
            "limit_exceeded",
            "voxels",
        ),
    ],
)
def test_impossible_settings_are_rejected(content, code, message):
    with pytest.raises(pr.InputError, match=message) as caught:
        extract_class_features(
            np.zeros((3, 3, 3)), np.ones((3, 3, 3), bool), "firstorder", (5.0, 1.0, 1.0), filters=[content]
        )
    assert caught.value.code == code


@pytest.mark.slow
@settings(max_examples=10)
@given(generate_regions())
def test_laws_energies_equal_scipys(region):
    image, mask = region
    taps = np.array(
        [[1, 4, 6, 4, 1], [-1, -2, 0, 2, 1], [-1, 0, 2, 0, -1], [1, -4, 6, -4, 1], [-1, 2, 0, -2, 1]]
    )
    taps = taps / np.linalg.norm(taps, axis=1, keepdims=True)
    expected = []
    for scale, smoothing in [(1, [1]), (2, [1 / 4, 1 / 2, 1 / 4]), (3, [1 / 3] * 3)]:
        kernels = [np.convolve(np.kron(row, np.eye(scale)[0])[: 4 * scale + 1], smoothing) for row in taps]
        for first, second in list(combinations_with_replacement(kernels, 2))[1:]:
            products = (np.outer(first, second)[None], np.outer(second, first)[None])
            energy = (
                sum(abs(ndimage.convolve(image * 1.0, kernel, mode="nearest")) for kernel in products) / 2
            )
            expected.append(energy[mask].mean())
    assert list(extract_class_features(image, mask, "laws")[0].values()) == pytest.approx(expected)
