"""Score one case or a feature table. This module imports neither scikit-learn nor pandas."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast

from ...errors import InputError, Parameter
from ...files import PathLike
from ...io.cases.options import CaseOptions
from ...modelling.scoring.inference import predict_features
from ...modelling.scoring.input_checks import AllowedCodes, parse_allowed_codes
from ...modelling.scoring.prediction import Prediction, Predictions
from ...modelling.serialization.model_file import Model, ModelLike, load_model
from ...protocol.loading import ProtocolLike, load_protocol
from ...protocol.settings import Protocol
from ...results import Features, ProgressCallback
from ...roles import PHASES
from .measured_growth import GrowthLike, get_growth_values
from .predict_table import predict_table

if TYPE_CHECKING:
    from ...cohort.feature_table import TableLike
    from ...images.case import Case
    from ...images.segments.selection import Roles
    from ...io.cases.loading import ImageLike, ReadersLike, SegmentationLike, SeriesLike

type ClinicalValues = Mapping[str, object]

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")


def predict(
    image: "ImageLike | ClinicalValues | TableLike" = None,
    segmentation: "SegmentationLike | ModelLike | None" = None,
    model: ModelLike | None = None,
    *,
    features: "ClinicalValues | TableLike | None" = None,
    clinical: "ClinicalValues | TableLike | None" = None,
    growth: GrowthLike = None,
    case_id: str = "",
    roles: "Roles | None" = None,
    series: "SeriesLike" = None,
    second_reader: "ReadersLike" = None,
    protocol: ProtocolLike | None = None,
    allow: AllowedCodes = (),
    perturb: bool = False,
    seed: int = 0,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> Prediction | Predictions:
    """Score one case, from its images or its features, or every row of a feature table.

    Parameters
    ----------
    image, segmentation, roles, series, second_reader, progress, **case_options
        As for `extract`, which is run with the model's own protocol.
    model : str, path or Model
        The name of a bundled model, a model file, or a loaded model.
    features : mapping, path or pandas.DataFrame, optional
        Instead of images: one case's features, or a feature table. It may also be the first argument.
    clinical : mapping, path or pandas.DataFrame, optional
        For one case, the value of each clinical input, and for a guideline any typed size, such as
        `{"duct_mm": 3}`. For a feature table, a table to join by `case_id` or `patient_id`.
    growth : GrowthSummary, path or FollowUp, optional
        For a guideline, the measured growth: the result of `measure_growth`, its directory or its growth.csv,
        or one patient's follow-up. It applies to each patient's last visit.
    case_id : str, optional
        For one case, if `growth` has several patients: the visit's `case_id`, or its `patient_id`.
    protocol : str, path, dict or Protocol, optional
        How to extract the features, for a model trained on a table that did not record its protocol.
    allow : str or list of str, optional
        The codes of checks to override, such as "air", "not_hu", "unseen_site" or "unverified_protocol".
    perturb : bool, optional
        Whether to also compute the score's range under the protocol's perturbations.
    seed : int, optional
        The seed of the perturbations.
    out : str or path, optional
        For a table, a CSV file to write the predictions to.
    overwrite : bool, optional
        Whether `out` may be replaced if it is not an earlier result of this job.

    Returns
    -------
    Prediction or Predictions
        For one case, a `Prediction`, with `call`, `probabilities`, `drivers` and `guideline`. For a table, a
        dict of `case_id` to `Prediction` that has `to_frame()`; `refusal` is set where a score is withheld.

    Raises
    ------
    InputError
        If the features have another or an unknown protocol, an input is missing, or the score of a single
        case is withheld.

    Examples
    --------
    >>> pr.predict(model="ipmn-kyoto-2024", clinical={"cyst_mm": 22, "duct_mm": 11}).call
    'high-risk stigmata'
    >>> predictions = pr.predict("features.csv", model="model", clinical="cases.csv")
    >>> list(predictions.to_frame().columns[:4])
    ['case_id', 'prediction', 'p_low', 'p_high']
    """
    if features is None and (_is_table(image) or _is_features(image)):
        features = cast("ClinicalValues | TableLike", image)
        model = model if segmentation is None else cast("ModelLike", segmentation)
        image = segmentation = None
    if model is None:
        raise InputError(
            "There is no model",
            code="missing_input",
            remedy=("name a bundled model or a model file with ", Parameter("model")),
            parameter="model",
        )
    model = load_model(model)
    allow = parse_allowed_codes(allow)
    _check_case_arguments(model, image, segmentation, features, perturb)
    if features is not None and not isinstance(features, Mapping):
        return predict_table(
            features,
            model,
            clinical=clinical,
            growth=growth,
            allow=allow,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )[0]
    if out is not None or not isinstance(clinical, Mapping | None):
        raise InputError(
            "A clinical table and an output file apply only to a feature table",
            code="invalid_value",
            remedy=(
                "for one case, pass a mapping as ",
                Parameter("clinical"),
                " and omit ",
                Parameter("out"),
            ),
        )
    values = {**get_growth_values(growth, model, case_id), **(clinical or {})}
    if features is None and model.feature_inputs and segmentation is not None:
        from ...io.cases.loading import load_case

        case_protocol = get_model_protocol(model, protocol)
        case = load_case(
            cast("ImageLike", image),
            cast("SegmentationLike", segmentation),
            case_protocol,
            roles=roles,
            series=series,
            second_reader=second_reader,
            **case_options,
        )
        features, variants = measure_case(case, case_protocol, perturb=perturb, seed=seed, progress=progress)
        prediction = predict_features(features, model, values, variants, allow)
    else:
        prediction = predict_features(features or {}, model, values, allow=allow)
    prediction.raise_if_withheld()
    return prediction


def _is_table(source: object) -> bool:
    is_table_file = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in _TABLE_SUFFIXES
    return is_table_file or hasattr(source, "iloc")


def _is_features(source: object) -> bool:
    return isinstance(source, Mapping) and not source.keys() <= {"", *PHASES}


def _check_case_arguments(
    model: Model, image: object, segmentation: object, features: object, perturb: bool
) -> None:
    if features is not None and (segmentation is not None or perturb):
        raise InputError(
            "Features replace the images and the segmentation, which perturbation needs",
            code="invalid_value",
            remedy=("give either ", Parameter("features"), " or ", Parameter("segmentation")),
            parameter="features",
        )
    if segmentation is None and (perturb or (image is not None and model.feature_inputs)):
        raise InputError(
            "There is no segmentation",
            code="missing_input",
            remedy=("add ", Parameter("segmentation")),
            parameter="segmentation",
        )


def get_model_protocol(model: Model, protocol: ProtocolLike | None = None) -> Protocol:
    """Return the protocol that measures images for `model`: `protocol` if given, or else its own."""
    if protocol is not None:
        return load_protocol(protocol)
    if model.protocol is None:
        raise InputError(
            f"The model '{model.name}' was trained on a table that did not record its protocol, so it cannot "
            "measure images",
            code="missing_input",
            remedy=(
                "name the protocol or PyRadiomics parameter file of that table with ",
                Parameter("protocol"),
            ),
            parameter="protocol",
        )
    return model.protocol


def measure_case(
    case: "Case",
    protocol: Protocol,
    *,
    perturb: bool = False,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> tuple[Features, list[Features] | None]:
    """Return a case's features and, with `perturb`, those of its perturbed variants."""
    if not perturb or not protocol.perturbations:
        from ...features.extraction import extract_case

        return extract_case(case, protocol, progress), None
    from ...perturbation.case_analysis import compute_case_stability

    result = compute_case_stability(case, protocol, seed, progress)
    return replace(
        result.features, notes=result.features.notes + result.notes
    ), result.list_perturbed_features()


def predict_case(
    case: "Case | None",
    model: ModelLike,
    clinical: ClinicalValues | None = None,
    *,
    allow: AllowedCodes = (),
    perturb: bool = False,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> Prediction:
    """Score a case that was loaded with the model's protocol. With no case, only `clinical` is used."""
    model = load_model(model)
    if case is None or not model.feature_inputs:
        return predict_features({}, model, clinical, allow=allow)
    features, variants = measure_case(
        case, get_model_protocol(model), perturb=perturb, seed=seed, progress=progress
    )
    return predict_features(features, model, clinical, variants, allow)
