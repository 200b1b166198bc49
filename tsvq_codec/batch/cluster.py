"""The workers of a Dask scheduler, which runs a job again elsewhere if its worker dies."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from typing import Any

from tsvq_codec.errors import InputError, UsageError
from tsvq_codec.threads import Workers


class _Job:
    """Dask may leave a future unanswered when the scheduler dies, so this watches the client."""

    def __init__(self, client: Any, function: Callable[[Any], Any], item: Any) -> None:
        self._client = client
        self._future: Future[Any] = Future()
        if client.status == "running":
            # An executor fetches the result at once, so that a dying worker cannot take it along.
            self._future = client.get_executor(pure=False).submit(function, item)

    def result(self) -> Any:
        with suppress(CancelledError):
            while self._future.done() or self._client.status == "running":
                with suppress(TimeoutError):
                    self._future.exception(timeout=1)
                if self._future.done():
                    return self._future.result()
        raise InputError("the scheduler has gone")


@contextmanager
def cluster_workers(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask: pip install 'tsvq[cluster]'") from None
    try:
        client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield Workers(lambda function, item: _Job(client, function, item), ahead=4096)
