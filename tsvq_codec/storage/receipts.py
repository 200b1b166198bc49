"""Proof that an output is where its writer left it, for whoever is about to remove its sources."""

import hashlib
from typing import NamedTuple

from tsvq_codec.storage.location import Location
from tsvq_codec.storage.stored_file import StoredFile, open_if_present

_CHUNK_BYTES = 1 << 23


class Receipt(NamedTuple):
    """A file's whole content, as a hash.

    Names and inode numbers would not do. A worker on another machine may have written to its own
    disk under the same name, and an upload may have been spoiled on the way.
    """

    location: Location
    size: int
    sha256: bytes

    @classmethod
    def of(cls, file: StoredFile, location: Location | None = None) -> "Receipt":
        """For an open file, or for a draft that is to get this `location`."""
        return cls(location or file.location, file.size, _sha256(file))

    def holds(self) -> bool:
        """Whether this process finds that content at the location now."""
        file = open_if_present(self.location)
        if file is None:
            return False
        with file:
            return file.size == self.size and _sha256(file) == self.sha256


def _sha256(file: StoredFile) -> bytes:
    digest = hashlib.sha256()
    for start in range(0, file.size, _CHUNK_BYTES):
        digest.update(file.read_at(start, _CHUNK_BYTES))
    return digest.digest()
