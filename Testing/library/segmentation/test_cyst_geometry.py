"""The surfaces, filters and densities behind cyst segmentation, against analytic values and SciPy."""

import numpy as np
import pytest
from scipy import ndimage, special, stats
from scipy.spatial.transform import Rotation

from PancreasRadiomicsLib.images.geometry import Grid, Volume
from PancreasRadiomicsLib.segmentation import cyst_candidates, cyst_profile_models
from PancreasRadiomicsLib.segmentation.isotropic import make_isotropic_grid, resample_linear
from PancreasRadiomicsLib.segmentation.radial_surface import get_sphere_mesh, make_sphere


@pytest.mark.parametrize("seed", range(3))
def test_ellipsoid_has_its_analytic_normals_area_and_interior(seed):
    rng = np.random.default_rng(seed)
    semi_axes_mm = rng.uniform(6, 12, 3)
    rotation = Rotation.random(rng=rng).as_matrix()
    surface = make_sphere(np.full(3, 14.0), 1)._replace(shape_mm=rotation * semi_axes_mm @ rotation.T)
    normals, areas_mm2 = surface.compute_normals()
    gradients = get_sphere_mesh().directions @ np.linalg.inv(surface.shape_mm)
    assert ((normals * gradients).sum(1) / np.linalg.norm(gradients, axis=1)).min() > 0.995
    expected_mm2 = 4 * np.pi * semi_axes_mm.prod() * special.elliprg(*semi_axes_mm**-2.0)
    assert areas_mm2.sum() == pytest.approx(expected_mm2, rel=0.02)
    mask = surface.rasterize(Grid((29, 29, 29), (1.0, 1.0, 1.0)))
    assert mask.sum() == pytest.approx(4 / 3 * np.pi * semi_axes_mm.prod(), rel=0.02)


def test_surface_passes_through_its_points_and_recentering_preserves_it():
    directions = get_sphere_mesh().directions
    surface = make_sphere(np.zeros(3), 10)._replace(radii=1 + directions @ [0.2, -0.1, 0.15])
    assert np.abs(surface.compute_distances(surface.points_mm)).max() < 0.15
    assert np.abs(surface.recenter().compute_distances(surface.points_mm)).max() < 0.15


@pytest.mark.parametrize("radius_voxels", [1, 2])
def test_erosion_equals_scipy(radius_voxels):
    array = np.random.default_rng(0).random((7, 3, 9))
    expected = ndimage.minimum_filter(array, 2 * radius_voxels + 1)
    np.testing.assert_array_equal(cyst_candidates._erode(array, radius_voxels), expected)


def test_blurred_resampling_equals_scipy():
    volume = Volume(np.random.default_rng(0).random((12, 15, 18)), Grid((12, 15, 18), (1.0, 1.0, 1.0)))
    grid = make_isotropic_grid(volume.grid, 1.5)
    blurred = ndimage.gaussian_filter(volume.array, 0.8, truncate=2.5)
    expected = ndimage.map_coordinates(blurred, 0.25 + 1.5 * np.indices(grid.shape), order=1)
    np.testing.assert_allclose(resample_linear(volume, grid, 0.8), expected, atol=1e-5)


def test_polynomial_equals_the_log_density_of_scipy():
    rng = np.random.default_rng(0)
    window = cyst_profile_models.get_window(0.5)
    covariance = window.compute_noise_covariance(15) + window.compute_covariance(40, 2)
    mean_hu = rng.normal(0, 40, len(covariance))
    distribution = stats.multivariate_normal(mean_hu, covariance)
    windows_hu = distribution.rvs(20, random_state=rng)
    coefficients = cyst_profile_models._get_coefficients(np.array([0.3]), mean_hu[None], covariance[None])
    # The normalising constant, which cancels in a ratio, is omitted.
    expected = distribution.logpdf(windows_hu) + np.log(0.3) + len(mean_hu) / 2 * np.log(2 * np.pi)
    actual = coefficients @ cyst_profile_models.make_monomials(windows_hu.T)
    np.testing.assert_allclose(actual[0], expected, atol=1e-3)
