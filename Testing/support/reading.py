"""Direct calls of the image and segmentation readers, and grids for their tests."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.images.masks import map_mask_to_grid
from PancreasRadiomicsLib.io.inputs import open_image, open_segmentation

from .cases_in_memory import GRID


def read_voxels(image, **options):
    source = open_image(image, **options)
    return source.read(source.grid.box).array


def read_mask_on_grid(segmentation, grid=GRID, index=0):
    """Return the segment at `index` as a boolean array that fills `grid`."""
    return map_mask_to_grid(open_segmentation(segmentation).read_mask(index, grid), grid).mask.take(grid.box)


def read_masked_values(image, segmentation, index=0, **options):
    """Return the image's values in one segment, and its source, after the checks of the case loader."""
    selection = open_segmentation(segmentation).select([index])
    source = open_image(image, segmentations=[selection], **options)
    mask = selection.read_mask(index, source.grid)
    patch = source.read(source.grid.box)
    source.check_masks([mask], patch)
    mapped_mask = map_mask_to_grid(mask, source.grid).mask
    return patch.take(mapped_mask.box)[mapped_mask.array], source


def assert_same_grid(actual, expected, atol=1e-4):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual.affine, expected.affine, atol=atol)


def make_random_grid(seed, shape=(5, 6, 7), allow_reflection=True):
    """Return an oblique grid with random spacing and origin. Every fourth is axis-aligned."""
    rng = np.random.default_rng(seed)
    matrix = Rotation.random(rng=rng).as_matrix() if seed % 4 else np.diag([(-1.0) ** (seed // 4)] * 2 + [1])
    if allow_reflection and rng.integers(2):
        matrix[2] *= -1
    spacing_mm = tuple(rng.uniform(0.4, 3, 3).round(4).tolist())
    origin_mm = tuple(rng.uniform(-400, 400, 3).round(3).tolist())
    return Grid(shape, spacing_mm, origin_mm, tuple(map(tuple, matrix[::-1].tolist())))


def make_tilted_grid(tilt_degrees, grid=GRID):
    """Return the sheared grid of a gantry tilt: the slices are rotated, but the table moves along z."""
    angle = np.radians(tilt_degrees)
    return replace(
        grid, axes=((0.0, 0.0, 1.0), (0.0, float(np.cos(angle)), float(np.sin(angle))), (1.0, 0.0, 0.0))
    )


def get_ras_affine(grid):
    """Return the NIfTI affine of `grid`, which maps (i, j, k, 1) to RAS."""
    return np.diag([-1.0, -1, 1, 1]) @ grid.affine[:, [2, 1, 0, 3]]
