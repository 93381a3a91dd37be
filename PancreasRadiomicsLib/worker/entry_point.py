"""The start-up of a worker process. Requires only the standard library until the packages are isolated."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from ..packages import get_user_directory
from .process import LIBRARY_ROOT, SETTINGS_VARIABLE, get_shutdown_timeout_s

_BATCH_NICENESS = 5
_PIPE_BYTES = 1 << 20


def main() -> None:
    """Serve the parent process until it closes the worker's standard input."""
    settings = json.loads(os.environ[SETTINGS_VARIABLE])
    packages_directory = settings.get("packages")
    temp_directory = settings.get("temp")
    # `sys.executable` is Slicer's launcher. In a child process it would restore Slicer's packages, and
    # killing it would leave the interpreter running.
    interpreter_path = Path(sys.executable).with_stem("python-real")
    if interpreter_path.is_file():
        sys.executable = str(interpreter_path)
    if packages_directory:
        _isolate_packages(packages_directory)
    if temp_directory:
        os.environ.update(TMPDIR=temp_directory, JOBLIB_TEMP_FOLDER=temp_directory)
    if sys.platform != "win32":
        with suppress(PermissionError):  # Raised if the process already leads a process group.
            os.setsid()
        os.nice(_BATCH_NICENESS if temp_directory else 0)
    os.environ.setdefault("NUMBA_CACHE_DIR", str(get_user_directory() / "kernels"))
    os.environ["MPLBACKEND"] = "agg"

    from .server import WorkerServer

    request_fd, reply_fd = _detach_standard_streams()
    WorkerServer(request_fd, reply_fd, temp_directory, get_shutdown_timeout_s(packages_directory)).serve()


def _isolate_packages(packages_directory: str) -> None:
    """Hide Slicer's packages, which other extensions modify, from this process and its children."""
    standard_paths = [entry for entry in sys.path[1:] if "site-packages" not in Path(entry).parts]
    sys.path[:] = [packages_directory, *standard_paths, str(LIBRARY_ROOT)]
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)


def _detach_standard_streams() -> tuple[int, int]:
    """Duplicate the request and reply pipes, so that neither C code nor a child process can write to them."""
    request_fd = os.dup(0)
    reply_fd = os.dup(1)
    if sys.platform == "linux":
        import fcntl

        for fd in (request_fd, reply_fd):
            with suppress(OSError):  # With the default of 64 kB, a CT takes thousands of context switches.
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    null_fd = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_fd, 0)
    os.close(null_fd)
    os.dup2(2, 1)
    return request_fd, reply_fd
