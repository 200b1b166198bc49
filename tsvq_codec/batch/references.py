"""Finds, among all the inputs of a command, the images whose UIDs lossy coding must not change.

What cannot be read is passed over here, and reported by its own task.
"""

from collections.abc import Sequence
from contextlib import suppress

from tsvq_codec.errors import TsvqError
from tsvq_codec.formats.dicom.references import may_refer, references_of
from tsvq_codec.storage.sources import input_files
from tsvq_codec.storage.store import ARCHIVE_SUFFIX, Location

_INDEX_NAMES = ("DICOMDIR", "dicomdir", "DICOMDIR;1", "DICOMDIR.dcm")
_INDEX_PATTERN = "[Dd][Ii][Cc][Oo][Mm][Dd][Ii][Rr]*"
_FILE_SET_DEPTH = 7  # a DICOMDIR names files by at most eight parts
_START_BYTES = 512


def referenced_by_input(inputs: Sequence[Location]) -> dict[Location, frozenset[bytes]]:
    """For each input, those of its UIDs that some object points to.

    The objects are all those of all inputs, those beside an input that is a file, and any
    DICOMDIR above an input.
    """
    own: dict[Location, set[bytes]] = {each: set() for each in inputs if not each.is_stream}
    pointed_to: set[bytes] = set()
    parents = set()
    for location, uids in own.items():
        with suppress(OSError, TsvqError), input_files(location, follow_link=True) as found:
            if found.top.is_folder:
                pointed_to |= references_above(location)
            else:
                parents.add(location.parent)
            for uid, references in map(references_of, found.files):
                uids.add(uid)
                pointed_to |= references
    pointed_to.update(*map(_references_near, parents))
    return {location: frozenset(uids & pointed_to) for location, uids in own.items()}


def references_above(folder: Location) -> set[bytes]:
    """The references of any DICOMDIR above `folder`, under whatever name a CD's copy gave it."""
    found: set[bytes] = set()
    parent = folder.resolved()
    for _ in range(_FILE_SET_DEPTH):
        if parent == parent.parent:
            break
        parent = parent.parent
        # A folder that cannot be listed may still be entered.
        indexes = {*parent.glob(_INDEX_PATTERN), *(parent / name for name in _INDEX_NAMES)}
        found.update(*map(_references_at, indexes))
    return found


def _references_near(folder: Location) -> set[bytes]:
    """The references of the objects directly in `folder`, and of any DICOMDIR above it.

    A script may call the command once for each file of a large folder. So ordinary images, which
    seldom point to others, cost one short read each and are then passed over.
    """
    found = references_above(folder)
    for name, start in folder.file_starts(_START_BYTES):
        if not name.endswith(ARCHIVE_SUFFIX) and may_refer(start):
            found |= _references_at(folder / name)
    return found


def _references_at(location: Location) -> frozenset[bytes]:
    with suppress(OSError):
        if source := location.source():
            return references_of(source)[1]
    return frozenset()
