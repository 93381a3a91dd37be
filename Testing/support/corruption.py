"""Seeded corruption of files: of their bytes, of the tokens of their text, and of their structure."""

import copy
import io
import json
import re
import zipfile

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement

from PancreasRadiomicsLib.io.volumes.nifti import NIFTI1_HEADER

_NUMBERS = (
    *("0", "1", "-1", "2", "3", "7", "0.5", "-0.0", "99", "100", "255", "999", "4096", "65536", "4294967296"),
    *("1e-9", "1e-3", "1e-300", "1e9", "1e308", "1e999", "nan", "inf"),
)
EDGE_CASE_TOKENS = [
    *_NUMBERS * 2,
    *("", " ", "9" * 30, "9" * 5000, "²", "٣", "1,5", "0x10", "none", "true", "null", "é\N{SNOWMAN}", "\0"),
    *(
        "[]",
        "{}",
        '"',
        "''",
        "[[1]]",
        "2020-13-45",
        "2020-01-01",
        "*a",
        "&a",
        "!!set",
        "..",
        "%d",
        "LIST",
        "=1",
    ),
]
_JSON_VALUES = [
    *map(float, _NUMBERS),
    *(0, 1, -1, 10**400, None, True, "", "x\ny", "\ud800", [], {}, [[]], [0]),
]
_NIFTI_FIELDS = (
    *("dim", "dim", "intent_code", "datatype", "bitpix", "xyzt_units", "qform_code", "sform_code", "pixdim"),
    *("pixdim", "vox_offset", "scl_slope", "scl_inter", "quatern", "qoffset", "srow", "srow"),
)


def _choose(rng, choices):
    return choices[rng.integers(len(choices))]


def corrupt_bytes(content, rng, span=None):
    """Truncate the file, or overwrite, delete or repeat a few bytes, within the first `span` bytes."""
    data = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        start = int(rng.integers(min(span or len(data), len(data)) or 1))
        size = int(rng.integers(1, 9))
        match rng.integers(6):
            case 0:
                del data[start:]
            case 1:
                del data[start : start + size]
            case 2:
                data[start:start] = data[start : start + size]
            case 3:
                data[start : start + size] = rng.bytes(size)
            case _:
                data[start : start + 1] = bytes([_choose(rng, b'0123456789-.e\\ \0,;"\n\r[{')])
    return bytes(data)


def corrupt_tokens(content, rng, span=None):
    """Replace numbers and names by edge cases, or delete or repeat lines, within the first `span` bytes."""
    text = content[:span]
    remainder = content[len(text) :]
    for _ in range(rng.integers(1, 3)):
        pattern = _choose(rng, [rb"-?\d[\d.]*", rb"-?\d[\d.]*", rb"[\w.-]+", rb".*\n"])
        if matches := list(re.finditer(pattern, text)):
            target = _choose(rng, matches)
            other_token = _choose(rng, matches)[0]
            if b"\n" in other_token:
                replacements = [b"", target[0] + other_token]
            else:
                replacements = [other_token, *[_choose(rng, EDGE_CASE_TOKENS).encode()] * 3]
            text = text[: target.start()] + _choose(rng, replacements) + text[target.end() :]
    return text + remainder


def _iter_json_entries(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from _iter_json_entries(node[key])


def corrupt_json(content, rng):
    """Replace values, at any depth, by edge cases or by other parts of the document."""
    document = json.loads(content)
    for _ in range(rng.integers(1, 3)):
        target, target_key = _choose(rng, list(_iter_json_entries(document)))
        source, source_key = _choose(rng, list(_iter_json_entries(document)))
        target[target_key] = copy.deepcopy(
            _choose(rng, [source[source_key], *[_choose(rng, _JSON_VALUES)] * 4])
        )
    return json.dumps(document).encode()


def corrupt_nifti_header(content, rng):
    """Put edge cases into the header's dimensions, type, spacing, offset, scaling and orientation."""
    data = bytearray(content)
    header = np.frombuffer(data, NIFTI1_HEADER, 1)
    for _ in range(rng.integers(1, 3)):
        values = header[_choose(rng, _NIFTI_FIELDS)].reshape(-1)
        choices = _NUMBERS if values.dtype.kind == "f" else [0, 1, -1, 2, 4, 5, 32, 128, 1007, 32767]
        with np.errstate(over="ignore"):
            values[rng.integers(len(values))] = np.array(float(_choose(rng, choices))).astype(values.dtype)
    return bytes(data)


def corrupt_workbook(content, rng):
    """Corrupt the tokens of one member of a workbook, and leave the archive valid."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as target:
        selected_name = _choose(rng, [*source.namelist(), *["xl/worksheets/sheet1.xml"] * 20])
        for name in source.namelist():
            member = source.read(name)
            target.writestr(name, corrupt_tokens(member, rng) if name == selected_name else member)
    return result.getvalue()


def _iter_dicom_elements(dataset):
    for tag in list(dataset.keys()):
        yield dataset, tag
        for item in dataset[tag].value[:2] if dataset.get_item(tag).VR == "SQ" else ():
            yield from _iter_dicom_elements(item)


def corrupt_dicom_elements(content, rng):
    """Delete elements, corrupt their values, or delete or repeat items, and leave the file well formed."""
    dataset = pydicom.dcmread(io.BytesIO(content))
    for _ in range(rng.integers(1, 3)):
        parent, tag = _choose(
            rng, [entry for entry in _iter_dicom_elements(dataset) if entry[1].group >= 0x18]
        )
        element = parent.get_item(tag)
        if rng.integers(4) == 0:
            del parent[tag]
        elif element.VR == "SQ":
            parent[tag].value = _choose(rng, [[], element.value[1:], [*element.value, *element.value[:1]]])
        elif isinstance(element, RawDataElement):
            binary_value = _choose(rng, [0, 1, 2, 8, 32, 9000, 65535]).to_bytes(2, "little")
            value = binary_value if element.VR == "US" else corrupt_tokens(element.value or b"1", rng)
            value += b" " * (len(value) % 2)
            parent[tag] = element._replace(value=value, length=len(value))
    result = io.BytesIO()
    dataset.save_as(result)
    return result.getvalue()
