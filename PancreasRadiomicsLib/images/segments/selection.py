"""Segments, and how the user's names and labels select among them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

from ...errors import InputError, Parameter
from .recognition import infer_candidate_roles, is_default_name
from .redaction import quote_segment_name

#: A segment's name, ID or label.
SegmentKey = str | int
#: One segment, or several to be merged. None declares the structure not visible. In a list, None declares it
#: not visible if the other entries are absent.
SegmentSelection = SegmentKey | Sequence[SegmentKey | None] | None
Roles = Mapping[str, SegmentSelection]

_MAX_LISTED_SEGMENTS = 20
_NOT_VISIBLE = r"none|not[ _-]?visible"


@dataclass(frozen=True)
class Segment:
    """The metadata of a segment.

    Attributes
    ----------
    label
        Its value in a label map, or its number in a DICOM object.
    terminology
        Slicer's `TerminologyEntry` tag: `context~category~type~modifier~context~region~modifier`, where
        each code is `scheme^value^meaning`.
    alias
        The name that its file's name or a label convention implies. It applies if `name` is a default name.
    """

    name: str = ""
    label: int | None = None
    terminology: str = ""
    segment_id: str = ""
    alias: str = ""

    def __str__(self) -> str:
        text = quote_segment_name(self.name) if self.name else f"label {self.label}"
        return f"{text} ({self.alias})" if self.alias else text

    @property
    def descriptive_name(self) -> str:
        return self.alias if self.alias and is_default_name(self.name) else self.name

    @property
    def candidate_roles(self) -> set[str]:
        return infer_candidate_roles(self.descriptive_name, self.terminology)

    @property
    def role(self) -> str | None:
        """The role that the metadata indicate, or None if they indicate none or several."""
        roles = self.candidate_roles
        return roles.pop() if len(roles) == 1 else None


def make_terminology_entry(type_code: tuple[str, str], region_code: tuple[str, str] = ("", "")) -> str:
    """Convert the (value, meaning) of a DICOM type code and region code to `Segment.terminology`."""
    return "~~^{}^{}~~~^{}^{}".format(*type_code, *region_code)


def parse_segments(text: str) -> SegmentKey | list[SegmentKey | None] | None:
    """Parse a selection as users type it: a name, a label, labels such as `1+4`, `none`, or `5 or none`."""
    text = text.strip()
    if re.fullmatch(_NOT_VISIBLE, text, re.IGNORECASE):
        return None
    if match := re.fullmatch(rf"(.*\S)\s+or\s+(?:{_NOT_VISIBLE})", text, re.IGNORECASE):
        return [*get_segment_keys(parse_segments(match[1])), None]
    if not re.fullmatch(r"[0-9]{1,18}(\s*[+,;]\s*[0-9]{1,18})*", text):
        return text
    labels: list[SegmentKey | None] = [int(label) for label in re.findall("[0-9]+", text)]
    return labels if len(labels) > 1 else labels[0]


def format_selection(selection: SegmentSelection) -> str:
    """Invert `parse_segments`."""
    text = "+".join(map(str, get_segment_keys(selection)))
    return " or ".join(filter(None, (text, "none" * allows_absence(selection))))


def to_selection_list(selection: SegmentSelection) -> list[SegmentKey | None]:
    """Convert a selection to a list, which is empty for "not visible"."""
    if selection is None:
        return []
    return (
        list(selection) if isinstance(selection, Iterable) and not isinstance(selection, str) else [selection]
    )


def get_segment_keys(selection: SegmentSelection) -> list[SegmentKey]:
    """Return the names, IDs and labels in `selection`."""
    return [key for key in to_selection_list(selection) if key is not None]


def allows_absence(selection: SegmentSelection) -> bool:
    """Return whether the user declared the structure not visible, always or if its segments are absent."""
    keys = to_selection_list(selection)
    return not keys or None in keys


def parse_label(key: object) -> int | None:
    """Return the label that `key` spells, as 4, "4" and "4.0" do, or None."""
    match = re.fullmatch(r"(\d{1,18})(?:[.,]0*)?", str(key).strip()) if isinstance(key, str | Real) else None
    return int(match[1]) if match else None


def find_segment(segments: Sequence[Segment], key: SegmentKey, role: str = "roi") -> int | None:
    """Return the index of the segment with this name, name in any letter case, ID or label, in that order."""
    label = parse_label(key)
    name = key if isinstance(key, str) else ""
    for predicate in (
        lambda segment: name and segment.name == name,
        lambda segment: name and segment.name and normalize_name(segment.name) == normalize_name(name),
        lambda segment: segment.segment_id and segment.segment_id == key,
        lambda segment: label is not None and segment.label == label,
    ):
        indices = [index for index, segment in enumerate(segments) if predicate(segment)]
        if len(indices) > 1:
            raise InputError(
                f"{quote_segment_name(key)} matches several segments, "
                f"{format_segments(segments[index] for index in indices)}",
                code="segment_ambiguous",
                remedy=("select by a name that only one of them has, with ", Parameter("roles", key=role)),
                parameter="roles",
            )
        if indices:
            return indices[0]
    return None


def get_segment_number(segments: Sequence[Segment], index: int) -> int:
    """Return a number that identifies a segment in results, where its name could identify the patient."""
    segment = segments[index]
    return segment.label if not segment.name and segment.label is not None else index + 1


def normalize_name(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def format_segments(segments: Iterable[Segment]) -> str:
    """List `segments` for a message."""
    return format_list([str(segment) for segment in segments]) or "nothing"


def format_list(items: Sequence[str]) -> str:
    """Join `items` as "a, b and c", abbreviating a long list."""
    listed_items = list(items[:_MAX_LISTED_SEGMENTS])
    if len(items) > _MAX_LISTED_SEGMENTS:
        listed_items.append(f"{len(items) - _MAX_LISTED_SEGMENTS} more")
    return " and ".join(filter(None, [", ".join(listed_items[:-1]), *listed_items[-1:]]))
