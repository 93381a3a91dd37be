"""The accuracy and time of one-click cyst segmentation, against region growing with the same click.

Usage: python -m benchmarks.segmentation [CYST_COUNT]. The rows for Grow from seeds need itk-growcut.
"""

import importlib.util
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.images.geometry import Array, Patch, Volume
from PancreasRadiomicsLib.images.sitk_conversion import convert_to_sitk
from PancreasRadiomicsLib.segmentation.isotropic import compute_point_distances, get_nearest_index
from Testing.support import synthetic_cysts
from Testing.support.synthetic_cysts import SyntheticCyst

from .timing import print_table


def segment_by_click(cyst: SyntheticCyst) -> Array:
    try:
        return sitk.GetArrayFromImage(pr.segment_cyst(convert_to_sitk(cyst.image), cyst.seed_mm)) > 0
    except pr.InputError:
        return np.zeros_like(cyst.mask)


def segment_by_threshold(cyst: SyntheticCyst) -> Array:
    """SimpleITK's region growing from -20 to 50 HU on the smoothed CT, followed by an opening."""
    image = sitk.SmoothingRecursiveGaussian(convert_to_sitk(cyst.image), 1.0)
    seed_index = image.TransformPhysicalPointToIndex(cyst.seed_mm.tolist())
    fluid = sitk.BinaryMorphologicalOpening(sitk.BinaryThreshold(image, -20, 50), (2, 2, 1))
    return sitk.GetArrayFromImage(sitk.ConnectedThreshold(fluid, [seed_index], 1, 1)) > 0


def segment_by_confidence(cyst: SyntheticCyst) -> Array:
    """SimpleITK's region growing with limits from the region's own statistics."""
    image = sitk.SmoothingRecursiveGaussian(convert_to_sitk(cyst.image), 1.0)
    seed_index = image.TransformPhysicalPointToIndex(cyst.seed_mm.tolist())
    return sitk.GetArrayFromImage(sitk.ConfidenceConnected(image, [seed_index], 2, 2.5, 1)) > 0


def segment_by_grow_cut(cyst: SyntheticCyst) -> Array:
    """The filter of Slicer's Grow from seeds. Its background seed is a box 3 voxels from the true mask."""
    import itk

    grid = cyst.image.grid
    seeds = np.full(grid.shape, 2, np.uint8)
    seeds[Patch(cyst.mask).crop_to_nonzero().box.pad(3).intersect(grid.box).to_slices()] = 0
    seeds[compute_point_distances(grid, cyst.seed_mm) <= 1.5] = 1
    seeds[get_nearest_index(grid, cyst.seed_mm)] = 1
    image, seed_image = itk.image_from_array(cyst.image.array), itk.image_from_array(seeds)
    for itk_image in (image, seed_image):
        itk_image.SetSpacing(grid.spacing_mm[::-1])
    grow_cut = itk.FastGrowCut[type(image), type(seed_image)].New(Input=image, SeedImage=seed_image)
    grow_cut.Update()
    return itk.array_from_image(grow_cut.GetOutput()) == 1


METHODS: dict[str, Callable[[SyntheticCyst], Array]] = {
    "`pr.segment_cyst`": segment_by_click,
    "SimpleITK, threshold and opening": segment_by_threshold,
    "SimpleITK, confidence connected": segment_by_confidence,
}
if importlib.util.find_spec("itk"):
    METHODS["Grow from seeds"] = segment_by_grow_cut


def list_groups(cyst: SyntheticCyst) -> list[str]:
    """Return the names of the table's rows that `cyst` belongs to."""
    if cyst.image.grid.spacing_mm[0] > 2.5:
        return ["thick slices"]
    size = "08 to 15" if cyst.diameter_mm < 15 else "15 to 25" if cyst.diameter_mm < 25 else "25 to 60"
    wall = "with a wall" if cyst.wall_mm else "without a wall"
    return ["thin slices", *(f"thin slices, {name}" for name in (f"{size} mm", wall, cyst.kind))]


def count_accepted_clicks(ct: Volume, sites_mm: Array, click_count: int) -> int:
    """Return how many random clicks in a healthy pancreas give a mask."""
    image = convert_to_sitk(ct)
    accepted_count = 0
    for seed_mm in np.random.default_rng(0).choice(sites_mm, click_count):
        with suppress(pr.InputError):
            pr.segment_cyst(image, seed_mm)
            accepted_count += 1
    return accepted_count


def main() -> None:
    cyst_count = int(sys.argv[1]) if len(sys.argv) > 1 else 330
    with tempfile.TemporaryDirectory() as temp_directory:
        cts = [
            synthetic_cysts.load_nih_ct(),
            synthetic_cysts.load_liver_ct(Path(temp_directory)),
            synthetic_cysts.load_planning_ct(Path(temp_directory)),
        ]
    results: dict[tuple[str, str], list[tuple[float, float, float]]] = defaultdict(list)
    for seed in range(cyst_count):
        cyst = synthetic_cysts.make_synthetic_cyst(*cts[seed % len(cts)], seed)
        grid = cyst.image.grid
        expected_mm = synthetic_cysts.compute_diameter(cyst.mask, grid)
        for method, segment in METHODS.items():
            start_time = time.process_time()
            mask = segment(cyst)
            seconds = time.process_time() - start_time
            error_mm = abs(synthetic_cysts.compute_diameter(mask, grid) - expected_mm)
            for group in list_groups(cyst):
                results[method, group].append(
                    (synthetic_cysts.compute_dice(mask, cyst.mask), error_mm, seconds)
                )
    rows = []
    for key, values in sorted(results.items()):
        dice, errors_mm, durations = np.transpose(values)
        fractions = (dice >= 0.85, errors_mm <= 2, (dice >= 0.85) & (errors_mm <= 2))
        percentages = [f"{passed.mean():.0%}" for passed in fractions]
        rows.append((*key, len(dice), np.median(dice), *percentages, np.median(durations)))
    header = ("Method", "Cysts", "Count", "Median Dice", "Dice 0.85", "Within 2 mm", "Both", "CPU seconds")
    print_table(header, rows)
    click_count = cyst_count // 5
    accepted_count = count_accepted_clicks(*cts[0], click_count)
    print(f"Accepted {accepted_count} of {click_count} clicks in a healthy pancreas.")


if __name__ == "__main__":
    main()
