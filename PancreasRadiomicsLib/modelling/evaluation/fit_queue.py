"""Run all the fits of one training in one thread pool, and report their progress."""

import operator
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, cast

import pandas as pd
from sklearn.pipeline import Pipeline

from ...features.kernels.threads import get_thread_count, limit_threads, map_in_threads
from ...results import ProgressCallback
from ..dataset import Dataset
from ..design import CandidateModel
from ..fitting import fit_candidate
from ..folds import Split
from ..shared_selections import SelectionCache
from .cross_validation import FoldResult, iter_fold_jobs


class _Batch(NamedTuple):
    task: str
    jobs: Iterable[Callable[[], object]]
    job_count: int
    results: list[Any]
    is_thread_safe: bool


class FitQueue:
    """Fits that are queued first and then run together, so that no core idles between two models.

    Each `add_` method returns a list that `run` fills with the results.
    """

    def __init__(self) -> None:
        self._batches: list[_Batch] = []
        self._selection_cache: SelectionCache = {}

    def add_fit(self, candidate: CandidateModel, dataset: Dataset, task: str) -> list[Pipeline]:
        """Queue one fit of `candidate` on all of `dataset`."""
        job = partial(fit_candidate, candidate, dataset.table[list(candidate.inputs)], dataset.y)
        self._batches.append(_Batch(task, [job], 1, [], candidate.is_thread_safe))
        return self._batches[-1].results

    def add_folds(
        self,
        candidate: CandidateModel,
        dataset: Dataset,
        splits: Sequence[Split],
        task: str,
        variant_tables: Mapping[str, pd.DataFrame] | None = None,
    ) -> list[FoldResult]:
        """Queue a fit and a test of `candidate` on each of `splits`."""
        if not splits:
            return []
        jobs = iter_fold_jobs(candidate, dataset, splits, variant_tables, self._selection_cache)
        self._batches.append(_Batch(task, jobs, len(splits), [], candidate.is_thread_safe))
        return self._batches[-1].results

    def run(self, progress: ProgressCallback | None) -> None:
        """Run the fits. `progress` is called at the start of each task, and after each fit."""
        report_progress = progress or (lambda *_: None)
        total_count = sum(batch.job_count for batch in self._batches)
        completed_count = 0
        jobs = chain.from_iterable(batch.jobs for batch in self._batches)
        is_thread_safe = all(batch.is_thread_safe for batch in self._batches)
        with limit_threads(get_thread_count() if is_thread_safe else 1):
            results = map_in_threads(operator.call, jobs)
            with closing(cast("Generator[object]", results)):  # An exception waits for the running fits.
                for batch in self._batches:
                    report_progress(completed_count, total_count, batch.task)
                    for result in islice(results, batch.job_count):
                        batch.results.append(result)
                        completed_count += 1
                        report_progress(completed_count, total_count, batch.task)
