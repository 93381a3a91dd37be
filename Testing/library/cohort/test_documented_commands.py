"""The Python examples on the pages about cohorts, prediction and guidelines run as they are written."""

import re
from pathlib import Path

import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.modelling.scoring.input_checks import OVERRIDABLE_CODES
from PancreasRadiomicsLib.workflows.prediction.guidelines import list_guideline_inputs
from support.manual import read_code_blocks
from support.shared_data import ROOT


def run_examples(page):
    namespace = {}
    for block in read_code_blocks(page, "python"):
        if "SLURM" not in block:
            exec(block, namespace)
    return namespace


@pytest.mark.slow
def test_the_cohorts_page(demo_directory):
    namespace = run_examples("docs/cohorts.md")
    assert (namespace["summary"].failed, len(namespace["features"])) == ({}, 3)
    assert (
        pr.predict(namespace["features"][1:], model="model", clinical="cases.csv")
        .to_frame()["p_high"]
        .notna()
        .all()
    )


@pytest.mark.slow
def test_the_prediction_page(demo_directory):
    assert run_examples("docs/prediction.md")["table"]["p_high"].between(0, 1).sum() == 40
    assert "Kyoto" in Path("report.html").read_text(encoding="utf-8")


def test_the_guidelines_page():
    comparison = run_examples("docs/guidelines.md")["comparison"]
    assert comparison.calls == ("at least worrisome features", "undetermined", "worrisome features")


@pytest.mark.parametrize(
    ("page", "list_names"), [("prediction", lambda: OVERRIDABLE_CODES), ("guidelines", list_guideline_inputs)]
)
def test_every_check_and_input_is_documented(page, list_names):
    documented_names = re.findall(r"`(\w+)`", (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"))
    assert set(list_names()) <= set(documented_names)
