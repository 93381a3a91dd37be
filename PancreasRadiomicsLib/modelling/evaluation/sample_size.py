"""The minimum sample size for developing a model of a binary outcome.

After Riley et al., "Minimum sample size for developing a multivariable prediction model: Part II", Statistics
in Medicine 2019;38:1276.
"""

import math

import numpy as np
from scipy import special

from .schema import SampleSize

_TARGET_SHRINKAGE = 0.9
_MAX_OPTIMISM = 0.05
_RISK_MARGIN = 0.05
#: Below this AUC the data say too little about R², and the conventional Nagelkerke R² of 0.15 is assumed.
_MIN_INFORMATIVE_AUC = 0.6
_DEFAULT_NAGELKERKE_R2 = 0.15
_MAX_ASSUMED_AUC = 0.95


def compute_minimum_sample_size(parameter_count: int, prevalence: float, cox_snell_r2: float) -> int:
    """Return the largest of the sizes that limit shrinkage, optimism and the error of the overall risk."""

    def compute_size_for_shrinkage(shrinkage: float) -> float:
        return parameter_count / ((shrinkage - 1) * math.log(1 - cox_snell_r2 / shrinkage))

    optimism_shrinkage = cox_snell_r2 / (cox_snell_r2 + _MAX_OPTIMISM * _compute_max_r2(prevalence))
    return math.ceil(
        max(
            compute_size_for_shrinkage(_TARGET_SHRINKAGE),
            compute_size_for_shrinkage(optimism_shrinkage),
            (1.96 / _RISK_MARGIN) ** 2 * prevalence * (1 - prevalence),
        )
    )


def convert_auc_to_r2(auc: float, prevalence: float) -> float:
    """Compute the Cox-Snell R² of normal scores with equal variance and this `auc`, by quadrature."""
    separation = math.sqrt(2) * special.ndtri(auc)
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    weights /= weights.sum()
    offset = special.logit(prevalence) - separation**2 / 2
    positive_likelihood = weights @ special.log_expit(offset + separation * (nodes + separation))
    negative_likelihood = weights @ special.log_expit(-offset - separation * nodes)
    log_likelihood = prevalence * positive_likelihood + (1 - prevalence) * negative_likelihood
    return float(1 - (1 - _compute_max_r2(prevalence)) * math.exp(-2 * log_likelihood))


def assess_sample_size(
    patient_count: int, event_count: int, auc: float, candidate_count: int, selected_count: int
) -> SampleSize:
    """Compare a cohort with the minimum size, taking its cross-validated `auc` as the anticipated one."""
    prevalence = event_count / patient_count
    assumed_auc = min(auc, _MAX_ASSUMED_AUC) if auc >= _MIN_INFORMATIVE_AUC else None
    if assumed_auc is None:
        r2 = _DEFAULT_NAGELKERKE_R2 * _compute_max_r2(prevalence)
    else:
        r2 = convert_auc_to_r2(assumed_auc, prevalence)
    return {
        "patients": patient_count,
        "events": event_count,
        "assumed_auc": assumed_auc,
        "cox_snell_r2": r2,
        "candidate_parameters": candidate_count,
        "required_patients": compute_minimum_sample_size(candidate_count, prevalence, r2),
        "selected_parameters": selected_count,
        "required_patients_for_selected": compute_minimum_sample_size(selected_count, prevalence, r2),
    }


def _compute_max_r2(prevalence: float) -> float:
    return float(1 - (prevalence**prevalence * (1 - prevalence) ** (1 - prevalence)) ** 2)
