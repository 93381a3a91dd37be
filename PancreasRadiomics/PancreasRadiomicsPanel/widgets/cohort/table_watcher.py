"""Read a user's table in the background whenever its path or its content changes."""

from pathlib import Path
from typing import NamedTuple

import qt

from PancreasRadiomicsLib.cohort.case_entry import COLUMNS, REMARK_COLUMNS
from PancreasRadiomicsLib.io.tables.table import Table
from PancreasRadiomicsLib.protocol.columns import parse_column

from ...state.study import StudyRunner
from ..job_status import JobStatus

_NON_CLINICAL_COLUMNS = (*COLUMNS, *REMARK_COLUMNS, "error")


class _FileVersion(NamedTuple):
    path: str
    modification_time_ns: int
    id_column: str


class TableWatcher:
    """Keeps `table` equal to a file's content. `job_status` displays any error, naming the `table_kind`."""

    def __init__(self, job_status: JobStatus, table_kind: str) -> None:
        self.table: Table | None = None
        self._job_status = job_status
        self._table_kind = table_kind
        self._version: _FileVersion | None = None
        self._watcher = qt.QFileSystemWatcher(job_status.widget)
        for signal in ("fileChanged(QString)", "directoryChanged(QString)"):
            self._watcher.connect(signal, lambda _: job_status.on_changed())

    @property
    def columns(self) -> tuple[str, ...]:
        return self.table.columns if self.table else ()

    @property
    def clinical_columns(self) -> list[str]:
        """The columns that can be an outcome or a predictor."""
        if not (self.table and self._version):
            return []
        reserved = set(map(self.table.find_column, (*_NON_CLINICAL_COLUMNS, self._version.id_column)))
        return [name for name in self.table.columns if name not in reserved and not parse_column(name)]

    @property
    def file_version(self) -> str:
        """A value that changes whenever the file is saved."""
        return str(self._version.modification_time_ns) if self._version else ""

    def watch_file(self, study: StudyRunner, path: str, id_column: str = "") -> None:
        """Start reading `path`, unless this version of it has been read."""
        try:
            is_file = Path(path).is_file()
            version = _FileVersion(path, Path(path).stat().st_mtime_ns, id_column) if is_file else None
        except (OSError, ValueError):
            version = None
        if version == self._version or (version and not study.logic.packagesReady):
            return
        self._version = version
        self.table = None
        self._job_status.discard_job()
        if version is None:
            return
        for watched_path in (*self._watcher.files(), *self._watcher.directories()):
            self._watcher.removePath(watched_path)
        # Spreadsheet programs save by replacing the file, which only the directory's watch reports.
        self._watcher.addPaths([path, str(Path(path).parent)])
        job = study.start_reading(path, self._table_kind, id_column)
        self._job_status.track_job(job, f"Reading the {self._table_kind}", self._store_table)

    def _store_table(self, table: Table) -> None:
        self.table = table
