"""What must not change a feature: storage order, field of view, threads, and sharing among variants."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.extraction import extract_variants
from PancreasRadiomicsLib.features.kernels.threads import limit_threads
from PancreasRadiomicsLib.features.maps.generation import compute_feature_maps
from PancreasRadiomicsLib.features.preprocessing import prepare_region
from PancreasRadiomicsLib.features.region_cache import RegionCache
from PancreasRadiomicsLib.features.region_extraction import MIN_VOXELS_PER_THREAD
from PancreasRadiomicsLib.features.variant import Variant
from PancreasRadiomicsLib.images.case import Case, CasePhase
from PancreasRadiomicsLib.images.geometry import Grid, Patch
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.perturbation.noise import RandomNoise
from support.shared_data import ROOT

WHOLE_PANCREAS = pr.load_protocol("whole-pancreas")


def make_protocol(**preprocessing):
    return replace(WHOLE_PANCREAS, preprocessing=replace(WHOLE_PANCREAS.preprocessing, **preprocessing))


@pytest.fixture(scope="module")
def inputs():
    """The image and the segmentation of a phantom."""
    phantom = make_phantom(3, phases=["venous"], spacing_mm=(0.9, 1.1, 2.5))
    return phantom.image("venous"), {"pancreas": convert_to_sitk(phantom.mask("pancreas"))}


def assert_features_equal(actual, expected, rtol=0):
    assert list(actual) == list(expected)
    np.testing.assert_allclose(list(actual.values()), list(expected.values()), rtol=rtol)


@pytest.mark.parametrize("spacing_mm", [None, (1.3, 1.3, 1.3)])
@pytest.mark.parametrize("orientation", ["RAS", "LAI", "SPL", "AIR"])
def test_storage_order_changes_nothing(inputs, orientation, spacing_mm):
    protocol = make_protocol(spacing_mm=spacing_mm)
    image = sitk.DICOMOrient(inputs[0], orientation)
    mask = sitk.DICOMOrient(inputs[1]["pancreas"], orientation)
    assert_features_equal(pr.extract(image, {"pancreas": mask}, protocol), pr.extract(*inputs, protocol))


@pytest.mark.parametrize("pixel_type", [sitk.sitkInt32, sitk.sitkFloat32, sitk.sitkFloat64])
def test_the_pixel_type_changes_nothing(inputs, pixel_type):
    image, masks = inputs
    assert_features_equal(pr.extract(sitk.Cast(image, pixel_type), masks), pr.extract(image, masks))


def test_cropping_the_field_of_view_changes_nothing_after_resampling(inputs):
    protocol = make_protocol(spacing_mm=(1.0, 1.0, 1.0))
    image = sitk.MirrorPad(inputs[0], [30, 30, 20], [30, 30, 20])
    expected = pr.extract(image, inputs[1], protocol)
    assert_features_equal(pr.extract(image[1:, 2:, 1:], inputs[1], protocol), expected, rtol=1e-7)


def test_one_thread_and_several_agree(inputs):
    protocol = make_protocol(spacing_mm=(0.7, 0.7, 0.7))
    with limit_threads(1):
        expected = pr.extract(*inputs, protocol)
    assert expected["gland_original_shape_VoxelVolume"] / 0.7**3 > 2 * MIN_VOXELS_PER_THREAD
    assert_features_equal(pr.extract(*inputs, protocol), expected)


def test_variants_that_share_work_equal_separate_extractions(inputs):
    variants = [
        Variant(width, spacing) for width in (10.0, 25.0, 75.0) for spacing in (None, (1.0, 1.0, 1.0))
    ]
    results = extract_variants(load_case(*inputs, WHOLE_PANCREAS), WHOLE_PANCREAS, variants)
    for variant, actual in zip(variants, results, strict=True):
        texture = replace(WHOLE_PANCREAS.texture, bin_width=variant.bin_width)
        protocol = replace(make_protocol(spacing_mm=variant.spacing_mm), texture=texture)
        assert_features_equal(actual, pr.extract(*inputs, protocol))


@pytest.mark.parametrize("preprocessing", [{}, {"crop_voxels": 2}])
def test_variants_do_not_depend_on_each_other_or_on_skipped_voxels(inputs, monkeypatch, preprocessing):
    protocol = make_protocol(**preprocessing)
    case = load_case(*inputs, protocol)
    variants = [
        Variant(shift_voxels=(0.25, 0.5)),
        Variant(shift_voxels=(0.75, 0.25)),
        Variant(rotation_degrees=-9.0),
        Variant(rotation_degrees=40.0),
        Variant(rotation_degrees=6.0, spacing_mm=(1.5, 1.5, 1.5)),
        Variant(add_noise=RandomNoise("gaussian", 10.0, (1,))),
    ]
    results = extract_variants(case, protocol, variants)
    monkeypatch.setattr(RegionCache, "get_footprint", lambda *_: None)
    for variant, actual in zip(variants, results, strict=True):
        assert_features_equal(actual, extract_variants(case, protocol, [variant])[0], rtol=1e-7)


@given(
    spacing_mm=st.none() | st.tuples(*[st.sampled_from([0.0, 0.6, 1.0, 1.7, 3.0])] * 3),
    shift=st.tuples(*[st.sampled_from([0.0, 0.25, -0.75, 1.0])] * 2),
    degrees=st.sampled_from([0.0, -9.0, 30.0]),
    order=st.sampled_from([1, 3]),
)
@settings(max_examples=25)
def test_resampling_equals_scipys(spacing_mm, shift, degrees, order):
    voxels = np.random.default_rng(0).normal(0, 100, (19, 41, 37))
    grid = Grid(voxels.shape, (2.0, 0.8, 0.9))
    mask = Patch(np.ones((5, 9, 7), bool), (7, 15, 16))
    centre = (9, 19, 19)
    protocol = make_protocol(spacing_mm=spacing_mm, interpolator={1: "linear", 3: "bspline"}[order])
    variant = Variant(shift_voxels=shift, rotation_degrees=degrees)
    region = prepare_region(CasePhase(grid, Patch(voxels), {"pancreas": mask}), "gland", protocol, variant)

    # Find each voxel's source by inverting the shift, and then the rotation about the region's centre.
    indices = np.argwhere(region.mask.array) + region.mask.start - (0, shift[1], shift[0])
    x, y, z = (region.grid.to_patient(indices) - grid.to_patient(centre)).T
    rotated = (x + 1j * y) * np.exp(-1j * np.radians(degrees))
    source_indices = grid.to_index(
        np.stack([rotated.real, rotated.imag, z], axis=1) + grid.to_patient(centre)
    )
    expected = ndimage.map_coordinates(voxels, source_indices.T, order=order, mode="mirror")
    np.testing.assert_allclose(region.image.take(region.mask.box)[region.mask.array], expected, atol=1e-5)
    assert (np.abs(source_indices - centre) <= np.array(mask.array.shape) / 2 + 1e-3).all()
    volume_mm3 = region.mask.array.sum() * np.prod(region.grid.spacing_mm)
    assert volume_mm3 == pytest.approx(mask.array.size * np.prod(grid.spacing_mm), rel=0.6)


def test_a_shift_by_whole_voxels_changes_nothing(inputs):
    variants = [Variant(), Variant(shift_voxels=(2.0, -1.0))]
    expected, actual = extract_variants(load_case(*inputs, WHOLE_PANCREAS), WHOLE_PANCREAS, variants)
    assert_features_equal(actual, expected, rtol=1e-9)


def extract_small_regions():
    """Run the engine's kernels on many tiny, thin and edge-touching regions."""
    rng = np.random.default_rng(0)
    extra_classes = {"regions": "gland", "classes": dict.fromkeys(("gldzm", "localintensity"), ())}
    content = WHOLE_PANCREAS.to_dict()
    content["features"].append(extra_classes)
    variants = [
        Variant(),
        Variant(spacing_mm=(1.0, 1.0, 1.0), rotation_degrees=9.0),
        Variant(shift_voxels=(0.5, 0.75)),
    ]
    for trial in range(60):
        shape = tuple(rng.integers(1, (5, 6, 40)).tolist())
        mask = Patch(rng.random(shape) < rng.choice([0.1, 0.6, 1])).crop_to_nonzero()
        case = Case(
            {"": CasePhase(Grid(shape, (2.0, 0.8, 0.9)), Patch(rng.normal(0, 40, shape)), {"pancreas": mask})}
        )
        content["texture"]["distances"] = (1, 2) if trial % 2 else (1,)
        content["texture"]["aggregation"] = ("3d-average", "2d-merge", "2.5d-average")[trial % 3]
        content["maps"] = {"radius_voxels": 1 + trial % 2, "masked": trial % 5 > 0}
        protocol = pr.Protocol.from_dict(content)
        assert [len(features) for features in extract_variants(case, protocol, variants)] == [942] * 3
        if mask.array.size and trial % 4 < 2:
            names = [
                "Mean",
                "Idn",
                "RunEntropy",
                "ZoneEntropy",
                "ZoneDistanceEntropy",
                "DependenceEntropy",
                "Busyness",
            ]
            assert len(compute_feature_maps(case, protocol, names)) == len(names)


@pytest.mark.slow
def test_no_kernel_indexes_out_of_bounds_and_the_first_compilation_is_announced_once(tmp_path):
    script = f"import runpy; runpy.run_path({__file__!r})['extract_small_regions']()"
    environment = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_OPT": "0",  # Unoptimised code compiles faster.
        "NUMBA_NUM_THREADS": "1",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "Testing")]),
    }
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("Compiling the engine") == 1
