"""Background jobs: generators that run in Slicer's event loop, and delegate computation to a worker."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from inspect import GEN_CREATED, GEN_RUNNING, getgeneratorstate
from typing import ClassVar, Self, cast

import qt

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.worker import messages

from .slicer_types import MrmlNode, MrmlScene
from .steps import JobSteps
from .worker_pool import PendingRequest, get_shared_pool

#: How long a job may block the event loop before it must let Slicer redraw.
_TIME_SLICE_S = 0.01
_logger = logging.getLogger("PancreasRadiomics")


class WorkerError(RuntimeError):
    """The worker exited, or raised an unexpected exception. `details` is its stderr output or traceback."""

    def __init__(self, message: str, details: str) -> None:
        super().__init__(message)
        self.details = details


class Cancelled(RuntimeError):
    """Raised by `Job.wait` if the job was cancelled."""


class Job[Result]:
    """A background computation, which starts when Slicer's event loop next runs.

    Parameters
    ----------
    steps
        The generator to run.
    scene, nodes
        Closing `scene`, or removing one of `nodes` from it, cancels the job.
    """

    active_jobs: ClassVar[list["Job[object]"]] = []

    def __init__(
        self, steps: JobSteps[Result], scene: MrmlScene = None, nodes: Iterable[MrmlNode] = ()
    ) -> None:
        self.running = True
        self.discarded = False
        self._steps = steps
        self._callbacks: dict[str, list[Callable[..., object]]] = defaultdict(list)
        self._dependency: PendingRequest | Job[object] | None = None
        self._result: object = None
        self._error: Exception | None = None
        self._scene = scene
        self._nodes = tuple(nodes)
        self._observer_tags = []
        if scene is not None:
            self._observer_tags = [
                scene.AddObserver(scene.StartCloseEvent, lambda *_: self.cancel()),
                scene.AddObserver(scene.NodeRemovedEvent, self._on_node_removed),
            ]
        self.active_jobs.append(self)
        qt.QTimer.singleShot(0, self.start_now)

    def connect(
        self,
        *,
        done: Callable[[Result], object] | None = None,
        failed: Callable[[Exception], object] | None = None,
        progress: Callable[[int, int, str], object] | None = None,
        cancelled: Callable[[], object] | None = None,
        output: Callable[[str, str], object] | None = None,
    ) -> Self:
        """Add callbacks, and return the job. Exactly one of `done`, `failed` and `cancelled` is called.

        Parameters
        ----------
        done
            Called with the result.
        failed
            Called with the exception, normally an `InputError` or a `WorkerError`.
        progress
            Called with the number of completed steps, the total (0 if it is unknown) and a description.
        cancelled
            Called without arguments.
        output
            Called with "stdout" or "stderr", and the text that the worker wrote to that stream.
        """
        callbacks = {
            "done": done,
            "failed": failed,
            "progress": progress,
            "cancelled": cancelled,
            "output": output,
        }
        for event, callback in callbacks.items():
            if callback is not None:
                self._callbacks[event].append(callback)
        return self

    def start_now(self) -> None:
        """Run the first time slice without waiting for the event loop, which may first redraw the window."""
        if getgeneratorstate(self._steps) == GEN_CREATED:
            self._run_step(None, None)

    def wait(self) -> Result:
        """Return the result or raise the error. Slicer's event loop keeps running until then."""
        if self.running:
            event_loop = qt.QEventLoop()
            self._callbacks["finished"].append(event_loop.quit)
            self._callbacks["failed"].append(lambda _: None)  # The error is raised below, so do not log it.
            event_loop.exec_()
            self.cancel()  # The event loop also exits when Slicer quits.
        if self._error is not None:
            raise self._error
        return cast(Result, self._result)

    def await_result(self) -> JobSteps[Result]:
        """Wait for this job inside the steps of another, as in `result = yield from job.await_result()`."""
        return cast(Result, (yield self))

    def cancel(self) -> None:
        """Cancel the job and interrupt its computation."""
        self._abort(interrupt=True)

    def discard(self) -> None:
        """Cancel the job without restarting the resident worker, when a newer job is about to replace it."""
        self.discarded = self.discarded or self.running
        self._abort(interrupt=False)

    def _abort(self, *, interrupt: bool) -> None:
        if not self.running:
            return
        dependency = self._dependency
        self._error = Cancelled("The job was cancelled.")
        if isinstance(dependency, PendingRequest):
            get_shared_pool().cancel_request(dependency, interrupt=interrupt)
        self._finish("cancelled")
        if isinstance(dependency, Job) and interrupt:
            dependency.cancel()

    def _on_node_removed(self, *_: object) -> None:
        if not all(self._scene.IsNodePresent(node) for node in self._nodes):
            self.cancel()

    def _schedule_step(self, result: object = None, error: Exception | None = None) -> None:
        self._dependency = None
        qt.QTimer.singleShot(0, lambda: self._run_step(result, error))

    def _run_step(self, result: object, error: Exception | None) -> None:
        """Resume the generator with the `result` or `error` of its dependency, for one time slice."""
        if not self.running:
            return
        try:
            deadline = time.monotonic() + _TIME_SLICE_S
            dependency = self._steps.send(result) if error is None else self._steps.throw(error)
            while dependency is None and self.running and time.monotonic() < deadline:
                dependency = next(self._steps)
            if self.running:  # The job may have been cancelled while a step showed a dialog.
                self._await_dependency(dependency)
        except StopIteration as stop:
            self._result = stop.value
            self._finish("done", stop.value)
        except Exception as step_error:
            if not isinstance(step_error, InputError | WorkerError):
                _logger.exception("A job failed")
            elif not self._callbacks["failed"]:
                _logger.warning("%s", step_error)
            self._error = step_error.with_traceback(None)  # The frames would keep voxel arrays alive.
            self._finish("failed", step_error)

    def _await_dependency(self, dependency: object) -> None:
        if isinstance(dependency, messages.WorkerRequest):
            self._dependency = get_shared_pool().submit(dependency, self._on_worker_reply)
        elif isinstance(dependency, Job) and not dependency.running:
            self._schedule_step(dependency._result, dependency._error)
        elif isinstance(dependency, Job):
            self._dependency = dependency.connect(
                done=self._schedule_step,
                failed=lambda error: self._schedule_step(error=error),
                progress=lambda *arguments: self._invoke_callbacks("progress", *arguments),
                cancelled=self.cancel,
            )
        else:
            self._schedule_step()

    def _on_worker_reply(self, reply: messages.WorkerReply) -> None:
        match reply:
            case messages.Completed(result):
                self._schedule_step(result)
            case messages.Rejected(error):
                self._schedule_step(error=error)
            case messages.Failed(traceback):
                _logger.error("The worker raised an exception:\n%s", traceback)
                exception_line = traceback.strip().splitlines()[-1]
                message = f"Internal error ({exception_line}): please report it, with Slicer's log."
                self._schedule_step(error=WorkerError(message, traceback))
            case messages.Exited(stderr_tail):
                _logger.warning("The worker exited during a job: %s", stderr_tail)
                message = "The worker process stopped, perhaps for lack of memory: try again to restart it."
                self._schedule_step(error=WorkerError(message, stderr_tail))
            case messages.Progress(completed_count, total_count, description):
                self._invoke_callbacks("progress", completed_count, total_count, description)
            case messages.Notice(message):
                self._invoke_callbacks("progress", 0, 0, message)
            case messages.Output(stream, text):
                self._invoke_callbacks("output", stream, text)

    def _invoke_callbacks(self, event: str, *arguments: object) -> None:
        for callback in list(self._callbacks[event]):
            try:
                callback(*arguments)
            except Exception:
                _logger.exception("The '%s' callback of a job failed", event)

    def _finish(self, event: str, *arguments: object) -> None:
        if not self.running:
            return
        self.running = False
        self.active_jobs.remove(self)
        for tag in self._observer_tags:
            self._scene.RemoveObserver(tag)
        if getgeneratorstate(self._steps) != GEN_RUNNING:
            self._steps.close()
        self._nodes = ()
        self._dependency = None
        self._invoke_callbacks(event, *arguments)
        self._invoke_callbacks("finished")
        self._callbacks.clear()
