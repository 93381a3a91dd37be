"""The panel's response times, from the click on a real button to the displayed result.

Run as `python -m benchmarks.panel [targets] [tenfold] [cyst] [gland] [thin] [repaint]`, which starts Slicer
on this file. The first two parts time the actions that have a target, and the next three every action. The
slice views are not rendered, since that time belongs to Slicer and the graphics card. The rest of the window
is painted only with `repaint`: without a graphics card, any change then costs a copy of the whole window.
"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

sys.path.append(str(Path(__file__).resolve().parents[1]))
from benchmarks.slicer_timing import (
    CASES,
    HEADER,
    BenchmarkCase,
    Row,
    add_large_case,
    fill_cyst_with_fluid,
    run_in_slicer,
    time_action,
)

if TYPE_CHECKING:
    import qt

    from PancreasRadiomicsBackend.scene import CaseNodes

PARTS = {
    "targets": BenchmarkCase("The real gland and a 3 cm cyst in 512 x 512 x 200", ""),
    "tenfold": BenchmarkCase(CASES["thin"].title, ""),
    **CASES,
}
_REPEAT_COUNTS = {"targets": 5, "tenfold": 5, "thin": 1}
_FILE_NUMBERS = count(1)


class PanelBenchmark:
    """Times actions on one case in the open panel."""

    def __init__(self, case: "CaseNodes", repeat_count: int) -> None:
        from PancreasRadiomicsBackend.worker_pool import get_shared_pool
        from Testing.support import gui_actions

        self.user = gui_actions
        self.case = case
        self.repeat_count = repeat_count
        self.panel = gui_actions.open_panel()
        self.panel.session.select_case(case)
        gui_actions.wait_until(lambda: not get_shared_pool().is_warming_up)
        self.wait_for_results()

    def wait_for_results(self) -> None:
        """Wait for the last job. An error is no result, so it aborts the benchmark."""
        self.user.wait_until(self.user.is_idle, step_ms=1)
        results = self.panel.session.results
        statuses = [status for section in self.panel.sections for status in section.job_statuses]
        for source in (results.features, results.measurements, results.prediction, *statuses):
            if source.error:
                raise source.error

    def time_action(
        self, name: str, action: Callable[[], object], target_ms: int | str = "", **options: Any
    ) -> Row:
        return time_action(
            name, lambda: (action(), self.wait_for_results()), target_ms, self.repeat_count, **options
        )

    def time_button(
        self, name: str, button: "qt.QAbstractButton", target_ms: int | str = "", path: Path | None = None
    ) -> Row:
        """Time a button. Its file dialog, if it has one, gets a new name based on `path` each time."""

        def click_button() -> None:
            numbered_path = path and path.with_stem(f"{path.stem}-{next(_FILE_NUMBERS)}")
            self.user.click_button(button, numbered_path, wait=False)

        return self.time_action(name, click_button, target_ms)

    def time_extraction(self, protocol: str, target_ms: int | str = "") -> Row:
        self.user.select_item(self.panel.case.ui.protocolCombo, protocol)
        return self.time_button(f"Extract, {protocol}", self.panel.result.ui.extractButton, target_ms)

    def time_finding(self) -> Row:
        self.user.select_item(self.panel.case.ui.modelCombo, "ipmn-kyoto-2024")
        buttons = self.panel.result.findings.fields["jaundice"].buttons
        return self.time_action("Answer a finding", buttons["yes"].click, before=buttons["no"].click)

    def time_strokes(self, target_ms: int | str = "") -> Iterator[Row]:
        """Extend the cyst a little with each stroke, and then undo the strokes."""
        import qt

        user = self.user
        user.select_item(self.panel.case.ui.modelCombo, "ipmn-kyoto-2024")
        user.click_button(self.panel.case.ui.editSegmentsButton)
        right, anterior, superior = centre_ras = self.case.segmentation.GetSegmentCenterRAS("Cyst")
        end_points = ((right + 18, anterior + 3 * index, superior) for index in count())

        def paint_stroke() -> None:
            user.paint_stroke(centre_ras, next(end_points))

        yield self.time_action("Live values after a stroke", lambda: None, target_ms, before=paint_stroke)
        undo_button = user.get_segment_editor().findChild(qt.QToolButton, "UndoButton")
        yield self.time_action("Live values after Undo", lambda: None, target_ms, before=undo_button.click)

    def time_cyst_clicks(self) -> Iterator[Row]:
        """Fill the cyst with fluid, and segment it anew. The time includes the live values."""
        user = self.user
        centre_ras = fill_cyst_with_fluid(self.case)
        self.case.segmentation.RemoveSegment("Cyst")
        user.open_panel()
        user.click_button(self.panel.case.ui.cystButton)
        editor = user.get_segment_editor()

        def click_cyst() -> None:
            user.drag_in_red_view(centre_ras, centre_ras)

        def check_click() -> None:
            self.wait_for_results()
            if error := editor.activeEffect().self().options.job_status.error:
                raise error

        yield time_action("Segment cyst, first click", check_click, 1000, 0, click_cyst)
        yield time_action(
            "Segment cyst, later clicks",
            check_click,
            1000,
            self.repeat_count,
            lambda: (editor.undo(), user.wait_until_idle(), click_cyst()),
        )

    def time_effect(self) -> Iterator[Row]:
        import qt

        editor = self.user.get_segment_editor()
        editor.setActiveEffectByName("Pancreas radiomics")
        ui = self.user.get_effect_options().ui
        undo_button = editor.findChild(qt.QToolButton, "UndoButton")
        yield self.time_action(
            "Preview contours",
            ui.previewButton.click,
            before=lambda: (ui.previewButton.setChecked(False), self.wait_for_results()),
        )
        yield self.time_action(
            "Refine contour",
            ui.refineButton.click,
            before=lambda: (undo_button.click(), self.wait_for_results()),
        )

    def time_cancellation(self) -> Row:
        """Time Cancel until the job's process has exited."""
        from PancreasRadiomicsBackend.worker_pool import get_shared_pool

        section = self.panel.stability
        cancel_button = section.job_status.ui.cancelButton

        def start_run() -> None:
            self.user.click_button(section.ui.runButton, wait=False)
            self.user.wait_until(cancel_button.isVisible, timeout_s=30, step_ms=1)

        def cancel_run() -> None:
            worker_count = len(get_shared_pool().workers)
            cancel_button.click()
            self.user.wait_until(
                lambda: len(get_shared_pool().workers) < worker_count, timeout_s=30, step_ms=1
            )

        return self.time_action("Cancel the perturbations", cancel_run, 1000, before=start_run)


def time_targets(benchmark: PanelBenchmark) -> Iterator[Row]:
    yield benchmark.time_extraction("ipmn-risk", 500)
    yield benchmark.time_finding()
    yield benchmark.time_extraction("whole-pancreas", 500)
    yield benchmark.time_button(
        "Run perturbations, 44 variants", benchmark.panel.stability.ui.runButton, 5000
    )
    yield from benchmark.time_strokes(100)
    yield from benchmark.time_cyst_clicks()


def time_every_action(benchmark: PanelBenchmark, protocol: str, directory: Path) -> Iterator[Row]:
    panel = benchmark.panel
    features = panel.features.ui
    stability = panel.stability.ui
    yield benchmark.time_extraction(protocol)
    yield benchmark.time_finding()
    sizes_label = panel.result.summary.ui.sizesLabel
    yield benchmark.time_action(
        "Show a line", lambda: sizes_label.linkActivated("lesion_original_pieces_AxialDiameter")
    )
    yield benchmark.time_button("Export", features.exportButton, path=directory / "features.csv")
    yield benchmark.time_action(
        "Search", lambda: features.searchBox.setText("entropy"), before=features.searchBox.clear
    )
    overlay = features.overlayCombo
    yield benchmark.time_action(
        "RiF overlay", lambda: overlay.setCurrentIndex(1), before=lambda: overlay.setCurrentIndex(0)
    )
    yield benchmark.time_button("Feature map", features.mapButton)
    yield benchmark.time_button("Run perturbations", stability.runButton)
    yield benchmark.time_action(
        "Show a variant",
        stability.previousButton.click,
        before=lambda: stability.variantCombo.setCurrentIndex(0),
    )
    yield benchmark.time_button("Plot the changes", stability.plotButton)
    yield benchmark.time_button("Values and report", stability.exportButton, path=directory / "stability")
    yield benchmark.time_action(
        "Remove overlays",
        panel.remove_overlays_button.click,
        before=lambda: benchmark.user.click_button(features.mapButton),
    )
    if protocol == "whole-pancreas":  # The other runs end before Cancel appears.
        yield benchmark.time_cancellation()
    yield benchmark.time_button("Score under perturbation", panel.model_details.ui.rangeButton)
    yield benchmark.time_button("Case report", panel.result.ui.reportButton, path=directory / "report.html")
    yield from benchmark.time_strokes()
    yield from benchmark.time_effect()
    yield from benchmark.time_cyst_clicks()


def time_first_opening() -> Row:
    import slicer

    from Testing.support.slicer_app import wait_until

    def open_module() -> None:
        slicer.util.selectModule("PancreasRadiomics")
        loader = slicer.util.getModuleWidget("PancreasRadiomics").loader
        wait_until(lambda: not loader.is_loading, step_s=0)
        slicer.app.processEvents()

    return time_action("Open the module for the first time", open_module, repeats=0)


def run_parts(part_names: list[str], directory: Path) -> None:
    import slicer

    from benchmarks.timing import print_table

    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
    slicer.app.pauseRender()
    slicer.util.mainWindow().updatesEnabled = "repaint" in sys.argv
    slicer.app.processEvents()
    print_table(HEADER, [time_first_opening()])
    for name in part_names:
        title, protocol = PARTS[name]
        case_name = {"targets": "gland", "tenfold": "thin"}.get(name, name)
        benchmark = PanelBenchmark(add_large_case(case_name), _REPEAT_COUNTS.get(name, 2))
        if protocol:
            rows = time_every_action(benchmark, protocol, directory)
        else:
            rows = time_targets(benchmark) if name == "targets" else benchmark.time_strokes(250)
        print_table((title, *HEADER[1:]), rows)


def main() -> None:
    part_names = [name for name in sys.argv[1:] if name in PARTS] or list(PARTS)
    if "slicer" not in sys.modules:
        run_in_slicer(__file__, *part_names, *({"repaint"} & set(sys.argv)))
        return
    with tempfile.TemporaryDirectory() as directory:
        run_parts(part_names, Path(directory))


if __name__ == "__main__":
    main()
