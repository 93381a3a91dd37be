"""The logger through which the extractor reports quality notes."""

import logging
from collections.abc import Iterable

from ..notes import Note

logger = logging.getLogger("PancreasRadiomicsLib.compat")
_stderr_handler = logging.StreamHandler()
_stderr_handler.setLevel(logging.WARNING)
logger.addHandler(_stderr_handler)
logger.setLevel(logging.WARNING)


def log_notes(notes: Iterable[Note]) -> None:
    for note in notes:
        logger.log(logging.WARNING if note.level == "warning" else logging.INFO, note.message)


def setVerbosity(level: int) -> None:
    """Set the lowest level, such as `logging.INFO`, of the messages that are printed to stderr."""
    _stderr_handler.setLevel(level)
    logger.setLevel(min(level, logger.level))
