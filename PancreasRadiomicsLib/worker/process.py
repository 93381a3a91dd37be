"""How a worker process is launched and terminated. Requires only the standard library."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from ..files import PathLike

#: Holds the worker's paths as ASCII JSON, which Slicer's launcher cannot corrupt as it can arguments.
SETTINGS_VARIABLE = "PANCREAS_RADIOMICS_WORKER"
LIBRARY_ROOT = Path(__file__).resolve().parents[2]
#: The interpreter arguments that start a worker.
PYTHON_ARGUMENTS = (
    "-P",
    "-c",
    f"import json, os, sys; sys.path.insert(0, json.loads(os.environ['{SETTINGS_VARIABLE}'])['root']); "
    f"from {__package__}.entry_point import main; main()",
)


def build_worker_environment(
    packages_directory: Path | None, temp_directory: Path | None = None
) -> dict[str, str]:
    """Return the variables to add to a worker's environment.

    Parameters
    ----------
    packages_directory
        The only third-party packages that the worker may import. With None it uses those of its interpreter.
    temp_directory
        The directory for the temporary files of a batch worker, which also runs at low priority. The worker
        deletes the directory when it exits.
    """
    paths = {"root": LIBRARY_ROOT, "packages": packages_directory, "temp": temp_directory}
    return {SETTINGS_VARIABLE: json.dumps({name: str(path) for name, path in paths.items() if path})}


def get_shutdown_timeout_s(packages_directory: PathLike | None) -> float:
    """Return how long an interrupted worker may take to clean up. An installer deletes thousands of files."""
    return 0.4 if packages_directory else 10.0


def terminate_process_tree(pid: int, *, force: bool = False) -> None:
    """Terminate the worker `pid` and its descendants, whether or not the worker itself is still running."""
    if sys.platform == "win32":
        subprocess.Popen(
            ["taskkill", "/F", "/T", "/PID", str(pid)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
        return
    with suppress(ProcessLookupError, PermissionError):
        # The resource trackers of process pools survive SIGTERM long enough to release their semaphores.
        os.killpg(pid, signal.SIGKILL if force else signal.SIGTERM)
