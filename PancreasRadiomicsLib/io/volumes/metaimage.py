"""MetaImage headers. SimpleITK interprets the geometry, and this module adds the fields that it ignores."""

import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...images.geometry import Grid
from ..read_errors import FormatError, make_conflict_error, make_unsupported_error, quote_value
from .header import (
    VolumeHeader,
    convert_to_millimetres,
    iter_header_lines,
    list_data_paths,
    parse_header_with_itk,
)

_IMAGE_IO = "MetaImageIO"
_ORIGIN_FIELDS = ("Offset", "Position", "Origin", "ImagePosition", "ElementOrigin")
_DIRECTION_FIELDS = ("TransformMatrix", "Rotation", "Orientation", "ElementDirection")
_BYTE_ORDER_FIELDS = ("BinaryDataByteOrderMSB", "ElementByteOrderMSB")
_UNSUPPORTED_FIELDS = ("HeaderSizePerSlice", "HeaderSizesPerDataFile")
#: The LPS direction of an axis, by the letter of the side at which it starts.
_DIRECTIONS_BY_LETTER = {
    "R": (1, 0, 0), "L": (-1, 0, 0), "A": (0, 1, 0), "P": (0, -1, 0), "I": (0, 0, 1), "S": (0, 0, -1)
}  # fmt: skip
#: The code of the identity matrix, which many writers emit whatever the matrix is.
_DEFAULT_ORIENTATION = "RAI"

type _Fields = dict[str, str]


def read_metaimage_header(path: Path, file: BinaryIO) -> VolumeHeader:
    """Parse the attached or detached header in `file`, which is open at `path`."""
    fields = _read_fields(file)
    for name in filter(fields.__contains__, _UNSUPPORTED_FIELDS):
        raise make_unsupported_error(f"the MetaImage field {name}", "save it as a single .mha file")
    header = _parse_with_itk(fields)
    _check_orientation(fields, header.grid)
    byte_orders = {name: _parse_boolean(fields, name) for name in _BYTE_ORDER_FIELDS if name in fields}
    if len(set(byte_orders.values())) > 1:
        raise make_conflict_error(*(f"{name} {value}" for name, value in byte_orders.items()))
    is_local = fields["ElementDataFile"].upper() == "LOCAL"
    data_paths = () if is_local else list_data_paths(path, fields["ElementDataFile"], iter_header_lines(file))
    is_streamable = (
        len(data_paths) <= 1
        and fields.get("HeaderSize", "0") == "0"
        and _parse_boolean(fields, "BinaryData", default=True)
    )
    return replace(
        header,
        grid=convert_to_millimetres(header.grid, [fields.get("DistanceUnits", "")] * 3, "DistanceUnits"),
        dtype=header.dtype.newbyteorder(">" if any(byte_orders.values()) else "<"),
        data_paths=data_paths or (path,),
        offset=file.tell() if is_local else 0,
        compression="zlib" if _parse_boolean(fields, "CompressedData") else "none",
        rescale=_parse_rescale(fields),
        itk_image_io="" if is_streamable else _IMAGE_IO,
        has_spacing="ElementSpacing" in fields or "ElementSize" in fields,
    )


def _read_fields(file: BinaryIO) -> _Fields:
    fields: _Fields = {}
    for line_number, line in enumerate(iter_header_lines(file), 1):
        if not line.strip():
            continue
        name, equals, value = (part.strip() for part in line.decode(errors="surrogateescape").partition("="))
        if not equals and not file.read(1):
            break
        if not (equals and name.isascii() and name.isprintable()):
            raise FormatError(f"has a MetaImage header whose line {line_number} is not 'name = value'")
        if fields.setdefault(name, value) != value and name != "Comment":
            raise FormatError(
                f"has two values for the MetaImage field {quote_value(name)}", "conflicting_fields"
            )
        if name == "ElementDataFile":
            return fields
    raise EOFError


def _make_field_error(name: str) -> FormatError:
    return FormatError(f"has a missing or invalid MetaImage field {name}")


def _parse_boolean(fields: _Fields, name: str, default: bool = False) -> bool:
    if name not in fields:
        return default
    if (initial := fields[name][:1].lower()) not in ("t", "1", "f", "0"):
        raise _make_field_error(name)
    return initial in ("t", "1")


def _parse_numbers(fields: _Fields, name: str, count: int) -> list[float]:
    try:
        values = [float(token) for token in fields.get(name, "").split()]
    except ValueError as error:
        raise _make_field_error(name) from error
    if len(values) != count or not all(abs(value) < 2**31 for value in values):
        raise _make_field_error(name)
    return values


def _parse_synonyms(fields: _Fields, names: tuple[str, ...], count: int) -> list[float]:
    """Return the value that all the present fields among `names` share, or [] if none is present."""
    values = {name: _parse_numbers(fields, name, count) for name in names if name in fields}
    if not values:
        return []
    first_name, *other_names = values
    for name in other_names:
        if not np.allclose(values[first_name], values[name], atol=1e-3):
            raise make_conflict_error(
                f"the MetaImage field {first_name}", f"its synonym {name}", "remove one"
            )
    return values[first_name]


def _parse_with_itk(fields: _Fields) -> VolumeHeader:
    """Validate and rewrite the fields of size and geometry, since SimpleITK reads on past an invalid one."""
    if fields.get("ObjectType", "Image").lower() != "image":
        raise make_unsupported_error(f"ObjectType {quote_value(fields['ObjectType'])}", "save it as an image")
    if fields.get("NDims") not in ("2", "3", "4", "5"):
        raise _make_field_error("NDims")
    dimension = int(fields["NDims"])
    numbers = {
        "DimSize": _parse_numbers(fields, "DimSize", dimension),
        "ElementNumberOfChannels": _parse_synonyms(fields, ("ElementNumberOfChannels",), 1),
        "ElementSpacing": _parse_synonyms(fields, ("ElementSpacing",), dimension),
        "ElementSize": _parse_synonyms(fields, ("ElementSize",), dimension),
        "Offset": _parse_synonyms(fields, _ORIGIN_FIELDS, dimension),
        "TransformMatrix": _parse_synonyms(fields, _DIRECTION_FIELDS, dimension**2),
    }
    for name in ("DimSize", "ElementNumberOfChannels"):
        if not all(value >= 1 and value.is_integer() for value in numbers[name]):
            raise _make_field_error(name)
    if not re.fullmatch(r"MET_[A-Z_]{3,20}", fields.get("ElementType", "")):
        raise _make_field_error("ElementType")
    lines = [
        "ObjectType = Image",
        f"NDims = {dimension}",
        *(f"{name} = {' '.join(map(repr, values))}" for name, values in numbers.items() if values),
        f"ElementType = {fields['ElementType']}",
        "ElementDataFile = LOCAL\n",
    ]
    try:
        return parse_header_with_itk("\n".join(lines).encode(), ".mha", _IMAGE_IO)
    except RuntimeError as error:
        raise _make_field_error("ElementType") from error


def _check_orientation(fields: _Fields, grid: Grid) -> None:
    code = fields.get("AnatomicalOrientation", "").upper()
    if re.fullmatch("[RLAPIS]{3}", code) and code != _DEFAULT_ORIENTATION:
        directions = [_DIRECTIONS_BY_LETTER[letter] for letter in reversed(code)]
        if np.multiply(directions, grid.axes).sum(axis=1).min() < 0.1:
            raise make_conflict_error(
                f"AnatomicalOrientation {code}", "its TransformMatrix", "correct or remove one of them"
            )
    center = _parse_synonyms(fields, ("CenterOfRotation",), int(fields["NDims"]))
    if any(center) and grid.axes != Grid(grid.shape).axes:
        raise make_unsupported_error(
            "a TransformMatrix with a CenterOfRotation other than 0", "include the centre in Offset"
        )


def _parse_rescale(fields: _Fields) -> tuple[float, float] | None:
    (slope,) = _parse_synonyms(fields, ("ElementToIntensityFunctionSlope",), 1) or [1.0]
    (offset,) = _parse_synonyms(fields, ("ElementToIntensityFunctionOffset",), 1) or [0.0]
    if slope == 0:
        raise _make_field_error("ElementToIntensityFunctionSlope")
    return None if (slope, offset) == (1, 0) else (slope, offset)
