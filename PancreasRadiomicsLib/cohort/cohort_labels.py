"""Interpret a cohort's labels in the light of the protocol and of the other cases."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from ..errors import InputError
from ..images.segments.assignment import get_protocol_roles
from ..images.segments.selection import SegmentSelection, allows_absence, get_segment_keys, parse_label
from ..io.cases.options import normalize_case_options
from ..io.tables.cells import parse_number
from ..protocol.settings import Protocol
from .case_entry import SEGMENTATION_COLUMNS, CaseEntry

#: A role, and a label that is selected for it.
type _RoleLabel = tuple[str, int]


def resolve_cohort_labels(entries: Sequence[CaseEntry], protocol: Protocol) -> list[CaseEntry]:
    """Return `entries` with a `Label` column applied, and with the cohort's labels made optional.

    A label that some case has, in the same role, cannot be a typo, so a case without it has no such structure
    visible. Segmentations are read only until each label has been seen once.
    """
    entries = [_apply_label_cell(entry, protocol) for entry in entries]
    if len(entries) < 2:
        return entries
    protocol_roles = get_protocol_roles(protocol)
    entry_labels = [
        {
            role: labels
            for role, selection in entry.roles.items()
            if role in protocol_roles and (labels := _get_uncertain_labels(role, selection, protocol))
        }
        for entry in entries
    ]
    seen: set[_RoleLabel] = set()
    for entry, role_labels in zip(entries, entry_labels, strict=True):
        if unseen := set().union(*role_labels.values()) - seen:
            file_labels = _read_labels(entry)
            seen |= {(role, label) for role, label in unseen if label in file_labels}
    resolved_entries = []
    for entry, role_labels in zip(entries, entry_labels, strict=True):
        optional_roles = [role for role, labels in role_labels.items() if labels <= seen]
        selections = {role: [*get_segment_keys(entry.roles[role]), None] for role in optional_roles}
        resolved_entries.append(replace(entry, roles={**entry.roles, **selections}))
    return resolved_entries


def parse_integer_cell(cell: str) -> int | str:
    """Return the whole number that `cell` spells, or else `cell`, which `normalize_case_options` rejects."""
    number = parse_number(cell)
    return int(number) if number is not None and number.is_integer() else cell


def _get_uncertain_labels(role: str, selection: SegmentSelection, protocol: Protocol) -> set[_RoleLabel]:
    """Return the labels of `selection` whose absence could mean "not visible"."""
    labels = [parse_label(key) for key in get_segment_keys(selection)]
    # Only a lesion, and only without a CT, can be both required and not visible.
    is_essential = role in protocol.required_roles and (role != "lesion" or protocol.requires_image)
    if allows_absence(selection) or None in labels or (is_essential and len(labels) == 1):
        return set()
    return {(role, label) for label in labels if label is not None}


def _read_labels(entry: CaseEntry) -> set[int | None]:
    from ..io.inputs import open_segmentation

    labels: set[int | None] = set()
    for column in SEGMENTATION_COLUMNS.keys() & entry.files.keys():
        with suppress(InputError):  # The run reports it, for this case alone.
            labels |= {segment.label for segment in open_segmentation(entry.files[column]).segments}
    return labels


def _apply_label_cell(entry: CaseEntry, protocol: Protocol) -> CaseEntry:
    if entry.label_cell is None or protocol.label is None:
        return entry
    column, cell = entry.label_cell
    if column != "Label":
        raise InputError(
            f"The case list's column '{column}' could be PyRadiomics' Label, or an outcome",
            code="ambiguous_column",
            remedy="name it Label if it selects the label to measure, and otherwise give it another name",
            parameter="cases",
            value=column,
        )
    try:
        options = normalize_case_options({**entry.options, "label": parse_integer_cell(cell)})
    except InputError as error:
        raise error.with_prefix(f"Case {entry.case_id}, column Label: ") from error
    return replace(entry, options=options, label_cell=None)
