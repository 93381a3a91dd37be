"""Rows by lesion and by segment, PyRadiomics' column names, and what an output may replace."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.features.extraction import extract_case
from PancreasRadiomicsLib.images.lesions import split_lesions
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.protocol.loading import save_protocol
from support.cohorts import make_small_protocol, read_rows, write_cohort
from support.input_errors import raises_code
from support.solids import get_role_labels, make_ellipsoid, make_tube, rasterize_solids

ROLES = get_role_labels("pancreas", "lesion")
CASE = "--image ct.nrrd --segmentation labels.nrrd"
ROLE_FLAGS = "--segment pancreas=4 lesion=1"
DIAMETERS_MM = (20, 14, 10)


@pytest.fixture(autouse=True)
def case_files(tmp_path, monkeypatch):
    """A gland with cysts of 10, 20 and 30 HU in its head, body and tail."""
    monkeypatch.chdir(tmp_path)
    cysts = [
        make_ellipsoid(diameter, (0, 0, x)) for diameter, x in zip(DIAMETERS_MM, (-45, 0, 45), strict=True)
    ]
    gland = ("pancreas", make_tube(28, (0, 0, -65), (0, 0, 65)))
    labels = rasterize_solids(
        gland, *(("lesion", cyst) for cyst in cysts), spacing=(2, 1, 1), size=(50, 50, 150)
    )
    array = sitk.GetArrayFromImage(labels)
    cyst_values = 10 * (1 + np.digitize(np.arange(array.shape[2]), (50, 100)))
    values = np.select([array == 1, array == 4], [cyst_values, 100], -90) + np.random.default_rng(0).normal(
        0, 3, array.shape
    )
    image = sitk.GetImageFromArray(values.astype(np.float32))
    image.CopyInformation(labels)
    sitk.WriteImage(image, "ct.nrrd")
    sitk.WriteImage(labels, "labels.nrrd")
    save_protocol(make_small_protocol(), "p.json")


def run_extract(arguments, protocol="p.json"):
    return main(["extract", *arguments.split(), "--protocol", protocol])


def test_each_lesion_equals_a_full_extraction_of_that_lesion():
    protocol = pr.load_protocol("ipmn-risk")
    lesions = pr.extract_lesions("ct.nrrd", "labels.nrrd", protocol, roles=ROLES)
    cases = split_lesions(load_case("ct.nrrd", "labels.nrrd", protocol, roles=ROLES))
    assert list(lesions) == ["1", "2", "3"]
    for lesion_id, features in lesions.items():
        expected = extract_case(cases[lesion_id], protocol)
        assert features.to_dict() | {"notes": set(features.notes)} == expected.to_dict() | {
            "notes": set(expected.notes)
        }
        assert list(features) == list(expected)


def test_one_row_per_case_says_which_lesion_it_describes():
    assert run_extract(f"{CASE} {ROLE_FLAGS} --out f.csv") == 0
    (row,) = read_rows("f.csv")
    assert (row["lesion_id"], row["lesion_count"], row["lesion_location"]) == ("1", "3", "head")
    total_volume_ml = sum(np.pi / 6 * diameter**3 / 1000 for diameter in DIAMETERS_MM)
    assert float(row["lesion_total_volume_ml"]) == pytest.approx(total_volume_ml, rel=0.03)


@pytest.mark.slow
def test_rows_by_lesion_stay_grouped_by_patient():
    Path("cases.csv").write_text(
        "case_id,image,segmentation\na,ct.nrrd,labels.nrrd\nb,ct.nrrd,missing.nrrd\n"
    )
    summary = pr.extract_cohort("cases.csv", "p.json", "f.csv", roles=ROLES, per="lesion", jobs=1)
    frame = summary.to_frame()
    assert list(frame["case_id"]) == ["a", "a", "a", "b"]
    assert list(frame["lesion_location"][:3]) == ["head", "body", "tail"]
    assert list(frame["lesion_original_firstorder_Mean"][:3]) == pytest.approx([10, 20, 30], abs=1)
    table = pr.read_features("f.csv")
    assert (table.case_ids, table.table.get_text("patient_id")) == (["a/1", "a/2", "a/3", "b"], list("aaab"))
    assert run_extract(f"{CASE} {ROLE_FLAGS} --per lesion --case-id a --out one.csv") == 0
    assert read_rows("one.csv") == read_rows("f.csv")[:3]


def test_rows_by_lesion_need_a_protocol_that_measures_one():
    with raises_code("invalid_value", "measures no lesion"):
        pr.extract_lesions(None, "labels.nrrd", "pdac-morphology", roles=ROLES)


def test_every_segment_is_measured_without_roles():
    results = pr.extract_segments("ct.nrrd", "labels.nrrd", "p.json")
    assert results[4]["roi_original_firstorder_Mean"] == pytest.approx(100, abs=0.2)
    assert run_extract(f"{CASE} --per segment --column-names pyradiomics --out f.csv") == 0
    means = {int(row["segment_id"]): float(row["original_firstorder_Mean"]) for row in read_rows("f.csv")}
    assert means == {label: features["roi_original_firstorder_Mean"] for label, features in results.items()}


def test_pyradiomics_names_need_a_single_region(capsys):
    assert run_extract(f"{CASE} {ROLE_FLAGS} --column-names pyradiomics --out f.csv", "ipmn-risk") == 2
    assert "several (lesion, parenchyma)" in capsys.readouterr().err


def test_one_case_replaces_only_its_own_table():
    arguments = f"{CASE} {ROLE_FLAGS} --out f.csv"
    Path("f.csv").write_text("case_id,risk\ncase,high\n")
    assert (run_extract(arguments), Path("f.csv").read_text()) == (2, "case_id,risk\ncase,high\n")
    assert run_extract(f"{arguments} --overwrite") == 0
    assert run_extract(arguments) == 0
    content = Path("f.csv").read_bytes()
    Path("other.nrrd").write_bytes(Path("ct.nrrd").read_bytes())
    assert run_extract(arguments.replace("ct.nrrd", "other.nrrd")) == 2
    assert run_extract(f"{arguments} --case-id other") == 2
    assert run_extract(arguments, "ipmn-fukuoka-2017") == 2
    assert Path("f.csv").read_bytes() == content
    pd.read_csv("f.csv").assign(risk="high").to_csv("f.csv", index=False)
    assert run_extract(arguments) == 2


@pytest.mark.slow
def test_a_cohort_replaces_its_table_after_the_list_is_edited_but_not_another_lists(tmp_path):
    for directory, case_count in (("home", 2), ("home", 3), ("home", 2)):
        summary = pr.extract_cohort(write_cohort(tmp_path / directory, case_count), "p.json", "f.csv", jobs=1)
    assert summary.reused == 2
    with raises_code("output_exists"):
        pr.extract_cohort(write_cohort(tmp_path / "away", 2), "p.json", "f.csv")
    edited_list = Path("home/cases.csv").rename("home/cases-mended.csv")
    assert pr.extract_cohort(edited_list, "p.json", "f.csv").reused == 2
    edited_list.rename("home/cases.csv")
    away_frame = pd.read_csv("away/cases.csv", dtype=str)
    away_frame[["image", "segmentation"]] = "away/" + away_frame[["image", "segmentation"]]
    with raises_code("output_exists"):
        pr.extract_cohort(away_frame, "p.json", "f.csv")
    with raises_code("output_is_input"):
        pr.extract_cohort("home/cases.csv", "p.json", "home/cases.csv", overwrite=True)


def test_predictions_replace_only_the_same_jobs():
    def run_predict(arguments, model="ipmn-kyoto-2024"):
        return main(["predict", "--model", model, "--out", "p.csv", *arguments.split()])

    assert [run_predict("--value cyst_mm=12") for _ in range(2)] == [0, 0]
    assert run_predict("--value cyst_mm=40") == 2
    named_runs = ("cyst_mm=12 --case-id x --overwrite", "cyst_mm=40 --case-id x", "cyst_mm=40 --case-id y")
    assert [run_predict(f"--value {arguments}") for arguments in named_runs] == [0, 0, 2]
    Path("sizes.csv").write_text("case_id,cyst_mm\na,12\nb,40\n")
    assert run_predict("--clinical sizes.csv") == 2
    assert run_predict("--clinical sizes.csv --overwrite") == 0
    Path("sizes.csv").write_text("case_id,cyst_mm\na,13\nb,40\nc,8\n")
    assert run_predict("--clinical sizes.csv") == 0
    assert run_predict("--clinical sizes.csv", "ipmn-european-2018") == 2
