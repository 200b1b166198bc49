"""The framing of a .tsvq file: a six-byte header, then numbered records under checksums."""

from enum import IntEnum
from typing import NamedTuple
from zlib import crc32

from tsvq_codec.wire import Bytes, Writer

MAGIC = b"\x89TSV"
VERSIONS = (1, 2, 3)  # all are read, and the last is written
HEADER_BYTES = 6
CHECK_BYTES = 4
CHUNK_CHECK_BYTES = 2
MARKER = b"\x89TSVrec\x1a"  # lets a reader find the next record after damage

# The kinds of file. A long file is one file in many records, which therefore have markers. An
# array's kind is ARRAY plus a code for its axes.
FILE, FOLDER, LONG_FILE, ARRAY = 0, 1, 2, 32

# The flags in a record's tag. Its other bits hold the record's type.
CHUNKED, LAST, SKIPPABLE = 4, 8, 16

_FIRST_CHUNK_BYTES = 512


class RecordType(IntEnum):
    """What a record holds. The numbers are part of the file format."""

    DATA = 0
    MODEL = 1
    CONTENTS = 2
    DICTIONARY = 3
    INDEX_PAGE = 4
    INDEX = 5


class FileHeader(NamedTuple):
    kind: int
    version: int = VERSIONS[-1]

    @property
    def data(self) -> bytes:
        return MAGIC + bytes((self.version, self.kind))

    @property
    def has_markers(self) -> bool:
        return self.kind in (FOLDER, LONG_FILE)


def type_in(tag: int) -> int:
    """The type's two lowest bits lie below the flags, and the rest above them."""
    return (tag & 3) + 4 * (tag >> 5)


def chunk_ends(body_bytes: int, chunked: bool) -> list[int]:
    """Where a chunked body is cut. Chunks grow by half, so their checks cost next to nothing."""
    ends, end = [], _FIRST_CHUNK_BYTES
    while chunked and end < body_bytes:
        ends.append(end)
        end += max(_FIRST_CHUNK_BYTES, end // 2)
    return ends


def framing_bytes(
    header: FileHeader, number: int, table_bytes: int, body_bytes: int, chunked: bool = False
) -> int:
    """What `frame` adds to a table and a body."""
    numbers = Writer()
    numbers.unsigned(0, number, table_bytes, body_bytes)
    total = len(numbers.data) + CHECK_BYTES
    total += CHUNK_CHECK_BYTES * len(chunk_ends(body_bytes, chunked))
    if table_bytes:
        total += CHECK_BYTES
    if header.has_markers:
        total += len(MARKER)
    return total


def frame(
    header: FileHeader,
    number: int,
    record_type: int,
    body: Bytes,
    table: Bytes = b"",
    flags: int = 0,
) -> list[Bytes]:
    """The parts of one record, to be written in order."""
    start = Writer()
    if header.has_markers:
        start.raw(MARKER)
    tag = (record_type & 3) | flags | (record_type // 4 << 5)
    start.unsigned(tag, number, len(table), len(body))
    start.raw(table)
    crc = crc32(start.data, crc32(header.data))
    parts: list[Bytes] = [start.data]
    if table:
        parts.append(crc.to_bytes(CHECK_BYTES, "little"))
    view, done = memoryview(body), 0
    for end in chunk_ends(len(body), bool(flags & CHUNKED)):
        crc = crc32(view[done:end], crc)
        parts += view[done:end], (crc & 0xFFFF).to_bytes(CHUNK_CHECK_BYTES, "little")
        done = end
    return [*parts, view[done:], crc32(view[done:], crc).to_bytes(CHECK_BYTES, "little")]
