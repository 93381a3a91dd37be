"""A pool of worker processes on this computer.

The pools of `concurrent.futures` and loky fail every pending task when one worker dies, cannot tell which
task killed it, and leave busy workers running when the parent is killed. Here each process runs one task at a
time, and exits when its standard input closes, so none outlives the parent.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import IO, cast

from ..errors import InputError

_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
_EXIT_TIMEOUT_SECONDS = 5


class WorkerDiedError(Exception):
    """The process that ran a task exited before it responded."""


class ProcessPool:
    """Runs picklable tasks in up to `process_count` processes, which start on demand."""

    def __init__(self, process_count: int) -> None:
        self._threads = ThreadPoolExecutor(process_count)
        self._thread_state = threading.local()
        self._lock = threading.Lock()
        self._processes: set[subprocess.Popen[bytes]] = set()
        self._is_closed = False

    def submit[T](self, task: Callable[[], T]) -> Future[T]:
        """Queue `task`, which must not raise. The future raises `WorkerDiedError` if its process exits."""
        return self._threads.submit(self._run_task, task)

    def close(self) -> None:
        """Kill every process, and cancel the queued tasks."""
        with self._lock:
            self._is_closed = True
            processes = list(self._processes)
        for process in processes:
            _kill_process(process)
        self._threads.shutdown(cancel_futures=True)
        for process in processes:
            cast(IO[bytes], process.stdout).close()

    def _run_task[T](self, task: Callable[[], T]) -> T:
        is_starting = getattr(self._thread_state, "process", None) is None
        if is_starting:
            self._thread_state.process = self._start_process()
        process = self._thread_state.process
        try:
            if is_starting:
                pickle.load(process.stdout)  # The worker reports that it is ready.
                is_starting = False
            process.stdin.write(pickle.dumps(task))
            process.stdin.flush()
            return cast(T, pickle.load(process.stdout))
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self._thread_state.process = None
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_TIMEOUT_SECONDS)
            _kill_process(process)
            process.stdout.close()
            with self._lock:
                self._processes.discard(process)
        if is_starting and process.returncode == 1:
            raise InputError(
                f"Worker processes cannot start with {sys.executable}",
                code="worker_failed",
                remedy="check the installation",
            )
        raise WorkerDiedError

    def _start_process(self) -> subprocess.Popen[bytes]:
        python_path = os.pathsep.join(os.path.abspath(path) for path in sys.path)  # noqa: PTH100
        environment = os.environ | dict.fromkeys(_THREAD_COUNT_VARIABLES, "1") | {"PYTHONPATH": python_path}
        with self._lock:
            if self._is_closed:
                raise WorkerDiedError
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
            self._processes.add(process)
        return process


_shared_pools: ContextVar[dict[int, ProcessPool] | None] = ContextVar("shared_pools", default=None)


@contextmanager
def share_process_pools() -> Iterator[None]:
    """Within the block, consecutive runs reuse their workers, each of which takes about a second to start."""
    pools: dict[int, ProcessPool] = {}
    token = _shared_pools.set(pools)
    try:
        yield
    finally:
        _shared_pools.reset(token)
        for pool in pools.values():
            pool.close()


@contextmanager
def open_process_pool(process_count: int) -> Iterator[ProcessPool]:
    """Provide a pool, and close it afterwards unless `share_process_pools` keeps it for the next run."""
    pools = _shared_pools.get()
    pool = (pools or {}).pop(process_count, None) or ProcessPool(process_count)
    with ExitStack() as stack:
        stack.callback(pool.close)
        yield pool
        if pools is not None:
            pools[process_count] = pool
            stack.pop_all()


def _kill_process(process: subprocess.Popen[bytes]) -> None:
    """Kill `process` and close its input. PythonSlicer is a launcher, whose child only the latter stops."""
    process.kill()
    with suppress(OSError):
        cast(IO[bytes], process.stdin).close()
    process.wait()


def _serve_tasks() -> None:
    """Run the tasks that arrive on standard input, until it closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl+C.
    # Duplicate the pipes and redirect the originals, so that libraries cannot read from or print to them.
    task_pipe = os.fdopen(os.dup(0), "rb")
    response_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tasks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()

    def receive_tasks() -> None:
        try:
            while True:
                tasks.put(pickle.load(task_pipe))
        finally:
            os._exit(0)

    threading.Thread(target=receive_tasks, daemon=True).start()
    response: object = "ready"
    with suppress(BrokenPipeError):
        while True:
            response_pipe.write(pickle.dumps(response))
            response_pipe.flush()
            response = tasks.get()()
    os._exit(0)


if __name__ == "__main__":
    _serve_tasks()
