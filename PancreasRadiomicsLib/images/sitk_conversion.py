"""Conversion between `Volume` and SimpleITK images."""

import numpy as np
import SimpleITK as sitk

from .geometry import Array, Grid, Volume


def get_sitk_grid(image: sitk.Image | sitk.ImageFileReader) -> Grid:
    """Return the grid of an image, or of a file whose header has been read. A 2D image is one slice."""
    dimension = len(image.GetSize())
    spatial = slice(min(dimension, 3))
    direction = np.eye(3)
    direction[spatial, spatial] = np.reshape(image.GetDirection(), (dimension, dimension))[spatial, spatial]
    return Grid(
        (*image.GetSize(), 1)[2::-1],
        (*image.GetSpacing(), 1.0)[2::-1],
        (*image.GetOrigin(), 0.0)[:3],
        tuple(map(tuple, direction.T[::-1].tolist())),
    )


def get_array_view(image: sitk.Image) -> Array:
    """Return a read-only view of the voxels that, unlike SimpleITK's own view, keeps `image` alive."""
    return np.asarray(_ImageBuffer(image))


def convert_from_sitk(image: sitk.Image) -> Volume:
    """Return a scalar image as a volume that shares its memory."""
    grid = get_sitk_grid(image)
    return Volume(get_array_view(image).reshape(grid.shape), grid)


def convert_to_sitk(volume: Volume) -> sitk.Image:
    """Copy `volume` into an image. A boolean mask becomes 0 and 1."""
    array = volume.array.view(np.uint8) if volume.array.dtype == bool else volume.array
    image = sitk.GetImageFromArray(array, isVector=False)
    image.SetSpacing([float(spacing_mm) for spacing_mm in volume.grid.spacing_mm[::-1]])
    image.SetOrigin([float(coordinate_mm) for coordinate_mm in volume.grid.origin_mm])
    image.SetDirection(np.array(volume.grid.axes[::-1], float).T.ravel().tolist())
    return image


class _ImageBuffer:
    """The base object of an array view. NumPy references it, and it references the image."""

    def __init__(self, image: sitk.Image) -> None:
        self.image = image
        self.view = sitk.GetArrayViewFromImage(image)
        self.__array_interface__ = self.view.__array_interface__
