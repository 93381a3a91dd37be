"""The cost of each paper's protocol relative to `whole-pancreas`, on a small and a large region.

Run `python -m benchmarks.protocols [PROTOCOL...]`. Times are CPU time on one thread, warm, from images in
memory. The CT is real and healthy, and the cyst is a synthetic 3 cm ball in its gland.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.kernels.threads import limit_threads

from .timing import REAL_CT, REAL_MASK, measure_interleaved, print_table

PROTOCOLS = ("ipmn-risk", "ipmn-multimodal", "cyst-subtype", "aip-vs-pdac")


def add_synthetic_cyst(image: sitk.Image, gland: sitk.Image) -> tuple[sitk.Image, sitk.Image]:
    """Lower a 3 cm ball at the gland's deepest point to about 15 HU. Return the new CT and the ball."""
    spacing_mm = image.GetSpacing()[::-1]
    depths_mm = distance_transform_edt(sitk.GetArrayViewFromImage(gland), sampling=spacing_mm)
    centre = np.unravel_index(depths_mm.argmax(), depths_mm.shape)
    indices = np.indices(depths_mm.shape, sparse=True)
    ball = sum(((indices[axis] - centre[axis]) * spacing_mm[axis]) ** 2 for axis in range(3)) <= 15**2
    values = sitk.GetArrayFromImage(image)
    values[ball] = 15 + (values[ball] - np.median(values[ball])) // 2
    cyst_image = sitk.GetImageFromArray(values)
    cyst_mask = sitk.GetImageFromArray(np.asarray(ball, np.uint8))
    cyst_image.CopyInformation(image)
    cyst_mask.CopyInformation(image)
    return cyst_image, cyst_mask


def time_protocols(names: Sequence[str]) -> Iterator[list[object]]:
    image = sitk.ReadImage(REAL_CT)
    gland = sitk.ReadImage(REAL_MASK)
    cyst_image, cyst = add_synthetic_cyst(image, gland)
    cases = {
        "3 cm cyst in the gland": (cyst_image, {"pancreas": gland, "lesion": cyst}),
        "The gland as the lesion": (image, {"lesion": gland}),
    }
    extract_baseline = partial(pr.extract, image, {"pancreas": gland}, "whole-pancreas")
    for protocol in map(pr.load_protocol, names):
        phase_count = len(protocol.phases)
        for title, (case_image, masks) in cases.items():
            extract = partial(pr.extract, dict.fromkeys(protocol.phases, case_image), masks, protocol)
            seconds, baseline_seconds = measure_interleaved([extract, extract_baseline], 9, cpu=True)
            seconds /= phase_count
            yield [
                protocol.name,
                title,
                len(protocol.columns) // phase_count,
                1000 * seconds,
                seconds / baseline_seconds,
            ]


if __name__ == "__main__":
    with limit_threads(1):
        header = [
            "Protocol",
            "Region",
            "Features per phase",
            "CPU ms per phase",
            "x whole-pancreas on the gland",
        ]
        print_table(header, time_protocols(sys.argv[1:] or PROTOCOLS))
