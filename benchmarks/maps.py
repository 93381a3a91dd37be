"""Feature maps against PyRadiomics' voxel mode, on a small and a large region of the real CT.

Run `python -m benchmarks.maps [small] [large]`. Times are CPU time on one thread, from images in memory, for
all of a class's maps at radius 1. MCC is omitted, since PyRadiomics fails on it in an irregular region.
"""

import logging
import sys
import time
from functools import partial

import numpy as np
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.features.kernels.threads import limit_threads
from PancreasRadiomicsLib.protocol.catalogue import get_feature_class
from Testing.support.voxel_mode import compute_reference_maps, get_region_values, make_voxel_parameters

from .protocols import add_synthetic_cyst
from .timing import REAL_CT, REAL_MASK, measure_best_seconds, print_table

CLASS_NAMES = ("firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm")


def compare_class(title: str, image: sitk.Image, mask: sitk.Image, class_name: str) -> list[object]:
    definitions = get_feature_class(class_name).features
    features = [name for name, definition in definitions.items() if definition.default and name != "MCC"]
    parameters = make_voxel_parameters({class_name: features})
    compute_maps = partial(pr.feature_maps, image, mask, parameters)
    seconds = measure_best_seconds(compute_maps, 3, cpu=True)
    start = time.process_time()
    reference_maps = compute_reference_maps(image, mask, parameters)
    reference_seconds = time.process_time() - start
    maps = compute_maps()
    actual = np.array([get_region_values(maps[f"roi_original_{name}"], mask) for name in reference_maps])
    expected = np.array([get_region_values(reference, mask) for reference in reference_maps.values()])
    is_close = np.isclose(actual, expected, 1e-6, 1e-6)[np.isfinite(expected)]
    return [
        title,
        f"{class_name}, {len(maps)} maps",
        1000 * seconds,
        reference_seconds / seconds,
        f"{is_close.mean():.3%}",
    ]


def main(sizes: list[str]) -> None:
    logging.disable(logging.WARNING)
    image = sitk.ReadImage(REAL_CT)
    gland = sitk.ReadImage(REAL_MASK)
    regions = {
        "small": ("Synthetic 3 cm cyst", *add_synthetic_cyst(image, gland)),
        "large": ("Real gland", image, gland),
    }
    with limit_threads(1):
        rows = (compare_class(*regions[size], class_name) for size in sizes for class_name in CLASS_NAMES)
        print_table(["Region", "Class", "CPU ms", "x PyRadiomics", "Values within 1e-6"], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or ["small", "large"])
