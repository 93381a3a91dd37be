"""A file that Slicer loads either has the voxels and the geometry of our readers, or is rejected."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from PancreasRadiomicsLib.images.geometry import Patch
from PancreasRadiomicsLib.io.inputs import check_loaded_volume
from PancreasRadiomicsLib.io.volumes.nifti import make_ras_grid
from support.cases_in_memory import GRID, make_ct_array, write_volume
from support.input_errors import raises_code
from support.reading import assert_same_grid, get_ras_affine, make_random_grid, make_tilted_grid

CT = make_ct_array()


def load_with_slicer(path):
    """Return the voxels and the grid that Slicer's storage node reads."""
    scene = slicer.vtkMRMLScene()
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    storage_node = scene.AddNode(slicer.vtkMRMLVolumeArchetypeStorageNode())
    storage_node.SetFileName(str(path))
    storage_node.SetSingleFile(True)
    assert storage_node.ReadData(node)
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    shape = node.GetImageData().GetDimensions()[::-1]
    voxels = vtk_to_numpy(node.GetImageData().GetPointData().GetScalars()).reshape(shape).copy()
    return voxels, make_ras_grid(
        shape, np.reshape([matrix.GetElement(*divmod(n, 4)) for n in range(16)], (4, 4))
    )


def convert_to_lps_order(voxels, grid):
    order = grid.get_lps_order()
    return grid.reorder_patch(Patch(voxels), order).array, grid.reorder(order)


def write_with_nibabel(path, sform=GRID, qform=None, **fields):
    image = nibabel.Nifti1Image(CT.T, get_ras_affine(sform))
    if qform:
        image.header.set_qform(get_ras_affine(qform), code=1)
    image.to_filename(path)
    header = nibabel.Nifti1Header(path.read_bytes()[:348])
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + path.read_bytes()[348:])


def write_with_field(path, field, grid=GRID):
    anchor = b"kinds:" if path.suffix == ".nrrd" else b"DimSize"
    path.write_bytes(write_volume(path, CT, grid).read_bytes().replace(anchor, field + b"\n" + anchor, 1))


def assert_slicer_agrees(path):
    slicer_voxels, slicer_grid = load_with_slicer(path)
    source = check_loaded_volume([path], slicer_grid, "image")
    actual, actual_grid = convert_to_lps_order(source.read(source.grid.box).array, source.grid)
    expected, expected_grid = convert_to_lps_order(slicer_voxels, slicer_grid)
    assert_same_grid(actual_grid, expected_grid, atol=1e-3)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".nii.gz", ".mha"])
@pytest.mark.parametrize("seed", range(4))
def test_oblique_and_reflected_volumes_are_the_same(tmp_path, suffix, seed):
    assert_slicer_agrees(write_volume(tmp_path / f"ct{suffix}", CT, make_random_grid(seed, CT.shape)))


@pytest.mark.parametrize(
    "options",
    [{}, {"qform": GRID}, {"qform": GRID, "sform_code": 0}, {"scl_slope": 0.5, "scl_inter": -1024}],
    ids=["sform", "both forms", "qform", "scaled"],
)
def test_nibabels_files_are_the_same(tmp_path, options):
    write_with_nibabel(tmp_path / "ct.nii", **options)
    assert_slicer_agrees(tmp_path / "ct.nii")


SMALL_GRID = replace(GRID, spacing_mm=(0.2, 0.08, 0.07))
MISREAD_FILES = {
    "centimetres.nrrd": lambda path: write_with_field(path, b'space units: "cm" "cm" "cm"', SMALL_GRID),
    "centimetres.mha": lambda path: write_with_field(path, b"DistanceUnits = cm", SMALL_GRID),
    "offset.mha": lambda path: write_with_field(path, b"ElementToIntensityFunctionOffset = -1024"),
    "pixdim.nii": lambda path: write_with_nibabel(path, pixdim=1),
    "sheared.nii": lambda path: write_with_nibabel(path, make_tilted_grid(15), make_tilted_grid(15)),
    "stale-qform.nii": lambda path: write_with_nibabel(path, qform=replace(GRID, origin_mm=(0, 0, 0))),
}


@pytest.mark.parametrize("name", MISREAD_FILES)
def test_a_file_that_slicer_misreads_is_rejected(tmp_path, name):
    MISREAD_FILES[name](tmp_path / name)
    _, slicer_grid = load_with_slicer(tmp_path / name)
    with raises_code("conflicting_fields" if name == "stale-qform.nii" else "loaded_incorrectly"):
        check_loaded_volume([tmp_path / name], slicer_grid, "image")
