"""The recipe that tells pancreatic ductal adenocarcinoma from a healthy pancreas by the whole gland."""

from typing import TYPE_CHECKING

from .base import Recipe, TrainingOptions

if TYPE_CHECKING:
    from ..dataset import Dataset
    from ..design import RecipeDesign


def build_design(dataset: "Dataset", options: TrainingOptions) -> "RecipeDesign":
    """Build the paper's selection workflow (its Figure 3) and forest."""
    from .. import design
    from ..classifiers.forest import TunedForest
    from ..selection.filters import CorrelationFilter
    from ..selection.rankers import RandomizedLassoSelector
    from ..selection.tree_selectors import TreeImportanceSelector

    selectors = design.make_stability_steps(dataset)
    notes = design.describe_skipped_stability(dataset, "ICC filter")
    if options.selector == "stability":
        ranker = TreeImportanceSelector()
        selectors += [RandomizedLassoSelector(), CorrelationFilter(max_correlation=0.4), ranker]
        notes += (
            f"The cap of {ranker.max_features} features is this recipe's choice: in the paper, that number "
            "was a result of the selection.",
        )
    forest = TunedForest(tree_counts=(400, 200, 100, 50), max_depths=(2, 3, 5, 8, None), out_of_bag=False)
    steps = design.configure_steps(dataset, options, selectors, forest)
    return design.RecipeDesign(design.make_candidate(dataset, options, steps), notes=notes)


RECIPE = Recipe(
    name="whole-pancreas",
    title="Cancer or healthy (whole pancreas)",
    summary="Stable features, stability selection, correlation and four importances, then a forest",
    build_design=build_design,
    paper="Compute Tomography Radiomics Analysis on Whole Pancreas Between Healthy Individual and Pancreatic "
    "Ductal Adenocarcinoma Patients: Uncertainty Analysis and Predictive Modeling",
    selectors=("stability", "none"),
    classifiers=("rf",),
    repeats=3,
    has_holdout=True,
)
