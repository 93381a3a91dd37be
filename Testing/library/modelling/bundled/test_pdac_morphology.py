"""The bundled classifier `pdac-morphology`, through `predict` and the command line."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scipy import ndimage
from skimage.graph import route_through_array
from sklearn.metrics import roc_auc_score

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.io.cases.loading import load_case
from scripts import panorama, pdac_morphology
from support.shared_data import ROOT
from support.solids import PANORAMA_ROLES, get_role_labels, make_tube, rasterize_solids

NAME = "pdac-morphology"


def predict(image, roles=panorama.ROLES):
    return pr.predict(None, image, model=NAME, roles=roles)


def score(image):
    return predict(image).probabilities["PDAC"]


@pytest.fixture(scope="module")
def cases(data):
    """Thirty cancers and thirty controls. The model learnt from them, so they test only its wiring."""
    directory = data / "panorama-masks"
    table = pd.read_csv(directory / "cases.csv").groupby("diagnosis").head(30)
    return table.assign(segmentation=[directory / path for path in table["segmentation"]])


def make_gland(body_mm, *ducts, **grid):
    return rasterize_solids(
        ("pancreas", make_tube(29, (0, 0, -80), (0, 0, -20))),
        ("pancreas", make_tube(body_mm, (0, 0, -20), (0, 0, 80))),
        *(("duct", duct) for duct in ducts),
        ("bile_duct", make_tube(5, (30, 0, -70), (0, 0, -65))),
        **grid,
    )


@pytest.mark.parametrize(
    "downstream", [[], [make_tube(2, (0, 0, -78), (0, 0, -35))]], ids=["unseen", "drawn"]
)
def test_an_obstructed_duct_with_atrophy_is_called_pdac(downstream):
    result = predict(make_gland(15, make_tube(7, (0, 0, -20), (0, 0, 78)), *downstream))
    assert (predict(make_gland(22)).call, result.call) == ("non-PDAC", "PDAC")
    assert "PANORAMA" in str(result)


@pytest.mark.parametrize("slice_mm", [1, 3])
@pytest.mark.parametrize("calibre_mm", [1.5, 2, 2.5])
def test_a_normal_duct_drawn_along_a_whole_phantom_is_not_called_pdac(calibre_mm, slice_mm):
    duct = make_tube(calibre_mm, (0, 0, -78), (0, 0, 78))
    image = make_gland(22, duct, spacing=(slice_mm, 0.75, 0.75), offset=(0, 0.17, 0.23))
    assert score(image) < 0.15


def paint_normal_duct(image, calibre_mm):
    """Replace the duct by a round brush's stroke along the gland's deepest path, unlike those in training."""
    labels = sitk.GetArrayFromImage(image)
    spacing = image.GetSpacing()[::-1]
    labels[labels == 5] = 4
    depths = ndimage.distance_transform_edt(labels == 4, spacing)
    core_voxels = np.argwhere(depths > 3)
    head = core_voxels[core_voxels[:, 2] < np.quantile(core_voxels[:, 2], 0.35)]
    ends = head[head[:, 0].argmin()], core_voxels[core_voxels[:, 2].argmax()]
    is_off_path = np.ones(labels.shape, bool)
    is_off_path[*np.transpose(route_through_array((depths + 0.1) ** -2, *ends)[0])] = False
    labels[(ndimage.distance_transform_edt(is_off_path, spacing) <= calibre_mm / 2) & (labels == 4)] = 5
    brushed = sitk.GetImageFromArray(labels)
    brushed.CopyInformation(image)
    return brushed


@pytest.mark.slow
def test_a_normal_duct_drawn_along_real_glands_seldom_changes_the_call(cases):
    paths = cases.loc[(cases["diagnosis"] != "PDAC") & (cases["slice_mm"] >= 1.5), "segmentation"]
    controls = [path for path in paths if predict(path).call == "non-PDAC"][:10]
    images = [paint_normal_duct(sitk.DICOMOrient(sitk.ReadImage(path), "LPS"), 2.2) for path in controls]
    measured = [pr.extract(None, image, NAME, roles=panorama.ROLES) for image in images]
    assert np.median([features["duct_original_tube_Length"] for features in measured]) > 100
    assert [pr.predict(features, model=NAME).call for features in measured].count("non-PDAC") >= 9


def test_the_duct_completed_for_training_keeps_the_mask_and_ignores_the_lesion(cases):
    for path in cases.loc[cases["diagnosis"] == "PDAC", "segmentation"][:3]:
        image = sitk.ReadImage(path)
        ducts = []
        for labels in (image, sitk.ChangeLabel(image, {1: 4})):
            phase = load_case(None, labels, pr.load_protocol(NAME), roles=panorama.ROLES).phases[""]
            phase = phase.to_lps_order()
            ducts.append(panorama.add_normal_duct(phase, 0).masks["duct"])
        original_duct = phase.masks["duct"]
        assert ducts[0].take(original_duct.box)[original_duct.array].all()
        assert ducts[0].array.sum() > original_duct.array.sum()
        assert np.array_equal(ducts[0].array, ducts[1].array)


@pytest.mark.parametrize("declared_roles", [(), ("duct",), ("bile_duct",)])
def test_no_score_unless_both_ducts_were_segmented_or_declared_not_visible(declared_roles):
    gland_only = rasterize_solids(("pancreas", make_tube(24, (0, 0, -75), (0, 0, 75))))
    with pytest.raises(pr.InputError, match="not visible") as error_info:
        predict(gland_only, get_role_labels("pancreas") | dict.fromkeys(declared_roles))
    assert "the gland" not in str(error_info.value)
    with pytest.raises(pr.InputError, match="not visible"):
        predict(gland_only, PANORAMA_ROLES)  # The labels of the ducts are absent from the map.
    assert predict(gland_only, {"pancreas": 4, "duct": None, "bile_duct": None}).call == "non-PDAC"


@pytest.mark.slow
def test_the_command_line_scores_real_label_maps(cases, tmp_path):
    cases.to_csv(tmp_path / "cases.csv", index=False)
    role_arguments = [
        token for role, label in PANORAMA_ROLES.items() for token in ("--segment", f"{role}={label}")
    ]
    out = tmp_path / "predictions.csv"
    command = [
        "predict",
        "--cases",
        str(tmp_path / "cases.csv"),
        *role_arguments,
        "--model",
        NAME,
        "--out",
        str(out),
    ]
    assert main([*command, "--jobs", "1"]) == 0
    predictions = pd.read_csv(out)
    assert predictions["case_id"].tolist() == cases["case_id"].tolist()
    assert roc_auc_score(cases["diagnosis"] == "PDAC", predictions["p_PDAC"]) > 0.85
    assert predictions["p_PDAC"][0] == pytest.approx(score(cases["segmentation"].iloc[0]), rel=1e-12)


@pytest.mark.slow
def test_the_score_ignores_the_lesion_label_and_hardly_depends_on_slice_thickness(cases):
    changes = []
    for path in cases.loc[cases["slice_mm"] <= 1.5, "segmentation"][:12]:
        image = sitk.ReadImage(path)
        thin = score(image)
        assert score(sitk.ChangeLabel(image, {1: 4})) == thin
        changes.append(score(image[:, :, 1::3]) - thin)
    assert np.abs(changes).mean() < 0.04


@pytest.mark.slow
def test_a_map_stored_upside_down_scores_alike(cases):
    """Some PANORAMA maps are, and more often the cancers, so a model could take it for a sign."""
    changes = []
    for path in cases["segmentation"][::3]:
        image = sitk.DICOMOrient(sitk.ReadImage(path), "LPS")
        mirrored = image[:, :, ::-1]
        mirrored.CopyInformation(image)
        changes.append(score(mirrored) - score(image))
    assert np.abs(changes).mean() < 0.02


def test_the_bundled_file_is_the_scripts_and_reads_no_lesion_feature():
    model = pr.load_model(NAME)
    assert {feature.name: feature.label for feature in model.inputs} == pdac_morphology.PREDICTORS
    assert model.protocol == pr.load_protocol(NAME)
    assert set(model.protocol.regions) == {"gland", "duct", "bile_duct"}


def test_the_card_shows_a_gain_over_the_baseline_and_states_its_terms():
    card = pr.load_model(NAME).card
    figures = {metric.name: metric.value for metric in card.performance}
    for subset in ("all cases", "tissue-proven cases", "vendor left out: Philips"):
        assert figures[f"AUC, {subset}"] > figures[f"Shape baseline AUC, {subset}"]
        assert {f"Ducts-only AUC, {subset}", f"Acquisition-only baseline AUC, {subset}"} <= set(figures)
    assert "non-commercial" in card.licence


def test_the_manual_prints_the_cards_figures():
    page = (ROOT / "docs" / "bundled-models.md").read_text(encoding="utf-8")
    assert [
        metric.name for metric in pr.load_model(NAME).card.performance if f"{metric.value:.3f}" not in page
    ] == []


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.slow
def test_the_script_builds_a_model_from_a_small_cohort(data, tmp_path):
    directory = data / "panorama-masks"
    table = pd.read_csv(directory / "cases.csv")
    table = table[
        table["vendor"].isin(pdac_morphology.VENDORS) & (table["reference_standard"] == "pathology")
    ]
    table = table.groupby(["vendor", "diagnosis"]).head(4)
    table.assign(segmentation=[directory / path for path in table["segmentation"]]).to_csv(
        tmp_path / "cases.csv"
    )
    measured = panorama.measure_cohort(tmp_path, jobs=1)
    assert measured.filter(like="baseline ").shape == (24, 21)
    built = pdac_morphology.build_model(measured)
    bundled = pr.load_model(NAME)
    assert [metric.name for metric in built.card.performance] == [
        metric.name for metric in bundled.card.performance
    ]
    assert (built.card.methods, built.card.limits[:-1]) == (bundled.card.methods, bundled.card.limits[:-1])
