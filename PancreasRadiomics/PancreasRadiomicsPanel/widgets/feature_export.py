"""Export the features of the selected case, of each lesion or of each segment, to a file or a table node."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.reports.key_measurements import build_result_columns
from PancreasRadiomicsLib.results import Features
from PancreasRadiomicsLib.worker import operations

from ..error_formatting import format_case_error
from ..state.session import PanelSession
from ..views.feature_table_node import add_feature_table_node, show_table_node
from .forms import ask_path, fill_combo
from .job_status import JobStatus

#: Receives the features by lesion ID or segment name (or under "" for the case), and remarks to display.
type RowsCallback = Callable[[dict[str, Features], str], str | None]

#: The values are those of the library's option `per`.
_SCOPE_ITEMS = (
    ("case", "This case", "The features, the key measurements and the result."),
    ("lesion", "Each lesion", "The features of every lesion, one by one."),
    (
        "segment",
        "Each segment",
        "The features of every segment of the main segmentation, with or without a role.",
    ),
)


class FeatureExport:
    """Connects `ui.scopeCombo`, `ui.tableButton` and `ui.exportButton`."""

    def __init__(self, session: PanelSession, ui: SimpleNamespace, job_status: JobStatus) -> None:
        self._session = session
        self._ui = ui
        self._job_status = job_status
        fill_combo(ui.scopeCombo, _SCOPE_ITEMS, "case")
        ui.scopeCombo.connect("currentIndexChanged(int)", lambda _: self.refresh())
        job_status.connect_button(ui.tableButton, lambda: self._compute_rows(self._show_table))
        job_status.connect_button(ui.exportButton, self._export_file)

    def refresh(self) -> None:
        ui = self._ui
        results = self._session.results
        is_current = results.features.current_value is not None and not results.summary_stale
        is_available = is_current or ui.scopeCombo.currentData != "case"
        ui.tableButton.enabled = ui.exportButton.enabled = is_available and not self._job_status.running
        ui.scopeCombo.enabled = not self._job_status.running

    def _compute_rows(self, on_done: RowsCallback) -> None:
        session = self._session
        selection = session.selection
        scope = self._ui.scopeCombo.currentData
        protocol = selection.protocol
        if scope == "lesion":
            job = session.logic.startExtractLesions(selection.get_all_lesion_nodes(protocol), protocol)
            self._job_status.track_job(job, "Measuring each lesion", lambda rows: on_done(rows, ""))
        elif scope == "segment":
            segment_job = session.logic.startExtractSegments(selection.get_case_nodes(), protocol)
            self._job_status.track_job(
                segment_job, "Measuring each segment", partial(self._name_segments, on_done)
            )
        elif features := session.results.features.current_value:
            on_done({"": features}, "")

    def _name_segments(
        self, on_done: RowsCallback, results: Mapping[str, Features | InputError]
    ) -> str | None:
        segmentation = self._session.selection.segmentation.GetSegmentation()
        rows: dict[str, Features] = {}
        remarks = []
        for segment_id, result in results.items():
            segment = segmentation.GetSegment(segment_id)
            name = segment.GetName() if segment else segment_id
            if isinstance(result, InputError):
                remarks.append(f"Left out {name}. {format_case_error(result)}")
            else:
                rows[f"{name} ({segment_id})" if name in rows else name] = result
        return on_done(rows, " ".join(remarks)) if rows else " ".join(remarks) or "There is no segment."

    def _show_table(self, rows: dict[str, Features], remarks: str) -> str:
        scope = self._ui.scopeCombo.currentData
        measurements = self._session.results.measurements.value
        if scope == "case":
            columns = {"Value": [features for features in (measurements, rows[""]) if features]}
        else:
            columns = {
                f"Lesion {key}" if scope == "lesion" else key: [features] for key, features in rows.items()
            }
        show_table_node(add_feature_table_node(f"{self._get_case_id()} features", columns))
        return remarks

    def _export_file(self) -> None:
        if path := ask_path("Export features", name_filter="Tables (*.csv)", save_as="features.csv"):
            self._compute_rows(partial(self._write_rows, path))

    def _write_rows(self, path: Path, rows: dict[str, Features], remarks: str) -> None:
        results = self._session.results
        scope = self._ui.scopeCombo.currentData
        extra_columns = None
        if scope == "case":
            extra_columns = build_result_columns(results.measurements.value, results.prediction.current_value)
        # The file dialog has already asked before replacing a file.
        request = operations.WRITE_FEATURES(
            path,
            rows.get("") or rows,
            case_id=self._get_case_id(),
            per=scope,
            extra_columns=extra_columns,
            overwrite=True,
        )
        message = f"Wrote {path.name}, with the settings and notes beside it. {remarks}".strip()
        self._job_status.track_job(self._session.logic.startRequest(request), "Exporting", lambda _: message)

    def _get_case_id(self) -> str:
        return self._session.state.settings.case_id.strip() or "case"
