"""Irregular inputs give the features of the equivalent clean input, through `extract`."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest

import PancreasRadiomicsLib as pr
from support.cases_in_memory import (
    GRID,
    make_ct_array,
    make_image,
    make_protocol,
    make_sphere_mask,
    write_volume,
)
from support.dicom_writing import (
    make_ct_slices,
    make_rtstruct,
    make_seg,
    trace_contours,
    write_dataset,
    write_series,
)
from support.input_errors import raises_code
from support.reading import get_ras_affine, make_tilted_grid

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

CT = make_ct_array()
MASK = make_sphere_mask()
PROTOCOL = make_protocol(("lesion",), ("shape", "firstorder", "glcm"), ("lesion",))
SHAPE_PROTOCOL = make_protocol(("lesion",), ("shape",), ("lesion",))


def extract_lesion(image, mask, protocol=PROTOCOL, **options):
    return dict(pr.extract(image, {"lesion": mask}, protocol, **options))


@pytest.fixture(scope="module")
def expected():
    return pytest.approx(extract_lesion(make_image(CT), make_image(MASK)), rel=1e-5)


def test_nibabel_images_and_arrays(expected):
    images = (nibabel.Nifti2Image(array.T, get_ras_affine(GRID)) for array in (CT, MASK.astype(np.uint8)))
    assert extract_lesion(*images) == expected
    assert extract_lesion(CT, MASK, spacing_mm=GRID.spacing_mm) == expected


def test_a_mask_series_on_a_ct_series(expected, tmp_path):
    image_directory = write_series(tmp_path / "ct", make_ct_slices(CT, GRID))
    mask_directory = write_series(
        tmp_path / "mask", make_ct_slices(255 * MASK, GRID, "1.2.3.11", intercept=0)
    )
    assert extract_lesion(image_directory, mask_directory) == expected


@pytest.mark.parametrize("is_contours", [False, True])
def test_a_longer_run_of_coarser_slices_elsewhere(expected, tmp_path, is_contours):
    coarse_grid = replace(GRID, spacing_mm=(5.0, 0.8, 0.7), origin_mm=tuple(GRID.to_patient((25.5, 0, 0))))
    slices = make_ct_slices(CT, GRID) + make_ct_slices(np.zeros((30, 41, 45)), coarse_grid)
    dataset = make_rtstruct({"Cyst": trace_contours(MASK, GRID)})
    mask = write_dataset(tmp_path / "rs.dcm", dataset) if is_contours else make_image(MASK)
    assert extract_lesion(write_series(tmp_path / "ct", slices), mask) == expected


def test_a_gantry_tilt(tmp_path):
    grid = make_tilted_grid(20)
    directory = write_series(tmp_path / "ct", make_ct_slices(CT, grid))
    mask_path = write_volume(tmp_path / "mask.nrrd", MASK, grid)
    features = extract_lesion(directory, mask_path)
    volume_mm3 = pytest.approx(MASK.sum() * abs(np.linalg.det(grid.affine)), rel=1e-5)
    assert features["lesion_original_firstorder_Variance"] == pytest.approx(CT[MASK].var())
    assert features["lesion_original_shape_VoxelVolume"] == volume_mm3
    assert extract_lesion(None, mask_path, SHAPE_PROTOCOL)["lesion_original_shape_VoxelVolume"] == volume_mm3


def test_a_seg_with_a_wrong_spacing_under_a_shape_protocol(tmp_path):
    slices = make_ct_slices(CT, GRID)
    dataset = make_seg(slices, {"Cyst": MASK})
    dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].update(
        {"SpacingBetweenSlices": 1, "SliceThickness": 1}
    )
    actual = extract_lesion(
        write_series(tmp_path / "ct", slices), write_dataset(tmp_path / "seg.dcm", dataset), SHAPE_PROTOCOL
    )
    assert actual == pytest.approx(extract_lesion(None, make_image(MASK), SHAPE_PROTOCOL))


def test_a_series_of_another_phase_is_measured_only_if_its_phase_is_stated(expected, tmp_path):
    directory = write_series(tmp_path, make_ct_slices(CT, GRID, SeriesDescription="Abdomen native"))
    protocol = replace(PROTOCOL, phases=("venous",))
    with raises_code("phase_mismatch"):
        extract_lesion(directory, make_image(MASK), protocol)
    assert extract_lesion({"venous": directory}, make_image(MASK), protocol) == expected
