"""The store of streams: standard input and output, pipes and devices."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from tsvq_codec.errors import InputError
from tsvq_codec.storage.listing import Skipped
from tsvq_codec.storage.local import LocalPath
from tsvq_codec.storage.permissions import Attributes
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.store import (
    DiskFile,
    Draft,
    FileStatus,
    FolderDraft,
    Location,
    Replaces,
    StoredFile,
    Version,
)
from tsvq_codec.storage.temporary import names_in, temporary

_STANDARD_OUTPUT_NAMES = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
# Names of open descriptors, which are streams even where the shell has sent them to a file.
_OPEN_DESCRIPTOR = re.compile(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+")
_PRIVATE_FILE, _PRIVATE_FOLDER = 0o600, 0o700


def names_stream(path: Path) -> bool:
    if _OPEN_DESCRIPTOR.fullmatch(str(path)):
        return True
    try:
        mode = path.stat().st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISBLK(mode))


class Stream(LocalPath):
    """A pipe, a device or an open descriptor. It is written to, and never replaced."""

    is_stream = True

    @property
    def is_standard_output(self) -> bool:  # type: ignore[override]
        return str(self) in _STANDARD_OUTPUT_NAMES

    def open_if_present(self) -> None:
        return None

    def source(self) -> None:
        return None

    def is_folder(self) -> bool:
        return False

    def check_free(self, force: bool) -> None:
        if self.is_standard_output and sys.stdout is None:
            raise InputError("standard output is closed")

    def draft(self, attributes: Attributes, replaces: Replaces = False) -> Draft:
        """Nothing is sent until all has been written, so a reader never gets a part."""
        self.check_free(True)
        return Draft(self, self._send)

    @contextmanager
    def draft_folder(
        self, attributes: dict[str, Attributes], force: bool = False, merge: bool = False
    ) -> Iterator[FolderDraft]:
        """The folder is sent as a tar file."""
        self.check_free(True)
        with temporary(folder=True) as folder:
            yield FolderDraft(LocalPath(folder), attributes)
            with self.draft(Attributes(_PRIVATE_FILE)) as draft:
                _write_tar(folder, attributes, draft.file)

    def delete(self, version: Version) -> None:
        raise InputError("a stream cannot be changed")

    def _send(self, draft: Path) -> Version:
        with draft.open("rb") as file, self._writer() as target:
            shutil.copyfileobj(file, target)
            target.flush()
        return ""

    def _writer(self) -> AbstractContextManager[BinaryIO]:
        return self.path.open("ab")


class StandardStream(Stream):
    """The name "-": standard input when it is read, and standard output when it is written."""

    def __str__(self) -> str:
        return "-"

    @property
    def own_name(self) -> str:
        return ""

    @property
    def folder(self) -> None:
        return None

    def beside(self, name_of: Callable[[str], str]) -> Location:
        return self

    def absolute(self) -> LocalPath:
        return self

    real = resolved = absolute

    def is_same_file(self, other: Location) -> bool:
        return False

    def is_link(self) -> bool:
        return False

    def list(self, exclude: Sequence[str] = ()) -> Iterator[FileStatus | Skipped]:
        yield FileStatus("", self, 0, "")

    def open(self) -> StoredFile:
        with standard_input() as copy:
            file = DiskFile(self, copy.path)
        file.source = replace(copy, path=Path("/"))  # no folder is above it
        return file

    def _writer(self) -> AbstractContextManager[BinaryIO]:
        return nullcontext(sys.stdout.buffer)


@contextmanager
def standard_input() -> Iterator[Source]:
    """Yields a private copy. If the input is a file, the copy has its time.

    It does not have its mode, since the folders above that file cannot be seen.
    """
    if sys.stdin is None:
        raise InputError("standard input is closed")
    with temporary() as copy:
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        source, status = Source.of(copy), os.fstat(sys.stdin.fileno())
        if stat.S_ISREG(status.st_mode):
            source = replace(source, mtime_ns=status.st_mtime_ns)
        yield source


def _write_tar(folder: Path, attributes: Mapping[str, Attributes], file: BinaryIO) -> None:
    """Names are relative to the folder. It has no member of its own, and there are no owners.

    Extracting a member for the top folder would change the mode of the user's working folder, so
    whatever lies directly in it is closed to those whom the folder shut out.
    """
    import tarfile

    top_mode = attributes[""].mode
    admitted = 0o700 | (0o070 if top_mode & 0o010 else 0) | (0o007 if top_mode & 0o001 else 0)

    def as_recorded(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        if recorded := attributes.get(member.name):
            member.mode, member.mtime = recorded.mode, (recorded.mtime_ns or 0) // 10**9
        else:
            member.mode = _PRIVATE_FOLDER if member.isdir() else _PRIVATE_FILE
        if "/" not in member.name:
            member.mode &= admitted
        return member

    folders, files = names_in(folder)
    with tarfile.open(fileobj=file, mode="w|") as tar:
        for name in sorted([*folders[1:], *files], key=lambda name: name.split("/")):
            tar.add(folder / name, name, recursive=False, filter=as_recorded)
