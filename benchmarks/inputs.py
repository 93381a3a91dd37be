"""Reading: DICOM and volume files against SimpleITK, loading a case, and the cost of importing nibabel.

python -m benchmarks.inputs [dicom] [volumes] [case] [imports]
"""

import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import pydicom
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.quality.checks import check_region
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.io.inputs import open_image

from .timing import DATA, REAL_CT, REAL_MASK, measure_best_seconds, measure_interleaved, print_table

IMPORT_TIMER = """
import time
start = time.process_time()
import numpy, SimpleITK, numba
middle = time.process_time()
import nibabel
print(middle - start, time.process_time() - middle)
"""


def measure_milliseconds(job: Callable[[], object], repeats: int = 5) -> float:
    return 1000 * measure_best_seconds(job, repeats, cpu=True)


def read_whole_image(path: Path) -> object:
    source = open_image(path)
    return source.read(source.grid.box)


def read_with_simpleitk(path: Path) -> object:
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path)


def compare_readers(title: str, paths: Mapping[str, Path]) -> None:
    readers = (read_whole_image, read_with_simpleitk)
    timings = (
        (name, *measure_interleaved([partial(read, path) for read in readers], 5, cpu=True))
        for name, path in paths.items()
    )
    header = (title, "PancreasRadiomics, CPU s", "SimpleITK, CPU s", "Ratio")
    print_table(header, ((*row, row[1] / row[2]) for row in timings))


def write_series_variants(directory: Path) -> None:
    """Write the series in `directory / "nih"` ten times over, and as lossless JPEG."""
    for name in ("long", "jpeg"):
        (directory / name).mkdir()
    for path in (directory / "nih").iterdir():
        dataset = pydicom.dcmread(path)
        image = sitk.GetImageFromArray(dataset.pixel_array)
        height_mm = dataset.ImagePositionPatient[2]
        for copy_index in reversed(range(10)):
            dataset.ImagePositionPatient[2] = height_mm - 81 * copy_index
            dataset.SOPInstanceUID = pydicom.uid.generate_uid()
            dataset.save_as(directory / "long" / f"{copy_index}-{path.name}")
        sitk.WriteImage(image, directory / "slice.dcm", True, compressor="JPEG")
        dataset["PixelData"] = pydicom.dcmread(directory / "slice.dcm")["PixelData"]
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
        dataset.save_as(directory / "jpeg" / path.name)


def benchmark_dicom(directory: Path) -> None:
    """Time whole series, including their listing. A case decodes only the slices around its masks."""
    for name, archive_name in (
        ("nih", "nih-pancreas-ct/PANCREAS_0001_dicom_slab.zip"),
        ("ibsi", "ibsi/ibsi_1_ct_radiomics_phantom/dicom_with_rtstruct.zip"),
    ):
        with zipfile.ZipFile(DATA / archive_name) as archive:
            archive.extractall(directory / name)
    write_series_variants(directory)
    series = {
        "NIH, 512 x 512 x 81": "nih",
        "The same ten times over, 810 slices": "long",
        "NIH as lossless JPEG": "jpeg",
        "IBSI, 204 x 201 x 60": "ibsi/image",
    }
    compare_readers("DICOM series", {title: directory / name for title, name in series.items()})


def benchmark_volumes(directory: Path) -> None:
    """Time the real CT in each compressed volume format."""
    paths = {suffix: directory / f"ct{suffix}" for suffix in (".nrrd", ".nii.gz", ".mha")}
    for path in paths.values():
        sitk.WriteImage(sitk.ReadImage(REAL_CT), path, True, 1)
    compare_readers("Volume file", paths)


def benchmark_case(_: Path) -> None:
    """Time the work that precedes every extraction's first feature."""
    protocol = pr.load_protocol("whole-pancreas")
    shape_protocol = pr.load_protocol("pdac-morphology")
    image = sitk.ReadImage(REAL_CT)
    masks = {"pancreas": sitk.ReadImage(REAL_MASK)}
    phase = load_case(image, masks, protocol).phases[""]
    jobs: dict[str, Callable[[], object]] = {
        "Real CT and mask, from memory": lambda: load_case(image, masks, protocol),
        "The same from NRRD files": lambda: load_case(REAL_CT, {"pancreas": REAL_MASK}, protocol),
        "SimpleITK, only reading those files": lambda: [*map(sitk.ReadImage, (REAL_CT, REAL_MASK))],
        "Quality notes of the gland": lambda: check_region(phase, "gland", phase.masks["pancreas"], protocol),
    }
    timings = {name: measure_milliseconds(job) for name, job in jobs.items()}
    paths = sorted((DATA / "panorama-masks" / "masks").iterdir())[:50]
    load_label_map = partial(load_case, None, protocol=shape_protocol, label_convention="panorama")
    total_ms = measure_milliseconds(lambda: list(map(load_label_map, paths)), 2)
    timings["A PANORAMA label map, mean of 50"] = total_ms / len(paths)
    print_table(("Loading a case", "CPU ms"), timings.items())


def benchmark_imports(_: Path) -> None:
    """Time what parsing NIfTI headers with nibabel would add to the start-up of a command."""
    runs = [subprocess.check_output([sys.executable, "-c", IMPORT_TIMER]).split() for _ in range(5)]
    required_seconds, nibabel_seconds = (min(map(float, column)) for column in zip(*runs, strict=True))
    print_table(
        ("NumPy, SimpleITK and numba, CPU s", "nibabel in addition, CPU s", "Ratio"),
        [(required_seconds, nibabel_seconds, nibabel_seconds / required_seconds)],
    )


BENCHMARKS = {
    "dicom": benchmark_dicom,
    "volumes": benchmark_volumes,
    "case": benchmark_case,
    "imports": benchmark_imports,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as temp_directory:
            BENCHMARKS[benchmark_name](Path(temp_directory))
