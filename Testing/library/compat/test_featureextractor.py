"""The calls in PyRadiomics' documentation and examples, run on our extractor and on PyRadiomics itself."""

import csv
import json
import logging

import numpy as np
import pytest
import SimpleITK as sitk

from PancreasRadiomicsLib import compat
from PancreasRadiomicsLib.compat import featureextractor
from support.cases_in_memory import GRID, make_ct_array, make_image, make_sphere_mask, write_volume
from support.input_errors import raises_code

pytestmark = pytest.mark.slow

CT = make_ct_array()
LABELS = make_sphere_mask().astype(np.uint8) + make_sphere_mask(5.0)
LABELS[2:4, 3:6, 3:6] = 1
IMAGE = make_image(CT)
MASK = make_image(LABELS)
PARAMETERS = {
    "setting": {
        "binWidth": 10,
        "label": 2,
        "interpolator": "sitkBSpline",
        "resampledPixelSpacing": [1, 1, 1],
    },
    "imageType": {"Original": {}, "Wavelet": {"binWidth": 5}},
    "featureClass": {"shape": ["VoxelVolume"], "glcm": ["JointEntropy", "Contrast"], "firstorder": None},
}
#: These come from a mesh, whose cube table differs from PyRadiomics'.
MESH_FEATURES = ("MeshVolume", "SurfaceArea", "SurfaceVolumeRatio", "Sphericity")


def run_defaults(module, directory):
    paths = (
        str(write_volume(directory / f"{name}.nrrd", array)) for name, array in (("ct", CT), ("mask", LABELS))
    )
    return module.RadiomicsFeatureExtractor().execute(*paths, label=2)


def run_keyword_settings(module, directory):
    extractor = module.RadiomicsFeatureExtractor(
        binWidth=25, resampledPixelSpacing=None, interpolator=sitk.sitkBSpline
    )
    extractor.disableAllFeatures()
    extractor.enableFeaturesByName(firstorder=["Skewness", "Mean"])
    return extractor.execute(IMAGE, MASK)


def run_parameter_file(module, directory):
    (directory / "Params.json").write_text(json.dumps(PARAMETERS))
    return module.RadiomicsFeatureExtractor(str(directory / "Params.json"), additionalInfo=False).execute(
        IMAGE, MASK
    )


def run_modified_configuration(module, directory):
    extractor = module.RadiomicsFeatureExtractor()
    extractor.loadJSONParams(json.dumps(PARAMETERS))
    extractor.addProvenance(False)
    extractor.settings["resampledPixelSpacing"] = None
    extractor.enableImageTypeByName("Wavelet", False)
    extractor.enableImageTypes(Square={"binCount": 16}, LoG={})
    extractor.enableFeatureClassByName("firstorder", False)
    extractor.enableFeatureClassByName("glrlm")
    return extractor.execute(IMAGE, MASK, 1)


def run_shape_only(module, directory):
    extractor = module.RadiomicsFeatureExtractor(label=2)
    extractor.disableAllImageTypes()
    return extractor.execute(IMAGE, MASK)


def run_label_channel(module, directory):
    layers = sitk.Compose([MASK, make_image(make_sphere_mask(7.0))])
    extractor = module.RadiomicsFeatureExtractor({"featureClass": {"firstorder": []}}, additionalInfo=False)
    return extractor.execute(IMAGE, layers, label=1, label_channel=1)


SCRIPTS = [
    run_defaults,
    run_keyword_settings,
    run_parameter_file,
    run_modified_configuration,
    run_shape_only,
    run_label_channel,
]


@pytest.mark.parametrize("run_script", SCRIPTS)
def test_a_script_gives_pyradiomics_keys_in_its_order_and_its_values(radiomics, run_script, tmp_path):
    actual = run_script(featureextractor, tmp_path)
    expected = run_script(radiomics.featureextractor, tmp_path)
    assert list(actual) == list(expected)
    for name, value in expected.items():
        if "_Versions_" in name or name.endswith("_Hash"):
            assert isinstance(actual[name], str)
        elif isinstance(value, str | dict):
            assert actual[name] == value
        else:
            np.testing.assert_allclose(
                actual[name], value, 5e-3 if name.endswith(MESH_FEATURES) else 1e-6, err_msg=name
            )


@pytest.mark.parametrize("is_masked", [True, False])
def test_voxel_based_maps_equal_pyradiomics(radiomics, is_masked):
    parameters = {
        "featureClass": {"shape": None, "firstorder": ["Mean"], "glcm": ["JointEntropy"]},
        "setting": {"label": 2},
        "voxelSetting": {"kernelRadius": 2, "maskedKernel": is_masked, "initValue": -7},
    }
    actual, expected = (
        module.RadiomicsFeatureExtractor(parameters).execute(IMAGE, MASK, voxelBased=True)
        for module in (featureextractor, radiomics.featureextractor)
    )
    assert list(actual) == list(expected)
    for name in ("original_firstorder_Mean", "original_glcm_JointEntropy"):
        assert actual[name].GetOrigin() == pytest.approx(expected[name].GetOrigin())
        np.testing.assert_allclose(
            *(sitk.GetArrayFromImage(result[name]) for result in (actual, expected)), 1e-5
        )


def test_the_default_features_of_brain1_equal_pyradiomics_baseline(data):
    directory = data / "pyradiomics-baseline"
    result = featureextractor.RadiomicsFeatureExtractor().execute(
        directory / "brain1_image.nrrd", directory / "brain1_label.nrrd"
    )
    expected = {}
    for class_name in ("firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm"):
        with (directory / "baseline" / f"baseline_{class_name}.csv").open() as file:
            rows = {row["featureName"]: row["brain1"] for row in csv.DictReader(file)}
        expected |= {
            name: float(value)
            for name, value in rows.items()
            if name.startswith("original_") and name in result
        }
    assert len(expected) == 93
    # The baseline was computed with voxelArrayShift 2000, which only these features depend on.
    names = [
        name
        for name in expected
        if not name.endswith(("firstorder_Energy", "TotalEnergy", "RootMeanSquared"))
    ]
    assert [result[name] for name in names] == pytest.approx([expected[name] for name in names], rel=1e-6)


def test_values_and_diagnostics_describe_the_label():
    extractor = featureextractor.RadiomicsFeatureExtractor(binWidth=np.float32(10), distances=(np.int64(1),))
    result = extractor.execute(IMAGE, MASK, label=np.uint8(1))
    assert len(result) == 22 + 107
    assert result["original_firstorder_Mean"].item() == pytest.approx(CT[LABELS == 1].mean())
    assert result["diagnostics_Mask-original_VoxelNum"] == np.count_nonzero(LABELS == 1)
    assert result["diagnostics_Mask-original_VolumeNum"] == 2
    assert result["diagnostics_Image-original_Spacing"] == GRID.spacing_mm[::-1]
    assert extractor.settings["label"] == 1


def test_all_image_types_are_enabled_and_log_needs_a_sigma():
    extractor = featureextractor.RadiomicsFeatureExtractor(
        {"featureClass": {"firstorder": ["Mean"]}}, binCount=8
    )
    extractor.addProvenance(False)
    extractor.enableAllImageTypes()
    names = set(extractor.execute(IMAGE, MASK))
    extractor.settings["sigma"] = [2.0]
    assert len(names) == 15
    assert set(extractor.execute(IMAGE, MASK)) - names == {"log-sigma-2-0-mm-3D_firstorder_Mean"}


def test_quality_warnings_are_logged(caplog):
    compat.setVerbosity(logging.WARNING)
    featureextractor.RadiomicsFeatureExtractor().execute(make_image(np.where(LABELS == 2, -900, CT)), MASK, 2)
    assert any(record.name == compat.logger.name and "HU" in record.message for record in caplog.records)


def test_invalid_calls_are_value_errors_that_name_the_cause():
    with raises_code("unknown_name", "did you mean 'binWidth'"):
        featureextractor.RadiomicsFeatureExtractor(binwidth=10)
    with raises_code("read_failed"):
        featureextractor.RadiomicsFeatureExtractor("absent.yaml")
    extractor = featureextractor.RadiomicsFeatureExtractor(minimumROISize=10_000)
    with raises_code("unknown_name", "did you mean 'Wavelet'"):
        extractor.enableImageTypeByName("wavelets")
    with raises_code("region_too_small"):
        extractor.execute(IMAGE, MASK)
    with pytest.raises(ValueError, match="label 3"):
        extractor.execute(IMAGE, MASK, 3)
    extractor.disableAllFeatures()
    with raises_code("invalid_value", "No feature"):
        extractor.execute(IMAGE, MASK)
