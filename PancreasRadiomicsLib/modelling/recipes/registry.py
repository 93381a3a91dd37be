"""Look up recipes and resolve their options."""

import math
import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path

from ...errors import make_unknown_name_error
from .base import COMPARISON_LEVELS, INTERVAL_METHODS, Recipe, TrainingOptions

__all__ = [
    "COMPARISON_LEVELS",
    "INTERVAL_METHODS",
    "get_recipe",
    "get_recipes",
    "resolve_name",
    "resolve_options",
]

#: Beyond about this many held-out predictions in total, further repeats hardly change an estimate.
_TARGET_PREDICTION_COUNT = 1200
_ALIASES = {
    **dict.fromkeys(("forest", "randomforest"), "rf"),
    **dict.fromkeys(("wilcoxon", "wrst", "forward", "ranksumforward"), "ranksum"),
    **dict.fromkeys(("mlp", "network"), "ann"),
    **dict.fromkeys(("svmrbf", "rbfsvm"), "svm"),
}


@cache
def get_recipes() -> dict[str, Recipe]:
    """Return the `RECIPE` of every module of this package by name, with those that follow no paper first."""
    module_names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [import_module(f".{name}", __package__) for name in module_names]
    recipes = [module.RECIPE for module in modules if hasattr(module, "RECIPE")]
    recipes.sort(key=lambda recipe: (bool(recipe.paper), recipe.name))
    return {recipe.name: recipe for recipe in recipes}


def get_recipe(name: str) -> Recipe:
    """Return the recipe called `name`, or raise `InputError`."""
    return get_recipes()[resolve_name("recipe", name, get_recipes(), "recipe")]


def resolve_name(category: str, name: str | None, valid_names: Iterable[str], parameter: str) -> str:
    """Find `name` among `valid_names`, ignoring letter case and punctuation. None gives the first."""
    names_by_key = {_normalize_name(valid_name): valid_name for valid_name in valid_names}
    if name is None:
        return next(iter(names_by_key.values()))
    if _normalize_name(name) not in names_by_key:
        raise make_unknown_name_error(category, name, names_by_key.values(), parameter)
    return names_by_key[_normalize_name(name)]


def resolve_options(
    recipe: Recipe,
    case_count: int,
    *,
    selector: str | None = None,
    classifier: str | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    seed: int = 0,
    combat: bool = False,
    comparisons: str | None = None,
    interval: str | None = None,
    fluid_score: str | None = None,
    neutrophil_score: str | None = None,
) -> TrainingOptions:
    """Fill in the defaults of `recipe` for a cohort of `case_count` cases."""
    default_repeats = min(recipe.repeats, math.ceil(_TARGET_PREDICTION_COUNT / case_count))
    return TrainingOptions(
        recipe=recipe,
        selector=resolve_name(f"selector for {recipe.name}", selector, recipe.selectors, "selector"),
        classifier=resolve_name(
            f"classifier for {recipe.name}", classifier, recipe.classifiers, "classifier"
        ),
        folds=recipe.folds if folds is None else folds,
        repeats=default_repeats if repeats is None else repeats,
        seed=seed,
        combat=combat,
        comparisons=resolve_name("level of comparisons", comparisons, COMPARISON_LEVELS, "comparisons"),
        interval=resolve_name("interval method", interval, INTERVAL_METHODS, "interval"),
        fluid_score=fluid_score or "",
        neutrophil_score=neutrophil_score or "",
    )


def _normalize_name(name: str) -> str:
    key = "".join(filter(str.isalnum, name.casefold()))
    return _ALIASES.get(key, key)
