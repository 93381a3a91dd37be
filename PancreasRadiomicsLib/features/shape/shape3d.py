"""The size and shape of a region."""

import math

import numpy as np

from ...images.geometry import Array, Vector
from ...results import Undefined
from ..kernels.voxel_layout import VoxelLayout
from ..sample import FeatureValues, RegionSample
from .mesh import MeshMeasurements, measure_mesh

#: By the number of principal axes along which the region extends.
DEGENERATE_REGIONS = (
    Undefined("region_too_small", "the region is a single voxel"),
    Undefined("region_too_small", "the region is a line of voxels"),
    Undefined("region_too_small", "the region lies in one plane"),
)
_DENSITY_FEATURES = tuple(
    f"{measure}Density{solid}"
    for measure in ("Volume", "Area")
    for solid in ("BoundingBox", "Ellipsoid", "ConvexHull")
)


def compute_shape_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `shape`."""
    mesh = measure_mesh(sample.layout, sample.spacing_mm)
    volume = mesh.volume_mm3
    area = mesh.area_mm2
    sphericity = (36 * math.pi * volume**2) ** (1 / 3) / area
    voxel_count = sample.layout.voxel_count
    values: dict[str, float | Undefined] = {
        "MeshVolume": volume,
        "VoxelVolume": voxel_count * math.prod(sample.spacing_mm),
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "Sphericity": sphericity,
        "Compactness1": volume / (math.sqrt(math.pi) * area**1.5),
        "Compactness2": sphericity**3,
        "SphericalDisproportion": 1 / sphericity,
        "Asphericity": 1 / sphericity - 1,
        "Maximum3DDiameter": mesh.diameter_mm,
        "Maximum2DDiameterSlice": mesh.plane_diameters_mm[0],
        "Maximum2DDiameterColumn": mesh.plane_diameters_mm[1],
        "Maximum2DDiameterRow": mesh.plane_diameters_mm[2],
    }
    lengths = compute_axis_lengths_mm(sample.layout, sample.spacing_mm)
    if sample.texture.covariance == "sample" and voxel_count > 1:
        lengths *= math.sqrt(voxel_count / (voxel_count - 1))
    undefined = DEGENERATE_REGIONS[min(int(np.count_nonzero(lengths)), 2)]
    is_defined = (lengths > 0) | (sample.texture.undefined == "pyradiomics" and lengths[0] > 0)
    for axis, name in enumerate(("MajorAxisLength", "MinorAxisLength", "LeastAxisLength")):
        values[name] = float(lengths[axis]) if is_defined[axis] else undefined
    for axis, name in ((1, "Elongation"), (2, "Flatness")):
        values[name] = float(lengths[axis] / lengths[0]) if is_defined[axis] else undefined
    if sample.is_requested("shape", *_DENSITY_FEATURES):
        values |= dict.fromkeys(_DENSITY_FEATURES, undefined)
        values |= _compute_densities(mesh, lengths)
    return values


def compute_axis_lengths_mm(layout: VoxelLayout, spacing_mm: Vector) -> Array:
    """Return 4 standard deviations of the voxel centres along each principal axis, longest first."""
    k, j, i, length = layout.spans
    centres = np.stack([k, j, i + (length - 1) / 2])
    centres -= (centres * length).sum(axis=1, keepdims=True) / layout.voxel_count
    scatter = np.einsum("an,bn->ab", centres * length, centres)
    scatter[2, 2] += (length**3 - length).sum() / 12  # The scatter within the spans.
    variances = np.linalg.eigvalsh(scatter * np.outer(spacing_mm, spacing_mm) / layout.voxel_count)[::-1]
    return 4 * np.sqrt(np.where(variances > 1e-12 * variances[0], variances, 0))


def _compute_densities(mesh: MeshMeasurements, axis_lengths_mm: Array) -> dict[str, float]:
    """Divide the volume and the area by those of simple enclosing solids."""
    from scipy.spatial import ConvexHull
    from scipy.special import elliprg

    sides = np.ptp(mesh.hull_candidates_mm, axis=0)
    hull = ConvexHull(mesh.hull_candidates_mm)
    solids = {
        "BoundingBox": (sides.prod(), 2 * (sides.prod() / sides).sum()),
        "ConvexHull": (hull.volume, hull.area),
    }
    if axis_lengths_mm.all():
        a, b, c = axis_lengths_mm / 2
        # This is the closed form of the series by which IBSI defines the ellipsoid's area.
        ellipsoid_area = 4 * np.pi * a * b * elliprg((b / a) ** 2, (c / a) ** 2, 1)
        solids["Ellipsoid"] = (4 / 3 * np.pi * a * b * c, ellipsoid_area)
    densities = {}
    for solid, (volume, area) in solids.items():
        densities[f"VolumeDensity{solid}"] = float(mesh.volume_mm3 / volume)
        densities[f"AreaDensity{solid}"] = float(mesh.area_mm2 / area)
    return densities
