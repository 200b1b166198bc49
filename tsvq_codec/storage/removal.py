"""Removes sources and archives: only as they were read, and only once their output is seen."""

import errno
import fcntl
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tsvq_codec.errors import InputError
from tsvq_codec.hashing import hash_of
from tsvq_codec.messages import Notice, NoticeKind
from tsvq_codec.storage.local import LocalPath
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.store import ConflictError, Location, StoredFile, Version

_CHANGED = "it has changed since it was read"
# The folder holds something else, or is gone already, or is ".", a mount point or a link.
_FOLDER_STAYS = (
    errno.ENOTEMPTY,
    errno.EEXIST,
    errno.ENOENT,
    errno.EINVAL,
    errno.EBUSY,
    errno.ENOTDIR,
)
# These refuse a lease whenever their server has not delegated the file, whoever has it open.
_NETWORK_FILE_SYSTEMS = (b"nfs", b"nfs4", b"cifs", b"smb3")


class Receipt(NamedTuple):
    """Proof that an output is where its writer left it: its whole content, as a hash.

    Names and inode numbers would not do. A worker on another machine may have written to its own
    disk under the same name, and an upload may have been spoiled on the way.
    """

    location: Location
    size: int
    sha256: bytes

    @classmethod
    def of(cls, file: StoredFile, location: Location | None = None) -> "Receipt":
        """For an open file, or for a copy of it at `location`."""
        return cls(location or file.location, file.size, file.sha256())

    @classmethod
    def of_bytes(cls, location: Location, data: bytes) -> "Receipt":
        return cls(location, len(data), hash_of([data]))

    def holds(self) -> bool:
        """Whether this process finds that content at the location now."""
        file = self.location.open_if_present()
        if file is None:
            return False
        with file:
            return file.size == self.size and file.sha256() == self.sha256


class Writers:
    """Tells whether some process has a file open for writing, which only Linux can.

    It answers for many files, and reads the system's tables at most once.
    """

    def is_writing(self, descriptor: int) -> bool:
        """For a file that is open for reading. Until it is closed, a new writer has to wait."""
        if sys.platform != "linux":
            return False
        status = os.fstat(descriptor)
        try:
            # A new writer makes the kernel signal this process, and SIGIO would end it.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            if status.st_dev not in self._network_devices:
                return True
        except OSError:
            pass  # only root and the file's owner may take a lease
        else:
            return False
        return (status.st_dev, status.st_ino) in self._visibly_open

    @cached_property
    def _network_devices(self) -> set[int]:
        devices = set()
        with suppress(OSError):
            for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
                mount, _, kind = line.partition(b" - ")
                if kind.split()[0] in _NETWORK_FILE_SYSTEMS:
                    devices.add(os.makedev(*map(int, mount.split()[2].split(b":"))))
        return devices

    @cached_property
    def _visibly_open(self) -> set[tuple[int, int]]:
        """The files being written by those processes that this user may look into."""
        found = set()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                for link in (process / "fd").iterdir():
                    with suppress(OSError):
                        if link.lstat().st_mode & 0o200:
                            status = link.stat()
                            found.add((status.st_dev, status.st_ino))
        return found


def remove_originals(
    files: Sequence[Source], folders: Sequence[Source], archive: Location, writers: Writers
) -> list[Notice]:
    """Remove the files, and then the empty folders. Returns a notice for each file kept.

    Another run may be about to remove `archive` because these files exist. Both runs therefore
    look for what they rely on, and remove, under the lock of the archive's folder.
    """
    notices = []
    with archive.lock():
        if isinstance(archive, LocalPath) and not archive.exists():
            raise InputError(f"{archive} has just been removed")
        for source in files:
            with suppress(FileNotFoundError):
                reason = _remove_link(source) if source.is_link else _remove_file(source, writers)
                if reason:
                    notices.append(Notice(NoticeKind.NOT_REMOVED, reason, source.name))
    for folder in reversed(folders):
        try:
            folder.path.rmdir()
        except OSError as error:
            if error.errno not in _FOLDER_STAYS:
                raise
    return notices


def _remove_link(link: Source) -> str | None:
    """Its target may be gone already, as a source in its own right."""
    if not link.path.is_symlink() or (link.path.exists() and not link.matches(link.path.stat())):
        return _CHANGED
    link.path.unlink()
    return None


def _remove_file(source: Source, writers: Writers) -> str | None:
    descriptor = os.open(source.path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if writers.is_writing(descriptor):
            return "another process has it open for writing"
        if not source.matches(source.path.lstat()):
            return _CHANGED
        source.path.unlink()
    finally:
        os.close(descriptor)
    return None


def remove_archive(
    archive: Location, version: Version, restored: Sequence[Location] = ()
) -> list[Notice]:
    """Remove an archive, unless another run has replaced it or removed a file that it restored.

    Returns a notice if it is kept. Only on a disk can another run be removing what was restored.
    """
    on_disk = [place for place in restored if isinstance(place, LocalPath)]
    with archive.lock():
        if not all(place.path.exists() for place in on_disk):
            return [Notice(NoticeKind.NOT_REMOVED, "a restored file has just been removed")]
        try:
            archive.delete(version)
        except ConflictError:
            return [Notice(NoticeKind.NOT_REMOVED, _CHANGED)]
    return []
