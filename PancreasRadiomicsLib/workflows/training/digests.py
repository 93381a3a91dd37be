"""Digests of rows of features, by which one scan is recognised under another identifier."""

import hashlib

import numpy as np
import pandas as pd

from ...modelling.serialization.model_file import Model

#: A row with fewer distinct non-integer values could equal another scan's by chance.
_MIN_DISTINCT_VALUES = 3


def compute_row_digests(values: pd.DataFrame) -> list[str | None]:
    """Return a digest of each row, or None where the row has too few values to identify a scan.

    It reads about five significant digits of each value, so that a table that a spreadsheet saved still
    matches.
    """
    rows = np.nan_to_num(values.sort_index(axis=1).to_numpy(float))
    mantissas, exponents = np.frexp(rows)
    rounded_rows = np.ldexp((mantissas * 2**16).round(), exponents - 17).astype("<f8") + 0.0
    return [
        hashlib.sha256(rounded.tobytes()).hexdigest()[:12]
        if len(np.unique(row[row % 1 != 0])) >= _MIN_DISTINCT_VALUES
        else None
        for row, rounded in zip(rows, rounded_rows, strict=True)
    ]


def compute_membership_digests(values: pd.DataFrame, model: Model) -> list[set[str]]:
    """Return each row's digests: of all its features, and of those that `model` reads."""
    model_columns = values.columns.intersection([model_input.name for model_input in model.feature_inputs])
    pairs = zip(compute_row_digests(values), compute_row_digests(values[model_columns]), strict=True)
    return [set(filter(None, pair)) for pair in pairs]
