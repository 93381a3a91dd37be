"""PyRadiomics as a second engine, for verification. It filters and measures the preprocessed voxels."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType

import numpy as np
import SimpleITK as sitk

from ..errors import InputError, Parameter
from ..images.case import Case
from ..images.geometry import Patch, Volume
from ..images.sitk_conversion import convert_to_sitk
from ..notes import Note
from ..protocol.columns import FeatureColumn
from ..protocol.filters import OriginalFilter
from ..protocol.pyradiomics_file import CLASSES, export_image_type, export_texture_settings
from ..protocol.settings import FeatureSet, Protocol
from ..results import Features, Undefined
from .extraction import extract_case
from .preprocessing import PreparedRegion, prepare_region

_NO_VALUE = Undefined("unknown", "PyRadiomics gives no value")
_USE_NATIVE_ENGINE = ("use ", Parameter("engine", "native"))


def extract_with_pyradiomics(case: Case, protocol: Protocol) -> Features:
    """Compute with PyRadiomics every feature that it has, and the others with the native engine."""
    radiomics = _import_pyradiomics()
    native = extract_case(case, protocol)
    values = {name: value for name, value in _iter_case_values(radiomics, case, protocol) if name in native}
    if not values:
        raise InputError(
            f"PyRadiomics has none of the features of '{protocol.name}'",
            code="unsupported_setting",
            remedy=_USE_NATIVE_ENGINE,
            parameter="engine",
        )
    undefined = {
        name: Undefined(native.reason_codes[name], message)
        for name, message in native.reasons.items()
        if name not in values
    }
    undefined |= {name: _NO_VALUE for name, value in values.items() if math.isnan(value)}
    message = f"PyRadiomics {radiomics.__version__} computed {len(values)} of the {len(native)} features."
    return replace(
        native,
        feature_values={**native, **values},
        reasons={name: reason.message for name, reason in undefined.items()},
        reason_codes={name: reason.code for name, reason in undefined.items()},
        notes=(*native.notes, Note("engine", message, "info")),
    )


def _import_pyradiomics() -> ModuleType:
    try:
        import radiomics.featureextractor
    except ImportError as error:
        raise InputError(
            "PyRadiomics is not installed",
            code="missing_dependency",
            remedy=("install it, or ", *_USE_NATIVE_ENGINE),
            parameter="engine",
        ) from error
    radiomics.setVerbosity(logging.ERROR)
    return radiomics


def _iter_case_values(radiomics: ModuleType, case: Case, protocol: Protocol) -> Iterator[tuple[str, float]]:
    for phase, case_phase in case.phases.items():
        for region, feature_sets in protocol.group_sets_by_region(phase).items():
            prepared = prepare_region(case_phase, region, protocol, phase=phase)
            if prepared is None:
                continue
            for feature_set in feature_sets:
                for name, value in _iter_set_values(radiomics, prepared, feature_set, protocol):
                    image_name, class_name, feature = name.split("_")
                    yield str(FeatureColumn(phase, region, image_name, class_name, feature)), value


def _iter_set_values(
    radiomics: ModuleType, region: PreparedRegion, feature_set: FeatureSet, protocol: Protocol
) -> Iterator[tuple[str, float]]:
    """Run PyRadiomics once for the shape classes, and once for each filter."""
    settings = export_texture_settings(protocol.get_texture(feature_set))
    settings |= {"additionalInfo": False, "minimumROIDimensions": 1}
    image_classes = feature_set.get_classes_by_input("image")
    runs = [(region.mask, filter_settings, image_classes) for filter_settings in feature_set.filters]
    runs.append((region.morphological_mask, OriginalFilter(), feature_set.get_classes_by_input("mask")))
    for mask, filter_settings, class_names in runs:
        enabled_features = {}
        for name in set(class_names) & set(CLASSES):
            available = radiomics.getFeatureClasses()[name].getFeatureNames()
            if features := [
                feature for feature in feature_set.selected_features[name] if feature in available
            ]:
                enabled_features[name] = features
        image_type = export_image_type(filter_settings)
        if image_type is None or not enabled_features or mask.array.sum() < 2:
            continue
        extractor = radiomics.featureextractor.RadiomicsFeatureExtractor(**settings)
        extractor.enabledImagetypes = dict([image_type])
        extractor.enabledFeatures = enabled_features
        for name, value in extractor.execute(*_crop_inputs(region, mask, protocol)).items():
            yield name, float(value)


def _crop_inputs(region: PreparedRegion, mask: Patch, protocol: Protocol) -> tuple[sitk.Image, sitk.Image]:
    image = region.image or mask
    box = image.box
    if not protocol.requires_full_image:
        box = mask.box.pad(protocol.get_margin_voxels(region.grid.spacing_mm)).intersect(box)
    voxels = image.take(box)
    if protocol.preprocessing.rounding != "stored":
        voxels = voxels.astype(np.float64)
    grid = region.grid.crop(box)
    return convert_to_sitk(Volume(voxels, grid)), convert_to_sitk(Volume(mask.take(box), grid))
