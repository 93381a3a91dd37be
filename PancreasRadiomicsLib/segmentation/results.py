"""The results of seeded segmentation.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from dataclasses import dataclass

from ..images.geometry import Array, Vector, Volume

#: The margin of CT around the clicked points that `segment_cyst_volume` may use. It limits a cyst's size.
CYST_MARGIN_MM = 90.0
#: The margin of CT around the two end points within which `trace_duct_volume` searches.
DUCT_MARGIN_MM = 30.0


@dataclass(frozen=True, eq=False)
class NoduleProposal:
    """Enhancing tissue inside a cyst that is thicker than a septum, for the user to accept or reject."""

    mask: Volume
    center_mm: Vector
    diameter_mm: float
    mean_hu: float


@dataclass(frozen=True, eq=False)
class CystSegmentation:
    """A cyst with its wall, septa and nodules. Masks are boolean crops of the CT's grid."""

    mask: Volume
    nodules: tuple[NoduleProposal, ...]
    fluid_hu: float


@dataclass(frozen=True, eq=False)
class DuctTrace:
    """A duct between two points.

    Attributes
    ----------
    mask
        A boolean crop of the CT's grid.
    centerline_mm
        LPS positions along the duct, shape (n, 3).
    distance_mm
        The arc length from the start point to each position.
    calibre_mm
        The diameter across the duct at each position.
    max_calibre_mm
        The maximum of `calibre_mm`.
    """

    mask: Volume
    centerline_mm: Array
    distance_mm: Array
    calibre_mm: Array
    max_calibre_mm: float
