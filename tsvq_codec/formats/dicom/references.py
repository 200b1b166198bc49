"""Finds the images that other DICOM objects point to, whose UIDs must not change."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import product
from pathlib import Path

from tsvq_codec.errors import InputError, LimitError
from tsvq_codec.formats.dicom import tags
from tsvq_codec.formats.dicom.header import Header, find_values, is_dicom, read_header
from tsvq_codec.formats.dicom.identity import instance_uid
from tsvq_codec.formats.dicom.skimming import data_set_in, skim
from tsvq_codec.formats.image import Unmodelled, parts_of
from tsvq_codec.storage.listing import walk
from tsvq_codec.storage.local import LocalPath
from tsvq_codec.storage.source import Source
from tsvq_codec.storage.store import Location

_POINTERS = (
    tags.REFERENCED_INSTANCE_UID,
    tags.REFERENCED_INSTANCE_UID_IN_FILE,
    tags.MULTI_FRAME_SOURCE_UID,
)
_LONGEST_ELEMENT = 512  # bytes of an element that `find_values` would find, and some to spare
_INDEX_NAMES = ("DICOMDIR", "dicomdir", "DICOMDIR;1", "DICOMDIR.dcm")
_INDEX_PATTERN = "[Dd][Ii][Cc][Oo][Mm][Dd][Ii][Rr]*"
_FILE_SET_DEPTH = 7  # a DICOMDIR names files by at most eight parts
# The classes of CR, DX, CT, US, MR, secondary capture, XA, NM and PET images.
_ORDINARY_IMAGE = re.compile(
    rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(1|1\.[123](\.1)?|2|3\.1|4|6\.1|7|12\.[12]|20|128)(?![\d.])"
)


def references_in(source: Source, header: Header | None) -> frozenset[bytes]:
    """The UIDs that a file points to. One with no `header` that can be parsed is searched whole."""
    if header:
        found = {uid for tag in _POINTERS for uid in header.nested_values(tag)}
        return frozenset(found - {b"", instance_uid(header)})
    found, window = set(), b""
    for piece in data_set_in(parts_of(source))[1]:
        window = window[-_LONGEST_ELEMENT:] + piece
        for order, tag in product("<>", _POINTERS):
            spans = find_values(window, tag, order, len(window))
            found.update(window[start:end].strip(b" \0") for start, end in spans)
    return frozenset(found - {b""})


def referenced_uids(inputs: Iterable[Path]) -> dict[Path, frozenset[bytes]]:
    """For each file or folder, the UIDs within it that some object points to.

    The objects are all those of all inputs, those beside an input that is a file, and any
    DICOMDIR above an input. What cannot be read is passed over.
    """
    own: dict[Path, set[bytes]] = {path: set() for path in inputs}
    pointed_to: set[bytes] = set()
    parents = set()
    for path, uids in own.items():
        files = []
        with suppress(OSError, LimitError):
            if LocalPath(path).is_folder():
                files = walk(path).files
                pointed_to |= references_above(path)
            elif file := LocalPath(path).source():
                files = [file]
                parents.add(path.parent)
        for source in files:
            uid, references = references_of(source)
            uids.add(uid)
            pointed_to |= references
    pointed_to.update(*map(references_near, parents))
    return {path: frozenset(uids & pointed_to) for path, uids in own.items()}


def references_of(source: Source) -> tuple[bytes, frozenset[bytes]]:
    """Any file's own UID and its references; none if it cannot be read."""
    with suppress(OSError, InputError):
        if is_dicom(source.read(0, 512)):
            try:
                header = read_header(source)
            except Unmodelled:
                header = None
            uid = instance_uid(header or skim(parts_of(source)))
            return uid, references_in(source, header)
    return b"", frozenset()


def may_refer(start: bytes) -> bool:
    """Whether a file with these first 512 bytes is likely to point to others."""
    return not _ORDINARY_IMAGE.search(start) and is_dicom(start)


def references_above(folder: Path) -> set[bytes]:
    """The references of any DICOMDIR above `folder`, under whatever name a CD's copy gave it."""
    found: set[bytes] = set()
    for parent in map(LocalPath, LocalPath(folder).resolved().path.parents[:_FILE_SET_DEPTH]):
        # A folder that cannot be listed may still be entered.
        indexes: set[Location] = {parent / name for name in _INDEX_NAMES}
        with suppress(OSError):
            indexes.update(parent.glob(_INDEX_PATTERN))
        for index in indexes:
            found |= _references_at(index)
    return found


def references_near(folder: Path) -> set[bytes]:
    """The references of the objects directly in `folder`, and of any DICOMDIR above it.

    A script may call the command once for each file of a large folder. So ordinary images, which
    seldom point to others, cost one short read each and are then passed over.
    """
    found = references_above(folder)
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.endswith(".tsvq") or not entry.is_file():
                    continue
                descriptor = os.open(entry.path, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    start = os.read(descriptor, 512)
                finally:
                    os.close(descriptor)
                if may_refer(start):
                    found |= references_of(Source.of(Path(entry.path)))[1]
    return found


def _references_at(location: Location) -> frozenset[bytes]:
    with suppress(OSError):
        if source := location.source():
            return references_of(source)[1]
    return frozenset()
