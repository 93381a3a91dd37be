"""The checks that decide whether a case's inputs are valid for a model."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from ...errors import InputError, Parameter, make_unknown_name_error
from ...notes import BLOCKING_CODES, Note
from ...protocol.catalogue import get_feature_class, list_feature_class_names
from ...protocol.columns import parse_column
from ...protocol.settings import Protocol
from ...roles import PHASES

if TYPE_CHECKING:
    from ..serialization.model import Model

#: The feature table's column that identifies each row's protocol, as "name@fingerprint".
PROTOCOL_COLUMN = "protocol"
#: The feature table's column that lists each row's quality warnings, as in "air (venous lesion); not_hu".
WARNINGS_COLUMN = "quality_warnings"
UNVERIFIED_PROTOCOL = "unverified_protocol"
UNSEEN_SITE = "unseen_site"
#: The reasons for withholding a score that `allow` can override.
OVERRIDABLE_CODES = (*sorted(BLOCKING_CODES), UNSEEN_SITE, UNVERIFIED_PROTOCOL)

type AllowedCodes = str | Iterable[str] | None

_FINGERPRINT_LENGTH = 16
_PROTOCOL_LABEL = re.compile(rf"(.*)@([0-9a-f]{{{_FINGERPRINT_LENGTH}}})", re.DOTALL)
_WARNING_TOKEN = re.compile(r"([\w-]+)(?: \(([^()]*)\))?")
#: The region of the label that a PyRadiomics parameter file selects. PyRadiomics' own columns have no region.
_PYRADIOMICS_REGION = "roi"


def parse_allowed_codes(allow: AllowedCodes) -> frozenset[str]:
    """Validate the `allow` argument."""
    codes = [allow] if isinstance(allow, str) else list(allow or ())
    normalized_codes = frozenset(str(code).strip().casefold().replace("-", "_") for code in codes)
    for code in sorted(normalized_codes - set(OVERRIDABLE_CODES)):
        raise make_unknown_name_error("check", code, OVERRIDABLE_CODES, parameter="allow")
    return normalized_codes


def format_name_list(names: Sequence[str], max_count: int = 6) -> str:
    """Join the first `max_count` of `names` for a message."""
    remainder = f" and {len(names) - max_count} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + remainder


def format_protocol_label(protocol: Protocol) -> str:
    """Return the value of `PROTOCOL_COLUMN` for features extracted with `protocol`."""
    return f"{protocol.name}@{protocol.fingerprint[:_FINGERPRINT_LENGTH]}"


def parse_protocol_label(label: object) -> tuple[str, str] | None:
    """Return the name and fingerprint in a cell of `PROTOCOL_COLUMN`; None if it holds anything else."""
    match = _PROTOCOL_LABEL.fullmatch(label) if isinstance(label, str) else None
    return (match[1], match[2]) if match else None


def format_warnings(notes: Iterable[Note]) -> str:
    """Return the value of `WARNINGS_COLUMN` for a case with `notes`."""
    tokens = []
    for note in notes:
        if note.level == "warning":
            scope = " ".join(filter(None, (note.phase, *note.regions)))
            tokens.append(f"{note.code} ({scope})" if scope else note.code)
    return "; ".join(dict.fromkeys(tokens))


def parse_warnings(cell: object) -> tuple[Note, ...]:
    """Invert `format_warnings`. The cell holds no messages, so each note's message only quotes its code."""
    notes = []
    for match in _WARNING_TOKEN.finditer(cell if isinstance(cell, str) else ""):
        scope = (match[2] or "").split()
        phase = scope.pop(0) if scope and scope[0] in PHASES else ""
        message = f"The extraction gave the quality warning '{match[0]}'."
        notes.append(Note(match[1], message, "warning", phase, tuple(scope)))
    return tuple(notes)


def find_blocking_notes(
    notes: Iterable[Note], column_names: Collection[str], allow: Collection[str] = ()
) -> list[Note]:
    """Return the notes that invalidate at least one of the columns, except those whose code is in `allow`."""
    candidates = [note for note in notes if note.code in BLOCKING_CODES and note.code not in allow]
    scopes = set(filter(None, map(_get_column_scope, column_names))) if candidates else set()
    return [note for note in candidates if any(note.invalidates(*scope) for scope in scopes)]


@lru_cache(maxsize=20_000)
def _get_column_scope(name: str) -> tuple[str, str, bool] | None:
    """Return a feature's phase and region, and whether it depends on CT values."""
    column = parse_column(name)
    if column is None:
        return None
    is_known_class = column.feature_class in list_feature_class_names()
    uses_intensity = not is_known_class or get_feature_class(column.feature_class).uses_intensity
    return column.phase, column.region, uses_intensity


def check_protocol(
    model: "Model", protocol_label: str | None, allow: Collection[str] = ()
) -> tuple[str, ...]:
    """Raise `InputError` unless the features were extracted as the model's were.

    Parameters
    ----------
    protocol_label
        The features' `format_protocol_label`, or None if their protocol is unknown.

    Returns
    -------
    tuple of str
        A sentence if the protocol could not be verified.
    """
    if not model.feature_inputs:
        return ()
    expected = parse_protocol_label(model.protocol_label)
    actual = parse_protocol_label(protocol_label)
    if expected is None:
        return ("The model has no record of its protocol, so the features' settings were not verified.",)
    if actual is None and UNVERIFIED_PROTOCOL in allow:
        return ("The features have no record of their protocol, so their settings were not verified.",)
    if actual is None:
        raise InputError(
            f"The features have no provenance file and no '{PROTOCOL_COLUMN}' column, so they cannot be "
            f"verified against the model's protocol '{expected[0]}'",
            code=UNVERIFIED_PROTOCOL,
            remedy=(
                "restore either one, extract them again, or vouch for them with ",
                Parameter("allow", UNVERIFIED_PROTOCOL),
            ),
            parameter="features",
        )
    if actual[1] != expected[1]:
        raise InputError(
            f"The features were extracted with the protocol '{actual[0]}', whose settings differ from those "
            f"of the model's protocol '{expected[0]}'",
            code="protocol_mismatch",
            remedy="score the images instead, or extract the features with the model's own protocol",
            parameter="features",
            value=actual[0],
        )
    return ()


def match_input_columns(
    model: "Model", column_names: Collection[str], protocol: Protocol | None = None
) -> dict[str, str]:
    """Return the column that holds each input of `model`. Raise `InputError` for inputs without one.

    PyRadiomics' column names have no region. They match the same feature in the one region that was
    extracted with a PyRadiomics parameter file, and the reverse.

    Parameters
    ----------
    column_names
        The available features and clinical values.
    protocol
        The protocol of the features, if known.
    """
    matches = {
        model_input.name: model_input.name for model_input in model.inputs if model_input.name in column_names
    }
    unmatched_features = [feature for feature in model.feature_inputs if feature.name not in matches]
    regional_columns = _group_by_pyradiomics_name(column_names) if unmatched_features else {}
    for feature in unmatched_features:
        candidates = regional_columns.get(feature.name, [])
        is_from_parameter_file = protocol is not None and protocol.label is not None
        if (name := f"{_PYRADIOMICS_REGION}_{feature.name}") in column_names or (
            name := feature.name.removeprefix(f"{_PYRADIOMICS_REGION}_")
        ) in column_names:
            matches[feature.name] = name
        elif len(candidates) == 1 and is_from_parameter_file:
            matches[feature.name] = candidates[0]
        elif candidates:
            raise InputError(
                f"The model '{model.name}' needs {feature.name}, a PyRadiomics column, but the features have "
                f"{format_name_list(candidates, 3)}",
                code="missing_input",
                remedy="extract one region with the PyRadiomics parameter file of the model's training table",
                parameter="features",
            )
    _check_inputs_present(model, matches)
    return matches


def _group_by_pyradiomics_name(column_names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in column_names:
        if (column := parse_column(name)) and column.region:
            groups.setdefault(str(column._replace(phase="", region="")), []).append(name)
    return groups


def _check_inputs_present(model: "Model", input_names: Collection[str]) -> None:
    absent = [item for item in model.inputs if item.name not in input_names and not item.may_be_absent]
    if names := [model_input.name for model_input in absent if model_input.source == "feature"]:
        raise InputError(
            f"The model '{model.name}' needs the features {format_name_list(names, 12)}",
            code="missing_input",
            remedy="extract them with the model's protocol",
            parameter="features",
        )
    if names := [model_input.name for model_input in absent]:
        raise InputError(
            f"The model '{model.name}' needs the clinical values {format_name_list(names, 12)}",
            code="missing_input",
            remedy=("supply them with ", Parameter("clinical")),
            parameter="clinical",
        )
