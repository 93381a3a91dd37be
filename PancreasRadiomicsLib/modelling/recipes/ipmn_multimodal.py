"""The recipe that fuses an imaging model of IPMN risk with cyst-fluid and neutrophil scores."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...errors import InputError
from .base import Recipe, TrainingOptions

if TYPE_CHECKING:
    from ..dataset import Dataset
    from ..design import CandidateModel, RecipeDesign

MULTIMODAL_FEATURES = (
    "lesion_original_rif_FLCCF",
    *(f"lesion_original_lbp_L{number}" for number in (2, 37, 47, 62, 107, 108, 109, 110, 111, 113, 115)),
    "lesion_original_acm2_InverseDifferenceMoment",
)
_IMAGING = "imaging"
_FLUID = "cyst fluid"
_NEUTROPHILS = "neutrophils"
#: The rows of the paper's Table 1.
_COMBINATIONS = (
    (_FLUID,),
    (_IMAGING,),
    (_NEUTROPHILS,),
    (_IMAGING, _FLUID),
    (_IMAGING, _NEUTROPHILS),
    (_IMAGING, _FLUID, _NEUTROPHILS),
)
_FLUID_SCORE_PATTERN = re.compile(r"((cyst)?fluid|cfim)(score|nomogram)?")
_FLUID_MARKER_PATTERN = re.compile(r".*(mmp9|ca724|sfasl|il4).*")


def build_design(dataset: "Dataset", options: TrainingOptions) -> "RecipeDesign":
    """Build the fusion of all available modalities, and the combinations of the paper's Table 1."""
    from .. import design

    modalities = _group_inputs_by_modality(dataset, options)
    comparisons = {}
    for names in _COMBINATIONS:
        if len(modalities) > 1 and modalities.keys() >= set(names):
            title = " + ".join(names).capitalize() + (" (postoperative)" if _NEUTROPHILS in names else "")
            comparisons[title] = _build_candidate(
                dataset, options, {name: modalities[name] for name in names}
            )
    notes = [
        f"No {description} was among the predictors, so it was not fused."
        for name, description in ((_FLUID, "cyst-fluid score or marker"), (_NEUTROPHILS, "neutrophil score"))
        if name not in modalities
    ]
    notes.append("The paper does not define its LBP numbers, so their mapping to these features is a guess.")
    notes += design.describe_unused_stability(dataset)
    return design.RecipeDesign(_build_candidate(dataset, options, modalities), comparisons, tuple(notes))


def _build_candidate(
    dataset: "Dataset", options: TrainingOptions, modalities: Mapping[str, tuple[str, ...]]
) -> "CandidateModel":
    from sklearn.pipeline import make_pipeline

    from .. import design
    from ..classifiers.ensembles import FusionClassifier
    from ..classifiers.forest import TunedForest
    from ..classifiers.logistic import TunedLogisticRegression
    from ..selection.filters import FixedSelector

    forest = TunedForest(
        tree_counts=(200,),
        max_features=(3,),
        min_leaf_sizes=(2,),
        use_entropy=True,
        random_state=options.seed,
    )
    parts = {}
    for name, inputs in modalities.items():
        logistic = TunedLogisticRegression(
            c_values=(10 if len(inputs) == 1 else 1,), random_state=options.seed
        )
        parts[name] = make_pipeline(FixedSelector(inputs=inputs), forest if name == _IMAGING else logistic)
    steps = [FusionClassifier(parts)] if len(parts) > 1 else list(*parts.values())
    all_inputs = [name for inputs in modalities.values() for name in inputs]
    candidate = design.make_candidate(dataset, options, steps, all_inputs)
    return candidate if _IMAGING in modalities else design.mark_fixed_score(dataset, candidate)


def _group_inputs_by_modality(dataset: "Dataset", options: TrainingOptions) -> dict[str, tuple[str, ...]]:
    """Group the inputs into imaging, cyst fluid, neutrophils and other clinical data."""
    from ..design import find_clinical_predictors, find_neutrophil_scores

    fluid = find_clinical_predictors(dataset, _FLUID_SCORE_PATTERN)
    if options.fluid_score:
        fluid = (options.fluid_score,)
    neutrophils = find_neutrophil_scores(dataset, options)
    clinical = tuple(name for name in dataset.clinical if name not in fluid + neutrophils)
    if not fluid and find_clinical_predictors(dataset, _FLUID_MARKER_PATTERN):
        # The paper's cyst-fluid score is itself a model of the markers and the clinical data.
        fluid = clinical
        clinical = ()
    modalities = {
        _IMAGING: _select_imaging_features(dataset),
        _FLUID: fluid,
        _NEUTROPHILS: neutrophils,
        "clinical": clinical,
    }
    return {name: inputs for name, inputs in modalities.items() if inputs}


def _select_imaging_features(dataset: "Dataset") -> tuple[str, ...]:
    """Return the paper's features. An array has no column names to select by, so all its columns are used."""
    from ..design import find_features
    from ..scoring.input_checks import format_name_list

    if dataset.features and not find_features(dataset, lambda _: True):
        return dataset.features
    if missing_features := [name for name in MULTIMODAL_FEATURES if name not in dataset.features]:
        raise InputError(
            f"The recipe {RECIPE.name} uses 13 fixed features, and the table lacks "
            f"{format_name_list(missing_features, 3)}",
            code="missing_input",
            remedy=f"extract with the protocol {RECIPE.name}, or choose another recipe",
            parameter="features",
            value=missing_features[0],
        )
    return MULTIMODAL_FEATURES


RECIPE = Recipe(
    name="ipmn-multimodal",
    title="IPMN risk with cyst fluid",
    summary="A forest on 13 fixed features, fused with cyst-fluid and neutrophil scores",
    build_design=build_design,
    paper="Multimodal radiomics and cyst fluid inflammatory markers model to predict preoperative risk in "
    "intraductal papillary mucinous neoplasms",
    selectors=("fixed",),
    classifiers=("rf",),
    repeats=10,
    score_options=("fluid_score", "neutrophil_score"),
)
