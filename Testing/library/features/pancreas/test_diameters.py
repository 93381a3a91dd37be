"""Axial and coronal diameters, nodule height, and the lines that show where they are measured."""

import json
import math

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import pdist

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.pancreas.diameters import measure_diameters
from PancreasRadiomicsLib.features.pancreas.measurement import MeasurementLine
from PancreasRadiomicsLib.features.pancreas.measurement_lines import compute_measurement_lines
from PancreasRadiomicsLib.images.geometry import Patch
from PancreasRadiomicsLib.io.cases.loading import load_case
from support.solids import get_role_labels, make_ellipsoid, make_tube, rasterize_solids

PROTOCOL = pr.load_protocol("ipmn-fukuoka-2017")
HEIGHT = "nodule_original_pieces_Height"
CYST = make_ellipsoid(36)


def extract_sizes(*solids, **grid):
    image = rasterize_solids(*solids, size=(60, 60, 90), **grid)
    return pr.extract(None, image, PROTOCOL, roles=get_role_labels(*dict(solids)))


def intersect(solid, other_solid):
    return lambda *position: solid(*position) & other_solid(*position)


@pytest.mark.parametrize(
    ("diameters", "axial", "coronal"),
    [((34, 20, 24), 24, 34), ((20, 34, 24), 34, 24), ((20, 24, 34), 34, 34)],
)
def test_in_plane_diameters_of_an_ellipsoid(diameters, axial, coronal):
    features = extract_sizes(("lesion", make_ellipsoid(diameters)))
    names = ("Axial", "Coronal", "InPlane", "Largest")
    actual = [features[f"lesion_original_pieces_{name}Diameter"] for name in names]
    assert actual == pytest.approx([axial, coronal, 34, 34], abs=0.8)


def test_an_oblique_cyst_is_shorter_in_both_planes_than_in_3d():
    features = extract_sizes(("lesion", make_tube(12, (-11, -11, 0), (11, 11, 0))))
    assert features["lesion_original_pieces_LargestDiameter"] == pytest.approx(math.hypot(31.1, 12), abs=1)
    assert features["lesion_original_pieces_InPlaneDiameter"] == pytest.approx(12 * math.sqrt(2), abs=1)


@given(st.integers(0, 9999), st.sampled_from([0.03, 0.15, 0.6]))
def test_diameters_equal_a_brute_force_search_over_components(seed, density):
    mask = np.random.default_rng(seed).random((5, 9, 11)) < density
    mask[0, 0, 0] = True
    spacing = (2.5, 0.8, 0.9)
    labels, count = ndimage.label(mask, np.ones((3, 3, 3)))
    components = [np.argwhere(labels == label) for label in range(1, count + 1)]
    point_sets = [components] + [
        [voxels[voxels[:, axis] == index] for voxels in components for index in range(9)] for axis in (0, 1)
    ]
    expected = [max(pdist(voxels * spacing).max(initial=0.6) for voxels in sets) + 0.2 for sets in point_sets]
    actual = measure_diameters(Patch(mask), spacing)
    assert [chord.length_mm for chord in actual[:3]] == pytest.approx(expected)
    assert actual.component_count == count


@pytest.mark.parametrize("slice_mm", [1, 2.5])
@pytest.mark.parametrize("height", [3, 5, 8])
def test_a_flat_nodule_is_measured_from_the_wall_and_not_along_it(height, slice_mm):
    nodule = intersect(CYST, lambda z, y, x: x >= 18 - height)
    features = extract_sizes(("lesion", CYST), ("nodule", nodule), spacing=(slice_mm, 0.75, 0.75))
    assert features[HEIGHT] == pytest.approx(height, abs=0.75)
    assert features["nodule_original_pieces_LargestDiameter"] > 18


def test_a_nodule_taller_than_the_radius_of_its_cyst_is_measured_from_its_base():
    features = extract_sizes(
        ("lesion", CYST), ("nodule", intersect(CYST, make_tube(6, (0, -8, 0), (0, 30, 0))))
    )
    assert features[HEIGHT] == pytest.approx(26, abs=1)


def test_the_wall_below_a_nodule_is_not_part_of_its_height():
    nodule = intersect(make_ellipsoid(32), lambda z, y, x: y >= 12)
    assert extract_sizes(("lesion", CYST), ("nodule", nodule))[HEIGHT] == pytest.approx(4, abs=0.75)


def test_a_nodule_in_the_duct_is_measured_from_the_wall_of_the_duct():
    duct = make_tube(14, (0, 0, -5), (0, 0, 40))
    nodule = intersect(duct, lambda z, y, x: (y >= 3) & (abs(x - 20) < 8))
    features = extract_sizes(("lesion", make_ellipsoid(10, (0, 0, -30))), ("duct", duct), ("nodule", nodule))
    assert features[HEIGHT] == pytest.approx(4, abs=0.75)


@pytest.mark.parametrize("centre", [(0, 0, 0), (0, 0, 32)], ids=["far-from-the-wall", "outside-the-cyst"])
def test_a_nodule_with_no_base_has_its_diameter_as_its_height(centre):
    features = extract_sizes(("lesion", CYST), ("nodule", make_ellipsoid((6, 6, 10), centre)))
    assert features[HEIGHT] == features["nodule_original_pieces_LargestDiameter"]


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "SRP"])
def test_lines_have_the_lengths_of_the_features_and_end_on_the_surface(orientation):
    cyst = make_ellipsoid((30, 26, 20), (0, 0, -20))
    solids = [
        ("lesion", cyst),
        ("nodule", intersect(cyst, lambda z, y, x: y >= 8)),
        ("duct", make_tube(3, (0, 0, 0), (0, 0, 40))),
        ("duct", make_tube(8, (0, 0, 22), (0, 0, 38))),
    ]
    image = rasterize_solids(*solids, size=(60, 60, 90), offset=(0, 0, 0))
    image.SetOrigin((-45.0, -30.0, -30.0))  # The solids' (z, y, x) are then LPS coordinates.
    image = sitk.DICOMOrient(image, orientation)
    roles = get_role_labels(*dict(solids))
    features = pr.extract(None, image, PROTOCOL, roles=roles)
    lines = {
        line.column: line for line in compute_measurement_lines(load_case(None, image, PROTOCOL, roles=roles))
    }
    assert len(lines) == 6
    for column, line in lines.items():
        assert line.length_mm == features[column]
        assert math.dist(line.start_mm, line.end_mm) == pytest.approx(line.length_mm)
        assert MeasurementLine.from_dict(json.loads(json.dumps(line.to_dict()))) == line
    for name, plane_axis in (("Axial", 2), ("Coronal", 1)):
        line = lines[f"lesion_original_pieces_{name}Diameter"]
        assert line.start_mm[plane_axis] == pytest.approx(line.end_mm[plane_axis])
        for point in (line.start_mm, line.end_mm):
            assert np.linalg.norm(np.subtract(point, (-20, 0, 0)) / (10, 13, 15)) == pytest.approx(
                1, abs=0.05
            )
    assert (lines[HEIGHT].start_mm[1], lines[HEIGHT].end_mm[1]) == pytest.approx((13, 8), abs=0.8)
    calibre = lines["duct_original_tube_MaximumCalibre"]
    assert 24 < calibre.midpoint_mm[0] < 36
    assert sorted([calibre.start_mm[1], calibre.end_mm[1]]) == pytest.approx([-4, 4], abs=0.5)
