"""Loading a case, separating its lesions, and reviewing it, against reading its files with SimpleITK.

python -m benchmarks.cases
"""

import numpy as np
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.cohort.case_entry import CaseEntry
from PancreasRadiomicsLib.images.lesions import split_lesions
from PancreasRadiomicsLib.io.cases.loading import load_case
from PancreasRadiomicsLib.workflows.review import review_entry

from .timing import REAL_CT, REAL_MASK, measure_interleaved, print_table


def make_lesion_mask(gland: sitk.Image, lesion_count: int) -> sitk.Image:
    """Return `lesion_count` separate synthetic cubes of 11 voxels a side, spread along the gland."""
    array = np.zeros(gland.GetSize()[::-1], np.uint8)
    indices = np.argwhere(sitk.GetArrayViewFromImage(gland))
    for column in np.linspace(indices[:, 2].min(), indices[:, 2].max(), lesion_count + 2, dtype=int)[1:-1]:
        centre = indices[indices[:, 2] == column].mean(axis=0).astype(int)
        array[tuple(slice(index - 5, index + 6) for index in centre)] = 1
    mask = sitk.GetImageFromArray(array)
    mask.CopyInformation(gland)
    return mask


def main() -> None:
    gland_protocol = pr.load_protocol("whole-pancreas")
    lesion_protocol = pr.load_protocol("ipmn-risk")
    gland = sitk.ReadImage(REAL_MASK)
    one_lesion, five_lesions = (
        {"pancreas": REAL_MASK, "lesion": make_lesion_mask(gland, count)} for count in (1, 5)
    )
    entry = CaseEntry("case", {"image": REAL_CT, "segmentation": REAL_MASK})
    jobs = {
        "Read the CT and the mask with SimpleITK": lambda: [
            sitk.ReadImage(path) for path in (REAL_CT, REAL_MASK)
        ],
        "Load and check the gland": lambda: load_case(REAL_CT, REAL_MASK, gland_protocol),
        "Load, check and split one lesion": lambda: split_lesions(
            load_case(REAL_CT, one_lesion, lesion_protocol)
        ),
        "Load, check and split five lesions": lambda: split_lesions(
            load_case(REAL_CT, five_lesions, lesion_protocol)
        ),
        "Review the gland, with its thumbnail": lambda: review_entry(entry, None),
    }
    durations = measure_interleaved(list(jobs.values()), repeats=5, cpu=True)
    rows = (
        (name, 1000 * seconds, seconds / durations[0]) for name, seconds in zip(jobs, durations, strict=True)
    )
    print_table(("Work on the real CT", "CPU ms", "Ratio to reading"), rows)


if __name__ == "__main__":
    main()
