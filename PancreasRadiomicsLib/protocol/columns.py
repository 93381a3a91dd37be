"""The names of feature columns."""

import re
from functools import cache
from typing import NamedTuple

from ..roles import PHASES, REGIONS
from .filter_base import Filter
from .filters import get_filter_classes

DELTA_PREFIX = "delta"


class FeatureColumn(NamedTuple):
    """The parts of a feature column's name. PyRadiomics' own columns have no phase and no region."""

    phase: str
    region: str
    image: str
    feature_class: str
    name: str
    #: Whether the column is the feature's change per year between two visits.
    is_delta: bool = False

    def __str__(self) -> str:
        return "_".join(filter(None, (DELTA_PREFIX * self.is_delta, *self[:5])))


def parse_column(name: str) -> FeatureColumn | None:
    """Split `[delta_][<phase>_][<region>_]<image>_<class>_<name>`. Return None for any other name."""
    match = _compile_column_pattern().fullmatch(name)
    if match is None:
        return None
    delta, phase, region, image, feature_class, feature = match.groups("")
    return FeatureColumn(phase, region, image, feature_class, feature, bool(delta))


@cache
def get_image_prefixes() -> dict[str, type[Filter]]:
    """Map each prefix of an image name to its filter class, with the longest prefix first."""
    filter_classes = get_filter_classes().values()
    classes_by_prefix = {prefix: cls for cls in filter_classes for prefix in cls.image_prefixes}
    return dict(sorted(classes_by_prefix.items(), key=lambda item: -len(item[0])))


@cache
def _compile_column_pattern() -> re.Pattern[str]:
    phases = "|".join(PHASES)
    regions = "|".join(REGIONS)
    images = "|".join(map(re.escape, get_image_prefixes()))
    return re.compile(
        rf"(?:({DELTA_PREFIX})_)?(?:({phases})_)?(?:((?:{regions})(?:-[^_]+)?)_)?"
        rf"((?:{images})[^_]*)_([a-z][a-zA-Z0-9]*)_([^_]+)"
    )
