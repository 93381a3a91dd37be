"""Times Slicer's start, the console and headless Slicer. benchmarks.panel times the panel.

Run as `python -m benchmarks.in_slicer [PART ...]`, where a part is cyst, gland, thin, cohort, headless or
setup; by default, all but setup, which installs the packages into a temporary directory. No view is drawn.
The time inside Slicer's C++ has a column of its own, since it depends on how Slicer was compiled.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

sys.path.append(str(Path(__file__).resolve().parents[1]))
from benchmarks.slicer_timing import (
    CASES,
    HEADER,
    add_large_case,
    fill_cyst_with_fluid,
    run_in_slicer,
    time_action,
)
from benchmarks.timing import REAL_CT, REAL_MASK, ROOT, measure_best_seconds, print_table

if TYPE_CHECKING:
    from PancreasRadiomicsBackend.logic import PancreasRadiomicsLogic
    from PancreasRadiomicsBackend.scene import CaseNodes
    from PancreasRadiomicsLib.images.geometry import Vector

type Row = tuple[object, ...]
COLUMNS = (*HEADER[1:], "In Slicer's C++, ms")
DEFAULT_PARTS = (*CASES, "cohort", "headless")


def time_with_native_calls(name: str, job: Callable[[], object], *arguments: Any, **options: Any) -> Row:
    """Time `job`, and add the CPU time that its warm-up run spends in methods of VTK and MRML objects."""
    import vtk

    native_s = 0.0
    run_count = 0

    def on_profile_event(_frame: object, event: str, function: Any) -> None:
        nonlocal native_s
        if event.startswith("c_") and isinstance(function.__self__, vtk.vtkObjectBase):
            native_s += time.thread_time() * (-1 if event == "c_call" else 1)

    def run_job() -> None:
        nonlocal run_count
        sys.setprofile(None if run_count else on_profile_event)
        job()
        sys.setprofile(None)
        run_count += 1

    return *time_action(name, run_job, *arguments, **options), 1000 * native_s


def time_module_load() -> Row:
    """Load the module as Slicer does when it starts."""
    import qt
    import slicer

    factory = slicer.app.moduleManager().factoryManager()
    start_time = time.perf_counter()
    factory.registerModule(qt.QFileInfo(str(ROOT / "PancreasRadiomics" / "PancreasRadiomics.py")))
    factory.loadModules(["PancreasRadiomics"])
    import_module("PancreasRadiomics")._register_effects_and_plugins()
    # Slicer deletes these from __main__ when it loads a module.
    globals().update({name: import_module(name) for name in ("os", "sys")})
    return "Added to Slicer's start", 1000 * (time.perf_counter() - start_time), 50


def time_console(logic: "PancreasRadiomicsLogic", case_name: str, directory: Path) -> Iterator[Row]:
    """Time each method on one case."""
    import slicer

    from PancreasRadiomicsLib.reports.key_measurements import build_measurement_protocol
    from PancreasRadiomicsSelfTest.transforms import add_rigid_transform, add_thin_plate_transform

    case = add_large_case(case_name)
    protocol = CASES[case_name].protocol
    nodes = (case.image, case.segmentation)
    is_thin = case_name == "thin"

    def time_row(title: str, job: Callable[[], object], target_ms: int | str = "", **options: Any) -> Row:
        return time_with_native_calls(
            title, job, "" if is_thin else target_ms, 1 if is_thin else 3, **options
        )

    def extract() -> object:
        return logic.extract(*nodes, protocol)

    yield time_row("extract, starting the worker", extract, before=logic.shutdown)
    yield time_row("extract", extract, 500)
    yield time_row("Key measurements", lambda: logic.extract(*nodes, build_measurement_protocol("")), 100)
    yield time_row("predict, ipmn-kyoto-2024", lambda: logic.predict(*nodes, "ipmn-kyoto-2024"), 250)
    yield time_row("stability", lambda: logic.stability(*nodes, protocol), 5000)
    yield time_row("featureMaps, one", lambda: logic.featureMaps(*nodes, protocol, ["firstorder_Entropy"]))
    slicer.util.exportNode(case.image, str(directory / "ct.nrrd"), {"useCompression": 0})
    slicer.util.exportNode(case.segmentation, str(directory / "masks.seg.nrrd"))
    transforms = [("CT under a linear", case.image, add_rigid_transform)]
    if not is_thin:
        transforms.append(("masks under a non-linear", case.segmentation, add_thin_plate_transform))
        transforms.append(("CT under a non-linear", case.image, add_thin_plate_transform))
    for title, node, add_transform in transforms:
        node.SetAndObserveTransformNodeID(add_transform(slicer.mrmlScene).GetID())
        yield time_row(f"extract, {title} transform", extract)
        node.SetAndObserveTransformNodeID(None)
    cases = directory / "cases.csv"
    cases.write_text("case_id,image,segmentation\na,ct.nrrd,masks.seg.nrrd\n", encoding="utf-8")
    yield time_row(
        "Load a listed case",
        lambda: logic.startLoadCase(cases, "a", protocol).wait(),
        before=slicer.mrmlScene.Clear,
    )


def time_during_cohort_run(logic: "PancreasRadiomicsLogic", directory: Path) -> Iterator[Row]:
    """Extract while a cohort runs on every core. Then cancel that run, and wait for its worker to exit."""
    from PancreasRadiomicsBackend.worker_pool import get_shared_pool
    from Testing.support.slicer_app import wait_until

    case = add_large_case()
    logic.shutdown()
    cases = directory / "cohort.csv"
    rows = "".join(f"{number},{REAL_CT},{REAL_MASK},1\n" for number in range(200))
    cases.write_text(f"case_id,image,segmentation,segment_pancreas\n{rows}", encoding="utf-8")
    completed_counts = []
    job = logic.start("stability_cohort", cases, out=directory / "out")
    job.connect(progress=lambda completed_count, *_: completed_counts.append(completed_count))
    wait_until(lambda: any(completed_counts))
    (worker,) = get_shared_pool().workers
    yield time_with_native_calls("extract, concurrently", lambda: logic.startExtract(case).wait(), 500)
    start_time = time.perf_counter()
    job.cancel()
    wait_until(lambda: worker.finished)
    yield "Cancel", 1000 * (time.perf_counter() - start_time), "", 1000, ""


def time_setup(logic: "PancreasRadiomicsLogic") -> Iterator[Row]:
    """Install with an empty kernel cache, and compare the first run of each operation with the second.

    Each run has a newly loaded case with other voxels, so that no crop of the CT is reused.
    """
    from PancreasRadiomicsBackend.voxel_transfer import convert_ras_to_lps
    from Testing.support.gui_actions import process_events

    start_time = time.perf_counter()
    logic.installPackages()
    yield "Install and compile", time.perf_counter() - start_time, "", ""
    cache_directory = Path(os.environ["NUMBA_CACHE_DIR"])
    jobs: dict[str, Callable[[CaseNodes, Vector], object]] = {
        "extract, whole-pancreas": lambda case, _: logic.startExtract(case, "whole-pancreas").wait(),
        "extract, ipmn-risk": lambda case, _: logic.startExtract(case, "ipmn-risk").wait(),
        "Segment cyst": lambda case, seed_mm: logic.startSegmentCyst(case.image, seed_mm).wait(),
        "stability, starting its worker": lambda case, _: (
            logic.startStability(case).wait(),
            logic.shutdown(),
        ),
    }
    noise_seeds = count()
    for title, job in jobs.items():
        cached_files = set(cache_directory.rglob("*.nbc"))
        durations_s = []
        for _ in range(2):
            case = add_large_case()
            seed_mm = convert_ras_to_lps(fill_cyst_with_fluid(case, next(noise_seeds)))
            process_events(500)  # Slicer updates its views for the new scene.
            durations_s.append(measure_best_seconds(partial(job, case, seed_mm), 1, warm=False))
        yield title, *durations_s, len(set(cache_directory.rglob("*.nbc")) - cached_files)


def time_headless(directory: Path) -> Iterator[Row]:
    from Testing.support.slicer_app import run_headless, run_script

    empty_script = directory / "empty.py"
    empty_script.touch()
    baseline_s = measure_best_seconds(
        lambda: run_script(empty_script, testing=False, module_paths=()), 2, warm=False
    )
    yield "Slicer's own start and exit", baseline_s, ""
    for command, output_name in (("extract", "features.csv"), ("stability", "stability")):
        argv = [command, "--image", REAL_CT, "--segmentation", REAL_MASK, "--segment", "pancreas=1"]
        argv += ["--protocol", "whole-pancreas", "--out", output_name, "--log", "log"]
        start_time = time.perf_counter()
        run_headless(*argv, cwd=directory).check_returncode()
        duration_s = time.perf_counter() - start_time
        yield command, duration_s, duration_s - baseline_s


def run_parts_in_slicer(parts: list[str], directory: Path) -> None:
    import slicer

    print_table(("The module", "ms", "Target ms"), [time_module_load()])
    slicer.app.pauseRender()
    logic = import_module("PancreasRadiomics").PancreasRadiomicsLogic()
    for part in parts:
        if part == "setup":
            print_table(
                ("After installation", "First, s", "Second, s", "Kernels compiled"),
                time_setup(slicer.util.getModuleLogic("PancreasRadiomics")),
            )
        elif part == "cohort":
            print_table(("A cohort's stability run", *COLUMNS), time_during_cohort_run(logic, directory))
        elif part in CASES:
            print_table((", ".join(CASES[part]), *COLUMNS), time_console(logic, part, directory))


def main() -> None:
    parts = [argument for argument in sys.argv[1:] if argument in (*DEFAULT_PARTS, "setup")] or [
        *DEFAULT_PARTS
    ]
    if "slicer" in sys.modules:
        run_parts_in_slicer(parts, Path(sys.argv[-1]))
        return
    with tempfile.TemporaryDirectory() as directory:
        if "setup" in parts:
            environment = {
                "PANCREAS_RADIOMICS_PACKAGES": directory,
                "NUMBA_CACHE_DIR": Path(directory, "kernels"),
            }
            run_in_slicer(__file__, "setup", directory, module_paths=(), environment=environment)
        if slicer_parts := [part for part in parts if part not in ("setup", "headless")]:
            run_in_slicer(__file__, *slicer_parts, directory, module_paths=())
        if "headless" in parts:
            print_table(
                ("Headless, the real gland", "Seconds", "Without Slicer's own"),
                time_headless(Path(directory)),
            )


if __name__ == "__main__":
    main()
