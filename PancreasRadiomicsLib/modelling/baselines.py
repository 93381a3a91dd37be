"""The simple models with which every recipe is compared."""

from contextlib import suppress
from dataclasses import replace

import pandas as pd
from sklearn.pipeline import make_pipeline

from ..errors import InputError
from ..protocol.columns import parse_column
from .classifiers.logistic import TunedLogisticRegression
from .dataset import Dataset
from .design import CandidateModel, mark_fixed_score
from .evaluation.verdicts import RADIOMICS_BASELINE
from .preprocessing.preprocessor import MAX_MISSING_FRACTION, Preprocessor, compute_missing_fractions
from .recipes.base import TrainingOptions

CLINICAL_BASELINE = "Clinical only"
VOLUME_BASELINE = "Volume only"
SITE_BASELINE = "Site only"
#: A copy of the site column in which a missing site is a category of its own.
_SITE_PREDICTOR = "site of the scan"
#: The volume features, in order of preference.
_VOLUME_FEATURES = (("shape", "MeshVolume"), ("shape", "VoxelVolume"), ("size", "Volume"))


def add_site_predictor(dataset: Dataset) -> Dataset:
    """Add the column that the site-only baseline reads."""
    if not dataset.site:
        return dataset
    column = pd.DataFrame({_SITE_PREDICTOR: dataset.table[dataset.site].fillna("(unknown)")})
    return replace(dataset, table=pd.concat([dataset.table, column], axis=1))


def build_baselines(dataset: Dataset, options: TrainingOptions) -> dict[str, CandidateModel]:
    """Build the baselines that `dataset` allows, by title. `dataset` must come from `add_site_predictor`."""
    baselines = {}
    if dataset.clinical and dataset.features:
        baselines[CLINICAL_BASELINE] = _build_logistic_baseline(dataset, dataset.clinical)
        # A user's pipeline may require its clinical columns by name.
        with suppress(InputError):
            feature_options = replace(options, fluid_score="", neutrophil_score="", comparisons="none")
            design = options.recipe.build_design(replace(dataset, clinical=()), feature_options)
            baselines[RADIOMICS_BASELINE] = design.model
    volumes = find_volume_features(dataset)
    if volumes and len(dataset.features) > len(volumes):
        baselines[VOLUME_BASELINE] = _build_logistic_baseline(dataset, volumes)
    if dataset.site:
        baselines[SITE_BASELINE] = replace(
            _build_logistic_baseline(dataset, (_SITE_PREDICTOR,)), is_fixed_score=False
        )
    return baselines


def find_volume_features(dataset: Dataset) -> tuple[str, ...]:
    """Return one volume feature for each region that has one, in the first phase in which it has values."""
    columns = {name: column for name in dataset.features if (column := parse_column(name))}
    volumes: dict[str, str] = {}
    for volume_feature in _VOLUME_FEATURES:
        for name, column in columns.items():
            if (column.feature_class, column.name) == volume_feature:
                is_missing = dataset.table[[name]].isna().to_numpy()
                if compute_missing_fractions(is_missing, dataset.y).max() <= MAX_MISSING_FRACTION:
                    volumes.setdefault(column.region, name)
    return tuple(volumes.values())


def _build_logistic_baseline(dataset: Dataset, inputs: tuple[str, ...]) -> CandidateModel:
    pipeline = make_pipeline(Preprocessor(), TunedLogisticRegression(c_values=(1,), folds=3))
    return mark_fixed_score(dataset, CandidateModel(pipeline, inputs))
