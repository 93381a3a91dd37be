"""Streaming of NRRD, NIfTI and MetaImage voxels, a few slices at a time.

SimpleITK reads only the rare encodings, because it needs the whole volume in memory (gigabytes for a float64
label map), accepts a truncated NIfTI file, and replaces NaN in NIfTI by 0.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ...images.geometry import Array, Box, Grid, Patch
from ...images.limits import check_grid
from ...images.sitk_conversion import get_array_view
from ..read_errors import FormatError, make_conflict_error, translate_read_errors
from .compression import open_stream, read_exactly
from .header import VolumeHeader
from .metaimage import read_metaimage_header
from .nifti import read_nifti_header
from .nrrd import read_nrrd_header

_HEADER_READERS = {
    **dict.fromkeys((".nrrd", ".nhdr"), read_nrrd_header),
    **dict.fromkeys((".nii", ".nii.gz"), read_nifti_header),
    **dict.fromkeys((".mha", ".mhd"), read_metaimage_header),
}
VOLUME_SUFFIXES = tuple(_HEADER_READERS)
_SLAB_BYTES = 1 << 22


@dataclass(frozen=True, eq=False)
class VolumeSource:
    """A volume in a file or in memory.

    Attributes
    ----------
    iter_slabs
        Given `start` and `stop`, yields `(k, slab)` for at least those slices. A slab starts at slice k and
        is indexed (k, j, i, layer).
    array
        All voxels, indexed like a slab, if they are in memory.
    file
        The file that holds the voxels, if there is exactly one.
    quantization_step
        The scale factor of a volume that is stored as scaled integers, or 0.
    has_spacing
        Whether the input states its voxel spacing.
    sample_units
        The unit of the voxel values, if the input states one.
    has_default_geometry
        Whether the spacing of 1 and the origin of 0 may be defaults rather than measurements.
    """

    grid: Grid
    layer_count: int
    dtype: np.dtype
    iter_slabs: Callable[[int, int], Iterator[tuple[int, Array]]]
    metadata: Mapping[str, str] = field(default_factory=dict)
    array: Array | None = None
    file: Path | None = None
    quantization_step: float = 0.0
    has_spacing: bool = True
    sample_units: str = ""
    has_default_geometry: bool = False

    def read(self, box: Box) -> Patch:
        """Return the first layer's voxels in `box`."""
        if self.array is not None:
            return Patch(self.array[..., 0]).crop(box)
        array = None
        for first_slice, slab in self.iter_slabs(box.start[0], box.stop[0]):
            if array is None:
                array = np.empty(box.shape, slab.dtype)
            patch = Patch(slab[..., 0], (first_slice, 0, 0)).crop(box)
            if patch.array.size:
                array[patch.box.to_slices(box.start)] = patch.array
        return Patch(np.zeros(box.shape) if array is None else array, box.start)


def get_volume_suffix(path: Path) -> str:
    """Return the one of `VOLUME_SUFFIXES` that `path` ends with, or ""."""
    return next((suffix for suffix in VOLUME_SUFFIXES if path.name.lower().endswith(suffix)), "")


def read_volume_header(path: Path, description: str) -> VolumeHeader:
    """Parse the header of a file that has one of `VOLUME_SUFFIXES`. `description` names it in errors."""
    with translate_read_errors(description), path.open("rb") as file:
        return _HEADER_READERS[get_volume_suffix(path)](path, file)


def open_volume(path: Path, description: str) -> VolumeSource:
    """Open a file that has one of `VOLUME_SUFFIXES`. `description` names it in errors."""
    header = read_volume_header(path, description)
    check_grid(header.grid, description)
    with translate_read_errors(description):
        if not all(data_path.is_file() for data_path in header.data_paths):
            raise FormatError(
                "has a header that names a data file that does not exist",
                "read_failed",
                "keep the header and its data files together, under their original names",
            )
        if header.itk_image_io:
            source = wrap_array(_read_with_itk(path, header), header.grid)
        else:
            iter_slabs = partial(_iter_file_slabs, header, description)
            source = VolumeSource(header.grid, header.layer_count, header.dtype.newbyteorder("="), iter_slabs)
    return replace(
        source,
        metadata=header.metadata,
        file=header.data_paths[0] if len(header.data_paths) == 1 else None,
        quantization_step=abs(header.rescale[0]) if header.rescale and header.dtype.kind != "f" else 0.0,
        has_spacing=header.has_spacing,
        sample_units=header.sample_units,
        has_default_geometry=is_default_geometry(header.grid),
    )


def wrap_array(array: Array, grid: Grid) -> VolumeSource:
    """Return a source that shares the memory of `array`, which is indexed (k, j, i) or (k, j, i, layer)."""
    array = array.reshape(*grid.shape, -1)

    def iter_slabs(start: int, stop: int) -> Iterator[tuple[int, Array]]:
        slice_count = _get_slab_slice_count(array[0].nbytes)
        return (
            (k, np.ascontiguousarray(array[k : k + slice_count])) for k in range(start, stop, slice_count)
        )

    return VolumeSource(grid, array.shape[3], array.dtype, iter_slabs, array=array)


def is_default_geometry(grid: Grid) -> bool:
    """Return whether `grid` has the spacing and the origin that libraries assign to a bare array."""
    return grid.spacing_mm == (1, 1, 1) and not any(grid.origin_mm)


def _get_slab_slice_count(slice_bytes: int) -> int:
    return max(_SLAB_BYTES // slice_bytes, 1)


def _read_with_itk(path: Path, header: VolumeHeader) -> Array:
    try:
        array = get_array_view(sitk.ReadImage(str(path), imageIO=header.itk_image_io))
    except RuntimeError as error:
        raise FormatError(
            "has voxel data that is truncated, or is not encoded and located as its header states",
            "corrupt_file",
            "save it again as a single file with raw or gzip encoding",
        ) from error
    return array if header.itk_image_io == "NiftiImageIO" else _rescale(array, header.rescale)


def _rescale(stored: Array, rescale: tuple[float, float] | None) -> Array:
    if rescale is None:
        return stored
    slope, intercept = rescale
    with np.errstate(over="ignore"):  # Infinite values are rejected later, if a feature would use them.
        return (stored * np.float64(slope) + intercept).astype("f8" if stored.dtype == "f8" else "f4")


def _iter_file_slabs(
    header: VolumeHeader, description: str, start: int, stop: int
) -> Iterator[tuple[int, Array]]:
    slice_count, *slice_shape = (*header.grid.shape, header.layer_count)
    slice_bytes = math.prod(slice_shape) * header.dtype.itemsize
    slab_slice_count = _get_slab_slice_count(slice_bytes)
    (path,) = header.data_paths
    with translate_read_errors(description), path.open("rb") as file:
        file.seek(header.offset)
        stream = open_stream(file, header.compression)
        read_exactly(stream, header.skip_bytes)
        if header.compression == "none":
            _check_excess_bytes(path.stat().st_size - file.tell() - slice_count * slice_bytes, slice_bytes)
            file.seek(file.tell() + start * slice_bytes)
        else:  # Only the checksum at the end of the stream shows that the requested slices are intact.
            start = 0
            stop = slice_count
        for first_slice in range(start, stop, slab_slice_count):
            content = read_exactly(stream, min(slab_slice_count, stop - first_slice) * slice_bytes)
            slab = np.frombuffer(content, header.dtype).reshape(-1, *slice_shape)
            yield first_slice, _rescale(slab.astype(slab.dtype.newbyteorder("="), copy=False), header.rescale)
        if header.compression != "none":
            _check_excess_bytes(len(stream.read(slice_bytes)), slice_bytes)


def _check_excess_bytes(excess_bytes: int, slice_bytes: int) -> None:
    """Reject too little data, and so much that the header's size or type must be wrong."""
    if excess_bytes < 0:
        raise EOFError
    if excess_bytes >= max(slice_bytes, 4):
        raise make_conflict_error(
            "a size and pixel type in its header", "the greater length of its voxel data"
        )
