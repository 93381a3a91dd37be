"""The field in which the user names a cohort: a directory of scans, or a table."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

from PancreasRadiomicsLib.cohort.summary import DiscoverySummary
from PancreasRadiomicsLib.errors import InputError

from ..forms import ask_path, format_count
from ..job_status import JobStatus

_NAME_FILTER = "Case lists and feature tables (*.csv *.xlsx *.tsv *.txt)"


class CaseSourceField:
    """Connects `ui.casesEdit`, `ui.directoryButton` and `ui.listButton`. `on_selected` receives the path."""

    def __init__(
        self, ui: SimpleNamespace, job_status: JobStatus, on_selected: Callable[[Path], object]
    ) -> None:
        self._edit = ui.casesEdit
        self._on_selected = on_selected
        job_status.connect_button(ui.directoryButton, lambda: self._ask_path("Select the directory of scans"))
        job_status.connect_button(ui.listButton, lambda: self._ask_path("Select a case list", _NAME_FILTER))
        self._edit.connect("editingFinished()", lambda: job_status.run_action(self._use_typed_path))

    def show_path(self, path: str) -> None:
        if not self._edit.modified and self._edit.text != path:
            self._edit.text = path

    def _ask_path(self, title: str, name_filter: str = "") -> None:
        if path := ask_path(title, name_filter=name_filter):
            self._on_selected(path)

    def _use_typed_path(self) -> None:
        text = self._edit.text.strip().strip('"')
        if not (self._edit.modified and text):
            return
        self._edit.modified = False
        path = Path(text).expanduser()
        if not path.exists():
            description = f"There is no file or directory {text}"
            raise InputError(
                description, code="read_failed", remedy="check the path", parameter="cases", value=text
            )
        self._on_selected(path.absolute())


def format_discovery(summary: DiscoverySummary) -> str:
    """Describe a case list that was generated from a directory."""
    list_name = summary.out.name
    sentences = [f"Found {format_count(summary.cases, 'case')}."]
    if summary.incomplete_cases:
        sentences.append(
            f"In {len(summary.incomplete_cases):,} a file is missing or unclear: see 'to_do' in {list_name}."
        )
    if summary.pseudonymized:
        sentences.append(
            f"Their names may be patients' names, so the results use codes. Do not share {list_name}."
        )
    if summary.repeated_patient_count:
        sentences.append(f"{summary.repeated_patient_count:,} share a patient with another case.")
    return " ".join(sentences)
