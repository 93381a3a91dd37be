"""The recipe that tells high-risk from low-risk branch-duct IPMN."""

from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from .base import Recipe, TrainingOptions

if TYPE_CHECKING:
    from ..classifiers.base import TunedClassifier
    from ..dataset import Dataset
    from ..design import CandidateModel, RecipeDesign
    from ..selection.base import Selector

_RIF_CLASSES = ("rif", "rifdark")
#: Variants of the radiographically inspired features (RiFs) that the paper does not use.
_OTHER_RIF_CLASSES = ("rifprinted", "rif3d")
#: The paper tests these classes one feature at a time, and leaves them out of its models.
_UNIVARIATE_CLASSES = ("glcm", "firstorder", "shape")


def build_design(dataset: "Dataset", options: TrainingOptions) -> "RecipeDesign":
    """Build the model of all the paper's predictors, and one for each feature set of its Tables 2 to 5."""
    from .. import design

    excluded_classes: tuple[str, ...] = _OTHER_RIF_CLASSES
    if design.find_features(
        dataset, lambda column: column.feature_class in _RIF_CLASSES + _OTHER_RIF_CLASSES
    ):
        excluded_classes += _UNIVARIATE_CLASSES
        note = "As in the paper, any GLCM, histogram and shape features were only tested singly."
    else:
        note = "The table has no RiF columns, so the paper's sets of RiFs could not be compared."
    excluded = design.find_features(dataset, lambda column: column.feature_class in excluded_classes)
    inputs = [name for name in (*dataset.features, *dataset.clinical) if name not in excluded] or excluded
    feature_sets = _build_feature_sets(dataset)
    comparisons = {}
    if options.comparisons == "all":
        for selector, classifier in product(("rank-sum", "ensemble", "elastic-net"), ("rf", "svm")):
            variant = replace(options, selector=selector, classifier=classifier)
            for title, columns in ({"All predictors": inputs} | feature_sets).items():
                comparisons[f"{title} ({selector}, {classifier})"] = _build_candidate(
                    dataset, variant, columns
                )
    else:
        for title, columns in feature_sets.items():
            comparisons[title] = _build_candidate(dataset, options, columns)
    return design.RecipeDesign(
        _build_candidate(dataset, options, inputs),
        comparisons,
        notes=(note, *design.describe_unused_stability(dataset)),
        univariate_groups=_build_univariate_groups(dataset),
        contour_perturbations={"active-contour": "Active contour"},
    )


def _build_candidate(dataset: "Dataset", options: TrainingOptions, inputs: list[str]) -> "CandidateModel":
    from .. import design
    from ..classifiers.forest import TunedForest
    from ..classifiers.svm import TunedSVM
    from ..selection.filters import SignificanceFilter
    from ..selection.rankers import ElasticNetSelector, EnsembleRanker
    from ..selection.wrappers import ForwardSelector

    classifiers: dict[str, TunedClassifier] = {
        "rf": TunedForest(min_leaf_sizes=(3, 1), weight_exponents=(1, 0.5, 1.5)),
        "svm": TunedSVM(gammas=(0.3, 0.1, 1), c_values=(1, 0.3, 3, 10), weight_exponents=(1, 0.5, 1.5)),
    }
    classifier = replace(classifiers[options.classifier], random_state=options.seed)
    selectors: dict[str, list[Selector]] = {
        "ensemble": [EnsembleRanker(), ForwardSelector(classifier=classifier)],
        "rank-sum": [
            SignificanceFilter(),
            ForwardSelector(classifier=classifier, max_correlations=(0.7, 0.8, 0.9, 1.0)),
        ],
        "elastic-net": [ElasticNetSelector()],
        "none": [],
    }
    steps = design.configure_steps(dataset, options, selectors[options.selector], classifier)
    return design.make_candidate(dataset, options, steps, inputs)


def _build_feature_sets(dataset: "Dataset") -> dict[str, list[str]]:
    """Return the distinct rows of the paper's Tables 2 to 5 for which `dataset` has columns."""
    from ..design import find_features

    cyst_rifs = find_features(dataset, lambda column: column.feature_class == "rif")
    parenchyma_rifs = find_features(dataset, lambda column: column.feature_class == "rifdark")
    rifs = cyst_rifs + parenchyma_rifs
    texture = find_features(
        dataset, lambda column: column.region == "lesion" and column.feature_class in ("lbp", "acm2")
    )
    feature_sets = {
        "RiFs of the cyst": cyst_rifs,
        "RiFs of the parenchyma": parenchyma_rifs,
        "All RiFs": rifs,
        "Texture of the cyst": texture,
        "All RiFs and texture of the cyst": rifs + texture,
    }
    if dataset.clinical and dataset.features:
        feature_sets["Clinical"] = list(dataset.clinical)
        feature_sets["Clinical and all RiFs"] = [*rifs, *dataset.clinical]
        feature_sets["Clinical, all RiFs and texture of the cyst"] = [*rifs, *texture, *dataset.clinical]
    distinct_sets: dict[str, list[str]] = {}
    for title, columns in feature_sets.items():
        if columns and columns not in distinct_sets.values():
            distinct_sets[title] = columns
    return distinct_sets


def _build_univariate_groups(dataset: "Dataset") -> dict[str, list[str]]:
    """Group the unfiltered features of the paper's Table 1 and of its tests of other feature classes."""
    from ..design import find_features

    def find_original_features(*feature_classes: str) -> list[str]:
        return find_features(
            dataset, lambda column: column.image == "original" and column.feature_class in feature_classes
        )

    return {
        "RiFs": find_original_features(*_RIF_CLASSES),
        "GLCM": find_original_features("glcm"),
        "Histogram": find_original_features("firstorder"),
        "Volume": [name for name in find_original_features("shape") if name.endswith("Volume")],
    }


RECIPE = Recipe(
    name="ipmn-risk",
    title="IPMN risk",
    summary="Ranking and forward selection, then a cost-sensitive forest or SVM",
    build_design=build_design,
    paper="CT radiomics to predict high-risk intraductal papillary mucinous neoplasms of the pancreas",
    selectors=("ensemble", "rank-sum", "elastic-net", "none"),
    classifiers=("rf", "svm"),
    folds=10,
    repeats=10,
)
