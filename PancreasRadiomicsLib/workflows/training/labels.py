"""From the values of a label column to classes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import InputError, Parameter, make_unknown_name_error
from ...modelling.scoring.card import normalize_category, strip_zero_decimals
from ...modelling.scoring.predictors import Array
from ...modelling.serialization.model_file import Model

MAX_CLASSES = 10

#: One value of the label, or several.
type LabelValues = str | int | Sequence[str | int] | None

#: Two values decide the positive class only if one is in each set, or one negates a positive word.
_POSITIVE_TERMS = frozenset(
    {"yes", "positive", "high", "high risk", "high grade", "malignant", "cancer", "pdac", "case"}
)
_NEGATIVE_TERMS = frozenset(
    {"no", "-1", "negative", "low", "low risk", "low grade", "benign", "healthy", "normal", "control"}
)
_NEGATION_PREFIXES = ("non ", "non", "not ", "no ")


class EncodedLabels(NamedTuple):
    """The classes, with the positive one second; each row's class index; each class's label values."""

    classes: tuple[str, ...]
    y: Array
    class_values: dict[str, list[str]]

    @property
    def notes(self) -> list[str]:
        """A sentence for each class that merges several values."""
        return [
            f"'{name}' comprises {', '.join(values)}."
            for name, values in self.class_values.items()
            if len(values) > 1
        ]


def list_values(values: LabelValues) -> list[str]:
    """Convert an argument that takes one value or several to a list of text."""
    if values is None:
        return []
    return (
        [str(value) for value in values]
        if isinstance(values, Iterable) and not isinstance(values, str)
        else [str(values)]
    )


def unify_spellings(cells: Sequence[str | None]) -> list[str | None]:
    """Replace the spellings of one category, such as `M` and `male`, by the most frequent."""
    spellings: dict[str, str] = {}
    replacements: dict[str | None, str] = {}
    for cell, _ in Counter(filter(None, cells)).most_common():
        replacements[cell] = spellings.setdefault(normalize_category(cell), strip_zero_decimals(cell))
    return [replacements.get(cell) for cell in cells]


def encode_labels(labels: Sequence[str], label: str, positive: LabelValues) -> EncodedLabels:
    """Turn `labels` into classes. With `positive`, its values form one class and all others a second.

    Raises
    ------
    InputError
        With the code "positive_class_required", for two values that do not say which is positive.
    """
    values = _list_distinct_values(labels, label)
    if positive_values := resolve_values(positive, values, label, "positive"):
        return _split_values(labels, label, positive_values)
    if len(values) > 2:
        return _encode(labels, {value: [value] for value in values})
    for negative_value, positive_value in (values, values[::-1]):
        if _is_opposite(normalize_category(negative_value), normalize_category(positive_value)):
            return _split_values(labels, label, [positive_value])
    raise InputError(
        f"The values '{values[0]}' and '{values[1]}' of '{label}' do not say which class is to be detected",
        code="positive_class_required",
        remedy=("name it with ", Parameter("positive", values[0]), " or ", Parameter("positive", values[1])),
        parameter="positive",
    )


def match_model_classes(
    labels: Sequence[str],
    label: str,
    positive: LabelValues,
    model: Model,
    class_values: Mapping[str, list[str]],
) -> EncodedLabels:
    """Turn `labels` into the classes of `model`, whose training values are `class_values`."""
    values = _list_distinct_values(labels, label)
    class_indices = index_class_values(model.classes, class_values)
    positive_values = resolve_values(positive, values, label, "positive")
    if positive_values and len(model.classes) > 2:
        raise InputError(
            f"The model has {len(model.classes)} classes, so none is the positive one",
            code="unsupported_option",
            remedy=("leave out ", Parameter("positive")),
            parameter="positive",
        )
    if reversed_values := [
        value for value in positive_values if class_indices.get(normalize_category(value)) == 0
    ]:
        raise InputError(
            (
                Parameter("positive"),
                f" names the label's value for the model's positive class, which is {model.positive}, but "
                f"'{reversed_values[0]}' is its other class",
            ),
            code="positive_class_reversed",
            remedy="leave it out",
            parameter="positive",
            value=reversed_values[0],
        )
    indices = {value: class_indices.get(normalize_category(value)) for value in values}
    # A version-1 model does not record the values that its class "not X" comprises.
    is_one_against_rest = not class_values and model.classes[:1] == (f"not {model.positive}",)
    if positive_values:
        indices = {value: int(value in positive_values or index == 1) for value, index in indices.items()}
    elif is_one_against_rest and 1 in indices.values():
        indices = {value: index or 0 for value, index in indices.items()}
    if unknown_values := [value for value, index in indices.items() if index is None]:
        remedy = ("say with ", Parameter("positive"), f" which values mean {model.positive}")
        raise InputError(
            f"The value '{unknown_values[0]}' of '{label}' is not among the model's classes "
            f"({', '.join(model.classes)})",
            code="unknown_class",
            remedy=remedy if model.positive else "rename it",
            parameter="label",
            value=unknown_values[0],
        )
    if len(set(indices.values())) < 2:
        raise _make_single_class_error(label, model.classes[indices[values[0]] or 0])
    groups = {
        name: [value for value in values if indices[value] == index]
        for index, name in enumerate(model.classes)
    }
    return _encode(labels, groups)


def index_class_values(classes: Sequence[str], class_values: Mapping[str, list[str]]) -> dict[str, int]:
    """Map the normalised name of each class, and each value that it comprises, to the class's index."""
    return {
        normalize_category(value): index
        for index, name in enumerate(classes)
        for value in (name, *class_values.get(name, ()))
    }


def resolve_values(requested: LabelValues, values: Sequence[str], column: str, parameter: str) -> list[str]:
    """Return the spelling among `values` of each of `requested`, or raise `InputError`."""
    spellings = {normalize_category(value): value for value in values}
    for value in list_values(requested):
        if normalize_category(value) not in spellings:
            raise make_unknown_name_error(f"value of '{column}'", value, values, parameter)
    return sorted({spellings[normalize_category(value)] for value in list_values(requested)})


def _list_distinct_values(labels: Sequence[str], label: str) -> list[str]:
    values = sorted(set(labels))
    if len(values) < 2:
        raise _make_single_class_error(label, values[0])
    if len(values) > MAX_CLASSES:
        raise InputError(
            f"The label '{label}' has {len(values)} different values, above the limit of {MAX_CLASSES} "
            "classes",
            code="limit_exceeded",
            remedy="name a column of diagnoses or groups",
            parameter="label",
            value=label,
        )
    return values


def _make_single_class_error(label: str, class_name: str) -> InputError:
    return InputError(
        f"The label '{label}' has one class only, '{class_name}'",
        code="single_class",
        remedy="add cases of another",
        parameter="label",
        value=label,
    )


def _is_opposite(negative: str, positive: str) -> bool:
    is_negation = any(negative == prefix + positive for prefix in _NEGATION_PREFIXES)
    return positive in _POSITIVE_TERMS and (negative in _NEGATIVE_TERMS or is_negation)


def _split_values(labels: Sequence[str], label: str, positive_values: list[str]) -> EncodedLabels:
    negative_values = sorted(set(labels) - set(positive_values))
    positive_name = " or ".join(positive_values)
    if not negative_values:
        raise _make_single_class_error(label, positive_name)
    negative_name = negative_values[0] if len(negative_values) == 1 else f"not {positive_name}"
    return _encode(labels, {negative_name: negative_values, positive_name: positive_values})


def _encode(labels: Sequence[str], class_values: dict[str, list[str]]) -> EncodedLabels:
    indices = {value: index for index, values in enumerate(class_values.values()) for value in values}
    return EncodedLabels(tuple(class_values), np.array([indices[value] for value in labels]), class_values)
