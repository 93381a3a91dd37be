"""Each MetaImage field that can change a voxel's position or value is honoured or rejected."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.io.inputs import list_input_files, open_image
from support.input_errors import raises_code
from support.reading import assert_same_grid, read_voxels

CT = 2 * np.random.default_rng(0).integers(-500, 500, (4, 5, 6)).astype("<i2")
GRID = Grid(CT.shape, (2.0, 0.8, 0.7), (10.0, 20.0, 30.0))
FIELDS = {
    "ObjectType": "Image",
    "NDims": 3,
    "BinaryData": True,
    "DimSize": "6 5 4",
    "ElementSpacing": "0.7 0.8 2",
    "Offset": "10 20 30",
    "ElementType": "MET_SHORT",
}
ROTATION = "0 1 0 -1 0 0 0 0 1"


def write_metaimage(directory, fields, data=CT.tobytes(), data_file="ct.raw"):  # noqa: B008
    """Write a detached file whose `fields` replace those of `FIELDS`. None removes a field."""
    fields = FIELDS | fields | {"ElementDataFile": data_file}
    (directory / "ct.mhd").write_text(
        "".join(f"{key} = {value}\n" for key, value in fields.items() if value is not None)
    )
    (directory / "ct.raw").write_bytes(data)
    return directory / "ct.mhd"


@pytest.mark.parametrize(
    ("fields", "data"),
    [
        ({"BinaryDataByteOrderMSB": True}, CT.astype(">i2").tobytes()),
        ({"ElementByteOrderMSB": True}, CT.astype(">i2").tobytes()),
        ({"ElementType": "MET_LONG"}, CT.astype("<i4").tobytes()),
        ({"CompressedData": True}, zlib.compress(CT.tobytes())),
        ({"BinaryData": False}, " ".join(map(str, CT.ravel())).encode() + b"\n"),
        ({"HeaderSize": 3}, b"abc" + CT.tobytes()),
        ({"HeaderSize": -1}, b"abc" + CT.tobytes()),
        (
            {"ElementToIntensityFunctionSlope": 2, "ElementToIntensityFunctionOffset": -1024},
            (CT // 2 + 512).tobytes(),
        ),
        ({"HeaderSize": 1, "ElementToIntensityFunctionOffset": -1024}, b"a" + (CT + 1024).tobytes()),
        ({"ElementMin": 0, "ElementMax": 1, "Modality": "MET_MOD_CT"}, CT.tobytes()),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_value_fields_are_honoured(tmp_path, fields, data):
    np.testing.assert_array_equal(read_voxels(write_metaimage(tmp_path, fields, data)), CT)


@pytest.mark.parametrize(
    "data_file", ["slice%d.raw 0 3 1", "LIST\n" + "\n".join(f"slice{k}.raw" for k in range(4))]
)
def test_several_data_files_are_read_and_listed(tmp_path, data_file):
    data_paths = [tmp_path / f"slice{k}.raw" for k in range(4)]
    for path, values in zip(data_paths, CT, strict=True):
        values.tofile(path)
    path = write_metaimage(tmp_path, {}, data_file=data_file)
    np.testing.assert_array_equal(read_voxels(path), CT)
    assert list_input_files(path) == [path, *data_paths]


@pytest.mark.parametrize(
    "fields",
    [
        {"Offset": None, "Position": "10 20 30"},
        {"Origin": "10 20 30"},
        {"Offset": None, "ImagePosition": "10 20 30"},
        {"Offset": None, "ElementOrigin": "10 20 30"},
        {"ElementSpacing": None, "ElementSize": "0.7 0.8 2"},
        {"ElementSize": "0.7 0.8 5"},
        {"DistanceUnits": "cm", "ElementSpacing": ".07 .08 .2", "Offset": "1 2 3"},
        {"AnatomicalOrientation": "???", "CenterOfRotation": "5 5 5"},
    ],
    ids=str,
)
def test_geometry_fields_are_honoured(tmp_path, fields):
    assert_same_grid(open_image(write_metaimage(tmp_path, fields)).grid, GRID)


@pytest.mark.parametrize("name", ["TransformMatrix", "Rotation", "Orientation"])
@pytest.mark.parametrize("orientation", ["ALI", "RAI"])
def test_the_direction_matrix_is_honoured(tmp_path, name, orientation):
    path = write_metaimage(tmp_path, {name: ROTATION, "AnatomicalOrientation": orientation})
    assert_same_grid(open_image(path).grid, replace(GRID, axes=((0, 0, 1), (-1, 0, 0), (0, 1, 0))))


@pytest.mark.parametrize(
    ("fields", "code", "pattern"),
    [
        ({"Position": "0 0 0"}, "conflicting_fields", "Offset.*Position"),
        (
            {"TransformMatrix": ROTATION, "Rotation": "1 0 0 0 1 0 0 0 1"},
            "conflicting_fields",
            "TransformMatrix.*Rotation",
        ),
        (
            {"BinaryDataByteOrderMSB": True, "ElementByteOrderMSB": False},
            "conflicting_fields",
            "BinaryDataByte.*ElementByte",
        ),
        (
            {"AnatomicalOrientation": "LPI"},
            "conflicting_fields",
            "AnatomicalOrientation LPI.*TransformMatrix",
        ),
        ({"Offset": "1 2 3\nOffset = 4 5 6"}, "conflicting_fields", "two values.*Offset"),
        ({"TransformMatrix": ROTATION, "CenterOfRotation": "5 5 5"}, "unsupported_field", "CenterOfRotation"),
        ({"TransformMatrix": "0.7 0 0 0 0.7 0 0 0 2"}, "invalid_geometry", "unit vectors"),
        ({"HeaderSizePerSlice": 8}, "unsupported_field", "HeaderSizePerSlice"),
        ({"DistanceUnits": "inch"}, "unsupported_field", "DistanceUnits"),
        ({"ObjectType": "Tube"}, "unsupported_field", "ObjectType"),
        ({"ElementSpacing": None}, "missing_spacing", "ElementSpacing"),
        ({"ElementSpacing": "0,7 0,8 2"}, "invalid_header", "ElementSpacing"),
        ({"DimSize": None}, "invalid_header", "DimSize"),
        ({"ElementType": "MET_NONSENSE"}, "invalid_header", "ElementType"),
        ({"ElementNumberOfChannels": 129}, "limit_exceeded", "limit of 128"),
    ],
    ids=str,
)
def test_contradictory_or_unsupported_fields_are_rejected(tmp_path, fields, code, pattern):
    with raises_code(code, pattern):
        open_image(write_metaimage(tmp_path, fields))
