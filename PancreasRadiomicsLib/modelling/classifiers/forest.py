"""The random forest."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..folds import Split, make_resubstitution_split
from ..scoring.predictors import MAX_TREE_DEPTH, Array, PredictorData
from .base import Hyperparameters, Trial, TunedClassifier, compute_class_weights, concatenate_fold_scores
from .tree_kernels import GrowthParameters, Trees, grow_trees
from .tree_prediction import predict_staged

#: The minimum leaf size grows with the cohort so that no tree has more leaves. This bounds the size of a
#: model file and the time to score a case.
MAX_LEAVES = 500


def grow_forest(
    x: Array,
    y: Array,
    patients: Array,
    *,
    tree_count: int,
    seed: int,
    max_features: int | None = None,
    min_leaf_size: int = 1,
    max_depth: int | None = None,
    weight_exponent: float = 0,
    use_entropy: bool = False,
) -> Trees:
    """Grow one forest. `max_features` defaults to the square root of the number of columns."""
    parameters = GrowthParameters(
        tree_count=tree_count,
        max_features=max_features or int(np.sqrt(x.shape[1])),
        min_leaf_size=_bound_leaf_size(min_leaf_size, len(y)),
        max_depth=max_depth or MAX_TREE_DEPTH,
        use_entropy=use_entropy,
    )
    return grow_trees(x, y, patients, compute_class_weights(y, weight_exponent), parameters, seed)


@dataclass(eq=False, repr=False, kw_only=True)
class TunedForest(TunedClassifier):
    """A random forest that bootstraps patients. Each tuple parameter is one axis of the search grid.

    Smaller and shallower forests are read off the largest one, so `tree_counts` and `max_depths` add little
    time. See `TunedClassifier` for the common parameters and attributes.

    Parameters
    ----------
    tree_counts : tuple of int
        The numbers of trees.
    max_features : tuple of int or None
        The numbers of columns tried at each split; None for the square root of the number of columns.
    min_leaf_sizes : tuple of int
        The minimum numbers of bootstrap draws in a leaf.
    max_depths : tuple of int or None
        The depth limits.
    weight_exponents : tuple of float
        The powers of a class's inverse frequency by which splits weight it. Leaves stay unweighted.
    use_entropy : bool
        Split by entropy rather than by the Gini index.
    out_of_bag : bool
        Tune on out-of-bag votes rather than on inner folds.
    subset_tree_count : int
        The size of the forests that score feature subsets for a selector.

    Examples
    --------
    >>> from PancreasRadiomicsLib.estimators import TunedForest
    >>> x = np.arange(20.0)[:, None]
    >>> TunedForest(tree_counts=(50,)).fit(x, x[:, 0] >= 10).predict([[2], [17]]).tolist()
    [False, True]
    """

    tree_counts: tuple[int, ...] = (500,)
    max_features: tuple[int | None, ...] = (None,)
    min_leaf_sizes: tuple[int, ...] = (1,)
    max_depths: tuple[int | None, ...] = (None,)
    weight_exponents: tuple[float, ...] = (0,)
    use_entropy: bool = False
    out_of_bag: bool = True
    subset_tree_count: int = 100

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of the forest's total decrease in impurity."""
        importance = self.trees_.importance
        return np.asarray(importance / (importance.sum() or 1))

    def describe(self) -> str:
        grid: dict[str, Sequence[object]] = {
            "trees": self.tree_counts,
            "features per split": [count or "the square root of their number" for count in self.max_features],
            "minimum leaf size": self.min_leaf_sizes,
            "depth": [depth or "unlimited" for depth in self.max_depths],
            "split criterion": ["entropy" if self.use_entropy else "Gini"],
        }
        leaf_size = getattr(self, "best_params_", {}).get("leaf", self.min_leaf_sizes[0])
        if leaf_size not in self.min_leaf_sizes:
            grid["minimum leaf size"] = [f"{leaf_size}, for at most {MAX_LEAVES} leaves a tree"]
        if any(self.weight_exponents):
            grid["class weight as inverse frequency to the power"] = self.weight_exponents
        return f"a random forest {self._describe_grid(grid, out_of_bag=self.out_of_bag)}"

    def _make_untuned_copy(self) -> TunedClassifier:
        return replace(
            self,
            tree_counts=(min(self.tree_counts[0], self.subset_tree_count),),
            max_features=self.max_features[:1],
            min_leaf_sizes=self.min_leaf_sizes[:1],
            max_depths=self.max_depths[:1],
            weight_exponents=self.weight_exponents[:1],
        )

    def _make_splits(self, y: Array, patients: Array) -> list[Split]:
        return [make_resubstitution_split(len(y))] if self.out_of_bag else super()._make_splits(y, patients)

    def _run_trials(self, x: Array, y: Array, patients: Array, splits: list[Split]) -> Iterator[Trial]:
        column_count = x.shape[1]
        tree_counts = np.array(self.tree_counts)
        depths = [depth or MAX_TREE_DEPTH for depth in self.max_depths]
        feature_counts = [
            min(count or int(np.sqrt(column_count)), column_count) for count in self.max_features
        ]
        leaf_sizes = [_bound_leaf_size(size, len(y)) for size in self.min_leaf_sizes]
        for max_features, leaf_size, exponent in dict.fromkeys(
            product(feature_counts, leaf_sizes, self.weight_exponents)
        ):
            parameters: Hyperparameters = {"variables": max_features, "leaf": leaf_size, "cost": exponent}
            largest: Hyperparameters = {"trees": max(self.tree_counts), "depth": max(depths), **parameters}
            fold_scores = []
            for train_rows, test_rows in splits:
                trees = self._grow(x[train_rows], y[train_rows], patients[train_rows], largest)
                staged_scores = [
                    predict_staged(trees, x[test_rows], tree_counts, depth, out_of_bag=self.out_of_bag)
                    for depth in depths
                ]
                fold_scores.append(np.concatenate(staged_scores))
            sizes = product(self.max_depths, self.tree_counts)
            for (depth, count), scores in zip(
                sizes, concatenate_fold_scores(splits, fold_scores), strict=True
            ):
                is_largest = (count, depth or MAX_TREE_DEPTH) == (largest["trees"], largest["depth"])
                final_trees = trees if self.out_of_bag and is_largest else None
                yield Trial({"trees": count, "depth": depth, **parameters}, scores, trees=final_trees)

    def _grow(self, x: Array, y: Array, patients: Array, parameters: Hyperparameters) -> Trees:
        return grow_forest(
            x,
            y,
            patients,
            tree_count=parameters["trees"],
            seed=self.random_state,
            max_features=parameters["variables"],
            min_leaf_size=parameters["leaf"],
            max_depth=parameters["depth"],
            weight_exponent=parameters["cost"],
            use_entropy=self.use_entropy,
        )

    def _refit(self, x: Array, y: Array, patients: Array, trial: Trial) -> Array:
        self.trees_ = trial.trees or self._grow(x, y, patients, trial.parameters)
        return trial.scores

    def _predict_array(self, x: Array) -> Array:
        return np.asarray(
            predict_staged(self.trees_, x, np.array([len(self.trees_.roots)]), MAX_TREE_DEPTH)[0]
        )

    def _serialize_fit(self) -> PredictorData:
        trees = self.trees_
        return serialize_trees(
            trees.roots, trees.column, trees.threshold, trees.left, trees.left + 1, trees.class_fractions
        )


def _bound_leaf_size(requested_size: int, row_count: int) -> int:
    return max(requested_size, math.ceil(row_count / MAX_LEAVES))


def serialize_trees(
    roots: Array, column: Array, threshold: Array, left: Array, right: Array, class_fractions: Array
) -> PredictorData:
    """Convert a forest to data, storing each distinct leaf once."""
    is_leaf = column < 0
    leaves, leaf_indices = np.unique(class_fractions[is_leaf], axis=0, return_inverse=True)
    left = left.copy()
    left[is_leaf] = leaf_indices.ravel()
    return {
        "type": "trees",
        "roots": roots.tolist(),
        "column": np.maximum(column, -1).tolist(),
        "threshold": np.where(is_leaf, 0, threshold).tolist(),
        "left": left.tolist(),
        "right": np.where(is_leaf, 0, right).tolist(),
        "leaves": leaves.tolist(),
    }
