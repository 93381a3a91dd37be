"""Update a model's probabilities for a new cohort, by logistic recalibration."""

from dataclasses import replace

from scipy import special

from ...errors import InputError, Parameter
from ...modelling.dataset import MIN_PATIENTS_PER_CLASS, Dataset
from ...modelling.evaluation.calibration import fit_calibration_line
from ...modelling.evaluation.methods_text import describe_cohort
from ...modelling.evaluation.performance import Scores
from ...modelling.evaluation.schema import Metrics, Recalibration
from ...modelling.model_building import list_card_metrics
from ...modelling.serialization.export import recalibrate_model
from ...modelling.serialization.model_file import Model
from ...modelling.serialization.private_data import FINGERPRINTS_KEY
from .digests import compute_membership_digests

#: Probabilities are clipped to this distance from 0 and 1, so that their log-odds are finite.
_PROBABILITY_MARGIN = 1e-6


def recalibrate_on_dataset(
    model: Model, dataset: Dataset, scores: Scores, metrics: Metrics
) -> tuple[Model, Recalibration]:
    """Fit a new intercept and slope to the log-odds of `model`, and return the new model with them."""
    if scores.probabilities is None or len(model.classes) != 2:
        raise _make_error(f"The model '{model.name}' gives no probability of one of two classes")
    if metrics["apparent"]:
        raise _make_error("The model was trained on these cases")
    if dataset.count_patients_by_class().min() < MIN_PATIENTS_PER_CLASS:
        raise _make_error(f"A class has fewer than {MIN_PATIENTS_PER_CLASS} patients")
    log_odds = special.logit(scores.probabilities[..., 1].clip(_PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN))
    line = fit_calibration_line(dataset.y == 1, log_odds)
    if line is None or line[1] <= 0:
        raise _make_error("The model separates these classes perfectly, or no better than chance")
    intercept, slope = line.tolist()
    cohort = describe_cohort(dataset)
    card = replace(
        model.card,
        derived_from=f"{model.card.derived_from} Recalibrated on {cohort}.",
        methods=f"{model.card.methods} The log-odds were then recalibrated on {cohort}, with an intercept of "
        f"{intercept:.4g} and a slope of {slope:.4g}.".strip(),
        performance=(*model.card.performance, *list_card_metrics("AUC in the recalibration cohort", metrics)),
        limits=(
            *model.card.limits,
            "After recalibration, the probabilities reflect the recalibration cohort instead. They have not "
            "been tested on other cases.",
        ),
        synthetic=metrics["synthetic"],
    )
    recalibrated = recalibrate_model(model, intercept, slope, card=card, name=f"{model.name}-recalibrated")
    # These cases can no longer validate it.
    digests = set().union(*compute_membership_digests(dataset.table[list(dataset.features)], model))
    digests.update(model.parameters.get(FINGERPRINTS_KEY, ()))
    recalibrated = replace(
        recalibrated, parameters={**recalibrated.parameters, FINGERPRINTS_KEY: sorted(digests)}
    )
    return recalibrated, {"intercept": intercept, "slope": slope}


def _make_error(description: str) -> InputError:
    return InputError(
        f"{description}, so it cannot be recalibrated here",
        code="cannot_recalibrate",
        remedy=("leave out ", Parameter("recalibrate", True)),
        parameter="recalibrate",
    )
