"""Files as they were when first seen, so that a change while they are read is an error."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tsvq_codec.errors import InputError, LimitError
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.wire import Bytes

StrPath = str | os.PathLike[str]
StrPaths = StrPath | Iterable[StrPath]


def path_names(paths: StrPaths) -> list[str]:
    """A lone path is one name, never its letters, and an iterator is gone through only once."""
    each = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) for path in each]


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    name: str  # below the folder that was walked, with "/" between parts; else empty
    size: int
    mode: int
    owner: tuple[int, int]  # user and group
    mtime_ns: int
    stamp: tuple[int, ...]
    data: Bytes | None = field(default=None, compare=False, repr=False)  # of a file in memory

    @classmethod
    def of_bytes(cls, data: Bytes) -> "Source":
        """A file that exists only in memory."""
        return cls(Path(), "", len(data), stat.S_IFREG | 0o600, (0, 0), 0, (), data)

    @classmethod
    def of(cls, path: Path, name: str = "", status: os.stat_result | None = None) -> "Source":
        status = status or path.stat()
        owner = (status.st_uid, status.st_gid)
        return cls(
            path, name, status.st_size, status.st_mode, owner, status.st_mtime_ns, _stamp(status)
        )

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def read(self, start: int, count: int) -> bytes:
        """Up to `count` bytes, fewer only at the end of the file."""
        count = max(0, min(count, self.size - start))
        if not count:
            return b""
        if self.data is not None:
            return bytes(self.data[start : start + count])
        # O_NONBLOCK, lest a pipe that has taken the file's place block the run for ever.
        descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = os.pread(descriptor, count, start)
            if len(data) != count or not self.matches(os.fstat(descriptor)):
                raise self._changed()
        finally:
            os.close(descriptor)
        return data

    def matches(self, status: os.stat_result) -> bool:
        return all(then == now for then, now in zip(self.stamp, _stamp(status), strict=False))

    def check_unchanged(self) -> None:
        if self.data is None and not self.matches(self.path.stat()):
            raise self._changed()

    def _changed(self) -> InputError:
        return InputError(f"{self.name or 'the file'} changed while it was being read")


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    # No device number, which differs between the machines that mount one file system; and no
    # status time for a file of several names, since removing another name moves it.
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
    return stamp if status.st_nlink > 1 else (*stamp, status.st_ctime_ns)


def why_not_plain(mode: int) -> str | None:
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        return None
    return "a symbolic link, not followed" if stat.S_ISLNK(mode) else "a special file, not read"


@dataclass
class Tree:
    """Everything below a folder, in an order that depends on names alone."""

    files: list[Source] = field(default_factory=list)
    folders: list[Source] = field(default_factory=list)  # parents first; the top one's name is ""
    left_out: list[tuple[str, str]] = field(default_factory=list)  # name and reason
    unreadable: list[tuple[str, OSError]] = field(default_factory=list)


def walk(top: Path) -> Tree:
    tree, pending = Tree(), [Source.of(top)]
    while pending:
        folder = pending.pop()
        tree.folders.append(folder)
        try:
            names = sorted(os.listdir(folder.path), key=os.fsencode)  # noqa: PTH208
        except OSError as error:
            tree.unreadable.append((folder.name, error))
            continue
        below: list[Source] = []
        for part in names:
            path, name = folder.path / part, f"{folder.name}/{part}" if folder.name else part
            try:
                source = Source.of(path, name, path.lstat())
            except OSError as error:
                tree.unreadable.append((name, error))
                continue
            if reason := why_not_plain(source.mode):
                tree.left_out.append((name, reason))
            else:
                (below if source.is_folder else tree.files).append(source)
        pending += reversed(below)
        if len(tree.files) + len(tree.folders) + len(pending) > MAX_FILES:
            raise LimitError(f"a folder may hold at most {MAX_FILES} files and folders")
    return tree
