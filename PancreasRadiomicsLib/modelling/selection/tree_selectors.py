"""Selectors that rank columns with tree ensembles. See `Selector` for the common parameters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from ..classifiers.forest import grow_forest
from ..classifiers.tree_prediction import compute_permutation_importance
from ..folds import make_inner_splits
from ..scoring.predictors import Array
from .base import CandidateColumns, Selector, argsort_descending
from .boosting import compute_adaboost_importance, compute_gradient_boosting_importance
from .extra_trees import compute_extra_trees_importance

_MIN_SHADOW_COUNT = 5


@dataclass(eq=False, repr=False, kw_only=True)
class BorutaSelector(Selector):
    """Keep the columns that beat the best of the permuted (shadow) columns more often than chance.

    After Kursa and Rudnicki, "Feature Selection with the Boruta Package". Columns that are still undecided
    after the last round are dropped.

    Parameters
    ----------
    tree_count : int
        The size of each round's forest.
    max_rounds : int
        The largest number of rounds.
    alpha : float
        The significance level, before Bonferroni's correction.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import BorutaSelector
    >>> x = np.column_stack([np.arange(40) % 5, np.arange(40)])
    >>> BorutaSelector().fit(x, np.arange(40) >= 20).get_feature_names_out().tolist()
    ['x1']
    """

    tree_count: int = 200
    max_rounds: int = 100
    alpha: float = 0.01

    title = "Boruta"
    score_title = "Mean permutation importance (z-score)"

    def select_columns(self, candidates: CandidateColumns) -> Array:
        x, y = candidates.select_independent_rows()
        rng = np.random.default_rng(self.random_state)
        column_count = x.shape[1]
        corrected_alpha = self.alpha / column_count
        hit_counts = np.zeros(column_count, int)
        decisions = np.zeros(column_count, int)  # 1 is confirmed, -1 rejected and 0 undecided.
        importance_sums = np.zeros(column_count)
        round_counts = np.zeros(column_count)
        for round_number in range(1, self.max_rounds + 1):
            active = np.flatnonzero(decisions >= 0)
            seed = int(rng.integers(2**31))
            shadows = rng.permuted(x[:, np.resize(active, max(len(active), _MIN_SHADOW_COUNT))], axis=0)
            extended = np.hstack([x[:, active], shadows])
            trees = grow_forest(extended, y, np.arange(len(y)), tree_count=self.tree_count, seed=seed)
            importance = compute_permutation_importance(trees, extended, y, seed)
            hit_counts[active] += importance[: len(active)] > importance[len(active) :].max()
            importance_sums[active] += importance[: len(active)]
            round_counts[active] += 1
            miss_counts = round_number - hit_counts
            decisions[(decisions == 0) & (bdtr(miss_counts, round_number, 0.5) < corrected_alpha)] = 1
            decisions[(decisions == 0) & (bdtr(hit_counts, round_number, 0.5) < corrected_alpha)] = -1
            if decisions.all():
                break
        self._record_scores(candidates, importance_sums / round_counts)
        is_confirmed = decisions > 0
        return argsort_descending(np.where(is_confirmed, hit_counts, -1))[: np.count_nonzero(is_confirmed)]

    def describe(self) -> str:
        return (
            f"Boruta confirmed predictors by permutation importance (up to {self.max_rounds} forests of "
            f"{self.tree_count} trees, Bonferroni-corrected p below {self.alpha:g})"
        )


@dataclass(eq=False, repr=False, kw_only=True)
class TreeImportanceSelector(Selector):
    """Keep the best columns by their mean importance in four tree ensembles, over repeated inner folds.

    The ensembles are gradient boosting by XGBoost's exact greedy algorithm, a random forest, AdaBoost and
    extremely randomised trees. All four are built in, so the result does not depend on optional packages.

    Parameters
    ----------
    max_features : int
        The number of columns kept.
    repeats : int
        The number of repeats of five inner folds.
    tree_count : int
        The size of each ensemble.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import TreeImportanceSelector
    >>> x = np.column_stack([np.arange(40) % 5, np.arange(40)])
    >>> TreeImportanceSelector(max_features=1).fit(x, np.arange(40) >= 20).get_feature_names_out().tolist()
    ['x1']
    """

    max_features: int = 8
    repeats: int = 2
    tree_count: int = 50

    title = "Tree ensemble importance"
    score_title = "Mean importance"

    def select_columns(self, candidates: CandidateColumns) -> Array:
        importances = []
        for repeat in range(self.repeats):
            seed = (self.random_state + repeat) % 2**31
            for rows, _ in make_inner_splits(candidates.y, candidates.patients, 5, seed):
                x = candidates.x[rows]
                y = candidates.y[rows]
                importances += [
                    compute_gradient_boosting_importance(x, y, self.tree_count),
                    grow_forest(
                        x, y, candidates.patients[rows], tree_count=self.tree_count, seed=seed
                    ).importance,
                    compute_adaboost_importance(x, y, self.tree_count),
                    compute_extra_trees_importance(x, y, self.tree_count, seed),
                ]
        mean_importance = np.mean([values / (values.sum() or 1) for values in importances], axis=0)
        self._record_scores(candidates, mean_importance)
        return argsort_descending(mean_importance)[: self.max_features]

    def describe(self) -> str:
        return (
            f"the top {self.max_features} were kept by their mean importance in gradient boosting (XGBoost's "
            f"exact algorithm), a random forest, AdaBoost and extra trees ({self.tree_count} trees each, "
            f"over {self.repeats} repeats of 5 inner folds)"
        )
