"""Selection of the reader for an image or a segmentation. pydicom is imported only for DICOM input."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError, Parameter
from ..files import PathLike
from ..images.geometry import Grid, Volume
from ..images.limits import MAX_LABELS, check_grid, check_orthogonal
from ..images.masks import merge_masks
from ..images.segments.redaction import quote_segment_name
from ..images.segments.selection import Segment
from .gantry_tilt import TiltCorrection
from .read_errors import make_not_hu_error, quote_value, translate_read_errors
from .sources import ImageSource, SegmentationSource, is_hu_or_unspecified
from .volumes.in_memory import NibabelImage, open_array_volume, open_nibabel_image, open_sitk_image
from .volumes.in_memory import attach_spacing as attach_spacing
from .volumes.label_maps import read_label_map
from .volumes.reader import VolumeSource, get_volume_suffix, open_volume, read_volume_header

type VolumeInput = PathLike | sitk.Image | NibabelImage | Volume

#: Incremented when some file is read differently, so that a resumed run recomputes its stored results.
READER_VERSION = 3


def open_image(
    image: VolumeInput,
    description: str = "image",
    series: str | None = None,
    segmentations: Sequence[SegmentationSource] = (),
) -> ImageSource:
    """Read the header of a CT: an image in memory, a volume file, a DICOM directory or a file of a series.

    Parameters
    ----------
    description
        The input's name in messages.
    series
        The number or UID of the DICOM series to read, optionally followed by `:<acquisition>`.
    segmentations
        What will be measured on the image, after `SegmentationSource.select`. Their references and positions
        select among DICOM series, among acquisitions, and among runs of slices with different spacing.
    """
    volume = _open_volume_or_get_path(image, description)
    if isinstance(volume, VolumeSource):
        return _make_image_source(volume, description)
    from .dicom.series.reader import open_series

    return open_series(volume, description, series, segmentations)


def open_segmentation(
    segmentation: VolumeInput, description: str = "segmentation", label_channel: int | None = None
) -> SegmentationSource:
    """Read a label map, a `.seg.nrrd`, a directory of masks, or a DICOM SEG, RTSTRUCT or mask series.

    `label_channel` restricts a layered label map to one layer, as in PyRadiomics.
    """
    volume = _open_volume_or_get_path(segmentation, description)
    if isinstance(volume, VolumeSource):
        return read_label_map(volume, description, label_channel)
    with translate_read_errors(description):
        mask_paths = sorted(filter(get_volume_suffix, volume.glob("[!.]*"))) if volume.is_dir() else []
    if mask_paths:
        return _open_mask_directory(mask_paths, description)
    from .dicom.segmentations.reader import open_dicom_segmentation

    return open_dicom_segmentation(volume, description)


def list_input_files(path: Path, is_image: bool = True) -> list[Path]:
    """List every existing file that reading the input at `path` can open.

    These are the files under a directory, the data files of a detached header, and the siblings of one file
    of a DICOM series. A segmentation has siblings only if it is a series of masks.
    """
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    for header_path in [file for file in paths if get_volume_suffix(file) and ".nii" not in file.suffixes]:
        with suppress(InputError):  # Reading it will fail whatever its data files hold.
            paths += read_volume_header(header_path, "input").data_paths
    if path.is_file() and not get_volume_suffix(path):
        from .dicom.segmentations.reader import is_segmentation_object

        if is_image or not is_segmentation_object(path):
            paths += sorted(path.parent.iterdir())
    return [file for file in dict.fromkeys(paths) if file.is_file()]


def check_loaded_volume(
    paths: Sequence[PathLike], grid: Grid, description: str, is_mask: bool = False
) -> ImageSource | None:
    """Apply the readers' checks to a volume that Slicer has loaded with its own reader.

    Parameters
    ----------
    paths
        The volume file, or the DICOM files, from which the node was loaded.
    grid
        The node's grid in LPS, without parent transforms.
    is_mask
        Whether the node is a label map.

    Returns
    -------
    ImageSource or None
        The notes and DICOM attributes of an image. None for a mask, and for files that no longer exist or
        are in a format that only Slicer reads.

    Raises
    ------
    InputError
        If the readers reject the files, or if Slicer has ignored a field that changes positions or values.
    """
    files = [Path(path) for path in paths]
    if not files or not all(file.is_file() for file in files):
        return None
    if not get_volume_suffix(files[0]):
        from .dicom.series.reader import open_loaded_series

        return None if is_mask else open_loaded_series(files, description)
    header = read_volume_header(files[0], description)
    check_grid(header.grid, description)
    ignored_fields = ""
    if header.rescale and get_volume_suffix(files[0]) in (".mha", ".mhd"):
        ignored_fields = "ElementToIntensityFunctionSlope and Offset"
    elif not _is_same_geometry(header.grid, grid):
        ignored_fields = "units, sform or shear"
    if ignored_fields:
        raise InputError(
            f"Slicer has loaded the {description} without applying the {ignored_fields} in its header",
            code="loaded_incorrectly",
            remedy="open it from a case list, or convert it to NRRD in millimetres",
        )
    return None if is_mask else open_image(files[0], description)


def _is_same_geometry(grid: Grid, other_grid: Grid) -> bool:
    """Compare the grids' corners to within half a voxel. Slicer reverses a left-handed volume's slices."""
    grid = grid.reorder(grid.get_lps_order())
    other_grid = other_grid.reorder(other_grid.get_lps_order())
    corners = grid.to_index(other_grid.to_patient(other_grid.box.get_corners()))
    return bool(np.abs(corners - grid.box.get_corners()).max() < 0.5)


def _open_volume_or_get_path(source: VolumeInput, description: str) -> VolumeSource | Path:
    """Open a volume in memory or in a volume file. Return the path of a directory or of any other file."""
    if isinstance(source, sitk.Image):
        return open_sitk_image(source, description)
    if isinstance(source, Volume):
        return open_array_volume(source, description)
    if isinstance(source, np.ndarray):
        raise InputError(
            f"The {description} is a NumPy array, which has no voxel spacing",
            code="missing_spacing",
            remedy=("give the spacing in the order (z, y, x) with ", Parameter("spacing_mm")),
            parameter="spacing_mm",
        )
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, NibabelImage):
            return open_nibabel_image(source, description)
        raise InputError(
            f"The {description} is of type {type(source).__name__}",
            code="invalid_type",
            remedy="give a path, a SimpleITK or nibabel image, or a NumPy array with its spacing",
        )
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (`Path.expanduser` raises for an unknown user.)
    with translate_read_errors(description):
        is_file = path.is_file()
        if not str(source) or not (is_file or path.is_dir()):
            raise InputError(
                f"The {description} does not exist at the given path",
                code="read_failed",
                remedy="check the path",
            )
    return open_volume(path, description) if is_file and get_volume_suffix(path) else path


def _make_image_source(volume: VolumeSource, description: str) -> ImageSource:
    if volume.layer_count > 1:
        raise InputError(
            f"The {description} has {volume.layer_count} values in each voxel, as a colour image or a "
            "layered segmentation does",
            code="swapped_inputs",
            remedy="give the CT, and check that the image and the segmentation are not swapped",
        )
    if not volume.has_spacing:
        raise InputError(
            f"The {description} states no voxel spacing ('space directions', 'spacings' or ElementSpacing)",
            code="missing_spacing",
            remedy="export it again with its geometry",
        )
    if not is_hu_or_unspecified(volume.sample_units):
        with translate_read_errors(description):
            raise make_not_hu_error(f"'sample units' {quote_value(volume.sample_units)}")
    correction = TiltCorrection.from_sheared_grid(volume.grid)
    if correction is None:
        return ImageSource(
            volume.grid,
            volume.read,
            volume.file,
            description=description,
            has_default_geometry=volume.has_default_geometry,
        )
    check_orthogonal(correction.grid, description)
    check_grid(correction.grid, description)
    return ImageSource(
        correction.grid,
        partial(correction.read, volume.read),
        volume.file,
        notes=(correction.make_note(description),),
        description=description,
        fields_of_view=correction.fields_of_view,
    )


def _open_mask_directory(paths: list[Path], description: str) -> SegmentationSource:
    """Name each segment after its file, as TotalSegmentator does. A file is read only if it is used."""
    if len(paths) > MAX_LABELS:
        raise InputError(
            f"The {description} directory has {len(paths):,} masks, more than the limit of {MAX_LABELS:,}",
            code="limit_exceeded",
            remedy="give the directory of one case",
        )
    names = [path.name[: -len(get_volume_suffix(path))].removesuffix(".seg") for path in paths]

    @cache
    def open_segment(index: int) -> SegmentationSource:
        file_description = f"{description}'s file {quote_segment_name(names[index])}"
        source = open_segmentation(paths[index], file_description)
        if len(source.segments) > 1:
            raise InputError(
                f"The {file_description} holds several labels",
                code="ambiguous_segment",
                remedy="give that file, not its directory",
            )
        return source

    def read_mask(index: int, image_grid: Grid | None) -> Volume:
        source = open_segment(index)
        return merge_masks(source.read_mask(number, image_grid) for number in range(len(source.segments)))

    return SegmentationSource(
        [Segment(name) for name in names], read_mask, description=description, open_segment=open_segment
    )
