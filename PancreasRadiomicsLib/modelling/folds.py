"""Stratified cross-validation splits that keep all rows of a patient in one fold.

Tables that pass through a pipeline are indexed by (`case_id`, `patient_id`), so that every step can split by
patient and identify its training cases.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .scoring.predictors import Array

INDEX_NAMES = ("case_id", "patient_id")
#: The indices of the training rows and of the test rows.
type Split = tuple[Array, Array]


def get_patient_indices(table: object, row_count: int, groups: ArrayLike | None = None) -> Array:
    """Number the patient of each row from 0.

    The patients are `groups`, or else the index level `patient_id` of `table`, or else one for each row.
    """
    if groups is None and isinstance(table, pd.DataFrame) and "patient_id" in table.index.names:
        if isinstance(table.index, pd.MultiIndex):
            groups = table.index.codes[table.index.names.index("patient_id")]
        else:
            groups = table.index
    if groups is None:
        return np.arange(row_count)
    return renumber(groups)


def renumber(identifiers: ArrayLike) -> Array:
    """Replace `identifiers` by consecutive integers from 0, in sorted order."""
    return np.unique(np.asarray(identifiers), return_inverse=True)[1]


def assign_patient_classes(y: Array, patients: Array) -> Array:
    """Assign each patient one class for stratification: of the classes of their rows, the rarest in `y`."""
    patient_classes = np.zeros(patients.max() + 1, int)
    for class_index in np.argsort(-np.bincount(y), kind="stable"):
        patient_classes[patients[y == class_index]] = class_index
    return patient_classes


def split_by_patient(
    y: ArrayLike, patients: ArrayLike, fold_count: int, seed: int | list[int]
) -> list[Split]:
    """Shuffle the patients of each class and assign them to `fold_count` folds in turn."""
    patient_indices = renumber(patients)
    patient_classes = assign_patient_classes(np.asarray(y, int), patient_indices)
    order = np.lexsort((np.random.default_rng(seed).random(len(patient_classes)), patient_classes))
    row_folds = (np.argsort(order) % fold_count)[patient_indices]
    return [
        (np.flatnonzero(row_folds != fold), np.flatnonzero(row_folds == fold)) for fold in range(fold_count)
    ]


def make_inner_splits(y: Array, patients: Array, fold_count: int, seed: int) -> list[Split]:
    """Split a training set for tuning, into fewer than `fold_count` folds if a class is smaller than that.

    A class with one patient cannot be both trained on and tested, so the result is then one resubstitution
    split. `train` rejects such cohorts; only direct use of an estimator gets here.
    """
    min_class_size = int(np.bincount(assign_patient_classes(y, patients), minlength=y.max() + 1).min())
    if min_class_size < 2:
        return [make_resubstitution_split(len(y))]
    return split_by_patient(y, patients, min(min_class_size, fold_count), seed)


def make_resubstitution_split(row_count: int) -> Split:
    """Return the split that both trains and tests on every row."""
    rows = np.arange(row_count)
    return rows, rows


def select_independent_rows(y: Array, patients: Array) -> Array:
    """Select each patient's first row of each class, for statistical tests that assume independent rows."""
    return np.sort(np.unique(patients * (y.max() + 1) + y, return_index=True)[1])
