from functools import partialmethod

import pytest

from PancreasRadiomicsLib.modelling.classifiers import forest
from PancreasRadiomicsLib.modelling.classifiers.network import TunedNeuralNetwork
from PancreasRadiomicsLib.modelling.selection.rankers import RandomizedLassoSelector
from PancreasRadiomicsLib.modelling.selection.tree_selectors import BorutaSelector, TreeImportanceSelector


@pytest.fixture
def reduced_searches(monkeypatch):
    """Keep every step of the recipes, but resample less. benchmarks/recipes.py runs them in full."""
    for estimator_class, defaults in {
        RandomizedLassoSelector: {"resample_count": 20},
        TreeImportanceSelector: {"repeats": 1, "tree_count": 5},
        BorutaSelector: {"tree_count": 50, "max_rounds": 25},
        TunedNeuralNetwork: {"hidden_units": (10,), "weight_decays": (0.125, 1)},
    }.items():
        monkeypatch.setattr(estimator_class, "__init__", partialmethod(estimator_class.__init__, **defaults))
    initialize_forest = forest.TunedForest.__init__

    def initialize_small_forest(self, **parameters):
        initialize_forest(self, **parameters)
        if max(self.tree_counts) > 100:
            self.tree_counts = tuple(min(count, 100) for count in self.tree_counts)

    initialize_small_forest.__wrapped__ = initialize_forest  # scikit-learn reads the signature.
    monkeypatch.setattr(forest.TunedForest, "__init__", initialize_small_forest)
