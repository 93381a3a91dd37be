"""Measure the PANORAMA label maps: the features of `pdac-morphology`, and those of its baseline."""

import math
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import ndimage
from scipy.spatial import KDTree

from PancreasRadiomicsLib.features.extraction import extract_case
from PancreasRadiomicsLib.features.pancreas.centerline import (
    PointCloud,
    compute_centerline,
    find_nearest_samples,
)
from PancreasRadiomicsLib.features.pancreas.morphology import get_declared_mask
from PancreasRadiomicsLib.features.preprocessing import prepare_region
from PancreasRadiomicsLib.images.case import Case, CasePhase
from PancreasRadiomicsLib.images.geometry import Array, Patch
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.modelling.folds import INDEX_NAMES
from PancreasRadiomicsLib.protocol.loading import load_protocol
from PancreasRadiomicsLib.protocol.settings import FeatureSet, PreprocessingSettings, Protocol

#: In PANORAMA, a label that a map lacks is a structure that is not visible.
ROLES = {"pancreas": 4, "lesion": [1, None], "duct": [5, None], "bile_duct": [6, None]}
TISSUE_PROVEN = ("cytology", "histopathology", "pathology")
_SHAPE_FEATURES = ("VoxelVolume", "SurfaceArea", "Sphericity", "MajorAxisLength", "Elongation", "Flatness")
_BASELINE_PROTOCOL = Protocol(
    (FeatureSet(("gland", "duct", "bile_duct"), {"shape": _SHAPE_FEATURES}),),
    preprocessing=PreprocessingSettings(spacing_mm=(1.5, 1.5, 1.5)),
)


def measure_cohort(directory: Path, jobs: int) -> pd.DataFrame:
    """Return the rows of `directory`/cases.csv with their measurements.

    These are the features, the features after `add_normal_duct` ("completed ..."), the baseline's values
    ("baseline ...") and `lesion_exposure`.
    """
    cases = pd.read_csv(directory / "cases.csv", dtype=dict.fromkeys(INDEX_NAMES, str))
    rows = Parallel(jobs)(delayed(_measure_label_map)(directory / path) for path in cases["segmentation"])
    return cases.join(pd.DataFrame(rows))


def _measure_label_map(path: Path) -> dict[str, float]:
    protocol = load_protocol("pdac-morphology")
    case = load_case(None, path, protocol, roles=ROLES)
    seed = zlib.crc32(path.name.encode())
    completed_case = Case({"": add_normal_duct(case.phases[""].to_lps_order(), seed)})
    return {
        **extract_case(case, protocol),
        **{f"completed {name}": value for name, value in extract_case(completed_case, protocol).items()},
        **_compute_baseline_features(case),
        "lesion_exposure": _compute_lesion_exposure(case.phases[""]),
    }


def add_normal_duct(phase: CasePhase, seed: int) -> CasePhase:
    """Complete the duct with a synthetic one of normal calibre, wherever along the gland none is segmented.

    The automatic labels miss most of a normal duct, so a model trained only on them would take any long duct
    for an obstructed one. Cancers and controls are treated alike, and the lesion label has no effect.
    """
    rng = np.random.default_rng(seed)
    gland = get_declared_mask(phase, "gland")
    spacing_mm = phase.grid.spacing_mm
    cells = PointCloud.from_mask(gland, spacing_mm).downsample(3)
    centerline = compute_centerline(cells, 3, min_volume_fraction=0.02)
    duct = phase.masks["duct"].take(gland.box).copy()
    duct_points = np.argwhere(duct) * spacing_mm
    nearest_samples = find_nearest_samples(duct_points, centerline)
    segmented_samples = np.unique(nearest_samples)
    # The path leaves the centreline to meet the segmented parts of the duct; without any, at random.
    if segmented_samples.size:
        knots = segmented_samples
        offsets = np.array(
            [duct_points[nearest_samples == knot].mean(axis=0) - centerline[knot] for knot in knots]
        )
    else:
        knots = np.linspace(0, len(centerline), 4)
        offsets = rng.uniform(-2, 2, (len(knots), 3))
    first, last = rng.uniform((0, 0.65), (0.25, 1.05)).clip(max=1) * (len(centerline) - 1)
    positions = np.linspace(first, last, 400)
    path = _interpolate_points(positions, np.arange(len(centerline)), centerline)
    path += _interpolate_points(positions, knots, offsets.clip(-4, 4))
    # A brush paints on the nearest slice, however thick it is.
    path[:, 0] = np.round(path[:, 0] / spacing_mm[0]) * spacing_mm[0]
    head_calibre_mm = rng.uniform(1.5, 3.5)
    radii = np.linspace(head_calibre_mm, min(head_calibre_mm, rng.uniform(1, 2.8)), len(positions)) / 2
    radii[np.isin(positions.round(), segmented_samples)] = -1
    distances, nearest = KDTree(path).query(np.argwhere(gland.array) * spacing_mm, distance_upper_bound=2)
    duct[gland.array] |= distances <= radii[nearest.clip(max=len(radii) - 1)]
    return replace(phase, masks={**phase.masks, "duct": Patch(duct, gland.start).crop_to_nonzero()})


def _interpolate_points(positions: Array, knots: Array, points: Array) -> Array:
    return np.transpose([np.interp(positions, knots, coordinates) for coordinates in points.T])


def _compute_baseline_features(case: Case) -> dict[str, float]:
    """Return six shape features and the largest inscribed radius of each region; 0 if it is not visible."""
    values = {}
    for name, value in extract_case(case, _BASELINE_PROTOCOL).items():
        value = 0.0 if math.isnan(value) else value
        values[f"baseline {name}"] = math.log1p(value) if name.endswith(("Volume", "Area")) else value
    for region in _BASELINE_PROTOCOL.regions:
        prepared = prepare_region(case.phases[""], region, _BASELINE_PROTOCOL)
        depths = ndimage.distance_transform_edt(np.pad(prepared.mask.array, 1), 1.5) if prepared else 0.0
        values[f"baseline {region} radius"] = float(np.max(depths))
    return values


def _compute_lesion_exposure(phase: CasePhase) -> float:
    """Return the fraction of the pixels around the lesion that are outside every mask; never a predictor.

    Where it is small, the automatic labels enclose the lesion, so the gland's surface was not drawn manually.
    """
    lesion = phase.masks["lesion"]
    if not lesion.array.size:
        return 0.0
    box = lesion.box.pad(1)
    interior = lesion.take(box)
    border = ndimage.binary_dilation(interior, ndimage.generate_binary_structure(2, 1)[None]) & ~interior
    is_labelled = get_declared_mask(phase, "gland").take(box) | phase.masks["bile_duct"].take(box)
    return float((~is_labelled)[border].mean())
