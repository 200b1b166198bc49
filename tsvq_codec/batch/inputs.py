"""Turns a command's arguments into single inputs, each with the folder that its output goes to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tsvq_codec.archive.report import Failure, Report
from tsvq_codec.errors import InputError, TsvqError, UsageError, describe_error
from tsvq_codec.messages import OUTPUT, OUTPUT_DIR, RELATIVE_TO, Message, Notice, NoticeKind
from tsvq_codec.storage.listing import Skipped, parent_name
from tsvq_codec.storage.locate import locate, real_locations, shown
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, FileStatus, Location, StrPath

Outcome = Report | Failure
Folders = tuple[tuple[Location, int], ...]  # to be made, parents first, with their modes


def failure(name: str, error: BaseException) -> Failure:
    message = describe_error(error)
    if message.startswith(f"{name}: ") and not isinstance(message, Message):
        message = message.removeprefix(f"{name}: ")
    if isinstance(error, FileNotFoundError) and name != name.strip():
        message += " (the name begins or ends with a space)"
    return Failure(name, message, getattr(error, "lost", ()))


class Destination(NamedTuple):
    """A folder for output, and what must be made before a file can be written there."""

    folder: Location
    to_make: Folders = ()

    @classmethod
    def of(cls, output_dir: StrPath) -> "Destination":
        folder = locate(output_dir)
        return cls(folder, ((folder, 0o777),))

    def below(self, name: str, mode: int = 0o777) -> "Destination":
        folder = self.folder / name
        return Destination(folder, (*self.to_make, (folder, mode)))

    def mirroring(self, original: Location, name: str) -> "Destination":
        """The sub-folder `name`, each of whose parts is as closed as it is below `original`."""
        destination = self
        for part in filter(None, name.split("/")):
            original /= part
            destination = destination.below(part, original.folder_mode())
        return destination


@dataclass(frozen=True)
class Input:
    name: str  # as it is shown
    location: Location
    destination: Destination | None = None  # by default its output goes beside it
    name_below: str = ""  # if it was found in a folder: relative to that
    size: int | None = None  # if it is known to be a file

    def output(self, named: StrPath | None, name_of: Callable[[str], str]) -> Location:
        """`name_of` gives the output's own name from the input's."""
        if named is not None:
            return locate(named)
        beside = self.location.beside(name_of)
        return self.destination.folder / beside.name if self.destination else beside


def check_arguments(
    names: Sequence[str], output: StrPath | None = None, output_dir: StrPath | None = None
) -> None:
    if output is not None and len(names) > 1:
        raise UsageError(Message(OUTPUT, " takes one input; use ", OUTPUT_DIR, " for several"))
    if "-" in names and (len(names) > 1 or output_dir is not None):
        raise UsageError(
            Message("standard input must be the only input, and its output is named with ", OUTPUT)
        )


@dataclass(frozen=True)
class Expansion:
    """How arguments become inputs.

    Attributes
    ----------
    wanted : callable, optional
        Is given a file's own name. With it, a folder or a URL prefix stands for those files below
        it, and they are mirrored under `output_dir`.
    must_search_all : bool
        Whether it is an error, and not just a notice, that a link may hide files.
    """

    output_dir: StrPath | None = None
    relative_to: StrPath | None = None
    wanted: Callable[[str], bool] | None = None
    exclude: Sequence[str] = ()
    must_search_all: bool = False

    def of(self, name: str) -> list[Input | Outcome]:
        try:
            return list(self._expand(name))
        except (OSError, TsvqError) as error:
            return [failure(shown(name), error)]

    def _expand(self, name: str) -> Iterator[Input | Outcome]:
        location, own_name = locate(name), None
        top = None if self.output_dir is None else Destination.of(self.output_dir)
        if top and self.relative_to is not None:
            outer = locate(self.relative_to)
            try:
                parents, _, own_name = location.below(outer).rpartition("/")
            except InputError as error:
                raise InputError(Message(f"{error}, the ", RELATIVE_TO)) from None
            top = top.mirroring(outer, parents)
        if self.wanted is None:
            file = None if location.is_remote else location.stat()
            yield Input(shown(name), location, top, size=file.size if file else None)
            return
        listing = list(location.list(self.exclude))
        files = [each for each in listing if isinstance(each, FileStatus)]
        if files and not files[0].name:
            yield Input(shown(name), location, top, size=files[0].size)
            return
        for each in listing:
            if isinstance(each, Skipped):
                yield outcome_of_skipping(location, each, self.must_search_all)
        mirror = mirror_of(location, top, own_name)
        # Links come first, because removing a source may take away the target of one.
        for file in sorted(files, key=lambda file: not file.is_link):
            if self.wanted(file.location.name):
                destination = mirror(parent_name(file.name))
                yield Input(str(file.location), file.location, destination, file.name, file.size)


def mirror_of(
    folder: Location, top: Destination | None, own_name: str | None = None
) -> Callable[[str], Destination | None]:
    """For each folder below `folder`, where its output goes: to the same place below `top`."""
    if top is None:
        return lambda name: None
    own_name = folder.resolved().name if own_name is None else own_name
    mirror = top.below(own_name, folder.folder_mode()) if own_name else top
    return cache(lambda name: mirror.mirroring(folder, name))


def outcome_of_skipping(top: Location, skipped: Skipped, must_search_all: bool = False) -> Outcome:
    name = str(top / skipped.name)
    if skipped.error:
        return failure(name, skipped.error)
    if skipped.hides_files and must_search_all:
        return Failure(name, f"not searched: {skipped.reason}")
    return Report(name, None, "skipped", notices=[Notice(NoticeKind.LEFT_OUT, skipped.reason)])


def each_once(by_argument: Sequence[Iterable[Input | Outcome]]) -> list[Input | Outcome]:
    """All that the arguments stand for. An input may be named twice, or lie within another."""
    entries = [entry for entries in by_argument for entry in entries]
    if len(by_argument) < 2:
        return entries
    inputs = [entry for entry in entries if isinstance(entry, Input)]
    first_at: dict[Location, Input] = {}
    for entry, place in zip(inputs, real_locations(e.location for e in inputs), strict=True):
        first_at.setdefault(place, entry)
    firsts = set(map(id, first_at.values()))
    return [entry for entry in entries if id(entry) in firsts or not isinstance(entry, Input)]


def find_archives(
    names: Sequence[str], output_dir: StrPath | None = None, must_search_all: bool = False
) -> list[Input | Outcome]:
    """The .tsvq files that the arguments stand for.

    A folder with none is a failure, so that "verify, then delete" does not pass on an empty mount.
    """
    expansion = Expansion(
        output_dir, None, lambda own: own.endswith(ARCHIVE_SUFFIX), (), must_search_all
    )
    found = list(map(expansion.of, names))
    for name, entries in zip(names, found, strict=True):
        if all(isinstance(entry, Report) for entry in entries):
            kind = "no such object, and a prefix" if locate(name).is_remote else "a folder"
            entries.append(Failure(shown(name), f"{kind} with no .tsvq files"))
    return each_once(found)


def nothing_selected(names: Sequence[StrPath]) -> Failure:
    where = shown(names[0]) if len(names) == 1 else f"{len(names)} inputs"
    return Failure(where, "no archived file matches the selection")
