"""Small synthetic cohorts, and scripted jobs that fail on purpose, for testing cohort runs."""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from PancreasRadiomicsLib.cohort.case_entry import CaseEntry
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.protocol.settings import Protocol

ROOT = Path(__file__).resolve().parents[2]
ROLES = {"lesion": 1}


def make_small_protocol(*perturbations, **extra_settings):
    """Return a fast protocol of four lesion features."""
    classes = {"shape": ["VoxelVolume"], "firstorder": ["Mean", "Variance", "Entropy"]}
    features = [{"regions": ["lesion"], "classes": classes}]
    settings = {"required_roles": ["lesion"], "features": features, "perturbations": list(perturbations)}
    return Protocol.from_dict(settings | extra_settings)


def make_lesion_images(seed, radius=None, shape=(16, 64, 64)):
    """Return a textured CT and the mask of an asymmetric lesion, with a size and intensity set by `seed`."""
    rng = np.random.default_rng(seed)
    k, j, i = np.indices(shape) - np.reshape(shape, (3, 1, 1, 1)) // 2
    radius = radius or rng.uniform(6, 14)
    mask = (2.5 * k) ** 2 + (1.3 * j) ** 2 + (i + 0.3 * j) ** 2 <= radius**2
    texture = ndimage.gaussian_filter(rng.normal(0, rng.uniform(40, 120), shape), 0.7)
    values = np.where(mask, rng.uniform(0, 50), 120) + texture
    images = [sitk.GetImageFromArray(array) for array in (values.astype(np.int16), mask.astype(np.uint8))]
    for image in images:
        image.SetSpacing((0.8, 0.8, 2.0))
    return images


def write_cohort(directory, count):
    """Write the cases 001, 002, ..., and return the path of their case list."""
    directory.mkdir(parents=True, exist_ok=True)
    lines = ["case_id,image,segmentation,segment_lesion"]
    for number in range(1, count + 1):
        for image, suffix in zip(make_lesion_images(number), ("ct", "seg"), strict=True):
            sitk.WriteImage(image, directory / f"{number}_{suffix}.nrrd")
        lines.append(f"{number:03d},{number}_ct.nrrd,{number}_seg.nrrd,1")
    (directory / "cases.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return directory / "cases.csv"


def read_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def start_python(*arguments, **popen_options):
    """Start Python with the checkout and these helpers on its path."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "Testing")])}
    return subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, **popen_options)


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.01)


def write_scripted_cases(directory, actions):
    """Write a case for each of `actions`, for `run_scripted_case`."""
    entries = []
    for index, action in enumerate(actions):
        case_directory = directory / str(index)
        case_directory.mkdir(exist_ok=True)
        (case_directory / "action.txt").write_text(action, encoding="utf-8")
        entries.append(CaseEntry(str(index), {"segmentation": case_directory}))
    return entries


def read_worker_pids(entry):
    """Return the ID of the process of each attempt at a scripted case."""
    log_path = entry.files["segmentation"].with_suffix(".log")
    return [int(line) for line in log_path.read_text(encoding="utf-8").split()] if log_path.exists() else []


def run_scripted_case(entry):
    """Log the attempt, and perform the action in the case's file."""
    path = entry.files["segmentation"]
    action = (path / "action.txt").read_text(encoding="utf-8")
    is_first_attempt = not read_worker_pids(entry)
    with path.with_suffix(".log").open("a", encoding="utf-8") as log:
        log.write(f"{os.getpid()}\n")
    if action == "die" or (action == "die once" and is_first_attempt):
        os._exit(9)
    if action == "hang" or (action == "hang once" and is_first_attempt):
        time.sleep(600)
    if action == "exhaust":
        np.ones(2**60, np.uint8)
    if action == "reject":
        raise InputError("Rejected", code="scripted", remedy="as scripted")
    if action == "crash":
        raise RuntimeError(f"a bug whose message quotes {path}")
    print("output that must not reach the response pipe")
    return {"action": action}
