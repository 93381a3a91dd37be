"""The results of an extraction.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from .images.case import Lesion
from .notes import Note
from .protocol.settings import Protocol

#: Receives the number of completed steps, the total, and a label. An exception from it cancels the job.
ProgressCallback = Callable[[int, int, str], None]

#: Why a feature has no value. `unknown` is the code of results that were stored without one.
ReasonCode = Literal[
    "phase_missing",
    "region_missing",
    "region_empty",
    "region_too_small",
    "constant_intensity",
    "nonfinite_image",
    "zero_denominator",
    "not_applicable",
    "unknown",
]


@dataclass(frozen=True, slots=True)
class Undefined:
    """Stands for a feature value that does not exist. `message` completes "It is undefined because"."""

    code: ReasonCode
    message: str


@dataclass(frozen=True, eq=False, repr=False)
class Features(Mapping[str, float]):
    """One case's features: a mapping of column name to value, in the protocol's order.

    Attributes
    ----------
    protocol : Protocol
        The protocol that produced the values.
    reasons : mapping of str to str
        For each undefined (NaN) feature, the reason in words.
    reason_codes : mapping of str to str
        For each undefined feature, a stable identifier of the reason, such as "region_missing".
    notes : tuple of Note
        Quality notes.
    acquisition : mapping
        The `acq_*` columns: scanner and spacing, never anything that identifies the patient.
    input_hashes : mapping of str to str
        A SHA-256 digest of each input.
    lesions : tuple of Lesion
        Every lesion of the case, largest first. Empty if the protocol measures no lesion.
    lesion_columns : mapping
        The table columns that say which lesions the values describe, such as `lesion_id`.

    Examples
    --------
    >>> case = "phantoms/phantom-01/"
    >>> features = pr.extract(case + "venous.nrrd", case + "segmentation.seg.nrrd", "ipmn-risk")
    >>> len(features), features["lesion_original_shape_VoxelVolume"] > 0
    (317, True)
    """

    feature_values: Mapping[str, float]
    protocol: Protocol
    reasons: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    acquisition: Mapping[str, str | float] = field(default_factory=dict)
    input_hashes: Mapping[str, str] = field(default_factory=dict)
    reason_codes: Mapping[str, ReasonCode] = field(default_factory=dict)
    lesions: tuple[Lesion, ...] = ()
    lesion_columns: Mapping[str, str | float] = field(default_factory=dict)

    def __getitem__(self, name: str) -> float:
        return self.feature_values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.feature_values)

    def __len__(self) -> int:
        return len(self.feature_values)

    def __repr__(self) -> str:
        return (
            f"<Features: {len(self)} by '{self.protocol.name}', {len(self.reasons)} undefined, "
            f"{len(self.notes)} notes>"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return everything but the protocol as strict JSON data, with None for NaN."""
        numbers = {name: None if math.isnan(value) else value for name, value in self.feature_values.items()}
        return {
            "numbers": numbers,
            "reasons": dict(self.reasons),
            "reason_codes": dict(self.reason_codes),
            "notes": [note.to_dict() for note in self.notes],
            "acquisition": dict(self.acquisition),
            "input_hashes": dict(self.input_hashes),
            "lesions": [lesion.to_dict() for lesion in self.lesions],
            "lesion_columns": dict(self.lesion_columns),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], protocol: Protocol) -> "Features":
        """Invert `to_dict`."""
        return cls(
            {name: math.nan if value is None else value for name, value in data["numbers"].items()},
            protocol,
            reasons=data["reasons"],
            reason_codes=data.get("reason_codes") or dict.fromkeys(data["reasons"], "unknown"),
            notes=tuple(map(Note.from_dict, data["notes"])),
            acquisition=data["acquisition"],
            input_hashes=data["input_hashes"],
            lesions=tuple(map(Lesion.from_dict, data.get("lesions", ()))),
            lesion_columns=data.get("lesion_columns", {}),
        )
