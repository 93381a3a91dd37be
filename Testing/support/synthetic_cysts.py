"""Synthetic cysts placed in real CTs, with their exact masks."""

import zipfile
from dataclasses import dataclass

import numpy as np
import pydicom
import SimpleITK as sitk
from scipy import ndimage, special
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from PancreasRadiomicsLib.images.geometry import Grid, Volume
from PancreasRadiomicsLib.images.sitk_conversion import convert_from_sitk
from PancreasRadiomicsLib.io.inputs import open_image

from .shared_data import DATA, REAL_CT, REAL_MASK

KINDS = ("plain", "lobulated", "septated", "nodule", "complex")
#: Model-placed LPS points in the pancreas of the two CTs that have no pancreas mask.
PLANNING_CT_SITES_MM = [(-18, 62, 299), (-8, 55, 299), (-15, 65, 293), (42, 66, 326)]
LIVER_CT_SITES_MM = [(-22, -29, -210), (-15, -35, -200), (-25, -25, -218)]


@dataclass
class SyntheticCyst:
    image: Volume
    mask: np.ndarray
    nodule_mask: np.ndarray
    seed_mm: np.ndarray
    kind: str
    diameter_mm: float
    wall_mm: float


def read_zipped_series(archive_path, member_prefix, temp_directory):
    with zipfile.ZipFile(archive_path) as archive:
        archive.extractall(
            temp_directory, [name for name in archive.namelist() if name.startswith(member_prefix)]
        )
    return temp_directory / member_prefix


def read_volume(path, series=None):
    source = open_image(path, series=series)
    return Volume(source.read(source.grid.box).array, source.grid)


def load_nih_ct():
    """Return the NIH CT, and the positions of the voxels of its pancreas."""
    mask = convert_from_sitk(sitk.ReadImage(REAL_MASK))
    return read_volume(REAL_CT), mask.grid.to_patient(np.argwhere(mask.array))


def load_planning_ct(temp_directory):
    """Return the planning CT of a pancreatic cancer, and some positions in its pancreas."""
    directory = read_zipped_series(DATA / "pancreatic-cancer-ct" / "dicom.zip", "ct", temp_directory)
    return read_volume(directory), np.array(PLANNING_CT_SITES_MM, float)


def load_liver_ct(temp_directory):
    """Return the venous pass of the multiphase study, and some positions in its pancreatic head."""
    archive_path = DATA / "multiphase-follow-up" / "baseline.zip"
    directory = read_zipped_series(archive_path, "baseline/series-4", temp_directory)
    series_uid = pydicom.dcmread(next(directory.iterdir()), stop_before_pixels=True).SeriesInstanceUID
    return read_volume(directory, f"{series_uid}:2"), np.array(LIVER_CT_SITES_MM, float)


def make_direction(rng):
    direction = rng.normal(size=3)
    return direction / np.linalg.norm(direction)


def compute_shape_distance(positions, radius_mm, is_lobulated, rng):
    """Return the approximate signed distance to a randomly rotated ellipsoid, with 2 to 5 lobules or none."""
    body_radius_mm = radius_mm * (0.8 if is_lobulated else 1.0)
    semi_axes = body_radius_mm * np.array([1.0, *rng.uniform(0.7, 1.0, 2)], np.float32)
    scaled = positions @ Rotation.random(rng=rng).as_matrix().astype(np.float32) / semi_axes
    norm = np.linalg.norm(scaled, axis=-1) + 1e-6
    distance = norm * (norm - 1) / (np.linalg.norm(scaled / semi_axes, axis=-1) + 1e-6)
    for _ in range(rng.integers(2, 6) * is_lobulated):
        lobule_radius_mm = radius_mm * rng.uniform(0.35, 0.55)
        center = (make_direction(rng) * (radius_mm - lobule_radius_mm)).astype(np.float32)
        distance = np.minimum(distance, np.linalg.norm(positions - center, axis=-1) - lobule_radius_mm)
    return distance


def make_synthetic_cyst(ct, sites_mm, seed, *, kind=None, diameter_mm=None, slice_mm=None):
    """Place a random cyst at one of `sites_mm` in `ct`, and reconstruct the crop on slices of `slice_mm`.

    The cyst has fluid of 0 to 25 HU, a wall of up to 2 mm (none in a third), septa of 1 to 2 mm and a mural
    nodule of 60 to 120 HU, a blur of 0.4 to 0.8 mm and noise of 8 to 20 HU. The seed is any of its voxels.
    """
    rng = np.random.default_rng([seed, 14])
    kind = kind or KINDS[seed % len(KINDS)]
    diameter_mm = diameter_mm or float(np.exp(rng.uniform(np.log(8), np.log(60))))
    slice_mm = slice_mm or float(rng.choice([1.0, 1.5, 2.0, 2.5, 3.0, 5.0]))
    center_mm = sites_mm[rng.integers(len(sites_mm))] + rng.uniform(-2, 2, 3)
    pixel_mm = ct.grid.spacing_mm[1]
    spacing_mm = np.array([slice_mm, pixel_mm, pixel_mm])
    shape = np.ceil((diameter_mm + 60) / spacing_mm).astype(int)
    origin_mm = center_mm - ((shape - 1) * spacing_mm / 2)[::-1]
    grid = Grid(tuple(shape.tolist()), tuple(spacing_mm.tolist()), tuple(origin_mm.tolist()))
    to_ct_index = np.linalg.inv(ct.grid.affine) @ grid.affine
    slice_weight = max(round(slice_mm / ct.grid.spacing_mm[0]), 1)
    background = (
        ndimage.uniform_filter1d(ct.array, slice_weight, 0, np.float32) if slice_weight > 1 else ct.array
    )
    voxels = ndimage.affine_transform(
        background, to_ct_index, output_shape=shape, output=np.float32, order=1, mode="nearest"
    )

    # The cyst is rendered on thin subslices of a central box, then averaged to the slice thickness.
    margins = (25 / spacing_mm).astype(int)
    box = tuple(slice(margin, size - margin) for margin, size in zip(margins, shape, strict=True))
    subslice_count = int(np.ceil(slice_mm / 0.8))
    indices = [np.arange(size)[part] - (size - 1) / 2 for size, part in zip(shape, box, strict=True)]
    indices[0] = (indices[0][:, None] + (np.arange(subslice_count) + 0.5) / subslice_count - 0.5).ravel()
    axes_mm = [(index * step).astype(np.float32) for index, step in zip(indices, spacing_mm, strict=True)]
    positions = np.stack(np.meshgrid(*axes_mm, indexing="ij"), -1)
    radius_mm = diameter_mm / 2
    distance = compute_shape_distance(positions, radius_mm, kind in ("lobulated", "complex"), rng)
    wall_mm = min(rng.uniform(0.7, 2.0), diameter_mm / 10) * (rng.random() > 1 / 3)
    blur_mm = rng.uniform(0.4, 0.8)

    def compute_occupancy(signed_distance):
        return special.ndtr(-signed_distance / blur_mm)

    def average_subslices(array):
        return array.reshape(-1, subslice_count, *array.shape[1:]).mean(1)

    fluid_fraction = compute_occupancy(distance + wall_mm)
    for _ in range(rng.integers(1, 4) * (kind in ("septated", "complex")) * (diameter_mm > 12)):
        plane_distance = (
            positions @ make_direction(rng).astype(np.float32) - rng.uniform(-0.5, 0.5) * radius_mm
        )
        half_width_mm = rng.uniform(0.5, 1.0)
        septum = compute_occupancy(plane_distance - half_width_mm) - compute_occupancy(
            plane_distance + half_width_mm
        )
        fluid_fraction *= 1 - septum
    nodule_distance = np.full_like(distance, 1e3)
    if kind in ("nodule", "complex"):
        nodule_radius_mm = min(rng.uniform(0.2, 0.35) * radius_mm, 7.0)
        candidates = positions[np.abs(distance + wall_mm + 0.6 * nodule_radius_mm) < 0.3]
        nodule_center = candidates[rng.integers(len(candidates))]
        nodule_distance = np.maximum(
            np.linalg.norm(positions - nodule_center, axis=-1) - nodule_radius_mm, distance
        )
        fluid_fraction *= 1 - compute_occupancy(
            np.linalg.norm(positions - nodule_center, axis=-1) - nodule_radius_mm
        )

    cyst_fraction = average_subslices(compute_occupancy(distance))
    fluid_fraction = average_subslices(fluid_fraction)
    noise = ndimage.gaussian_filter(rng.normal(size=cyst_fraction.shape), (0, 0.6, 0.6))
    noise *= rng.uniform(8, 20) / noise.std()
    tissue = fluid_fraction * rng.uniform(0, 25) + (cyst_fraction - fluid_fraction) * rng.uniform(60, 120)
    voxels[box] = voxels[box] * (1 - cyst_fraction) + tissue + noise * np.sqrt(cyst_fraction)
    mask = np.zeros(grid.shape, bool)
    mask[box] = average_subslices(distance < 0) >= 0.5
    nodule_mask = np.zeros(grid.shape, bool)
    nodule_mask[box] = average_subslices(nodule_distance < 0) >= 0.5
    mask_indices = np.argwhere(mask)
    seed_mm = grid.to_patient(mask_indices[rng.integers(len(mask_indices))])
    image = Volume(np.round(voxels).astype(np.int16), grid)
    return SyntheticCyst(image, mask, nodule_mask, seed_mm, kind, diameter_mm, wall_mm)


def compute_dice(first_mask, second_mask):
    return 2 * (first_mask & second_mask).sum() / (first_mask.sum() + second_mask.sum())


def compute_diameter(mask, grid):
    """Return the largest distance in millimetres between the centres of two voxels of `mask`."""
    points_mm = np.argwhere(mask & ~ndimage.binary_erosion(mask)) * grid.spacing_mm
    if len(points_mm) > 500:
        points_mm = points_mm[ConvexHull(points_mm, qhull_options="QJ").vertices]
    return float(pdist(points_mm).max(initial=0))
