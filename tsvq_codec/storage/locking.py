"""Lets one run at a time look at a name in a folder and then change it."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tsvq_codec.storage.temporary import SUFFIX, adopt, discard

LOCK_NAME = f".lock{SUFFIX}"

_wanted: list[Path] = []


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, which the system releases if the process dies.

    It covers the whole folder, because some file systems take two spellings for one name. It is on
    a file in the folder, because NFS shares only the locks of files between machines.
    """
    path, descriptor = folder / LOCK_NAME, None
    _wanted.append(path)
    try:
        while descriptor is None:
            _create(path)
            descriptor = _lock(path, fcntl.LOCK_EX)
        adopt(path)
        yield
    finally:
        _wanted.remove(path)
        if descriptor is not None:
            discard(path)
            os.close(descriptor)


def remove_idle_locks() -> None:
    """For a process that is about to die: remove the lock files that it made and nobody holds."""
    for path in list(_wanted):
        with suppress(OSError):
            if _lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB) is not None:
                path.unlink()


def _create(path: Path) -> None:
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
