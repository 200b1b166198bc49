"""Private temporary files and folders, all of which a signal handler can remove at once."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SUFFIX = ".tsvq-part"

_paths: set[Path] = set()
_lock = threading.RLock()


@contextmanager
def temporary(parent: Path | None = None, *, folder: bool = False) -> Iterator[Path]:
    """An empty file or folder in `parent` (by default the system's), gone unless it is renamed."""
    if parent is None:
        from tempfile import gettempdir

        parent = Path(gettempdir())
    path = parent / f".{os.urandom(8).hex()}{SUFFIX}"
    try:
        with _lock:
            _paths.add(path)
            try:
                path.mkdir(0o700) if folder else path.touch(0o600, exist_ok=False)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(parent)) from None
        yield path
    finally:
        _remove(path)
        _paths.discard(path)


def remove_all_temporaries() -> None:
    """For a process that is about to die: no thread can make another one afterwards."""
    _lock.acquire()
    for path in list(_paths):
        # Other threads may still be writing into a folder; under a new name they cannot.
        with suppress(OSError):
            _remove(path.rename(path.with_name(f".gone{path.name}")))
        _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if not path.is_dir():
            path.unlink()
            return
        # Restored folders may be read-only, as those of a CD are, and could not be emptied.
        path.chmod(0o700)
        for parent, folders, _ in os.walk(path):
            for folder in folders:
                with suppress(OSError):
                    Path(parent, folder).chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
