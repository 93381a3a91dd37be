"""The cost of `pdac-morphology`, and how little its values and its score move on thicker slices.

python -m benchmarks.morphology [speed] [cohort] [thickness]
"""

import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from scripts.panorama import ROLES

from .timing import DATA, measure_best_seconds, print_table, run_process

DIRECTORY = DATA / "panorama-masks"
NAME = "pdac-morphology"
CASES = pd.read_csv(DIRECTORY / "cases.csv")
extract = partial(pr.extract, None, protocol=NAME, roles=ROLES)


def measure_speed() -> None:
    paths = [DIRECTORY / path for path in CASES["segmentation"][::18]]
    extract(paths[0])
    total_seconds = measure_best_seconds(lambda: [extract(path) for path in paths], 1, warm=False, cpu=True)
    rows: list[tuple[object, ...]] = [
        (f"{len(paths)} PANORAMA files, each", "", 1e3 * total_seconds / len(paths))
    ]
    typical_map = sitk.ReadImage(DIRECTORY / CASES["segmentation"][2])
    for title, factors in (("One map in memory", [1, 1, 1]), ("The same, 12 times finer", [2, 2, 3])):
        image = sitk.Expand(typical_map, factors, sitk.sitkNearestNeighbor)
        voxel_count = np.count_nonzero(sitk.GetArrayViewFromImage(image))
        rows.append((title, voxel_count, 1e3 * measure_best_seconds(partial(extract, image), 3, cpu=True)))
    print_table(["Input", "Segmented voxels", "CPU ms"], rows)


def measure_cohort() -> None:
    """Score every map from the command line, on two cores. The aim is under 180 s."""
    extract(DIRECTORY / CASES["segmentation"][0])
    argv = [sys.executable, "-m", "PancreasRadiomicsLib", "predict", "--model", NAME, "--jobs", "2"]
    argv += [f"--segment={role}={label}" for role, label in ROLES.items()]
    with tempfile.TemporaryDirectory() as directory:
        seconds, peak_mb = run_process(
            [*argv, "--cases", DIRECTORY / "cases.csv", "--out", f"{directory}/p.csv"]
        )
    print_table(["Input", "Seconds", "Peak MB a process"], [(f"{len(CASES):,} maps", seconds, peak_mb)])


def _measure_resliced(image: sitk.Image, slice_mm: float) -> list[float]:
    step = max(round(slice_mm / image.GetSpacing()[2]), 1)
    features = extract(image[:, :, step // 2 :: step])
    return [
        features["duct_original_tube_MaximumCalibre"],
        features["bile_duct_original_tube_MaximumCalibre"],
        features["gland_original_profile_UpstreamThickness"],
        pr.predict(features, model=NAME).probabilities["PDAC"],
    ]


def measure_thickness() -> None:
    thin_cases = CASES[CASES["slice_mm"] <= 1].groupby("diagnosis").head(40)
    images = [sitk.ReadImage(DIRECTORY / path) for path in thin_cases["segmentation"]]
    values = np.array([[_measure_resliced(image, slice_mm) for image in images] for slice_mm in (0, 3, 5)])
    changes = values[1:] - values[0]
    names = ("Duct calibre, mm", "Bile duct calibre, mm", "Upstream thickness, mm", "p_PDAC")
    print_table(
        [
            f"{len(images)} thin-slice maps",
            "Mean change at 3 mm",
            "at 5 mm",
            "Mean absolute at 3 mm",
            "at 5 mm",
        ],
        zip(names, *changes.mean(axis=1).tolist(), *np.abs(changes).mean(axis=1).tolist(), strict=True),
    )


if __name__ == "__main__":
    parts = {"speed": measure_speed, "cohort": measure_cohort, "thickness": measure_thickness}
    for name in sys.argv[1:] or parts:
        parts[name]()
