"""Changes the scene in short steps, since Slicer takes tens of milliseconds to add or remove one node."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Concatenate

import slicer

from PancreasRadiomicsBackend.jobs import Job
from PancreasRadiomicsBackend.steps import JobSteps


class StepQueue:
    """Runs generators in order, and calls `on_finished` after the last. Closing the scene discards them."""

    def __init__(self, on_finished: Callable[[], object]) -> None:
        self._on_finished = on_finished
        self._pending_steps: deque[Iterator[None]] = deque()
        self._job: Job[None] | None = None

    def submit_steps(self, steps: Iterator[None]) -> None:
        """Queue `steps`. If nothing else is queued, the first ones run at once."""
        if self._job and self._job.running:
            self._pending_steps.append(steps)
            return
        self._pending_steps = deque([steps])
        self._job = Job(self._run_pending_steps(), slicer.mrmlScene).connect(
            done=lambda _: self._on_finished()
        )
        self._job.start_now()

    def _run_pending_steps(self) -> JobSteps[None]:
        while self._pending_steps:
            for _ in self._pending_steps.popleft():
                yield None


def queued[Queue: StepQueue, **Parameters](
    method: Callable[Concatenate[Queue, Parameters], Iterator[None]],
) -> Callable[Concatenate[Queue, Parameters], None]:
    """Make a call of the generator `method` submit its steps."""

    @wraps(method)
    def submit(queue: Queue, /, *arguments: Parameters.args, **options: Parameters.kwargs) -> None:
        queue.submit_steps(method(queue, *arguments, **options))

    return submit
