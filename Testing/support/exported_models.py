"""Fit a classifier on a table and export it, without the cross-validation that `train` adds."""

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from PancreasRadiomicsLib.modelling.preprocessing.preprocessor import Preprocessor
from PancreasRadiomicsLib.modelling.scoring.card import ModelCard
from PancreasRadiomicsLib.modelling.serialization.export import export_pipeline

CLASSES = ("low", "high", "other")


def make_feature_table(row_count, names=("Mean", "Median", "Range"), prefix="lesion_original_firstorder_"):
    """Return random features whose mean differs between two alternating classes, and the class indices."""
    y = np.arange(row_count) % 2
    values = np.random.default_rng(0).normal(size=(row_count, len(names))) + y[:, None]
    return pd.DataFrame(values, columns=[prefix + name for name in names]), y


def fit_and_export(table, y, *steps, protocol=None, **preprocessor_options):
    """Return the model of a `Preprocessor` followed by `steps`, and the fitted pipeline."""
    pipeline = make_pipeline(Preprocessor(**preprocessor_options), *steps).fit(table, y)
    card = ModelCard("Title", "From noise.")
    classes = CLASSES[: len(set(y))]
    return export_pipeline(
        pipeline, table, name="test", classes=classes, card=card, protocol=protocol
    ), pipeline
