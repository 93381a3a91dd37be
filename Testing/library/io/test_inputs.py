"""Layers and limits of label maps, the files behind an input, and volumes that Slicer has loaded."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from PancreasRadiomicsLib.images.geometry import AxisOrder, Volume
from PancreasRadiomicsLib.images.sitk_conversion import get_sitk_grid
from PancreasRadiomicsLib.io import inputs
from PancreasRadiomicsLib.io.inputs import check_loaded_volume, list_input_files, open_segmentation
from PancreasRadiomicsLib.io.read_errors import translate_read_errors
from PancreasRadiomicsLib.io.volumes.writers import write_segmentation
from support.cases_in_memory import GRID, make_ct_array, make_image, make_sphere_mask, write_volume
from support.dicom_writing import make_ct_slices, make_rtstruct, write_dataset, write_series
from support.input_errors import raises_code

CT = make_ct_array()
GLAND = make_sphere_mask()
CYST = make_sphere_mask(4.0)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii.gz"])
def test_label_channel_selects_a_layer(tmp_path, suffix):
    path = tmp_path / f"layers{suffix}"
    sitk.WriteImage(sitk.Compose([make_image(GLAND), make_image(CYST)]), path)
    for channel, expected in enumerate((GLAND, CYST)):
        source = open_segmentation(path, label_channel=channel)
        assert (len(source.segments), source.read_mask(0, None).array.sum()) == (1, expected.sum())
    with raises_code("ambiguous_layer", "label_channel"):
        open_segmentation(path)
    with raises_code("invalid_value", "no layer 2"):
        open_segmentation(path, label_channel=2)


def test_label_channel_keeps_the_names_of_its_layer(tmp_path):
    path = tmp_path / "case.seg.nrrd"
    write_segmentation(path, {"Pancreas": Volume(GLAND, GRID), "Cyst": Volume(CYST, GRID)})
    assert [segment.name for segment in open_segmentation(path, label_channel=1).segments] == ["Cyst"]


def test_too_many_labels_or_mask_files_name_the_limit(tmp_path, monkeypatch):
    with raises_code("limit_exceeded", "limit of 2,000"):
        open_segmentation(make_image((np.arange(CT.size) // 20).reshape(CT.shape)))
    for name in "abc":
        write_volume(tmp_path / f"{name}.nrrd", GLAND)
    monkeypatch.setattr(inputs, "MAX_LABELS", 2)
    with raises_code("limit_exceeded", "3 masks"):
        open_segmentation(tmp_path)


def test_each_file_of_a_mask_directory_has_its_own_grid(tmp_path):
    shifted_grid = replace(GRID, origin_mm=(0.0, 0.0, 0.0))
    write_volume(tmp_path / "cyst.nrrd", CYST, shifted_grid)
    write_volume(tmp_path / "pancreas.nrrd", GLAND)
    source = open_segmentation(tmp_path)
    assert [source.open_segment(index).grid for index in (0, 1)] == [shifted_grid, GRID]


def test_a_programming_error_is_not_blamed_on_the_file():
    with pytest.raises(KeyError), translate_read_errors("image"):
        raise KeyError


def test_every_file_that_a_reader_opens_is_listed(tmp_path):
    header_path = write_volume(tmp_path / "mask.mhd", GLAND, compress=False).rename(tmp_path / "mask.mha")
    assert list_input_files(header_path) == [header_path, tmp_path / "mask.raw"]
    directory = write_series(tmp_path / "ct", make_ct_slices(CT[:3], GRID))
    slice_path = next(directory.iterdir())
    rtstruct_path = write_dataset(directory / "RS", make_rtstruct({"Cyst": []}))
    for path, is_image in ((directory, True), (slice_path, True), (slice_path, False)):
        assert set(list_input_files(path, is_image)) == set(directory.iterdir())
    assert list_input_files(rtstruct_path, is_image=False) == [rtstruct_path]
    assert list_input_files(tmp_path / "absent.nrrd") == []


def test_a_loaded_volume_passes_in_any_storage_order(tmp_path):
    path = write_volume(tmp_path / "ct.nii", CT)
    flipped_grid = GRID.reorder(AxisOrder((0, 1, 2), (True, False, False)))
    assert check_loaded_volume([path], flipped_grid, "image").grid.shape == GRID.shape
    assert check_loaded_volume([tmp_path / "deleted.nii"], GRID, "image") is None


def test_a_loaded_volume_whose_units_itk_ignored_is_rejected(tmp_path):
    path = write_volume(tmp_path / "ct.nrrd", CT, replace(GRID, spacing_mm=(0.2, 0.08, 0.07)))
    path.write_bytes(path.read_bytes().replace(b"kinds:", b'space units: "cm" "cm" "cm"\nkinds:'))
    with raises_code("loaded_incorrectly", "units"):
        check_loaded_volume([path], get_sitk_grid(sitk.ReadImage(path)), "image")


def test_loaded_dicom_files_get_the_checks_of_a_series(tmp_path):
    def check_slices(name, slices):
        return check_loaded_volume(list(write_series(tmp_path / name, slices).iterdir()), GRID, "image")

    assert (
        check_slices("valid", make_ct_slices(CT[:4], GRID, SeriesDescription="Native")).phase == "noncontrast"
    )
    with raises_code("not_hu"):
        check_slices("iodine", make_ct_slices(CT[:4], GRID, RescaleType="MGML"))
    with raises_code("ambiguous_series"):
        check_slices(
            "mixed", [item for n in (1, 2) for item in make_ct_slices(CT[:4], GRID, AcquisitionNumber=n)]
        )
