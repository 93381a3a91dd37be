"""Selections that the models of one training run have in common.

A baseline or comparison often hands a selector exactly the columns and rows that the main model did: clinical
predictors are exempt from selection, and a hybrid contains its single-phase models. Keys hold the content of
the input, and the results last for one run.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

type SelectionCache = dict[Hashable, Any]

_active_cache: ContextVar[SelectionCache | None] = ContextVar("selection_cache", default=None)


@contextmanager
def share_selections(cache: SelectionCache | None) -> Iterator[None]:
    """Within the block, selectors read and fill `cache`. One that finds its selection there has no scores."""
    token = _active_cache.set(cache)
    try:
        yield
    finally:
        _active_cache.reset(token)


def select_once[T](make_key: Callable[[], Hashable], select: Callable[[], T]) -> T:
    """Return `select()`, or within `share_selections` the earlier result for the same key."""
    cache = _active_cache.get()
    if cache is None:
        return select()
    key = make_key()
    if key not in cache:
        cache[key] = select()
    return cast("T", cache[key])
