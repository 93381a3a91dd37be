"""Errors of the file readers.

No message contains a path, a DICOM UID or a parser's own text, since each may identify the patient.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError

_MAX_QUOTED_VALUE_LENGTH = 32


class FormatError(Exception):
    """A defect of the file being read. `translate_read_errors` converts it to an `InputError`.

    Parameters
    ----------
    predicate
        The sentence without its subject, such as "has no field 'sizes'".
    """

    def __init__(self, predicate: str, code: str = "invalid_header", remedy: str = "export it again") -> None:
        super().__init__(predicate)
        self.code = code
        self.remedy = remedy


def make_conflict_error(first_field: str, second_field: str, remedy: str = "export it again") -> FormatError:
    """Build the error for two fields that contradict each other. Each argument includes its value."""
    return FormatError(f"has {first_field}, which contradicts {second_field}", "conflicting_fields", remedy)


def make_unsupported_error(field: str, remedy: str) -> FormatError:
    """Build the error for a valid field that changes positions or values and is not implemented."""
    return FormatError(f"has {field}, which is not supported", "unsupported_field", remedy)


def make_not_hu_error(field: str) -> FormatError:
    """Build the error for an image whose `field`, with its value, shows that it is not conventional CT."""
    return FormatError(
        f"has {field}, so its values are not attenuation in Hounsfield units (HU)",
        "not_hu",
        "use the conventional CT series of the examination",
    )


def make_swapped_inputs_error(description: str, predicate: str) -> InputError:
    """Build the error for a segmentation input that is evidently an image."""
    return InputError(
        f"The {description} {predicate}, so it looks like a CT rather than a mask",
        code="swapped_inputs",
        remedy="check that the image and the segmentation are not swapped",
    )


def quote_value(value: object) -> str:
    """Format the value of a coded header field for a message: quoted, printable and short."""
    return f"'{''.join(filter(str.isprintable, str(value)[:_MAX_QUOTED_VALUE_LENGTH]))}'"


@contextmanager
def translate_read_errors(description: str) -> Iterator[None]:
    """Convert the errors of reading a file to `InputError`. `description` names the input, as "image"."""
    try:
        yield
    except FormatError as error:
        raise InputError(f"The {description} {error}", code=error.code, remedy=error.remedy) from error
    except EOFError as error:
        raise InputError(
            f"The {description} is truncated", code="truncated_file", remedy="copy or export it again"
        ) from error
    except MemoryError as error:
        raise InputError(
            f"The {description} does not fit in memory",
            code="out_of_memory",
            remedy="crop it, or run fewer jobs at once",
        ) from error
    except OSError as error:
        raise InputError(
            f"The {description} cannot be read ({error.strerror or type(error).__name__})",
            code="read_failed",
            remedy="check its path and permissions",
        ) from error
