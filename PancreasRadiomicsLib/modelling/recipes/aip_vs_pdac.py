"""The recipe that tells focal autoimmune pancreatitis from ductal adenocarcinoma on three CT phases."""

from typing import TYPE_CHECKING

from ...errors import InputError
from ...roles import PHASES
from .base import Recipe, TrainingOptions

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from ..dataset import Dataset
    from ..design import RecipeDesign

_PAPER_LEAF_SIZE = 10
#: Clustering holds the correlation of every pair of a phase's features in memory.
_MAX_FEATURES_PER_PHASE = 10_000


def build_design(dataset: "Dataset", options: TrainingOptions) -> "RecipeDesign":
    """Build a forest for each phase, and the hybrid model that averages them."""
    from sklearn.pipeline import make_pipeline

    from .. import design
    from ..classifiers.ensembles import AveragingClassifier
    from ..selection.filters import FixedSelector

    phase_inputs = _group_inputs_by_phase(dataset)
    feature_count = max(map(len, phase_inputs.values()), default=len(dataset.features))
    if feature_count > _MAX_FEATURES_PER_PHASE:
        raise InputError(
            f"A phase has {feature_count:,} features, above this recipe's limit of "
            f"{_MAX_FEATURES_PER_PHASE:,}",
            code="limit_exceeded",
            remedy="give it fewer features",
            parameter="features",
            value=feature_count,
        )
    notes = design.describe_skipped_stability(dataset, "CCC filter")
    leaf_size = max(min(_PAPER_LEAF_SIZE, len(dataset.y) // 5), 1)
    if leaf_size < _PAPER_LEAF_SIZE:
        notes += (
            f"The paper's leaves of {_PAPER_LEAF_SIZE} could hardly split so few cases, so leaves of "
            f"{leaf_size} were used.",
        )
    steps = _build_steps(dataset, options, leaf_size)
    if len(phase_inputs) < 2:
        notes += ("The table has one phase, so one forest was trained and the hybrid was skipped.",)
        return design.RecipeDesign(design.make_candidate(dataset, options, steps), notes=notes)
    parts = {
        phase: make_pipeline(FixedSelector(inputs=inputs), *steps) for phase, inputs in phase_inputs.items()
    }
    comparisons = {
        f"{phase.capitalize()} phase": design.make_candidate(dataset, options, steps, inputs)
        for phase, inputs in phase_inputs.items()
    }
    hybrid = design.make_candidate(dataset, options, [AveragingClassifier(parts)])
    return design.RecipeDesign(hybrid, comparisons, notes)


def _build_steps(dataset: "Dataset", options: TrainingOptions, leaf_size: int) -> list["BaseEstimator"]:
    from .. import design
    from ..classifiers.forest import TunedForest
    from ..selection.rankers import ClusteredMrmrSelector
    from ..selection.wrappers import IncrementalSelector

    forest = TunedForest(
        tree_counts=(15,), min_leaf_sizes=(leaf_size,), out_of_bag=False, random_state=options.seed
    )
    selectors = design.make_stability_steps(dataset)
    if options.selector == "mrmr":
        selectors += [ClusteredMrmrSelector(), IncrementalSelector(classifier=forest)]
    return design.configure_steps(dataset, options, selectors, forest)


def _group_inputs_by_phase(dataset: "Dataset") -> dict[str, tuple[str, ...]]:
    """Return the features of each phase that has values, followed by the predictors that have no phase."""
    from ..design import find_features

    shared_inputs = (*find_features(dataset, lambda column: not column.phase), *dataset.clinical)
    phase_inputs = {}
    for phase in PHASES:
        features = [name for name in dataset.features if name.startswith(f"{phase}_")]
        if dataset.table[features].notna().to_numpy().any():
            phase_inputs[phase] = (*features, *shared_inputs)
    return phase_inputs


RECIPE = Recipe(
    name="aip-vs-pdac",
    title="Autoimmune pancreatitis or cancer",
    summary="Clustering, mRMR and forward search, then a forest for each phase, averaged",
    build_design=build_design,
    paper="Differentiation of Focal-type Autoimmune Pancreatitis from Pancreatic Ductal Adenocarcinoma Using "
    "Radiomics Based on Multi-phasic Computed Tomography",
    selectors=("mrmr", "none"),
    classifiers=("rf",),
)
