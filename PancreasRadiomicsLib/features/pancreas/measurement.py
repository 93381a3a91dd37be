"""A length with its position in the patient.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from dataclasses import dataclass
from typing import Literal, Self, TypedDict

from ...images.geometry import Vector

type Plane = Literal["axial", "coronal", "3d"]


class SerializedMeasurementLine(TypedDict):
    """The JSON form of a `MeasurementLine`."""

    region: str
    column: str
    title: str
    plane: Plane
    length_mm: float
    start_mm: list[float]
    end_mm: list[float]


@dataclass(frozen=True)
class MeasurementLine:
    """One diameter, height or calibre, as a line to display in the slice views.

    Attributes
    ----------
    column
        The feature column that has the same value, without a phase prefix.
    plane
        The plane that contains the line, or "3d" if it may have any direction.
    start_mm, end_mm
        LPS positions, `length_mm` apart.
    """

    region: str
    column: str
    title: str
    plane: Plane
    length_mm: float
    start_mm: Vector
    end_mm: Vector

    @property
    def midpoint_mm(self) -> Vector:
        """The LPS position of the line's centre."""
        return tuple((start + end) / 2 for start, end in zip(self.start_mm, self.end_mm, strict=True))

    def to_dict(self) -> SerializedMeasurementLine:
        """Convert the line to JSON data."""
        return {
            "region": self.region,
            "column": self.column,
            "title": self.title,
            "plane": self.plane,
            "length_mm": self.length_mm,
            "start_mm": list(self.start_mm),
            "end_mm": list(self.end_mm),
        }

    @classmethod
    def from_dict(cls, data: SerializedMeasurementLine) -> Self:
        """Invert `to_dict`."""
        return cls(
            data["region"],
            data["column"],
            data["title"],
            data["plane"],
            data["length_mm"],
            tuple(data["start_mm"]),
            tuple(data["end_mm"]),
        )
