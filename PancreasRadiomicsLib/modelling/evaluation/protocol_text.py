"""Sentences that state how a protocol extracts its features, for the methods and the checklists."""

from ...protocol.catalogue import get_feature_class
from ...protocol.columns import parse_column
from ...protocol.settings import Protocol
from ..dataset import Dataset
from .schema import ExtractionText

_INTERPOLATOR_TITLES = {"bspline": "cubic B-spline", "nearest": "nearest-neighbour"}


def describe_extraction(dataset: Dataset) -> ExtractionText | None:
    """State how the features of `dataset` were extracted; None if its protocol is unknown."""
    protocol = dataset.protocol
    if protocol is None or not dataset.features:
        return None
    phases = f" in the {', '.join(protocol.phases)} phase{'s' if len(protocol.phases) > 1 else ''}"
    uses_intensity = any(get_feature_class(name).uses_intensity for name in protocol.class_names)
    return {
        "software": "The features were extracted with PancreasRadiomics." if dataset.protocol_label else "",
        "settings": f"Features of the {', '.join(protocol.regions).replace('_', ' ')} were extracted"
        f"{phases if protocol.phases else ''} by the protocol {protocol.name}, which records every setting.",
        "resampling": _describe_resampling(protocol),
        "intensities": _describe_intensity_preprocessing(protocol)
        if uses_intensity
        else "The features use the masks alone.",
        "discretization": _describe_discretization(protocol)
        if uses_intensity
        else "No intensities were discretised.",
        "images": _describe_images(protocol) if uses_intensity else "No image was filtered.",
        "classes": _describe_feature_classes(protocol),
    }


def join_extraction_text(text: ExtractionText | None) -> str:
    """Join the sentences of `text` for a methods paragraph."""
    if text is None:
        return "The features came in a table with no record of how they were extracted."
    sentences = (
        text["settings"],
        text["resampling"],
        text["intensities"],
        text["discretization"],
        text["images"],
        text["classes"],
    )
    return " ".join(sentences)


def _describe_resampling(protocol: Protocol) -> str:
    """State the voxel spacing and the interpolators."""
    preprocessing = protocol.preprocessing
    if not preprocessing.spacing_mm:
        return "Images were analysed at their native spacing, with no interpolation."
    spacing = " x ".join(f"{step:g}" if step else "native" for step in preprocessing.spacing_mm)
    image_interpolator = _INTERPOLATOR_TITLES.get(preprocessing.interpolator, preprocessing.interpolator)
    mask_interpolator = _INTERPOLATOR_TITLES.get(
        preprocessing.mask_interpolator, preprocessing.mask_interpolator
    )
    return (
        f"Images were resampled to {spacing} mm by {image_interpolator} interpolation, and masks by "
        f"{mask_interpolator} interpolation."
    )


def _describe_intensity_preprocessing(protocol: Protocol) -> str:
    """State any normalisation and resegmentation."""
    preprocessing = protocol.preprocessing
    clauses = [
        "Intensities were normalised to z-scores" if preprocessing.normalize else "Intensities were in HU"
    ]
    limits = (preprocessing.resegment_min, preprocessing.resegment_max)
    if limits != (None, None):
        low, high = ("no limit" if limit is None else f"{limit:g}" for limit in limits)
        clauses.append(f"masks were resegmented from {low} to {high} ({preprocessing.resegment_mode})")
    if preprocessing.resegment_sd:
        clauses.append(f"voxels beyond {preprocessing.resegment_sd:g} SD of the mean were excluded")
    return f"{'; '.join(clauses)}."


def _describe_discretization(protocol: Protocol) -> str:
    """State the bin width or the bin count of the texture matrices."""
    settings = [feature_set.texture or protocol.texture for feature_set in protocol.features]
    rules = dict.fromkeys(
        f"a fixed bin count of {texture.bin_count}"
        if texture.bin_count
        else f"a bin width of {texture.bin_width:g}"
        for texture in settings
    )
    return f"Where a feature needs discrete grey levels, they had {' or '.join(rules)}."


def _describe_images(protocol: Protocol) -> str:
    """List the original and the filtered images."""
    images = dict.fromkeys(column.image for column in map(parse_column, protocol.columns) if column)
    return f"The image types were {', '.join(images)}."


def _describe_feature_classes(protocol: Protocol) -> str:
    """List the feature classes, and count the features."""
    classes = protocol.class_names
    return f"The feature classes were {', '.join(classes)}, with {len(protocol.columns)} features in total."
