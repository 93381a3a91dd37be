"""The case report, with a guideline, a trained model and no model."""

import html
import re
from pathlib import Path

import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from PancreasRadiomicsLib.modelling.classifiers.logistic import TunedLogisticRegression
from support.cohorts import make_small_protocol
from support.exported_models import fit_and_export, make_feature_table
from support.input_errors import raises_code

pytestmark = pytest.mark.slow

CASE = ["--image", "Doe.nrrd", "--segmentation", "Doe.seg.nrrd"]


@pytest.fixture(autouse=True)
def case_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phantom = make_phantom(phases=["venous"], lesion_mm=33, spacing_mm=(1.2, 1.2, 2.5))
    sitk.WriteImage(phantom.image(), "Doe.nrrd")
    sitk.WriteImage(phantom.segmentation(), "Doe.seg.nrrd")


def read_report_text(path="report.html"):
    page = re.sub(r"<style>.*</style>", "", Path(path).read_text(encoding="utf-8"), flags=re.DOTALL)
    assert "<script" not in page
    assert page.count("<img") == 1
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def test_a_report_without_a_model_has_the_measurements_that_extract_gives():
    assert (
        main(["extract", *CASE, "--protocol", "ipmn-risk", "--out", "f.csv", "--report", "report.html"]) == 0
    )
    text = read_report_text()
    features = pr.extract("Doe.nrrd", "Doe.seg.nrrd", "ipmn-risk")
    sizes = pr.extract(None, "Doe.seg.nrrd", "ipmn-fukuoka-2017")
    assert f"(EBF): {100 * features['lesion_original_rif_EBF']:.1f} %" in text
    assert f"Lesion diameter, axial: {sizes['lesion_original_pieces_AxialDiameter']:.1f} mm" in text
    assert re.search(r"Lesion volume: [\d.]+ mL.*Lesion mean: \d+ HU.*Text for the notes", text)
    assert "Doe" not in text


def test_a_guideline_report_has_the_findings_the_comparison_and_the_ct():
    values = ["--value", "jaundice=no", "thickened_wall=yes", "nodule_enhancing=no", "--segment", "duct=none"]
    command = [
        "predict",
        *CASE,
        *values,
        "--model",
        "ipmn-kyoto-2024",
        "--out",
        "p.csv",
        "--report",
        "report.html",
    ]
    assert main([*command, "--case-id", "<script>"]) == 0
    text = read_report_text()
    for expected in (
        "Case report: <script>",
        "Worrisome features (2): cyst of 30 mm or more; thickened or enhancing wall.",
        "obstructive jaundice absent",
        "Main duct: not visible",
        "They disagree on the level",
        "Lesion mean",
    ):
        assert expected in text
    assert " 0.0 mm" not in text


def test_a_withheld_score_and_its_warning_are_in_the_report():
    table, y = make_feature_table(20, ["Mean"])
    model, _ = fit_and_export(20 * table, y, TunedLogisticRegression(), protocol=make_small_protocol())
    shifted_image = sitk.ReadImage("Doe.nrrd") + 1024
    pr.report_case(shifted_image, "Doe.seg.nrrd", "report.html", model)
    assert re.search(r"No score .*Hounsfield", read_report_text())
    with raises_code("output_exists"):
        pr.report_case("Doe.nrrd", "Doe.seg.nrrd", "report.html", model)
    pr.report_case("Doe.nrrd", "Doe.seg.nrrd", "report.html", model, overwrite=True)
    probability = pr.predict("Doe.nrrd", "Doe.seg.nrrd", model).probabilities["high"]
    assert re.search(
        rf"A typical training case .*Lesion: mean attenuation .*This case {probability:.3f}",
        read_report_text(),
    )


def test_the_report_loads_whatever_the_model_loads():
    phantom = make_phantom(phases=["arterial", "venous"], spacing_mm=(1.5, 1.5, 3))
    cyst, duct = (convert_to_sitk(phantom.mask(role)) for role in ("lesion", "duct"))
    for image, segmentation, roles, model, expected in (
        (phantom.images(), {"lesion": cyst}, None, "aip-vs-pdac-attenuation", "Mean arterial attenuation is"),
        (
            phantom.image(),
            {"duct": duct, "lesion": None},
            None,
            "ipmn-kyoto-2024",
            "Lesion diameter, 3D: not visible",
        ),
        (None, cyst, {"lesion": 1, "duct": None}, "ipmn-european-2018", "Main duct: not visible"),
    ):
        pr.report_case(image, segmentation, "report.html", model, roles=roles, title="the same case")
        assert expected in read_report_text()
