"""PyRadiomics' two-dimensional shape features, for a region on one slice."""

import math

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage.measure import find_contours

from ...images.geometry import Array
from ...protocol.catalogue import get_feature_class
from ...results import Undefined
from ..sample import FeatureValues, RegionSample
from .shape3d import DEGENERATE_REGIONS, compute_axis_lengths_mm

_SEVERAL_SLICES = Undefined("not_applicable", "the region has more than one slice")


def compute_shape2d_features(sample: RegionSample) -> FeatureValues:
    """Compute the class `shape2D`."""
    slice_axis = sample.texture.slice_axis
    if np.count_nonzero(sample.mask.any(axis=tuple({0, 1, 2} - {slice_axis}))) > 1:
        return dict.fromkeys(get_feature_class("shape2D").features, _SEVERAL_SLICES)
    pixel_mm = np.delete(sample.spacing_mm, slice_axis)
    plane = np.asarray(sample.mask.any(axis=slice_axis), float)
    contours = [contour * pixel_mm for contour in find_contours(plane, 0.5)]
    area = abs(sum(map(_compute_signed_area, contours)))
    perimeter = sum(np.linalg.norm(np.diff(contour, axis=0), axis=1).sum() for contour in contours)
    points = np.concatenate(contours)
    major_length, minor_length, _ = compute_axis_lengths_mm(sample.layout, sample.spacing_mm)
    return {
        "MeshSurface": area,
        "PixelSurface": sample.layout.voxel_count * pixel_mm.prod(),
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / area,
        "Sphericity": 2 * math.sqrt(math.pi * area) / perimeter,
        "SphericalDisproportion": perimeter / (2 * math.sqrt(math.pi * area)),
        "MaximumDiameter": pdist(points[ConvexHull(points).vertices]).max(),
        "MajorAxisLength": major_length,
        "MinorAxisLength": minor_length,
        "Elongation": minor_length / major_length if major_length else DEGENERATE_REGIONS[0],
    }


def _compute_signed_area(contour: Array) -> float:
    """Apply the shoelace formula to a closed contour. A hole has the opposite sign."""
    return (contour[:-1, 0] * contour[1:, 1] - contour[1:, 0] * contour[:-1, 1]).sum() / 2
