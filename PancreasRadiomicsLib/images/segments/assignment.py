"""Assign roles to segments: by the user's selection first, and then by name and terminology.

A role is in one of three states. It has segments; or the user declared it not visible, and it has a size of
0; or it is not segmented, and its features are missing. An absent segment never implies "not visible".
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

from ...errors import InputError, Parameter, make_unknown_name_error
from ...notes import Note
from ...protocol.settings import Protocol
from ...roles import ROLES, parse_region
from .conventions import LabelConvention
from .recognition import infer_pancreas_part, is_default_name, tokenize_name
from .redaction import quote_segment_name
from .selection import (
    Roles,
    Segment,
    SegmentKey,
    SegmentSelection,
    allows_absence,
    find_segment,
    format_list,
    format_segments,
    get_segment_keys,
    normalize_name,
    parse_label,
)

#: For each role, indices into a list of segments. An empty list means "not visible".
type RoleIndices = dict[str, list[int]]


def parse_role(text: object) -> str:
    """Return the role that `text` names, in any letter case."""
    role = normalize_name(str(text)).replace(" ", "_")
    if role not in ROLES:
        raise make_unknown_name_error("role", text, ROLES, "roles")
    return role


def normalize_roles(roles: Roles | None) -> dict[str, SegmentSelection]:
    """Return `roles` with its keys spelled as in `ROLES`."""
    if roles is not None and not isinstance(roles, Mapping):
        raise InputError(
            f"The roles are of type {type(roles).__name__}, not a mapping of role to segment",
            code="invalid_value",
            remedy=(
                "use ",
                Parameter("roles", 1, "lesion"),
                " or ",
                Parameter("label_convention", "panorama"),
            ),
            parameter="roles",
        )
    return {parse_role(role): selection for role, selection in (roles or {}).items()}


def get_protocol_roles(protocol: Protocol) -> tuple[str, ...]:
    """Return the roles that can change the protocol's values."""
    if any(features.get_classes_by_input("outlines") for features in protocol.features):
        return ROLES
    region_roles = {role for name in protocol.regions for role in parse_region(name).roles}
    return tuple(role for role in ROLES if role in region_roles or role in protocol.required_roles)


def get_primary_role(protocol: Protocol) -> str:
    """Return the role that a single mask has under `protocol`."""
    if protocol.label is not None:
        return "roi"
    return next(iter(protocol.required_roles), parse_region(protocol.regions[0]).defining)


def assign_roles(
    segments: Sequence[Segment],
    roles: Roles | None,
    protocol: Protocol,
    *,
    convention: LabelConvention | None = None,
    description: str = "segmentation",
) -> tuple[RoleIndices, list[Note]]:
    """Return the indices of each role's `segments`, and notes on absent and unused segments.

    A role that is not segmented has no entry. `description` names the segmentation in messages.

    Raises
    ------
    InputError
        If a role is ambiguous, a required role has no segment, or a selected name is probably a typo.
    """
    selections = normalize_roles(roles)
    if not segments:
        raise InputError(
            f"The {description} is empty",
            code="mask_empty",
            remedy="segment the region, or check that it is the right file",
            parameter="segmentation",
        )
    if protocol.label is not None and not selections and convention is None:
        return assign_label(segments, protocol.label, description)
    if convention is not None:
        segments = _apply_convention(segments, convention, description)
    assigner = _RoleAssigner(segments, protocol, description)
    assignment = {role: assigner.find_indices(role, selection) for role, selection in selections.items()}
    selected_indices = {index for indices in assignment.values() for index in indices}
    free_segments = {
        index: segment for index, segment in enumerate(segments) if index not in selected_indices
    }
    free_roles = [role for role in get_protocol_roles(protocol) if role not in selections]
    assignment |= _recognise_roles(free_segments, free_roles, merge_any_parts=convention is not None)
    notes: list[Note] = []
    for role, selection in selections.items():
        notes += assigner.check_selection(role, selection, assignment[role], list(free_segments.values()))
        if not assignment[role] and not allows_absence(selection):
            del assignment[role]
    for role in convention.annotated_roles if convention else ():
        if role in free_roles:
            assignment.setdefault(role, [])
    for role in protocol.required_roles or (
        [] if assignment else [parse_region(protocol.regions[0]).defining]
    ):
        if role not in assignment:
            raise assigner.make_missing_role_error(role)
    used_indices = [index for indices in assignment.values() for index in indices]
    return assignment, [*notes, *make_unused_segment_notes(segments, used_indices)]


def assign_label(segments: Sequence[Segment], label: int, description: str) -> tuple[RoleIndices, list[Note]]:
    """Give the role `roi` to the segment with PyRadiomics' `label`, and ignore the other segments."""
    index = find_segment(segments, label)
    if index is None:
        raise InputError(
            f"The PyRadiomics settings select label {label}, but the {description} contains "
            f"{format_segments(segments)}",
            code="segment_absent",
            remedy=("correct the label, or select a segment with ", Parameter("roles", key="roi")),
            parameter="roles",
            value=label,
        )
    return {"roi": [index]}, make_unused_segment_notes(segments, [index])


def select_role_segments(
    role: str, segments: Sequence[Segment], selection: SegmentSelection, protocol: Protocol
) -> tuple[list[int], list[Note]]:
    """Select from an input for `role` alone: by `selection`, else its only or named segment."""
    if selection is not None:
        assigner = _RoleAssigner(segments, protocol, f"{role} mask")
        indices = assigner.find_indices(role, selection)
        notes = list(assigner.check_selection(role, selection, indices, segments, names_required=True))
        return indices, notes
    if len(segments) < 2:
        return list(range(len(segments))), []
    indices = _recognise_roles(dict(enumerate(segments)), [role]).get(role, [])
    if not indices and protocol.label is not None:
        indices = _RoleAssigner(segments, protocol, f"{role} mask").find_indices(role, protocol.label)
    if not indices:
        raise InputError(
            f"The {role} mask contains {format_segments(segments)}",
            code="role_ambiguous",
            remedy=("select the segment to use with ", Parameter("roles", key=role)),
            parameter="roles",
            value=role,
        )
    return indices, []


def find_pancreas_segments(segments: Sequence[Segment], convention: LabelConvention | None) -> list[int]:
    """Return the indices of the segments that are unambiguously the pancreas."""
    try:
        segments = _apply_convention(segments, convention, "segmentation") if convention else segments
        assignment = _recognise_roles(
            dict(enumerate(segments)), ["pancreas"], merge_any_parts=bool(convention)
        )
    except InputError:
        return []
    return assignment.get("pancreas", [])


def make_unused_segment_notes(segments: Sequence[Segment], used_indices: Iterable[int]) -> list[Note]:
    """List the segments without a role by number, since a name may identify the patient."""
    unused_indices = sorted(set(range(len(segments))) - set(used_indices))
    names = [f"segment {i + 1}" if segments[i].name else f"label {segments[i].label}" for i in unused_indices]
    message = f"Ignored, having no role in this protocol: {format_list(names)}."
    return [Note("ignored_segments", message, "info")] if names else []


def make_unsegmented_note(code: str, cause: str, role: str, protocol: Protocol) -> Note:
    """Warn that `role` is not segmented, although the user may think that it is."""
    regions = tuple(name for name in protocol.regions if role in parse_region(name).roles)
    message = (
        f"{cause}, so the {role} counts as not segmented, and its size is unknown. If it was looked for and "
        "is not visible, declare that."
    )
    return Note(code, message, regions=regions or (role,))


class _RoleAssigner:
    """Resolves and checks the user's selections in one segmentation."""

    def __init__(self, segments: Sequence[Segment], protocol: Protocol, description: str) -> None:
        self.segments = segments
        self.protocol = protocol
        self.description = description

    def find_indices(self, role: str, selection: SegmentSelection) -> list[int]:
        indices = (find_segment(self.segments, key, role) for key in get_segment_keys(selection))
        return sorted({index for index in indices if index is not None})

    def check_selection(
        self,
        role: str,
        selection: SegmentSelection,
        indices: Sequence[int],
        free_segments: Sequence[Segment],
        *,
        names_required: bool = False,
    ) -> Iterator[Note]:
        """Raise for an absent segment that cannot be intended, and warn of any other."""
        is_required = role in self.protocol.required_roles
        is_optional = allows_absence(selection)
        absent_keys = [key for key in get_segment_keys(selection) if find_segment(self.segments, key) is None]
        for key in absent_keys if self.segments else ():
            is_name = parse_label(key) is None
            is_essential = (is_name and (is_required or names_required)) or (is_required and not indices)
            if (is_essential and not is_optional) or (
                is_name and self._is_probable_typo(key, role, free_segments)
            ):
                raise self._make_absent_segment_error(role, key)
        if role not in get_protocol_roles(self.protocol):
            return
        if absent_keys and not is_optional:
            labels = [str(label) for label in map(parse_label, absent_keys) if label is not None]
            absent = f"label {' or '.join(labels)}" if labels else "segment of the name given"
            cause = f"The {self.description} has no {absent}"
            if indices:
                yield Note("segment_absent", f"{cause}, so the {role} consists of its other segments.")
            else:
                yield make_unsegmented_note("segment_absent", cause, role, self.protocol)
        if role == "lesion" and any(self.segments[index].role == "pancreas" for index in indices):
            message = "The segment that was selected as the lesion is named as the pancreas."
            # The gland includes the lesion, so it is the same in either role.
            regions = [name for name in self.protocol.regions if "lesion" in parse_region(name).roles]
            affected_regions = tuple(name for name in regions if not name.startswith("gland"))
            yield Note("role_conflict", message, regions=affected_regions or ("lesion",))

    def make_missing_role_error(self, role: str) -> InputError:
        only_segment = self.segments[0]
        if len(self.segments) == 1 and not only_segment.descriptive_name and not only_segment.role:
            return InputError(
                f"The {self.description} contains only label {only_segment.label}, with no name to tell its "
                "role",
                code="role_missing",
                remedy=(f"if it is the {role}, add ", Parameter("roles", only_segment.label, role)),
                parameter="roles",
                value=role,
            )
        has_candidates = any(segment.role is None for segment in self.segments)
        return InputError(
            f"The protocol needs the {role}, but the {self.description} contains "
            f"{format_segments(self.segments)}",
            code="role_missing",
            remedy=(
                ("segment it, or select its segment with ", Parameter("roles", key=role))
                if has_candidates
                else f"segment the {role} too, or choose a protocol that does not need it"
            ),
            parameter="roles",
            value=role,
        )

    def _make_absent_segment_error(self, role: str, key: SegmentKey) -> InputError:
        absent = f"segment {quote_segment_name(key)}" if parse_label(key) is None else f"label {key}"
        return InputError(
            f"The {self.description} has no {absent} for the {role}, but contains "
            f"{format_segments(self.segments)}",
            code="segment_absent",
            remedy=("select a segment with ", Parameter("roles", key=role)),
            parameter="roles",
            value=role,
        )

    def _is_probable_typo(self, name: SegmentKey, role: str, free_segments: Sequence[Segment]) -> bool:
        """Return whether an absent name is more likely a mistake than a structure that was not segmented."""
        if not any(segment.name for segment in self.segments):
            return True
        if any(segment.role == role for segment in free_segments):
            return True
        # "Segment_2" is not a typo of "Segment_3".
        candidates = [
            normalize_name(segment.name)
            for segment in free_segments
            if not segment.role and tokenize_name(segment.name) != tokenize_name(str(name))
        ]
        return bool(get_close_matches(normalize_name(str(name)), candidates, cutoff=0.8))


def _apply_convention(
    segments: Sequence[Segment], convention: LabelConvention, description: str
) -> list[Segment]:
    """Give the unnamed labels their names in `convention`, and check that the segments follow it."""
    named_segments = [
        replace(segment, alias=convention.names.get(segment.label or 0, ""))
        if is_default_name(segment.name)
        else segment
        for segment in segments
    ]
    labels = [segment.label or 0 for segment in segments if is_default_name(segment.name)]
    has_pancreas = any(
        segment.role == "pancreas" or infer_pancreas_part(segment.descriptive_name)
        for segment in named_segments
    )
    if not has_pancreas or max(labels, default=0) > convention.max_label:
        problem = f"labels above {convention.max_label}" if has_pancreas else "no pancreas label"
        raise InputError(
            f"The {description} does not follow the {convention.title} convention, since it has {problem} "
            f"(it contains {format_segments(segments)})",
            code="convention_mismatch",
            remedy=(
                "correct ",
                Parameter("label_convention"),
                ", or select the segments with ",
                Parameter("roles"),
            ),
            parameter="label_convention",
        )
    return named_segments


def _recognise_roles(
    segments: Mapping[int, Segment], roles: Iterable[str], *, merge_any_parts: bool = False
) -> RoleIndices:
    """Assign `roles` by name and terminology. Only lesions, nodules and parts of the gland may be several."""
    candidate_roles = {index: segment.candidate_roles for index, segment in segments.items()}
    assignment = {}
    for role in roles:
        indices = [index for index in segments if role in candidate_roles[index]]
        if len(indices) > 1 and role not in ("lesion", "nodule"):
            raise make_ambiguous_role_error(role, [segments[index] for index in indices])
        for index in indices:
            if len(candidate_roles[index]) > 1:
                raise InputError(
                    f"The role of the segment {segments[index]} is unclear "
                    f"({' or '.join(sorted(candidate_roles[index]))})",
                    code="role_ambiguous",
                    remedy=(
                        f"select the {role} with ",
                        Parameter("roles", key=role),
                        " or ",
                        Parameter("roles", None, role),
                    ),
                    parameter="roles",
                    value=role,
                )
        if role == "pancreas":
            parts = {
                index: infer_pancreas_part(segment.descriptive_name) for index, segment in segments.items()
            }
            if merge_any_parts or {"head", "body", "tail"} <= set(parts.values()):
                indices = sorted({*indices, *(index for index, part in parts.items() if part)})
        if indices:
            assignment[role] = indices
    return assignment


def make_ambiguous_role_error(role: str, segments: Sequence[Segment]) -> InputError:
    return InputError(
        f"The {role} could be any of {format_segments(segments)}",
        code="role_ambiguous",
        remedy=("select the segments that belong to it with ", Parameter("roles", key=role)),
        parameter="roles",
        value=role,
    )
