"""Feature columns in words, for the panel and reports."""

import re
from dataclasses import dataclass
from functools import lru_cache

from .catalogue import get_feature_class, get_feature_definition
from .columns import FeatureColumn, get_image_prefixes, parse_column

_PHASE_TITLES = {"noncontrast": "non-contrast"}
_REGION_TITLES = {"duct": "main duct", "roi": "region of interest"}
_PROPER_NAMES = (
    "Fourier",
    "Gabor",
    "Geary",
    "Laplacian",
    "Laws",
    "Moran",
    "Renyi",
    "Simoncelli",
    "Tsallis",
    "Vallieres",
)
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z])")
_SPELLINGS = {"gray": "grey", "normalized": "normalised", "renyi": "Renyi", "tsallis": "Tsallis"}


@dataclass(frozen=True)
class ColumnDescription:
    """A feature column in words.

    Attributes
    ----------
    title
        The full title, with the region, the phase and the filter: "Lesion: mean attenuation".
    feature_title
        The feature alone, with its class where several classes share the name: "GLCM contrast".
    class_title, region_title, image_title
        The other parts. `region_title` includes the phase, and is empty for a PyRadiomics column.
        `image_title` is empty for the unfiltered image.
    unit
        Such as "mm³". Empty for a dimensionless feature, and for an intensity on a filtered image.
    formula, ibsi
        As in the feature reference.
    has_map
        Whether `feature_maps` can compute the column in a window around each voxel.
    uses_intensity
        Whether the value depends on the image, and not on the mask alone.
    """

    title: str
    feature_title: str
    class_title: str
    region_title: str
    image_title: str
    unit: str
    formula: str
    ibsi: str
    has_map: bool
    uses_intensity: bool


@lru_cache(maxsize=8192)
def describe_column(column_name: str) -> ColumnDescription | None:
    """Describe a feature column in words. Return None if the name is not a feature of the catalogue.

    Examples
    --------
    >>> describe_column("gland_wavelet-HLL_glcm_Idn").title
    'Gland: GLCM inverse difference normalised (wavelet HLL)'
    >>> describe_column("lesion_original_shape_MeshVolume").unit
    'mm³'
    """
    column = parse_column(column_name)
    definition = get_feature_definition(column_name)
    if column is None or definition is None:
        return None
    feature_class = get_feature_class(column.feature_class)
    feature_title = get_feature_title(column.feature_class, column.name)
    if column.image != "original":
        feature_title = feature_title.replace("attenuation", "intensity").replace("Attenuation", "Intensity")
    if feature_class.abbreviation:
        feature_title = f"{feature_class.abbreviation} {_decapitalise(feature_title)}"
    if column.is_delta:
        feature_title = f"Change per year of {_decapitalise(feature_title)}"
    region_title = get_region_title(column.region, column.phase)
    image_title = "" if column.image == "original" else get_image_title(column.image)
    title = f"{region_title}: {_decapitalise(feature_title)}" if region_title else feature_title
    return ColumnDescription(
        title=f"{title} ({_decapitalise(image_title)})" if image_title else title,
        feature_title=feature_title,
        class_title=feature_class.title,
        region_title=region_title,
        image_title=image_title,
        unit=_format_unit(definition.unit, column),
        formula=definition.formula,
        ibsi=definition.ibsi,
        has_map=bool(feature_class.map_function) and not column.is_delta,
        uses_intensity=feature_class.uses_intensity,
    )


def get_column_title(column_name: str) -> str:
    """Return the full title of a feature column, or `column_name` itself for any other column."""
    description = describe_column(column_name)
    return column_name if description is None else description.title


def get_feature_title(class_name: str, feature: str) -> str:
    """Return a feature's title within its class, such as "Run length non-uniformity"."""
    if title := get_feature_class(class_name).features[feature].title:
        return title
    tokens = [token if token.isupper() else token.lower() for token in _WORD_BOUNDARY.split(feature)]
    return _capitalise(" ".join(_SPELLINGS.get(token, token) for token in tokens).replace("non ", "non-"))


def get_region_title(region: str, phase: str = "") -> str:
    """Return the title of a region, such as "Lesion rim 5 mm, arterial phase"."""
    base_region, *modifiers = region.split("-")
    tokens = [_REGION_TITLES.get(base_region, base_region.replace("_", " "))]
    tokens += [re.sub(r"(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)", " ", modifier) for modifier in modifiers]
    parts = [" ".join(tokens), phase and f"{_PHASE_TITLES.get(phase, phase)} phase"]
    return _capitalise(", ".join(filter(None, parts)))


def get_image_title(image_name: str) -> str:
    """Return the title of a filtered image, such as "Laplacian of Gaussian sigma 1.0 mm 3D"."""
    for prefix, filter_class in get_image_prefixes().items():
        if image_name.startswith(prefix):
            details = image_name if len(filter_class.image_prefixes) > 1 else image_name.removeprefix(prefix)
            details = re.sub(r"(?<=\d)-(?=\d+(?:-|$))", ".", details).replace("-", " ")
            return " ".join([filter_class.title, *details.split()])
    return image_name


def _format_unit(unit: str, column: FeatureColumn) -> str:
    if column.image != "original" and "HU" in unit:
        unit = ""
    unit = unit.replace("^2", "²").replace("^3", "³")
    return f"{unit or '1'}/year" if column.is_delta else unit


def _capitalise(text: str) -> str:
    return text[:1].upper() + text[1:]


def _decapitalise(text: str) -> str:
    """Lower the first letter, except in an abbreviation or a person's name."""
    first_token = re.split(r"[ '-]", text)[0]
    return (
        text if first_token in _PROPER_NAMES or not first_token[1:].islower() else text[:1].lower() + text[1:]
    )
