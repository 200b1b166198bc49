"""Picks the files of an archive that a `Selection` is about."""

from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read.files import completed
from tsvq_codec.container.entries import FOLDER_MODE
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.selection import Selection
from tsvq_codec.storage.listing import with_parents


class Selected(NamedTuple):
    files: list[str]
    folders: list[str]  # that were named, or lie below one that was
    unmatched: list[str]  # the names and patterns that matched nothing


def pick(
    archive: Archive, selection: Selection, own_name: str = "", reread: bool = False
) -> Selected:
    """`own_name` stands for the name of the file in an archive of one file.

    An index of version 2 lacks the identifiers of some odd files. `reread` finds those too.
    """
    if not selection.by_header:
        return _by_name(archive, selection, own_name)
    files = _by_header(archive, selection, reread)
    if not (files and selection.by_name):
        return Selected(files, [], [])
    named, admitted = _by_name(archive, selection, own_name), set(files)
    return Selected([name for name in named.files if name in admitted], [], named.unmatched)


def _by_header(archive: Archive, selection: Selection, reread: bool) -> list[str]:
    if archive.lists_people or not (reread or selection.issuer):
        return archive.names_in_series(selection.admits_series, set(selection.instance))
    any_issuer = replace(selection, issuer=())

    def may_match(found: Identifiers) -> bool:
        return not found.patient or any_issuer.admits_series(found)

    entries = [archive.entries[name] for name in archive.names_in_series(may_match)]
    entries = completed(archive, entries, hashes=False)
    return [entry.name for entry in entries if selection.admits(entry.identifiers)]


def _by_name(archive: Archive, selection: Selection, own_name: str) -> Selected:
    if not selection.by_name:
        return Selected(archive.names, [], [])
    if not selection.glob:
        entries = map(archive.find, selection.only)
        if all(entry and entry.mode != FOLDER_MODE for entry in entries):
            return Selected(list(dict.fromkeys(selection.only)), [], [])
    files, folders = archive.names, [folder.path for folder in archive.folders]
    known = set(with_parents([*folders, *(name or own_name for name in files)]))

    def matches(pattern: str) -> set[str]:
        return {name for name in known if name and fnmatchcase(name, pattern)}

    found = {pattern: matches(pattern) for pattern in selection.glob}
    for name in selection.only:
        # A name that exists is never taken for a pattern.
        named = {"" if name == "." else name} & known
        found[name] = found.get(name, set()) | (
            named if named or selection.literal else matches(name)
        )
    tops = set().union(*found.values())
    return Selected(
        [name for name in files if not tops.isdisjoint(with_parents([name or own_name]))],
        [name for name in folders if not tops.isdisjoint(with_parents([name]))],
        [pattern for pattern, matched in found.items() if not matched],
    )
