"""Two-click duct tracing, on curved tubes of known calibre and on a real CT."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import KDTree

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.phantoms import make_phantom
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from support.synthetic_cysts import compute_dice, load_planning_ct

FRACTIONS = np.linspace(0, 1, 300)
CENTERLINE_MM = np.stack([5 + 70 * FRACTIONS, 14 + 16 * np.sin(np.pi * FRACTIONS), 14 + 12 * FRACTIONS], 1)
POSITIONS_MM = np.moveaxis(np.indices((40, 48, 80))[::-1], 0, -1)


def make_ct(calibres_mm, slice_mm=1):
    """Return a CT of a curved gland in fat with a duct of `calibres_mm` along it, and the duct's mask."""
    distances_mm, nearest = KDTree(CENTERLINE_MM[::3]).query(POSITIONS_MM, distance_upper_bound=12)
    radii_mm = np.append(calibres_mm[::3], 0)[nearest] / 2
    fluid_fraction = np.clip(radii_mm - distances_mm + 0.5, 0, 1) * (radii_mm > 0)
    voxels = ndimage.gaussian_filter(np.where(distances_mm < 10, 100 - 90 * fluid_fraction, -100), 0.5)
    voxels = voxels.reshape(-1, slice_mm, 48, 80).mean(1)
    image = sitk.GetImageFromArray(voxels + np.random.default_rng(0).normal(0, 8, voxels.shape))
    image.SetSpacing((1, 1, slice_mm))
    image.SetOrigin((0, 0, (slice_mm - 1) / 2))
    return image, fluid_fraction.reshape(-1, slice_mm, 48, 80).mean(1) >= 0.5


@pytest.mark.parametrize("slice_mm", [1, 2])
def test_calibre_profile_follows_a_tapering_curved_duct(slice_mm):
    calibres_mm = 9 - 5.5 * FRACTIONS
    image, expected_mask = make_ct(calibres_mm, slice_mm)
    duct = pr.trace_duct(image, CENTERLINE_MM[5] + (0, 1.5, 0), CENTERLINE_MM[-5])
    errors_mm, nearest = KDTree(CENTERLINE_MM).query(duct.centerline_mm)
    assert errors_mm.max() < 1
    np.testing.assert_allclose(duct.calibre_mm, calibres_mm[nearest], atol=0.75)
    assert compute_dice(sitk.GetArrayFromImage(duct.mask) > 0, expected_mask) > 0.88


@pytest.mark.parametrize(
    "calibres_mm", [0 * FRACTIONS, 6 * (np.abs(FRACTIONS - 0.5) > 0.3)], ids=["none", "interrupted"]
)
def test_points_that_no_lumen_joins_are_rejected(calibres_mm):
    with pytest.raises(pr.InputError) as error_info:
        pr.trace_duct(make_ct(calibres_mm)[0], CENTERLINE_MM[5], CENTERLINE_MM[-5])
    assert error_info.value.code == "no_duct"


def test_bile_duct_is_traced_through_fat():
    image = make_phantom(phases=["venous"], bile_duct_mm=6).image()
    duct = pr.trace_duct(image, (-57.3, 10, -17), (-57.3, 10, 21))
    np.testing.assert_allclose(duct.calibre_mm, 6, atol=0.9)


def test_interface_between_gland_and_fat_is_not_a_duct():
    edge_mm = CENTERLINE_MM + np.array([0, 0, 10])
    with pytest.raises(pr.InputError) as error_info:
        pr.trace_duct(make_ct(0 * FRACTIONS)[0], edge_mm[60], edge_mm[200])
    assert error_info.value.code == "no_duct"


@pytest.mark.slow
def test_real_dilated_duct_is_traced_through_fluid(data, tmp_path):
    ct, _ = load_planning_ct(tmp_path)
    duct = pr.trace_duct(convert_to_sitk(ct), (12, 51, 323), (68, 81, 329))
    assert 0 < np.median(ct.array[sitk.GetArrayViewFromImage(duct.mask) > 0]) < 50
    assert 5 < np.median(duct.calibre_mm) < 10
