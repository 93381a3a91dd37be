"""Read a case while a new process imports the engine: decompression does not hold the GIL."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from importlib import import_module

from ..images.case import Case
from ..protocol.settings import Protocol

_ENGINE_MODULE = "PancreasRadiomicsLib.features.extraction"


@contextmanager
def load_during_start_up(
    load: Callable[[], Case], protocol: Protocol, module_names: Sequence[str] = ()
) -> Iterator[Case]:
    """Yield `load()`, for a block that extracts features under `protocol` and imports `module_names`.

    If the engine is not imported yet, the case loads in another thread. Until it is ready, this thread loads
    the protocol's kernels and imports the modules.
    """
    if _ENGINE_MODULE in sys.modules:
        yield load()
        return
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(copy_context().run, load)
        from ..features.extraction import list_warm_up_tasks
        from ..features.kernels.compile_pool import compile_in_background
        from ..features.warm_up import run_task

        tasks = list_warm_up_tasks(protocol)
        jobs: list[Callable[[], object]] = [partial(run_task, task) for task in tasks]
        jobs += [partial(import_module, name) for name in module_names]
        with compile_in_background(lambda: tasks):
            for job in jobs:
                if not future.done():
                    job()
            yield future.result()
