"""Writes so that a file under its final name is whole, on disk, and no more readable than due."""

import errno
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tsvq_codec.errors import InputError
from tsvq_codec.storage.source import Source, StrPath
from tsvq_codec.storage.temporary import temporary

STANDARD_STREAM = Path("-")
# Names of open descriptors, which are streams even where the shell has sent them to a file.
_OPEN_STREAM = re.compile(r"-|/dev/std(out|err)|/(dev|proc/self)/fd/\d+")
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EMLINK)


@dataclass(frozen=True)
class Attributes:
    mode: int
    mtime_ns: int | None = None
    owner: tuple[int, int] | None = None

    @classmethod
    def like(cls, source: Source, below: Sequence[Source] = ()) -> "Attributes":
        """A file's own; for a folder, read access only for those who can read all `below` it."""
        mode = source.mode & (0o666 if source.is_folder else 0o777)
        for part in (source, *below) if source.is_folder else ():
            needed = 5 if part.is_folder else 4
            others = part.mode & needed == needed
            group = part.mode >> 3 & needed == needed
            if not (group and (others or part.owner[1] == source.owner[1])):
                mode &= ~0o070
            if not (others and (group or part.owner[1] == source.owner[1])):
                mode &= ~0o007
        return cls(mode, source.mtime_ns, source.owner)

    def for_folder(self) -> "Attributes":
        """Whoever may read such a file may also enter the folder."""
        return replace(self, mode=self.mode | (self.mode & 0o444) >> 2 | 0o700)

    def apply(self, descriptor: int) -> None:
        mode, status = self.mode, os.fstat(descriptor)
        if self.owner and self.owner != (status.st_uid, status.st_gid):
            for user in (-1, self.owner[0]):  # only root may give a file away
                with suppress(OSError):
                    os.fchown(descriptor, user, self.owner[1])
            if os.fstat(descriptor).st_gid != self.owner[1]:
                mode &= ~0o070 | mode << 3  # another group gets no more than everyone
        # Some shared file systems have no modes or times to set. The file then stays private.
        with suppress(PermissionError):
            os.fchmod(descriptor, mode)
            if self.mtime_ns is not None:
                os.utime(descriptor, ns=(self.mtime_ns, self.mtime_ns))


def is_stream(path: Path) -> bool:
    """Standard output, a pipe or a device: to be written to, and never replaced."""
    if _OPEN_STREAM.fullmatch(str(path)):
        return True
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISBLK(mode))


def already_exists(path: Path) -> InputError:
    return InputError(f"{path} already exists; use -f to overwrite it")


def check_free(path: Path, force: bool) -> None:
    """Fail before the work is done, where `new_file` would fail after."""
    if not os.path.lexists(path) or is_stream(path):
        return
    if path.is_dir() or path.is_block_device():
        raise InputError(f"{path} already exists, and is not a file")
    if not force:
        raise already_exists(path)


def check_not_input(output: Path, source: Source) -> None:
    with suppress(OSError):
        if output != STANDARD_STREAM and output.samefile(source.path):
            raise InputError(f"the output {output} is the input itself")


@contextmanager
def new_file(path: Path, attributes: Attributes, force: bool) -> Iterator[Path]:
    """Yields a private file to fill, which becomes `path` unless an exception is raised."""
    check_free(path, force)
    stream = is_stream(path)
    with temporary(None if stream else path.parent) as draft:
        yield draft
        if stream:
            send(draft, path)
        else:
            sync(draft, attributes)
            publish(draft, path, force)
            sync_folder(path.parent)


def write_bytes(path: StrPath, data: bytes, *, force: bool = False, mode: int = 0o666) -> None:
    """Write a file safely, with the mode that the umask gives."""
    with new_file(Path(path), Attributes(mode & ~_UMASK), force) as draft:
        draft.write_bytes(data)


def send(draft: Path, stream: Path) -> None:
    with draft.open("rb") as file:
        if stream == STANDARD_STREAM:
            shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            with stream.open("ab") as target:
                shutil.copyfileobj(file, target)


def sync(path: Path, attributes: Attributes | None = None) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        if attributes:
            attributes.apply(descriptor)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_folder(path: Path, attributes: Attributes | None = None) -> None:
    """Make its entries last, unless it is write-only or its file system cannot."""
    try:
        sync(path, attributes)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


def make_folders(path: Path, mode: int = 0o777) -> None:
    """`path` and its parents, on disk before anything is trusted to them."""
    if not path.is_dir():
        make_folders(path.parent)
        path.mkdir(mode, exist_ok=True)
        sync_folder(path.parent)


def publish(draft: Path, path: Path, force: bool) -> None:
    """Give a finished file its name. Without `force`, of two runs that try only one succeeds."""
    if not force:
        try:
            os.link(draft, path)
            draft.unlink()
            return
        except FileExistsError:
            raise already_exists(path) from None
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
        check_free(path, force)
    draft.replace(path)


def _umask() -> int:
    mask = os.umask(0o077)
    os.umask(mask)
    return mask


_UMASK = _umask()
