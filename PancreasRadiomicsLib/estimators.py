"""The scikit-learn estimators from which the recipes are built, and the recipes themselves as estimators."""

from .cohort.stability_tables import read_repeated_measurements as load_stability
from .modelling.classifiers.forest import TunedForest
from .modelling.classifiers.logistic import TunedLogisticRegression
from .modelling.classifiers.network import TunedNeuralNetwork
from .modelling.classifiers.svm import TunedSVM
from .modelling.preprocessing.combat import ComBat
from .modelling.preprocessing.preprocessor import Preprocessor
from .modelling.recipe_classifier import RecipeClassifier
from .modelling.selection.filters import CorrelationFilter, SignificanceFilter, StabilityFilter
from .modelling.selection.rankers import (
    ClusteredMrmrSelector,
    ElasticNetSelector,
    EnsembleRanker,
    RandomizedLassoSelector,
)
from .modelling.selection.tree_selectors import BorutaSelector, TreeImportanceSelector
from .modelling.selection.wrappers import ForwardSelector, IncrementalSelector

__all__ = [
    "BorutaSelector",
    "ClusteredMrmrSelector",
    "ComBat",
    "CorrelationFilter",
    "ElasticNetSelector",
    "EnsembleRanker",
    "ForwardSelector",
    "IncrementalSelector",
    "Preprocessor",
    "RandomizedLassoSelector",
    "RecipeClassifier",
    "SignificanceFilter",
    "StabilityFilter",
    "TreeImportanceSelector",
    "TunedForest",
    "TunedLogisticRegression",
    "TunedNeuralNetwork",
    "TunedSVM",
    "load_stability",
]
