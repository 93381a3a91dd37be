"""Runs scripts in the Slicer application that `SLICER` names, or in `Slicer` on the PATH.

Without the application a test is skipped, even under PANCREAS_RADIOMICS_STRICT, since pip cannot install it.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import SkipTest

MODULE_DIRECTORY = Path(__file__).resolve().parents[2] / "PancreasRadiomics"
HEADLESS = MODULE_DIRECTORY / "PancreasRadiomicsHeadless" / "run.py"
_XVFB_SCREEN = "-screen 0 1920x1200x24"


def get_slicer_command():
    """Return the argv that starts Slicer, under xvfb-run if there is no display, or skip the test."""
    launcher = shutil.which(os.environ.get("SLICER") or "Slicer")
    if launcher is None:
        raise SkipTest("3D Slicer was not found; put it on the PATH, or set SLICER to its launcher")
    if sys.platform != "linux" or os.environ.get("DISPLAY"):
        return [launcher]
    if shutil.which("xvfb-run") is None:
        raise SkipTest("Slicer requires a display, and there is neither one nor xvfb-run")
    return ["xvfb-run", "--auto-servernum", f"--server-args={_XVFB_SCREEN}", launcher]


def build_script_command(
    script, *arguments, main_window=False, testing=True, module_paths=(MODULE_DIRECTORY,)
):
    """Return the argv that runs `script` in Slicer, with the modules in `module_paths` loaded."""
    options = ["--no-splash", "--testing" if testing else "--exit-after-startup"]
    if not main_window:
        options.append("--no-main-window")
    if module_paths:
        options += ["--additional-module-paths", *module_paths]
    return [*get_slicer_command(), *map(str, (*options, "--python-script", script, "--", *arguments))]


def run_script(script, *arguments, timeout=600, environment=None, cwd=None, **options):
    """Run `script` and return the CompletedProcess. `options` are those of `build_script_command`."""
    return run_slicer(build_script_command(script, *arguments, **options), timeout, environment, cwd)


def run_headless(*arguments, **options):
    """Run the documented headless command."""
    return run_script(HEADLESS, *arguments, testing=False, module_paths=(), **options)


def run_slicer(argv, timeout=600, environment=None, cwd=None):
    """Run a command that starts Slicer. After `timeout` seconds, terminate it and its child processes."""
    with subprocess.Popen(
        argv,
        env=os.environ | {name: str(value) for name, value in (environment or {}).items()},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        except BaseException as error:
            if sys.platform == "win32":
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], check=False)
            else:
                os.killpg(process.pid, signal.SIGTERM)
            error.add_note("\n".join(text[-4000:] for text in process.communicate()))
            raise
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)


def wait_until(condition, timeout_s=180, step_s=0.005):
    """Inside Slicer, run the event loop until `condition()` is true."""
    import slicer

    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"the condition was not met within {timeout_s} s"
        slicer.app.processEvents()
        time.sleep(step_s)
