"""Thread pools for kernels that release the GIL."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from queue import LifoQueue

import numba

type Job = Callable[[], object]

_thread_state = threading.local()


@contextmanager
def limit_threads(count: int) -> Iterator[None]:
    """Use at most `count` threads for work started from this thread, as when cases run in parallel."""
    previous_count = get_thread_count()
    _thread_state.limit = min(count, previous_count)
    try:
        yield
    finally:
        _thread_state.limit = previous_count


def get_thread_count() -> int:
    """Return the number of threads to use: all cores, unless `NUMBA_NUM_THREADS` or a limit sets fewer."""
    return int(getattr(_thread_state, "limit", numba.config.NUMBA_NUM_THREADS))


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map `function` over `items` in order. Items are consumed lazily, to bound peak memory."""
    thread_count = get_thread_count()
    if thread_count == 1:
        yield from map(function, items)
        return
    with _make_pool(thread_count) as pool:
        futures: deque[Future[R]] = deque()
        for item in items:
            futures.append(pool.submit(copy_context().run, function, item))
            if len(futures) > thread_count:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()


def run_in_thread_pool(job_groups: Sequence[Iterable[Job]], max_threads: int) -> None:
    """Run the jobs of every group, in this thread and in up to `max_threads` - 1 others.

    Producing a group's next job may itself be work, so threads draw from several groups at once. They prefer
    groups that have been started, to bound peak memory.
    """
    thread_count = min(get_thread_count(), max_threads)
    if thread_count <= 1 or not job_groups:
        for job_group in job_groups:
            for job in job_group:
                job()
        return
    queue: LifoQueue[Iterator[Job] | None] = LifoQueue()  # None stops a waiting thread.
    unfinished_groups = [iter(job_group) for job_group in job_groups]
    for group in reversed(unfinished_groups):
        queue.put(group)
    stop_event = threading.Event()

    def run_jobs() -> None:
        try:
            while (group := queue.get()) and not stop_event.is_set():
                if job := next(group, None):
                    queue.put(group)
                    job()
                else:
                    unfinished_groups.pop()
                    if not unfinished_groups:
                        break
        finally:
            stop_event.set()
            queue.put(None)

    with _make_pool(thread_count - 1) as pool:
        futures = [pool.submit(copy_context().run, run_jobs) for _ in range(thread_count - 1)]
        with limit_threads(1):
            run_jobs()
        for future in futures:
            future.result()


def _make_pool(thread_count: int) -> ThreadPoolExecutor:
    """Create a pool whose threads start no further threads."""
    return ThreadPoolExecutor(thread_count, initializer=setattr, initargs=(_thread_state, "limit", 1))
