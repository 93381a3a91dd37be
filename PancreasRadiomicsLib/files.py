"""The location of bundled resources, atomic writes, and the guard against replacing users' files."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InputError, Parameter

PathLike = str | os.PathLike[str]

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
#: Inside the package in a wheel; next to it in a checkout and in a built Slicer extension.
RESOURCES = _PACKAGE_DIRECTORY / "Resources"
if not RESOURCES.is_dir():
    RESOURCES = _PACKAGE_DIRECTORY.parent / "Resources"

_TEMP_PREFIX = ".partial-"
#: A temporary name ends with this many characters of its target's name, which keeps the suffixes that select
#: a file format. At 4 bytes a character, the name stays within the usual limit of 255 bytes.
_TEMP_NAME_TAIL_LENGTH = 50


@contextmanager
def open_atomic_path(path: PathLike, *, remove_abandoned: bool = True) -> Iterator[Path]:
    """Yield the path of an empty temporary file, which replaces `path` only if the block succeeds.

    The temporary file is locked while it is in use, so concurrent runs leave each other's files intact.

    Parameters
    ----------
    path
        The target. Its parent directories are created.
    remove_abandoned
        Whether to call `remove_abandoned_files` first. A caller that writes thousands of files into one
        directory passes False and calls it once.
    """
    target_path = Path(path)
    try:
        target_path.parent.mkdir(parents=True, exist_ok=True)
        if remove_abandoned:
            remove_abandoned_files(target_path.parent)
        temp_path, temp_file = _create_locked_file(target_path)
        try:
            with temp_file:
                yield temp_path
                os.fsync(temp_file.fileno())
                if sys.platform == "win32":  # Windows cannot rename an open file.
                    temp_file.close()
                temp_path.replace(target_path)
        finally:
            temp_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {target_path} ({error.strerror or error})",
            code="write_failed",
            remedy="check the path, its permissions and the free disk space",
            value=target_path,
        ) from error


def remove_abandoned_files(directory: Path) -> None:
    """Delete the temporary files that killed processes left in `directory`: those that are not locked."""
    for temp_path in directory.glob(f"{_TEMP_PREFIX}*"):
        with suppress(OSError):
            if sys.platform == "win32":  # Deletion fails there while the writer has the file open.
                temp_path.unlink()
                continue
            with temp_path.open("rb+") as temp_file:
                _lock_file(temp_file, blocking=False)
                temp_path.unlink()


def _create_locked_file(target_path: Path) -> tuple[Path, BinaryIO]:
    while True:
        name_tail = target_path.name[-_TEMP_NAME_TAIL_LENGTH:]
        temp_path = target_path.with_name(f"{_TEMP_PREFIX}{os.urandom(4).hex()}-{name_tail}")
        temp_file = temp_path.open("xb")
        with suppress(OSError):  # A file system without locks also denies them to `remove_abandoned_files`.
            _lock_file(temp_file, blocking=True)
        if temp_path.exists():  # Another process may have deleted it before the lock was acquired.
            return temp_path, temp_file
        temp_file.close()


def _lock_file(file: BinaryIO, *, blocking: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX if blocking else fcntl.LOCK_EX | fcntl.LOCK_NB)


def check_output_path(
    path: PathLike,
    *,
    overwrite: bool,
    is_same_job: Callable[[Path], bool] | None = None,
    input_paths: Iterable[PathLike] = (),
) -> None:
    """Raise `InputError` if writing the file `path` would destroy data. Call it before any long computation.

    Parameters
    ----------
    path
        The file to be written.
    overwrite
        Whether the user allows an unrelated file to be replaced. An input of the job is never replaced.
    is_same_job
        Whether the existing file is an output of the job that is being repeated or resumed. If it cannot read
        the file (`ValueError`, which includes `InputError`, or `OSError`), the file is unrelated.
    input_paths
        The files that the job reads.
    """
    output_path = Path(path)
    if not output_path.exists():
        return
    if any(Path(input_path).exists() and output_path.samefile(input_path) for input_path in input_paths):
        raise InputError(
            f"The output {output_path} is also an input",
            code="output_is_input",
            remedy=("choose another path with ", Parameter("out")),
            parameter="out",
            value=output_path,
        )
    if overwrite or (output_path.is_file() and output_path.stat().st_size == 0):
        return
    with suppress(ValueError, OSError):
        if is_same_job is not None and is_same_job(output_path):
            return
    raise InputError(
        f"The output {output_path} exists and is not a result of this job",
        code="output_exists",
        remedy=(
            "choose another path with ",
            Parameter("out"),
            ", or replace it with ",
            Parameter("overwrite", True),
        ),
        parameter="out",
        value=output_path,
    )


def check_output_directory(out: PathLike | None) -> None:
    """Raise `InputError` if `out` is given and cannot be a directory. Call it before any long computation."""
    if out is None:
        return
    directory = Path(out).absolute()
    if not next(path for path in (directory, *directory.parents) if path.exists()).is_dir():
        raise InputError(
            f"The output {out} is a file, or lies under one",
            code="invalid_value",
            remedy=("name a directory with ", Parameter("out")),
            parameter="out",
            value=out,
        )


def write_text(path: PathLike, text: str) -> None:
    """Write `text` atomically, as UTF-8."""
    with open_atomic_path(path) as temp_path:
        temp_path.write_text(text, encoding="utf-8", newline="")


def write_json(path: PathLike, content: object) -> None:
    """Write `content` atomically, as strict JSON: an undefined number must be None, not NaN."""
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_text(path: PathLike, description: str, max_bytes: int) -> str:
    """Read a UTF-8 file of at most `max_bytes`. `description` names it in errors, as in "protocol file"."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(
                f"The {description} {path} exceeds the limit of {max_bytes:,} bytes",
                code="limit_exceeded",
                remedy="check the path",
                value=path,
            )
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(
            f"Cannot read the {description} {path} ({error.strerror})",
            code="read_failed",
            remedy="check the path",
            value=path,
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(
            f"The {description} {path} is not UTF-8 text",
            code="invalid_encoding",
            remedy="save it as UTF-8",
            value=path,
        ) from error
