"""Fixtures for the worker's tests."""

import pytest

from PancreasRadiomicsLib.images.phantoms import make_phantom, write_phantom


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(spacing_mm=(1.5, 1.5, 2.5))


@pytest.fixture
def case_list(phantom, tmp_path):
    """A list of 40 cases that all refer to the phantom's files."""
    write_phantom(phantom, tmp_path / "ü 1")
    rows = "".join(f"{index:03},ü 1/venous.nrrd,ü 1/segmentation.seg.nrrd,A\n" for index in range(40))
    (tmp_path / "cases.csv").write_text(f"case_id,image,segmentation,name\n{rows}", encoding="utf-8")
    return tmp_path / "cases.csv"
