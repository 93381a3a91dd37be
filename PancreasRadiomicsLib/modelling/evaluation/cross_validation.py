"""Fit a candidate on each training fold, and collect its predictions of the test folds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ..dataset import Dataset
from ..design import CandidateModel
from ..fitting import configure_input_checks, fit_candidate, get_selected_inputs, get_threshold
from ..folds import Split, split_by_patient
from ..scoring.kinds.pipeline import predict_class_indices
from ..scoring.predictors import Array
from ..shared_selections import SelectionCache, share_selections
from .performance import Scores


class FoldResult(NamedTuple):
    """One fit's predictions of its test rows.

    `variant_probabilities` holds those of the same rows in other tables, such as that of other contours.
    """

    rows: Array
    probabilities: Array
    calls: Array
    selected_inputs: frozenset[str]
    variant_probabilities: Mapping[str, Array]


def make_repeated_splits(dataset: Dataset, fold_count: int, repeat_count: int, seed: int) -> list[Split]:
    """List the splits of each repeat in turn."""
    return [
        split
        for repeat in range(repeat_count)
        for split in split_by_patient(dataset.y, dataset.patients, fold_count, [seed, repeat])
    ]


def iter_fold_jobs(
    candidate: CandidateModel,
    dataset: Dataset,
    splits: Sequence[Split],
    variant_tables: Mapping[str, pd.DataFrame] | None = None,
    selection_cache: SelectionCache | None = None,
) -> Iterator[Callable[[], FoldResult]]:
    """Yield for each split a job that fits on its training rows alone, and scores its test rows.

    A fold that selects nothing predicts the prevalence of the whole cohort. That of its training rows would
    be lowest where most positives were held out, and so would rank the cases worse than chance.
    """
    prevalence = np.bincount(dataset.y) / len(dataset.y)
    inputs = list(candidate.inputs)
    table = dataset.table[inputs].copy()  # The copy consolidates the columns, which makes row selection fast.
    variants = {name: variant[inputs].copy() for name, variant in (variant_tables or {}).items()}

    def run_fold(split: Split) -> FoldResult:
        train_rows, test_rows = split
        # A user's own steps may read the scores of our selectors.
        with share_selections(None if candidate.is_custom else selection_cache):
            pipeline = fit_candidate(candidate, table.iloc[train_rows], dataset.y[train_rows])
        selected_inputs = get_selected_inputs(pipeline)

        def predict_test_rows(source: pd.DataFrame) -> Array:
            if not selected_inputs:
                return np.tile(prevalence, (len(test_rows), 1))
            with configure_input_checks(candidate):
                return np.asarray(pipeline.predict_proba(source.iloc[test_rows]), float)

        probabilities = predict_test_rows(table)
        calls = predict_class_indices(probabilities, get_threshold(pipeline))
        variant_probabilities = {name: predict_test_rows(variant) for name, variant in variants.items()}
        return FoldResult(test_rows, probabilities, calls, selected_inputs, variant_probabilities)

    for split in splits:
        yield partial(run_fold, split)


def gather_fold_values(folds: Sequence[FoldResult], values: Sequence[Array], row_count: int) -> Array:
    """Arrange one array for each of `folds` into the shape (repeats, rows, ...)."""
    rows = np.concatenate([fold.rows for fold in folds]).reshape(-1, row_count)
    repeats = np.split(np.concatenate(values), len(rows))
    return np.array([repeat[order] for repeat, order in zip(repeats, rows.argsort(axis=1), strict=True)])


def gather_scores(folds: Sequence[FoldResult], row_count: int) -> Scores:
    """Combine the folds of every repeat."""
    return Scores(
        gather_fold_values(folds, [fold.probabilities for fold in folds], row_count),
        gather_fold_values(folds, [fold.calls for fold in folds], row_count),
    )


def score_dataset(candidate: CandidateModel, pipeline: Pipeline, dataset: Dataset) -> Scores:
    """Apply `pipeline`, a fitted copy of `candidate`, to every row of `dataset`."""
    with configure_input_checks(candidate):
        probabilities = np.asarray(pipeline.predict_proba(dataset.table[list(candidate.inputs)]), float)
    return Scores(probabilities[None], predict_class_indices(probabilities, get_threshold(pipeline))[None])
