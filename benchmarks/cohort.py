"""Cohort runs, rows by lesion, scoring, and the start-up of one `extract` command.

python -m benchmarks.cohort [jobs] [growth] [lesions] [scoring] [startup]
"""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import SimpleITK as sitk
from sklearn.pipeline import make_pipeline

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.cohort.case_entry import CaseEntry
from PancreasRadiomicsLib.cohort.case_list import read_case_list, write_case_list
from PancreasRadiomicsLib.io.volumes.reader import open_volume
from PancreasRadiomicsLib.modelling.classifiers.forest import TunedForest
from PancreasRadiomicsLib.modelling.classifiers.logistic import TunedLogisticRegression
from PancreasRadiomicsLib.modelling.preprocessing.preprocessor import Preprocessor
from PancreasRadiomicsLib.modelling.scoring.card import ModelCard
from PancreasRadiomicsLib.modelling.serialization.export import export_pipeline

from .timing import (
    DATA,
    REAL_CT,
    REAL_MASK,
    measure_best_seconds,
    measure_interleaved,
    print_table,
    run_process,
)

type Rows = Iterator[tuple[object, ...]]

PANORAMA_ROLES = {"lesion": 1, "pancreas": 4, "duct": 5, "bile_duct": 6}


def run_command(
    command: str, cases: list[CaseEntry], protocol: str, jobs: int, out: Path
) -> tuple[float, float]:
    """Run `command` on `cases` as a new process. Return its seconds and its peak memory in MB."""
    case_list = out.with_name("cases.csv")
    write_case_list(case_list, cases)
    arguments = (command, "--cases", case_list, "--protocol", protocol, "--jobs", jobs, "--out", out)
    return run_process([sys.executable, "-m", "PancreasRadiomicsLib", *arguments], TQDM_DISABLE="1")


def benchmark_job_counts(directory: Path) -> Rows:
    case = CaseEntry("", {"image": REAL_CT, "segmentation": REAL_MASK}, {"pancreas": 1})
    run_command("stability", [replace(case, case_id="warm")], "whole-pancreas", 1, directory / "warm")
    for command, count, suffix in (("extract", 200, ".csv"), ("stability", 16, "")):
        cases = [replace(case, case_id=str(number)) for number in range(count)]
        serial_seconds, parallel_seconds = (
            run_command(command, cases, "whole-pancreas", jobs, directory / f"{command}{jobs}{suffix}")[0]
            for jobs in (1, 2)
        )
        yield (
            f"{command}, {count} copies of the real CT",
            serial_seconds,
            parallel_seconds,
            serial_seconds / parallel_seconds,
        )


def compute_extent_ml(case: CaseEntry) -> float:
    grid = open_volume(case.files["segmentation"], "segmentation").grid
    return math.prod(grid.shape) * math.prod(grid.spacing_mm) / 1000


def benchmark_cohort_sizes(directory: Path) -> Rows:
    cases = read_case_list(DATA / "panorama-masks" / "cases.csv", PANORAMA_ROLES)
    run_command("extract", cases[:20], "pdac-morphology", 1, directory / "warm.csv")
    # The peak memory is that of the largest case, so both lists hold it.
    *smaller_cases, largest_case = sorted(cases, key=compute_extent_ml)
    for subset in ([*smaller_cases[5:-10:10], largest_case], cases):
        out = directory / f"{len(subset)}.csv"
        seconds, peak_mb = run_command("extract", subset, "pdac-morphology", 2, out)
        resume_seconds = run_command("extract", subset, "pdac-morphology", 2, out)[0]
        yield len(subset), seconds, 1000 * seconds / len(subset), peak_mb, resume_seconds


def write_cyst_labels(path: Path, cyst_count: int) -> Path:
    """Write the real gland (1) with `cyst_count` spheres of 14 mm (2) along it."""
    gland = sitk.ReadImage(REAL_MASK)
    labels = sitk.GetArrayFromImage(gland)
    spacing_mm = np.array(gland.GetSpacing()[::-1])
    voxels = np.argwhere(labels)
    for column in np.linspace(*np.quantile(voxels[:, 2], (0.03, 0.97)), 5).astype(int)[:cyst_count]:
        center = voxels[voxels[:, 2] == column].mean(axis=0)
        offsets_mm = [
            (np.arange(size) - middle) * step
            for size, middle, step in zip(labels.shape, center, spacing_mm, strict=True)
        ]
        labels[sum(offset**2 for offset in np.ix_(*offsets_mm)) <= 49] = 2
    image = sitk.GetImageFromArray(labels)
    image.CopyInformation(gland)
    sitk.WriteImage(image, path, useCompression=True)
    return path


def benchmark_lesion_counts(directory: Path) -> Rows:
    paths = [write_cyst_labels(directory / f"{count}.nrrd", count) for count in (1, 5)]
    for protocol in ("ipmn-risk", "cyst-subtype", "ipmn-fukuoka-2017"):
        extract = partial(pr.extract_lesions, REAL_CT, protocol=protocol, roles={"pancreas": 1, "lesion": 2})
        assert len(extract(paths[1])) == 5
        single_seconds, multiple_seconds = measure_interleaved(
            [partial(extract, path) for path in paths], 15, cpu=True
        )
        yield protocol, single_seconds, multiple_seconds, multiple_seconds / single_seconds


def benchmark_scoring(_directory: Path) -> Rows:
    y = np.arange(300) % 2
    columns = list(pr.load_protocol("whole-pancreas").columns)[:20]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 20)) + 0.4 * y[:, None], columns=columns)
    features = table.assign(case_id=[f"c{index}" for index in range(len(table))])
    for name, classifier in (("logistic", TunedLogisticRegression()), ("forest of 500 trees", TunedForest())):
        pipeline = make_pipeline(Preprocessor(), classifier).fit(table, y)
        model = export_pipeline(pipeline, table, name=name, classes=("low", "high"), card=ModelCard("", ""))
        functions = (partial(pr.predict, features, model=model), partial(model.predict_proba, table))
        yield (
            name,
            *(1000 * measure_best_seconds(function, 1, cpu=True) / len(table) for function in functions),
        )


def benchmark_startup(directory: Path) -> Rows:
    import resource

    def measure_child_seconds(*arguments: object) -> float:
        start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        run_process([sys.executable, *arguments])
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds

    case = ("--image", REAL_CT, "--segmentation", REAL_MASK, "--segment", "pancreas=1", "--overwrite")
    for protocol in ("whole-pancreas", "pdac-morphology"):
        command = (
            "-m",
            "PancreasRadiomicsLib",
            "extract",
            *case,
            "--protocol",
            protocol,
            "--out",
            directory / "f.csv",
        )
        runs = [
            (measure_child_seconds("-c", "import numpy, SimpleITK, numba"), measure_child_seconds(*command))
            for _ in range(4)
        ]
        import_seconds, command_seconds = np.min(runs, axis=0).tolist()
        yield protocol, import_seconds, command_seconds, command_seconds / import_seconds


BENCHMARKS: dict[str, tuple[tuple[str, ...], Callable[[Path], Rows]]] = {
    "jobs": (("whole-pancreas", "One job, s", "Two jobs, s", "Speed-up"), benchmark_job_counts),
    "growth": (
        ("PANORAMA cases, two jobs", "Seconds", "ms a case", "Peak MB a process", "Run again, s"),
        benchmark_cohort_sizes,
    ),
    "lesions": (
        ("Real CT, 14 mm cysts", "One lesion, CPU s", "Five, CPU s", "Ratio"),
        benchmark_lesion_counts,
    ),
    "scoring": (
        ("20 features", "With contributions, CPU ms a case", "predict_proba, CPU ms a case"),
        benchmark_scoring,
    ),
    "startup": (
        ("One extract command", "Imports alone, CPU s", "Command, CPU s", "Ratio"),
        benchmark_startup,
    ),
}

if __name__ == "__main__":
    with TemporaryDirectory() as temp_directory:
        for benchmark_name in sys.argv[1:] or BENCHMARKS:
            header, benchmark = BENCHMARKS[benchmark_name]
            print_table(header, benchmark(Path(temp_directory)))
