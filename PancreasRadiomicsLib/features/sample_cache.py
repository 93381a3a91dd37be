"""Cache intermediate results that several feature classes compute from one sample."""

from collections.abc import Callable
from functools import wraps
from weakref import WeakKeyDictionary

from .sample import RegionSample


def cache_per_sample[T](function: Callable[[RegionSample], T]) -> Callable[[RegionSample], T]:
    """Cache the result of `function` for the sample's lifetime. The result must not refer to the sample."""
    results: WeakKeyDictionary[RegionSample, T] = WeakKeyDictionary()

    @wraps(function)
    def get_cached_result(sample: RegionSample) -> T:
        if sample not in results:
            results[sample] = function(sample)
        return results[sample]

    return get_cached_result
