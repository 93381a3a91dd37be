"""Shared by the benchmarks in the Slicer application: its launch, the cases and the timer.

Slicer and the module are imported only inside functions, since this file is also imported outside Slicer.
"""

import statistics
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from .timing import REAL_CT, REAL_MASK

if TYPE_CHECKING:
    from PancreasRadiomicsBackend.scene import CaseNodes
    from PancreasRadiomicsLib.images.geometry import Volume


class BenchmarkCase(NamedTuple):
    title: str
    protocol: str


HEADER = ("In Slicer", "Median ms", "Longest block of the interface, ms", "Target ms")
Row = tuple[str, float, float | str, int | str]
CASES = {
    "cyst": BenchmarkCase("A synthetic 1 cm cyst", "ipmn-risk"),
    "gland": BenchmarkCase("The real gland in 512 x 512 x 200", "whole-pancreas"),
    "thin": BenchmarkCase("Ten times the gland's voxels in 512 x 512 x 1000", "whole-pancreas"),
}
_IMAGE_SHAPE = (200, 512, 512)
_TICK_INTERVAL_MS = 2


def run_in_slicer(script: str, *arguments: object, **options: Any) -> None:
    """Run a benchmark in Slicer, and print the tables in its output."""
    from Testing.support.slicer_app import run_script

    completed = run_script(script, *arguments, main_window=True, timeout=3600, **options)
    print("\n".join(line for line in completed.stdout.splitlines() if line[:1] in ("|", "")), flush=True)
    if completed.returncode:
        sys.exit(completed.stderr)


def time_action(
    name: str,
    job: Callable[[], object],
    target: int | str = "",
    repeats: int = 5,
    before: Callable[[], object] = lambda: None,
) -> Row:
    """Time `job` after one warm-up run. Its longest block is the most CPU time between two timer events.

    `before` prepares each run, and is not timed. With no `repeats`, the warm-up run itself is timed.
    """
    import qt

    tick_times: list[float] = []
    durations_s = []
    longest_blocks_s = []
    timer = qt.QTimer()
    timer.connect("timeout()", lambda: tick_times.append(time.thread_time()))
    timer.start(_TICK_INTERVAL_MS)
    for _ in range(1 + repeats):
        before()
        tick_times[:] = [time.thread_time()]
        start_time = time.perf_counter()
        job()
        durations_s.append(time.perf_counter() - start_time)
        longest_blocks_s.append(
            max(end - start for start, end in pairwise([*tick_times, time.thread_time()]))
        )
    timer.stop()
    first_index = 1 if repeats else 0
    return (
        name,
        1000 * statistics.median(durations_s[first_index:]),
        1000 * max(longest_blocks_s[first_index:]),
        target,
    )


def add_large_case(name: str = "gland") -> "CaseNodes":
    """Replace the scene with one of `CASES`: the real CT padded to a full scan, with a ball as its cyst."""
    import numpy as np
    import SimpleITK as sitk
    import slicer

    from PancreasRadiomicsBackend import scene_output
    from PancreasRadiomicsBackend.scene import CaseNodes
    from PancreasRadiomicsLib.images.geometry import Box, Patch, Volume
    from PancreasRadiomicsLib.images.masks import crop_mask
    from PancreasRadiomicsLib.images.sitk_conversion import convert_from_sitk

    ct, gland = (convert_from_sitk(sitk.ReadImage(str(path))) for path in (REAL_CT, REAL_MASK))
    gland_indices = np.argwhere(gland.array)
    offsets = np.moveaxis(np.indices(ct.grid.shape), 0, -1) - gland_indices[len(gland_indices) // 2]
    cyst = np.linalg.norm(offsets * ct.grid.spacing_mm, axis=-1) < (5 if name == "cyst" else 15)
    start = np.subtract(ct.grid.shape, _IMAGE_SHAPE) // 2
    box = Box.from_bounds(start, start + _IMAGE_SHAPE)

    def pad_array(array: np.ndarray, *padding_mode: Any) -> Volume:
        volume = Volume(Patch(array).take(box, *padding_mode), ct.grid.crop(box))
        return _resample_to_thin_slices(volume) if name == "thin" else volume

    scene = slicer.mrmlScene
    scene.Clear()
    volume_node = scene_output.add_volume(scene, pad_array(ct.array, "reflect"), "CT")
    masks = {"Pancreas": crop_mask(pad_array(gland.array > 0)), "Cyst": crop_mask(pad_array(cyst))}
    segmentation_node = scene_output.add_masks(scene, masks, "Contours")
    segmentation_node.SetReferenceImageGeometryParameterFromVolumeNode(volume_node)
    roles = {"pancreas": "Pancreas", "lesion": "Cyst", "duct": None, "nodule": None}
    return CaseNodes(volume_node, segmentation_node, roles)


def fill_cyst_with_fluid(case: "CaseNodes", noise_seed: int = 0) -> tuple[float, float, float]:
    """Give the cyst of `add_large_case` 15 HU with noise, and return its centre in RAS."""
    import numpy as np
    import slicer

    is_cyst = slicer.util.arrayFromSegmentBinaryLabelmap(case.segmentation, "Cyst", case.image) > 0
    fluid_hu = np.random.default_rng(noise_seed).normal(15, 12, np.count_nonzero(is_cyst))
    slicer.util.arrayFromVolume(case.image)[is_cyst] = fluid_hu
    slicer.util.arrayFromVolumeModified(case.image)
    right, anterior, superior = case.segmentation.GetSegmentCenterRAS("Cyst")
    return right, anterior, superior


def _resample_to_thin_slices(volume: "Volume") -> "Volume":
    """Repeat each slice five times, and magnify its area by two about its centre."""
    import numpy as np

    from PancreasRadiomicsLib.images.geometry import Grid, Volume

    indices = np.rint(256 + (np.arange(512) - 256) / 2**0.5).astype(int)
    array = volume.array.take(indices, axis=1).take(indices, axis=2).repeat(5, axis=0)
    return Volume(array, Grid(array.shape, (0.5, *volume.grid.spacing_mm[1:]), (0.0, 0.0, 0.0)))
