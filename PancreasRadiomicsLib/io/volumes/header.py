"""`VolumeHeader`, and the parts of header parsing that the volume formats share."""

import math
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ...images.geometry import Grid
from ...images.limits import MAX_AXIS_VOXELS, MAX_HEADER_BYTES, MAX_LAYERS
from ...images.sitk_conversion import get_array_view, get_sitk_grid
from ..read_errors import FormatError, make_conflict_error, make_unsupported_error, quote_value

type Compression = Literal["none", "zlib", "bzip2"]

_MILLIMETRES_PER_UNIT = {
    **dict.fromkeys(("", "?", "mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
    **dict.fromkeys(("um", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer", "micrometre"), 0.001),
}
#: A unit that puts the finest spacing outside this range contradicts values that are plausible in mm.
_PLAUSIBLE_SPACING_MM = (0.005, 20.0)
_DATA_FILE_PATTERN = re.compile(r"([^%]*%\d{0,2}d[^%]*?) +(-?\d{1,9}) +(-?\d{1,9}) +(-?\d{1,9})( +\d)?")


@dataclass(frozen=True, eq=False)
class VolumeHeader:
    """The geometry of a volume file, and the location and encoding of its voxels.

    Attributes
    ----------
    dtype
        The stored type, with its byte order.
    data_paths
        The files that hold the voxels. For an attached header, this is the header's own file.
    offset
        The position in the data file of the voxels, or of the compressed stream.
    skip_bytes
        The number of bytes, after decompression, between `offset` and the first voxel.
    rescale
        The slope and the intercept that convert stored values, or None.
    itk_image_io
        The SimpleITK reader that must decode the voxels, or "" if they are one stream in C order.
    has_spacing
        Whether the header states the voxel spacing.
    sample_units
        The unit of the voxel values, if the header states one.
    metadata
        Slicer's segment fields, and under "extensions" the text of NIfTI's extensions.
    """

    grid: Grid
    dtype: np.dtype
    layer_count: int = 1
    data_paths: tuple[Path, ...] = ()
    offset: int = 0
    compression: Compression = "none"
    skip_bytes: int = 0
    rescale: tuple[float, float] | None = None
    itk_image_io: str = ""
    has_spacing: bool = True
    sample_units: str = ""
    metadata: Mapping[str, str] = field(default_factory=dict)


def iter_header_lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield the lines of a text header, without line endings."""
    while line := file.readline(MAX_HEADER_BYTES):
        if file.tell() >= MAX_HEADER_BYTES:
            raise make_header_size_error()
        yield line.rstrip(b"\r\n")


def make_header_size_error() -> FormatError:
    return FormatError(
        f"has a header that exceeds the limit of {MAX_HEADER_BYTES:,} bytes",
        "limit_exceeded",
        "save it without its metadata",
    )


def list_data_paths(header_path: Path, value: str, remaining_lines: Iterator[bytes]) -> tuple[Path, ...]:
    """Resolve the value of a detached header's data file field: one name, a pattern, or LIST."""
    if re.match(r"LIST\b", value):
        names = [line.decode(errors="surrogateescape").strip() for line in remaining_lines if line.strip()]
    elif (match := _DATA_FILE_PATTERN.fullmatch(value)) and int(match[4]):
        first, last, step = map(int, match.groups()[1:4])
        numbers = range(first, last + (1 if step > 0 else -1), step)
        names = [match[1] % number for number in numbers[: MAX_AXIS_VOXELS + 1]]
    else:
        names = [value]
    if not names or "\0" in "".join(names):
        raise FormatError("has an invalid name for its data file")
    return tuple(header_path.parent / name for name in names)


def convert_to_millimetres(grid: Grid, units: Sequence[str], field_name: str) -> Grid:
    """Convert `grid`, whose patient axes (x, y, z) are in the `units` that the field `field_name` states."""
    factors = []
    for unit in units:
        name = unit.casefold().removesuffix("s") if len(unit) > 4 else unit.casefold()
        if name not in _MILLIMETRES_PER_UNIT:
            raise make_unsupported_error(f"{field_name} {quote_value(unit)}", "save it in millimetres")
        factors.append(_MILLIMETRES_PER_UNIT[name])
    if set(factors) <= {1.0}:
        return grid
    with np.errstate(all="ignore"):
        converted = make_grid(grid.shape, grid.affine[:3] * np.reshape([*factors, 1.0, 1.0][:3], (3, 1)))
    low_mm, high_mm = _PLAUSIBLE_SPACING_MM
    if low_mm <= min(grid.spacing_mm) <= high_mm and not low_mm <= min(converted.spacing_mm) <= high_mm:
        raise make_conflict_error(
            f"{field_name} {quote_value(' '.join(units))}",
            f"its voxel spacing of {min(grid.spacing_mm):g} (a CT voxel of {min(converted.spacing_mm):g} mm)",
            f"correct {field_name}",
        )
    return converted


def make_grid(shape: Sequence[int], affine: ArrayLike) -> Grid:
    """Build a grid from the matrix that maps (k, j, i, 1) to LPS, which may be degenerate."""
    with np.errstate(all="ignore"):  # `check_grid` rejects the resulting NaN.
        return Grid.from_affine(shape, np.asarray(affine, float))


def check_volume_shape(size: Sequence[int], layer_count: int) -> None:
    """Raise `FormatError` unless `size`, in (x, y, z, ...) order, is that of one 2D or 3D volume."""
    if len(size) < 2:
        raise FormatError("is a single row of values", "not_a_volume", "save it as a 3D file")
    if (volume_count := math.prod(size[3:])) > 1:
        raise FormatError(f"holds {volume_count} volumes", "not_a_volume", "save the one to use as a 3D file")
    if layer_count > MAX_LAYERS:
        raise FormatError(
            f"has {layer_count} layers, which exceeds the limit of {MAX_LAYERS}",
            "limit_exceeded",
            "save only the segments to measure",
        )


def describe_sitk_image(image: sitk.Image | sitk.ImageFileReader, layer_count: int) -> VolumeHeader:
    """Return the grid, pixel type and segment fields of an image, or of a file whose header was read."""
    check_volume_shape(image.GetSize(), layer_count)
    if "complex" in sitk.GetPixelIDValueAsString(image.GetPixelIDValue()):
        raise make_unsupported_error("a complex pixel type", "save it with a real pixel type")
    keys = (key for key in image.GetMetaDataKeys() if key.startswith("Segment") and key.isascii())
    metadata = {key: image.GetMetaData(key) for key in keys}
    return VolumeHeader(get_sitk_grid(image), _get_dtype(image.GetPixelID()), layer_count, metadata=metadata)


def parse_header_with_itk(header: bytes, suffix: str, image_io: str) -> VolumeHeader:
    """Interpret a self-contained header with SimpleITK, which raises `RuntimeError` for an invalid one."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(image_io)
    with write_temp_file(header, suffix) as temp_path:
        reader.SetFileName(temp_path)
        reader.ReadImageInformation()
    return describe_sitk_image(reader, reader.GetNumberOfComponents())


@contextmanager
def write_temp_file(content: bytes, suffix: str) -> Iterator[str]:
    """Yield the path of a temporary file for SimpleITK to read, with its warnings turned off.

    SimpleITK cannot read from memory, or open every non-ASCII path on Windows.
    """
    shows_warnings = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        with tempfile.NamedTemporaryFile(suffix=suffix, delete_on_close=False) as file:
            file.write(content)
            file.close()
            yield file.name
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shows_warnings)


@cache
def _get_dtype(pixel_id: int) -> np.dtype:
    return get_array_view(sitk.Image([1, 1, 1], pixel_id)).dtype
