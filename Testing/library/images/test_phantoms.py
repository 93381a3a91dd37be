"""The synthetic CTs."""

import subprocess
import sys

import numpy as np
import pytest

from PancreasRadiomicsLib.images.phantoms import (
    LABELS,
    make_phantom,
    sample_phantom_parameters,
    write_phantom,
)
from PancreasRadiomicsLib.io.cases.loading import load_case
from support.cases_in_memory import LESION_PROTOCOL, get_full_mask
from support.shared_data import ROOT


@pytest.mark.slow
def test_a_phantom_has_the_requested_sizes_and_contrast():
    phantom = make_phantom(3, lesion_mm=24, nodule_mm=8, spacing_mm=(1, 1, 1))
    labels = phantom.labels.array
    assert np.ptp(np.nonzero(np.isin(labels, (2, 5)))[2]) + 1 == pytest.approx(24, abs=1)
    assert (labels == LABELS["nodule"]).sum() == pytest.approx(np.pi / 6 * 8**3, rel=0.15)
    assert set(np.unique(labels)) == {0, *LABELS.values()}
    gland_hu, cyst_hu = (
        {phase: np.median(volume.array[labels == label]) for phase, volume in phantom.volumes.items()}
        for label in (1, 2)
    )
    assert gland_hu["noncontrast"] + 40 < gland_hu["venous"] < gland_hu["arterial"]
    assert 0 < cyst_hu["venous"] < 30


def test_phantoms_are_seeded_and_risk_affects_their_parameters():
    first, repeated, reseeded = (
        make_phantom(seed, spacing_mm=(3, 3, 3), phases=["venous"]).volumes["venous"].array
        for seed in (1, 1, 2)
    )
    assert (first == repeated).all()
    assert (first != reseeded).mean() > 0.9
    low_risk, high_risk = (
        [sample_phantom_parameters(seed, high_risk=risk)["duct_mm"] for seed in range(60)]
        for risk in (False, True)
    )
    assert np.mean(low_risk) + 1.5 < np.mean(high_risk) < max(low_risk) + 1


def test_a_written_phantom_loads_without_warnings(tmp_path):
    phantom = make_phantom(nodule_mm=0, spacing_mm=(2, 2, 2))
    paths = write_phantom(phantom, tmp_path / "fantôme")
    case = load_case(paths["venous"], paths["segmentation"], LESION_PROTOCOL)
    np.testing.assert_array_equal(get_full_mask(case, "lesion"), phantom.mask("lesion").array)
    assert [note for note in case.notes if note.level == "warning"] == []
    assert "nodule" not in case.phases[""].masks
    case = load_case(paths["venous"], paths["segmentation"], LESION_PROTOCOL, roles=phantom.roles)
    assert case.phases[""].masks["nodule"].array.size == 0


@pytest.mark.slow
def test_the_modules_that_slicer_imports_need_only_what_it_bundles():
    names = (
        "images.assembly",
        "images.registration",
        "images.phantoms",
        "io.cases.reading",
        "cohort.case_list",
    )
    modules = ", ".join(f"PancreasRadiomicsLib.{name}" for name in names)
    heavy_modules = {"isal", "numba", "pandas", "skimage", "pydicom"}
    script = f"import sys, {modules}; print(*{heavy_modules} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).strip() == b""
