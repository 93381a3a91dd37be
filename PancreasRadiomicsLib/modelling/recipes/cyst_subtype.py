"""The recipe that tells serous cystadenoma, mucinous cystic neoplasm and IPMN apart."""

from dataclasses import replace
from typing import TYPE_CHECKING

from .base import Recipe, TrainingOptions

if TYPE_CHECKING:
    from ..classifiers.base import TunedClassifier
    from ..dataset import Dataset
    from ..design import CandidateModel, RecipeDesign

_PAPER_CLASSIFIERS = ("svm", "rf", "ann")


def build_design(dataset: "Dataset", options: TrainingOptions) -> "RecipeDesign":
    """Build the selected classifier and, for all comparisons, the paper's other two."""
    from .. import design

    comparisons = {
        name.upper(): _build_candidate(dataset, options, name)
        for name in _PAPER_CLASSIFIERS
        if name != options.classifier and options.comparisons == "all"
    }
    model = _build_candidate(dataset, options, options.classifier)
    return design.RecipeDesign(model, comparisons, design.describe_skipped_stability(dataset, "ICC filter"))


def _build_candidate(dataset: "Dataset", options: TrainingOptions, classifier_name: str) -> "CandidateModel":
    from .. import design
    from ..selection.filters import CorrelationFilter, SignificanceFilter
    from ..selection.tree_selectors import BorutaSelector

    selectors = design.make_stability_steps(dataset)
    if options.selector == "boruta":
        selectors += [
            SignificanceFilter(kruskal=True),
            CorrelationFilter(max_correlation=0.75),
            BorutaSelector(),
        ]
    classifier = replace(_build_classifier(classifier_name), folds=4, criterion="accuracy")
    # As in the paper, a clinical predictor must be significant and confirmed like any feature.
    steps = [
        replace(step, exempt=()) if isinstance(step, SignificanceFilter | BorutaSelector) else step
        for step in design.configure_steps(dataset, options, selectors, classifier)
    ]
    return design.make_candidate(dataset, options, steps)


def _build_classifier(name: str) -> "TunedClassifier":
    from ..classifiers.forest import TunedForest
    from ..classifiers.network import TunedNeuralNetwork
    from ..classifiers.svm import TunedSVM
    from ..scoring.predictors import KERNELS

    if name == "rf":
        return TunedForest(tree_counts=(3000, 2000, 1000, 500), max_features=(2, 1, 3, 4, 6))
    if name == "ann":
        return TunedNeuralNetwork()
    kernels = KERNELS if name == "svm" else (name.removeprefix("svm-"),)
    return TunedSVM(kernels=kernels, c_values=tuple(range(1, 11)))


RECIPE = Recipe(
    name="cyst-subtype",
    title="Cyst subtype",
    summary="Stability, significance, correlation and Boruta, then a forest, SVM or neural network",
    build_design=build_design,
    paper="A Contrast-Enhanced Computed Tomography Based Radiomics Approach for Preoperative Differentiation "
    "of Pancreatic Cystic Neoplasm Subtypes: A Feasibility Study",
    selectors=("boruta", "none"),
    classifiers=("rf", "svm", "ann", "svm-linear", "svm-laplacian", "svm-gaussian", "svm-anova"),
    repeats=3,
    has_holdout=True,
)
