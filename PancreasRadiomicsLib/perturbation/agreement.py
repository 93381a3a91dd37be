"""Agreement between repeated measurements, for many features at once.

Every function takes `values` of shape (cases, variants, features), or (cases, variants) for one feature. Each
feature uses its complete cases: those in which it has a value for every variant. The result is NaN with fewer
than `MIN_CASE_COUNT` of those, and for a constant feature.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtri, ndtri, stdtrit

from ..errors import InputError, make_unknown_name_error
from ..images.geometry import Array
from ..protocol.perturbations import AgreementMeasure
from ..protocol.settings import Protocol

MIN_CASE_COUNT = 5
#: With fewer cases than this, the report warns that the confidence intervals are wide.
RECOMMENDED_CASE_COUNT = 30
ICC_FORMS = ("ICC(2,1)", "ICC(1,1)", "ICC(3,1)")
#: A feature whose deviations from its mean are at most this fraction of the mean is constant.
_RELATIVE_TOLERANCE = 1e-13


class Agreement(NamedTuple):
    """For each feature: the coefficient, its confidence limits, and the number of complete cases."""

    value: Array
    low: Array
    high: Array
    cases: Array


class _TwoWayDesign(NamedTuple):
    """`n` complete cases by `k` variants, centred on the grand mean, with zeros for incomplete cases."""

    centred: Array
    is_complete: Array
    n: Array
    k: int
    is_defined: Array


def icc(values: ArrayLike, form: str = "ICC(2,1)", confidence: float = 0.95) -> Agreement:
    """Compute intraclass correlation coefficients (ICCs) and their confidence intervals.

    The forms and intervals are those of Shrout and Fleiss, "Intraclass correlations: uses in assessing rater
    reliability".

    Parameters
    ----------
    values : array_like
        Shape (cases, variants, features), or (cases, variants) for one feature. NaN is a missing value, and
        excludes its case for that feature.
    form : str
        "ICC(2,1)" for absolute agreement, "ICC(3,1)" for consistency, or the one-way "ICC(1,1)".
    confidence : float
        The coverage of the interval.

    Returns
    -------
    Agreement
        The arrays `value`, `low`, `high` and `cases`, with an element for each feature. The coefficient is
        NaN for a constant feature, and with fewer than 5 complete cases.

    Raises
    ------
    InputError
        If `form` is unknown, or `values` has fewer than 2 dimensions.

    Examples
    --------
    >>> ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    >>> round(float(pr.icc(ratings).value), 2)
    0.29
    """
    if form not in ICC_FORMS:
        raise make_unknown_name_error("ICC form", form, ICC_FORMS, "form")
    design = _build_two_way_design(values)
    n = design.n
    k = design.k
    quantile = (1 + confidence) / 2
    with np.errstate(all="ignore"):
        case_means = design.centred.mean(axis=1, keepdims=True)
        variant_means = design.centred.sum(axis=0, keepdims=True) / n
        residuals = design.centred - case_means - variant_means * design.is_complete
        ms_cases = k * _compute_sum_of_squares(case_means) / (n - 1)
        ms_variants = n * _compute_sum_of_squares(variant_means) / (k - 1)
        ms_error = _compute_sum_of_squares(residuals) / ((n - 1) * (k - 1))
        if form == "ICC(2,1)":
            estimates = _compute_absolute_agreement(ms_cases, ms_variants, ms_error, n, k, quantile)
            return _build_agreement(design, *estimates)
        df_error = (n - 1) * (k - 1)
        if form == "ICC(1,1)":
            ms_error = (ms_variants + (n - 1) * ms_error) / n
            df_error = n * (k - 1)
        f_ratios = (1, 1 / fdtri(n - 1, df_error, quantile), fdtri(df_error, n - 1, quantile))
        estimates = tuple((ms_cases * f - ms_error) / (ms_cases * f + (k - 1) * ms_error) for f in f_ratios)
        return _build_agreement(design, *estimates)


def ccc(values: ArrayLike, confidence: float = 0.95) -> Agreement:
    """Compute Lin's concordance correlation coefficients (CCCs), with his interval on Fisher's z scale.

    Parameters
    ----------
    values : array_like
        As for `icc`. With more than two variants the result is the overall CCC, which pools all pairs and has
        no interval.
    confidence : float
        The coverage of the interval.

    Returns
    -------
    Agreement
        As for `icc`.

    Raises
    ------
    InputError
        If `values` has fewer than 2 dimensions.

    Examples
    --------
    >>> round(float(pr.ccc([[1, 2], [2, 3], [3, 4], [4, 5], [5, 6]]).value), 2)
    0.8
    """
    design = _build_two_way_design(values)
    n = design.n
    k = design.k
    with np.errstate(all="ignore"):
        means = design.centred.sum(axis=0, keepdims=True) / n
        deviations = design.centred - means * design.is_complete
        variance_sum = _compute_sum_of_squares(deviations) / n
        covariance_sum = _compute_sum_of_squares(deviations.sum(axis=1, keepdims=True)) / n - variance_sum
        value = covariance_sum / ((k - 1) * variance_sum + k * _compute_sum_of_squares(means))
        z_margin = np.full_like(value, np.nan)
        if k == 2:
            std_product = np.sqrt((deviations**2).sum(axis=0) / n).prod(axis=0)
            pearson_r = covariance_sum / 2 / std_product
            squared_shift = (means[0, 0] - means[0, 1]) ** 2 / std_product
            accuracy = 2 * std_product / (variance_sum + squared_shift * std_product)
            complement = 1 - value**2
            shift_term = squared_shift * value * (2 * (1 - value) - accuracy * squared_shift / 2)
            precision_term = (1 - pearson_r**2) * accuracy**2 / complement
            z_variance = (precision_term + accuracy * value * shift_term / complement**2) / (n - 2)
            z_margin = ndtri((1 + confidence) / 2) * np.sqrt(np.maximum(z_variance, 0))
        z = np.arctanh(value)
        return _build_agreement(design, value, np.tanh(z - z_margin), np.tanh(z + z_margin))


def compute_agreement(values: ArrayLike, measure: str) -> Agreement:
    """Compute the coefficient that `measure` names: "CCC" or one of `ICC_FORMS`."""
    return ccc(values) if measure == "CCC" else icc(values, measure)


class LimitsOfAgreement(NamedTuple):
    """Bland and Altman's statistics: the mean difference with its 95% interval, and the 95% limits."""

    cases: int
    bias: float
    bias_low: float
    bias_high: float
    sd: float
    limit_low: float
    limit_high: float


def compute_limits_of_agreement(pairs: Array) -> LimitsOfAgreement:
    """Analyse the second column of `pairs` minus the first. With one pair, only the bias is defined."""
    differences = pairs[:, 1] - pairs[:, 0]
    case_count = len(differences)
    bias = float(differences.mean())
    sd = float(differences.std(ddof=1)) if case_count > 1 else np.nan
    bias_margin = float(stdtrit(case_count - 1, 0.975) * sd / np.sqrt(case_count))
    limit_margin = float(ndtri(0.975)) * sd
    return LimitsOfAgreement(
        case_count, bias, bias - bias_margin, bias + bias_margin, sd, bias - limit_margin, bias + limit_margin
    )


def _build_two_way_design(values: ArrayLike) -> _TwoWayDesign:
    array = np.asarray(values, float)
    if array.ndim < 2:
        raise InputError(
            f"The values have shape {array.shape}",
            code="invalid_value",
            remedy="give an array of cases by variants, or of cases by variants by features",
            parameter="values",
        )
    is_complete = np.isfinite(array).all(axis=1, keepdims=True)
    n = is_complete.sum(axis=(0, 1))
    k = array.shape[1]
    centred = np.where(is_complete, array, 0.0)
    grand_mean = centred.sum(axis=(0, 1)) / np.maximum(n * k, 1)
    centred -= is_complete * grand_mean
    varies = np.abs(centred).max(axis=(0, 1), initial=0) > _RELATIVE_TOLERANCE * np.abs(grand_mean)
    return _TwoWayDesign(centred, is_complete, n, k, (n >= MIN_CASE_COUNT) & varies & (k > 1))


def _compute_sum_of_squares(array: Array) -> Array:
    return np.einsum("ij...,ij...->...", array, array)


def _build_agreement(design: _TwoWayDesign, value: Array, low: Array, high: Array) -> Agreement:
    """Set undefined results to NaN, and the interval of a perfect agreement to its limit, [1, 1]."""
    is_perfect = value >= 1 - 1e-15
    value, low, high = (
        np.where(design.is_defined, np.where(is_perfect, 1.0, estimate), np.nan)
        for estimate in (value, low, high)
    )
    return Agreement(value, low, high, design.n)


def _compute_absolute_agreement(
    ms_cases: Array, ms_variants: Array, ms_error: Array, n: Array, k: int, quantile: float
) -> tuple[Array, ...]:
    """Return ICC(2,1) and its limits from the mean squares, with Satterthwaite's degrees of freedom."""
    disagreement = k * ms_variants + (k * n - k - n) * ms_error

    def compute_coefficient(f_ratio: Array | float) -> Array:
        return n * (ms_cases * f_ratio - ms_error) / (disagreement + n * ms_cases * f_ratio)

    value = compute_coefficient(1)
    variant_term = k * value * ms_variants
    error_term = (n * (1 + (k - 1) * value) - k * value) * ms_error
    variant_fraction = variant_term / (variant_term + error_term)
    df = (k - 1) * (n - 1) / ((n - 1) * variant_fraction**2 + (1 - variant_fraction) ** 2)
    low = compute_coefficient(1 / fdtri(n - 1, df, quantile))
    high = compute_coefficient(fdtri(df, n - 1, quantile))
    return value, low, high


@dataclass(frozen=True, eq=False)
class FamilyMeasurements:
    """The values of one family of variants in a cohort, and its criterion of stability.

    Attributes
    ----------
    values
        Shape (cases, variants, features), NaN where missing. The first variant is the unperturbed one.
    optional
        Whether the variants need inputs that cases may lack, such as other readers' masks.
    """

    values: Array
    measure: AgreementMeasure = "ICC(2,1)"
    threshold: float = 0.75
    optional: bool = False

    def compute_agreement(self, rows: Sequence[int], measure: str | None = None) -> Agreement:
        """Compute the agreement among the cases at `rows`, by `measure` or the family's own.

        An optional variant that fewer than `MIN_CASE_COUNT` cases have is ignored, so that a third reader of
        a few cases does not discard the comparison of the first two.
        """
        values = self.values[rows]
        if self.optional:
            has_enough_cases = np.isfinite(values).any(axis=2).sum(axis=0) >= MIN_CASE_COUNT
            if np.count_nonzero(has_enough_cases) >= 2:
                values = values[:, has_enough_cases]
        return compute_agreement(values, measure or self.measure)

    def is_stable(self, coefficients: Array) -> Array:
        """Flag the stable coefficients: an ICC above the threshold, or a CCC of at least the threshold."""
        return coefficients >= self.threshold if self.measure == "CCC" else coefficients > self.threshold

    def is_assessed(self, agreement: Agreement) -> bool:
        """Return whether the family restricts the stable set. An optional one needs enough complete cases."""
        return not self.optional or bool((agreement.cases >= MIN_CASE_COUNT).any())


@dataclass(frozen=True, eq=False)
class RepeatedMeasurements:
    """A cohort's features under every variant, for computing stability on any subset of its cases."""

    case_ids: Sequence[str]
    features: Sequence[str]
    families: Mapping[str, FamilyMeasurements]
    protocol: Protocol | None = None

    def compute_agreements(self, case_ids: Collection[str] | None = None) -> dict[str, Agreement]:
        """Compute each family's agreement among `case_ids`, or all cases. Unknown identifiers are ignored."""
        rows = self._get_row_indices(case_ids)
        return {name: family.compute_agreement(rows) for name, family in self.families.items()}

    def select_stable_features(self, case_ids: Collection[str] | None = None) -> list[str] | None:
        """List the features that are stable in every family, or return None if there are too few cases."""
        agreements = self.cohort_agreements if case_ids is None else self.compute_agreements(case_ids)
        family_flags = [
            family.is_stable(agreements[name].value)
            for name, family in self.families.items()
            if family.is_assessed(agreements[name])
        ]
        if not family_flags or len(self._get_row_indices(case_ids)) < MIN_CASE_COUNT:
            return None
        return [self.features[index] for index in np.flatnonzero(np.all(family_flags, axis=0)).tolist()]

    @cached_property
    def cohort_agreements(self) -> dict[str, Agreement]:
        """Each family's agreement among all the cases."""
        return self.compute_agreements()

    def _get_row_indices(self, case_ids: Collection[str] | None) -> list[int]:
        requested_ids = set(self.case_ids if case_ids is None else case_ids)
        return [row for row, case_id in enumerate(self.case_ids) if case_id in requested_ids]
