"""A pool of workers on a Dask cluster."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..errors import InputError
from .process_pool import WorkerDiedError

CONNECT_TIMEOUT_SECONDS = 10
_logger = logging.getLogger("PancreasRadiomicsLib")


class DaskPool:
    """Runs tasks on the workers of the Dask scheduler at `address`, with the interface of `ProcessPool`."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError(
                "Running on a cluster requires Dask",
                code="missing_package",
                remedy="install it with pip install distributed",
                parameter="scheduler",
            ) from error
        try:
            self._client = distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler responds at {address}",
                code="connection_failed",
                remedy="check the address, which has the form tcp://HOST:8786",
                parameter="scheduler",
                value=address,
            ) from error
        self._killed_worker_error = distributed.KilledWorker
        if not self._client.nthreads():
            _logger.warning("The cluster has no workers yet. The cases will start as workers join.")

    def submit[T](self, task: Callable[[], T]) -> Future[T]:
        """Queue `task`, which must not raise. Dask retries it on another worker if its worker dies."""
        future: Future[T] = Future()

        def on_done(dask_future: Any) -> None:
            try:
                future.set_result(dask_future.result())
            except self._killed_worker_error:
                future.set_exception(WorkerDiedError())
            except Exception as error:
                future.set_exception(_make_cluster_error(error))

        try:
            self._client.submit(task, pure=False).add_done_callback(on_done)
        except Exception as error:
            raise _make_cluster_error(error) from error
        return future

    def close(self) -> None:
        """Cancel the remaining tasks. The cluster keeps running."""
        from distributed.utils import silence_logging_cmgr

        with silence_logging_cmgr(logging.CRITICAL):  # Closing after the scheduler is lost logs a traceback.
            self._client.close()


def _make_cluster_error(error: Exception) -> InputError:
    return InputError(
        f"The cluster failed ({type(error).__name__})",
        code="connection_failed",
        remedy="check that its scheduler is running and that its workers have this release of "
        "PancreasRadiomics, then run the job again to resume it",
        parameter="scheduler",
    )
