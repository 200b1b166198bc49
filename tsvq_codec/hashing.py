"""SHA-256 of bytes that come in parts."""

import hashlib
from collections.abc import Callable, Iterable, Iterator

from tsvq_codec.wire import Bytes

_CHUNK_BYTES = 1 << 20


def size_and_hash(parts: Iterable[Bytes]) -> tuple[int, bytes]:
    size, digest = 0, hashlib.sha256()
    for part in parts:
        size += len(part)
        digest.update(part)
    return size, digest.digest()


def hash_of(parts: Iterable[Bytes]) -> bytes:
    return size_and_hash(parts)[1]


def chunks(read: Callable[[int, int], Bytes], size: int) -> Iterator[Bytes]:
    """The first `size` bytes of a file, in parts. `read` takes a position and a count."""
    for start in range(0, size, _CHUNK_BYTES):
        yield read(start, min(_CHUNK_BYTES, size - start))
