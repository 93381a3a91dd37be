"""The `maps` command and its output files."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.workflows.feature_maps_files import make_directory_names
from support.synthetic_regions import make_image

SPACING_MM = (1.5, 0.8, 0.7)
COLUMN = "lesion_original_glcm_Idn"
OPTIONS = ["--segment", "lesion=1", "--protocol", "ipmn-risk", "--out", "maps", "--features", "glcm_Idn"]


@pytest.fixture(autouse=True)
def case_directory(tmp_path, monkeypatch):
    """A working directory with two images and a mask."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("ct.nrrd", "other.nrrd")):
        sitk.WriteImage(make_image(np.random.default_rng(seed).normal(40, 40, (8, 10, 10)), SPACING_MM), name)
    sitk.WriteImage(make_image(np.pad(np.ones((4, 6, 6), bool), 2), SPACING_MM), "mask.nrrd")


def run_maps(*options, image="ct.nrrd"):
    return main(["maps", "--image", image, "--segmentation", "mask.nrrd", *OPTIONS, *options])


def run_cohort_maps(directory, case_ids, *options):
    rows = ["case_id,image,segmentation", *(f"{case_id},ct.nrrd,mask.nrrd" for case_id in case_ids)]
    (directory / "cases.csv").write_text("\n".join(rows), encoding="utf-8")
    return main(["maps", "--cases", "cases.csv", "--jobs", "1", *OPTIONS, *options])


def assert_is_map_of(path, image, **options):
    expected = pr.feature_maps(image, {"lesion": "mask.nrrd"}, "ipmn-risk", "glcm_Idn", **options)[COLUMN]
    actual = sitk.ReadImage(path)
    assert actual.GetOrigin() == pytest.approx(expected.GetOrigin())
    np.testing.assert_array_equal(sitk.GetArrayFromImage(actual), sitk.GetArrayFromImage(expected))


def test_the_command_writes_the_maps_of_the_function(tmp_path, capsys):
    assert run_maps("glcm_Nothing") == 2
    assert not (tmp_path / "maps").exists()
    assert run_maps("original", "--radius", "2") == 0
    assert "Wrote 2 maps to" in capsys.readouterr().out
    assert_is_map_of(f"maps/{COLUMN}.nrrd", "ct.nrrd", radius=2)
    assert sitk.ReadImage("maps/lesion_original.nrrd").GetSize() == (10, 10, 8)


def test_another_jobs_map_is_replaced_only_with_overwrite(capsys):
    assert run_maps() == run_maps() == 0
    assert run_maps(image="other.nrrd") == run_maps("--radius", "2") == 2
    assert capsys.readouterr().err.count("--overwrite") == 2
    assert_is_map_of(f"maps/{COLUMN}.nrrd", "ct.nrrd")
    assert run_maps("--overwrite", image="other.nrrd") == 0
    assert_is_map_of(f"maps/{COLUMN}.nrrd", "other.nrrd")


@pytest.mark.slow
def test_every_case_id_gets_its_own_directory(tmp_path):
    case_ids = ["p1", "P1", "胰腺囊肿随访" * 8 + "1", "胰腺囊肿随访" * 8 + "2", "../up"]
    assert run_cohort_maps(tmp_path, case_ids) == 0
    with (tmp_path / "maps" / "maps.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["case_id"] for row in rows] == case_ids
    assert len({row["file"].lower() for row in rows}) == len(list((tmp_path / "maps").glob("*/*.nrrd"))) == 5
    assert_is_map_of(tmp_path / "maps" / rows[2]["file"], "ct.nrrd")

    assert run_cohort_maps(tmp_path, case_ids) == 0
    assert run_cohort_maps(tmp_path, case_ids, "--radius", "2") == 2
    assert run_cohort_maps(tmp_path, ["another cohort"]) == 2


def test_a_users_table_named_like_the_index_is_kept(tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "maps.csv").write_text("case_id,age\np1,60\n")
    assert run_cohort_maps(tmp_path, ["p1"]) == 2
    assert (tmp_path / "maps" / "maps.csv").read_text() == "case_id,age\np1,60\n"


def test_ordinary_case_ids_keep_their_names_and_the_others_are_short_and_portable():
    names = make_directory_names(["case-07", "a b.c", "NUL", "я" * 300])
    assert (names["case-07"], names["a b.c"]) == ("case-07", "a%20b%2Ec")
    assert names["NUL"].startswith("NUL+")
    assert len(names["я" * 300].encode()) == 100
