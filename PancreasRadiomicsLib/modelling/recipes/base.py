"""What a recipe declares, and the options of one training run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...errors import InputError, Parameter

if TYPE_CHECKING:
    from ..dataset import Dataset
    from ..design import RecipeDesign

INTERVAL_METHODS = ("delong", "hanley-mcneil", "clopper-pearson", "wald")
COMPARISON_LEVELS = ("usual", "all", "none")
#: The options that name a column with a fixed score. A recipe lists those that it reads.
SCORE_OPTIONS = ("fluid_score", "neutrophil_score")
MAX_REPEATS = 100
MAX_FOLDS = 100


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A method of training, usually that of one paper.

    Attributes
    ----------
    name, title, summary
        The identifier, a short name for lists, and a description in one line.
    build_design
        Returns the unfitted model and its comparisons for a dataset.
    paper
        The title of the paper that it follows.
    selectors, classifiers
        The values of those options. The first of each is the default.
    folds, repeats
        The default cross-validation.
    has_holdout
        Whether its paper splits the cohort 70/30, so that such a split is reported too.
    score_options
        Those of `SCORE_OPTIONS` that it reads.
    """

    name: str
    title: str
    summary: str
    build_design: Callable[["Dataset", "TrainingOptions"], "RecipeDesign"]
    paper: str = ""
    selectors: tuple[str, ...] = ("default",)
    classifiers: tuple[str, ...] = ("default",)
    folds: int = 5
    repeats: int = 5
    has_holdout: bool = False
    score_options: tuple[str, ...] = ()


@dataclass(frozen=True)
class TrainingOptions:
    """The settings of one training run, with every default resolved."""

    recipe: Recipe
    selector: str
    classifier: str
    folds: int
    repeats: int
    seed: int = 0
    combat: bool = False
    comparisons: str = "usual"
    interval: str = "delong"
    fluid_score: str = ""
    neutrophil_score: str = ""

    def __post_init__(self) -> None:
        for name, low, high in (("folds", 2, MAX_FOLDS), ("repeats", 1, MAX_REPEATS), ("seed", 0, 2**32 - 1)):
            value = getattr(self, name)
            if not low <= value <= high:
                raise InputError(
                    (Parameter(name, value), " is out of range"),
                    code="invalid_value",
                    remedy=f"give a value from {low} to {high}",
                    parameter=name,
                    value=value,
                )
        for name in SCORE_OPTIONS:
            if getattr(self, name) and name not in self.recipe.score_options:
                raise InputError(
                    (f"The recipe {self.recipe.name} does not read ", Parameter(name)),
                    code="unsupported_option",
                    remedy=("name the column with ", Parameter("predictors"), " instead"),
                    parameter=name,
                    value=getattr(self, name),
                )
