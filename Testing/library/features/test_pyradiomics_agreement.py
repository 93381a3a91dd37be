"""The engine against PyRadiomics itself, against its baselines, and against a third party's values."""

import ast
import csv
import math
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import PancreasRadiomicsLib as pr
from support.shared_data import REAL_CT, REAL_MASK
from support.synthetic_regions import make_image

read_cached_image = cache(sitk.ReadImage)
MESH_VOLUME_FEATURES = (
    "MeshVolume",
    "SurfaceVolumeRatio",
    "Sphericity",
    "Compactness1",
    "Compactness2",
    "SphericalDisproportion",
)


def find_disagreements(actual, expected, mesh_tolerance=3e-3, mesh_features=MESH_VOLUME_FEATURES):
    """Return the values that differ by over 1e-6, or 1e-3 for LoG, which ITK computes in float32.

    `mesh_tolerance` applies to `mesh_features`. With None, they are not compared.
    """
    assert expected
    region = next(iter(actual)).split("_")[0]
    disagreements = {}
    for name, expected_value in expected.items():
        value = actual[f"{region}_{name}"]
        tolerance = 1e-3 if name.startswith("log-") else 1e-6
        if name.startswith("original_shape_") and name.endswith(mesh_features):
            tolerance = mesh_tolerance
        # Imc2 is a square root, so PyRadiomics' rounding error at an exact 0 shows at 1e-8.
        absolute_tolerance = 1e-7 if "Imc2" in name else 1e-12
        if tolerance and not math.isclose(
            value, expected_value, rel_tol=tolerance, abs_tol=absolute_tolerance
        ):
            disagreements[name] = (value, float(expected_value))
    return disagreements


def run_pyradiomics(radiomics, parameters, image, mask):
    values = radiomics.featureextractor.RadiomicsFeatureExtractor(parameters).execute(image, mask)
    return {name: float(value) for name, value in values.items() if not name.startswith("diagnostics")}


def compute_reference_features(radiomics, image, mask, **extra_settings):
    """Compute the features of `whole-pancreas` with PyRadiomics, on the float image in LPS order."""
    image_types = {"Original": {}, "LoG": {"sigma": [1.0]}, "Wavelet": {}}
    image = sitk.Cast(sitk.DICOMOrient(image, "LPS"), sitk.sitkFloat64)
    parameters = {"setting": {"binWidth": 25, **extra_settings}, "imageType": image_types}
    values = run_pyradiomics(radiomics, parameters, image, sitk.DICOMOrient(mask, "LPS"))
    return {name: value for name, value in values.items() if not name.endswith(("_MCC", "_SumAverage"))}


def make_random_case(seed, shape=(22, 25, 26), spacing=(0.8, 0.9, 2.0), hole_fraction=0.0):
    """Return a noisy int16 image, and an irregular mask that lacks `hole_fraction` of its voxels."""
    rng = np.random.default_rng(seed)
    voxels = 60 + 250 * ndimage.gaussian_filter(rng.normal(size=shape), 1) + rng.normal(0, 25, shape)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 2)[6:-6, 6:-6, 6:-6]
    mask = np.pad((field > np.median(field)) & (rng.random(field.shape) >= hole_fraction), 6)
    return make_image(voxels.astype(np.int16), spacing[::-1]), make_image(mask, spacing[::-1])


@pytest.mark.slow
def test_all_924_values_agree_on_the_real_ct(data, radiomics):
    image = sitk.ReadImage(REAL_CT)
    mask = sitk.ReadImage(REAL_MASK)
    actual = pr.extract(image, {"pancreas": mask}, protocol="whole-pancreas")
    expected = compute_reference_features(radiomics, image, mask, preCrop=True, padDistance=15)
    assert len(actual) == len(expected) == 924
    assert find_disagreements(actual, expected) == {}


def test_values_agree_when_most_grey_levels_are_empty(radiomics):
    image, mask = make_random_case(1)
    k, j, i = np.argwhere(sitk.GetArrayViewFromImage(mask))[40].tolist()
    image[i, j, k] = 4000  # A metal stent.
    actual = pr.extract(image, {"pancreas": mask})
    assert actual["gland_original_firstorder_Range"] > 150 * 25
    assert (
        find_disagreements(actual, compute_reference_features(radiomics, image, mask), mesh_tolerance=None)
        == {}
    )


@pytest.mark.slow
@settings(max_examples=15)
@given(
    seed=st.integers(0, 10_000),
    spacing=st.tuples(*[st.floats(0.5, 3)] * 3),
    hole_fraction=st.sampled_from([0, 0.2, 0.7]),
)
def test_random_regions_agree(radiomics, seed, spacing, hole_fraction):
    image, mask = make_random_case(seed, spacing=spacing, hole_fraction=hole_fraction)
    actual = pr.extract(image, {"pancreas": mask}, protocol="whole-pancreas")
    expected = compute_reference_features(radiomics, image, mask)
    defined = {name: value for name, value in expected.items() if f"gland_{name}" not in actual.reasons}
    assert find_disagreements(actual, defined, mesh_tolerance=None) == {}
    assert all("log-" in name or "wavelet" in name for name in actual.reasons)


IMAGE_TYPES = {
    name: {}
    for name in ("Original", "Wavelet", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")
}
PARAMETER_FILES = {
    "defaults": {"setting": {"label": 1}},
    "every image type": {"imageType": IMAGE_TYPES | {"LoG": {"sigma": [1.5, 3.0]}}},
    "whole sigmas": {"imageType": {"LoG": {"sigma": [2, 3]}}},
    "cropped": {
        "setting": {"preCrop": True, "padDistance": 2},
        "imageType": IMAGE_TYPES | {"LoG": {"sigma": [3.0]}},
    },
    "resampled": {
        "setting": {"resampledPixelSpacing": [1, 1, 1]},
        "imageType": IMAGE_TYPES | {"LoG": {"sigma": [2.0]}},
    },
    "thinner slices only": {"setting": {"resampledPixelSpacing": [0, 0, 2 / 3]}},
    "halved": {"setting": {"resampledPixelSpacing": [1.6, 1.8, 4], "interpolator": "sitkLinear"}},
    "sinc": {
        "setting": {"resampledPixelSpacing": [1.1, 1.1, 1.5], "interpolator": "sitkLanczosWindowedSinc"}
    },
    "nearest": {"setting": {"resampledPixelSpacing": [1.1, 1.1, 1.5], "interpolator": 1}},
    "normalised": {
        "setting": {
            "normalize": True,
            "normalizeScale": 100,
            "removeOutliers": 2,
            "binWidth": 20,
            "voxelArrayShift": 300,
        },
        "imageType": IMAGE_TYPES,
    },
    "normalised and resampled": {
        "setting": {"normalize": True, "binWidth": 0.1, "resampledPixelSpacing": [1, 1, 1]}
    },
    "bin count": {"setting": {"binCount": 17}, "imageType": {"Original": {}, "Wavelet": {}}},
    "fractional bins": {"setting": {"binWidth": 3.3}},
    "own bins": {"imageType": {"Original": {}, "Wavelet": {"binWidth": 10}}},
    "range": {"setting": {"resegmentRange": [20, 120]}, "imageType": {"Original": {}, "Wavelet": {}}},
    "sigma range": {
        "setting": {"resegmentRange": [-1, 1.5], "resegmentMode": "sigma", "resegmentShape": True}
    },
    "relative range": {"setting": {"resegmentRange": [0.3], "resegmentMode": "relative"}},
    "distances": {"setting": {"distances": [1, 2], "gldm_a": 1}},
    "distance 3": {"setting": {"distances": [3]}},
    "asymmetric": {"setting": {"symmetricalGLCM": False}},
    **{
        norm: {"setting": {"weightingNorm": norm}}
        for norm in ("manhattan", "euclidean", "infinity", "no_weighting")
    },
    **{
        f"2D across axis {axis}": {
            "setting": {"force2D": True, "force2Ddimension": axis},
            "imageType": {"Original": {}, "Wavelet": {}, "LBP2D": {"binWidth": 1}},
            "featureClass": dict.fromkeys(("firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm")),
        }
        for axis in range(3)
    },
    "deeper wavelet": {
        "imageType": {"Wavelet": {"wavelet": "db2", "level": 2, "start_level": 1, "binWidth": 100}}
    },
    "long wavelet": {"imageType": {"Wavelet": {"wavelet": "sym8"}}},
    "named features": {
        "featureClass": {
            "firstorder": ["StandardDeviation", "Mean"],
            "glcm": ["Dissimilarity", "MCC"],
            "shape": ["Maximum3DDiameter"],
        }
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PARAMETER_FILES)
def test_a_parameter_file_gives_pyradiomics_columns_and_values(radiomics, tmp_path, name):
    path = tmp_path / "Params.yaml"
    path.write_text(yaml.safe_dump(PARAMETER_FILES[name]))
    image, mask = (sitk.Flip(volume, [False, True, False]) for volume in make_random_case(len(name)))
    actual = pr.extract(image, mask, path)
    expected = run_pyradiomics(radiomics, str(path), image, mask)
    assert set(actual) == {f"roi_{column}" for column in expected}
    assert find_disagreements(actual, expected, mesh_tolerance=None) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "class_name", ["shape", "shape2D", "firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm"]
)
def test_pyradiomics_published_baselines_are_reproduced(data, class_name):
    directory = data / "pyradiomics-baseline"
    with (directory / "baseline" / f"baseline_{class_name}.csv").open() as file:
        names, *configurations = zip(*csv.reader(file), strict=True)
    baselines = [dict(zip(names, values, strict=True)) for values in configurations]
    # The lung images are not published with the baselines.
    baselines = [row for row in baselines if not row["diagnostics_Configuration_TestCase"].startswith("lung")]
    assert len(baselines) >= 3
    for baseline in baselines:
        expected = {name: float(value) for name, value in baseline.items() if name.startswith("original_")}
        case_name = baseline["diagnostics_Configuration_TestCase"].removesuffix("_2D")
        image = read_cached_image(directory / f"{case_name}_image.nrrd")
        mask = read_cached_image(directory / f"{case_name}_label.nrrd")
        if class_name == "shape2D":
            k = ast.literal_eval(baseline["diagnostics_Mask-corrected_BoundingBox"])[2]
            mask = mask[:, :, k : k + 1]
        parameters = {
            "setting": ast.literal_eval(baseline["diagnostics_Configuration_Settings"]),
            "featureClass": {class_name: [name.split("_")[-1] for name in expected]},
        }
        # The baselines' areas predate the cube table of PyRadiomics 3, which the engine matches exactly.
        mesh_features = (*MESH_VOLUME_FEATURES, "SurfaceArea")
        actual = pr.extract(image, mask, parameters)
        assert find_disagreements(actual, expected, mesh_features=mesh_features) == {}, baseline[
            "featureName"
        ]


def test_a_third_partys_107_values_are_reproduced(data):
    directory = data / "nih-pancreas-ct"
    with (directory / "PANCREAS_0001_expected_pyradiomics.csv").open() as file:
        expected = {name: float(value) for name, value in csv.reader(file) if name.startswith("original_")}
    actual = pr.extract(REAL_CT, directory / "PANCREAS_0001_panorama_auto.nrrd", {"setting": {"label": 4}})
    assert len(actual) == len(expected) == 107
    assert find_disagreements(actual, expected) == {}


def test_the_pyradiomics_engine_gives_pyradiomics_own_values(radiomics):
    image, mask = make_random_case(1)
    actual = pr.extract(image, {"pancreas": mask}, "whole-pancreas", engine="pyradiomics")
    assert (
        find_disagreements(actual, compute_reference_features(radiomics, image, mask), mesh_tolerance=1e-12)
        == {}
    )
    assert "computed 924 of the 924" in actual.notes[-1].message
