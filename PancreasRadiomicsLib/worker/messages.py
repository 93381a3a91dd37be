"""The requests that Slicer sends to a worker, and the replies that it receives.

A worker sends `Started` once. For each request it then sends any number of `Progress`, `Notice` and `Output`
replies, followed by one `FinalReply`.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from ..errors import InputError


class WorkerQueue(Enum):
    """The kind of worker process that runs a request."""

    #: The resident worker, which runs short requests one at a time.
    INTERACTIVE = auto()
    #: A worker of its own, which is reused if another such request follows soon.
    LONG_RUNNING = auto()
    #: A low-priority worker of its own, which exits after the request.
    BATCH = auto()
    #: Like BATCH, but with Slicer's packages (pip among them) in place of the private packages.
    SETUP = auto()


@dataclass(frozen=True, eq=False)
class WorkerRequest[Result]:
    """A call of the library function `function_name`, which is given as "module:function".

    Create one by calling an entry of `operations`, so that the arguments and `Result` are type-checked.
    """

    function_name: str
    arguments: tuple[object, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)
    queue: WorkerQueue = WorkerQueue.INTERACTIVE


@dataclass(frozen=True, eq=False)
class RequestEnvelope:
    """A request, with the directory against which its relative paths are resolved."""

    request: WorkerRequest[object]
    working_directory: Path


@dataclass(frozen=True)
class Started:
    """The worker is running. `pid` is that of the interpreter, not of Slicer's launcher."""

    pid: int


@dataclass(frozen=True)
class Progress:
    """The arguments of one call of the function's progress callback."""

    completed_count: int
    total_count: int
    description: str


@dataclass(frozen=True)
class Notice:
    """A logged warning that explains a delay, such as the compilation of kernels."""

    message: str


@dataclass(frozen=True)
class Output:
    """Text that the function wrote to `stream`, which is "stdout" or "stderr"."""

    stream: str
    text: str


@dataclass(frozen=True, eq=False)
class Completed:
    """The function returned `result`."""

    result: object


@dataclass(frozen=True, eq=False)
class Rejected:
    """The function rejected its input."""

    error: InputError


@dataclass(frozen=True)
class Failed:
    """The function raised an unexpected exception."""

    traceback: str


@dataclass(frozen=True)
class Exited:
    """The worker process exited. Slicer's process creates this reply itself."""

    stderr_tail: str


FinalReply = Completed | Rejected | Failed | Exited
WorkerReply = Started | Progress | Notice | Output | FinalReply
