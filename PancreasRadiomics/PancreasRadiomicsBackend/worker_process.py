"""One worker process, driven through QProcess so that Slicer's event loop never waits for it."""

import logging
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import cast

import qt

from PancreasRadiomicsLib.worker import codec, messages, process

#: How long after its own shutdown timeout a stopped worker is killed.
_KILL_DELAY_MS = 300
_WRITE_BYTES = 1 << 21
#: How long the transfer of a large message may block the event loop at a time.
_TIME_SLICE_S = 0.02
_PIPE_TIMEOUT_MS = 5
_MAX_STDERR_BYTES = 4000
_logger = logging.getLogger("PancreasRadiomics")


class WorkerProcess:
    """A `PythonSlicer` process that runs one request at a time.

    Parameters
    ----------
    on_reply
        Called with this worker and each reply. The last reply is `Exited`.
    packages_directory
        The private packages, or None to use Slicer's.
    is_batch
        Whether the worker gets a low priority and a temporary directory of its own.
    """

    def __init__(
        self,
        on_reply: Callable[["WorkerProcess", messages.WorkerReply], None],
        packages_directory: Path | None,
        *,
        is_batch: bool,
    ) -> None:
        self.pid: int | None = None
        self.finished = False
        self._on_reply = on_reply
        self._kill_timeout_ms = round(1000 * process.get_shutdown_timeout_s(packages_directory))
        self._kill_timeout_ms += _KILL_DELAY_MS
        self._encoder = codec.MessageEncoder()
        self._decoder = codec.MessageDecoder()
        self._pending_chunks: deque[memoryview] = deque()
        self._stderr_tail = b""
        self._temp_directory = Path(tempfile.mkdtemp(prefix="PancreasRadiomics-")) if is_batch else None
        self._drain_timer = qt.QTimer()
        self._drain_timer.setSingleShot(True)
        self._drain_timer.connect("timeout()", self._drain_pipes)
        self._process = qt.QProcess()
        self._slots = {
            "readyReadStandardOutput()": self._read_replies,
            "readyReadStandardError()": self._read_stderr,
            "bytesWritten(qint64)": self._write_pending_chunks,
            "stateChanged(QProcess::ProcessState)": self._on_state_changed,
        }
        for signal, slot in self._slots.items():
            self._process.connect(signal, slot)
        environment = qt.QProcessEnvironment.systemEnvironment()
        for name, value in process.build_worker_environment(packages_directory, self._temp_directory).items():
            environment.insert(name, value)
        self._process.setProcessEnvironment(environment)
        self._process.start(shutil.which("PythonSlicer") or "PythonSlicer", list(process.PYTHON_ARGUMENTS))

    def send(self, message: codec.SerializedMessage) -> None:
        """Write a request, over as many iterations of the event loop as its size requires."""
        self._pending_chunks.extend(self._encoder.encode(message))
        self._write_pending_chunks()

    def stop(self) -> None:
        """Close the worker's input, which makes it and its children exit. Kill it after a timeout."""
        if not self.finished:
            self._pending_chunks.clear()
            self._process.closeWriteChannel()
            qt.QTimer.singleShot(self._kill_timeout_ms, self._kill_process)

    def join(self) -> None:
        """Block until a stopped worker has exited."""
        if not self.finished and not self._process.waitForFinished(self._kill_timeout_ms):
            self._kill_process()
            self._process.waitForFinished(_KILL_DELAY_MS)
        self._check_finished()

    def _kill_process(self) -> None:
        if self.finished:
            return
        if self.pid is not None:  # The QProcess is only Slicer's launcher.
            process.terminate_process_tree(self.pid, force=True)
        self._process.kill()

    def _write_pending_chunks(self, _written_byte_count: int = 0) -> None:
        while self._pending_chunks and self._process.bytesToWrite() < _WRITE_BYTES:
            chunk = self._pending_chunks.popleft()
            if len(chunk) > _WRITE_BYTES:
                self._pending_chunks.appendleft(chunk[_WRITE_BYTES:])
            self._process.write(qt.QByteArray(bytes(chunk[:_WRITE_BYTES])))
        self._drain_timer.start(0)

    def _drain_pipes(self) -> None:
        """Speed up a large message: Qt transfers one pipe buffer per iteration, between redraws."""
        deadline = time.monotonic() + _TIME_SLICE_S
        has_transferred = True
        while has_transferred and time.monotonic() < deadline:
            if self._process.bytesToWrite():
                has_transferred = self._process.waitForBytesWritten(_PIPE_TIMEOUT_MS)
            elif self._decoder.has_partial_message:
                has_transferred = self._process.waitForReadyRead(_PIPE_TIMEOUT_MS)
            else:
                return

    def _read_replies(self) -> None:
        data = self._process.readAllStandardOutput().data()
        try:
            replies = cast(list[messages.WorkerReply], list(self._decoder.feed(data)))
        except Exception as error:  # PythonQt discards a slot's exception, so the job would never finish.
            _logger.exception("Cannot decode a reply of the worker")
            replies = [messages.Failed(repr(error))]
        self._drain_timer.start(0)
        for reply in replies:
            if isinstance(reply, messages.Started):
                self.pid = reply.pid
            else:
                self._on_reply(self, reply)

    def _read_stderr(self) -> None:
        self._stderr_tail += self._process.readAllStandardError().data()
        self._stderr_tail = self._stderr_tail[-_MAX_STDERR_BYTES:]

    def _on_state_changed(self, _state: int) -> None:
        qt.QTimer.singleShot(0, self._check_finished)

    def _check_finished(self) -> None:
        if self.finished or self._process.state() != qt.QProcess.NotRunning:
            return
        self.finished = True
        self._drain_timer.disconnect("timeout()", self._drain_pipes)
        for signal, slot in self._slots.items():
            self._process.disconnect(signal, slot)
        # Windows reuses a process ID at once; a POSIX process group keeps its ID while it has members.
        if self.pid is not None and sys.platform != "win32":
            process.terminate_process_tree(self.pid)
        if self._temp_directory:
            shutil.rmtree(self._temp_directory, ignore_errors=True)
        stderr_tail = self._stderr_tail.decode(errors="replace").strip()
        self._on_reply(self, messages.Exited(stderr_tail or self._process.errorString()))
