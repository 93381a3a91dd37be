"""The data that the panel's tutorial runs on."""

import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.io.tables.table import read_table
from PancreasRadiomicsLib.workflows import tutorial_data

DIAMETER = "lesion_original_pieces_LargestDiameter"


@pytest.mark.slow
def test_each_cohort_has_a_clinical_row_per_case_and_the_cyst_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(tutorial_data, "COHORT_SEEDS", {"first": range(1, 3), "second": range(101, 102)})
    directories = tutorial_data.write_tutorial_data(tmp_path)
    for directory, outcomes in zip(directories, (["low risk", "high risk"], ["low risk"]), strict=True):
        table = read_table(directory.with_suffix(".csv"))
        assert table.get_identifiers() == sorted(path.name for path in directory.iterdir())
        assert table.get_text("Pathology") == outcomes
    for scan_date, diameter_mm in tutorial_data.VISIT_DIAMETERS_MM.items():
        image = tmp_path / "follow-up" / f"venous-{scan_date}.nrrd"
        segmentation = tmp_path / "follow-up" / f"segmentation-{scan_date}.seg.nrrd"
        features = pr.extract(image, segmentation, "ipmn-fukuoka-2017")
        assert features[DIAMETER] == pytest.approx(diameter_mm, abs=1)


def test_a_directory_with_other_files_is_left_unchanged(tmp_path):
    (tmp_path / "hospital-a.csv").write_text("the user's table", encoding="utf-8")
    with pytest.raises(pr.InputError) as raised:
        tutorial_data.write_tutorial_data(tmp_path)
    assert raised.value.code == "output_exists"
    assert [path.name for path in tmp_path.iterdir()] == ["hospital-a.csv"]
