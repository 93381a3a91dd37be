"""Run a function on every case of a list: in parallel, past failed cases, and resumably."""

import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..files import PathLike
from ..images.segments.redaction import redact_segment_names
from ..io.inputs import READER_VERSION
from ..results import ProgressCallback
from ..version import __version__
from .case_entry import CaseEntry
from .dask_pool import DaskPool
from .outputs import hash_json
from .process_pool import ProcessPool, WorkerDiedError, open_process_pool
from .provenance import get_loaded_versions
from .result_store import (
    CaseResult,
    ResultKey,
    ResultStore,
    compress_result,
    hash_file_contents,
    hash_file_metadata,
)

#: Computes one case's result. It must be picklable.
type CaseFunction = Callable[[CaseEntry], CaseResult]

MAX_JOBS = 1024
#: Enough pending tasks to make an adaptive cluster scale up, and few enough to bound memory.
_CLUSTER_BACKLOG = 1000
#: How often `progress` is called while no case finishes, and so how soon it can cancel the run.
_POLL_INTERVAL_SECONDS = 0.2
_OUT_OF_MEMORY = "out_of_memory"


@dataclass(frozen=True)
class CohortRun:
    """A finished run. The results stay on disk.

    Attributes
    ----------
    cases
        The cases that were run: all but those excluded at mask review.
    excluded
        The IDs of the excluded cases.
    keys, errors
        By case ID, the key of each result and the error of each failed case.
    reused
        The IDs of the cases whose results came from an earlier run.
    """

    cases: Sequence[CaseEntry]
    store: ResultStore
    excluded: tuple[str, ...] = ()
    keys: dict[str, ResultKey] = field(default_factory=dict)
    errors: dict[str, InputError] = field(default_factory=dict)
    reused: set[str] = field(default_factory=set)

    def read_result(self, case_id: str) -> CaseResult | None:
        """Read a case's result; None if it failed or was excluded."""
        return self.store.read_result(case_id, self.keys[case_id]) if case_id in self.keys else None

    def iter_results(self) -> Iterator[tuple[CaseEntry, CaseResult | None]]:
        """Yield each of `cases` with its result, or None if it failed."""
        for entry in self.cases:
            yield entry, self.read_result(entry.case_id)

    @cached_property
    def failed(self) -> dict[str, str]:
        """The error message of each failed case, in the order of the list."""
        return {
            entry.case_id: str(self.errors[entry.case_id])
            for entry in self.cases
            if entry.case_id in self.errors
        }

    @property
    def versions(self) -> dict[str, str]:
        """The versions of the packages that computed the results; several, if they changed between runs."""
        versions: dict[str, set[str]] = {}
        for key in self.keys.values():
            for package, version in key.versions.items():
                versions.setdefault(package, set()).add(version)
        return {package: ", ".join(sorted(versions[package])) for package in sorted(versions)}


class _CaseTask(NamedTuple):
    """A case to run. `key.content_hash` is that of its stored result, if that may still be valid."""

    entry: CaseEntry
    key: ResultKey


class _TaskResponse(NamedTuple):
    """An error, a key with a new result, or a key alone if the stored result is still valid."""

    key: ResultKey | None = None
    compressed_result: bytes | None = None
    error: InputError | None = None


def get_resume_directory(out: PathLike) -> Path:
    """Return the directory of a run's stored results: features.resume for features.csv."""
    return Path(out).with_suffix(".resume")


def run_cases(
    cases: Sequence[CaseEntry],
    case_function: CaseFunction,
    *,
    signature: object,
    out: PathLike,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
) -> CohortRun:
    """Run `case_function` on each case that has no stored result for the same inputs and settings.

    Parameters
    ----------
    signature
        JSON data that changes whenever `case_function` would give different results.
    out
        The table that the caller will write. Results are stored in `get_resume_directory(out)`.
    jobs
        The number of cores to use; by default, all.
    scheduler
        The address of a Dask scheduler to run the cases on, instead of this computer.
    progress
        Also called several times a second while no case finishes. If it raises, the workers are stopped.
    """
    core_count = _get_core_count(jobs)
    if len({entry.case_id for entry in cases}) < len(cases) or not cases:
        raise InputError(
            "A cohort needs at least one case, and a unique case_id for each",
            code="invalid_value",
            remedy="correct the case list",
            parameter="cases",
        )
    excluded = tuple(entry.case_id for entry in cases if entry.excluded)
    included_cases = [entry for entry in cases if not entry.excluded]
    run = CohortRun(included_cases, ResultStore(get_resume_directory(out)), excluded)
    tasks = list(_iter_pending_tasks(run, signature))

    def report_progress(case_id: str = "") -> None:
        if progress is not None:
            progress(len(run.keys) + len(run.errors), len(included_cases), case_id)

    # A worker may be killed for the memory that other workers use, so its case is retried with no others.
    for is_retry in (False, True):
        if not tasks:
            break
        worker_count = 1 if is_retry else min(core_count, len(tasks))
        backlog = _CLUSTER_BACKLOG if scheduler else 2 * worker_count
        thread_count = 1 if scheduler else core_count // worker_count
        run_task = partial(_run_task, pickle.dumps(case_function), __version__, thread_count)
        with closing(DaskPool(scheduler)) if scheduler else open_process_pool(worker_count) as pool:
            report_progress()
            tasks = _run_tasks(run, tasks, pool, run_task, 1 if is_retry else backlog, report_progress)
    run.errors.update({task.entry.case_id: _make_memory_error() for task in tasks})
    report_progress()
    return run


def _get_core_count(jobs: int | None) -> int:
    if jobs is None:
        from joblib import cpu_count

        return int(cpu_count())
    if not 1 <= jobs <= MAX_JOBS:
        raise InputError(
            f"Cannot run {jobs} jobs",
            code="invalid_value",
            remedy=f"give a number from 1 to {MAX_JOBS}, or none for all cores",
            parameter="jobs",
            value=jobs,
        )
    return jobs


def _iter_pending_tasks(run: CohortRun, signature: object) -> Iterator[_CaseTask]:
    """Record in `run` the cases whose stored results are valid, and yield the others."""
    job_hash = hash_json([__version__, READER_VERSION, signature])
    for entry in run.cases:
        settings_hash = hash_json([job_hash, entry.settings])
        metadata_hash = hash_file_metadata(entry)
        stored_key = run.store.read_key(entry.case_id)
        if stored_key is None or stored_key.settings_hash != settings_hash:
            yield _CaseTask(entry, ResultKey(settings_hash, metadata_hash, "", {}))
        elif stored_key.metadata_hash != metadata_hash:
            yield _CaseTask(entry, replace(stored_key, metadata_hash=metadata_hash))
        else:
            run.keys[entry.case_id] = stored_key
            run.reused.add(entry.case_id)


def _run_tasks(
    run: CohortRun,
    tasks: Sequence[_CaseTask],
    pool: ProcessPool | DaskPool,
    run_task: Callable[[_CaseTask], _TaskResponse],
    backlog: int,
    report_progress: Callable[[str], None],
) -> list[_CaseTask]:
    """Run `tasks` and store their results. Return those whose worker died or ran out of memory."""
    queued_tasks = iter(tasks)
    killed_tasks: list[_CaseTask] = []
    running_tasks: dict[Future[_TaskResponse], _CaseTask] = {}
    while True:
        for task in islice(queued_tasks, backlog - len(running_tasks)):
            running_tasks[pool.submit(partial(run_task, task))] = task
        if not running_tasks:
            return killed_tasks
        for future in wait(running_tasks, _POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done:
            task = running_tasks.pop(future)
            has_died = isinstance(future.exception(), WorkerDiedError)
            if has_died or getattr(future.result().error, "code", "") == _OUT_OF_MEMORY:
                killed_tasks.append(task)
            else:
                _store_response(run, task.entry.case_id, future.result())
        report_progress(next((task.entry.case_id for task in running_tasks.values()), ""))


def _store_response(run: CohortRun, case_id: str, response: _TaskResponse) -> None:
    if response.error is not None:
        run.errors[case_id] = response.error
    if response.key is not None:
        run.store.write_result(case_id, response.key, response.compressed_result)
        run.keys[case_id] = response.key
        if response.compressed_result is None:
            run.reused.add(case_id)


def _make_memory_error() -> InputError:
    return InputError(
        "The worker process for this case died twice, the second time with no other case running, which "
        "usually means too little memory",
        code=_OUT_OF_MEMORY,
        remedy="crop the image, or use a computer with more memory",
    )


@lru_cache(maxsize=1)
def _unpickle_function(pickled_function: bytes) -> CaseFunction:
    return pickle.loads(pickled_function)


def _run_task(pickled_function: bytes, version: str, thread_count: int, task: _CaseTask) -> _TaskResponse:
    """Run one case, in a worker."""
    try:
        if version != __version__:
            raise InputError(
                f"A worker has release {__version__}, not {version}",
                code="version_mismatch",
                remedy="install the same release on every computer",
            )
        content_hash = hash_file_contents(task.entry)
        if content_hash == task.key.content_hash:
            return _TaskResponse(task.key)
        from ..features.kernels.threads import limit_threads

        with limit_threads(thread_count), redact_segment_names():
            compressed_result = compress_result(_unpickle_function(pickled_function)(task.entry))
        key = replace(task.key, content_hash=content_hash, versions=get_loaded_versions())
        return _TaskResponse(key, compressed_result)
    except MemoryError:
        return _TaskResponse(error=_make_memory_error())
    except InputError as error:
        return _TaskResponse(error=error)
    except Exception as error:
        # A bug on one case must not stop the others. Its message is omitted, since it may quote a path.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        description = f"Unexpected {type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"
        remedy = "run this case alone for the details, and report them"
        return _TaskResponse(error=InputError(description, code="internal_error", remedy=remedy))
