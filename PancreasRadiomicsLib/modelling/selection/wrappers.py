"""Selectors that search a ranked list of columns with a classifier. See `Selector` for common parameters."""

from dataclasses import dataclass

from ..classifiers.base import FeatureSubsetScorer, TunedClassifier
from ..classifiers.logistic import TunedLogisticRegression
from .base import CandidateColumns, Selector, normalize_columns, select_uncorrelated


@dataclass(eq=False, repr=False, kw_only=True)
class WrapperSelector(Selector):
    """Base of the searches. `subset_scores_` lists the size and the inner AUC of each subset tried."""

    classifier: TunedClassifier | None = None

    def _make_scorer(self, candidates: CandidateColumns) -> FeatureSubsetScorer:
        self.subset_scores_: list[tuple[int, float]] = []
        classifier = self.classifier or TunedLogisticRegression(random_state=self.random_state)
        return classifier.make_subset_scorer(candidates.y, candidates.patients)


@dataclass(eq=False, repr=False, kw_only=True)
class ForwardSelector(WrapperSelector):
    """Choose a correlation limit, and how many of the leading columns to keep, by inner AUC.

    Parameters
    ----------
    classifier : TunedClassifier, optional
        Scores the subsets. The default is logistic regression.
    max_correlations : tuple of float
        The limits on the absolute Pearson correlation to search.
    max_features : int
        The largest subset.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import ForwardSelector
    >>> x = np.column_stack([np.arange(20), np.arange(20) % 5])
    >>> ForwardSelector().fit(x, np.arange(20) >= 10).get_feature_names_out().tolist()
    ['x0']
    """

    max_correlations: tuple[float, ...] = (1.0,)
    max_features: int = 20

    title = "Forward selection"

    def select_columns(self, candidates: CandidateColumns) -> list[int]:
        score_subset = self._make_scorer(candidates)
        normalized = normalize_columns(candidates.x)
        orders = [
            select_uncorrelated(normalized, limit, self.max_features) for limit in self.max_correlations
        ]
        sizes = range(1, self.max_features + 1)
        subsets = dict.fromkeys(tuple(order[:size]) for size in sizes for order in orders)
        aucs = {subset: score_subset(candidates.x[:, subset]) for subset in subsets}
        self.subset_scores_ = [(len(subset), auc) for subset, auc in aucs.items()]
        return list(max(aucs, key=aucs.__getitem__))

    def describe(self) -> str:
        limits = ", ".join(f"{limit:g}" for limit in self.max_correlations)
        pruning = f"a limit on Pearson correlation ({limits}) and " if min(self.max_correlations) < 1 else ""
        return (
            f"forward selection chose {pruning}the number of top features (1 to {self.max_features}) by "
            "inner AUC"
        )


@dataclass(eq=False, repr=False, kw_only=True)
class IncrementalSelector(WrapperSelector):
    """Add the columns in batches, and keep each batch that raises the inner AUC.

    Parameters
    ----------
    classifier : TunedClassifier, optional
        Scores the subsets. The default is logistic regression.
    batch_size : int
        The number of columns tried together.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import IncrementalSelector
    >>> x = np.column_stack([np.arange(20), np.arange(20) % 5])
    >>> IncrementalSelector(batch_size=1).fit(x, np.arange(20) >= 10).get_feature_names_out().tolist()
    ['x0']
    """

    batch_size: int = 3

    title = "Incremental search"

    def select_columns(self, candidates: CandidateColumns) -> list[int]:
        score_subset = self._make_scorer(candidates)
        indices = range(len(candidates.names))
        selected_indices: list[int] = []
        best_auc = -1.0
        for start in indices[:: self.batch_size]:
            subset = [*selected_indices, *indices[start : start + self.batch_size]]
            auc = score_subset(candidates.x[:, subset])
            self.subset_scores_.append((len(subset), auc))
            if auc > best_auc:
                selected_indices = subset
                best_auc = auc
        return selected_indices

    def describe(self) -> str:
        return f"these were added {self.batch_size} at a time, and kept where they raised the inner AUC"
