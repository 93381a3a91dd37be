"""NIfTI-1 and NIfTI-2 headers.

The headers are declared here because SimpleITK reads neither NIfTI-2 nor a sheared sform, and silently
prefers one of two contradicting transforms; and because importing nibabel, which imports pydicom, would add
about 40% to the start-up of a command (see benchmarks/inputs.py). The tests compare with both libraries.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...images.geometry import Array, Grid
from ...images.limits import MAX_HEADER_BYTES, MAX_SHEAR_DEGREES, compute_shear_degrees
from ..read_errors import FormatError, make_conflict_error, make_unsupported_error
from .compression import ByteStream, open_stream, read_exactly
from .header import (
    Compression,
    VolumeHeader,
    check_volume_shape,
    convert_to_millimetres,
    make_grid,
    make_header_size_error,
)

# fmt: off
NIFTI1_HEADER = np.dtype([
    ("sizeof_hdr", "i4"), ("data_type", "S10"), ("db_name", "S18"), ("extents", "i4"),
    ("session_error", "i2"), ("regular", "S1"), ("dim_info", "u1"), ("dim", "i2", 8), ("intent_p", "f4", 3),
    ("intent_code", "i2"), ("datatype", "i2"), ("bitpix", "i2"), ("slice_start", "i2"), ("pixdim", "f4", 8),
    ("vox_offset", "f4"), ("scl_slope", "f4"), ("scl_inter", "f4"), ("slice_end", "i2"), ("slice_code", "u1"),
    ("xyzt_units", "u1"), ("cal_max", "f4"), ("cal_min", "f4"), ("slice_duration", "f4"), ("toffset", "f4"),
    ("glmax", "i4"), ("glmin", "i4"), ("descrip", "S80"), ("aux_file", "S24"), ("qform_code", "i2"),
    ("sform_code", "i2"), ("quatern", "f4", 3), ("qoffset", "f4", 3), ("srow", "f4", (3, 4)),
    ("intent_name", "S16"), ("magic", "S4"),
])
NIFTI2_HEADER = np.dtype([
    ("sizeof_hdr", "i4"), ("magic", "S4"), ("eol_check", "S4"), ("datatype", "i2"), ("bitpix", "i2"),
    ("dim", "i8", 8), ("intent_p", "f8", 3), ("pixdim", "f8", 8), ("vox_offset", "i8"), ("scl_slope", "f8"),
    ("scl_inter", "f8"), ("cal_max", "f8"), ("cal_min", "f8"), ("slice_duration", "f8"), ("toffset", "f8"),
    ("slice_start", "i8"), ("slice_end", "i8"), ("descrip", "S80"), ("aux_file", "S24"), ("qform_code", "i4"),
    ("sform_code", "i4"), ("quatern", "f8", 3), ("qoffset", "f8", 3), ("srow", "f8", (3, 4)),
    ("slice_code", "i4"), ("xyzt_units", "i4"), ("intent_code", "i4"), ("intent_name", "S16"),
    ("dim_info", "u1"), ("unused_str", "S15"),
])
_DATATYPES = {
    2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"
}
_UNSUPPORTED_DATATYPES = {
    1: "1-bit", 32: "complex", 128: "RGB", 1536: "128-bit", 1792: "complex", 2048: "complex", 2304: "RGBA"
}
# fmt: on
_SPATIAL_UNITS = {0: "", 1: "m", 2: "mm", 3: "um"}
_EXTENSION_FLAG_BYTES = 4
#: The relative tolerance within which two statements of the voxel spacing agree.
_SPACING_TOLERANCE = 1e-3
#: A single-precision quaternion near a half turn determines the rotation only to about 0.05 degrees.
_AXIS_TOLERANCE = math.radians(2 * MAX_SHEAR_DEGREES)
_ORIGIN_TOLERANCE_VOXELS = 0.1


def read_nifti_header(path: Path, file: BinaryIO) -> VolumeHeader:
    """Parse the header in `file`, which is open at `path` and may be compressed whatever its suffix."""
    compression: Compression = "zlib" if file.read(2) == b"\x1f\x8b" else "none"
    file.seek(0)
    stream = open_stream(file, compression)
    fields = read_nifti_fields(stream)
    if fields["magic"] not in (b"n+1", b"n+2"):
        raise FormatError(
            "has an Analyze header, or a NIfTI header without voxels (its magic is not 'n+1' or 'n+2')",
            "unsupported_format",
            "save it as a single .nii file",
        )
    if not math.isfinite(fields["vox_offset"]):
        raise FormatError("has an invalid NIfTI vox_offset")
    if fields["vox_offset"] > MAX_HEADER_BYTES:
        raise make_header_size_error()
    data_offset = max(int(fields["vox_offset"]), fields.itemsize + _EXTENSION_FLAG_BYTES)
    layer_count = _parse_shape(fields)[1]
    return VolumeHeader(
        compute_nifti_grid(fields),
        _parse_dtype(fields),
        layer_count,
        data_paths=(path,),
        compression=compression,
        skip_bytes=data_offset,
        rescale=_parse_rescale(fields),
        itk_image_io="NiftiImageIO" if layer_count > 1 else "",  # Its layers are not interleaved.
        metadata={"extensions": read_exactly(stream, data_offset - fields.itemsize).decode(errors="replace")},
    )


def read_nifti_fields(stream: ByteStream) -> np.void:
    """Read the header record, whose first field gives both the version and the byte order."""
    size_bytes = read_exactly(stream, 4)
    for header_type in (NIFTI1_HEADER, NIFTI2_HEADER):
        for dtype in (header_type, header_type.newbyteorder()):
            if np.frombuffer(size_bytes, dtype["sizeof_hdr"])[0] == dtype.itemsize:
                return np.frombuffer(size_bytes + read_exactly(stream, dtype.itemsize - 4), dtype)[0]
    raise FormatError("has no NIfTI-1 or NIfTI-2 header, as its suffix requires", "unsupported_format")


def compute_nifti_grid(fields: np.void) -> Grid:
    """Return the grid in LPS millimetres: by the sform, else by the qform, else by pixdim alone."""
    shape = _parse_shape(fields)[0]
    pixdim = np.abs(fields["pixdim"][3:0:-1].astype(float))
    if fields["dim"][0] == 2 and not pixdim[0] > 0:
        pixdim[0] = 1.0
    qform_grid = None
    if fields["qform_code"] > 0:
        qform_grid = replace(make_ras_grid(shape, _compute_qform(fields)), spacing_mm=tuple(pixdim.tolist()))
    if fields["sform_code"] > 0:
        grid = _reconcile_sform(make_ras_grid(shape, fields["srow"]), qform_grid, pixdim)
    else:
        grid = qform_grid or Grid(shape, tuple(pixdim.tolist()))
    unit_code = int(fields["xyzt_units"]) & 7
    return convert_to_millimetres(grid, [_SPATIAL_UNITS.get(unit_code, str(unit_code))] * 3, "xyzt_units")


def make_ras_grid(shape: tuple[int, ...], ras_affine: Array) -> Grid:
    """Build a grid from a NIfTI affine, which maps (i, j, k, 1) to RAS."""
    return make_grid(shape, ras_affine[:3, [2, 1, 0, 3]] * [[-1.0], [-1.0], [1.0]])


def _parse_shape(fields: np.void) -> tuple[tuple[int, ...], int]:
    """Return the (k, j, i) shape and the number of values in a voxel."""
    dimension, *sizes = fields["dim"].tolist()
    if not (1 <= dimension <= 7 and min(sizes[: min(dimension, 3)]) > 0):
        raise FormatError(f"has the invalid NIfTI dim {fields['dim'].tolist()}")
    sizes = [max(size, 1) for size in sizes[:dimension]]
    layer_count = sizes.pop(4) if dimension >= 5 else 1
    check_volume_shape(sizes, layer_count)
    return tuple([*sizes, 1][2::-1]), layer_count


def _parse_dtype(fields: np.void) -> np.dtype:
    code = int(fields["datatype"])
    if code in _UNSUPPORTED_DATATYPES:
        raise make_unsupported_error(
            f"the {_UNSUPPORTED_DATATYPES[code]} NIfTI datatype", "save it with an integer or float type"
        )
    if code not in _DATATYPES:
        raise FormatError(f"has the invalid NIfTI datatype {code}")
    dtype = np.dtype(_DATATYPES[code]).newbyteorder(fields.dtype["datatype"].byteorder)
    if fields["bitpix"] not in (0, 8 * dtype.itemsize):
        raise make_conflict_error(f"the NIfTI bitpix {fields['bitpix']}", f"its datatype {dtype.name}")
    return dtype


def _parse_rescale(fields: np.void) -> tuple[float, float] | None:
    """Return the scaling. The reference library reads a non-finite slope or intercept as 0, or unset."""
    slope, intercept = (
        float(fields[name]) if math.isfinite(fields[name]) else 0.0 for name in ("scl_slope", "scl_inter")
    )
    if intercept and not slope:
        raise make_conflict_error(
            f"the NIfTI scl_inter {intercept:g}",
            "its scl_slope of 0, which turns scaling off",
            "set scl_slope to 1 or scl_inter to 0",
        )
    return None if slope in (0, 1) and not intercept else (slope, intercept)


def _compute_qform(fields: np.void) -> Array:
    """Return the qform's affine, rounded to the header's precision as the reference library rounds it."""
    b, c, d = fields["quatern"].tolist()
    squared_norm = b * b + c * c + d * d
    if not (squared_norm < 1.01 and np.isfinite(fields["qoffset"]).all()):
        raise FormatError(
            "has a NIfTI qform whose quaternion is not a rotation or whose offset is not finite"
        )
    if 1 - squared_norm < 1e-7:
        a = 0.0
        b, c, d = (component / math.sqrt(squared_norm) for component in (b, c, d))
    else:
        a = math.sqrt(1 - squared_norm)
    rotation = [
        [a * a + b * b - c * c - d * d, 2 * (b * c - a * d), 2 * (b * d + a * c)],
        [2 * (b * c + a * d), a * a + c * c - b * b - d * d, 2 * (c * d - a * b)],
        [2 * (b * d - a * c), 2 * (c * d + a * b), a * a + d * d - c * c - b * b],
    ]
    qfac, *spacing = fields["pixdim"][: fields["dim"][0].clip(max=3) + 1].tolist()
    if not all(0 < value < math.inf for value in spacing):
        raise FormatError(f"has the NIfTI pixdim {spacing}, but its qform requires positive values")
    scales = np.multiply([*spacing, 1.0][:3], (1, 1, -1 if qfac < 0 else 1))
    return np.column_stack([rotation * scales, fields["qoffset"]]).astype(fields["qoffset"].dtype)


def _reconcile_sform(sform_grid: Grid, qform_grid: Grid | None, pixdim: Array) -> Grid:
    """Return the sform's grid, after checking it against the qform and pixdim."""
    is_finite = np.isfinite([*sform_grid.spacing_mm, *sform_grid.origin_mm, *np.ravel(sform_grid.axes)]).all()
    if not (is_finite and abs(np.linalg.det(sform_grid.axes)) > 0.1):
        raise FormatError("has a NIfTI sform_code, but its sform matrix is singular or not finite")
    is_sheared = compute_shear_degrees(sform_grid) > MAX_SHEAR_DEGREES
    # Neither a qform nor pixdim can represent the slice axis of a sheared volume.
    compared_axes = slice(1, 3) if is_sheared or sform_grid.shape[0] == 1 else slice(3)
    is_same_spacing = np.isclose(sform_grid.spacing_mm, pixdim, rtol=_SPACING_TOLERANCE, atol=0)
    if qform_grid is not None:
        origin_offset = np.abs(sform_grid.to_index(qform_grid.origin_mm)).max()
        axis_errors = np.linalg.norm(np.subtract(sform_grid.axes, qform_grid.axes), axis=1)
        axis_tolerance = _AXIS_TOLERANCE + is_sheared * math.radians(compute_shear_degrees(sform_grid))
        if not (
            origin_offset <= _ORIGIN_TOLERANCE_VOXELS
            and axis_errors[compared_axes].max() <= axis_tolerance
            and is_same_spacing[compared_axes].all()
        ):
            raise make_conflict_error(
                "a NIfTI qform",
                "its sform in position, orientation or spacing, so programs disagree about where it is",
                "set qform_code to 0 if the sform is current, or sform_code to 0 if the qform is",
            )
    elif not is_same_spacing[compared_axes].all() and not np.isin(pixdim, (0, 1)).all():
        raise make_conflict_error(
            f"the NIfTI pixdim {_format_spacing(pixdim)}",
            f"the spacing {_format_spacing(np.array(sform_grid.spacing_mm))} of its sform",
            "correct the one that is out of date",
        )
    # Where they agree, pixdim is the more exact: the sform holds its rounded products with the cosines.
    spacing_mm = np.where(is_same_spacing, pixdim, sform_grid.spacing_mm)
    return replace(sform_grid, spacing_mm=tuple(spacing_mm.tolist()))


def _format_spacing(spacing: Array) -> str:
    return " x ".join(f"{value:.4g}" for value in spacing[::-1])
