"""The thread pools."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from PancreasRadiomicsLib.features.kernels.threads import (
    get_thread_count,
    limit_threads,
    map_in_threads,
    run_in_thread_pool,
)


@given(st.lists(st.integers(0, 6), max_size=6), st.integers(0, 4))
def test_every_job_runs_once(group_sizes, max_threads):
    completed = []

    def iter_jobs(group, size):
        for index in range(size):
            yield partial(completed.append, (group, index))

    run_in_thread_pool([iter_jobs(group, size) for group, size in enumerate(group_sizes)], max_threads)
    assert sorted(completed) == [
        (group, index) for group, size in enumerate(group_sizes) for index in range(size)
    ]


@pytest.mark.parametrize("max_threads", [1, 4])
@pytest.mark.parametrize("preceding_group_count", range(4))
@pytest.mark.parametrize("make_failing_group", [lambda: [lambda: 1 / 0], lambda: (1 / zero for zero in [0])])
def test_an_error_in_a_job_or_its_group_reaches_the_caller(
    make_failing_group, preceding_group_count, max_threads
):
    with pytest.raises(ZeroDivisionError):
        run_in_thread_pool(
            [*[[int] * 5] * preceding_group_count, make_failing_group(), [int] * 5], max_threads
        )


def test_mapping_keeps_the_order_and_starts_no_nested_threads():
    results = list(map_in_threads(lambda item: (item, get_thread_count()), range(20)))
    assert results == [(item, 1) for item in range(20)]


def test_a_limit_applies_only_within_its_block():
    thread_count = get_thread_count()
    with limit_threads(1), limit_threads(8):
        assert get_thread_count() == 1
    assert get_thread_count() == thread_count
