"""Opens a file for reading at any offset, wherever it is kept."""

import io
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tsvq_codec.errors import InputError
from tsvq_codec.storage.location import STANDARD_STREAM, Location, StrPath, Url, locate
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import Source, why_not_plain
from tsvq_codec.storage.store import ObjectChangedError as ObjectChangedError
from tsvq_codec.storage.stream import standard_input

if TYPE_CHECKING:
    from tsvq_codec.storage.store import StoredFile as _BinaryFile

else:
    _BinaryFile = io.RawIOBase


class Version(NamedTuple):
    """One state of a stored file. Replacing the file gives it another `stamp`."""

    location: Location
    stamp: tuple[int | str, ...]


def local_stamp(status: os.stat_result) -> tuple[int | str, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ino


class StoredFile(_BinaryFile):
    """A seekable binary file at a path, at a URL, or on standard input ("-").

    It may be pickled, and used after a fork. Threads may share `read_at`.

    Attributes
    ----------
    location : Path or Url
    size : int
    version : Version
    source : Source or None
        Its mode, owner and time. An object at a URL has none.
    """

    _descriptor: int | None = None

    def __init__(self, name: StrPath | Url) -> None:
        self.location: Location = locate(name)  # type: ignore[assignment]
        self.source: Source | None = None
        self._position = 0
        stamp: tuple[int | str, ...]
        self._fetch: Callable[[int, int], bytes]
        if isinstance(self.location, Url):
            from tsvq_codec.storage.object_store import ObjectReader

            reader = ObjectReader(self.location)
            self._fetch, stamp = reader.read_at, reader.stamp
        elif self.location == STANDARD_STREAM:
            with standard_input() as copy:
                stamp = self._open(copy.path)
                self.source = replace(copy, path=Path("/"))  # no folder is above it
        else:
            stamp = self._open(self.location)
        self.size = int(stamp[0])
        self.version: Version = Version(self.location.absolute(), stamp)  # type: ignore[assignment]

    def _open(self, path: Path) -> tuple[int | str, ...]:
        # Without O_NONBLOCK, opening a pipe would wait for a writer.
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(why_not_plain(status.st_mode) or "a folder, not a file")
        self._fetch = partial(_read_descriptor, self._descriptor)
        self.source = Source.of(path, status=status)
        return local_stamp(status)

    def attributes(self, output: Location) -> Attributes:  # type: ignore[override]
        """For a file at `output` that is made from this one."""
        return Attributes.like(self.source, output) if self.source else Attributes(0o600)

    def read_at(self, start: int, count: int) -> bytes:
        """Up to `count` bytes, fewer only at the end of the file. The position does not move."""
        if self.closed:
            raise ValueError("the file is closed")
        count = min(count, self.size - start)
        return self._fetch(start, count) if count > 0 else b""

    def read(self, size: int | None = -1, /) -> bytes:
        data = self.read_at(self._position, self.size if size is None or size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any, /) -> int:
        target = memoryview(buffer).cast("B")
        data = self.read(len(target))
        target[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise ValueError("a position before the start of the file")
        self._position = position
        return position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        super().close()
        if descriptor is not None:
            with suppress(OSError):  # rclone reports an error if the file has been replaced
                os.close(descriptor)

    def __enter__(self) -> "StoredFile":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        if self.location == STANDARD_STREAM:
            raise TypeError("standard input cannot be pickled")
        return _reopen, (self.version,)


def _read_descriptor(descriptor: int, start: int, count: int) -> bytes:
    data = os.pread(descriptor, count, start)
    while len(data) < count and (
        more := os.pread(descriptor, count - len(data), start + len(data))
    ):
        data += more
    return data


def _reopen(version: Version) -> StoredFile:
    file = StoredFile(version.location)
    if file.version != version:
        file.close()
        raise InputError(f"{version.location} has changed since it was opened")
    return file


def open_if_present(location: Location) -> StoredFile | None:
    try:
        return StoredFile(location)
    except FileNotFoundError:
        return None


def is_current(version: Version) -> bool:
    """Whether the file is still this one. It is opened, which makes NFS ask its server."""
    file = open_if_present(version.location)
    if file is None:
        return False
    with file:
        return file.version.stamp == version.stamp
