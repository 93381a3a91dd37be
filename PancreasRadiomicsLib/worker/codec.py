"""The binary encoding of messages between Slicer and its worker.

A message consists of `MESSAGE_MARKER`, the length of a JSON header, that header, and the bytes of the arrays
that it lists. Decoding constructs only built-in types and this library's own dataclasses, named tuples and
enumerations. Nothing is pickled.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import io
import json
import os
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import date
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError

#: Lets the decoder skip any output of a launcher or a start-up script.
MESSAGE_MARKER = b"\0PancreasRadiomics\0"
_LENGTH_BYTES = 8
_LIBRARY_NAME = __name__.partition(".")[0]
_NUMERIC_DTYPE_KINDS = "biuf"
_COLLECTION_TYPES: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}

#: The output of `json.loads`, which is untyped.
type _JsonData = Any


@dataclass(frozen=True, eq=False)
class SerializedMessage:
    """A message as JSON data, and the arrays to which that refers by index."""

    body: _JsonData
    arrays: list[np.ndarray]


def serialize_message(message: object) -> SerializedMessage:
    """Convert `message` without copying its arrays, or raise `TypeError` if it cannot be sent.

    Any mapping is decoded as a dict, and a pandas DataFrame with its cells as strings.
    """
    arrays: list[np.ndarray] = []
    return SerializedMessage(_serialize_value(message, arrays), arrays)


def encode_message(message: object) -> list[memoryview]:
    """Encode one message that does not depend on earlier ones."""
    return MessageEncoder(retained_count=0).encode(serialize_message(message))


class MessageEncoder:
    """Encodes the messages of one stream as chunks of bytes.

    The decoder retains the latest `retained_count` read-only arrays, which are then sent by reference. This
    saves sending the same CT again after every brush stroke.
    """

    def __init__(self, retained_count: int = 3) -> None:
        self._retained_count = retained_count
        self._retained_arrays: list[np.ndarray] = []

    def encode(self, message: SerializedMessage) -> list[memoryview]:
        # The indices in a header count the retained arrays first, and then the message's new arrays.
        known_arrays = list(self._retained_arrays)
        indices_by_id = {id(array): index for index, array in enumerate(known_arrays)}
        for array in message.arrays:
            if indices_by_id.setdefault(id(array), len(known_arrays)) == len(known_arrays):
                known_arrays.append(array)
        new_arrays = known_arrays[len(self._retained_arrays) :]
        array_indices = [indices_by_id[id(array)] for array in message.arrays]
        recent_indices = dict.fromkeys([*array_indices, *range(len(self._retained_arrays))])
        retained_indices = [index for index in recent_indices if _is_immutable(known_arrays[index])]
        del retained_indices[self._retained_count :]
        self._retained_arrays = [known_arrays[index] for index in retained_indices]
        header = json.dumps(
            {
                "body": message.body,
                "layouts": [(array.dtype.str, array.shape) for array in new_arrays],
                "arrays": array_indices,
                "retained": retained_indices,
            }
        ).encode()
        prefix = MESSAGE_MARKER + len(header).to_bytes(_LENGTH_BYTES, "little")
        return [memoryview(prefix + header), *(_view_as_bytes(array) for array in new_arrays if array.size)]


def _is_immutable(array: np.ndarray) -> bool:
    return array.flags.owndata and not array.flags.writeable


class MessageDecoder:
    """Decodes messages from a byte stream that arrives in chunks of any size."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._body: _JsonData = None
        self._arrays: list[np.ndarray] | None = None
        self._retained_arrays: list[np.ndarray] = []
        self._unfilled_views: deque[memoryview] = deque()

    @property
    def has_partial_message(self) -> bool:
        """Whether the start of a message has arrived, but not its end."""
        return bool(self._unfilled_views) or MESSAGE_MARKER in self._buffer

    def feed(self, data: bytes) -> Iterator[object]:
        """Append `data` to the stream, and yield the messages that it completes."""
        self._buffer += self._fill_arrays(memoryview(data))
        while self._arrays is not None or self._read_header():
            with memoryview(self._buffer) as buffer_view:
                unread_count = len(self._fill_arrays(buffer_view))
            del self._buffer[: len(self._buffer) - unread_count]
            if self._unfilled_views:
                return
            arrays = self._arrays or []
            self._arrays = None
            yield _deserialize_value(self._body, arrays)

    def _read_header(self) -> bool:
        """Consume the next header and allocate its arrays. Return False if it is not complete yet."""
        marker_index = self._buffer.find(MESSAGE_MARKER)
        start = marker_index + len(MESSAGE_MARKER) + _LENGTH_BYTES
        stop = start + int.from_bytes(self._buffer[start - _LENGTH_BYTES : start], "little")
        if marker_index < 0 or len(self._buffer) < stop:
            return False
        header = json.loads(self._buffer[start:stop])
        del self._buffer[:stop]
        self._body = header["body"]
        new_arrays = [np.empty(shape, dtype) for dtype, shape in header["layouts"]]
        known_arrays = [*self._retained_arrays, *new_arrays]
        self._arrays = [known_arrays[index] for index in header["arrays"]]
        self._retained_arrays = [known_arrays[index] for index in header["retained"]]
        self._unfilled_views.extend(_view_as_bytes(array) for array in new_arrays if array.size)
        return True

    def _fill_arrays(self, data: memoryview) -> memoryview:
        """Copy the start of `data` into the arrays that are incomplete, and return the remainder."""
        while self._unfilled_views and data:
            view = self._unfilled_views.popleft()
            byte_count = min(len(view), len(data))
            view[:byte_count] = data[:byte_count]
            data = data[byte_count:]
            if byte_count < len(view):
                self._unfilled_views.appendleft(view[byte_count:])
        return data


def resolve_library_name(name: str) -> object:
    """Import the function or class `name`: "module:attribute" within this library, or a public name."""
    module_name, _, attribute_name = name.rpartition(":")
    module = import_module(f"{_LIBRARY_NAME}.{module_name}".rstrip("."))
    attribute = getattr(module, attribute_name)
    if not _is_defined_in_library(attribute):
        raise TypeError(f"{name} is not a function or class of {_LIBRARY_NAME}")
    return attribute


def _is_defined_in_library(definition: object) -> bool:
    return getattr(definition, "__module__", "").partition(".")[0] == _LIBRARY_NAME


def _get_library_name(value_type: type) -> str:
    return f"{value_type.__module__.partition('.')[2]}:{value_type.__name__}"


def _view_as_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@cache
def _get_field_names(value_type: type) -> list[str] | None:
    """Return the fields of one of this library's dataclasses or named tuples, or None for any other type."""
    if not _is_defined_in_library(value_type):
        return None
    if is_dataclass(value_type):
        return [field.name for field in fields(value_type) if field.init]
    return list(value_type._fields) if hasattr(value_type, "_fields") else None


def _contains_only_scalars(items: list[object]) -> bool:
    """Detect lists that need no conversion, such as a model's coefficients, which would be slow to visit."""
    return set(map(type, items)) <= {int, float, str}


def _serialize_value(value: object, arrays: list[np.ndarray]) -> _JsonData:
    """Convert `value` to JSON data, in which a dict is a tagged value. Append its arrays to `arrays`."""
    if isinstance(value, Enum) and _is_defined_in_library(type(value)):
        return {"enum": [_get_library_name(type(value)), value.name]}
    if value is None or isinstance(value, str | int | float):
        return value
    value_type: type = type(value)
    if (field_names := _get_field_names(value_type)) is not None:
        field_values = {name: _serialize_value(getattr(value, name), arrays) for name in field_names}
        return {"record": [_get_library_name(type(value)), field_values]}
    match value:
        case np.ndarray() if value.dtype.kind in _NUMERIC_DTYPE_KINDS:
            return _serialize_array(value, arrays)
        case np.ndarray() | np.generic():
            return _serialize_value(value.tolist(), arrays)
        case list():
            if _contains_only_scalars(value):
                return value
            return [_serialize_value(item, arrays) for item in value]
        case tuple() | set() | frozenset():
            tag = next(tag for tag, base in _COLLECTION_TYPES.items() if isinstance(value, base))
            return {tag: _serialize_value(list(value), arrays)}
        case Mapping():
            return {"dict": [_serialize_value(list(item), arrays) for item in value.items()]}
        case os.PathLike():
            return {"path": os.fspath(value)}
        case date():
            return {"date": value.toordinal()}
        case InputError():
            return {"error": value.to_dict()}
    if value is ...:
        return {"ellipsis": None}
    if type(value).__name__ == "DataFrame":
        frame: Any = value
        return {"frame": frame.to_csv(index=any(frame.index.names))}
    raise TypeError(f"A {type(value).__name__} cannot be sent between Slicer and its worker")


def _serialize_array(array: np.ndarray, arrays: list[np.ndarray]) -> _JsonData:
    """Refer to `array` by index. A box within a read-only array refers to that one, which may be retained."""
    base = array.base
    is_box = isinstance(base, np.ndarray) and (base.dtype, base.strides) == (array.dtype, array.strides)
    if base is not None and is_box and array.size and base.flags.c_contiguous and _is_immutable(base):
        start = np.unravel_index((array.ctypes.data - base.ctypes.data) // base.itemsize, base.shape)
        stop = np.add(start, array.shape)
        if (stop <= base.shape).all():
            arrays.append(base)
            return {"box": [len(arrays) - 1, np.transpose([start, stop]).tolist()]}
    arrays.append(array)
    return {"array": len(arrays) - 1}


def _deserialize_value(data: _JsonData, arrays: list[np.ndarray]) -> object:
    """Invert `_serialize_value`."""
    if isinstance(data, list):
        return data if _contains_only_scalars(data) else [_deserialize_value(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    match tag:
        case "record":
            return _deserialize_record(content[0], content[1], arrays)
        case "dict":
            return {
                _deserialize_value(key, arrays): _deserialize_value(item, arrays) for key, item in content
            }
        case "array":
            return arrays[content]
        case "box":
            return arrays[content[0]][tuple(slice(start, stop) for start, stop in content[1])]
        case "enum":
            return _deserialize_enum_member(*content)
        case "path":
            return Path(content)
        case "date":
            return date.fromordinal(content)
        case "error":
            return InputError.from_dict(content)
        case "ellipsis":
            return ...
        case "frame":
            return import_module("pandas").read_csv(io.StringIO(content), dtype=str, keep_default_na=False)
    return _COLLECTION_TYPES[tag](_deserialize_value(content, arrays))


def _deserialize_record(name: str, field_values: dict[str, _JsonData], arrays: list[np.ndarray]) -> object:
    record_type = resolve_library_name(name)
    if not isinstance(record_type, type) or _get_field_names(record_type) is None:
        raise TypeError(f"{name} is not a dataclass or named tuple")
    return record_type(**{key: _deserialize_value(value, arrays) for key, value in field_values.items()})


def _deserialize_enum_member(name: str, member_name: str) -> Enum:
    enum_type = resolve_library_name(name)
    if not (isinstance(enum_type, type) and issubclass(enum_type, Enum)):
        raise TypeError(f"{name} is not an enumeration")
    return enum_type[member_name]
