"""The input of a follow-up analysis.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

from ..errors import InputError, Parameter
from ..images.case import Case
from ..protocol.settings import FeatureSet, PreprocessingSettings, Protocol

#: The assumed standard deviation of the position of a segmented surface, between repeated segmentations.
DEFAULT_CONTOUR_SD_MM = 0.3
MAX_CONTOUR_SD_MM = 10.0
MAX_VISIT_COUNT = 100

#: Corrections of the automatic matching: the `lesion_id` to assign to each (case_id, lesion number).
type MatchCorrections = Mapping[tuple[str, int], int]

#: Loads a visit that has no CT.
MASK_PROTOCOL = Protocol(
    (
        FeatureSet(("lesion",), {"pieces": ()}),
        FeatureSet(("duct",), {"tube": ()}),
        FeatureSet(("gland",), {"size": ()}),
    ),
    name="follow-up",
    required_roles=("lesion",),
    lesions="union",
)
#: Loads a visit with its CT. No feature of it is extracted: the rim and the phase alignment only widen the
#: crop, to about 130 mm around the masks, so that it contains the anatomy around the other visits' lesions
#: too.
FOLLOW_UP_PROTOCOL = replace(
    MASK_PROTOCOL,
    features=(*MASK_PROTOCOL.features, FeatureSet(("lesion-rim-60mm",), {"firstorder": ("Mean",)})),
    preprocessing=PreprocessingSettings(align_phases="rigid"),
)


@dataclass(frozen=True, eq=False)
class Visit:
    """One examination of a patient.

    Attributes
    ----------
    case
        Loaded with `FOLLOW_UP_PROTOCOL`, or with `MASK_PROTOCOL` if there is no CT. It has no phases if
        nothing is visible at this visit.
    duct_calibre_mm
        A calibre measured by the user, which takes precedence over the duct's mask.
    """

    case_id: str
    scan_date: date
    case: Case
    duct_calibre_mm: float | None = None


def check_contour_sd(contour_sd_mm: float) -> None:
    """Raise `InputError` unless `contour_sd_mm` is between 0 and `MAX_CONTOUR_SD_MM`."""
    if not 0 <= contour_sd_mm <= MAX_CONTOUR_SD_MM:
        raise InputError(
            f"The contour uncertainty is {contour_sd_mm} mm",
            code="invalid_value",
            remedy=("set ", Parameter("contour_sd_mm"), f" to a number from 0 to {MAX_CONTOUR_SD_MM:g}"),
            parameter="contour_sd_mm",
            value=contour_sd_mm,
        )
