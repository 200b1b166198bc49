"""Makes files and their names last through a power cut."""

import errno
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import TypeVar

from tsvq_codec.cuts import even_ranges
from tsvq_codec.storage.permissions import Attributes, umask_lock
from tsvq_codec.threads import thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")

_SYNCS_AT_ONCE = 16  # they only wait, and the file system serves many with one flush


def sync(path: Path, attributes: Attributes | None = None) -> None:
    """Give a file or a folder its attributes, and wait until it is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if attributes:
            attributes.apply(descriptor)
        os.fsync(descriptor)
        if sys.platform == "darwin":
            import fcntl

            # There, fsync leaves the data in the drive's cache. Not every file system has more.
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def sync_folder(path: Path, attributes: Attributes | None = None) -> None:
    """Make a folder's entries last, unless it is write-only or its file system cannot."""
    try:
        sync(path, attributes)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


def side_by_side(syncing: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Run many syncs at once, which is much quicker than one after another."""
    if len(items) <= 1:
        return list(map(syncing, items))
    shares = [items[part.start : part.stop] for part in even_ranges(len(items), _SYNCS_AT_ONCE)]
    shares = [share for share in shares if share]
    results = thread_map(lambda share: list(map(syncing, share)), shares, _SYNCS_AT_ONCE)
    return list(chain.from_iterable(results))


def make_folders(path: Path, mode: int = 0o777) -> None:
    """Make `path` and its parents, and have them on the disk before anything is put there."""
    if path.is_dir():
        return
    missing_parents = takewhile(lambda folder: not folder.is_dir(), path.parents)
    for folder in reversed([path, *missing_parents]):
        with umask_lock:
            folder.mkdir(mode if folder == path else 0o777, exist_ok=True)
        sync_folder(folder.parent)
