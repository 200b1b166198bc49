"""Finds the files below a folder, and says what it has not searched."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tsvq_codec.errors import LimitError, describe_error
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.storage.permissions import mode_through_link
from tsvq_codec.storage.source import Source, why_not_plain
from tsvq_codec.storage.temporary import is_temporary


class Skip(Enum):
    UNREADABLE = auto()
    LINK = auto()  # to a folder, or to nothing
    SPECIAL = auto()
    TEMPORARY = auto()  # a draft or a lock of tsvq's


class Skipped(NamedTuple):
    """Something below a folder that is not among its files."""

    name: str
    kind: Skip
    reason: str
    error: OSError | None = None  # if it is unreadable

    @classmethod
    def unreadable(cls, name: str, error: OSError) -> "Skipped":
        return cls(name, Skip.UNREADABLE, error.strerror or describe_error(error), error)

    @classmethod
    def temporary(cls, name: str) -> "Skipped":
        return cls(name, Skip.TEMPORARY, "a temporary file of tsvq")

    @property
    def hides_files(self) -> bool:
        return self.kind in (Skip.UNREADABLE, Skip.LINK)


def is_excluded(name: str, patterns: Sequence[str]) -> bool:
    """Whether a glob of --exclude matches a name below the input, or a folder above that name.

    A glob may match the whole name or its last part, but after "/" or "./" only the whole.
    """
    for pattern in patterns:
        glob = re.sub(r"^\./", "/", pattern).rstrip("/")
        for each in with_parents([name])[1:]:
            spellings = [f"/{each}"] if glob.startswith("/") else [each, each.rpartition("/")[2]]
            if any(fnmatchcase(spelling, glob) for spelling in spellings):
                return True
    return False


@dataclass
class Listing:
    """Everything below a folder, in an order that depends on names alone."""

    files: list[Source] = field(default_factory=list)
    folders: list[Source] = field(default_factory=list)  # parents first; the top one's name is ""
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def left_out(self) -> list[tuple[str, str]]:
        """The names and reasons of all that was skipped but for an error."""
        return [(each.name, each.reason) for each in self.skipped if not each.error]

    @property
    def unreadable(self) -> list[tuple[str, OSError]]:
        return [(each.name, each.error) for each in self.skipped if each.error]


def look_at(path: Path, name: str = "") -> Source | Skipped:
    """A file, a folder or a link to a file is a source, and anything else is skipped."""
    status = path.lstat()
    is_link = stat.S_ISLNK(status.st_mode)
    if is_link:
        if not path.exists():
            return Skipped(name, Skip.LINK, "a symbolic link that leads nowhere")
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return Skipped(name, Skip.LINK, "a symbolic link to a folder, not followed")
    if reason := why_not_plain(status.st_mode):
        return Skipped(name, Skip.SPECIAL, reason)
    source = Source.of(path, name, status)
    return replace(source, mode=mode_through_link(source), is_link=True) if is_link else source


def scan(top: Source, exclude: Sequence[str] = ()) -> Iterator[Source | Skipped]:
    """Each folder, followed by what it holds. An excluded folder is not entered."""
    pending = [top]
    while pending:
        folder = pending.pop()
        yield folder
        try:
            parts = sorted(os.listdir(folder.path), key=os.fsencode)  # noqa: PTH208
        except OSError as error:
            yield Skipped.unreadable(folder.name, error)
            continue
        below: list[Source] = []
        for part in parts:
            name = f"{folder.name}/{part}" if folder.name else part
            if is_excluded(name, exclude):
                continue
            if is_temporary(part):
                yield Skipped.temporary(name)
                continue
            try:
                found = look_at(folder.path / part, name)
            except OSError as error:
                found = Skipped.unreadable(name, error)
            if isinstance(found, Source) and found.is_folder:
                below.append(found)
            else:
                yield found
        pending += reversed(below)


def walk(top: Path, exclude: Sequence[str] = ()) -> Listing:
    listing = Listing()
    for found in scan(Source.of(top), exclude):
        if isinstance(found, Skipped):
            listing.skipped.append(found)
        else:
            (listing.folders if found.is_folder else listing.files).append(found)
        if len(listing.files) + len(listing.folders) > MAX_FILES:
            raise LimitError(f"a folder may hold at most {MAX_FILES} files and folders")
    return listing


def parent_name(name: str) -> str:
    return name.rpartition("/")[0]


def with_parents(names: Iterable[str]) -> list[str]:
    """These folders and all above them, parents first. The top one's name is empty."""
    found = {""}
    for name in names:
        while name not in found:
            found.add(name)
            name = parent_name(name)
    return sorted(found)
