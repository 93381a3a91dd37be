"""Synthetic data for the panel's tutorial: two cohorts with clinical tables, and one patient's two visits."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..files import PathLike
from ..images.phantoms import make_phantom, write_phantom
from ..io.tables.table import write_csv
from ..results import ProgressCallback
from .synthetic_data import is_high_risk, mark_synthetic, write_phantoms_in_background

#: The seed of each phantom, which is also its case number.
COHORT_SEEDS = {"hospital-a": range(1, 41), "hospital-b": range(101, 121)}
#: The cyst's diameter at each visit, by the scan date.
VISIT_DIAMETERS_MM = {"2023-03-01": 22.0, "2024-03-01": 26.0}


def write_tutorial_data(
    output_directory: PathLike, progress: ProgressCallback | None = None
) -> tuple[Path, Path]:
    """Write the tutorial's phantoms into a new or empty directory. Return the two cohorts' directories."""
    directory = Path(output_directory)
    if directory.is_file() or (directory.is_dir() and any(directory.iterdir())):
        raise InputError(
            f"{directory} exists and is not an empty directory",
            code="output_exists",
            remedy="choose a new directory",
            parameter="output_directory",
            value=directory,
        )
    mark_synthetic(directory)
    case_directories = {
        seed: directory / name / _format_case_id(seed)
        for name, seeds in COHORT_SEEDS.items()
        for seed in seeds
    }
    with write_phantoms_in_background(case_directories) as phantom_paths:
        for completed_count, case_directory in enumerate(case_directories.values()):
            if progress:
                progress(completed_count, len(case_directories), case_directory.parent.name)
            next(phantom_paths)
    for name, seeds in COHORT_SEEDS.items():
        rows = [_make_clinical_row(seed) for seed in seeds]
        write_csv(directory / f"{name}.csv", ["Case ID", "Age", "Sex", "Pathology"], rows)
    _write_visits(directory / "follow-up")
    training_name, validation_name = COHORT_SEEDS
    return directory / training_name, directory / validation_name


def _format_case_id(seed: int) -> str:
    return f"P{seed:03}"


def _make_clinical_row(seed: int) -> list[str]:
    high_risk = is_high_risk(seed)
    rng = np.random.default_rng([seed, 2])
    age = round(rng.normal(68 if high_risk else 63, 9))
    sex = str(rng.choice(["F", "M"]))
    return [_format_case_id(seed), str(age), sex, "high risk" if high_risk else "low risk"]


def _write_visits(directory: Path) -> None:
    for scan_date, diameter_mm in VISIT_DIAMETERS_MM.items():
        phantom = make_phantom(0, phases=["venous"], lesion_mm=diameter_mm, nodule_mm=0)
        paths = write_phantom(phantom, directory)
        paths["venous"].rename(directory / f"venous-{scan_date}.nrrd")
        paths["segmentation"].rename(directory / f"segmentation-{scan_date}.seg.nrrd")
