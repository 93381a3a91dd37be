"""Translate PyRadiomics parameters into a protocol that reproduces PyRadiomics' values, and back."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from ..errors import InputError, make_unknown_name_error
from .filter_base import Filter
from .filters import GradientFilter, Lbp2dFilter, LogFilter, OriginalFilter, PointwiseFilter, WaveletFilter
from .schema import parse_dataclass
from .settings import Protocol, TextureSettings

SECTIONS = ("setting", "imageType", "featureClass", "voxelSetting")
SHAPE_CLASSES = ("shape", "shape2D")
CLASSES = (*SHAPE_CLASSES, "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm")
#: Nested aliases expand exponentially: a few dozen can describe more data than fits in memory.
MAX_ALIASES = 20
MAX_DEPTH = 20

type Settings = dict[str, object]

# Each of these tables maps PyRadiomics' key to the protocol's key for the same setting.
_TEXTURE_KEYS = {
    "binWidth": "bin_width",
    "binCount": "bin_count",
    "distances": "distances",
    "force2Ddimension": "slice_axis",
    "symmetricalGLCM": "symmetric",
    "gldm_a": "dependence_tolerance",
    "voxelArrayShift": "energy_shift",
}
_PREPROCESSING_KEYS = {
    "normalize": "normalize",
    "normalizeScale": "normalize_scale",
    "removeOutliers": "normalize_clip_sd",
    "resegmentMode": "resegment_mode",
    "resegmentShape": "resegment_shape",
    "minimumROIDimensions": "minimum_dimensions",
}
_MAP_KEYS = {"kernelRadius": "radius_voxels", "maskedKernel": "masked"}
_LBP_KEYS = {
    "lbp2DRadius": "radius",
    "lbp2DSamples": "samples",
    "lbp2DMethod": "method",
    "force2Ddimension": "slice_axis",
}
_IMAGE_TYPES: dict[str, tuple[type[Filter], dict[str, str]]] = {
    "Original": (OriginalFilter, {}),
    "LoG": (LogFilter, {"sigma": "sigma_mm"}),
    "Wavelet": (WaveletFilter, {"wavelet": "wavelet", "level": "levels", "start_level": "start_level"}),
    "Gradient": (GradientFilter, {"gradientUseSpacing": "per_mm"}),
    "LBP2D": (Lbp2dFilter, _LBP_KEYS),
    **dict.fromkeys(("Square", "SquareRoot", "Logarithm", "Exponential"), (PointwiseFilter, {})),
}
_SETTING_KEYS = {
    **_TEXTURE_KEYS,
    **_PREPROCESSING_KEYS,
    **{key: protocol_key for _, keys in _IMAGE_TYPES.values() for key, protocol_key in keys.items()},
    "padDistance": "crop_voxels",
    "weightingNorm": "weighting",
    "resampledPixelSpacing": "spacing_mm",
}
#: Masks are always mapped in patient space and provenance is always written, so these change no value.
_IGNORED_SETTINGS = (
    "geometryTolerance",
    "correctMask",
    "additionalInfo",
    "lbp3DLevels",
    "lbp3DIcosphereRadius",
    "lbp3DIcosphereSubdivision",
)
VALID_SETTINGS = (
    *_SETTING_KEYS, *_IGNORED_SETTINGS,
    "label", "label_channel", "force2D", "interpolator", "preCrop", "resegmentRange", "minimumROISize",
)  # fmt: skip
VALID_VOXEL_SETTINGS = (*_MAP_KEYS, "initValue", "voxelBatch")
#: In the order of SimpleITK's enumeration, which starts at 1.
_INTERPOLATORS = {
    "sitkNearestNeighbor": "nearest",
    "sitkLinear": "linear",
    "sitkBSpline": "bspline",
    "sitkGaussian": "gaussian",
    "sitkLabelGaussian": "label-gaussian",
    "sitkHammingWindowedSinc": "hamming-sinc",
    "sitkCosineWindowedSinc": "cosine-sinc",
    "sitkWelchWindowedSinc": "welch-sinc",
    "sitkLanczosWindowedSinc": "lanczos-sinc",
    "sitkBlackmanWindowedSinc": "blackman-sinc",
}
#: PyRadiomics accepts these names and returns no value for them.
_DEPRECATED_FEATURES = ("Dissimilarity", "Homogeneity1", "Homogeneity2", "SumVariance")
_REGIONS = ("roi", "gland", "lesion")


def parse_yaml(text: str) -> object:
    """Parse YAML as JSON-like data. Raise `ValueError` for bad syntax, `RecursionError` for deep nesting."""
    import yaml

    try:
        alias_count = 0
        depth = 0
        for event in yaml.parse(text):
            alias_count += isinstance(event, yaml.AliasEvent)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if alias_count > MAX_ALIASES:
                raise InputError(
                    f"The file has more than {MAX_ALIASES} aliases",
                    code="limit_exceeded",
                    remedy="write the settings out",
                )
            if depth > MAX_DEPTH:
                raise RecursionError
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ValueError(error) from None


def is_parameter_file(data: Mapping[str, object]) -> bool:
    """Return whether `data` has PyRadiomics' sections, even if the end of a section's name is misspelled."""
    keys = [str(key).casefold() for key in data]
    prefixes = tuple(section.casefold() for section in SECTIONS)
    return "features" not in keys and any(key.startswith(prefixes) for key in keys)


def translate_parameters(data: Mapping[str, object], name: str) -> Protocol:
    """Translate the content of a parameter file. Errors name PyRadiomics' keys."""
    sections = {key: _get_table(table, key) for key, table in _get_table(data, "the file", SECTIONS).items()}
    settings = _get_settings(sections.get("setting"), "setting")
    voxel_settings = _get_table(sections.get("voxelSetting"), "voxelSetting", VALID_VOXEL_SETTINGS)
    content = {
        "name": name,
        "description": "Translated from a PyRadiomics parameter file.",
        "label": settings.get("label", 1),
        "label_channel": settings.get("label_channel", 0),
        "lesions": "union",
        "preprocessing": _translate_preprocessing(settings),
        "texture": _translate_texture(settings),
        "maps": _rename_keys(voxel_settings, _MAP_KEYS),
        "features": _translate_feature_sets(sections, settings),
    }
    key_aliases = {protocol_key: key for key, protocol_key in (_SETTING_KEYS | _MAP_KEYS).items()}
    return parse_dataclass(Protocol, content, key_aliases=key_aliases)


def export_texture_settings(texture: TextureSettings) -> Settings:
    """Convert texture settings to PyRadiomics' keys."""
    if texture.bin_origin != "multiple" or texture.is_slice_wise:
        raise InputError(
            "PyRadiomics does not support this protocol's 'bin_origin' or 'aggregation'",
            code="unsupported_setting",
            remedy="use the native engine",
        )
    settings: Settings = {key: getattr(texture, protocol_key) for key, protocol_key in _TEXTURE_KEYS.items()}
    settings["force2D"] = texture.flat_axis is not None
    settings["weightingNorm"] = texture.weighting or ("no_weighting" if texture.merges_directions else None)
    return settings


def export_image_type(settings: Filter) -> tuple[str, Settings] | None:
    """Return PyRadiomics' image type and its settings for a filter, or None if it has no such filter."""
    for image_type, (filter_class, keys) in _IMAGE_TYPES.items():
        if isinstance(settings, PointwiseFilter) and settings.function != image_type.lower():
            continue
        if type(settings) is filter_class:
            return image_type, {key: getattr(settings, protocol_key) for key, protocol_key in keys.items()}
    return None


def _translate_feature_sets(sections: Mapping[str, Settings], settings: Settings) -> list[Settings]:
    """Return one set for the shape classes, and one for each image type."""
    classes = _translate_classes(sections.get("featureClass"), settings)
    shape_classes = {name: classes.pop(name) for name in SHAPE_CLASSES if name in classes}
    feature_sets: list[Settings] = [{"regions": _REGIONS, "classes": shape_classes}] if shape_classes else []
    if not classes:
        return feature_sets
    for image_type, overrides in (sections.get("imageType") or {"Original": {}}).items():
        image_settings = settings | _get_settings(overrides, image_type)
        filters = [_translate_filter(image_type, image_settings)]
        feature_sets.append({"regions": _REGIONS, "classes": classes, "filters": filters})
        if _translate_texture(image_settings) != _translate_texture(settings):
            feature_sets[-1]["texture"] = _translate_texture(image_settings)
    return feature_sets


def _translate_classes(section: object, settings: Settings) -> Settings:
    default_classes: Settings = dict.fromkeys(name for name in CLASSES if name != "shape2D")
    classes: Settings = {}
    for name, features in (_get_table(section, "featureClass", CLASSES) or default_classes).items():
        if name == "shape2D" and not _get_flag(settings, "force2D"):
            continue
        if isinstance(features, list):
            features = [feature for feature in features if feature not in _DEPRECATED_FEATURES]
        classes[name] = features or []
    return classes


def _translate_texture(settings: Settings) -> Settings:
    weighting = settings.get("weightingNorm")
    dimensionality = "2.5d" if _get_flag(settings, "force2D") else "3d"
    return _rename_keys(settings, _TEXTURE_KEYS) | {
        "aggregation": f"{dimensionality}-{'merge' if weighting else 'average'}",
        "weighting": None if weighting == "no_weighting" else weighting,
        "undefined": "pyradiomics",
    }


def _translate_filter(image_type: str, settings: Settings) -> Settings:
    if image_type == "LBP3D":
        raise InputError(
            "The image type 'LBP3D' is not supported",
            code="unsupported_setting",
            remedy="remove it",
            value=image_type,
        )
    if image_type not in _IMAGE_TYPES:
        raise make_unknown_name_error("image type", image_type, _IMAGE_TYPES)
    filter_class, keys = _IMAGE_TYPES[image_type]
    result = {"type": vars(filter_class)["type"], **_rename_keys(settings, keys)}
    if filter_class is PointwiseFilter:
        result["function"] = image_type.lower()
    elif filter_class is LogFilter:
        sigmas = _get_numbers(settings, "sigma", 100)
        result["sigma_mm"] = sigmas
        result["bare_whole_numbers"] = any(isinstance(sigma, int) for sigma in sigmas)
    elif filter_class is WaveletFilter:
        result["edge"] = "wrap"
        result["skip_axis"] = settings.get("force2Ddimension", 0) if _get_flag(settings, "force2D") else None
    return result


def _translate_preprocessing(settings: Settings) -> Settings:
    result: Settings = {"orientation": "stored", "grid": "pyradiomics", "rounding": "stored"}
    result["minimum_dimensions"] = 2
    result |= _rename_keys(settings, _PREPROCESSING_KEYS)
    limits = sorted(_get_numbers(settings, "resegmentRange", 2))
    result |= dict(zip(("resegment_min", "resegment_max"), limits, strict=False))
    if isinstance(minimum_size := settings.get("minimumROISize"), int):
        result["minimum_voxels"] = minimum_size + 1
    interpolator = _translate_interpolator(settings.get("interpolator", "sitkBSpline"))
    if interpolator and "resampledPixelSpacing" in settings:
        result["spacing_mm"] = settings["resampledPixelSpacing"]
        result["interpolator"] = interpolator
    if "spacing_mm" in result or _get_flag(settings, "preCrop"):
        result["crop_voxels"] = settings.get("padDistance", 5)
    return result


def _translate_interpolator(interpolator: object) -> str | None:
    if interpolator is None:
        return None
    if isinstance(interpolator, int) and 1 <= interpolator <= len(_INTERPOLATORS):
        return list(_INTERPOLATORS.values())[interpolator - 1]
    if isinstance(interpolator, str) and interpolator in _INTERPOLATORS:
        return _INTERPOLATORS[interpolator]
    name = interpolator if isinstance(interpolator, str | int) else ""
    raise make_unknown_name_error("interpolator", name, _INTERPOLATORS)


def _get_table(data: object, section: str, valid_keys: Collection[str] | None = None) -> Settings:
    if data is None:
        return {}
    if not isinstance(data, Mapping):
        raise InputError(
            f"The section '{section}' must consist of 'name: value' lines",
            code="invalid_value",
            remedy="correct it",
        )
    for key in data:
        if valid_keys is not None and key not in valid_keys:
            raise make_unknown_name_error(f"name in '{section}'", key, valid_keys)
    return dict(data)


def _get_settings(data: object, section: str) -> Settings:
    """Validate a section's keys and drop null values, except `interpolator`: null disables resampling."""
    table = _get_table(data, section, VALID_SETTINGS)
    keys = [key for key in table if table[key] is not None or key == "interpolator"]
    return {key: _parse_exponent(table[key]) for key in keys}


def _parse_exponent(value: object) -> object:
    """Parse `1e-3` as a number, as PyRadiomics' YAML 1.2 parser does."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) and value[-1:].isdigit() else value
    return value


def _rename_keys(settings: Settings, keys: Mapping[str, str]) -> Settings:
    return {protocol_key: settings[key] for key, protocol_key in keys.items() if key in settings}


def _get_numbers(settings: Settings, key: str, max_length: int) -> list[float]:
    values = settings.get(key, [])
    if (
        not isinstance(values, list | tuple)
        or len(values) > max_length
        or not all(isinstance(value, int | float) for value in values)
    ):
        raise InputError(
            f"The setting '{key}' must be a list of at most {max_length} numbers",
            code="invalid_value",
            remedy="correct it",
        )
    return list(values)


def _get_flag(settings: Settings, key: str) -> bool:
    value = settings.get(key, False)
    if not isinstance(value, bool):
        raise InputError(
            f"The setting '{key}' must be true or false", code="invalid_value", remedy="correct it"
        )
    return value
