"""Wall time and peak memory of every command, each as a fresh process, from a small cyst to a huge volume.

python -m benchmarks.commands [cyst] [gland] [thin] [tables]
"""

import shlex
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from isal import igzip
from scipy import ndimage

from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.images.phantoms import make_phantom, write_phantom
from Testing.support import dicom_writing as dicom

from .timing import DATA, REAL_CT, REAL_MASK, print_table, run_process

Row = tuple[str, str, float, float]
#: Bytecode caching is enabled, as after `pip install`.
ENVIRONMENT = {"PYTHONDONTWRITEBYTECODE": "", "TQDM_DISABLE": "1"}
SIDE = 512
#: Zoom factors along (k, j, i), whose product is ten.
ENLARGEMENT = (3.1, 1.8, 1.8)


def time_commands(
    title: str, directory: Path, input_flags: str, commands: Iterable[str], *, warm: bool = False
) -> Iterator[Row]:
    """Time commands on one input. With `warm`, each is first run once to compile what it needs."""
    for index, command in enumerate(commands):
        suffix = ".csv" if command.startswith(("extract", "predict", "cases")) else ""
        out = directory / f"{title[:20]} {index}{suffix}"
        argv = [sys.executable, "-m", "PancreasRadiomicsLib", *shlex.split(f"{command} {input_flags}")]
        argv += ["--out", str(out)] * (not command.startswith(("series", "help", "protocols", "models")))
        runs = [run_process(argv, **ENVIRONMENT) for _ in range(1 + warm)]
        yield title, command, *min(runs)


def format_path_flags(**files: Path) -> str:
    return shlex.join(f"--{name}={path}" for name, path in files.items())


def benchmark_cyst(directory: Path) -> Iterator[Row]:
    files = write_phantom(make_phantom(lesion_mm=10, nodule_mm=0), directory)
    phases = [f"{name}={path}" for name, path in files.items() if name != "segmentation"]
    input_flags = f"--image {shlex.join(phases)} {format_path_flags(segmentation=files['segmentation'])}"
    protocols = ("ipmn-risk", "ipmn-multimodal", "cyst-subtype", "aip-vs-pdac")
    commands = [
        *(f"extract --protocol {name}" for name in protocols),
        *(f"stability --protocol {name}" for name in protocols[::2]),
        "maps --protocol cyst-subtype",
        "predict --model aip-vs-pdac-attenuation",
        "predict --model pdac-morphology",
    ]
    return time_commands("Phantom with a 1 cm cyst", directory, input_flags, commands, warm=True)


WHOLE_GLAND = [
    f"{command} --segment pancreas=1"
    for command in (
        "extract --protocol whole-pancreas",
        "extract --protocol pdac-morphology",
        "stability --protocol whole-pancreas",
        "maps --protocol whole-pancreas --features firstorder_Entropy glcm_Contrast",
        "predict --model pdac-morphology --segment duct=none bile_duct=none",
    )
]


def benchmark_gland(directory: Path) -> Iterator[Row]:
    yield from time_commands(
        "Real gland",
        directory,
        format_path_flags(image=REAL_CT, segmentation=REAL_MASK),
        WHOLE_GLAND,
        warm=True,
    )
    yield from benchmark_large_volume(
        "Real gland in 512 x 512 x 200", directory, *read_real_arrays(), 200, 1.0, WHOLE_GLAND[:1]
    )


def benchmark_tenfold_gland(directory: Path) -> Iterator[Row]:
    ct, mask = read_real_arrays()
    ct = ndimage.zoom(ct, ENLARGEMENT, order=1)
    mask = ndimage.zoom(mask, ENLARGEMENT, order=0)
    ct += np.random.default_rng(0).integers(-20, 21, ct.shape, np.int16)
    as_lesion = [f"extract --protocol {name} --segment lesion=1" for name in ("ipmn-risk", "cyst-subtype")]
    yield from benchmark_large_volume(
        "Tenfold gland in 512 x 512 x 1000", directory, ct, mask, 1000, 0.5, WHOLE_GLAND + as_lesion
    )
    labels = write_nrrd(
        directory / "map.nrrd", "double", embed_slices(mask, np.zeros((SIDE, SIDE)), 1380), 0.5
    )
    yield from time_commands(
        "The same as 362 million float64 labels",
        directory,
        format_path_flags(segmentation=labels),
        WHOLE_GLAND[1:2],
    )


def benchmark_tables(directory: Path) -> Iterator[Row]:
    yield from time_commands("No input", directory, "", ["help", "protocols", "models", "demo"])
    features = DATA / "pdac-feature-table" / "features.csv"
    input_flags = format_path_flags(features=features)
    title = "Table of 107 features"
    yield from time_commands(
        title, directory, input_flags, ["train --label diagnosis --positive PDAC --recipe logistic"]
    )
    input_flags += f" {format_path_flags(model=directory / f'{title[:20]} 0')}"
    yield from time_commands("Its model", directory, input_flags, ["validate --label diagnosis", "predict"])


def read_real_arrays() -> list[np.ndarray]:
    return [sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in (REAL_CT, REAL_MASK)]


def benchmark_large_volume(
    title: str,
    directory: Path,
    ct: np.ndarray,
    mask: np.ndarray,
    slice_count: int,
    step_mm: float,
    commands: list[str],
) -> Iterator[Row]:
    """Embed a CT in a full-size volume. Run the commands on it as gzip NRRD, and the first as DICOM."""
    planes = embed_slices(
        ct, np.random.default_rng(0).normal(-60, 25, (SIDE, SIDE)).astype(np.int16), slice_count
    )
    image = write_nrrd(directory / "ct.nrrd", "short", planes, step_mm)
    empty = np.zeros((SIDE, SIDE), np.uint8)
    mask_path = write_nrrd(directory / "mask.nrrd", "uchar", embed_slices(mask, empty, slice_count), step_mm)
    yield from time_commands(
        title, directory, format_path_flags(image=image, segmentation=mask_path), commands
    )
    series = directory / "scans" / "1"
    for k, plane in enumerate(planes):
        grid = Grid((1, SIDE, SIDE), (step_mm, 0.86, 0.86), (0, 0, k * step_mm))
        dicom.write_series(series, dicom.make_ct_slices(plane[None].clip(-1024), grid))
    mask_path = mask_path.rename(series / mask_path.name)
    yield from time_commands(
        "The same as DICOM", directory, format_path_flags(image=series, segmentation=mask_path), commands[:1]
    )
    yield from time_commands(
        "The same as DICOM", directory, shlex.quote(str(series.parent)), ["series", "cases"]
    )


def embed_slices(part: np.ndarray, background: np.ndarray, slice_count: int) -> list[np.ndarray]:
    first, row, column = np.subtract((slice_count, SIDE, SIDE), part.shape) // 2
    planes = [background] * slice_count
    for k, plane in enumerate(part, first):
        planes[k] = background.copy()
        planes[k][row : row + len(plane), column : column + plane.shape[1]] = plane
    return planes


def write_nrrd(path: Path, voxel_type: str, planes: list[np.ndarray], step_mm: float) -> Path:
    path.write_text(
        f"NRRD0004\ntype: {voxel_type}\ndimension: 3\nspace: LPS\nsizes: {SIDE} {SIDE} {len(planes)}\n"
        f"endian: little\nspace directions: (0.86,0,0) (0,0.86,0) (0,0,{step_mm})\nencoding: gzip\n\n",
        newline="",
    )
    with igzip.open(path, "ab", compresslevel=1) as file:
        file.writelines(plane.tobytes() for plane in planes)
    return path


def run_parts(names: Iterable[str]) -> Iterator[Row]:
    for name in names:
        with tempfile.TemporaryDirectory() as temp_directory:
            yield from PARTS[name](Path(temp_directory))


PARTS = {
    "cyst": benchmark_cyst,
    "gland": benchmark_gland,
    "thin": benchmark_tenfold_gland,
    "tables": benchmark_tables,
}

if __name__ == "__main__":
    print_table(("Input", "Command", "Seconds", "Peak MB"), run_parts(sys.argv[1:] or PARTS))
