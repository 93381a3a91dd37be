"""The baseline recipe: ridge logistic regression."""

from typing import TYPE_CHECKING

from .base import Recipe, TrainingOptions

if TYPE_CHECKING:
    from ..dataset import Dataset
    from ..design import RecipeDesign


def build_design(dataset: "Dataset", options: TrainingOptions) -> "RecipeDesign":
    """Build the stability filter, the optional elastic net and the classifier."""
    from .. import design
    from ..classifiers.logistic import TunedLogisticRegression
    from ..selection.rankers import ElasticNetSelector

    selectors = design.make_stability_steps(dataset)
    if options.selector == "elastic-net":
        selectors.append(ElasticNetSelector())
    steps = design.configure_steps(dataset, options, selectors, TunedLogisticRegression())
    return design.RecipeDesign(design.make_candidate(dataset, options, steps))


RECIPE = Recipe(
    name="logistic",
    title="Logistic regression",
    summary="Penalised logistic regression, the baseline",
    build_design=build_design,
    selectors=("none", "elastic-net"),
    classifiers=("logistic",),
)
