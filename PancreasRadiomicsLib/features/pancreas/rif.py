"""The four radiographically inspired features (RiFs). `definitions/rif*.toml` define them."""

from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from ...images.geometry import Array
from ..sample import FeatureValues, RegionSample, compute_column_nanmeans
from . import undefined_reasons
from .rif_masks import RIF_THRESHOLDS, RifMasks, RifThreshold, compute_rif_masks, get_run_lengths


def compute_rif_features(sample: RegionSample, threshold: RifThreshold) -> FeatureValues:
    """Compute EBF, EIF, FLCCF and AWE (equations 2 to 5 of the IPMN risk paper), per slice or in 3D."""
    masks = compute_rif_masks(sample, threshold)
    region_counts, inside_counts, marked_counts, marked_inside_counts = map(
        masks.count_group_voxels, (masks.region, masks.inside, masks.marked, masks.marked_inside)
    )
    group_count = inside_counts.size
    component_sizes = masks.count_component_voxels()
    component_groups = masks.find_component_groups()
    largest_sizes = np.zeros(group_count)
    np.maximum.at(largest_sizes, component_groups, component_sizes)
    eccentricities = _compute_eccentricities(sample, masks, threshold.is_3d)
    weighted_sums = np.bincount(component_groups, component_sizes * eccentricities, group_count)
    with np.errstate(invalid="ignore"):
        boundary_counts = region_counts - inside_counts
        boundary_fractions = (marked_counts - marked_inside_counts) / boundary_counts
        inside_fractions = np.column_stack([marked_inside_counts, largest_sizes]) / inside_counts[:, None]
        mean_eccentricities = weighted_sums / np.bincount(component_groups, component_sizes, group_count)
    no_inside = undefined_reasons.NO_RIF_INTERIOR
    no_component = undefined_reasons.NO_RIF_COMPONENT if inside_counts.any() else no_inside
    no_boundary = undefined_reasons.NO_RIF_BOUNDARY
    return (
        compute_column_nanmeans(["EBF"], boundary_fractions[:, None], no_boundary, sample.texture)
        | compute_column_nanmeans(["EIF", "FLCCF"], inside_fractions, no_inside, sample.texture)
        | compute_column_nanmeans(["AWE"], mean_eccentricities[:, None], no_component, sample.texture)
    )


compute_bright_rif_features = partial(compute_rif_features, threshold=RIF_THRESHOLDS["rif"])
compute_dark_rif_features = partial(compute_rif_features, threshold=RIF_THRESHOLDS["rifdark"])
compute_printed_rif_features = partial(compute_rif_features, threshold=RIF_THRESHOLDS["rifprinted"])
compute_3d_rif_features = partial(compute_rif_features, threshold=RIF_THRESHOLDS["rif3d"])


def _compute_eccentricities(sample: RegionSample, masks: RifMasks, is_3d: bool) -> Array:
    """Return each component's eccentricity, from coordinates in pixels on a slice and in mm in 3D."""
    covariances = _compute_covariances(masks, sample.mask.shape, 3 if is_3d else 2)
    if is_3d:
        eigenvalues = np.linalg.eigvalsh(covariances * np.outer(sample.spacing_mm, sample.spacing_mm))
        return np.sqrt(1 - eigenvalues[:, 0] / eigenvalues[:, 2])
    row_variances = covariances[:, 0, 0]
    column_variances = covariances[:, 1, 1]
    eigenvalue_gaps = np.hypot(row_variances - column_variances, 2 * covariances[:, 0, 1])
    return np.sqrt(2 * eigenvalue_gaps / (row_variances + column_variances + eigenvalue_gaps))


def _compute_covariances(masks: RifMasks, shape: tuple[int, ...], axis_count: int) -> Array:
    """Return each component's covariance over the last `axis_count` axes, shape (components, axes, axes).

    A run is a solid box, whose variance along a side of length n is n^2 / 12. The result is multiplied by
    12 size^2, which makes it integer-valued, so that a symmetric component has an eccentricity of exactly 0.
    """
    labels = masks.filled_labels
    lengths = get_run_lengths(masks.filled)
    sizes = masks.count_component_voxels()
    origins = np.array(np.unravel_index(masks.first_voxels, shape), float)
    centres = (np.unravel_index(masks.filled[:, 0], shape) - origins[:, labels])[-axis_count:]
    centres[-1] += (lengths - 1) / 2
    first_moments = [np.bincount(labels, lengths * centre) for centre in centres]
    covariances = np.empty((sizes.size, axis_count, axis_count))
    for a, b in combinations_with_replacement(range(axis_count), 2):
        run_variances = (lengths**2 if a == axis_count - 1 else 1) if a == b else 0
        second_moments = np.bincount(labels, lengths * (12 * centres[a] * centres[b] + run_variances))
        covariances[:, a, b] = sizes * second_moments - 12 * first_moments[a] * first_moments[b]
        covariances[:, b, a] = covariances[:, a, b]
    return covariances
