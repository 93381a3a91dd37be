"""The whole-pancreas protocol's 44 variants of the real CT, against SimpleITK with PyRadiomics.

python -m benchmarks.stability [variants] [peer] [icc] [contours]

`peer` takes about five minutes, and includes `variants`. `contours` measures how far the active contour
moves.
"""

import logging
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.kernels.threads import get_thread_count, limit_threads
from PancreasRadiomicsLib.images.phantoms import make_phantom, sample_phantom_parameters
from PancreasRadiomicsLib.perturbation.agreement import FamilyMeasurements, RepeatedMeasurements

from .timing import REAL_CT, REAL_MASK, measure_best_seconds, print_table

PROTOCOL = pr.load_protocol("whole-pancreas")
_VARIANTS_PER_TURN = 6


def resample_pair(
    image: sitk.Image, mask: sitk.Image, spacing: tuple[float, ...], transform: sitk.Transform
) -> list[sitk.Image]:
    size = np.ceil(np.multiply(image.GetSize(), image.GetSpacing()) / spacing).astype(int).tolist()
    return [
        sitk.Resample(volume, size, transform, interpolator, image.GetOrigin(), spacing, image.GetDirection())
        for volume, interpolator in ((image, sitk.sitkBSpline), (mask, sitk.sitkNearestNeighbor))
    ]


def iter_peer_inputs(image: sitk.Image, mask: sitk.Image) -> Iterator[tuple[sitk.Image, sitk.Image, float]]:
    """Yield the 44 (image, mask, bin width), from a crop and with one interpolation each: the peer's best."""
    shape = sitk.LabelShapeStatisticsImageFilter()
    shape.Execute(mask)
    starts, sizes = np.reshape(shape.GetBoundingBox(1), (2, 3)).tolist()
    crop = tuple(
        slice(max(start - 16, 0), start + size + 16) for start, size in zip(starts, sizes, strict=True)
    )
    centre = image.TransformContinuousIndexToPhysicalPoint((starts + np.subtract(sizes, 1) / 2).tolist())
    image = sitk.Cast(image[crop], sitk.sitkFloat32)
    mask = mask[crop]
    for spacing in (image.GetSpacing(), (1.0, 1.0, 1.0)):
        is_native = spacing == image.GetSpacing()
        unperturbed = (image, mask) if is_native else resample_pair(image, mask, spacing, sitk.Transform())
        yield from ((*unperturbed, width) for width in (25, 5, 10, 50, 75))
        transforms = [
            sitk.TranslationTransform(3, (x * spacing[0], y * spacing[1], 0))
            for x, y in product((0.25, 0.5, 0.75), repeat=2)
        ]
        transforms += [
            sitk.Euler3DTransform(centre, 0, 0, np.radians(angle)) for angle in (-9, -6, -3, 3, 6, 9)
        ]
        yield from ((*resample_pair(image, mask, spacing, transform), 25) for transform in transforms)
    yield sitk.AdditiveGaussianNoise(image, 10, seed=1), mask, 25
    yield sitk.ShotNoise(image + 1024, 10.24, seed=1) - 1024, mask, 25
    cross = ndimage.generate_binary_structure(2, 1)[None]
    for operation in (ndimage.binary_dilation, ndimage.binary_erosion):
        perturbed = sitk.GetImageFromArray(operation(sitk.GetArrayFromImage(mask), cross).astype(np.uint8))
        perturbed.CopyInformation(mask)
        yield image, perturbed, 25


def measure_peer_seconds(
    image: sitk.Image, mask: sitk.Image, run_stability: Callable[[], pr.Features]
) -> tuple[float, float]:
    """Return the CPU time of the 44 with PyRadiomics, and the mean CPU time of `run_stability`.

    The two take turns, so that machine noise affects both alike. PyRadiomics must compute the same features.
    """
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.ERROR)
    extractor = RadiomicsFeatureExtractor(preCrop=True, padDistance=10, additionalInfo=False)
    extractor.enableImageTypes(LoG={"sigma": [1.0]}, Wavelet={})
    extractor.disableAllFeatures()
    selected_features = PROTOCOL.features[0].selected_features
    extractor.enableFeaturesByName(**{name: list(names) for name, names in selected_features.items()})
    features = run_stability()
    start_time = time.process_time()
    results = []
    durations = []
    for index, (*inputs, width) in enumerate(iter_peer_inputs(image, mask)):
        extractor.settings["binWidth"] = width
        results.append(extractor.execute(*inputs))
        if index % _VARIANTS_PER_TURN == 0:
            durations.append(measure_best_seconds(run_stability, 1, warm=False, cpu=True))
    seconds = time.process_time() - start_time - sum(durations)
    assert [len(result) for result in results] == [len(features)] * 44
    reference_values = [np.real(results[0][name.removeprefix("gland_")]) for name in features]
    assert np.isclose(reference_values, list(features.values()), rtol=3e-3).mean() > 0.99
    return seconds, sum(durations) / len(durations)


def measure_variants(with_peer: bool) -> None:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    image, mask = (sitk.DICOMOrient(sitk.ReadImage(path), "LPS") for path in (REAL_CT, REAL_MASK))

    def run_stability() -> pr.Features:
        return pr.stability(image, {"pancreas": mask}, PROTOCOL).features

    with limit_threads(1):
        if with_peer:
            peer_seconds, cpu_seconds = measure_peer_seconds(image, mask, run_stability)
        else:
            cpu_seconds = measure_best_seconds(run_stability, 3, cpu=True)
    wall_seconds = measure_best_seconds(run_stability, 3, warm=False)
    timings = {
        "PancreasRadiomics, one thread (CPU)": cpu_seconds,
        f"PancreasRadiomics, {get_thread_count()} threads (wall)": wall_seconds,
    }
    if with_peer:
        timings["SimpleITK and PyRadiomics, one thread (CPU)"] = peer_seconds
    rows = [(title, seconds, seconds / cpu_seconds) for title, seconds in timings.items()]
    print_table(("44 variants of the real CT", "Seconds", "Ratio"), rows)


def measure_icc() -> None:
    def measure_seconds(case_count: int) -> float:
        values = np.random.default_rng(0).random((case_count, 10, 924))
        variant_counts = (10, 10, 10, 7, 7, 3, 3)
        families = {
            str(index): FamilyMeasurements(values[:, :count]) for index, count in enumerate(variant_counts)
        }
        measurements = RepeatedMeasurements(
            list(map(str, range(case_count))), list(PROTOCOL.columns), families
        )
        return measure_best_seconds(measurements.compute_agreements, 2, warm=False, cpu=True)

    rows = ((case_count, measure_seconds(case_count)) for case_count in (266, 2660))
    print_table(("Cases", "ICCs of 924 features in 7 families, s"), rows)


def measure_contours() -> None:
    """Print each active contour's median Dice, and the stable features under the first and under all."""
    dice_values = defaultdict(list)
    results = []
    for seed in range(30):
        phantom = make_phantom(
            seed, phases=["venous"], **sample_phantom_parameters(seed, high_risk=bool(seed % 2))
        )
        results.append(
            pr.stability(phantom.image(), phantom.segmentation(), "ipmn-risk", roles=phantom.roles)
        )
        for agreement in results[-1].mask_agreements:
            dice_values[f"30 phantoms, {agreement.region}", agreement.variant].append(agreement.dice)
    gland_protocol = PROTOCOL.to_dict() | {"perturbations": [{"type": "active-contour"}]}
    for agreement in pr.stability(REAL_CT, {"pancreas": REAL_MASK}, gland_protocol).mask_agreements:
        dice_values["The real gland", agreement.variant].append(agreement.dice)
    print_table(
        ("Mask", "Variant", "Median Dice"),
        ((*key, np.median(dice_values[key])) for key in sorted(dice_values)),
    )
    values = np.array([result.values for result in results])
    rows = [
        (count - 1, values.shape[2], int((pr.icc(values[:, :count]).value > 0.75).sum())) for count in (2, 4)
    ]
    print_table(("Active contours", "Features", "ICC above 0.75 in the phantoms"), rows)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["peer", "icc", "contours"]
    if {"variants", "peer"} & set(parts):
        measure_variants("peer" in parts)
    if "icc" in parts:
        measure_icc()
    if "contours" in parts:
        measure_contours()
