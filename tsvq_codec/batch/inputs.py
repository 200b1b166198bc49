"""Turns a command's arguments into single inputs, each with the folder that its output goes to."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tsvq_codec.archive.read.opening import SUFFIX as SUFFIX
from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.batch.running import Action, Folders, Outcome, Task, failure
from tsvq_codec.errors import InputError, TsvqError, UsageError
from tsvq_codec.messages import Message, Notice, NoticeKind, option
from tsvq_codec.storage.listing import Listing, parent_name, walk
from tsvq_codec.storage.location import STANDARD_STREAM, Location, StrPath, Url, locate, shown
from tsvq_codec.storage.source import Source

OUTPUT, OUTPUT_DIR = option("output", "-o"), option("output_dir", "--output-dir")
RELATIVE_TO = option("relative_to", "--relative-to")
SMALL_ARCHIVE_BYTES = 1 << 18  # about one slice

_OWN_FILE = re.compile(r".*\.tsvq|tsvq-[0-9a-f]{16}\.model", re.DOTALL)


class Destination(NamedTuple):
    """A folder for output, and what must be made before a file can be written there."""

    folder: Location
    to_make: Folders = ()

    @classmethod
    def of(cls, output_dir: StrPath) -> "Destination":
        folder = locate(output_dir)
        return cls(folder, ((folder, 0o777),) if isinstance(folder, Path) else ())

    def below(self, name: str, mode: int = 0o777) -> "Destination":
        folder = self.folder / name
        if isinstance(folder, Url):
            return Destination(folder)
        return Destination(folder, (*self.to_make, (folder, (mode & 0o777) | 0o700)))


@dataclass(frozen=True)
class Input:
    name: str  # as it is shown
    location: Location
    destination: Destination | None = None  # by default its output goes beside it
    found_in: Location | None = None  # the folder argument that it lies below
    source: Source | None = None  # if it was found in a folder on a file system

    @property
    def name_below(self) -> str:
        """Its name relative to `found_in`."""
        return PurePosixPath(str(self.location)).relative_to(str(self.found_in)).as_posix()

    def is_smaller_than(self, size: int) -> bool:
        """False for anything but a file on a disk."""
        if self.source:
            return self.source.size < size
        with suppress(OSError):
            if isinstance(self.location, Path) and self.location.is_file():
                return self.location.stat().st_size < size
        return False

    def task(
        self,
        output: StrPath | None,
        default: Callable[[Location], Location],
        action: Action,
        small: bool = False,
    ) -> Task | Outcome:
        """`default` names the output beside an input."""
        try:
            place = default(self.location) if output is None else locate(output)
        except (OSError, InputError) as error:
            return failure(self.name, error)
        if self.destination is None:
            return Task(self.name, self.location, place, action, small=small)
        place = self.destination.folder / place.name
        return Task(self.name, self.location, place, action, self.destination.to_make, small)


def check_destination(
    names: Sequence[str], output: StrPath | None, output_dir: StrPath | None
) -> None:
    if output is not None and output_dir is not None:
        raise UsageError(Message("give ", OUTPUT, " or ", OUTPUT_DIR, ", not both"))
    if output is not None and len(names) > 1:
        raise UsageError(Message(OUTPUT, " takes one input; use ", OUTPUT_DIR, " for several"))
    if "" in (os.fspath(place) for place in (output, output_dir) if place is not None):
        raise UsageError("the output's name is empty")
    if "-" in names and (len(names) > 1 or output_dir is not None):
        raise UsageError(
            Message("standard input must be the only input, and its output is named with ", OUTPUT)
        )


def expand(
    names: Sequence[str],
    output_dir: StrPath | None,
    wanted: Callable[[str], bool] | None = None,
    relative_to: StrPath | None = None,
) -> Iterator[Input | Outcome]:
    """The inputs that arguments stand for, each only once however often it is named.

    With `wanted`, which is given a file's own name, a folder or a URL prefix stands for those
    files below it, and they are mirrored under `output_dir`.
    """
    top = None if output_dir is None else Destination.of(output_dir)
    return _each_once([_entries_of(name, top, wanted, relative_to) for name in names])


def find_archives(names: Sequence[str], output_dir: StrPath | None) -> Iterator[Input | Outcome]:
    """Like `expand`, for .tsvq files.

    A folder with none is a failure, so that "verify, then delete" does not pass on an empty mount.
    """
    found = [list(expand([name], output_dir, lambda own: own.endswith(SUFFIX))) for name in names]
    for name, entries in zip(names, found, strict=True):
        if all(isinstance(entry, Report) for entry in entries):
            kind = "no such object, and a prefix" if isinstance(locate(name), Url) else "a folder"
            entries.append(Failure(shown(name), f"{kind} with no .tsvq files"))
    return _each_once(found)


def _each_once(by_argument: list[list[Input | Outcome]]) -> Iterator[Input | Outcome]:
    seen = set()
    for entry in chain.from_iterable(by_argument):
        if isinstance(entry, Input) and len(by_argument) > 1:
            identity = real_location(entry.location)
            if identity in seen:
                continue
            seen.add(identity)
        yield entry


def _entries_of(
    name: str,
    top: Destination | None,
    wanted: Callable[[str], bool] | None,
    relative_to: StrPath | None,
) -> list[Input | Outcome]:
    try:
        return list(_expand_one(name, top, wanted, relative_to))
    except (OSError, TsvqError) as error:
        return [failure(shown(name), error)]


def is_foreign(name: str) -> bool:
    """Whether a file's own name is not that of an archive or a model's copy."""
    return not _OWN_FILE.fullmatch(name)


def real_location(location: Location) -> Location:
    """One spelling for all the ways to name it. A link is not taken for its target."""
    if isinstance(location, Url) or location == STANDARD_STREAM:
        return location
    if location.name in ("", ".."):
        return Path(os.path.realpath(location))
    return Path(os.path.realpath(location.parent), location.name)


def path_below(path: Path, relative_to: StrPath) -> Path:
    """The part of `path` that lies below `relative_to`."""
    for inner, outer in (
        (os.path.abspath(path), os.path.abspath(relative_to)),  # noqa: PTH100 (it folds "..")
        (str(real_location(path)), os.path.realpath(relative_to)),
    ):
        if Path(inner).is_relative_to(outer):
            return Path(inner).relative_to(outer)
    raise InputError(Message(f"it is not below {os.fspath(relative_to)}, the ", RELATIVE_TO))


def problems_in(top: Path, listing: Listing) -> Iterator[Outcome]:
    """An outcome for everything below `top` that cannot be an input."""
    for name, cause in listing.unreadable:
        yield failure(str(top / name), cause)
    for name, reason in listing.left_out:
        notice = Notice(NoticeKind.LEFT_OUT, reason)
        yield Report(str(top / name), None, "skipped", notices=[notice])


def _expand_one(
    name: str,
    top: Destination | None,
    wanted: Callable[[str], bool] | None,
    relative_to: StrPath | None,
) -> Iterator[Input | Outcome]:
    location = locate(name)
    if isinstance(location, Url):
        yield from _objects(location, top, wanted)
        return
    own_name = None  # that of the folder which mirrors it
    if top and relative_to is not None:
        below = path_below(location, relative_to)
        for parent in reversed(below.parents[:-1]):
            top = top.below(parent.name, Source.of(Path(relative_to, parent)).mode)
        own_name = below.name
    # As for other tools, a link to a folder is followed only if its name ends with a slash.
    if wanted and name != "-" and location.is_dir() and not os.path.islink(name):  # noqa: PTH114
        yield from _files(location, top, own_name, wanted)
    else:
        yield Input(name, location, top)


def _files(
    folder: Path, top: Destination | None, own_name: str | None, wanted: Callable[[str], bool]
) -> Iterator[Input | Outcome]:
    listing = walk(folder)
    yield from problems_in(folder, listing)
    mirrors: dict[str, Destination] = {}
    if top:
        own_name = folder.resolve().name if own_name is None else own_name
        mirrors[""] = top.below(own_name, listing.folders[0].mode) if own_name else top
        for inner in listing.folders[1:]:
            above = mirrors[parent_name(inner.name)]
            mirrors[inner.name] = above.below(inner.path.name, inner.mode)
    # Links come first, because removing a source may take away the target of one.
    for file in sorted(listing.files, key=lambda file: not file.is_link):
        if wanted(file.path.name):
            path = locate(file.path if file.path != STANDARD_STREAM else "./-")
            yield Input(str(file.path), path, mirrors.get(parent_name(file.name)), folder, file)


def _objects(
    url: Url, top: Destination | None, wanted: Callable[[str], bool] | None
) -> Iterator[Input]:
    from tsvq_codec.storage.object_store import names_below

    names = names_below(url) if wanted else None
    if wanted is None or names is None:
        yield Input(str(url), url, top)
        return
    for name in names:
        *parents, own_name = name.split("/")
        if wanted(own_name):
            mirror = top
            for parent in (url.name, *parents):
                mirror = mirror and mirror.below(parent)
            yield Input(str(url / name), url / name, mirror, url)
