"""Input past a limit is rejected with an error that names it, by a process that may use only 2 GB."""

import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from PancreasRadiomicsLib.images.geometry import Grid
from support.cases_in_memory import make_ct_array, make_sphere_mask, write_volume
from support.dicom_writing import make_ct_slices, make_rtstruct, write_dataset, write_series
from support.shared_data import ROOT

#: Runs each command line of a JSON mapping, and prints the mapping of their exit statuses and stderr.
CAPPED_RUNNER = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
from PancreasRadiomicsLib.commands.main import main
results = {}
for name, argv in json.loads(sys.argv[1]).items():
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        results[name] = (main(argv), stderr.getvalue())
print(json.dumps(results))
"""
#: Every thread reserves address space, which counts towards the cap.
SINGLE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux"),
]


def write_header_only(path, sizes):
    header = f"NRRD0004\ntype: double\ndimension: 3\nsizes: {sizes}\nencoding: gzip\nendian: little\n\n"
    path.write_bytes(header.encode() + gzip.compress(bytes(1000)))


def write_sparse_file(path):
    with path.open("wb") as file:
        file.write(b"NRRD")
        file.truncate(2**32)


def write_distant_slices(path):
    slices = make_ct_slices(make_ct_array()[:3], Grid((3, 41, 45), (0.5, 1, 1)))
    slices[2].ImagePositionPatient[2] = 900_000
    write_series(path, slices)


def write_wide_contour(path):
    square = np.add(np.array([[-9, -9, 0], [9, -9, 0], [9, 9, 0], [-9, 9, 0]]) * 1e5, (0, 0, -280))
    write_dataset(path, make_rtstruct({"Pancreas": [square]}))


#: For each file name: the flag that takes the file, its writer, and a part of the expected message.
INPUTS = {
    "voxels.nrrd": ("image", lambda path: write_header_only(path, "2000 2000 2000"), "1,000,000,000"),
    "absent-voxels.nrrd": (
        "segmentation",
        lambda path: write_header_only(path, "1000 1000 900"),
        "truncated",
    ),
    "header.nrrd": ("image", write_sparse_file, "8,000,000 bytes"),
    "slices": ("image", write_distant_slices, "8,192"),
    "contour.dcm": ("segmentation", write_wide_contour, "8,192"),
    "grey-levels.nrrd": ("image", lambda path: write_volume(path, make_ct_array() * 1e7), "grey levels"),
    "protocol.toml": ("protocol", write_sparse_file, "limit"),
    "spacing.yaml": (
        "protocol",
        lambda path: path.write_text("setting: {resampledPixelSpacing: [0.01, 0.01, 0.01]}"),
        "limit",
    ),
    "cases.csv": ("cases", write_sparse_file, "500,000,000 bytes"),
}


@pytest.fixture(scope="module")
def capped_runs(tmp_path_factory):
    """The directory, and each input's exit status and stderr."""
    directory = tmp_path_factory.mktemp("limits")
    case_flags = {
        "image": write_volume(directory / "ct.nrrd", make_ct_array()),
        "segmentation": write_volume(directory / "mask.nrrd", make_sphere_mask()),
    }
    commands = {}
    for name, (flag, write_input, _) in INPUTS.items():
        write_input(directory / name)
        flags = {"protocol": "whole-pancreas", "segment": "pancreas=1", "out": directory / f"{name}.out.csv"}
        flags |= ({} if flag == "cases" else case_flags) | {flag: directory / name}
        commands[name] = ["extract", *(f"--{key}={value}" for key, value in flags.items())]
    argv = [sys.executable, "-c", CAPPED_RUNNER, json.dumps(commands)]
    return directory, json.loads(subprocess.check_output(argv, cwd=ROOT, env=os.environ | SINGLE_THREAD))


@pytest.mark.parametrize("name", INPUTS)
def test_input_past_a_limit_is_rejected_under_a_memory_cap(name, capped_runs):
    directory, results = capped_runs
    exit_status, stderr = results[name]
    (line,) = [line for line in stderr.splitlines() if not line.startswith("Compiling")]
    assert (exit_status, (directory / f"{name}.out.csv").exists()) == (2, False)
    assert INPUTS[name][2] in line
