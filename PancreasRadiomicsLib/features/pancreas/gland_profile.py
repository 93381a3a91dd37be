"""The gland's profile from head to tail: thickness, duct calibre, and signs of duct obstruction."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_closing

from ...images.case import CasePhase
from ...images.geometry import Array
from ...protocol.catalogue import get_feature_class
from ..sample import FeatureValues
from . import undefined_reasons
from .calibre import CalibreProfile, compute_calibre_profile
from .centerline import STEP_MM, PointCloud, compute_centerline, find_nearest_samples
from .morphology import get_declared_mask

_CELL_MM = 3.0
_SMOOTHING_MM = 4.0
#: Components with less than this fraction of the largest one's volume do not affect the centerline.
_MIN_COMPONENT_FRACTION = 0.02
_MIN_LENGTH_MM = 20.0
#: The ranges of head, body and tail, as fractions of the length from the head's end.
_HEAD = (0.05, 0.35)
_BODY = (0.35, 0.7)
_TAIL = (0.7, 0.95)
#: The length at the tip of the tail in which a normal duct is too thin to be visible.
_TIP_MM = 40.0
#: A duct of this calibre counts as fully visible, and a thinner one in proportion.
_VISIBLE_CALIBRE_MM = 2.0
#: A smaller step in calibre is not a cut-off, and "upstream" then means the body and tail.
_MIN_STEP_MM = 0.5
#: The weight of a sample in DilatedLength rises from 0 to 1 over this range, so that the feature is
#: continuous.
_DILATION_RANGE_MM = (3.0, 4.0)
#: The length downstream of a cut-off in which an obstructing mass would lie.
_MASS_MM = 24.0


@dataclass(frozen=True, eq=False)
class _GlandModel:
    """The gland's cells, its centerline, each cell's nearest sample, and the thickness at each sample."""

    cells: PointCloud
    centerline: Array
    nearest_samples: Array
    thickness_mm: Array


def compute_profile_features(case_phase: CasePhase, region: str) -> FeatureValues:
    """Measure the gland along its centerline. No value depends on which voxels are labelled lesion."""
    mask = get_declared_mask(case_phase, region)
    spacing_mm = case_phase.grid.spacing_mm
    feature_names = get_feature_class("profile").features
    if not mask.array.size:
        return dict.fromkeys(feature_names, undefined_reasons.EMPTY_REGION)
    cells = PointCloud.from_mask(mask, spacing_mm).downsample(_CELL_MM)
    centerline = compute_centerline(cells, _CELL_MM, _MIN_COMPONENT_FRACTION)
    if len(centerline) * STEP_MM < _MIN_LENGTH_MM:
        return dict.fromkeys(feature_names, undefined_reasons.GLAND_TOO_SHORT)
    nearest_samples = find_nearest_samples(cells.points_mm, centerline)
    areas = np.bincount(nearest_samples, cells.volumes_mm3, len(centerline)) / STEP_MM
    thickness_mm = np.sqrt(4 / np.pi * gaussian_filter1d(areas, _SMOOTHING_MM / STEP_MM, mode="nearest"))

    values = {
        "Length": (len(centerline) - 1) * STEP_MM,
        "Chord": float(np.linalg.norm(centerline[-1] - centerline[0])),
        "HeadThickness": _average_over_range(thickness_mm, _HEAD),
        "BodyThickness": _average_over_range(thickness_mm, _BODY),
        "TailThickness": _average_over_range(thickness_mm, _TAIL),
        "MaximumThickness": thickness_mm.max(),
    }
    if "duct" in case_phase.masks:
        duct_mask = get_declared_mask(case_phase, "duct")
        duct = compute_calibre_profile(duct_mask, spacing_mm)
        offset_mm = np.subtract(duct_mask.start, mask.start) * spacing_mm
        gland = _GlandModel(cells, centerline, nearest_samples, thickness_mm)
        values |= _compute_duct_features(gland, CalibreProfile(duct.points_mm + offset_mm, duct.calibres_mm))
    return {name: values.get(name, undefined_reasons.DUCT_NOT_SEGMENTED) for name in feature_names}


def _average_over_range(values: Array, fractions: tuple[float, float]) -> float:
    """Average `values` between two fractions of their length. Samples at the limits count in proportion."""
    totals = np.interp(np.multiply(fractions, len(values)), range(len(values) + 1), np.cumsum([0, *values]))
    return float((totals[1] - totals[0]) / ((fractions[1] - fractions[0]) * len(values)))


def _find_cut_off(calibres: Array) -> tuple[int, float, float]:
    """Return the sample that maximises the mean calibre upstream minus downstream, and those two means.

    Both sides have a minimum length, or a few voxels of duct at the tip of the tail would be a cut-off.
    """
    sample_count = len(calibres)
    candidates = np.arange(max(sample_count // 10, 1), sample_count - 4)
    downstream_sums = np.cumsum(calibres)[candidates - 1]
    upstream = (calibres.sum() - downstream_sums) / np.maximum(sample_count - candidates, 8)
    downstream = downstream_sums / candidates
    best = np.argmax(upstream - downstream)
    has_cut_off = upstream[best] - downstream[best] >= _MIN_STEP_MM
    cut_index = candidates[best] if has_cut_off else round(_HEAD[1] * sample_count)
    return cut_index, upstream[best], downstream[best]


def _compute_duct_features(gland: _GlandModel, duct: CalibreProfile) -> dict[str, float]:
    calibres = np.zeros(len(gland.centerline))
    np.maximum.at(calibres, find_nearest_samples(duct.points_mm, gland.centerline), duct.calibres_mm)
    # On the inner side of a bend, some of the gland's samples are nearest to no sample of the duct.
    calibres = grey_closing(calibres, 3)
    visibility = np.minimum(calibres / _VISIBLE_CALIBRE_MM, 1)
    tissue_mm = np.sqrt(np.maximum(gland.thickness_mm**2 - calibres**2, 0))
    cut_index, upstream_calibre, downstream_calibre = _find_cut_off(calibres)
    step_mm = max(upstream_calibre - downstream_calibre, 0.0)
    upstream_mean = tissue_mm[cut_index:].mean()
    downstream_mean = tissue_mm[:cut_index].mean()
    upstream_median = np.median(tissue_mm[cut_index:])
    mass_mm = tissue_mm[max(cut_index - round(_MASS_MM / STEP_MM), 0) : cut_index + 1].max()
    duct_to_gland = calibres / np.maximum(gland.thickness_mm, calibres + 1e-9)
    return {
        "HeadCalibre": _average_over_range(calibres, _HEAD),
        "BodyCalibre": _average_over_range(calibres, _BODY),
        "TailCalibre": _average_over_range(calibres, _TAIL),
        "DilatedLength": np.interp(calibres, _DILATION_RANGE_MM, (0, STEP_MM)).sum(),
        "DuctToGland": _average_over_range(duct_to_gland, (_BODY[0], _TAIL[1])),
        "TipDuctShare": visibility[-round(_TIP_MM / STEP_MM) :].mean(),
        "CutOffStep": step_mm,
        "CutOff": step_mm / (upstream_calibre + downstream_calibre + _VISIBLE_CALIBRE_MM),
        "CutOffPosition": cut_index / len(calibres),
        "UpstreamDuctShare": visibility[cut_index:].mean(),
        "UpstreamThickness": float(upstream_median),
        "Atrophy": (downstream_mean - upstream_mean) / max(downstream_mean + upstream_mean, 1e-9),
        "Bulge": np.log((mass_mm + 1) / (upstream_median + 1)),
        "HeadBeyondDuct": _compute_head_beyond_duct(gland, duct),
    }


def _compute_head_beyond_duct(gland: _GlandModel, duct: CalibreProfile) -> float:
    """Return the fraction of the head's volume that lies beyond the duct's end.

    The direction is taken from the centerline, not from the grid, because some label maps are stored
    inverted.
    """
    neck_index = _HEAD[1] * len(gland.centerline)
    is_head = gland.nearest_samples < neck_index
    direction = gland.centerline[0] - gland.centerline[round(neck_index)]
    duct_end = (duct.points_mm @ direction).max(initial=-np.inf)
    is_beyond = gland.cells.points_mm[is_head] @ direction > duct_end
    volumes = gland.cells.volumes_mm3[is_head]
    return float(is_beyond @ volumes / max(volumes.sum(), 1e-9))
