"""Sorts the files below any folders into one set of sources for each study."""

import filecmp
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from tsvq_codec.batch.encode.sources import SMALL_BYTES, Sources, local_input, names_bundle
from tsvq_codec.batch.inputs import (
    OUTPUT_DIR,
    RELATIVE_TO,
    SUFFIX,
    Destination,
    is_foreign,
    path_below,
    problems_in,
    real_location,
)
from tsvq_codec.batch.running import Action, Outcome, Task, failure
from tsvq_codec.errors import InputError, TsvqError, UsageError
from tsvq_codec.formats.dicom.references import references_above
from tsvq_codec.formats.identify import identify
from tsvq_codec.messages import Message
from tsvq_codec.storage.bundles import unpacked
from tsvq_codec.storage.listing import Listing, parent_name, source_at, walk, with_parents
from tsvq_codec.storage.location import Location, StrPath, locate, shown
from tsvq_codec.storage.permissions import Attributes, as_recorded
from tsvq_codec.storage.source import Source

NO_STUDY = "no-study"

# A UID comes from a file and becomes a file's name, so it must not be able to be a path.
_USABLE_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,127}")


@dataclass
class _Argument:
    """One input, with the names that the archives are to give to what it holds."""

    name: str
    top: Source  # the folder, bundle or file that was named
    folders: dict[str, Source]


@dataclass
class _Study:
    files: list[tuple[Source, _Argument]] = field(default_factory=list)
    instances: set[bytes] = field(default_factory=set)  # kept only where references matter


def plan_studies(
    names: Sequence[str],
    output_dir: StrPath | None,
    relative_to: StrPath | None,
    with_references: bool,
    action_for: Callable[[Sources, frozenset[bytes]], Action],
    temporaries: ExitStack,
) -> Iterator[Task | Outcome]:
    """A task for each study, and an outcome for each file that cannot be part of one.

    `action_for` is given a study's sources, and those of its UIDs that any object points to.
    """
    destination = _destination(names, output_dir)
    studies: dict[str, _Study] = defaultdict(_Study)
    pointed_to: set[bytes] = set()
    seen: set[Location] = set()
    for name in names:
        try:
            path = local_input(locate(name))
            top, listing = _list(path.absolute(), temporaries)  # a cluster's workers are elsewhere
            yield from problems_in(path, listing)
            if relative_to is not None:
                listing = _relative_to(listing, Path(relative_to).absolute(), top)
        except (OSError, TsvqError) as error:
            yield failure(shown(name), error)
            continue
        argument = _Argument(name, top, {folder.name: folder for folder in listing.folders})
        if with_references:
            pointed_to |= references_above(path)
        for file in listing.files:
            if not is_foreign(file.path.name):
                continue
            if len(names) > 1:  # one input may be named twice, or lie within another
                if (identity := real_location(file.path)) in seen:
                    continue
                seen.add(identity)
            try:
                found = identify(file, with_references)
            except (OSError, TsvqError) as error:
                yield failure(str(path / file.name), error)
                continue
            uid = found.identifiers.study
            study = studies[uid if _USABLE_UID.fullmatch(uid) else NO_STUDY]
            study.files.append((file, argument))
            if with_references and found.image:
                study.instances.add(found.image.uid)
            pointed_to |= found.references
    for uid, study in sorted(studies.items()):
        output, first = destination.folder / f"{uid}{SUFFIX}", study.files[0][1]
        label = f"{first.name} ({'no study' if uid == NO_STUDY else f'study {uid}'})"
        try:
            sources = _sources(study, output)
        except (OSError, TsvqError) as error:
            yield failure(label, error)
            continue
        action = action_for(sources, frozenset(study.instances & pointed_to))
        small = sum(file.size for file in sources.files) <= SMALL_BYTES
        yield Task(label, first.top.path, output, action, destination.to_make, small)


def _destination(names: Sequence[str], output_dir: StrPath | None) -> Destination:
    if output_dir is not None:
        return Destination.of(output_dir)
    inputs = [local_input(locate(name)) for name in names] or [Path()]
    if len({real_location(path).parent for path in inputs}) > 1:
        raise UsageError(Message("these inputs lie in different folders: give ", OUTPUT_DIR))
    first = inputs[0]
    return Destination((first.resolve() if first.name in ("", "..") else first).parent)


def _list(path: Path, temporaries: ExitStack) -> tuple[Source, Listing]:
    top = Source.of(path) if path.is_dir() else source_at(path)
    if top.is_folder:
        return top, walk(path)
    if names_bundle(path):
        return top, temporaries.enter_context(unpacked(top))
    return top, Listing([replace(top, name=path.name)], [Source.of(path.parent)])


def _relative_to(listing: Listing, outer: Path, top: Source) -> Listing:
    """The listing as a part of the folder `outer`."""
    is_plain_file = not top.is_folder and not names_bundle(top.path)
    prefix = "/".join(path_below(top.path.parent if is_plain_file else top.path, outer).parts)
    if not prefix:
        return listing

    def moved(source: Source) -> Source:
        return replace(source, name=f"{prefix}/{source.name}".rstrip("/"))

    above = [Source.of(outer / name, name) for name in with_parents([parent_name(prefix)])]
    return Listing(list(map(moved, listing.files)), [*above, *map(moved, listing.folders)])


def _sources(study: _Study, output: Location) -> Sources:
    files: dict[str, Source] = {}
    duplicates = []
    folders: dict[str, Source] = {}
    guards: set[Source] = set()  # all else that a reader of the files has to get past
    for file, argument in study.files:
        first = files.setdefault(file.name, file)
        if first is not file:
            if not filecmp.cmp(first.path, file.path, shallow=False):
                raise _clash(first, file)
            duplicates.append(file)
        guards.add(argument.top)
        for name in with_parents([parent_name(file.name)]):
            folders.setdefault(name, argument.folders[name])
            guards.add(argument.folders[name])
    if name := next((name for name in files if name in folders), ""):
        raise _clash(files[name], folders[name])
    top = folders[""]
    attributes = Attributes.like(top, output, [*guards, *files.values()])
    if any(argument.top != top for _, argument in study.files):
        # One top folder stands for several inputs, so it is as closed as any of them.
        folders[""] = replace(top, mode=stat.S_IFDIR | attributes.for_folder().mode)
    # The folders that were named, and those above them, stay, ready for the next files.
    named = {argument.top.path for _, argument in study.files}
    removable = [
        guard
        for guard in guards
        if guard.is_folder and guard.name and not named.isdisjoint(guard.path.parents)
    ]
    return Sources(
        as_recorded(list(files.values()), top, output),
        as_recorded([folders[name] for name in sorted(folders)], top, output),
        replace(attributes, mtime_ns=max(file.mtime_ns for file in files.values())),
        duplicates=duplicates,
        removable_folders=sorted(removable, key=lambda folder: folder.name),
    )


def _clash(first: Source, second: Source) -> InputError:
    text = f"{first.path} and {second.path} differ, but would have one name; "
    return InputError(Message(text, RELATIVE_TO, " keeps them apart"))
