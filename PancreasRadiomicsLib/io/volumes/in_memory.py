"""SimpleITK images, nibabel images and NumPy arrays as volume sources."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
import SimpleITK as sitk

from ...errors import InputError, Parameter
from ...images.geometry import Array, Grid, Volume
from ...images.limits import check_grid
from ...images.sitk_conversion import get_array_view
from ..read_errors import make_unsupported_error, translate_read_errors
from .header import check_volume_shape, describe_sitk_image
from .nifti import compute_nifti_grid, make_ras_grid, read_nifti_fields
from .reader import VolumeSource, is_default_geometry, wrap_array


@runtime_checkable
class NibabelImage(Protocol):
    """The attributes of a nibabel image that are read, so that nibabel need not be imported."""

    @property
    def affine(self) -> Array | None: ...

    @property
    def dataobj(self) -> Any: ...

    @property
    def header(self) -> Any: ...


def open_sitk_image(image: sitk.Image, description: str) -> VolumeSource:
    """Return a source that shares the memory of `image`."""
    with translate_read_errors(description):
        header = describe_sitk_image(image, image.GetNumberOfComponentsPerPixel())
    check_grid(header.grid, description)
    source = wrap_array(get_array_view(image), header.grid)
    return replace(source, metadata=header.metadata, has_default_geometry=is_default_geometry(header.grid))


def open_array_volume(volume: Volume, description: str) -> VolumeSource:
    """Return a source for an array with a grid. Its memory is shared if it has a native numeric type."""
    check_grid(volume.grid, description)
    array = volume.array
    with translate_read_errors(description):
        if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
            raise make_unsupported_error(
                f"the dtype {array.dtype}", "convert it to an integer or float dtype"
            )
    if array.dtype == bool:
        array = array.view(np.uint8)
    dtype = np.dtype(np.float32) if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    return wrap_array(array.astype(dtype, copy=False), volume.grid)


def open_nibabel_image(image: NibabelImage, description: str) -> VolumeSource:
    """Return a source for a nibabel image, with the checks of its header that a NIfTI file gets."""
    size = image.dataobj.shape
    with translate_read_errors(description):
        check_volume_shape(size, 1)
        grid = _compute_nibabel_grid(image, (*size, 1)[2::-1])
        check_grid(grid, description)
        array = np.ascontiguousarray(np.asarray(image.dataobj).T).reshape(grid.shape)
    slope = getattr(image.dataobj, "slope", 1.0)
    is_scaled = slope != 1 and image.dataobj.dtype.kind != "f"
    extensions = b"".join(extension.content for extension in getattr(image.header, "extensions", ()))
    return replace(
        open_array_volume(Volume(array, grid), description),
        metadata={"extensions": extensions.decode(errors="replace")},
        quantization_step=abs(float(slope)) if is_scaled else 0.0,
        has_default_geometry=is_default_geometry(grid),
    )


def _compute_nibabel_grid(image: NibabelImage, shape: tuple[int, ...]) -> Grid:
    header = image.header
    is_current = image.affine is None or np.allclose(image.affine, header.get_best_affine())
    if hasattr(header, "get_sform") and is_current:
        return compute_nifti_grid(read_nifti_fields(io.BytesIO(header.binaryblock)))
    return make_ras_grid(shape, header.get_best_affine() if image.affine is None else image.affine)


def attach_spacing[T](inputs: T, spacing_mm: Sequence[float] | None) -> T:
    """Convert each NumPy array in `inputs`, which may be nested mappings and lists, to a `Volume`.

    Parameters
    ----------
    inputs
        The image or segmentation argument of a workflow. Anything but an array is returned unchanged.
    spacing_mm
        The voxel spacing in the arrays' axis order, (z, y, x), or None to convert nothing.
    """
    if spacing_mm is None:
        return inputs
    if isinstance(inputs, Mapping):
        return cast(T, {key: attach_spacing(value, spacing_mm) for key, value in inputs.items()})
    if isinstance(inputs, list | tuple):
        return cast(T, [attach_spacing(value, spacing_mm) for value in inputs])
    if not isinstance(inputs, np.ndarray):
        return inputs
    if inputs.ndim != 3:
        raise InputError(
            f"An input array has {inputs.ndim} dimensions",
            code="not_a_volume",
            remedy="give a 3D array that is indexed (z, y, x)",
        )
    return cast(T, Volume(inputs, Grid(inputs.shape, _parse_spacing(spacing_mm))))


def _parse_spacing(spacing_mm: Sequence[float]) -> tuple[float, ...]:
    try:
        slice_mm, row_mm, column_mm = map(float, spacing_mm)
    except (TypeError, ValueError) as error:
        raise InputError(
            (Parameter("spacing_mm", str(spacing_mm)[:40]), " is not three numbers"),
            code="invalid_value",
            remedy="give the spacing in the order (z, y, x)",
            parameter="spacing_mm",
        ) from error
    if np.isclose(slice_mm, row_mm) and not np.isclose(row_mm, column_mm):
        raise InputError(
            f"The spacing ({slice_mm:g}, {row_mm:g}, {column_mm:g}) is in the order (x, y, z), since the "
            "pixels of a CT slice are square",
            code="invalid_value",
            remedy="give both the spacing and the arrays in the order (z, y, x)",
            parameter="spacing_mm",
        )
    return slice_mm, row_mm, column_mm
