"""Measure how often the plausibility checks flag PANORAMA's label maps, untouched and with planted errors.

    python -m scripts.mask_review_rates DIRECTORY [--subset held-out]

The limits were chosen on every third map (`--subset tuning`). docs/review.md reports the other two thirds.
"""

import argparse
import csv
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from scipy import ndimage

from PancreasRadiomicsLib.images.assembly import assemble_case
from PancreasRadiomicsLib.images.case_inputs import CaseInputs
from PancreasRadiomicsLib.images.geometry import Array, Grid, Patch
from PancreasRadiomicsLib.images.masks import intersect_patches, to_mask_volume
from PancreasRadiomicsLib.images.regions import build_region_mask
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.notes import MASK_REVIEW_CODES
from PancreasRadiomicsLib.protocol.settings import Protocol

PROTOCOL = Protocol.from_dict(
    {"features": [{"regions": ["gland", "lesion"], "classes": {"size": []}}], "required_roles": ["pancreas"]}
)
type Masks = Mapping[str, Patch]


def plant_errors(masks: Masks, grid: Grid, rng: np.random.Generator) -> Iterator[tuple[str, Masks]]:
    """Yield the name and the masks of each corrupted version of one case, which is in LPS order."""
    gland = build_region_mask("gland", masks, grid)
    assert gland is not None
    points_mm = np.argwhere(gland.array) * grid.spacing_mm

    def keep_voxels(selected: Array) -> Masks:
        kept = _select_voxels(gland, selected)
        return {role: intersect_patches(mask, kept) for role, mask in masks.items()}

    distances_mm = np.linalg.norm(points_mm - points_mm[rng.integers(len(points_mm))], axis=1)
    two_ml_fraction = min(2000 / math.prod(grid.spacing_mm) / len(points_mm), 1)
    yield (
        "2 mL gland",
        {"pancreas": _select_voxels(gland, distances_mm <= np.quantile(distances_mm, two_ml_fraction))},
    )
    long_axis = np.linalg.eigh(np.cov(points_mm[::10].T))[1][:, -1]
    for name, direction in zip(
        ("axial", "coronal", "sagittal", "across the long axis"), (*np.eye(3), long_axis), strict=True
    ):
        positions_mm = points_mm @ direction * rng.choice((-1, 1))
        # Half of the cuts halve the volume, and the others the length.
        middle_mm = (
            np.median(positions_mm) if rng.random() < 0.5 else (positions_mm.min() + positions_mm.max()) / 2
        )
        yield f"half a gland, {name}", keep_voxels(positions_mm <= middle_mm)
    interior = ndimage.binary_erosion(gland.array, np.ones((1, 3, 3)), iterations=int(rng.integers(1, 4)))
    yield "hollow contours", {"pancreas": Patch(gland.array & ~interior, gland.start)}
    if masks["lesion"].array.size:
        yield (
            "swapped lesion and pancreas",
            {**masks, "pancreas": masks["lesion"], "lesion": masks["pancreas"]},
        )


def _select_voxels(mask: Patch, selected: Array) -> Patch:
    array = np.zeros_like(mask.array)
    array[mask.array] = selected
    return Patch(array, mask.start)


def find_flags(masks: Masks, grid: Grid) -> set[str]:
    if not masks["pancreas"].array.size:
        return {"mask_empty"}
    volumes = {role: to_mask_volume(mask, grid) for role, mask in masks.items()}
    notes = assemble_case(CaseInputs(PROTOCOL, {}, {"": volumes})).notes
    return {note.code for note in notes if note.level == "warning" and note.code in MASK_REVIEW_CODES}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the directory of PANORAMA's cases.csv")
    parser.add_argument("--subset", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--step", type=int, default=1, help="plant errors in every STEP-th map only")
    arguments = parser.parse_args()
    with (arguments.directory / "cases.csv").open(encoding="utf-8") as file:
        rows = [
            row
            for index, row in enumerate(csv.DictReader(file))
            if (index % 3 == 0) == (arguments.subset == "tuning")
        ]
    rng = np.random.default_rng(0)
    flags: dict[str, list[set[str]]] = {}
    for index, row in enumerate(rows):
        case = load_case(
            None, arguments.directory / row["segmentation"], PROTOCOL, label_convention="panorama"
        )
        phase = (case.unselected_case or case).phases[""].to_lps_order()
        flags.setdefault("untouched", []).append(find_flags(phase.masks, phase.grid))
        for name, masks in plant_errors(phase.masks, phase.grid, rng) if index % arguments.step == 0 else ():
            flags.setdefault(name, []).append(find_flags(masks, phase.grid))
    for name, case_flags in flags.items():
        flagged_count = sum(map(bool, case_flags))
        codes = Counter(code for codes in case_flags for code in codes).most_common()
        print(
            f"{name}: {flagged_count} of {len(case_flags)} ({flagged_count / len(case_flags):.1%}) "
            f"{dict(codes)}"
        )


if __name__ == "__main__":
    main()
