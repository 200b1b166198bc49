"""Finds, among all the inputs of a command, the images whose UIDs lossy coding must not change."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tsvq_codec.batch.encode.sources import names_bundle
from tsvq_codec.errors import TsvqError
from tsvq_codec.formats.dicom.references import referenced_uids, references_of
from tsvq_codec.storage.bundles import unpacked
from tsvq_codec.storage.listing import walk
from tsvq_codec.storage.location import STANDARD_STREAM, Location
from tsvq_codec.storage.source import Source


def referenced_by_input(inputs: Sequence[Location]) -> Mapping[Location, frozenset[bytes]]:
    """For each input, a set with all of its UIDs that some object points to."""
    paths = [path for path in inputs if isinstance(path, Path) and path != STANDARD_STREAM]
    found: dict[Location, frozenset[bytes]] = {}
    found.update(referenced_uids(paths).items())
    with suppress(OSError, TsvqError):
        if not any(map(names_bundle, paths)):
            return found
    # A bundle has to be unpacked to be searched, which is done for one at a time.
    pointed_to = frozenset[bytes]().union(*found.values(), *map(_pointed_to_from, paths))
    return dict.fromkeys(paths, pointed_to)


def _pointed_to_from(path: Path) -> set[bytes]:
    """What cannot be read is passed over here, and reported by its own task."""
    with suppress(OSError, TsvqError):
        if names_bundle(path):
            with unpacked(Source.of(path)) as listing:
                return _pointed_to(listing.files)
        return _pointed_to(walk(path).files if path.is_dir() else [Source.of(path)])
    return set()


def _pointed_to(files: Sequence[Source]) -> set[bytes]:
    return {uid for file in files for uid in references_of(file)[1]}
