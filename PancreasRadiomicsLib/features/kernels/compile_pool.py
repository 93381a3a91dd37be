"""Compile kernels on the other cores while this process compiles on one.

numba compiles under a global lock, so only processes help. Each subprocess runs `features.warm_up` on some
tasks and fills the disk cache, where this process finds the kernels when it reaches them.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

from .cache import on_cache_miss
from .threads import get_thread_count

#: Each subprocess needs about 250 MB, and more of them would only compile the shared kernels again.
MAX_SUBPROCESSES = 5
_WARM_UP_MODULE = "PancreasRadiomicsLib.features.warm_up"


@contextmanager
def compile_in_background(list_tasks: Callable[[], Sequence[str]]) -> Iterator[None]:
    """At the first cache miss within the block, start subprocesses. They are stopped when the block ends.

    `list_tasks` returns the warm-up tasks in the order in which the block needs them. The subprocesses start
    from the end.
    """
    processes: list[subprocess.Popen[bytes]] = []

    @cache
    def start_subprocesses() -> None:
        tasks = list_tasks()[:0:-1]
        process_count = min(thread_count - 1, len(tasks), MAX_SUBPROCESSES)
        with suppress(OSError):  # This process then compiles everything itself.
            for index in range(process_count):
                processes.append(_start_subprocess(tasks[index::process_count]))

    thread_count = get_thread_count()
    try:
        with on_cache_miss(start_subprocesses):
            yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def _start_subprocess(tasks: Sequence[str]) -> subprocess.Popen[bytes]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_NUM_THREADS": "1"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", _WARM_UP_MODULE, *tasks],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
