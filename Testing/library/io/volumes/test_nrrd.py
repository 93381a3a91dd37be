"""Each NRRD field that can change a voxel's position or value is honoured or rejected."""

import bz2
import gzip
from dataclasses import replace

import numpy as np
import pytest

from PancreasRadiomicsLib.images.geometry import Grid
from PancreasRadiomicsLib.io.inputs import list_input_files, open_image
from support.input_errors import raises_code
from support.reading import assert_same_grid, read_voxels

CT = np.random.default_rng(0).integers(-1000, 1000, (4, 5, 6)).astype("<i2")
GRID = Grid(CT.shape, (2.0, 0.8, 0.7), (10.0, 20.0, 30.0))
FIELDS = {
    "type": "short",
    "dimension": 3,
    "sizes": "6 5 4",
    "endian": "little",
    "encoding": "raw",
    "space": "left-posterior-superior",
    "space directions": "(0.7,0,0) (0,0.8,0) (0,0,2)",
    "space origin": "(10,20,30)",
}
NO_SPACE = dict.fromkeys(("space", "space directions", "space origin"))


def write_nrrd(directory, fields, data=CT.tobytes(), name="CT.NRRD"):  # noqa: B008
    """Write a file whose `fields` replace those of `FIELDS`. None removes a field."""
    lines = [f"{key}: {value}" for key, value in (FIELDS | fields).items() if value is not None]
    (directory / name).write_bytes("\n".join(["NRRD0005", *lines, "", ""]).encode() + data)
    return directory / name


@pytest.mark.parametrize(
    ("fields", "data"),
    [
        ({"endian": "big\r"}, CT.astype(">i2").tobytes()),
        ({"type": "signed int"}, CT.astype("<i4").tobytes()),
        ({"encoding": "ascii"}, " ".join(map(str, CT.ravel())).encode()),
        ({"encoding": "hex"}, CT.tobytes().hex().encode()),
        ({"encoding": "gz"}, gzip.compress(CT[:1].tobytes()) + gzip.compress(CT[1:].tobytes())),
        ({"encoding": "bzip2"}, bz2.compress(CT.tobytes())),
        ({"byte skip": 3}, b"abc" + CT.tobytes()),
        ({"byte skip": -1}, b"abc" + CT.tobytes()),
        ({"byte skip": 3, "encoding": "gzip"}, gzip.compress(b"abc" + CT.tobytes())),
        ({"line skip": 2}, b"a\nb\n" + CT.tobytes()),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_encoding_fields_are_honoured(tmp_path, fields, data):
    np.testing.assert_array_equal(read_voxels(write_nrrd(tmp_path, fields, data)), CT)


@pytest.mark.parametrize(
    "data_file", ["slice%02d.raw 0 3 1", "LIST\n" + "\n".join(f"slice{k:02}.raw" for k in range(4))]
)
def test_several_data_files_are_read_and_listed(tmp_path, data_file):
    data_paths = [tmp_path / f"slice{k:02}.raw" for k in range(4)]
    for path, values in zip(data_paths, CT, strict=True):
        values.tofile(path)
    path = write_nrrd(tmp_path, {"data file": data_file}, b"", "ct.nhdr")
    path.write_bytes(path.read_bytes()[:-1])
    np.testing.assert_array_equal(read_voxels(path), CT)
    assert list_input_files(path) == [path, *data_paths]


@pytest.mark.parametrize(
    "fields",
    [
        {"space": "RAS", "space directions": "(-0.7,0,0) (0,-0.8,0) (0,0,2)", "space origin": "(-10,-20,30)"},
        {"space": "LAS", "space directions": "(0.7,0,0) (0,-0.8,0) (0,0,2)", "space origin": "(10,-20,30)"},
        {"space": "scanner-xyz"},
        {"space units": '"mm" "mm" "mm"'},
        {
            "space units": '"cm" "cm" "cm"',
            "space directions": "(.07,0,0) (0,.08,0) (0,0,.2)",
            "space origin": "(1,2,3)",
        },
        {
            "space units": '"microns" "mm" "m"',
            "space directions": "(700,0,0) (0,.8,0) (0,0,.002)",
            "space origin": "(1e4,20,.03)",
        },
        {**NO_SPACE, "spacings": "0.7 0.8 2", "axis mins": "10 20 30", "centers": "node node node"},
        {**NO_SPACE, "spacings": "0.7 0.8 2", "axis mins": "9.65 19.6 29", "centers": "cell cell cell"},
        {
            **NO_SPACE,
            "spacings": ".07 .08 .2",
            "axis mins": "1 2 3",
            "centers": "node node node",
            "units": '"cm" "cm" "cm"',
        },
    ],
    ids=str,
)
def test_geometry_fields_are_honoured(tmp_path, fields):
    assert_same_grid(open_image(write_nrrd(tmp_path, fields)).grid, GRID)


def test_space_directions_give_the_orientation(tmp_path):
    path = write_nrrd(tmp_path, {"space directions": "(0,0.7,0) (0,0,-0.8) (1.2,1.6e-9,0)"})
    expected = replace(GRID, spacing_mm=(1.2, 0.8, 0.7), axes=((1, 0, 0), (0, 0, -1), (0, 1, 0)))
    assert_same_grid(open_image(path).grid, expected)


def test_fields_that_change_no_voxel_are_ignored(tmp_path):
    long_text = "9" * 5000
    fields = {
        "thicknesses": "nan nan 5",
        "centerings": "cell cell cell",
        "kinds": "space space space",
        "measurement frame": "(0,1,0) (1,0,0) (0,0,1)",
        "sample units": "HU",
        "min": 0,
        "max": 1,
        "content": f"{long_text}\n#{long_text}\nnote:={long_text}",
    }
    path = write_nrrd(tmp_path, fields)
    assert_same_grid(open_image(path).grid, GRID)
    np.testing.assert_array_equal(read_voxels(path), CT)


@pytest.mark.parametrize(
    ("fields", "code", "pattern"),
    [
        ({"space units": '"inch" "inch" "inch"'}, "unsupported_field", "'space units' 'inch'"),
        ({"space units": '"m" "m" "m"'}, "conflicting_fields", "'space units'.*700 mm"),
        ({"old min": -1024, "old max": 3071}, "unsupported_field", "old min"),
        ({"sample units": "mg/ml"}, "not_hu", "'sample units' 'mg/ml'"),
        ({"kinds": "space space time"}, "not_a_volume", "time series"),
        ({"encoding": "zrl"}, "invalid_header", "encoding 'zrl'"),
        ({"sizes": "x"}, "invalid_header", "field 'sizes'"),
        ({"type": None}, "invalid_header", "'type'"),
        ({"endian": None}, "invalid_header", "'endian'"),
        ({"spacings": "1 1 1"}, "invalid_header", "spacings"),
        (NO_SPACE, "missing_spacing", "spacings"),
        ({**NO_SPACE, "spacings": "0.7 0.8 nan"}, "missing_spacing", None),
        ({**NO_SPACE, "axis mins": "0 0 0", "axis maxs": "3 3 3"}, "missing_spacing", None),
        ({"space origin": f"({'9' * 600},0,0)"}, "limit_exceeded", "512 bytes"),
        ({"space origin": "(2e6,0,0)"}, "limit_exceeded", "1,000,000 mm"),
        ({"space directions": "(1e-4,0,0) (0,1,0) (0,0,1)"}, "limit_exceeded", "0.001 to 1,000 mm"),
        ({"sizes": "6 5 9000"}, "limit_exceeded", "8,192"),
        ({"content": "\nkey:=".join(["x" * 1000] * 8100)}, "limit_exceeded", "8,000,000 bytes"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_contradictory_or_unsupported_fields_are_rejected(tmp_path, fields, code, pattern):
    with raises_code(code, pattern):
        open_image(write_nrrd(tmp_path, fields))
