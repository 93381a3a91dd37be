"""`InputError`, and messages that each interface formats in its own terms.

A message is a string, or a sequence of strings and `Parameter` references. A reference becomes a keyword
argument in Python, a flag on the command line and a control in the panel, so the library never spells out
any of them, and no interface rewrites English text.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import EllipsisType
from typing import Self, TypedDict

_MAX_QUOTED_NAME_LENGTH = 80

type Scalar = str | int | float | bool | None


@dataclass(frozen=True)
class Parameter:
    """A reference, inside a message, to an input that the user controls.

    Attributes
    ----------
    name
        The keyword in the Python API, such as "image", "roles" or "overwrite".
    value
        The value to suggest, or `...` to name only the parameter.
    key
        For a parameter that is a mapping, the entry: a role of "roles", or a phase of "image".
    """

    name: str
    value: Scalar | EllipsisType = ...
    key: str | None = None


type Message = str | Sequence[str | Parameter]
type ParameterFormatter = Callable[[Parameter], str]
type SerializedMessage = list[str | dict[str, Scalar]]


def format_python_parameter(parameter: Parameter) -> str:
    """Format `parameter` as a keyword argument, such as `roles={'duct': None}`."""
    value = "..." if parameter.value is ... else repr(parameter.value)
    if parameter.key is not None:
        return f"{parameter.name}={{{parameter.key!r}: {value}}}"
    return f"{parameter.name}={value}"


_active_formatter: ContextVar[ParameterFormatter] = ContextVar("formatter", default=format_python_parameter)


@contextmanager
def use_parameter_formatter(formatter: ParameterFormatter) -> Iterator[None]:
    """Make `formatter` the default of `format_message`, and so of `str(error)`, inside the block."""
    token = _active_formatter.set(formatter)
    try:
        yield
    finally:
        _active_formatter.reset(token)


def get_message_parts(message: Message) -> tuple[str | Parameter, ...]:
    """Return the strings and parameter references of `message`."""
    return (message,) if isinstance(message, str) else tuple(message)


def format_message(message: Message, formatter: ParameterFormatter | None = None) -> str:
    """Join the parts of `message`, formatting parameter references with `formatter` or the active one."""
    formatter = formatter or _active_formatter.get()
    return "".join(part if isinstance(part, str) else formatter(part) for part in get_message_parts(message))


def serialize_message(message: Message) -> SerializedMessage:
    """Convert `message` to JSON data."""
    return [
        part if isinstance(part, str) else _serialize_parameter(part) for part in get_message_parts(message)
    ]


def deserialize_message(parts: SerializedMessage) -> tuple[str | Parameter, ...]:
    """Invert `serialize_message`."""
    return tuple(part if isinstance(part, str) else _deserialize_parameter(part) for part in parts)


def _serialize_parameter(parameter: Parameter) -> dict[str, Scalar]:
    entry: dict[str, Scalar] = {"name": parameter.name, "key": parameter.key}
    if parameter.value is not ...:
        entry["value"] = parameter.value
    return entry


def _deserialize_parameter(entry: Mapping[str, Scalar]) -> Parameter:
    key = None if entry["key"] is None else str(entry["key"])
    return Parameter(str(entry["name"]), entry.get("value", ...), key)


class SerializedInputError(TypedDict):
    """The JSON form of an `InputError`."""

    code: str
    description: SerializedMessage
    remedy: SerializedMessage
    parameter: str | None
    value: Scalar


class InputError(ValueError):
    """An input was rejected. `str(error)` is one sentence of the form "description: remedy."

    Parameters
    ----------
    description : str or sequence
        What is wrong, with no final period.
    code : str
        A stable identifier of the kind of error, such as "unknown_name". Programs should test this, not the
        text.
    remedy : str or sequence, optional
        What the user can do, starting in lower case, with no final period.
    parameter : str, optional
        The keyword of the rejected input in the Python API.
    value : object, optional
        The rejected value. Anything but a string, number or boolean is stored as text.

    Examples
    --------
    >>> try:
    ...     pr.load_protocol("ipmn-riks")
    ... except pr.InputError as error:
    ...     print(error.code, error.value)
    unknown_name ipmn-riks
    """

    def __init__(
        self,
        description: Message,
        *,
        code: str,
        remedy: Message = (),
        parameter: str | None = None,
        value: object = None,
    ) -> None:
        # Pickling calls the class with `args` alone, so `__reduce__` is overridden.
        super().__init__(format_message(description, format_python_parameter))
        self.description = get_message_parts(description)
        self.code = code
        self.remedy = get_message_parts(remedy) if remedy else ()
        self.parameter = parameter
        self.value = value if value is None or isinstance(value, str | int | float) else str(value)

    def format(self, formatter: ParameterFormatter | None = None) -> str:
        """Format the sentence, with parameter references in the terms of `formatter` or the active one."""
        text = format_message(self.description, formatter)
        if self.remedy:
            text = f"{text}: {format_message(self.remedy, formatter)}"
        return text if text.endswith((".", "?")) else f"{text}."

    def with_prefix(self, prefix: str) -> Self:
        """Return a copy whose description starts with `prefix`, such as "Case 007: "."""
        description = (prefix, *self.description)
        return type(self)(
            description, code=self.code, remedy=self.remedy, parameter=self.parameter, value=self.value
        )

    def to_dict(self) -> SerializedInputError:
        """Convert the error to JSON data."""
        return {
            "code": self.code,
            "description": serialize_message(self.description),
            "remedy": serialize_message(self.remedy),
            "parameter": self.parameter,
            "value": self.value,
        }

    @classmethod
    def from_dict(cls, data: SerializedInputError) -> Self:
        """Invert `to_dict`."""
        return cls(
            deserialize_message(data["description"]),
            code=data["code"],
            remedy=deserialize_message(data["remedy"]),
            parameter=data["parameter"],
            value=data["value"],
        )

    def __str__(self) -> str:
        return self.format()

    def __reduce__(self) -> tuple[Callable[[SerializedInputError], Self], tuple[SerializedInputError]]:
        return self.from_dict, (self.to_dict(),)


def make_unknown_name_error(
    category: str, name: object, valid_names: Iterable[str], parameter: str | None = None
) -> InputError:
    """Build the error for a misspelled `name`. It suggests the closest of `valid_names`, or lists them."""
    from difflib import get_close_matches

    names_by_casefold = {valid_name.casefold(): valid_name for valid_name in valid_names}
    quoted_name = " ".join(str(name).split())[:_MAX_QUOTED_NAME_LENGTH]
    matches = get_close_matches(quoted_name.casefold(), names_by_casefold, n=1)
    if matches:
        remedy = f"did you mean '{names_by_casefold[matches[0]]}'?"
    else:
        remedy = f"use one of {', '.join(names_by_casefold.values())}"
    return InputError(
        f"Unknown {category} '{quoted_name}'",
        code="unknown_name",
        remedy=remedy,
        parameter=parameter,
        value=quoted_name,
    )
