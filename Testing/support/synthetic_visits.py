"""Synthetic cysts of known size, placed in a CT that is moved and resliced for each visit. Points are LPS."""

import zipfile
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from PancreasRadiomicsLib.images.geometry import Grid, Volume
from PancreasRadiomicsLib.io.inputs import open_image

ROLES = {"pancreas": 1, "lesion": 2}
_FLUID_HU = 12


@dataclass(frozen=True)
class Cyst:
    """A union of ellipsoids. Each lobe is (centre, 3 x 3 matrix of semi-axes), in units of `diameter_mm`."""

    centre_mm: tuple
    diameter_mm: float
    lobes: list = field(default_factory=lambda: [(np.zeros(3), np.eye(3) / 2)])

    def grow(self, growth_mm):
        return replace(self, diameter_mm=self.diameter_mm + growth_mm)

    def grow_lobe(self, growth_mm):
        """Return the cyst in which only the second lobe has grown, outward."""
        centre, axes = self.lobes[1]
        step = growth_mm / self.diameter_mm / 2
        lobe = (centre + step * centre / np.linalg.norm(centre), axes + step * np.eye(3))
        return replace(self, lobes=[self.lobes[0], lobe, *self.lobes[2:]])

    def stretch(self, growth_mm, direction):
        """Return the cyst stretched along one unit vector, so that a sphere would grow by `growth_mm`."""
        matrix = np.eye(3) + np.outer(direction, direction) * growth_mm / self.diameter_mm
        return replace(self, lobes=[(centre @ matrix, axes @ matrix) for centre, axes in self.lobes])

    def compute_longest_diameter(self):
        """Return the greatest width over 5,000 directions, from the lobes' support functions."""
        directions = Rotation.random(5000, rng=np.random.default_rng(0)).apply([1, 0, 0])
        offsets = np.array([directions @ centre for centre, _ in self.lobes])
        radii = np.array([np.linalg.norm(directions @ axes.T, axis=1) for _, axes in self.lobes])
        return self.diameter_mm * ((radii + offsets).max(axis=0) + (radii - offsets).max(axis=0)).max()

    def contains(self, points_mm):
        points = (points_mm - self.centre_mm) / self.diameter_mm
        radii = [
            np.linalg.norm((points - centre) @ np.linalg.inv(axes), axis=-1) for centre, axes in self.lobes
        ]
        return np.min(radii, axis=0) <= 1


def sample_lobes(rng, shape):
    """Return the lobes of a "sphere", an "ellipsoid" or a "lobulated" cyst whose longest diameter is 1."""
    if shape == "sphere":
        return [(np.zeros(3), np.eye(3) / 2)]
    if shape == "ellipsoid":
        return [
            (np.zeros(3), np.diag([0.5, *rng.uniform(0.33, 0.48, 2)]) @ Rotation.random(rng=rng).as_matrix())
        ]
    spheres = [(np.zeros(3), 0.35)]
    spheres += [(Rotation.random(rng=rng).apply([0.25, 0, 0]), rng.uniform(0.2, 0.33)) for _ in range(4)]
    pairs = combinations_with_replacement(spheres, 2)
    diameter = max(np.linalg.norm(first[0] - second[0]) + first[1] + second[1] for first, second in pairs)
    return [(centre / diameter, np.eye(3) * radius / diameter) for centre, radius in spheres]


def sample_cysts(rng, region, count, shape, max_growth_mm=5):
    """Place up to `count` cysts of 8 to 25 mm in the mask `region`, so that they stay apart as they grow."""
    indices = np.argwhere(sitk.GetArrayViewFromImage(region))[:, ::-1]
    cysts = []
    for index in rng.choice(indices, 50 * count):
        cyst = Cyst(
            region.TransformIndexToPhysicalPoint(index.tolist()), rng.uniform(8, 25), sample_lobes(rng, shape)
        )
        gaps_mm = [
            np.linalg.norm(np.subtract(cyst.centre_mm, neighbour.centre_mm))
            - 0.6 * (cyst.diameter_mm + neighbour.diameter_mm)
            for neighbour in cysts
        ]
        if len(cysts) < count and min(gaps_mm, default=np.inf) > max_growth_mm + 4:
            cysts.append(cyst)
    return cysts


def sample_motion(rng, centre_mm, max_shift_mm=150, max_degrees=6):
    """Return a rigid transform that maps a later visit's positions to those of the original CT."""
    rotation = sitk.Euler3DTransform(centre_mm, *np.radians(rng.uniform(-max_degrees, max_degrees, 3)))
    rotation.SetTranslation(rng.uniform(-max_shift_mm, max_shift_mm, 3))
    return rotation.GetInverse()


def render_visit(image, gland, cysts, *, motion=None, pixel_mm=0.8, slice_mm=2.5, rng=None):
    """Return the CT and the label map of a visit. With no `gland`, the pancreas is not labelled."""
    rng = rng or np.random.default_rng(0)
    motion = motion or sitk.Euler3DTransform()
    spacing = np.array([pixel_mm, pixel_mm, slice_mm], float)
    extent_mm = np.multiply(image.GetSize(), image.GetSpacing())
    centre_mm = motion.GetInverse().TransformPoint(get_centre(image))
    origin = centre_mm - extent_mm / 2 + rng.random(3) * spacing
    grid = {
        "size": (extent_mm // spacing).astype(int).tolist(),
        "outputOrigin": origin,
        "outputSpacing": spacing,
    }
    grid |= {"transform": motion, "outputDirection": np.eye(3).ravel()}
    resampled = sitk.Resample(image, interpolator=sitk.sitkLinear, defaultPixelValue=-100, **grid)
    values = sitk.GetArrayFromImage(resampled).astype(np.float32)
    labels = np.zeros(values.shape, np.uint8)
    if gland is not None:
        labels[:] = (
            sitk.GetArrayFromImage(sitk.Resample(gland, interpolator=sitk.sitkNearestNeighbor, **grid)) > 0
        )
    rotation = np.reshape(motion.GetMatrix(), (3, 3))
    for cyst in cysts:
        visit_centre_mm = np.array(motion.GetInverse().TransformPoint(cyst.centre_mm))
        start = np.maximum((visit_centre_mm - 0.7 * cyst.diameter_mm - origin) // spacing, 0).astype(int)
        stop = np.minimum(
            (visit_centre_mm + 0.7 * cyst.diameter_mm - origin) // spacing + 2, grid["size"]
        ).astype(int)
        box = tuple(map(slice, start[::-1], stop[::-1]))
        points_mm = np.moveaxis(np.mgrid[box][::-1], 0, -1) * spacing + origin
        is_cyst = cyst.contains((points_mm - visit_centre_mm) @ rotation.T + cyst.centre_mm)
        values[box] += ndimage.gaussian_filter(is_cyst * 1.0, (0, 0.7, 0.7)) * (_FLUID_HU - values[box])
        labels[box][is_cyst] = ROLES["lesion"]
    values += 8 * rng.standard_normal(values.shape, np.float32)
    images = [sitk.GetImageFromArray(array) for array in (values.astype(np.int16), labels)]
    for result in images:
        result.CopyInformation(resampled)
    return images


def render_mask(cyst, rng, *, pixel_mm, slice_mm, contour_sd_mm=None):
    """Return a cyst's mask alone, rotated by up to 6 degrees about each axis, on a randomly shifted grid.

    With `contour_sd_mm`, a voxel is included if most of its thickness is in the cyst, and each contour
    is displaced by a smooth random field with that standard deviation along each axis.
    """
    spacing = np.array([slice_mm, pixel_mm, pixel_mm], float)
    shape = np.ceil(1.5 * cyst.compute_longest_diameter() / spacing).astype(int) + 2
    origin_mm = -((shape / 2 + rng.random(3) - 0.5) * spacing)[::-1]
    grid = Grid(tuple(shape.tolist()), tuple(spacing.tolist()), tuple(origin_mm.tolist()))
    points_mm = grid.to_patient(np.moveaxis(np.indices(shape), 0, -1))
    rotation = Rotation.from_rotvec(np.radians(rng.uniform(-6, 6, 3))).as_matrix()
    depths_mm = [0]
    if contour_sd_mm is not None:
        depths_mm = slice_mm * np.linspace(-0.4, 0.4, 5)
        noise = ndimage.gaussian_filter(rng.normal(size=(*shape, 2)), 3 / pixel_mm, mode="wrap", axes=(1, 2))
        points_mm[..., :2] += noise * contour_sd_mm / noise.std()
    layers = [
        cyst.contains((points_mm + np.array([0, 0, depth_mm])) @ rotation + cyst.centre_mm)
        for depth_mm in depths_mm
    ]
    return Volume(np.mean(layers, axis=0) > 0.5, grid)


def read_real_study(data_directory, name, temp_directory):
    """Return the arterial pass of the real "baseline" or "follow-up" study as a `Volume`."""
    with zipfile.ZipFile(data_directory / "multiphase-follow-up" / f"{name}.zip") as archive:
        archive.extractall(temp_directory)
    source = open_image(Path(temp_directory) / name, "image", "4:1")
    return Volume(source.read(source.grid.box).array, source.grid)


def get_centre(image):
    return image.TransformContinuousIndexToPhysicalPoint([(size - 1) / 2 for size in image.GetSize()])
