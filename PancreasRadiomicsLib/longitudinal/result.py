"""The result of one patient's follow-up. It contains intervals between visits, and no dates.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from ..images.geometry import Vector
from ..notes import Note
from .visits import DEFAULT_CONTOUR_SD_MM

DAYS_PER_YEAR = 365.25

type Trend = Literal["increase", "decrease", "within noise"]
type LesionStatus = Literal["matched", "new", "vanished", "merged", "split", "single visit"]
type RegistrationMethod = Literal["reference", "image", "gland", "position"]
type JsonObject = Mapping[str, Any]


@dataclass(frozen=True)
class Change:
    """The rate of change of a length, fitted to two or more visits, with its 95% interval."""

    interval_days: int
    mm_per_year: float
    low_mm_per_year: float
    high_mm_per_year: float

    @property
    def change_mm(self) -> float:
        """The fitted change over the interval. With two visits, it is their difference."""
        return self.mm_per_year * self.interval_days / DAYS_PER_YEAR

    @property
    def uncertainty_mm_per_year(self) -> float:
        """Half the width of the interval."""
        return (self.high_mm_per_year - self.low_mm_per_year) / 2

    @property
    def trend(self) -> Trend:
        """The direction of the change, or "within noise" if the interval includes 0."""
        return _classify_interval(self.low_mm_per_year, self.high_mm_per_year)


@dataclass(frozen=True)
class DoublingTime:
    """Exponential growth of a volume: the rate of change of its natural logarithm, with its 95% interval."""

    rate_per_day: float
    low_rate_per_day: float
    high_rate_per_day: float

    @property
    def days(self) -> float:
        """The volume doubling time. It is infinite if the volume did not increase."""
        return _compute_doubling_days(self.rate_per_day)

    @property
    def low_days(self) -> float:
        return _compute_doubling_days(self.high_rate_per_day)

    @property
    def high_days(self) -> float:
        return _compute_doubling_days(self.low_rate_per_day)

    @property
    def trend(self) -> Trend:
        """The direction of the change, or "within noise" if the interval includes 0."""
        return _classify_interval(self.low_rate_per_day, self.high_rate_per_day)


@dataclass(frozen=True)
class VisitSummary:
    """One visit of a patient.

    Attributes
    ----------
    days
        The interval since the first visit.
    registration
        What aligned it with the preceding visit: the CT images, the gland masks or the lesions' positions.
        The first visit is the "reference".
    transform_to_first
        The 4 x 4 matrix that maps its LPS positions to those of the first visit.
    duct_calibre_mm
        The main duct's maximum calibre, or NaN if the duct is not segmented or not visible.
    """

    case_id: str
    days: int
    registration: RegistrationMethod
    transform_to_first: tuple[Vector, ...]
    duct_calibre_mm: float


@dataclass(frozen=True)
class LesionObservation:
    """One lesion at one visit.

    Attributes
    ----------
    lesion_numbers
        The `Lesion.lesion_id` of its parts within the visit, where 1 is the largest lesion. There are several
        before a merge and after a split.
    centroid_mm, part_centroids_mm
        Its LPS position at this visit, and that of each of `lesion_numbers`.
    diameter_mm
        The longest diameter of all its parts together, corrected for slice thickness.
    thumbnail
        A base64-encoded PNG of its largest axial slice, or "".
    """

    case_id: str
    days: int
    lesion_numbers: tuple[int, ...]
    centroid_mm: Vector
    diameter_mm: float
    axial_diameter_mm: float
    coronal_diameter_mm: float
    volume_mm3: float
    thumbnail: str = ""
    part_centroids_mm: tuple[Vector, ...] = ()


@dataclass(frozen=True)
class LesionGrowth:
    """One lesion through all visits. The rates are None if it was observed only once.

    Attributes
    ----------
    diameter
        The change of the longest diameter over all observations.
    recent_diameter
        The same since the latest observation that precedes the last by at least five months, or else the
        first.
    """

    lesion_id: int
    status: LesionStatus
    location: str
    observations: tuple[LesionObservation, ...]
    diameter: Change | None
    recent_diameter: Change | None
    volume: DoublingTime | None

    @property
    def has_grown(self) -> bool:
        """Whether the diameter increased by more than the measurement noise, overall or recently."""
        return any(change and change.trend == "increase" for change in (self.diameter, self.recent_diameter))


@dataclass(frozen=True)
class FollowUp:
    """The visits of one patient in chronological order, the growth of each lesion, and the duct's change."""

    patient_id: str
    visits: tuple[VisitSummary, ...]
    lesions: tuple[LesionGrowth, ...]
    duct: Change | None
    notes: tuple[Note, ...] = ()
    #: The uncertainty of a contour's position, from which the intervals were computed.
    contour_sd_mm: float = DEFAULT_CONTOUR_SD_MM

    @property
    def fastest_change(self) -> Change | None:
        """The growth that a guideline evaluates. See `select_fastest_change`."""
        current_lesions = [lesion for lesion in self.lesions if lesion.status != "vanished"]
        return select_fastest_change((lesion.diameter, lesion.recent_diameter) for lesion in current_lesions)

    def get_guideline_inputs(self) -> dict[str, float]:
        """Return `fastest_change` as clinical values for a guideline, or {} if there is none."""
        return make_guideline_inputs(self.fastest_change)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to strict JSON data."""
        return {
            "patient_id": self.patient_id,
            "visits": [_serialize_visit(visit) for visit in self.visits],
            "lesions": [_serialize_lesion(lesion) for lesion in self.lesions],
            "duct": _serialize_change(self.duct),
            "notes": [note.to_dict() for note in self.notes],
            "contour_sd_mm": self.contour_sd_mm,
        }

    @classmethod
    def from_dict(cls, data: JsonObject) -> Self:
        """Invert `to_dict`."""
        return cls(
            data["patient_id"],
            tuple(map(_deserialize_visit, data["visits"])),
            tuple(map(_deserialize_lesion, data["lesions"])),
            _deserialize_change(data["duct"]),
            tuple(map(Note.from_dict, data["notes"])),
            data["contour_sd_mm"],
        )


def select_fastest_change(lesion_changes: Iterable[tuple[Change | None, Change | None]]) -> Change | None:
    """Select from each lesion's overall and recent change.

    The result is the fastest increase of either kind that exceeds the noise, so that years of stability
    cannot hide recent growth. If there is none, it is the fastest overall change.
    """
    pairs = list(lesion_changes)
    increases = [change for pair in pairs for change in pair if change and change.trend == "increase"]
    candidates = increases or [overall for overall, _ in pairs if overall]
    return max(candidates, key=lambda change: change.mm_per_year, default=None)


def make_guideline_inputs(change: Change | None) -> dict[str, float]:
    """Return `change` under the names of the guidelines' clinical values."""
    if change is None:
        return {}
    return {
        "diameter_growth_mm_per_year": change.mm_per_year,
        "growth_uncertainty_mm_per_year": change.uncertainty_mm_per_year,
        "growth_interval_years": change.interval_days / DAYS_PER_YEAR,
    }


def _classify_interval(low: float, high: float) -> Trend:
    if low > 0:
        return "increase"
    return "decrease" if high < 0 else "within noise"


def _compute_doubling_days(rate_per_day: float) -> float:
    return math.log(2) / rate_per_day if rate_per_day > 1e-12 else math.inf


def _serialize_change(change: Change | None) -> JsonObject | None:
    if change is None:
        return None
    rates = [change.mm_per_year, change.low_mm_per_year, change.high_mm_per_year]
    return {"interval_days": change.interval_days, "mm_per_year": rates}


def _deserialize_change(data: JsonObject | None) -> Change | None:
    return None if data is None else Change(data["interval_days"], *data["mm_per_year"])


def _serialize_visit(visit: VisitSummary) -> JsonObject:
    return {
        "case_id": visit.case_id,
        "days": visit.days,
        "registration": visit.registration,
        "transform_to_first": [list(row) for row in visit.transform_to_first],
        "duct_calibre_mm": None if math.isnan(visit.duct_calibre_mm) else visit.duct_calibre_mm,
    }


def _deserialize_visit(data: JsonObject) -> VisitSummary:
    transform = tuple(map(tuple, data["transform_to_first"]))
    duct_calibre_mm = math.nan if data["duct_calibre_mm"] is None else data["duct_calibre_mm"]
    return VisitSummary(data["case_id"], data["days"], data["registration"], transform, duct_calibre_mm)


def _serialize_observation(observation: LesionObservation) -> JsonObject:
    return {
        "case_id": observation.case_id,
        "days": observation.days,
        "lesion_numbers": list(observation.lesion_numbers),
        "centroid_mm": list(observation.centroid_mm),
        "diameter_mm": observation.diameter_mm,
        "axial_diameter_mm": observation.axial_diameter_mm,
        "coronal_diameter_mm": observation.coronal_diameter_mm,
        "volume_mm3": observation.volume_mm3,
        "thumbnail": observation.thumbnail,
        "part_centroids_mm": [list(centroid_mm) for centroid_mm in observation.part_centroids_mm],
    }


def _deserialize_observation(data: JsonObject) -> LesionObservation:
    return LesionObservation(
        data["case_id"],
        data["days"],
        tuple(data["lesion_numbers"]),
        tuple(data["centroid_mm"]),
        data["diameter_mm"],
        data["axial_diameter_mm"],
        data["coronal_diameter_mm"],
        data["volume_mm3"],
        data["thumbnail"],
        tuple(map(tuple, data["part_centroids_mm"])),
    )


def _serialize_lesion(lesion: LesionGrowth) -> JsonObject:
    volume = lesion.volume
    return {
        "lesion_id": lesion.lesion_id,
        "status": lesion.status,
        "location": lesion.location,
        "observations": [_serialize_observation(observation) for observation in lesion.observations],
        "diameter": _serialize_change(lesion.diameter),
        "recent_diameter": _serialize_change(lesion.recent_diameter),
        "volume_rate_per_day": volume
        and [volume.rate_per_day, volume.low_rate_per_day, volume.high_rate_per_day],
    }


def _deserialize_lesion(data: JsonObject) -> LesionGrowth:
    volume_rates = data["volume_rate_per_day"]
    return LesionGrowth(
        data["lesion_id"],
        data["status"],
        data["location"],
        tuple(map(_deserialize_observation, data["observations"])),
        _deserialize_change(data["diameter"]),
        _deserialize_change(data["recent_diameter"]),
        DoublingTime(*volume_rates) if volume_rates else None,
    )
