"""ComBat: remove each site's additive and multiplicative effect on the features.

This is the parametric empirical Bayes method of Johnson, Li and Rabinovic, "Adjusting batch effects in
microarray expression data using empirical Bayes methods". No covariate is preserved, because the label of a
new case is unknown.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from ...errors import InputError
from ..estimator_input import TableInput, get_input_names, validate_mixed_table
from ..scoring.predictors import Array

MIN_SITE_CASES = 3


@dataclass(eq=False, repr=False)
class ComBat(TransformerMixin, BaseEstimator):
    """Harmonise numeric columns across sites, and drop the site column.

    Missing values stay missing. A column that is constant or nearly empty within a site is unchanged there.

    Parameters
    ----------
    site : str or int, optional
        The name or the position of the column of sites. None means that all rows come from one site, so that
        there is nothing to correct.
    handle_unknown : {"error", "ignore"}
        What `transform` does with a row whose site had fewer than 3 training rows: raise `InputError`, or
        leave the row uncorrected.

    Attributes
    ----------
    corrections_ : dict
        For each site, the factor and the offset of each column, with shape (2, columns).

    Examples
    --------
    >>> import pandas as pd
    >>> from PancreasRadiomicsLib.estimators import ComBat
    >>> table = pd.DataFrame({"mean_hu": [1.0, 2, 3, 11, 12, 13], "site": list("aaabbb")})
    >>> ComBat(site="site").fit_transform(table)["mean_hu"].round(1).tolist()
    [6.2, 7.0, 7.8, 6.2, 7.0, 7.8]
    """

    site: str | int | None = None
    handle_unknown: Literal["error", "ignore"] = "error"

    def fit(self, X: TableInput, y: ArrayLike | None = None) -> Self:  # noqa: ARG002
        """Estimate the correction of each site. `y` is ignored."""
        table = validate_mixed_table(self, X, reset=True)
        x, sites, has_site = self._split_columns(table)
        self.corrections_ = fit_combat(x[has_site], sites[has_site])
        if not self.corrections_:
            identity = make_identity_correction(x.shape[1])
            self.corrections_ = dict.fromkeys(_list_correctable_sites(sites[has_site]), identity)
        return self

    def transform(self, X: TableInput) -> pd.DataFrame | Array:
        """Return the harmonised columns, as a DataFrame if `X` is one."""
        table = validate_mixed_table(self, X, reset=False)
        x, sites, _ = self._split_columns(table)
        if self.site is not None and self.handle_unknown != "ignore":
            check_known_sites(sites, self.corrections_)
        x = apply_combat(x, sites, self.corrections_)
        return pd.DataFrame(x, X.index, self.get_feature_names_out()) if isinstance(X, pd.DataFrame) else x

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the input names, without that of the site column."""
        names = get_input_names(self, input_features)
        return names if self.site is None else np.delete(names, self._get_site_index())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _get_site_index(self) -> int:
        return self.site if isinstance(self.site, int) else get_input_names(self).tolist().index(self.site)

    def _split_columns(self, table: pd.DataFrame) -> tuple[Array, Array, Array]:
        """Return the values, each row's site as text, and whether each row has a site."""
        x = table[self.get_feature_names_out()].to_numpy(float, copy=True)
        if self.site is None:
            return x, np.full(len(x), ""), np.ones(len(x), bool)
        sites = table[get_input_names(self)[self._get_site_index()]]
        return x, sites.to_numpy(str), sites.notna().to_numpy()


def make_identity_correction(column_count: int) -> Array:
    """Return factors of 1 and offsets of 0, with shape (2, columns)."""
    return np.array([np.ones(column_count), np.zeros(column_count)])


def fit_combat(x: Array, sites: Array) -> dict[str, Array]:
    """Estimate the factor and offset of each column, with shape (2, columns), for each site with enough rows.

    `x` may hold NaN. The result is empty if fewer than two sites have `MIN_SITE_CASES` rows.
    """
    site_names = _list_correctable_sites(sites)
    if len(site_names) < 2 or not x.size:
        return {}
    site_values = [np.ma.masked_invalid(x[sites == name]) for name in site_names]
    counts = np.array([values.count(axis=0) for values in site_values])
    means = np.array([values.mean(axis=0).filled(0) for values in site_values])
    variances = np.array([values.var(axis=0, ddof=1).filled(0) for values in site_values])
    total_count = np.maximum(counts.sum(axis=0), 1)
    grand_mean = (counts * means).sum(axis=0) / total_count
    pooled_variance = ((counts - 1) * variances).sum(axis=0) / total_count
    corrections = {}
    for name, count, mean, variance in zip(site_names, counts, means, variances, strict=True):
        is_usable = (count >= MIN_SITE_CASES) & (variance > 1e-24 * mean**2)
        center = grand_mean[is_usable]
        std = np.sqrt(pooled_variance[is_usable])
        location, scale = _shrink_site_effects(
            (mean[is_usable] - center) / std, variance[is_usable] / std**2, count[is_usable]
        )
        factor = scale**-0.5
        corrections[name] = make_identity_correction(x.shape[1])
        corrections[name][:, is_usable] = factor, center - (center + location * std) * factor
    return corrections


def check_known_sites(sites: Array, corrections: dict[str, Array]) -> None:
    """Raise `InputError` if any of `sites` has no correction."""
    if unknown_sites := sorted(set(sites.tolist()) - set(corrections)):
        raise InputError(
            f"ComBat has no correction for the site '{unknown_sites[0]}'",
            code="unseen_site",
            remedy=f"fit it on at least {MIN_SITE_CASES} rows of that site",
            value=unknown_sites[0],
        )


def apply_combat(x: Array, sites: Array, corrections: dict[str, Array]) -> Array:
    """Correct `x` in place and return it. Rows whose site has no correction are unchanged."""
    for site, (factor, offset) in corrections.items():
        rows = sites == site
        x[rows] = x[rows] * factor + offset
    return x


def _list_correctable_sites(sites: Array) -> list[str]:
    names, counts = np.unique(sites, return_counts=True)
    return [str(name) for name in names[counts >= MIN_SITE_CASES]]


def _shrink_site_effects(location: Array, scale: Array, count: Array) -> tuple[Array, Array]:
    """Compute the posterior location and scale effects of one site, with priors pooled over its features."""
    if len(location) < 2 or scale.var() < 1e-24:
        return location, scale
    prior_mean = location.mean()
    prior_variance = location.var(ddof=1)
    prior_shape = 2 + scale.mean() ** 2 / scale.var(ddof=1)
    prior_rate = scale.mean() * (prior_shape - 1)
    posterior_scale = scale
    for _ in range(100):
        weight = count * prior_variance
        posterior_location = (weight * location + posterior_scale * prior_mean) / (weight + posterior_scale)
        sum_of_squares = (count - 1) * scale + count * (location - posterior_location) ** 2
        previous_scale = posterior_scale
        posterior_scale = (sum_of_squares / 2 + prior_rate) / (count / 2 + prior_shape - 1)
        if np.allclose(previous_scale, posterior_scale, rtol=1e-9, atol=0):
            break
    return posterior_location, posterior_scale
