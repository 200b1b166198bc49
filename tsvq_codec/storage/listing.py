"""Finds the files below a folder."""

import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from tsvq_codec.errors import InputError, LimitError
from tsvq_codec.limits import MAX_FILES
from tsvq_codec.storage.permissions import mode_through_link
from tsvq_codec.storage.source import Source, why_not_plain
from tsvq_codec.storage.temporary import SUFFIX as TEMPORARY_SUFFIX


@dataclass
class Listing:
    """Everything below a folder, in an order that depends on names alone."""

    files: list[Source] = field(default_factory=list)
    folders: list[Source] = field(default_factory=list)  # parents first; the top one's name is ""
    left_out: list[tuple[str, str]] = field(default_factory=list)  # name and reason
    unreadable: list[tuple[str, OSError]] = field(default_factory=list)


def source_at(path: Path, name: str = "") -> Source:
    """A file, a folder or a link to a file. Raises InputError for anything else."""
    status = path.lstat()
    is_link = stat.S_ISLNK(status.st_mode)
    if is_link:
        if not path.exists():
            raise InputError("a symbolic link that leads nowhere")
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise InputError("a symbolic link to a folder, not followed")
    if reason := why_not_plain(status.st_mode):
        raise InputError(reason)
    source = Source.of(path, name, status)
    return replace(source, mode=mode_through_link(source), is_link=True) if is_link else source


def walk(top: Path) -> Listing:
    listing, pending = Listing(), [Source.of(top)]
    while pending:
        folder = pending.pop()
        listing.folders.append(folder)
        try:
            parts = sorted(os.listdir(folder.path), key=os.fsencode)  # noqa: PTH208
        except OSError as error:
            listing.unreadable.append((folder.name, error))
            continue
        below: list[Source] = []
        for part in parts:
            name = f"{folder.name}/{part}" if folder.name else part
            try:
                if part.startswith(".") and part.endswith(TEMPORARY_SUFFIX):
                    raise InputError("a temporary file of tsvq")
                source = source_at(folder.path / part, name)
            except InputError as error:
                listing.left_out.append((name, str(error)))
            except OSError as error:
                listing.unreadable.append((name, error))
            else:
                (below if source.is_folder else listing.files).append(source)
        pending += reversed(below)
        if len(listing.files) + len(listing.folders) + len(pending) > MAX_FILES:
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
