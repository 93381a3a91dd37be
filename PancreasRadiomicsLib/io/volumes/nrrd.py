"""NRRD headers. SimpleITK interprets the geometry, and this module adds the fields that it ignores."""

import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from ..read_errors import FormatError, make_unsupported_error, quote_value
from .header import (
    Compression,
    VolumeHeader,
    convert_to_millimetres,
    iter_header_lines,
    list_data_paths,
    parse_header_with_itk,
)

#: SimpleITK's NRRD parser overflows a buffer when it quotes an invalid field of a kilobyte.
MAX_FIELD_BYTES = 512

_IMAGE_IO = "NrrdImageIO"
_BINARY_ENCODINGS: dict[str, Compression] = {
    "raw": "none",
    **dict.fromkeys(("gz", "gzip"), "zlib"),
    **dict.fromkeys(("bz2", "bzip2"), "bzip2"),
}
_TEXT_ENCODINGS = ("ascii", "text", "txt", "hex")
#: Omitted from the header that SimpleITK parses, which has no data after it.
_LOCATION_FIELDS = ("datafile", "byteskip", "lineskip")
#: The part of the parser's message that names a field of the format. The rest may quote free text.
_INVALID_FIELD = re.compile(r"trouble parsing ([a-z ]{3,20}) info|missing required field: ([a-z ]{3,20})")


def read_nrrd_header(path: Path, file: BinaryIO) -> VolumeHeader:
    """Parse the attached or detached header in `file`, which is open at `path`."""
    fields, lines, data_paths = _read_fields(path, file)
    encoding = fields.get("encoding", "").lower()
    if encoding not in (*_BINARY_ENCODINGS, *_TEXT_ENCODINGS):
        raise FormatError(f"has the invalid NRRD encoding {quote_value(encoding)}")
    if "oldmin" in fields or "oldmax" in fields:
        raise make_unsupported_error(
            "quantised values (the NRRD fields 'old min' and 'old max')", "save it with its original values"
        )
    header = _parse_with_itk(lines)
    if fields.get("kinds", "").lower().split()[-1:] == ["time"] and fields.get("dimension") == "3":
        raise FormatError("is a time series of one slice (by 'kinds')", "not_a_volume", "save a 3D volume")
    unit_field = "space units" if "spaceunits" in fields else "units"
    units = re.findall(r'"([^"]*)"', fields.get(unit_field.replace(" ", ""), ""))
    layer_axis = _find_layer_axis(fields) if header.layer_count > 1 else None
    if unit_field == "units" and units and layer_axis is not None:
        del units[layer_axis]
    is_streamable = (
        encoding in _BINARY_ENCODINGS
        and len(data_paths) <= 1
        and not layer_axis
        and fields.get("byteskip", "0") == fields.get("lineskip", "0") == "0"
    )
    spacings = [value for value in fields.get("spacings", "").lower().split() if value != "nan"]
    return replace(
        header,
        grid=convert_to_millimetres(header.grid, units, f"'{unit_field}'"),
        dtype=header.dtype.newbyteorder(">" if fields.get("endian", "").lower() == "big" else "<"),
        data_paths=data_paths or (path,),
        offset=0 if data_paths else file.tell(),
        compression=_BINARY_ENCODINGS.get(encoding, "none"),
        itk_image_io="" if is_streamable else _IMAGE_IO,
        sample_units=fields.get("sampleunits", "").strip('"'),
        has_spacing="spacedirections" in fields or len(spacings) >= (3 if header.grid.shape[0] > 1 else 2),
    )


def _read_fields(path: Path, file: BinaryIO) -> tuple[dict[str, str], list[bytes], tuple[Path, ...]]:
    """Return the fields by name without spaces, the lines for SimpleITK, and the detached data files."""
    magic = file.read(4)
    if len(magic) < 4:
        raise EOFError
    if magic != b"NRRD":
        raise FormatError("does not start with 'NRRD', as its suffix requires", "unsupported_format")
    file.seek(0)
    fields: dict[str, str] = {}
    itk_lines: list[bytes] = []
    data_paths: tuple[Path, ...] = ()
    lines = iter_header_lines(file)
    for line in lines:
        if not line:
            return fields, itk_lines, data_paths
        name, _, value = line.decode(errors="surrogateescape").partition(": ")
        name = name.lower().replace(" ", "")
        is_free_text = ":=" in name or name.startswith("#") or name == "content"
        if len(line) > MAX_FIELD_BYTES and not is_free_text:
            raise FormatError(
                f"has a NRRD field that exceeds the limit of {MAX_FIELD_BYTES} bytes", "limit_exceeded"
            )
        fields[name] = value.strip()
        if name == "datafile":
            data_paths = list_data_paths(path, fields[name], lines)
        elif name == "encoding" and fields[name].lower() in _BINARY_ENCODINGS:
            itk_lines.append(b"encoding: raw")  # SimpleITK is built without bzip2.
        elif name not in _LOCATION_FIELDS:
            itk_lines.append(line)
    if not data_paths:
        raise EOFError
    return fields, itk_lines, data_paths


def _parse_with_itk(lines: list[bytes]) -> VolumeHeader:
    try:
        return parse_header_with_itk(b"\n".join([*lines, b"\n"]), ".nrrd", _IMAGE_IO)
    except RuntimeError as error:
        if match := _INVALID_FIELD.search(str(error)):
            raise FormatError(f"has a missing or invalid NRRD field '{match[1] or match[2]}'") from error
        raise FormatError(
            "has a NRRD header with an unknown field, or in which 'type', 'endian', 'sizes', 'kinds', "
            "'spacings' and the 'space' fields do not describe one volume"
        ) from error


def _find_layer_axis(fields: dict[str, str]) -> int:
    """Return the index of the axis that is not spatial. Layers are interleaved only if it is 0."""
    directions = re.findall(r"none|\([^)]*\)", fields.get("spacedirections", ""))
    if "none" in directions:
        return directions.index("none")
    kinds = fields.get("kinds", "").lower().split()
    return next(
        (axis for axis, kind in enumerate(kinds) if kind not in ("domain", "space", "time", "???")), 0
    )
