"""Private temporary files and folders, all of which a signal handler can remove at once."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SUFFIX = ".tsvq-part"

_paths: dict[Path, None] = {}  # in the order of their making
_lock = threading.RLock()
os.register_at_fork(after_in_child=_paths.clear)  # they stay the parent's to remove


def _new_name(parent: Path | None) -> Path:
    if parent is None:
        from tempfile import gettempdir

        parent = Path(gettempdir())
    return parent / f".{os.urandom(8).hex()}{SUFFIX}"


@contextmanager
def _making(path: Path) -> Iterator[None]:
    with _lock:
        _paths[path] = None
        try:
            yield
        except OSError as error:
            forget(path)
            raise OSError(error.errno, error.strerror, str(path.parent)) from None


def create_temporary(parent: Path | None = None) -> tuple[Path, int]:
    """A new file in `parent` (by default the system's), and a descriptor to write it with."""
    path = _new_name(parent)
    with _making(path):
        return path, os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


@contextmanager
def temporary(parent: Path | None = None, *, folder: bool = False) -> Iterator[Path]:
    """An empty file or folder in `parent` (by default the system's), gone unless it is renamed."""
    path = _new_name(parent)
    try:
        with _making(path):
            if folder:
                path.mkdir(0o700)
            else:
                path.touch(0o600, exist_ok=False)
        yield path
    finally:
        discard(path)


def adopt(path: Path) -> None:
    """Treat a file that exists as a temporary one."""
    _paths[path] = None


def forget(path: Path) -> None:
    _paths.pop(path, None)


def discard(path: Path) -> None:
    if path in _paths:
        _remove(path)
        forget(path)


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
