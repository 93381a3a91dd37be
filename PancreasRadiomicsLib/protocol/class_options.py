"""Settings that belong to one feature class, or to feature maps."""

from dataclasses import dataclass
from typing import Annotated

from .schema import Between


@dataclass(frozen=True)
class RifOptions:
    """Settings of the radiographically inspired features."""

    boundary_pixels: Annotated[float, Between(1, 20)] = 3.0
    #: Replaces `boundary_pixels`, and the 2.47 mm of the class `rif3d`.
    boundary_mm: Annotated[float, Between(0.1, 20)] | None = None


@dataclass(frozen=True)
class IvhOptions:
    """The discretisation of the intensity-volume histogram. `bin_count`, if set, replaces `bin_width`.

    With neither, Hounsfield units are rounded to integers, and any other image gets 1,000 bins.
    """

    bin_width: Annotated[float, Between(1e-12, 1e12)] | None = None
    bin_count: Annotated[int, Between(2, 100_000)] | None = None


@dataclass(frozen=True)
class MapOptions:
    """Settings of voxel-wise feature maps."""

    #: The window extends this far from its centre along each axis.
    radius_voxels: Annotated[int, Between(1, 10)] = 1
    #: Whether a window contains only the region's voxels. PyRadiomics calls this `maskedKernel`.
    masked: bool = True
