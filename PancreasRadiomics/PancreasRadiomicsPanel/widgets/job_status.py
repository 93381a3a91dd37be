"""The strip under a button: a progress bar and Cancel while its job runs, then the outcome."""

import time
from collections.abc import Callable
from typing import Any

import qt
import slicer

from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsLib.errors import InputError

from ..error_formatting import ErrorFormatter, format_case_error
from .forms import ask_yes_no, connect_button, load_form

#: The interval between progress updates. A shorter job shows no progress, so the layout does not jump.
#: Nothing is animated: without a GPU, as on remote desktops, each frame repaints the whole window.
_UPDATE_INTERVAL_MS = 400
_ICON_SIZE_PX = 16


class JobStatus:
    """Tracks one job at a time, and displays its progress, its result message or its error.

    Parameters
    ----------
    container
        The widget whose layout receives the strip. It is hidden while there is nothing to show.
    on_changed
        Called when a job starts or ends.
    format_error
        Formats an error in terms of the controls near `container`.
    """

    def __init__(
        self,
        container: qt.QWidget,
        on_changed: Callable[[], object],
        format_error: ErrorFormatter = format_case_error,
    ) -> None:
        self.widget, self.ui = load_form("JobStatus")
        self.job: Job[Any] | None = None
        #: The error that is displayed, if any.
        self.error: Exception | None = None
        self.on_changed = on_changed
        self._container = container
        self._format_error = format_error
        self._title = ""
        self._start_time = 0.0
        self._progress = (0, 0, "")
        self._timer = qt.QTimer(self.widget)
        self._timer.connect("timeout()", self._show_progress)
        icon = slicer.app.style().standardIcon(qt.QStyle.SP_MessageBoxWarning)
        self.ui.iconLabel.setPixmap(icon.pixmap(_ICON_SIZE_PX, _ICON_SIZE_PX))
        container.layout().addWidget(self.widget)
        connect_button(self.ui.cancelButton, self.cancel_job)
        self.show_message("")

    @property
    def running(self) -> bool:
        return self.job is not None

    @property
    def message(self) -> str:
        return str(self.ui.messageLabel.text)

    def track_job[T](
        self, job: Job[T], title: str, on_done: Callable[[T], str | None] = lambda _: None
    ) -> None:
        """Track `job` instead of any earlier one. `on_done` receives its result and may return a message."""
        self.discard_job()
        self.job = job
        self._title = title
        self._start_time = time.monotonic()
        self._progress = (0, 0, "")
        self._timer.start(_UPDATE_INTERVAL_MS)

        def finish(show_outcome: Callable[[], object]) -> None:
            if self.job is job:
                self.job = None
                self.show_message("")
                self.run_action(show_outcome)
                self.on_changed()

        def show_result(result: T) -> None:
            if message := on_done(result):
                self.show_message(message)

        job.connect(
            done=lambda result: finish(lambda: show_result(result)),
            failed=lambda error: finish(lambda: self.show_error(error)),
            cancelled=lambda: finish(lambda: self.show_message("Cancelled.")),
            progress=self._on_progress,
        )
        self.on_changed()

    def track_writing_job[T](
        self, start_job: Callable[[bool], Job[T]], title: str, on_done: Callable[[T], str | None]
    ) -> None:
        """Track `start_job(overwrite=False)`. If it would replace a file, ask, and retry with True."""

        def confirm_overwrite(error: Exception) -> None:
            if isinstance(error, InputError) and error.code == "output_exists":
                cause = InputError(error.description, code=error.code)
                if ask_yes_no(f"{self._format_error(cause)}\n\nReplace it?"):
                    self.run_action(lambda: self.track_job(start_job(True), title, on_done))
                else:
                    self.show_message("Nothing was replaced.")

        job = start_job(False)
        self.track_job(job, title, on_done)
        job.connect(failed=confirm_overwrite)

    def run_action[*Arguments](self, action: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        """Call `action`, and display the `InputError` that it raises, if any."""
        try:
            action(*arguments)
        except InputError as error:
            self.discard_job()
            self.show_error(error)

    def connect_button(self, button: qt.QAbstractButton, action: Callable[[], object]) -> None:
        """Run `action` through `run_action` when `button` is clicked."""
        connect_button(button, lambda: self.run_action(action))

    def cancel_job(self) -> None:
        if self.job:
            self.job.cancel()

    def discard_job(self) -> None:
        """Stop tracking the job, discard its result and clear the message."""
        job = self.job
        self.job = None
        if job:
            job.discard()
        self.show_message("")

    def show_message(self, message: str) -> None:
        """Display `message`, or hide the strip if it is empty."""
        self._update_strip(message, None)

    def show_error(self, error: Exception) -> None:
        self._update_strip(self._format_error(error), error)

    def _update_strip(self, message: str, error: Exception | None) -> None:
        self.error = error
        if not self.running:
            self._timer.stop()
        self.ui.progressRow.visible = self.running
        self.ui.messageLabel.text = message
        self.ui.iconLabel.visible = error is not None
        self._container.visible = bool(message)

    def _on_progress(self, completed: int, total: int, description: str) -> None:
        self._progress = (completed, total, description)

    def _show_progress(self) -> None:
        completed, total, description = self._progress
        self.ui.progressBar.setRange(0, total or 1)
        self.ui.progressBar.value = completed if total else 0
        details = [f"{completed} of {total}"] if total else []
        if elapsed_s := int(time.monotonic() - self._start_time):
            details.append(f"{elapsed_s} s")
        title = f"{self._title} ({', '.join(details)})" if details else self._title
        self.show_message(f"{title}: {description}" if description else f"{title}...")
