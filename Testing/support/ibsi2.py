"""Compare the filters with IBSI 2's reference response maps (phase 1) and feature values (phase 2)."""

import csv
from functools import cache
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.filters import apply_filter
from PancreasRadiomicsLib.images.geometry import Patch
from PancreasRadiomicsLib.protocol.filters import LogFilter, WaveletFilter
from PancreasRadiomicsLib.protocol.kernel_filters import (
    GaborFilter,
    IbsiLogFilter,
    IbsiWaveletFilter,
    LawsFilter,
    MeanFilter,
    SimoncelliFilter,
)

from .ibsi1 import FEATURES, Comparison

#: IBSI's criterion: every voxel is within this fraction of the reference map's range.
TOLERANCE = 0.01


class MapComparison(NamedTuple):
    test_id: str
    description: str
    #: The largest difference, as a fraction of the reference map's range.
    error: float

    @property
    def has_passed(self):
        return self.error <= TOLERANCE


def _make_laws_tests(group, phantom, kernel, edge):
    variants = [{}, {"pooling": "max"}, {"pooling": "max", "energy_voxels": 7}]
    return {
        f"{group}.{number}": (phantom, LawsFilter(kernels=(kernel,), edge=edge, **settings))
        for number, settings in enumerate(variants, 1)
    }


def _make_gabor_tests(group, phantom, angle_degrees, angle_count, **settings):
    pooled = GaborFilter(pooling="average", angle_count=angle_count, orthogonal_planes=True, **settings)
    return {
        f"{group}.1": (phantom, GaborFilter(angle_degrees=angle_degrees, **settings)),
        f"{group}.2": (phantom, pooled),
    }


def _make_wavelet(name, band, edge, **settings):
    return IbsiWaveletFilter(wavelet=name, bands=(band,), edge=edge, **settings)


#: The phantom and the filter of each test that has a reference map.
MAP_TESTS = {
    **{
        f"1.a.{number}": ("checkerboard", MeanFilter(size_voxels=15, edge=edge))
        for number, edge in enumerate(["zero", "nearest", "wrap", "mirror"], 1)
    },
    "1.b.1": ("impulse", MeanFilter(size_voxels=15, dimensions=2, edge="zero")),
    "2.a": ("impulse", IbsiLogFilter(sigma_mm=(3.0,), edge="zero")),
    "2.b": ("checkerboard", IbsiLogFilter(sigma_mm=(5.0,))),
    "2.c": ("checkerboard", IbsiLogFilter(sigma_mm=(5.0,), dimensions=2)),
    **_make_laws_tests("3.a", "impulse", "E5L5S5", "zero"),
    **_make_laws_tests("3.b", "checkerboard", "E3W5R5", "mirror"),
    **_make_laws_tests("3.c", "checkerboard", "L5S5", "mirror"),
    **_make_gabor_tests("4.a", "impulse", 60, 4, sigma_mm=10, wavelength_mm=4, aspect_ratio=0.5, edge="zero"),
    **_make_gabor_tests("4.b", "sphere", 225, 8, sigma_mm=20, wavelength_mm=8, aspect_ratio=2.5),
    "5.a.1": ("impulse", _make_wavelet("db2", "LHL", "zero")),
    "5.a.2": ("impulse", _make_wavelet("db2", "LHL", "zero", pooling="average")),
    "6.a.1": ("sphere", _make_wavelet("coif1", "HHL", "wrap")),
    "6.a.2": ("sphere", _make_wavelet("coif1", "HHL", "wrap", pooling="average")),
    "7.a.1": ("checkerboard", _make_wavelet("haar", "LLL", "mirror", level=2, pooling="average")),
    "7.a.2": ("checkerboard", _make_wavelet("haar", "HHH", "mirror", level=2, pooling="average")),
    **{
        f"8.a.{level}": ("checkerboard", SimoncelliFilter(levels=(level,), edge="wrap"))
        for level in (1, 2, 3)
    },
    "9.a": ("impulse", IbsiLogFilter(sigma_mm=(3.0,), edge="zero", riesz=(1, 0, 0))),
    "9.b.1": ("sphere", IbsiLogFilter(sigma_mm=(3.0,), edge="zero", riesz=(0, 2, 0))),
    "10.b.1": ("pattern_1", SimoncelliFilter(edge="nearest", riesz=(0, 2, 0))),
}
#: The image name and the filter, for the tests that the filters of PyRadiomics can express.
PYRADIOMICS_MAP_TESTS = {
    "2.a": ("log-sigma-3-0-mm-3D", LogFilter(sigma_mm=(3.0,))),
    "2.b": ("log-sigma-5-0-mm-3D", LogFilter(sigma_mm=(5.0,))),
    "5.a.1": ("wavelet-LHL", WaveletFilter(wavelet="db2")),
    "6.a.1": ("wavelet-HHL", WaveletFilter(wavelet="coif1", edge="wrap")),
}
_GABOR = {
    "type": "gabor",
    "sigma_mm": 5,
    "wavelength_mm": 2,
    "aspect_ratio": 1.5,
    "pooling": "average",
    "angle_count": 8,
}
_DB3 = {"type": "ibsi_wavelet", "wavelet": "db3", "pooling": "average"}
#: Phase 2's filters by number: in 2D (configuration A), and in 3D at 1 mm (configuration B).
_CT_FILTERS = {
    1: [{"type": "original"}] * 2,
    2: [{"type": "mean", "size_voxels": 5, "dimensions": n} for n in (2, 3)],
    3: [{"type": "ibsi_log", "sigma_mm": 1.5, "dimensions": n} for n in (2, 3)],
    4: [
        {"type": "laws", "kernels": name, "pooling": "max", "energy_voxels": 7} for name in ("L5E5", "L5E5E5")
    ],
    5: [_GABOR, {**_GABOR, "orthogonal_planes": True}],
    6: [{**_DB3, "bands": band} for band in ("LH", "LLH")],
    7: [{**_DB3, "bands": band, "level": 2} for band in ("HH", "HHH")],
    8: [{"type": "simoncelli", "levels": 1, "dimensions": n, "edge": "wrap"} for n in (2, 3)],
    9: [{"type": "simoncelli", "levels": 2, "dimensions": n, "edge": "wrap"} for n in (2, 3)],
}


def list_reference_maps(data_directory):
    """List the identifiers of the tests for which IBSI publishes a map."""
    paths = (data_directory / "ibsi/ibsi_2_reference/maps").iterdir()
    return [path.name.split("-")[0].replace("_", ".") for path in paths]


@cache
def compare_maps(data_directory):
    """Return a `MapComparison` for each of `MAP_TESTS`."""
    return [
        _compare_map(data_directory, test_id, settings.get_image_names()[0], settings)
        for test_id, (_, settings) in MAP_TESTS.items()
    ]


@cache
def compare_pyradiomics_filters(data_directory):
    """Return a `MapComparison` for each of `PYRADIOMICS_MAP_TESTS`."""
    return [_compare_map(data_directory, test_id, *test) for test_id, test in PYRADIOMICS_MAP_TESTS.items()]


@cache
def compare_ct_features(data_directory, configuration):
    """Return a `Comparison` for each consensus value of phase 2's configuration "A" or "B"."""
    preprocessing = {"orientation": "stored", "resegment_min": -1000, "resegment_max": 400}
    if configuration == "B":
        preprocessing |= {
            "spacing_mm": [1, 1, 1],
            "grid": "ibsi",
            "mask_interpolator": "linear",
            "rounding": "nearest",
        }
    filters = {number: variants["AB".index(configuration)] for number, variants in _CT_FILTERS.items()}
    features = {tag: feature for tag, (_, feature) in FEATURES.items() if tag.startswith("stat_")}
    feature_set = {
        "regions": "lesion",
        "filters": list(filters.values()),
        "classes": {"firstorder": list(features.values())},
    }
    protocol = pr.Protocol.from_dict(
        {"features": [feature_set], "preprocessing": preprocessing, "lesions": "union"}
    )
    directory = data_directory / "ibsi/ibsi_1_ct_radiomics_phantom/nifti"
    values = pr.extract(
        directory / "image/phantom.nii.gz", {"lesion": directory / "mask/mask.nii.gz"}, protocol
    )
    keys = [(f"{number}.{configuration}", tag) for number in filters for tag in features]
    actual = dict(zip(keys, values.values(), strict=True))
    with (data_directory / "ibsi/ibsi_2_reference/reference_values.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file, delimiter=";") if row["consensus_value"]]
    return [
        Comparison(
            row["feature_tag"],
            row["filter_id"],
            float(row["consensus_value"]),
            float(row["tolerance"]),
            actual[row["filter_id"], row["feature_tag"]],
        )
        for row in rows
        if row["filter_id"].endswith(configuration)
    ]


def _compare_map(data_directory, test_id, image_name, settings):
    phantom = MAP_TESTS[test_id][0]
    source = sitk.ReadImage(
        data_directory / f"ibsi/ibsi_2_digital_phantom/nifti/{phantom}/image/{phantom}.nii.gz"
    )
    image = Patch(sitk.GetArrayFromImage(source).astype(float))
    actual = dict(apply_filter(image, image.box, source.GetSpacing()[::-1], settings))[image_name]
    path = data_directory / f"ibsi/ibsi_2_reference/maps/{test_id.replace('.', '_')}-ValidCRM.nii.gz"
    expected = sitk.GetArrayFromImage(sitk.ReadImage(path))
    error = float(np.abs(actual - expected).max() / np.ptp(expected))
    return MapComparison(test_id, f"{image_name}, {getattr(settings, 'edge', 'nearest')}", error)
