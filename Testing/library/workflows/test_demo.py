"""The demo, which is the first command that a new user runs."""

import json

import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from support.manual import read_code_blocks


@pytest.mark.slow
def test_demo_runs_from_phantoms_to_reports_that_are_marked_synthetic(demo_run):
    directory, stdout = demo_run
    metrics = json.loads((directory / "model" / "metrics.json").read_text("utf-8"))
    assert metrics["cases"] == 40
    assert metrics["auc"] > 0.8 > metrics["baselines"]["Clinical only"]["auc"]
    assert f"On phantoms: Cross-validated AUC {metrics['auc']:.3f}" in stdout
    assert pr.load_model(directory / "model").card.synthetic
    for page in ("model/report.html", "stability/report.html", "case.html"):
        assert "Synthetic data" in (directory / page).read_text("utf-8")


@pytest.mark.slow
def test_modelling_example_runs_on_the_demo_tables_and_is_marked_synthetic(demo_directory):
    namespace = {}
    exec(read_code_blocks("docs/models.md", "python")[0], namespace)
    assert len(namespace["scores"]) == 40
    assert "Trained on synthetic phantoms" in namespace["result"].summary


def test_demo_rejects_a_directory_with_other_files(tmp_path, capsys):
    (tmp_path / "cases.csv").write_text("the user's list")
    assert main(["demo", "--out", str(tmp_path)]) == 2
    assert "choose a new directory" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the user's list"]
