"""`RadiomicsFeatureExtractor`, with the method, parameter and attribute names of PyRadiomics."""

import json
import math
import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..errors import InputError, make_unknown_name_error
from ..features.extraction import extract_case
from ..files import PathLike, read_text
from ..images.assembly import assemble_case
from ..images.case import Case
from ..images.geometry import Patch, Volume
from ..images.sitk_conversion import convert_to_sitk
from ..io.cases.loading import open_case_sources
from ..io.cases.options import CaseOptions
from ..io.cases.reading import read_case_inputs, run_steps
from ..io.inputs import VolumeInput
from ..protocol.loading import MAX_FILE_BYTES, load_protocol
from ..protocol.pyradiomics_file import (
    CLASSES,
    SHAPE_CLASSES,
    VALID_VOXEL_SETTINGS,
    parse_yaml,
    translate_parameters,
)
from ..protocol.settings import Protocol
from ..workflows.feature_maps import compute_case_feature_maps
from .diagnostics import compute_diagnostics
from .logs import log_notes

#: The content of a parameter file, or of one of its sections, which PyRadiomics does not type.
type Parameters = dict[str, Any]

_REGION = "roi"
_PROTOCOL_NAME = "pyradiomics"
_IMAGE_TYPES = (
    "Original", "Exponential", "Gradient", "LBP2D", "LoG", "Logarithm", "Square", "SquareRoot", "Wavelet"
)  # fmt: skip
#: The values of SimpleITK's constants depend on its version.
_INTERPOLATOR_NAMES = {
    getattr(sitk, name): name
    for name in dir(sitk)
    if re.fullmatch(r"sitk(NearestNeighbor|Linear|BSpline|(Label)?Gaussian|\w+WindowedSinc)", name)
}
_DEFAULT_SETTINGS: Parameters = {
    "minimumROIDimensions": 2,
    "minimumROISize": None,
    "normalize": False,
    "normalizeScale": 1,
    "removeOutliers": None,
    "resampledPixelSpacing": None,
    "interpolator": "sitkBSpline",
    "preCrop": False,
    "padDistance": 5,
    "distances": [1],
    "force2D": False,
    "force2Ddimension": 0,
    "resegmentRange": None,
    "label": 1,
    "additionalInfo": True,
}


class RadiomicsFeatureExtractor:
    """A replacement for PyRadiomics' extractor that returns its feature names and values.

    Parameters
    ----------
    parameters : str, path or dict, optional
        A PyRadiomics parameter file, in YAML or JSON, or its content. By default every feature class but
        shape2D is computed, on the original image.
    **settings
        Settings such as `binWidth`, which override those of `parameters`.

    Attributes
    ----------
    settings, enabledImagetypes, enabledFeatures : dict
        The configuration. It may be modified between calls of `execute`.

    Raises
    ------
    InputError
        If the file cannot be read, or a setting is unknown or invalid.

    Examples
    --------
    >>> extractor = pr.RadiomicsFeatureExtractor(binWidth=10, additionalInfo=False)
    >>> extractor.disableAllFeatures()
    >>> extractor.enableFeaturesByName(firstorder=["Mean"], glcm=["Contrast"])
    >>> directory = "phantoms/phantom-01"
    >>> list(extractor.execute(f"{directory}/venous.nrrd", f"{directory}/segmentation.seg.nrrd", label=1))
    ['original_firstorder_Mean', 'original_glcm_Contrast']
    """

    def __init__(self, parameters: PathLike | Mapping[str, Any] | None = None, /, **settings: Any) -> None:
        self.featureClassNames = sorted(CLASSES)
        self.settings: Parameters = {}
        self.enabledImagetypes: Parameters = {}
        self.enabledFeatures: Parameters = {}
        if parameters is None:
            self._apply_parameters({})
            del self.enabledFeatures["shape2D"]
        elif isinstance(parameters, Mapping):
            self._apply_parameters(parameters)
        else:
            self.loadParams(parameters)
        self.settings.update(settings)
        translate_parameters(_split_settings(self.settings), _PROTOCOL_NAME)  # Report a typo at once.

    def loadParams(self, paramsFile: PathLike) -> None:
        """Replace the configuration by that of a YAML or JSON parameter file."""
        path = Path(paramsFile)
        text = read_text(path, "parameter file", MAX_FILE_BYTES)
        load_protocol(path)  # Its errors name the file.
        self._apply_parameters(json.loads(text) if path.suffix.lower() == ".json" else parse_yaml(text))

    def loadJSONParams(self, JSON_configuration: str) -> None:
        """Replace the configuration by that of a JSON string."""
        self._apply_parameters(json.loads(JSON_configuration))

    def addProvenance(self, provenance_on: bool = True) -> None:
        """Turn the `diagnostics_` entries on or off. Without them, only a crop of the image is read."""
        self.settings["additionalInfo"] = provenance_on

    def enableAllImageTypes(self) -> None:
        """Enable every supported image type. LoG gives images only if the setting `sigma` is given."""
        self.enabledImagetypes.update({name: {} for name in _IMAGE_TYPES})

    def disableAllImageTypes(self) -> None:
        """Disable every image type, which leaves only shape features."""
        self.enabledImagetypes = {}

    def enableImageTypeByName(
        self, imageType: str, enabled: bool = True, customArgs: Mapping[str, Any] | None = None
    ) -> None:
        """Enable an image type, with settings `customArgs` that apply to it alone, or disable it."""
        if not enabled:
            self.enabledImagetypes.pop(imageType, None)
        elif imageType in _IMAGE_TYPES:
            self.enabledImagetypes[imageType] = dict(customArgs or {})
        else:
            raise make_unknown_name_error("image type", imageType, _IMAGE_TYPES)

    def enableImageTypes(self, **enabledImagetypes: Mapping[str, Any] | None) -> None:
        """Enable image types, each with its own settings, as in `enableImageTypes(LoG={"sigma": [3.0]})`."""
        for name, settings in enabledImagetypes.items():
            self.enableImageTypeByName(name, customArgs=settings)

    def enableAllFeatures(self) -> None:
        """Enable every feature class, with all of its features that are not deprecated."""
        self.enabledFeatures.update({name: [] for name in self.featureClassNames})

    def disableAllFeatures(self) -> None:
        """Disable every feature class."""
        self.enabledFeatures = {}

    def enableFeatureClassByName(self, featureClass: str, enabled: bool = True) -> None:
        """Enable all features of a class, or disable the class."""
        if featureClass not in self.featureClassNames:
            raise make_unknown_name_error("feature class", featureClass, self.featureClassNames)
        if enabled:
            self.enabledFeatures[featureClass] = []
        else:
            self.enabledFeatures.pop(featureClass, None)

    def enableFeaturesByName(self, **enabledFeatures: Sequence[str] | None) -> None:
        """Set the features of classes, as in `enableFeaturesByName(glcm=["Idn"])`. [] or None means all."""
        self.enabledFeatures.update(enabledFeatures)

    def execute(
        self,
        imageFilepath: VolumeInput,
        maskFilepath: VolumeInput,
        label: int | None = None,
        label_channel: int | None = None,
        voxelBased: bool = False,
    ) -> OrderedDict[str, Any]:
        """Compute the enabled features of one region. Quality warnings go to `compat.logger`.

        Parameters
        ----------
        imageFilepath, maskFilepath : str, path or image
            The image and the label map, in any format that `extract` reads.
        label : int, optional
            The region's value in the label map. By default, the setting `label`.
        label_channel : int, optional
            The layer of a layered label map. By default, the setting `label_channel`, or 0.
        voxelBased : bool, optional
            Whether to compute a map of each feature other than shape, instead of one value.

        Returns
        -------
        OrderedDict
            The `diagnostics_` entries, and then a float or a SimpleITK image for each feature.

        Raises
        ------
        InputError
            If a setting is invalid, an input cannot be read, or the region is absent or too small. It is a
            `ValueError`, as PyRadiomics' errors for such regions are.
        """
        overrides = {"label": label, "label_channel": label_channel}
        settings = self.settings | {
            name: int(value) for name, value in overrides.items() if value is not None
        }
        protocol = self._build_protocol(settings, voxelBased)
        case, image = _load_case(imageFilepath, maskFilepath, protocol, settings)
        result: OrderedDict[str, Any] = OrderedDict()
        if image is not None:
            result.update(compute_diagnostics(case, image.array, settings, self.enabledImagetypes))
        if voxelBased:
            result.update(_iter_maps(case, protocol, settings.get("initValue", 0)))
        else:
            result.update(_iter_features(case, protocol))
        return result

    def _apply_parameters(self, parameters: Any) -> None:
        sections = {name: deepcopy(section) or {} for name, section in parameters.items()}
        translate_parameters(
            sections | {"setting": _split_settings(sections.get("setting", {}))["setting"]}, _PROTOCOL_NAME
        )
        self.settings = (
            deepcopy(_DEFAULT_SETTINGS) | sections.get("setting", {}) | sections.get("voxelSetting", {})
        )
        self.enabledImagetypes = sections.get("imageType") or {"Original": {}}
        self.enabledFeatures = sections.get("featureClass") or {name: [] for name in self.featureClassNames}

    def _build_protocol(self, settings: Parameters, is_voxel_based: bool) -> Protocol:
        image_types = {
            name: overrides
            for name, overrides in self.enabledImagetypes.items()
            if name != "LoG" or (settings | (overrides or {})).get("sigma")
        }
        classes = {
            name: list(features or ())
            for name, features in self.enabledFeatures.items()
            if (not is_voxel_based if name in SHAPE_CLASSES else image_types)
        }
        if not classes:
            raise InputError(
                "No feature is enabled",
                code="invalid_value",
                remedy="enable a feature class and an image type",
            )
        parameters = _split_settings(settings) | {"imageType": image_types, "featureClass": classes}
        protocol = translate_parameters(parameters, _PROTOCOL_NAME)
        feature_sets = tuple(replace(feature_set, regions=(_REGION,)) for feature_set in protocol.features)
        return replace(protocol, features=feature_sets)


def _split_settings(settings: Parameters) -> Parameters:
    """Return the sections `setting` and `voxelSetting`, without NumPy values or SimpleITK constants."""
    sections: Parameters = {"setting": {}, "voxelSetting": {}}
    for name, value in settings.items():
        section = sections["voxelSetting" if name in VALID_VOXEL_SETTINGS else "setting"]
        section[name] = _convert_to_builtin(value)
    if isinstance(interpolator := sections["setting"].get("interpolator"), int):
        sections["setting"]["interpolator"] = _INTERPOLATOR_NAMES.get(interpolator, interpolator)
    return sections


def _convert_to_builtin(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return list(map(_convert_to_builtin, value)) if isinstance(value, list | tuple) else value


def _load_case(
    image: VolumeInput, mask: VolumeInput, protocol: Protocol, settings: Parameters
) -> tuple[Case, Patch | None]:
    """Return the case, and the whole image if the diagnostics need it."""
    options = CaseOptions(label=protocol.label, label_channel=protocol.label_channel)
    if settings.get("correctMask"):
        options["mask_alignment"] = "position"
    has_diagnostics = bool(settings.get("additionalInfo"))
    # PyRadiomics measures shape on the image's grid, so the image is read whichever classes are enabled.
    loading_protocol = protocol
    if not protocol.requires_image:
        intensity_set = replace(protocol.features[0], classes={"firstorder": ("Mean",)})
        loading_protocol = replace(protocol, features=(intensity_set,))
    sources = open_case_sources(image, mask, loading_protocol, **options)
    inputs = run_steps(read_case_inputs(sources, loading_protocol, crop=not has_diagnostics, **options))
    return assemble_case(inputs), inputs.images[""].patch if has_diagnostics else None


def _remove_region(column: str) -> str:
    return column.removeprefix(f"{_REGION}_")


def _iter_features(case: Case, protocol: Protocol) -> Iterator[tuple[str, np.float64]]:
    features = extract_case(case, protocol)
    if all(map(math.isnan, features.values())):
        raise InputError(
            f"The region has no features ({next(iter(features.reasons.values()))})",
            code="region_too_small",
            remedy="check the mask, and the settings minimumROISize, minimumROIDimensions and resegmentRange",
        )
    log_notes(features.notes)
    return ((_remove_region(column), np.float64(value)) for column, value in features.items())


def _iter_maps(case: Case, protocol: Protocol, background: float) -> Iterator[tuple[str, sitk.Image]]:
    """Yield maps in PyRadiomics' form: padded by the kernel's radius, and `background` outside the region."""
    maps = compute_case_feature_maps(case, protocol, list(protocol.columns))
    log_notes(case.notes)
    for column in list(maps):
        volume = maps.pop(column)
        radius = protocol.maps.radius_voxels
        array = np.pad(
            np.where(np.isnan(volume.array), background, volume.array), radius, constant_values=background
        )
        grid = volume.grid.crop(volume.grid.box.pad(radius))
        yield _remove_region(column), convert_to_sitk(Volume(array.astype(float), grid))
