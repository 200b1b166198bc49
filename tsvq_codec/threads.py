"""Runs kernels side by side. They release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

from tsvq_codec.errors import UsageError

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count(threads: int | None) -> int:
    """`threads`, where None or 0 means every core that this process may use."""
    if threads:
        if not isinstance(threads, Integral) or threads < 0:
            raise UsageError("threads must be a whole number from 0")
        return int(threads)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> "ThreadPoolExecutor":
    """It lasts, since a new thread takes longer to reach a free core than many jobs do to run."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1024, "tsvq")


os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """`function` of each item, in order. The caller works too, so calls may be nested.

    Each thread starts on its own run of items, because neighbouring items have neighbouring
    memory, and two cores that work there take cache lines from each other.
    """
    threads = min(threads, len(items))
    if threads < 2:
        return [function(item) for item in items]
    shares = [deque(share) for share in even_ranges(len(items), threads)]
    results: list[Any] = [None] * len(items)
    failures: dict[int, Exception] = {}

    def work(own: deque[int]) -> None:
        while any(shares):
            try:
                index = own.popleft() if own else max(shares, key=len).pop()
            except IndexError:
                continue
            try:
                if index < min(failures.copy(), default=len(items)):
                    results[index] = function(items[index])
            except Exception as error:
                failures[index] = error

    helpers = [_pool().submit(work, share) for share in shares[1:]]
    try:
        work(shares[0])
    finally:
        for share in shares:
            share.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if failures:
        raise failures[min(failures)]
    return results


def even_ranges(total: int, parts: int) -> list[range]:
    """Stored files depend on these very cuts, for their tiles, stripes and runs of slices."""
    return [range(total * part // parts, total * (part + 1) // parts) for part in range(parts)]
