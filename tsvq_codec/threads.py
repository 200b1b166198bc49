"""Runs jobs side by side. The kernels release the GIL, so threads are enough.

`local_workers` suits a stream of large jobs, whose results are taken one by one. `thread_map`
suits the parts of one job. Both queue their jobs for the same pool of threads.
"""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from numbers import Integral
from pathlib import Path
from threading import Condition
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tsvq_codec.cuts import even_ranges
from tsvq_codec.errors import TsvqError, UsageError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[float], None]  # takes the share that is done, from 0 to 1

_SAMPLES_A_THREAD = 1 << 19  # a simple pass over fewer is done before another thread has woken


def no_progress(share_done: float) -> None:
    pass


def require_usual_rounding(tiny: float = 2**-60) -> None:
    """Decoded pixels depend on rounding to nearest, and a library can change that for a thread."""
    if not 1 - tiny == 1 == 1 + tiny:
        raise TsvqError(
            "a library has changed this thread's floating-point rounding mode,"
            " so other machines could not decode its output"
        )


def thread_count(threads: int | None) -> int:
    """`threads`, where None or 0 means as many as this process's cores and CPU quota can run."""
    if threads:
        if not isinstance(threads, Integral) or threads < 0:
            raise UsageError("threads must be a whole number from 0")
        return int(threads)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, cpu_quota()))


@cache
def cpu_quota(
    membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")
) -> float:
    """The cores' worth of time that Linux control groups allow this process; infinity if any.

    The quotas of all the groups above the process's own apply too. Looking through them also finds
    the quota inside a container, where the process's group is mounted as the root.
    """
    quota = math.inf
    for line in _text_if_any(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers:  # cgroup v2
            root, files = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):  # cgroup v1
            root, files = mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            words = " ".join(_text_if_any(root / folder / file) for file in files).split()
            if len(words) == 2 and words[0].isdigit():  # no quota reads "max" or "-1"
                quota = min(quota, int(words[0]) / int(words[1]))
    return quota


def _text_if_any(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def threads_within(index: int, jobs: int, threads: int) -> int:
    """Threads for one job's own use. Only the last few jobs have any to spare."""
    last = jobs % threads
    return threads // last if index >= jobs - last and last else 1


class Workers(NamedTuple):
    """Something that runs jobs. With no `submit`, they run in the calling thread."""

    submit: Callable[..., Any] | None = None  # takes a function and an item; gives a future
    ahead: int = 0  # how many results may wait to be taken

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        on_error: Callable[[Item, Exception], Result] | None = None,
    ) -> Iterator[Result]:
        """`function` of each item, in order. Items are drawn only as results are taken."""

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
    """Workers on this machine's threads. No job is left running when the block ends."""
    if threads < 2 or jobs < 2:
        yield Workers()
        return
    with closing(_JobQueue(min(threads, jobs))) as queue:
        yield Workers(queue.submit, ahead_a_thread * threads)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    """`function` of each item, in order. The calling thread is one of those that work."""
    threads = min(threads, len(items))
    if threads < 2:
        return [function(item) for item in items]
    # Items that run at the same time should lie far apart. Neighbouring items have neighbouring
    # memory, and two cores that work there take cache lines from each other.
    stride = -(-len(items) // threads)
    order = sorted(range(len(items)), key=lambda index: index % stride)
    with closing(_JobQueue(threads - 1)) as queue:
        futures = {index: queue.submit(function, items[index]) for index in order}
        return [queue.work_until_done(futures[index]) for index in range(len(items))]


def map_parts(
    function: Callable[[slice], Result], planes: int, plane_samples: int, threads: int
) -> list[Result]:
    """Cut a simple pass over some planes into one part for each thread that is worth waking."""
    threads = max(1, min(threads, planes, planes * plane_samples // _SAMPLES_A_THREAD))
    parts = [slice(part.start, part.stop) for part in even_ranges(planes, threads)]
    return thread_map(function, parts, threads)


class _JobQueue:
    """Jobs that run in the order of their submission, on a limited number of the pool's threads."""

    def __init__(self, most_threads: int) -> None:
        self._most_threads = most_threads
        self._threads = 0
        self._waiting: deque[tuple[Future[Any], Callable[[Any], Any], Any]] = deque()
        self._running = 0  # jobs on the pool's threads
        self._lock = Condition()

    def submit(self, function: Callable[[Item], Result], item: Item) -> "Future[Result]":
        from concurrent.futures import Future

        future: Future[Result] = Future()
        with self._lock:
            self._waiting.append((future, function, item))
            if self._threads < self._most_threads:
                self._threads += 1
                _pool().submit(self._serve)
        return future

    def work_until_done(self, future: "Future[Result]") -> Result:
        """Run waiting jobs in the calling thread until this one has its result."""
        while not future.done():
            with self._lock:
                if not self._waiting:
                    break
                job = self._waiting.popleft()
            _run(*job, Exception)  # Ctrl-C must reach the caller at once
        return future.result()

    def close(self) -> None:
        """Drop the jobs that have not started, and wait for those that have."""
        with self._lock:
            while self._waiting:
                self._waiting.pop()[0].cancel()
            self._lock.wait_for(lambda: not self._running)

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                job = self._waiting.popleft()
                self._running += 1
            _run(*job, BaseException)
            del job  # its item and its result may be large
            with self._lock:
                self._running -= 1
                self._lock.notify_all()


def _run(
    future: "Future[Result]",
    function: Callable[[Item], Result],
    item: Item,
    caught: type[BaseException],
) -> None:
    try:
        require_usual_rounding()
        future.set_result(function(item))
    except caught as error:
        future.set_exception(error)


@cache
def _pool() -> "ThreadPoolExecutor":
    """The threads are kept, since a new one takes longer to start than many jobs do to run.

    Each queue limits its own share of them. A limit here could leave nested jobs waiting for ever.
    """
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(sys.maxsize, "tsvq")


os.register_at_fork(after_in_child=_pool.cache_clear)
