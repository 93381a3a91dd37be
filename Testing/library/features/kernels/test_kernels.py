"""The optimised kernels against direct implementations with NumPy and SciPy."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats
from scipy.spatial.distance import pdist

from PancreasRadiomicsLib.features.kernels.distributions import describe_weights
from PancreasRadiomicsLib.features.kernels.order_statistics import compute_percentiles, summarise_intensities
from PancreasRadiomicsLib.features.kernels.row_intervals import RowIntervals
from PancreasRadiomicsLib.features.kernels.voxel_layout import VoxelLayout, list_directions
from PancreasRadiomicsLib.features.matrices.gray_levels import GrayLevels
from PancreasRadiomicsLib.features.shape.mesh import measure_mesh
from PancreasRadiomicsLib.images.geometry import Box
from PancreasRadiomicsLib.protocol.settings import TextureSettings

SEEDS = st.integers(0, 10**6)


def make_levels(seed):
    """Return random levels with 0 outside the region: from speckle to runs longer than two vectors."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, (6, 7, 50))
    top_fraction = rng.choice([0, 0.9, 0.99])
    levels = np.where(rng.random(shape) < top_fraction, 5, rng.integers(1, rng.integers(2, 6), shape))
    levels *= rng.random(shape) < rng.choice([0.3, 0.8, 1])
    levels.flat[0] = 1
    return levels


def make_gray_levels(levels, **texture):
    return GrayLevels.from_levels(levels[levels > 0], VoxelLayout(levels > 0), TextureSettings(**texture))


def list_cells(matrices):
    cells = list(zip(matrices.rows.tolist(), matrices.columns.tolist(), strict=True))
    return [
        dict(zip(cells[start:stop], matrices.weights[start:stop].tolist(), strict=True))
        for start, stop in zip(matrices.bounds, matrices.bounds[1:], strict=False)
    ]


def count_components(levels, structure):
    sizes = Counter()
    for level in range(1, levels.max() + 1):
        labels, _ = ndimage.label(levels == level, structure)
        sizes.update((level, size) for size in np.bincount(labels.ravel())[1:].tolist())
    return sizes


@settings(max_examples=25)
@given(SEEDS, st.sampled_from([None, 0, 1, 2]))
def test_runs_are_the_connected_components_along_each_direction(seed, flat_axis):
    levels = make_levels(seed)
    texture = {} if flat_axis is None else {"aggregation": "2.5d-average", "slice_axis": flat_axis}
    _, runs = make_gray_levels(levels, **texture)._unit_pairs_and_runs
    for step, actual in zip(list_directions((1,), flat_axis), list_cells(runs), strict=True):
        structure = np.zeros((3, 3, 3), bool)
        structure[tuple(1 + step)] = structure[tuple(1 - step)] = True
        assert actual == count_components(levels, structure)


@settings(max_examples=40)
@given(SEEDS)
def test_zones_are_the_connected_components_of_each_level(seed):
    levels = make_levels(seed)
    assert list_cells(make_gray_levels(levels).size_zones) == [count_components(levels, np.ones((3, 3, 3)))]


@given(SEEDS, st.integers(1, 300), st.sampled_from([0, 1, 9]), st.sampled_from([0, 1e12]))
def test_percentiles_equal_numpys_with_ties_and_outliers(seed, size, decimals, outlier):
    values = np.random.default_rng(seed).normal(size=size).round(decimals)
    values[0] += outlier
    fractions = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
    actual = compute_percentiles(values, summarise_intensities(values), fractions)
    np.testing.assert_allclose(actual, np.quantile(values, fractions), rtol=1e-12, atol=1e-12)


@given(SEEDS, st.integers(2, 200))
def test_the_entropy_equals_scipys(seed, size):
    rng = np.random.default_rng(seed)
    weights = np.append(np.exp(rng.normal(0, 2, size)) * (rng.random(size) < 0.7), [1.0, 2.0])
    fractions = weights / weights.sum()
    expected = (weights.sum(), (fractions**2).sum(), stats.entropy(weights, base=2), fractions.max())
    assert describe_weights(weights) == pytest.approx(expected, rel=1e-13)


def test_a_single_weight_has_no_entropy():
    assert describe_weights(np.array([0, 49.0, 0])) == (49, 1, 0, 1)


@settings(max_examples=25)
@given(SEEDS, st.tuples(*[st.integers(1, 12)] * 3))
def test_dilated_intervals_are_the_extent_of_each_dilated_row(seed, lengths):
    mask = make_levels(seed) == 1
    intervals = RowIntervals(VoxelLayout(mask), lengths)
    dilated = np.zeros(intervals.shape, bool)
    for axis in range(3):
        intervals.dilate(axis)
    for start in np.argwhere(mask):
        dilated[Box.from_bounds(start, start + lengths).to_slices()] = True
    bounds = intervals.crop(Box((0, 0, 0), dilated.shape))
    for row in np.ndindex(dilated.shape[:2]):
        columns = np.flatnonzero(dilated[row])
        assert bounds[row].tolist() == ([columns[0], columns[-1] + 1] if columns.size else [0, 0])


@settings(max_examples=25)
@given(SEEDS)
def test_diameters_are_the_largest_distances_between_all_vertices(seed):
    mask = np.pad(make_levels(seed)[..., :12] > 0, 1)
    spacing_mm = (2.5, 0.7, 0.9)
    vertices = np.concatenate(
        [np.argwhere(np.diff(mask, axis=axis)) + np.eye(3)[axis] / 2 for axis in range(3)]
    )
    expected = [0.0, 0.0, 0.0]
    for axis, plane in product(range(3), np.unique(vertices)):
        distances = pdist(vertices[vertices[:, axis] == plane] * spacing_mm)
        expected[axis] = distances.max(initial=expected[axis])
    mesh = measure_mesh(VoxelLayout(mask), spacing_mm)
    assert mesh.plane_diameters_mm == pytest.approx(expected)
    assert mesh.diameter_mm == pytest.approx(pdist(vertices * spacing_mm).max())
