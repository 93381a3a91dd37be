"""The measurements that a radiologist reads first, as the panel and the case report show them.

Slicer imports this module at start-up, so it imports the rest of the library only when a protocol is built.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..modelling.scoring.prediction import Prediction
    from ..protocol.settings import Protocol
    from ..results import Features


class KeyMeasurement(NamedTuple):
    """One feature, as a radiologist names it.

    Attributes
    ----------
    role
        The role of the segment that it describes.
    scale
        The factor from the feature's unit to `unit`.
    """

    role: str
    region: str
    feature_class: str
    name: str
    title: str
    unit: str = ""
    scale: float = 1.0
    decimals: int = 1

    @property
    def column(self) -> str:
        return f"{self.region}_original_{self.feature_class}_{self.name}"

    @property
    def is_length(self) -> bool:
        return self.unit == "mm"

    def format_value(self, value: float) -> str:
        """Format `value` with its unit. A size of 0 is a structure that was declared not visible."""
        if value == 0 and self.unit in ("mm", "mL"):
            return "not visible"
        return f"{value * self.scale:.{self.decimals}f} {self.unit}".strip()


#: The title, unit, scale and decimals of each radiographically inspired feature (RiF).
_RIF_FORMATS = {
    "EBF": ("{} fraction of the boundary", "%", 100.0, 1),
    "EIF": ("{} fraction of the interior", "%", 100.0, 1),
    "FLCCF": ("largest {} area, of the interior", "%", 100.0, 1),
    "AWE": ("eccentricity of {} areas", "", 1.0, 2),
}
RIF_NAMES = tuple(_RIF_FORMATS)


def _list_rif_measurements(
    role: str, region: str, feature_class: str, appearance: str
) -> tuple[KeyMeasurement, ...]:
    measurements = []
    for name, (template, unit, scale, decimals) in _RIF_FORMATS.items():
        title = f"{region.capitalize()}, {template.format(appearance)} ({name})"
        measurements.append(KeyMeasurement(role, region, feature_class, name, title, unit, scale, decimals))
    return tuple(measurements)


SIZES = (
    KeyMeasurement("lesion", "lesion", "pieces", "LargestDiameter", "Lesion diameter, 3D", "mm"),
    KeyMeasurement("lesion", "lesion", "pieces", "AxialDiameter", "Lesion diameter, axial", "mm"),
    KeyMeasurement("lesion", "lesion", "pieces", "CoronalDiameter", "Lesion diameter, coronal", "mm"),
    KeyMeasurement("lesion", "lesion", "size", "Volume", "Lesion volume", "mL", 1e-3),
    KeyMeasurement("nodule", "nodule", "pieces", "LargestDiameter", "Nodule diameter", "mm"),
    KeyMeasurement("nodule", "nodule", "pieces", "Height", "Nodule height", "mm"),
    KeyMeasurement("duct", "duct", "tube", "MaximumCalibre", "Main duct", "mm"),
    KeyMeasurement("bile_duct", "bile_duct", "tube", "MaximumCalibre", "Bile duct", "mm"),
    KeyMeasurement("pancreas", "gland", "size", "Volume", "Gland volume", "mL", 1e-3),
)
ATTENUATIONS = (
    KeyMeasurement("lesion", "lesion", "firstorder", "Mean", "Lesion mean", "HU", decimals=0),
    KeyMeasurement("pancreas", "parenchyma", "firstorder", "Mean", "Parenchyma mean", "HU", decimals=0),
)
RIFS = {
    "Lesion, bright": _list_rif_measurements("lesion", "lesion", "rif", "enhanced"),
    "Parenchyma, dark": _list_rif_measurements("pancreas", "parenchyma", "rifdark", "dark"),
}
INTENSITY_MEASUREMENTS = (*ATTENUATIONS, *(measurement for group in RIFS.values() for measurement in group))
#: For the label that a PyRadiomics parameter file selects.
_ROI_SIZE = KeyMeasurement("roi", "roi", "size", "Volume", "Region volume", "mL", 1e-3)
_ROI_MEAN = KeyMeasurement("roi", "roi", "firstorder", "Mean", "Region mean", "HU", decimals=0)


def build_measurement_protocol(phase: str | None, base_protocol: "Protocol | None" = None) -> "Protocol":
    """Build the protocol of the key measurements.

    Parameters
    ----------
    phase
        The phase of the CT; "" if it is unknown, and None to measure the segmentation alone.
    base_protocol
        The protocol of the case's other results. If it has RiFs, its settings are used, so that the two
        agree.
    """
    from ..protocol.settings import FeatureSet, Protocol

    label = base_protocol.label if base_protocol else None
    measurements = [*SIZES, *([] if label is None else [_ROI_SIZE])]
    if phase is not None:
        measurements += [*INTENSITY_MEASUREMENTS, *([] if label is None else [_ROI_MEAN])]
    classes_by_region: dict[str, dict[str, tuple[str, ...]]] = {}
    for measurement in measurements:
        classes = classes_by_region.setdefault(measurement.region, {})
        classes[measurement.feature_class] = (*classes.get(measurement.feature_class, ()), measurement.name)
    feature_sets = tuple(FeatureSet((region,), classes) for region, classes in classes_by_region.items())
    settings = {}
    if base_protocol and any(
        column.feature_class.startswith("rif") for column in base_protocol.columns.values()
    ):
        settings = {name: getattr(base_protocol, name) for name in ("preprocessing", "rif")}
    return Protocol(
        feature_sets, name="key measurements", phases=(phase,) if phase else (), label=label, **settings
    )


def list_key_measurements(features: Mapping[str, float]) -> list[tuple[KeyMeasurement, str]]:
    """Return each key measurement that `features` defines, with its formatted value.

    A structure that is not visible is listed once.
    """
    rows: list[tuple[KeyMeasurement, str]] = []
    for measurement in (*SIZES, _ROI_SIZE, _ROI_MEAN, *INTENSITY_MEASUREMENTS):
        value = features.get(measurement.column, math.nan)
        is_repeated = (
            value == 0 and measurement in SIZES and any(row[0].role == measurement.role for row in rows)
        )
        if not math.isnan(value) and not is_repeated:
            rows.append((measurement, measurement.format_value(value)))
    return rows


def describe_lesions(features: "Features") -> str:
    """Return a sentence on the number and location of the lesions; "" if there is nothing to add."""
    lesions = features.lesions
    if len(lesions) < 2:
        return f"The lesion is in the {lesions[0].location}." if lesions and lesions[0].location else ""
    listing = "; ".join(
        ", ".join(filter(None, (f"{lesion.volume_ml:.3g} mL", lesion.location))) for lesion in lesions
    )
    return (
        f"There are {len(lesions)} lesions ({listing}). Each diameter is the longest of any lesion; the "
        "volume and attenuation are those of the largest."
    )


def list_warnings(*results: "Features | Prediction | None") -> list[str]:
    """Return the distinct warning messages of `results`."""
    notes = (note for result in results if result is not None for note in result.notes)
    return list(dict.fromkeys(note.message for note in notes if note.level == "warning"))


def format_case_paragraph(measurements: "Features | None", prediction: "Prediction | None" = None) -> str:
    """Return plain text for clinical notes: the key measurements, the result, its source and the warnings."""
    guideline = prediction.guideline if prediction else None
    sentences = []
    if measurements is not None:
        rows = [row for row in list_key_measurements(measurements) if row[0].unit in ("mm", "mL", "HU")]
        if guideline:  # Its own sentence has the lengths, with any that the user typed.
            rows = [row for row in rows if not row[0].is_length or row[0].role == "bile_duct"]
        listing = "; ".join(f"{measurement.title}: {text}" for measurement, text in rows)
        sentences += [listing and f"{listing}.", describe_lesions(measurements)]
    if prediction:
        source = guideline.guideline if guideline else f"Model {prediction.model}"
        sentences += [f"{source}: {prediction.headline.removesuffix('.')}.", *prediction.statements]
        sentences += [prediction.robustness, *prediction.cautions]
    sentences += [f"Warning: {message}" for message in list_warnings(measurements, prediction)]
    if prediction:
        sentences += [prediction.derived_from, *prediction.notices]
    else:
        sentences.append("Measured with a research tool, not a medical device.")
    return " ".join(filter(None, sentences))


def build_result_columns(
    measurements: "Features | None", prediction: "Prediction | None"
) -> dict[str, str | float | None]:
    """Return the key measurements and the result as cells, to export in the row of a case's features.

    The names are not those of features, so a table of such rows cannot mix protocols or leak a result.
    """
    columns: dict[str, str | float | None] = {}
    if measurements is not None:
        for measurement in (*SIZES, *ATTENUATIONS):
            name = (
                measurement.title.lower().replace(",", "").replace(" ", "_") + f"_{measurement.unit.lower()}"
            )
            if measurement.column in measurements:
                columns[name] = measurements[measurement.column] * measurement.scale
    if prediction:
        columns["model"] = prediction.model
        columns["prediction"] = prediction.call
        columns.update({f"p_{name}": probability for name, probability in prediction.probabilities.items()})
        columns["prediction_notes"] = " ".join(filter(None, (prediction.refusal, *prediction.statements)))
        columns["derived_from"] = " ".join((prediction.derived_from, *prediction.notices))
    return columns
