"""The private packages of Slicer's worker: their requirements, their directory and their installation.

They are separate from Slicer's own packages, which all extensions share. This module runs before they are
installed, so it requires only the standard library.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from .errors import InputError, Parameter
from .files import RESOURCES, PathLike, write_text

#: Overrides the parent directory of the packages, for example with one that an administrator maintains.
PACKAGES_DIRECTORY_VARIABLE = "PANCREAS_RADIOMICS_PACKAGES"
PROJECT_FILE = RESOURCES.parent / "pyproject.toml"
_MANIFEST_NAME = "installed-requirements.txt"
_STAGING_PREFIX = ".partial-"
_STAGING_MAX_AGE_S = 6 * 3600
_PIP_OPTIONS = (
    "--only-binary=:all:",
    "--no-input",
    "--disable-pip-version-check",
    "--progress-bar=off",
    "--retries=1",
)
_OFFLINE_REMEDY = (
    "run headless Slicer's 'setup --download DIR' on a connected computer with the same operating system, "
    "and install from that directory of wheels with ",
    Parameter("wheels"),
)

type InstallProgress = Callable[[int, int, str], None]


def get_user_directory() -> Path:
    """Return the directory of this user's packages, compiled kernels and logs."""
    if sys.platform == "win32":
        data_directory = os.environ.get("LOCALAPPDATA") or Path.home() / "AppData" / "Local"
    elif sys.platform == "darwin":
        data_directory = Path.home() / "Library" / "Application Support"
    else:
        data_directory = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(data_directory) / "PancreasRadiomics"


def get_packages_directory() -> Path:
    """Return the directory of the packages for this Python version and platform."""
    parent_directory = os.environ.get(PACKAGES_DIRECTORY_VARIABLE) or get_user_directory() / "packages"
    platform_parts = sysconfig.get_platform().split("-")
    name = f"{sys.implementation.cache_tag}-{platform_parts[0]}-{platform_parts[-1]}"
    return Path(parent_directory).absolute() / name


@cache
def get_requirements() -> tuple[str, ...]:
    """Return the requirement specifiers from pyproject.toml."""
    return tuple(tomllib.loads(PROJECT_FILE.read_text(encoding="utf-8"))["project"]["dependencies"])


def are_packages_installed() -> bool:
    """Return whether a completed installation covers this release's requirements."""
    try:
        manifest = (get_packages_directory() / _MANIFEST_NAME).read_text(encoding="utf-8")
    except OSError:
        return False
    return set(get_requirements()) <= set(manifest.splitlines())


def install_packages(wheels: PathLike | None = None, progress: InstallProgress | None = None) -> Path:
    """Install the packages and return their directory. If this fails, an earlier installation is preserved.

    Parameters
    ----------
    wheels
        A directory of wheels to use instead of the package index.
    progress
        Called with a description of each step of pip.
    """
    if wheels is not None and not any(Path(wheels).glob("*.whl")):
        raise InputError(
            f"There are no wheels (.whl files) in {wheels}",
            code="wheels_missing",
            remedy=_OFFLINE_REMEDY,
            parameter="wheels",
            value=wheels,
        )
    source_options = () if wheels is None else ("--no-index", "--find-links", str(Path(wheels).absolute()))
    packages_directory = get_packages_directory()
    try:
        _install_atomically(packages_directory, source_options, progress)
    except OSError as error:
        raise InputError(
            f"Cannot install the packages in {packages_directory.parent} ({error.strerror or error})",
            code="write_failed",
            remedy=f"close any other Slicer, or set {PACKAGES_DIRECTORY_VARIABLE} to a writable directory",
            value=packages_directory.parent,
        ) from error
    return packages_directory


def download_wheels(output_directory: PathLike, progress: InstallProgress | None = None) -> None:
    """Download the wheels that `install_packages` requires on this platform."""
    with tempfile.TemporaryDirectory() as temp_directory:
        _run_pip(("download", "--dest", str(Path(output_directory).absolute())), temp_directory, progress)


def _install_atomically(
    packages_directory: Path, source_options: tuple[str, ...], progress: InstallProgress | None
) -> None:
    packages_directory.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_staging_directories(packages_directory.parent)
    with tempfile.TemporaryDirectory(
        prefix=_STAGING_PREFIX, dir=packages_directory.parent, ignore_cleanup_errors=True
    ) as staging_directory:
        new_directory = Path(staging_directory) / "new"
        options = ("--target", str(new_directory), "--no-user", "--no-warn-conflicts", *source_options)
        _run_pip(("install", *options), staging_directory, progress)
        write_text(new_directory / _MANIFEST_NAME, "\n".join(get_requirements()) + "\n")
        if packages_directory.exists():
            packages_directory.rename(Path(staging_directory) / "old")
        new_directory.rename(packages_directory)
    if sys.platform == "win32":  # Files keep the owner-only permissions of a temporary directory when moved.
        subprocess.run(["icacls", packages_directory, "/reset", "/T", "/Q"], capture_output=True, check=False)


def _remove_stale_staging_directories(parent_directory: Path) -> None:
    """Delete the staging directories of killed installations, except recent ones that may be in use."""
    for staging_directory in parent_directory.glob(f"{_STAGING_PREFIX}*"):
        if time.time() - staging_directory.stat().st_mtime > _STAGING_MAX_AGE_S:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _run_pip(arguments: tuple[str, ...], temp_directory: str, progress: InstallProgress | None) -> None:
    output_lines = []
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "pip", *arguments, *_PIP_OPTIONS, *get_requirements()],
        env=os.environ | {"TMPDIR": temp_directory, "PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as pip_process:
        try:
            for line in pip_process.stdout or ():
                output_lines.append(line.strip())
                if progress and line.startswith("Collecting"):
                    progress(0, 0, f"Downloading {line.split()[1]}")
                elif progress and line.startswith("Installing"):
                    progress(0, 0, "Unpacking the packages")
        except BaseException:
            pip_process.kill()
            raise
    if pip_process.returncode:
        raise _make_pip_error(output_lines, is_offline="--no-index" in arguments)


def _make_pip_error(output_lines: list[str], *, is_offline: bool) -> InputError:
    error_lines = [line.removeprefix("ERROR: ") for line in output_lines if line.startswith("ERROR: ")]
    reason = (error_lines or output_lines or ["pip was terminated"])[-1].rstrip(".")
    if "OSError" in reason:
        return InputError(
            f"The packages could not be saved ({reason})",
            code="write_failed",
            remedy="free about 2 GB of disk space and try again",
        )
    if is_offline:
        return InputError(
            f"The directory of wheels is incompatible with this Slicer ({reason})",
            code="wheels_incompatible",
            remedy=_OFFLINE_REMEDY,
            parameter="wheels",
        )
    return InputError(
        f"The packages could not be downloaded ({reason})",
        code="download_failed",
        remedy=("if this computer has no network, ", *_OFFLINE_REMEDY),
    )
