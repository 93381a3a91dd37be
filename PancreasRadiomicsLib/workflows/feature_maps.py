"""Voxel-wise feature maps and filtered images of one case."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Unpack

import SimpleITK as sitk

from ..images.case import Case
from ..images.geometry import Volume
from ..images.segments.selection import Roles
from ..images.sitk_conversion import convert_to_sitk
from ..io.cases.loading import ImageLike, SegmentationLike, SeriesLike, load_case
from ..io.cases.options import CaseOptions
from ..protocol.class_options import MapOptions
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.schema import parse_dataclass
from ..protocol.settings import Protocol
from ..results import ProgressCallback


def feature_maps(
    image: ImageLike,
    segmentation: SegmentationLike,
    protocol: ProtocolLike = "whole-pancreas",
    features: str | Sequence[str] | None = None,
    *,
    radius: int | None = None,
    roles: Roles | None = None,
    series: SeriesLike = None,
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> dict[str, sitk.Image]:
    """Compute first-order and texture features in a window around each voxel of a region.

    Parameters
    ----------
    image, segmentation, roles, series, progress, **case_options
        As for `extract`.
    protocol : str, path, dict or Protocol, optional
        Determines the regions, the resampling, the filters and the grey levels.
    features : str or list of str, optional
        Columns such as "gland_wavelet-HLL_glcm_Idn", whether or not the protocol lists them. A short name
        such as "glcm_Contrast" means the original image of each region. The name of one of the protocol's
        images, such as "wavelet-HLL" or "gland_wavelet-HLL", gives that filtered image itself. By default,
        the first-order and GLCM features of the original image; for a PyRadiomics file, all of its classes.
    radius : int, optional
        The window's radius in voxels, from 1 to 10. By default the protocol's, which is 1 unless it is set.

    Returns
    -------
    dict of str to SimpleITK.Image
        A float32 image for each name, at its position in the patient. A map covers the region's bounding box,
        and is NaN outside the region and where the feature is undefined. A filtered image also covers 8
        voxels around that box.

    Raises
    ------
    InputError
        If an input cannot be read, a feature is unknown or has no map, or the maps exceed 250 million voxels.

    Examples
    --------
    >>> files = "phantoms/phantom-01/venous.nrrd", "phantoms/phantom-01/segmentation.seg.nrrd"
    >>> maps = pr.feature_maps(*files, "whole-pancreas", ["glrlm_RunEntropy", "wavelet-HLL"], radius=2)
    >>> list(maps)
    ['gland_original_glrlm_RunEntropy', 'gland_wavelet-HLL']
    """
    protocol = load_protocol(protocol)
    case = load_case(image, segmentation, protocol, roles=roles, series=series, **case_options)
    maps = compute_case_feature_maps(case, protocol, features, radius=radius, progress=progress)
    # Each array is released once it is copied, to bound peak memory.
    return {name: convert_to_sitk(maps.pop(name)) for name in list(maps)}


def compute_case_feature_maps(
    case: Case,
    protocol: Protocol,
    features: str | Sequence[str] | None = None,
    *,
    radius: int | None = None,
    progress: ProgressCallback | None = None,
) -> dict[str, Volume]:
    """Like `feature_maps`, for a case that is already loaded."""
    from ..features.maps.generation import compute_feature_maps

    return compute_feature_maps(case, set_map_radius(protocol, radius), to_name_list(features), progress)


def set_map_radius(protocol: Protocol, radius: int | None) -> Protocol:
    """Return `protocol` with the window radius `radius`, after validating it. None keeps the protocol's."""
    if radius is None:
        return protocol
    content = asdict(protocol.maps) | {"radius_voxels": radius}
    return replace(
        protocol, maps=parse_dataclass(MapOptions, content, key_aliases={"radius_voxels": "radius"})
    )


def to_name_list(features: str | Sequence[str] | None) -> list[str]:
    """Convert the argument `features` to a list, which is empty for the default maps."""
    return [features] if isinstance(features, str) else list(features or ())
