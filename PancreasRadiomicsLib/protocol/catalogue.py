"""The registry of feature classes: one file `features/definitions/<class>.toml` for each.

Protocol validation, titles and the reference page read it without importing the engine.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from ..errors import make_unknown_name_error
from .columns import parse_column
from .schema import parse_dataclass

DEFINITIONS_DIRECTORY = Path(__file__).resolve().parents[1] / "features" / "definitions"

ClassInput = Literal["image", "mask", "prepared", "outlines"]


@dataclass(frozen=True)
class FeatureDefinition:
    """One feature.

    Attributes
    ----------
    title
        The name in words. By default, the feature's identifier split at its capital letters.
    unit
        The unit on the unfiltered CT, such as "mm^3". Empty for a dimensionless feature.
    ibsi
        The IBSI identifier.
    default
        False if the feature is computed only when a protocol names it.
    duplicate_of
        Another feature of the class that has the same value by definition.
    """

    formula: str
    title: str = ""
    unit: str = ""
    ibsi: str = ""
    default: bool = True
    duplicate_of: str = ""


@dataclass(frozen=True)
class FeatureClass:
    """One class of features.

    Attributes
    ----------
    function
        `module:name`, relative to the package `features`. It returns `FeatureValues`.
    input
        The function's arguments. `image`: a `RegionSample` of each filtered image. `mask`: one
        `RegionSample`, after resampling, with no image. `prepared`: the unfiltered `PreparedRegion`.
        `outlines`: the `CasePhase`, not resampled, and the region's name, even if the region is empty.
    map_function
        `module:name` of the function that computes the class in a window around each voxel, if there is one.
    abbreviation
        Added to the titles of features whose names also occur in other classes, such as "GLCM".
    reach_voxels, margin_mm
        How far outside the region a `prepared` class reads the image. The larger applies.
    uses_levels
        The class depends on the discretisation, and on no voxel outside the region.
    reads_array
        False if an `image` class that does not use levels reads only `RegionSample.values`, and not `image`.
    choices
        The decisions that the source leaves open.
    """

    title: str
    source: str
    function: str
    features: dict[str, FeatureDefinition]
    input: ClassInput = "image"
    map_function: str = ""
    abbreviation: str = ""
    reach_voxels: int = 1
    margin_mm: float = 0.0
    uses_levels: bool = False
    reads_array: bool = True
    notation: str = ""
    choices: tuple[str, ...] = ()

    @property
    def uses_intensity(self) -> bool:
        """Whether the features depend on the image's values, and not on the mask alone."""
        return self.input in ("image", "prepared")

    @property
    def requires_array(self) -> bool:
        """Whether the class may read the image outside the region."""
        return self.uses_intensity and self.reads_array and not self.uses_levels


@cache
def list_feature_class_names() -> tuple[str, ...]:
    """List the registered feature classes in alphabetical order."""
    return tuple(sorted(path.stem for path in DEFINITIONS_DIRECTORY.glob("*.toml")))


@cache
def get_feature_class(name: str) -> FeatureClass:
    """Return the definition of the class `name`, or raise `InputError`."""
    if name not in list_feature_class_names():
        raise make_unknown_name_error("feature class", name, list_feature_class_names())
    text = (DEFINITIONS_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8")
    return parse_dataclass(FeatureClass, tomllib.loads(text))


def get_feature_definition(column_name: str) -> FeatureDefinition | None:
    """Return the definition of a column's feature, or None if the catalogue does not have it."""
    column = parse_column(column_name)
    if column is None or column.feature_class not in list_feature_class_names():
        return None
    return get_feature_class(column.feature_class).features.get(column.name)


def get_canonical_column(column_name: str) -> str:
    """Return one name for all columns that are equal by definition. Any other name is returned unchanged.

    Examples
    --------
    >>> get_canonical_column("lesion_original_lbp_L113")
    'lesion_original_lbp_L1'
    """
    column = parse_column(column_name)
    definition = get_feature_definition(column_name)
    if column is None or definition is None or not definition.duplicate_of:
        return column_name
    return str(column._replace(name=definition.duplicate_of))
