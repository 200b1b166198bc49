"""Files as they were when first seen, so that a change while they are read is an error."""

import os
import stat
import struct
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tsvq_codec.errors import InputError
from tsvq_codec.wire import Bytes

StrPath = str | os.PathLike[str]
StrPaths = StrPath | Iterable[StrPath]

ACL_ATTRIBUTE = "system.posix_acl_access"  # where Linux keeps a file's access control list
_ACL_HEADER_BYTES = 4
_ACL_ENTRY = struct.Struct("<HHI")  # tag, permissions, and the number of a user or group
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP = 0x02, 0x04, 0x08


def path_names(paths: StrPaths) -> list[str]:
    """The names in an argument that may be one path or an iterable of paths."""
    each = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) for path in each]


@dataclass(frozen=True, slots=True)
class Source:
    """A file or a folder that is to be read. For a link, all but `path` describes its target."""

    path: Path
    name: str  # below the folder that was walked, with "/" between parts; else empty
    size: int
    mode: int  # narrowed by any ACL
    owner: tuple[int, int]  # user and group
    mtime_ns: int
    stamp: tuple[int, ...]  # changes when the file does
    data: Bytes | None = field(default=None, compare=False, repr=False)  # of a file in memory
    is_link: bool = False

    @classmethod
    def of_bytes(cls, data: Bytes) -> "Source":
        """A file that exists only in memory."""
        return cls(Path(), "", len(data), stat.S_IFREG | 0o600, (0, 0), 0, (), data)

    @classmethod
    def of(cls, path: Path, name: str = "", status: os.stat_result | None = None) -> "Source":
        status = status or path.stat()
        mode, owner = _mode_without_acl(path, status.st_mode), (status.st_uid, status.st_gid)
        return cls(path, name, status.st_size, mode, owner, status.st_mtime_ns, _stamp(status))

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def version(self) -> str:
        """Its inode, size and time. Unlike `stamp`, it outlasts a rename and a change of mode."""
        return ":".join(map(str, self.stamp[:3]))

    def read(self, start: int, count: int) -> bytes:
        """Up to `count` bytes, fewer only at the end of the file."""
        count = max(0, min(count, self.size - start))
        if not count:
            return b""
        if self.data is not None:
            return bytes(self.data[start : start + count])
        # Without O_NONBLOCK, a pipe that has taken the file's place would block the run for ever.
        descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = os.pread(descriptor, count, start)
            if len(data) != count or not self.matches(os.fstat(descriptor)):
                raise self._changed()
        finally:
            os.close(descriptor)
        return data

    def matches(self, status: os.stat_result) -> bool:
        now = _stamp(status)
        return self.stamp[: len(now)] == now[: len(self.stamp)]

    def check_unchanged(self) -> None:
        if self.data is None and not self.matches(self.path.stat()):
            raise self._changed()

    def _changed(self) -> InputError:
        return InputError(f"{self.name or 'the file'} changed while it was being read")


def _mode_without_acl(path: Path, mode: int) -> int:
    """A plain mode that lets in nobody whom the file's ACL keeps out.

    Where there is an ACL, the mode's group bits are only its mask. The owning group may have less,
    and so may a named user or group, who would otherwise count among the group or the others.
    """
    if sys.platform != "linux" or not mode & 0o077:
        return mode
    try:
        entries = os.getxattr(path, ACL_ATTRIBUTE)[_ACL_HEADER_BYTES:]
    except OSError:
        return mode
    mask = group = (mode >> 3) & 0o7
    others = mode & 0o7
    for tag, permissions, _ in _ACL_ENTRY.iter_unpack(entries):
        if tag in (_NAMED_USER, _OWNING_GROUP):
            group &= permissions
        if tag in (_NAMED_USER, _NAMED_GROUP):
            others &= permissions & mask
    return (mode & ~0o077) | (group << 3) | others


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    # The device number is left out, since it differs between machines that mount one file system.
    # So is the status time of a file with several names, since removing another name changes it.
    stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
    return stamp if status.st_nlink > 1 else (*stamp, status.st_ctime_ns)


def why_not_plain(mode: int) -> str | None:
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        return None
    return "a special file, not read"
