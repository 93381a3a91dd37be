"""The latest result of one background computation, with the inputs that it was computed from."""

from collections.abc import Callable
from typing import Any

from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsLib.errors import InputError


class ResultCache[T]:
    """Recomputes a value when the key of its inputs changes.

    Parameters
    ----------
    on_finished
        Called when the job has produced `value` or `error`.
    on_cancelled
        Called when the job was cancelled, by the user or by the removal of a node.

    Attributes
    ----------
    value, error
        The outcome of the last job. While the cache is `stale`, `value` is that of earlier inputs.
    key, requested_key
        The key of the inputs of that outcome, and the key of the current inputs.
    """

    def __init__(self, on_finished: Callable[[], object], on_cancelled: Callable[[], object]) -> None:
        self.value: T | None = None
        self.error: Exception | None = None
        self.key: object = None
        self.requested_key: object = ()
        self.job: Job[Any] | None = None
        self._on_finished = on_finished
        self._on_cancelled = on_cancelled

    @property
    def stale(self) -> bool:
        return self.key != self.requested_key

    @property
    def current_value(self) -> T | None:
        """The value, or None if it is stale."""
        return None if self.stale else self.value

    def update(self, key: object, start_job: Callable[[], Job[T]] | None) -> None:
        """Set the key of the current inputs. If the value is stale and `start_job` is given, recompute it."""
        if key != self.requested_key:
            self.discard_job()
            self.requested_key = key
            self.error = None
            if self.value is None:
                self.key = None
        if start_job is None or not self.stale or self.job:
            return
        try:
            job = start_job()
        except InputError as error:
            self.set_outcome(None, error)
            return
        self.track_job(job)
        job.connect(done=lambda value: self._finish(job, value, None))

    def track_job(self, job: Job[Any]) -> None:
        """Wait for `job`. If it serves several caches, it must pass this one's outcome to `receive`."""
        self.job = job
        job.connect(failed=lambda error: self._finish(job, None, error), cancelled=lambda: self._cancel(job))

    def receive(self, outcome: T | InputError) -> None:
        """Record the outcome of the tracked job, which may go on to compute those of other caches."""
        if self.job is None:
            return
        if isinstance(outcome, InputError):
            self._finish(self.job, None, outcome)
        else:
            self._finish(self.job, outcome, None)

    def set_outcome(self, value: T | None, error: Exception | None = None) -> None:
        """Record the outcome for the current inputs, in place of any running job."""
        self.discard_job()
        self.value = value
        self.error = error
        self.key = self.requested_key

    def invalidate(self) -> None:
        """Force a recomputation, although the inputs are unchanged."""
        self.key = None

    def clear(self) -> None:
        self.requested_key = ()
        self.set_outcome(None)
        self.invalidate()

    def discard_job(self) -> None:
        job = self.job
        self.job = None
        if job:
            job.discard()

    def _finish(self, job: Job[Any], value: T | None, error: Exception | None) -> None:
        if self.job is job:
            self.job = None
            self.set_outcome(value, error)
            self._on_finished()

    def _cancel(self, job: Job[Any]) -> None:
        if self.job is job:
            self.job = None
            if not job.discarded:  # Otherwise the next `update` starts another job.
                self._on_cancelled()
