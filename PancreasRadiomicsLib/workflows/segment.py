"""Seeded segmentation of cysts and ducts, from files or images to SimpleITK masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..images.geometry import Array, Grid, Volume
from ..images.sitk_conversion import convert_to_sitk
from ..io.inputs import VolumeInput, open_image
from ..segmentation.cyst import segment_cyst_volume
from ..segmentation.duct import trace_duct_volume
from ..segmentation.isotropic import get_enclosing_box, parse_point, resample_mask
from ..segmentation.results import CYST_MARGIN_MM, DUCT_MARGIN_MM


@dataclass(frozen=True, eq=False)
class TracedDuct:
    """A duct between two points, as `trace_duct` returns it.

    Attributes
    ----------
    mask : SimpleITK.Image
        1 inside the duct and 0 elsewhere, on the CT's grid.
    centerline_mm : numpy.ndarray
        LPS positions along the duct, about 1 mm apart, of shape (n, 3).
    distance_mm : numpy.ndarray
        The distance along the duct from its start to each position.
    calibre_mm : numpy.ndarray
        The diameter across the duct at each position.
    max_calibre_mm : float
        The maximum of `calibre_mm`.
    """

    mask: sitk.Image
    centerline_mm: Array
    distance_mm: Array
    calibre_mm: Array
    max_calibre_mm: float


def segment_cyst(
    image: VolumeInput,
    seed_mm: ArrayLike,
    *,
    include_mm: Sequence[ArrayLike] = (),
    exclude_mm: Sequence[ArrayLike] = (),
    label_nodules: bool = False,
    series: str | None = None,
) -> sitk.Image:
    """Segment a cyst in three dimensions from one point inside it.

    The mask includes the wall, the septa and the mural nodules. Check it before you measure it.

    Parameters
    ----------
    image : path or SimpleITK.Image
        A contrast-enhanced CT in Hounsfield units.
    seed_mm : sequence of 3 floats
        A point inside the cyst, in LPS millimetres, as `image.TransformIndexToPhysicalPoint` returns.
    include_mm : sequence of points, optional
        Further points, each in a compartment or solid part to add.
    exclude_mm : sequence of points, optional
        Further points, each in a part to remove.
    label_nodules : bool, default False
        Whether to give the proposed enhancing nodules the labels 2, 3 and so on, largest first.
    series : str, optional
        The DICOM series to use, if `image` is a directory with several.

    Returns
    -------
    SimpleITK.Image
        1 inside the cyst and 0 elsewhere, on the CT's grid.

    Raises
    ------
    InputError
        With the code "no_cyst" if there is no cyst at `seed_mm`, or if a point lies outside the image or the
        image cannot be read.

    Examples
    --------
    >>> ct = sitk.ReadImage("phantoms/phantom-01/venous.nrrd")
    >>> shapes = sitk.LabelShapeStatisticsImageFilter()
    >>> shapes.Execute(sitk.ReadImage("phantoms/phantom-01/segmentation.seg.nrrd"))
    >>> mask = pr.segment_cyst(ct, shapes.GetCentroid(2))  # The centre of the phantom's cyst.
    >>> features = pr.extract(ct, {"lesion": mask}, protocol="ipmn-risk")
    >>> mask.GetSize() == ct.GetSize()
    True
    """
    points = {"seed_mm": [seed_mm], "include_mm": include_mm, "exclude_mm": exclude_mm}
    crop, grid = _read_crop(image, series, points, CYST_MARGIN_MM)
    cyst = segment_cyst_volume(crop, seed_mm, include_mm, exclude_mm)
    labels = resample_mask(cyst.mask, grid).astype(np.uint8)
    if label_nodules:
        for label, nodule in zip(range(2, 256), cyst.nodules, strict=False):
            labels[resample_mask(nodule.mask, grid)] = label
    return convert_to_sitk(Volume(labels, grid))


def trace_duct(
    image: VolumeInput, start_mm: ArrayLike, end_mm: ArrayLike, *, series: str | None = None
) -> TracedDuct:
    """Trace a visible pancreatic or bile duct between two points, and measure its calibre along the way.

    Parameters
    ----------
    image : path or SimpleITK.Image
        A contrast-enhanced CT in Hounsfield units.
    start_mm, end_mm : sequence of 3 floats
        Two points inside the duct, in LPS millimetres.
    series : str, optional
        The DICOM series to use, if `image` is a directory with several.

    Returns
    -------
    TracedDuct
        The mask, the centreline and the calibre profile.

    Raises
    ------
    InputError
        With the code "no_duct" if no lumen is visible between the points, or if a point lies outside the
        image or the image cannot be read.

    Examples
    --------
    >>> z, y, x = np.indices((30, 30, 60))
    >>> voxels = np.where(np.hypot(y - 14.5, z - 14.5) < 3, 10, 100)  # A synthetic duct of 6 mm.
    >>> duct = pr.trace_duct(sitk.GetImageFromArray(voxels.astype("int16")), (10, 15, 15), (50, 15, 15))
    >>> round(duct.max_calibre_mm)
    6
    """
    crop, grid = _read_crop(image, series, {"start_mm": [start_mm], "end_mm": [end_mm]}, DUCT_MARGIN_MM)
    duct = trace_duct_volume(crop, start_mm, end_mm)
    mask = convert_to_sitk(Volume(resample_mask(duct.mask, grid), grid))
    return TracedDuct(mask, duct.centerline_mm, duct.distance_mm, duct.calibre_mm, duct.max_calibre_mm)


def _read_crop(
    image: VolumeInput, series: str | None, points: dict[str, Sequence[ArrayLike]], margin_mm: float
) -> tuple[Volume, Grid]:
    """Return the CT within `margin_mm` of `points`, which are listed by parameter name, and its full grid."""
    source = open_image(image, series=series)
    points_mm = [parse_point(point, source.grid, name) for name in points for point in points[name]]
    box = get_enclosing_box(source.grid, points_mm, margin_mm)
    return Volume(source.read(box).take(box), source.grid.crop(box)), source.grid
