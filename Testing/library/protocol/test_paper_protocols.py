"""The papers' protocols, on a synthetic case."""

from collections import Counter

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage, stats

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.extraction import extract_case
from PancreasRadiomicsLib.features.pancreas.rif_overlays import compute_rif_overlays
from PancreasRadiomicsLib.images.case import Case, CasePhase
from PancreasRadiomicsLib.images.geometry import Grid, Patch
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.io.cases.loading import load_case
from support import reference_features
from support.shared_data import REAL_CT, REAL_MASK
from support.synthetic_regions import make_image, make_lesion_protocol

PHASES = ("noncontrast", "arterial", "venous")


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(3, spacing_mm=(0.9, 0.8, 2.5))


def count_columns(protocol_name):
    columns = pr.load_protocol(protocol_name).columns.values()
    return Counter((column.region, column.feature_class) for column in columns)


def get_lesion_mask(phantom):
    return phantom.mask("lesion").array | phantom.mask("nodule").array


def test_each_class_has_the_number_of_features_that_its_paper_reports():
    texture_counts = {"lbp": 115, "acm2": 16, "glcm": 14, "firstorder": 5}
    assert count_columns("ipmn-risk") == {
        **{
            ("lesion", name): count
            for name, count in {"rif": 4, "rif3d": 4, "shape": 1, **texture_counts}.items()
        },
        **{
            ("parenchyma", name): count
            for name, count in {"rifdark": 4, "rifprinted": 4, **texture_counts}.items()
        },
    }
    assert count_columns("ipmn-multimodal") == {
        ("lesion", name): count for name, count in {"rif": 4, "lbp": 128, "acm1": 19, "acm2": 19}.items()
    }
    counts_per_image = {"vhist": 7, "vglcm": 22, "vglrlm": 13, "vglszm": 13, "vngtdm": 5}
    assert count_columns("cyst-subtype") == {
        ("lesion", "shape"): 7,
        **{("lesion", name): 9 * count for name, count in counts_per_image.items()},
    }
    assert count_columns("cyst-subtype").total() == 547
    assert count_columns("whole-pancreas").total() == 924


@pytest.mark.parametrize("phase", PHASES)
def test_aip_vs_pdac_computes_the_features_of_its_table_4_on_each_phases_own_image(phantom, phase):
    features = pr.extract(phantom.images(), phantom.segmentation(), "aip-vs-pdac")
    names = [
        *(f"original_glrlm_LongRun{level}GrayLevelEmphasis" for level in ("Low", "High")),
        *(f"original_glcm_{name}" for name in ("DifferenceEntropy", "MCC", "Imc2")),
        *(f"log-sigma-1-0-mm-3D_firstorder_{name}" for name in ("Mean", "Entropy")),
        *(f"original_laws_Laws-{number}" for number in (1, 10, 13)),
    ]
    assert np.isfinite([features[f"{phase}_lesion_{name}"] for name in names]).all()
    mask = get_lesion_mask(phantom)
    image = sitk.Cast(phantom.image(phase), sitk.sitkFloat64)
    values = sitk.GetArrayFromImage(image)[mask]
    expected = {
        "original_firstorder_Maximum": values.max(),
        "original_firstorder_RootMeanSquared": np.sqrt(np.mean(values**2)),
        "original_firstorder_Kurtosis": stats.kurtosis(values, fisher=False),
        "original_firstorder_Entropy": stats.entropy(np.unique(values // 10, return_counts=True)[1], base=2),
        "log-sigma-1-0-mm-3D_firstorder_Mean": sitk.GetArrayFromImage(
            sitk.LaplacianRecursiveGaussian(image, 1.0, True)
        )[mask].mean(),
    }
    assert {name: features[f"{phase}_lesion_{name}"] for name in expected} == pytest.approx(
        expected, rel=1e-4
    )


def test_cyst_subtype_measures_on_voxels_of_1_by_1_by_5_mm():
    # The mask is a box of 20 x 20 x 20 mm. Its mesh loses corners, and by more on coarser voxels.
    image = make_image(np.random.default_rng(0).normal(20, 30, (16, 60, 60)), (2.5, 0.5, 0.5))
    mask = make_image(np.pad(np.ones((8, 40, 40), bool), [(4, 4), (10, 10), (10, 10)]), (2.5, 0.5, 0.5))
    coarse_mask = make_image(np.pad(np.ones((4, 20, 20), bool), 1), (5.0, 1.0, 1.0))
    expected = pr.extract(None, {"lesion": coarse_mask}, make_lesion_protocol("shape"))
    actual = pr.extract(image, {"lesion": mask}, "cyst-subtype")
    for name in ("MeshVolume", "SurfaceArea", "Maximum3DDiameter", "Flatness"):
        assert actual[f"lesion_original_shape_{name}"] == pytest.approx(
            expected[f"lesion_original_shape_{name}"]
        )


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["ipmn-risk", "ipmn-multimodal", "cyst-subtype", "aip-vs-pdac"])
def test_every_value_is_finite_and_independent_of_storage_order(phantom, protocol):
    segmentation = phantom.segmentation()
    expected = pr.extract(phantom.images(), segmentation, protocol)
    assert list(expected) == list(pr.load_protocol(protocol).columns)
    assert np.isfinite(list(expected.values())).all()
    for orientation in ("RAI", "SRP", "AIL"):
        images = {phase: sitk.DICOMOrient(image, orientation) for phase, image in phantom.images().items()}
        reoriented = sitk.DICOMOrient(segmentation, orientation)
        for key in segmentation.GetMetaDataKeys():
            reoriented.SetMetaData(key, segmentation.GetMetaData(key))
        assert dict(pr.extract(images, reoriented, protocol)) == pytest.approx(dict(expected), rel=1e-6)


@pytest.mark.parametrize("class_name", ["lbp", "acm1", "laws", "localintensity"])
def test_a_nan_next_to_the_region_leaves_every_feature_that_reads_it_undefined(class_name):
    image = np.random.default_rng(0).normal(size=(1, 7, 7))
    protocol = make_lesion_protocol(class_name)
    # The case is built directly, because the loader would reject or replace the NaN.
    case = Case(
        {
            "": CasePhase(
                Grid(image.shape), Patch(image), {"lesion": Patch(np.ones((1, 3, 3), bool), (0, 2, 2))}
            )
        }
    )
    clean_features = extract_case(case, protocol)
    assert not clean_features.reasons
    image[0, 1, 3] = np.nan
    features = extract_case(case, protocol)
    assert len(features.reasons) > 0.9 * len(features)
    for name, value in features.items():  # A few of Laws' kernels have no tap on that pixel.
        assert np.isnan(value) if name in features.reasons else value == clean_features[name]


@pytest.mark.parametrize(
    ("region", "class_name"), [("lesion", "rif"), ("parenchyma", "rifdark"), ("parenchyma", "rifprinted")]
)
def test_overlays_are_the_pixels_that_the_features_count(phantom, region, class_name):
    protocol = pr.load_protocol("ipmn-risk")
    case = load_case(phantom.images(), phantom.segmentation(), protocol)
    overlays = compute_rif_overlays(case, protocol)
    features = extract_case(case, protocol)
    assert len(overlays) == 4 * 3
    boundary, marked, component = (
        overlays[f"{region} {class_name} {part}"] for part in ("boundary", "marked", "largest component")
    )
    mask = get_lesion_mask(phantom)
    if region == "parenchyma":
        mask = (phantom.mask("pancreas").array | phantom.mask("duct").array) & ~mask
    start = phantom.mask("lesion").grid.to_index(boundary.grid.origin_mm).round().astype(int)
    interior = Patch(mask).take(Patch(boundary.array, tuple(start)).box) & ~boundary.array

    def compute_mean_fraction(pixels, area):
        return np.mean([pixels[k][area[k]].mean() for k in range(len(area)) if area[k].any()])

    expected = {
        "EBF": compute_mean_fraction(marked.array, boundary.array),
        "EIF": compute_mean_fraction(marked.array, interior),
        "FLCCF": compute_mean_fraction(component.array, interior),
    }
    assert {name: features[f"{region}_original_{class_name}_{name}"] for name in expected} == pytest.approx(
        expected
    )
    assert all(ndimage.label(pixels, np.ones((3, 3)))[1] <= 1 for pixels in component.array)


def test_overlays_are_aligned_with_the_image_and_show_each_slices_largest_component():
    image = np.random.default_rng(0).integers(0, 99, (3, 40, 40))
    mask = np.pad(np.ones((3, 30, 28), bool), [(0, 0), (4, 6), (7, 5)])
    protocol = make_lesion_protocol("firstorder")
    stored_image, stored_mask = (sitk.DICOMOrient(make_image(array), "RAI") for array in (image, mask))
    overlay = compute_rif_overlays(load_case(stored_image, {"lesion": stored_mask}, protocol), protocol)[
        "lesion rif largest component"
    ]
    actual = np.zeros_like(mask)
    actual[tuple(overlay.grid.to_patient(np.argwhere(overlay.array)).round().astype(int).T[::-1])] = True
    for pixels, region, component in zip(image, mask, actual, strict=True):
        labels = reference_features.compute_rif_masks(pixels, region, 9, True)[2]
        np.testing.assert_array_equal(component, labels == np.bincount(labels.ravel())[1:].argmax() + 1)


def test_on_a_real_gland_the_printed_equation_marks_most_pixels_and_the_text_few(data):
    feature_set = {"regions": "parenchyma", "classes": {"rifdark": ["FLCCF"], "rifprinted": ["FLCCF"]}}
    features = pr.extract(REAL_CT, {"pancreas": REAL_MASK}, {"features": [feature_set]})
    assert list(features.values()) == pytest.approx([0.02, 0.86], abs=0.005)
