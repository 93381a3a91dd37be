"""The stability analysis of one case."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.perturbation import previews
from PancreasRadiomicsLib.perturbation.result import CaseStability
from support.cohorts import make_lesion_images, make_small_protocol, read_rows
from support.input_errors import raises_code

TYPES = (
    "bin-width",
    "resampling",
    "shift",
    "rotation",
    "noise",
    "grow-shrink",
    "random-contour",
    "active-contour",
)
PROTOCOL = make_small_protocol(*({"type": type_name} for type_name in TYPES))
VOLUME, MEAN, VARIANCE = (
    f"lesion_original_{name}" for name in ("shape_VoxelVolume", "firstorder_Mean", "firstorder_Variance")
)


def make_image_like(image, array):
    result = sitk.GetImageFromArray(array.astype(np.uint8))
    result.CopyInformation(image)
    return result


def get_variant_values(result, family, variant):
    return dict(zip(result.features, result.values[result.variants.index((family, variant))], strict=True))


@pytest.fixture(scope="module")
def result():
    image, mask = make_lesion_images(1)
    return pr.stability(image, {"lesion": mask}, PROTOCOL)


def test_variants_equal_plain_extractions_of_inputs_changed_beforehand(result):
    image, mask = make_lesion_images(1)
    cross = ndimage.generate_binary_structure(2, 1)[None]
    dilated = make_image_like(mask, ndimage.binary_dilation(sitk.GetArrayFromImage(mask), cross))
    protocols = (
        make_small_protocol(texture={"bin_width": 5}),
        make_small_protocol(preprocessing={"spacing_mm": [1, 1, 1]}),
    )
    for family, variant, variant_mask, protocol in (
        ("noise", "unperturbed", mask, PROTOCOL),
        ("grow-shrink", "grow 1 px", dilated, PROTOCOL),
        ("bin-width", "bin width 5", mask, protocols[0]),
        ("resampling", "1 x 1 x 1 mm", mask, protocols[1]),
    ):
        assert get_variant_values(result, family, variant) == pytest.approx(
            dict(pr.extract(image, {"lesion": variant_mask}, protocol))
        )


def test_every_variant_changes_something_and_noise_adds_its_variance(result):
    assert all(dict(features) != dict(result.features) for features in result.list_perturbed_features())
    noisy = get_variant_values(result, "noise", "gaussian 10 HU")
    assert noisy[VOLUME] == result.features[VOLUME]
    assert noisy[VARIANCE] - result.features[VARIANCE] == pytest.approx(100, abs=40)


def test_crop_and_storage_order_change_nothing(result):
    image, mask = (sitk.DICOMOrient(volume[1:, :-2, :], "ASR") for volume in make_lesion_images(1))
    np.testing.assert_allclose(
        pr.stability(image, {"lesion": mask}, PROTOCOL).values, result.values, rtol=1e-6
    )


def test_the_seed_changes_the_random_variants_alone(result):
    image, mask = make_lesion_images(1)
    changed = (pr.stability(image, {"lesion": mask}, PROTOCOL, seed=-1).values != result.values).any(axis=1)
    random = [
        family in ("noise", "random-contour") and name != "unperturbed" for family, name in result.variants
    ]
    assert changed.tolist() == random


def test_cases_with_the_same_mask_get_different_noise():
    protocol = make_small_protocol({"type": "noise"})
    shifts = []
    for seed in (1, 2):
        image, mask = make_lesion_images(seed, radius=9)
        noise_result = pr.stability(image, {"lesion": mask}, protocol)
        shifts.append(
            get_variant_values(noise_result, "noise", "gaussian 10 HU")[MEAN] - noise_result.features[MEAN]
        )
    assert abs(shifts[0] - shifts[1]) > 1e-6


def test_spread_and_round_trip(result):
    volumes = [
        get_variant_values(result, "grow-shrink", name)[VOLUME]
        for name in ("unperturbed", "shrink 1 px", "grow 1 px")
    ]
    expected = (*volumes, np.std(volumes, ddof=1), (volumes[2] - volumes[1]) / volumes[0], 0)
    assert result.spread()["grow-shrink"][VOLUME] == pytest.approx(expected)
    restored = CaseStability.from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False)), PROTOCOL)
    assert restored.spread() == result.spread()


@pytest.mark.slow
def test_an_emptied_region_is_recorded_and_one_case_gets_no_icc(tmp_path):
    image, mask = make_lesion_images(1, radius=2.2)
    protocol = make_small_protocol({"type": "grow-shrink", "pixels": 3})
    result = pr.stability(image, {"lesion": mask}, protocol, out=tmp_path, case_id="<b>$x^$")
    assert np.isnan(get_variant_values(result, "grow-shrink", "shrink 3 px")[MEAN])
    assert [note.code for note in result.notes] == ["emptied"]
    assert [row[MEAN] == "" for row in read_rows(tmp_path / "values.csv")] == [False, False, True]
    assert {(row["icc"], row["stable"]) for row in read_rows(tmp_path / "stability.csv")} == {("", "")}
    assert {row["missing"] for row in read_rows(tmp_path / "spread.csv")} == {"1"}
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "leaves the lesion empty" in report
    assert "<b>" not in report


def test_previews_show_the_voxels_that_were_measured(result):
    image, mask = make_lesion_images(1)
    case = load_case(image, {"lesion": mask}, PROTOCOL)
    voxel_mm3 = np.prod(image.GetSpacing())
    for family, variant in (
        ("noise", "poisson 10 HU"),
        ("rotation", "rotate 9"),
        ("random-contour", "random 2"),
    ):
        preview, masks = previews.compute_variant_volumes(case, PROTOCOL, family, variant)
        start = np.rint(preview.grid.to_index(masks["lesion"].grid.origin_mm)).astype(int)
        voxels = preview.array[tuple((np.argwhere(masks["lesion"].array) + start).T)]
        assert voxels.mean() == pytest.approx(get_variant_values(result, family, variant)[MEAN])
    variant_mask = previews.compute_perturbed_masks(case, PROTOCOL)["lesion: random 1"]
    assert variant_mask.array.sum() * voxel_mm3 == pytest.approx(
        get_variant_values(result, "random-contour", "random 1")[VOLUME]
    )
    refined_mm3 = previews.compute_refined_mask(case).array.sum() * voxel_mm3
    assert refined_mm3 == pytest.approx(result.features[VOLUME], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["ipmn-risk", "ipmn-multimodal", "cyst-subtype", "aip-vs-pdac", "pdac-morphology"]
)
def test_each_bundled_protocol_perturbs_a_phantom(name, tmp_path):
    first, second = (make_phantom(2, lesion_mm=size, spacing_mm=(1.2, 1.2, 3)) for size in (24, 21))
    result = pr.stability(
        first.images(), first.segmentation(), name, second_reader=second.segmentation(), out=tmp_path
    )
    for family in result.families:
        assert np.nanmax(np.abs(np.diff(result.get_family_values(family), axis=0))) > 0
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 2


def test_a_family_that_does_not_change_a_mask_says_so():
    image, mask = make_lesion_images(1)
    result = pr.stability(
        image, {"lesion": mask}, make_small_protocol({"type": "active-contour", "roles": "duct"})
    )
    assert [note.code for note in result.notes] == ["unchanged_mask"]
    assert {agreement.dice for agreement in result.mask_agreements} == {1}


@pytest.mark.slow
def test_a_directory_is_replaced_only_by_the_same_job_or_on_request(tmp_path):
    def run_stability(seed, radius=8, **options):
        image, mask = make_lesion_images(seed, radius)
        for name, volume in (("ct", image), ("mask", mask)):
            sitk.WriteImage(volume, tmp_path / f"{name}.nrrd")
        protocol = make_small_protocol({"type": "grow-shrink"})
        pr.stability(
            tmp_path / "ct.nrrd", {"lesion": tmp_path / "mask.nrrd"}, protocol, out=tmp_path, **options
        )

    (tmp_path / "report.html").write_text("Notes of the user.", encoding="utf-8")
    with raises_code("output_exists"):
        run_stability(1)
    run_stability(1, overwrite=True)
    run_stability(1)
    with raises_code("output_exists"):
        run_stability(2)
