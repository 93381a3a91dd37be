"""Selectors that filter columns without fitting a model. See `Selector` for the common parameters."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from ...perturbation.agreement import RepeatedMeasurements
from .. import significance
from ..estimator_input import TableInput, get_input_names, validate_mixed_table
from ..preprocessing.preprocessor import get_source_column, is_feature
from ..scoring.predictors import Array
from ..shared_selections import select_once
from .base import CandidateColumns, Selector, normalize_columns, select_uncorrelated


@dataclass(eq=False, repr=False, kw_only=True)
class FixedSelector(Selector):
    """Keep the columns that `inputs` names, with the indicator columns of their categories."""

    inputs: tuple[str, ...] = ()

    title = "Prespecified predictors"

    def select_columns(self, candidates: CandidateColumns) -> list[int]:
        inputs = set(self.inputs)
        return [index for index, name in enumerate(candidates.names) if get_source_column(name) in inputs]

    def describe(self) -> str:
        return f"{len(self.inputs)} predictors were prespecified"


@dataclass(eq=False, repr=False, kw_only=True)
class StabilityFilter(Selector):
    """Keep the features whose agreement under perturbation, among the training cases, passes its threshold.

    The input must be a DataFrame with an index level `case_id`. Columns that are not named like features are
    kept. So are all features if too few of the training cases were perturbed.

    Parameters
    ----------
    measurements : RepeatedMeasurements, optional
        The result of `load_stability`. With None, nothing is filtered.

    Attributes
    ----------
    skipped_ : bool
        Whether there were too few measurements to filter by.

    Examples
    --------
    >>> import pandas as pd
    >>> from PancreasRadiomicsLib.estimators import StabilityFilter, load_stability
    >>> table = pd.read_csv("features.csv", index_col="case_id").filter(like="_rif_").dropna(axis=1)
    >>> risk = pd.read_csv("cases.csv")["risk"]
    >>> StabilityFilter(measurements=load_stability("stability")).fit(table, risk).skipped_
    False
    """

    measurements: RepeatedMeasurements | None = None

    title = "Stability filter"

    def fit(self, X: TableInput, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:  # noqa: ARG002
        """Select the stable features. Only the index and the column names of `X` are read."""
        table = validate_mixed_table(self, X, reset=True)
        names = get_input_names(self)
        stable_features = None
        if self.measurements is not None and any(map(is_feature, names)):
            if "case_id" not in table.index.names:
                raise ValueError("StabilityFilter needs a DataFrame with an index level named case_id.")
            case_ids = [str(case_id) for case_id in table.index.get_level_values("case_id").tolist()]
            stable_features = select_once(
                lambda: (self.measurements, *case_ids),
                partial(self.measurements.select_stable_features, case_ids),
            )
        self.skipped_ = stable_features is None
        passed = {*self.exempt, *(names if stable_features is None else stable_features)}
        self.selected_indices_ = np.flatnonzero([name in passed or not is_feature(name) for name in names])
        self.selected_columns_ = names[self.selected_indices_].tolist()
        self.scores_ = {}
        return self

    def transform(self, X: TableInput) -> pd.DataFrame | Array:
        """Return the selected columns, which may hold missing values and text."""
        table = validate_mixed_table(self, X, reset=False).iloc[:, self.selected_indices_]
        return table if isinstance(X, pd.DataFrame) else table.to_numpy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = False
        return tags

    def describe(self) -> str:
        if self.measurements is None or getattr(self, "skipped_", True):
            return ""
        families_by_rule: dict[str, list[str]] = {}
        for name, family in self.measurements.families.items():
            comparison = "of at least" if family.measure == "CCC" else "above"
            families_by_rule.setdefault(f"{family.measure} {comparison} {family.threshold:g}", []).append(
                name
            )
        rules = [f"{rule} under {', '.join(names)}" for rule, names in families_by_rule.items()]
        return f"features were kept with {' and '.join(rules)}"

    def __sklearn_clone__(self) -> Self:
        """Share `measurements`, which scikit-learn would copy for every fold."""
        copy = replace(self)
        if hasattr(self, "_sklearn_output_config"):
            copy._sklearn_output_config = dict(self._sklearn_output_config)
        return copy


@dataclass(eq=False, repr=False, kw_only=True)
class SignificanceFilter(Selector):
    """Keep the columns that differ between the classes, in order of p value.

    Numbers get the Wilcoxon rank-sum test, or the Kruskal-Wallis test for more than two classes. Categories
    get the chi-square test or Fisher's test.

    Parameters
    ----------
    alpha : float
        The largest p value that passes.
    kruskal : bool
        Use the Kruskal-Wallis test for two classes too.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import SignificanceFilter
    >>> x = np.column_stack([np.arange(20) % 5, np.arange(20)])
    >>> SignificanceFilter().fit(x, np.arange(20) >= 10).get_feature_names_out().tolist()
    ['x1']
    """

    alpha: float = 0.05
    kruskal: bool = False

    title = "Significance filter"
    score_title = "p value"

    def select_columns(self, candidates: CandidateColumns) -> Array:
        x, y = candidates.select_independent_rows()
        self.used_kruskal_ = self.kruskal or y.max() > 1
        run_test = (
            significance.compute_kruskal_wallis_p if self.used_kruskal_ else significance.compute_rank_sum_p
        )
        p_values = run_test(x, y)
        indicators_by_factor: dict[str, list[int]] = {}
        for index, name in enumerate(candidates.names):
            if not is_feature(name) and len(np.unique(x[:, index])) <= 2:
                indicators_by_factor.setdefault(get_source_column(name), []).append(index)
        for indices in indicators_by_factor.values():
            categories = np.unique(x[:, indices], axis=0, return_inverse=True)[1].ravel()
            counts = significance.make_contingency_table(categories, y)
            p_values[indices] = significance.compute_contingency_p(counts)
        self._record_scores(candidates, p_values)
        return np.argsort(p_values, kind="stable")[: np.count_nonzero(p_values <= self.alpha)]

    def describe(self) -> str:
        test = "Kruskal-Wallis" if getattr(self, "used_kruskal_", self.kruskal) else "rank-sum"
        return (
            f"predictors with p of at most {self.alpha:g} by the {test} test, or for categories by the "
            "chi-square or Fisher's test, were ranked by p"
        )


@dataclass(eq=False, repr=False, kw_only=True)
class CorrelationFilter(Selector):
    """Of two correlated columns, keep the earlier one, which the previous selector ranked higher.

    Parameters
    ----------
    max_correlation : float
        The largest absolute Pearson correlation between two selected columns.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import CorrelationFilter
    >>> x = np.array([[1, 2, 1], [2, 4, 0], [3, 6, 0], [4, 8, 1]])
    >>> CorrelationFilter().fit(x, [0, 0, 1, 1]).get_feature_names_out().tolist()
    ['x0', 'x2']
    """

    max_correlation: float = 0.75

    title = "Correlation filter"

    def select_columns(self, candidates: CandidateColumns) -> list[int]:
        return select_uncorrelated(normalize_columns(candidates.x), self.max_correlation)

    def describe(self) -> str:
        return (
            f"of two features with an absolute Pearson correlation above {self.max_correlation:g}, the "
            "higher ranked was kept"
        )
