"""Quality notes, and the feature values that each one invalidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

type NoteLevel = Literal["warning", "info"]
type SerializedNote = dict[str, str | list[str]]

#: Warnings under which the voxel values are wrong, although size and shape are still right.
INTENSITY_BLOCKING_CODES = frozenset({"not_hu", "air"})
#: Warnings under which the mask is wrong. `mask_shifted` occurs only in stored results.
MASK_BLOCKING_CODES = frozenset(
    {
        "mask_misplaced",
        "mask_shifted",
        "phase_misaligned",
        "swapped_labels",
        "missing_slices",
        "role_conflict",
        "scan_truncated",
    }
)
#: A model gives no score if one of these warnings applies to one of its inputs.
BLOCKING_CODES = INTENSITY_BLOCKING_CODES | MASK_BLOCKING_CODES
#: Warnings that call for a look at the segmentation, with their weight in a case's suspicion score.
MASK_REVIEW_CODES = {
    **dict.fromkeys(BLOCKING_CODES, 8),
    "hollow_mask": 6,
    "gland_volume": 5,
    "implausible_lesion": 5,
    "gland_truncated": 4,
    "default_geometry": 4,
    "gland_length": 3,
    "scan_edge": 3,
    "mask_clipped": 3,
    "segment_absent": 2,
    "segment_empty": 2,
    "other_series": 2,
    "islands": 2,
    "fat": 1,
}


@dataclass(frozen=True)
class Note:
    """A finding about a case's inputs that matters for interpreting its features.

    Attributes
    ----------
    code
        A stable identifier, such as "air". docs/inputs.md lists the codes.
    message
        Full sentences. They contain no path and no segment name, since either may identify the patient.
    phase
        The phase key that the note applies to, or "" for all phases.
    regions
        The regions that the note applies to, or () for all regions.
    """

    code: str
    message: str
    level: NoteLevel = "warning"
    phase: str = ""
    regions: tuple[str, ...] = ()

    def applies_to(self, phase: str, region: str) -> bool:
        """Return whether the note concerns the features of `region` in `phase`. "" matches any of either."""
        matches_phase = not self.phase or not phase or self.phase == phase
        matches_region = not self.regions or not region or region in self.regions
        return matches_phase and matches_region

    def invalidates(self, phase: str, region: str, uses_intensity: bool) -> bool:
        """Return whether a feature of `region` in `phase` must not be used as the input of a model."""
        blocking_codes = BLOCKING_CODES if uses_intensity else MASK_BLOCKING_CODES
        return self.level == "warning" and self.code in blocking_codes and self.applies_to(phase, region)

    def to_dict(self) -> SerializedNote:
        """Convert the note to JSON data."""
        data: SerializedNote = {"code": self.code, "message": self.message, "level": self.level}
        if self.phase:
            data["phase"] = self.phase
        if self.regions:
            data["regions"] = list(self.regions)
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, str | list[str]]) -> Self:
        """Invert `to_dict`. A record without a phase or regions applies to all of them."""
        level: NoteLevel = "info" if data.get("level") == "info" else "warning"
        phase = str(data.get("phase", ""))
        return cls(str(data["code"]), str(data["message"]), level, phase, tuple(data.get("regions", ())))
