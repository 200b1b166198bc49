"""Lets one run at a time look at a name in a folder and then change it."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tsvq_codec.storage.temporary import SUFFIX, adopt, discard

LOCK_NAME = f".lock{SUFFIX}"


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, which the system releases if the process dies.

    It covers the whole folder because some file systems take two spellings for one name. It is on
    a file, open for writing, because NFS shares only such locks between machines.
    """
    path = folder / LOCK_NAME
    while True:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            with suppress(OSError):
                os.fchmod(descriptor, 0o666)  # other users' runs must be able to open it
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if _has_name(descriptor, path):
                adopt(path)
                try:
                    yield
                finally:
                    discard(path)
                return
        finally:
            os.close(descriptor)


def _has_name(descriptor: int, path: Path) -> bool:
    """False if the run that held the lock before has removed the file meanwhile."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.lstat())
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ESTALE):
            return False
        raise
