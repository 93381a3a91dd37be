"""The generators that jobs run. This module does not import Qt, so scene code can run without it."""

from collections.abc import Generator
from typing import cast

from PancreasRadiomicsLib.worker.messages import WorkerRequest

#: A computation in Slicer's process that yields regularly, so that the event loop keeps running.
type IncrementalSteps[Result] = Generator[None, None, Result]
#: The work of a job. It yields None to let the event loop run, or a `WorkerRequest` or another `Job`, whose
#: result is sent back. Use `await_request` and `Job.await_result`, which preserve the result's type.
type JobSteps[Result] = Generator[object, object, Result]


def await_request[Result](request: WorkerRequest[Result]) -> JobSteps[Result]:
    """Run `request` in a worker, as in `features = yield from await_request(request)`."""
    return cast(Result, (yield request))
