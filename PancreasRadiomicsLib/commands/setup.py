"""`setup`: install the private packages of Slicer's worker."""

import argparse
import os
from pathlib import Path

from .. import packages
from ..errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source_group = parser.add_mutually_exclusive_group()
    source_group.add_argument(
        "--wheels", type=Path, metavar="DIR", help="install from this directory of wheels, with no network"
    )
    source_group.add_argument(
        "--download", type=Path, metavar="DIR", help="only download the wheels, for another computer"
    )
    parser.add_argument("--force", action="store_true", help="reinstall even if the packages are installed")


def run(arguments: argparse.Namespace) -> int:
    if "SLICER_HOME" not in os.environ or not packages.PROJECT_FILE.is_file():
        raise InputError(
            "Only Slicer requires 'setup', since pip has installed this command's packages",
            code="slicer_required",
            remedy="run it through headless Slicer, as docs/slicer-scripting.md shows",
        )
    if arguments.download:
        packages.download_wheels(arguments.download, _print_progress)
        print(f"The wheels are in {arguments.download}.")
    elif packages.are_packages_installed() and not arguments.force:
        print(f"The packages are already in {packages.get_packages_directory()}.")
    else:
        print(f"Installed the packages in {packages.install_packages(arguments.wheels, _print_progress)}.")
    return 0


def _print_progress(_completed_count: int, _total_count: int, description: str) -> None:
    print(description, flush=True)
