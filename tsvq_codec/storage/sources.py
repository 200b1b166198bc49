"""Gathers the files that go into an archive: from a file, a folder, standard input, zip or tar."""

import filecmp
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from tsvq_codec.errors import InputError
from tsvq_codec.messages import RELATIVE_TO, Message
from tsvq_codec.storage.listing import Listing, parent_name, walk, with_parents
from tsvq_codec.storage.local import LocalPath
from tsvq_codec.storage.permissions import Attributes, as_recorded
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.store import Location
from tsvq_codec.storage.stream import StandardStream, standard_input
from tsvq_codec.storage.zip_tar import BUNDLE_SUFFIX, is_bundle, unpacked


@dataclass(frozen=True)
class Sources:
    """What one archive is made from. Names and modes are as the archive is to record them.

    Attributes
    ----------
    files, folders : sequence of Source
        A single file has no folders.
    attributes : Attributes
        Those of the archive.
    left_out : sequence of (name, reason)
    bundle : Source, optional
        The zip or tar file that they were unpacked from.
    removable_folders : sequence of Source
        Those that go if removing the files empties them. Parents come first.
    duplicates : sequence of Source
        Further files with the same name and bytes as one of `files`.
    """

    files: Sequence[Source]
    folders: Sequence[Source]
    attributes: Attributes
    left_out: Sequence[tuple[str, str]] = ()
    bundle: Source | None = None
    removable_folders: Sequence[Source] = ()
    duplicates: Sequence[Source] = ()

    @classmethod
    def of_parts(cls, parts: Sequence[tuple[Source, "InputFiles"]], output: Location) -> "Sources":
        """Some files, such as those of one study, each with the input `as_folder` that has it."""
        files: dict[str, Source] = {}
        duplicates = []
        folders: dict[str, Source] = {}
        guards: set[Source] = set()  # all else that a reader of the files has to get past
        for file, found_in in parts:
            first = files.setdefault(file.name, file)
            if first is not file:
                if not filecmp.cmp(first.path, file.path, shallow=False):
                    raise _clash(first, file)
                duplicates.append(file)
            guards.add(found_in.top)
            for name in with_parents([parent_name(file.name)]):
                folders.setdefault(name, found_in.folders_by_name[name])
                guards.add(found_in.folders_by_name[name])
        if name := next((name for name in files if name in folders), ""):
            raise _clash(files[name], folders[name])
        top, inputs = folders[""], {found_in.top for _, found_in in parts}
        attributes = output.attributes_like(top, [*guards, *files.values()])
        if inputs != {top}:
            # One top folder stands for several inputs, so it is as closed as any of them.
            folders[""] = replace(top, mode=stat.S_IFDIR | attributes.for_folder().mode)
        # The folders that were named, and those above them, stay, ready for the next files.
        named = {each.path for each in inputs}
        removable = [
            guard
            for guard in guards
            if guard.is_folder and guard.name and not named.isdisjoint(guard.path.parents)
        ]
        return cls(
            as_recorded(list(files.values()), top, output.local_path),
            as_recorded([folders[name] for name in sorted(folders)], top, output.local_path),
            replace(attributes, mtime_ns=max(file.mtime_ns for file in files.values())),
            duplicates=duplicates,
            removable_folders=sorted(removable, key=lambda folder: folder.name),
        )


def _clash(first: Source, second: Source) -> InputError:
    text = f"{first.path} and {second.path} differ, but would have one name; "
    return InputError(Message(text, RELATIVE_TO, " keeps them apart"))


@dataclass(kw_only=True)
class InputFiles(Listing):
    """All that one input holds. A single file has no name and no folders.

    Attributes
    ----------
    top : Source
        The file, folder or bundle that was named.
    bundle : Source, optional
        The same, if it is a zip or tar file. The files are then temporary copies.
    """

    top: Source
    bundle: Source | None = None

    @cached_property
    def folders_by_name(self) -> dict[str, Source]:
        return {folder.name: folder for folder in self.folders}

    def location_of(self, file: Source) -> Location:
        return LocalPath(file.path)

    def whole(self, output: Location) -> Sources:
        """An archive under its final name is always whole, so anything unreadable is an error."""
        if self.unreadable:
            raise self.unreadable[0][1]
        files = self.files if self.bundle or not self.folders else self._files_but(output)
        if self.left_out and not files:
            name, reason = self.left_out[0]
            raise InputError(f"nothing in it can be archived: {name} is {reason}")
        if self.bundle:
            attributes = self._bundle_attributes(output)
            top = replace(self.folders[0], mode=stat.S_IFDIR | attributes.for_folder().mode)
            return Sources(files, [top, *self.folders[1:]], attributes, self.left_out, self.bundle)
        if not self.folders:
            return self.one(self.top, output)
        top = self.folders[0]
        attributes = output.attributes_like(top, [*self.folders, *files])
        files = as_recorded(files, top, output.local_path)
        folders = as_recorded(self.folders, top, output.local_path)
        return Sources(files, folders, attributes, self.left_out, removable_folders=folders)

    def one(self, file: Source, output: Location) -> Sources:
        """One of its files, for an archive of its own."""
        file = replace(file, name="") if file.name else file
        if self.bundle:
            return Sources([file], [], self._bundle_attributes(output), bundle=self.bundle)
        return Sources([file], [], output.attributes_like(file))

    def as_folder(self, relative_to: Location | None = None) -> "InputFiles":
        """With a name for every file: relative to the input, to its folder, or to `relative_to`."""
        found, folder = self, self.top.path
        if not self.folders:
            folder = self.top.path.parent
            file = replace(self.top, name=self.top.path.name)
            found = replace(self, files=[file], folders=[Source.of(folder)])
        if relative_to is None:
            return found
        outer = check_local(relative_to).absolute()
        try:
            prefix = LocalPath(folder).below(outer)
        except InputError as error:
            raise InputError(Message(f"{error}, the ", RELATIVE_TO)) from None
        if not prefix:
            return found

        def moved(source: Source) -> Source:
            return replace(source, name=f"{prefix}/{source.name}".rstrip("/"))

        above = [Source.of(outer.path / name, name) for name in with_parents([parent_name(prefix)])]
        folders = [*above, *map(moved, found.folders)]
        return replace(found, files=list(map(moved, found.files)), folders=folders)

    def _bundle_attributes(self, output: Location) -> Attributes:
        """Whoever can read the bundle can read all that is in it, whatever modes it gives."""
        attributes = output.attributes_like(self.top)
        return replace(attributes, mode=attributes.mode & 0o666)

    def _files_but(self, output: Location) -> list[Source]:
        """An archive must not hold itself."""
        path = output.local_path
        if output.is_stream or path is None or not path.is_file():
            return self.files
        status, place = path.stat(), os.path.realpath(path)
        return [
            file
            for file in self.files
            if not (file.matches(status) and os.path.realpath(file.path) == place)
        ]


@contextmanager
def input_files(
    location: Location,
    exclude: Sequence[str] = (),
    open_bundle: bool = True,
    follow_link: bool = False,
) -> Iterator[InputFiles]:
    """Yields what an input holds. Temporary copies last as long as the block.

    Without `open_bundle`, a zip or tar file is a file like any other. With `follow_link`, a link to
    a folder is followed even if its name does not end with a slash.
    """
    local = check_local(location)
    with ExitStack() as stack:
        if isinstance(local, StandardStream):
            top = stack.enter_context(standard_input())
            is_bundled = is_bundle(top)
        else:
            top, is_bundled = local.as_input(follow_link), open_bundle and names_bundle(local)
        if is_bundled:
            listing = stack.enter_context(unpacked(top, exclude))
        else:
            listing = walk(top.path, exclude) if top.is_folder else Listing([top])
        yield InputFiles(**vars(listing), top=top, bundle=top if is_bundled else None)


@contextmanager
def gather(
    location: Location, output: Location, exclude: Sequence[str] = (), open_bundle: bool = True
) -> Iterator[Sources]:
    """Yields the sources of the archive that holds all of one input."""
    with input_files(location, exclude, open_bundle) as found:
        yield found.whole(output)


def check_local(location: Location) -> LocalPath:
    if not isinstance(location, LocalPath):
        raise InputError("only archives may be at a URL; what is compressed must be on a disk")
    return location


def names_bundle(location: Location) -> bool:
    """Whether an input is a zip or tar file, by its name and its first bytes."""
    if not (isinstance(location, LocalPath) and BUNDLE_SUFFIX.search(location.name)):
        return False
    source = location.source()
    return source is not None and is_bundle(source)


def without_bundle_suffix(name: str) -> str:
    return BUNDLE_SUFFIX.sub("", name)
