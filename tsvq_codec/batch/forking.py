"""Runs jobs in forked processes.

The time for a small file goes to Python and not to the kernels, so threads cannot share it out.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO, NoReturn, TypeVar

from tsvq_codec.errors import InputError
from tsvq_codec.storage.locking import remove_idle_locks
from tsvq_codec.storage.temporary import remove_all_temporaries

Job = TypeVar("Job")
Result = TypeVar("Result")

_children: set[int] = set()
os.register_at_fork(after_in_child=_children.clear)


def may_fork() -> bool:
    """Another thread might hold a lock at the fork, and macOS's libraries do not survive one."""
    return sys.platform == "linux" and threading.active_count() == 1


@contextmanager
def forked_map(
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    processes: int,
    on_error: Callable[[Job, Exception], Result],
) -> Iterator[Iterator[Result]]:
    """Yields `function` of each job, in order. The processes take the jobs in turn."""
    pipes: list[BinaryIO] = []

    def results() -> Iterator[Result]:
        for number, job in enumerate(jobs):
            try:
                yield pickle.load(pipes[number % processes])
            except (EOFError, pickle.UnpicklingError):
                yield on_error(job, InputError("its process has died"))

    with ExitStack() as stack:
        for first in range(processes):
            reading, writing = os.pipe()
            pipes.append(stack.enter_context(os.fdopen(reading, "rb")))
            with os.fdopen(writing, "wb") as pipe:
                child = os.fork()
                if not child:
                    _serve(function, jobs[first::processes], pipe, pipes)
            _children.add(child)
            stack.callback(_stop, child)
        yield results()


def _serve(
    function: Callable[[Job], Result], jobs: Sequence[Job], pipe: BinaryIO, unused: list[BinaryIO]
) -> NoReturn:
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _exit)
        for end in unused:
            end.close()  # so that writing fails, and this process ends, if its parent is killed
        for job in jobs:
            pickle.dump(function(job), pipe)
            pipe.flush()
    finally:
        _exit()


def _exit(*signal_and_frame: object) -> NoReturn:
    try:
        remove_all_temporaries()
        remove_idle_locks()
    finally:
        os._exit(0)


def _stop(child: int) -> None:
    if child in _children:
        _children.remove(child)
        with suppress(OSError):
            os.kill(child, signal.SIGTERM)
            os.waitpid(child, 0)


def stop_children() -> None:
    """For a process that is about to die. Each child removes its own temporary files."""
    for child in list(_children):
        _stop(child)
