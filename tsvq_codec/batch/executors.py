"""Workers other than threads: forked processes, and a Dask cluster."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.threads import Workers

_PR_SET_PDEATHSIG = 1  # the number of this operation in Linux's <sys/prctl.h>
_JOBS_AHEAD_A_PROCESS = 4
_JOBS_AHEAD_ON_A_CLUSTER = 4096

_is_own_program = False


def allow_forking() -> None:
    """Only the `tsvq` command calls this. A program that uses the library is never forked."""
    global _is_own_program
    _is_own_program = True


def may_fork() -> bool:
    """Another thread might hold a lock at the fork, and macOS's libraries do not survive one."""
    return _is_own_program and sys.platform == "linux" and threading.active_count() == 1


@contextmanager
def forked_workers(processes: int) -> Iterator[Workers]:
    """For small files, whose time goes to Python and not to the kernels, so threads do not help."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(processes, get_context("fork"), _stop_with_parent)

    def submit(function: Callable[[Any], Any], item: Any) -> Any:
        """Once a process has died the pool takes no more, and the command does the rest itself."""
        with suppress(BrokenProcessPool):
            return pool.submit(function, item)
        return None

    try:
        pool.submit(os.getpid)  # The first job forks them all, before any other thread starts.
        yield Workers(submit, _JOBS_AHEAD_A_PROCESS * processes)
    finally:
        pool.shutdown(cancel_futures=True)


def _stop_with_parent() -> None:
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def stop_forked_workers() -> None:
    """For a command that is about to die. Each worker removes its own temporary files."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        for worker in multiprocessing.active_children():
            worker.terminate()
            worker.join()


class _ClusterJob:
    """Dask may leave a future unanswered when the scheduler dies, so this watches the client."""

    def __init__(self, client: Any, function: Callable[[Any], Any], item: Any) -> None:
        from concurrent.futures import Future

        self._client = client
        self._future: Future[Any] = Future()
        if client.status == "running":
            # An executor fetches the result at once, so that a dying worker cannot take it along.
            self._future = client.get_executor(pure=False).submit(function, item)

    def result(self) -> Any:
        from concurrent.futures import CancelledError

        with suppress(CancelledError):
            while self._future.done() or self._client.status == "running":
                with suppress(TimeoutError):
                    self._future.exception(timeout=1)
                if self._future.done():
                    return self._future.result()
        raise InputError("the scheduler has gone")


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    """Dask runs a job again elsewhere if its worker dies."""
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'tsvq[cluster]'") from None
    try:
        client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield Workers(
            lambda function, item: _ClusterJob(client, function, item), _JOBS_AHEAD_ON_A_CLUSTER
        )
