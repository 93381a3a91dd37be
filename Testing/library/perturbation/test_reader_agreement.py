"""Agreement between any number of readers, under any protocol."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage, stats

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.geometry import Patch
from PancreasRadiomicsLib.perturbation.agreement import compute_limits_of_agreement
from PancreasRadiomicsLib.perturbation.mask_agreement import compute_dice, compute_surface_distances
from PancreasRadiomicsLib.perturbation.result import CaseStability
from PancreasRadiomicsLib.workflows.stability import write_stability
from support.cohorts import make_lesion_images, make_small_protocol, read_rows

VOLUME = "lesion_original_shape_VoxelVolume"


def test_dice_and_surface_distances_equal_simpleitk_and_a_distance_transform():
    masks = [make_lesion_images(0, radius)[1] for radius in (8, 12)]
    arrays = [sitk.GetArrayFromImage(mask) > 0 for mask in masks]
    patches = [Patch(array).crop_to_nonzero() for array in arrays]
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(*masks)
    assert compute_dice(*patches) == pytest.approx(overlap.GetDiceCoefficient())
    spacing_mm = masks[0].GetSpacing()[::-1]
    surfaces = [sitk.GetArrayFromImage(sitk.BinaryContour(mask)) > 0 for mask in masks]
    maps = [ndimage.distance_transform_edt(~surface, sampling=spacing_mm) for surface in surfaces]
    distances = np.concatenate([maps[0][surfaces[1]], maps[1][surfaces[0]]])
    expected = (distances.mean(), np.percentile(distances, 95))
    assert compute_surface_distances(*patches, spacing_mm) == pytest.approx(expected)


def test_limits_of_agreement_equal_scipys_t_and_normal_intervals():
    pairs = np.random.default_rng(0).normal((20, 21), 2, (17, 2))
    differences = pairs[:, 1] - pairs[:, 0]
    limits = compute_limits_of_agreement(pairs)
    bias_interval = stats.ttest_rel(pairs[:, 1], pairs[:, 0]).confidence_interval()
    assert (limits.bias_low, limits.bias_high) == pytest.approx(tuple(bias_interval))
    expected_limits = stats.norm.interval(0.95, differences.mean(), differences.std(ddof=1))
    assert (limits.limit_low, limits.limit_high) == pytest.approx(expected_limits)


@pytest.mark.slow
def test_readers_of_one_case_are_compared_in_pairs_under_a_protocol_without_perturbations(tmp_path):
    image, mask = make_lesion_images(1, radius=9)
    reader_masks = [make_lesion_images(1, radius)[1] for radius in (7, 11)]
    protocol = make_small_protocol()
    readers = [{"lesion": reader_mask} for reader_mask in reader_masks]
    result = pr.stability(image, {"lesion": mask}, protocol, second_reader=readers)
    for features, reader in zip(result.list_perturbed_features(), readers, strict=True):
        assert dict(features) == pytest.approx(dict(pr.extract(image, reader, protocol)))
    pairs = {(pair.reference, pair.variant): pair for pair in result.mask_agreements}
    assert list(pairs) == [
        ("first reader", "second reader"),
        ("first reader", "reader 3"),
        ("second reader", "reader 3"),
    ]
    assert pairs["second reader", "reader 3"].dice == pytest.approx(2 * 7**3 / (7**3 + 11**3), abs=0.03)
    assert pairs["first reader", "reader 3"].sizes["volume_ml"][0] == pytest.approx(
        result.features[VOLUME] / 1000
    )

    restored = CaseStability.from_dict(result.to_dict(), protocol)
    assert restored.mask_agreements == result.mask_agreements
    report = write_stability(tmp_path, restored).read_text(encoding="utf-8")
    assert "second reader and reader 3" in report
    assert [row["variant"] for row in read_rows(tmp_path / "values.csv")] == [
        "unperturbed",
        "second reader",
        "reader 3",
    ]


def test_a_missing_second_reader_is_noted():
    image, mask = make_lesion_images(1, radius=9)
    result = pr.stability(image, {"lesion": mask}, make_small_protocol({"type": "second-reader"}))
    assert [note.code for note in result.notes] == ["no-second-reader"]
    assert result.list_perturbed_features() == []


@pytest.mark.slow
def test_a_third_reader_of_few_cases_does_not_discard_the_second(tmp_path):
    lines = ["case_id,image,segmentation,segmentation_reader2,segmentation_reader3,segment_lesion"]
    volumes = []
    for number in range(7):
        radii = [6 + number, 6.3 + number + 0.2 * (number % 2), 7 + number][: 2 + (number < 2)]
        sitk.WriteImage(make_lesion_images(number)[0], tmp_path / f"{number}.nrrd")
        masks = [make_lesion_images(number, radius)[1] for radius in radii]
        names = ["", "", ""]
        for index, mask in enumerate(masks):
            names[index] = f"{number}-{index}.nrrd"
            sitk.WriteImage(mask, tmp_path / names[index])
        volumes.append(
            [sitk.GetArrayViewFromImage(mask).sum() * np.prod(mask.GetSpacing()) for mask in masks[:2]]
        )
        lines.append(f"C{number},{number}.nrrd,{','.join(names)},1")
    (tmp_path / "cases.csv").write_text("\n".join(lines), encoding="utf-8")
    out = tmp_path / "out"
    summary = pr.stability_cohort(tmp_path / "cases.csv", make_small_protocol(), out, jobs=1)

    assert VOLUME in summary.stable
    row = next(row for row in read_rows(out / "reader-features.csv") if row["feature"] == VOLUME)
    assert (float(row["icc"]), float(row["ccc"])) == pytest.approx(
        (float(pr.icc(volumes).value), float(pr.ccc(volumes).value))
    )
    assert row["cases"] == "7"
    assert len(read_rows(out / "reader-masks.csv")) == 5 + 2 * 3
    row = read_rows(out / "reader-sizes.csv")[0]
    assert (row["size"], row["reader"], row["cases"]) == ("volume_ml", "second reader", "7")
    assert float(row["bias"]) == pytest.approx(np.diff(volumes).mean() / 1000)
    assert "Bland-Altman" in (out / "report.html").read_text(encoding="utf-8")
