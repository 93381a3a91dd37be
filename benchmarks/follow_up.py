"""Accuracy, speed and memory of follow-up, on synthetic cysts placed in real CTs.

python -m benchmarks.follow_up [accuracy] [contours] [pair] [cohort] [--seeds N ...]
"""

import argparse
import math
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from datetime import date
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.longitudinal.analysis import analyse_visits
from PancreasRadiomicsLib.longitudinal.diameter_estimation import estimate_longest_diameter
from PancreasRadiomicsLib.longitudinal.registration import transfer_masks
from PancreasRadiomicsLib.longitudinal.visits import FOLLOW_UP_PROTOCOL, MASK_PROTOCOL, Visit
from Testing.support.synthetic_visits import (
    ROLES,
    Cyst,
    get_centre,
    read_real_study,
    render_mask,
    render_visit,
    sample_cysts,
    sample_lobes,
    sample_motion,
)

from .timing import DATA, REAL_CT, REAL_MASK, print_table, run_process

DATES = (date(2023, 1, 1), date(2024, 1, 1))
SHAPES = ("sphere", "ellipsoid", "lobulated")
#: The SD, along each axis, of a displacement of each cyst that the rigid motion does not explain.
DEFORMATION_SD_MM = 1.5


def read_hosts():
    """Yield (CT, the region in which cysts are placed, the gland mask or None) for two real CTs."""
    gland = sitk.ReadImage(REAL_MASK)
    yield sitk.ReadImage(REAL_CT), gland, gland
    sphere = sitk.ReadImage(DATA / "multiphase-follow-up" / "baseline_head_sphere.nii.gz", sitk.sitkUInt8)
    with tempfile.TemporaryDirectory() as temp_directory:
        image = convert_to_sitk(read_real_study(DATA, "baseline", temp_directory))[96:-96, 96:-96]
    region = sitk.Resample(sphere, image, interpolator=sitk.sitkNearestNeighbor)
    yield image, sitk.BinaryDilate(region, (24, 12, 3)), None


def render_pair(rng, host, shape, slices_mm):
    """Return two visits of up to five cysts, and each cyst with its growth and its later position."""
    image, region, gland = host
    cysts = sample_cysts(rng, region, rng.integers(2, 6), shape)
    growths_mm = [rng.uniform(0.5, 5) * (rng.random() < 0.7) for _ in cysts]
    later_cysts = [
        replace(cyst.grow(growth_mm), centre_mm=tuple(cyst.centre_mm + rng.normal(0, DEFORMATION_SD_MM, 3)))
        for cyst, growth_mm in zip(cysts, growths_mm, strict=True)
    ]
    motion = sample_motion(rng, get_centre(image))
    visits = [
        render_visit(image, gland, cysts, pixel_mm=0.8, slice_mm=slices_mm[0], rng=rng),
        render_visit(image, gland, later_cysts, motion=motion, pixel_mm=0.9, slice_mm=slices_mm[1], rng=rng),
    ]
    later_centres_mm = [motion.GetInverse().TransformPoint(cyst.centre_mm) for cyst in later_cysts]
    return visits, list(zip(cysts, growths_mm, later_centres_mm, strict=True))


def measure_accuracy(seeds):
    results = defaultdict(list)
    for rng, host, shape, slices_mm in product(
        map(np.random.default_rng, seeds),
        read_hosts(),
        SHAPES,
        [(1, 2.5), (3, 1.5), (2.5, 3), (1.5, 5), (5, 2.5)],
    ):
        visits, expected = render_pair(rng, host, shape, slices_mm)
        roles = ROLES if host[2] else {"lesion": ROLES["lesion"]}
        cases = [load_case(*visit, FOLLOW_UP_PROTOCOL, roles=roles) for visit in visits]
        follow_up = analyse_visits(Visit(str(day), day, case) for day, case in zip(DATES, cases, strict=True))
        for cyst, growth_mm, later_centre_mm in expected:
            lesion = min(
                follow_up.lesions,
                key=lambda item: math.dist(item.observations[0].centroid_mm, cyst.centre_mm),
            )
            is_matched = (
                lesion.status == "matched"
                and math.dist(lesion.observations[1].centroid_mm, later_centre_mm) < 4
            )
            error = abs(lesion.diameter.mm_per_year - growth_mm) if is_matched else math.nan
            is_false_growth = growth_mm == 0 and lesion.has_grown
            is_registered = follow_up.visits[1].registration == "image"
            key = (shape, "5" if max(slices_mm) == 5 else "1 to 3")
            results[key].append(
                (is_registered, is_matched, error <= 0.5, growth_mm == 0, is_false_growth, error)
            )
    header = ("Cyst", "Thickest slices, mm", "Cysts", "Registered by CT", "Matched", "Within 0.5 mm a year")
    print_table(
        (*header, "Unchanged", "Of those, called growing", "Largest error, mm a year"),
        (
            (*key, len(rows), *map(int, np.sum(rows, axis=0)[:5]), float(np.nanmax(rows, axis=0)[5]))
            for key, rows in results.items()
        ),
    )


def measure_mask_errors(rng, change, slices_mm, contour_sd_mm):
    """Return the errors of one lobulated cyst's growth, paired and from each mask alone, and its outcome."""
    cyst = Cyst((0, 0, 0), rng.uniform(8, 25), sample_lobes(rng, "lobulated"))
    growth_mm = rng.uniform(0.5, 5)
    later_cyst = {
        "none": cyst,
        "uniform": cyst.grow(growth_mm),
        "one lobe": cyst.grow_lobe(growth_mm),
        "along one axis": cyst.stretch(growth_mm, Rotation.random(rng=rng).apply([1, 0, 0])),
    }[change]
    masks = [
        render_mask(item, rng, pixel_mm=pixel_mm, slice_mm=slice_mm, contour_sd_mm=contour_sd_mm)
        for item, pixel_mm, slice_mm in zip((cyst, later_cyst), (0.8, 0.9), slices_mm, strict=True)
    ]
    cases = [load_case(None, {"lesion": mask}, MASK_PROTOCOL) for mask in masks]
    lesion = analyse_visits(
        Visit(str(day), day, case) for day, case in zip(DATES, cases, strict=True)
    ).lesions[0]
    expected_mm = later_cyst.compute_longest_diameter() - cyst.compute_longest_diameter()
    earlier_mm, later_mm = (estimate_longest_diameter(mask.array, mask.grid.spacing_mm) for mask in masks)
    change = lesion.diameter
    is_covered = change.low_mm_per_year <= expected_mm <= change.high_mm_per_year
    return change.change_mm - expected_mm, later_mm - earlier_mm - expected_mm, is_covered, lesion.has_grown


def iter_contour_rows(seeds):
    """Measure masks alone, with uneven growth and with the contours of a reader."""
    for change, contour_sd_mm in (
        *((change, None) for change in ("none", "uniform", "one lobe", "along one axis")),
        *((change, 0.3) for change in ("none", "uniform")),
    ):
        for slice_pairs in ([(1, 2.5), (3, 1.5)], [(1.5, 5), (5, 2.5)]):
            rows = np.array(
                [
                    measure_mask_errors(rng, change, slices_mm, contour_sd_mm)
                    for rng, slices_mm, _ in product(
                        map(np.random.default_rng, seeds), slice_pairs, range(10)
                    )
                ]
            )
            errors_mm = np.abs(rows[:, :2])
            rms_errors_mm = np.sqrt(np.mean(errors_mm**2, axis=0)).tolist()
            counts = (len(rows), int((errors_mm[:, 0] <= 0.5).sum()), *map(int, rows[:, 2:].sum(axis=0)))
            masks = "noisy" if contour_sd_mm else "exact"
            yield change, masks, int(np.max(slice_pairs)), *counts, errors_mm[:, 0].max(), *rms_errors_mm


def measure_contours(seeds):
    header = ("Growth", "Masks", "Thickest slices, mm", "Cysts", "Within 0.5 mm", "Inside the interval")
    header += ("Called growing", "Largest error, mm", "RMS error, mm", "RMS of each mask alone")
    print_table(header, iter_contour_rows(seeds))


def run_command(directory, patient_count, *, has_images):
    """Run `follow-up` on one job for copies of the pair in `directory`; return wall seconds and peak MB."""
    lines = ["case_id,patient_id,scan_date,image,segmentation,segment_pancreas,segment_lesion"]
    for patient, (index, day) in product(range(patient_count), enumerate(DATES)):
        lines.append(
            f"{patient}-{index},{patient},{day},{f'ct{index}.nrrd' * has_images},labels{index}.nrrd,1,2"
        )
    return run_list(directory, lines)


def run_list(directory, lines):
    (directory / "visits.csv").write_text("\n".join(lines), encoding="utf-8")
    with tempfile.TemporaryDirectory() as out:
        command = ["follow-up", "--cases", directory / "visits.csv", "--out", out, "--jobs", 1]
        return run_process([sys.executable, "-m", "PancreasRadiomicsLib", *command])


def write_pair(directory, slices_mm):
    visits = render_pair(np.random.default_rng(2), next(read_hosts()), "lobulated", slices_mm)[0]
    for index, (image, labels) in enumerate(visits):
        sitk.WriteImage(image, directory / f"ct{index}.nrrd")
        sitk.WriteImage(labels, directory / f"labels{index}.nrrd", useCompression=True)


def measure_real_pair():
    """Time the two real DICOM studies, with the sphere in the pancreatic head transferred to the second."""
    sphere_path = DATA / "multiphase-follow-up" / "baseline_head_sphere.nii.gz"
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        baseline, follow_up = (read_real_study(DATA, name, directory) for name in ("baseline", "follow-up"))
        case = load_case(convert_to_sitk(baseline), {"lesion": sphere_path}, FOLLOW_UP_PROTOCOL)
        sphere = transfer_masks(case, follow_up)["lesion"]
        sitk.WriteImage(
            convert_to_sitk(replace(sphere, array=sphere.array.astype(np.uint8))), directory / "later.nrrd"
        )
        lines = ["case_id,patient_id,image,segmentation,series,segment_lesion"]
        lines += [f"1,A,baseline,{sphere_path},4:1,1", "2,A,follow-up,later.nrrd,4:1,1"]
        print_table(
            ("Input", "Seconds", "Peak MB of a process"),
            [("Two real DICOM studies", *run_list(directory, lines))],
        )


def measure_cost(patient_counts, *, has_images):
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        write_pair(directory, (1, 2.5) if has_images else (3, 5))
        rows = ((count, *run_command(directory, count, has_images=has_images)) for count in patient_counts)
        print_table(
            (f"Patients, {'with' if has_images else 'without'} CT", "Seconds", "Peak MB of a process"), rows
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "contours", "pair", "cohort"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="for accuracy and contours")
    arguments = parser.parse_args()
    parts = arguments.parts
    if "accuracy" in parts:
        measure_accuracy(arguments.seeds)
    if "contours" in parts:
        measure_contours(arguments.seeds)
    if "pair" in parts:
        measure_real_pair()
        measure_cost((1, 10), has_images=True)
    if "cohort" in parts:
        measure_cost((100, 1000), has_images=False)
