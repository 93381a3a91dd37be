"""The manual's links, commands and protocols are real."""

import ast
import csv
import re
import shlex
from dataclasses import fields

import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import build_parser, main
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.protocol.settings import (
    FeatureSet,
    PreprocessingSettings,
    Protocol,
    TextureSettings,
)
from support.manual import PAGES, read_code_blocks
from support.shared_data import ROOT

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_every_command_in_the_manual_parses():
    text = "\n".join(block for page in PAGES for block in read_code_blocks(page, "(?:sh|bash)")).replace(
        "\\\n", " "
    )
    commands = [shlex.split(line, comments=True) for line in re.findall(r"pancreas-radiomics (.*)", text)]
    assert len(commands) > 20
    for argv in commands:
        assert argv[0] == "help" or build_parser(argv[0]).parse_args(argv).command == argv[0]


@pytest.mark.parametrize("text", read_code_blocks("docs/protocols.md", "toml"), ids=["own", "ibsi"])
def test_example_protocols_extract(tmp_path, text):
    (tmp_path / "example.toml").write_text(text)
    phantom = make_phantom(phases=["venous"])
    features = pr.extract(phantom.image("venous"), phantom.segmentation(), tmp_path / "example.toml")
    assert len(features) > 100
    assert not features.reasons


def test_protocols_page_has_every_setting_and_true_counts():
    page = (ROOT / "docs" / "protocols.md").read_text(encoding="utf-8")
    names = [
        field.name
        for settings_class in (Protocol, FeatureSet, PreprocessingSettings, TextureSettings)
        for field in fields(settings_class)
    ]
    assert [name for name in names if not re.search(rf"`\[*{name}\]*`", page)] == []
    counts = dict(re.findall(r"^\| `([\w-]+)` \|.*\|.*\| (\d+) \|$", page, re.MULTILINE))
    assert len(counts) >= 6
    assert counts == {name: str(len(pr.load_protocol(name).columns)) for name in counts}


def test_troubleshooting_page_quotes_real_messages():
    page = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    quoted_messages = re.findall(r'^### "(.*)"$', page, re.MULTILINE)
    trees = (ast.parse(path.read_bytes()) for path in ROOT.glob("PancreasRadiomics*/**/*.py"))
    texts = [str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    assert len(quoted_messages) > 10
    assert [message for message in quoted_messages if not any(message in text for text in texts)] == []


def test_readme_example_gives_the_same_value_in_python_and_as_a_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phantom = make_phantom(phases=["venous"])
    sitk.WriteImage(phantom.image("venous"), "ct.nrrd")
    sitk.WriteImage(sitk.Cast(phantom.segmentation() > 0, sitk.sitkUInt8), "mask.nrrd")
    names = {}
    exec(read_code_blocks("README.md", "python")[0], names)
    assert main(shlex.split(read_code_blocks("README.md", "sh")[1].replace("\\\n", " "))[1:]) == 0
    row = next(csv.DictReader((tmp_path / "features.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert len(names["features"]) == 924
    assert {name: float(row[name]) for name in names["features"]} == dict(names["features"])
