"""Convert between JSON data and frozen dataclasses, validating against the type annotations.

Slicer bundles no validation library, and protocols must load in Slicer's own process.

A field may be annotated with a union of dataclasses, or with a base dataclass whose `type` field has no
default and whose subclasses give it one. In both cases the `type` key of the data selects the dataclass.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

from ..errors import InputError, make_unknown_name_error

MAX_LIST_LENGTH = 1000
#: A run-time type annotation. The typing module has no static type for these.
type Annotation = Any

_SCALAR_DESCRIPTIONS = {float: "a number", int: "a whole number", str: "text", bool: "true or false"}
_CONTAINER_DESCRIPTIONS = {list: "a list", dict: "a table", NoneType: "nothing"}
#: JSON can encode half of a surrogate pair, which UTF-8 cannot.
_SURROGATE_PATTERN = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class Between:
    """An inclusive range for use in `Annotated`. With `or_zero`, 0 is valid too."""

    low: float
    high: float
    or_zero: bool = False


def parse_dataclass[T](
    dataclass_type: type[T], data: object, key_path: str = "", key_aliases: Mapping[str, str] | None = None
) -> T:
    """Build an instance of `dataclass_type` from JSON data.

    Parameters
    ----------
    dataclass_type
        The dataclass, whose field names are the keys.
    data
        A mapping from a JSON, TOML or YAML parser.
    key_path
        The dotted path of `data` in its file, for error messages.
    key_aliases
        The name that error messages use for a key, if `data` was translated from another format.

    Raises
    ------
    InputError
        If a key is unknown or missing, or a value does not match its annotation.
    """
    return _Parser(key_aliases or {}).parse_dataclass(dataclass_type, data, key_path)


def to_json_data(value: object, *, include_defaults: bool = True) -> Any:
    """Invert `parse_dataclass`. Without `include_defaults`, omit fields at their default, except `type`."""
    if is_dataclass(value):
        return {
            field.name: to_json_data(getattr(value, field.name), include_defaults=include_defaults)
            for field in fields(value)
            if include_defaults or field.name == "type" or getattr(value, field.name) != field.default
        }
    if isinstance(value, dict):
        return {key: to_json_data(item, include_defaults=include_defaults) for key, item in value.items()}
    if isinstance(value, tuple):
        return [to_json_data(item, include_defaults=include_defaults) for item in value]
    return value


def get_tagged_subclasses[T](base: type[T]) -> dict[str, type[T]]:
    """Map each `type` tag to the subclass of `base` that declares it as the field's default.

    If `base` has the class method `import_subclasses`, it is called first.
    """
    if import_subclasses := getattr(base, "import_subclasses", None):
        import_subclasses()
    subclasses = base.__subclasses__()
    for subclass in subclasses:
        subclasses.extend(subclass.__subclasses__())
    return {vars(subclass)["type"]: subclass for subclass in subclasses if "type" in vars(subclass)}


def _is_tagged_base(annotation: Annotation) -> bool:
    if not isinstance(annotation, type) or not is_dataclass(annotation):
        return False
    has_tag = any(field.name == "type" and field.default is MISSING for field in fields(annotation))
    return has_tag and (hasattr(annotation, "import_subclasses") or bool(annotation.__subclasses__()))


@cache
def _get_field_annotations(dataclass_type: Annotation) -> dict[str, Annotation]:
    annotations = get_type_hints(dataclass_type, include_extras=True)
    return {field.name: annotations[field.name] for field in fields(dataclass_type)}


@dataclass(frozen=True)
class _Parser:
    key_aliases: Mapping[str, str]

    def parse_dataclass(self, dataclass_type: Annotation, data: object, key_path: str) -> Any:
        if not isinstance(data, Mapping):
            raise self._make_value_error(key_path, "a table of settings", data)
        annotations = _get_field_annotations(dataclass_type)
        prefix = f"{key_path}." if key_path else ""
        for key in data:
            if key not in annotations:
                category = f"setting in [{key_path}]" if key_path else "setting"
                raise make_unknown_name_error(category, key, annotations)
        for field in fields(dataclass_type):
            if field.name not in data and field.default is MISSING and field.default_factory is MISSING:
                raise InputError(
                    f"The setting '{prefix}{field.name}' is missing", code="missing_input", remedy="add it"
                )
        arguments = {key: self._parse(annotations[key], item, prefix + key) for key, item in data.items()}
        return dataclass_type(**arguments)

    def _parse(self, annotation: Annotation, data: object, key_path: str) -> Any:
        if isinstance(annotation, TypeAliasType):
            annotation = annotation.__value__
        origin = get_origin(annotation)
        arguments = get_args(annotation)
        if origin is Annotated:
            return self._parse_bounded(arguments[0], arguments[1], data, key_path)
        if origin in (Union, UnionType):
            return self._parse_union(arguments, data, key_path)
        if origin is Literal:
            return self._parse_choice(arguments, data, key_path)
        if origin is tuple:
            return self._parse_tuple(arguments, data, key_path)
        if origin is dict:
            if not isinstance(data, Mapping):
                raise self._make_value_error(key_path, "a table", data)
            return {str(key): self._parse(arguments[1], data[key], f"{key_path}.{key}") for key in data}
        if _is_tagged_base(annotation):
            subclasses = get_tagged_subclasses(annotation)
            annotation = subclasses[self._parse_tag(tuple(subclasses), data, key_path)]
        if is_dataclass(annotation):
            return self.parse_dataclass(annotation, data, key_path)
        return self._parse_scalar(annotation, data, key_path)

    def _parse_bounded(self, annotation: Annotation, bounds: Between, data: object, key_path: str) -> float:
        value = self._parse(annotation, data, key_path)
        if not (bounds.low <= value <= bounds.high or (bounds.or_zero and value == 0)):
            expected = f"{'0, or ' * bounds.or_zero}between {bounds.low:g} and {bounds.high:g}"
            raise self._make_value_error(key_path, expected, data)
        return value

    def _parse_choice(self, choices: tuple[str, ...], data: object, key_path: str) -> str:
        if not isinstance(data, str):
            raise self._make_value_error(key_path, f"one of {', '.join(choices)}", data)
        if data not in choices:
            raise make_unknown_name_error(f"value for '{self._format_key(key_path)}'", data, choices)
        return data

    def _parse_tag(self, tags: tuple[str, ...], data: object, key_path: str) -> str:
        tag = data.get("type") if isinstance(data, Mapping) else None
        return self._parse_choice(tags, tag, f"{key_path}.type")

    def _parse_union(self, members: tuple[Annotation, ...], data: object, key_path: str) -> object:
        """Select among dataclasses by their `type` tag, and between text and numbers by the data's type."""
        if data is None and NoneType in members:
            return None
        members = tuple(member for member in members if member is not NoneType)
        if len(members) > 1 and all(map(is_dataclass, members)):
            members_by_tag = {member.type: member for member in members}
            tag = self._parse_tag(tuple(members_by_tag), data, key_path)
            return self.parse_dataclass(members_by_tag[tag], data, key_path)
        matches = [member for member in members if (get_origin(member) is Literal) == isinstance(data, str)]
        return self._parse((matches or members)[0], data, key_path)

    def _parse_tuple(self, annotations: tuple[Annotation, ...], data: object, key_path: str) -> object:
        """Parse a list. Where its length is variable, a single value stands for a list of one."""
        if annotations[-1] is Ellipsis:
            data = data if isinstance(data, list | tuple) else [data]
            if len(data) > MAX_LIST_LENGTH:
                raise InputError(
                    f"The setting '{self._format_key(key_path)}' has more than {MAX_LIST_LENGTH} entries",
                    code="limit_exceeded",
                    remedy="shorten it",
                    value=len(data),
                )
            annotations = annotations[:1] * len(data)
        if not isinstance(data, list | tuple) or len(data) != len(annotations):
            raise self._make_value_error(key_path, f"a list of {len(annotations)} values", data)
        return tuple(self._parse(annotations[index], item, key_path) for index, item in enumerate(data))

    def _parse_scalar(self, scalar_type: type, data: object, key_path: str) -> object:
        if isinstance(data, bool):
            is_valid = scalar_type is bool
        elif isinstance(data, int | float) and abs(data) < 1e300:
            is_valid = scalar_type is float or (scalar_type is int and data == math.floor(data))
        else:
            is_valid = scalar_type is str and isinstance(data, str) and not _SURROGATE_PATTERN.search(data)
        if not is_valid:
            raise self._make_value_error(key_path, _SCALAR_DESCRIPTIONS[scalar_type], data)
        return scalar_type(data)

    def _format_key(self, key_path: str) -> str:
        return self.key_aliases.get(key_path.rpartition(".")[2], key_path)

    def _make_value_error(self, key_path: str, expected: str, data: object) -> InputError:
        actual = _CONTAINER_DESCRIPTIONS.get(type(data)) or repr(data)[:40]
        subject = f"The setting '{self._format_key(key_path)}'" if key_path else "The content"
        return InputError(
            f"{subject} must be {expected}, not {actual}",
            code="invalid_value",
            remedy="correct it",
            value=actual,
        )
