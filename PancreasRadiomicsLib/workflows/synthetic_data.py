"""The cohorts of phantoms for the demo and the tutorial, and the file that marks them as synthetic."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from ..files import write_text

_MARKER_FILE = "SYNTHETIC.txt"
#: The voxel spacing in the paper of the protocol ipmn-risk.
_SPACING_MM = (0.8243, 0.8243, 2.5)
#: A field of view just large enough for a gland.
_SIZE_MM = (160, 110, 80)
_MAX_THREADS = 8


def mark_synthetic(directory: Path) -> None:
    """Write the marker file, so that every model and report made from a table in `directory` says so."""
    text = "Everything here comes from synthetic phantoms, and says nothing about patients.\n"
    write_text(directory / _MARKER_FILE, text)


def is_marked_synthetic(directory: Path) -> bool:
    """Return whether `mark_synthetic` was applied to `directory`."""
    return (directory / _MARKER_FILE).is_file()


def is_high_risk(seed: int) -> bool:
    """Return the class of the phantom that `seed` generates."""
    return seed % 2 == 0


@contextmanager
def write_phantoms_in_background(directories: Mapping[int, Path]) -> Iterator[Iterator[dict[str, Path]]]:
    """Start to write a venous phantom for each seed into its directory.

    The value iterates over each phantom's paths, as `write_phantom` returns them, and waits for it to be
    written. Leaving the block cancels the phantoms that have not been started.
    """
    # Importing `jit` stops glibc from unmapping freed arrays, which would cost a fifth of a phantom's time.
    from ..features.kernels import jit  # noqa: F401
    from ..features.kernels.threads import get_thread_count
    from ..images.phantoms import make_phantom, sample_phantom_parameters, write_phantom

    writer_lock = threading.Lock()  # ITK does not promise that its NRRD writer is thread-safe.

    def write_case(seed: int) -> dict[str, Path]:
        parameters = sample_phantom_parameters(seed, high_risk=is_high_risk(seed))
        phantom = make_phantom(
            seed, phases=["venous"], spacing_mm=_SPACING_MM, size_mm=_SIZE_MM, **parameters
        )
        with writer_lock:
            return write_phantom(phantom, directories[seed])

    pool = ThreadPoolExecutor(min(get_thread_count(), _MAX_THREADS))
    try:
        yield pool.map(write_case, directories)
    finally:
        pool.shutdown(cancel_futures=True)
