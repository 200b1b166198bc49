import multiprocessing
import threading
import warnings

import pytest

from tsvq_codec.errors import UsageError
from tsvq_codec.threads import thread_count, thread_map


def test_results_keep_their_order_through_nested_calls():
    def row(y):
        return thread_map(lambda x: 10 * y + x, range(5), 3)

    assert thread_map(row, range(4), 3) == [[10 * y + x for x in range(5)] for y in range(4)]


def test_the_first_item_that_fails_gives_the_error():
    second_failed = threading.Event()

    def fail(index):
        second_failed.set() if index else second_failed.wait(10)
        raise ValueError(index)

    with pytest.raises(ValueError, match="0"):
        thread_map(fail, range(50), 2)


def meet():
    barrier = threading.Barrier(2, timeout=10)
    return sorted(thread_map(lambda _: barrier.wait(), range(2), 2))


def test_items_run_side_by_side_also_after_a_fork():
    assert meet() == [0, 1]
    with warnings.catch_warnings(action="ignore"):
        child = multiprocessing.get_context("fork").Process(target=meet)
        child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("threads", [-1, 1.5, "2"])
def test_a_thread_count_is_a_whole_number(threads):
    with pytest.raises(UsageError, match="threads"):
        thread_count(threads)
