"""Runs jobs side by side and hands back their results in order, holding only a few at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[float], None]  # takes the share that is done, from 0 to 1


def no_progress(share_done: float) -> None:
    pass


@dataclass(frozen=True)
class Workers:
    """With no `submit`, jobs run in the calling thread."""

    submit: Callable[..., Any] | None = None
    ahead: int = 0  # how many results may wait to be taken

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        on_error: Callable[[Item, Exception], Result] | None = None,
    ) -> Iterator[Result]:
        def result(item: Item, future: Any) -> Result:
            try:
                value: Result = future.result() if future else function(item)
            except Exception as error:
                if on_error is None:
                    raise
                return on_error(item, error)
            return value

        waiting: deque[tuple[Item, Any]] = deque()
        for item in items:
            waiting.append((item, self.submit and self.submit(function, item)))
            if len(waiting) > self.ahead:
                yield result(*waiting.popleft())
        while waiting:
            yield result(*waiting.popleft())

    def all(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self.map(function, items))


@contextmanager
def local_workers(threads: int, jobs: int, ahead_a_thread: int = 2) -> Iterator[Workers]:
    if threads < 2 or jobs < 2:
        yield Workers()
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(min(threads, jobs))
    try:
        yield Workers(pool.submit, ahead_a_thread * threads)
    finally:
        pool.shutdown(cancel_futures=True)


def threads_within(index: int, jobs: int, threads: int) -> int:
    """Threads for one job's own use. Only the last few jobs have any to spare."""
    last = jobs % threads
    return threads // last if index >= jobs - last and last else 1
