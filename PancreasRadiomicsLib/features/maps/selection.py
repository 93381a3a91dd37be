"""Resolve the names of the maps and filtered images that a user requests."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from itertools import product
from typing import NamedTuple

from ...errors import InputError, make_unknown_name_error
from ...protocol.catalogue import get_feature_class, get_feature_definition, list_feature_class_names
from ...protocol.columns import FeatureColumn, parse_column
from ...protocol.filter_base import Filter
from ...protocol.settings import FeatureSet, Protocol, TextureSettings

#: The classes that are mapped by default, and that a bare name such as `Contrast` means if they have it.
_PRIMARY_CLASSES = ("firstorder", "glcm")


class MapSource(NamedTuple):
    """The filter that produces a map's image, and the settings of its grey levels."""

    filter: Filter
    texture: TextureSettings


#: One map. With an empty class and name, it is the filtered image itself.
type MapRequest = tuple[FeatureColumn, MapSource]
#: A column without its feature: (phase, region, image, class).
type _ColumnGroup = tuple[str, str, str, str]


def select_maps(protocol: Protocol, names: Sequence[str] | None) -> list[list[MapRequest]]:
    """Return the maps that each name stands for or, with no names, one list of the default maps."""
    if not protocol.requires_image:
        raise InputError(
            f"The protocol '{protocol.name}' does not use the CT, so it has no maps",
            code="unsupported_feature",
            remedy="choose another protocol",
            parameter="protocol",
            value=protocol.name,
        )
    sources = _list_sources(protocol)
    if names:
        selections = [_resolve_name(name, sources, protocol) for name in names]
    else:
        selections = [_list_default_columns(sources, protocol)]
    return [[(column, sources[column[:4]]) for column in columns] for columns in selections]


@cache
def list_mappable_classes() -> tuple[str, ...]:
    """List the feature classes that have maps."""
    names = [name for name in list_feature_class_names() if get_feature_class(name).map_function]
    return tuple(sorted(names, key=lambda name: name not in _PRIMARY_CLASSES))


def _list_sources(protocol: Protocol) -> dict[_ColumnGroup, MapSource]:
    """Find the source of every possible map of each region's images, including the original image."""
    all_classes = ("", *list_mappable_classes())
    sources: dict[_ColumnGroup, MapSource] = {}
    for phase in protocol.phase_keys:
        for region, feature_sets in protocol.group_sets_by_region(phase).items():
            # Where several sets have an image, the grey levels are those of the set that lists the class.
            candidates = [
                (feature_set, tuple(name for name in all_classes if name in feature_set.classes))
                for feature_set in feature_sets
            ]
            candidates += [
                (feature_set, all_classes) for feature_set in (*feature_sets, FeatureSet((region,), {}))
            ]
            for feature_set, class_names in candidates:
                for settings in feature_set.filters:
                    source = MapSource(settings, protocol.get_texture(feature_set))
                    for image_name, class_name in product(settings.get_image_names(), class_names):
                        sources.setdefault((phase, region, image_name, class_name), source)
    return sources


def _iter_columns(groups: Iterable[_ColumnGroup]) -> Iterator[FeatureColumn]:
    for group in groups:
        for feature in get_feature_class(group[3]).features if group[3] else [""]:
            yield FeatureColumn(*group, feature)


def _list_short_names(column: FeatureColumn) -> list[str]:
    if not column.feature_class:
        return [column.image]
    return [f"{column.feature_class}_{column.name}", column.name] if column.image == "original" else []


def _list_default_columns(groups: Iterable[_ColumnGroup], protocol: Protocol) -> list[FeatureColumn]:
    """Return the protocol's own columns of the original image or, if it has none, the usual ones.

    Only the primary classes count, except in a PyRadiomics parameter file: PyRadiomics maps all it lists.
    """
    groups = [group for group in groups if group[2] == "original"]
    primary_groups = [group for group in groups if group[3] in _PRIMARY_CLASSES]
    own_groups = (
        group
        for group in (primary_groups if protocol.label is None else groups)
        if group in protocol.column_groups
    )
    return [column for column in _iter_columns(own_groups) if str(column) in protocol.columns] or [
        column
        for column in _iter_columns(primary_groups)
        if get_feature_class(column.feature_class).features[column.name].default and column.name != "MCC"
    ]


def _resolve_name(name: str, groups: Collection[_ColumnGroup], protocol: Protocol) -> list[FeatureColumn]:
    full_column = parse_column(name)
    if (
        full_column
        and not full_column.is_delta
        and full_column[:4] in groups
        and get_feature_definition(name)
    ):
        return [full_column]
    feature = name.rpartition("_")[2]
    candidates = [
        FeatureColumn(*group, feature if group[3] else "")
        for group in groups
        if not group[3] or feature in get_feature_class(group[3]).features
    ]
    columns = [column for column in candidates if name == str(column) or name in _list_short_names(column)]
    if not columns:
        raise _make_name_error(name, list(_iter_columns(groups)), protocol)
    class_names = dict.fromkeys(column.feature_class for column in columns)
    for preferred_classes in (class_names, _PRIMARY_CLASSES, protocol.class_names):
        matches = [column for column in columns if column.feature_class in preferred_classes]
        if len({column.feature_class for column in matches}) == 1:
            return matches
    raise InputError(
        f"Several classes have a feature named {name}",
        code="ambiguous_name",
        remedy=f"use one of {', '.join(f'{class_name}_{name}' for class_name in class_names)}",
        parameter="features",
        value=name,
    )


def _make_name_error(name: str, valid_columns: Sequence[FeatureColumn], protocol: Protocol) -> InputError:
    column = parse_column(name)
    if column is not None and name in protocol.columns:
        return InputError(
            f"The class '{column.feature_class}' of {name} has no maps",
            code="unsupported_feature",
            remedy=f"choose a feature of {', '.join(list_mappable_classes())}",
            parameter="features",
            value=name,
        )
    suggestions = get_close_matches(name, map(str, valid_columns), n=1) if name.count("_") > 1 else []
    short_names = [short_name for column in valid_columns for short_name in _list_short_names(column)]
    suggestions = suggestions or get_close_matches(name, short_names, n=1)
    examples = ["firstorder_Entropy", "glcm_Contrast", "the other names in the feature reference"]
    return make_unknown_name_error("feature to map", name, suggestions or examples, "features")
