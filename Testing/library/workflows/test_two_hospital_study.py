"""The whole study of docs/cohorts.md, on the command line, from exports that are named after patients."""

import gzip
import json
import re
import shlex
from pathlib import Path

import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from support import dicom_writing as dicom
from support.cohorts import read_rows
from support.hospital import SyntheticPatient, make_identifier_pattern, write_hospital
from support.manual import read_code_blocks


def read_searchable_text(path):
    """Return a file's path and text, without the base64 data in which any short word can occur."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return re.sub(r'base64,[^"]*|"(values|grey)": "[^"]*', "", f"{path} {content.decode()}")


@pytest.mark.slow
def test_from_dicom_and_a_spreadsheet_to_a_validated_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    patients = write_hospital(Path("home"), range(13)) + write_hospital(Path("away"), range(14, 20))
    failing_patient = patients[12]
    structure_name = f"{failing_patient.surname} {failing_patient.birth_date:%d.%m.%Y} tail"
    rtstruct_path = next(Path("home/scans", failing_patient.directory_name).rglob("*.dcm"))
    dicom.write_dataset(rtstruct_path, dicom.make_rtstruct({structure_name: []}, failing_patient.series))

    script = next(block for block in read_code_blocks("docs/cohorts.md", "sh") if "validate" in block)
    commands = [shlex.split(line)[1:] for line in script.replace("\\\n", " ").splitlines()]
    statuses = [main([*argv, "--repeats", "1"] if argv[0] == "train" else argv) for argv in commands]
    assert statuses == [0, 1, 1, 0, 0, 0, 0]

    case_ids = {row["found_as"]: row["case_id"] for row in read_rows("cases.csv")}
    rows = {row["case_id"]: row for row in read_rows("results/features.csv")}
    assert "'* *.*.* tail'" in rows[case_ids[failing_patient.directory_name]]["error"]
    for patient in (SyntheticPatient(1), SyntheticPatient(2)):  # One has an RTSTRUCT, and one a SEG.
        phantom = patient.make_phantom()
        expected = pr.extract(phantom.images(), phantom.segmentation(), "ipmn-risk")
        row = rows[case_ids[patient.directory_name]]
        actual = {name: float(row[name] or "nan") for name in expected}
        assert actual == pytest.approx(dict(expected), rel=1e-5, nan_ok=True)
    for directory in ("model", "external"):
        assert json.loads(Path("results", directory, "metrics.json").read_text(encoding="utf-8"))["auc"] > 0.8

    result_paths = [path for path in Path("results").rglob("*") if path.is_file()]
    output = "\n".join([*capsys.readouterr(), *map(read_searchable_text, result_paths)])
    assert len(result_paths) > 40
    assert re.findall(make_identifier_pattern(patients), output, re.IGNORECASE) == []
    assert [patient.series for patient in patients if patient.series in output] == []
