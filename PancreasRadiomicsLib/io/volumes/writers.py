"""Writers of images, and of segmentations in Slicer's `.seg.nrrd` format."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from shutil import copyfile

import numpy as np
import SimpleITK as sitk

from ...errors import InputError
from ...files import PathLike, open_atomic_path
from ...images.geometry import Array, Grid, Volume
from ...images.masks import compute_bounding_grid, crop_mask, map_mask_to_grid
from ...images.sitk_conversion import convert_to_sitk


def write_image(path: PathLike, image: sitk.Image, *, compress: bool = True) -> None:
    """Write a single-file image atomically, in the format that the suffix of `path` selects."""
    with open_atomic_path(path) as temp_path, tempfile.TemporaryDirectory() as temp_directory:
        # SimpleITK cannot open every non-ASCII path on Windows.
        suffix = ".nii.gz" if temp_path.suffix == ".gz" else temp_path.suffix
        ascii_path = Path(temp_directory) / f"image{suffix}"
        try:
            sitk.WriteImage(image, str(ascii_path), compress, 1)
        except RuntimeError as error:
            raise OSError("the image writer failed") from error
        copyfile(ascii_path, temp_path)


def write_segmentation(path: PathLike, masks: Mapping[str, Volume], grid: Grid | None = None) -> None:
    """Write named masks as a `.seg.nrrd`, on `grid` or their bounding grid. Overlaps get separate layers."""
    cropped_masks = {name: crop_mask(mask) for name, mask in masks.items()}
    nonempty_masks = [mask for mask in cropped_masks.values() if mask.array.size]
    if not nonempty_masks:
        raise InputError(
            "The segmentation is empty", code="empty_mask", remedy="segment a structure before saving it"
        )
    grid = grid or compute_bounding_grid(nonempty_masks)
    layers: list[Array] = []
    segments = []
    for label, (name, mask) in enumerate(cropped_masks.items(), 1):
        patch = map_mask_to_grid(mask, grid).mask
        slices = patch.box.to_slices()
        free_layers = (index for index, layer in enumerate(layers) if not layer[slices][patch.array].any())
        layer_index = next(free_layers, len(layers))
        if layer_index == len(layers):
            layers.append(np.zeros(grid.shape, np.min_scalar_type(len(cropped_masks))))
        layers[layer_index][slices][patch.array] = label
        segments.append({"ID": f"Segment_{label}", "Name": name, "LabelValue": label, "Layer": layer_index})
    images = [convert_to_sitk(Volume(layer, grid)) for layer in layers]
    write_image(path, set_segment_metadata(sitk.Compose(images) if len(images) > 1 else images[0], segments))


def set_segment_metadata(image: sitk.Image, segments: Sequence[Mapping[str, object]]) -> sitk.Image:
    """Add Slicer's fields for each segment (ID, Name, LabelValue, Layer, Color) to `image`, and return it."""
    extent = " ".join(f"0 {size - 1}" for size in image.GetSize())
    image.SetMetaData("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    for index, fields in enumerate(segments):
        for key, value in {**fields, "Extent": extent}.items():
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    return image
