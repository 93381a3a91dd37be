"""Selectors that rank columns by statistics or linear models. See `Selector` for the common parameters."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from scipy.special import xlogy
from sklearn.linear_model import ElasticNetCV

from ..classifiers.forest import grow_forest
from ..classifiers.ridge_path import fit_ridge_coefficients
from ..folds import make_inner_splits
from ..scoring.predictors import Array
from ..significance import compute_rank_sum_p
from .base import CandidateColumns, Selector, argsort_descending, binarize_labels, normalize_columns
from .lasso import fit_lasso_batch


@dataclass(eq=False, repr=False, kw_only=True)
class EnsembleRanker(Selector):
    """Order all columns by their mean rank under five criteria.

    The criteria are the rank-sum p value, the Pearson and Spearman correlations with the label, the ridge
    logistic coefficient and the importance in a random forest.

    Parameters
    ----------
    tree_count : int
        The size of the forest.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import EnsembleRanker
    >>> x = np.column_stack([np.arange(20) % 5, np.arange(20)])
    >>> EnsembleRanker().fit(x, np.arange(20) >= 10).get_feature_names_out().tolist()
    ['x1', 'x0']
    """

    tree_count: int = 200

    title = "Ensemble ranking"
    score_title = "Mean rank (higher is better)"

    def select_columns(self, candidates: CandidateColumns) -> Array:
        x, y = candidates.select_independent_rows()
        ranks = stats.rankdata(x, axis=0)
        forest = grow_forest(
            candidates.x,
            candidates.y,
            candidates.patients,
            tree_count=self.tree_count,
            seed=self.random_state,
            weight_exponent=1,
        )
        criteria = [
            _compute_rank_sum_z(ranks, y) if y.max() == 1 else -compute_rank_sum_p(x, y),
            _compute_label_correlation(x, y),
            _compute_label_correlation(ranks, y),
            np.abs(fit_ridge_coefficients(x, y, 0.1, 300)).max(axis=0),
            forest.importance,
        ]
        mean_ranks = stats.rankdata(criteria, axis=1).mean(axis=0)
        self._record_scores(candidates, mean_ranks)
        return argsort_descending(mean_ranks)

    def describe(self) -> str:
        return (
            "features were ordered by their mean rank under the rank-sum p, Pearson and Spearman "
            f"correlation, ridge logistic coefficients and the importance in a forest of {self.tree_count} "
            "trees"
        )


def _compute_rank_sum_z(ranks: Array, y: Array) -> Array:
    """Compute the absolute z-scores behind `compute_rank_sum_p` for two classes, without ranking again."""
    deviations = ranks - (len(y) + 1) / 2
    variances = y.sum() * (len(y) - y.sum()) / (len(y) * (len(y) - 1)) * (deviations**2).sum(axis=0)
    return np.asarray((np.abs(y @ deviations) - 0.5).clip(0) / np.sqrt(np.maximum(variances, 1e-300)))


def _compute_label_correlation(x: Array, y: Array) -> Array:
    """Compute each column's largest absolute Pearson correlation with a class indicator."""
    indicators = normalize_columns(binarize_labels(y).T.astype(float))
    return np.asarray(np.abs(indicators.T @ normalize_columns(x)).max(axis=0))


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetSelector(Selector):
    """Keep the columns with a nonzero coefficient in a least-squares elastic net of the class indicators.

    Parameters
    ----------
    l1_ratio : float
        The L1 fraction of the penalty.
    penalty_count : int
        The number of penalty strengths on the path that inner folds search.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import ElasticNetSelector
    >>> x = np.column_stack([np.arange(20) % 2, np.arange(20)])
    >>> ElasticNetSelector().fit(x, np.arange(20) >= 10).get_feature_names_out().tolist()
    ['x1']
    """

    l1_ratio: float = 0.5
    penalty_count: int = 20

    title = "Elastic net"
    score_title = "Absolute coefficient"

    def select_columns(self, candidates: CandidateColumns) -> Array:
        splits = make_inner_splits(candidates.y, candidates.patients, 5, self.random_state)
        coefficients = []
        for target in binarize_labels(candidates.y).astype(float):
            max_alpha = np.abs((target - target.mean()) @ candidates.x).max() / len(target) / self.l1_ratio
            alphas = (max_alpha * 1.001 + 1e-12) * np.geomspace(1, 0.05, self.penalty_count)
            model = ElasticNetCV(l1_ratio=self.l1_ratio, alphas=alphas, cv=splits, tol=1e-3)
            coefficients.append(np.abs(model.fit(candidates.x, target).coef_))
        magnitudes = np.max(coefficients, axis=0)
        self._record_scores(candidates, magnitudes)
        return argsort_descending(magnitudes)[: np.count_nonzero(magnitudes)]

    def describe(self) -> str:
        return (
            f"features were selected by a least-squares elastic net (L1 ratio {self.l1_ratio:g}), with the "
            f"best of {self.penalty_count} penalties in inner folds"
        )


@dataclass(eq=False, repr=False, kw_only=True)
class ClusteredMrmrSelector(Selector):
    """Keep the most informative column of each correlated cluster, and rank those columns by mRMR.

    mRMR is minimum redundancy, maximum relevance. Mutual information is computed on values that are
    discretised into three levels, at half a standard deviation from the mean.

    Parameters
    ----------
    min_correlation : float
        The absolute Pearson correlation at which complete-linkage clusters are cut.
    max_features : int
        The number of columns kept.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import ClusteredMrmrSelector
    >>> x = np.column_stack([np.arange(20) % 5, np.arange(20), 2 * np.arange(20)])
    >>> ClusteredMrmrSelector().fit(x, np.arange(20) >= 10).get_feature_names_out().tolist()
    ['x1', 'x0']
    """

    min_correlation: float = 0.8
    max_features: int = 20

    title = "Clustering and mRMR"
    score_title = "Mutual information (nats)"

    def select_columns(self, candidates: CandidateColumns) -> Array:
        normalized = normalize_columns(candidates.x)
        levels = np.digitize(normalized * np.sqrt(len(normalized)), [-0.5, 0.5])
        relevance = compute_mutual_information(levels, candidates.y)
        self._record_scores(candidates, relevance)
        representatives = argsort_descending(relevance)
        if len(representatives) > 1:
            distances = squareform((1 - np.abs(normalized.T @ normalized)).clip(0), checks=False)
            linkage = hierarchy.linkage(distances, "complete")
            clusters = hierarchy.fcluster(linkage, 1 - self.min_correlation, "distance")
            first_positions = np.unique(clusters[representatives], return_index=True)[1]
            representatives = representatives[np.sort(first_positions)]
        levels = levels[:, representatives]
        relevance = relevance[representatives]
        ranking = [0]
        redundancy = np.zeros(len(representatives))
        while len(ranking) < min(self.max_features, len(representatives)):
            redundancy += compute_mutual_information(levels, levels[:, ranking[-1]])
            redundancy[ranking[-1]] = np.inf
            ranking.append(int(np.argmax(relevance - redundancy / len(ranking))))
        return representatives[ranking]

    def describe(self) -> str:
        return (
            f"features were clustered by complete linkage at a correlation of {self.min_correlation:g}, and "
            f"the most informative of each cluster were ranked by mRMR to give the top {self.max_features}"
        )


def compute_mutual_information(levels: Array, target: Array) -> Array:
    """Compute the mutual information, in nats, between each column of small integers and `target`."""
    column_count = levels.shape[1]
    level_count = levels.max() + 1
    target_count = target.max() + 1
    cells = (np.arange(column_count) * level_count + levels) * target_count + target[:, None]
    joint = np.bincount(cells.ravel(), minlength=column_count * level_count * target_count) / len(target)
    joint = joint.reshape(column_count, level_count, target_count)

    def compute_negative_entropy(probabilities: Array) -> Array:
        return np.asarray(xlogy(probabilities, probabilities).reshape(column_count, -1).sum(axis=1))

    return np.asarray(
        compute_negative_entropy(joint)
        - compute_negative_entropy(joint.sum(axis=1))
        - compute_negative_entropy(joint.sum(axis=2))
    )


@dataclass(eq=False, repr=False, kw_only=True)
class RandomizedLassoSelector(Selector):
    """Stability selection: rank columns by how often a randomised L1 logistic model selects them.

    Columns that are never selected are dropped. Each fit sees a subsample of the patients, with the penalty
    doubled on a random half of the columns. The penalty grows as the square root of the sample size, as the
    gradient of an uninformative column does.

    Parameters
    ----------
    resample_count : int
        The number of fits.
    sample_fraction : float
        The fraction of each class's patients in a fit.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import RandomizedLassoSelector
    >>> x = np.column_stack([np.arange(20) % 2, np.arange(20)])
    >>> RandomizedLassoSelector().fit(x, np.arange(20) >= 10).get_feature_names_out().tolist()
    ['x1']
    """

    resample_count: int = 200
    sample_fraction: float = 0.75

    title = "Stability selection"
    score_title = "Fraction of fits that selected it"

    def select_columns(self, candidates: CandidateColumns) -> Array:
        x, y = candidates.select_independent_rows()
        rng = np.random.default_rng(self.random_state)
        class_rows = [np.flatnonzero(y == class_index) for class_index in np.unique(y)]
        in_sample = np.zeros((self.resample_count, len(y)), bool)
        column_scales = np.zeros((self.resample_count, x.shape[1]))
        for resample in range(self.resample_count):
            for rows in class_rows:
                in_sample[
                    resample, rng.permutation(rows)[: int(np.ceil(self.sample_fraction * len(rows)))]
                ] = True
            column_scales[resample] = rng.choice([0.5, 1.0], x.shape[1])
        penalties = np.sqrt(self.sample_fraction * len(y)) / 1.5 / column_scales
        magnitudes = np.zeros_like(column_scales)
        for target in binarize_labels(y):
            magnitudes += np.abs(fit_lasso_batch(x, target, in_sample, penalties)) / column_scales
        selection_counts = np.count_nonzero(magnitudes, axis=0)
        self._record_scores(candidates, selection_counts / self.resample_count)
        return np.lexsort((-magnitudes.sum(axis=0), -selection_counts))[: np.count_nonzero(selection_counts)]

    def describe(self) -> str:
        return (
            f"stability selection ranked features by their use in {self.resample_count} randomised L1 "
            f"logistic models, each on {self.sample_fraction:.0%} of the patients, and dropped those never "
            "used"
        )
