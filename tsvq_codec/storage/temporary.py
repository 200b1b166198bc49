"""Temporary files, folders and locks, all of which a signal handler can remove at once."""

import errno
import fcntl
import io
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tsvq_codec.wire import Bytes

SUFFIX = ".tsvq-part"
LOCK_NAME = f".lock{SUFFIX}"

_paths: dict[Path, None] = {}  # in the order of their making
_wanted_locks: list[Path] = []
_lock_holders: dict[Path, int] = {}  # the thread, which may take its lock again
_paths_lock = threading.RLock()
os.register_at_fork(after_in_child=_paths.clear)  # they stay the parent's to remove


def _new_name(parent: Path | None) -> Path:
    if parent is None:
        from tempfile import gettempdir

        parent = Path(gettempdir())
    return parent / f".{os.urandom(8).hex()}{SUFFIX}"


@contextmanager
def _making(path: Path) -> Iterator[None]:
    with _paths_lock:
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


def forget(path: Path) -> None:
    _paths.pop(path, None)


def discard(path: Path) -> None:
    if path in _paths:
        _remove(path)
        forget(path)


def clean_up_before_exit() -> None:
    """For a process that is about to die: remove its temporary files, and locks that nobody holds.

    No thread can make another temporary file afterwards.
    """
    _paths_lock.acquire()
    for path in list(_paths):
        # Other threads may still be writing into a folder; under a new name they cannot.
        with suppress(OSError):
            _remove(path.rename(path.with_name(f".gone{path.name}")))
        _remove(path)
    for path in list(_wanted_locks):
        with suppress(OSError):
            if _lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB) is not None:
                path.unlink()


class ScratchFile:
    """Bytes that are put aside, in memory or in an unnamed file. Threads may share it."""

    def __init__(self, in_memory: bool) -> None:
        self._file: BinaryIO = io.BytesIO()
        if not in_memory:
            from tempfile import TemporaryFile

            self._file = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()

    def write(self, start: int, data: Bytes) -> None:
        with self._lock:
            self._file.seek(start)
            self._file.write(data)

    def read(self, start: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(count)


def is_temporary(name: str) -> bool:
    return name.startswith(".") and name.endswith(SUFFIX)


def names_in(top: Path) -> tuple[list[str], list[str]]:
    """The names of a temporary folder's folders, parents first, and of its files."""
    folders = [""]
    files: list[str] = []
    for folder in folders:
        with os.scandir(top / folder) as entries:
            for entry in entries:
                name = f"{folder}/{entry.name}" if folder else entry.name
                (folders if entry.is_dir() else files).append(name)
    return folders, files


def _remove(path: Path) -> None:
    """`shutil.rmtree` would stop at a read-only folder, as a CD has them, and at a deep one."""
    if not path.is_dir():
        with suppress(OSError):
            path.unlink()
        return
    folders = [path]
    for folder in folders:
        with suppress(OSError):
            folder.chmod(0o700)
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(folder / entry.name)
                else:
                    (folder / entry.name).unlink(missing_ok=True)
    for folder in reversed(folders):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, which the system releases if the process dies.

    It covers the whole folder, because some file systems take two spellings for one name. It is on
    a file in the folder, because NFS shares only the locks of files between machines.
    """
    path, descriptor = folder / LOCK_NAME, None
    if _lock_holders.get(path) == threading.get_ident():
        yield
        return
    _wanted_locks.append(path)
    try:
        while descriptor is None:
            _create_lock(path)
            descriptor = _lock(path, fcntl.LOCK_EX)
        _paths[path], _lock_holders[path] = None, threading.get_ident()
        yield
    finally:
        _wanted_locks.remove(path)
        if descriptor is not None:
            _lock_holders.pop(path, None)
            discard(path)
            os.close(descriptor)


def _create_lock(path: Path) -> None:
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_TRUNC, 0o666)
        with suppress(OSError):
            os.fchmod(descriptor, 0o666)  # other users' runs must be able to open it
        os.close(descriptor)


def _lock(path: Path, operation: int, access: int = os.O_RDONLY) -> int | None:
    """A locked descriptor; or None if the run that held the lock before has removed the file.

    An rclone mount would refuse to open it for writing again, while NFS locks it only then.
    """
    descriptor = None
    try:
        descriptor = os.open(path, access | os.O_NOFOLLOW)
        fcntl.flock(descriptor, operation)
        if os.path.samestat(os.fstat(descriptor), path.lstat()):
            return os.dup(descriptor)
    except OSError as error:
        if error.errno == errno.EBADF and access == os.O_RDONLY:
            return _lock(path, operation, os.O_WRONLY)
        if error.errno not in (errno.ENOENT, errno.ESTALE):
            raise OSError(error.errno, f"cannot be locked ({error.strerror})", str(path)) from None
    finally:
        if descriptor is not None:
            os.close(descriptor)
    return None
