"""A protocol: regions, preprocessing, features and perturbations. docs/protocols.md explains each setting.

The field names of these dataclasses are the documented keys of a protocol file, so they cannot be renamed.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, make_unknown_name_error
from ..roles import PHASES, ROLES, parse_region
from .catalogue import ClassInput, get_feature_class
from .class_options import IvhOptions, MapOptions, RifOptions
from .columns import FeatureColumn
from .filter_base import Filter
from .filters import OriginalFilter
from .perturbations import Perturbation, Spacing
from .schema import Between, parse_dataclass, to_json_data

FORMAT_VERSION = 1
MAX_GREY_LEVELS = 4096
MAX_COLUMNS = 100_000
#: The metadata of a `Protocol` field that changes no feature value. Every other field is in the fingerprint.
_NOT_IN_FINGERPRINT = {"in_fingerprint": False}

Interpolator = Literal[
    "bspline", "linear", "nearest", "gaussian", "label-gaussian",
    "hamming-sinc", "cosine-sinc", "welch-sinc", "lanczos-sinc", "blackman-sinc",
]  # fmt: skip
Aggregation = Literal["3d-average", "3d-merge", "2d-average", "2d-merge", "2.5d-average", "2.5d-merge"]


@dataclass(frozen=True)
class PreprocessingSettings:
    """The processing of the image and masks before filtering."""

    orientation: Literal["lps", "stored"] = "lps"
    align_phases: Literal["none", "rigid"] = "none"
    #: (x, y, z); 0 keeps the spacing of that axis.
    spacing_mm: Spacing | None = None
    grid: Literal["region", "pyradiomics", "ibsi"] = "region"
    interpolator: Interpolator = "bspline"
    mask_interpolator: Literal["nearest", "linear"] = "nearest"
    #: `stored` casts back to the file's pixel type, as PyRadiomics does.
    rounding: Literal["none", "nearest", "stored"] = "none"
    normalize: bool = False
    normalize_scale: Annotated[float, Between(1e-9, 1e9)] = 1.0
    normalize_clip_sd: Annotated[float, Between(1e-9, 1e9)] | None = None
    #: Crop to this margin around the region before filtering, as PyRadiomics' padDistance does.
    crop_voxels: Annotated[int, Between(0, 10_000)] | None = None
    resegment_min: float | None = None
    resegment_max: float | None = None
    #: The unit of the two limits: HU, fractions of the region's maximum, or standard deviations.
    resegment_mode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegment_sd: Annotated[float, Between(1e-9, 1e9)] | None = None
    resegment_shape: bool = False
    minimum_dimensions: Annotated[int, Between(0, 3)] = 0
    minimum_voxels: int = 1

    def __post_init__(self) -> None:
        if self.grid != "pyradiomics" and self.interpolator not in ("bspline", "linear", "nearest"):
            raise InputError(
                f"The interpolator '{self.interpolator}' requires the grid 'pyradiomics'",
                code="conflicting_settings",
                remedy="change 'interpolator' or 'grid'",
                value=self.interpolator,
            )


@dataclass(frozen=True)
class TextureSettings:
    """Discretisation, and the construction of texture matrices. `bin_count`, if set, replaces `bin_width`."""

    bin_width: Annotated[float, Between(1e-12, 1e12)] = 25.0
    bin_count: Annotated[int, Between(1, MAX_GREY_LEVELS)] | None = None
    bin_origin: Literal["multiple", "minimum"] | float = "multiple"
    aggregation: Aggregation = "3d-average"
    slice_axis: Annotated[int, Between(0, 2)] = 0
    distances: tuple[Annotated[int, Between(1, 10)], ...] = (1,)
    weighting: Literal["manhattan", "euclidean", "infinity"] | None = None
    symmetric: bool = True
    dependence_tolerance: Annotated[int, Between(0, MAX_GREY_LEVELS)] = 0
    energy_shift: float = 0.0
    #: The covariance estimator for the principal axes of shape.
    covariance: Literal["population", "sample"] = "population"
    #: `pyradiomics` substitutes PyRadiomics' fallback values for undefined features.
    undefined: Literal["empty", "pyradiomics"] = "empty"

    def __post_init__(self) -> None:
        if not self.distances:
            raise InputError(
                "The setting 'distances' is empty",
                code="invalid_value",
                remedy="give at least one distance, such as [1]",
            )
        if self.slice_axis and self.is_slice_wise:
            raise InputError(
                f"The aggregation '{self.aggregation}' works on axial slices only",
                code="conflicting_settings",
                remedy="remove 'slice_axis', or use 2.5D aggregation",
                value=self.slice_axis,
            )

    @property
    def is_slice_wise(self) -> bool:
        """Whether each slice has its own matrices."""
        return self.aggregation in ("2d-average", "2d-merge")

    @property
    def merges_directions(self) -> bool:
        """Whether the matrices of all directions are summed before features are computed."""
        return self.weighting is not None or self.aggregation.endswith("merge")

    @property
    def flat_axis(self) -> int | None:
        """The array axis along which voxels are never neighbours, or None in 3D."""
        return None if self.aggregation in ("3d-average", "3d-merge") else self.slice_axis


@dataclass(frozen=True)
class FeatureSet:
    """Feature classes to compute on each filtered image of each region. An empty list means the defaults."""

    regions: tuple[str, ...]
    classes: dict[str, tuple[str, ...]]
    filters: tuple[Filter, ...] = (OriginalFilter(),)
    #: Replaces the protocol's `texture` table for this set.
    texture: TextureSettings | None = None
    #: Limits this set to some of the protocol's phases.
    phases: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for region in self.regions:
            parse_region(region)
        for class_name, features in self.classes.items():
            valid_features = get_feature_class(class_name).features
            for feature in features:
                if feature not in valid_features:
                    raise make_unknown_name_error(f"{class_name} feature", feature, valid_features)

    @cached_property
    def selected_features(self) -> dict[str, tuple[str, ...]]:
        """The features of each class, with an empty list replaced by the class's defaults."""
        selected_features = {}
        for class_name, features in self.classes.items():
            definitions = get_feature_class(class_name).features
            defaults = tuple(name for name, definition in definitions.items() if definition.default)
            selected_features[class_name] = features or defaults
        return selected_features

    def get_classes_by_input(self, *inputs: ClassInput) -> list[str]:
        """List the classes whose `FeatureClass.input` is one of `inputs`."""
        return [name for name in self.classes if get_feature_class(name).input in inputs]

    def list_columns(self, phase: str, region: str) -> Iterator[FeatureColumn]:
        """Yield a region's columns: first those of no filtered image, then image by image."""
        groups = [("original", name) for name in self.get_classes_by_input("mask", "prepared", "outlines")]
        image_names = [name for settings in self.filters for name in settings.get_image_names()]
        groups += [(image, name) for image in image_names for name in self.get_classes_by_input("image")]
        for image_name, class_name in groups:
            for feature in self.selected_features[class_name]:
                yield FeatureColumn(phase, region, image_name, class_name, feature)


@dataclass(frozen=True)
class PaperAcquisition:
    """The range of voxel sizes in the protocol's paper, for quality notes."""

    pixel_mm: tuple[float, float] | None = None
    slice_mm: tuple[float, float] | None = None


@dataclass(frozen=True)
class Protocol:
    """Every setting that determines a case's feature values, and the perturbations of a stability analysis.

    Get one from `load_protocol` or `Protocol.from_dict`. The attributes are the settings of a protocol file,
    which the manual's page on protocols describes.

    Examples
    --------
    >>> protocol = pr.load_protocol("whole-pancreas")
    >>> protocol.texture.bin_width, len(protocol.columns)
    (25.0, 924)
    """

    features: tuple[FeatureSet, ...]
    format_version: int = field(default=FORMAT_VERSION, metadata=_NOT_IN_FINGERPRINT)
    name: str = field(default="custom", metadata=_NOT_IN_FINGERPRINT)
    title: str = field(default="", metadata=_NOT_IN_FINGERPRINT)
    description: str = field(default="", metadata=_NOT_IN_FINGERPRINT)
    source: str = field(default="", metadata=_NOT_IN_FINGERPRINT)
    phases: tuple[str, ...] = ()
    required_roles: tuple[str, ...] = field(default=(), metadata=_NOT_IN_FINGERPRINT)
    #: Whether the region `lesion` of a case with several lesions is the largest one, or their union.
    lesions: Literal["largest", "union"] = "largest"
    #: Set by a PyRadiomics parameter file: the label, and its channel, that takes the role `roi` when the
    #: user assigns no role. Regions that are not segmented then have no columns.
    label: int | None = field(default=None, metadata=_NOT_IN_FINGERPRINT)
    label_channel: Annotated[int, Between(0, 10_000)] = field(default=0, metadata=_NOT_IN_FINGERPRINT)
    paper_acquisition: PaperAcquisition = field(default=PaperAcquisition(), metadata=_NOT_IN_FINGERPRINT)
    preprocessing: PreprocessingSettings = field(default=PreprocessingSettings())
    texture: TextureSettings = field(default=TextureSettings())
    rif: RifOptions = field(default=RifOptions())
    ivh: IvhOptions = field(default=IvhOptions())
    maps: MapOptions = field(default=MapOptions(), metadata=_NOT_IN_FINGERPRINT)
    perturbations: tuple[Perturbation, ...] = field(default=(), metadata=_NOT_IN_FINGERPRINT)

    def __post_init__(self) -> None:
        set_phases = [phase for feature_set in self.features for phase in feature_set.phases]
        for category, names, valid_names in (
            ("phase", self.phases, PHASES),
            ("role", self.required_roles, ROLES),
            ("phase", set_phases, self.phases or PHASES),
        ):
            for name in names:
                if name not in valid_names:
                    raise make_unknown_name_error(category, name, valid_names)
        if not self.columns:
            raise InputError(
                "The protocol has no features",
                code="missing_input",
                remedy="add regions and classes under [[features]]",
            )

    @classmethod
    def from_dict(cls, data: object) -> "Protocol":
        """Build a protocol from the content of a protocol file.

        Parameters
        ----------
        data : mapping
            The settings. Any that are omitted take their defaults.

        Returns
        -------
        Protocol

        Raises
        ------
        InputError
            If a setting is unknown or invalid, or the format version is newer than this release's.

        Examples
        --------
        >>> features = [{"regions": ["lesion"], "classes": {"firstorder": ["Mean"]}}]
        >>> list(pr.Protocol.from_dict({"features": features}).columns)
        ['lesion_original_firstorder_Mean']
        """
        if isinstance(data, Mapping):
            version = data.get("format_version")
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise InputError(
                    f"The protocol has format version {version}, from a newer release",
                    code="newer_format",
                    remedy="update PancreasRadiomics",
                    value=version,
                )
            if data.get("label") is not None:  # As in PyRadiomics, a label is measured whole.
                data = {"lesions": "union", **data}
        return parse_dataclass(cls, data)

    def to_dict(self) -> dict[str, Any]:
        """Return every setting, defaults included, as JSON data that `from_dict` accepts.

        Examples
        --------
        >>> pr.load_protocol("whole-pancreas").to_dict()["phases"]
        ['venous']
        """
        return dict(to_json_data(self))

    @property
    def display_title(self) -> str:
        """The title, or the name if there is none."""
        return self.title or self.name

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the settings that determine the columns and their values.

        Settings at their default are omitted, so a setting added by a later release does not change it.
        """
        settings = to_json_data(self, include_defaults=False)
        for setting in fields(self):
            if not setting.metadata.get("in_fingerprint", True):
                settings.pop(setting.name, None)
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()

    @property
    def phase_keys(self) -> tuple[str, ...]:
        """The phases as they appear in columns: only "" unless there are several."""
        return self.phases if len(self.phases) > 1 else ("",)

    def group_sets_by_region(self, phase: str) -> dict[str, list[FeatureSet]]:
        """Group the feature sets that apply to the phase key `phase` by region."""
        groups: dict[str, list[FeatureSet]] = {}
        for feature_set in self.features:
            if not phase or not feature_set.phases or phase in feature_set.phases:
                for region in feature_set.regions:
                    groups.setdefault(region, []).append(feature_set)
        return groups

    def get_texture(self, feature_set: FeatureSet) -> TextureSettings:
        """Return the texture settings that apply to `feature_set`."""
        return feature_set.texture or self.texture

    @cached_property
    def columns(self) -> dict[str, FeatureColumn]:
        """Every feature column by name, in table order."""
        columns: dict[str, FeatureColumn] = {}
        for column in self._iter_columns():
            if columns.setdefault(str(column), column) is not column:
                raise InputError(
                    f"The protocol lists {column} twice",
                    code="duplicate_column",
                    remedy="remove one of them",
                    value=str(column),
                )
            if len(columns) > MAX_COLUMNS:
                raise InputError(
                    f"The protocol has more than {MAX_COLUMNS:,} features",
                    code="limit_exceeded",
                    remedy="split it into several protocols",
                )
        return columns

    def _iter_columns(self) -> Iterator[FeatureColumn]:
        for phase in self.phase_keys:
            for region, feature_sets in self.group_sets_by_region(phase).items():
                for feature_set in feature_sets:
                    yield from feature_set.list_columns(phase, region)

    @cached_property
    def column_groups(self) -> dict[tuple[str, str, str, str], dict[str, str]]:
        """For each (phase, region, image, class), the column name of each feature."""
        groups: dict[tuple[str, str, str, str], dict[str, str]] = {}
        for name, column in self.columns.items():
            groups.setdefault(column[:4], {})[column.name] = name
        return groups

    @cached_property
    def regions(self) -> tuple[str, ...]:
        """The names of the measured regions."""
        names = (region for feature_set in self.features for region in feature_set.regions)
        return tuple(dict.fromkeys(names))

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        """The names of the computed feature classes."""
        return tuple(dict.fromkeys(name for feature_set in self.features for name in feature_set.classes))

    @cached_property
    def filters(self) -> tuple[Filter, ...]:
        """The distinct filters of all feature sets."""
        filters = (settings for feature_set in self.features for settings in feature_set.filters)
        return tuple(dict.fromkeys(filters))

    @cached_property
    def requires_image(self) -> bool:
        """Whether any feature depends on the image's values."""
        return any(get_feature_class(name).uses_intensity for name in self.class_names)

    @cached_property
    def requires_full_image(self) -> bool:
        """Whether any setting depends on voxels beyond `get_margin_voxels`."""
        return (
            any(settings.requires_full_image for settings in self.filters)
            or self.preprocessing.normalize
            or self.preprocessing.grid == "pyradiomics"
            or bool(self.preprocessing.crop_voxels)
        )

    @cached_property
    def max_rim_mm(self) -> float:
        """The farthest that any region extends outside its segments."""
        return max(0.0, *(parse_region(region).rim_mm for region in self.regions))

    def get_margin_voxels(self, spacing_mm: Sequence[float] | NDArray[np.float64]) -> NDArray[np.int64]:
        """Return how far outside a region the filters and features read, along each array axis."""
        spacing_mm = tuple(spacing_mm)
        filter_margins = [settings.get_margin_voxels(spacing_mm) for settings in self.filters]
        feature_classes = [get_feature_class(name) for name in self.class_names]
        class_margin = max(feature_class.reach_voxels for feature_class in feature_classes)
        class_margin_mm = max(feature_class.margin_mm for feature_class in feature_classes)
        margins = []
        for axis, step in enumerate(spacing_mm):
            filter_margin = max((margin[axis] for margin in filter_margins), default=0)
            margins.append(max(filter_margin + 1, class_margin, int(class_margin_mm / step)))
        return np.array(margins)
