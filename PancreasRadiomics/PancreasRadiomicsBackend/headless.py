"""Runs the command line in a worker, for headless Slicer."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from PancreasRadiomicsLib import __version__, packages
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.worker import operations
from PancreasRadiomicsLib.worker.messages import WorkerQueue

from .installer import INSTALLER
from .jobs import Cancelled, Job, WorkerError
from .steps import JobSteps, await_request
from .worker_pool import get_shared_pool

_EXIT_INPUT_ERROR = 2
_EXIT_WORKER_ERROR = 3
_EXIT_CANCELLED = 130
_COMMANDS_WITHOUT_PACKAGES = ("setup", "help", "--version")


def main(argv: Sequence[str]) -> int:
    """Run one command, and copy its output to `--log FILE` or to a new log in the user's directory.

    Returns the command's exit status, or 3 if the worker failed.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--log", type=Path, metavar="FILE")
    arguments, command = parser.parse_known_args(argv[1:] if argv[:1] == ["--"] else argv)
    default_name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
    log_path = arguments.log or packages.get_user_directory() / "logs" / default_name
    try:
        log_path.parent.mkdir(parents=True, exist_ok=True)
        log_file = log_path.open("a", buffering=1, encoding="utf-8", errors="replace")
    except OSError as error:
        sys.stderr.write(f"Cannot write the log {log_path} ({error.strerror}): name another with --log.\n")
        return _EXIT_INPUT_ERROR
    with log_file:
        # Only the command's name is logged, since the paths that follow it may contain a patient's name.
        _write_log_entry(log_file, f"PancreasRadiomics {__version__}: {' '.join(command[:1])}")
        exit_status = _run_command(command, log_file)
        _write_log_entry(log_file, f"Exit status {exit_status}")
    sys.stderr.write(f"Log: {log_path}\n")
    return exit_status


def _write_log_entry(log_file: TextIO, text: str) -> None:
    log_file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}\n")


def _run_command(command: list[str], log_file: TextIO) -> int:
    def write_output(stream_name: str, text: str) -> None:
        log_file.write(text)
        getattr(sys, stream_name).write(text)

    try:
        return Job(_create_command_steps(command)).connect(output=write_output).wait()
    except (InputError, WorkerError, Cancelled) as error:
        write_output("stderr", f"{error}\n")
        if isinstance(error, WorkerError):
            log_file.write(f"{error.details}\n")
            return _EXIT_WORKER_ERROR
        return _EXIT_INPUT_ERROR if isinstance(error, InputError) else _EXIT_CANCELLED
    finally:
        get_shared_pool().stop()


def _create_command_steps(command: list[str]) -> JobSteps[int]:
    command_name = command[0] if command else "help"
    if command_name not in _COMMANDS_WITHOUT_PACKAGES:
        yield from INSTALLER.ensure_installed(None)
    request = operations.RUN_COMMAND(command)
    if command_name == "setup" or not packages.are_packages_installed():
        request = replace(request, queue=WorkerQueue.SETUP)
    exit_status = yield from await_request(request)
    if command_name == "setup" and exit_status == 0 and packages.are_packages_installed():
        yield from await_request(operations.PREPARE_KERNELS())
    return exit_status
