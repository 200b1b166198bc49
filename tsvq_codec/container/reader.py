"""The one reader of records, for every version of the format."""

import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import chain
from typing import BinaryIO, NamedTuple
from zlib import crc32

from tsvq_codec.container import framing
from tsvq_codec.container.framing import (
    ARRAY,
    CHECK_BYTES,
    CHUNK_CHECK_BYTES,
    FILE,
    FOLDER,
    HEADER_BYTES,
    LONG_FILE,
    MAGIC,
    MARKER,
    VERSIONS,
    FileHeader,
    RecordType,
    chunk_ends,
)
from tsvq_codec.container.writer import LOCATOR_BYTES
from tsvq_codec.errors import FormatError, NewerFormatError
from tsvq_codec.limits import MAX_PACKED_BYTES, MAX_RECORD_BYTES
from tsvq_codec.models.model import MAGIC as MODEL_MAGIC
from tsvq_codec.storage.store import StoredFile
from tsvq_codec.wire import Bytes, Reader

TRUNCATED = "truncated: the file ends early"
WRONG_INDEX = "damaged: the index does not match the records"
_MISMATCH = "damaged: a checksum does not match"
_WRONG_HEADER = "damaged: the first bytes are wrong"
_MOST_WASTE = 8  # times the size of a file, at which a search among false markers is given up
_PEEK_BYTES = 2048  # enough for the start and the table of most records
_TAIL_BYTES = 4096  # enough for the index of most archives
_MOST_ROOT_BYTES = 1 << 20  # that are fetched on the word of the last bytes, yet unchecked
_SEARCH_BYTES = 1 << 20
_LOST_START_BYTES = 1 << 26  # how far to look for a record in a file that has no header

ReadAt = Callable[[int, int], Bytes]  # takes a position and a count


class Record(NamedTuple):
    """A record whose table has been checked, and whose body has not been read."""

    type: int  # a RecordType, unless the record is from a later release
    number: int
    flags: int
    table: bytes
    start: int
    body_start: int
    body_bytes: int
    end: int
    crc: int  # of all that comes before the body

    @property
    def chunked(self) -> bool:
        return bool(self.flags & framing.CHUNKED)

    @property
    def is_known(self) -> bool:
        return self.type <= max(RecordType)


@dataclass
class Damage:
    """What a reader has passed over."""

    faults: list[str] = field(default_factory=list)
    zeros_after_end: int = 0  # as a tape or a careless copy adds; they hide nothing


class RecordReader:
    """Reads the records of one .tsvq file. Threads may share it.

    Parameters
    ----------
    file : binary file or bytes-like
        A file must be seekable, and the .tsvq data runs from its present position to its end.
    """

    def __init__(self, file: BinaryIO | Bytes) -> None:
        self._read, self.size = _random_access(file)
        self._header_fault = ""
        self._wasted_bytes = 0  # of tables whose checks failed
        start = bytes(self._read(0, HEADER_BYTES + len(MARKER) + 1))
        try:
            self.header = _parse_header(start)
        except FormatError as error:
            if not self._find_header(start):
                raise
            is_version = start.startswith(MAGIC) and start[len(MAGIC)] not in VERSIONS
            self._header_fault = str(error) if is_version else _WRONG_HEADER

    @property
    def header_is_damaged(self) -> bool:
        return bool(self._header_fault)

    def buffered(self, start: int, end: int) -> "RecordReader":
        """A reader that has fetched these bytes at once. Each read of an object store is slow."""
        data, read = memoryview(self._read(start, end - start)), self._read

        def read_buffered(at: int, count: int) -> Bytes:
            if start <= at and at + count <= start + len(data):
                return data[at - start : at - start + count]
            return read(at, count)

        reader = copy(self)
        reader._read = read_buffered
        return reader

    def records(self, damage: Damage | None = None) -> Iterator[Record]:
        """Each record whose table is intact, in order.

        With `damage`, faults are noted there, and reading goes on where the file has markers.
        Without it, the first fault is raised.
        """

        def report(fault: str) -> None:
            if damage is None:
                raise FormatError(fault)
            damage.faults.append(fault)

        self._correct_version()
        if self._header_fault:
            report(self._header_fault)
        position, resume, expected = HEADER_BYTES, HEADER_BYTES, 0
        while True:
            try:
                record = self.record_at(position)
                if record.number != expected:
                    raise FormatError("damaged: a record is missing or out of place")
            except FormatError as error:
                report(str(error))
                found = self._search(resume, self.size, expected)
                if found is None:
                    return
                record = found
            self._refuse_unknown(record)
            yield record
            # Should bytes be missing from this body, the next record starts before its end.
            position, resume, expected = record.end, record.body_start, record.number + 1
            if record.flags & framing.LAST:
                break
        if position > self.size:
            report(TRUNCATED)
        elif damage is not None and position < self.size and self._only_zeros_from(position):
            damage.zeros_after_end = self.size - position
        elif position < self.size:
            report("damaged: bytes follow the end")

    def records_in(self, start: int, end: int) -> Iterator[Record]:
        """The records that the index places between these positions. Any fault is raised."""
        while start < end:
            record = self.record_at(start, min(_PEEK_BYTES, end - start))
            self._refuse_unknown(record)
            yield record
            start = record.end

    def index(self) -> tuple["RecordReader", Record, Bytes] | None:
        """The index that ends the file, if it has an intact one.

        Returns a reader that holds the end of the file in memory, the record, and its content.
        """
        trailer_bytes = LOCATOR_BYTES + CHECK_BYTES
        if self.header.version < 2 or self.size < HEADER_BYTES + trailer_bytes:
            return None
        tail = self.buffered(max(0, self.size - _TAIL_BYTES), self.size)
        start = int.from_bytes(tail._read(self.size - trailer_bytes, LOCATOR_BYTES), "little")
        if _TAIL_BYTES < self.size - start <= _MOST_ROOT_BYTES:
            tail = self.buffered(start, self.size)
        try:
            record = tail.record_at(start)
            if record.type != RecordType.INDEX or record.end != self.size:
                return None
            return tail, record, tail.body(record)[:-LOCATOR_BYTES]
        except FormatError:
            return None

    def body(self, record: Record) -> Bytes:
        chunks = self.intact_chunks(record)
        if sum(map(len, chunks)) != record.body_bytes or not chunks:
            raise FormatError(TRUNCATED if record.end > self.size else _MISMATCH)
        return chunks[0] if len(chunks) == 1 else b"".join(chunks)

    def peek(self, record: Record, start: int, count: int) -> Bytes:
        """Some bytes of a body that is not chunked, unchecked."""
        start = min(start, record.body_bytes)
        return self._read(record.body_start + start, min(count, record.body_bytes - start))

    def intact_chunks(self, record: Record) -> list[memoryview]:
        """The body as far as its checks hold."""
        available = min(record.end, self.size) - record.body_start
        stored = memoryview(self._read(record.body_start, available))
        chunks, crc, done = [], record.crc, 0
        for end in (*chunk_ends(record.body_bytes, record.chunked), record.body_bytes):
            size = end - done
            width = CHECK_BYTES if end == record.body_bytes else CHUNK_CHECK_BYTES
            crc = crc32(stored[:size], crc)
            if stored[size : size + width] != crc.to_bytes(CHECK_BYTES, "little")[:width]:
                break
            chunks.append(stored[:size])
            stored, done = stored[size + width :], end
        return chunks

    def record_at(self, start: int, peek_bytes: int = _PEEK_BYTES) -> Record:
        if start >= self.size:
            raise FormatError(TRUNCATED)
        window = self._read(start, min(peek_bytes, self.size - start))
        fields = Reader(window)
        if self.header.has_markers and fields.raw(len(MARKER)) != MARKER:
            raise FormatError("damaged: a record's marker is missing")
        tag = fields.unsigned(15) if self.header.version == 1 else fields.unsigned()
        number, table_bytes, body_bytes = fields.unsigned(), fields.unsigned(), fields.unsigned()
        record_type = framing.type_in(tag)
        too_new = self.header.version == 1 and record_type > RecordType.CONTENTS
        if too_new or (self.header.has_markers and not table_bytes):
            raise FormatError("damaged: a record of an unknown type")
        if table_bytes > MAX_PACKED_BYTES or body_bytes > MAX_RECORD_BYTES:
            raise FormatError("damaged: a record claims a size past the limit")
        crc = crc32(window[: fields.position], crc32(self.header.data))
        body_start, table = start + fields.position, b""
        if table_bytes:
            count = table_bytes + CHECK_BYTES
            if body_start + count > self.size:
                raise FormatError(TRUNCATED)
            in_window = count <= fields.remaining
            stored = bytes(fields.raw(count) if in_window else self._read(body_start, count))
            table, body_start = stored[:table_bytes], body_start + count
            crc = crc32(table, crc)
            if stored[table_bytes:] != crc.to_bytes(CHECK_BYTES, "little"):
                self._wasted_bytes += table_bytes
                raise FormatError(_MISMATCH)
        flags = tag & (framing.CHUNKED | framing.LAST | framing.SKIPPABLE)
        chunks = len(chunk_ends(body_bytes, bool(flags & framing.CHUNKED)))
        end = body_start + body_bytes + CHUNK_CHECK_BYTES * chunks + CHECK_BYTES
        return Record(record_type, number, flags, table, start, body_start, body_bytes, end, crc)

    def _refuse_unknown(self, record: Record) -> None:
        if record.is_known:
            return
        if not record.table:
            self.body(record)  # No check has covered the tag yet, so it may just be damaged.
        if not record.flags & framing.SKIPPABLE:
            raise NewerFormatError(f"a record of type {record.type} needs a newer tsvq")

    def _only_zeros_from(self, start: int) -> bool:
        blocks = (self._read(at, _SEARCH_BYTES) for at in range(start, self.size, _SEARCH_BYTES))
        return not any(bytes(block).strip(b"\0") for block in blocks)

    def _correct_version(self) -> None:
        """A damaged version may be another valid one, under which no checksum holds."""
        if not self.header.has_markers:
            return
        trial = copy(self)
        for version in (self.header.version, *VERSIONS):
            trial.header = self.header._replace(version=version)
            with suppress(FormatError):
                trial.record_at(HEADER_BYTES)
                if trial.header != self.header:
                    self.header, self._header_fault = trial.header, _WRONG_HEADER
                return

    def _find_header(self, first_bytes: bytes) -> bool:
        """Every checksum covers the header, so an intact record tells what a lost header was."""
        marked = [FileHeader(FOLDER, version) for version in VERSIONS]
        marked += [FileHeader(LONG_FILE, version) for version in VERSIONS[1:]]
        places: Iterator[tuple[FileHeader, int]]
        places = ((h, start) for start in self._markers(0, _LOST_START_BYTES) for h in marked)
        if not first_bytes.startswith(MAGIC):
            places = chain(((FileHeader(FILE, each), HEADER_BYTES) for each in VERSIONS), places)
        for self.header, start in places:
            with suppress(FormatError):
                if self.record_at(start).table:
                    return True
        return False

    def _search(self, start: int, stop: int, least_number: int) -> Record | None:
        """The first intact record from `start` on, found by its marker."""
        if not self.header.has_markers:
            return None
        for position in self._markers(start, stop):
            try:
                record = self.record_at(position)
            except FormatError:
                continue
            if record.number >= least_number:
                return record
        return None

    def _markers(self, start: int, stop: int) -> Iterator[int]:
        for block_start in range(start, min(stop, self.size), _SEARCH_BYTES):
            block = bytes(self._read(block_start, _SEARCH_BYTES + len(MARKER) - 1))
            at = -1
            while (at := block.find(MARKER, at + 1)) >= 0:
                if self._wasted_bytes > _MOST_WASTE * self.size:
                    return
                yield block_start + at


def _parse_header(start: bytes) -> FileHeader:
    if start.startswith(MODEL_MAGIC):
        raise FormatError("a model, not a .tsvq file")
    if not start or not start.startswith(MAGIC[: len(start)]):
        raise FormatError("not a .tsvq file")
    if len(start) < HEADER_BYTES:
        raise FormatError(TRUNCATED)
    version, kind = start[len(MAGIC) : HEADER_BYTES]
    if version not in VERSIONS:
        raise FormatError(f"damaged, or format version {version}, which needs a newer tsvq")
    kinds = (FILE, FOLDER) if version == 1 else (FILE, FOLDER, LONG_FILE)
    if kind not in kinds and not ARRAY <= kind < 2 * ARRAY:
        raise FormatError("damaged: an unknown kind of file")
    header = FileHeader(kind, version)
    if start[HEADER_BYTES:-1] == MARKER:
        starts_as_folder = framing.type_in(start[-1]) == RecordType.CONTENTS
        if not header.has_markers or (starts_as_folder and kind != FOLDER):
            raise FormatError("damaged: a folder archive that claims to be none")
    return header


def _random_access(file: BinaryIO | Bytes) -> tuple[ReadAt, int]:
    """A function that reads at any position from any thread, and the size."""
    if isinstance(file, bytes | bytearray | memoryview):
        view = memoryview(file).cast("B")
        return (lambda start, count: view[start : start + count]), len(view)
    origin = file.tell()
    file.seek(0, io.SEEK_END)
    size = file.tell() - origin
    file.seek(origin)
    if isinstance(file, StoredFile):
        return (lambda start, count: file.read_at(origin + start, count)), size
    if isinstance(getattr(file, "raw", file), io.FileIO):
        # A forked process shares the file's position with its parent, and pread does not use it.
        return (lambda start, count: os.pread(file.fileno(), count, origin + start)), size
    lock = threading.Lock()

    def read(start: int, count: int) -> bytes:
        with lock:
            file.seek(origin + start)
            data = file.read(count)
            file.seek(origin)
            return data

    return read, size
