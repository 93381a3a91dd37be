"""Tests on a single split: a hold-out set, or one site left out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from ..dataset import Dataset
from ..design import CandidateModel
from ..folds import Split, split_by_patient
from .characteristics import compare_partitions
from .cross_validation import score_dataset
from .performance import PerformanceEvaluator, Scores
from .schema import HoldoutPerformance, Performance

#: A site is left out only if every class keeps this many patients for training.
_MIN_TRAINING_PATIENTS_PER_CLASS = 4

#: A candidate, and a copy of it that was fitted on the training part.
type FittedCandidate = tuple[CandidateModel, Pipeline]


class Partition(NamedTuple):
    """A cohort split into a training part and a hold-out set that share no patient."""

    training: Dataset
    holdout: Dataset
    description: str
    is_user_defined: bool


class HoldoutResult(NamedTuple):
    """The model's scores of both parts of `partition`, and their summary."""

    partition: Partition
    training_scores: Scores
    holdout_scores: Scores
    performance: HoldoutPerformance


def make_random_partition(dataset: Dataset, seed: int) -> Partition:
    """Hold out three in every ten patients of each class."""
    tenths = split_by_patient(dataset.y, dataset.patients, 10, [seed, 70, 30])
    holdout_rows = np.sort(np.concatenate([tenths[index][1] for index in (1, 4, 7)]))
    training_rows = np.setdiff1d(np.arange(len(dataset.y)), holdout_rows)
    description = "a random 30% of each class's patients"
    return Partition(
        dataset.select_rows(training_rows), dataset.select_rows(holdout_rows), description, False
    )


def evaluate_holdout(
    partition: Partition,
    model: FittedCandidate,
    baselines: Mapping[str, FittedCandidate],
    comparisons: Mapping[str, FittedCandidate],
    interval: str,
) -> HoldoutResult:
    """Test the fitted `model`, and the models that it is compared with, on the hold-out set."""
    training, holdout, description, is_user_defined = partition
    evaluator = PerformanceEvaluator.from_dataset(holdout, interval)
    holdout_scores = score_dataset(*model, holdout)
    training_scores = score_dataset(*model, training)

    def compare_all(models: Mapping[str, FittedCandidate]) -> dict[str, Performance]:
        return {
            title: evaluator.compare(holdout_scores, score_dataset(*fitted, holdout), with_curves=True)
            for title, fitted in models.items()
        }

    performance: HoldoutPerformance = {
        **evaluator.summarize(holdout_scores, with_curves=True),
        "description": description,
        "is_user_defined": is_user_defined,
        "training": PerformanceEvaluator.from_dataset(training, interval).summarize(training_scores),
        "characteristics": compare_partitions(training, holdout),
        "baselines": compare_all(baselines),
        "comparisons": compare_all(comparisons),
        "readers": evaluator.compare_readers(holdout_scores, holdout.reader_calls),
    }
    return HoldoutResult(partition, training_scores, holdout_scores, performance)


def make_site_splits(dataset: Dataset) -> tuple[dict[str, Split], list[str]]:
    """Hold out each site, and train without any scan of its patients. Also return notes on skipped sites."""
    splits = {}
    notes = []
    for site, test_rows in dataset.site_rows.items():
        train_rows = np.flatnonzero(~np.isin(dataset.patients, dataset.patients[test_rows]))
        if dataset.count_patients_by_class(train_rows).min() >= _MIN_TRAINING_PATIENTS_PER_CLASS:
            splits[site] = (train_rows, test_rows)
        else:
            notes.append(f"The site {site} was not left out: the others have too few patients of one class.")
    return splits, notes
