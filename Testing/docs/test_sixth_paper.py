"""The worked example of docs/extending.md: each extension needs only the edits that the page shows."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from scipy.ndimage import median_filter

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.phantoms import make_phantom, write_phantom
from support.shared_data import ROOT

LISTING = re.compile(
    r"^(Create|Append to|Add this field to) [^\n]*`([\w/.]+)`:\n\n```\w+\n(.*?)^```", re.M | re.S
)
LAST_FIELD = re.compile(r"^    perturbations: .*\n", re.M)
#: Runs after the study, in its process, and prints what derives from the registrations.
INSPECTION = """
import json
from dataclasses import replace
from PancreasRadiomicsLib.protocol.titles import get_column_title

protocol = pr.load_protocol("fluid")
print(json.dumps({
    "title": get_column_title("lesion_median_fluid_Fraction"),
    "fingerprint_changes": replace(protocol, fluid_max_hu=20.0).fingerprint != protocol.fingerprint,
    "bundled_fingerprint": pr.load_protocol("ipmn-risk").fingerprint,
    "stored_setting": pr.load_model("model/model.json").protocol.fluid_max_hu,
    "selected": result.metrics["selected"],
}))
"""


def apply_listings(directory):
    listings = LISTING.findall((ROOT / "docs" / "extending.md").read_text(encoding="utf-8"))
    assert len(listings) == 9
    for action, name, text in listings:
        path = directory / name
        if action == "Create":
            assert not path.exists()
        elif action == "Append to":
            text = path.read_text(encoding="utf-8") + text
        else:
            source = path.read_text(encoding="utf-8")
            index = LAST_FIELD.search(source).end()
            text = f"{source[:index]}    {text}{source[index:]}"
        path.write_text(text, encoding="utf-8")


def write_cases(directory):
    """Write a case list, and return each cyst's attenuation before and after a median filter."""
    lines = ["case_id,image,segmentation,risk"]
    cysts = []
    for index in range(12):
        phantom = make_phantom(index, phases=["venous"], wall_mm=1 + 3 * (index % 2), spacing_mm=(2, 2, 3))
        paths = write_phantom(phantom, directory / str(index))
        lines.append(f"{index},{paths['venous']},{paths['segmentation']},{('low', 'high')[index % 2]}")
        mask = phantom.mask("lesion").array | phantom.mask("nodule").array
        image = phantom.volumes["venous"].array
        cysts.append({"original": image[mask], "median": median_filter(image, 3, mode="nearest")[mask]})
    (directory / "cases.csv").write_text("\n".join(lines))
    return cysts


def read_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_the_worked_example_runs_on_a_copy_of_the_project(tmp_path):
    for name in ("PancreasRadiomicsLib", "Resources"):
        shutil.copytree(ROOT / name, tmp_path / name)
    apply_listings(tmp_path)
    cysts = write_cases(tmp_path)
    with (tmp_path / "study.py").open("a") as file:
        file.write("".join(f"    {line}\n" for line in INSPECTION.splitlines()))

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "study.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert process.returncode == 0, process.stderr
    rows = read_rows(tmp_path / "features.csv")
    for image_name in ("original", "median"):  # The class, the setting and the filter.
        expected = [((cyst[image_name] >= -10) & (cyst[image_name] <= 25)).mean() for cyst in cysts]
        assert [float(row[f"lesion_{image_name}_fluid_Fraction"]) for row in rows] == pytest.approx(expected)

    rows = [
        row for row in read_rows(tmp_path / "stability" / "values.csv") if row["variant"] == "offset 5 HU"
    ]
    expected = [((cyst["original"] >= -15) & (cyst["original"] <= 20)).mean() for cyst in cysts]
    assert [float(row["lesion_original_fluid_Fraction"]) for row in rows] == pytest.approx(expected)

    assert "AUC 1.000" in process.stdout
    assert json.loads(process.stdout.splitlines()[-1]) == {
        "title": "Lesion: fluid fraction (median filter)",
        "fingerprint_changes": True,
        "bundled_fingerprint": pr.load_protocol("ipmn-risk").fingerprint,
        "stored_setting": 25,
        "selected": ["lesion_original_fluid_Fraction", "lesion_median_fluid_Fraction"],
    }
    with pytest.raises(pr.InputError) as caught:  # The project itself has none of the extensions.
        pr.load_model(tmp_path / "model" / "model.json")
    assert caught.value.code == "unknown_name"
