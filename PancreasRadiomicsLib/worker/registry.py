"""Typed references to library functions that Slicer's process calls in a worker without importing them.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, Self

from .messages import WorkerQueue, WorkerRequest

if TYPE_CHECKING:
    from ..images.case import Case
    from .payloads import CasePayload

#: The function name of every operation that has been defined.
REGISTERED_FUNCTION_NAMES: list[str] = []


class DeferredName:
    """Replaces a package at run time, and records the dotted name that is accessed without importing it."""

    def __init__(self, *parts: str) -> None:
        self._parts = parts

    def __getattr__(self, name: str) -> Self:
        return type(self)(*self._parts, name)

    def __str__(self) -> str:
        *module_parts, function_name = self._parts
        return f"{'.'.join(module_parts)}:{function_name}"


class _RegisteredFunction:
    def __init__(self, function: object, queue: WorkerQueue) -> None:
        self._function_name = str(function)
        self._queue = queue
        REGISTERED_FUNCTION_NAMES.append(self._function_name)


class Operation[**Parameters, Result](_RegisteredFunction):
    """Builds requests for `function`, a `DeferredName` that type checkers see as the function itself."""

    def __init__(
        self, function: Callable[Parameters, Result], queue: WorkerQueue = WorkerQueue.INTERACTIVE
    ) -> None:
        super().__init__(function, queue)

    def __call__(self, *arguments: Parameters.args, **options: Parameters.kwargs) -> WorkerRequest[Result]:
        return WorkerRequest(self._function_name, arguments, options, self._queue)


class CaseOperation[**Parameters, Result](_RegisteredFunction):
    """An `Operation` whose first parameter is a `Case`, which the worker builds from the scene's voxels."""

    def __init__(
        self,
        function: "Callable[Concatenate[Case, Parameters], Result]",
        queue: WorkerQueue = WorkerQueue.INTERACTIVE,
    ) -> None:
        super().__init__(function, queue)

    def __call__(
        self, case: "CasePayload | None", /, *arguments: Parameters.args, **options: Parameters.kwargs
    ) -> WorkerRequest[Result]:
        return WorkerRequest(self._function_name, (case, *arguments), options, self._queue)


class TwoCaseOperation[**Parameters, Result](_RegisteredFunction):
    """An `Operation` whose first two parameters are cases."""

    def __init__(
        self, function: "Callable[Concatenate[Case, Case, Parameters], Result]", queue: WorkerQueue
    ) -> None:
        super().__init__(function, queue)

    def __call__(
        self,
        first_case: "CasePayload | None",
        second_case: "CasePayload | None",
        /,
        *arguments: Parameters.args,
        **options: Parameters.kwargs,
    ) -> WorkerRequest[Result]:
        return WorkerRequest(self._function_name, (first_case, second_case, *arguments), options, self._queue)
