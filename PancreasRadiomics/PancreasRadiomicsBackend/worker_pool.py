"""Dispatches requests to worker processes.

Interactive requests queue on one resident worker. Every other request has a process to itself, so that live
values keep updating during a long run, and so that cancelling it can terminate that process alone.
"""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import qt
import slicer

from PancreasRadiomicsLib.packages import get_packages_directory
from PancreasRadiomicsLib.worker import codec, messages, operations
from PancreasRadiomicsLib.worker.messages import WorkerQueue, WorkerReply, WorkerRequest
from PancreasRadiomicsLib.worker.warm_up import WARM_UP_TASKS

from .worker_process import WorkerProcess

#: How long a cancelled interactive request may take to finish before the resident worker is restarted.
_CANCEL_GRACE_MS = 200
#: How long an idle worker waits for another long-running request.
_IDLE_TIMEOUT_MS = 120_000
_logger = logging.getLogger("PancreasRadiomics")


@dataclass(eq=False)
class PendingRequest:
    """A request that is queued or running. `on_reply` is None once it has been cancelled."""

    queue: WorkerQueue
    message: codec.SerializedMessage
    on_reply: Callable[[WorkerReply], None] | None


class WorkerPool:
    """The worker processes of this Slicer session."""

    def __init__(self) -> None:
        self.workers: list[WorkerProcess] = []
        self._resident_worker: WorkerProcess | None = None
        self._idle_worker: WorkerProcess | None = None
        self._queued_requests: deque[PendingRequest] = deque()
        #: The warm-up tasks that the resident worker has yet to run, or None if none were requested.
        self._warm_up_tasks: deque[str] | None = None
        self._running_requests: dict[WorkerProcess, PendingRequest] = {}
        #: The notice of the resident worker's current request, which also explains the queued ones' delay.
        self._resident_notice: messages.Notice | None = None
        self._idle_timer = qt.QTimer()
        self._idle_timer.setSingleShot(True)
        self._idle_timer.connect("timeout()", self._stop_idle_worker)

    @property
    def is_warming_up(self) -> bool:
        """Whether a warm-up task is waiting, or the resident worker runs a request that nobody awaits."""
        request = self._resident_worker and self._running_requests.get(self._resident_worker)
        return bool(self._warm_up_tasks or (request and request.on_reply is None))

    def warm_up(self) -> None:
        """Start the resident worker, which runs the warm-up tasks once, whenever no request is queued."""
        if self._warm_up_tasks is None:
            self._warm_up_tasks = deque(WARM_UP_TASKS)
            self._dispatch_queued_request()

    def submit(
        self, request: WorkerRequest[object], on_reply: Callable[[WorkerReply], None]
    ) -> PendingRequest:
        """Start or queue `request`. `on_reply` is called with each of the worker's replies."""
        pending_request = _create_pending_request(request, on_reply)
        if request.queue is WorkerQueue.INTERACTIVE:
            self._queued_requests.append(pending_request)
            if self._resident_notice:
                on_reply(self._resident_notice)
            self._dispatch_queued_request()
        elif request.queue is WorkerQueue.LONG_RUNNING and self._idle_worker:
            self._dispatch_request(self._idle_worker, pending_request)
            self._idle_worker = None
        else:
            self._dispatch_request(self._start_worker(request.queue), pending_request)
        return pending_request

    def cancel_request(self, request: PendingRequest, *, interrupt: bool) -> None:
        """Cancel `request`. If it is interactive and running, it completes unless `interrupt` is set."""
        request.on_reply = None
        if request in self._queued_requests:
            self._queued_requests.remove(request)
        elif request.queue is not WorkerQueue.INTERACTIVE:
            self._interrupt_request(request)
        elif interrupt:
            qt.QTimer.singleShot(_CANCEL_GRACE_MS, lambda: self._interrupt_request(request))

    def stop(self) -> None:
        """Stop all workers and wait until they have exited. The next request starts a new one."""
        self._queued_requests.clear()
        workers = list(self.workers)
        for worker in workers:
            self._stop_worker(worker)
        for worker in workers:
            worker.join()

    def _start_worker(self, queue: WorkerQueue) -> WorkerProcess:
        packages_directory = None if queue is WorkerQueue.SETUP else get_packages_directory()
        is_batch = queue in (WorkerQueue.BATCH, WorkerQueue.SETUP)
        worker = WorkerProcess(self._on_worker_reply, packages_directory, is_batch=is_batch)
        self.workers.append(worker)
        return worker

    def _dispatch_request(self, worker: WorkerProcess, request: PendingRequest) -> None:
        self._running_requests[worker] = request
        worker.send(request.message)
        request.message = codec.serialize_message(None)  # Release the voxels once they are written.

    def _dispatch_queued_request(self) -> None:
        if self._resident_worker in self._running_requests:
            return
        if self._queued_requests:
            request = self._queued_requests.popleft()
        elif self._warm_up_tasks:
            request = _create_pending_request(operations.WARM_UP(self._warm_up_tasks.popleft()), None)
        else:
            return
        self._resident_worker = self._resident_worker or self._start_worker(WorkerQueue.INTERACTIVE)
        self._dispatch_request(self._resident_worker, request)

    def _interrupt_request(self, request: PendingRequest) -> None:
        for worker, running_request in list(self._running_requests.items()):
            if running_request is request:
                self._stop_worker(worker)
        self._dispatch_queued_request()

    def _stop_worker(self, worker: WorkerProcess) -> None:
        self._running_requests.pop(worker, None)
        if worker is self._resident_worker:
            self._resident_worker = None
            self._warm_up_tasks = None
            self._resident_notice = None
        if worker is self._idle_worker:
            self._idle_worker = None
        worker.stop()

    def _stop_idle_worker(self) -> None:
        if self._idle_worker:
            self._stop_worker(self._idle_worker)

    def _on_worker_reply(self, worker: WorkerProcess, reply: WorkerReply) -> None:
        request = self._running_requests.get(worker)
        recipients = [request] if request else []
        if isinstance(reply, messages.Notice) and worker is self._resident_worker:
            self._resident_notice = reply
            recipients += self._queued_requests
        elif isinstance(reply, messages.Exited):
            if request is None and worker in (self._resident_worker, self._idle_worker):
                _logger.warning("An idle worker exited; the next job starts a new one. %s", reply.stderr_tail)
            self.workers.remove(worker)
            self._stop_worker(worker)
        elif request and isinstance(reply, messages.FinalReply):
            self._release_worker(worker, request.queue)
        self._dispatch_queued_request()
        for recipient in recipients:
            if recipient.on_reply:
                recipient.on_reply(reply)

    def _release_worker(self, worker: WorkerProcess, queue: WorkerQueue) -> None:
        del self._running_requests[worker]
        if queue is WorkerQueue.INTERACTIVE:
            self._resident_notice = None
        elif queue is WorkerQueue.LONG_RUNNING and not self._idle_worker:
            self._idle_worker = worker
            self._idle_timer.start(_IDLE_TIMEOUT_MS)
        else:
            self._stop_worker(worker)


def _create_pending_request(
    request: WorkerRequest[object], on_reply: Callable[[WorkerReply], None] | None
) -> PendingRequest:
    message = codec.serialize_message(messages.RequestEnvelope(request, _get_working_directory()))
    return PendingRequest(request.queue, message, on_reply)


def _get_working_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:  # The directory was deleted, so no relative path can be valid.
        return Path.home()


@cache
def get_shared_pool() -> WorkerPool:
    """Return the pool that the panel, the Segment Editor effects and scripts share."""
    pool = WorkerPool()
    slicer.app.connect("aboutToQuit()", pool.stop)
    return pool
