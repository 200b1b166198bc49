"""The framing of a .tsvq file: a six-byte header, then numbered records under checksums."""

import os
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple
from zlib import crc32

from tsvq_codec.errors import FormatError
from tsvq_codec.limits import MAX_PACKED_BYTES, MAX_RECORD_BYTES
from tsvq_codec.wire import Bytes, Reader, Writer

MAGIC = b"\x89TSV"
VERSION = 1
HEADER_BYTES = 6
FILE, FOLDER, ARRAY = 0, 1, 32  # kinds of file; an array adds a code for its axes
MARKER = b"\x89TSVrec\x1a"  # starts each record of a folder archive

_CHUNKED, _LAST = 4, 8
_FIRST_CHUNK_BYTES = 512
_LONGEST_START = 48  # marker, tag and three numbers
_SEARCH_BYTES = 1 << 20
_LOST_START_BYTES = 1 << 26  # how far to look for a record in a file that has no header
_TRUNCATED = "truncated: the file ends early"
_MISMATCH = "damaged: a checksum does not match"


class Holds(IntEnum):
    """What a record holds. The numbers are part of the file format."""

    DATA = 0
    MODEL = 1
    CONTENTS = 2


class Record(NamedTuple):
    """A record whose table has been checked, and whose body is still on disk."""

    holds: Holds
    number: int
    last: bool
    chunked: bool
    table: bytes
    start: int
    body_start: int
    body_bytes: int
    end: int
    crc: int  # of all that comes before the body


def file_header(kind: int) -> bytes:
    return MAGIC + bytes((VERSION, kind))


def _kind(header: bytes) -> int:
    if not header or not header.startswith(MAGIC[: len(header)]):
        raise FormatError("not a .tsvq file")
    if len(header) < HEADER_BYTES:
        raise FormatError(_TRUNCATED)
    version, kind = header[len(MAGIC) :]
    if version != VERSION:
        raise FormatError(f"damaged, or format version {version}, which needs a newer tsvq")
    if kind not in (FILE, FOLDER) and not ARRAY <= kind < 2 * ARRAY:
        raise FormatError("damaged: an unknown kind of file")
    return kind


def _chunk_ends(body_bytes: int, chunked: bool) -> list[int]:
    """Where a chunked body is cut. Chunks grow by half, so their checks cost next to nothing."""
    ends, end = [], _FIRST_CHUNK_BYTES
    while chunked and end < body_bytes:
        ends.append(end)
        end += max(_FIRST_CHUNK_BYTES, end // 2)
    return ends


def framing_bytes(kind: int, number: int, table_bytes: int, body_bytes: int, chunked: bool) -> int:
    """What `frame` adds to a table and a body."""
    numbers = Writer()
    numbers.unsigned(0, number, table_bytes, body_bytes)
    checks = 4 * bool(table_bytes) + 2 * len(_chunk_ends(body_bytes, chunked)) + 4
    return len(MARKER) * (kind == FOLDER) + len(numbers.data) + checks


def frame(
    kind: int,
    number: int,
    body: Bytes,
    *,
    holds: Holds = Holds.DATA,
    table: Bytes = b"",
    chunked: bool = False,
    last: bool = False,
) -> list[Bytes]:
    """The parts of one record, to be written in order."""
    start = Writer()
    start.raw(MARKER if kind == FOLDER else b"")
    start.unsigned(holds | _CHUNKED * chunked | _LAST * last, number, len(table), len(body))
    start.raw(table)
    crc = crc32(start.data, crc32(file_header(kind)))
    parts: list[Bytes] = [start.data, crc.to_bytes(4, "little") if table else b""]
    view, done = memoryview(body), 0
    for end in _chunk_ends(len(body), chunked):
        crc = crc32(view[done:end], crc)
        parts += view[done:end], (crc & 0xFFFF).to_bytes(2, "little")
        done = end
    return [*parts, view[done:], crc32(view[done:], crc).to_bytes(4, "little")]


class Container:
    """Reads records. A folder archive is read past damage, which `faults` then describes."""

    def __init__(self, read: Callable[[int, int], Bytes], size: int) -> None:
        self._read, self.size = read, size
        self.faults: list[str] = []
        header = bytes(read(0, HEADER_BYTES))
        try:
            self.kind = _kind(header)
            if self.kind != FOLDER and read(HEADER_BYTES, len(MARKER)) == MARKER:
                raise FormatError("damaged: a folder archive that claims to be none")
        except FormatError:
            self.kind = FOLDER
            if self._search(0, _LOST_START_BYTES, 0) is None:
                raise
            self.faults.append("damaged: the first bytes are wrong")

    @classmethod
    def of_bytes(cls, data: Bytes) -> "Container":
        view = memoryview(data).cast("B")
        return cls(lambda start, count: view[start : start + count], len(view))

    @classmethod
    def of_descriptor(cls, descriptor: int) -> "Container":
        size = os.fstat(descriptor).st_size
        return cls(lambda start, count: os.pread(descriptor, count, start), size)

    def records(self) -> Iterator[Record]:
        """Each record whose table is intact, in order."""
        position, resume, expected = HEADER_BYTES, HEADER_BYTES, 0
        while True:
            try:
                record = self._record_at(position)
                if record.number != expected:
                    raise FormatError("damaged: a record is missing or out of place")
            except FormatError as error:
                if self.kind != FOLDER:
                    raise
                self.faults.append(str(error))
                found = self._search(resume, self.size, expected)
                if found is None:
                    return
                record = found
            yield record
            # Should bytes be missing from this body, the next record starts before its end.
            position, resume, expected = record.end, record.body_start, record.number + 1
            if record.last:
                break
        if position != self.size:
            fault = "damaged: bytes follow the end" if position < self.size else _TRUNCATED
            if self.kind != FOLDER:
                raise FormatError(fault)
            self.faults.append(fault)

    def body(self, record: Record) -> Bytes:
        chunks = self.intact_chunks(record)
        if sum(map(len, chunks)) != record.body_bytes or not chunks:
            raise FormatError(_TRUNCATED if record.end > self.size else _MISMATCH)
        return chunks[0] if len(chunks) == 1 else b"".join(chunks)

    def intact_chunks(self, record: Record) -> list[memoryview]:
        """The body as far as its checks hold."""
        end = min(record.end, self.size)
        stored = memoryview(self._read(record.body_start, end - record.body_start))
        chunks, crc, done = [], record.crc, 0
        for end in (*_chunk_ends(record.body_bytes, record.chunked), record.body_bytes):
            size, width = end - done, 4 if end == record.body_bytes else 2
            crc = crc32(stored[:size], crc)
            if stored[size : size + width] != crc.to_bytes(4, "little")[:width]:
                break
            chunks.append(stored[:size])
            stored, done = stored[size + width :], end
        return chunks

    def _record_at(self, start: int) -> Record:
        if start >= self.size:
            raise FormatError(_TRUNCATED)
        window = self._read(start, _LONGEST_START)
        reader = Reader(window)
        if self.kind == FOLDER and reader.raw(len(MARKER)) != MARKER:
            raise FormatError("damaged: a record's marker is missing")
        tag, number = reader.unsigned(15), reader.unsigned()
        table_bytes, body_bytes = reader.unsigned(), reader.unsigned()
        if tag & 3 > Holds.CONTENTS or (self.kind == FOLDER and not table_bytes):
            raise FormatError("damaged: a record of an unknown type")
        if table_bytes > MAX_PACKED_BYTES or body_bytes > MAX_RECORD_BYTES:
            raise FormatError("damaged: a record claims a size past the limit")
        crc = crc32(window[: reader.position], crc32(file_header(self.kind)))
        body_start, table = start + reader.position, b""
        if table_bytes:
            if body_start + table_bytes + 4 > self.size:
                raise FormatError(_TRUNCATED)
            stored = bytes(self._read(body_start, table_bytes + 4))
            table, body_start = stored[:-4], body_start + len(stored)
            crc = crc32(table, crc)
            if stored[-4:] != crc.to_bytes(4, "little"):
                raise FormatError(_MISMATCH)
        chunked = bool(tag & _CHUNKED)
        end = body_start + body_bytes + 2 * len(_chunk_ends(body_bytes, chunked)) + 4
        last = bool(tag & _LAST)
        return Record(
            Holds(tag & 3), number, last, chunked, table, start, body_start, body_bytes, end, crc
        )

    def _search(self, start: int, stop: int, least_number: int) -> Record | None:
        """The first intact record from `start` on, found by its marker."""
        for block_start in range(start, min(stop, self.size), _SEARCH_BYTES):
            block = bytes(self._read(block_start, _SEARCH_BYTES + len(MARKER) - 1))
            at = -1
            while (at := block.find(MARKER, at + 1)) >= 0:
                try:
                    record = self._record_at(block_start + at)
                except FormatError:
                    continue
                if record.number >= least_number:
                    return record
        return None
