"""The engine against its peers, and the cost of starting it.

python -m benchmarks.engine [whole-pancreas] [families] [start] [--peers PYTHON]

`whole-pancreas` needs PyRadiomics in this environment. PYTHON is an interpreter with pictologics and MIRP.
"""

import argparse
import logging
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.kernels.threads import limit_threads

from .timing import REAL_CT, REAL_MASK, measure_best_seconds, print_table, run_process

#: The tools take turns, so that machine noise affects all of them alike.
_ROUND_COUNT = 3
_FAMILY_TURN_COUNT = 12
_PEER_MARGIN_VOXELS = 10
_GABOR = {
    "type": "gabor",
    "sigma_mm": 5,
    "wavelength_mm": 2,
    "aspect_ratio": 1.5,
    "pooling": "average",
    "angle_count": 8,
}
#: The class that each workload adds to first-order statistics, or the filter that it applies first.
_FAMILY_WORKLOADS: dict[str, dict[str, object]] = {
    "baseline": {},
    **{name: {"classes": {"firstorder": [], name: []}} for name in ("gldzm", "ivh", "localintensity")},
    "gabor": {"filters": [_GABOR]},
    "simoncelli": {"filters": [{"type": "simoncelli"}]},
    "riesz": {"filters": [{"type": "ibsi_log", "sigma_mm": 1.5, "riesz": [0, 2, 0]}]},
}


def compare_whole_pancreas(directory: Path, peer_python: str | None) -> Iterator[list[object]]:
    """Time each tool warm, in CPU time on one thread, on images in memory. No tool reuses a result."""
    import radiomics.featureextractor

    radiomics.setVerbosity(logging.ERROR)
    image = sitk.ReadImage(REAL_CT)
    gland = sitk.ReadImage(REAL_MASK)
    bundled = pr.load_protocol("whole-pancreas")
    for title, mask, spacing_mm in (
        ("Real gland", gland, None),
        ("Real gland at 1 mm", gland, (1.0, 1.0, 1.0)),
        ("3 cm ball in the same CT", make_ball(gland, 30), None),
    ):
        protocol = replace(bundled, preprocessing=replace(bundled.preprocessing, spacing_mm=spacing_mm))
        extractor = radiomics.featureextractor.RadiomicsFeatureExtractor(
            preCrop=True, additionalInfo=False, resampledPixelSpacing=spacing_mm
        )
        extractor.enableImageTypes(LoG={"sigma": [1.0]}, Wavelet={})
        extractor.enableFeaturesByName(glcm=list(bundled.features[0].selected_features["glcm"]))
        extract = partial(pr.extract, image, {"pancreas": mask}, protocol)
        case_path = write_peer_case(directory, image, mask, extract())
        rounds = []
        for _ in range(_ROUND_COUNT):
            reference = measure_best_seconds(partial(extractor.execute, image, mask), 1, warm=False, cpu=True)
            seconds = measure_best_seconds(extract, 15, cpu=True)
            (peer,) = time_peer(
                peer_python, "pictologics", case_path, ["resampled" if spacing_mm else "native"]
            )
            rounds.append([seconds, reference, peer])
        seconds, reference, peer = np.min(rounds, axis=0)
        yield [title, 1000 * seconds, reference / seconds, peer / seconds]


def compare_families(directory: Path, peer_python: str | None) -> Iterator[list[object]]:
    """Time what each class or filter adds to the first-order statistics of the original image."""
    image = sitk.ReadImage(REAL_CT)
    gland = sitk.ReadImage(REAL_MASK)
    for title, mask in (("Real gland", gland), ("3 cm ball", make_ball(gland, 30))):
        jobs = []
        for settings in _FAMILY_WORKLOADS.values():
            feature_set = {"regions": ["gland"], "classes": {"firstorder": []}, **settings}
            jobs.append(
                partial(pr.extract, image, {"pancreas": mask}, pr.load_protocol({"features": [feature_set]}))
            )
        case_path = write_peer_case(directory, image, mask, pr.extract(image, {"pancreas": mask}))
        seconds = np.array(
            [
                np.min(
                    [
                        [measure_best_seconds(job, 4, cpu=True) for job in jobs]
                        for _ in range(_FAMILY_TURN_COUNT)
                    ],
                    axis=0,
                ),
                *(
                    time_peer(peer_python, tool, case_path, list(_FAMILY_WORKLOADS))
                    for tool in ("pictologics", "mirp")
                ),
            ]
        )
        added_ms = 1000 * (seconds[:, 1:] - seconds[:, :1])
        for name, milliseconds in zip(list(_FAMILY_WORKLOADS)[1:], added_ms.T, strict=True):
            yield [title, name, *milliseconds, np.fmin(*milliseconds[1:]) / milliseconds[0]]


def make_ball(reference: sitk.Image, diameter_mm: float) -> sitk.Image:
    """Return a mask of a ball at the centre of the reference's grid."""
    offsets_mm = [
        (np.arange(size) - size // 2) * step
        for size, step in zip(reference.GetSize(), reference.GetSpacing(), strict=True)
    ]
    z, y, x = np.ix_(*offsets_mm[::-1])
    ball = sitk.GetImageFromArray((x * x + y * y + z * z <= diameter_mm**2 / 4).astype(np.uint8))
    ball.CopyInformation(reference)
    return ball


def write_peer_case(directory: Path, image: sitk.Image, mask: sitk.Image, features: pr.Features) -> Path:
    """Write the tight crop that suits the peers best, and each image's bin origin for pictologics."""
    mask_array = sitk.GetArrayFromImage(mask).T
    crop = tuple(
        slice(max(axis.min() - _PEER_MARGIN_VOXELS, 0), axis.max() + _PEER_MARGIN_VOXELS + 1)
        for axis in np.nonzero(mask_array)
    )
    original, log, *details, approximation = (
        value for name, value in features.items() if name.endswith("firstorder_Minimum")
    )
    np.savez(
        directory / "case.npz",
        image=sitk.GetArrayFromImage(image).T[crop].astype(float, order="C"),
        mask=mask_array[crop].copy(order="C"),
        spacing=image.GetSpacing(),
        bin_origins=[minimum // 25 * 25 for minimum in (original, log, approximation, *details)],
    )
    return directory / "case.npz"


def time_peer(peer_python: str | None, tool: str, case_path: Path, workloads: Sequence[str]) -> list[float]:
    """Return the CPU seconds of each workload, or NaN without an interpreter for the peers."""
    if peer_python is None:
        return [math.nan] * len(workloads)
    command = [
        peer_python,
        "-P",
        str(Path(__file__).with_name("peer_process.py")),
        tool,
        str(case_path),
        *workloads,
    ]
    # pictologics would otherwise compile all of its kernels on import, which takes minutes.
    names = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "PICTOLOGICS_DISABLE_WARMUP")
    environment = os.environ | dict.fromkeys(names, "1")
    return list(map(float, subprocess.check_output(command, env=environment).splitlines()[-1].split()))


def time_start(directory: Path) -> Iterator[list[object]]:
    """Time whole `extract` commands by the wall clock, against importing the libraries that they need."""
    crop = sitk.ReadImage(REAL_CT)
    padding = np.subtract((512, 512, 200), crop.GetSize())
    sitk.WriteImage(
        sitk.MirrorPad(crop, (padding // 2).tolist(), (padding - padding // 2).tolist()),
        directory / "ct.nrrd",
        True,
    )
    # An installed package has its bytecode, even where the environment forbids writing any.
    environment = {"NUMBA_CACHE_DIR": str(directory / "kernels"), "PYTHONDONTWRITEBYTECODE": ""}
    imports = [sys.executable, "-c", "import numpy, SimpleITK, numba"]
    for title, image_path, repeat_count in (
        ("First command, which compiles", REAL_CT, 1),
        ("Real CT", REAL_CT, 5),
        ("512 x 512 x 200, compressed", directory / "ct.nrrd", 5),
    ):
        command: list[object] = [
            sys.executable,
            "-m",
            "PancreasRadiomicsLib",
            "extract",
            "--protocol",
            "whole-pancreas",
        ]
        command += ["--image", image_path, "--segmentation", REAL_MASK, "--segment", "pancreas=1"]
        command += ["--out", directory / "features.csv", "--overwrite"]
        runs = [
            (*run_process(command, **environment), run_process(imports, **environment)[0])
            for _ in range(repeat_count)
        ]
        seconds, peak_mb, import_seconds = np.min(runs, axis=0)
        yield [title, seconds, seconds / import_seconds, peak_mb]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["whole-pancreas", "families", "start"])
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter that has pictologics and MIRP")
    arguments = parser.parse_args()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    with tempfile.TemporaryDirectory() as temp_directory, limit_threads(1):
        directory = Path(temp_directory)
        if "whole-pancreas" in arguments.parts:
            print_table(
                ["Region", "CPU ms", "x PyRadiomics", "x pictologics"],
                compare_whole_pancreas(directory, arguments.peers),
            )
        if "families" in arguments.parts:
            header = ["Region", "Class or filter", "Added CPU ms", "pictologics", "MIRP", "x the faster peer"]
            print_table(header, compare_families(directory, arguments.peers))
        if "start" in arguments.parts:
            print_table(["Command", "Seconds", "x the imports", "Peak MB"], time_start(directory))


if __name__ == "__main__":
    main()
