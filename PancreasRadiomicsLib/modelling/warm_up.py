"""Compile the kernels of the recipes ahead of the first training."""

import numpy as np

from .classifiers.forest import TunedForest
from .selection.rankers import RandomizedLassoSelector
from .selection.tree_selectors import BorutaSelector, TreeImportanceSelector
from .selection.wrappers import ForwardSelector


def compile_training_kernels() -> None:
    """Run every kernel once on a tiny table, which stores its machine code in the disk cache."""
    x = np.random.default_rng(0).normal(size=(12, 3))
    y = np.arange(12) % 2
    for selector in (
        ForwardSelector(classifier=TunedForest(tree_counts=(2,))),
        BorutaSelector(tree_count=2, max_rounds=1),
        RandomizedLassoSelector(resample_count=1),
        TreeImportanceSelector(repeats=1, tree_count=1),
    ):
        selector.fit(x, y)
