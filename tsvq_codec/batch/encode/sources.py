"""Gathers the files that are to go into one archive, from a file, a folder or a bundle."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tsvq_codec.errors import InputError
from tsvq_codec.storage.bundles import BUNDLE_SUFFIX, is_bundle, unpacked
from tsvq_codec.storage.listing import Listing, source_at, walk
from tsvq_codec.storage.location import STANDARD_STREAM, Location, Url
from tsvq_codec.storage.permissions import Attributes, as_recorded
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.standard_input import standard_input

SMALL_BYTES = 1 << 20  # sources up to this size are coded about as quickly as a disk syncs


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
    def of_file(cls, file: Source, output: Location) -> "Sources":
        return cls([file], [], Attributes.like(file, output))

    @classmethod
    def of_listing(cls, listing: Listing, output: Location) -> "Sources":
        top = listing.folders[0]
        attributes = Attributes.like(top, output, [*listing.folders, *listing.files])
        files, folders = (
            as_recorded(each, top, output) for each in (listing.files, listing.folders)
        )
        return cls(files, folders, attributes, listing.left_out, removable_folders=folders)

    @classmethod
    def of_bundle(cls, bundle: Source, listing: Listing, output: Location) -> "Sources":
        """Whoever can read the bundle can read all that is in it, whatever modes it gives."""
        attributes = Attributes.like(bundle, output)
        attributes = replace(attributes, mode=attributes.mode & 0o666)
        top_mode = stat.S_IFDIR | attributes.for_folder().mode
        folders = [each if each.name else replace(each, mode=top_mode) for each in listing.folders]
        return cls(listing.files, folders, attributes, listing.left_out, bundle)


def names_bundle(path: Location) -> bool:
    """Whether an argument is a zip or tar file, by its name and its first bytes."""
    if isinstance(path, Url) or not BUNDLE_SUFFIX.search(path.name):
        return False
    return path.is_file() and is_bundle(Source.of(path))


def local_input(location: Location) -> Path:
    if isinstance(location, Url):
        raise InputError("only archives may be at a URL; what is compressed must be on a disk")
    return location


@contextmanager
def gather(location: Location, output: Location, argument: str | None) -> Iterator[Sources]:
    """Yields the sources that one input stands for. Temporary copies last as long as the block.

    `argument` is the input as the user wrote it, or None for a file that was found in a folder.
    """
    path = local_input(location)
    with ExitStack() as stack:
        if path == STANDARD_STREAM:
            source = stack.enter_context(standard_input())
            bundled = is_bundle(source)
        elif argument and argument.endswith(("/", "/.")) and path.is_dir():
            source, bundled = Source.of(path), False  # the slash asks to follow a link
        else:
            source, bundled = source_at(path), argument is not None and names_bundle(path)
        if bundled:
            sources = Sources.of_bundle(source, stack.enter_context(unpacked(source)), output)
        elif source.is_folder:
            sources = Sources.of_listing(_whole_listing(path, output), output)
        else:
            sources = Sources.of_file(source, output)
        if sources.left_out and not sources.files:
            name, reason = sources.left_out[0]
            raise InputError(f"nothing in it can be archived: {name} is {reason}")
        yield sources


def _whole_listing(folder: Path, output: Location) -> Listing:
    """An archive under its final name is always whole, so anything unreadable is an error."""
    listing = walk(folder)
    if listing.unreadable:
        raise listing.unreadable[0][1]
    if isinstance(output, Path) and output.is_file():  # an archive must not hold itself
        status, place = output.stat(), os.path.realpath(output)
        listing.files = [
            file
            for file in listing.files
            if not (file.matches(status) and os.path.realpath(file.path) == place)
        ]
    return listing
