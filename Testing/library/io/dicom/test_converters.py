"""The DICOM readers against the independent converters dcm2niix and plastimatch, if they are installed."""

import shutil
import subprocess
import zipfile

import numpy as np
import pytest

from PancreasRadiomicsLib.images.geometry import Patch
from PancreasRadiomicsLib.io.inputs import open_image, open_segmentation
from support.cases_in_memory import GRID, make_ct_array, make_sphere_mask, write_volume
from support.dicom_writing import make_ct_slices, make_rtstruct, trace_contours, write_dataset, write_series
from support.reading import assert_same_grid, make_random_grid, make_tilted_grid, read_mask_on_grid

pytestmark = pytest.mark.slow

CT = make_ct_array()
SPHERE = make_sphere_mask()


def run_converter(program, *arguments):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")
    subprocess.run([program, *map(str, arguments)], check=True, capture_output=True)


def read_in_lps_order(path):
    source = open_image(path)
    order = source.grid.get_lps_order()
    return source.grid.reorder(order), source.grid.reorder_patch(
        Patch(source.read(source.grid.box).array), order
    ).array


@pytest.mark.parametrize("seed", [0, 2, 3, 4, 5])  # dcm2niix 2022 exits on a rounding error with seed 1.
def test_a_series_equals_its_conversion_by_dcm2niix(tmp_path, seed):
    grid = make_random_grid(seed, (8, 41, 45))
    directory = write_series(
        tmp_path / "ct", make_ct_slices(CT[8:16], grid, slope=0.5 + seed % 2 / 2, SeriesNumber=1)
    )
    run_converter("dcm2niix", "-b", "n", "-f", "ct", "-o", tmp_path, directory)
    actual_grid, actual = read_in_lps_order(directory)
    expected_grid, expected = read_in_lps_order(tmp_path / "ct.nii")
    assert_same_grid(actual_grid, expected_grid, atol=1e-3)
    np.testing.assert_array_equal(actual, expected)


def locate_gland_voxels(path):
    grid, values = read_in_lps_order(path)
    return grid.to_patient(np.argwhere(values > 5))


def test_a_tilted_series_agrees_with_its_resampling_by_dcm2niix(tmp_path):
    grid = make_tilted_grid(15)
    directory = write_series(tmp_path / "ct", make_ct_slices(CT, grid, GantryDetectorTilt=15, SeriesNumber=1))
    run_converter("dcm2niix", "-b", "n", "-f", "ct", "-o", tmp_path, directory)
    # dcm2niix 2022 misplaces the origin of its resampled volume, so only the gland's shape is compared.
    actual, expected = map(locate_gland_voxels, (directory, tmp_path / "ct_Tilt_1.nii"))
    assert len(actual) == pytest.approx(len(expected), rel=0.02)
    np.testing.assert_allclose(np.cov(actual.T), np.cov(expected.T), atol=0.5)


def rasterize_with_plastimatch(rtstruct_path, image_path, directory, *options):
    arguments = (
        "--input",
        rtstruct_path,
        "--fixed",
        image_path,
        "--output-prefix",
        directory,
        "--prefix-format",
        "nrrd",
    )
    run_converter("plastimatch", "convert", *arguments, *options)


@pytest.mark.parametrize(("has_hole", "options"), [(False, ()), (True, ("--xor-contours",))])
def test_contours_equal_their_rasterisation_by_plastimatch(tmp_path, has_hole, options):
    if has_hole:
        contours = trace_contours(SPHERE & ~make_sphere_mask(4.0), GRID)
    else:
        contours = trace_contours(SPHERE, GRID) + trace_contours(np.roll(SPHERE, 9, axis=2), GRID)
    dataset = make_rtstruct({"Cyst": [np.add(points, (0.11, 0.07, 0)) for points in contours]})
    path = write_dataset(tmp_path / "rs.dcm", dataset)
    rasterize_with_plastimatch(path, write_volume(tmp_path / "ct.nrrd", CT), tmp_path / "masks", *options)
    actual = read_mask_on_grid(path)
    assert actual.sum() > 2000
    np.testing.assert_array_equal(actual, read_mask_on_grid(tmp_path / "masks" / "Cyst.nrrd"))


def test_the_clinical_structure_set_equals_its_rasterisation_by_plastimatch(data, tmp_path):
    with zipfile.ZipFile(data / "pancreatic-cancer-ct" / "dicom.zip") as archive:
        archive.extractall(tmp_path / "dicom")
    grid = open_image(tmp_path / "dicom").grid
    source = open_segmentation(tmp_path / "dicom")
    image_path = write_volume(tmp_path / "grid.nrrd", np.zeros(grid.shape, np.uint8), grid)
    rasterize_with_plastimatch(source.file, image_path, tmp_path / "masks", "--xor-contours")
    assert len(source.segments) == 5
    for index, segment in enumerate(source.segments):
        expected = read_mask_on_grid(tmp_path / "masks" / f"{segment.name}.nrrd", grid)
        assert (
            np.count_nonzero(read_mask_on_grid(source.file, grid, index) ^ expected) < 0.001 * expected.sum()
        )
