"""Apply every bundled guideline to one case, side by side."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Unpack

from ...errors import make_unknown_name_error
from ...io.cases.options import CaseOptions
from ...modelling.scoring.comparison import GuidelineComparison, compare_predictions
from ...modelling.scoring.inference import predict_features
from ...modelling.scoring.input_checks import AllowedCodes
from ...modelling.serialization.model_file import (
    DEFAULT_GUIDELINE,
    Model,
    list_bundled_guidelines,
    load_model,
)
from ...results import Features
from .measured_growth import GrowthLike, get_growth_values
from .predict import ClinicalValues, get_model_protocol

if TYPE_CHECKING:
    from ...images.segments.selection import Roles
    from ...io.cases.loading import SegmentationLike


def compare_guidelines(
    segmentation: "SegmentationLike | None" = None,
    *,
    features: Mapping[str, object] | None = None,
    clinical: ClinicalValues | None = None,
    growth: GrowthLike = None,
    case_id: str = "",
    roles: "Roles | None" = None,
    allow: AllowedCodes = (),
    **case_options: Unpack[CaseOptions],
) -> GuidelineComparison:
    """Apply the Kyoto, European and Fukuoka guidelines to one case, and show where they disagree.

    Parameters
    ----------
    segmentation, roles, **case_options
        As for `extract`. No CT is needed, and no segmentation either if the sizes are typed.
    features : mapping, optional
        Instead of a segmentation, features extracted with the protocol `ipmn-fukuoka-2017`.
    clinical : mapping, optional
        The findings and typed sizes of any of the guidelines. What is omitted is unknown.
    growth, case_id, allow
        As for `predict`.

    Returns
    -------
    GuidelineComparison
        With `predictions` by model name, `disagree`, and `rows`, which align the criteria by topic.

    Raises
    ------
    InputError
        If the segmentation cannot be measured, a value is invalid, or the results are withheld.

    Examples
    --------
    >>> comparison = pr.compare_guidelines(clinical={"cyst_mm": 33, "duct_mm": 3})
    >>> comparison.disagree, [row.topic for row in comparison.rows if row.differs]
    (True, ['Cyst size'])
    """
    model = load_model(DEFAULT_GUIDELINE)
    input_names = list_guideline_inputs()
    for name in clinical or ():
        if name.casefold() not in input_names:
            raise make_unknown_name_error("guideline input", name, input_names, "clinical")
    if features is None and segmentation is not None:
        from ..extraction.extract import extract

        features = extract(None, segmentation, get_model_protocol(model), roles=roles, **case_options)
    values = {**get_growth_values(growth, model, case_id), **(clinical or {})}
    predict_features(features or {}, model, values, allow=allow).raise_if_withheld()
    return apply_guidelines(features or {}, values, allow)


def apply_guidelines(
    features: Mapping[str, object], clinical: ClinicalValues | None = None, allow: AllowedCodes = ()
) -> GuidelineComparison:
    """Apply every bundled guideline to one case's features. Withheld results are omitted."""
    models = map(load_model, list_bundled_guidelines())
    return compare_predictions(predict_features(features, model, clinical, allow=allow) for model in models)


def compare_if_guideline(
    model: Model, features: Features | None, clinical: ClinicalValues | None, allow: AllowedCodes = ()
) -> GuidelineComparison | None:
    """Apply all bundled guidelines, if `model` is a guideline that shares their protocol."""
    if model.is_guideline and model.protocol_label == load_model(DEFAULT_GUIDELINE).protocol_label:
        return apply_guidelines(features or {}, clinical, allow)
    return None


def list_guideline_inputs() -> list[str]:
    """Return the names of the findings and measurements that any bundled guideline reads."""
    models = map(load_model, list_bundled_guidelines())
    return list(
        dict.fromkeys(item.name for model in models for item in model.inputs if item.source != "feature")
    )
