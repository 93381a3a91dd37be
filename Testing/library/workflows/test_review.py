"""Mask review: the order of the cases, the contact sheet, and the stored decisions."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from PancreasRadiomicsLib.cohort.case_list import read_case_list
from PancreasRadiomicsLib.cohort.review import read_review, record_decision
from PancreasRadiomicsLib.images.case import CasePhase
from PancreasRadiomicsLib.images.geometry import AxisOrder, Patch
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.reports import review_report
from PancreasRadiomicsLib.reports.review_thumbnail import VIEW_PIXELS, draw_thumbnail
from PancreasRadiomicsLib.workflows.review import review
from support.cases_in_memory import write_volume
from support.input_errors import raises_code

ROLES = {"pancreas": 1, "lesion": [2, 5], "duct": 3}


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(2, lesion_mm=20, phases=["venous"], spacing_mm=(1.5, 1.5, 2))


@pytest.fixture
def case_list(phantom, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = phantom.labels.array
    grid = phantom.labels.grid
    write_volume("ct.nrrd", phantom.volumes["venous"].array, grid)
    write_volume("Zzyzx.nrrd", labels, grid)
    write_volume("half.nrrd", labels * (np.arange(grid.shape[2]) > 0.4 * grid.shape[2]), grid)
    write_volume("swapped.nrrd", np.array([0, 2, 1, 3, 4, 5], np.uint8)[labels], grid)
    rows = [
        "good,ct.nrrd,Zzyzx.nrrd",
        "half,,half.nrrd",
        "<b>swapped,ct.nrrd,swapped.nrrd",
        "lost,ct.nrrd,no.nrrd",
    ]
    Path("cases.csv").write_text("\n".join(["case_id,image,segmentation", *rows]), encoding="utf-8")
    return "cases.csv"


@pytest.mark.slow
def test_a_review_ranks_the_cases_and_stores_decisions(case_list, monkeypatch):
    monkeypatch.setattr(review_report, "CASES_PER_PAGE", 3)
    summary = review(case_list, roles=ROLES, reject=["half"], jobs=1)
    assert [case.case_id for case in summary.cases] == ["lost", "<b>swapped", "half", "good"]
    lost, swapped, half, good = summary.cases
    assert (lost.flags, good.flags, list(summary.failed)) == (("read_failed",), (), ["lost"])
    assert "swapped_labels" in swapped.flags
    assert "gland_truncated" in half.flags
    assert (summary.flagged, summary.excluded) == (3, 1)
    assert read_review("review", case_list) == list(summary.cases)
    page = summary.report.read_text(encoding="utf-8")
    assert re.findall(r"<h3>\d\. ([^<]*)", page) == ["lost", "&lt;b&gt;swapped", "half"]
    assert "4. good" in Path("review/review-page-2.html").read_text(encoding="utf-8")
    assert not any(b"Zzyzx" in path.read_bytes() for path in Path("review").glob("*.*") if path.is_file())
    assert [entry.case_id for entry in read_case_list(case_list) if entry.excluded] == ["half"]

    record_decision(case_list, "good", "accepted")
    assert read_review("review", case_list)[-1].decision == "accepted"
    monkeypatch.setattr(review_report, "CASES_PER_PAGE", 200)
    repeated = review(case_list, roles=ROLES, jobs=1)
    assert [case.decision for case in repeated.cases] == ["", "", "rejected", "accepted"]
    assert not Path("review/review-page-2.html").exists()


def test_invalid_decisions_and_foreign_outputs_are_rejected_before_any_work(case_list):
    with raises_code("unknown_name", "did you mean 'half'"):
        review(case_list, reject=["halt"])
    with raises_code("invalid_value", "both accepted and rejected"):
        review(case_list, accept=["half"], reject=["half"])
    Path("model").mkdir()
    Path("model/report.html").write_text("A model's report", encoding="utf-8")
    with raises_code("output_exists"):
        review(case_list, "model", reject=["half"])
    assert not Path("cases.review.csv").exists()


def test_the_thumbnail_is_in_radiological_orientation_for_any_storage_order(phantom):
    grid = phantom.labels.grid
    masks = {role: Patch(phantom.mask(role).array).crop_to_nonzero() for role in ("pancreas", "bile_duct")}
    image = Patch(phantom.volumes["venous"].array)
    thumbnail = draw_thumbnail(CasePhase(grid, None, masks), image)
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(thumbnail))), float)
    is_green = (pixels[..., 1] > 100) & (pixels[..., 0] < 0.6 * pixels[..., 1]) & (pixels[..., 2] > 50)
    rows, columns = np.nonzero(is_green[:, 3 * VIEW_PIXELS :])
    assert (
        max(columns.mean(), rows.mean()) < VIEW_PIXELS / 2
    )  # The bile duct is right of and above the centre.
    order = AxisOrder((2, 0, 1), (True, True, False))
    reordered_masks = {role: grid.reorder_patch(mask, order) for role, mask in masks.items()}
    reordered = CasePhase(grid.reorder(order), None, reordered_masks)
    reordered_thumbnail = draw_thumbnail(reordered, grid.reorder_patch(image, order))
    reordered_pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(reordered_thumbnail))), float)
    assert np.abs(reordered_pixels - pixels).mean() < 1
